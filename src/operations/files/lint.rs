//! Checks the objects in a user's files with no appliance. Each of Moorage's objects gets the checks of its CRD,
//! and those that `validation` and its controller make. Objects of other kinds are checked only for duplicates.

use std::{collections::HashMap, path::PathBuf};

use kube::{ResourceExt, core::Selector};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    FileObject,
    declared::Declared,
    references::{KnownValues, References, offerings_named_by},
};
use crate::{
    api::{Addon, Check, Package, Source, SyncObject, Tenant},
    checks,
    delivery::{
        lint::{self, Finding, Renderer},
        recipe,
    },
    manifest::{self, ObjectKey, normalise},
    operations::Owner,
    plan::{
        self,
        addon::resolve,
        catalog::{
            admission::{self, Candidate, Write},
            chart_values::ChartValues,
        },
        rollout::{context::OwnerContext, preview::Preview},
        stored::own_kinds,
        tenant::{self, NamespaceState},
        values::{self, size_limits},
    },
};

/// What was found in one object, or in a file that cannot be read.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "LintedObject")]
pub struct Linted {
    pub file: PathBuf,
    /// The object. It is null if the file cannot be read.
    pub object: Option<ObjectKey>,
    pub findings: Vec<Finding>,
}

/// Returns the findings for each object. `namespace` is for the objects that name none. Without a `renderer`,
/// nothing is downloaded or rendered.
pub async fn run(mut objects: Vec<FileObject>, namespace: &str, renderer: Option<&Renderer>) -> Vec<Linted> {
    let parsed: Vec<_> = objects.iter_mut().map(|one| parse(one, namespace)).collect();
    let keys: Vec<_> = objects.iter().map(|one| ObjectKey::of(&one.object)).collect();
    let linter = Linter { references: References::new(&keys, parsed.iter().flatten()), renderer };
    let mut first_seen = HashMap::<_, &FileObject>::new();
    let mut all = Vec::new();
    for ((one, key), parsed) in objects.iter().zip(&keys).zip(&parsed) {
        let mut findings = match parsed {
            Ok(declared) => linter.check(declared).await,
            Err(problems) => errors(problems.clone()),
        };
        // An object of another kind may leave its namespace out or name the default one.
        let (kind, own_namespace, name) = key.identity();
        if let Some(first) = first_seen.get(&(kind, own_namespace.unwrap_or(namespace), name)) {
            findings.push(duplicate(first, one));
        } else {
            first_seen.insert((kind, own_namespace.unwrap_or(namespace), name), one);
        }
        all.push(Linted { file: one.file.clone(), object: Some(key.clone()), findings });
    }
    all
}

/// Returns whether linting these objects would render anything.
pub fn needs_renderer(objects: &[FileObject]) -> bool {
    let mut definitions = objects.iter().filter_map(|one| own_kinds::definition_of(&one.object));
    definitions.any(|one| matches!(one.kind.as_str(), "Offering" | "Addon"))
}

/// Puts the object into the form and the namespace in which it would be applied, and parses it.
fn parse(FileObject { object, .. }: &mut FileObject, namespace: &str) -> Result<Declared, Vec<String>> {
    normalise::for_apply(object).map_err(|problem| vec![problem])?;
    let key = ObjectKey::of(object);
    let is_namespaced = own_kinds::definition_of(object).map(|definition| definition.is_namespaced);
    if is_namespaced == Some(false) {
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
    } else if is_namespaced.is_some() || key.group_kind() == ("", "ConfigMap") {
        object["metadata"]["namespace"] = key.namespace.as_deref().unwrap_or(namespace).into();
    }
    Declared::parse(object)
}

fn duplicate(first: &FileObject, again: &FileObject) -> Finding {
    let file = first.file.display();
    if first.object == again.object {
        Finding::Warning(format!("it is also in {file}"))
    } else {
        Finding::Error(format!("it is also in {file}, with different content; keep one of them"))
    }
}

fn errors(problems: impl IntoIterator<Item = String>) -> Vec<Finding> {
    problems.into_iter().map(Finding::Error).collect()
}

struct Linter<'a> {
    references: References<'a>,
    renderer: Option<&'a Renderer>,
}

impl Linter<'_> {
    async fn check(&self, declared: &Declared) -> Vec<Finding> {
        let mut findings = match declared {
            Declared::Offering(offering) => {
                let problems = lint::reference_problems(offering).await;
                match self.renderer.filter(|_| problems.is_empty()) {
                    Some(renderer) => renderer.check_offering(offering).await,
                    None => errors(problems),
                }
            }
            Declared::Addon(addon) => {
                let mut findings = errors(owner_problems(&**addon, &addon.spec, None).await);
                findings.extend(self.check_addon(addon).await.unwrap_or_else(|error| vec![error]));
                findings
            }
            Declared::Sync(sync) => errors(self.sync_problems(sync).await),
            Declared::Cluster(cluster) => errors(check_problems(&cluster.spec.before).await),
            Declared::Tenant(tenant) => tenant_findings(tenant),
            Declared::Application(application) => {
                errors(checks::validate_application(&application.spec).await.err())
            }
            Declared::ConfigMap(_) | Declared::Other => Vec::new(),
        };
        findings.extend(self.references.check(declared));
        findings
    }

    /// Resolves the Addon against its offering, and renders it if all of its values are known.
    async fn check_addon(&self, addon: &Addon) -> Result<Vec<Finding>, Finding> {
        let error = |error: &dyn std::error::Error| Finding::Error(error.to_string());
        let catalog = self.references.catalog();
        // `references` reports an offering that is missing.
        let Ok(offering) = resolve::find(&catalog, &addon.spec.offering) else { return Ok(Vec::new()) };
        let KnownValues { own, is_complete } =
            self.references.values_of(addon).map_err(|cause| error(&cause))?;
        let resolution =
            resolve::resolve(&addon.spec, &catalog, &own, None).map_err(|cause| error(&cause))?;
        let notices = resolution.notices(&addon.name_any());
        let mut findings: Vec<_> = notices.into_iter().map(Finding::Warning).collect();
        let package = resolution.package;
        let recipe = &package.rules.recipe;
        recipe::require_secret_sources(recipe, &own.tree, &own.secret_paths)
            .map_err(|cause| error(&cause))?;
        self.references.require_allowed(addon, &package, &own).map_err(Finding::Error)?;
        let mut chart = ChartValues::default();
        if let Some(renderer) = self.renderer {
            chart = renderer.chart_values(&package).await;
        }
        let write = Write { proposed: Candidate::from_spec(addon), stored: None };
        admission::check_values(offering, &chart, &write.changed_values())
            .map_err(|refusal| Finding::Error(refusal.cause))?;
        if is_complete {
            let values = values::layered([&package.values.parse(), &own.tree]);
            recipe::require_valid(recipe, &values).await.map_err(|cause| error(&cause))?;
            if let Some(renderer) = self.renderer {
                let package = Package { values: values.into(), ..package };
                findings.extend(renderer.check_values(&package).await);
            }
        }
        Ok(findings)
    }

    async fn sync_problems(&self, sync: &SyncObject) -> Vec<String> {
        let mut problems = owner_problems(sync, &sync.spec, Some(&sync.spec.source)).await;
        let siblings = self.references.syncs_in(&sync.namespace().unwrap_or_default());
        problems.extend(plan::sync::package(sync, None, &siblings).err().map(|outcome| outcome.message));
        problems.extend(self.references.values_of(sync).err().map(|error| error.to_string()));
        if let Source::Inline(objects) = &sync.spec.source {
            for (index, object) in objects.iter().enumerate() {
                let problem = manifest::compact_document(object.parse().into()).err();
                problems.extend(problem.map(|problem| format!("spec.source.inline[{index}]: {problem}")));
            }
        }
        problems
    }
}

/// Returns the mistakes in the fields that Addons and Syncs share.
async fn owner_problems(owner: &impl Owner, spec: &impl Serialize, source: Option<&Source>) -> Vec<String> {
    let user_values = owner.user_values();
    let mut problems = check_problems(user_values.before.iter().chain(&user_values.after)).await;
    problems.extend(
        size_limits::check_spec(spec, Some(user_values), source).err().map(|error| error.to_string()),
    );
    // With no clusters, planning a rollout checks only its policy and the cluster selector.
    let planned = Preview::of(owner, &Package::default(), &OwnerContext::default());
    problems.extend(planned.err().map(|outcome| outcome.message));
    for (index, one) in user_values.overrides.iter().enumerate() {
        let invalid = Selector::try_from(one.selector.clone()).err();
        problems.extend(invalid.map(|error| format!("spec.overrides[{index}].selector: {error}")));
    }
    problems
}

async fn check_problems(all: impl IntoIterator<Item = &Check>) -> Vec<String> {
    let mut problems = Vec::new();
    for check in all {
        problems.extend(
            checks::validate(check).await.err().map(|problem| format!("check {}: {problem}", check.name)),
        );
    }
    problems
}

fn tenant_findings(tenant: &Tenant) -> Vec<Finding> {
    let reserved = tenant::namespace_conflict(tenant, NamespaceState::Absent);
    // The appliance may have offerings that the files lack, so `references` checks those names instead.
    let offerings: Vec<_> = offerings_named_by(tenant).cloned().collect();
    let invalid = tenant::invalid_entry(tenant, &offerings);
    let mut findings = errors(reserved.into_iter().chain(invalid).map(|outcome| outcome.message));
    if !tenant.spec.credentials.is_empty() {
        let warning = "leave out spec.credentials, or no command can issue, renew or revoke one while a Sync holds the Tenant";
        findings.push(Finding::Warning(warning.into()));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    const SHOP: &str = "Offering, metadata: {name: shop}, spec: {versions: [{version: '1', chart: {url: 'oci://r/c'}}],
        parameters: [replicas], customValues: Deny, valueRules: [{expect: '!has(values.replicas) || values.replicas < 5', message: too many}]}";

    /// Lints objects that are each written from their kind on, and returns a line for each finding.
    async fn findings(objects: &[&str]) -> Vec<String> {
        let read = |(index, text): (usize, &&str)| {
            let api_version = if text.starts_with("ConfigMap") { "v1" } else { own_kinds::API_VERSION };
            let object =
                from_yaml(&format!("{{apiVersion: {api_version}, kind: {}}}", text.replace('\n', " ")));
            FileObject { file: format!("{index}.yaml").into(), object }
        };
        let linted = run(objects.iter().enumerate().map(read).collect(), "default", None).await;
        let describe = |finding| match finding {
            Finding::Error(message) => format!("error: {message}"),
            Finding::Warning(message) => format!("warning: {message}"),
        };
        linted.into_iter().flat_map(|one| one.findings).map(describe).collect()
    }

    #[tokio::test]
    async fn objects_that_fit_together_have_no_findings() {
        let objects = [
            SHOP,
            "Tenant, metadata: {name: acme}, spec: {offerings: [shop, hello]}",
            "Cluster, metadata: {name: eu, namespace: acme}, spec: {secretRef: {name: eu}}",
            "Addon, metadata: {name: a, namespace: acme}, spec: {offering: shop, clusters: {names: [eu]}, values: {replicas: 2}}",
            "Addon, metadata: {name: a}, spec: {offering: hello, valuesFrom: [{kind: Secret, name: elsewhere}]}",
            "Sync, metadata: {name: a}, spec: {source: {git: {url: 'https://g/a'}}, dependsOn: [shop]}",
            "Application, metadata: {name: a}, spec: {addons: [a], syncs: [a]}",
        ];
        assert_eq!(findings(&objects).await, [""; 0]);
    }

    #[tokio::test]
    async fn each_mistake_is_named() {
        let addon = |spec: &str| format!("Addon, metadata: {{name: a}}, spec: {{{spec}}}");
        let sync = |name: &str, rest: &str| {
            format!(
                "Sync, metadata: {{name: {name}}}, spec: {{source: {{git: {{url: 'https://g/a'}}}}, {rest}}}"
            )
        };
        let from_map = addon("offering: shop, valuesFrom: [{kind: ConfigMap, name: v}]");
        for (objects, expected) in [
            (
                vec!["Adon, metadata: {name: a}".into()],
                "error: Moorage has no kind `Adon`; did you mean `Addon`?",
            ),
            (vec![addon("offering: shop, verison: '1'")], "error: spec.verison is not a field"),
            (vec![addon("offering: shop, version: '2'")], "error: there is no version `2`"),
            (vec![addon("offering: shpo")], "error: there is no offering `shpo`; did you mean `shop`?"),
            (
                vec![addon("offering: hello2")],
                "warning: the offering `hello2` is neither in these files nor bundled, so nothing was checked against it; did you mean `hello`?",
            ),
            (
                vec![addon("offering: hello, values: {replicas: banana}")],
                "error: `replicas` must be an integer",
            ),
            (
                vec![
                    SHOP.replace("name: shop", "name: other")
                        .replace("parameters", "rollout: {windows: [never]}, parameters"),
                ],
                "error: spec.rollout",
            ),
            (vec![addon("offering: elsewhere")], "warning: the offering `elsewhere` is neither"),
            (vec![addon("offering: hello, preset: nothing")], "error: there is no preset `nothing`"),
            (vec![addon("offering: shop, values: {replica: 2}")], "error: the offering allows only"),
            (vec![addon("offering: shop, values: {replicas: 9}")], "error: too many"),
            (vec![addon("offering: shop, rollout: {windows: [never]}")], "error: spec.rollout"),
            (vec![addon("offering: shop, after: [{name: c, http: {url: 'ftp://a'}}]")], "error: "),
            (
                vec![from_map, "ConfigMap, metadata: {name: v}, data: {values.yaml: 'replicas: 9'}".into()],
                "error: too many",
            ),
            (
                vec![addon("offering: shop"), addon("offering: hello")],
                "error: it is also in 1.yaml, with different",
            ),
            (vec![addon("offering: shop"), addon("offering: shop")], "warning: it is also in 1.yaml"),
            (vec![sync("a", "dependsOn: [sync/a]")], "error: `dependsOn` forms a cycle"),
            (
                vec!["Sync, metadata: {name: a}, spec: {source: {inline: [{kind: Secret}]}}".into()],
                "error: spec.source.inline[0]",
            ),
            (vec!["Tenant, metadata: {name: kube-a}, spec: {}".into()], "error: the namespace kube-a"),
            (
                vec!["Tenant, metadata: {name: a}, spec: {allowedNetworks: [x]}".into()],
                "error: `x` in allowed",
            ),
            (
                vec![
                    "Tenant, metadata: {name: t}, spec: {}".into(),
                    "Addon, metadata: {name: a, namespace: t}, spec: {offering: shop}".into(),
                ],
                "error: this tenant may not install shop on `local`",
            ),
            (
                vec![sync("config", ""), "Application, metadata: {name: a}, spec: {syncs: [confg]}".into()],
                "warning: the Sync `confg` is not in these files; did you mean `config`?",
            ),
        ] {
            let objects: Vec<_> = [SHOP].into_iter().chain(objects.iter().map(String::as_str)).collect();
            let found = findings(&objects).await;
            assert!(matches!(&found[..], [one] if one.starts_with(expected)), "{objects:?}: {found:?}");
        }
    }
}
