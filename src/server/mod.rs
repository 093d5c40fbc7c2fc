//! The daemon's HTTPS server, which the daemon starts for each run of the engine. Health, metrics and Git
//! webhooks are open to anyone who can reach it. The API and the console need a Kubernetes token, and
//! `/internal` needs the local CLI's token.
//!
//! `api` is the HTTP API, `console` is the web console, and `sessions` tracks the browsers that are signed
//! in. `body` reads request bodies, `failure` is the error response, and `tls` chooses the certificate.

pub mod api;
mod body;
pub mod console;
mod failure;
mod sessions;
mod tls;

use std::{
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use axum_server::{Handle, tls_rustls::RustlsConfig};

use crate::{crypto::digest::Digest, daemon::DaemonHealth, engine::pki::Issued};

const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

type Shared = State<Arc<DaemonHealth>>;

/// Serves HTTPS on `listener` until the future is dropped or the server fails. `identity` is the appliance's
/// own certificate.
pub async fn serve(listener: TcpListener, identity: Issued, health: Arc<DaemonHealth>) -> anyhow::Result<()> {
    let internal = Router::new()
        .route("/status", get(async |State(health): Shared| Json(health.status().await)))
        .route("/problems", get(async |State(health): Shared| Json(health.problems().await)))
        .route("/history", get(async |State(health): Shared| Json(health.journal().all().await)))
        .route(
            "/requests",
            post(async |State(health): Shared, Json(request)| Json(health.request(request).await)),
        )
        .route_layer(middleware::from_fn_with_state(health.clone(), require_token));
    let api = api::Api::new(health.clone());
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(api::metrics::scrape).with_state(api.clone()))
        .route("/hooks/{namespace}/{name}", post(webhook))
        .nest("/internal", internal)
        .with_state(health.clone())
        .merge(console::router(api.clone()))
        .nest(api::ROOT, api::router(api.clone()))
        .layer(middleware::from_fn(body::drain));
    let certificates = tls::Certificates::new(&identity)?;
    let connections = ShutdownOnDrop(Handle::new());
    listener.set_nonblocking(true)?;
    let server =
        axum_server::from_tcp_rustls(listener, RustlsConfig::from_config(certificates.clone().config()?))?;
    let server = server.handle(connections.0.clone()).first_request_timeout(FIRST_REQUEST_TIMEOUT);
    tokio::select! {
        failure = server.serve(routes.into_make_service_with_connect_info::<SocketAddr>()) => Ok(failure?),
        never = certificates.keep_current(&health) => match never {},
        never = api.watch_changes() => match never {},
    }
}

/// Closes the open connections when dropped. Otherwise a browser would keep using a connection to a run of
/// the engine that has ended.
struct ShutdownOnDrop(Handle<SocketAddr>);

impl Drop for ShutdownOnDrop {
    fn drop(&mut self) {
        self.0.graceful_shutdown(Some(SHUTDOWN_GRACE));
    }
}

async fn readiness(State(health): Shared) -> (StatusCode, String) {
    match health.unready_reason() {
        Some(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause + "\n"),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

/// Handles a Git host's push webhook for a Sync. Every refusal is the same 401, so that callers cannot
/// discover which Syncs exist.
async fn webhook(
    State(health): Shared,
    Path((namespace, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, api::Failure> {
    let body = body::read(body).await?;
    let signature =
        headers.get("x-hub-signature-256").and_then(|value| value.to_str().ok()).unwrap_or_default();
    Ok(match health.controllers() {
        Some(context) if context.handle_git_webhook(&namespace, &name, &body, signature).await.is_some() => {
            StatusCode::ACCEPTED
        }
        Some(_) => StatusCode::UNAUTHORIZED,
        None => StatusCode::SERVICE_UNAVAILABLE,
    })
}

async fn require_token(State(health): Shared, request: Request, next: Next) -> Response {
    // Compare digests, so that the comparison's timing reveals nothing about the token.
    let offered = request.headers().get(header::AUTHORIZATION).map(Digest::of);
    if offered == Some(Digest::of(format!("Bearer {}", health.connection_info.token))) {
        next.run(request).await
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    }
}
