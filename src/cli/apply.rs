//! `moorage apply`: applies manifests to the appliance's own cluster, with `delivery::direct_apply`. With
//! `--wait`, it follows the objects until all are healthy or one fails, and explains what they are waiting
//! for.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use tokio::time::{Instant, timeout};

use super::{arguments, files, output::ProgressPrinter, problems::describe, session::Session, wait::Wait};
use crate::{
    api::{LOCAL, Offering, Phase},
    checks::object_health::{HealthRules, State},
    clusters::unready_causes::cause_suffix,
    delivery::{direct_apply::DirectApply, wait::ReadinessWatch},
    manifest::ObjectKey,
    problems::Problem,
    sources::manifests::tree::Tree,
    text::{count, truncated_list},
};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// After this long without a change, the command looks up why the objects are not ready. It also limits each
/// such lookup.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_EXPLAINED: usize = 10;
/// Without `--wait`, how long to keep retrying while a webhook or a kind is not available yet.
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a new PersistentVolumeClaim may take to get its first event. A tenant can only tell from that
/// event that the claim is waiting for a pod.
const FIRST_EVENT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub(super) struct Apply {
    /// A file, a directory (read recursively), or - for standard input. A directory with a kustomization is
    /// built with kustomize
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Have the API server check each object, and show what would change, without changing anything
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    wait: Wait,
}

/// Reads the manifests at `paths`, and returns each object as compact JSON.
pub(super) async fn read(session: &Session, paths: &[PathBuf]) -> Result<Vec<String>> {
    let tree = Tree { root: PathBuf::new(), kubectl: session.kubectl.clone(), is_restricted: false };
    let mut objects = Vec::new();
    for path in paths {
        objects.extend(tree.read(arguments::input(path)).await?);
    }
    if objects.is_empty() {
        bail!(
            "there are no objects in {}",
            paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
        );
    }
    Ok(objects)
}

impl Apply {
    pub async fn run(self, session: &Session) -> Result<()> {
        if self.dry_run {
            return files::dry_run_apply(session, &self.paths).await;
        }
        let objects = read(session, &self.paths).await?;
        let direct = DirectApply::new(session.api().clone());
        let mut rules = HealthRules::default();
        if self.wait.wait {
            let offerings = session.api().fetch_all::<Offering>(None, "").await?;
            rules = HealthRules::of(offerings.iter().map(|offering| &offering.spec.rules));
        }
        direct.tracker.set_health_rules(&direct.applier, rules.clone());
        let began = Instant::now();
        let time_limit = self.wait.timeout;
        apply(&direct, &objects, &session.namespace, self.wait).await?;
        say!("Applied {}.", count(direct.tracker.len(), "object"));
        if self.wait.wait {
            accept_waiting_claims(&direct, time_limit.saturating_sub(began.elapsed())).await?;
            let unready = direct.tracker.unhealthy_objects().into_iter().map(|(key, _)| key).collect();
            let mut awaited = ReadinessWatch::new(session.api().clone(), rules, unready);
            let following = follow(session, &mut awaited, direct.tracker.len());
            match timeout(time_limit.saturating_sub(began.elapsed()), following).await {
                Ok(true) => say!("All are healthy."),
                Ok(false) => bail!(explain(session, &awaited).await),
                Err(_) => {
                    let causes = causes(session, &awaited).await;
                    let causes: String =
                        causes.iter().map(|one| format!("\n\n{}", describe(one).trim_end())).collect();
                    bail!("timed out: {}{causes}", explain(session, &awaited).await)
                }
            }
        }
        Ok(())
    }
}

/// Applies the objects, and retries for as long as the failure may be temporary.
async fn apply(direct: &DirectApply, objects: &[String], namespace: &str, wait: Wait) -> Result<()> {
    let printer = ProgressPrinter::default();
    let mut refused_since = None;
    let applying = async {
        while let Some(cause) = direct.apply(objects, namespace).await? {
            if !wait.wait && refused_since.get_or_insert_with(Instant::now).elapsed() > RETRY_TIMEOUT {
                bail!("timed out: {cause}");
            }
            printer.print(cause);
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
        Ok(())
    };
    let outcome = timeout(wait.timeout, applying).await;
    let last = printer.last();
    outcome.unwrap_or_else(|_| match direct.tracker.unapplied() {
        _ if !last.is_empty() => bail!("timed out: {last}"),
        left if left.is_empty() => bail!("timed out before anything was applied; see `moorage status`"),
        left => {
            bail!(
                "timed out while applying {}; run it again, with a longer --timeout",
                truncated_list(&left, 3)
            )
        }
    })
}

async fn accept_waiting_claims(direct: &DirectApply, time_limit: Duration) -> Result<()> {
    let deadline = Instant::now() + time_limit.min(FIRST_EVENT_TIMEOUT);
    while !direct.tracker.accept_waiting_volume_claims(&direct.applier).await? && Instant::now() < deadline {
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
    Ok(())
}

/// Prints progress until all objects are up to date (returns true) or one has failed (returns false).
async fn follow(session: &Session, awaited: &mut ReadinessWatch, total: usize) -> bool {
    let printer = ProgressPrinter::default();
    while awaited.remaining() > 0 {
        let Ok(changes) = timeout(STALL_TIMEOUT, awaited.next()).await else {
            if let Some(cause) = causes(session, awaited).await.first() {
                printer.print(format!("held up by {cause}: {}", cause.message));
            } else if let Some((key, _)) = awaited.unready().first()
                && let cause = cause_suffix(session.api(), key).await
                && !cause.is_empty()
            {
                printer.print(format!("{key}{cause}"));
            }
            continue;
        };
        for (key, condition) in &changes {
            remark!("  [{}/{total}] {key}: {}", total - awaited.remaining(), condition.message);
        }
        if changes.iter().any(|(_, condition)| condition.state == State::Failed) {
            return false;
        }
    }
    true
}

/// Returns a line for each object that is not up to date, with failures first.
async fn explain(session: &Session, awaited: &ReadinessWatch) -> String {
    let unready = awaited.unready();
    let mut lines = Vec::new();
    for (key, seen) in unready.iter().take(MAX_EXPLAINED) {
        let status = seen.map_or("its status has not been read yet".into(), |seen| {
            format!("{} ({})", seen.message, seen.reason)
        });
        let cause = timeout(STALL_TIMEOUT, cause_suffix(session.api(), key)).await.unwrap_or_default();
        // Leave out an event that only repeats the status.
        let is_new = seen.is_none_or(|seen| !cause.contains(&seen.message));
        lines.push(format!("{key}: {status}{}", if is_new { &cause } else { "" }));
    }
    lines.extend(
        (unready.len() > MAX_EXPLAINED).then(|| format!("and {} more", unready.len() - MAX_EXPLAINED)),
    );
    lines.join("\n")
}

/// Returns the problems that may be blocking these objects: failures that they wait for, and paused
/// controllers.
async fn causes(session: &Session, awaited: &ReadinessWatch) -> Vec<Problem> {
    let is_awaited = |one: &Problem| {
        let api_version = one.api_version.as_deref().unwrap_or_default();
        awaited.has(&ObjectKey::new(api_version, &one.kind, one.namespace.as_deref(), &one.name))
    };
    let is_cause = |one: &Problem| {
        one.cluster.as_deref() == Some(LOCAL)
            && (one.waiting.iter().any(is_awaited) || (one.phase == Phase::Paused && one.namespace.is_none()))
    };
    let problems = timeout(STALL_TIMEOUT, session.daemon.all::<Problem>("problems")).await;
    problems.into_iter().flatten().flatten().filter(is_cause).take(MAX_EXPLAINED).collect()
}
