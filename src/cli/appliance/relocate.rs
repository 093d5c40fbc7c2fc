//! `moorage move`: moves the appliance's objects from this machine to an external cluster, or back. The
//! command stops the local controllers, and then copies the objects with `appliance::relocation`. An
//! interrupted move continues when the command is run again.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::{
    appliance::{
        data_dir_lock,
        external::{self, SharedState},
        relocation::ApplianceObjects,
        upgrade,
    },
    cli::{confirmation::Confirmation, local_session::LocalSession, output, review},
    clusters::{Connection, enrolment},
    daemon::Request,
    operations::PlanId,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Move {
    /// The kubeconfig of the cluster that will be the new control plane
    #[arg(long, value_name = "FILE", required_unless_present = "back")]
    to: Option<PathBuf>,
    /// The context to use from that kubeconfig [default: its current context]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Check both clusters and count the objects that would move, without changing anything
    #[arg(long)]
    dry_run: bool,
    /// Proceed only if the plan still has this id, which --dry-run printed
    #[arg(long, value_name = "ID", conflicts_with_all = ["dry_run", "back"])]
    plan: Option<PlanId>,
    /// Undo a move: restart this appliance as it was at the move, in read-only mode until `moorage confirm`
    #[arg(long, conflicts_with_all = ["to", "context"])]
    back: bool,
    #[command(flatten)]
    confirmation: Confirmation,
}

impl Move {
    pub async fn run(self, local: &LocalSession) -> Result<()> {
        data_dir_lock::require_own_engine(&local.identity, "Move it with that cluster's own tools")?;
        let Some(file) = &self.to else { return back(local, self.dry_run).await };
        if let Some(obstacle) = upgrade::blocker(&local.state, &local.settings.data_dir) {
            bail!("cannot move: {obstacle}");
        }
        let target = &enrolment::connect_as_caller(file, self.context.as_deref())?;
        external::require_new_enough(target).await?;
        let record = SharedState::of(&local.identity, &local.state);
        let progress = progress(local, target, &record).await?;
        if progress == Progress::Done {
            say!("This appliance has moved to {} already.", target.server());
            return print_next_steps(local, file);
        }
        let gather = async || {
            let objects = ApplianceObjects::read(local.api()).await?;
            if progress == Progress::NotStarted {
                objects.require_no_conflicts(target).await?;
            }
            anyhow::Ok(objects)
        };
        let objects = gather().await?;
        let plan_of = |objects: &ApplianceObjects| PlanId::of(&(target.server(), objects.counts()));
        let plan = plan_of(&objects);
        plan.require(self.plan.as_ref())?;
        output::table(
            ["KIND", "OBJECTS"],
            objects.counts().into_iter().map(|(kind, n)| [kind.into(), n.to_string()]),
        );
        if self.dry_run {
            remark!("Nothing was changed.");
            review::print_plan_id(&plan);
            return Ok(());
        }
        let warning = format!(
            "This permanently stops the controllers on this machine, and copies these objects, including Secrets, to {}.",
            target.server()
        );
        self.confirmation.ask_about_plan(&warning, &plan, async || Ok(plan_of(&gather().await?))).await?;
        local
            .request(&Request::Move { to: target.server().into(), cluster_id: target.cluster_id().await? })
            .await?;
        // Read the objects again, now that the controllers have stopped changing them.
        async { gather().await?.copy_to(target, &record).await }.await.context(
            "the move is not complete, and nothing is managed meanwhile; run it again, or `moorage move --back`",
        )?;
        say!("Moved appliance {} to {}. No workload cluster was touched.", record.id, target.server());
        print_next_steps(local, file)
    }
}

/// How far an earlier `move` to the same cluster got.
#[derive(PartialEq)]
enum Progress {
    NotStarted,
    Interrupted,
    Done,
}

async fn progress(local: &LocalSession, target: &Connection, ours: &SharedState) -> Result<Progress> {
    let moved = local.state.moved.as_ref();
    let cluster_id = target.cluster_id().await?;
    if let Some(moved) = moved.filter(|moved| moved.cluster_id != cluster_id) {
        bail!(
            "this appliance has moved to {}; run `moorage move --back` before moving it elsewhere",
            moved.to
        );
    }
    match SharedState::find(target).await? {
        None => Ok(Progress::NotStarted),
        Some(found) if moved.is_some() && (&found.id, found.epoch) == (&ours.id, ours.epoch) => {
            Ok(if found.is_arriving { Progress::Interrupted } else { Progress::Done })
        }
        Some(found) => bail!(
            "{} already holds appliance {} at epoch {}; choose a cluster without Moorage, and start its daemons after the move",
            target.server(),
            found.id,
            found.epoch
        ),
    }
}

fn print_next_steps(local: &LocalSession, file: &Path) -> Result<()> {
    let owners = Vec::from_iter(local.daemon_settings()?.owner_namespaces).join(",");
    say!(
        "On each machine that is to run a daemon, with an empty data directory:\n  \
         moorage up --engine external --kubeconfig {} --owner-namespaces {owners}\n\
         Copy the settings to those machines, and any charts or sources at file:// addresses. Then issue new kubeconfigs to tenants.",
        file.display()
    );
    Ok(())
}

async fn back(local: &LocalSession, is_dry_run: bool) -> Result<()> {
    if is_dry_run {
        let moved = local.state.moved.as_ref().context("this appliance has not moved")?;
        say!(
            "Would restart this appliance in read-only mode, as it was when it moved to {} at {}. Nothing was changed.",
            moved.to,
            moved.time
        );
        return Ok(());
    }
    local.request(&Request::MoveBack).await?;
    local.until_restarted().await?;
    say!(
        "This appliance is back as it was at the move, in read-only mode. Stop the other daemons, and run `moorage confirm`."
    );
    Ok(())
}
