//! After a restore: saying whether the cluster is still as the backup remembers it, and changing nothing.

use super::Visit;
use crate::{
    api::{Goal, Phase, Reason},
    delivery::Error,
    plan::{
        outcome::Outcome,
        step::{self, State},
    },
};

impl Visit<'_> {
    pub(super) async fn compare(&mut self, goal: Goal) -> Result<Outcome, Error> {
        let watched = self.watch_paused().await?;
        let difference = match goal {
            Goal::Paused => return Ok(watched),
            Goal::Managed => self.difference().await?,
            Goal::Uninstalled => Some("it was being uninstalled".into()),
            Goal::Released | Goal::Abandoned => Some("it was being released".into()),
        };
        let outcome = match difference {
            Some(difference) => {
                Outcome::new(Phase::Paused, Reason::Differs, format!("differs from the backup: {difference}"))
            }
            None => Outcome::new(Phase::Paused, Reason::InSync, "restored, and in sync"),
        };
        Ok(outcome.then("Review it with `moorage confirm --dry-run`."))
    }

    /// Why managing it would change the cluster, if it would.
    pub(super) async fn difference(&self) -> Result<Option<String>, Error> {
        let (delivery, status) = (&self.context.delivery, &self.progress.status);
        let Some(known) = &status.revision_uid else {
            return Ok(Some("it was not completely installed".into()));
        };
        if let Some(manifests) = &self.installation.spec.package.manifests {
            if delivery.inputs(self.installation, manifests, self.cluster).await?.id != *known {
                return Ok(Some("its source has changed".into()));
            } else if status.drift.is_empty() {
                return self
                    .tracker
                    .trace_of_later(&self.site, &self.installation.spec.drift_policy().ignore)
                    .await;
            }
        } else {
            let history = self.release.history().await?;
            let wanted = delivery.wanted(self.installation, self.cluster).await?.fingerprint();
            match self.state(&history) {
                State::Absent => return Ok(Some("its release has been uninstalled".into())),
                State::Foreign(..) => {
                    return Ok(Some("its release has been let go, or taken by another".into()));
                }
                State::Settled(_) if step::change(&history, &wanted).is_none() => {}
                _ => {
                    let (now, then) = (history.next_number() - 1, status.revision.unwrap_or(0));
                    return Ok(Some(format!(
                        "its release is at revision {now}, and the backup knows {then}"
                    )));
                }
            }
        }
        Ok(status.drift.first().map(ToString::to_string))
    }
}
