//! Going back to the last good revision. It is an upgrade to what was, so all that protects an upgrade protects this.

use super::{Visit, attempt::Aim};
use crate::{
    api::{AttemptState, Installation},
    delivery::{Error, manifests::Inputs, record::Record},
    plan::{
        attempt::{self, WayBack},
        outcome::Outcome,
    },
};

impl Visit<'_> {
    pub(super) async fn fall_back(&mut self) -> Result<Outcome, Error> {
        let (delivery, spec) = (&self.context.delivery, &self.installation.spec);
        let Some(good) = Record::last_good(&delivery.appliance, self.installation).await? else {
            self.conclude(AttemptState::Stopped, None).await;
            return Ok(self.verdict().unwrap_or_else(|| self.busy()));
        };
        let earlier =
            Installation { spec: attempt::as_it_was(spec, &good.spec), ..self.installation.clone() };
        let inner = match self.hold_to(&earlier, good).await {
            Ok(outcome) => outcome,
            Err(error) if error.is_out_of_reach() => return Err(error),
            Err(error) => {
                let (effort, outcome) = (self.progress.effort.take(), error.outcome());
                self.context.setbacks.add(self.installation, effort, &outcome, error.backoff());
                outcome
            }
        };
        if let Some(state) =
            self.attempt().and_then(|latest| attempt::next(latest, inner.phase, WayBack::None))
        {
            self.conclude(state, None).await;
        }
        Ok(match self.attempt() {
            Some(latest) => attempt::going_back(&earlier.spec, &latest.gist, inner),
            None => inner,
        })
    }

    /// A pass as if the spec were still the earlier one. So drift is repaired there too.
    async fn hold_to(&mut self, earlier: &Installation, good: Record) -> Result<Outcome, Error> {
        let (delivery, cluster) = (&self.context.delivery, self.site.cluster.clone());
        let wanted = delivery.wanted_again(&good).await?;
        let aim = match earlier.spec.package.manifests.clone() {
            Some(manifests) => Aim::Manifests(Inputs::again(manifests, wanted, self.cluster, good).into()),
            None => Aim::Chart(wanted),
        };
        let mut visit = Visit::new(self.progress, self.context, earlier, self.cluster, cluster);
        let result = visit.pursue(&aim).await;
        self.interests.extend(visit.interests);
        result
    }
}
