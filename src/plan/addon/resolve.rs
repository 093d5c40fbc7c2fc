//! Resolves an Addon against the catalog to a `Package`: one version with one preset. It also decides whether
//! the Addon's values are allowed, and whether the Addon is Supported or Customized. The Addon controller
//! passes the package on to [`rollout`](crate::plan::rollout).

use super::{
    channel_version::{self, Hold},
    dependencies,
};
use crate::{
    api::{
        Addon, AddonSpec, CustomValues, DEFAULT_CHANNEL, Deprecation, Goal, Installation, Manifests,
        Offering, OfferingSpec, Package, Reason, Rules, Support, Version, unreadable,
    },
    plan::{
        outcome::Outcome,
        values::{self, OwnValues, ValuePath},
        versions,
    },
    text::{suggest, truncated_list},
};

/// Why an Addon cannot be resolved.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("there is no {what} `{name}`; {hint}")]
    Unknown { what: &'static str, name: String, hint: String },
    #[error("the offering allows only its parameters to be set, and not {0}")]
    Denied(String),
    #[error("`dependsOn` forms a cycle: {}", .0.join(" -> "))]
    Cycle(Vec<String>),
    #[error("the Offering {name} cannot be read: {problem}")]
    Unreadable { name: String, problem: String },
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        let (reason, next_step) = match error {
            Error::Unknown { .. } => (Reason::NotInCatalog, "See what is on offer with `moorage catalog`."),
            Error::Denied(_) => (
                Reason::ValuesDenied,
                "Remove those values, or ask the appliance owner to make them parameters.",
            ),
            Error::Cycle(_) => (Reason::DependencyCycle, "Remove one of those entries from a dependsOn."),
            Error::Unreadable { .. } => (Reason::Unreadable, "Ask the appliance's owner to correct it."),
        };
        Self::failed(reason, error.to_string()).with_next_step(next_step)
    }
}

/// The package that an Addon resolves to, and what its status says about that choice.
#[derive(Debug, PartialEq)]
pub struct Resolution {
    pub package: Package,
    /// The paths of the user's values that are not parameters of the offering.
    pub custom: Vec<ValuePath>,
    /// The channel's newer version, which waits for `--accept` because the Addon is Customized.
    pub available: Option<String>,
    /// Why the catalog no longer provides the package, if `package` is the installed one for that reason.
    pub withdrawn: Option<Error>,
    /// Why the package is not of the channel's version, if the channel's rollout is the cause.
    pub hold: Option<Hold>,
    pub deprecation: Option<Deprecation>,
}

impl Resolution {
    pub fn support(&self) -> Support {
        if self.custom.is_empty() { Support::Supported } else { Support::Customized }
    }

    /// Returns the notices for the Addon's status: a deprecated or withdrawn package, a waiting version, and
    /// likely typos in values.
    pub fn notices(&self, addon: &str) -> Vec<String> {
        let withdrawn = self.withdrawn.iter().map(|error| format!("It stays as installed, since {error}"));
        let withheld = self.available.iter().map(|version| {
            format!("Version {version} waits because of the custom values; take it with `moorage addon upgrade {addon} --accept`")
        });
        let typos = self.custom.iter().filter_map(|path| {
            let meant = nearest_parameter(path, &self.package.rules)?;
            Some(format!("`{path}` is not a parameter; did you mean `{meant}`?"))
        });
        let deprecated = self.deprecation.iter().map(|deprecation| deprecation.notice(&self.package.version));
        let held = self.hold.iter().map(Hold::notice);
        deprecated.chain(withdrawn).chain(held).chain(withheld).chain(typos).collect()
    }
}

/// Resolves an Addon to the package that it is to have now. `installations` are its own.
pub fn resolve_now<'a>(
    addon: &Addon,
    catalog: &[&Offering],
    tenant_values: &OwnValues,
    installations: impl IntoIterator<Item = &'a Installation>,
) -> Result<Resolution, Error> {
    let installations: Vec<_> = installations.into_iter().collect();
    let offering = find(catalog, &addon.spec.offering).ok();
    let hold = offering.and_then(|offering| channel_version::hold(addon, offering, &installations));
    resolve_with(&addon.spec, catalog, tenant_values, installed(installations), hold)
}

/// Resolves a spec to the package that it has once its channel's rollout has reached it. `installed` is what
/// the Addon resolved to last time, and is kept if the catalog no longer offers it.
pub fn resolve(
    addon: &AddonSpec,
    catalog: &[&Offering],
    tenant_values: &OwnValues,
    installed: Option<&Package>,
) -> Result<Resolution, Error> {
    resolve_with(addon, catalog, tenant_values, installed, None)
}

fn resolve_with(
    addon: &AddonSpec,
    catalog: &[&Offering],
    tenant_values: &OwnValues,
    installed: Option<&Package>,
    hold: Option<Hold>,
) -> Result<Resolution, Error> {
    let installed = installed.filter(|installed| installed.offering == addon.offering);
    let chosen = choose_package(addon, catalog, tenant_values, installed, hold.as_ref());
    let (package, available, withdrawn) = match chosen {
        Ok((package, available)) => (package, available, None),
        Err(error) => match installed.filter(|installed| still_matches(addon, installed)) {
            Some(installed) => (installed.clone(), None, Some(error)),
            None => return Err(error),
        },
    };
    // A typo in `withChecks` is an error, since it would skip the check that the user asked for.
    let checks =
        [&package.rules.before, &package.rules.after, &addon.user_values.before, &addon.user_values.after];
    let optional =
        || checks.into_iter().flatten().filter(|check| check.optional).map(|check| check.name.as_str());
    if let Some(unknown_check) =
        addon.user_values.with_checks.iter().find(|name| !optional().any(|known| known == *name))
    {
        return Err(unknown("optional check", unknown_check, optional()));
    }
    if let Some(path) = dependencies::find_cycle(&dependencies::dependencies_in(catalog), &addon.offering) {
        return Err(Error::Cycle(path));
    }
    let offering = find(catalog, &addon.offering).ok();
    Ok(Resolution {
        deprecation: offering.and_then(|offering| offering.spec.deprecation(&package.version)).cloned(),
        hold,
        custom: check_custom_values(&package.rules, tenant_values)?,
        package,
        available,
        withdrawn,
    })
}

/// Returns the package that an Addon resolved to last time, which is the highest version among its
/// Installations. Managed and paused Installations come first, since a released one no longer follows the
/// Addon.
pub fn installed<'a>(installations: impl IntoIterator<Item = &'a Installation>) -> Option<&'a Package> {
    let last = installations.into_iter().max_by_key(|one| {
        (matches!(one.spec.goal, Goal::Managed | Goal::Paused), versions::parse(&one.spec.package.version))
    })?;
    Some(&last.spec.package)
}

/// Returns the paths of the values that are not parameters. Fails if there are any and the offering denies
/// them.
pub fn check_custom_values(rules: &Rules, tenant_values: &OwnValues) -> Result<Vec<ValuePath>, Error> {
    let custom = tenant_values.outside_parameters(&rules.parameters);
    if custom.is_empty() || rules.custom_values == CustomValues::Allow {
        return Ok(custom);
    }
    let describe = |path: &ValuePath| match nearest_parameter(path, rules) {
        Some(meant) => format!("`{path}` (did you mean `{meant}`?)"),
        None => format!("`{path}`"),
    };
    Err(Error::Denied(truncated_list(&custom.iter().map(describe).collect::<Vec<_>>(), 10)))
}

/// Returns the parameter that `path` may be a typo for. Each prefix of the path is compared, since the typo
/// may be in a parent key, as in `resorces.limits.cpu`.
fn nearest_parameter<'a>(path: &ValuePath, rules: &'a Rules) -> Option<&'a str> {
    (1..=path.0.len()).rev().find_map(|length| {
        let same_depth =
            rules.parameters.iter().filter(|parameter| ValuePath::parse(parameter).0.len() == length);
        suggest::nearest(&ValuePath(path.0[..length].to_vec()).to_string(), same_depth.map(String::as_str))
    })
}

fn still_matches(addon: &AddonSpec, installed: &Package) -> bool {
    addon.version.as_ref().is_none_or(|version| *version == installed.version)
        && (addon.channel.is_none() || addon.channel == installed.channel)
        && (addon.preset.is_none() || addon.preset == installed.preset)
}

/// Returns the Offering of this name, or an error that suggests a similar name.
pub fn find<'a>(catalog: &[&'a Offering], name: &str) -> Result<&'a Offering, Error> {
    let name_of = |offering: &&'a Offering| offering.metadata.name.as_deref().unwrap_or_default();
    let found = catalog.iter().find(|offering| name_of(offering) == name);
    found.copied().ok_or_else(|| unknown("offering", name, catalog.iter().map(name_of)))
}

pub fn find_version<'a>(offering: &'a OfferingSpec, version: &str) -> Result<&'a Version, Error> {
    let known = offering.versions.iter().map(|one| one.version.as_str());
    offering.version(version).ok_or_else(|| unknown("version", version, known))
}

/// Returns the version that the channel has.
pub fn find_channel<'a>(offering: &'a OfferingSpec, channel: &str) -> Result<&'a str, Error> {
    let known = offering.channels.keys().map(String::as_str);
    offering.channels.get(channel).map(String::as_str).ok_or_else(|| unknown("channel", channel, known))
}

fn unknown<'a>(what: &'static str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::Unknown { what, name: name.into(), hint: suggest::hint(name, known) }
}

/// Returns the package for the Addon's version or channel, and the channel's version if that waits to be
/// accepted.
fn choose_package(
    addon: &AddonSpec,
    catalog: &[&Offering],
    tenant_values: &OwnValues,
    installed: Option<&Package>,
    hold: Option<&Hold>,
) -> Result<(Package, Option<String>), Error> {
    let offering = find(catalog, &addon.offering)?;
    if let Some(problem) = unreadable(offering) {
        return Err(Error::Unreadable { name: addon.offering.clone(), problem: problem.into() });
    }
    let offering = &offering.spec;
    // When the appliance owner chooses another default preset, running add-ons must keep theirs.
    let preset = addon
        .preset
        .as_ref()
        .or(installed.map_or(offering.default_preset.as_ref(), |old| old.preset.as_ref()));
    let build = |version: &str| package(&addon.offering, offering, version, preset.map(String::as_str));
    if let Some(version) = &addon.version {
        return Ok((build(version)?, None));
    }

    let channel = addon.channel.as_deref().unwrap_or(DEFAULT_CHANNEL);
    let Some(head) = offering.channels.get(channel) else {
        if addon.channel.is_some() {
            find_channel(offering, channel)?;
        }
        let newest = offering.versions.iter().map(|one| &one.version).max_by_key(|version| {
            let parsed = versions::parse(version);
            (parsed.as_ref().is_some_and(|parsed| parsed.pre.is_empty()), parsed)
        });
        let package = build(installed.map(|old| &old.version).or(newest).map_or("latest", String::as_str))?;
        // If the channel is created later, its first rollout must find the Addon.
        return Ok((Package { channel: Some(channel.into()), ..package }, None));
    };

    let head = hold.map_or(head, |hold| &hold.version);
    let is_customized = !tenant_values.outside_parameters(&offering.rules.parameters).is_empty();
    let withheld = installed.filter(|old| {
        let same_channel = old.channel.as_deref() == Some(channel);
        // Going back needs no acceptance, because it happens only in a rollback that has reached the Addon.
        let is_new = old.version != *head && !channel_version::is_lower(head, &old.version);
        is_customized && same_channel && is_new && addon.accepted_version.as_ref() != Some(head)
    });
    // The catalog may have dropped the version at which the Addon waits.
    let package = match withheld.or(installed.filter(|old| hold.is_some() && old.version == *head)) {
        Some(old) if preset == old.preset.as_ref() => build(&old.version).unwrap_or_else(|_| old.clone()),
        Some(old) => build(&old.version)?,
        None => build(head)?,
    };
    Ok((Package { channel: Some(channel.into()), ..package }, withheld.map(|_| head.clone())))
}

/// Builds the package for one version and preset of an offering.
pub fn package(
    name: &str,
    offering: &OfferingSpec,
    version: &str,
    preset: Option<&str>,
) -> Result<Package, Error> {
    let chosen = find_version(offering, version)?;
    let find_preset = |preset| {
        offering
            .presets
            .get(preset)
            .ok_or_else(|| unknown("preset", preset, offering.presets.keys().map(String::as_str)))
    };
    let extras = preset.map(find_preset).transpose()?.cloned().unwrap_or_default();

    let mut rules = offering.rules.clone();
    rules.recipe.merge_preset(extras.recipe, version);
    rules.before.extend(extras.before);
    rules.after.extend(extras.after);
    Ok(Package {
        offering: name.into(),
        version: version.into(),
        channel: None,
        preset: preset.map(Into::into),
        namespace: offering.namespace.clone().unwrap_or_else(|| name.replace('.', "-")),
        kubernetes: chosen.kubernetes.clone(),
        no_rollback: chosen.no_rollback.clone(),
        chart: chosen.chart.clone(),
        manifests: chosen.manifests.clone().map(Manifests::for_offering),
        values: values::layered([&chosen.values.parse(), &extras.values.parse()]).into(),
        rules,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    fn offering(change: impl FnOnce(&mut OfferingSpec)) -> Offering {
        let mut spec = from_yaml(
            "versions:
               - {version: 1.9.0, chart: {url: 'bundle://a'}, values: {a: version, b: version}}
               - {version: 1.10.0, chart: {url: 'bundle://a'}}
               - {version: 2.0.0-rc.1, chart: {url: 'bundle://a'}}
             \nchannels: {stable: 1.9.0, edge: 2.0.0-rc.1}\npresets: {small: {values: {b: preset}}, large: {}}\
             \ndefaultPreset: small\nparameters: [replicas, resources]",
        );
        change(&mut spec);
        Offering::new("web", spec)
    }

    fn run(addon: &str, offering: &Offering, installed: Option<&Package>) -> Result<Resolution, Error> {
        let addon: AddonSpec = from_yaml(&format!("{{offering: web, {addon}}}"));
        resolve(&addon, &[offering], &addon.user_values.values.parse().into(), installed)
    }

    fn installed(addon: &str) -> Package {
        run(addon, &offering(|_| {}), None).unwrap().package
    }

    #[test]
    fn defaults_are_the_stable_channel_and_the_default_preset() {
        let package = installed("");
        assert_eq!((package.version.as_str(), package.preset.as_deref()), ("1.9.0", Some("small")));
        assert_eq!(package.values.parse(), from_yaml::<values::Tree>("{a: version, b: preset}"));
    }

    #[test]
    fn without_a_stable_channel_the_newest_version_is_taken_and_then_kept() {
        let bare = offering(|spec| spec.channels.clear());
        assert_eq!(run("", &bare, None).unwrap().package.version, "1.10.0");
        assert_eq!(run("", &bare, Some(&installed(""))).unwrap().package.version, "1.9.0");
    }

    #[test]
    fn typos_get_the_nearest_match() {
        let strict = offering(|spec| spec.rules.custom_values = CustomValues::Deny);
        for (addon, expected) in [
            ("offering: wbe", "no offering `wbe`; did you mean `web`?"),
            ("version: v1.9.0", "no version `v1.9.0`; did you mean `1.9.0`?"),
            ("channel: stabel", "did you mean `stable`?"),
            ("preset: lrage", "did you mean `large`?"),
            ("values: {replica: 2}", "not `replica` (did you mean `replicas`?)"),
            ("values: {resorces: {limits: {cpu: 1}}}", "(did you mean `resources`?)"),
        ] {
            // An installed package must not hide a typo.
            let error = run(addon, &strict, Some(&installed(""))).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn only_a_customized_addon_waits_for_its_tenant_when_the_channel_moves() {
        let moved = offering(|spec| drop(spec.channels.insert("stable".into(), "1.10.0".into())));
        for (addon, version, available) in [
            ("values: {replicas: 2}", "1.10.0", None),
            ("values: {other: 2}", "1.9.0", Some("1.10.0")),
            ("values: {other: 2}, acceptedVersion: 1.9.0", "1.9.0", Some("1.10.0")),
            ("values: {other: 2}, acceptedVersion: 1.10.0", "1.10.0", None),
            ("values: {other: 2}, channel: edge", "2.0.0-rc.1", None),
            ("values: {other: 2}, version: 1.10.0", "1.10.0", None),
        ] {
            let resolved = run(addon, &moved, Some(&installed(""))).unwrap();
            assert_eq!(
                (resolved.package.version.as_str(), resolved.available.as_deref()),
                (version, available),
                "{addon}"
            );
            assert_eq!(run(addon, &moved, Some(&resolved.package)).unwrap(), resolved, "{addon}");
        }
    }

    #[test]
    fn what_is_withdrawn_stays_as_installed() {
        let before = installed("version: 1.9.0");
        let gone = Offering::new("other", offering(|_| {}).spec);
        for catalog in
            [gone, offering(|spec| drop(spec.versions.remove(0))), offering(|spec| spec.presets.clear())]
        {
            let resolved = run("version: 1.9.0", &catalog, Some(&before)).unwrap();
            assert_eq!((&resolved.package, resolved.withdrawn.is_some()), (&before, true));
            assert!(run("version: 1.9.0", &catalog, None).is_err());
        }
    }

    #[test]
    fn a_new_default_preset_is_only_for_new_addons() {
        let changed = offering(|spec| spec.default_preset = Some("large".into()));
        assert_eq!(run("", &changed, Some(&installed(""))).unwrap().package.preset.as_deref(), Some("small"));
    }
}
