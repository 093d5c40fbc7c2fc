//! Commands about the appliance itself.

pub(super) mod backup;
pub(super) mod bundle;
pub(super) mod confirm;
pub(super) mod doctor;
pub(super) mod eject;
pub(super) mod relocate;
pub(super) mod upgrade;

use std::{
    ffi::OsString,
    io::{IsTerminal, stdin},
    os::unix::process::CommandExt,
};

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    local::Local,
    output::{self, Format},
};
use crate::{
    appliance::{self, home, state::State},
    artifacts::programs::Scrutiny,
    config::{Program, Settings},
    daemon::Status,
    engine,
    engine::EngineKind,
    support::text::count,
};

/// Checks every byte of what is there already.
pub(super) async fn fetch(settings: &Settings) -> Result<()> {
    let own = home::existing(&settings.data_dir).ok().filter(|identity| {
        settings.engine_version.is_none()
            && home::named_engine(settings).is_none_or(|named| named == identity.engine)
    });
    if own.as_ref().map(|identity| identity.engine).or(home::named_engine(settings))
        == Some(EngineKind::External)
    {
        engine::order_clients().provide(settings, Scrutiny::Digests).await?;
        say!("helm and kubectl are in {} and verified.", settings.cache_dir.display());
        return Ok(());
    }
    let version = match own {
        Some(_) => State::of(&settings.data_dir)?.version,
        None => home::choose_version(settings).await,
    };
    engine::order(settings, version).provide(settings, Scrutiny::Digests).await?;
    say!("Every program of {version} is in {} and verified.", settings.cache_dir.display());
    Ok(())
}

/// Fails unless the appliance is ready.
#[derive(Serialize, JsonSchema)]
pub(super) struct Overview {
    #[serde(flatten)]
    status: Status,
    /// Unknown while the API server is down.
    problems: Option<usize>,
}

pub(super) async fn status(session: &Local, format: Format) -> Result<()> {
    let status = session.status().await?;
    let problems = session.problems().await.ok().map(|problems| problems.len());
    let overview = Overview { status, problems };
    format.show(&overview, |Overview { status, problems }| {
        let state = if status.ready { "ready" } else { "not ready" };
        output::fields([
            ("Appliance", format!("{}, {state}, up {}", status.id, output::age(Some(status.started)))),
            ("Version", status.version.clone()),
            (
                "Engine",
                format!(
                    "{} {}, {}",
                    status.engine,
                    status.engine_version,
                    if status.node { "with a node" } else { "control plane only" }
                ),
            ),
            ("API server", status.server.clone()),
            ("Data", session.settings.data_dir.root().display().to_string()),
            (
                "Last backup",
                output::text(
                    status
                        .last_backup
                        .as_ref()
                        .map(|backup| format!("{} ago, to {}", output::age(Some(backup.time)), backup.place)),
                ),
            ),
            (
                "Problems",
                output::text(problems.map(|n| {
                    if n == 0 {
                        "none".into()
                    } else {
                        format!("{}; see `moorage problems`", count(n, "problem"))
                    }
                })),
            ),
        ]);
        say!("");
        let rows = status.parts.iter().map(|part| {
            let failure = output::text(part.last_failure.as_ref());
            [
                part.name.clone(),
                format!("{:?}", part.state),
                output::text(part.pid),
                part.restarts.to_string(),
                failure,
            ]
        });
        output::table(["PART", "STATE", "PID", "RESTARTS", "LAST FAILURE"], rows);
    });
    if !overview.status.ready {
        bail!(
            "the appliance is not ready{}",
            overview.status.idle.map(|why| format!(": {why}")).unwrap_or_default()
        );
    }
    Ok(())
}

pub(super) fn kubeconfig(session: &Local) -> Result<()> {
    say!(
        "{}",
        session.api().credentials().clone().at(session.contact.server.clone()).to_kubeconfig("moorage")
    );
    Ok(())
}

/// Becomes the program, so it returns only if that cannot be started.
pub(super) fn pass_to(
    program: Program,
    session: &Local,
    namespace: Option<&str>,
    arguments: &[OsString],
) -> Result<()> {
    let path = if program == Program::Helm { &session.contact.helm } else { &session.contact.kubectl };
    let mut command = std::process::Command::new(path);
    command.env("KUBECONFIG", session.settings.data_dir.admin_kubeconfig());
    command.args(namespace.map(|namespace| format!("--namespace={namespace}"))).args(arguments);
    Err(command.exec()).with_context(|| format!("cannot run {}", path.display()))
}

#[derive(clap::Args)]
pub(super) struct Consent {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    pub(super) fn ask(&self, warning: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        remark!("{warning}");
        if !stdin().is_terminal() {
            bail!("there is no terminal to ask on; pass --yes");
        }
        remark!("Type `yes` to go on:");
        if stdin().lines().next().transpose()?.is_none_or(|answer| answer.trim() != "yes") {
            bail!("nothing was changed");
        }
        Ok(())
    }
}

pub(super) async fn reset(settings: &Settings, consent: Consent) -> Result<()> {
    let (identity, place) = (home::existing(&settings.data_dir)?, settings.data_dir.root().display());
    consent.ask(&format!(
        "This removes appliance {} in {place}, with all of its pods, volumes and data.\nWhat it installed on other clusters keeps running.",
        identity.id
    ))?;
    appliance::reset(settings).await?;
    say!(
        "Removed the appliance in {place}. Any backups stay there, and its downloads in {}.",
        settings.cache_dir.display()
    );
    Ok(())
}
