//! Checks an offering before it is published, without a cluster. [`check_spec`] checks the schema and the
//! references within the offering. A [`Renderer`] downloads each version's chart or manifests and renders
//! every preset.

use std::collections::BTreeSet;

use anyhow::Context;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    DesiredState, Helm, recipe,
    render::helm::{Invocation, Mode},
    values::Variables,
};
use crate::{
    api::{Offering, OfferingSpec, Package, Recipe, Source},
    checks,
    config::{Program, Settings},
    download::{Login, registry_config::Registries},
    plan::{
        addon::{dependencies, resolve},
        catalog::{chart_values::ChartValues, parameters},
        rollout::waves::Schedule,
        stored::own_kinds,
        values::{self, Tree, ValuePath},
        versions,
    },
    programs::{ProgramRequest, Verification},
    sources::{
        charts::{Location, Store},
        manifests::{Requester, Sources},
    },
    text::{chain, suggest},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(tag = "severity", content = "message")]
pub enum Finding {
    Error(String),
    Warning(String),
}

/// Returns the parsed offering if its schema and references are valid, and otherwise every problem found.
pub async fn check_spec(object: &Value) -> Result<Offering, Vec<Finding>> {
    let problems = match own_kinds::parse::<Offering>(object) {
        Ok(offering) => match reference_problems(&offering).await {
            found if found.is_empty() => return Ok(offering),
            found => found,
        },
        Err(problems) => problems,
    };
    Err(problems.into_iter().map(Finding::Error).collect())
}

/// Returns the mistakes that the schema cannot find, such as a channel that names no version.
pub async fn reference_problems(offering: &Offering) -> Vec<String> {
    let name = offering.metadata.name.as_deref().unwrap_or_default();
    let spec = &offering.spec;
    let mut problems = Vec::new();
    problems
        .extend(name.parse::<crate::config::Name>().err().map(|problem| format!("metadata.name: {problem}")));
    problems.extend(spec.versions.is_empty().then(|| "it has no versions".into()));
    let mut seen = BTreeSet::new();
    for version in &spec.versions {
        let about = |problem: String| format!("version {}: {problem}", version.version);
        problems.extend((!seen.insert(&version.version)).then(|| about("it is listed twice".into())));
        problems
            .extend(version.kubernetes.as_deref().and_then(|range| versions::range(range).err()).map(about));
        problems.extend(version.from.as_deref().and_then(|range| versions::range(range).err()).map(about));
        let package =
            Package { version: version.version.clone(), chart: version.chart.clone(), ..Package::default() };
        if version.chart.is_some() {
            let recipes = spec.presets.values().map(|preset| &preset.recipe);
            if recipes.chain([&spec.rules.recipe]).any(Recipe::changes_objects)
                || !spec.rules.protection.guard.is_empty()
            {
                problems.push(about(
                    "sources, filters, patches, generators and a guard need manifests, not a chart".into(),
                ));
            }
            problems.extend(Location::of(&package).err().map(|error| about(chain(&error))));
        }
    }
    for (channel, version) in &spec.channels {
        problems.extend(
            resolve::package(name, spec, version, None)
                .err()
                .map(|error| format!("channel {channel}: {error}")),
        );
    }
    problems.extend(recipe::invalid_expressions(spec));
    problems.extend(parameters::mistakes(spec));
    problems.extend(Schedule::of(&spec.rollout).err().map(|outcome| outcome.message));
    for (index, rule) in spec.rules.kinds.iter().enumerate() {
        problems.extend(
            checks::object_health::validate_rule(rule).iter().map(|fault| format!("kinds[{index}]: {fault}")),
        );
    }
    problems.extend(
        dependencies::find_cycle(&dependencies::dependencies_in(&[offering]), name)
            .map(|_| "it depends on itself".into()),
    );
    for check in spec
        .rules
        .before
        .iter()
        .chain(&spec.rules.after)
        .chain(spec.presets.values().flat_map(|preset| preset.before.iter().chain(&preset.after)))
    {
        problems.extend(
            checks::validate(check).await.err().map(|problem| format!("check {}: {problem}", check.name)),
        );
    }
    problems
}

/// Downloads and renders packages without an appliance.
pub struct Renderer {
    store: Store,
    sources: Sources,
    reader: Requester,
    helm: Helm,
    /// Holds the downloads, and deletes them when it is dropped.
    _scratch: TempDir,
}

impl Renderer {
    /// Downloads helm and kubectl first, unless they are in the cache.
    pub async fn new(settings: &Settings) -> anyhow::Result<Self> {
        let scratch = tempfile::tempdir().context("cannot create a temporary directory")?;
        let tools = ProgramRequest { programs: vec![Program::Helm, Program::Kubectl], version: None };
        let programs = tools.ensure_installed(settings, Verification::Sizes).await?;
        let directory = scratch.path();
        let kubectl = programs.path(Program::Kubectl);
        let login = Login::default().with_registries(Registries::load(settings)?);
        Ok(Self {
            store: Store::new(directory.into()),
            sources: Sources::with_directories(directory.into(), directory.into(), kubectl.into()),
            reader: Requester { login, ..Requester::default() },
            helm: Helm::new(programs.path(Program::Helm).into(), directory.into()),
            _scratch: scratch,
        })
    }

    /// Downloads with `login` in place of this machine's registry credentials alone.
    #[must_use]
    pub fn with_login(mut self, login: Login) -> Self {
        self.reader.login = login;
        self
    }

    /// Downloads each version's chart, checks that it has every value that the offering sets, and renders each
    /// preset.
    pub async fn check_offering(&self, offering: &Offering) -> Vec<Finding> {
        let Self { store, sources, reader, helm, .. } = self;
        let name = offering.metadata.name.as_deref().unwrap_or_default();
        let spec = &offering.spec;
        let mut findings = Vec::new();
        for version in spec.versions.iter().map(|one| &one.version) {
            let presets = spec
                .presets
                .keys()
                .map(|preset| Some(preset.as_str()))
                .chain(spec.default_preset.is_none().then_some(None));
            for package in presets.filter_map(|preset| resolve::package(name, spec, version, preset).ok()) {
                if let Some(manifests) = &package.manifests {
                    findings
                        .extend(check_manifests(&package, &manifests.source, sources, reader).await.err());
                    continue;
                }
                findings.extend(
                    check_chart(spec, &package, store, &reader.login, helm)
                        .await
                        .unwrap_or_else(|finding| vec![finding]),
                );
            }
        }
        findings.sort();
        findings.dedup();
        findings
    }

    /// Returns what the package's chart says about its values, which is nothing if it cannot be read.
    pub async fn chart_values(&self, package: &Package) -> ChartValues {
        let chart = self.store.get(package, &self.reader.login).await.ok();
        chart.and_then(|chart| chart.values().ok()).unwrap_or_default()
    }

    /// Renders an Addon's chart with its values, which finds what the chart's own schema and templates refuse.
    /// `package.values` includes the Addon's values.
    pub async fn check_values(&self, package: &Package) -> Option<Finding> {
        package.chart.as_ref()?;
        let chart = match self.store.get(package, &self.reader.login).await {
            Ok(chart) => chart,
            Err(error) => return Some(Finding::Warning(format!("it was not rendered: {}", chain(&error)))),
        };
        let rendered = render(package, &chart.id(), &self.store, &self.helm).await;
        rendered.err().map(|error| Finding::Error(chain(&error)))
    }
}

async fn check_manifests(
    package: &Package,
    first: &Source,
    sources: &Sources,
    reader: &Requester,
) -> Result<(), Finding> {
    let version = &package.version;
    let recipe = &package.rules.recipe;
    let mut objects = Vec::new();
    let failed = |problem| Finding::Error(format!("version {version}: {problem}"));
    for source in [first].into_iter().chain(&recipe.sources) {
        match source {
            _ if source.secret_ref().is_some() => {
                return Err(Finding::Warning(format!(
                    "version {version}: its manifests need a login, so they were not checked"
                )));
            }
            Source::Objects(_) => return Err(failed("only a Sync can have an `objects` source".into())),
            Source::Inline(inline) => {
                for object in inline {
                    objects.extend(crate::manifest::compact_document(json!(object)).map_err(failed)?);
                }
            }
            _ => objects
                .extend(sources.objects(source, None, reader).await.map_err(|error| failed(chain(&error)))?),
        }
    }
    recipe::prepare(recipe, objects, &Variables::of_recipe(recipe, &package.values.parse()))
        .map(drop)
        .map_err(failed)
}

async fn check_chart(
    spec: &OfferingSpec,
    package: &Package,
    store: &Store,
    login: &Login,
    helm: &Helm,
) -> Result<Vec<Finding>, Finding> {
    let version = &package.version;
    let chart = store.get(package, login).await.map_err(|error| {
        match package.chart.as_ref().and_then(|chart| chart.secret_ref.as_ref()) {
            Some(_) => {
                Finding::Warning(format!("version {version}: its chart needs a login, so it was not checked"))
            }
            None => Finding::Error(format!("version {version}: cannot get the chart: {}", chain(&error))),
        }
    })?;
    let defaults = chart.defaults().map_err(|error| Finding::Error(format!("version {version}: {error}")))?;
    let own = package.values.parse();
    let set = values::leaves(&own).into_iter().map(|(path, _)| path);
    let paths = set.chain(spec.rules.parameters.iter().map(|parameter| ValuePath::parse(parameter)));
    let mut findings: Vec<_> = paths.filter_map(|path| unknown_path(version, &path, &defaults)).collect();
    if let Err(error) = render(package, &chart.id(), store, helm).await {
        let preset = package.preset.as_ref().map_or(String::new(), |preset| format!(", preset {preset}"));
        findings.push(Finding::Error(format!("version {version}{preset}: {}", chain(&error))));
    }
    Ok(findings)
}

/// Renders the stored chart with this id, using the package's values and no cluster.
pub async fn render(
    package: &Package,
    chart: &str,
    store: &Store,
    helm: &Helm,
) -> Result<String, super::Error> {
    let desired =
        DesiredState { chart: chart.into(), values: package.values.parse(), ..DesiredState::default() };
    // Render for a Kubernetes version that the offering supports, because the chart may refuse others.
    let range = package.kubernetes.as_deref().and_then(|range| versions::range(range).ok());
    let kubernetes = (20..60)
        .map(|minor| format!("1.{minor}.0"))
        .rfind(|one| range.as_ref().is_some_and(|range| versions::admits(range, one)));
    let invocation = Invocation {
        cluster: None,
        contacts_cluster: false,
        release: (&package.namespace, &package.offering),
        archive: store.archive(&desired.chart),
        desired: &desired,
        mode: Mode::Template { kubernetes },
    };
    helm.run(&invocation).await
}

/// Reports a value path that the chart's defaults lack. Any path below an empty default is accepted. Charts
/// also read values that they do not list, so only a likely misspelling is an error.
fn unknown_path(version: &str, path: &ValuePath, defaults: &Tree) -> Option<Finding> {
    let mut level = defaults;
    for key in &path.0 {
        let Some(value) = level.get(key) else {
            return Some(match suggest::nearest(key, level.keys().map(String::as_str)) {
                Some(meant) => Finding::Error(format!(
                    "version {version}: the chart has no value `{path}`; did you mean `{meant}` for `{key}`?"
                )),
                None => Finding::Warning(format!(
                    "version {version}: the chart's values.yaml does not list `{path}`"
                )),
            });
        };
        level = value.as_object().filter(|inner| !inner.is_empty())?;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{embedded, plan::fixtures::from_yaml};

    #[tokio::test]
    async fn the_bundled_offerings_are_well_formed() {
        let offerings = embedded::offerings();
        assert!(offerings.len() >= 6);
        for offering in offerings {
            assert_eq!(check_spec(&offering).await.err(), None, "{}", offering["metadata"]);
        }
    }

    #[tokio::test]
    async fn each_mistake_is_named() {
        let version = "{version: '1', chart: {url: 'oci://r.example/c'}}";
        let check = "{name: c, resources: {apiVersion: v1, kind: Pod}, expect: 'items.'}";
        for (spec, expected) in [
            (
                format!("versions: [{version}], chanels: {{}}"),
                "spec.chanels is not a field; did you mean `channels`?",
            ),
            (
                "versions: [{version: 1.5, chart: {url: 'oci://r/c'}}]".into(),
                "spec.versions[0].version must be text; put it in quotes",
            ),
            ("versions: [{version: '1'}]".into(), "either a chart or manifests"),
            (
                "versions: [{version: '1', chart: {url: 'https://u:p@r/c.tgz'}}]".into(),
                "spec.versions[0].chart.url must match",
            ),
            (format!("versions: [{version}], customValues: deny"), "did you mean `Deny`?"),
            (format!("versions: [{version}, {version}]"), "listed twice"),
            (
                format!("versions: [{version}], channels: {{stable: '2'}}"),
                "channel stable: there is no version `2`",
            ),
            (
                format!("versions: [{version}], defaultPreset: a"),
                "defaultPreset must name one of the presets",
            ),
            (format!("versions: [{version}], dependsOn: [o]"), "depends on itself"),
            (format!("versions: [{version}], filters: ['true']"), "need manifests"),
            (
                format!("versions: [{version}], presets: {{a: {{instructions: [object]}}}}"),
                "instructions: the expression uses `object`",
            ),
            (format!("versions: [{version}], after: [{check}]"), "check c:"),
        ] {
            let object = from_yaml(&format!(
                "{{apiVersion: moorage.dev/v1alpha1, kind: Offering, metadata: {{name: o}}, spec: {{{spec}}}}}"
            ));
            let findings = check_spec(&object).await.err().unwrap_or_default();
            assert!(
                matches!(&findings[..], [Finding::Error(message)] if message.contains(expected)),
                "{spec}: {findings:?}"
            );
        }
    }
}
