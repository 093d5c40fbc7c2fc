//! The pods' network: one bridge, a route for Services, and the kernel settings that go with them.

use std::fs;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{Places, firewall, tools};
use crate::{
    config::Network,
    engine::{Error, Identity},
    manifest::Fields,
    support::files::Doing,
};

pub(super) const BRIDGE: &str = "moorage0";
pub(super) const SYSCTLS: [&str; 2] =
    ["/proc/sys/net/ipv4/ip_forward", "/proc/sys/net/bridge/bridge-nf-call-iptables"];

/// The bridge's hardware address is made from the appliance's id, and so says whose bridge it is.
fn hardware_address(identity: &Identity) -> String {
    let pairs = (1..6).map(|pair| identity.id.get(pair * 2..pair * 2 + 2).unwrap_or("00"));
    std::iter::once("02").chain(pairs).collect::<Vec<_>>().join(":")
}

#[derive(PartialEq)]
enum Bridge {
    Absent,
    Ours,
    Foreign,
}

async fn bridge(identity: &Identity) -> Result<Bridge, Error> {
    let links: Value =
        serde_json::from_str(&tools::run("ip", &["-json", "link", "show"]).await?).unwrap_or_default();
    Ok(match links.items("").iter().find(|link| link["ifname"] == BRIDGE) {
        None => Bridge::Absent,
        Some(link) if link["address"] == hardware_address(identity) => Bridge::Ours,
        Some(_) => Bridge::Foreign,
    })
}

pub(super) async fn is_foreign(identity: &Identity) -> Result<bool, Error> {
    Ok(bridge(identity).await? == Bridge::Foreign)
}

pub(super) async fn check_free(identity: &Identity) -> Result<(), Error> {
    if is_foreign(identity).await? {
        return Err(Error::Host(format!(
            "it is already another appliance's node. Run `moorage reset` with that one's --data-dir or, if that \
             folder is gone, `ip link delete {BRIDGE}`"
        )));
    }
    let routes: Value =
        serde_json::from_str(&tools::run("ip", &["-json", "-4", "route", "show"]).await?).unwrap_or_default();
    overlap(identity.network, routes.items("")).map_or(Ok(()), |problem| Err(Error::Host(problem)))
}

/// A route of the host's that the node's own would hide. A wider one, such as a VPC's, loses only a part.
fn overlap(network: Network, routes: &[Value]) -> Option<String> {
    routes.iter().filter(|route| route["dev"] != BRIDGE).find_map(|route| {
        let text = route.text("/dst");
        let taken = text.parse::<Ipv4Net>().or_else(|_| format!("{text}/32").parse()).ok()?;
        let ranges = [(network.pods, "--pod-cidr"), (network.services, "--service-cidr")];
        let (range, flag) = ranges.into_iter().find(|(range, _)| range.contains(&taken))?;
        Some(format!(
            "it reaches {text} through {}, which {range} would cut off; choose another range with {flag}",
            route.text("/dev")
        ))
    })
}

pub(super) async fn set_up(identity: &Identity, api_port: u16) -> Result<(), Error> {
    let network = identity.network;
    if bridge(identity).await? == Bridge::Absent {
        tools::run("ip", &["link", "add", BRIDGE, "address", &hardware_address(identity), "type", "bridge"])
            .await?;
    }
    let gateway = format!("{}/{}", network.gateway(), network.pods.prefix_len());
    tools::run("ip", &["address", "replace", &gateway, "dev", BRIDGE]).await?;
    tools::run("ip", &["link", "set", BRIDGE, "up"]).await?;
    // Without some route to Services, the API server could not call a webhook on a host with no default route.
    tools::run("ip", &["route", "replace", &network.services.to_string(), "dev", BRIDGE]).await?;

    for path in SYSCTLS.map(std::path::Path::new) {
        fs::write(path, "1").doing("set", path)?;
    }
    firewall::open(network, api_port).await
}

/// Deleting the bridge takes its address and routes along.
pub(super) async fn take_down(identity: &Identity) -> Result<(), Error> {
    if bridge(identity).await? == Bridge::Ours {
        tools::run("ip", &["link", "delete", BRIDGE]).await?;
    }
    Ok(())
}

pub(super) fn cni_config(network: Network, places: &Places) -> Value {
    json!({
        "cniVersion": "1.0.0",
        "name": "moorage",
        "plugins": [
            {
                "type": "bridge",
                "bridge": BRIDGE,
                "hairpinMode": true,
                "ipam": {
                    "type": "host-local",
                    "ranges": [[{"subnet": network.pods, "gateway": network.gateway()}]],
                    "routes": [{"dst": "0.0.0.0/0", "gw": network.gateway()}],
                    "dataDir": places.run.join("addresses"),
                },
            },
            {"type": "portmap", "capabilities": {"portMappings": true}},
        ],
    })
}
