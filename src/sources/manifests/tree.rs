//! Reads the manifests in a local file or directory. [`Sources`](super::Sources) uses it on a fetched source,
//! and the CLI on a user's files. A directory that contains a kustomization is built with `kubectl
//! kustomize`.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{Error, ManifestLimit, commands};
use crate::{
    api::SOURCE_FILE_ANNOTATION,
    concurrency::{blocking, check_cancelled},
    manifest::{self, Fields, limits::OBJECT, yaml},
    os::{
        files::{self, IoContext},
        process::{self, Limits},
    },
    text,
};

pub(super) const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The limit on directory entries, which also stops a loop of symbolic links.
const MAX_ENTRIES: usize = 100_000;
/// The size limit for a restricted namespace's kustomization files, which the daemon parses before Kustomize
/// runs.
const MAX_KUSTOMIZATION_BYTES: u64 = 1 << 20;
/// The limits on Kustomize for a restricted namespace. Kustomize needs to write no files, because it may
/// fetch nothing.
const KUSTOMIZE_LIMITS: Limits = Limits { memory: 1 << 30, file_size: 0, cpu_time: commands::MAX_CPU_TIME };

/// A local directory tree from which manifests are read.
#[derive(Clone)]
pub struct Tree {
    /// The root of the source. Errors give paths relative to it.
    pub root: PathBuf,
    pub kubectl: PathBuf,
    pub is_restricted: bool,
}

/// The objects read so far, and the number of bytes that may still be added.
struct Found {
    objects: Vec<String>,
    left: u64,
    limit: ManifestLimit,
    /// Whether objects of Moorage's own kinds get an annotation that names their file.
    names_files: bool,
}

impl Tree {
    /// Returns the objects in the file or directory, as compact JSON.
    pub async fn read(&self, path: &Path) -> Result<Vec<String>, Error> {
        self.read_all(path, ManifestLimit::GENERAL, false).await
    }

    /// Returns the manifest files and the kustomizations that [`Self::read`] would read, without reading them.
    pub fn inputs(&self, path: &Path) -> Result<Vec<PathBuf>, Error> {
        let is_kustomization =
            |directory: &Path| KUSTOMIZATIONS.iter().any(|name| directory.join(name).is_file());
        let is_wanted =
            |entry: &Path| !entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let mut entries = self.walk(path, is_wanted, |directory| !is_kustomization(directory))?;
        entries.retain(|entry| entry.is_dir() || entry == path || is_manifest(entry));
        Ok(entries)
    }

    /// Reads a fetched source. Each object of Moorage's own kinds is annotated with its file, so that a command
    /// can say where to change it.
    pub(super) async fn read_within(&self, path: &Path, limit: ManifestLimit) -> Result<Vec<String>, Error> {
        self.read_all(path, limit, true).await
    }

    async fn read_all(
        &self,
        path: &Path,
        limit: ManifestLimit,
        names_files: bool,
    ) -> Result<Vec<String>, Error> {
        let tree = self.clone();
        let path = path.to_owned();
        let mut found = Found { objects: Vec::new(), left: limit.bytes, limit, names_files };
        let kustomizations;
        (kustomizations, found) =
            blocking(move || tree.read_plain(path, &mut found).map(|directories| (directories, found)))
                .await?;
        for directory in kustomizations {
            let built = self.kustomize(&directory, &found).await?;
            let tree = self.clone();
            found = blocking(move || tree.add(&directory, built, &mut found).map(|()| found)).await?;
        }
        Ok(found.objects)
    }

    async fn kustomize(&self, directory: &Path, found: &Found) -> Result<Vec<u8>, Error> {
        let mut child = commands::Child::new(
            "kubectl kustomize",
            &self.kubectl,
            self.is_restricted.then_some(KUSTOMIZE_LIMITS),
        );
        child
            .command
            .args(["kustomize", "--"])
            .arg(directory)
            .envs(process::inherited(&process::PROXY_VARIABLES));
        let built = child.output(found.left, self.too_large(directory, found)).await;
        built.map_err(|failure| {
            failure.into_error(|message| self.error_in(directory, without_values(&message)))
        })
    }

    /// Adds the objects of one file or build.
    fn add(&self, origin: &Path, bytes: Vec<u8>, found: &mut Found) -> Result<(), Error> {
        let text = decode(bytes).map_err(|error| self.error_in(origin, error))?;
        let mut packed = manifest::compact_objects(&text).map_err(|error| self.error_in(origin, error))?;
        if let Some(file) = self.file_name(origin).filter(|_| found.names_files) {
            packed.iter_mut().for_each(|json| annotate_with_file(json, &file));
        }
        // Aliases can make a file's objects far larger than its text.
        let cost = size(&packed).max(text.len() as u64);
        found.left = found.left.checked_sub(cost).ok_or_else(|| self.too_large(origin, found))?;
        found.objects.extend(packed);
        Ok(())
    }

    /// Returns the path within the source of a file, or of a directory's kustomization. A path that would be
    /// taken for a placeholder is left out.
    fn file_name(&self, origin: &Path) -> Option<String> {
        let kustomization = KUSTOMIZATIONS.iter().map(|name| origin.join(name)).find(|file| file.is_file());
        let file = kustomization.as_deref().unwrap_or(origin).strip_prefix(&self.root).ok()?;
        Some(file.to_str()?.to_owned()).filter(|name| !name.is_empty() && !name.contains("${"))
    }

    /// Returns an error about a file, with paths made relative to the source's root.
    fn error_in(&self, path: &Path, problem: impl ToString) -> Error {
        let name = Some(path.strip_prefix(&self.root).unwrap_or(path))
            .filter(|name| *name != Path::new(""))
            .unwrap_or(Path::new("."));
        let problem = problem.to_string();
        let problem = if self.root.is_absolute() {
            problem.replace(&self.root.display().to_string(), ".")
        } else {
            problem
        };
        Error::Content(format!("{}: {problem}", name.display()))
    }

    fn too_large(&self, path: &Path, found: &Found) -> Error {
        match found.limit.exceeded() {
            Error::Content(problem) => self.error_in(path, problem),
            over_quota => over_quota,
        }
    }

    /// Reads the plain manifests into `found`, and returns the directories that Kustomize must build.
    fn read_plain(&self, path: PathBuf, found: &mut Found) -> Result<Vec<PathBuf>, Error> {
        let mut kustomizations = Vec::new();
        for entry in self.inputs(&path)? {
            if entry.is_dir() {
                kustomizations.push(entry);
            } else {
                let bytes = self.bytes(&entry, found.left)?.ok_or_else(|| self.too_large(&entry, found))?;
                self.add(&entry, bytes, found)?;
            }
        }
        if self.is_restricted && !kustomizations.is_empty() {
            self.refuse_remote_references()?;
        }
        Ok(kustomizations)
    }

    /// Reads a file, or returns `None` if it has more than `limit` bytes.
    fn bytes(&self, file: &Path, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        check_cancelled().map_err(io::Error::other).io_context("read", file)?;
        // A pipe has no length, so the read is bounded as well.
        if file.metadata().is_ok_and(|found| found.len() > limit) {
            return Ok(None);
        }
        match File::open(file).and_then(|file| files::read_at_most(file, limit)) {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Ok(None),
            read => read.map(Some).map_err(|error| self.error_in(file, error)),
        }
    }

    /// Returns the files below `start`, and the directories that `enters` rejects, in sorted order.
    fn walk(
        &self,
        start: &Path,
        is_wanted: impl Fn(&Path) -> bool,
        enters: impl Fn(&Path) -> bool,
    ) -> Result<Vec<PathBuf>, Error> {
        let mut found = Vec::new();
        let mut pending = vec![start.to_owned()];
        for _ in 0..MAX_ENTRIES {
            check_cancelled().map_err(io::Error::other).io_context("read", start)?;
            match pending.pop() {
                Some(directory) if directory.is_dir() && enters(&directory) => pending
                    .extend(files::list(&directory)?.into_iter().rev().filter(|entry| is_wanted(entry))),
                Some(other) => found.push(other),
                None => return Ok(found),
            }
        }
        Err(self.error_in(start, format!("it has over {MAX_ENTRIES} files")))
    }

    /// Refuses any kustomization that refers to something outside the source. Kustomize itself would fetch
    /// any URL and read any directory that a kustomization names.
    fn refuse_remote_references(&self) -> Result<(), Error> {
        // Skip links, because the directory that a link leads to is checked at its real location.
        let files = self.walk(&self.root, |entry| !entry.is_symlink(), |_| true)?;
        for file in files.iter().filter(|file| KUSTOMIZATIONS.iter().any(|name| file.ends_with(name))) {
            let depth = file.strip_prefix(&self.root).map_or(0, |inside| inside.components().count() - 1);
            let bytes = self.bytes(file, MAX_KUSTOMIZATION_BYTES)?.ok_or_else(|| {
                let limit = MAX_KUSTOMIZATION_BYTES >> 20;
                self.error_in(
                    file,
                    format!("it is over a tenant's limit of {limit} MiB; put its patches in files"),
                )
            })?;
            let text = decode(bytes).map_err(|error| self.error_in(file, error))?;
            let documents = yaml::documents(&text).map_err(|error| self.error_in(file, error))?;
            if let Some(field) = documents.iter().find_map(|document| external_reference(document, "", depth))
            {
                return Err(self.error_in(
                    file,
                    format!(
                        "`{field}` may reach outside the source, which only the `ownerNamespaces` may do"
                    ),
                ));
            }
        }
        Ok(())
    }
}

/// Adds the annotation that names an object's file, if the object is of one of Moorage's own kinds.
fn annotate_with_file(json: &mut String, file: &str) {
    // Most objects are of other kinds, and need not be parsed.
    if json.contains("\"moorage.dev/v1")
        && let Ok(mut object) = OBJECT.parse::<Value>(json.as_str())
        && object.text("/apiVersion").starts_with("moorage.dev/")
    {
        object["metadata"]["annotations"][SOURCE_FILE_ANNOTATION] = file.into();
        *json = object.to_string();
    }
}

pub(super) fn is_manifest(file: &Path) -> bool {
    file.extension().is_some_and(|extension| {
        ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    })
}

/// Decodes like [`text::decode`], but does not copy a file that is already UTF-8 with `\n` line endings.
fn decode(bytes: Vec<u8>) -> io::Result<String> {
    match String::from_utf8(bytes) {
        Ok(text) if !text.starts_with('\u{feff}') && !text.contains(['\0', '\r']) => Ok(text),
        Ok(text) => text::decode(text.as_bytes()),
        Err(error) => text::decode(error.as_bytes()),
    }
}

fn size(objects: &[String]) -> u64 {
    objects.iter().map(|json| json.len() as u64).sum()
}

/// Returns the first field of a kustomization that may refer to something outside the source. The
/// kustomization is `depth` directories below the source's root.
fn external_reference(value: &Value, field: &str, depth: usize) -> Option<String> {
    const PATHS: [&str; 11] = [
        "resources",
        "bases",
        "components",
        "crds",
        "configurations",
        "path",
        "files",
        "env",
        "envs",
        "patchesstrategicmerge",
        "patches",
    ];
    // Plugins' own configuration can name addresses too.
    const PLUGINS: [&str; 5] =
        ["generators", "transformers", "validators", "helmcharts", "helmchartinflationgenerator"];
    let name = field.to_lowercase();
    match value {
        _ if PLUGINS.contains(&name.as_str()) || !field.is_ascii() => Some(field.into()),
        Value::Array(items) => items.iter().find_map(|item| external_reference(item, field, depth)),
        Value::Object(fields) => fields.iter().find_map(|(key, inner)| external_reference(inner, key, depth)),
        Value::String(patch) if name == "patchesstrategicmerge" && is_inline(patch) => None,
        Value::String(path) if PATHS.contains(&name.as_str()) => {
            let climbs = path.split(['/', '=']).filter(|step| *step == "..").count();
            (path.contains([':', '@'])
                || path.to_lowercase().contains("github.com")
                || path.split('=').any(|part| part.starts_with('/'))
                || climbs > depth)
                .then(|| field.into())
        }
        _ => None,
    }
}

fn is_inline(patch: &str) -> bool {
    manifest::compact_objects(patch).is_ok_and(|objects| !objects.is_empty())
}

/// Removes values from a Kustomize error, since they may be secret. Kustomize quotes a generator's literals,
/// and lines of its files, when it cannot parse them.
fn without_values(message: &str) -> String {
    let quoted = ["literal sources", "invalid literal source", "invalid utf8 bytes"];
    match quoted.iter().filter_map(|phrase| Some(message.find(phrase)? + phrase.len())).min() {
        Some(end) => format!("{} (not shown); write each as KEY=VALUE, in UTF-8", &message[..end]),
        None => message.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn a_kustomize_error_does_not_quote_literals() {
        let shown = without_values("loading KV pairs: literal sources [password=hunter2 x]: invalid");
        assert!(shown.contains("literal sources") && !shown.contains("hunter2"), "{shown}");
    }

    #[test]
    fn a_restricted_kustomization_stays_in_its_source() {
        for (kustomization, expected) in [
            ("{resources: [../base, a.yaml], commonAnnotations: {home: 'https://example.com'}}", None),
            ("{resources: [../../elsewhere]}", Some("resources")),
            ("{Resources: ['https://example.com/a.yaml']}", Some("Resources")),
            ("{components: [github.com/a/b]}", Some("components")),
            ("{patches: [{path: 'https://example.com/p'}]}", Some("path")),
            ("{configMapGenerator: [{files: ['a=https://example.com/']}]}", Some("files")),
            (r#"{configMapGenerator: [{files: ["a\nb=http://example.com/"]}]}"#, Some("files")),
            ("{secretGenerator: [{files: ['a=/etc/passwd']}]}", Some("files")),
            (r#"{patchesStrategicMerge: ["apiVersion: v1\nkind: A\nmetadata: {name: a}"]}"#, None),
            (r#"{patchesStrategicMerge: ["http://example.com/\nx"]}"#, Some("patchesStrategicMerge")),
            ("{transformers: [t.yaml]}", Some("transformers")),
        ] {
            assert_eq!(
                external_reference(&from_yaml(kustomization), "", 1).as_deref(),
                expected,
                "{kustomization}"
            );
        }
    }
}
