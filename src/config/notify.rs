//! Where announcements go.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

/// One `[[notify]]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NotifySection {
    /// The receiver's address
    #[schemars(with = "String")]
    pub url: WebAddress,
    /// What the requests hold [default: json]
    #[serde(default)]
    pub format: NotifyFormat,
    /// Holds the key that signs each request.
    pub secret_file: Option<PathBuf>,
    /// Everything, if none are given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topics: Vec<Topic>,
}

/// What the kinds of announcement begin with.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Problem,
    Rollout,
    Application,
}

impl NotifySection {
    pub fn wants(&self, kind: &str) -> bool {
        let prefix = |topic: &Topic| match topic {
            Topic::Problem => "problem.",
            Topic::Rollout => "rollout.",
            Topic::Application => "application.",
        };
        self.topics.is_empty() || self.topics.iter().any(|topic| kind.starts_with(prefix(topic)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NotifyFormat {
    #[default]
    Json,
    Slack,
    CloudEvents,
}

/// An HTTP address whose path may be a secret, as a Slack webhook's is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct WebAddress(pub Url);

impl std::str::FromStr for WebAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("write an address that begins with https:// or http://")
    }
}

impl TryFrom<String> for WebAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
