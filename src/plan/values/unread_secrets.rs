//! Decides which placeholders have a known result although the Secrets in `valuesFrom` have not been read.
//! `diff -f` leaves out an object with any other placeholder. A guess would show a change that would not happen,
//! and with it the live value that came from the Secret.

use serde_json::Value;

use super::{Tree, ValuePath};
use crate::api::{ValuesKind, ValuesSource};

/// The values that the Secrets in `valuesFrom` may supply or override.
#[derive(Default)]
pub struct UnreadSecrets {
    target_paths: Vec<ValuePath>,
    /// Whether a Secret has no `targetPath`, and so may hold any value.
    has_whole_file: bool,
}

impl UnreadSecrets {
    /// Removes the Secrets from `sources`, and each source that a Secret may override entirely.
    pub fn take_from(sources: &mut Vec<ValuesSource>) -> Self {
        let mut unread = Self::default();
        for source in std::mem::take(sources) {
            match (source.kind, &source.target_path) {
                (ValuesKind::ConfigMap, _) => sources.push(source),
                (ValuesKind::Secret, Some(path)) => unread.target_paths.push(ValuePath::parse(path)),
                (ValuesKind::Secret, None) => {
                    unread.has_whole_file = true;
                    sources.clear();
                }
            }
        }
        unread
    }

    /// Returns whether the expression's result may depend on a Secret. `known` has the values of the remaining
    /// sources and of the spec.
    pub fn may_affect(&self, expression: &str, known: &Tree) -> bool {
        if !expression.contains("values") || (self.target_paths.is_empty() && !self.has_whole_file) {
            return false;
        }
        let is_plain =
            |path: &&str| path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte));
        let Some(path) = expression.strip_prefix("values.").filter(is_plain).map(ValuePath::parse) else {
            return true;
        };
        // Maps are merged, so a Secret can add to a map that a later source has too.
        (self.has_whole_file && path.get(known).is_none_or(Value::is_object))
            || self.target_paths.iter().any(|secret| secret.is_within(&path) || path.is_within(secret))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    const MAP: &str = "{kind: ConfigMap, name: m}";
    const FILE: &str = "{kind: Secret, name: s}";
    const DSN: &str = "{kind: Secret, name: s, targetPath: db.dsn}";

    fn sources(listed: &[&str]) -> Vec<ValuesSource> {
        from_yaml(&format!("[{}]", listed.join(", ")))
    }

    #[test]
    fn a_secret_without_a_target_path_hides_the_sources_before_it() {
        for (listed, remaining) in [([MAP, FILE], &[][..]), ([FILE, MAP], &[MAP]), ([MAP, DSN], &[MAP])] {
            let mut listed = sources(&listed);
            UnreadSecrets::take_from(&mut listed);
            assert_eq!(listed, sources(remaining));
        }
    }

    #[test]
    fn only_a_plain_path_that_no_secret_can_reach_is_known() {
        let known = from_yaml("{db: {host: h}}");
        for (expression, expected) in [
            ("cluster.name", [false, false, false]),
            ("values.db.host", [false, false, false]),
            ("values.size", [false, false, true]),
            ("values.db", [false, true, true]),
            ("values.db.dsn", [false, true, true]),
            ("values.?size.orValue(1)", [false, true, true]),
            ("cluster.name + values['db'].dsn", [false, true, true]),
        ] {
            let affected = [MAP, DSN, FILE].map(|source| {
                UnreadSecrets::take_from(&mut sources(&[source])).may_affect(expression, &known)
            });
            assert_eq!(affected, expected, "{expression}");
        }
    }
}
