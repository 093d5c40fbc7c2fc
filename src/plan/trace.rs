//! Rollouts and attempts as OpenTelemetry spans, in OTLP's JSON. Every id is derived, so a restart loses no link.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    api::{Attempt, AttemptStage, CheckResult, Entered, Gist, InstallationSpec, Moment},
    support::digest::Digest,
};
pub struct Span {
    pub trace: String,
    pub id: String,
    pub parent: Option<String>,
    pub name: String,
    pub began: Timestamp,
    pub ended: Timestamp,
    pub attributes: Vec<(&'static str, String)>,
    pub failure: Option<String>,
}

fn span_id(parts: Value) -> String {
    format!("{:.16}", Digest::of(parts.to_string()).short())
}

pub fn root_id(trace: &str) -> String {
    format!("{trace:.16}")
}

fn attempt_id(cluster: &str, gist: &Gist) -> String {
    span_id(json!([gist.trace_id, cluster, gist.began]))
}

/// The W3C trace context for work that an attempt starts.
pub fn traceparent(cluster: &str, gist: &Gist) -> String {
    format!("00-{}-{}-01", gist.trace_id, attempt_id(cluster, gist))
}

/// One span for the cluster, below it one for each stage, and below those one for each check.
pub fn of_attempt(spec: &InstallationSpec, attempt: &Attempt, now: Timestamp) -> Vec<Span> {
    let (gist, own_id) = (&attempt.gist, attempt_id(&spec.cluster, &attempt.gist));
    let below = |parent: &str, name: String, began, ended| Span {
        trace: gist.trace_id.clone(),
        id: span_id(json!([parent, name, began])),
        parent: Some(parent.into()),
        name,
        began,
        ended,
        attributes: vec![("k8s.cluster.name", spec.cluster.clone())],
        failure: None,
    };
    let mut whole = below("", format!("cluster {}", spec.cluster), gist.began, now);
    whole.parent = spec.trace.as_deref().filter(|trace| *trace == gist.trace_id).map(root_id);
    (whole.id, whole.failure) = (own_id.clone(), gist.cause.clone());
    whole.attributes.extend([
        ("moorage.name", spec.owner.name.clone()),
        ("moorage.operation", format!("{:?}", gist.operation)),
        ("moorage.version.from", gist.from.clone().unwrap_or_default()),
        ("moorage.version.to", gist.to.clone()),
        ("moorage.result", format!("{:?}", gist.state)),
    ]);
    let failed_in =
        attempt.stages.iter().map(|entered| entered.stage).rfind(|stage| *stage != AttemptStage::Rollback);
    let ends = attempt.stages.iter().skip(1).map(|next| next.began).chain([now]);
    let mut spans = vec![whole];
    for (Entered { stage, began }, ended) in attempt.stages.iter().zip(ends) {
        let failure = gist.cause.clone().filter(|_| failed_in == Some(*stage));
        let phase = Span { failure, ..below(&own_id, format!("{stage:?}").to_lowercase(), *began, ended) };
        let is_in_it = |check: &&CheckResult| {
            matches!(
                (check.moment, stage),
                (Moment::Before, AttemptStage::Before) | (Moment::After, AttemptStage::After)
            )
        };
        spans.extend(attempt.checks.iter().filter(is_in_it).filter_map(|check| {
            let mut span =
                below(&phase.id, format!("check {}", check.name), check.began?, check.ended.unwrap_or(ended));
            span.attributes.push(("moorage.result", format!("{:?}", check.state)));
            Some(Span { failure: (!check.lets_pass()).then(|| check.detail.clone()), ..span })
        }));
        spans.push(phase);
    }
    spans
}

/// An `ExportTraceServiceRequest`.
pub fn otlp(appliance: &str, spans: &[Span]) -> Value {
    const INTERNAL: u8 = 1;
    const OK: u8 = 1;
    const ERROR: u8 = 2;
    let attributes = |pairs: &[(&str, String)]| -> Value {
        pairs.iter().map(|(key, value)| json!({"key": key, "value": {"stringValue": value}})).collect()
    };
    let encode = |span: &Span| {
        json!({
            "traceId": span.trace,
            "spanId": span.id,
            "parentSpanId": span.parent.as_deref().unwrap_or_default(),
            "name": span.name,
            "kind": INTERNAL,
            "startTimeUnixNano": span.began.as_nanosecond().to_string(),
            "endTimeUnixNano": span.ended.max(span.began).as_nanosecond().to_string(),
            "attributes": attributes(&span.attributes),
            "status": span.failure.as_ref().map_or(json!({"code": OK}), |cause| json!({"code": ERROR, "message": cause})),
        })
    };
    let resource =
        attributes(&[("service.name", "moorage".into()), ("service.instance.id", appliance.into())]);
    let scope = json!({"scope": {"name": "moorage"}, "spans": spans.iter().map(encode).collect::<Value>()});
    json!({"resourceSpans": [{"resource": {"attributes": resource}, "scopeSpans": [scope]}]})
}
