//! The rows of the usage report, as the HTTP API returns them and `moorage tenant usage` prints them, and
//! their CSV forms.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::level::Tally;

/// One tenant's usage in one month.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub tenant: String,
    pub description: String,
    pub month: String,
    pub addon_hours: f64,
    pub cluster_hours: f64,
    /// The highest number of clusters at any one time in the month.
    pub clusters: u64,
    #[serde(flatten)]
    pub service_level: ServiceLevel,
    /// The add-on hours by offering and preset.
    pub offerings: Vec<OfferingUsage>,
}

/// The part of a month's usage that is of one offering with one preset.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfferingUsage {
    /// The offering. It is null for hours that a version of Moorage recorded without their offering.
    pub offering: Option<String>,
    /// The preset. It is null for add-ons that have none.
    pub preset: Option<String>,
    pub addon_hours: f64,
    #[serde(flatten)]
    pub service_level: ServiceLevel,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceLevel {
    /// The available share of the measured add-on hours, from 0 to 1. It is null if none were measured.
    pub availability: Option<f64>,
    /// The add-on hours in which an add-on was available.
    pub available_hours: f64,
    /// The add-on hours in which an add-on was unavailable.
    pub unavailable_hours: f64,
}

impl ServiceLevel {
    pub(super) fn of(seconds: Tally) -> Self {
        Self {
            availability: seconds.availability(),
            available_hours: hours(seconds.available),
            unavailable_hours: hours(seconds.unavailable),
        }
    }

    fn cells(self) -> impl fmt::Display {
        let availability = self.availability.map(|share| share.to_string()).unwrap_or_default();
        format!("{availability},{}", self.unavailable_hours)
    }
}

/// Converts seconds to hours, with four decimal places.
pub(super) fn hours(seconds: u64) -> f64 {
    (seconds as f64 / 0.36).round() / 10_000.0
}

/// Checks that a month is written as the report writes it.
pub fn parse_month(text: &str) -> Result<String, String> {
    let first_day = format!("{text}-01").parse::<jiff::civil::Date>().ok();
    let month = first_day.map(|day| day.strftime("%Y-%m").to_string());
    month.ok_or_else(|| "write the month like 2027-01".into())
}

impl Usage {
    fn leading_cells(&self) -> String {
        format!("{},{},{}", cell(&self.tenant), cell(&self.description), self.month)
    }
}

/// Returns CSV with a line for each tenant and month.
pub fn csv(rows: &[Usage]) -> String {
    let line = |row @ Usage { addon_hours, cluster_hours, clusters, .. }: &Usage| {
        format!(
            "{},{addon_hours},{cluster_hours},{clusters},{}\n",
            row.leading_cells(),
            row.service_level.cells()
        )
    };
    let lines: String = rows.iter().map(line).collect();
    format!(
        "tenant,description,month,addon_hours,cluster_hours,clusters,availability,unavailable_hours\n{lines}"
    )
}

/// Returns CSV with a line for each tenant, month, offering and preset.
pub fn csv_by_offering(rows: &[Usage]) -> String {
    let line = |row: &Usage, part: &OfferingUsage| {
        let [offering, preset] =
            [&part.offering, &part.preset].map(|name| cell(name.as_deref().unwrap_or_default()));
        format!(
            "{},{offering},{preset},{},{}\n",
            row.leading_cells(),
            part.addon_hours,
            part.service_level.cells()
        )
    };
    let lines: String =
        rows.iter().flat_map(|row| row.offerings.iter().map(move |part| line(row, part))).collect();
    format!("tenant,description,month,offering,preset,addon_hours,availability,unavailable_hours\n{lines}")
}

/// Quotes a CSV cell, and escapes formulas. A spreadsheet runs a cell that begins like a formula, and in some
/// locales begins a new cell after a `;`.
fn cell(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let defused = |part: &str| {
        let is_formula = part
            .trim_start_matches(|c: char| c.is_whitespace() || c == '"')
            .starts_with(['=', '+', '-', '@']);
        format!("{}{}", if is_formula { "'" } else { "" }, part.replace('"', "\"\""))
    };
    format!("\"{}\"", text.split(';').map(defused).collect::<Vec<_>>().join(";"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula() {
        for (text, expected) in [
            ("=1+1", r#""'=1+1""#),
            ("\t@SUM(A1)", r#""' @SUM(A1)""#),
            ("a;-1", r#""a;'-1""#),
            ("say \"hi\",\nbye", r#""say ""hi"", bye""#),
        ] {
            assert_eq!(cell(text), expected);
        }
    }

    #[test]
    fn a_month_is_a_year_and_a_month() {
        assert_eq!(parse_month("2027-01").as_deref(), Ok("2027-01"));
        for text in ["", "2027", "2027-1", "2027-13", "2027-01-01"] {
            assert!(parse_month(text).is_err(), "{text}");
        }
    }
}
