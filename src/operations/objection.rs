//! Asking an Installation's Uninstall checks ahead of time.

use kube::ResourceExt;

use crate::{
    api::{Check, Cluster, Installation, Moment, Operation},
    checks::{Facts, Trial},
    clusters::{Connection, watches::Interests},
    delivery::{Delivery, Error},
};

/// What the checks that only look have against an uninstall now. Jobs and periods are left to the controller.
pub(super) async fn to_uninstall(
    delivery: &Delivery,
    installation: &Installation,
    cluster: &Cluster,
    connection: &Connection,
) -> Result<Option<String>, Error> {
    let (spec, operation) = (&installation.spec, Operation::Uninstall);
    let of_cluster = cluster.spec.before.iter().filter(|check| spec.wishes.calls_for(check, operation));
    let is_quick = |check: &&Check| !check.has_effects() && !check.warn && check.period.is_none();
    let checks = of_cluster.chain(spec.before(operation)).filter(is_quick).collect();
    let facts = Facts {
        cluster,
        owner_uid: installation.uid().unwrap_or_default(),
        attempt: "rehearsal".into(),
        namespace: spec.target_namespace.clone(),
        from: installation.status.as_ref().and_then(|status| status.version.clone()),
        to: spec.package.version.clone(),
        traceparent: None,
        is_restricted: delivery.clusters.is_restricted(&installation.namespace().unwrap_or_default()),
        secrets: &delivery.appliance,
    };
    let mut trial =
        Trial { cluster: connection, facts, results: &mut Vec::new(), interests: &mut Interests::new() };
    Ok(trial
        .run(checks, Moment::Before)
        .await?
        .map(|wait| wait.message.replacen("waiting for check", "refused by check", 1)))
}
