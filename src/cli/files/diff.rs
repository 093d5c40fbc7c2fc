//! `moorage diff` and `moorage apply --dry-run`. Both compare the files with the appliance's objects, through its
//! Kubernetes API. `diff` then sends the changed objects to the daemon, one namespace at a time, to learn what
//! they would change on the clusters.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;

use super::{Contents, markdown, report::Report};
use crate::{
    api::{Addon, LOCAL, OwnerKind, SyncObject},
    cli::session::Session,
    config::Name,
    operations::{
        Scope,
        files::{
            objects::{self, AppliedBy, ObjectDiff},
            owners::{ChangedObjects, OwnerDiff, RELEVANT_KINDS},
        },
    },
    server::api::CallerInfo,
    text::count,
};

const MAX_CONCURRENT_NAMESPACES: usize = 2;

/// The result of a diff that found changes and no error. It is not printed, and only sets the exit code.
#[derive(Debug, thiserror::Error)]
#[error("there are changes")]
pub(in crate::cli) struct HasChanges;

impl HasChanges {
    pub const EXIT_CODE: u8 = 3;
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Style {
    Table,
    Json,
    Markdown,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Diff {
    /// A file, a directory (read recursively), or - for standard input. A directory with a kustomization is
    /// built with kustomize
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Treat the files as the whole source of this Sync, which must deliver to the appliance, and also show the
    /// objects that have left it
    #[arg(long, value_name = "NAME")]
    sync: Option<Name>,
    /// The output format. `markdown` fits in a comment on a pull request
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Style,
}

impl Diff {
    pub async fn run(self, session: &Session) -> Result<()> {
        let report = self.compare(session).await;
        match (self.output, &report) {
            (Style::Table, Ok(report)) => report.print(),
            (Style::Json, Ok(report)) => say!("{:#}", serde_json::json!(report)),
            (Style::Markdown, Ok(report)) => {
                say!("{}", markdown::document(&report.summary(), &report.sections()))
            }
            // A pipeline posts this output, so it must not look like an empty diff.
            (Style::Markdown, Err(error)) => say!("{}", markdown::failure(&format!("{error:#}"))),
            (_, Err(_)) => {}
        }
        let report = report?;
        require_no_errors(&report)?;
        if report.may_have_changes() { Err(HasChanges.into()) } else { Ok(()) }
    }

    async fn compare(&self, session: &Session) -> Result<Report> {
        let files = Contents::read(&self.paths, &session.kubectl).await?.complete()?;
        let mut scope = session.scope.clone();
        let mut sync = None;
        if let Some(name) = &self.sync {
            let found: SyncObject = session.get(name).await?;
            require_only_local(session, &found).await?;
            scope = Scope { namespace: default_namespace_of(&found, &scope), ..scope };
            sync = Some(found);
        }
        let mut objects =
            objects::compare(&scope, &files, AppliedBy::CurrentOwner { of_new: sync.as_ref() }).await?;
        if let Some(sync) = &sync {
            objects.extend(objects::departed(session, sync, &objects).await?);
        }
        let owners = affected_owners(session, &objects).await?;
        Ok(Report { objects, owners })
    }
}

/// Fails if the Sync delivers to a workload cluster, because the files are compared with the appliance.
async fn require_only_local(session: &Session, sync: &SyncObject) -> Result<()> {
    let installations = session.installations(sync).await?;
    match installations.iter().find(|one| one.spec.cluster != LOCAL && !one.is_finished()) {
        Some(one) => bail!(
            "--sync is for a Sync that delivers to the appliance, but {name} delivers to {}\n\
             To preview a branch on its clusters, change `ref` in the Sync's own manifest, and pass that file to -f.",
            one.spec.cluster,
            name = sync.name_any()
        ),
        None => Ok(()),
    }
}

/// Returns the namespace in which the Sync puts the objects that name none.
fn default_namespace_of(sync: &SyncObject, scope: &Scope) -> String {
    let implied = if scope.is_restricted { &scope.namespace } else { "default" };
    sync.spec.delivery_spec.target_namespace.clone().unwrap_or(implied.into())
}

/// Shows what `moorage apply` would change on the appliance. As for any dry run, changes are not a failure.
pub(in crate::cli) async fn dry_run_apply(session: &Session, paths: &[PathBuf]) -> Result<()> {
    let files = Contents::read(paths, &session.kubectl).await?.complete()?;
    let objects = objects::compare(session, &files, AppliedBy::Caller).await?;
    let report = Report { owners: refused_by_changed_rules(session, &objects).await?, objects };
    report.print();
    remark!("Nothing was changed. To see the effect on each cluster too, run `moorage diff -f PATH`.");
    require_no_errors(&report)
}

/// Returns the Addons that the stored Offerings or Tenants refuse, and that would fail with the changed ones too.
async fn refused_by_changed_rules(session: &Session, objects: &[ObjectDiff]) -> Result<Vec<OwnerDiff>> {
    let undecided: Vec<_> = objects.iter().filter(|one| one.depends_on_changed_rules).collect();
    if undecided.is_empty() {
        return Ok(Vec::new());
    }
    let is_undecided = |owner: &OwnerDiff| {
        undecided.iter().any(|ObjectDiff { object, .. }| {
            object.name == owner.name && object.namespace.as_ref() == Some(&owner.namespace)
        })
    };
    let mut owners = affected_owners(session, objects).await?;
    owners.retain(|owner| owner.kind == OwnerKind::Addon && owner.has_error() && is_undecided(owner));
    Ok(owners)
}

fn require_no_errors(report: &Report) -> Result<()> {
    match report.errors() {
        0 => Ok(()),
        errors => bail!("{} would fail, or cannot be compared", count(errors, "object")),
    }
}

async fn affected_owners(session: &Session, objects: &[ObjectDiff]) -> Result<Vec<OwnerDiff>> {
    let is_relevant = |one: &&ObjectDiff| {
        one.proposed.is_some()
            && RELEVANT_KINDS.iter().any(|&(group, kind, _)| one.object.group_kind() == (group, kind))
    };
    let changed: Vec<_> = objects.iter().filter(is_relevant).collect();
    let namespace_of = |ObjectDiff { object, .. }: &ObjectDiff| match object.kind.as_str() {
        "Tenant" => Some(object.name.clone()),
        _ => object.namespace.clone(),
    };
    let mut namespaces: BTreeSet<_> = changed.iter().copied().filter_map(namespace_of).collect();
    let offerings: Vec<_> =
        changed.iter().filter(|one| one.object.kind == "Offering").map(|one| &one.object.name).collect();
    if !offerings.is_empty() {
        let addons = visible_addons(session).await?;
        let users = addons.iter().filter(|addon| offerings.contains(&&addon.spec.offering));
        namespaces.extend(users.filter_map(ResourceExt::namespace));
    }
    let in_namespace = async |namespace: &String| {
        let is_needed = |one: &&&ObjectDiff| namespace_of(one).is_none_or(|own| own == *namespace);
        let objects =
            changed.iter().filter(is_needed).filter_map(|one| one.proposed.as_ref()?.as_object().cloned());
        let request = ChangedObjects { objects: objects.collect() };
        let diffs =
            session.daemon.post::<Vec<OwnerDiff>>(&format!("namespaces/{namespace}/diff"), &request).await;
        diffs.with_context(|| format!("cannot compare the clusters of the namespace {namespace}"))
    };
    stream::iter(&namespaces).map(&in_namespace).buffered(MAX_CONCURRENT_NAMESPACES).try_concat().await
}

/// Returns the Addons of every namespace that the caller may view.
async fn visible_addons(session: &Session) -> Result<Vec<Addon>> {
    match session.api().fetch_all(None, "").await {
        Err(error) if error.code() == Some(403) => {}
        all => return Ok(all?),
    }
    let mut addons = Vec::new();
    for namespace in session.daemon.get::<CallerInfo>("me").await?.namespaces {
        addons.extend(session.api().fetch_all(Some(&namespace), "").await?);
    }
    Ok(addons)
}
