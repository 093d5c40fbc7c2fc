//! `moorage fleet`: prints which version of each add-on runs on which cluster, and what is outdated. The
//! daemon builds and filters the list, with `plan::fleet`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    arguments,
    output::{self, Format},
    session::Session,
};
use crate::{
    api::Phase,
    config::Name,
    plan::{
        addon::resolve,
        fleet::{FleetEntry, OutdatedReason},
        versions,
    },
    text::count,
};

#[derive(clap::Args)]
pub(super) struct Fleet {
    /// Show only what is behind its channel or, if it is pinned, behind stable
    #[arg(long)]
    outdated: bool,
    /// Show only the add-ons of this offering
    #[arg(long, value_name = "NAME")]
    offering: Option<String>,
    /// Show only the clusters that run this version
    #[arg(long)]
    version: Option<String>,
    /// Show only the clusters of this name
    #[arg(long, value_name = "NAME")]
    cluster: Option<Name>,
    /// Show only the add-ons whose labels match, such as team=shop
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = arguments::label_selector)]
    label_selector: Option<String>,
    /// Show every namespace, even if -n is given
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Show one line for each version of each offering, with counts
    #[arg(long)]
    summary: bool,
    #[command(flatten)]
    format: Format,
}

impl Fleet {
    pub async fn run(self, session: &Session, namespace: Option<&str>) -> Result<()> {
        let query = arguments::query([
            ("namespace", namespace.filter(|_| !self.all_namespaces).map(Into::into)),
            ("outdated", self.outdated.then(|| "true".into())),
            ("offering", self.offering.clone()),
            ("version", self.version),
            ("cluster", self.cluster.map(Into::into)),
            ("labelSelector", self.label_selector),
        ]);
        let entries: Vec<FleetEntry> = session.daemon.all(&format!("fleet?{query}")).await?;
        if let Some(offering) = self.offering.as_ref().filter(|_| entries.is_empty()) {
            // A misspelt offering must not look like one of which nothing is outdated.
            resolve::find(&Vec::from_iter(&session.catalog().await?), offering)?;
        }
        if entries.is_empty() && !self.format.is_json() {
            match query.as_str() {
                "" => say!("There are no add-ons. `moorage addon --help` shows how to install one."),
                "outdated=true" => say!("No add-on is outdated."),
                _ => say!("No add-on matches those filters."),
            }
        } else if self.summary {
            self.format.show(&summarise(&entries), |versions| describe_summary(versions));
        } else {
            self.format.show(&entries, |entries| describe(entries));
        }
        Ok(())
    }
}

fn describe(entries: &[FleetEntry]) {
    let row = |one: &FleetEntry| {
        [
            one.offering.clone(),
            format!("{}/{}", one.namespace, one.addon),
            output::text(one.cluster.as_ref()),
            output::text(one.version.as_ref()),
            output::text(one.latest.as_ref()),
            output::text(one.channel.as_ref()),
            one.phase.to_string(),
            output::text(one.outdated.map(explain)),
        ]
    };
    let header = ["OFFERING", "ADD-ON", "CLUSTER", "VERSION", "LATEST", "CHANNEL", "PHASE", "OUTDATED"];
    output::table(header, entries.iter().map(row));
    let notice = |one: &FleetEntry| {
        Some(format!("{}: {}", one.offering, one.deprecated.as_ref()?.notice(one.version.as_ref()?)))
    };
    entries.iter().filter_map(notice).collect::<BTreeSet<_>>().iter().for_each(|notice| say!("{notice}"));
    let addons: BTreeSet<_> = entries.iter().map(|one| (&one.namespace, &one.addon)).collect();
    let installed = entries.iter().filter(|one| one.cluster.is_some()).count();
    let outdated = entries.iter().filter(|one| one.outdated.is_some()).count();
    remark!(
        "{} with {}, of which {outdated} outdated.",
        count(addons.len(), "add-on"),
        count(installed, "installation")
    );
}

fn explain(reason: OutdatedReason) -> &'static str {
    match reason {
        OutdatedReason::Pinned => "pinned",
        OutdatedReason::NotAccepted => "needs --accept",
        OutdatedReason::Paused => "paused",
        OutdatedReason::Failed => "failed",
        OutdatedReason::Pending => "upgrade pending",
    }
}

/// How widely one version of an offering is deployed.
#[derive(Serialize, JsonSchema)]
pub(super) struct VersionSummary {
    offering: String,
    /// The deployed version. It is null for the add-ons that are not deployed yet.
    version: Option<String>,
    namespaces: usize,
    /// The number of add-ons, each counted once for each of its clusters.
    installations: usize,
    ready: usize,
    outdated: usize,
}

/// Counts the entries by offering and version, from the lowest version to the highest.
fn summarise(entries: &[FleetEntry]) -> Vec<VersionSummary> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for one in entries.iter().filter(|one| one.cluster.is_some()) {
        let order = one.version.as_deref().and_then(versions::parse);
        groups.entry((&one.offering, order, &one.version)).or_default().push(one);
    }
    let summaries = groups.into_iter().map(|((offering, _, version), group)| VersionSummary {
        offering: offering.clone(),
        version: version.clone(),
        namespaces: group.iter().map(|one| &one.namespace).collect::<BTreeSet<_>>().len(),
        installations: group.len(),
        ready: group.iter().filter(|one| one.phase == Phase::Ready).count(),
        outdated: group.iter().filter(|one| one.outdated.is_some()).count(),
    });
    summaries.collect()
}

fn describe_summary(versions: &[VersionSummary]) {
    let row = |one: &VersionSummary| {
        [
            one.offering.clone(),
            output::text(one.version.as_ref()),
            one.namespaces.to_string(),
            one.installations.to_string(),
            one.ready.to_string(),
            one.outdated.to_string(),
        ]
    };
    let header = ["OFFERING", "VERSION", "NAMESPACES", "INSTALLATIONS", "READY", "OUTDATED"];
    output::table(header, versions.iter().map(row));
}
