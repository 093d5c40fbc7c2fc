//! Carries out the actions that the state machine in `plan::installation` chooses. The reconcile loop calls
//! [`Reconcile::execute`] for each action. Most steps call `delivery` or a sibling module, and then record
//! the result in the status.

use std::time::Duration;

use jiff::Timestamp;

use super::Reconcile;
use crate::{
    api::{Attempt, AttemptState, Attempts, ChangeKind, ChangeStage, Goal, LOCAL, Operation, Phase, Reason},
    clusters::shared_watches::ObjectFilter,
    delivery::{
        Error, Refusal, Update,
        record::{Record, Slot},
    },
    plan::{
        installation::{Action, Ownership, ReconcileTarget, Step, children},
        outcome::Outcome,
        values::ValuePath,
    },
    text::count,
    time,
};

/// The result of a step: `None` to continue, or the outcome to report if the reconcile cannot get further for
/// now.
pub(super) type Stop = Option<Outcome>;

impl Reconcile<'_> {
    /// Carries out one action. `before` is the state of the attempts before the action began.
    pub(super) async fn execute(&mut self, action: &Action, before: &Attempts) -> Result<Stop, Error> {
        let appliance = &self.context.delivery.appliance;
        match action {
            Action::ReadSpec => self.read_spec().await?,
            Action::RefuseSpec => self.spec_error.take().map_or(Ok(()), Err)?,
            Action::ReadRecords => self.read_records().await?,
            Action::SetTarget(target) => self.prepare_for(*target).await?,
            // After an adoption, a last good revision that was saved before the add-on was released is not a
            // valid rollback target.
            Action::BeginAttempt(_) if before.attempt.is_none() => {
                let deleted = Record::delete_last_good(appliance, self.installation).await;
                deleted.inspect_err(|_| self.progress.status.attempts = before.clone())?
            }
            Action::BeginAttempt(_) => self.progress.has_check_jobs_to_delete |= has_checks(before),
            Action::GiveUpAttempt => self.record_end_of_attempt(before, false).await,
            Action::Conclude(conclusion) => {
                if conclusion.state == AttemptState::RollingBack {
                    self.keep_failed_pods().await;
                }
                self.record_end_of_attempt(before, conclusion.has_changed).await
            }
            Action::DropChange(cause) => {
                if let Some((change, cause)) = self.progress.status.change.as_ref().zip(cause.as_ref()) {
                    // The revision is already marked as failed and this only adds the cause, so an error is
                    // ignored.
                    let _ = self.target.record_failure(change, cause).await;
                }
            }
            Action::Run(step) => return self.run_step(*step).await,
            Action::Connect | Action::End(_) | Action::Report(_) | Action::StopManaging(_) => {}
        }
        Ok(None)
    }

    async fn run_step(&mut self, step: Step) -> Result<Stop, Error> {
        let appliance = &self.context.delivery.appliance;
        match step {
            Step::Unlock => self.target.unlock().await?,
            Step::Adopt => self.adopt().await?,
            Step::KeepIfEquivalent => self.keep_if_equivalent().await?,
            Step::Before => return self.check_preconditions(self.operation()).await,
            Step::Render => self.render().await?,
            Step::Resume => {
                self.progress.change_id = Some(self.change_id());
                if let Some(change) = &self.progress.status.change {
                    self.update = Some(self.target.resume(change, &self.progress.status).await?.into());
                }
            }
            Step::SaveLastGood => {
                if let Some(good) = self.context.delivery.managed_record(self.installation).await? {
                    good.save_in(Slot::LastGood, appliance).await?;
                    self.progress.status.attempts.has_way_back = true;
                    self.progress.status.attempts.no_way_back = None;
                }
            }
            Step::Commit => self.commit().await?,
            Step::NoteRevision => {
                self.require_budget_for_record().await?;
                let secret_paths = self.wanted.as_ref().map_or(&[][..], |wanted| &wanted.secret_paths);
                if let Some((record, uid)) = self.target.record_of_deployed(secret_paths).await? {
                    record.save(appliance).await?;
                    self.progress.set_revision(record, uid);
                }
            }
            Step::Health => return self.check_health().await,
            Step::After => return self.check_after().await,
            Step::WatchPaused => return self.watch_paused().await.map(Some),
            Step::Compare => return self.compare_read_only().await.map(Some),
            Step::Release => {
                self.progress.has_check_jobs_to_delete |=
                    self.progress.attempt().is_some_and(Attempt::has_jobs);
                if let Some(findings) = self.target.hand_over().await? {
                    self.progress.status.notices = findings;
                }
            }
            Step::DeleteRecords => {
                self.progress.has_check_jobs_to_delete |= has_checks(&self.progress.status.attempts);
                Record::delete(appliance, &self.progress.namespace, &self.installation.spec).await?
            }
            Step::Preflight
            | Step::RecordStart
            | Step::RecordIntent
            | Step::PreHooks
            | Step::Apply
            | Step::Prune
            | Step::PostHooks => {
                let mut update = self.update.take().ok_or_else(not_rendered)?;
                let stop = self.run_rendered_step(step, &mut update).await;
                self.update = Some(update);
                return stop;
            }
        }
        Ok(None)
    }

    /// Runs one of the steps that need the rendered change.
    async fn run_rendered_step(&mut self, step: Step, update: &mut Update) -> Result<Stop, Error> {
        match step {
            Step::Preflight => self.preflight(update).await?,
            Step::RecordStart => self.report_start(update).await?,
            Step::RecordIntent => {
                self.target.create_prerequisites(update).await?;
                self.target.record_intent(update).await?
            }
            Step::PreHooks => return self.run_hooks(update, ChangeStage::PreHooks).await,
            Step::PostHooks => return self.run_hooks(update, ChangeStage::PostHooks).await,
            Step::Apply => {
                self.track_starting_jobs(update.starting_jobs()).await?;
                self.target.apply(update).await?
            }
            _ => self.prune(update).await?,
        }
        Ok(None)
    }

    fn operation(&self) -> Operation {
        match &self.update {
            _ if self.observed.target == Some(ReconcileTarget::Uninstall) => Operation::Uninstall,
            Some(update) => update.change.kind.operation(),
            None => self.target.history.next_kind(false).operation(),
        }
    }

    async fn adopt(&mut self) -> Result<(), Error> {
        let revision = self.target.history.next_number() - 1;
        self.progress.status.notices.clear();
        self.report_progressing(Reason::Adopting, format!("adopting revision {revision}")).await?;
        self.target.adopt(self.wanted.as_ref().ok_or_else(not_rendered)?).await
    }

    /// Renders the desired state and compares it with the deployed revision. If no object would change, only
    /// the revision record is updated.
    async fn keep_if_equivalent(&mut self) -> Result<(), Error> {
        self.progress.change_id = Some(self.change_id());
        let finished = self.finished_jobs();
        let wanted = self.wanted.as_ref().ok_or_else(not_rendered)?;
        if let Some(update) = self.target.keep_if_equivalent(wanted, &self.progress.status, &finished).await?
        {
            self.require_budget(&update.record().values).await?;
            if !update.changes_objects {
                update.record().save(&self.context.delivery.appliance).await?;
                self.progress.status.revision_uid = Some(wanted.id());
            }
            self.update = Some(update.into());
        }
        let ownership = self.observed.records.take().map_or(Ownership::Ours, |records| records.ownership);
        self.observe_records(ownership);
        Ok(())
    }

    /// Renders the change, unless that is done already. Missing CRDs are created first.
    async fn render(&mut self) -> Result<(), Error> {
        if self.observed.target == Some(ReconcileTarget::Uninstall) {
            self.update = Some(self.target.render_uninstall().await?.into());
        }
        let Some(wanted) = self.wanted.as_ref().filter(|_| self.update.is_none()) else { return Ok(()) };
        let definitions = self.target.plan_crds(wanted, self.progress.status.crds_from.as_deref()).await?;
        definitions.changed_to.iter().for_each(|version| self.progress.raise_crds_from(version));
        if definitions.has_missing() {
            self.progress.status.touched = true;
            self.progress.save().await?;
            definitions.create_missing(&self.target.applier.cluster).await?;
        }
        self.update =
            Some(self.target.render(wanted, definitions, self.progress.is_rolling_back()).await?.into());
        Ok(())
    }

    /// Checks that the change may be made, and transfers objects to or from other owners on the cluster.
    async fn preflight(&mut self, update: &mut Update) -> Result<(), Error> {
        if !update.is_compared {
            let finished = self.finished_jobs();
            self.target.compare(update, &self.progress.status, &finished).await?;
            if update.change.kind != ChangeKind::Uninstall {
                self.require_budget(&update.record().values).await?;
            }
        }
        self.transfer_out(update.removed_keys(), update.prunes()).await?;
        match self.target.preflight(update, &self.progress.status).await {
            Err(refusal @ Error::Refused(Refusal::OwnedByAnother { .. }))
                if update.change.kind != ChangeKind::Uninstall =>
            {
                self.transfer_in(update.desired_keys(), refusal).await?;
                self.target.preflight(update, &self.progress.status).await?
            }
            validated => validated.inspect_err(|error| {
                if let Error::Refused(Refusal::InUse { kinds, .. }) = error {
                    self.subscriptions.extend(kinds.iter().map(|kind| (kind.clone(), ObjectFilter::Any)));
                }
            })?,
        }
        self.observed.planned = Some(update.change.clone());
        Ok(())
    }

    /// Reports that the change is starting. The status is stored before the change, so that a kill cannot
    /// hide that the cluster was modified.
    async fn report_start(&mut self, update: &Update) -> Result<(), Error> {
        self.progress.change_id = Some(self.change_id());
        self.record_received(&update.to_take_over).await?;
        self.progress.status.notices = update.notices();
        if self.progress.is_rolling_back() && self.target.release.is_none() {
            self.progress.status.notices.extend(children::rollback_notice(update.desired_keys()));
        }
        let (reason, doing) = self.describe_change(update);
        self.report_progressing(reason, doing).await
    }

    /// Returns the reason and the message that describe a change in progress.
    pub(super) fn describe_change(&self, update: &Update) -> (Reason, String) {
        let package = &self.installation.spec.package;
        match update.change.kind {
            ChangeKind::Uninstall => (Reason::Uninstalling, "uninstalling".into()),
            _ if package.manifests.is_some() => {
                (Reason::Applying, format!("applying {}", count(update.desired_keys().len(), "object")))
            }
            _ if self.observed.target == Some(ReconcileTarget::Unfinished) => {
                (Reason::Upgrading, "finishing the change before this one".into())
            }
            ChangeKind::Install => {
                (Reason::Installing, format!("installing {} {}", package.offering, package.version))
            }
            _ => (Reason::Upgrading, format!("deploying {} {}", package.offering, package.version)),
        }
    }

    /// Stores the status with a Progressing report. During a rollback, or a retry after a failure, the
    /// existing report is kept.
    async fn report_progressing(&mut self, reason: Reason, doing: String) -> Result<(), Error> {
        if self.progress.is_rolling_back() || self.observed.last_failure.is_some() {
            return Ok(self.progress.save().await?);
        }
        let outcome = Outcome::progressing(reason, doing, self.installation.spec.timeout());
        Ok(self
            .progress
            .report(outcome.with_next_step("Let it finish. A hook of a chart may take up to spec.timeout."))
            .await?)
    }

    async fn prune(&mut self, update: &mut Update) -> Result<(), Error> {
        let owners = update.declared_owners();
        if self.installation.spec.cluster == LOCAL && !owners.is_empty() && !update.removed_keys().is_empty()
        {
            // This change may itself have created the Sync or Addon that an object moves to.
            self.context.wait_until_cached(&owners).await?;
            self.transfer_out(update.removed_keys(), update.prunes()).await?;
            self.target.preflight(update, &self.progress.status).await?;
        }
        self.target.prune(update).await
    }

    /// Records the change as the deployed revision, and resets the backoff.
    async fn commit(&mut self) -> Result<(), Error> {
        let (update, change) =
            self.update.take().zip(self.progress.status.change.clone()).ok_or_else(not_rendered)?;
        let secret_paths = match self
            .wanted
            .as_ref()
            .filter(|_| self.observed.target != Some(ReconcileTarget::Unfinished))
        {
            Some(wanted) => wanted.secret_paths.clone(),
            None => change.secret_paths.iter().map(|path| ValuePath::parse(path)).collect(),
        };
        if let Some((record, uid)) = self.target.commit(*update, &change, &secret_paths).await? {
            self.progress.set_revision(record, uid);
        }
        self.observe_records(Ownership::Ours);
        self.progress.change_id = None;
        self.observed.last_failure = None;
        self.context.backoffs.clear(self.installation);
        Ok(())
    }

    /// Updates the metrics and exports the trace of an attempt that has just ended or begun to roll back.
    async fn record_end_of_attempt(&mut self, before: &Attempts, has_changed: bool) {
        use AttemptState::{Failed, RollingBack, Running, Stopped, Succeeded};
        let attempts = &self.progress.status.attempts;
        let Some((earlier, latest)) = before.attempt.as_ref().zip(attempts.attempt.as_ref()) else { return };
        let state = latest.summary.state;
        let metrics = &self.context.metrics.deployments;
        // A failed attempt that later made progress has continued under a new number.
        let was_running = earlier.summary.state == Running || earlier.summary.number != latest.summary.number;
        if has_changed && was_running {
            self.context.record_tenant_deployment(self.installation, state == Succeeded);
            metrics
                .record_deployment(state == Succeeded, time::between(latest.summary.began, Timestamp::now()));
        }
        if let Some(since) = before.broken_since.filter(|_| attempts.broken_since.is_none()) {
            metrics.record_restore(time::between(since, Timestamp::now()));
        }
        if state != RollingBack
            && (was_running || earlier.summary.state == RollingBack)
            && !latest.stages.is_empty()
        {
            self.context.trace_attempt(self.installation, latest).await;
        }
        self.progress.has_check_jobs_to_delete |= has_checks(attempts) && !matches!(state, Failed | Stopped);
        if state == RollingBack {
            self.requeue_after(Duration::ZERO);
        }
    }

    /// Reports whether managing the Installation would change the cluster, and writes nothing to it. This
    /// runs in read-only mode, and while another copy of the appliance manages the cluster.
    async fn compare_read_only(&mut self) -> Result<Outcome, Error> {
        let watched = self.watch_paused().await?;
        let difference = match self.observed.goal {
            Goal::Paused => return Ok(watched),
            Goal::Uninstalled => Some("it was being uninstalled".into()),
            Goal::Released | Goal::Abandoned => Some("it was being released".into()),
            Goal::Managed if self.progress.status.revision_uid.is_none() => {
                Some("it was not completely installed".into())
            }
            Goal::Managed => {
                let wanted = self.context.delivery.desired(self.installation, self.cluster).await?;
                self.target.difference_from_backup(&wanted, &self.progress.status).await?
            }
        };
        let review = "Review it with `moorage confirm --dry-run`.";
        let fenced =
            self.fencing_error.take().filter(|_| !self.context.delivery.fencing_identity.is_read_only);
        if fenced.is_some() {
            self.requeue_after(super::enrolment::FENCED_INTERVAL);
        }
        Ok(match (fenced, difference) {
            (Some(fenced), Some(_)) => fenced.outcome(),
            (Some(fenced), None) => Outcome {
                reason: Reason::InSync,
                message: format!("it is in sync, but {fenced}"),
                ..fenced.outcome()
            },
            (None, Some(difference)) => {
                Outcome::new(Phase::Paused, Reason::Differs, format!("differs from the backup: {difference}"))
                    .with_next_step(review)
            }
            (None, None) => {
                Outcome::new(Phase::Paused, Reason::InSync, "restored, and in sync").with_next_step(review)
            }
        })
    }
}

fn has_checks(attempts: &Attempts) -> bool {
    attempts.attempt.as_ref().is_some_and(|latest| !latest.checks.is_empty())
}

/// Returns the error for a step that runs before the change is rendered. The state machine's tests show that
/// this cannot happen, but an error is safer than a panic.
fn not_rendered() -> Error {
    Error::unreadable("the change", "it has not been rendered")
}
