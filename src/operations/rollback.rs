//! Going back to the last good spec, and trying a failed one again.

use anyhow::{Context as _, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, Operator, Owner, require_managed};
use crate::{
    api::{Addon, Installation, InstallationSpec, Package, Phase, Reported, RolloutState, SyncObject},
    delivery::record::Record,
    plan::{
        attempt::{self, Good},
        sync,
    },
};

#[derive(Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct Rewind {
    /// Go back even though the offering says that this is unsafe
    #[arg(long)]
    pub force: bool,
}

pub trait Rewindable: Owner {
    /// Makes the spec ask for exactly this.
    fn rewind(&mut self, package: &Package);
}

impl Rewindable for Addon {
    fn rewind(&mut self, package: &Package) {
        let spec = &mut self.spec;
        (spec.version, spec.channel, spec.preset) =
            (Some(package.version.clone()), None, package.preset.clone());
        spec.wishes.force_version = Some(package.version.clone());
    }
}

impl Rewindable for SyncObject {
    fn rewind(&mut self, package: &Package) {
        if let Some(manifests) = &package.manifests {
            self.spec.source = sync::pinned(manifests);
        }
    }
}

impl Operator<'_> {
    pub async fn roll_back<P: Rewindable>(&self, name: &str, Rewind { force }: Rewind) -> Result<Done> {
        let owner = self.get::<P>(name).await?;
        let mut installations = self.installations(&owner).await?;
        installations.retain(|one| !one.is_finished());
        let good = self.last_good(&owner, &installations).await?.with_context(|| {
            format!("{name} has no earlier revision that was Ready, so there is nothing to go back to")
        })?;
        if let Some(objection) =
            installations.iter().find_map(|one| objection(one, &good.package.version)).filter(|_| !force)
        {
            bail!("there is no safe way back {objection}. To go back anyway, pass --force");
        }
        let rewind = async |owner: &mut P| {
            require_managed(self, owner)?;
            owner.rewind(&good.package);
            owner.wishes_mut().take_values_of(&good.wishes);
            Ok(())
        };
        self.edit(name, rewind).await?;
        Ok(Done::saying(match good.package.version.as_str() {
            "" => format!("{name} goes back to its earlier objects and values."),
            version => format!("{name} goes back to {version} with its earlier values, and is pinned there."),
        }))
    }

    /// What was Ready before the owner's latest change: on a cluster that the rollout still holds back, or else on
    /// the one that changed last.
    async fn last_good<P: Owner>(
        &self,
        owner: &P,
        installations: &[Installation],
    ) -> Result<Option<InstallationSpec>> {
        // A spec that is refused outright begins no rollout.
        let is_refused = owner.current_phase() == Phase::Failed
            && installations.iter().all(|one| one.current_phase() != Phase::Failed);
        let rollout =
            owner.rollout().filter(|rollout| !is_refused || rollout.state != RolloutState::Succeeded);
        let unfinished = rollout.filter(|rollout| rollout.state != RolloutState::Succeeded);
        let mut candidates: Vec<_> = installations.iter().collect();
        candidates.sort_by_key(|one| {
            let is_held = one.current_phase() == Phase::Ready
                && unfinished.is_some_and(|rollout| one.spec.trace.as_ref() != Some(&rollout.trace_id));
            let changed = one.status.as_ref().and_then(|status| Some(status.attempts.gists().last()?.began));
            std::cmp::Reverse((is_held, changed))
        });
        for one in candidates {
            let record = match one.status.as_ref().and_then(|status| attempt::good_before(status, rollout)) {
                Some(Good::Running) => self.delivery.held(one).await?,
                Some(Good::SetAside) => Record::last_good(&self.delivery.appliance, one).await?,
                None => None,
            };
            if let Some(record) = record {
                return Ok(Some(record.spec));
            }
        }
        Ok(None)
    }

    pub async fn retry<P: Owner>(&self, name: &str) -> Result<Done> {
        let again = async |owner: &mut P| {
            require_managed(self, owner)?;
            owner.wishes_mut().retry = owner.wishes().retry.saturating_add(1);
            Ok(())
        };
        self.edit(name, again).await?;
        Ok(Done::saying(format!("{name} is tried again wherever it has failed.")))
    }
}

/// Why the cluster must not go back to the version `good`. [`attempt::objection`] judges undoing the latest attempt;
/// this way back can span several, and the cluster may not have left `good` at all.
fn objection(installation: &Installation, good: &str) -> Option<String> {
    let (status, spec) = (installation.status.as_ref()?, &installation.spec);
    let has_moved_on =
        status.attempts.has_way_back || status.version.as_ref().is_some_and(|version| version != good);
    let own = spec.package.no_rollback.as_ref().filter(|_| spec.package.version != good);
    let why = status.attempts.no_way_back.as_ref().or(own).filter(|_| has_moved_on)?;
    Some(format!("from {} on {}: {}", spec.package.version, spec.cluster, why.trim_end_matches('.')))
}
