//! `moorage app`: creating, inspecting, retrying and deleting Applications. An Application groups Addons,
//! Syncs and workloads, and runs checks on the group. These commands read and write it through the
//! appliance's Kubernetes API.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::{Value, json};

use super::{
    arguments::{label, selector},
    output::{self, Format},
    session::Session,
    values_file,
    wait::{Wait, WaitState},
};
use crate::{
    api::{Application, ApplicationRevision, ApplicationSpec, Phase, RERUN_ANNOTATION, Reported, Resources},
    config::Name,
    crypto::random,
    manifest::schema::violations,
    operations::{Validate, without_managed_fields},
    text::count,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create an Application, which groups add-ons, Syncs and workloads and runs checks on the group
    Create(Create),
    /// List the Applications
    List {
        /// List across all namespaces
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show an Application's members and checks
    Show {
        /// The Application's name
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// List an Application's revisions, newest first
    History {
        /// The Application's name
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Run an Application's checks and promotion again, as a new revision
    Retry(Action),
    /// Delete an Application. Its members are not changed
    Delete(Action),
}

/// The arguments of `retry` and `delete`.
#[derive(clap::Args)]
pub(super) struct Action {
    /// The Application's name
    name: Name,
    /// Check the request and say what it would do, without changing anything
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    wait: Wait,
}

#[derive(clap::Args)]
pub(super) struct Create {
    /// The Application's name
    name: Name,
    /// Include this add-on from the same namespace. Repeat the flag for more
    #[arg(long = "addon", value_name = "NAME")]
    addons: Vec<Name>,
    /// Include this Sync from the same namespace. Repeat the flag for more
    #[arg(long = "sync", value_name = "NAME")]
    syncs: Vec<Name>,
    /// Include workloads that another tool manages, selected by label, such as deployment:app=web
    #[arg(long = "workload", value_name = "KIND:KEY=VALUE,...", value_parser = workloads)]
    workloads: Vec<Resources>,
    /// The cluster that has the workloads and on which the checks run [default: local]
    #[arg(long, value_name = "NAME")]
    cluster: Option<Name>,
    /// The namespace on that cluster for the workloads, and for the checks' Jobs and Services
    #[arg(long, value_name = "NAME")]
    target_namespace: Option<Name>,
    /// A YAML file with more fields of the Application's spec, such as `before`, `after` and `promote`
    #[arg(short = 'f', long, value_name = "FILE")]
    spec: Option<PathBuf>,
    /// Validate the Application and count its members, without creating it
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    wait: Wait,
}

fn workloads(text: &str) -> Result<Resources, String> {
    let (kind, labels) = text.split_once(':').unwrap_or_default();
    let kind =
        ["Deployment", "StatefulSet", "DaemonSet"].into_iter().find(|known| known.eq_ignore_ascii_case(kind));
    let kind = kind
        .ok_or("write deployment, statefulset or daemonset, then `:` and labels; other kinds go in --spec")?;
    let labels = labels.split(',').map(label).collect::<Result<_, _>>()?;
    Ok(Resources {
        api_version: "apps/v1".into(),
        kind: kind.into(),
        namespace: None,
        name: None,
        selector: Some(selector(labels)),
        field_selector: None,
    })
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Create(create) => create.run(session).await?,
            Self::List { all_namespaces, format } => {
                let namespace = Some(session.namespace.as_str()).filter(|_| !all_namespaces);
                format.show(&without_managed_fields(session.api().fetch_all(namespace, "").await?), |all| {
                    list(all, all_namespaces)
                });
            }
            Self::Show { name, format } => {
                let mut application: Application = session.get(&name).await?;
                application.metadata.managed_fields = None;
                format.show(&application, show);
            }
            Self::History { name, format } => {
                let status = session.get::<Application>(&name).await?.status.unwrap_or_default();
                format.show(&status.revision.into_iter().chain(status.history).collect::<Vec<_>>(), |all| {
                    history(all)
                });
            }
            Self::Retry(action) => action.retry(session).await?,
            Self::Delete(action) => action.delete(session).await?,
        }
        Ok(())
    }
}

impl Action {
    async fn retry(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let last = revision_number(&session.get(name).await?);
        let rerun = async |application: &mut Application| {
            application.annotations_mut().insert(RERUN_ANNOTATION.into(), hex::encode(random::<8>()));
            Ok(())
        };
        session.dry_run_if(self.dry_run).edit(name, rerun).await?;
        if self.dry_run {
            say!("Would run the checks and the promotion of {name} again. Nothing was changed.");
            return Ok(());
        }
        say!("Checking {name} again.");
        follow(session, name, last, self.wait).await
    }

    async fn delete(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let application = session.get::<Application>(name).await?;
        session.require_not_held(&application).await?;
        session.dry_run_if(self.dry_run).api().remove(&application).await?;
        if self.dry_run {
            say!("Would delete {name}, and leave its members as they are. Nothing was changed.");
            return Ok(());
        }
        if self.wait.wait {
            let is_gone = async || {
                let found = session.find::<Application>(name).await?;
                Ok(found.map_or(WaitState::Done, |_| WaitState::Pending(None)))
            };
            self.wait.until::<Application>(session, name, is_gone).await?;
        }
        say!("Deleted {name}. Its members were not changed.");
        Ok(())
    }
}

impl Create {
    async fn run(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let mut spec = self.spec.as_deref().map(read_spec).transpose()?.unwrap_or_default();
        spec.addons.extend(self.addons.iter().map(Name::to_string));
        spec.syncs.extend(self.syncs.iter().map(Name::to_string));
        spec.workloads.extend(self.workloads);
        spec.cluster = self.cluster.as_ref().map(Name::to_string).or(spec.cluster);
        spec.target_namespace = self.target_namespace.as_ref().map(Name::to_string).or(spec.target_namespace);
        if session.find::<Application>(name).await?.is_some() {
            bail!("the Application {name} already exists; change it with `moorage apply`");
        }
        let mut application = Application::new(name, spec);
        application.metadata.namespace = Some(session.namespace.clone());
        application.validate(session, None).await?;
        session.dry_run_if(self.dry_run).api().create(&application).await?;
        if self.dry_run {
            let spec = &application.spec;
            say!(
                "Would create {name} on {}, with {}, {} and {}. Nothing was changed.",
                spec.cluster(),
                count(spec.addons.len(), "add-on"),
                count(spec.syncs.len(), "Sync"),
                count(spec.workloads.len(), "workload selector")
            );
            return Ok(());
        }
        say!("Created {name}.");
        follow(session, name, None, self.wait).await
    }
}

/// Reads the `--spec` file. Unknown fields are refused, because a misspelt `after` would otherwise mean no
/// checks.
fn read_spec(path: &Path) -> Result<ApplicationSpec> {
    let in_file = || path.display().to_string();
    let written = Value::Object(values_file::read(path, "the fields below `spec`")?);
    let schema = json!(Application::crd());
    let schema = &schema["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    if let Some(violation) = violations(schema, &written).first() {
        bail!("{}: {violation}", in_file());
    }
    serde_json::from_value(written).with_context(in_file)
}

fn revision_number(application: &Application) -> Option<i64> {
    Some(application.status.as_ref()?.revision.as_ref()?.number)
}

/// With `--wait`, waits until the Application is Ready or Paused. A status that still describes the revision
/// `last` is ignored, because it is from before the retry.
async fn follow(session: &Session, name: &str, last: Option<i64>, wait: Wait) -> Result<()> {
    if !wait.wait {
        say!("Follow it with `moorage app show {name}{}`.", session.namespace_flag());
        return Ok(());
    }
    let check = async || {
        let application = session.get(name).await?;
        let is_old = last.is_some() && revision_number(&application) == last;
        Ok(if is_old {
            WaitState::Pending(None)
        } else {
            WaitState::of(&application, &[Phase::Ready, Phase::Paused])
        })
    };
    wait.until::<Application>(session, name, check).await?;
    say!("{name}: {}.", session.get::<Application>(name).await?.latest_report().message);
    Ok(())
}

fn list(applications: &[Application], with_namespaces: bool) {
    if applications.is_empty() {
        return say!("There are no Applications here. `moorage app --help` shows how to create one.");
    }
    let row = |one: &Application| {
        let report = one.latest_report();
        [
            output::name_of(one, with_namespaces),
            output::text(revision_number(one)),
            report.phase().to_string(),
            output::text(one.status.as_ref().map(|status| &status.ready)),
            output::age_of(one),
            report.message,
        ]
    };
    output::table(["NAME", "REVISION", "PHASE", "READY", "AGE", "MESSAGE"], applications.iter().map(row));
}

fn show(application: &Application) {
    let report = application.latest_report();
    let status = application.status.clone().unwrap_or_default();
    output::fields([
        ("Application", output::name_of(application, true)),
        ("Phase", format!("{}: {}", report.phase(), report.message)),
        ("Next", output::text(report.distinct_next_step())),
        ("Cluster", application.spec.cluster().into()),
        (
            "Revision",
            output::text(status.revision.as_ref().map(|one| format!("{} ({:?})", one.number, one.result))),
        ),
        ("Trace", output::text(status.revision.map(|one| one.trace_id))),
    ]);
    if !status.members.is_empty() {
        say!("");
        let rows = status.members.into_iter().map(|one| {
            let version = match &one.running {
                Some(running) => format!("{running} (wanted: {})", one.version),
                None => one.version.clone(),
            };
            [one.to_string(), version, one.phase.to_string(), one.message]
        });
        output::table(["MEMBER", "VERSION", "PHASE", "MESSAGE"], rows);
    }
    if !status.checks.is_empty() {
        say!("");
        let rows = status
            .checks
            .into_iter()
            .map(|one| [one.name, format!("{:?}", one.moment), format!("{:?}", one.state), one.detail]);
        output::table(["CHECK", "WHEN", "STATE", "DETAIL"], rows);
    }
}

fn history(revisions: &[ApplicationRevision]) {
    let row = |one: &ApplicationRevision| {
        [
            one.number.to_string(),
            output::age(Some(one.began)),
            format!("{:?}", one.result),
            one.version.clone(),
            one.message.clone(),
        ]
    };
    output::table(["REVISION", "AGO", "RESULT", "VERSIONS", "MESSAGE"], revisions.iter().map(row));
}
