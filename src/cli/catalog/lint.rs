//! `moorage catalog lint`: validates offering files with `delivery::lint`. It needs no appliance.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    cli::output::Format,
    config::Settings,
    delivery::lint::{self, Finding, Renderer},
    manifest::{self, Fields},
    text::{self, count},
};

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub(super) struct Lint {
    /// YAML files that contain Offerings
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Validate the files only, without downloading or rendering charts
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    format: Format,
}

/// The result of linting one offering.
#[derive(Serialize, JsonSchema)]
pub(in crate::cli) struct Linted {
    file: PathBuf,
    offering: String,
    findings: Vec<Finding>,
}

impl Lint {
    pub async fn run(self, settings: &Settings) -> Result<()> {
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
        match errors(all.iter().flat_map(|linted| &linted.findings)) {
            0 => Ok(()),
            errors => bail!("found {}", count(errors, "error")),
        }
    }
}

pub(super) fn errors<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> usize {
    findings.into_iter().filter(|finding| matches!(finding, Finding::Error(_))).count()
}

pub(super) fn line(finding: &Finding) -> String {
    match finding {
        Finding::Error(message) => format!("error: {message}"),
        Finding::Warning(message) => format!("warning: {message}"),
    }
}

fn report(Linted { file, offering, findings }: &Linted) {
    say!("{}: {offering}{}", file.display(), if findings.is_empty() { ": ok" } else { "" });
    findings.iter().for_each(|finding| say!("  {}", line(finding)));
}
