//! The `rollback` and `retry` operations. A rollback finds the last revision that was Ready in the revision
//! records, and writes its version and values back to the spec with `plan::rollout::manual_rollback`. A retry
//! increments `spec.retry`.

use anyhow::{Context as _, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, OperationContext, Owner, require_managed};
use crate::{
    api::{
        Addon, Installation, InstallationSpec, OwnerKind, Package, Phase, Reported, RolloutState, SyncObject,
    },
    delivery::{recipe, record::Record},
    plan::{
        addon::permissions,
        installation::{
            attempt::{self, GoodRevision},
            children,
        },
        rollout::manual_rollback::{self, Tracking},
    },
};

#[derive(Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct RollbackPlan {
    /// Roll back even if the current version is marked as unsafe to roll back from
    #[arg(long)]
    pub force: bool,
}

/// An Addon or Sync whose spec can be set back to an earlier revision.
pub trait SupportsRollback: Owner {
    /// Changes the spec so that it resolves to the package `good`. The spec must already have that revision's
    /// values.
    async fn rewind(&mut self, context: &OperationContext<'_>, good: &Package) -> Result<Tracking>;
}

impl SupportsRollback for Addon {
    async fn rewind(&mut self, context: &OperationContext<'_>, good: &Package) -> Result<Tracking> {
        // The values decide whether the add-on follows its channel, and the caller may not have the right to
        // read them.
        let context = context.privileged();
        let catalog = context.catalog().await?;
        let catalog: Vec<_> = catalog.iter().collect();
        let user_values = &self.spec.user_values;
        let values =
            context.own_values(user_values).await.unwrap_or_else(|_| user_values.values.parse().into());
        let installations = context.installations(self).await?;
        let tracking = manual_rollback::roll_back_addon(self, good, &catalog, &values, &installations);
        // Since that revision, the offering may have declared one of its plain values secret.
        if let Ok(resolution) = context.resolve(self, &installations).await {
            recipe::require_secret_sources(
                &resolution.package.rules.recipe,
                &self.spec.user_values.values.parse(),
                &[],
            )
            .context("the earlier values cannot be put back in the spec")?;
        }
        Ok(tracking)
    }
}

impl SupportsRollback for SyncObject {
    async fn rewind(&mut self, _: &OperationContext<'_>, good: &Package) -> Result<Tracking> {
        Ok(manual_rollback::roll_back_sync(self, good))
    }
}

impl OperationContext<'_> {
    pub async fn roll_back<P: SupportsRollback>(
        &self,
        name: &str,
        RollbackPlan { force }: RollbackPlan,
    ) -> Result<Done> {
        let rewind = async |owner: &mut P| {
            require_managed(self, owner)?;
            self.refuse_if_held(owner, "Revert the change in").await?;
            let mut installations = self.installations(owner).await?;
            installations.retain(|one| !one.is_finished());
            let good = self.last_good(owner, &installations).await?.with_context(|| {
                format!("{name} has no earlier revision that was Ready, so there is nothing to go back to")
            })?;
            if let Some(objection) =
                installations.iter().find_map(|one| objection(one, &good.package.version)).filter(|_| !force)
            {
                bail!("it is not safe to roll back {objection}. To roll back anyway, pass --force");
            }
            permissions::revoke_earlier(owner);
            owner.user_values_mut().copy_values_from(&good.user_values);
            let tracking = owner.rewind(self, &good.package).await?;
            Ok(match (good.package.version.as_str(), tracking) {
                ("", _) => format!("{name} goes back to its earlier objects and values."),
                (version, Tracking::Follows) => {
                    format!(
                        "{name} goes back to {version} with its earlier values, and keeps following updates."
                    )
                }
                (version, Tracking::Pinned) => {
                    format!("{name} goes back to {version} with its earlier values, and is pinned there.")
                }
            })
        };
        self.edit(name, rewind).await.map(Done::with_note)
    }

    /// Returns the spec that was Ready before the owner's latest change. It comes from a cluster that is
    /// still waiting for its wave or, if there is none, from the cluster that changed last.
    async fn last_good<P: Owner>(
        &self,
        owner: &P,
        installations: &[Installation],
    ) -> Result<Option<InstallationSpec>> {
        // A spec that was refused never started a rollout, so the latest successful rollout is not the change
        // to undo.
        let is_refused = owner.current_phase() == Phase::Failed
            && installations.iter().all(|one| one.current_phase() != Phase::Failed);
        let rollout =
            owner.rollout().filter(|rollout| !is_refused || rollout.state != RolloutState::Succeeded);
        let unfinished = rollout.filter(|rollout| rollout.state != RolloutState::Succeeded);
        let mut candidates: Vec<_> = installations.iter().collect();
        candidates.sort_by_key(|one| {
            let is_waiting_for_wave = one.current_phase() == Phase::Ready
                && unfinished.is_some_and(|rollout| one.spec.trace.as_ref() != Some(&rollout.trace_id));
            let changed =
                one.status.as_ref().and_then(|status| Some(status.attempts.summaries().last()?.began));
            std::cmp::Reverse((is_waiting_for_wave, changed))
        });
        for one in candidates {
            let record = match one
                .status
                .as_ref()
                .and_then(|status| attempt::good_revision_before_change(status, rollout))
            {
                Some(GoodRevision::Running) => self.delivery.managed_record(one).await?,
                Some(GoodRevision::Saved) => Record::last_good(&self.delivery.appliance, one).await?,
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
            owner.user_values_mut().retry = owner.user_values().retry.saturating_add(1);
            Ok(())
        };
        self.edit(name, again).await?;
        Ok(Done::with_note(format!("Retrying {name} on each cluster where it failed.")))
    }
}

/// Returns the reason why the cluster must not go back to the version `good`, if there is one.
/// [`attempt::no_rollback_reason`] only covers undoing the latest attempt. A manual rollback can span several
/// attempts, or the cluster may still be at `good`.
fn objection(installation: &Installation, good: &str) -> Option<String> {
    let status = installation.status.as_ref()?;
    let spec = &installation.spec;
    let has_changed_since =
        status.attempts.has_way_back || status.version.as_ref().is_some_and(|version| version != good);
    let own = spec.package.no_rollback.as_ref().filter(|_| spec.package.version != good);
    let would_revert_children = spec.owner.kind == OwnerKind::Sync
        && spec.package.version != good
        && status.inventory.iter().any(children::is_child);
    let for_children = would_revert_children.then_some(
        "that would also revert the Addons and other Moorage objects in its source, so correct the source",
    );
    let why = status.attempts.no_way_back.as_ref().or(own).map(String::as_str).or(for_children);
    let why = why.filter(|_| has_changed_since)?;
    Some(format!("from {} on {}: {}", spec.package.version, spec.cluster, why.trim_end_matches('.')))
}
