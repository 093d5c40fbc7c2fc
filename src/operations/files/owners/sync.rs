//! Works out which package an affected Sync would have.

use anyhow::{Result, anyhow};

use super::{Affected, Comparison, VersionedClusterDiff};
use crate::{
    api::{OwnerKind, SyncObject},
    plan::{
        self,
        values::{OwnValues, size_limits},
    },
};

impl Affected<'_, SyncObject> {
    pub(super) async fn compare_sync(
        &mut self,
        stored: &[SyncObject],
        proposed: &[SyncObject],
    ) -> Result<Vec<VersionedClusterDiff>> {
        let context = self.state.context;
        let sync = self.owner.clone();
        let source = &sync.spec.source;
        size_limits::check_spec(&sync.spec, Some(&sync.spec.user_values), Some(source))?;
        let existing = context.installations(&sync).await?;
        self.require_still_allowed(&existing, &OwnValues::default())?;
        let siblings: Vec<_> = proposed.iter().collect();
        let package_at = |revision| {
            plan::sync::package(&sync, revision, &siblings).map_err(|outcome| anyhow!(outcome.message))
        };
        let known = stored.iter().filter_map(|one| plan::sync::package(one, None, &[]).ok());
        self.require_known_sources(&package_at(None)?, known.collect(), &existing);
        // An unchanged source keeps its revision, so that the diff has only what this change causes.
        let unchanged = self.stored.filter(|stored| stored.spec.source == *source);
        let mut revision = unchanged.and_then(|stored| plan::sync::delivered(stored, &existing));
        if revision.is_none() && self.comparison != Comparison::None {
            let reader = context.delivery.reader(OwnerKind::Sync, &context.namespace, source).await?;
            revision = context.delivery.sources.revision(source, &reader).await?;
        }
        self.compare_clusters(&package_at(revision)?, None, &existing).await
    }
}
