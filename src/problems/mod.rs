//! Everything that has failed or is waiting, in one list.

pub mod lookout;
pub mod own;
mod references;
pub mod timeline;
mod troubles;

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Phase;

/// One thing that has failed or is waiting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    /// Given only for the objects of add-ons' kinds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub cluster: Option<String>,
    /// The namespace on the appliance whose members may see it. Without one, only owners may.
    pub home: Option<String>,
    pub phase: Phase,
    pub reason: String,
    pub message: String,
    pub next_step: Option<String>,
    pub since: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    /// What only waits for this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<Problem>,
}

impl Problem {
    /// Equal for problems with the same thing.
    pub fn id(&self) -> String {
        let group = self.api_version.as_deref().and_then(|version| Some(version.split_once('/')?.0));
        let [home, cluster, namespace] = [&self.home, &self.cluster, &self.namespace].map(Option::as_deref);
        [home, cluster, group, Some(&self.kind), namespace, Some(&self.name)]
            .map(Option::unwrap_or_default)
            .join("/")
    }

    /// Whether it needs a person, as an ordinary wait does not.
    pub fn is_standing(&self) -> bool {
        !matches!(self.phase, Phase::Pending | Phase::Progressing) || self.kind == own::APPLIANCE
    }
}

/// What it is a problem with.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.kind)?;
        self.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)?;
        self.cluster
            .iter()
            .filter(|_| self.kind != "Cluster")
            .try_for_each(|cluster| write!(f, " on {cluster}"))
    }
}
