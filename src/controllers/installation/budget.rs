//! What a change costs a tenant: writes, and room for what it has delivered, in memory and in revision records.

use kube::runtime::reflector::ObjectRef;

use super::Visit;
use crate::{
    delivery::{Error, tracker::compressed_size},
    plan::{
        budget::{self, Refusal, Room},
        outcome::Outcome,
        values::Tree,
    },
};

impl Visit<'_> {
    /// Call before a change is worked out. A source can change at any rate, and each change writes a record.
    pub(super) fn wait_for_write_budget(&self) -> Option<Outcome> {
        let tenant = &self.progress.namespace;
        let quota = self.context.tenants.cache.get(&ObjectRef::new(tenant))?.spec.quota;
        let must_wait = !self.is_going_back() && self.context.budgets.is_over_its_rate(tenant, quota);
        must_wait.then(|| budget::waiting_for_rate(quota))
    }

    /// Call before a change is made, with the tracker loaded if the new objects are known. A rollback always has room.
    pub(super) async fn require_room(&self, values: &Tree) -> Result<(), Error> {
        let Some(quota) = self.context.delivery.quota(&self.progress.namespace).await? else { return Ok(()) };
        let besides =
            compressed_size(&serde_json::to_string(&(values, &self.installation.spec)).unwrap_or_default());
        let (reference, trackers) = (ObjectRef::from_obj(self.installation), &self.context.trackers);
        Ok(match self.context.budgets.room() {
            _ if self.is_going_back() => trackers.charge(&reference, besides, None),
            Room::Enough => trackers.charge(&reference, besides, Some(quota.delivered_bytes())),
            Room::OnlyForTheOwner => trackers.charge(&reference, besides, Some(0)).map_err(|_| Refusal::Full),
        }?)
    }

    /// Call once the tracker has been loaded with what is on the cluster already.
    pub(super) fn count_delivered(&self) {
        if self.context.delivery.clusters.is_restricted(&self.progress.namespace) {
            self.context.trackers.count(&ObjectRef::from_obj(self.installation));
        }
    }
}
