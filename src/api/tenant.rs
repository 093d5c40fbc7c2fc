//! The Tenant kind, which gives a customer or team a namespace on the appliance, with members, permissions
//! and quotas. `controllers::tenant` creates the namespace and its RBAC objects. `controllers::admission`
//! enforces the budgets.

use jiff::Timestamp;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{DNS_LABEL, Report, Reported, is_default, ranges::TIME_IN_ANY_YEAR};
use crate::time;

/// The name of the Secret with a tenant's receivers. Each key is a receiver's name, and its value is that
/// receiver in YAML.
pub const RECEIVERS_SECRET: &str = "moorage-notifications";
/// The label that has the Tenant's name, on the tenant's namespace and on every other object created for the
/// tenant.
pub const TENANT_LABEL: &str = "moorage.dev/tenant";
/// A label on a namespace that makes the node's firewall isolate the namespace's pods. It stays after a
/// Tenant is deleted, because the tenant's pods stay too.
pub const ISOLATED_LABEL: &str = "moorage.dev/isolated";
/// An annotation on a Tenant that lists the clusters that offboarding has abandoned, separated by commas.
pub const ABANDONED_ANNOTATION: &str = "moorage.dev/abandoned-clusters";
/// The prefix of the user that Moorage impersonates when it acts for a tenant on the appliance. The Tenant's
/// name follows it.
pub const TENANT_USER: &str = "moorage:tenant:";

/// The tenant's members, permissions and quotas.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "moorage.dev", version = "v1alpha1", kind = "Tenant", category = "moorage")]
#[kube(status = "TenantStatus", derive = "PartialEq")]
#[kube(
    doc = "Gives a customer or team a namespace of the same name, with members and quotas. Deleting a Tenant releases its add-ons and Syncs, which keep running, and keeps the namespace."
)]
#[kube(validation = Rule::new("self.metadata.name.matches('^[-a-z0-9]{1,63}$')")
    .message("the name must be at most 63 lower-case letters, digits and hyphens"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Addons", type_ = "integer", json_path = ".status.addons"))]
#[kube(printcolumn(name = "Syncs", type_ = "integer", json_path = ".status.syncs"))]
#[kube(printcolumn(name = "Clusters", type_ = "integer", json_path = ".status.clusters"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message"))]
#[x_kube(validation = Rule::new(
    "!has(self.grants) || size(self.grants) == 0 || (has(self.acceptSharedIdentity) && self.acceptSharedIdentity)"
).message("an add-on acts on granted kinds with its own identity, such as its cloud account; set acceptSharedIdentity to share that"))]
#[serde(rename_all = "camelCase")]
pub struct TenantSpec {
    /// Free text, such as the customer's name. It appears in the usage report.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 256))]
    pub description: String,
    /// The users and groups that have access to the tenant's namespace, as the API server names them. Names
    /// from OIDC begin with `oidc:`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub members: Vec<Member>,
    /// The credentials that `moorage tenant kubeconfig` has issued. Remove an entry to revoke that
    /// credential.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub credentials: Vec<Credential>,
    /// If true, the tenant's members and credentials have no access. Moorage keeps managing the tenant's
    /// add-ons and Syncs. Defaults to false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended: bool,
    /// Limits on the tenant's objects, storage, writes and CPU use. Each limit has its own default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quota: Quota,
    /// The names of the offerings that the tenant may install on its own clusters. Defaults to all offerings.
    /// An empty list allows none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offerings: Option<Vec<String>>,
    /// The names of the offerings that the tenant may install on the cluster `local`. They are installed into
    /// the tenant's namespace, with the tenant's permissions and without custom values. Defaults to none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub local_offerings: Vec<String>,
    /// The names of offerings on the appliance whose protected kinds, such as cloud resources, the tenant may
    /// use in its namespace. Requires `acceptSharedIdentity`. Defaults to none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<String>,
    /// Confirms that an add-on in `grants` acts on the tenant's objects with the add-on's own identity, such
    /// as its cloud account, which all such tenants share. Defaults to false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accept_shared_identity: bool,
    /// Address ranges, such as `127.0.0.2/32`, that the tenant's URLs and pods may reach although they are
    /// normally blocked. By default the addresses of the appliance, its pods and its metadata service are
    /// blocked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 64)))]
    pub allowed_networks: Vec<String>,
    /// Directories on the appliance whose Git repositories the tenant may read through `file://` addresses.
    /// Defaults to none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(regex(pattern = "^/")))]
    pub allowed_folders: Vec<String>,
    /// The images that the tenant's pods on the appliance may use when the node pulls with the appliance
    /// owner's credentials. An entry is a registry, a path in a registry or an image, spelt as in the pod's
    /// spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 256), regex(pattern = r"^[^\s,]+$")))]
    pub allowed_images: Vec<String>,
    /// If true, the Tenant may take over an existing namespace with its name. The tenant's admins then get
    /// access to every Secret and ServiceAccount in it. Defaults to false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt_namespace: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    /// Whether the member is a `User` or a `Group`.
    pub kind: MemberKind,
    /// The name of the user or group.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The member's role in the tenant's namespace: `Admin` or `Viewer`.
    pub role: TenantRole,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum MemberKind {
    User,
    Group,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum TenantRole {
    Admin,
    Viewer,
}

impl TenantRole {
    pub const ALL: [Self; 2] = [Self::Admin, Self::Viewer];

    pub fn noun(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Viewer => "viewer",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    /// The credential's name, by which you revoke it.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub name: String,
    /// The credential's role in the tenant's namespace: `Admin` or `Viewer`.
    pub role: TenantRole,
    /// When the credential expires.
    #[serde(deserialize_with = "deserialize_clamped")]
    #[schemars(with = "Timestamp", regex(pattern = TIME_IN_ANY_YEAR))]
    pub expires: Timestamp,
    /// For how many seconds a renewal makes the credential valid, counted from the renewal. If this is not
    /// set, the credential's holder cannot renew it.
    #[serde(default, rename = "renewalSeconds", skip_serializing_if = "Option::is_none")]
    pub renewal_seconds: Option<u32>,
}

/// Deserialises a timestamp, and reads any time in the year 9999 as the latest supported time. People write
/// the end of that year for "never", which is beyond the range of `Timestamp`.
fn deserialize_clamped<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.starts_with("9999-") { Ok(time::LATEST) } else { text.parse().map_err(serde::de::Error::custom) }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Quota {
    /// The maximum number of Addons. Defaults to 50.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub addons: Option<u16>,
    /// The maximum number of Syncs. Defaults to 50.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub syncs: Option<u16>,
    /// The maximum number of Clusters, not counting `local`. Defaults to 20.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clusters: Option<u16>,
    /// The maximum number of pods on the appliance, and also of volumes. The pods must meet the restricted
    /// Pod Security Standard. Defaults to 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods: Option<u16>,
    /// The maximum size, in MiB, of the tenant's objects and revision records in the appliance's datastore.
    /// Defaults to 64.
    #[serde(default, rename = "storedMiB", skip_serializing_if = "Option::is_none")]
    pub stored_mib: Option<u16>,
    /// The maximum disk space on the appliance, in MiB, for data fetched from the tenant's sources. Defaults
    /// to 512.
    #[serde(default, rename = "sourceMiB", skip_serializing_if = "Option::is_none")]
    pub source_mib: Option<u16>,
    /// The maximum amount, in MiB, that the tenant may write to the datastore in one minute. Defaults to 16.
    #[serde(default, rename = "writeMiBPerMinute", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub write_mib_per_minute: Option<u16>,
    /// The average share of one CPU, in percent, that Moorage may spend on the tenant's large objects,
    /// sources and expressions. Defaults to 20.
    #[serde(default, rename = "processorPercent", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub processor_percent: Option<u16>,
}

impl Quota {
    pub fn addons(self) -> u32 {
        self.addons.unwrap_or(50).into()
    }

    pub fn syncs(self) -> u32 {
        self.syncs.unwrap_or(50).into()
    }

    pub fn clusters(self) -> u32 {
        self.clusters.unwrap_or(20).into()
    }

    pub fn pods(self) -> u32 {
        self.pods.unwrap_or(0).into()
    }

    pub fn stored_bytes(self) -> u64 {
        u64::from(self.stored_mib.unwrap_or(64)) << 20
    }

    /// Returns the size limit for the manifests of one source. It is a fraction of the storage quota, because
    /// the daemon keeps a few copies in memory while it renders them.
    pub fn manifest_bytes(self) -> u64 {
        self.stored_bytes() / 4
    }

    /// Returns the size limit for the compressed copies of delivered objects that the daemon keeps for the
    /// tenant.
    pub fn delivered_bytes(self) -> u64 {
        self.stored_bytes() / 2
    }

    pub fn source_bytes(self) -> u64 {
        u64::from(self.source_mib.unwrap_or(512)) << 20
    }

    pub fn write_bytes_per_minute(self) -> u64 {
        u64::from(self.write_mib_per_minute.unwrap_or(16).max(1)) << 20
    }

    pub fn processor_percent(self) -> u16 {
        self.processor_percent.unwrap_or(20)
    }
}

/// Whether the tenant is set up, and how much of its quotas it uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TenantStatus {
    #[serde(flatten)]
    pub report: Report,
    /// The number of the tenant's Addons.
    #[serde(default)]
    pub addons: usize,
    /// The number of the tenant's Syncs.
    #[serde(default)]
    pub syncs: usize,
    /// The number of the tenant's Clusters, not counting `local`.
    #[serde(default)]
    pub clusters: usize,
    /// How much of `quota.storedMiB` the tenant uses, in MiB, rounded up.
    #[serde(default, rename = "storedMiB", skip_serializing_if = "Option::is_none")]
    pub stored_mib: Option<u32>,
}

impl Reported for Tenant {
    fn report(&self) -> Option<&Report> {
        self.status.as_ref().map(|status| &status.report)
    }
}
