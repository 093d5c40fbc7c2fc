//! Merges Helm values, and names the positions in them with [`ValuePath`]. `delivery::values` uses this
//! module to layer an add-on's values, and [`outside_parameters`] decides which of them are custom values.
//!
//! [`assignments`] parses `--set`, and [`size_limits`] decides whether values and specs are too large.
//! [`origins`] says where each value comes from, and [`unread_secrets`] which values a preview cannot know.

pub mod assignments;
pub mod origins;
pub mod size_limits;
pub mod unread_secrets;

use std::{collections::BTreeSet, fmt};

use serde_json::{Map, Value};

use crate::{crypto::digest::Digest, manifest::limits::MAX_DEPTH};

/// The text that is shown in place of a secret value.
pub const MASK: &str = "***";

/// A set of Helm values.
pub type Tree = Map<String, Value>;

/// Merges `upper` into `lower`. Maps merge key by key. Any other value, including a list or a null, replaces
/// what was there.
pub fn merge(lower: &mut Tree, upper: &Tree) {
    for (key, value) in upper {
        match (lower.get_mut(key), value) {
            (Some(Value::Object(below)), Value::Object(above)) => merge(below, above),
            _ => drop(lower.insert(key.clone(), value.clone())),
        }
    }
}

/// Returns the layers merged, with each layer taking precedence over those before it.
pub fn layered<'a>(layers: impl IntoIterator<Item = &'a Tree>) -> Tree {
    let mut merged = Tree::new();
    layers.into_iter().for_each(|layer| merge(&mut merged, layer));
    merged
}

/// Returns what a chart's templates see: the values merged over the chart's defaults, where a null removes a
/// default.
pub fn effective(defaults: &Tree, values: &Tree) -> Tree {
    fn drop_nulls(tree: &mut Tree) {
        tree.retain(|_, value| !value.is_null());
        tree.values_mut().filter_map(Value::as_object_mut).for_each(drop_nulls);
    }
    let mut seen = layered([defaults, values]);
    drop_nulls(&mut seen);
    seen
}

/// Returns the digest of the values. It is stored on Helm releases, so its form must never change: that would
/// upgrade every one of them.
pub fn digest(values: &Tree) -> String {
    let mut sorted = Value::Object(values.clone());
    sorted.sort_all_objects();
    Digest::of(sorted.to_string()).short()
}

/// A path in a tree of values, written `a.b.c`, with `\.` for a dot inside a key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValuePath(pub Vec<String>);

impl ValuePath {
    /// Returns the paths as text. If there are more than `most`, returns only their top-level keys.
    pub fn summarise(paths: &[Self], max_items: usize) -> Vec<String> {
        let depth = if paths.len() > max_items { 1 } else { usize::MAX };
        let texts = paths.iter().map(|path| Self(path.0.iter().take(depth).cloned().collect()).to_string());
        texts.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn parse(text: &str) -> Self {
        let mut keys = Vec::new();
        let mut key = String::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                '\\' => key.extend(characters.next()),
                // Splitting stops just past the depth limit. That is enough to be refused, and a million keys
                // would overflow the stack.
                '.' if keys.len() < MAX_DEPTH => keys.push(std::mem::take(&mut key)),
                other => key.push(other),
            }
        }
        keys.push(key);
        Self(keys)
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    pub fn get<'a>(&self, tree: &'a Tree) -> Option<&'a Value> {
        let (first, rest) = self.0.split_first()?;
        rest.iter().try_fold(tree.get(first)?, |value, key| value.get(key))
    }

    /// Returns a tree that has only `value`, at this path.
    pub fn tree_with(&self, value: Value) -> Tree {
        match self.0.iter().rev().fold(value, |inner, key| Tree::from_iter([(key.clone(), inner)]).into()) {
            Value::Object(tree) => tree,
            _ => Tree::new(),
        }
    }

    /// Removes and returns the value at this path. Maps that become empty are removed too.
    pub fn take(&self, tree: &mut Tree) -> Option<Value> {
        let (first, rest) = self.0.split_first()?;
        if rest.is_empty() {
            return tree.remove(first);
        }
        let inner = tree.get_mut(first)?.as_object_mut()?;
        let taken = Self(rest.to_vec()).take(inner)?;
        if inner.is_empty() {
            tree.remove(first);
        }
        Some(taken)
    }
}

impl fmt::Display for ValuePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.0.iter().map(|key| key.replace('\\', "\\\\").replace('.', "\\.")).collect();
        f.write_str(&keys.join("."))
    }
}

/// Returns every value that is not a map, with its path. A list counts as one value.
pub fn leaves(tree: &Tree) -> Vec<(ValuePath, &Value)> {
    let mut found = Vec::new();
    for (key, value) in tree {
        match value {
            Value::Object(inner) => found.extend(leaves(inner).into_iter().map(|(mut path, leaf)| {
                path.0.insert(0, key.clone());
                (path, leaf)
            })),
            leaf => found.push((ValuePath(vec![key.clone()]), leaf)),
        }
    }
    found
}

/// Returns the paths that are set in `values` and that no parameter covers.
pub fn outside_parameters(parameters: &[String], values: &Tree) -> Vec<ValuePath> {
    let parameters: Vec<_> = parameters.iter().map(|parameter| ValuePath::parse(parameter)).collect();
    let is_covered = |path: &ValuePath| parameters.iter().any(|parameter| path.is_within(parameter));
    leaves(values).into_iter().map(|(path, _)| path).filter(|path| !is_covered(path)).collect()
}

/// The values that a user has set: `valuesFrom`, with `values` and the overrides on top.
#[derive(Clone, Debug, Default)]
pub struct OwnValues {
    pub tree: Tree,
    /// The paths of the values that came from Secrets.
    pub secret_paths: Vec<ValuePath>,
    /// The secret paths that the spec itself names in a `targetPath`.
    pub target_paths: Vec<ValuePath>,
}

impl From<Tree> for OwnValues {
    /// Wraps values of which none came from a Secret.
    fn from(tree: Tree) -> Self {
        Self { tree, ..Self::default() }
    }
}

impl OwnValues {
    /// Returns the paths that no parameter covers, in a form that is safe to show.
    pub fn outside_parameters(&self, parameters: &[String]) -> Vec<ValuePath> {
        let mut hidden: BTreeSet<_> = self.secret_paths.iter().collect();
        hidden.retain(|path| !self.target_paths.contains(path));
        let safe = |path| if hidden.contains(&path) { self.masked(path, parameters) } else { path };
        let mut shown: Vec<_> = outside_parameters(parameters, &self.tree).into_iter().map(safe).collect();
        shown.dedup();
        shown
    }

    /// Masks a path from a Secret, except for its first key and the keys that a parameter has too. The keys
    /// may be secret, since YAML reads `password: {hunter2}` as a map whose key is the password.
    fn masked(&self, mut path: ValuePath, parameters: &[String]) -> ValuePath {
        let shared_with = |parameter: &String| {
            ValuePath::parse(parameter)
                .0
                .iter()
                .zip(&path.0)
                .take_while(|(public, own)| public == own)
                .count()
        };
        let is_bare_word = path.0.len() == 1 && path.get(&self.tree).is_some_and(Value::is_null);
        let shown = parameters.iter().map(shared_with).fold(usize::from(!is_bare_word), usize::max);
        if shown < path.0.len() {
            path.0.truncate(shown);
            path.0.push(MASK.into());
        }
        path
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn maps_merge_and_all_else_replaces() {
        let layers: [Tree; 3] =
            ["{a: {b: 1, c: [1, 2]}, d: 1}", "{a: {c: [3]}, e: {f: 1}}", "{d: null, e: 2}"].map(from_yaml);
        let merged = layered(&layers);
        assert_eq!(merged, from_yaml::<Tree>("{a: {b: 1, c: [3]}, d: null, e: 2}"));
        assert_eq!(
            effective(&from_yaml("{d: 9, g: 9}"), &merged),
            from_yaml::<Tree>("{a: {b: 1, c: [3]}, e: 2, g: 9}")
        );
    }

    #[test]
    fn a_parameter_covers_what_is_below_it_and_no_more() {
        let values = from_yaml(
            "{resources: {limits: {cpu: 1}}, resourcesExtra: 1, image: null, labels: {a.b/c: x}, empty: {}}",
        );
        let custom = outside_parameters(&["resources".into(), "image.tag".into()], &values);
        assert_eq!(
            custom.iter().map(ToString::to_string).collect::<Vec<_>>(),
            ["image", r"labels.a\.b/c", "resourcesExtra"]
        );
        assert_eq!(ValuePath::parse(r"labels.a\.b/c"), custom[1]);
    }

    #[test]
    fn the_keys_inside_a_secret_are_not_shown() {
        for (content, expected) in [
            ("password: {hunter2}", "password.***"),
            ("tokens: {hunter2: admin, hunter3: viewer}", "tokens.***"),
            ("{hunter2}", "***"),
            ("dsn: hunter2", "dsn"),
            ("db: {auth: {hunter2}}", "db.auth.***"),
            ("db: {auth: {user: hunter2}}", ""),
        ] {
            let tree: Tree = from_yaml(content);
            let secret_paths = leaves(&tree).into_iter().map(|(path, _)| path).collect();
            let shown =
                OwnValues { secret_paths, ..tree.into() }.outside_parameters(&["db.auth.user".into()]);
            assert_eq!(shown.iter().map(ToString::to_string).collect::<String>(), expected);
        }
    }

    #[test]
    fn the_digest_of_values_never_changes() {
        let expected = Digest::of(r#"{"a":[1,{"c":null}],"b":"é"}"#).short();
        assert_eq!(digest(&from_yaml("{b: é, a: [1, {c: null}]}")), expected);
        assert_eq!(digest(&Tree::new()), "44136fa355b3678a1146ad16f7e8649e");
    }
}
