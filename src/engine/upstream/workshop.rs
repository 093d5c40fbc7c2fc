//! What every part's preparation draws on: certificates, kubeconfigs, configuration files and ports.

use std::{net::SocketAddr, path::PathBuf};

use crate::{
    artifacts::programs::Programs,
    clusters::{self, Credentials},
    config::{HostName, Program, Settings},
    engine::{
        Error, Identity,
        pki::{Authority, CLUSTER_AUTHORITY, Issued, Subject},
        ports::Reserved,
        supervisor::{Part, Probe},
    },
    support::files,
};

pub(super) struct Workshop<'a> {
    pub settings: &'a Settings,
    pub identity: &'a Identity,
    pub programs: &'a Programs,
    pub authority: Authority,
    pub admin: Credentials,
    pub ports: Vec<Reserved>,
    prober: reqwest::Client,
}

impl<'a> Workshop<'a> {
    pub fn open(
        settings: &'a Settings,
        identity: &'a Identity,
        programs: &'a Programs,
    ) -> Result<Self, Error> {
        let authority = Authority::open(&settings.data_dir.pki(), CLUSTER_AUTHORITY)?;
        let admin =
            authority.issue("admin", Subject::Client { user: "admin", group: Some("system:masters") })?;
        let prober = prober(&authority, &admin)?;
        let admin = credentials(settings, &authority, &admin);
        Ok(Self { settings, identity, programs, authority, admin, ports: Vec::new(), prober })
    }

    pub fn reserve_port(&mut self) -> Result<SocketAddr, Error> {
        let reserved = Reserved::new()?;
        let address = reserved.address;
        self.ports.push(reserved);
        Ok(address)
    }

    /// A part that is ready when `url` answers the administrator.
    pub fn part(&self, program: Program, url: String) -> Part {
        Part::new(program.name(), self.programs.path(program), Probe::Http(self.prober.clone(), url))
    }

    pub fn write_config(&self, name: &str, content: impl ToString) -> Result<PathBuf, Error> {
        let path = self.settings.data_dir.engine().join("config").join(name);
        files::write(&path, content.to_string())?;
        Ok(path)
    }

    pub fn kubeconfig(&self, program: Program, user: &str, group: Option<&str>) -> Result<PathBuf, Error> {
        let issued =
            self.authority.issue(&format!("{}-client", program.name()), Subject::Client { user, group })?;
        let kubeconfig = credentials(self.settings, &self.authority, &issued).to_kubeconfig("moorage");
        self.write_config(&format!("{}.kubeconfig", program.name()), kubeconfig)
    }

    /// What the controller manager and the scheduler have in common.
    pub fn controller(&mut self, program: Program, health_path: &str) -> Result<Part, Error> {
        let address = self.reserve_port()?;
        let kubeconfig = self.kubeconfig(program, &format!("system:{}", program.name()), None)?;
        let serving = self.authority.issue(program.name(), Subject::Server(&[HostName::LOOPBACK]))?;
        Ok(self
            .part(program, format!("https://{address}{health_path}"))
            .file("kubeconfig", &kubeconfig)
            .flag("bind-address", address.ip())
            .flag("secure-port", address.port())
            .file("tls-cert-file", &serving.certificate.path)
            .file("tls-private-key-file", &serving.key.path)
            // There is only one of each, and an election would end it whenever the API server restarts.
            .flag("leader-elect", false))
    }
}

fn credentials(settings: &Settings, authority: &Authority, client: &Issued) -> Credentials {
    let server = HostName::LOOPBACK.https(settings.api_port);
    Credentials::with_certificate(
        server,
        &authority.certificate.text,
        &client.certificate.text,
        &client.key.text,
    )
}

/// A client for health probes, which trusts only `authority` and never uses a proxy.
pub(super) fn prober(authority: &Authority, client: &Issued) -> Result<reqwest::Client, Error> {
    let build = || {
        reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([reqwest::Certificate::from_pem(authority.certificate.text.as_bytes())?])
            .identity(reqwest::Identity::from_pem(
                format!("{}{}", client.certificate.text, client.key.text).as_bytes(),
            )?)
            .build()
    };
    Ok(build().map_err(|error| clusters::Error::Client(error.into()))?)
}
