//! Requests that an API server proxies: HTTP calls to a Service, which `checks` makes, and a pod's log, which
//! `unready_causes` reads. Their responses are not Kubernetes objects, so they have their own limits.

use std::time::Duration;

use axum::body::Bytes;
use http::{HeaderValue, Method};
use serde_json::Value;
use url::Url;

use super::{Connection, Error, connection::path, request::Request};
use crate::{api::CheckService, work::json_size::Limit};

const DEADLINE: Duration = Duration::from_secs(15);
const MAX_RESPONSE_BYTES: usize = 1 << 20;
const STATUS: Limit = Limit { what: "a Status", parsed_size: 2 * MAX_RESPONSE_BYTES, depth: 10 };

impl Connection {
    /// Sends an HTTP request to a Service, and returns the status and body. Only the path and query of
    /// `target` are used. The method is POST if there is a body, and GET otherwise.
    pub async fn request_service(
        &self,
        (namespace, service): (&str, &CheckService),
        target: &Url,
        headers: &[(&'static str, String)],
        body: Option<&Value>,
    ) -> Result<(u16, Vec<u8>), Error> {
        let name =
            format!("{}:{}:{}", if service.tls { "https" } else { "http" }, service.name, service.port);
        let route = path("v1", Some(namespace), &["services", &name, "proxy"]);
        let request = match body {
            Some(body) => Request::new(Method::POST, route).json(body),
            None => Request::new(Method::GET, route),
        };
        let mut request = request.accept("*/*").build()?;
        // A parsed URL contains no `..`, so the path cannot escape the Service's proxy.
        let uri =
            format!("{}{}", request.uri(), &target[url::Position::BeforePath..url::Position::AfterQuery]);
        *request.uri_mut() = uri.parse::<http::Uri>().map_err(|error| Error::Client(error.into()))?;
        for (name, value) in headers {
            request
                .headers_mut()
                .insert(*name, HeaderValue::from_str(value).map_err(|error| Error::Client(error.into()))?);
        }
        self.exchange(request).await
    }

    pub(super) async fn exchange(&self, request: http::Request<Bytes>) -> Result<(u16, Vec<u8>), Error> {
        self.retry_after_startup(|| self.exchange_once(request.clone())).await
    }

    async fn exchange_once(&self, request: http::Request<Bytes>) -> Result<(u16, Vec<u8>), Error> {
        let sending = async {
            let response = self.client_without_retries()?.send(request.map(Into::into)).await;
            let (head, body) =
                response.map_err(|error| Error::unreachable(self.server(), &error))?.into_parts();
            let body = axum::body::to_bytes(axum::body::Body::new(body), MAX_RESPONSE_BYTES).await;
            let body = body.map_err(|error| Error::unreachable(self.server(), &error))?;
            let code = head.status.as_u16();
            let own = STATUS.parse::<Value>(&body).unwrap_or_default();
            // A failure `Status` is the API server's own rejection, not a response from the Service or the
            // pod.
            if own["kind"] == "Status" && own["status"] == "Failure" {
                return Err(super::rejection::read(code, &String::from_utf8_lossy(&body)));
            }
            Ok((code, body.into()))
        };
        tokio::time::timeout(DEADLINE, sending).await.map_err(|_| self.timeout_error(DEADLINE))?
    }
}
