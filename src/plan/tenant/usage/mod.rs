//! Measures what a tenant uses, and how available its add-ons are, month by month.
//!
//! `level` counts what the tenant has at one moment, `record` adds the levels up over time, and `report` has
//! the rows that users see. `appliance::usage` stores one [`UsageRecord`] for each tenant.

mod level;
mod record;
mod report;

pub use level::{Level, Metered};
pub use record::{Customer, UsageRecord, month_of};
pub use report::{OfferingUsage, Usage, csv, csv_by_offering, parse_month};
