//! Refuses to configure or delete an object that a Sync holds, and names the file to change instead.
//! `plan::ownership::holder` decides which edits those are. [`Scope::edit`] checks every edit, so only a
//! deletion, or a write that takes another path, needs a call of its own.

use anyhow::{Result, bail};
use kube::ResourceExt;
use serde_json::json;

use super::Scope;
use crate::{
    api::{Management, SOURCE_FILE_ANNOTATION, Source, SyncObject},
    clusters::Kind,
    plan::ownership::holder::{self, Holder},
    text::{one_line, truncated_list},
};

impl Scope {
    /// Fails if a Sync holds the object, which may be of any of Moorage's kinds. Call this before deleting it.
    pub async fn require_not_held<K: Kind>(&self, object: &K) -> Result<()> {
        self.refuse_if_held(object, "Remove it from").await
    }

    /// Fails if a Sync holds the object and the edit belongs in the Sync's source. `before` must be as it was
    /// read, with its `managedFields`.
    pub async fn require_editable<K: Kind>(&self, before: &K, after: &K) -> Result<()> {
        if Holder::of(before.meta()).is_none() {
            return Ok(());
        }
        match holder::fields_for_the_source(&json!(before), &json!(after)).as_slice() {
            [] => Ok(()),
            fields => self.refuse_if_held(before, &format!("Change {} in", truncated_list(fields, 3))).await,
        }
    }

    /// Fails if a Sync holds the object. `action` begins the sentence that says what to do in the source.
    pub(super) async fn refuse_if_held<K: Kind>(&self, object: &K, action: &str) -> Result<()> {
        let Some(holder) = Holder::of(object.meta()) else { return Ok(()) };
        let Holder { namespace, name, .. } = &holder;
        let refusal = format!(
            "nothing was changed; the Sync {namespace}/{name} holds the {} {}",
            K::kind(&()),
            object.name_any()
        );
        let file = object.annotations().get(SOURCE_FILE_ANNOTATION).map(|file| one_line(file));
        let its_file = file.as_deref().unwrap_or("its manifest");
        let sync = match self.api().fetch::<SyncObject>(Some(namespace), name).await {
            Err(error) if error.code() == Some(403) => {
                bail!("{refusal}\n{action} {its_file} in that Sync's source, or ask the appliance owner to.")
            }
            fetched => fetched?.filter(|sync| holder.is(sync)),
        };
        let Some(sync) = sync else {
            bail!(
                "{refusal}, from another appliance\n{action} {its_file} in that Sync's source. \
                 If that Sync no longer exists, remove the label moorage.dev/holder with kubectl."
            );
        };
        // A paused Sync reverts nothing, which is the way to act while the source is unavailable.
        if sync.spec.delivery_spec.management == Management::Paused {
            return Ok(());
        }
        let instead = format!("{action} {} instead.", location(&sync.spec.source, file.as_deref()));
        if !can_be_paused(&sync) {
            bail!("{refusal}\n{instead}");
        }
        let pause =
            Self { namespace: namespace.clone(), ..self.clone() }.command::<SyncObject>("pause", name);
        bail!("{refusal}\n{instead} In an emergency, run `{pause}` first.")
    }
}

/// Returns whether a command may pause the Sync, which it may not if a held Sync's manifest sets `management`.
fn can_be_paused(sync: &SyncObject) -> bool {
    let mut paused = sync.clone();
    paused.spec.delivery_spec.management = Management::Paused;
    Holder::of(&sync.metadata).is_none()
        || holder::fields_for_the_source(&json!(sync), &json!(paused)).is_empty()
}

/// Says where in a source an object's manifest is.
fn location(source: &Source, file: Option<&str>) -> String {
    let whole = match source {
        Source::Inline(_) => return "that Sync's inline objects".into(),
        Source::Objects(_) => return "the object that the Sync mirrors".into(),
        Source::Git(git) => {
            git.reference.as_ref().map_or(git.url.clone(), |name| format!("{} (ref {name})", git.url))
        }
        other => other.describe(),
    };
    file.map_or(whole.clone(), |file| format!("{file} of {whole}"))
}
