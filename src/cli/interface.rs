//! Exposes the commands and the schemas of their JSON output to the tests in `contracts`. Those tests compare
//! them with the golden files, so that scripts do not break.

use clap::CommandFactory;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{
    Cli,
    addon::by_label::UpgradeReport,
    appliance::{confirm::ConfirmReport, status::Overview},
    catalog::{Linted, OfferingDetails},
    cluster::show::ClusterDetails,
    fleet::VersionSummary,
    lifecycle::{history::HistoryOutput, show::Details},
};
use crate::{
    api::{Addon, Application, ApplicationRevision, Cluster, SyncObject, Tenant},
    appliance::{backup::Contents, doctor::Finding},
    delivery::value_origins::EffectiveValues,
    operations::{catalog::CatalogEntry, diff, files, inspect::AddonLogs, release},
    plan::{channel::view::ChannelView, fleet::FleetEntry, rollout::preview::Preview, tenant::usage::Usage},
    problems::{Problem, timeline::TimelineEntry},
};

pub fn command_line() -> clap::Command {
    Cli::command()
}

/// Returns the schema of what each command prints with `-o json`.
pub fn output_schemas() -> Value {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    macro_rules! shapes {
        ($($command:literal => $type:ty,)+) => { [$(($command.to_owned(), json!(generator.subschema_for::<$type>()))),+] };
    }
    let commands = shapes! {
        "status" => Overview,
        "doctor" => Vec<Finding>,
        "backup" => Contents,
        "confirm" => Vec<ConfirmReport>,
        "catalog" => Vec<CatalogEntry>,
        "catalog NAME" => OfferingDetails,
        "catalog lint" => Vec<Linted>,
        "offering promote" => ChannelView,
        "offering rollback" => ChannelView,
        "offering status" => Vec<ChannelView>,
        "lint" => Vec<files::lint::Linted>,
        "diff" => super::files::Report,
        "addon list" => Vec<Addon>,
        "addon show" => Details<Addon>,
        "addon upgrade --dry-run" => Preview,
        "addon upgrade -l" => Vec<UpgradeReport>,
        "addon values" => EffectiveValues,
        "addon logs" => AddonLogs,
        "addon diff" => Vec<diff::ClusterDiff>,
        "addon history" => HistoryOutput,
        "addon release" => Vec<release::ClusterRelease>,
        "sync list" => Vec<SyncObject>,
        "sync show" => Details<SyncObject>,
        "sync update --dry-run" => Preview,
        "sync diff" => Vec<diff::ClusterDiff>,
        "sync history" => HistoryOutput,
        "sync release" => Vec<release::ClusterRelease>,
        "app list" => Vec<Application>,
        "app show" => Application,
        "app history" => Vec<ApplicationRevision>,
        "cluster list" => Vec<Cluster>,
        "cluster show" => ClusterDetails,
        "fleet" => Vec<FleetEntry>,
        "fleet --summary" => Vec<VersionSummary>,
        "tenant list" => Vec<Tenant>,
        "tenant show" => Tenant,
        "tenant usage" => Vec<Usage>,
        "tenant quota" => Vec<crate::plan::tenant::quota::QuotaUse>,
        "tenant notify list" => Vec<crate::operations::tenants::ReceiverSummary>,
        "problems" => Vec<Problem>,
        "problems --timeline" => Vec<TimelineEntry>,
        "problems --watch" => TimelineEntry,
    };
    let definitions = ("$defs".into(), generator.take_definitions(true).into());
    Value::Object(commands.into_iter().chain([definitions]).collect())
}
