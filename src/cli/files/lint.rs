//! `moorage lint`: checks manifest files with `operations::files::lint`, and prints a line for each finding. It
//! needs no appliance.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::Contents;
use crate::{
    cli::output::Format,
    config::{self, Settings},
    delivery::lint::{Finding, Renderer},
    operations::files::lint::{self, Linted},
    text::{count, one_line},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Lint {
    /// Files, directories (read recursively), or - for standard input. A directory with a kustomization is built
    /// with the kubectl on your PATH
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Validate the files only, without downloading or rendering charts
    #[arg(long)]
    offline: bool,
    /// Fail for warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    format: Format,
}

impl Lint {
    pub async fn run(
        self,
        settings: impl FnOnce() -> Result<Settings, config::Error>,
        namespace: Option<&str>,
    ) -> Result<()> {
        let Contents { objects, unreadable } = Contents::read(&self.paths, Path::new("kubectl")).await?;
        let mut renderer = None;
        if !self.offline && lint::needs_renderer(&objects) {
            let made = Renderer::new(&settings()?).await;
            renderer = Some(made.context("cannot get helm; to lint without it, pass --offline")?);
        }
        let checked = count(objects.len(), "object");
        let mut all = lint::run(objects, namespace.unwrap_or("default"), renderer.as_ref()).await;
        let of_file =
            |(file, problem)| Linted { file, object: None, findings: vec![Finding::Error(problem)] };
        all.extend(unreadable.into_iter().map(of_file));
        all.sort_by(|one, other| one.file.cmp(&other.file));

        let findings = || all.iter().flat_map(|linted| &linted.findings);
        let errors = findings().filter(|finding| matches!(finding, Finding::Error(_))).count();
        let warnings = findings().count() - errors;
        let found = format!("{} and {}", count(errors, "error"), count(warnings, "warning"));
        self.format.show(&all, |all| all.iter().for_each(print));
        if errors > 0 || (self.strict && warnings > 0) {
            bail!("found {found} in {checked}");
        } else if !self.format.is_json() {
            say!("Checked {checked}: {found}.");
        }
        Ok(())
    }
}

fn print(Linted { file, object, findings }: &Linted) {
    let object = object.as_ref().map(|key| format!("{key}: ")).unwrap_or_default();
    for finding in findings {
        let (severity, message) = match finding {
            Finding::Error(message) => ("error", message),
            Finding::Warning(message) => ("warning", message),
        };
        say!("{}", one_line(&format!("{}: {severity}: {object}{message}", file.display())));
    }
}
