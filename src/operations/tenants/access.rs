//! Issues, renews and revokes a tenant's credentials. A credential is an entry in the Tenant's spec, for
//! which the controller keeps a ServiceAccount. Its tokens are requested for that account, and never stored.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    api::{Credential, SYSTEM_NAMESPACE, TenantRole},
    clusters::enrolment::{self, Lifetime},
    config::{Name, Period},
    crypto::random,
    manifest::yaml,
    operations::{Done, OperationContext, Scope},
    plan::{
        ownership::holder::{self, Holder},
        tenant::{credentials, roles},
    },
    text::suggest,
    time,
};

/// The shortest lifetime that Kubernetes gives a token. A shorter credential still ends on time, because its
/// ServiceAccount is deleted.
const MIN_TOKEN_LIFETIME: Duration = Duration::from_mins(10);

/// How a tenant reaches the appliance.
pub struct Endpoints {
    /// The URL of the Kubernetes API.
    pub kubernetes: String,
    /// The URL of the daemon.
    pub daemon: String,
    /// The CA certificate of the daemon, in PEM.
    pub daemon_authority: String,
    pub has_external_address: bool,
    pub listens_on_loopback: bool,
}

impl Endpoints {
    /// Returns why a kubeconfig may not work on another machine.
    fn warning(&self) -> Option<&'static str> {
        if !self.has_external_address {
            Some("The appliance has no `externalAddress`, so the kubeconfig may work only on this machine.")
        } else if self.listens_on_loopback {
            Some(
                "The daemon listens on loopback, so `moorage login` works only on this machine; see `listen`.",
            )
        } else {
            None
        }
    }
}

/// The credential to issue.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewCredential {
    /// The person or system that will use the credential. This becomes part of its name.
    #[serde(rename = "for")]
    pub user: Option<Name>,
    /// The role to grant. Defaults to `Admin`.
    pub role: TenantRole,
    /// How long the credential is valid, such as `12h` or `90d`. Defaults to 30 days.
    #[schemars(with = "String")]
    pub expires: Period,
    /// Whether its holder may renew it, each time for as long again.
    pub renewable: bool,
}

impl Default for NewCredential {
    fn default() -> Self {
        let expires = Period(Duration::from_hours(30 * 24));
        Self { user: None, role: TenantRole::Admin, expires, renewable: false }
    }
}

/// A credential that was issued or renewed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct IssuedCredential {
    pub tenant: String,
    /// The credential's name, by which the appliance owner revokes it.
    pub name: String,
    pub role: TenantRole,
    pub expires: Timestamp,
    /// The bearer token. It is null in a dry run.
    pub token: Option<String>,
    /// A kubeconfig with that token, for kubectl and `moorage login`. It is null in a dry run.
    pub kubeconfig: Option<String>,
    pub notes: Vec<String>,
}

impl NewCredential {
    pub async fn issue(
        self,
        operator: &OperationContext<'_>,
        tenant: &str,
        endpoints: &Endpoints,
    ) -> Result<IssuedCredential> {
        let now = time::now();
        let user = self.user.as_deref().unwrap_or(self.role.noun());
        let credential = Credential {
            // The random suffix prevents a name from being reused, so a revoked token never becomes valid again.
            name: format!("{user:.54}-{}", hex::encode(random::<4>())),
            role: self.role,
            expires: time::later(now, self.expires.0),
            renewal_seconds: self.expires.0.as_secs().try_into().ok().filter(|_| self.renewable),
        };
        operator
            .edit_tenant(tenant, operator.is_dry_run, async |stored| {
                if stored.spec.suspended {
                    bail!(
                        "{tenant} is suspended; lift the suspension with `moorage tenant update {tenant} --suspended=false`"
                    );
                }
                stored.spec.credentials.retain(|earlier| earlier.expires > now);
                stored.spec.credentials.push(credential.clone());
                Ok(())
            })
            .await?;
        if !operator.is_dry_run {
            operator.until_tenant_applied(tenant).await?;
        }
        let mut issued = operator.hand_out(tenant, credential, endpoints).await?;
        issued.notes.extend(endpoints.warning().map(Into::into));
        Ok(issued)
    }
}

impl OperationContext<'_> {
    /// Renews the credential that `user` is signed in with. The Tenant is read again, and written only if it
    /// has not changed since, so a revocation or a suspension always wins.
    pub async fn renew_credential(&self, user: &str, endpoints: &Endpoints) -> Result<IssuedCredential> {
        let (tenant, name) = credentials::of_user(user).with_context(|| {
            format!("{user} is not a credential from `moorage tenant kubeconfig`\nGet a new token from its issuer.")
        })?;
        self.callers_tenant(tenant).await?;
        let renewed = self
            .edit_tenant(tenant, self.is_dry_run, async |stored| {
                let before = json!(stored);
                let renewed = credentials::renew(stored, name, time::now())?;
                // The usual refusal would tell the tenant where the appliance owner's repository is.
                let is_declared = !holder::fields_for_the_source(&before, &json!(stored)).is_empty();
                if is_declared && Holder::of(&stored.metadata).is_some() {
                    bail!("the Tenant's manifest lists its credentials, so they cannot be renewed\nAsk the appliance owner.");
                }
                Ok(renewed)
            })
            .await?;
        self.hand_out(tenant, renewed, endpoints).await
    }

    /// Requests a token that lasts as long as the credential, unless this is a dry run.
    async fn hand_out(
        &self,
        tenant: &str,
        credential: Credential,
        endpoints: &Endpoints,
    ) -> Result<IssuedCredential> {
        let Credential { name, role, expires, .. } = credential;
        let account = roles::account_name(tenant, &name);
        let mut issued = IssuedCredential {
            tenant: tenant.into(),
            name,
            role,
            expires,
            token: None,
            kubeconfig: None,
            notes: Vec::new(),
        };
        if self.is_dry_run {
            return Ok(issued);
        }
        let appliance = &self.delivery.appliance;
        let lifetime = time::between(time::now(), expires).max(MIN_TOKEN_LIFETIME);
        let token = enrolment::request_token(appliance, SYSTEM_NAMESPACE, &account, lifetime).await?;
        let credentials = appliance.credentials().for_bearer(&token).at(endpoints.kubernetes.clone());
        let daemon = json!({"server": endpoints.daemon, "ca": endpoints.daemon_authority});
        let mut kubeconfig = credentials.document(&format!("moorage-{tenant}"));
        kubeconfig["contexts"][0]["context"]["namespace"] = tenant.into();
        kubeconfig["clusters"][0]["cluster"]["extensions"] =
            json!([{"name": "moorage", "extension": daemon}]);
        // The API server may issue a token with a shorter lifetime than was requested.
        issued.expires = Lifetime::of(&credentials).map_or(expires, |granted| granted.expires.min(expires));
        issued.token = Some(token);
        issued.kubeconfig = Some(yaml::write(&kubeconfig));
        Ok(issued)
    }
}

/// The credentials to revoke.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Revocation {
    /// The names of the credentials.
    pub credentials: Vec<String>,
    /// If true, every credential of the tenant is revoked.
    pub all: bool,
}

impl Revocation {
    /// Removes the credentials from the Tenant. This needs no daemon, and the controller then deletes their
    /// ServiceAccounts.
    pub async fn run(self, scope: &Scope, tenant: &str, is_dry_run: bool) -> Result<Done> {
        if self.credentials.is_empty() && !self.all {
            bail!("name the credentials to revoke, or set `all`");
        }
        scope
            .edit_tenant(tenant, is_dry_run, async |stored| {
                let issued = || stored.spec.credentials.iter().map(|credential| credential.name.as_str());
                if let Some(unknown) =
                    self.credentials.iter().find(|name| !issued().any(|known| known == *name))
                {
                    bail!("{tenant} has no credential `{unknown}`; {}", suggest::hint(unknown, issued()));
                }
                stored.spec.credentials.retain(|one| !self.all && !self.credentials.contains(&one.name));
                Ok(())
            })
            .await?;
        let verb = if is_dry_run { "Would revoke" } else { "Revoked" };
        let what = if self.all { "every credential".into() } else { self.credentials.join(", ") };
        Ok(Done::with_note(format!("{verb} {what}.")))
    }
}
