//! `moorage cluster list` and `show`. They read Clusters through the daemon, which adds when each one last
//! responded.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    api::{CLUSTER_LABEL, Cluster, ClusterStatus, Installation, Reported},
    cli::{
        arguments,
        lifecycle::show::labels_of,
        output::{self, Format},
        session::Session,
    },
    config::Name,
    operations::without_managed_fields,
};

#[derive(clap::Args)]
pub(in crate::cli) struct List {
    /// List across all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// List only the clusters whose labels match, such as env=prod
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = arguments::label_selector)]
    label_selector: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl List {
    pub async fn run(self, session: &Session) -> Result<()> {
        let within =
            if self.all_namespaces { String::new() } else { format!("namespaces/{}/", session.namespace) };
        let query = arguments::query([("labelSelector", self.label_selector.clone())]);
        let clusters: Vec<Cluster> = session.daemon.all(&format!("{within}clusters?{query}")).await?;
        let header = ["NAME", "PHASE", "VERSION", "NODES", "LATENCY", "LAST SEEN", "LABELS", "MESSAGE"];
        self.format
            .show(&clusters, |clusters| output::table(header, clusters.iter().map(|one| self.row(one))));
        Ok(())
    }

    fn row(&self, cluster: &Cluster) -> [String; 8] {
        let status = cluster.status.clone().unwrap_or_default();
        [
            output::name_of(cluster, self.all_namespaces),
            cluster.current_phase().to_string(),
            output::text(status.version.as_ref()),
            output::text(status.nodes),
            latency(&status),
            last_seen(&status),
            labels_of(cluster),
            status.report.message,
        ]
    }
}

fn latency(status: &ClusterStatus) -> String {
    output::text(status.latency_milliseconds.map(|latency| format!("{latency}ms")))
}

fn last_seen(status: &ClusterStatus) -> String {
    output::text(status.last_seen.map(|seen| format!("{} ago", output::age(Some(seen)))))
}

#[derive(clap::Args)]
pub(in crate::cli) struct Show {
    /// The cluster's name
    name: Name,
    #[command(flatten)]
    format: Format,
}

/// A Cluster, with the Installations on it.
#[derive(Serialize, JsonSchema)]
pub(in crate::cli) struct ClusterDetails {
    #[serde(flatten)]
    cluster: Cluster,
    installations: Vec<Installation>,
}

impl Show {
    pub async fn run(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        // Unlike the daemon's response, this error suggests similar names.
        session.get::<Cluster>(name).await?;
        let cluster =
            session.daemon.get(&format!("namespaces/{}/clusters/{name}", session.namespace)).await?;
        let installations = installations_on(session, name).await?;
        self.format.show(&ClusterDetails { cluster, installations }, describe);
        Ok(())
    }
}

pub(super) async fn installations_on(session: &Session, cluster: &str) -> Result<Vec<Installation>> {
    let on_cluster = format!("{CLUSTER_LABEL}={cluster}");
    Ok(without_managed_fields(session.api().fetch_all(Some(&session.namespace), &on_cluster).await?))
}

fn describe(ClusterDetails { cluster, installations }: &ClusterDetails) {
    let report = cluster.latest_report();
    let status = cluster.status.clone().unwrap_or_default();
    let credentials = cluster.spec.secret_ref.as_ref().map(|secret| match status.credentials_expire {
        Some(expiry) => format!("Secret {}, valid until {expiry}", secret.name),
        None => format!("Secret {}", secret.name),
    });
    let checks: Vec<_> = cluster.spec.before.iter().map(|check| check.name.as_str()).collect();
    output::fields([
        ("Cluster", output::name_of(cluster, true)),
        ("Phase", format!("{}: {}", report.phase(), report.message)),
        ("Next", output::text(report.distinct_next_step())),
        ("Labels", labels_of(cluster)),
        ("Server", output::text(status.server.as_ref())),
        ("Kubernetes", output::text(status.version.as_ref())),
        ("Nodes", output::text(status.nodes)),
        ("Last seen", last_seen(&status)),
        ("Latency", latency(&status)),
        ("ID", output::text(status.id.as_ref())),
        ("Credentials", output::text(credentials)),
        ("Checks", checks.join(", ")),
    ]);
    say!("");
    if installations.is_empty() {
        return say!("No add-on or Sync is installed on it.");
    }
    output::table(
        ["KIND", "NAME", "NAMESPACE", "VERSION", "PHASE", "MESSAGE"],
        installations.iter().map(row),
    );
}

fn row(installation: &Installation) -> [String; 6] {
    let spec = &installation.spec;
    let report = installation.latest_report();
    [
        spec.owner.kind.to_string(),
        spec.owner.name.clone(),
        spec.target_namespace.clone(),
        output::text(installation.status.as_ref().and_then(|status| status.version.as_ref())),
        report.phase().to_string(),
        report.message,
    ]
}
