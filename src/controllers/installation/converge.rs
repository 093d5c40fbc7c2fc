//! The way to Ready for a chart: claim the release, wait for what must come first, and deploy.

use std::time::Duration;

use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use super::{
    Visit,
    setbacks::{Effort, Turn},
    stuck_pods::replace_and_record,
};
use crate::{
    api::{Operation, Reason},
    delivery::{
        self, Departure, Deployment, Error, Prepared, Refusal, Release, Wanted, health, record::Record,
        stuck_pods::Scope, takeover,
    },
    plan::{
        jobs,
        marks::Claim,
        outcome::Outcome,
        step::{self, Change, History, Revision, State},
    },
    support::{time, work},
};

/// A person's uninstall that is still running looks the same as one that was killed, until this has passed.
const UNINSTALL_GRACE: Duration = Duration::from_mins(1);
const HOOK_POLL: Duration = Duration::from_secs(3);

impl Visit<'_> {
    pub(super) async fn converge(&mut self, wanted: &Wanted) -> Result<Outcome, Error> {
        let mut history = self.release.history().await?;
        if !matches!(self.state(&history), State::Absent | State::Settled(_)) {
            if let Some(wait) = self.make_ours(&history, wanted).await? {
                return Ok(wait);
            }
            history = self.release.history().await?;
        }
        if let Some(change) = step::change(&history, &wanted.fingerprint()) {
            let (delivery, package) = (&self.context.delivery, &self.installation.spec.package);
            if !delivery.excuse_upgrade(&self.release, &history, package, wanted, &self.claim).await?
                && let Some(wait) = self.deploy(&history, wanted, change).await?
            {
                return Ok(wait);
            }
            history = self.release.history().await?;
        }
        self.observe_chart(&history, wanted).await
    }

    pub(super) fn state<'h>(&self, history: &'h History) -> State<'h> {
        history.state(&self.claim, time::now(), self.installation.spec.timeout())
    }

    /// Leaves the release ours and at rest, or says why not.
    async fn make_ours(&mut self, history: &History, wanted: &Wanted) -> Result<Option<Outcome>, Error> {
        match self.state(history) {
            State::Foreign(latest, rival) => return self.adopt(latest, rival.as_ref(), wanted).await,
            State::Busy => return Ok(Some(self.busy())),
            State::Interrupted(revision) => self.release.settle(revision).await?,
            State::HalfUninstalled(latest) => {
                let report = &self.progress.status.report;
                let since = report.since.filter(|_| report.reason == Reason::HalfUninstalled);
                if since.is_none_or(|since| time::between(since, time::now()) < UNINSTALL_GRACE) {
                    let wait = Outcome::pending(
                        Reason::HalfUninstalled,
                        "an uninstall has begun, and may still be running",
                        UNINSTALL_GRACE * 2,
                    );
                    return Ok(Some(
                        wait.then("Moorage installs it again. To remove it, use `moorage addon uninstall`."),
                    ));
                }
                self.release.settle(latest).await?;
            }
            State::Absent | State::Settled(_) => {}
        }
        Ok(None)
    }

    pub(super) fn busy(&self) -> Outcome {
        Outcome::pending(
            Reason::HelmBusy,
            "someone else's helm is changing the release",
            self.installation.spec.timeout() * 2,
        )
        .then("Let it finish. If it was killed, Moorage unlocks the release after spec.timeout.")
    }

    async fn adopt(
        &mut self,
        latest: &Revision,
        rival: Option<&Claim>,
        wanted: &Wanted,
    ) -> Result<Option<Outcome>, Error> {
        let (delivery, spec) = (&self.context.delivery, &self.installation.spec);
        let record = Record::load(&delivery.appliance, self.installation).await?;
        let holds_it = |other: &_| {
            rival == Some(&Claim::of(delivery.id(), other))
                && other.status.as_ref().is_some_and(|status| status.touched)
        };
        let rival_is_here = self.context.installations.cache.find(holds_it).is_some();
        if !step::may_take(
            latest,
            rival,
            spec.adopt.as_ref(),
            &Record::memory(record.as_ref(), spec),
            rival_is_here,
        ) {
            let owner = rival.map_or("was installed or changed with helm by someone else".into(), |rival| {
                format!("belongs to {rival}")
            });
            let command = format!(
                "moorage addon adopt {} -n {}",
                spec.owner.name,
                self.installation.namespace().unwrap_or_default()
            );
            let conflict =
                Outcome::failed(Reason::Conflict, format!("the Helm release {} {owner}", self.release));
            return Ok(Some(conflict.then(if rival_is_here {
                "Release it from that Addon first, or choose another name or namespace.".into()
            } else {
                format!("Take it over with `{command}`, or choose another name or namespace.")
            })));
        }
        self.progress.status.notices.clear();
        self.progress.announce(Reason::Adopting, &format!("adopting revision {}", latest.number)).await?;
        delivery.take_over(&self.release, latest, spec, wanted, &self.claim).await?;
        Ok(None)
    }

    /// Returns the wait that keeps it from being tried, if there is one.
    async fn deploy(
        &mut self,
        history: &History,
        wanted: &Wanted,
        change: Change,
    ) -> Result<Option<Outcome>, Error> {
        let spec = &self.installation.spec;
        let (operation, reason, doing) = match change {
            Change::Install => (Operation::Install, Reason::Installing, "installing"),
            Change::Upgrade => (Operation::Upgrade, Reason::Upgrading, "deploying"),
        };
        if self
            .context
            .delivery
            .held(self.installation)
            .await?
            .is_some_and(|record| record.spec.package.manifests.is_some())
        {
            return Err(Refusal::OtherDelivery.into());
        }
        delivery::require_supported(&self.release.cluster, &spec.package).await?;
        if let Some(wait) = self.wait_for_write_budget() {
            return Ok(Some(wait));
        } else if let Some(wait) = self.obstacle(operation).await? {
            return Ok(Some(wait));
        }
        let effort =
            Effort { generation: self.installation.metadata.generation, wanted: Some(wanted.fingerprint()) };
        let doing = format!("{doing} {} {}", spec.package.offering, spec.package.version);
        let turn = self.context.setbacks.turn(self.installation, &effort);
        if let Some(wait) = self.wait_for(&turn) {
            return Ok(Some(wait));
        }
        self.require_room(&wanted.values).await?;
        // Otherwise the failure stays in the status until something else is known.
        if matches!(turn, Turn::First) {
            self.commit_to_change().await?;
            self.progress.announce(reason, &doing).await?
        }
        self.progress.effort = Some(effort);
        let (delivery, known_crds) = (&self.context.delivery, &self.progress.status.crds.clone());
        let release = &Release::of(self.site.cluster.clone(), spec);
        let deployment = Deployment { delivery, release, spec, history, wanted, change, known_crds };
        let (prepared, departure) = Box::pin(self.prepare(&deployment)).await?;
        work::relax();
        let tenant = self.site.cluster.credentials().restricted_namespace();
        let commentary = async {
            loop {
                tokio::time::sleep(HOOK_POLL).await;
                let comment = async {
                    let hook = health::unfinished_hook(&self.release).await.ok()??;
                    let hook = delivery.with_mirrors_answer(self.installation, hook).await;
                    let _ = self
                        .progress
                        .announce(reason, &format!("{doing}; waiting for the hook {hook}"))
                        .await;
                    // The hook may be waiting for the very pod that is stuck.
                    let scope = Scope::within(Some(&self.release.namespace));
                    Some(replace_and_record(self.context, self.installation, &self.site, &scope).await)
                };
                // Helm is not interrupted for the sake of a status, so this may fail or be abandoned by itself.
                let _ = work::run(tenant, CancellationToken::new(), Box::pin(comment)).await;
            }
        };
        let deployed = tokio::select! {
            deployed = deployment.run(&self.claim, &prepared, &departure) => deployed,
            never = commentary, if matches!(turn, Turn::First) => never,
        };
        self.progress.status.notices = deployed?;
        self.progress.effort = None;
        self.context.setbacks.clear(self.installation);
        Ok(None)
    }

    /// All that comes before Helm changes anything: the dry run, its verdict, and handovers in both directions.
    async fn prepare(&mut self, deployment: &Deployment<'_>) -> Result<(Prepared, Departure), Error> {
        let is_rollback = self.is_going_back();
        let mut finished = self.jobs_finished_elsewhere();
        let status = &mut self.progress.status;
        if deployment.history.live().is_empty() {
            // Whatever the Jobs of an earlier release did may have gone with it.
            status.finished_jobs.clear();
        }
        jobs::note_finished(status, self.tracker.job_watch().succeeded());
        finished.extend_from_slice(&status.finished_jobs);
        let prepared = deployment.prepare(&mut status.crds_from, &finished, is_rollback).await?;
        self.give_away(&prepared.leaving_keys(), true).await?;
        let departure = match deployment.approve(&prepared).await {
            Ok(departure) => departure,
            Err(refusal) => {
                self.ask_for(&prepared.wanted_keys(), refusal).await?;
                deployment.approve(&prepared).await?
            }
        };
        self.note_received(&takeover::existing(&self.site, &prepared.arriving_keys()).await?).await?;
        self.await_jobs(&prepared.starting_jobs).await?;
        Ok((prepared, departure))
    }
}
