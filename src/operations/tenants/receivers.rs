//! Lists, sets and removes a tenant's own notification receivers. They are the entries of one Secret in the
//! tenant's namespace, which is read and written with the caller's rights. `notify` sends to them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::api::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    api::RECEIVERS_SECRET,
    config::{NotifyFormat, Topic},
    manifest::yaml,
    notify::{InvalidReceiver, MAX_RECEIVERS, ReceiverFailure, ReceiverSpec},
    operations::{Done, NotFound, OperationContext},
    text::suggest,
};

/// One of a tenant's receivers, without its secrets.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReceiverSummary {
    pub name: String,
    /// The scheme, host and port of its URL. It is null if the receiver is invalid.
    pub origin: Option<String>,
    pub format: Option<NotifyFormat>,
    /// The topics that it is notified about. An empty list means all of them.
    pub topics: Vec<Topic>,
    /// Whether requests to it are signed.
    pub signed: bool,
    /// Why it gets no notifications, if it is invalid or delivery keeps failing.
    pub error: Option<String>,
}

impl OperationContext<'_> {
    pub async fn receivers(&self, failures: &[ReceiverFailure]) -> Result<Vec<ReceiverSummary>> {
        self.require_tenants_namespace().await?;
        let secret = self.find::<Secret>(RECEIVERS_SECRET).await?.unwrap_or_default();
        let summary = |(name, spec): (String, Result<ReceiverSpec, InvalidReceiver>)| {
            let failure = failures.iter().find(|one| one.tenant == self.namespace && one.name == name);
            let invalid = spec.as_ref().err().map(ToString::to_string);
            let spec = spec.ok();
            ReceiverSummary {
                origin: spec.as_ref().map(|spec| spec.url.0.origin().ascii_serialization()),
                format: spec.as_ref().map(|spec| spec.format),
                signed: spec.as_ref().is_some_and(|spec| spec.signing_key.is_some()),
                topics: spec.map(|spec| spec.topics).unwrap_or_default(),
                error: invalid.or_else(|| Some(failure?.cause.clone())),
                name,
            }
        };
        Ok(ReceiverSpec::all_in(&secret).into_iter().map(summary).collect())
    }

    /// Adds a receiver, or replaces the one with this name.
    pub async fn set_receiver(&self, name: &str, spec: &ReceiverSpec) -> Result<Done> {
        self.require_tenants_namespace().await?;
        let refused = || format!("cannot use the receiver {name}");
        let stored = yaml::write(spec).into_bytes();
        ReceiverSpec::parse(&stored).with_context(refused)?;
        let policy = self.delivery.clusters.egress_policy(&self.namespace).await?.unwrap_or_default();
        policy.admit(&spec.url.0).await.with_context(refused)?;
        self.edit_receivers(|entries| {
            if entries.len() >= MAX_RECEIVERS && !entries.contains_key(name) {
                bail!("{}\nRemove one with `moorage tenant notify remove NAME`.", InvalidReceiver::TooMany);
            }
            entries.insert(name.into(), ByteString(stored.clone()));
            Ok(())
        })
        .await?;
        let verb = if self.is_dry_run { "would go" } else { "now go" };
        Ok(Done::with_note(format!("Notifications about {} {verb} to {name}.", self.namespace)))
    }

    pub async fn remove_receiver(&self, name: &str) -> Result<Done> {
        self.require_tenants_namespace().await?;
        self.edit_receivers(|entries| {
            if entries.remove(name).is_none() {
                let hint = suggest::hint(name, entries.keys().map(String::as_str));
                bail!(NotFound(format!("{} has no receiver `{name}`; {hint}", self.namespace)));
            }
            Ok(())
        })
        .await?;
        let verb = if self.is_dry_run { "Would remove" } else { "Removed" };
        Ok(Done::with_note(format!("{verb} the receiver {name}.")))
    }

    async fn edit_receivers(
        &self,
        change: impl Fn(&mut BTreeMap<String, ByteString>) -> Result<()>,
    ) -> Result<()> {
        let change = async |secret: &mut Secret| change(secret.data.get_or_insert_default());
        if self.find::<Secret>(RECEIVERS_SECRET).await?.is_some() {
            return self.edit(RECEIVERS_SECRET, change).await;
        }
        let metadata = ObjectMeta {
            name: Some(RECEIVERS_SECRET.into()),
            namespace: Some(self.namespace.clone()),
            ..ObjectMeta::default()
        };
        let mut secret = Secret { metadata, ..Secret::default() };
        change(&mut secret).await?;
        self.create(&secret).await
    }

    async fn require_tenants_namespace(&self) -> Result<()> {
        if self.delivery.clusters.tenant(&self.namespace).await?.is_none() {
            bail!(NotFound(format!(
                "the namespace {} is not a tenant's\nName a tenant with -n. The appliance owner's own receivers are the `[[notify]]` settings.",
                self.namespace
            )));
        }
        Ok(())
    }
}
