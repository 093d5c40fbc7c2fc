//! Finds the descriptions of values in the comments of a chart's `values.yaml`. Most charts have no schema,
//! and document their values there in one of three ways: a plain comment above the key, helm-docs' `# --`, or
//! Bitnami's `## @param path`.

use std::collections::BTreeMap;

use crate::plan::values::ValuePath;

/// Returns the first paragraph of the comment above each key that has one.
pub fn descriptions(values_yaml: &str) -> BTreeMap<ValuePath, String> {
    let mut found = BTreeMap::new();
    // The keys that enclose the current line, each with its indentation.
    let mut enclosing: Vec<(usize, &str)> = Vec::new();
    // The comment lines directly above the current line, each with its indentation.
    let mut comment: Vec<(usize, &str)> = Vec::new();
    for line in values_yaml.lines() {
        let content = line.trim();
        let indentation = line.len() - line.trim_start().len();
        if content.starts_with('#') {
            let text = content.trim_start_matches('#');
            let text = text.strip_prefix(' ').unwrap_or(text);
            match text.strip_prefix("@param ").and_then(|rest| rest.split_once(' ')) {
                Some((path, rest)) => drop(found.insert(ValuePath::parse(path), without_tag(rest).into())),
                None => comment.push((indentation, text)),
            }
            continue;
        }
        if let Some(key) = key_of(content) {
            enclosing.retain(|(outer, _)| *outer < indentation);
            enclosing.push((indentation, key));
            // A comment that is indented further is an example for the previous key.
            let above = comment.iter().filter(|(own, _)| *own == indentation).map(|(_, text)| *text);
            if let Some(description) = first_paragraph(&above.collect::<Vec<_>>()) {
                let path = ValuePath(enclosing.iter().map(|(_, key)| (*key).into()).collect());
                found.entry(path).or_insert(description);
            }
        }
        comment.clear();
    }
    found
}

/// Returns the key that a line of block-style YAML begins with.
fn key_of(line: &str) -> Option<&str> {
    let key = line.split_once(": ").map(|(key, _)| key).or_else(|| line.strip_suffix(':'))?;
    (!key.is_empty() && !key.contains(' ')).then(|| key.trim_matches(['"', '\'']))
}

fn first_paragraph(comment: &[&str]) -> Option<String> {
    let marked = comment.iter().rposition(|line| line.starts_with("-- "));
    let lines = comment[marked.unwrap_or(0)..].iter().map(|line| line.strip_prefix("-- ").unwrap_or(line));
    // Commented-out YAML, links such as `ref: URL` and tools' annotations end the description.
    let is_prose =
        |line: &&str| !line.is_empty() && !line.starts_with([' ', '-', '@', '+']) && key_of(line).is_none();
    let prose: Vec<_> = lines.skip_while(|line| line.is_empty()).take_while(is_prose).collect();
    Some(without_tag(&prose.join(" ")).to_owned()).filter(|text| !text.is_empty())
}

/// Removes a leading type, such as helm-docs' `(int)` or Bitnami's `[array]`.
fn without_tag(text: &str) -> &str {
    let is_tag = |word: &str| word.starts_with(['(', '[']) && word.ends_with([')', ']']);
    text.split_once(' ').filter(|(word, _)| is_tag(word)).map_or(text, |(_, rest)| rest).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_convention_is_read_and_examples_are_not() {
        let values = "\
# Default values for shop.

# The number of pods.
# Use two in production.
#
# More detail.
replicas: 1
web:
  # Not this.
  # -- (string) The log level.
  # @default -- info
  logLevel: info
  resources: {}
    # An example follows.
    # limits:
  tolerations: []
## @param storage.size [quantity] The volume's size
## ref: https://example.com
storage:
  # class: fast
  size: 1Gi\r
";
        let found: Vec<_> =
            descriptions(values).iter().map(|(path, text)| format!("{path}={text}")).collect();
        assert_eq!(
            found,
            [
                "replicas=The number of pods. Use two in production.",
                "storage.size=The volume's size",
                "web.logLevel=The log level."
            ]
        );
    }
}
