//! `moorage catalog` and `moorage catalog NAME`: the offerings that the namespace may install, and one
//! offering's versions, presets and parameters.

use anyhow::{Result, anyhow};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use url::form_urlencoded;

use crate::{
    api::{Addon, AddonSpec, Check, CustomValues, Offering, OfferingSpec, ParameterSchema, Source},
    cli::{
        output::{self, Format},
        session::Session,
    },
    delivery::recipe,
    operations::catalog::{CatalogEntry, OfferingParameters, package_for_new_addon},
    plan::{
        addon::resolve,
        catalog::{Allowed, parameters::Parameter},
        values::{self, assignments::Assignments},
    },
    text::truncated_list,
};

/// Longer cells are cut short in the table of parameters. `--output json` has them whole.
const MAX_DEFAULT_WIDTH: usize = 30;
const MAX_DESCRIPTION_WIDTH: usize = 120;

#[derive(clap::Args)]
pub(super) struct Browse {
    /// Show this offering's versions, channels, presets and parameters, instead of the list
    name: Option<String>,
    /// Show the parameters of this version [default: the version that a new add-on gets]
    #[arg(long, requires = "name")]
    version: Option<String>,
    /// Show the parameters' defaults and the offering's instructions, such as the permissions that it needs,
    /// for this preset
    #[arg(long, requires = "name")]
    preset: Option<String>,
    /// Show the offering's instructions for this value. Repeat the flag for more
    #[arg(long, requires = "name", value_name = "KEY=VALUE", value_parser = Assignments::typed)]
    set: Vec<Assignments>,
    #[command(flatten)]
    format: Format,
}

/// An offering, with the parameters of one version and preset.
#[derive(Serialize, JsonSchema)]
pub(in crate::cli) struct OfferingDetails {
    #[serde(flatten)]
    entry: CatalogEntry,
    #[serde(flatten)]
    parameters: OfferingParameters,
}

impl Browse {
    pub async fn run(self, session: &Session) -> Result<()> {
        let Some(name) = &self.name else {
            self.format.show(&session.installable().await?, |entries| list(entries, session.is_restricted));
            return Ok(());
        };
        let entry = session.catalog_entry(name).await?;
        let instructions = self.instructions(&entry.offering)?;
        let parameters = self.parameters(session, &entry.offering).await?;
        if let Some(cause) = &parameters.chart_error {
            remark!("The chart's own types, defaults and descriptions are not shown: {cause}");
        }
        self.format.show(&OfferingDetails { entry, parameters }, |details| {
            describe(details, session.is_restricted);
            if !instructions.is_empty() {
                say!("\n{}", instructions.join("\n"));
            }
        });
        Ok(())
    }

    /// Asks the daemon, which has the chart. If it cannot answer, this returns what the offering itself says.
    async fn parameters(&self, session: &Session, offering: &Offering) -> Result<OfferingParameters> {
        let package = package_for_new_addon(offering, self.version.clone(), self.preset.clone())?;
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("version", &package.version)
            .extend_pairs(package.preset.iter().map(|preset| ("preset", preset)))
            .finish();
        let route =
            format!("namespaces/{}/catalog/{}/parameters?{query}", session.namespace, offering.name_any());
        let described = session.daemon.get(&route).await;
        Ok(described
            .unwrap_or_else(|error| OfferingParameters::new(offering, &package, Err(error.to_string()))))
    }

    /// Returns the offering's instructions, filled in for the chosen preset and values.
    fn instructions(&self, offering: &Offering) -> Result<Vec<String>> {
        if self.preset.is_none() && offering.spec.rules.recipe.instructions.is_empty() {
            return Ok(Vec::new());
        }
        let mut addon = AddonSpec {
            offering: offering.name_any(),
            version: self.version.clone(),
            preset: self.preset.clone(),
            ..AddonSpec::default()
        };
        addon.user_values.values.edit(|own| self.set.iter().for_each(|assignments| assignments.apply(own)));
        let own = addon.user_values.values.parse();
        let package =
            resolve::resolve_now(&Addon::new("", addon), &[offering], &own.clone().into(), [])?.package;
        let values = values::layered([&package.values.parse(), &own]);
        recipe::instructions(&package.rules.recipe, &values)
            .map_err(|problem| anyhow!("these values are not valid for the offering: {problem}"))
    }
}

fn list(entries: &[CatalogEntry], is_restricted: bool) {
    let row = |CatalogEntry { offering, allowed }: &CatalogEntry| {
        let spec = &offering.spec;
        let versions: Vec<_> = spec.versions.iter().map(|one| &one.version).collect();
        let presets: Vec<_> = spec.presets.keys().collect();
        [
            offering.name_any(),
            truncated_list(&versions, 3),
            truncated_list(&presets, 4),
            clusters(*allowed).into(),
            spec.description.clone(),
        ]
    };
    let rows = entries.iter().map(row);
    if !is_restricted {
        let rows =
            rows.map(|[name, versions, presets, _, description]| [name, versions, presets, description]);
        output::table(["NAME", "VERSIONS", "PRESETS", "DESCRIPTION"], rows);
    } else if entries.is_empty() {
        remark!("Nothing is on offer in this namespace. Ask the appliance owner to allow some offerings.");
    } else {
        output::table(["NAME", "VERSIONS", "PRESETS", "INSTALLS ON", "DESCRIPTION"], rows);
    }
}

fn clusters(allowed: Allowed) -> &'static str {
    match (allowed.own_clusters, allowed.local) {
        (true, true) => "your clusters, local",
        (true, false) => "your clusters",
        (false, true) => "local",
        (false, false) => "",
    }
}

fn check_names(checks: &[Check]) -> String {
    checks.iter().map(|check| check.name.as_str()).collect::<Vec<_>>().join(", ")
}

fn describe(OfferingDetails { entry, parameters }: &OfferingDetails, is_restricted: bool) {
    let name = entry.offering.name_any();
    let spec = &entry.offering.spec;
    // On `local`, a tenant's add-on goes into the tenant's own namespace.
    let namespace = entry.allowed.own_clusters.then(|| spec.namespace.as_ref().unwrap_or(&name));
    output::fields([
        ("Offering", name.clone()),
        ("Description", spec.description.clone()),
        ("Installs on", output::text(is_restricted.then(|| clusters(entry.allowed)))),
        ("Namespace", output::text(namespace)),
        ("Depends on", spec.rules.depends_on.join(", ")),
        ("Waits for", check_names(&spec.rules.before)),
    ]);
    say!("");
    show_versions(spec);
    if !spec.presets.is_empty() {
        say!("");
        show_presets(spec);
    }
    let others = if spec.rules.custom_values == CustomValues::Deny || !entry.allowed.own_clusters {
        "is refused"
    } else if is_restricted && entry.allowed.local {
        "makes the add-on Customized, and is refused on local"
    } else {
        "makes the add-on Customized"
    };
    show_parameters(parameters, others);
}

fn show_versions(spec: &OfferingSpec) {
    let versions = spec.versions.iter().map(|one| {
        let channels: Vec<_> = spec
            .channels
            .iter()
            .filter(|(_, version)| **version == one.version)
            .map(|(name, _)| name.as_str())
            .collect();
        let chart = one.chart.as_ref().map(|chart| chart.url.clone());
        [
            one.version.clone(),
            channels.join(", "),
            output::text(one.kubernetes.as_ref()),
            output::text(chart.or(one.manifests.as_ref().map(Source::describe))),
        ]
    });
    output::table(["VERSION", "CHANNELS", "KUBERNETES", "FROM"], versions);
    for one in &spec.versions {
        one.deprecated.iter().for_each(|deprecation| say!("{}", deprecation.notice(&one.version)));
    }
}

fn show_presets(spec: &OfferingSpec) {
    let presets = spec.presets.iter().map(|(name, preset)| {
        let default = if spec.default_preset.as_ref() == Some(name) { " (default)" } else { "" };
        [format!("{name}{default}"), check_names(&preset.before), preset.description.clone()]
    });
    output::table(["PRESET", "WAITS FOR", "DESCRIPTION"], presets);
}

/// `others` says what happens to a value that is not a parameter.
fn show_parameters(described: &OfferingParameters, others: &str) {
    if described.parameters.is_empty() {
        say!("\nThe offering has no parameters. Any value {others}.");
        return;
    }
    let row = |Parameter { path, schema, default, secret }: &Parameter| {
        let default = match default {
            _ if *secret => "(from a Secret)".into(),
            Some(Value::String(text)) if !text.is_empty() => text.clone(),
            other => output::text(other.as_ref()),
        };
        [
            path.clone(),
            accepted_values(schema),
            cut_short(&default, MAX_DEFAULT_WIDTH),
            cut_short(&schema.description, MAX_DESCRIPTION_WIDTH),
        ]
    };
    say!("");
    output::table(["PARAMETER", "TYPE", "DEFAULT", "DESCRIPTION"], described.parameters.iter().map(row));
    let preset = output::text(described.preset.as_ref().map(|preset| format!(", preset {preset}")));
    say!("\nThe defaults are those of version {}{preset}. Any other value {others}.", described.version);
}

/// Summarises a schema, as in `integer, 1 to 5` or `debug|info`.
fn accepted_values(schema: &ParameterSchema) -> String {
    if !schema.choices.is_empty() {
        return schema.choices.join("|");
    }
    let range = match (schema.minimum, schema.maximum) {
        (Some(least), Some(most)) => Some(format!("{least} to {most}")),
        (Some(least), None) => Some(format!("at least {least}")),
        (None, Some(most)) => Some(format!("at most {most}")),
        (None, None) => None,
    };
    let name = schema.value_type.map(|value_type| value_type.name().to_owned());
    name.into_iter().chain(range).collect::<Vec<_>>().join(", ")
}

fn cut_short(text: &str, width: usize) -> String {
    match text.char_indices().nth(width) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
