//! Downloads over HTTP, through the environment's proxy and with the system's certificate store.

use std::{env, time::Duration};

use reqwest::{
    Certificate, Client, ClientBuilder, Proxy, RequestBuilder, Response, StatusCode, header, redirect,
};
use url::{Position, Url};

use super::Login;
use crate::{clusters::gate, support::text::redacted};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A download may be slow, but it may not stand still.
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const USER_AGENT: &str = concat!("moorage/", env!("CARGO_PKG_VERSION"));

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot set up HTTPS")]
    Client(#[source] reqwest::Error),
    #[error(transparent)]
    Gate(#[from] gate::Error),
    #[error("cannot download {url}")]
    Transfer { url: String, source: reqwest::Error },
    #[error("{url} answered {status}")]
    Refused { url: String, status: StatusCode },
    #[error("cannot reach {url}: {why}")]
    Stopped { url: String, why: String },
    #[error("{url} is larger than the {limit} bytes allowed")]
    TooLarge { url: String, limit: u64 },
    #[error("cannot store {url}")]
    Store { url: String, source: std::io::Error },
}

impl Error {
    /// Whether trying again at once might help.
    pub(super) fn is_passing(&self) -> bool {
        match self {
            Self::Transfer { .. } | Self::Stopped { .. } => true,
            Self::Refused { status, .. } => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
            _ => false,
        }
    }
}

pub(super) fn client(login: &Login) -> Result<Client, Error> {
    let extra =
        login.authority.as_deref().map(Certificate::from_pem_bundle).transpose().map_err(Error::Client)?;
    let gate = login.gate()?.map(Proxy::all).transpose().map_err(Error::Client)?;
    gate.into_iter()
        .fold(Client::builder(), ClientBuilder::proxy)
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .tls_certs_merge(extra.unwrap_or_default())
        .build()
        .map_err(Error::Client)
}

/// The gate's own answer must not pass for the server's.
pub(super) fn from_server(response: Response) -> Result<Response, Error> {
    match response.headers().get(gate::REFUSAL_HEADER) {
        Some(why) => Err(Error::Stopped {
            url: redacted(response.url()),
            why: String::from_utf8_lossy(why.as_bytes()).into(),
        }),
        None => Ok(response),
    }
}

/// Hands the body to `sink` piece by piece, up to `limit` bytes.
pub(super) async fn download(
    request: RequestBuilder,
    url: &Url,
    limit: u64,
    mut sink: impl FnMut(&[u8]) -> std::io::Result<()>,
) -> Result<(), Error> {
    let transfer =
        |source: reqwest::Error| Error::Transfer { url: redacted(url), source: source.without_url() };
    let mut response = from_server(request.send().await.map_err(transfer)?)?;
    if !response.status().is_success() {
        return Err(Error::Refused { url: redacted(url), status: response.status() });
    }
    let mut received = 0;
    while let Some(piece) = response.chunk().await.map_err(transfer)? {
        received += piece.len() as u64;
        if received > limit {
            return Err(Error::TooLarge { url: redacted(url), limit });
        }
        sink(&piece).map_err(|source| Error::Store { url: redacted(url), source })?;
    }
    Ok(())
}

/// Where an address redirects to. That is not visited.
pub(super) async fn redirection(url: &Url) -> Result<String, Error> {
    let client =
        Client::builder().user_agent(USER_AGENT).redirect(redirect::Policy::none()).timeout(READ_TIMEOUT);
    let response = client.build().map_err(Error::Client)?.get(url.clone()).send().await;
    let response =
        response.map_err(|source| Error::Transfer { url: redacted(url), source: source.without_url() })?;
    let target = response.headers().get(header::LOCATION).and_then(|target| target.to_str().ok());
    target.map(Into::into).ok_or_else(|| Error::Refused { url: redacted(url), status: response.status() })
}

/// The password goes only to the origin of `trusted`, wherever an index may point.
pub(super) async fn get(url: &Url, trusted: &Url, limit: u64, login: &Login) -> Result<Vec<u8>, Error> {
    let mut request = client(login)?.get(url.clone());
    if url.origin() == trusted.origin()
        && let Some((user, password)) = login.for_host(&url[Position::BeforeHost..Position::AfterPort])
    {
        request = request.basic_auth(user, Some(password));
    }
    let mut body = Vec::new();
    download(request, url, limit, |piece| std::io::Write::write_all(&mut body, piece)).await?;
    Ok(body)
}
