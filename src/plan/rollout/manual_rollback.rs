//! Makes the smallest change to an Addon's or a Sync's spec that asks for an earlier revision again.
//! `operations::rollback` calls it for the `rollback` commands. Automatic rollback is decided in
//! [`attempt`](crate::plan::installation::attempt).

use kube::ResourceExt;

use crate::{
    api::{Addon, FORCE_ONCE_ANNOTATION, Installation, Offering, Package, SyncObject},
    plan::{addon::resolve, sync, values::OwnValues},
};

/// Whether a spec still follows its channel or branch after a rollback.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Tracking {
    Follows,
    Pinned,
}

/// Edits an Addon so that it resolves to `good`. The version is pinned only if neither its current nor its
/// earlier channel leads there. `values` are the values that it goes back to.
pub fn roll_back_addon(
    addon: &mut Addon,
    good: &Package,
    catalog: &[&Offering],
    values: &OwnValues,
    installations: &[Installation],
) -> Tracking {
    let installed = resolve::installed(installations);
    let spec = &mut addon.spec;
    if spec.preset.is_some() || installed.is_none_or(|installed| installed.preset != good.preset) {
        spec.preset = good.preset.clone();
    }
    let present = (spec.version.clone(), spec.channel.clone());
    let earlier_channel = good.channel.clone().map(|channel| (None, Some(channel)));
    let leads_back = |(version, channel): &(Option<String>, Option<String>)| {
        let mut candidate = addon.clone();
        candidate.spec.version = version.clone();
        candidate.spec.channel = channel.clone();
        resolve::resolve_now(&candidate, catalog, values, installations)
            .is_ok_and(|found| found.package.version == good.version)
    };
    let choice = [present].into_iter().chain(earlier_channel).find(leads_back);
    let spec = &mut addon.spec;
    (spec.version, spec.channel) = choice.unwrap_or((Some(good.version.clone()), None));
    let tracking = if spec.version.is_some() { Tracking::Pinned } else { Tracking::Follows };

    let has_moved_on = |one: &Installation| {
        let deployed = one.status.as_ref().and_then(|status| status.version.as_ref());
        one.spec.package.version != good.version || deployed.is_some_and(|version| *version != good.version)
    };
    if installations.iter().filter(|one| !one.is_finished()).any(has_moved_on) {
        spec.user_values.force_version = Some(good.version.clone());
        addon.annotations_mut().insert(FORCE_ONCE_ANNOTATION.into(), "true".into());
    }
    tracking
}

/// Edits a Sync so that it delivers `good`. The source is pinned only if it has changed, or has a newer
/// revision.
pub fn roll_back_sync(owner: &mut SyncObject, good: &Package) -> Tracking {
    let Some(manifests) = &good.manifests else { return Tracking::Follows };
    let revision = owner.status.as_ref().and_then(|status| status.revision.as_ref());
    if owner.spec.source == manifests.source && revision == manifests.revision.as_ref() {
        return Tracking::Follows;
    }
    owner.spec.source = sync::pinned(manifests);
    Tracking::Pinned
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn an_addon_leaves_its_channel_and_is_forced_only_if_the_version_must_go_back() {
        let offering: Offering = from_yaml(
            "{metadata: {name: o}, spec: {versions: [{version: 1.0.0}, {version: 2.0.0}], channels: {stable: 2.0.0, lts: 1.0.0}}}",
        );
        let package =
            |fields: &str| from_yaml::<Package>(&format!("{{offering: o, namespace: o, {fields}}}"));
        let addon = |fields: &str| {
            from_yaml::<Addon>(&format!("{{metadata: {{}}, spec: {{offering: o, {fields}}}}}"))
        };
        let mut installation = Installation::new("i", Default::default());
        installation.spec.package = package("version: 2.0.0");
        for (spec, good, expected) in [
            ("", "version: 2.0.0, channel: stable", ""),
            ("channel: stable", "version: 2.0.0, channel: stable", "channel: stable"),
            ("version: 2.0.0", "version: 2.0.0", "version: 2.0.0"),
            ("channel: stable", "version: 1.0.0, channel: stable", "version: 1.0.0, forceVersion: 1.0.0"),
            ("channel: stable", "version: 1.0.0, channel: lts", "channel: lts, forceVersion: 1.0.0"),
            ("version: 9.9.9", "version: 2.0.0, channel: stable", "channel: stable"),
        ] {
            let mut rolled_back = addon(spec);
            let installations = std::slice::from_ref(&installation);
            roll_back_addon(
                &mut rolled_back,
                &package(good),
                &[&offering],
                &OwnValues::default(),
                installations,
            );
            assert_eq!(rolled_back.spec, addon(expected).spec, "{spec} to {good}");
            assert_eq!(
                rolled_back.annotations().contains_key(FORCE_ONCE_ANNOTATION),
                expected.contains("force")
            );
        }
    }

    #[test]
    fn a_sync_leaves_its_branch_only_if_that_has_moved_on() {
        let source = |reference: &str| format!("{{git: {{url: u, ref: {reference}}}}}");
        let main = source("main");
        let good = from_yaml(&format!(
            "{{offering: s, namespace: s, version: v, manifests: {{source: {main}, revision: abc}}}}"
        ));
        for (revision, expected) in [("abc", "main"), ("def", "abc")] {
            let mut owner: SyncObject = from_yaml(&format!(
                "{{metadata: {{}}, spec: {{source: {main}}}, status: {{revision: {revision}}}}}"
            ));
            roll_back_sync(&mut owner, &good);
            assert_eq!(owner.spec.source, from_yaml(&source(expected)));
        }
    }
}
