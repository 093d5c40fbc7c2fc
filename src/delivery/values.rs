//! Gathers the user's values for an Installation by merging `valuesFrom`, then `values`, then the overrides
//! that match the cluster. `render` layers the result over the offering's values. This module also defines
//! the [`Variables`] that placeholders and recipe expressions can read.

use base64::prelude::*;
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use serde::Serialize;
use serde_json::{Value, json};

pub use super::error::values::Error;
use crate::{
    api::{Cluster, Override, Recipe, UserValues, ValuesKind, ValuesSource},
    checks::{expression, placeholders::Filler},
    clusters::Connection,
    crypto::digest::Digest,
    manifest::{Fields, ObjectKey, limits::VALUES, yaml},
    plan::values::{self, OwnValues, Tree, ValuePath, size_limits},
    text::{self, suggest},
    work::{self, json_size::Limit},
};

const BATCH: usize = 500;
/// How many copies of the values are in memory during a reconcile.
const COPIES: usize = 4;
const DEFAULT_KEY: &str = "values.yaml";

/// Reads and merges the user's values. Without a cluster, every override is applied and no placeholder is
/// filled in, which gives every value that the user could set on any cluster.
pub async fn gather(
    appliance: &Connection,
    namespace: &str,
    user_values: &UserValues,
    cluster: Option<&Cluster>,
) -> Result<OwnValues, super::Error> {
    gather_with_proposed(appliance, namespace, user_values, cluster, |_| None).await
}

/// Like [`gather`], but an object that `proposed` returns for a source takes the place of the stored one.
pub async fn gather_with_proposed(
    appliance: &Connection,
    namespace: &str,
    user_values: &UserValues,
    cluster: Option<&Cluster>,
    proposed: impl Fn(&ValuesSource) -> Option<Value>,
) -> Result<OwnValues, super::Error> {
    let mut gathered = OwnValues::default();
    let in_spec = size_limits::size_of_values(user_values);
    VALUES.check(in_spec).map_err(Error::from)?;
    // Overridden values count towards the size too, because the paths of secret ones are kept.
    let mut size = in_spec.parsed_size();
    work::reserve(COPIES * size).await;
    for source in &user_values.values_from {
        let key = ObjectKey::core(source.kind.name(), Some(namespace), &source.name);
        let object = match proposed(source) {
            None => appliance.get(&key).await?,
            proposed => proposed,
        };
        let (tree, tree_size) = match read(source, object.ok_or(Error::NoObject(key))).await {
            Err(Error::NoObject(_) | Error::NoKey { .. }) if source.optional => continue,
            read => read?,
        };
        size += tree_size;
        VALUES.check_size(size).map_err(Error::from)?;
        work::reserve(COPIES * size).await;
        if source.kind == ValuesKind::Secret {
            gathered.secret_paths.extend(values::leaves(&tree).into_iter().map(|(path, _)| path));
            gathered.target_paths.extend(source.target_path.as_deref().map(ValuePath::parse));
        }
        values::merge(&mut gathered.tree, &tree);
    }
    let mut own = user_values.values.parse();
    for (index, Override { selector, values }) in user_values.overrides.iter().enumerate() {
        let selector = Selector::try_from(selector.clone())
            .map_err(|error| Error::Unfilled(format!("overrides[{index}].selector: {error}")))?;
        if cluster.is_none_or(|cluster| selector.matches(cluster.labels())) {
            values::merge(&mut own, &values.parse());
        }
    }
    if let Some(cluster) = cluster {
        own = fill(own, cluster).await?;
    }
    values::merge(&mut gathered.tree, &own);
    work::reserve(COPIES * size_limits::check_values(&gathered.tree).map_err(Error::from)?).await;
    Ok(gathered)
}

/// Returns a digest of the current content of `valuesFrom`, or `None` if it is empty. `salt` is the owner's
/// UID, as its Installations record it.
pub async fn digest_of_sources(
    appliance: &Connection,
    namespace: &str,
    user_values: &UserValues,
    salt: &str,
) -> Result<Option<String>, super::Error> {
    if user_values.values_from.is_empty() {
        return Ok(None);
    }
    let sources = UserValues { values_from: user_values.values_from.clone(), ..UserValues::default() };
    let tree = gather(appliance, namespace, &sources, None).await?.tree;
    Ok(Some(Digest::of(format!("{salt}/{}", values::digest(&tree))).short()))
}

/// The variables that `${...}` placeholders and recipe expressions can read.
#[derive(Clone, Serialize)]
pub struct Variables(Vec<(&'static str, Value)>);

impl Variables {
    pub fn of(cluster: &Cluster) -> Self {
        Self(vec![(
            "cluster",
            json!({"name": cluster.name_any(), "namespace": cluster.namespace(), "labels": cluster.labels()}),
        )])
    }

    pub fn with_values(mut self, values: &Tree) -> Self {
        self.0.push(("values", values.clone().into()));
        self
    }

    pub fn with_facts(mut self, recipe: &Recipe) -> Self {
        self.0.extend((!recipe.facts.is_empty()).then(|| ("facts", json!(recipe.facts))));
        self
    }

    /// Returns the variables for expressions that do not depend on the cluster.
    pub fn of_recipe(recipe: &Recipe, values: &Tree) -> Self {
        Self(Vec::new()).with_values(values).with_facts(recipe)
    }

    pub fn evaluate(&self, source: &str) -> Result<Value, String> {
        expression::value(source, self.0.clone())
    }

    /// Evaluates the expression with each object as `object`. The objects go in batches, because an
    /// evaluation is expensive to start and has a cost limit.
    pub fn evaluate_each(&self, source: &str, objects: &[Value]) -> Result<Vec<Value>, String> {
        let source = format!("objects.map(object, {source}\n)");
        let mut results = Vec::new();
        for batch in objects.chunks(BATCH) {
            let variables = self.0.iter().cloned().chain([("objects", batch.into())]).collect();
            results.extend_from_slice(expression::value(&source, variables)?.items(""));
        }
        if results.len() == objects.len() {
            Ok(results)
        } else {
            Err("the expression is not valid CEL".into())
        }
    }

    /// Returns a filler for placeholders. `limit` applies to each piece of data that it fills in.
    pub fn into_filler(self, limit: Limit) -> Filler {
        Filler::new(self.0, limit)
    }
}

/// Fills in the `${cluster...}` placeholders in the values.
pub(super) async fn fill(tree: Tree, cluster: &Cluster) -> Result<Tree, Error> {
    let mut data = Value::Object(tree);
    if data.to_string().contains("${cluster") {
        let mut filler = Variables::of(cluster).into_filler(VALUES);
        data = work::compute(move || filler.fill(&mut data).map(|()| data)).await.map_err(Error::Unfilled)?;
    }
    Ok(data.as_object_mut().map(std::mem::take).unwrap_or_default())
}

/// Returns the values in a Secret or ConfigMap, and their parsed size.
async fn read(source: &ValuesSource, object: Result<Value, Error>) -> Result<(Tree, usize), Error> {
    let source = source.clone();
    let object = object?;
    let reading = work::compute(move || {
        let tree = values_in(&source, &object)?;
        Ok((size_limits::check_values(&tree)?, tree))
    });
    // YAML aliases can expand a little text into large values.
    let size_of = |read: &Result<(usize, Tree), Error>| read.as_ref().map_or(0, |(size, _)| *size);
    work::measured(reading, size_of).await.map(|(size, tree)| (tree, size))
}

/// Returns the values that `source` takes from this Secret or ConfigMap.
pub fn values_in(source: &ValuesSource, object: &Value) -> Result<Tree, Error> {
    let key = source.key.as_deref().unwrap_or(DEFAULT_KEY);
    let invalid = |problem: String| Error::Invalid {
        object: ObjectKey::of(object).to_string(),
        key: key.into(),
        problem,
    };
    let decode = |part: &str| BASE64_STANDARD.decode(object[part][key].as_str()?).ok();
    let content = match source.kind {
        ValuesKind::Secret => decode("data"),
        ValuesKind::ConfigMap => object["data"][key].as_str().map(Vec::from).or_else(|| decode("binaryData")),
    };
    let Some(content) = content else {
        let keys = object["data"].as_object().into_iter().flat_map(|data| data.keys().map(String::as_str));
        return Err(Error::NoKey {
            object: ObjectKey::of(object).to_string(),
            key: key.into(),
            hint: suggest::hint(key, keys),
        });
    };
    let (tree, is_empty) = match &source.target_path {
        Some(path) => {
            let text = String::from_utf8(content).map_err(|_| invalid("it is not UTF-8 text".into()))?;
            let is_blank = text::is_blank(&text);
            (ValuePath::parse(path).tree_with(text.into()), is_blank)
        }
        None => {
            let text = text::decode(&content).map_err(|error| invalid(error.to_string()))?;
            let tree = parse(&text).map_err(invalid)?;
            let has_no_values = tree.is_empty();
            (tree, has_no_values)
        }
    };
    // Empty content often comes from a failed script or secret store. Accepting it would deploy the chart's
    // defaults.
    if is_empty && !source.optional {
        return Err(Error::Empty { object: ObjectKey::of(object).to_string(), key: key.into() });
    }
    Ok(tree)
}

/// Reads a values file. As in Helm, its documents are merged in order.
pub fn parse(text: &str) -> Result<Tree, String> {
    let documents = yaml::documents_within(text, VALUES).map_err(|error| error.to_string())?;
    let trees: Option<Vec<_>> = documents.iter().map(Value::as_object).collect();
    Ok(values::layered(trees.ok_or("values must be a map of names to values, such as `replicas: 2`")?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::Reason, plan::fixtures::from_yaml};

    fn secret(key: &str, content: &[u8]) -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {key: BASE64_STANDARD.encode(content)}})
    }

    #[test]
    fn a_target_path_takes_the_content_as_it_is() {
        let source = from_yaml("{kind: Secret, name: s, key: pw, targetPath: auth.password}");
        let tree = values_in(&source, &secret("pw", b"1e3: [\r\n")).unwrap();
        assert_eq!(Value::Object(tree), json!({"auth": {"password": "1e3: [\r\n"}}));
    }

    #[test]
    fn documents_are_merged_however_the_file_was_saved() {
        let content = "\u{feff}---\r\na: {b: 1}\r\n---\r\n---\r\na: {c: 2}\r\n";
        let tree =
            values_in(&from_yaml("{kind: Secret, name: s}"), &secret("values.yaml", content.as_bytes()))
                .unwrap();
        assert_eq!(Value::Object(tree), json!({"a": {"b": 1, "c": 2}}));
    }

    #[test]
    fn a_required_source_that_holds_nothing_is_waited_for() {
        for (fields, contents) in [
            ("", &["", " \r\n", "\u{feff}", "# to be filled in\n", "---\n", "null", "{}"][..]),
            (", targetPath: auth.password", &["", "\n", "\u{feff}\r\n"]),
        ] {
            let required = from_yaml(&format!("{{kind: Secret, name: s{fields}}}"));
            let optional = from_yaml(&format!("{{kind: Secret, name: s, optional: true{fields}}}"));
            for content in contents {
                let object = secret("values.yaml", content.as_bytes());
                let outcome = values_in(&required, &object).unwrap_err().outcome();
                assert_eq!(outcome.reason, Reason::WaitingForValues, "{content:?}");
                assert!(values_in(&optional, &object).is_ok(), "{content:?}");
            }
        }
    }

    #[test]
    fn errors_suggest_a_key_and_never_quote_the_content() {
        let source = from_yaml("{kind: Secret, name: s}");
        let error = values_in(&source, &secret("values.yml", b"")).unwrap_err().to_string();
        assert_eq!(error, "Secret s has no key `values.yaml`; did you mean `values.yml`?");
        for content in ["hunter2", "a: [hunter2", "a: *hunter2"] {
            let error =
                values_in(&source, &secret("values.yaml", content.as_bytes())).unwrap_err().to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
