//! Keeps a Helm upgrade from resetting the fields that others may write, such as an autoscaler's replicas, and
//! from making objects that it must not, such as a Job that has finished.
//!
//! Helm passes its manifest through a plugin, which is this program again.

use std::{
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Error, Site, helm, hooks, release::Listed, tracker};
use crate::{
    api::Ignore,
    clusters::in_parallel,
    manifest::limits::ANY_SIZE,
    manifest::{ObjectKey, yaml},
    plan::drift,
    support::{files, process},
};

/// Both the plugin's name and the hidden command's.
pub const POST_RENDER: &str = "post-render";
/// Of the live objects that are held for one upgrade, on a restricted namespace's cluster.
const TENANTS_LIVE_BYTES: usize = 16 << 20;

/// An object, or some fields of it, that Helm must not set.
#[derive(Serialize, Deserialize)]
pub struct Ceded {
    key: ObjectKey,
    part: Part,
}

#[derive(Serialize, Deserialize)]
enum Part {
    /// It is left out of the manifest.
    Whole,
    /// They keep their live values. The live object is JSON, which takes a tenth of the memory.
    Fields { pointers: Vec<String>, live: String },
}

impl Ceded {
    pub(super) fn whole(key: &ObjectKey) -> Self {
        Self { key: key.clone(), part: Part::Whole }
    }
}

pub(super) async fn survey(site: &Site, objects: &[Listed], rules: &[Ignore]) -> Result<Vec<Ceded>, Error> {
    let is_restricted = site.cluster.credentials().restricted_namespace().is_some();
    let held = AtomicUsize::new(0);
    let look = async |Listed { key, object }: &Listed| {
        let Some(live) = site.cluster.get(key).await? else { return Ok(None) };
        let mut pointers = tracker::ceded(site, key, object, &live, rules).await?;
        pointers.retain(|pointer| object.pointer(pointer) != live.pointer(pointer));
        if pointers.is_empty() {
            return Ok(None);
        }
        let live = live.to_string();
        if is_restricted && held.fetch_add(live.len(), Relaxed) + live.len() > TENANTS_LIVE_BYTES {
            let limit = format!("{} MiB of live objects whose fields others set", TENANTS_LIVE_BYTES >> 20);
            return Err(Error::from(helm::Error::OverLimit(limit)));
        }
        Ok(Some(Ceded { key: key.clone(), part: Part::Fields { pointers, live } }))
    };
    let candidates = objects.iter().filter(|listed| drift::may_be_ceded(&listed.key, &listed.object, rules));
    Ok(in_parallel(candidates.map(look).collect()).await?.into_iter().flatten().collect())
}

/// Writes the plugin below `plugins`.
pub(super) fn install(ceded: &[Ceded], plugins: &Path) -> files::Result<()> {
    let folder = plugins.join(POST_RENDER);
    let program = process::own_program();
    let plugin = json!({
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": POST_RENDER,
        "version": "1.0.0",
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": program, "args": [POST_RENDER, folder.join("ceded.json")]}]},
    });
    files::write(&folder.join("plugin.yaml"), plugin.to_string())?;
    files::write(&folder.join("ceded.json"), json!(ceded).to_string())
}

pub fn rewrite(manifest: &str, ceded: &[Ceded]) -> Result<String, yaml::Error> {
    let rewrite_one = |mut object: Value| {
        let named = ObjectKey::of(&object);
        // A manifest may leave its namespace to Helm.
        let is_it = |Ceded { key, .. }: &&Ceded| {
            (key.group_kind(), &key.name) == (named.group_kind(), &named.name)
                && named.namespace.as_ref().zip(key.namespace.as_ref()).is_none_or(|(a, b)| a == b)
        };
        for one in ceded.iter().filter(is_it) {
            match &one.part {
                Part::Whole if hooks::is_hook(&object) => {}
                Part::Whole => return String::new(),
                Part::Fields { pointers, live } => {
                    drift::defer(&mut object, &serde_json::from_str(live).unwrap_or_default(), pointers)
                }
            }
        }
        format!("---\n{}", yaml::write(&object))
    };
    let rewritten: String =
        yaml::documents_within(manifest, ANY_SIZE)?.into_iter().map(rewrite_one).collect();
    // Helm refuses an empty output.
    Ok(if rewritten.is_empty() { "---\n".into() } else { rewritten })
}
