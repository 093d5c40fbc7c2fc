//! Manages the ServiceAccount that the appliance uses on each workload cluster. `moorage cluster add` creates
//! it with the user's own kubeconfig. The controllers renew its token, and revoke it when the Cluster is
//! deleted.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::*};
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Connection, Credentials, Error, KubeconfigError,
    connection::path,
    credentials::{self, Endpoint, User},
    request::Request,
};
use crate::{
    api::FIELD_MANAGER,
    crypto::digest::Digest,
    manifest::{Fields, ObjectKey, limits::VALUES},
    os::files,
    time,
};

/// The annotation on a Secret from `cluster add` that names the ServiceAccount whose token the Secret
/// contains.
pub const ACCOUNT_ANNOTATION: &str = "moorage.dev/service-account";

/// The annotation that marks such a Secret if the cluster issues only tokens that expire.
pub const EXPIRING_ANNOTATION: &str = "moorage.dev/expiring-token";

/// The annotation that marks a Secret as created by `cluster add`, so that it is deleted with its Cluster.
pub const CREATED_ANNOTATION: &str = "moorage.dev/created";
/// The ServiceAccount's namespace. It always exists, so enrolment leaves no namespace behind.
const NAMESPACE: &str = "kube-system";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// The lifetime to request for a token that must expire. Managed clusters grant only a day or two.
const TOKEN_LIFETIME: Duration = Duration::from_hours(24 * 365);
/// How long to wait for the cluster's controller manager to fill in a token Secret.
const TOKEN_SECRET_TIMEOUT: Duration = Duration::from_secs(20);
const TOKEN_POLL: Duration = Duration::from_millis(100);
const MAX_KUBECONFIG_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum CallerError {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error(transparent)]
    Kubeconfig(#[from] KubeconfigError),
    #[error(transparent)]
    Client(#[from] Error),
}

/// Connects with the CLI user's own kubeconfig, including its files and exec plugins. The daemon must never
/// call this.
pub fn connect_as_caller(file: &Path, context: Option<&str>) -> Result<Connection, CallerError> {
    let document = credentials::read_kubeconfig(&files::read_limited(file, MAX_KUBECONFIG_BYTES)?)?;
    let context = credentials::choose_context(&document, context)?;
    let mut chosen = json!({
        "clusters": [credentials::named(&document, "cluster", context.text("/context/cluster"))?],
        "users": [credentials::named(&document, "user", context.text("/context/user"))?],
        "contexts": [context],
        "current-context": context["name"],
    });
    resolve_relative_paths(&mut chosen, file.parent().unwrap_or(file));
    let proxy_url = chosen["clusters"][0]["cluster"]["proxy-url"].as_str().map(Into::into);
    let server = chosen.text("/clusters/0/cluster/server").into();

    let config = credentials::client_config(chosen)?;
    let to_pem = |chain: &Vec<Vec<u8>>| {
        pem::encode_many(
            &chain.iter().map(|der| pem::Pem::new("CERTIFICATE", der.clone())).collect::<Vec<_>>(),
        )
    };
    let cluster = Endpoint {
        server,
        proxy_url,
        certificate_authority_data: config
            .root_cert
            .as_ref()
            .map(|chain| BASE64_STANDARD.encode(to_pem(chain))),
        insecure_skip_tls_verify: config.accept_invalid_certs.then_some(true),
        tls_server_name: config.tls_server_name.clone(),
    };
    Ok(Connection::from_config(config, Credentials { cluster, user: User::default(), restriction: None })?)
}

/// Resolves a kubeconfig's relative paths against its directory. A command without a slash is left to be
/// found on `PATH`.
fn resolve_relative_paths(kubeconfig: &mut Value, directory: &Path) {
    let files = [
        "/clusters/0/cluster/certificate-authority",
        "/users/0/user/client-certificate",
        "/users/0/user/client-key",
    ];
    let command = Some("/users/0/user/exec/command").filter(|pointer| kubeconfig.text(pointer).contains('/'));
    for pointer in files.into_iter().chain(["/users/0/user/tokenFile"]).chain(command) {
        if let Some(Value::String(path)) = kubeconfig.pointer_mut(pointer) {
            *path = Path::new(".").join(directory).join(&path).to_string_lossy().into_owned();
        }
    }
}

/// Returns the ServiceAccount's name. It is stable for one Cluster, and differs between Clusters and between
/// appliances.
pub fn account_name(appliance: &str, namespace: &str, cluster: &str) -> String {
    format!("moorage-{cluster}-{:.10}", Digest::of(format!("{appliance}/{namespace}/{cluster}")).short())
}

/// Fails unless the caller could create the ServiceAccount as [`enrol`] does. It creates nothing.
pub async fn dry_run(caller: &Connection, account: &str) -> Result<(), Error> {
    create_admin_account(&caller.dry_run(), NAMESPACE, account, &[]).await
}

/// Creates the ServiceAccount and returns its credentials. It is a cluster administrator, because add-ons
/// install CRDs and roles.
pub async fn enrol(caller: &Connection, account: &str) -> Result<Credentials, Error> {
    create_admin_account(caller, NAMESPACE, account, &[]).await?;
    let credentials = renew(caller, account).await?;
    match Connection::open(&credentials)?.cluster_id().await {
        // The existing token was signed with a key that the cluster has since rotated.
        Err(error) if error.code() == Some(401) => {
            caller.delete(&ObjectKey::of(&token_secret(caller, account).await?), None).await?;
            renew(caller, account).await
        }
        _ => Ok(credentials),
    }
}

/// Creates a ServiceAccount with the `cluster-admin` role. If `owners` are given, it is garbage-collected
/// with them.
pub async fn create_admin_account(
    caller: &Connection,
    namespace: &str,
    account: &str,
    owners: &[Value],
) -> Result<(), Error> {
    let binding = json!({
        "apiVersion": RBAC,
        "kind": "ClusterRoleBinding",
        "metadata": {"name": account, "ownerReferences": owners},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
    });
    let binding = caller.apply(&binding, FIELD_MANAGER).await?;
    // The account cannot delete both itself and its binding. The binding therefore owns it, and garbage
    // collection deletes it.
    let owner = json!({"apiVersion": RBAC, "kind": "ClusterRoleBinding", "name": account, "uid": binding["metadata"]["uid"]});
    let service_account = json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": account, "namespace": namespace, "ownerReferences": [owner]},
        "automountServiceAccountToken": false,
    });
    caller.apply(&service_account, FIELD_MANAGER).await.map(drop)
}

/// Requests an expiring token for a ServiceAccount with the TokenRequest API.
pub async fn request_token(
    cluster: &Connection,
    namespace: &str,
    account: &str,
    lifetime: Duration,
) -> Result<String, Error> {
    let token_request = json!({"spec": {"expirationSeconds": lifetime.as_secs()}});
    let request =
        Request::new(Method::POST, path("v1", Some(namespace), &["serviceaccounts", account, "token"]));
    let granted: Value = request.json(&token_request).send(cluster).await?;
    Ok(granted.text("/status/token").into())
}

/// Returns credentials for the ServiceAccount, which do not expire if the cluster allows that. The previous
/// token stays valid, because backups contain it.
pub async fn renew(cluster: &Connection, account: &str) -> Result<Credentials, Error> {
    let token = match non_expiring_token(cluster, account).await? {
        Some(token) => token,
        None => request_token(cluster, NAMESPACE, account, TOKEN_LIFETIME).await?,
    };
    Ok(cluster.credentials().for_bearer(&token))
}

/// Builds the Secret that Kubernetes fills with a token. The token is valid for as long as the Secret and the
/// account exist.
///
/// The account does not list the Secret under `secrets`, so the cleaner of unused legacy tokens ignores it.
async fn token_secret(cluster: &Connection, account: &str) -> Result<Value, Error> {
    let key = ObjectKey::core("ServiceAccount", Some(NAMESPACE), account);
    let missing = || Error::rejected(404, format!("{key} does not exist"));
    let live = cluster.get_metadata(&key).await?.ok_or_else(missing)?;
    let uid = live.text("/metadata/uid");
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/service-account-token",
        "metadata": {
            // Include the UID, because the Secret of an earlier account with this name may not have been
            // garbage-collected yet.
            "name": format!("{account}-{uid:.8}"),
            "namespace": NAMESPACE,
            "annotations": {"kubernetes.io/service-account.name": account},
            "ownerReferences": [{"apiVersion": "v1", "kind": "ServiceAccount", "name": account, "uid": uid}],
        },
    }))
}

/// Returns a token that does not expire, or `None` if a policy forbids such tokens or no controller fills one
/// in.
async fn non_expiring_token(cluster: &Connection, account: &str) -> Result<Option<String>, Error> {
    let secret = token_secret(cluster, account).await?;
    let mut live = match cluster.apply(&secret, FIELD_MANAGER).await {
        Err(error) if error.is_denial() => return Ok(None),
        applied => applied?,
    };
    let began = Instant::now();
    while live.text("/data/token").is_empty() && began.elapsed() < TOKEN_SECRET_TIMEOUT {
        tokio::time::sleep(TOKEN_POLL).await;
        live = cluster.get(&ObjectKey::of(&secret)).await?.unwrap_or_default();
    }
    let token =
        BASE64_STANDARD.decode(live.text("/data/token")).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    Ok(token.filter(|token| !token.is_empty()))
}

/// Deletes the ServiceAccount's ClusterRoleBinding, and with it the account.
pub async fn revoke(cluster: &Connection, account: &str) -> Result<(), Error> {
    let has_expired =
        Lifetime::of(cluster.credentials()).is_some_and(|lifetime| lifetime.expires <= time::now());
    match cluster.delete(&ObjectKey::new(RBAC, "ClusterRoleBinding", None, account), None).await {
        // The account has already lost its permissions, so an earlier attempt succeeded.
        Err(error) if matches!(error.code(), Some(401 | 403)) && !has_expired => Ok(()),
        outcome => outcome,
    }
}

/// When a token was issued and when it expires, according to its JWT claims.
#[derive(Clone, Copy)]
pub struct Lifetime {
    issued: Timestamp,
    pub expires: Timestamp,
}

impl Lifetime {
    pub fn of(credentials: &Credentials) -> Option<Self> {
        let claims = credentials.user.token.as_ref()?.split('.').nth(1)?;
        let claims: Value = VALUES.parse(BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
        let time =
            |claim| Timestamp::from_second(claims.number(claim)?.clamp(0, time::LATEST.as_second())).ok();
        Some(Self { issued: time("/iat")?, expires: time("/exp")? })
    }

    /// Returns whether the cluster granted a much shorter lifetime than was requested.
    pub fn is_capped(self) -> bool {
        time::between(self.issued, self.expires) < TOKEN_LIFETIME / 2
    }

    pub fn is_half_over(self, now: Timestamp) -> bool {
        time::between(self.issued, now) >= time::between(now, self.expires)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_due_for_renewal_half_way() {
        let token = format!("header.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(r#"{"iat":100,"exp":300}"#));
        let credentials = Credentials {
            cluster: Endpoint::default(),
            user: User { token: Some(token), ..User::default() },
            restriction: None,
        };
        let lifetime = Lifetime::of(&credentials).unwrap();
        let due =
            [0, 199, 200, 999].map(|second| lifetime.is_half_over(Timestamp::from_second(second).unwrap()));
        assert_eq!(due, [false, false, true, true]);
    }
}
