//! The stored usage of one tenant. Each change of level adds the time at the previous level to the totals of
//! its months, so a record is written only when something changes.

use std::{collections::BTreeMap, mem};

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{
    level::{ByOffering, Level, Tally},
    report::{OfferingUsage, ServiceLevel, Usage, hours},
};
use crate::{os::files::VersionedJson, time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageRecord {
    #[serde(flatten)]
    current: Account,
    /// The level since `since`. The time at this level is not in the totals yet.
    level: Level,
    since: Timestamp,
    /// The accounts of deleted Tenants that had the same name, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<Account>,
}

impl VersionedJson for UsageRecord {
    const FORMAT: u32 = 2;
}

/// The totals of one Tenant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Account {
    /// The Tenant's original UID. It is empty in a record of format 1, which several Tenants may have shared.
    #[serde(default)]
    uid: String,
    description: String,
    /// The totals by `YYYY-MM`, in UTC.
    months: BTreeMap<String, Month>,
}

/// Tells a Tenant from earlier ones of the same name.
#[derive(Clone, Copy)]
pub struct Customer<'a> {
    pub uid: &'a str,
    pub created: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Month {
    addon_seconds: u64,
    cluster_seconds: u64,
    most_clusters: u64,
    /// The add-on seconds by offering. Time that was recorded in format 1 is only in `addon_seconds`.
    #[serde(default)]
    offerings: ByOffering,
}

/// Returns the month that a time is in, as `YYYY-MM` in UTC.
pub fn month_of(time: Timestamp) -> String {
    time.strftime("%Y-%m").to_string()
}

impl Month {
    fn add(&mut self, level: &Level, seconds: u64) {
        self.addon_seconds += seconds * level.addons;
        self.cluster_seconds += seconds * level.clusters;
        self.most_clusters = self.most_clusters.max(level.clusters);
        for (offering, preset, tally) in level.offerings.iter() {
            self.offerings.entry(offering, preset).add(tally, seconds);
        }
    }

    /// Returns the lines of the report. Time of no known offering gets a line too, so that the lines always
    /// add up to the month's total.
    fn lines(&self) -> Vec<OfferingUsage> {
        let unknown = self.addon_seconds.saturating_sub(self.offerings.sum().total);
        let unknown = (unknown > 0).then_some(("", "", Tally { total: unknown, ..Tally::default() }));
        let named = |name: &str| (!name.is_empty()).then(|| name.into());
        let line = |(offering, preset, seconds): (&str, &str, Tally)| OfferingUsage {
            offering: named(offering),
            preset: named(preset),
            addon_hours: hours(seconds.total),
            service_level: ServiceLevel::of(seconds),
        };
        self.offerings.iter().chain(unknown).map(line).collect()
    }
}

impl Account {
    fn rows(&self, tenant: &str) -> impl Iterator<Item = Usage> {
        self.months.iter().map(|(name, month)| Usage {
            tenant: tenant.into(),
            description: self.description.clone(),
            month: name.clone(),
            addon_hours: hours(month.addon_seconds),
            cluster_hours: hours(month.cluster_seconds),
            clusters: month.most_clusters,
            service_level: ServiceLevel::of(month.offerings.sum()),
            offerings: month.lines(),
        })
    }
}

impl UsageRecord {
    pub fn level(&self) -> &Level {
        &self.level
    }

    /// Brings the record up to date for this Tenant. Returns whether it has changed and must be stored.
    pub fn update(
        &mut self,
        description: &str,
        customer: Customer<'_>,
        level: Level,
        now: Timestamp,
    ) -> bool {
        let has_new_account = self.open_account(customer);
        if !has_new_account && self.level == level && self.current.description == description {
            return false;
        }
        self.current.description = description.into();
        self.advance(level, now);
        true
    }

    /// Makes the current account this Tenant's, and sets aside the totals of earlier Tenants. Returns whether
    /// there were any totals without its UID.
    fn open_account(&mut self, Customer { uid, created }: Customer<'_>) -> bool {
        if self.current.uid == uid {
            return false;
        }
        // The earlier Tenant may have vanished without its level being set to zero.
        if !self.current.uid.is_empty() {
            self.advance(Level::default(), created);
        }
        let mut before = mem::take(&mut self.current);
        let had_totals = !before.months.is_empty();
        self.current.uid = uid.into();
        let has_ended = self.level == Level::default() && self.since < created;
        if before.uid.is_empty() && !has_ended {
            self.current.months = before.months.split_off(&month_of(created));
            self.current.description.clone_from(&before.description);
        }
        self.earlier.extend(Some(before).filter(|account| !account.months.is_empty()));
        had_totals
    }

    /// Adds the time up to `now` to the totals, and continues at a new level. No time is counted twice if the
    /// clock is set back.
    fn advance(&mut self, level: Level, now: Timestamp) {
        let months = &mut self.current.months;
        while self.since < now && self.level != Level::default() {
            let day = TimeZone::UTC.to_datetime(self.since).date();
            let next_month =
                day.first_of_month().checked_add(1.month()).and_then(|day| day.to_zoned(TimeZone::UTC));
            let end = next_month.map_or(now, |start| start.timestamp().min(now));
            let seconds = time::between(self.since, end).as_secs();
            months.entry(month_of(self.since)).or_default().add(&self.level, seconds);
            self.since = end;
        }
        self.level = level;
        self.since = self.since.max(now);
        // A level that lasts for less than a second still counts as a peak.
        if self.level != Level::default() {
            months.entry(month_of(self.since)).or_default().add(&self.level, 0);
        }
    }

    /// Returns the usage up to `now` of every Tenant that has had this name.
    pub fn usage(mut self, tenant: &str, now: Timestamp) -> Vec<Usage> {
        self.advance(self.level.clone(), now);
        self.earlier.iter().chain([&self.current]).flat_map(|account| account.rows(tenant)).collect()
    }

    /// Returns the record without the usage of any earlier Tenant.
    pub fn only_of(mut self, customer: Customer<'_>) -> Self {
        self.open_account(customer);
        Self { earlier: Vec::new(), ..self }
    }

    /// Returns the record without the months that have ended, for a caller that keeps it in memory.
    pub fn without_past_months(mut self, now: Timestamp) -> Self {
        self.current.months = self.current.months.split_off(&month_of(now));
        Self { earlier: Vec::new(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::report::{csv, csv_by_offering},
        *,
    };
    use crate::plan::fixtures::from_yaml;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    /// Returns a level with these add-ons, each an offering, a preset and whether it is available.
    fn level(addons: &[(&str, &str, bool)], clusters: u64) -> Level {
        let mut level = Level { addons: addons.len() as u64, clusters, ..Level::default() };
        for &(offering, preset, is_up) in addons {
            let one = Tally { total: 1, available: is_up.into(), unavailable: (!is_up).into() };
            level.offerings.entry(offering, preset).add(one, 1);
        }
        level
    }

    fn lines(csv: String) -> Vec<String> {
        csv.lines().skip(1).map(|line| line.replace('"', "")).collect()
    }

    #[test]
    fn hours_fall_into_their_months_offerings_and_presets() {
        let mut record = UsageRecord::default();
        record.advance(level(&[("db", "ha", true), ("db", "", true)], 3), at("2026-12-31T22:00Z"));
        record.advance(level(&[("db", "ha", false)], 1), at("2027-01-01T00:30Z"));
        record.advance(level(&[("db", "ha", false)], 1), at("2026-12-01T00:00Z"));
        let rows = record.usage("a", at("2027-01-01T01:00Z"));
        assert_eq!(lines(csv(&rows)), ["a,,2026-12,4,6,3,1,0", "a,,2027-01,1.5,2,3,0.666666,0.5"]);
        assert_eq!(
            lines(csv_by_offering(&rows))[2..],
            ["a,,2027-01,db,,0.5,1,0", "a,,2027-01,db,ha,1,0.5,0.5"]
        );
    }

    #[test]
    fn a_record_of_format_1_keeps_every_hour() {
        let stored = r#"{"format": 1, "description": "Acme", "level": {"addons": 2, "clusters": 1},
            "since": "2027-01-01T01:00:00Z", "months": {
              "2026-12": {"addonSeconds": 7200, "clusterSeconds": 3600, "mostClusters": 4},
              "2027-01": {"addonSeconds": 3600, "clusterSeconds": 3600, "mostClusters": 1}}}"#;
        let mut record = UsageRecord::from_json(stored.as_bytes()).unwrap();
        let both = level(&[("db", "", true), ("db", "", true)], 1);
        assert!(record.update(
            "Acme",
            Customer { uid: "a", created: at("2026-12-01T00:00Z") },
            both,
            at("2027-01-01T02:00Z")
        ));

        let record = UsageRecord::from_json(&record.to_json().unwrap()).unwrap();
        let rows = record.usage("a", at("2027-01-01T03:00Z"));
        assert_eq!(lines(csv(&rows)), ["a,Acme,2026-12,2,1,4,,0", "a,Acme,2027-01,5,3,1,1,0"]);
        assert_eq!(
            lines(csv_by_offering(&rows)),
            ["a,Acme,2026-12,,,2,,0", "a,Acme,2027-01,db,,2,1,0", "a,Acme,2027-01,,,3,,0"]
        );
    }

    #[test]
    fn a_later_tenant_of_the_same_name_has_an_account_of_its_own() {
        let first = at("2027-01-01T00:00Z");
        let second = at("2027-01-02T00:00Z");
        let now = at("2027-01-02T02:00Z");
        let old = Customer { uid: "old", created: first };
        let new = Customer { uid: "new", created: second };
        let mut record = UsageRecord::default();
        record.update("Old", old, level(&[], 1), first);
        record.update("Old", old, Level::default(), at("2027-01-01T01:00Z"));
        let moved = Customer { created: second, ..old };
        assert!(!record.update("Old", moved, Level::default(), second));
        assert_eq!(record.clone().only_of(new).usage("a", now), []);

        record.update("New", new, level(&[], 1), second);
        let both = ["a,Old,2027-01,0,1,1,,0", "a,New,2027-01,0,2,1,,0"];
        assert_eq!(lines(csv(&record.clone().usage("a", now))), both);
        assert_eq!(lines(csv(&record.only_of(new).usage("a", now))), both[1..]);
    }

    #[test]
    fn a_later_tenant_is_not_billed_for_one_that_vanished() {
        let [first, second] = ["2027-01-01T00:00Z", "2027-01-02T00:00Z"].map(at);
        let new = Customer { uid: "new", created: second };
        let mut record = UsageRecord::default();
        record.update("Old", Customer { uid: "old", created: first }, level(&[], 3), first);
        record.update("New", new, level(&[], 1), second);
        let rows = record.only_of(new).usage("a", at("2027-01-02T02:00Z"));
        assert_eq!(lines(csv(&rows)), ["a,New,2027-01,0,2,1,,0"]);
    }

    #[test]
    fn a_tenant_sees_no_month_of_format_1_from_before_it_was_created() {
        let month = r#"{"addonSeconds": 3600, "clusterSeconds": 0, "mostClusters": 0}"#;
        let stored = format!(
            r#"{{"format": 1, "description": "", "level": {{"addons": 1, "clusters": 0}},
                "since": "2027-01-05T00:00:00Z", "months": {{"2026-11": {month}, "2027-01": {month}}}}}"#
        );
        let mut record = UsageRecord::from_json(stored.as_bytes()).unwrap();
        let customer = Customer { uid: "new", created: at("2027-01-02T00:00Z") };
        let now = at("2027-01-05T00:00Z");
        assert!(record.update("", customer, record.level().clone(), now));
        let months =
            |record: UsageRecord| Vec::from_iter(record.usage("a", now).into_iter().map(|row| row.month));
        assert_eq!(months(record.clone()), ["2026-11", "2027-01"]);
        assert_eq!(months(record.only_of(customer)), ["2027-01"]);
    }

    #[test]
    fn the_briefest_peak_counts() {
        let mut record = UsageRecord::default();
        let now = Timestamp::UNIX_EPOCH;
        record.advance(from_yaml("{addons: 0, clusters: 2}"), now);
        record.advance(Level::default(), now);
        assert_eq!(record.usage("a", now)[0].clusters, 2);
    }
}
