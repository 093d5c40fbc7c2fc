//! What is settled for good when an appliance first starts.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    config::{EngineChoice, HostName, Network, Settings},
    support::{files::Stamped, random},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    Upstream,
}

impl From<EngineChoice> for EngineKind {
    fn from(choice: EngineChoice) -> Self {
        match choice {
            EngineChoice::Auto | EngineChoice::Upstream => Self::Upstream,
        }
    }
}

impl fmt::Display for EngineKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Upstream => "upstream",
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// Tells this appliance's marks from another's.
    pub id: String,
    pub engine: EngineKind,
    /// Kept apart from the host name: under a new name the kubelet would register a second Node.
    pub node_name: String,
    pub network: Network,
}

impl Stamped for Identity {
    const FORMAT: u32 = 1;
}

impl Identity {
    pub fn new(settings: &Settings) -> Self {
        let node_name = match rustix::system::uname().nodename().to_string_lossy().parse() {
            // The name is also a label's value, and those end at 63 characters.
            Ok(HostName::Dns(name)) if name.len() <= 63 => name,
            _ => "appliance".into(),
        };
        Self {
            id: hex::encode(random::<6>()),
            engine: settings.engine.into(),
            node_name,
            network: settings.network,
        }
    }
}
