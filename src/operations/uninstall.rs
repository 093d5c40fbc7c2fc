//! Uninstalls an Addon or Sync from all or some of its clusters. The operation first does a dry run on each
//! cluster, because a deletion cannot be undone. It then changes the spec or deletes the owner, and the
//! controllers remove the objects.

use anyhow::{Result, anyhow, bail};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, OperationContext, Owner, is_selected, require_managed, scope::require_unchanged};
use crate::{
    api::{
        Check, CheckPhase, Cluster, ClusterUninstall, DeletionPolicy, Goal, Installation, Management,
        ONCE_ANNOTATION, Operation,
    },
    checks::{CheckContext, CheckRunner},
    clusters::{Connection, shared_watches::Subscriptions},
    config::Name,
    delivery::{
        Delivery, Error,
        masking::{read_credentials, read_enrolments, read_secrets},
    },
    plan::{
        addon::dependencies,
        masking::shared_credentials::Enrolments,
        rollout::placement::{self, ClusterRelation},
    },
    text::suggest,
};

// Newer fields are sent only when they are set, because an older daemon rejects fields that it does not know.
#[derive(Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Removal {
    /// Uninstall only from these clusters. The add-on or Sync is not deleted, and stays on the others
    #[arg(long = "cluster", value_name = "NAME")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<Name>,
    /// Allow deleting this CRD even though custom resources of it exist, or objects of this protected kind
    #[arg(long, value_name = "CRD|KIND,...", value_delimiter = ',')]
    allow_deleting: Vec<String>,
    /// Also delete users' objects that represent cloud resources, but keep the cloud resources themselves
    #[arg(long)]
    abandon: bool,
    /// Do not run delete hooks
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    no_hooks: bool,
}

impl Removal {
    pub async fn run<P: Owner>(self, context: &OperationContext<'_>, name: &str) -> Result<Done> {
        let owner: P = context.get(name).await?;
        if self.clusters.is_empty() && !owner.is_deleting() {
            context
                .refuse_if_held(&owner, "Commit `deletionPolicy: Uninstall`, and then remove it from")
                .await?;
        }
        // An owner that is already being deleted is not refused, so that the request can be repeated with
        // more permissions.
        if owner.delivery_spec().management == Management::Unmanaged {
            require_managed(context, &owner)?;
        }
        let all_installations: Vec<Installation> = context.delivery.appliance.fetch_all(None, "").await?;
        let enrolments = read_enrolments(context.delivery).await?;
        let mut installations = context.installations(&owner).await?;
        let mut notices = self.check_clusters(context, &owner, &installations)?;
        installations.retain(|one| is_selected(&self.clusters, &one.spec.cluster));
        for installation in &installations {
            let found = self.dry_run(context, installation, &all_installations, &enrolments).await?;
            notices.extend(found.iter().map(|notice| format!("{}: {notice}.", installation.spec.cluster)));
        }
        let places: Vec<_> = installations
            .iter()
            .map(|one| (&one.spec.cluster, &one.spec.package.version, one.spec.goal))
            .collect();
        let update_spec = async |stored: &mut P| {
            require_unchanged(&owner, stored)?;
            if self.clusters.is_empty() {
                self.request_on_all_clusters(stored);
            } else {
                self.request_on_clusters(stored, &installations);
            }
            Ok((&places, &notices))
        };
        context.edit(name, update_spec).await?;
        if context.is_dry_run {
            let managed = installations.iter().filter(|one| !one.is_finished());
            let removals = managed.map(|one| format!("{}: it would be uninstalled.", one.spec.cluster));
            notices.splice(..0, removals);
        } else if self.clusters.is_empty() {
            context.api().remove(&owner).await?;
        }
        Ok(Done { notes: notices })
    }

    /// Fails if `--cluster` names a cluster on which the owner is not managed. Returns a note for each
    /// cluster from which it is already uninstalled.
    fn check_clusters<P: Owner>(
        &self,
        context: &OperationContext<'_>,
        owner: &P,
        installations: &[Installation],
    ) -> Result<Vec<String>> {
        let name = owner.name_any();
        let present = || installations.iter().map(|one| one.spec.cluster.as_str());
        let mut notes = Vec::new();
        for cluster in self.clusters.iter().map(|cluster| &**cluster) {
            let is_present = present().any(|other| other == cluster);
            if !is_present && owner.delivery_spec().uninstall_on(cluster).is_some() {
                notes.push(format!("{cluster}: it is uninstalled there already."));
            } else if !is_present {
                bail!("{name} is not on a cluster `{cluster}`; {}", suggest::hint(cluster, present()));
            } else if matches!(
                placement::goal(owner.delivery_spec(), cluster, ClusterRelation::Selected),
                Goal::Released | Goal::Abandoned
            ) {
                bail!(
                    "{name} is released from {cluster}, so Moorage does not remove it there; to manage it again, run `{} --cluster {cluster}`",
                    context.command::<P>("adopt", &name)
                );
            }
        }
        Ok(notes)
    }

    fn request_on_all_clusters(&self, owner: &mut impl Owner) {
        let delivery_spec = owner.delivery_spec_mut();
        delivery_spec.deletion_policy = DeletionPolicy::Uninstall;
        // An earlier uninstall from one cluster may be stuck because it lacks these permissions.
        for entry in &mut delivery_spec.uninstalled_from {
            *entry = self.entry_for(&entry.cluster);
        }
        let user_values = owner.user_values_mut();
        user_values.allow_deleting.clone_from(&self.allow_deleting);
        user_values.abandon_resources = self.abandon;
        user_values.skip_hooks |= self.no_hooks;
        // Otherwise the permissions would be removed when an earlier change becomes Ready.
        owner.annotations_mut().remove(ONCE_ANNOTATION);
    }

    fn request_on_clusters(&self, owner: &mut impl Owner, installations: &[Installation]) {
        let delivery_spec = owner.delivery_spec_mut();
        for cluster in installations.iter().map(|one| &one.spec.cluster) {
            delivery_spec.cancel_uninstall_on(cluster);
            delivery_spec.uninstalled_from.push(self.entry_for(cluster));
            // The adoption permission was for what is being uninstalled. It must not allow a later Helm
            // release to be taken over.
            delivery_spec.adopt.retain(|adoption| adoption.cluster != *cluster);
        }
    }

    fn entry_for(&self, cluster: &str) -> ClusterUninstall {
        ClusterUninstall {
            cluster: cluster.into(),
            allow_deleting: self.allow_deleting.clone(),
            abandon_resources: self.abandon,
            skip_hooks: self.no_hooks,
        }
    }

    /// Does a dry run of the uninstall on one cluster, and returns notices. A deletion cannot be undone, so
    /// whatever the controller would refuse is refused here first.
    async fn dry_run(
        &self,
        context: &OperationContext<'_>,
        installation: &Installation,
        all_installations: &[Installation],
        enrolments: &Enrolments,
    ) -> Result<Vec<String>> {
        let spec = &installation.spec;
        let status = installation.status.clone().unwrap_or_default();
        if matches!(spec.goal, Goal::Released | Goal::Abandoned) {
            return Ok(vec!["it is released there, so it is not uninstalled".into()]);
        }
        let is_related = |other: &&Installation| {
            dependencies::is_relevant(installation, Operation::Uninstall, other, |namespace| {
                context.delivery.clusters.is_restricted(namespace)
            })
        };
        let related: Vec<_> = all_installations.iter().filter(is_related).collect();
        if let Some(wait) = dependencies::blocker(installation, Operation::Uninstall, &related) {
            return Ok(vec![format!("{}, so the uninstall waits until that is gone", wait.message)]);
        } else if !status.touched {
            return Ok(Vec::new());
        }
        let cluster = context.cluster(&spec.cluster).await?;
        let delivery = context.delivery;
        let mut permitted = installation.clone();
        self.entry_for(&spec.cluster).apply_permissions(&mut permitted.spec.user_values);
        let plan = async {
            let connection = delivery.connect(&cluster).await?;
            match blocking_check(delivery, installation, &cluster, &connection, enrolments).await? {
                Some(blocking_check) => Ok(Err(blocking_check)),
                None => delivery.plan_uninstall(&connection, &permitted).await.map(Ok),
            }
        };
        match plan.await {
            Ok(Ok(notices)) => Ok(notices),
            Ok(Err(blocking_check)) => bail!("nothing was changed; {}: {blocking_check}", spec.cluster),
            Err(error) if error.is_cluster_unavailable() => Err(anyhow!(error).context(format!(
                "nothing was changed; to give up on {0}, run `{1} --cluster {0} --abandon` first",
                spec.cluster,
                spec.owner.command("release") + &context.namespace_flag()
            ))),
            Err(error) => {
                let outcome = error.outcome();
                bail!(
                    "nothing was changed; {}: {}\n{}",
                    spec.cluster,
                    outcome.message,
                    outcome.next_step.unwrap_or_default()
                )
            }
        }
    }
}

/// Runs the read-only `before` checks, and returns the message of one that blocks the uninstall. Checks that
/// have effects or a period are left to the controller.
async fn blocking_check(
    delivery: &Delivery,
    installation: &Installation,
    cluster: &Cluster,
    connection: &Connection,
    enrolments: &Enrolments,
) -> Result<Option<String>, Error> {
    let spec = &installation.spec;
    let operation = Operation::Uninstall;
    let of_cluster =
        cluster.spec.before.iter().filter(|check| spec.user_values.enables_check(check, operation));
    let is_quick = |check: &&Check| !check.has_side_effects() && !check.warn && check.period.is_none();
    let checks: Vec<_> = of_cluster.chain(spec.before(operation)).filter(is_quick).collect();
    if checks.is_empty() {
        return Ok(None);
    }
    let context = CheckContext {
        cluster,
        owner_uid: installation.uid().unwrap_or_default(),
        attempt: "rehearsal".into(),
        namespace: spec.target_namespace.clone(),
        from: installation.status.as_ref().and_then(|status| status.version.clone()),
        to: spec.package.version.clone(),
        traceparent: None,
        connection_pool: &delivery.clusters,
        appliance: &delivery.appliance,
    };
    let sharing = enrolments.masked_for(&installation.namespace().unwrap_or_default(), &spec.cluster);
    let mut secrets = read_secrets(&delivery.appliance, installation).await?;
    secrets.extend(&read_credentials(&delivery.appliance, &sharing).await?);
    let mut trial = CheckRunner {
        cluster: connection,
        context,
        results: &mut Vec::new(),
        subscriptions: &mut Subscriptions::new(),
    };
    Ok(trial
        .run(checks, CheckPhase::Before, &secrets)
        .await?
        .map(|wait| wait.message.replacen("waiting for check", "refused by check", 1)))
}
