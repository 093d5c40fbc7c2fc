//! Around each change: one attempt with its checks, and the way back if it fails.

use std::time::Duration;

use jiff::Timestamp;

use super::Visit;
use crate::{
    api::{Attempt, AttemptStage, AttemptState, Phase, Reason},
    delivery::{
        Error, Refusal, Wanted,
        manifests::Inputs,
        record::{Record, Slot},
    },
    plan::{
        attempt::{self, WayBack},
        outcome::Outcome,
        step::Status,
    },
    support::time,
};

/// What the cluster is to be brought to.
pub(super) enum Aim {
    Chart(Wanted),
    Manifests(Box<Inputs>),
}

impl Aim {
    fn content(&self) -> String {
        match self {
            Self::Chart(wanted) => format!("{}/{}", wanted.chart, wanted.fingerprint().values),
            Self::Manifests(inputs) => inputs.id.clone(),
        }
    }

    fn wanted(&self) -> &Wanted {
        match self {
            Self::Chart(wanted) => wanted,
            Self::Manifests(inputs) => &inputs.wanted,
        }
    }
}

impl Visit<'_> {
    pub(super) async fn manage(&mut self) -> Result<Outcome, Error> {
        let aim = match self.aim().await {
            // The way back needs nothing of the spec that failed.
            Err(_) if self.attempt_state() == Some(AttemptState::RollingBack) => {
                return self.fall_back().await;
            }
            aim => aim,
        };
        // Read after the aim, so that no aim is made of anything that the rollout has not let through.
        if self.awaits_its_wave().await? {
            return self.stand_by().await;
        }
        if aim.is_err() {
            self.progress.note_refused_secrets().await?;
        }
        let aim = aim?;
        self.progress.note_secrets(aim.wanted());
        // This is an install or an adoption. A revision that was set aside before a release is no way back from what
        // runs now, and may be the very one that was rejected.
        if self.attempt().is_none() {
            Record::delete_last_good(&self.context.delivery.appliance, self.installation).await?;
        }
        self.take_up(attempt::aim(&self.installation.spec, &aim.content())).await;
        let stage = self.attempt().and_then(Attempt::stage);
        match self.attempt_state() {
            Some(AttemptState::RollingBack | AttemptState::RolledBack) => self.fall_back().await,
            Some(AttemptState::Stopped)
                if !matches!(stage, Some(AttemptStage::Health | AttemptStage::After)) =>
            {
                Ok(self.verdict().unwrap_or_else(|| self.busy()))
            }
            _ => {
                let result = self.pursue(&aim).await;
                self.weigh(&aim, &result).await;
                self.verdict().map_or(result, Ok)
            }
        }
    }

    async fn aim(&mut self) -> Result<Aim, Error> {
        let (delivery, installation) = (&self.context.delivery, self.installation);
        Ok(match &installation.spec.package.manifests {
            Some(manifests) => {
                self.watch_mirrored(&manifests.source);
                Aim::Manifests(delivery.inputs(installation, manifests, self.cluster).await?.into())
            }
            None => Aim::Chart(delivery.wanted(installation, self.cluster).await?),
        })
    }

    pub(super) async fn pursue(&mut self, aim: &Aim) -> Result<Outcome, Error> {
        match aim {
            Aim::Chart(wanted) => self.converge(wanted).await,
            Aim::Manifests(inputs) => self.deliver(inputs).await,
        }
    }

    pub(super) fn attempt(&self) -> Option<&Attempt> {
        self.progress.status.attempts.attempt.as_ref()
    }

    fn attempt_state(&self) -> Option<AttemptState> {
        self.attempt().map(|latest| latest.gist.state)
    }

    pub(super) fn is_going_back(&self) -> bool {
        self.attempt().is_some_and(Attempt::is_going_back)
    }

    pub(super) fn enter(&mut self, stage: AttemptStage) {
        let (attempts, now) = (&mut self.progress.status.attempts, Timestamp::now());
        if attempts.attempt.as_ref().is_some_and(|latest| latest.stage() < Some(stage)) {
            attempt::resume(attempts, now);
        }
        let latest = attempts.attempt.iter_mut();
        latest.filter(|one| one.gist.state != AttemptState::Succeeded).for_each(|one| one.enter(stage, now));
    }

    /// Carries on with the attempt at this aim, or supersedes whatever was being tried.
    pub(super) async fn take_up(&mut self, aim: String) {
        if self.attempt().is_none_or(|latest| latest.aim != aim) {
            self.give_up().await;
            self.progress.has_jobs_to_clear |= self.attempt().is_some_and(|latest| !latest.checks.is_empty());
            attempt::begin(self.installation, &mut self.progress.status, aim, Timestamp::now());
        }
    }

    /// Ends an attempt that is still tried, so that even the same aim begins afresh.
    pub(super) async fn give_up(&mut self) {
        match self.attempt_state() {
            Some(AttemptState::Running | AttemptState::RollingBack) => {
                self.conclude(AttemptState::Superseded, None).await
            }
            Some(AttemptState::Failed) => {}
            _ => return,
        }
        self.progress.status.attempts.attempt.iter_mut().for_each(|latest| latest.aim.clear());
    }

    /// The last step before the cluster is written to.
    pub(super) async fn commit_to_change(&mut self) -> Result<(), Error> {
        let status = &self.progress.status;
        if status.checked && !status.attempts.has_way_back && !self.is_going_back() {
            let delivery = &self.context.delivery;
            if let Some(good) = delivery.held(self.installation).await? {
                good.save_in(Slot::LastGood, &delivery.appliance).await?;
                let attempts = &mut self.progress.status.attempts;
                (attempts.has_way_back, attempts.no_way_back) = (true, None);
            }
        }
        let attempts = &mut self.progress.status.attempts;
        if attempts.has_way_back {
            attempts.no_way_back = attempt::objection(&self.installation.spec, attempts).cloned();
        }
        self.enter(AttemptStage::Apply);
        Ok(())
    }

    /// Moves the attempt on by the result of a pass.
    async fn weigh(&mut self, aim: &Aim, result: &Result<Outcome, Error>) {
        let outcome = match result {
            Ok(outcome) => outcome.clone(),
            Err(error) if error.is_out_of_reach() || self.has_observed => return,
            // All of the change is applied, and a rollback would make anew what else it has pruned.
            Err(Error::Refused(Refusal::DeletionDenied { .. })) => return,
            Err(error) => error.outcome(),
        };
        // The appliance's own trouble says nothing about the change.
        if outcome.reason == Reason::DiskError {
            return;
        }
        // Its message may become the attempt's cause. If it cannot be masked now, a later pass decides.
        let Ok(outcome) = self.progress.masked(outcome).await else { return };
        let now = *self.progress.weighed_at.insert(time::now());
        let status = &self.progress.status;
        let report = outcome.into_report(Some(&status.report), self.installation.metadata.generation, now);
        if !matches!(report.phase(), Phase::Ready | Phase::Failed) {
            return;
        }
        // If that cannot be told, a later pass decides.
        let Ok(has_changed) = self.has_changed_the_cluster(aim).await else { return };
        let way_back =
            if has_changed { WayBack::of(&self.installation.spec, &status.attempts) } else { WayBack::None };
        let Some(state) = self.attempt().and_then(|latest| attempt::next(latest, report.phase(), way_back))
        else {
            return;
        };
        if state != AttemptState::Succeeded {
            attempt::resume(&mut self.progress.status.attempts, Timestamp::now());
        }
        if has_changed {
            self.count(state == AttemptState::Succeeded);
        }
        self.conclude(state, Some(report.message)).await;
    }

    /// Helm may fail in the rehearsal, which changes nothing; and a `before` check may fail on what a kill left.
    async fn has_changed_the_cluster(&self, aim: &Aim) -> Result<bool, Error> {
        Ok(match aim {
            _ if self.attempt().and_then(Attempt::stage) < Some(AttemptStage::Apply) => false,
            _ if self.has_observed => true,
            Aim::Manifests(_) => self.progress.status.revision_uid.is_none(),
            Aim::Chart(wanted) => self.release.history().await?.latest().is_some_and(|latest| {
                latest.status != Status::Deployed && latest.fingerprint() == Some(wanted.fingerprint())
            }),
        })
    }

    /// The verdict on a change that has reached the cluster, before the attempt is concluded by it.
    fn count(&mut self, has_succeeded: bool) {
        let (attempts, now) = (&mut self.progress.status.attempts, Timestamp::now());
        if let Some(latest) = attempts.attempt.as_ref().filter(|one| one.gist.state == AttemptState::Running)
        {
            self.context.metrics.deployments.ended(has_succeeded, time::between(latest.gist.began, now));
        }
        if !has_succeeded {
            attempts.broken_since.get_or_insert(now);
        }
    }

    /// What is reported in place of the pass's own result, once the attempt is given up.
    pub(super) fn verdict(&mut self) -> Option<Outcome> {
        let (spec, gist) = (&self.installation.spec, &self.attempt()?.gist);
        let outcome = match gist.state {
            AttemptState::Stopped => attempt::stopped(spec, &self.progress.status.attempts, gist),
            AttemptState::RollingBack => {
                let outcome = attempt::going_back(
                    spec,
                    gist,
                    Outcome::new(Phase::Progressing, Reason::Starting, "starting"),
                );
                // In a pass of its own, so that the decision is stored before it is acted on.
                self.progress.look_again = Some(Duration::ZERO);
                outcome
            }
            _ => return None,
        };
        self.progress.effort = None;
        Some(outcome)
    }

    pub(super) async fn conclude(&mut self, state: AttemptState, cause: Option<String>) {
        use AttemptState::*;
        let (status, now) = (&mut self.progress.status, Timestamp::now());
        let attempts = &mut status.attempts;
        let Some(latest) = &mut attempts.attempt else { return };
        let had_ended = latest.gist.ended.is_some();
        latest.gist.state = state;
        latest.gist.cause = cause.or(latest.gist.cause.take()).filter(|_| state != Succeeded);
        latest.gist.ended = (state != RollingBack).then_some(now);
        if state == RollingBack {
            latest.enter(AttemptStage::Rollback, now);
        }
        if matches!(state, Succeeded | RolledBack) {
            (attempts.has_way_back, status.last_good) = (false, status.version.clone());
            if let Some(since) = attempts.broken_since.take() {
                self.context.metrics.deployments.restored(time::between(since, now));
            }
        }
        if state != RollingBack && !had_ended && !latest.stages.is_empty() {
            self.context.trace_attempt(self.installation, latest).await;
        }
        self.progress.has_jobs_to_clear |= !latest.checks.is_empty() && !matches!(state, Failed | Stopped);
    }
}
