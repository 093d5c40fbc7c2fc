//! Files out of a container image. Its layers pass through the disk, and only the wanted files are kept.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Component, Path, PathBuf},
};

use flate2::bufread::MultiGzDecoder;

use super::{Error, Reader};
use crate::{
    api::ImageSource,
    artifacts::{archive, registry::Artifact},
    manifest::yaml,
    support::{
        blocking,
        files::{self, Doing},
    },
};

const LARGEST_LAYER: u64 = 2 << 30;
const LARGEST_UNPACKED: u64 = 8 << 30;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Writes the files into `root`. Layers are read from the top, and no further than needed.
pub(super) async fn extract(
    source: &ImageSource,
    revision: Option<&str>,
    reader: &Reader,
    workspace: &Path,
    root: &Path,
) -> Result<(), Error> {
    let artifact = Artifact::at(&source.url, source.plain_http, &reader.login)?.pinned(revision);
    let mut search = Search::of(&source.files);
    for layer in artifact.resolve().await?.manifest.layers.iter().rev() {
        if search.missing.is_empty() {
            break;
        }
        let path = workspace.join("layer");
        artifact.copy_layer(layer, LARGEST_LAYER, &mut File::create(&path).doing("write", &path)?).await?;
        let file = BufReader::new(File::open(&path).doing("read", &path)?);
        search = blocking(move || search.read_layer(file).map(|()| search))
            .await
            .map_err(|error| Error::Content(format!("a layer of the image is refused: {error}")))?;
    }
    if let Some(path) = search.missing.iter().chain(&search.hidden).next() {
        return Err(Error::Content(format!("the image has no plain file /{}", path.display())));
    }
    for (index, (path, content)) in search.found.into_iter().enumerate() {
        let name = path.file_stem().unwrap_or_default().display();
        files::write(&root.join(format!("{index}-{name}.yaml")), content)?;
    }
    Ok(())
}

#[derive(Default)]
struct Search {
    missing: Vec<PathBuf>,
    /// Deleted by a layer, or replaced with a link.
    hidden: Vec<PathBuf>,
    found: Vec<(PathBuf, Vec<u8>)>,
}

impl Search {
    fn of(files: &[String]) -> Self {
        Self { missing: files.iter().map(|file| plain(Path::new(file))).collect(), ..Self::default() }
    }

    fn read_layer(&mut self, mut layer: impl BufRead) -> io::Result<()> {
        let tar: Box<dyn Read> = match layer.fill_buf()? {
            head if archive::is_gzip(head) => Box::new(MultiGzDecoder::new(layer)),
            head if head.starts_with(&ZSTD_MAGIC) => Box::new(zstd::Decoder::with_buffer(layer)?),
            _ => Box::new(layer),
        };
        let mut gone = Vec::new();
        for entry in tar::Archive::new(tar.take(LARGEST_UNPACKED)).entries()? {
            let entry = entry?;
            let path = plain(&entry.path()?);
            if !self.missing.contains(&path) {
                let deleted = whited_out(&path);
                gone.extend(
                    deleted.filter(|deleted| self.missing.iter().any(|file| file.starts_with(deleted))),
                );
            } else if entry.header().entry_type().is_file() {
                let used: u64 = self.found.iter().map(|(_, content)| content.len() as u64).sum();
                self.missing.retain(|file| *file != path);
                self.found.push((path, files::read_at_most(entry, yaml::MOST_BYTES - used)?));
            } else {
                gone.push(path);
            }
        }
        // A whiteout hides only what is in the layers below.
        self.hidden
            .extend(self.missing.extract_if(.., |file| gone.iter().any(|path| file.starts_with(path))));
        Ok(())
    }
}

/// Without a leading `/` or `./`.
fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| !matches!(part, Component::RootDir | Component::CurDir)).collect()
}

/// The file or folder that this entry deletes, if it is a whiteout.
fn whited_out(path: &Path) -> Option<PathBuf> {
    match path.file_name()?.to_str()?.strip_prefix(".wh.")? {
        ".wh..opq" => path.parent().map(Into::into),
        name => Some(path.with_file_name(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::artifacts::archive::add_file;

    #[test]
    fn the_topmost_layer_that_knows_of_a_file_decides() {
        let mut search =
            Search::of(&["/a/new", "/a/old", "/a/deleted", "/b/kept", "/b/wiped", "/c"].map(String::from));
        for (content, names) in [
            ("top", &["./a/new", "a/.wh.deleted", "b/.wh..wh..opq", "b/kept"][..]),
            ("base", &["a/new", "a/old", "a/deleted", "b/wiped"]),
        ] {
            let mut layer = tar::Builder::new(Vec::new());
            names.iter().for_each(|name| add_file(&mut layer, name, content.as_bytes()).unwrap());
            search.read_layer(layer.into_inner().unwrap().as_slice()).unwrap();
        }
        let found = [("a/new", "top"), ("b/kept", "top"), ("a/old", "base")];
        assert_eq!(search.found, found.map(|(path, content)| (PathBuf::from(path), Vec::from(content))));
        assert_eq!(search.hidden, [Path::new("a/deleted"), Path::new("b/wiped")]);
        assert_eq!(search.missing, [Path::new("c")]);
    }
}
