//! `moorage doctor` and `support-bundle`. Both run the checks in `appliance::doctor`, and both work whether
//! or not the daemon is running.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::{
    appliance::{
        data_dir_lock,
        doctor::{self, Finding, Severity},
        external, first_start,
        state::State,
        support_bundle::Bundle,
    },
    cli::{
        local_session::LocalSession,
        output::{self, Format},
    },
    clusters::Connection,
    config::{EngineVersion, Settings, SettingsLayer},
    engine::{EngineKind, Identity, k3s},
    os::files::VersionedJson,
    text::count,
    time,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Doctor {
    #[command(flatten)]
    format: Format,
    #[command(flatten, next_help_heading = "Settings (the same as for `moorage up`)")]
    pub layer: SettingsLayer,
}

/// Runs every check. A running appliance is checked against the settings that it runs with, and the daemon's
/// own findings are added.
pub(super) async fn run_checks(settings: &Settings) -> Result<Vec<Finding>> {
    let data_dir = &settings.data_dir;
    let is_running = data_dir_lock::is_in_use(&settings.data_dir);
    let settings = &if is_running { settings.clone().or_last_run()? } else { settings.clone() };
    let identity = Identity::load(&data_dir.identity())?;
    let state = State::of(data_dir)?;
    let engine =
        identity.as_ref().map_or_else(|| first_start::preferred_engine(settings), |identity| identity.engine);
    let has_own_ports = is_running || state.is_running || data_dir.ejected().exists();
    let mut findings = doctor::host(settings, engine, has_own_ports).await;
    let own = identity.as_ref().and_then(|identity| identity.k3s_dir.as_deref());
    if engine == EngineKind::K3s
        && !data_dir.ejected().exists()
        && let Err(error) = k3s::require_host(data_dir, own, own.unwrap_or(&settings.k3s_dir()))
    {
        findings.push(Finding::failure(
            "k3s",
            error.to_string(),
            "The appliance cannot start until this is fixed.",
        ));
    }
    findings
        .extend(doctor::maintenance(settings, identity.as_ref().map(|identity| (identity, &state))).await);
    findings.extend(doctor::backup_key::routine(settings));
    findings.extend(doctor::registries(settings));
    let known = identity.as_ref().filter(|_| state.has_served).map(|_| state.version);
    findings.extend(check_clients(settings, engine, known).await);
    if let Ok(status) = async { LocalSession::open(settings.clone(), None)?.status().await }.await {
        let known: Vec<_> = findings.iter().map(|finding| finding.check.clone()).collect();
        findings.extend(status.findings.into_iter().filter(|finding| !known.contains(&finding.check)));
    }
    Ok(findings)
}

/// Checks that helm and kubectl support the Kubernetes version. `known` is the version that the appliance has
/// recorded, if it has ever run.
async fn check_clients(
    settings: &Settings,
    engine: EngineKind,
    known: Option<EngineVersion>,
) -> Vec<Finding> {
    // Prefer the version that the API server reports. An external server, or one set under `[binaries]`, can
    // change without Moorage knowing.
    let served = async {
        let api = match engine {
            EngineKind::External => Connection::open(&external::credentials(settings)?)?,
            _ => LocalSession::open(settings.clone(), None)?.api().clone(),
        };
        external::version(&api).await
    };
    match served.await.ok().or(known) {
        Some(version) => doctor::clients(settings, version, false).await,
        None if engine == EngineKind::External => Vec::new(),
        None => doctor::clients(settings, first_start::first_version(settings, engine), true).await,
    }
}

impl Doctor {
    pub async fn run(&self, settings: &Settings) -> Result<()> {
        let findings = run_checks(settings).await?;
        self.format.show(&findings, |findings| describe(findings));
        require_no_failure(&findings)
    }
}

pub(super) fn describe(findings: &[Finding]) {
    let row = |one: &Finding| [one.check.clone(), format!("{:?}", one.severity), one.message.clone()];
    output::table(["CHECK", "RESULT", "FOUND"], findings.iter().map(row));
    for Finding { check, remedy, .. } in findings {
        remedy.iter().for_each(|remedy| say!("\n{check}: {remedy}"));
    }
}

pub(super) fn require_no_failure(findings: &[Finding]) -> Result<()> {
    match findings.iter().filter(|finding| finding.severity == Severity::Failure).count() {
        0 => Ok(()),
        failures => bail!("{} failed", count(failures, "check")),
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct SupportBundle {
    /// The archive to write [default: moorage-support-TIME.tar.gz]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl SupportBundle {
    /// Writes the archive. It is most needed when the appliance is down, so anything that cannot be collected
    /// is noted in the archive and does not fail the command.
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let mut bundle = Bundle::default();
        bundle.add_machine(&settings.clone().or_last_run().unwrap_or(settings.clone())).await;
        bundle.add_result("doctor", run_checks(settings).await);
        let from_the_daemon = async {
            let local = LocalSession::open(settings.clone(), None)?;
            let status = local.status().await?;
            bundle.add("status", &status);
            bundle.add_result("journal", local.history().await);
            bundle.add_cluster(local.api()).await?;
            local.problems().await
        };
        let problems = from_the_daemon.await;
        bundle.add_result("problems", problems);
        let named = || format!("moorage-support-{}.tar.gz", time::now().strftime("%Y%m%dT%H%M%SZ")).into();
        let path = self.out.unwrap_or_else(named);
        let files = count(bundle.write(&path)?, "file");
        say!(
            "Wrote {files} to {}. Secrets, values and keys are left out; names and addresses are not.",
            path.display()
        );
        Ok(())
    }
}
