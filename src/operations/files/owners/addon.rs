//! Works out which package an affected Addon would have, and whether its values would be refused.

use anyhow::{Result, anyhow};
use kube::ResourceExt;

use super::{Affected, Comparison, VersionedClusterDiff};
use crate::{
    api::{Addon, Installation, Offering, Package},
    operations::{catalog::CHART_DEADLINE, files::declared::named},
    plan::{
        addon::resolve,
        catalog::{
            admission::{self, Candidate, Write},
            chart_values::ChartValues,
        },
        channel::members,
        values::size_limits,
    },
    work,
};

impl Affected<'_, Addon> {
    pub(super) async fn compare_addon(&mut self) -> Result<Vec<VersionedClusterDiff>> {
        let state = self.state;
        let spec = &self.owner.spec;
        size_limits::check_spec(spec, Some(&spec.user_values), None)?;
        let existing = state.context.installations(&self.owner).await?;
        let own = match self.comparison {
            Comparison::Live => state.context.privileged().own_values(&spec.user_values).await?,
            _ => self.values_reader().gather(&spec.user_values, None).await?,
        };
        self.require_still_allowed(&existing, &own)?;
        let resolve_now =
            |catalog| resolve::resolve_now(&self.owner, &Vec::from_iter(catalog), &own, &existing);
        let resolved = if self.is_moved_by_channel(&existing) {
            resolve::resolve(spec, &Vec::from_iter(&state.catalog), &own, resolve::installed(&existing))
        } else {
            resolve_now(&state.catalog)
        };
        // An Addon that fails already is not the fault of a Cluster's new label.
        let is_as_before =
            !self.is_declared && !self.has_new_values && resolved == resolve_now(&state.stored_catalog);
        if is_as_before && (resolved.is_err() || state.changed.clusters.is_empty()) {
            return Ok(Vec::new());
        }
        let resolution = resolved?;
        let offering = named(&state.catalog, &spec.offering);
        let known = named(&state.stored_catalog, &spec.offering).map(packages_of).unwrap_or_default();
        if !is_as_before {
            self.notices = resolution.notices(&self.owner.name_any());
        }
        self.require_known_sources(&resolution.package, known, &existing);
        if let Some(offering) = offering.filter(|_| self.is_declared) {
            self.check_value_types(offering, &resolution.package).await?;
        }
        self.compare_clusters(&resolution.package, offering.map(|one| &one.spec), &existing).await
    }

    /// Returns whether the change moves the Addon's channel, and the Addon would end up at that version.
    fn is_moved_by_channel(&self, existing: &[Installation]) -> bool {
        let spec = &self.owner.spec;
        let Some(channel) = spec.followed_channel() else { return false };
        let [before, after] = [&self.state.stored_catalog, &self.state.catalog]
            .map(|catalog| named(catalog, &spec.offering)?.spec.channels.get(channel));
        let existing = Vec::from_iter(existing);
        let stays = |head: &str| members::stays_ahead(channel, head, &existing, false);
        after.is_some_and(|head| before != after && !stays(head))
    }

    /// Fails if the admission webhook would refuse one of the Addon's new values.
    async fn check_value_types(&self, offering: &Offering, package: &Package) -> Result<()> {
        let write = Write {
            proposed: Candidate::from_spec(&self.owner),
            stored: self.stored.map(Candidate::from_spec),
        };
        let layers = write.changed_values();
        let mut chart = ChartValues::default();
        if !layers.is_empty() && self.comparison != Comparison::None {
            chart =
                self.state.context.delivery.chart_values(package, CHART_DEADLINE).await.unwrap_or_default();
        }
        let offering = offering.clone();
        let checked = work::compute(move || admission::check_values(&offering, &chart, &layers)).await;
        checked.map_err(|refusal| anyhow!(refusal.cause))
    }
}

/// Returns the package of each version and preset of an offering.
fn packages_of(offering: &Offering) -> Vec<Package> {
    let spec = &offering.spec;
    let presets = || spec.presets.keys().map(|preset| Some(preset.as_str())).chain([None]);
    let choices = spec.versions.iter().flat_map(|one| presets().map(move |preset| (&one.version, preset)));
    let packages = choices.filter_map(|(version, preset)| resolve::package("", spec, version, preset).ok());
    packages.collect()
}
