//! Letting go of a release so that its user's own `helm upgrade` works. No object's content is changed.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Delivery, Error, Release, in_parallel,
    record::{Record, Released},
    release::Listed,
};
use crate::{
    api::InstallationSpec,
    clusters::{self, Query},
    manifest::{
        Fields, ObjectKey,
        fields::{self, FieldSet},
    },
    plan::{
        ownership::{self, HELM},
        protection,
        step::{History, Status},
    },
    support::text::some_of,
};

/// A busy controller can write between our read and our write.
const ATTEMPTS: usize = 8;
const MOST_AUTOSCALERS: usize = 5000;

/// What a release would do, or did.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub objects: usize,
    pub repairs: Vec<Repair>,
    /// What its user should know before carrying on.
    pub findings: Vec<String>,
}

/// Fields of the chart's that another manager owns.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Repair {
    pub object: ObjectKey,
    pub manager: String,
    pub fields: Vec<String>,
}

/// One object as it stands to its chart.
#[derive(Default)]
struct Survey {
    repairs: Vec<Repair>,
    findings: Vec<String>,
    /// The patch that leaves Helm the only owner.
    patch: Option<Value>,
}

pub async fn plan(release: &Release, history: &History) -> Result<Plan, Error> {
    survey_all(release, history, Act::Look).await
}

/// Returns the findings. The marks come off last, so that a release that is cut short is done again.
pub async fn let_go(
    delivery: &Delivery,
    release: &Release,
    owner: (&str, &InstallationSpec),
) -> Result<Vec<String>, Error> {
    let history = release.history().await?;
    let repaired = survey_all(release, &history, Act::Repair).await?;
    let mut findings = repaired.findings;
    if !repaired.repairs.is_empty() {
        findings.extend(plan(release, &history).await?.repairs.iter().map(
            |Repair { object, manager, fields }| {
                format!(
                    "`{manager}` keeps writing {} of {object}, so `helm upgrade` needs --force-conflicts",
                    some_of(fields, 3)
                )
            },
        ));
    }
    if let Some(latest) = history.latest() {
        let mut record =
            Record::capture(delivery, release, history.deployed().unwrap_or(latest), owner, &[]).await?;
        record.released = Some(Released { latest_uid: latest.uid.clone(), findings: findings.clone() });
        record.save(&delivery.appliance).await?;
    }
    release.unmark(&history).await?;
    match release.history().await?.claim() {
        // A person's helm made a revision meanwhile, and copied the marks to it.
        Some(_) => Err(clusters::Error::Refused {
            code: 409,
            message: format!("{release} changed while it was released"),
        }
        .into()),
        None => Ok(findings),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Act {
    Look,
    Repair,
}

async fn survey_all(release: &Release, history: &History, act: Act) -> Result<Plan, Error> {
    let Some(latest) = history.latest() else { return Ok(Plan::default()) };
    release.cluster.forget_kinds();
    let objects = release.objects(history.live()).await?;
    let is_server_side = release.read(latest).await?.is_server_side();
    let mut plan = Plan { objects: objects.len(), ..Plan::default() };
    if latest.status != Status::Deployed {
        plan.findings.push(format!(
            "revision {} did not succeed, so its next `helm upgrade` must finish the work",
            latest.number
        ));
    }
    for survey in
        in_parallel(objects.iter().map(|listed| visit(release, listed, is_server_side, act)).collect())
            .await?
    {
        plan.repairs.extend(survey.repairs);
        plan.findings.extend(survey.findings);
    }
    plan.findings.extend(autoscalers(release, &objects).await?);
    Ok(plan)
}

async fn visit(release: &Release, listed: &Listed, is_server_side: bool, act: Act) -> Result<Survey, Error> {
    let mut attempt = 1;
    loop {
        let survey = match survey(release, listed, is_server_side).await {
            // One object that the cluster will not show or take must not keep anyone from leaving.
            Err(Error::Cluster(clusters::Error::Refused { code, .. })) if !matches!(code, 401 | 429) => {
                let finding = format!(
                    "{} could not be checked (status {code}), so `helm upgrade` may fail on it",
                    listed.key
                );
                Survey { findings: vec![finding], ..Survey::default() }
            }
            surveyed => surveyed?,
        };
        let Some(patch) = survey.patch.as_ref().filter(|_| act == Act::Repair) else { return Ok(survey) };
        match release.cluster.merge(&listed.key, patch, HELM).await {
            Err(error) if error.is_conflict() && attempt < ATTEMPTS => attempt += 1,
            // An object that cannot be repaired must not keep anyone from leaving. The second look reports it.
            Ok(_) | Err(clusters::Error::Refused { code: 400 | 403 | 404 | 409 | 422 | 500, .. }) => {
                return Ok(survey);
            }
            Err(error) => return Err(error.into()),
        }
    }
}

async fn survey(release: &Release, listed: &Listed, is_server_side: bool) -> Result<Survey, Error> {
    let (cluster, key) = (&release.cluster, &listed.key);
    let finding = |text: String| Ok(Survey { findings: vec![text], ..Survey::default() });
    let Some(live) = cluster.get_metadata(key).await? else {
        return match clusters::if_found(cluster.resource(&key.api_version, &key.kind).await)? {
            None => finding(format!(
                "the cluster no longer serves {key} in {}, so Helm needs the mapkubeapis plugin",
                key.api_version
            )),
            Some(_) => finding(format!("{key} is missing; the next `helm upgrade` makes it again")),
        };
    };
    if protection::release_of(&live).is_some_and(|owner| owner != release.id()) {
        return finding(format!("{key} now belongs to {}", protection::owner(&live)));
    }
    let entries = live.items("/metadata/managedFields");
    // Client-side, Helm overwrites others' fields without a conflict.
    if !is_server_side || !ownership::is_shared(entries) {
        return Ok(Survey::default());
    }
    // Only the API server knows which lists are maps, so it is asked which fields the chart's object sets.
    let applied = cluster.preview(&release.as_helm_applies(listed), HELM).await?;
    let after = applied.items("/metadata/managedFields");
    let chart = &ownership::helm_fields(after) | &ownership::helm_fields(entries);
    let mut survey = Survey::default();
    for (manager, shared) in ownership::rivals(entries, &chart) {
        // A forced apply takes from others just the fields whose values differ.
        let kept: FieldSet =
            after.iter().filter(|entry| entry["manager"] == manager).flat_map(fields::owned_by).collect();
        let changed: Vec<_> = shared.difference(&kept).map(fields::display).collect();
        if !changed.is_empty() {
            let again = if manager.starts_with("kubectl") {
                ""
            } else {
                ", and if it changes that again, later ones need --force-conflicts"
            };
            survey.findings.push(format!(
                "`{manager}` changed {} of {key}; the next `helm upgrade` puts the chart's value back{again}",
                some_of(&changed, 3)
            ));
        }
        survey.repairs.push(Repair {
            object: key.clone(),
            manager,
            fields: shared.iter().map(fields::display).collect(),
        });
    }
    survey.patch = (!survey.repairs.is_empty()).then(|| {
        let repaired = ownership::repaired(entries, &chart, &key.api_version);
        json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": repaired}})
    });
    Ok(survey)
}

/// No repair lasts where an autoscaler writes a field that the chart sets too.
async fn autoscalers(release: &Release, objects: &[Listed]) -> Result<Vec<String>, Error> {
    let scaled: Vec<_> =
        objects.iter().filter(|listed| listed.object.number("/spec/replicas").is_some()).collect();
    if scaled.is_empty() {
        return Ok(Vec::new());
    }
    let autoscalers = release
        .cluster
        .list(&Query::all("autoscaling/v2", "HorizontalPodAutoscaler"), MOST_AUTOSCALERS)
        .await?;
    let contends = |autoscaler: &Value| {
        let (own, target) = (ObjectKey::of(autoscaler), &autoscaler["spec"]["scaleTargetRef"]);
        let Listed { key, .. } = scaled.iter().find(|Listed { key, .. }| {
            key.namespace == own.namespace && target["kind"] == key.kind && target["name"] == key.name
        })?;
        Some(format!(
            "{own} will keep contending for spec.replicas of {key}: set values that leave replicas out, or upgrade with \
             --force-conflicts or --server-side=false"
        ))
    };
    Ok(autoscalers.iter().filter_map(contends).collect())
}
