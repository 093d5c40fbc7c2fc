//! The client for the daemon's HTTP API (`server::api`). Commands use it, through a `Session`, for whatever
//! the Kubernetes API cannot do, such as diffs, adoption and the problem list.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Method, RequestBuilder, Response};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    operations::{Page, PlanId},
    server::{
        api::{self, Failure},
        console,
    },
};

/// The request timeout. It is a little longer than the daemon's own, so that the daemon's response can say
/// what took so long.
const DEADLINE: Duration = api::DEADLINE.saturating_add(Duration::from_secs(10));

#[derive(Clone)]
pub(super) struct Client {
    http: reqwest::Client,
    base: String,
    token: String,
}

impl Client {
    pub fn new(http: reqwest::Client, base: &str, token: String) -> Self {
        Self { http, base: base.trim_end_matches('/').into(), token }
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        read(self.request(Method::GET, route)).await
    }

    /// Fetches every page of a list.
    pub async fn all<T: DeserializeOwned>(&self, route: &str) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut next = None;
        loop {
            let request = self.request(Method::GET, route).query(&[("limit", api::MAX_PAGE_SIZE)]);
            let page: Page<T> = read(request.query(&[("continue", next)])).await?;
            items.extend(page.items);
            next = page.next;
            if next.is_none() {
                return Ok(items);
            }
        }
    }

    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        read(self.request(Method::POST, route).json(body)).await
    }

    pub async fn put<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        read(self.request(Method::PUT, route).json(body)).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        read(self.request(Method::DELETE, route)).await
    }

    /// Like [`Self::post`], but also returns the id of the plan that the response describes, if it has one.
    pub async fn post_for_plan<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<(T, Option<PlanId>)> {
        let response = send(self.request(Method::POST, route).json(body)).await?;
        let plan = response.headers().get(api::PLAN_HEADER).and_then(|id| id.to_str().ok()?.parse().ok());
        Ok((parse(response).await?, plan))
    }

    pub fn base(&self) -> &str {
        &self.base
    }

    pub async fn console_link(&self) -> Result<console::SignInLink> {
        read(
            self.http
                .post(format!("{}{}", self.base, console::LINKS))
                .bearer_auth(&self.token)
                .timeout(DEADLINE),
        )
        .await
    }

    pub async fn download(&self, route: &str) -> Result<Vec<u8>> {
        Ok(send(self.request(Method::GET, route)).await?.bytes().await?.into())
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let url = format!("{}{}/{route}", self.base, api::ROOT);
        self.http.request(method, url).bearer_auth(&self.token).timeout(DEADLINE)
    }
}

async fn read<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    parse(send(request).await?).await
}

async fn parse<T: DeserializeOwned>(response: Response) -> Result<T> {
    response
        .json()
        .await
        .context("cannot read the daemon's response; use the same version of moorage as the daemon")
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.context("the daemon does not respond")?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    match response.json::<Failure>().await {
        Ok(failure) => bail!(failure),
        Err(_) => bail!("the response was {status}, and did not come from Moorage's API; check the address"),
    }
}
