//! `moorage catalog`: lists the offerings on the appliance, or describes one. `catalog lint` validates
//! offering files with `delivery::lint`, and needs no appliance.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    output::{self, Format},
    session::Session,
};
use crate::{
    api::{AddonSpec, Check, CustomValues, Offering, Source},
    config::Settings,
    delivery::{
        lint::{self, Finding, Renderer},
        recipe,
    },
    manifest::{self, Fields},
    plan::{
        addon::resolve,
        values::{self, assignments::Assignments},
    },
    text::{self, count},
};

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(super) struct Catalog {
    /// Show this offering's versions, channels, presets and parameters, instead of the list
    name: Option<String>,
    /// Show the offering's instructions, such as the permissions that it needs, for this preset
    #[arg(long, requires = "name")]
    preset: Option<String>,
    /// Show the offering's instructions for this value. Repeat the flag for more
    #[arg(long, requires = "name", value_name = "KEY=VALUE", value_parser = Assignments::typed)]
    set: Vec<Assignments>,
    #[command(flatten)]
    format: Format,
    #[command(subcommand)]
    lint: Option<Subcommand>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Validate offering files before you publish them. This needs no appliance
    Lint(Lint),
}

#[derive(clap::Args)]
struct Lint {
    /// YAML files that contain Offerings
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Validate the files only, without downloading or rendering charts
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    format: Format,
}

impl Catalog {
    pub async fn run(self, settings: &Settings, session: impl Fn() -> Result<Session>) -> Result<()> {
        if let Some(Subcommand::Lint(lint)) = self.lint {
            return lint.run(settings).await;
        }
        let catalog = session()?.catalog().await?;
        match &self.name {
            Some(name) => {
                let offering = resolve::find(&catalog.iter().collect::<Vec<_>>(), name)?;
                let lines = self.instructions(offering)?;
                self.format.show(offering, |offering| {
                    describe(offering);
                    if !lines.is_empty() {
                        say!("\n{}", lines.join("\n"));
                    }
                });
            }
            None => self.format.show(&catalog, |catalog| {
                output::table(["NAME", "VERSIONS", "PRESETS", "DESCRIPTION"], catalog.iter().map(row));
            }),
        }
        Ok(())
    }

    /// Returns the offering's instructions, filled in for the chosen preset and values.
    fn instructions(&self, offering: &Offering) -> Result<Vec<String>> {
        if self.preset.is_none() && offering.spec.rules.recipe.instructions.is_empty() {
            return Ok(Vec::new());
        }
        let mut addon =
            AddonSpec { offering: offering.name_any(), preset: self.preset.clone(), ..AddonSpec::default() };
        addon.user_values.values.edit(|own| self.set.iter().for_each(|assignments| assignments.apply(own)));
        let package =
            resolve::resolve(&addon, &[offering], &addon.user_values.values.parse().into(), None)?.package;
        let values = values::layered([&package.values.parse(), &addon.user_values.values.parse()]);
        recipe::instructions(&package.rules.recipe, &values)
            .map_err(|problem| anyhow!("these values are not valid for the offering: {problem}"))
    }
}

fn row(offering: &Offering) -> [String; 4] {
    let spec = &offering.spec;
    let versions: Vec<_> = spec.versions.iter().map(|one| &one.version).collect();
    let presets: Vec<_> = spec.presets.keys().collect();
    [
        offering.name_any(),
        text::truncated_list(&versions, 3),
        text::truncated_list(&presets, 4),
        spec.description.clone(),
    ]
}

fn describe(offering: &Offering) {
    let spec = &offering.spec;
    let rules = &offering.spec.rules;
    let names =
        |checks: &[Check]| checks.iter().map(|check| check.name.as_str()).collect::<Vec<_>>().join(", ");
    output::fields([
        ("Offering", offering.name_any()),
        ("Description", spec.description.clone()),
        ("Namespace", spec.namespace.clone().unwrap_or_else(|| offering.name_any())),
        ("Depends on", rules.depends_on.join(", ")),
        ("Waits for", names(&rules.before)),
    ]);
    say!("");
    let versions = spec.versions.iter().map(|one| {
        let channels: Vec<_> = spec
            .channels
            .iter()
            .filter(|(_, version)| **version == one.version)
            .map(|(name, _)| name.as_str())
            .collect();
        [
            one.version.clone(),
            channels.join(", "),
            output::text(one.kubernetes.as_ref()),
            output::text(
                one.chart
                    .as_ref()
                    .map(|chart| chart.url.clone())
                    .or(one.manifests.as_ref().map(Source::describe)),
            ),
        ]
    });
    output::table(["VERSION", "CHANNELS", "KUBERNETES", "FROM"], versions);
    if !spec.presets.is_empty() {
        say!("");
        let presets = spec.presets.iter().map(|(name, preset)| {
            let default = if spec.default_preset.as_ref() == Some(name) { " (default)" } else { "" };
            [format!("{name}{default}"), names(&preset.before), preset.description.clone()]
        });
        output::table(["PRESET", "WAITS FOR", "DESCRIPTION"], presets);
    }
    let others =
        if rules.custom_values == CustomValues::Deny { "is refused" } else { "makes the add-on Customized" };
    if rules.parameters.is_empty() {
        say!("\nThe offering has no parameters. Any value {others}.");
    } else {
        say!("\nParameters (any other value {others}):\n  {}", rules.parameters.join("\n  "));
    }
}

/// The result of linting one offering.
#[derive(Serialize, JsonSchema)]
pub(super) struct Linted {
    file: PathBuf,
    offering: String,
    findings: Vec<Finding>,
}

impl Lint {
    async fn run(self, settings: &Settings) -> Result<()> {
        let mut all = Vec::new();
        for file in self.files {
            let objects = manifest::objects(&text::read(&file, MAX_FILE_BYTES)?)
                .with_context(|| file.display().to_string())?;
            if objects.is_empty() {
                bail!("{} contains no Offering; it is empty", file.display());
            }
            for object in objects {
                let findings = match lint::check_spec(&object).await {
                    Err(findings) => findings,
                    Ok(_) if self.offline => Vec::new(),
                    Ok(offering) => Renderer::new(settings).await?.check_offering(&offering).await,
                };
                all.push(Linted {
                    file: file.clone(),
                    offering: object.text("/metadata/name").into(),
                    findings,
                });
            }
        }
        self.format.show(&all, |all| all.iter().for_each(report));
        match all
            .iter()
            .flat_map(|linted| &linted.findings)
            .filter(|finding| matches!(finding, Finding::Error(_)))
            .count()
        {
            0 => Ok(()),
            errors => bail!("found {}", count(errors, "error")),
        }
    }
}

fn report(Linted { file, offering, findings }: &Linted) {
    say!("{}: {offering}{}", file.display(), if findings.is_empty() { ": ok" } else { "" });
    for finding in findings {
        match finding {
            Finding::Error(message) => say!("  error: {message}"),
            Finding::Warning(message) => say!("  warning: {message}"),
        }
    }
}
