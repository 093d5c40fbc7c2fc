//! What an attempt must get past: its dependencies, and its checks before and after.

use crate::{delivery::Error, plan::attempt, checks::{self, Facts, Trial}};

impl<'a> Visit<'a> {
    /// The dependency or `before` check that holds an operation up. Nothing holds up a rollback.
    pub(super) async fn obstacle(&mut self, operation: Operation) -> Result<Option<Outcome>, Error> {
        let this = self.installation;
        if operation == Operation::Uninstall {
            self.take_up(attempt::aim(&this.spec, "uninstall")).await;
        } else if self.is_going_back() {
            return Ok(None);
        } else if let Some(done) = self.attempt().filter(|latest| latest.gist.state == AttemptState::Succeeded) {
            // Someone else has changed the release since.
            let aim = done.aim.clone();
            attempt::begin(this, &mut self.progress.status, aim, Timestamp::now());
        }
        self.enter(AttemptStage::Before);
        let neighbours = self.context.installations.cache.state_filter(|other| {
            other.metadata.uid != this.metadata.uid && order::share_a_cluster(this, other)
        });
        if let Some(wait) = order::obstacle(this, operation, &neighbours.iter().map(Arc::as_ref).collect::<Vec<_>>()) {
            return Ok(Some(wait));
        }
        let (spec, cluster) = (&this.spec, self.cluster);
        let before = self.due([&cluster.spec.before, &spec.package.rules.before, &spec.wishes.before], operation);
        let wait = self.try_checks(&before, Moment::Before).await?;
        if wait.is_none() && operation == Operation::Upgrade && self.attempt().and_then(Attempt::stage) == Some(AttemptStage::Before) {
            let after = self.after_checks(operation);
            if let Some(mut trial) = self.trial() {
                trial.take_baselines(after).await;
            }
        }
        Ok(wait)
    }

    /// The `after` check that keeps a healthy revision from counting as good.
    pub(super) async fn doubt(&mut self, operation: Operation) -> Result<Option<Outcome>, Error> {
        let after = self.after_checks(operation);
        if after.is_empty() || self.is_going_back() {
            return Ok(None);
        }
        self.enter(AttemptStage::After);
        self.try_checks(&after, Moment::After).await
    }

    fn after_checks(&self, operation: Operation) -> Vec<&'a Check> {
        let spec = &self.installation.spec;
        self.due([&spec.package.rules.after, &spec.wishes.after], operation)
    }

    fn due<const N: usize>(&self, lists: [&'a Vec<Check>; N], operation: Operation) -> Vec<&'a Check> {
        let chosen = &self.installation.spec.wishes.with_checks;
        lists.into_iter().flatten().filter(|check| check.applies_to(operation) && check.is_on(chosen)).collect()
    }

    async fn try_checks(&mut self, checks: &[&Check], moment: Moment) -> Result<Option<Outcome>, Error> {
        if checks.iter().any(|check| check.job.is_some()) {
            // A job's name comes from its attempt, which a restart must therefore find.
            self.progress.save().await?;
            self.clear_jobs().await;
        }
        let Some(mut trial) = self.trial() else { return Ok(None) };
        Ok(trial.run(checks.iter().copied(), moment).await?)
    }

    fn trial(&mut self) -> Option<Trial<'_>> {
        let (spec, latest) = (&self.installation.spec, self.progress.status.attempts.attempt.as_mut()?);
        let facts = Facts::PLACEHOLDER;
        Some(Trial { cluster: &self.site.cluster, facts, results: &mut latest.checks, interests: &mut self.interests })
    }

    /// Those of an attempt that is over. One that is missed expires by itself.
    pub(super) async fn clear_jobs(&mut self) {
        if std::mem::take(&mut self.progress.has_jobs_to_clear) {
            let cleared = async {
                self.progress.save().await?;
                checks::clear_jobs(&self.site.cluster, &self.installation.spec.owner.uid).await
            };
            cleared.await.err().into_iter().for_each(|error| debug!(%error, "cannot delete the jobs of checks"));
        }
    }
}
