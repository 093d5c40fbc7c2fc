//! A tenant's budget for what it has delivered, which the daemon keeps in memory and in revision records.

use kube::runtime::reflector::ObjectRef;

use super::Visit;
use crate::{
    api::Quota,
    delivery::{Error, tracker::compressed_size},
    plan::values::Tree,
};

impl Visit<'_> {
    /// Call before a change is made, with the tracker loaded if the new objects are known. A rollback always has room.
    pub(super) async fn require_room(&self, values: &Tree) -> Result<(), Error> {
        let Some(quota) = self.context.delivery.quota(&self.progress.namespace).await? else { return Ok(()) };
        let besides =
            compressed_size(&serde_json::to_string(&(values, &self.installation.spec)).unwrap_or_default());
        let budget = Some(quota).filter(|_| !self.is_going_back()).map(Quota::delivered_bytes);
        Ok(self.context.trackers.charge(&ObjectRef::from_obj(self.installation), besides, budget)?)
    }

    /// Call once the tracker has been loaded with what is on the cluster already.
    pub(super) fn count_delivered(&self) {
        if self.context.delivery.clusters.is_restricted(&self.progress.namespace) {
            self.context.trackers.count(&ObjectRef::from_obj(self.installation));
        }
    }
}
