//! The logic that the Addon and Sync controllers share. It creates, updates and deletes one Installation for
//! each cluster, as `plan::rollout::installations` decides. It then summarises those Installations for the
//! owner's status.

use std::{collections::HashMap, sync::Arc, time::Duration};

use kube::{ResourceExt, runtime::controller::Action};

use super::{Context, FAILURE_BACKOFF, RESYNC_INTERVAL, requeue_for};
use crate::{
    api::{
        self, CLUSTER_LABEL, DeletionPolicy, FINALIZER, FleetStatus, Installation, InstallationOwner,
        InstallationSpec, OfferingSpec, Package, Phase, Reason, Report, Reported, RolloutPolicy,
    },
    clusters::{Connection, Error, Kind, RejectionKind},
    delivery::{self, values},
    manifest::ObjectKey,
    plan::{
        addon::permissions,
        application,
        outcome::Outcome,
        rollout::{
            context::OwnerContext,
            installations::{self, Step},
            labels::LabelUse,
        },
        stored::decode,
        tenant::budget,
        values::size_limits,
    },
    time,
};

/// The result of reconciling an owner's Installations.
pub(super) struct OwnerResult {
    /// The owner's report and per-cluster status, or `None` if there is no status to write.
    pub status: Option<(Report, FleetStatus)>,
    pub next: Action,
}

impl OwnerResult {
    fn without_status(next: Action) -> Self {
        Self { status: None, next }
    }
}

/// Makes the owner's Installations match its spec, as far as the rollout allows.
///
/// `package` is what to deliver, or why that is unknown. `source_failure` is a failure to report although the
/// package is still usable. `offering` and `channel_halt` are as in [`OwnerContext`]. `interval` is the longest
/// time until the owner's next reconcile.
pub(super) async fn reconcile_installations<P: InstallationOwner + Kind>(
    owner: &P,
    context: &Context,
    existing: &[Installation],
    (package, source_failure): (Result<&Package, &Outcome>, Option<Outcome>),
    (offering, channel_halt): (Option<&OfferingSpec>, Option<Outcome>),
    interval: Duration,
) -> Result<OwnerResult, Error> {
    let appliance = &context.delivery.appliance;
    let namespace = owner.namespace().unwrap_or_default();
    // An unreadable owner gets here only when it is being released or deleted.
    let decode_failure = api::unreadable(owner).map(decode::outcome);
    let package = decode_failure.as_ref().map_or(package, Err);
    let clusters = context.clusters.in_namespace(&namespace);
    let applications = context.applications.in_namespace(&namespace);
    let may_uninstall = owner.is_deleting()
        && (owner.delivery_spec().deletion_policy == DeletionPolicy::Uninstall
            || !owner.delivery_spec().uninstalled_from.is_empty());
    // Digests are needed only if a change can be delayed. Otherwise each Installation follows `valuesFrom`
    // and its source directly.
    let can_be_delayed = owner.delivery_spec().rollout != RolloutPolicy::default()
        || applications.iter().any(|application| application::includes(application, owner));
    let values_digest = match can_be_delayed {
        true => {
            values::digest_of_sources(appliance, &namespace, owner.user_values(), owner.original_uid()).await
        }
        false => Ok(None),
    };
    let (values_digest, values_failure) = match values_digest {
        Ok(digest) => (digest, None),
        Err(delivery::Error::Cluster(error)) => return Err(error),
        Err(error) => (None, Some(error.outcome())),
    };
    let source_digest = match package.ok().filter(|_| can_be_delayed) {
        Some(package) => context.delivery.source_digest(&namespace, package, owner.original_uid()).await?,
        None => None,
    };
    let mut seen = OwnerContext {
        clusters: clusters.iter().map(Arc::as_ref).collect(),
        installations: existing,
        is_parent_deleting: may_uninstall
            && (decode_failure.is_some() || is_bulk_deletion(appliance, &namespace).await?),
        restricted: context.delivery.clusters.is_restricted(&namespace),
        offering,
        channel_halt,
        values_digest,
        source_digest,
        source_label_use: LabelUse::All,
        applications: applications.iter().map(Arc::as_ref).collect(),
        now: time::now(),
    };
    if let Some(package) = package.ok().filter(|_| has_relabelled_cluster(&seen) && !owner.is_deleting()) {
        seen.source_label_use = context.label_uses.of(owner, package, &context.delivery).await;
    }
    let mut plan = installations::decide(owner, values_failure.as_ref().map_or(package, Err), &seen);
    if owner.is_deleting() && plan.steps.is_empty() {
        return appliance
            .remove_finalizer(owner)
            .await
            .map(|()| OwnerResult::without_status(Action::await_change()));
    }
    // Update the permissions before writing any Installation, so that none applies to a change that it was
    // not given for.
    let mut revised = owner.clone();
    if package.is_ok_and(|package| permissions::clear_outdated_force_version(&mut revised, &package.version))
        || plan
            .progress
            .as_ref()
            .is_some_and(|course| permissions::bind_to_rollout(&mut revised, &course.rollout.id))
    {
        return update_and_requeue(appliance, owner, &revised).await;
    }
    let steps = plan.steps.drain(..).map(|step| step.adjust_if_unreadable(owner.user_values(), package.ok()));
    let (installations, refusal) = write_installations(context, &namespace, steps.collect()).await?;
    let is_refused = refusal.is_some();
    if owner.is_deleting() && installations.is_empty() && refusal.is_none() {
        return Ok(OwnerResult::without_status(Action::requeue(RESYNC_INTERVAL)));
    }
    let interval = plan.requeue_after().map_or(interval, |due| due.min(interval));
    let (outcome, mut fleet_status) = plan.summarise(owner, source_failure.or(refusal), &installations);
    if outcome.phase == Phase::Ready && permissions::revoke_after_ready(&mut revised) {
        return update_and_requeue(appliance, owner, &revised).await;
    }
    fleet_status.changes = context.change_history(owner, fleet_status.rollout.as_ref(), package.ok());
    let report = outcome.report_for(owner, time::now());
    let interval = if is_refused { interval.min(FAILURE_BACKOFF.since(report.since)) } else { interval };
    context.publish_rollout(owner, fleet_status.rollout.as_ref(), &report).await;
    Ok(OwnerResult { next: requeue_for(&report, interval), status: Some((report, fleet_status)) })
}

fn has_relabelled_cluster(seen: &OwnerContext<'_>) -> bool {
    let labels: HashMap<_, _> = seen.clusters.iter().map(|one| (one.name_any(), one.labels())).collect();
    seen.installations.iter().any(|one| {
        let given = one.spec.cluster_labels.as_ref();
        given.zip(labels.get(&one.spec.cluster)).is_some_and(|(given, present)| given != *present)
    })
}

/// Stores the revised owner, and requeues it at once.
async fn update_and_requeue<P: Kind>(
    appliance: &Connection,
    owner: &P,
    revised: &P,
) -> Result<OwnerResult, Error> {
    appliance.update(owner, revised).await?;
    Ok(OwnerResult::without_status(Action::requeue(Duration::ZERO)))
}

/// Returns whether the namespace or one of Moorage's CRDs is being deleted, which deletes owners in bulk. It
/// reads from the API server, because the result decides whether to uninstall.
async fn is_bulk_deletion(appliance: &Connection, namespace: &str) -> Result<bool, Error> {
    for key in api::definition_names().map(ObjectKey::crd).into_iter().chain([ObjectKey::core(
        "Namespace",
        None,
        namespace,
    )]) {
        if appliance
            .get_metadata(&key)
            .await?
            .is_none_or(|live| live["metadata"].get("deletionTimestamp").is_some())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Creates, updates and deletes Installations. Returns the Installations as they are afterwards, and the
/// reason if one could not be written.
async fn write_installations(
    context: &Context,
    namespace: &str,
    steps: Vec<Step<'_>>,
) -> Result<(Vec<Installation>, Option<Outcome>), Error> {
    let appliance = &context.delivery.appliance;
    let mut installations = Vec::new();
    let mut refusal = None;
    for step in steps {
        let stored = step.stored();
        if let Step::Create(spec) | Step::Update(_, spec) = &step
            && let Err(excess) = size_limits::check_installation(spec)
        {
            let failure =
                Outcome::failed(Reason::TooLarge, format!("cannot write an Installation: {excess}"));
            refusal = Some(
                failure
                    .with_next_step("Move the manifests to Git or a registry, or the values to valuesFrom."),
            );
            installations.extend(stored.cloned());
            continue;
        }
        let written = match step {
            Step::Keep(installation) if installation.is_deleting() && installation.is_finished() => continue,
            Step::Keep(installation) => Ok(installation.clone()),
            Step::Create(spec) => create(context, &new_installation(namespace, spec)).await,
            Step::Update(installation, spec) => appliance.set_spec(installation, &spec).await,
            Step::Delete(installation) => {
                appliance.remove(installation).await?;
                continue;
            }
        };
        match written {
            Ok(installation) => installations.push(installation),
            Err(Error::Rejected { message, kind: RejectionKind::OverBudget, .. }) => {
                refusal = Some(budget::outcome(&format!("cannot write an Installation: {message}")));
                installations.extend(stored.cloned());
            }
            Err(Error::Rejected { code, message, .. }) if code != 409 => {
                let message = format!("cannot write an Installation: {message}");
                refusal = Some(
                    Outcome::progressing(Reason::ApiError, message, Duration::from_mins(1))
                        .with_next_step("Moorage keeps trying."),
                );
            }
            Err(error) => return Err(error),
        }
    }
    installations.sort_by(|a, b| a.spec.cluster.cmp(&b.spec.cluster));
    Ok((installations, refusal))
}

async fn create(context: &Context, installation: &Installation) -> Result<Installation, Error> {
    context.expectations.expect(installation);
    let created = context.delivery.appliance.create(installation).await;
    // The rejection may mean that the Installation exists. It may then never change again, so no watch event
    // would clear the expectation.
    if matches!(created, Err(Error::Rejected { .. })) {
        context.expectations.forget(installation);
    }
    created
}

/// Builds a new Installation. It has no owner reference, because Kubernetes' garbage collector would delete
/// it before an uninstall could run.
fn new_installation(namespace: &str, spec: InstallationSpec) -> Installation {
    let labels = [
        (spec.owner.kind.label().into(), spec.owner.name.clone()),
        (CLUSTER_LABEL.into(), spec.cluster.clone()),
    ];
    let mut installation = Installation::new(&spec.name(), spec);
    installation.metadata.namespace = Some(namespace.into());
    installation.metadata.labels = Some(labels.into());
    installation.metadata.finalizers = Some(vec![FINALIZER.into()]);
    installation
}
