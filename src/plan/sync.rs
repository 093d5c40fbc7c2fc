//! What a Sync asks of each of its Installations.

use kube::ResourceExt;

use super::{order, outcome::Outcome, resolve};
use crate::api::{Installation, Manifests, Package, Rules, Source, SyncObject};

/// How `dependsOn` names a Sync.
pub fn handle(name: &str) -> String {
    format!("sync/{name}")
}

/// `revision` is what a Git or OCI source stands at. `siblings` are the Syncs of the namespace.
pub fn package(
    sync: &SyncObject,
    revision: Option<String>,
    siblings: &[&SyncObject],
) -> Result<Package, Outcome> {
    let (spec, own_handle) = (&sync.spec, handle(&sync.name_any()));
    let needs = |name: &str| {
        siblings
            .iter()
            .chain([&sync])
            .rfind(|one| handle(&one.name_any()) == name)
            .map(|one| one.spec.depends_on.as_slice())
    };
    if let Some(path) = order::cycle(&needs, &own_handle) {
        return Err(resolve::Error::Cycle(path).into());
    }
    Ok(Package {
        offering: own_handle,
        version: revision.as_deref().map(short).unwrap_or_default(),
        // Mirrored objects keep their namespace.
        namespace: if matches!(spec.source, Source::Objects(_)) {
            sync.namespace().unwrap_or_default()
        } else {
            "default".into()
        },
        manifests: Some(Manifests {
            source: spec.source.clone(),
            revision,
            prune: spec.prune,
            allow_empty: spec.allow_empty,
        }),
        rules: Rules { depends_on: spec.depends_on.clone(), ..Rules::default() },
        ..Package::default()
    })
}

/// The revision that Installations were last given for this very source.
pub fn delivered<'a>(
    source: &Source,
    installations: impl IntoIterator<Item = &'a Installation>,
) -> Option<String> {
    resolve::installed(installations)?
        .manifests
        .as_ref()
        .filter(|old| old.source == *source)?
        .revision
        .clone()
}

pub fn short(revision: &str) -> String {
    format!("{:.12}", revision.trim_start_matches("sha256:"))
}
