//! One request whose answer is wanted whatever its status, as checks make them.

use std::time::Duration;

use serde_json::Value;
use url::{Position, Url};

use super::{Login, http};
use crate::support::text::redacted;

pub struct Probe<'a> {
    pub url: Url,
    /// With a body it is a POST.
    pub body: Option<&'a Value>,
    pub headers: &'a [(&'static str, String)],
    pub login: Login,
    pub token: Option<String>,
}

impl Probe<'_> {
    /// The status and the body.
    pub async fn send(self, limit: usize, deadline: Duration) -> Result<(u16, Vec<u8>), http::Error> {
        let (client, url) = (http::client(&self.login)?, &self.url);
        let mut request = match self.body {
            Some(body) => client.post(url.clone()).json(body),
            None => client.get(url.clone()),
        };
        for (name, value) in self.headers {
            request = request.header(*name, value);
        }
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        } else if let Some((user, password)) =
            self.login.for_host(&url[Position::BeforeHost..Position::AfterPort])
        {
            request = request.basic_auth(user, Some(password));
        }
        let transfer = |source: reqwest::Error| http::Error::Transfer {
            url: redacted(url),
            source: source.without_url(),
        };
        let (mut response, mut body) =
            (http::from_server(request.timeout(deadline).send().await.map_err(transfer)?)?, Vec::new());
        while let Some(piece) = response.chunk().await.map_err(transfer)? {
            body.extend(piece);
            if body.len() > limit {
                return Err(http::Error::TooLarge { url: redacted(url), limit: limit as u64 });
            }
        }
        Ok((response.status().as_u16(), body))
    }
}
