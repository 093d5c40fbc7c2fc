//! Forms of argument that several commands take.

use std::{collections::BTreeMap, path::Path};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

pub(super) fn label(text: &str) -> Result<(String, String), String> {
    let is_word = |word: &str, also: &str| {
        word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c) || also.contains(c))
    };
    match text.split_once('=') {
        Some((key, value))
            if !key.is_empty() && is_word(key, "/") && is_word(value, "") && value.len() <= 63 =>
        {
            Ok((key.into(), value.into()))
        }
        _ => Err("write KEY=VALUE, with letters, digits, `-`, `_` and `.`".into()),
    }
}

pub(super) fn selector(labels: BTreeMap<String, String>) -> LabelSelector {
    LabelSelector { match_labels: Some(labels), match_expressions: None }
}

/// The path to read, with `-` for standard input.
pub(super) fn input(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("/dev/stdin") } else { path }
}
