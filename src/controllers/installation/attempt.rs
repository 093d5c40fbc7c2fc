//! Around each change: one attempt with its checks, and the way back if it fails.

use std::time::Duration;

use jiff::Timestamp;

use super::Visit;
use crate::{
    api::{Attempt, AttemptStage, AttemptState, Operation, Phase},
    delivery::{Error, Wanted, manifests::Inputs, record::Slot, values::digest_of_sources},
    plan::{
        attempt::{self, WayBack},
        outcome::Outcome,
        secrets::Secrets,
        step::Revision,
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

    fn secrets(&self) -> Secrets {
        match self {
            Self::Chart(wanted) => wanted.secrets(),
            Self::Manifests(inputs) => inputs.wanted.secrets(),
        }
    }
}

impl Visit<'_> {
    pub(super) async fn manage(&mut self) -> Result<Outcome, Error> {
        let aim = self.aim().await?;
        // Read after the aim, so that no aim is made of values that the rollout has not let through.
        if self.awaits_its_wave().await? {
            return self.stand_by().await;
        }
        self.secrets = aim.secrets();
        self.take_up(attempt::aim(&self.installation.spec, &aim.content())).await;
        let (state, stage) =
            (self.attempt().map(|one| one.gist.state), self.attempt().and_then(Attempt::stage));
        match state {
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

    /// Whether a Secret or ConfigMap of values has changed, and the rollout has not come to this cluster yet.
    async fn awaits_its_wave(&self) -> Result<bool, Error> {
        let spec = &self.installation.spec;
        let Some(admitted) = &spec.values_digest else { return Ok(false) };
        let appliance = &self.context.delivery.appliance;
        let present =
            digest_of_sources(appliance, &self.progress.namespace, &spec.wishes, &spec.owner.uid).await?;
        Ok(present.as_ref() != Some(admitted))
    }

    async fn stand_by(&mut self) -> Result<Outcome, Error> {
        if self.progress.status.checked && self.load_tracker().await? {
            return self.observe(Operation::Upgrade).await;
        }
        let wait = Outcome::pending(
            "WaitingForWave",
            "its values have changed, and it waits for its wave",
            Duration::from_hours(24),
        );
        Ok(wait.then(format!("See `{}`.", self.installation.spec.owner.command("show"))))
    }

    pub(super) fn attempt(&self) -> Option<&Attempt> {
        self.progress.status.attempts.attempt.as_ref()
    }

    pub(super) fn is_going_back(&self) -> bool {
        self.attempt().is_some_and(Attempt::is_going_back)
    }

    pub(super) fn enter(&mut self, stage: AttemptStage) {
        let latest = self.progress.status.attempts.attempt.iter_mut();
        latest
            .filter(|one| one.gist.state != AttemptState::Succeeded)
            .for_each(|one| one.enter(stage, Timestamp::now()));
    }

    /// Carries on with the attempt at this aim, or supersedes whatever was being tried.
    pub(super) async fn take_up(&mut self, aim: String) {
        if self.attempt().is_none_or(|latest| latest.aim != aim) {
            self.give_up().await;
            self.progress.has_jobs_to_clear |= self.attempt().is_some_and(|latest| !latest.checks.is_empty());
            attempt::begin(self.installation, &mut self.progress.status, aim, Timestamp::now());
        }
    }

    /// Ends an attempt that is under way, so that even the same aim begins afresh.
    pub(super) async fn give_up(&mut self) {
        match self.attempt().map(|latest| latest.gist.state) {
            Some(AttemptState::Running | AttemptState::RollingBack) => {
                self.conclude(AttemptState::Superseded, None).await
            }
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
                self.progress.status.attempts.has_way_back = true;
            }
        }
        self.enter(AttemptStage::Apply);
        Ok(())
    }

    /// Moves the attempt on, if this result is the change's own doing.
    async fn weigh(&mut self, aim: &Aim, result: &Result<Outcome, Error>) {
        let outcome = match result {
            Ok(outcome) if self.has_observed => outcome.clone(),
            Err(error) if self.has_left_its_mark(aim, error).await => error.outcome(),
            _ => return,
        };
        let status = &self.progress.status;
        let report =
            outcome.into_report(Some(&status.report), self.installation.metadata.generation, time::now());
        let way_back = WayBack::of(&self.installation.spec, &status.attempts);
        if let Some(state) = self.attempt().and_then(|latest| attempt::next(latest, report.phase(), way_back))
        {
            self.conclude(state, Some(report.message).filter(|_| state != AttemptState::Succeeded)).await;
        }
    }

    /// Helm may also fail in the rehearsal, which changes nothing.
    async fn has_left_its_mark(&self, aim: &Aim, error: &Error) -> bool {
        match (error, aim) {
            (Error::Apply { .. }, Aim::Manifests(_)) => true,
            (Error::Helm(_), Aim::Chart(wanted)) => self.release.history().await.is_ok_and(|history| {
                history.latest().and_then(Revision::fingerprint) == Some(wanted.fingerprint())
            }),
            _ => false,
        }
    }

    /// What is reported in place of the pass's own result, once the attempt is given up.
    fn verdict(&mut self) -> Option<Outcome> {
        let (spec, gist) = (&self.installation.spec, &self.attempt()?.gist);
        let outcome = match gist.state {
            AttemptState::Stopped => attempt::stopped(spec, gist),
            AttemptState::RollingBack => {
                let outcome =
                    attempt::going_back(spec, gist, Outcome::new(Phase::Progressing, "", "starting"));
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
        let (was, had_ended) =
            (std::mem::replace(&mut latest.gist.state, state), latest.gist.ended.is_some());
        latest.gist.cause = cause.or(latest.gist.cause.take()).filter(|_| state != Succeeded);
        latest.gist.ended = (state != RollingBack).then_some(now);
        if state == RollingBack {
            latest.enter(AttemptStage::Rollback, now);
        }
        let metrics = &self.context.metrics.deployments;
        if matches!(state, Succeeded | RolledBack) {
            (attempts.has_way_back, status.last_good) = (false, status.version.clone());
            attempts
                .broken_since
                .take()
                .into_iter()
                .for_each(|since| metrics.restored(time::between(since, now)));
        } else if state != Superseded {
            attempts.broken_since.get_or_insert(now);
        }
        if was == Running && state != Superseded && latest.stage() >= Some(AttemptStage::Apply) {
            metrics.ended(state == Succeeded, time::between(latest.gist.began, now));
        }
        if state != RollingBack && !had_ended && !latest.stages.is_empty() {
            self.context.trace_attempt(self.installation, latest).await;
        }
        self.progress.has_jobs_to_clear |= !latest.checks.is_empty() && !matches!(state, Failed | Stopped);
    }
}
