//! `moorage bootstrap`, which creates the Sync that runs the appliance from a Git repository. It prints that
//! Sync's manifest on standard output, for the user to commit, and everything else on standard error.

use anyhow::{Result, bail};
use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{
    session::Session,
    wait::{Wait, WaitState},
};
use crate::{
    api::{FIELD_MANAGER, GitSource, Phase, REFRESH_ANNOTATION, Reported, SecretRef, Source, SyncObject},
    config::Name,
    manifest::yaml,
    operations::{Validate, require_managed},
    plan::ownership::holder::Holder,
};

#[derive(clap::Args)]
pub(super) struct Bootstrap {
    /// The Git repository that has the appliance's Offerings, Tenants, Addons and Syncs, over HTTPS or SSH
    #[arg(long, value_name = "URL")]
    git: String,
    /// The Git branch, tag or commit to use [default: the repository's default branch]
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<String>,
    /// The directory to use within the repository [default: its root]
    #[arg(long)]
    path: Option<String>,
    /// The Secret that has the credentials for the repository
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// The name of the Sync
    #[arg(long, default_value = "appliance")]
    name: Name,
    /// Delete objects that are removed from the repository. Otherwise they stay, and Git no longer holds them
    #[arg(long)]
    prune: bool,
    /// Validate and print the Sync, without changing anything
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    wait: Wait,
}

impl Bootstrap {
    pub async fn run(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let sync = self.sync(session);
        sync.validate(session, None).await?;
        let manifest = manifest(&sync);
        let existing = session.find::<SyncObject>(name).await?;
        // The Sync will apply its own manifest with this same field manager. A field that is later removed
        // from the file therefore has no other owner, and goes away.
        let done = match &existing {
            Some(existing) => {
                require_same(session, existing, &sync).await?;
                "already follows"
            }
            None if self.dry_run => {
                session.api().dry_run_apply(&manifest, FIELD_MANAGER).await?;
                "would follow"
            }
            None => {
                session.api().apply(&manifest, FIELD_MANAGER).await?;
                "now follows"
            }
        };
        say!("{}", yaml::write(&manifest));
        remark!("The Sync {name} {done} {}.", self.git);
        if existing.as_ref().is_none_or(|existing| Holder::of(&existing.metadata).is_none()) {
            remark!("Commit this manifest as {}, so that Git holds the Sync too.", self.suggested_file());
        }
        if self.wait.wait {
            self.wait_for_latest_commit(session).await?;
        } else if !self.dry_run {
            remark!("Follow it with `{}`.", session.command::<SyncObject>("show", name));
        }
        Ok(())
    }

    fn sync(&self, session: &Session) -> SyncObject {
        let source = GitSource {
            url: self.git.clone(),
            reference: self.reference.clone(),
            path: self.path.clone().unwrap_or_default(),
            secret_ref: self.secret.clone().map(|name| SecretRef { name, namespace: None }),
        };
        let mut sync = session.new_sync(&self.name, Source::Git(source));
        sync.spec.prune = self.prune;
        sync
    }

    fn suggested_file(&self) -> String {
        match self.path.as_deref().unwrap_or_default().trim_end_matches('/') {
            "" | "." => format!("{}.yaml", self.name),
            directory => format!("{directory}/{}.yaml", self.name),
        }
    }

    /// Makes the Sync poll now, so that a second run does not report the result of an earlier commit.
    async fn wait_for_latest_commit(&self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let now = Timestamp::now().to_string();
        let refresh = async |sync: &mut SyncObject| {
            sync.annotations_mut().insert(REFRESH_ANNOTATION.into(), now.clone());
            Ok(())
        };
        session.edit(name, refresh).await?;
        let check = async || {
            let sync: SyncObject = session.get(name).await?;
            let is_refreshed =
                sync.status.as_ref().is_some_and(|status| status.refreshed.as_ref() == Some(&now));
            Ok(match is_refreshed {
                true => WaitState::of(&sync, &[Phase::Ready, Phase::Paused]),
                false => WaitState::Pending(None),
            })
        };
        self.wait.until::<SyncObject>(session, name, check).await?;
        remark!("{name} is {}.", session.get::<SyncObject>(name).await?.latest_report().message);
        Ok(())
    }
}

/// Returns the Sync's manifest. It has no defaults, because commands cannot change a field that Git declares,
/// and `management` must stay free for `sync pause`.
fn manifest(sync: &SyncObject) -> Value {
    let mut spec = json!({"source": sync.spec.source});
    if sync.spec.prune {
        spec["prune"] = true.into();
    }
    json!({
        "apiVersion": SyncObject::api_version(&()),
        "kind": SyncObject::kind(&()),
        "metadata": {"name": sync.name_any(), "namespace": sync.namespace()},
        "spec": spec,
    })
}

/// Fails unless the existing Sync does what the flags ask for. It may have gained other settings since.
async fn require_same(session: &Session, existing: &SyncObject, wanted: &SyncObject) -> Result<()> {
    require_managed(session, existing)?;
    let mut updated = existing.clone();
    updated.spec.source = wanted.spec.source.clone();
    updated.spec.prune |= wanted.spec.prune;
    if updated == *existing {
        return Ok(());
    }
    session.require_editable(existing, &updated).await?;
    let name = existing.name_any();
    bail!(
        "the Sync {name} already exists with other settings; change it with `{}`, or pass another --name",
        session.command::<SyncObject>("update", &name)
    )
}
