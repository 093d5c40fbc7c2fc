//! The Addon controller. It resolves an Addon against the catalog to a version and values, with
//! `plan::addon::resolve`. `owner` then passes the result to the Addon's Installations, and this module
//! writes the Addon's status.

use std::sync::Arc;

use kube::{ResourceExt, runtime::controller::Action};

use super::{
    Context, RESYNC_INTERVAL, owned_installations,
    owner::{self, OwnerResult},
};
use crate::{
    api::{Addon, AddonStatus, Offering, Phase, Reported},
    clusters::Error,
    delivery::{self, values},
    plan::{
        addon::{
            channel_version,
            resolve::{self, Resolution},
        },
        outcome::Outcome,
        rollout::installations::is_own,
    },
};

/// The maximum number of paths that `status.customValues` lists.
const MAX_CUSTOM_VALUES: usize = 100;

pub(super) async fn reconcile(addon: Addon, context: Arc<Context>) -> Result<Action, Error> {
    let appliance = &context.delivery.appliance;
    let addon = appliance.add_finalizer(addon).await?;
    let existing = owned_installations::of(&addon, &context).await?;
    let own_installations: Vec<_> = existing.iter().filter(|one| is_own(&addon, one)).collect();
    let mut catalog = context.offerings.cache.state();
    let resolved = match values::gather(
        appliance,
        &addon.namespace().unwrap_or_default(),
        &addon.spec.user_values,
        None,
    )
    .await
    {
        Ok(own) => {
            let resolve_in = |catalog: &[Arc<Offering>]| {
                let catalog: Vec<_> = catalog.iter().map(Arc::as_ref).collect();
                resolve::resolve_now(&addon, &catalog, &own, own_installations.iter().copied())
                    .map_err(Outcome::from)
            };
            match resolve_in(&catalog) {
                // An Offering that was written just before the Addon may not be in the cache yet.
                Err(_) if addon.current_report().is_none() => {
                    catalog = appliance.fetch_all(None, "").await?.into_iter().map(Arc::new).collect();
                    resolve_in(&catalog)
                }
                resolved => resolved,
            }
        }
        Err(delivery::Error::Cluster(error)) => return Err(error),
        Err(error) => Err(error.outcome()),
    };
    let package = resolved.as_ref().map(|resolution| &resolution.package);
    let offering = catalog.iter().find(|one| one.name_any() == addon.spec.offering);
    let channel_halt = offering.zip(package.ok()).and_then(|(offering, package)| {
        channel_version::halt(&addon, offering, &package.version, &own_installations)
    });
    let OwnerResult { status, next } = owner::reconcile_installations(
        &addon,
        &context,
        &existing,
        (package, None),
        (offering.map(|one| &one.spec), channel_halt),
        RESYNC_INTERVAL,
    )
    .await?;
    let Some((report, fleet_status)) = status else { return Ok(next) };
    let mut status = AddonStatus { report, fleet_status, ..addon.status.clone().unwrap_or_default() };
    // The catalog does not describe what a released add-on runs, so its status keeps the old details.
    if let Some(resolution) = resolved.as_ref().ok().filter(|_| status.report.phase() != Phase::Unmanaged) {
        copy_resolution_to_status(&mut status, resolution, &addon.name_any());
    }
    if addon.status.as_ref() != Some(&status) {
        appliance.set_status(&addon, &status).await?;
    }
    Ok(next)
}

/// Copies the resolved version, preset, support level and notices into the status.
fn copy_resolution_to_status(status: &mut AddonStatus, resolution: &Resolution, name: &str) {
    status.version = Some(resolution.package.version.clone());
    status.preset = resolution.package.preset.clone();
    status.available_version = resolution.available.clone();
    status.deprecated = resolution.deprecation.clone();
    status.support = Some(resolution.support());
    status.custom_values =
        resolution.custom.iter().take(MAX_CUSTOM_VALUES).map(ToString::to_string).collect();
    status.notices = resolution.notices(name);
}
