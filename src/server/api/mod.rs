//! The HTTP API under `/api/v1`, which the console and the remote CLI call. Each request is authenticated,
//! rate-limited, passed to its route's handler and audited. Handlers call `operations`, or relay the request
//! to Kubernetes with the caller's token.
//!
//! - Routing: `routes` lists every `route::Route`. That one list produces both the router and the `openapi`
//!   document.
//! - Requests: `caller` authenticates and authorises, `limits` and `token_buckets` limit the rate, and `call`
//!   parses the path and query, with `own_parameters`.
//! - Handlers: `objects`, `catalog`, `views`, `files`, `fleet`, `inspect`, `secrets`, `resources`, `overview`,
//!   `appliance`, `audit` and `events`. `tenants` has the routes about tenants, and `metrics` decides what a
//!   scrape may see.
//! - `changes` feeds the event stream and the audit trail.

mod appliance;
mod audit;
mod call;
mod caller;
mod catalog;
mod changes;
mod events;
mod files;
mod fleet;
mod inspect;
mod limits;
pub(super) mod metrics;
mod objects;
mod openapi;
mod overview;
mod own_parameters;
mod resources;
mod route;
mod routes;
mod secrets;
mod tenants;
mod token_buckets;
mod views;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{ConnectInfo, RawPathParams, Request, rejection::RawPathParamsRejection},
    http::{HeaderValue, StatusCode, header, request::Parts},
    middleware,
    response::{IntoResponse, Response},
    routing::{MethodFilter, on},
};
pub use call::MAX_PAGE_SIZE;
pub(super) use caller::bearer;
use futures::FutureExt;
pub use overview::CallerInfo;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use self::{
    audit::AuditEntry,
    call::Call,
    caller::{Caller, Callers},
    limits::{Limits, Permit},
    route::Route,
};
pub use super::failure::Failure;
use super::{body, sessions::Sessions};
use crate::{
    concurrency::blocking, controllers::Context, daemon::DaemonHealth, notify::Announcement, time, work,
};

pub const ROOT: &str = "/api/v1";
/// The response header that carries the ID of the plan that the response describes.
pub const PLAN_HEADER: &str = "moorage-plan";
/// The time limit for a request. It is long because a diff may fetch a chart and render it for many clusters.
pub const DEADLINE: Duration = Duration::from_mins(5);
/// How many events a stream may fall behind before it misses some.
const EVENT_BUFFER: usize = 1024;

/// The state that all API requests share.
pub(super) struct Api {
    health: Arc<DaemonHealth>,
    changes: broadcast::Sender<Announcement>,
    callers: Callers,
    limits: Limits,
    pub sessions: Sessions,
}

impl Api {
    pub fn new(health: Arc<DaemonHealth>) -> Arc<Self> {
        Arc::new(Self {
            health,
            changes: broadcast::Sender::new(EVENT_BUFFER),
            callers: Callers::default(),
            limits: Limits::default(),
            sessions: Sessions::default(),
        })
    }

    /// Returns the user that a token belongs to. The call counts against that user's rate limit.
    pub async fn user_of(&self, token: &str, peer: SocketAddr) -> Result<String, Failure> {
        let (_, caller) = self.identify(token, peer).await?;
        self.limits.admit(&caller)?;
        Ok(caller.user.clone())
    }

    async fn identify(&self, token: &str, peer: SocketAddr) -> Result<(Arc<Context>, Arc<Caller>), Failure> {
        let context =
            self.health.controllers().ok_or_else(|| Failure::not_running(self.health.idle_reason()))?;
        let appliance = &context.delivery.appliance;
        let caller = self.callers.identify(token, peer.ip(), &self.health.connection_info, appliance).await?;
        Ok((context, caller))
    }
}

/// Returns the OpenAPI document.
pub fn description() -> serde_json::Value {
    openapi::document(&routes::all())
}

pub(super) fn router(api: Arc<Api>) -> Router {
    let mut router = Router::new();
    for route in routes::all().into_iter().map(Arc::new) {
        let Ok(method) = MethodFilter::try_from(route.method.clone()) else { continue };
        let api = api.clone();
        let path = route.path.clone();
        let handler = move |ConnectInfo(peer), parameters, request| {
            handle_request(api, route, peer, parameters, request)
        };
        router = router.route(&path, on(method, handler));
    }
    let unknown = |status, what: &str| {
        Failure::new(status, format!("there is no such {what}"))
            .with_next_step(format!("See {ROOT}/openapi.json."))
    };
    router
        .fallback(move || async move { unknown(StatusCode::NOT_FOUND, "route") })
        .method_not_allowed_fallback(move || async move {
            unknown(StatusCode::METHOD_NOT_ALLOWED, "method on this route")
        })
        .layer(middleware::map_response(async |mut response: Response| {
            response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
            response
                .headers_mut()
                .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            response
        }))
}

/// Handles one request: admits it, runs the route's handler within the deadline, and records it in the audit
/// trail.
async fn handle_request(
    api: Arc<Api>,
    route: Arc<Route>,
    peer: SocketAddr,
    parameters: Result<RawPathParams, RawPathParamsRejection>,
    request: Request,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let (call, permit) = admit(&api, &route, peer, parameters, &head).await?;
    let body = body::read(body).await?;
    let respond = async move || {
        let tenant =
            call.namespace.as_deref().filter(|name| call.context.delivery.clusters.is_restricted(name));
        // Account for requests separately from the tenant's reconciles, which keep their memory while they
        // are CPU-throttled.
        let account = tenant.map(|name| format!("{name}/requests"));
        let responding = work::run(account.as_deref(), CancellationToken::new(), route.respond(&call, &body));
        let result = tokio::time::timeout(DEADLINE, responding.map(|result| result?)).await;
        let result = result.unwrap_or_else(|_| {
            Err(Failure::new(
                StatusCode::GATEWAY_TIMEOUT,
                format!("it was not done in {}", time::roughly(DEADLINE)),
            ))
        });
        let response = result.into_response();
        if route.is_audited && !call.options.is_dry_run {
            AuditEntry::of_request(&call, &head, &body, peer.ip(), response.status())
                .await
                .record(api.health.journal())
                .await;
        }
        drop(permit);
        response
    };
    // Use a separate thread, so that an action finishes even if the caller disconnects, and rendering delays
    // no controller.
    let runtime = tokio::runtime::Handle::current();
    tokio::spawn(blocking(move || runtime.block_on(respond()))).await.map_err(|_| Failure::panicked())
}

/// Authenticates the caller, applies its limits, and parses the path and the query.
async fn admit(
    api: &Arc<Api>,
    route: &Route,
    peer: SocketAddr,
    parameters: Result<RawPathParams, RawPathParamsRejection>,
    head: &Parts,
) -> Result<(Call, Option<Permit>), Failure> {
    let token = bearer(&head.headers).or_else(|| api.sessions.token(&head.headers, &head.method));
    let token = token.ok_or_else(Failure::unauthenticated)?;
    let (context, caller) = api.identify(&token, peer).await?;
    let permit = api.limits.admit(&caller)?;
    let parameters = parameters.map_err(|rejection| Failure::invalid(rejection.body_text()))?;
    let call = Call::new(api.clone(), context, caller, &route.parameters, &parameters, &head.uri)?;
    Ok((call, permit))
}
