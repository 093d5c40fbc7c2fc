//! Reads the files that commands take with `-f` as values or as part of a spec. `moorage apply` takes whole
//! manifests with the same flag, so such a file is refused here: read as values, it would change nothing.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::arguments;
use crate::{
    delivery::values,
    manifest::{Fields, limits::VALUES, yaml},
    plan::values::Tree,
    text,
};

/// The size limit of a file. The object must fit in etcd, with room for its Installation's status.
const MAX_BYTES: u64 = 1 << 20;

/// Reads a file, or standard input for `-`. `expected` says what the file should contain, such as "values".
pub(super) fn read(path: &Path, expected: &str) -> Result<Tree> {
    let text = text::read(arguments::input(path), MAX_BYTES)?;
    let file = path.display();
    if let Some(kind) = moorage_kind_in(&text) {
        bail!(
            "{file} is a manifest of the kind {kind}, and -f takes only {expected} here\n\
             To see what it would change, run `moorage diff -f {file}`. To apply it, run `moorage apply -f {file}`."
        );
    }
    values::parse(&text).map_err(|problem| anyhow!("{file}: {problem}"))
}

/// Returns the kind of the first of Moorage's objects in the YAML, which may be an item of a `List`.
fn moorage_kind_in(text: &str) -> Option<String> {
    let is_moorages = |object: &&Value| object.text("/apiVersion").starts_with("moorage.dev/");
    let documents = yaml::documents_within(text, VALUES).ok()?;
    let lists = documents.iter().filter(|document| document.text("/kind").ends_with("List"));
    let items = lists.flat_map(|list| list.items("/items"));
    items.chain(&documents).filter(is_moorages).find_map(|object| Some(object["kind"].as_str()?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_is_recognised_wherever_it_is_and_values_that_resemble_one_are_not() {
        let addon = "{apiVersion: moorage.dev/v1alpha1, kind: Addon, spec: {values: {replicas: 2}}}";
        for (text, expected) in [
            (addon.to_owned(), Some("Addon")),
            (format!("replicas: 1\n---\n{addon}\n---\n{{apiVersion: v1, kind: Secret}}"), Some("Addon")),
            (format!("{{apiVersion: v1, kind: List, items: [{addon}]}}"), Some("Addon")),
            ("{apiVersion: moorage.dev/v1alpha1, kind: Sync}".into(), Some("Sync")),
            ("{apiVersion: apps/v1, kind: DaemonSet}".into(), None),
            ("kind: Addon".into(), None),
            (format!("extraObjects: [{addon}]"), None),
            (format!("items: [{addon}]"), None),
        ] {
            assert_eq!(moorage_kind_in(&text).as_deref(), expected, "{text}");
        }
    }
}
