//! Handles `/metrics`, which needs no token. Tenants can reach that port too, so the series that name
//! tenants go only to a scrape from this machine, or to one whose token may list Tenants.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    extract::{ConnectInfo, State},
    http::{HeaderMap, header},
    response::IntoResponse,
};

use super::{
    Api,
    caller::{Permission, bearer},
};
use crate::api::Tenant;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// How long to wait for the review of a token. Prometheus gives up on a scrape after 10 seconds by default.
const REVIEW_TIMEOUT: Duration = Duration::from_secs(3);
/// The headers with which a reverse proxy says that a request is somebody else's.
const PROXY_HEADERS: [&str; 4] = ["forwarded", "x-forwarded-for", "x-real-ip", "via"];

pub(in crate::server) async fn scrape(
    State(api): State<Arc<Api>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
) -> impl IntoResponse {
    let with_tenants = match bearer(&headers) {
        Some(token) => may_list_tenants(&api, &token, peer).await,
        None => is_from_this_machine(peer, &headers),
    };
    ([(header::CONTENT_TYPE, OPEN_METRICS)], api.health.metrics_text(with_tenants).await)
}

fn is_from_this_machine(peer: SocketAddr, headers: &HeaderMap) -> bool {
    peer.ip().to_canonical().is_loopback() && !PROXY_HEADERS.iter().any(|name| headers.contains_key(*name))
}

/// A token that cannot be checked only loses the tenants' series. The others matter most while the control
/// plane is down.
async fn may_list_tenants(api: &Api, token: &str, peer: SocketAddr) -> bool {
    let review = async { api.identify(token, peer).await?.1.has(&Permission::to::<Tenant>("list")).await };
    matches!(tokio::time::timeout(REVIEW_TIMEOUT, review).await, Ok(Ok(true)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_a_local_proxy_forwards_is_not_from_this_machine() {
        let is_local = |peer: &str, headers: &HeaderMap| is_from_this_machine(peer.parse().unwrap(), headers);
        let forwarded = HeaderMap::from_iter([(header::FORWARDED, "for=192.0.2.1".parse().unwrap())]);
        assert!(is_local("[::ffff:127.0.0.1]:1", &HeaderMap::new()));
        assert!(!is_local("192.0.2.1:1", &HeaderMap::new()));
        assert!(!is_local("127.0.0.1:1", &forwarded));
    }
}
