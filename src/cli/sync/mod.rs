//! `moorage sync`: creating, updating and inspecting Syncs, which keep manifests applied to clusters. The
//! subcommands shared with Addons are in `cli::lifecycle`. `source_flags` has the flags that say where the
//! manifests come from.

mod source_flags;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use kube::ResourceExt;

use self::source_flags::SourceFlags;
use super::{
    lifecycle::{
        self, follow, show,
        spec_flags::{ChangeFlags, SpecFlags},
    },
    output::{self, Format},
    review::PlanFlags,
    session::Session,
    wait::{Wait, WaitState},
};
use crate::{
    api::{Cluster, REFRESH_ANNOTATION, Reported, SyncObject, SyncSpec},
    config::Name,
    operations::{AdoptSync, PlanId, Validate, require_managed},
    plan::{self, rollout::placement},
    text::truncated_list,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create a Sync, which keeps manifests or copies of objects applied to clusters
    Create(Create),
    /// List the Syncs
    List(show::List),
    /// Show a Sync's settings, and its status on each cluster
    Show {
        /// The Sync's name
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Show what `sync update` with the same flags would change on each cluster, using the source's latest
    /// revision
    Diff {
        #[command(flatten)]
        update: Update,
        #[command(flatten)]
        format: Format,
    },
    /// Change a Sync's source, values or clusters. With no flags, check the source for a new revision now
    #[command(visible_alias = "refresh")]
    Update {
        #[command(flatten)]
        update: Update,
        /// Proceed only if the plan still has this id, which `diff` or --dry-run printed
        #[arg(long, value_name = "ID")]
        plan: Option<PlanId>,
        /// Validate the change and show the same output as `sync diff`, without changing anything
        #[arg(long, conflicts_with = "plan")]
        dry_run: bool,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        wait: Wait,
    },
    /// Manage a released Sync again, or take over existing objects that its source also defines
    Adopt {
        /// The Sync's name
        name: Name,
        #[command(flatten)]
        adopt: AdoptSync,
        #[command(flatten)]
        review: PlanFlags,
        #[command(flatten)]
        wait: Wait,
    },
    #[command(flatten)]
    Lifecycle(lifecycle::Command),
}

/// The arguments that `create`, `update` and `diff` all take.
#[derive(clap::Args)]
pub(super) struct SyncFlags {
    /// The Sync's name
    name: Name,
    #[command(flatten)]
    source_flags: SourceFlags,
    /// Delete objects that are removed from the source. Otherwise they stay on the cluster, unmanaged
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    prune: Option<bool>,
    /// An offering, or sync/NAME, that must be Ready on a cluster before this Sync is applied there
    #[arg(long, value_name = "NAME")]
    depends_on: Vec<String>,
    #[command(flatten)]
    spec_flags: SpecFlags,
}

#[derive(clap::Args)]
pub(super) struct Create {
    #[command(flatten)]
    flags: SyncFlags,
    /// The namespace for objects that do not specify one [default: default; a copied object keeps its own
    /// namespace]
    #[arg(long, value_name = "NAME")]
    target_namespace: Option<Name>,
    /// Validate the Sync and list the clusters that it selects, without creating it
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    wait: Wait,
}

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Update {
    #[command(flatten)]
    flags: SyncFlags,
    #[command(flatten)]
    change_flags: ChangeFlags,
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Create(create) => create.run(session).await,
            Self::List(list) => {
                list.run(session, ["NAME", "SOURCE", "REVISION", "PHASE", "READY", "AGE", "MESSAGE"], row)
                    .await
            }
            Self::Show { name, format } => show::show(session, &name, format, lines).await,
            Self::Diff { update, format } => update.diff(session, format).await,
            Self::Update { update, dry_run: true, format, .. } => update.dry_run(session, format).await,
            Self::Update { update, plan, wait, .. } => update.run(session, plan, wait).await,
            Self::Adopt { name, adopt, review, wait } => {
                lifecycle::adopt::<SyncObject>(session, &name, &adopt, &review, wait).await
            }
            Self::Lifecycle(command) => command.run::<SyncObject>(session).await,
        }
    }
}

fn row(sync: &SyncObject) -> [String; 7] {
    let status = sync.status.clone().unwrap_or_default();
    let revision = status.fleet_status.versions(status.revision.as_deref().map(plan::sync::short).as_deref());
    let phase = sync.current_phase().to_string();
    [
        String::new(),
        sync.spec.source.describe(),
        revision,
        phase,
        status.fleet_status.ready,
        output::age_of(sync),
        status.report.message,
    ]
}

fn lines(sync: &SyncObject) -> Vec<(&'static str, String)> {
    let status = sync.status.clone().unwrap_or_default();
    let revision = match status.revision {
        Some(revision) if plan::sync::short(&revision) == status.fleet_status.running => revision,
        wanted => status.fleet_status.versions(wanted.as_deref()),
    };
    vec![
        ("Source", sync.spec.source.describe()),
        ("Revision", revision),
        ("Depends on", sync.spec.depends_on.join(", ")),
        (
            "Prunes",
            if sync.spec.prune { "yes" } else { "no; objects removed from the source are released" }.into(),
        ),
    ]
}

impl SyncFlags {
    fn apply_own(&self, spec: &mut SyncSpec) {
        spec.prune = self.prune.unwrap_or(spec.prune);
        if !self.depends_on.is_empty() {
            spec.depends_on = self.depends_on.clone();
        }
    }
}

impl Create {
    async fn run(self, session: &Session) -> Result<()> {
        let flags = &self.flags;
        let name = &*self.flags.name;
        let mut sync = session.new_sync(name, flags.source_flags.source(session, None).await?);
        sync.spec.delivery_spec.target_namespace = self.target_namespace.map(String::from);
        flags.apply_own(&mut sync.spec);
        flags.spec_flags.apply(session, &flags.spec_flags.read_files()?, &mut sync).await?;
        sync.validate(session, None).await?;
        match session.find::<SyncObject>(name).await? {
            None => drop(session.dry_run_if(self.dry_run).api().create(&sync).await?),
            // An identical Sync is not an error, so that a script can be run twice.
            Some(existing) if existing.spec == sync.spec && !existing.is_deleting() => {
                if self.dry_run {
                    say!("The Sync {name} exists as specified already. Nothing was changed.");
                    return Ok(());
                }
            }
            Some(_) => bail!(
                "the Sync {name} already exists; change it with `{}`",
                session.command::<SyncObject>("update", name)
            ),
        }
        if self.dry_run {
            let source = sync.spec.source.describe();
            let clusters = selected_clusters(session, &sync).await?;
            say!("Would sync {name} from {source} to {clusters}. Nothing was changed.");
            return Ok(());
        }
        say!("Syncing {name} from {}.", sync.spec.source.describe());
        follow::<SyncObject>(session, name, self.wait).await
    }
}

/// Returns the names of the clusters that the Sync selects now, for a message.
async fn selected_clusters(session: &Session, sync: &SyncObject) -> Result<String> {
    let enrolled = session.all::<Cluster>().await?;
    let targets = placement::targets(&sync.spec.delivery_spec.clusters, &Vec::from_iter(&enrolled));
    let names = Vec::from_iter(targets.map_err(|mistake| anyhow!(mistake.message))?.clusters);
    Ok(if names.is_empty() { "no cluster yet".into() } else { truncated_list(&names, 10) })
}

impl Update {
    /// Reads the files once, and returns a function that applies the flags to a Sync. The function may be
    /// called again after a write conflict.
    async fn prepare(&self, session: &Session) -> Result<impl AsyncFn(&mut SyncObject) -> Result<()>> {
        let current = session.get::<SyncObject>(&self.flags.name).await?.spec.source;
        let source = self.flags.source_flags.source(session, Some(current)).await?;
        let from_files = self.flags.spec_flags.read_files()?;
        Ok(async move |sync: &mut SyncObject| {
            sync.spec.source = source.clone();
            self.flags.apply_own(&mut sync.spec);
            self.change_flags.apply_removals(sync)?;
            self.flags.spec_flags.apply(session, &from_files, sync).await?;
            self.change_flags.apply_additions(session, sync).await
        })
    }

    async fn run(self, session: &Session, confirmed: Option<PlanId>, wait: Wait) -> Result<()> {
        let name = &*self.flags.name;
        let change = self.prepare(session).await?;
        let now = Timestamp::now().to_string();
        let change = async |sync: &mut SyncObject| {
            require_managed(session, sync)?;
            sync.annotations_mut().insert(REFRESH_ANNOTATION.into(), now.clone());
            let stored = sync.clone();
            change(sync).await?;
            sync.validate(session, Some(&stored)).await?;
            if confirmed.is_some() {
                // The plan includes the source's revision, which only the daemon can look up.
                let (_, plan) = lifecycle::diff::fetch(session, sync).await?;
                plan.context("the daemon is too old to check a plan")?.require(confirmed.as_ref())?;
            }
            Ok(())
        };
        session.edit(name, change).await?;
        if wait.wait {
            let is_refreshed = async || {
                let refreshed =
                    session.get::<SyncObject>(name).await?.status.and_then(|status| status.refreshed);
                Ok(if refreshed.as_ref() == Some(&now) { WaitState::Done } else { WaitState::Pending(None) })
            };
            wait.until::<SyncObject>(session, name, is_refreshed).await?;
        }
        follow::<SyncObject>(session, name, wait).await
    }

    /// Validates the change as `run` does, and then prints its diff.
    async fn dry_run(self, session: &Session, format: Format) -> Result<()> {
        let name = &*self.flags.name;
        let apply_flags = self.prepare(session).await?;
        let change = async |sync: &mut SyncObject| {
            require_managed(session, sync)?;
            let stored = sync.clone();
            apply_flags(sync).await?;
            sync.validate(session, Some(&stored)).await
        };
        session.dry_run_if(true).edit(name, change).await?;
        let mut sync: SyncObject = session.get(name).await?;
        apply_flags(&mut sync).await?;
        lifecycle::diff::run(session, &sync, format).await
    }

    async fn diff(self, session: &Session, format: Format) -> Result<()> {
        let mut sync: SyncObject = session.get(&self.flags.name).await?;
        self.prepare(session).await?(&mut sync).await?;
        lifecycle::diff::run(session, &sync, format).await
    }
}
