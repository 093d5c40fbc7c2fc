//! Which addresses a restricted namespace may point the appliance at.

use std::{net::IpAddr, time::Duration};

use url::Url;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

fn literal(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

pub(super) fn is_loopback(host: &str) -> bool {
    host == "localhost" || literal(host).is_some_and(|address| address.is_loopback())
}

/// Addresses that answer the appliance because of where it stands: itself, and its cloud's metadata service.
fn is_privileged(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_loopback() || address.is_link_local() || address.octets()[0] == 0,
        IpAddr::V6(address) => {
            address.is_loopback() || address.is_unicast_link_local() || address.is_unspecified()
        }
    }
}

/// The privileged address that a URL leads to, if any. A name that does not resolve leads nowhere.
pub async fn privileged_address(url: &str) -> Option<IpAddr> {
    let url = Url::parse(url).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    let addresses =
        tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((host, 0))).await.ok()?.ok()?;
    addresses.map(|address| address.ip()).find(|address| is_privileged(*address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_link_local_are_privileged_in_every_spelling() {
        for address in
            ["127.0.0.1", "127.9.9.9", "0.0.0.0", "169.254.0.1", "::1", "::", "fe80::1", "::ffff:127.0.0.1"]
        {
            assert!(is_privileged(address.parse().unwrap()), "{address}");
        }
        for address in ["10.0.0.1", "192.0.2.1", "2001:db8::1"] {
            assert!(!is_privileged(address.parse().unwrap()), "{address}");
        }
    }
}
