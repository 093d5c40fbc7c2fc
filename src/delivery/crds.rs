//! The definitions in a chart's `crds/`, which Helm would never upgrade, and on install might downgrade.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Deployment, Error, Refusal, Release};
use crate::{
    artifacts::charts::{self, Chart},
    clusters::{Connection, if_found, in_parallel},
    manifest::{
        Fields, ObjectKey,
        readiness::{self, Readiness},
    },
    plan::{
        crds::{self, Verdict},
        holder::{self, HELM, Holder},
        step::Revision,
        values::Tree,
        versions,
    },
    support::time,
};

const ESTABLISH_TIMEOUT: Duration = Duration::from_mins(1);
const ESTABLISH_POLL: Duration = Duration::from_millis(25);

/// What bringing a cluster's definitions up to a chart's would do.
#[derive(Default)]
pub(super) struct Plan {
    /// Each with whether the cluster has it already.
    pub changes: Vec<(Value, bool)>,
    pub notices: Vec<String>,
    /// All of the chart's, changed or not.
    pub names: Vec<String>,
}

pub(super) fn of(chart: &Chart, values: &Tree) -> Result<Vec<Value>, Error> {
    let mut objects = chart.crds(values).map_err(charts::Error::Malformed)?;
    objects.retain(|object| ObjectKey::of(object).group_kind() == ObjectKey::CRD);
    objects.iter_mut().for_each(crds::drop_patch_hints);
    Ok(objects)
}

/// What else the chart has in `crds/`.
pub(super) fn companions(chart: &Chart, values: &Tree) -> Result<Vec<Value>, Error> {
    let mut objects = chart.crds(values).map_err(charts::Error::Malformed)?;
    objects.retain(|object| {
        !object.text("/kind").is_empty() && ObjectKey::of(object).group_kind() != ObjectKey::CRD
    });
    Ok(objects)
}

/// As Helm does, it makes those that are missing, and never changes or deletes one.
pub(super) async fn create_companions(release: &Release, objects: &[Value]) -> Result<(), Error> {
    for object in objects {
        let key = release.cluster.locate(ObjectKey::of(object), &release.namespace).await?;
        if release.cluster.get_metadata(&key).await?.is_none() {
            release.cluster.apply(&Holder::Person.stamp(&key, object.clone()), HELM).await?;
        }
    }
    Ok(())
}

/// `known_from` is the highest version of the chart that this cluster's definitions are known to come from.
pub(super) async fn plan(
    deployment: &Deployment<'_>,
    chart: &Chart,
    known_from: Option<&str>,
) -> Result<Plan, Error> {
    let (cluster, values) = (&deployment.release.cluster, &deployment.wanted.values);
    let direction = versions::parse(&chart.version)
        .zip(known_from.and_then(versions::parse))
        .map(|(new, old)| new.cmp(&old));
    let wanted = of(chart, values)?;
    let keys: Vec<_> = wanted.iter().map(ObjectKey::of).collect();
    let live = in_parallel(keys.iter().map(|key| cluster.get(key)).collect()).await?;
    let deployed =
        deployment.history.deployed().and_then(Revision::fingerprint).filter(|_| !wanted.is_empty());
    let previous = match deployed {
        Some(deployed) => {
            deployment.delivery.charts.by_id(deployed.chart).await.and_then(|chart| of(&chart, values).ok())
        }
        None => None,
    };
    let mut plan = Plan { names: keys.iter().map(|key| key.name.clone()).collect(), ..Plan::default() };
    for ((crd, key), live) in wanted.into_iter().zip(keys).zip(live) {
        // Another release may have moved a definition on, so ours counts as newer only than what we put there.
        let is_as_we_left_it = |old: &Value| {
            ObjectKey::of(old) == key && crds::judge(old, live.as_ref(), None) == Verdict::Unchanged
        };
        let direction =
            direction.filter(|order| order.is_lt() || previous.iter().flatten().any(is_as_we_left_it));
        let rival = live.as_ref().filter(|live| deployment.release.site().holder.has_rival_for(live));
        let verdict = match (crds::judge(&crd, live.as_ref(), direction), rival) {
            (Verdict::Apply | Verdict::DropsStored(_), Some(live)) => {
                Verdict::Keep(format!("it belongs to {}", holder::owner(live)))
            }
            (verdict, _) => verdict,
        };
        match verdict {
            Verdict::Apply => plan.changes.push((crd, live.is_some())),
            Verdict::Unchanged => {}
            Verdict::Keep(why) => {
                plan.notices.push(format!("CRD {} was left as it is, since {why}", key.name))
            }
            Verdict::DropsStored(version) => {
                return Err(Refusal::DropsStored { crd: key.name, version }.into());
            }
        }
    }
    Ok(plan)
}

/// Applied under Helm's name, so that a later `helm install` meets no conflict.
pub(super) async fn apply(cluster: &Connection, definitions: Vec<&Value>) -> Result<(), Error> {
    let one = async |crd: &Value| established(cluster, cluster.apply(crd, HELM).await?).await.map(drop);
    in_parallel(definitions.into_iter().map(one).collect()).await.map(drop)
}

/// The definition, once its objects can be made.
pub(super) async fn established(cluster: &Connection, mut live: Value) -> Result<Value, Error> {
    let (began, key) = (Instant::now(), ObjectKey::of(&live));
    loop {
        match readiness::of(&live, time::now()) {
            Readiness::Current if is_discoverable(cluster, &live).await? => return Ok(live),
            Readiness::Failed(cause) => {
                return Err(Error::Apply {
                    message: format!("{key}: {}", cause.message),
                    is_passing: false,
                    kind: None,
                });
            }
            _ if began.elapsed() > ESTABLISH_TIMEOUT => {
                return Err(Error::Apply {
                    message: format!("{key} is not established"),
                    is_passing: true,
                    kind: None,
                });
            }
            // A definition can be large, and a server that is slow has no time to send it again and again.
            _ => tokio::time::sleep(ESTABLISH_POLL + began.elapsed() / 8).await,
        }
        live = cluster.get(&key).await?.unwrap_or(live);
    }
}

/// Discovery lags a moment behind the condition.
async fn is_discoverable(cluster: &Connection, crd: &Value) -> Result<bool, Error> {
    for version in crd.items("/spec/versions").iter().filter(|version| version["served"] == true) {
        let api_version = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
        if if_found(cluster.resource(&api_version, crd.text("/spec/names/kind")).await)?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}
