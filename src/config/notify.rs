//! The `[[notify]]` tables of the settings file, each of which configures one webhook receiver.
//! `crate::notify` formats and sends the notifications.

use std::path::PathBuf;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

/// One `[[notify]]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NotifySection {
    /// The URL to which Moorage posts notifications
    #[schemars(with = "String")]
    pub url: WebAddress,
    /// The format of the request body [default: json]
    #[serde(default)]
    pub format: NotifyFormat,
    /// A file with the key that Moorage signs each request with [default: requests are not signed]
    pub secret_file: Option<PathBuf>,
    /// The topics that this receiver is notified about [default: all topics]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topics: Vec<Topic>,
}

/// A group of notifications. The type of each notification begins with its topic.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Problem,
    Rollout,
    Application,
}

impl Topic {
    /// Returns whether notifications of this type, such as `rollout.state`, belong to the topic.
    pub fn includes(self, kind: &str) -> bool {
        kind.starts_with(match self {
            Self::Problem => "problem.",
            Self::Rollout => "rollout.",
            Self::Application => "application.",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum NotifyFormat {
    #[default]
    Json,
    Slack,
    CloudEvents,
}

/// An HTTP or HTTPS address. Its path may be a secret, as in a Slack webhook, so do not log it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
