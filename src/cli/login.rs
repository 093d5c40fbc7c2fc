//! `moorage login` and `logout`. A login is a file in the user's configuration directory, with the address of
//! an appliance and the credentials for it. While the file exists, most commands use that appliance instead
//! of the one on this machine.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{client::Client, session::Session};
use crate::{
    clusters::{Connection, Credentials},
    config::Locations,
    manifest::{Fields, yaml},
    operations::Scope,
    os::files::{self, VersionedJson},
    server::api::CallerInfo,
    text,
};

const MAX_FILE_BYTES: u64 = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct Login {
    /// A kubeconfig that `moorage tenant kubeconfig` printed
    #[arg(value_name = "FILE", required_unless_present_all = ["server", "token_file"])]
    kubeconfig: Option<PathBuf>,
    /// The daemon's address, such as `https://moorage.example.com:8443` [default: the address in the
    /// kubeconfig]
    #[arg(long, value_name = "URL", value_parser = address)]
    server: Option<Url>,
    /// The CA certificate that signed the daemon's certificate, if this machine does not trust it already
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A file with a bearer token that the appliance's Kubernetes API accepts. Every command reads the file
    /// again
    #[arg(long, value_name = "FILE", conflicts_with = "kubeconfig")]
    token_file: Option<PathBuf>,
}

fn address(text: &str) -> Result<Url, String> {
    let is_plain =
        |url: &Url| url.scheme() == "https" && !url.authority().contains('@') && url.query().is_none();
    Url::parse(text)
        .ok()
        .filter(is_plain)
        .ok_or_else(|| "write an https address with no credentials in it".into())
}

/// The contents of `login.json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SavedLogin {
    server: Url,
    /// CA certificates in PEM, which are trusted in addition to this machine's own.
    authority: String,
    kubeconfig: String,
    /// A file whose token overrides the kubeconfig's, so that the token can be renewed without logging in
    /// again.
    token_file: Option<PathBuf>,
    namespace: String,
    owner_namespaces: BTreeSet<String>,
}

impl VersionedJson for SavedLogin {
    const FORMAT: u32 = 1;
}

fn login_path() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CONFIG_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("moorage/login.json"))
}

fn read_token(file: &Path) -> Result<String> {
    match text::read(file, MAX_FILE_BYTES)?.trim() {
        token if !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.into()),
        _ => bail!("{} must contain one token, and nothing else", file.display()),
    }
}

fn client(server: &Url, authority: &str, token: &str) -> Result<Client> {
    let trusted = reqwest::Certificate::from_pem_bundle(authority.as_bytes())
        .context("the CA certificate is not in PEM format")?;
    let http =
        reqwest::Client::builder().tls_certs_merge(trusted).redirect(reqwest::redirect::Policy::none());
    Ok(Client::new(http.connect_timeout(CONNECT_TIMEOUT).build()?, server.as_str(), token.into()))
}

impl SavedLogin {
    /// Returns the saved login, if there is one. A data directory that the user names explicitly takes
    /// precedence over it.
    pub fn current(locations: &Locations) -> Result<Option<Self>> {
        login_path()
            .filter(|_| locations.data_dir.is_none())
            .map_or(Ok(None), |path| Self::load(&path))
            .context("cannot use the saved login; run `moorage login` or `moorage logout`")
    }

    pub fn session(self, namespace: Option<&str>) -> Result<Session> {
        let mut credentials = Credentials::parse(self.kubeconfig.as_bytes())?;
        if let Some(file) = &self.token_file {
            credentials = credentials.for_bearer(&read_token(file)?);
        }
        let namespace = namespace.map_or(self.namespace, Into::into);
        let is_restricted = !self.owner_namespaces.contains(&namespace);
        Ok(Session {
            daemon: client(&self.server, &self.authority, credentials.token().unwrap_or_default())?,
            scope: Scope { api: Connection::open(&credentials)?, namespace, is_restricted },
            kubectl: "kubectl".into(),
        })
    }

    /// Stores a renewed token where the login reads its token from.
    pub fn replace_token(mut self, token: &str) -> Result<()> {
        if let Some(file) = &self.token_file {
            return Ok(files::write_durably(file, token)?);
        }
        self.kubeconfig =
            Credentials::parse(self.kubeconfig.as_bytes())?.for_bearer(token).to_kubeconfig("moorage");
        Ok(self.save(&login_path().context("there is no home directory to keep the login in")?)?)
    }
}

/// The kubeconfig extension `moorage`, which has the daemon's address and CA certificate.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Extension {
    server: String,
    ca: String,
}

fn read_kubeconfig(file: &Path) -> Result<(Credentials, Extension)> {
    let text = text::read(file, MAX_FILE_BYTES)?;
    let credentials = Credentials::parse(text.as_bytes())?;
    let document = yaml::documents(&text)?.pop().unwrap_or_default();
    let clusters =
        document.items("/clusters").iter().filter(|one| one["cluster"]["server"] == credentials.server());
    let found =
        clusters.flat_map(|one| one.items("/cluster/extensions")).find(|one| one["name"] == "moorage");
    Ok((
        credentials,
        found.and_then(|one| Extension::deserialize(&one["extension"]).ok()).unwrap_or_default(),
    ))
}

impl Login {
    pub async fn run(self, namespace: Option<&str>) -> Result<()> {
        let read =
            |file: &PathBuf| read_kubeconfig(file).with_context(|| format!("cannot use {}", file.display()));
        let (credentials, extension) = self.kubeconfig.as_ref().map(read).transpose()?.unzip();
        let Extension { server, ca } = extension.unwrap_or_default();
        let server = self
            .server
            .or(address(&server).ok())
            .context("the kubeconfig does not say where the daemon is; pass --server")?;
        let authority = self.ca_file.map_or(Ok(ca), |file| text::read(&file, MAX_FILE_BYTES))?;
        let token_file = self.token_file.map(std::path::absolute).transpose()?;
        let token = match &token_file {
            Some(file) => read_token(file)?,
            None => credentials
                .as_ref()
                .and_then(Credentials::token)
                .context("the kubeconfig has no token; get one from `moorage tenant kubeconfig`")?
                .into(),
        };

        let me: CallerInfo = client(&server, &authority, &token)?.get("me").await.with_context(|| {
            format!("cannot log in to {server} (if its certificate is not trusted, pass --ca-file)")
        })?;
        let credentials = credentials.unwrap_or_else(|| {
            Credentials::with_token(me.kubernetes.server, me.kubernetes.certificate_authority_data, &token)
        });
        Connection::open(&credentials)?.user_name().await.context(
            "the appliance's Kubernetes API cannot be used from here; check its `externalAddress`",
        )?;
        let default_namespace =
            me.namespaces.iter().find(|name| *name == "default").or(me.namespaces.first());
        let namespace = namespace.or(default_namespace.map(String::as_str)).with_context(|| {
            format!("{} has rights in no namespace; ask the appliance's owner for access", me.user)
        })?;

        let path =
            login_path().context("there is no home directory to keep the login in; set XDG_CONFIG_HOME")?;
        let kubeconfig = credentials.to_kubeconfig("moorage");
        let owner_namespaces = me.owner_namespaces;
        let greeting =
            format!("Logged in to {server} as {}. Commands use the namespace {namespace}.", me.user);
        SavedLogin {
            server,
            authority,
            kubeconfig,
            token_file,
            namespace: namespace.into(),
            owner_namespaces,
        }
        .save(&path)?;
        say!("{greeting}");
        Ok(())
    }
}

pub(super) fn logout() -> Result<()> {
    match login_path().filter(|path| path.exists()) {
        Some(path) => {
            files::remove(&path)?;
            say!("Logged out. The token itself is valid until it expires or is revoked.");
        }
        None => say!("You are not logged in."),
    }
    Ok(())
}
