//! The flags of `tenant create` and `tenant update`, and how they change a Tenant's labels and spec. A
//! field that no flag mentions keeps its value.

use anyhow::{Result, bail};
use ipnet::IpNet;
use kube::ResourceExt;

use crate::{
    api::{Member, MemberKind, Quota, Tenant, TenantRole, TenantSpec},
    cli::arguments::label,
};

// A flag that takes a list replaces the whole list. With no value, it empties the list.
#[derive(clap::Args)]
pub(super) struct TenantFlags {
    /// A description of the tenant, which the usage report includes
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
    /// Label the Tenant, so that the waves of an offering's rollout can select it. Repeat the flag for more
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Remove a label from the Tenant
    #[arg(long = "remove-label", value_name = "KEY")]
    removed_labels: Vec<String>,
    /// Add a member who may make changes: a user such as oidc:ann@example.com, or a group such as
    /// group:oidc:platform
    #[arg(long = "admin", value_name = "WHO")]
    admins: Vec<String>,
    /// Add a member who may read everything except Secrets
    #[arg(long = "viewer", value_name = "WHO")]
    viewers: Vec<String>,
    /// Remove a member
    #[arg(long = "remove-member", value_name = "WHO")]
    removed_members: Vec<String>,
    /// The maximum number of add-ons [default: 50]
    #[arg(long, value_name = "COUNT")]
    max_addons: Option<u16>,
    /// The maximum number of Syncs [default: 50]
    #[arg(long, value_name = "COUNT")]
    max_syncs: Option<u16>,
    /// The maximum number of clusters [default: 20]
    #[arg(long, value_name = "COUNT")]
    max_clusters: Option<u16>,
    /// The maximum number of pods on the appliance. They must meet the restricted Pod Security Standard
    /// [default: 0]
    #[arg(long, value_name = "COUNT")]
    max_pods: Option<u16>,
    /// The maximum size of the tenant's objects in the appliance's datastore [default: 64]
    #[arg(long, value_name = "MIB")]
    max_stored_mib: Option<u16>,
    /// The maximum disk space on the appliance for the tenant's downloaded sources [default: 512]
    #[arg(long, value_name = "MIB")]
    max_source_mib: Option<u16>,
    /// The maximum amount that the tenant may write to the datastore in a minute [default: 16]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u16).range(1..))]
    max_write_mib_per_minute: Option<u16>,
    /// The average share of one CPU that processing the tenant's large objects, sources and expressions may
    /// use [default: 20]
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u16).range(1..))]
    max_processor_percent: Option<u16>,
    /// The only offerings that the tenant may install on its own clusters [default: any]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', num_args = 0..=1)]
    offerings: Option<Vec<String>>,
    /// Undo --offerings, so that the tenant may install any offering on its own clusters
    #[arg(long, conflicts_with = "offerings")]
    any_offering: bool,
    /// The offerings that the tenant may install on `local`, the appliance's own cluster [default: none]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', num_args = 0..=1)]
    local_offerings: Option<Vec<String>>,
    /// Offerings installed on the appliance whose custom resources the tenant may create, such as
    /// config-connector
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', num_args = 0..=1)]
    grants: Option<Vec<String>>,
    /// Accept that the tenant's custom resources act with the add-on's cloud identity. --grants requires this
    #[arg(long)]
    accept_shared_identity: bool,
    /// Addresses of the appliance, its pods or its metadata service that the tenant's URLs and pods may
    /// connect to
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', num_args = 0..=1)]
    allowed_networks: Option<Vec<IpNet>>,
    /// Directories on the appliance from which the tenant may read Git repositories
    #[arg(long, value_name = "DIR,...", value_delimiter = ',', num_args = 0..=1)]
    allowed_folders: Option<Vec<String>>,
    /// The registries, repository paths or images that the tenant's pods may use, if the node pulls images
    /// with your credentials
    #[arg(long, value_name = "IMAGE,...", value_delimiter = ',', num_args = 0..=1)]
    allowed_images: Option<Vec<String>>,
    /// Block all of the tenant's members and credentials. --suspended=false unblocks them
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    suspended: Option<bool>,
    /// Use a namespace that already exists. The tenant gets access to every Secret and ServiceAccount in it
    #[arg(long)]
    adopt_namespace: bool,
}

fn member(who: &str) -> (MemberKind, &str) {
    who.strip_prefix("group:").map_or((MemberKind::User, who), |group| (MemberKind::Group, group))
}

/// Removes a member, and returns whether it was in the list.
fn remove_member(members: &mut Vec<Member>, who: &str) -> bool {
    members.extract_if(.., |one| (one.kind, one.name.as_str()) == member(who)).count() > 0
}

fn replace<T: Clone>(field: &mut T, given: &Option<T>) {
    given.iter().for_each(|given| field.clone_from(given));
}

impl TenantFlags {
    pub fn apply(&self, tenant: &mut Tenant) -> Result<()> {
        for key in &self.removed_labels {
            if tenant.labels_mut().remove(key).is_none() {
                bail!("there is no label `{key}`; see `moorage tenant show`");
            }
        }
        for (key, value) in &self.labels {
            tenant.labels_mut().insert(key.clone(), value.clone());
        }
        self.apply_to_spec(&mut tenant.spec)
    }

    fn apply_to_spec(&self, spec: &mut TenantSpec) -> Result<()> {
        for who in &self.removed_members {
            if !remove_member(&mut spec.members, who) {
                bail!("{who} is not a member; see `moorage tenant show`");
            }
        }
        for (role, added) in [(TenantRole::Admin, &self.admins), (TenantRole::Viewer, &self.viewers)] {
            for who in added {
                remove_member(&mut spec.members, who);
                let (kind, name) = member(who);
                spec.members.push(Member { kind, name: name.into(), role });
            }
        }
        let quota = spec.quota;
        spec.quota = Quota {
            addons: self.max_addons.or(quota.addons),
            syncs: self.max_syncs.or(quota.syncs),
            clusters: self.max_clusters.or(quota.clusters),
            pods: self.max_pods.or(quota.pods),
            stored_mib: self.max_stored_mib.or(quota.stored_mib),
            source_mib: self.max_source_mib.or(quota.source_mib),
            write_mib_per_minute: self.max_write_mib_per_minute.or(quota.write_mib_per_minute),
            processor_percent: self.max_processor_percent.or(quota.processor_percent),
        };
        let networks =
            self.allowed_networks.as_ref().map(|ranges| ranges.iter().map(IpNet::to_string).collect());
        spec.offerings = self.offerings.clone().or(spec.offerings.take()).filter(|_| !self.any_offering);
        replace(&mut spec.description, &self.description);
        replace(&mut spec.local_offerings, &self.local_offerings);
        replace(&mut spec.grants, &self.grants);
        replace(&mut spec.allowed_networks, &networks);
        replace(&mut spec.allowed_folders, &self.allowed_folders);
        replace(&mut spec.allowed_images, &self.allowed_images);
        replace(&mut spec.suspended, &self.suspended);
        spec.adopt_namespace |= self.adopt_namespace;
        spec.accept_shared_identity |= self.accept_shared_identity;
        if !spec.grants.is_empty() && !spec.accept_shared_identity {
            bail!(
                "the add-on acts on granted kinds with its own identity, so the tenant could do anything that the add-on's cloud account can; \
                 pass --accept-shared-identity, or give the tenant an appliance of its own"
            );
        }
        Ok(())
    }
}
