//! Packs a chart's folder, leaving out what its `.helmignore` names.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use super::chart::{self, LARGEST_CHART};
use crate::support::{files, text};

/// Also ends a loop of symbolic links.
const MOST_ENTRIES: usize = 20_000;

pub(super) fn pack(root: &Path) -> io::Result<Vec<u8>> {
    if !root.join("Chart.yaml").is_file() {
        return Err(io::Error::other("it has no Chart.yaml"));
    }
    let ignored = text::decode(&fs::read(root.join(".helmignore")).unwrap_or_default())? + "\n.git/";
    let (mut found, mut budget, mut seen) = (Vec::new(), LARGEST_CHART, 0);
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let inside = folder.join(entry?.file_name());
            let path = root.join(&inside);
            seen += 1;
            if seen > MOST_ENTRIES {
                return Err(io::Error::other(format!("it has over {MOST_ENTRIES} files")));
            } else if ignored.lines().any(|rule| is_ignored(rule.trim(), &inside, path.is_dir())) {
                continue;
            } else if path.is_dir() {
                pending.push(inside);
            } else if path.is_file() {
                let content = files::read_at_most(File::open(path)?, budget)?;
                budget -= content.len() as u64;
                found.push((inside, content));
            }
        }
    }
    found.sort();
    chart::pack(found)
}

/// A rule with a slash inside is about the whole path, and any other about the last name.
fn is_ignored(rule: &str, path: &Path, is_folder: bool) -> bool {
    if rule.starts_with('#') || (rule.ends_with('/') && !is_folder) {
        return false;
    }
    let rule = rule.trim_end_matches('/');
    let subject = if rule.contains('/') { path.as_os_str() } else { path.file_name().unwrap_or_default() };
    matches(rule.trim_start_matches('/').as_bytes(), subject.as_encoded_bytes())
}

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    // Which lengths of the name the pattern so far can match.
    let mut reached: Vec<bool> = (0..=name.len()).map(|length| length == 0).collect();
    for &symbol in pattern {
        let before = reached.clone();
        reached[0] &= symbol == b'*';
        for (index, &byte) in name.iter().enumerate() {
            reached[index + 1] = match symbol {
                b'*' => before[index + 1] || (reached[index] && byte != b'/'),
                b'?' => before[index] && byte != b'/',
                _ => before[index] && byte == symbol,
            };
        }
    }
    reached[name.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ignore_rules_match_as_in_helm() {
        for (rule, path, expected) in [
            ("*.bak", "templates/a.yaml.bak", true),
            ("*.bak", "templates/a.yaml", false),
            ("ci/", "ci", false),
            ("templates/*.md", "templates/a.md", true),
            ("templates/*.md", "templates/deep/a.md", false),
            ("/notes?", "notes1", true),
            ("/notes?", "docs/notes1", false),
            ("", "a", false),
        ] {
            assert_eq!(is_ignored(rule, Path::new(path), false), expected, "{rule} {path}");
        }
    }
}
