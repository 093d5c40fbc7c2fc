//! The part of `status` that every reconciled kind shares.

use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reason;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Progressing,
    Ready,
    Failed,
    Paused,
    Unmanaged,
}

impl Phase {
    pub const ALL: [Self; 6] =
        [Self::Pending, Self::Progressing, Self::Ready, Self::Failed, Self::Paused, Self::Unmanaged];
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Pending, Progressing, Ready, Failed, Paused or Unmanaged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The generation of the spec that this status is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Why it is in this phase, as one word for programs.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Why it is in this phase, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// What a person can do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
    /// Since when it has been so for this reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// When a wait counts as failed. Moorage keeps watching after that, and recovers by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// Ready, Reconciling and Stalled, as kstatus reads them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl Report {
    pub fn phase(&self) -> Phase {
        self.phase.unwrap_or_default()
    }

    /// The stored text stays as it is, even if it is read here as [`Reason::Unrecognised`].
    pub fn reason(&self) -> Reason {
        Reason::parse(&self.reason).unwrap_or(Reason::Unrecognised)
    }

    /// The next step, unless the message has said it already.
    pub fn advice(&self) -> Option<&str> {
        self.next_step.as_deref().filter(|step| !self.message.contains(step))
    }
}

/// Never stored. Reading an object sets it, to what could not be read.
pub const UNREADABLE_ANNOTATION: &str = "moorage.dev/unreadable";

/// Why a part of the object could not be read. That part is missing or blank, so nothing may be delivered from it.
pub fn unreadable(object: &impl kube::Resource) -> Option<&str> {
    object.meta().annotations.as_ref()?.get(UNREADABLE_ANNOTATION).map(String::as_str)
}

/// A kind whose status has a [`Report`].
pub trait Reported: kube::Resource {
    fn report(&self) -> Option<&Report>;

    /// The report, if it is about the spec as it is now.
    fn current_report(&self) -> Option<&Report> {
        self.report().filter(|report| report.observed_generation == self.meta().generation)
    }

    /// The current report or, while there is none, what keeps its controller from making one.
    fn latest_word(&self) -> Report {
        let (reason, message, next_step) = match (self.current_report(), self.report()) {
            (Some(current), _) => return current.clone(),
            (None, Some(earlier))
                if matches!(earlier.reason(), Reason::Installing | Reason::Upgrading | Reason::Applying) =>
            {
                (
                    Reason::Queued,
                    format!("the latest change waits its turn: Moorage is still {}", earlier.message),
                    earlier.next_step.clone(),
                )
            }
            (None, _) => {
                (Reason::Starting, "starting".into(), Some("If this lasts, see `moorage status`.".into()))
            }
        };
        Report { reason: reason.into(), message, next_step, ..Report::default() }
    }

    fn current_phase(&self) -> Phase {
        self.current_report().map(Report::phase).unwrap_or_default()
    }

    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    /// Whether all that is asked of Moorage is to let go.
    fn is_leaving(&self) -> bool {
        self.is_deleting()
    }
}
