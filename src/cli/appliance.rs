//! Commands about the appliance itself.

use std::{
    ffi::OsString,
    io::{IsTerminal, stdin},
    os::unix::process::CommandExt,
};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::{
    output::{self, Format},
    session::Session,
};
use crate::{
    config::{Program, Settings},
    daemon::{self, Status, home},
    problems,
    support::text::count,
};

pub(super) async fn fetch(settings: &Settings) -> Result<()> {
    daemon::fetch(settings).await?;
    say!("Every program is in {} and verified.", settings.cache_dir.display());
    Ok(())
}

impl Session {
    pub(super) async fn status(&self) -> Result<Status> {
        self.contact
            .ask(&self.settings.data_dir, "/internal/status", &[])
            .await
            .context("the daemon does not answer")
    }
}

/// Fails unless the appliance is ready.
pub(super) async fn status(session: &Session, format: Format) -> Result<()> {
    #[derive(Serialize)]
    struct Overview {
        #[serde(flatten)]
        status: Status,
        /// Unknown while the API server is down.
        problems: Option<usize>,
    }
    let status = session.status().await?;
    let problems =
        problems::collect(session.api(), None, &status.parts).await.ok().map(|problems| problems.len());
    let overview = Overview { status, problems };
    format.show(&overview, |Overview { status, problems }| {
        let state = if status.ready { "ready" } else { "not ready" };
        output::fields([
            ("Appliance", format!("{}, {state}, up {}", status.id, output::age(Some(status.started)))),
            ("Version", status.version.clone()),
            (
                "Engine",
                format!(
                    "{}, {}",
                    status.engine,
                    if status.node { "with a node" } else { "control plane only" }
                ),
            ),
            ("API server", status.server.clone()),
            ("Data", session.settings.data_dir.root().display().to_string()),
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
        bail!("the appliance is not ready");
    }
    Ok(())
}

pub(super) fn kubeconfig(session: &Session) -> Result<()> {
    say!(
        "{}",
        session.api().credentials().clone().at(session.contact.server.clone()).to_kubeconfig("moorage")
    );
    Ok(())
}

/// Becomes the program, so it returns only if that cannot be started.
pub(super) fn pass_to(
    program: Program,
    session: &Session,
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
pub(super) struct Reset {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Reset {
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let (identity, place) = (home::existing(&settings.data_dir)?, settings.data_dir.root().display());
        if !self.yes {
            remark!("This removes appliance {} in {place}, with all of its pods and data.", identity.id);
            remark!("What it installed on other clusters keeps running.");
            if !stdin().is_terminal() {
                bail!("there is no terminal to ask on; pass --yes");
            }
            remark!("Type `yes` to go on:");
            if stdin().lines().next().transpose()?.is_none_or(|answer| answer.trim() != "yes") {
                bail!("nothing was removed");
            }
        }
        daemon::reset(settings).await?;
        say!("Removed the appliance in {place}. Its downloads stay in {}.", settings.cache_dir.display());
        Ok(())
    }
}
