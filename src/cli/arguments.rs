//! Parsers and helpers for the argument forms that several commands take: labels, selectors, and `-` for
//! standard input.

use std::{collections::BTreeMap, path::Path};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

/// Parses a label given as `KEY=VALUE`.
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

/// Parses the flag `-l`. The API server checks the syntax. An empty selector, which usually comes from an unset
/// shell variable, would match every object.
pub(super) fn label_selector(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        return Err("write a label selector, such as env=prod or 'ring in (canary,early)'");
    }
    Ok(text.into())
}

/// Returns the query string for a route of the daemon, without the parameters that have no value.
pub(super) fn query<const N: usize>(parameters: [(&str, Option<String>); N]) -> String {
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}

pub(super) fn selector(labels: BTreeMap<String, String>) -> LabelSelector {
    LabelSelector { match_labels: Some(labels), match_expressions: None }
}

/// Returns the path to read, which is standard input if `path` is `-`.
pub(super) fn input(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("/dev/stdin") } else { path }
}
