//! `tenant offboard`: has the daemon suspend a tenant and release its add-ons and Syncs, writes the handover
//! folder on this machine, and deletes the Tenant. `operations::tenants` has the steps.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::{
    api::{Reported, Tenant},
    appliance::eject::release,
    cli::{
        confirmation::Confirmation,
        lifecycle::export,
        local_session::LocalSession,
        output::ProgressPrinter,
        review::{self, PlanFlags},
        session::Session,
        wait::{Wait, WaitState},
    },
    config::Name,
    operations::{
        OperationContext, PlanCheck, PlanId, kit,
        tenants::{Offboarding, OffboardingPlan},
    },
    os::files,
    text::count,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Offboard {
    /// The tenant's name
    name: Name,
    /// A new or empty directory for the handover kit [default: NAME-handover]
    #[arg(long, value_name = "DIR")]
    export: Option<PathBuf>,
    #[command(flatten)]
    review: PlanFlags,
    /// Skip clusters that cannot be reached. Moorage's labels and ServiceAccount remain on them
    #[arg(long)]
    abandon: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    // The command always waits, so only `--timeout` matters.
    #[command(flatten)]
    wait: Wait,
}

impl Offboard {
    /// `local` is the session on the appliance's own machine, if the command runs there.
    pub async fn run(self, session: &Session, local: Option<&LocalSession>) -> Result<()> {
        let name = &*self.name;
        let tenant = session.tenant(name).await?;
        if tenant.is_deleting() && self.review.dry_run {
            say!("{name} is being deleted already.\nNothing was changed.");
            return Ok(());
        } else if tenant.is_deleting() {
            return self.until_gone(session).await;
        }
        let directory = self.export.clone().unwrap_or_else(|| format!("{name}-handover").into());
        export::require_empty(&directory)?;
        let (plan, id) = self.request(session, "dryRun=true").await?;
        id.require(self.review.plan.as_ref())?;
        let description = describe(name, &plan, &directory);
        if self.review.dry_run {
            say!("{description}\nNothing was changed.");
        }
        plan.require_feasible(&self.offboarding())?;
        if self.review.dry_run {
            review::print_plan_id(&id);
            return Ok(());
        }
        self.confirmation.ask(&description)?;
        files::create_private_dir(&directory)?;

        self.request(session, &format!("plan={id}")).await?;
        self.hand_over(session, local, &directory).await.context(
            "offboarding has not finished, and the tenant is suspended; run the command again to continue",
        )?;
        session.api().remove(&tenant).await?;
        self.until_gone(session).await?;
        say!(
            "Its add-ons and Syncs keep running, unmanaged. Give {} to the tenant, and keep it private: it contains their secrets.",
            directory.display()
        );
        Ok(())
    }

    fn offboarding(&self) -> Offboarding {
        Offboarding { abandon: self.abandon }
    }

    async fn request(&self, session: &Session, query: &str) -> Result<(OffboardingPlan, PlanId)> {
        let route = format!("tenants/{}/offboard?{query}", self.name);
        let (plan, id) = session.daemon.post_for_plan(&route, &self.offboarding()).await?;
        Ok((plan, id.context("the daemon's response has no plan id")?))
    }

    /// Waits until everything has been released, and then writes the handover folder.
    async fn hand_over(
        &self,
        session: &Session,
        local: Option<&LocalSession>,
        directory: &Path,
    ) -> Result<()> {
        let name = &*self.name;
        let printer = ProgressPrinter::default();
        let waiting = |message: String| printer.print(message);
        tokio::time::timeout(self.wait.timeout, release::until_released(session.api(), Some(name), &waiting))
            .await
            .unwrap_or_else(|_| bail!("timed out: {}", printer.last()))?;
        match local {
            // The daemon limits the time and the memory that one request takes, and this process need not.
            Some(LocalSession { delivery, .. }) => {
                let scope = session.scope.clone();
                let operator =
                    OperationContext { scope, delivery, is_dry_run: false, review: &PlanCheck::default() };
                operator.write_handover(name, directory).await?;
            }
            None => {
                kit::unpack(&session.daemon.download(&format!("tenants/{name}/handover")).await?, directory)?
            }
        }
        // Flush the kit to disk, because it is about to be the tenant's only copy.
        rustix::fs::sync();
        Ok(())
    }

    async fn until_gone(&self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let check = async || {
            let left = session.api().fetch::<Tenant>(None, name).await?;
            Ok(left.map_or(WaitState::Done, |left| WaitState::of(&left, &[])))
        };
        self.wait.until::<Tenant>(session, name, check).await?;
        say!("Offboarded {name}. Its namespace was not deleted, nor were the other objects in it.");
        Ok(())
    }
}

fn describe(name: &str, plan: &OffboardingPlan, directory: &Path) -> String {
    format!(
        "Offboarding {name} from {} deletes no workload or cloud resource. It will:\n  {}\n  write the handover kit to {}",
        count(plan.clusters.len(), "cluster"),
        plan.steps.join("\n  "),
        directory.display()
    )
}
