//! Builds and sends one request to an API server, for the methods of `Connection`. Sending applies the
//! deadline, the write guard, the limit on concurrent reads and the tenant's CPU accounting. `response` reads
//! the result.

use std::time::{Duration, Instant};

use axum::body::Bytes;
use http::{Method, header};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use tokio::time::timeout;
use url::Url;

use super::{
    Connection, Error,
    response::{self, ResponseBody},
};
use crate::{
    concurrency::keyed_semaphore::KeyedPermit,
    manifest::limits::STORED_OBJECT,
    plan::stored::decode::Unreadable,
    work::{self, Step, json_size::ParseError},
};

/// The time limit for a request. It exceeds the 30 s that an admission webhook may take.
const DEADLINE: Duration = Duration::from_secs(40);
/// The combined size of request and response above which the time counts against a tenant's CPU budget. A
/// smaller request spends most of its time waiting.
const CHARGE_THRESHOLD_BYTES: usize = 32 << 10;
const REVIEWS: [&str; 2] = ["/apis/authentication.k8s.io/", "/apis/authorization.k8s.io/"];

#[derive(Clone)]
pub(super) struct Request {
    method: Method,
    /// The URL, of which only the path and query are used. `Url` escapes the segments and parameters.
    url: Url,
    accept: &'static str,
    content_type: &'static str,
    /// The body, as `Bytes` so that retries share it.
    body: Bytes,
}

impl Request {
    pub fn new<'a>(method: Method, segments: impl IntoIterator<Item = &'a str>) -> Self {
        let mut url = Url::parse("https://cluster/").expect("a fixed address");
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        Self { method, url, accept: "application/json", content_type: "application/json", body: Bytes::new() }
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.url.query_pairs_mut().append_pair(name, value);
        }
        self
    }

    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        Self { body: serde_json::to_vec(body).unwrap_or_default().into(), ..self }
    }

    pub fn content_type(self, content_type: &'static str) -> Self {
        Self { content_type, ..self }
    }

    pub fn build(self) -> Result<http::Request<Bytes>, Error> {
        http::Request::builder()
            .method(self.method)
            .uri(&self.url[url::Position::BeforePath..])
            .header(header::ACCEPT, self.accept)
            .header(header::CONTENT_TYPE, self.content_type)
            .body(self.body)
            .map_err(|error| Error::Client(error.into()))
    }

    /// Returns whether the request can change the cluster. Dry runs and authentication or authorisation
    /// reviews cannot.
    fn is_write(&self) -> bool {
        let is_dry_run = self.url.query_pairs().any(|(name, _)| name == "dryRun");
        let is_review = REVIEWS.iter().any(|group| self.url.path().starts_with(group));
        self.method != Method::GET && !is_dry_run && !is_review
    }

    /// Turns a write into a server-side dry run.
    fn into_dry_run(self) -> Self {
        let request = self.query("dryRun", "All");
        if request.method != Method::DELETE {
            return request;
        }
        // The API server ignores the query of a DELETE that has options in its body.
        let mut options: Map<String, Value> = serde_json::from_slice(&request.body).unwrap_or_default();
        options.insert("dryRun".into(), json!(["All"]));
        request.json(&options)
    }

    pub fn path(&self) -> &str {
        self.url.path()
    }

    /// Sends the request, and parses the response as JSON.
    pub async fn send<T: DeserializeOwned + Send + 'static>(self, to: &Connection) -> Result<T, Error> {
        let what = format!("the response for {}", self.path());
        match response::parse(self.text(to).await?, |json| STORED_OBJECT.parse(json)).await {
            Ok(parsed) => Ok(parsed),
            Err(ParseError::Malformed) => Err(Error::malformed(to.server())),
            Err(excess) => Err(Unreadable { what, problem: excess.to_string() }.into()),
        }
    }

    /// Sends a request whose response is one object, and decodes it with `decode`, which may accept a partly
    /// unreadable object.
    pub async fn object<T: Send + 'static>(
        self,
        to: &Connection,
        decode: fn(&str) -> Result<T, Unreadable>,
    ) -> Result<T, Error> {
        Ok(response::parse(self.text(to).await?, decode).await?)
    }

    /// Sends the request, and returns the whole response body.
    pub async fn text(mut self, to: &Connection) -> Result<String, Error> {
        if self.is_write() && to.is_dry_run {
            self = self.into_dry_run();
        } else if self.is_write() {
            to.before_write().await?;
        }
        let attempt = || async {
            let step = if to.is_appliance() { work::begin_step_if_large().await } else { None };
            // Release the step and the permit when the response's headers arrive, because a large body may
            // have to wait for the tenant's memory.
            let permit = if self.method == Method::GET { to.acquire_read_permit().await } else { None };
            let began = Instant::now();
            let response_body = self.clone().open(to, DEADLINE, permit).await;
            let took = began.elapsed();
            step.into_iter().for_each(Step::end_uncharged);
            let text = async { response_body?.read_all().await }.await;
            let is_large = match &text {
                Err(Error::TooLarge { .. }) => true,
                text => self.body.len() + text.as_ref().map_or(0, String::len) > CHARGE_THRESHOLD_BYTES,
            };
            if is_large && to.is_appliance() {
                work::charge(took);
            }
            text
        };
        to.retry_after_startup(attempt).await
    }

    /// Sends the request, and returns once the response's headers arrive. `deadline` also covers reading the
    /// body.
    pub async fn open(
        self,
        to: &Connection,
        deadline: Duration,
        permit: Option<KeyedPermit>,
    ) -> Result<ResponseBody, Error> {
        let began = Instant::now();
        let response = timeout(deadline, to.client().send(self.build()?.map(Into::into))).await;
        drop(permit);
        let response = response.map_err(|_| to.timeout_error(deadline))?;
        let response = response.map_err(|error| Error::unreachable(to.server(), &error))?;
        ResponseBody::of(response, to.server(), deadline.saturating_sub(began.elapsed())).await
    }
}
