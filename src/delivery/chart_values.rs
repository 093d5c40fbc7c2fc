//! Reads what a package's chart says about its values, for the catalog and for the checks that run before an
//! Addon is stored. Someone is waiting for those, so the chart is given little time to download.

use std::time::Duration;

use tokio::time::timeout;

use super::Delivery;
use crate::{
    api::{Offering, Package},
    plan::catalog::{
        admission::{self, Refusal, Write},
        chart_values::ChartValues,
    },
    text::chain,
    work,
};

impl Delivery {
    /// Returns the chart's defaults, schema and comments, or why they cannot be read. Manifests have none.
    pub async fn chart_values(&self, package: &Package, deadline: Duration) -> Result<ChartValues, String> {
        if package.chart.is_none() {
            return Ok(ChartValues::default());
        }
        let fetched = timeout(deadline, self.chart(package)).await;
        let chart = fetched.map_err(|_| format!("the chart did not download within {deadline:?}"))?;
        let chart = chart.map_err(|error| chain(&error))?;
        work::compute(move || chart.values()).await.map_err(|error| chain(&error))
    }

    /// Fails if a value that the write changes does not fit the offering or its chart. If the chart cannot be
    /// read, only the offering's schemas apply, and the Installation will report what is wrong with the chart.
    pub async fn check_values(
        &self,
        write: &Write<'_>,
        offering: &Offering,
        deadline: Duration,
    ) -> Result<(), Refusal> {
        let layers = write.changed_values();
        if layers.is_empty() {
            return Ok(());
        }
        let chart = match write.package(offering) {
            Some(package) => self.chart_values(&package, deadline).await.unwrap_or_default(),
            None => ChartValues::default(),
        };
        let offering = offering.clone();
        work::compute(move || admission::check_values(&offering, &chart, &layers)).await
    }
}
