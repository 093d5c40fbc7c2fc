//! The commands that examine manifest files without applying them, for use in CI: `lint`, `diff` and
//! `apply --dry-run`. This file reads the manifests, and `operations::files` examines them. `report` has the
//! result of a diff and prints it as text, and `markdown` formats it for a pull request.

mod diff;
mod lint;
mod markdown;
mod report;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
pub(super) use diff::{Diff, HasChanges, dry_run_apply};
pub(super) use lint::Lint;
#[cfg(test)]
pub(super) use report::Report;

use super::arguments;
use crate::{operations::files::FileObject, sources::manifests::tree::Tree};

/// The objects in some files and directories.
#[derive(Default)]
struct Contents {
    objects: Vec<FileObject>,
    /// The files that cannot be read, each with the reason.
    unreadable: Vec<(PathBuf, String)>,
}

impl Contents {
    /// Reads the manifests as `moorage apply` and a Sync do, but goes on after a file that cannot be read.
    async fn read(paths: &[PathBuf], kubectl: &Path) -> Result<Self> {
        let tree = Tree { root: PathBuf::new(), kubectl: kubectl.into(), is_restricted: false };
        let mut contents = Self::default();
        let mut inputs = Vec::new();
        for path in paths {
            inputs.extend(tree.inputs(path)?);
        }
        // Paths may overlap, as in `moorage lint . catalog`.
        let mut seen = HashSet::new();
        inputs.retain(|input| seen.insert(input.canonicalize().unwrap_or(input.clone())));
        for file in inputs {
            let input = arguments::input(&file);
            match tree.read(input).await {
                Ok(objects) => {
                    for json in objects {
                        contents
                            .objects
                            .push(FileObject { file: file.clone(), object: serde_json::from_str(&json)? });
                    }
                }
                Err(error) => {
                    let message = error.to_string();
                    let problem = message.strip_prefix(&format!("{}: ", input.display())).unwrap_or(&message);
                    contents.unreadable.push((file, problem.into()));
                }
            }
        }
        if contents.objects.is_empty() && contents.unreadable.is_empty() {
            let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            bail!("there are no objects in {}", paths.join(", "));
        }
        Ok(contents)
    }

    /// Returns the objects, or fails if any file cannot be read.
    fn complete(self) -> Result<Vec<FileObject>> {
        match self.unreadable.first() {
            Some((file, problem)) => bail!("{}: {problem}", file.display()),
            None => Ok(self.objects),
        }
    }
}
