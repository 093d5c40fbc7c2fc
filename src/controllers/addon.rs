//! Keeps one Installation for each cluster that an Addon is on, and sums them up in its status.

use std::{sync::Arc, time::Duration};

use kube::{ResourceExt, runtime::controller::Action};

use super::{Context, SAFETY_NET, next_pass};
use crate::{
    api::{
        self, ADDON_LABEL, ALLOW_ONCE_ANNOTATION, Addon, AddonStatus, CLUSTER_LABEL, ClusterPhase,
        DeletionPolicy, FINALIZER, Installation, InstallationSpec, Phase, Reported,
    },
    clusters::{Connection, Error},
    delivery::{self, values},
    manifest::ObjectKey,
    plan::{
        self,
        addon::{Seen, Step},
        outcome::Outcome,
        resolve::Resolution,
        summary,
    },
    support::time,
};

const MOST_CUSTOM_VALUES: usize = 100;

pub(super) async fn reconcile(addon: Addon, context: Arc<Context>) -> Result<Action, Error> {
    let appliance = &context.delivery.appliance;
    let addon = appliance.hold(addon).await?;
    let namespace = addon.namespace().unwrap_or_default();
    let existing: Vec<Installation> =
        appliance.fetch_all(Some(&namespace), &format!("{ADDON_LABEL}={}", addon.name_any())).await?;
    let catalog = context.offerings.state();
    let clusters =
        context.clusters.cache.state_filter(|cluster| cluster.metadata.namespace == addon.metadata.namespace);
    let seen = Seen {
        catalog: catalog.iter().map(Arc::as_ref).collect(),
        clusters: clusters.iter().map(Arc::as_ref).collect(),
        installations: &existing,
        values: match values::gather(appliance, &namespace, &addon.spec.wishes).await {
            Ok(gathered) => Ok(gathered.tree),
            Err(delivery::Error::Cluster(error)) => return Err(error),
            Err(error) => Err(error.outcome()),
        },
        swept: addon.is_deleting()
            && addon.spec.deletion_policy == DeletionPolicy::Uninstall
            && is_swept(appliance, &namespace).await?,
        restricted: context.delivery.clusters.is_restricted(&namespace),
    };
    let plan = plan::addon::decide(&addon, &seen);
    if addon.is_deleting() && plan.steps.is_empty() {
        appliance.unhold(&addon).await?;
        return Ok(Action::await_change());
    }
    let (installations, refusal) = take_steps(appliance, &namespace, plan.steps).await?;
    if addon.is_deleting() && installations.is_empty() && refusal.is_none() {
        return Ok(Action::requeue(SAFETY_NET));
    }
    let interval = if refusal.is_some() { Duration::from_secs(5) } else { SAFETY_NET };
    let outcome = summary::summarise(addon.spec.management, plan.trouble.or(refusal), &installations);
    let status = status(&addon, outcome, plan.resolution.as_ref(), &installations);
    if status.report.phase() == Phase::Ready && addon.annotations().contains_key(ALLOW_ONCE_ANNOTATION) {
        let mut spent = addon;
        spent.annotations_mut().remove(ALLOW_ONCE_ANNOTATION);
        spent.spec.wishes.allow_deleting.clear();
        return appliance.replace(&spent).await.map(|_| Action::requeue(Duration::ZERO));
    }
    if addon.status.as_ref() != Some(&status) {
        appliance.set_status(&addon, &status).await?;
    }
    Ok(next_pass(&status.report, interval))
}

/// Read from the API server, since an uninstall hangs on the answer.
async fn is_swept(appliance: &Connection, namespace: &str) -> Result<bool, Error> {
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

/// Returns the Installations as they are now, and why one could not be written.
async fn take_steps(
    appliance: &Connection,
    namespace: &str,
    steps: Vec<Step<'_>>,
) -> Result<(Vec<Installation>, Option<Outcome>), Error> {
    let (mut installations, mut refusal) = (Vec::new(), None);
    for step in steps {
        let written = match step {
            Step::Keep(installation) if installation.is_deleting() && installation.is_finished() => continue,
            Step::Keep(installation) => Ok(installation.clone()),
            Step::Create(spec) => appliance.create(&new_installation(namespace, spec)).await,
            Step::Update(installation, spec) => appliance.set_spec(installation, &spec).await,
            Step::Delete(installation) => {
                appliance.remove(installation).await?;
                continue;
            }
        };
        match written {
            Ok(installation) => installations.push(installation),
            Err(Error::Refused { code, message }) if code != 409 => {
                let message = format!("cannot write an Installation: {message}");
                refusal = Some(
                    Outcome::progressing("ApiError", message, Duration::from_mins(1))
                        .then("Moorage keeps trying."),
                );
            }
            Err(error) => return Err(error),
        }
    }
    installations.sort_by(|a, b| a.spec.cluster.cmp(&b.spec.cluster));
    Ok((installations, refusal))
}

/// It has no owner reference: the garbage collector would delete it before an uninstall could run.
fn new_installation(namespace: &str, spec: InstallationSpec) -> Installation {
    let labels =
        [(ADDON_LABEL.into(), spec.owner.name.clone()), (CLUSTER_LABEL.into(), spec.cluster.clone())];
    let mut installation = Installation::new(&spec.name(), spec);
    installation.metadata.namespace = Some(namespace.into());
    installation.metadata.labels = Some(labels.into());
    installation.metadata.finalizers = Some(vec![FINALIZER.into()]);
    installation
}

fn status(
    addon: &Addon,
    outcome: Outcome,
    resolution: Option<&Resolution>,
    installations: &[Installation],
) -> AddonStatus {
    let ready = installations.iter().filter(|one| one.current_phase() == Phase::Ready).count();
    let status = AddonStatus {
        report: outcome.into_report(addon.report(), addon.metadata.generation, time::now()),
        ready: format!("{ready}/{}", installations.len()),
        clusters: installations
            .iter()
            .map(|one| ClusterPhase { name: one.spec.cluster.clone(), phase: one.current_phase() })
            .collect(),
        ..addon.status.clone().unwrap_or_default()
    };
    // Once it is released, the catalog no longer says what runs.
    let Some(resolution) = resolution.filter(|_| status.report.phase() != Phase::Unmanaged) else {
        return status;
    };
    AddonStatus {
        version: Some(resolution.package.version.clone()),
        preset: resolution.package.preset.clone(),
        available_version: resolution.available.clone(),
        support: Some(resolution.support()),
        custom_values: resolution.custom.iter().take(MOST_CUSTOM_VALUES).map(ToString::to_string).collect(),
        notices: resolution.notices(&addon.name_any()),
        ..status
    }
}
