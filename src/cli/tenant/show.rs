//! `tenant list`, `tenant show` and `tenant quota`. The appliance owner sees every tenant, and a member sees
//! its own.

use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;

use crate::{
    api::{Credential, Reported, Tenant},
    cli::{
        output::{self, Format},
        session::Session,
    },
    clusters,
    config::Name,
    operations::without_managed_fields,
    plan::tenant::{quota::QuotaUse, roles},
    server::api::CallerInfo,
    text::count,
    time,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Show {
    /// The tenant's name [default: the namespace of -n or of your login]
    name: Option<Name>,
    #[command(flatten)]
    format: Format,
}

impl Show {
    fn name<'a>(&'a self, session: &'a Session) -> &'a str {
        self.name.as_deref().unwrap_or(&session.namespace)
    }

    pub(super) async fn tenant(self, session: &Session) -> Result<()> {
        self.format.show(&session.tenant(self.name(session)).await?, show);
        Ok(())
    }

    pub(super) async fn quota(self, session: &Session) -> Result<()> {
        let quotas: Vec<QuotaUse> =
            session.daemon.get(&format!("tenants/{}/quota", self.name(session))).await?;
        let row =
            |quota: &QuotaUse| [quota.resource.clone(), output::text(quota.used), quota.limit.to_string()];
        self.format.show(&quotas, |all| output::table(["RESOURCE", "USED", "LIMIT"], all.iter().map(row)));
        Ok(())
    }
}

/// Returns every Tenant or, for a caller that may not list them, those of its own namespaces.
async fn visible_tenants(session: &Session) -> Result<Vec<Tenant>> {
    let is_forbidden = |error: &clusters::Error| error.code() == Some(403);
    match session.api().fetch_all(None, "").await {
        Err(error) if is_forbidden(&error) => {}
        listed => return Ok(listed?),
    }
    let mut own = Vec::new();
    for namespace in session.daemon.get::<CallerInfo>("me").await?.namespaces {
        match session.api().fetch(None, &namespace).await {
            Err(error) if is_forbidden(&error) => {}
            found => own.extend(found?),
        }
    }
    Ok(own)
}

fn labels(tenant: &Tenant) -> String {
    tenant.labels().iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

pub(super) async fn list(session: &Session, format: Format) -> Result<()> {
    let row = |tenant: &Tenant| {
        let status = tenant.status.clone().unwrap_or_default();
        let quota = tenant.spec.quota;
        [
            tenant.name_any(),
            tenant.current_phase().to_string(),
            format!("{}/{}", status.addons, quota.addons()),
            format!("{}/{}", status.syncs, quota.syncs()),
            format!("{}/{}", status.clusters, quota.clusters()),
            output::age_of(tenant),
            labels(tenant),
            status.report.message,
        ]
    };
    let header = ["NAME", "PHASE", "ADDONS", "SYNCS", "CLUSTERS", "AGE", "LABELS", "MESSAGE"];
    format.show(&without_managed_fields(visible_tenants(session).await?), |all| {
        output::table(header, all.iter().map(row))
    });
    Ok(())
}

fn budget(tenant: &Tenant) -> String {
    let quota = tenant.spec.quota;
    let used = tenant.status.as_ref().and_then(|status| status.stored_mib);
    format!(
        "{}{} MiB stored, {} MiB of sources, {} MiB of writes in a minute, {}% of a CPU",
        used.map(|used| format!("{used} of ")).unwrap_or_default(),
        quota.stored_bytes() >> 20,
        quota.source_bytes() >> 20,
        quota.write_bytes_per_minute() >> 20,
        quota.processor_percent()
    )
}

fn show(tenant: &Tenant) {
    let spec = &tenant.spec;
    let report = tenant.latest_report();
    let quota = tenant.spec.quota;
    let limits = [
        (quota.addons(), "Addon"),
        (quota.syncs(), "Sync"),
        (quota.clusters(), "cluster"),
        (quota.pods(), "pod"),
    ];
    let listed = |names: &[String]| if names.is_empty() { "none".into() } else { names.join(", ") };
    output::fields([
        ("Name", tenant.name_any()),
        ("Description", spec.description.clone()),
        ("Labels", labels(tenant)),
        ("Phase", format!("{}: {}", report.phase(), report.message)),
        ("Next step", output::text(report.distinct_next_step())),
        ("Quota", limits.map(|(most, noun)| count(most as usize, noun)).join(", ")),
        ("Budget", budget(tenant)),
        ("Offerings", spec.offerings.as_deref().map_or("any".into(), listed)),
        ("On local", listed(&spec.local_offerings)),
        ("Granted", spec.grants.join(", ")),
        ("May reach", [&spec.allowed_networks[..], &spec.allowed_folders].concat().join(", ")),
        ("May pull", spec.allowed_images.join(", ")),
    ]);
    let members = spec.members.iter().map(|one| {
        [format!("{:?}", one.kind), one.name.clone(), one.role.noun().into(), String::new(), String::new()]
    });
    let credential = |one: &Credential| {
        let renewal = one.renewal_seconds.map(|seconds| time::roughly(Duration::from_secs(seconds.into())));
        [
            "Credential".into(),
            one.name.clone(),
            one.role.noun().into(),
            one.expires.to_string(),
            output::text(renewal),
        ]
    };
    let credentials = roles::unexpired(tenant, time::now()).map(credential);
    say!("");
    output::table(["KIND", "NAME", "ROLE", "EXPIRES", "RENEWS FOR"], members.chain(credentials));
}
