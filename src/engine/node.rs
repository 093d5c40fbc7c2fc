//! Waiting for this machine's Node.

use std::{
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{Error, Ground};
use crate::{
    clusters::Connection,
    config::Program,
    manifest::{Fields, ObjectKey},
};

const TIMEOUT: Duration = Duration::from_mins(5);
const ADDRESS_TIMEOUT: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_millis(200);

pub(super) struct Expected {
    key: ObjectKey,
    address: Option<Ipv4Addr>,
    /// Unknown if the kubelet is the owner's own.
    version: Option<String>,
    log: &'static str,
}

impl Expected {
    pub fn new(ground: Ground<'_>, address: Option<Ipv4Addr>, log: &'static str) -> Self {
        let is_pinned =
            ![Program::K3s, Program::Kubelet].iter().any(|one| ground.settings.binaries.contains_key(one));
        let version = is_pinned.then(|| format!("v1.{}.{}", ground.version.minor, ground.version.patch));
        Self { key: ObjectKey::core("Node", None, &ground.identity.node_name), address, version, log }
    }

    pub async fn wait(&self, api: &Connection) -> Result<(), Error> {
        let began = Instant::now();
        loop {
            // The engine may restart meanwhile, as older releases of k3s do over a Node with an old address.
            let node = api.get(&self.key).await.ok().flatten().unwrap_or_default();
            let Some(lack) = self.lack(&node) else { return Ok(()) };
            // k3s's maintainers advise deleting such a Node. The next start registers it anew.
            let is_stuck = !node.is_null() && !self.has_address(&node) && began.elapsed() > ADDRESS_TIMEOUT;
            if (is_stuck && api.delete(&self.key, None).await.is_ok()) || began.elapsed() > TIMEOUT {
                return Err(Error::Host(format!(
                    "its Node is not ready ({lack}); see logs/{}.log",
                    self.log
                )));
            }
            // A slow start is not hurried by asking often.
            tokio::time::sleep((began.elapsed() / 50).max(POLL)).await;
        }
    }

    fn has_address(&self, node: &Value) -> bool {
        let reported = node.items("/status/addresses");
        self.address.is_none_or(|address| reported.iter().any(|one| one["address"] == address.to_string()))
    }

    /// The status that the last run left says Ready too, but with that run's address and version.
    fn lack(&self, node: &Value) -> Option<String> {
        let running = node.text("/status/nodeInfo/kubeletVersion");
        match node.condition("Ready") {
            None => Some("it never registered".into()),
            Some(ready) if ready["status"] != "True" => Some(ready.text("/message").into()),
            _ if !self.has_address(node) => Some("it keeps an old address; start again".into()),
            _ if self
                .version
                .as_ref()
                .is_some_and(|version| running.split(['+', '-']).next() != Some(version)) =>
            {
                Some(format!("it reports {running}"))
            }
            _ => None,
        }
    }
}
