//! When upkeep happens: spans of time, and the maintenance window.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{
    Span, SpanRelativeTo, Timestamp,
    civil::{Time, Weekday},
    tz::TimeZone,
};
use serde::{Deserialize, Serialize};

const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// From a second to ten years, written like `90m`, `12h` or `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span =
            text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let allowed = Duration::from_secs(1)..=Duration::from_hours(24 * 3650);
        let span = span.ok().and_then(|span| span.try_into().ok()).filter(|span| allowed.contains(span));
        span.map(Self)
            .ok_or_else(|| format!("`{text}` is not a time from 1s to 3650d; write it like 12h or 7d"))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}s", self.0.as_secs())
    }
}

/// Such as `Sat,Sun 02:00-04:00`, by default in UTC. The days are those on which it opens; without any it is daily.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Window {
    text: String,
    days: Vec<Weekday>,
    opens: Time,
    closes: Time,
}

impl Window {
    pub fn is_open(&self, now: Timestamp) -> bool {
        self.is_open_in(&TimeZone::UTC, now)
    }

    fn opens_on(&self, day: Weekday) -> bool {
        self.days.is_empty() || self.days.contains(&day)
    }

    pub fn next_opening(&self, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
        let days = now.to_zoned(zone.clone()).date().series(Span::new().days(1)).take(8);
        let openings = days.filter(|day| self.opens_on(day.weekday())).map(|day| day.to_datetime(self.opens));
        openings.filter_map(|opening| zone.to_timestamp(opening).ok()).find(|opening| *opening > now)
    }

    pub fn is_open_in(&self, zone: &TimeZone, now: Timestamp) -> bool {
        let now = now.to_zoned(zone.clone());
        let opens_on = |day| self.opens_on(day);
        let (has_opened, has_closed) = (now.time() >= self.opens, now.time() >= self.closes);
        if self.opens < self.closes {
            opens_on(now.weekday()) && has_opened && !has_closed
        } else {
            (opens_on(now.weekday()) && has_opened) || (opens_on(now.weekday().previous()) && !has_closed)
        }
    }
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let day = |name: &str| {
            let offset = DAYS.iter().position(|day| day.eq_ignore_ascii_case(name.trim()))?;
            Weekday::from_monday_zero_offset(offset as i8).ok()
        };
        let read = || {
            let (days, hours) = text.trim().rsplit_once(' ').unwrap_or(("", text.trim()));
            let (opens, closes) = hours.split_once('-')?;
            let days = days.split_terminator(',').map(day).collect::<Option<_>>()?;
            Some(Self { text: text.into(), days, opens: opens.parse().ok()?, closes: closes.parse().ok()? })
        };
        read().ok_or_else(|| format!("`{text}` is not a window; write it like `Sat,Sun 02:00-04:00`"))
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

as_text!(Period);
as_text!(Window);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_open_from_its_start_on_its_days_and_may_span_midnight() {
        // The 3rd is a Saturday.
        for (window, time, expected) in [
            ("02:00-04:00", "05T02:00", true),
            ("02:00-04:00", "05T04:00", false),
            ("sat, Sun 02:00-04:00", "04T03:00", true),
            ("Sat,Sun 02:00-04:00", "05T03:00", false),
            ("Sat 23:00-01:00", "04T00:30", true),
            ("Sat 23:00-01:00", "03T00:30", false),
            ("00:00-00:00", "06T13:00", true),
        ] {
            let now = format!("2026-01-{time}Z").parse().unwrap();
            assert_eq!(window.parse::<Window>().unwrap().is_open(now), expected, "{window} {time}");
        }
        for wrong in ["", "Sat", "Caturday 02:00-04:00", "25:00-26:00"] {
            assert!(wrong.parse::<Window>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_period_is_positive_and_bounded() {
        assert_eq!("7d".parse(), Ok(Period(Duration::from_hours(168))));
        for wrong in ["0s", "-1h", "24", "4000d", "1y"] {
            assert!(wrong.parse::<Period>().is_err(), "{wrong}");
        }
    }
}
