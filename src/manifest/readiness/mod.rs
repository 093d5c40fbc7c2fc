//! Whether an object is ready: the kstatus rules, and two more of our own.

mod pods;
mod workloads;

use jiff::Timestamp;
pub use pods::trouble as pod_trouble;
use serde_json::Value;

use super::{Fields, ObjectKey};

#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    Current,
    InProgress(Cause),
    Failed(Cause),
    Terminating,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

impl Cause {
    fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }

    pub fn from_condition(condition: &Value) -> Self {
        let reason = condition.text("/reason");
        let fallback = || format!("{} is {} ({reason})", condition.text("/type"), condition.text("/status"));
        let message = Some(condition.text("/message")).filter(|message| !message.is_empty());
        Self::new(reason, message.map_or_else(fallback, Into::into))
    }
}

fn in_progress(reason: &str, message: impl Into<String>) -> Readiness {
    Readiness::InProgress(Cause::new(reason, message))
}

/// kstatus, except that a Job must have finished and an APIService must be available.
pub fn of(object: &Value, now: Timestamp) -> Readiness {
    match (kstatus(object, now), ObjectKey::of(object).group_kind()) {
        (Readiness::Current, ("batch", "Job")) if object.condition_with("Complete", "True").is_none() => {
            if is_suspended(object) {
                Readiness::Current
            } else {
                in_progress("JobRunning", "it has not finished")
            }
        }
        (Readiness::Current, ("apiregistration.k8s.io", "APIService")) => match object.condition("Available")
        {
            Some(condition) if condition.text("/status") == "True" => Readiness::Current,
            Some(condition) => Readiness::InProgress(Cause::from_condition(condition)),
            None => in_progress("NotAvailable", "it is not available yet"),
        },
        (Readiness::Current, ("moorage.dev", kind))
            if kind != "Offering" && object.get("status").is_none() =>
        {
            in_progress("NotObserved", "Moorage has not looked at it yet")
        }
        (readiness, _) => readiness,
    }
}

fn kstatus(object: &Value, now: Timestamp) -> Readiness {
    if !object.text("/metadata/deletionTimestamp").is_empty() {
        return Readiness::Terminating;
    }
    if let (Some(wanted), Some(seen)) =
        (object.number("/metadata/generation"), object.number("/status/observedGeneration"))
        && wanted != seen
    {
        return in_progress("LatestGenerationNotObserved", "its controller has not seen the latest change");
    }
    if let Some(condition) = object.condition_with("Reconciling", "True") {
        return Readiness::InProgress(Cause::from_condition(condition));
    }
    if let Some(condition) = object.condition_with("Stalled", "True") {
        return Readiness::Failed(Cause::from_condition(condition));
    }
    match ObjectKey::of(object).group_kind() {
        ("apps" | "extensions", "Deployment") => workloads::deployment(object),
        ("apps" | "extensions", "ReplicaSet") => workloads::replica_set(object),
        ("apps" | "extensions", "DaemonSet") => workloads::daemon_set(object),
        ("apps", "StatefulSet") => workloads::stateful_set(object),
        ("", "Pod") => pods::pod(object, now),
        ("", "PersistentVolumeClaim") => claim(object),
        ("", "Service") => service(object),
        ("batch", "Job") => job(object),
        ObjectKey::CRD => definition(object),
        ("", "ConfigMap") | ("batch", "CronJob") | ("policy", "PodDisruptionBudget") => Readiness::Current,
        _ => match object.condition("Ready") {
            Some(ready) if matches!(ready.text("/status"), "False" | "Unknown") => {
                Readiness::InProgress(Cause::from_condition(ready))
            }
            _ => Readiness::Current,
        },
    }
}

fn claim(claim: &Value) -> Readiness {
    match claim.text("/status/phase") {
        "Bound" => Readiness::Current,
        _ => in_progress("NotBound", "it is not bound to a volume"),
    }
}

fn service(service: &Value) -> Readiness {
    match (service.text("/spec/type"), service.text("/spec/clusterIP")) {
        ("LoadBalancer", "") => in_progress("NoIPAssigned", "it has no cluster address yet"),
        _ => Readiness::Current,
    }
}

fn is_suspended(job: &Value) -> bool {
    job["spec"]["suspend"] == true && job.condition_with("Suspended", "True").is_some()
}

fn job(job: &Value) -> Readiness {
    if job.condition_with("Complete", "True").is_some() || is_suspended(job) {
        Readiness::Current
    } else if let Some(failed) = job.condition_with("Failed", "True") {
        Readiness::Failed(Cause::new("JobFailed", Cause::from_condition(failed).message))
    } else if job.text("/status/startTime").is_empty() {
        in_progress("JobNotStarted", "it has not started")
    } else {
        Readiness::Current
    }
}

fn definition(crd: &Value) -> Readiness {
    let refused =
        crd.condition_with("Established", "False").filter(|found| found.text("/reason") != "Installing");
    match crd.condition_with("NamesAccepted", "False").or(refused) {
        Some(condition) => Readiness::Failed(Cause::from_condition(condition)),
        None if crd.condition_with("Established", "True").is_some() => Readiness::Current,
        None => in_progress("Installing", "it is not established yet"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::yaml;

    #[test]
    #[ignore = "needs MOORAGE_TEST_DATA"]
    fn all_of_the_kstatus_fixtures_get_their_status_and_reason() {
        let folder = std::env::var("MOORAGE_TEST_DATA").unwrap();
        let now = Timestamp::now();
        let text = std::fs::read_to_string(format!("{folder}/kstatus-cases.yaml")).unwrap();
        let file = yaml::documents(&text.replace(": NOW", &format!(": '{now}'"))).unwrap();
        let cases = file[0].items("");
        assert_eq!(cases.len(), 53);

        for case in cases {
            let (status, reason) = match kstatus(&case["object"], now) {
                Readiness::Current => ("Current", String::new()),
                Readiness::Terminating => ("Terminating", String::new()),
                Readiness::InProgress(cause) => ("InProgress", cause.reason),
                Readiness::Failed(cause) => ("Failed", cause.reason),
            };
            let expected = (case.text("/expectedStatus"), case.text("/expectedConditions/0/reason"));
            assert_eq!((status, reason.as_str()), expected, "{}", case["name"]);
        }
    }

    #[test]
    fn jobs_must_finish_and_api_services_must_be_available() {
        let judge = |api_version: &str, kind: &str, condition: (&str, &str)| {
            let conditions =
                json!([{"type": condition.0, "status": condition.1, "reason": "Why", "message": "because"}]);
            let status = json!({"startTime": "2030-01-01T00:00:00Z", "conditions": conditions});
            of(&json!({"apiVersion": api_version, "kind": kind, "status": status}), Timestamp::UNIX_EPOCH)
        };
        let job = |condition| judge("batch/v1", "Job", condition);
        let api = |condition| judge("apiregistration.k8s.io/v1", "APIService", condition);

        assert_eq!(job(("Complete", "False")), in_progress("JobRunning", "it has not finished"));
        assert_eq!(job(("Complete", "True")), Readiness::Current);
        assert_eq!(job(("Failed", "True")), Readiness::Failed(Cause::new("JobFailed", "because")));
        assert_eq!(api(("Available", "False")), in_progress("Why", "because"));
        assert_eq!(api(("Other", "True")), in_progress("NotAvailable", "it is not available yet"));
        assert_eq!(api(("Available", "True")), Readiness::Current);
    }

    #[test]
    fn deletion_outranks_everything() {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}});
        assert_eq!(of(&object, Timestamp::UNIX_EPOCH), Readiness::Terminating);
    }
}
