//! Builds the view of the fleet: which version of each add-on runs on which cluster, and whether it is outdated.
//! The HTTP API builds it from the controllers' caches, and `moorage fleet` prints it.

use std::collections::HashMap;

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::versions;
use crate::api::{
    Addon, DEFAULT_CHANNEL, Deprecation, Goal, Installation, InstallationOwner, Management, Offering,
    OfferingSpec, Phase, Reported,
};

/// One add-on on one cluster.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetEntry {
    /// The Addon's namespace on the appliance.
    pub namespace: String,
    /// The Addon's name.
    pub addon: String,
    /// The cluster's name. It is null for an Addon that is on no cluster.
    pub cluster: Option<String>,
    pub offering: String,
    pub preset: Option<String>,
    /// The channel that the Addon follows. It is null if the Addon is pinned to a version.
    pub channel: Option<String>,
    /// The version that is deployed on the cluster, if any.
    pub version: Option<String>,
    /// The version that the Addon's spec resolves to.
    pub wanted: Option<String>,
    /// The version on the Addon's channel or, if it is pinned, on `stable`. It is `wanted` if that is higher.
    pub latest: Option<String>,
    /// Why `version` is behind `latest`. It is null if the add-on is up to date, or is not deployed.
    pub outdated: Option<OutdatedReason>,
    /// The end of support for `version`, if it is deprecated.
    pub deprecated: Option<Deprecation>,
    pub phase: Phase,
    pub message: String,
}

/// Why a cluster does not have the latest version of an add-on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OutdatedReason {
    /// The Addon's spec names an earlier version.
    Pinned,
    /// The Addon has custom values, and the new version has not been accepted.
    NotAccepted,
    Paused,
    /// The add-on has failed on the cluster, or its upgrade was rolled back.
    Failed,
    /// The upgrade is in progress, or waits for a wave, a window or a check.
    Pending,
}

/// Returns an entry for each of these Addons on each of its clusters, sorted by offering, namespace, name and
/// cluster. What has been released is left out, because Moorage no longer knows its version.
pub fn entries<'a>(
    addons: impl IntoIterator<Item = &'a Addon>,
    installations: impl IntoIterator<Item = &'a Installation>,
    catalog: &[Offering],
) -> Vec<FleetEntry> {
    let mut by_owner: HashMap<_, Vec<_>> = HashMap::new();
    for one in installations.into_iter().filter(|one| !one.is_finished()) {
        by_owner
            .entry((one.metadata.namespace.as_deref(), one.spec.owner.uid.as_str()))
            .or_default()
            .push(one);
    }
    let offerings: HashMap<_, _> = catalog.iter().map(|one| (one.name_any(), &one.spec)).collect();
    let mut entries = Vec::new();
    for addon in addons {
        let offering = offerings.get(&addon.spec.offering).copied();
        match by_owner.get(&(addon.metadata.namespace.as_deref(), addon.original_uid())) {
            Some(own) => entries.extend(own.iter().map(|one| entry(addon, Some(one), offering))),
            None if addon.spec.delivery_spec.management == Management::Unmanaged => {}
            None => entries.push(entry(addon, None, offering)),
        }
    }
    entries.sort_by(|a, b| {
        (&a.offering, &a.namespace, &a.addon, &a.cluster).cmp(&(
            &b.offering,
            &b.namespace,
            &b.addon,
            &b.cluster,
        ))
    });
    entries
}

fn entry(addon: &Addon, installation: Option<&Installation>, offering: Option<&OfferingSpec>) -> FleetEntry {
    let spec = &addon.spec;
    let status = addon.status.as_ref();
    let report = installation.map_or_else(|| addon.latest_report(), Reported::latest_report);
    let version = installation.and_then(|one| one.status.as_ref()?.version.as_deref());
    let wanted = status.and_then(|status| status.version.as_deref());
    let channel = spec.channel.as_deref().unwrap_or(DEFAULT_CHANNEL);
    let offered = offering.and_then(|offering| offered_on(offering, channel));
    let latest = offered.map(|offered| versions::higher(wanted, offered)).or(wanted);
    let is_outdated = version.zip(latest).is_some_and(|(version, latest)| is_behind(version, latest));
    let reason = |installation: &Installation| {
        // Once the spec resolves to another version than the cluster has, the cause lies in the delivery.
        let is_as_wanted = version == wanted;
        match report.phase() {
            _ if is_as_wanted && !follows(addon, offering) => OutdatedReason::Pinned,
            _ if is_as_wanted && status.is_some_and(|status| status.available_version.is_some()) => {
                OutdatedReason::NotAccepted
            }
            _ if installation.spec.goal == Goal::Paused => OutdatedReason::Paused,
            Phase::Failed => OutdatedReason::Failed,
            _ => OutdatedReason::Pending,
        }
    };
    FleetEntry {
        namespace: addon.namespace().unwrap_or_default(),
        addon: addon.name_any(),
        cluster: installation.map(|one| one.spec.cluster.clone()),
        offering: spec.offering.clone(),
        preset: installation.map_or(spec.preset.clone(), |one| one.spec.package.preset.clone()),
        channel: follows(addon, offering).then(|| channel.into()),
        version: version.map(Into::into),
        wanted: wanted.map(Into::into),
        latest: latest.map(Into::into),
        outdated: installation.filter(|_| is_outdated).map(reason),
        deprecated: offering
            .zip(version)
            .and_then(|(offering, version)| offering.deprecation(version))
            .cloned(),
        phase: report.phase(),
        message: report.message,
    }
}

/// Returns whether the Addon follows a channel. Without a `stable` channel, an Addon that names neither a
/// version nor a channel stays on the version that it was installed with.
fn follows(addon: &Addon, offering: Option<&OfferingSpec>) -> bool {
    let has_default = offering.is_none_or(|offering| offering.channels.contains_key(DEFAULT_CHANNEL));
    addon.spec.version.is_none() && (addon.spec.channel.is_some() || has_default)
}

/// Returns the channel's version or, if there is no such channel, the highest that is not a pre-release.
fn offered_on<'a>(offering: &'a OfferingSpec, channel: &str) -> Option<&'a str> {
    let highest = || {
        let parsed =
            offering.versions.iter().filter_map(|one| Some((versions::parse(&one.version)?, &one.version)));
        parsed.filter(|(parsed, _)| parsed.pre.is_empty()).max().map(|(_, version)| version)
    };
    offering.channels.get(channel).or_else(highest).map(String::as_str)
}

/// Returns whether `version` is lower than `latest`. Versions that cannot be ordered only have to differ.
fn is_behind(version: &str, latest: &str) -> bool {
    match versions::parse(version).zip(versions::parse(latest)) {
        Some((version, latest)) => version < latest,
        None => version != latest,
    }
}

#[cfg(test)]
mod tests {
    use super::{OutdatedReason::*, *};
    use crate::plan::fixtures::from_yaml;

    const CHANNELS: &str = "stable: 1.10.0, edge: 2.0.0-rc.1";

    fn catalog(channels: &str) -> [Offering; 1] {
        let versions = "[{version: 1.9.0}, {version: 1.10.0}, {version: 2.0.0-rc.1}]";
        [Offering::new("web", from_yaml(&format!("{{versions: {versions}, channels: {{{channels}}}}}")))]
    }

    fn addon(namespace: &str, spec: &str, status: &str) -> Addon {
        from_yaml(&format!(
            "{{metadata: {{name: web, namespace: {namespace}, uid: u}}, spec: {{offering: web, {spec}}}, status: {{{status}}}}}"
        ))
    }

    fn installation(cluster: &str, version: &str, phase: Phase) -> Installation {
        let mut installation = Installation::new("", Default::default());
        installation.metadata.namespace = Some("a".into());
        installation.spec.owner.uid = "u".into();
        installation.spec.cluster = cluster.into();
        installation.spec.goal = if phase == Phase::Paused { Goal::Paused } else { Goal::Managed };
        installation.status = Some(from_yaml(&format!("{{version: {version}, phase: {phase}}}")));
        installation
    }

    #[test]
    fn an_outdated_add_on_says_why() {
        use Phase::Ready;
        for (channels, spec, status, running, phase, latest, expected) in [
            (CHANNELS, "", "version: 1.10.0", "1.10.0", Ready, "1.10.0", None),
            (CHANNELS, "", "version: 1.10.0", "1.9.0", Ready, "1.10.0", Some(Pending)),
            (CHANNELS, "", "version: 1.9.0", "1.9.0", Ready, "1.10.0", Some(Pending)),
            (CHANNELS, "", "version: 1.10.0", "1.9.0", Phase::Failed, "1.10.0", Some(Failed)),
            (CHANNELS, "", "version: 1.10.0", "1.9.0", Phase::Paused, "1.10.0", Some(Paused)),
            (
                CHANNELS,
                "",
                "version: 1.9.0, availableVersion: 1.10.0",
                "1.9.0",
                Ready,
                "1.10.0",
                Some(NotAccepted),
            ),
            (CHANNELS, "version: 1.9.0", "version: 1.9.0", "1.9.0", Ready, "1.10.0", Some(Pinned)),
            (CHANNELS, "version: 2.0.0-rc.1", "version: 2.0.0-rc.1", "2.0.0-rc.1", Ready, "2.0.0-rc.1", None),
            (
                CHANNELS,
                "version: 2.0.0-rc.1",
                "version: 2.0.0-rc.1",
                "1.10.0",
                Phase::Failed,
                "2.0.0-rc.1",
                Some(Failed),
            ),
            (CHANNELS, "channel: edge", "version: 2.0.0-rc.1", "1.10.0", Ready, "2.0.0-rc.1", Some(Pending)),
            ("stable: 1.9.0", "", "version: 1.9.0", "1.10.0", Phase::Failed, "1.9.0", None),
            ("", "", "version: 1.9.0", "1.9.0", Ready, "1.10.0", Some(Pinned)),
            ("stable: june", "version: may", "version: may", "may", Ready, "june", Some(Pinned)),
        ] {
            let found = entries(
                [&addon("a", spec, status)],
                [&installation("eu", running, phase)],
                &catalog(channels),
            );
            assert_eq!(
                (found[0].latest.as_deref(), found[0].outdated),
                (Some(latest), expected),
                "{channels} | {spec} | {status} | {running}"
            );
        }
    }

    #[test]
    fn every_managed_add_on_is_listed_with_only_its_own_clusters() {
        let addons = [addon("b", "", ""), addon("a", "", ""), addon("c", "management: Unmanaged", "")];
        let installations = [("us", Phase::Ready), ("eu", Phase::Ready), ("released", Phase::Unmanaged)]
            .map(|(cluster, phase)| installation(cluster, "1.9.0", phase));
        let found = entries(&addons, &installations, &[]);
        let places: Vec<_> =
            found.iter().map(|one| (one.namespace.as_str(), one.cluster.as_deref())).collect();
        assert_eq!(places, [("a", Some("eu")), ("a", Some("us")), ("b", None)]);
    }
}
