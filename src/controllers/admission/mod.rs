//! The validating admission webhook, which refuses specs that exceed the size limits and enforces tenants'
//! budgets. It listens on loopback, so only an API server on this machine can call it. This file is the HTTPS
//! server, `review` evaluates one request, `addons` judges an Addon against the catalog, `budgets` keeps each
//! tenant's account, and `edits` remembers who changed a spec.

mod addons;
mod budgets;
mod edits;
mod review;

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, HttpBody, to_bytes},
    extract::State,
    http::StatusCode,
    routing::post,
};
use axum_server::{Handle, tls_rustls::RustlsConfig};
use base64::prelude::*;
pub(super) use budgets::Budgets;
pub(super) use edits::Edits;
use serde_json::Value;
use tokio::{sync::Semaphore, time::timeout};
use tracing::error;
use url::Url;

use super::Context;
use crate::{
    clusters::{Connection, Error},
    engine::pki::Issued,
    manifest::Fields,
    plan::tenant::{
        budget::Writer,
        webhook::{self, OTHERS_PATH, TENANTS_PATH},
    },
};

/// The size limit of a request. An AdmissionReview contains the object twice, and each copy can be 3 MiB plus
/// `managedFields` and JSON escapes.
const MAX_REVIEW_BYTES: usize = 16 << 20;
/// The time limit of a request. The API server does not wait any longer.
const DEADLINE: Duration = Duration::from_secs(10);

/// Requests up to this size are handled at once. Larger ones wait for a permit from the semaphores below.
const SMALL_REVIEW_BYTES: u64 = 64 << 10;

static LARGE_FROM_TENANTS: Semaphore = Semaphore::const_new(1);
static LARGE_FROM_OTHERS: Semaphore = Semaphore::const_new(2);

/// The webhook's serving certificate for 127.0.0.1, and the CA certificate that signed it.
pub struct Identity {
    pub issued: Issued,
    pub authority: String,
}

/// The webhook's server, bound to its port but not serving yet.
pub(super) struct Webhook {
    listener: TcpListener,
    tls: RustlsConfig,
    /// The ValidatingWebhookConfiguration that registers the webhook with the API server.
    pub configuration: Value,
}

impl Webhook {
    /// Binds the listener. It uses the port that is already registered if that port is free, so that a
    /// restart does not have to rewrite the configuration.
    pub async fn open(
        appliance: &Connection,
        Identity { issued, authority }: Identity,
    ) -> Result<Self, Error> {
        let registered = appliance.get(&webhook::key()).await?.unwrap_or_default();
        let port =
            Url::parse(registered.text("/webhooks/0/clientConfig/url")).ok().and_then(|url| url.port());
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let open = async {
            let listener = listen(port.unwrap_or(0)).or_else(|_| listen(0))?;
            listener.set_nonblocking(true)?;
            let tls = RustlsConfig::from_pem(issued.certificate.text.into(), issued.key.text.into()).await?;
            // With HTTP/2, a large request that waits for a permit would block all other requests on its
            // connection.
            let mut config = Arc::unwrap_or_clone(tls.get_inner());
            config.alpn_protocols = vec![b"http/1.1".into()];
            let url = format!("https://{}", listener.local_addr()?);
            let configuration = webhook::configuration(&url, &BASE64_STANDARD.encode(authority));
            io::Result::Ok(Self { listener, tls: RustlsConfig::from_config(config.into()), configuration })
        };
        open.await.map_err(|error| Error::Client(error.into()))
    }

    pub async fn serve(self, context: Arc<Context>) {
        let routes = Router::new()
            .route(TENANTS_PATH, post(|context, body| handle_review(context, Writer::Member, body)))
            .route(OTHERS_PATH, post(|context, body| handle_review(context, Writer::Controller, body)))
            .with_state(context);
        let connections = ShutdownOnDrop(Handle::new());
        let serving = async {
            let server = axum_server::from_tcp_rustls(self.listener, self.tls)?.handle(connections.0.clone());
            server.first_request_timeout(DEADLINE).serve(routes.into_make_service()).await
        };
        if let Err(cause) = serving.await {
            error!("the admission webhook has failed, so tenants cannot write: {cause}");
        }
    }
}

/// Closes the open connections when the controllers stop. Otherwise the webhook would keep responding from
/// caches that are no longer updated.
struct ShutdownOnDrop(Handle<std::net::SocketAddr>);

impl Drop for ShutdownOnDrop {
    fn drop(&mut self) {
        self.0.shutdown();
    }
}

/// Handles one AdmissionReview request.
async fn handle_review(
    State(context): State<Arc<Context>>,
    writer: Writer,
    body: Body,
) -> Result<Json<Value>, StatusCode> {
    let responding = async {
        let is_small = body.size_hint().upper().is_some_and(|size| size <= SMALL_REVIEW_BYTES);
        let permits = if writer == Writer::Member { &LARGE_FROM_TENANTS } else { &LARGE_FROM_OTHERS };
        let permit = if is_small { None } else { permits.acquire().await.ok() };
        let body = to_bytes(body, MAX_REVIEW_BYTES).await.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
        let review = review::Review::read(body, writer, context.clone(), permit)
            .await
            .ok_or(StatusCode::BAD_REQUEST)?;
        Ok(Json(review.respond(&context).await))
    };
    timeout(DEADLINE, responding).await.unwrap_or(Err(StatusCode::SERVICE_UNAVAILABLE))
}
