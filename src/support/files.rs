//! Private, atomic files, with errors that name the path.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}", path.display())]
pub struct Error {
    action: &'static str,
    path: PathBuf,
    source: io::Error,
}

impl Error {
    pub fn kind(&self) -> io::ErrorKind {
        self.source.kind()
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Says what an I/O error was in the way of.
pub trait Doing<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for std::result::Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error { action, path: path.to_owned(), source: source.into() })
    }
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).doing("read", path)
}

/// Reads to the end, or fails as soon as there are more than `limit` bytes.
pub fn read_at_most(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is over the limit of {} MiB", limit >> 20),
        ));
    }
    Ok(bytes)
}

pub fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>> {
    File::open(path).and_then(|file| read_at_most(file, limit)).doing("read", path)
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing("create", path)
}

/// The entries of a folder, sorted. A missing folder has none.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = if_present(entries.doing("list", folder))?.unwrap_or_default();
    paths.sort();
    Ok(paths)
}

/// Removes a file or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let removed = fs::symlink_metadata(path)
        .and_then(|found| if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) });
    if_present(removed.doing("remove", path)).map(drop)
}

/// Replaces a file atomically, with mode 0600. For what every start writes anew.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    stage(path, content.as_ref())?.persist(path).doing("write", path).map(drop)
}

/// Like [`write`], and survives a power cut once it returns. For what cannot be made again.
pub fn write_durably(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let staged = stage(path, content.as_ref())?;
    staged.as_file().sync_all().doing("write", path)?;
    staged.persist(path).doing("write", path)?;
    File::open(folder_of(path)).and_then(|folder| folder.sync_all()).doing("write", path)
}

fn stage(path: &Path, content: &[u8]) -> Result<NamedTempFile> {
    create_private_dir(folder_of(path))?;
    let mut staged = NamedTempFile::new_in(folder_of(path)).doing("write", path)?;
    staged.write_all(content).doing("write", path)?;
    Ok(staged)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// JSON that carries the version of its format, so that no release misreads a later one's data.
pub trait Stamped: Serialize + DeserializeOwned {
    const FORMAT: u32;

    fn to_json(&self) -> io::Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Envelope<'a, T> {
            format: u32,
            #[serde(flatten)]
            content: &'a T,
        }
        Ok(serde_json::to_vec_pretty(&Envelope { format: Self::FORMAT, content: self })?)
    }

    fn from_json(json: &[u8]) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct Stamp {
            format: u32,
        }
        let Stamp { format } = serde_json::from_slice(json)?;
        if format > Self::FORMAT {
            let advice =
                format!("it has format {format}, from a newer Moorage; run that release or a later one");
            return Err(io::Error::new(io::ErrorKind::Unsupported, advice));
        }
        Ok(serde_json::from_slice(json)?)
    }

    fn load(path: &Path) -> Result<Option<Self>> {
        if_present(fs::read(path).and_then(|json| Self::from_json(&json)).doing("read", path))
    }

    fn save(&self, path: &Path) -> Result<()> {
        write_durably(path, self.to_json().doing("write", path)?)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Note {
        text: String,
    }

    impl Stamped for Note {
        const FORMAT: u32 = 1;
    }

    #[test]
    fn a_stamped_file_is_private_and_reads_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("deep/note.json");
        assert_eq!(Note::load(&path).unwrap(), None);

        let note = Note { text: "ahoy".into() };
        note.save(&path).unwrap();
        assert_eq!(Note::load(&path).unwrap(), Some(note));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn a_newer_format_is_refused_before_its_fields_are_read() {
        let error = Note::from_json(br#"{"format": 2, "words": []}"#).unwrap_err();
        assert!(error.to_string().contains("newer Moorage"), "{error}");
    }

    #[test]
    fn endless_input_stops_at_the_limit() {
        assert_eq!(read_at_most(io::repeat(0), 1 << 20).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
        assert_eq!(read_at_most(&b"four"[..], 4).unwrap(), b"four");
    }
}
