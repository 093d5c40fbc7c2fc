//! `tenant usage`: prints the daemon's usage report as a table, CSV or JSON.

use anyhow::Result;

use crate::{
    cli::{output, session::Session},
    config::Name,
    plan::tenant::usage::{OfferingUsage, Usage, csv, csv_by_offering, parse_month},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Report {
    /// Report only this tenant [default: every tenant that you may see]
    name: Option<Name>,
    /// Report only this month, in UTC
    #[arg(long, value_name = "YYYY-MM", value_parser = parse_month)]
    month: Option<String>,
    /// Print a row for each offering and preset. JSON always has them
    #[arg(long)]
    by_offering: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Style,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Style {
    Table,
    Json,
    Csv,
}

impl Report {
    pub(super) async fn run(self, session: &Session) -> Result<()> {
        let path = self.name.map_or("usage".into(), |name| format!("tenants/{name}/usage"));
        let query = self.month.map(|month| format!("?month={month}")).unwrap_or_default();
        let rows: Vec<Usage> = session.daemon.all(&(path + &query)).await?;
        match self.output {
            Style::Json => say!("{:#}", serde_json::json!(rows)),
            Style::Csv if self.by_offering => say!("{}", csv_by_offering(&rows)),
            Style::Csv => say!("{}", csv(&rows)),
            Style::Table if self.by_offering => print_by_offering(&rows),
            Style::Table => print_totals(&rows),
        }
        Ok(())
    }
}

fn print_totals(rows: &[Usage]) {
    let cells = |row: &Usage| {
        [
            row.tenant.clone(),
            row.month.clone(),
            format!("{:.2}", row.addon_hours),
            format!("{:.2}", row.cluster_hours),
            row.clusters.to_string(),
            output::text(row.service_level.availability.map(percent)),
        ]
    };
    let header = ["TENANT", "MONTH", "ADD-ON HOURS", "CLUSTER HOURS", "CLUSTERS", "AVAILABILITY"];
    output::table(header, rows.iter().map(cells));
}

fn print_by_offering(rows: &[Usage]) {
    let cells = |row: &Usage, part: &OfferingUsage| {
        [
            row.tenant.clone(),
            row.month.clone(),
            output::text(part.offering.as_ref()),
            output::text(part.preset.as_ref()),
            format!("{:.2}", part.addon_hours),
            output::text(part.service_level.availability.map(percent)),
        ]
    };
    let header = ["TENANT", "MONTH", "OFFERING", "PRESET", "ADD-ON HOURS", "AVAILABILITY"];
    output::table(header, rows.iter().flat_map(|row| row.offerings.iter().map(move |part| cells(row, part))));
}

/// Formats a share with all six of its decimal places, so that rounding never hides an outage.
fn percent(share: f64) -> String {
    format!("{:.4}%", share * 100.0)
}
