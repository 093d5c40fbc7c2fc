//! Evaluates one AdmissionReview for the webhook's server. It first checks the tenant's write rate and the
//! size and shape of the spec, which need no API call. It then has `addons` judge an Addon, charges the write
//! to the tenant's storage budget in `budgets`, and builds the response.

use std::{sync::Arc, time::Duration};

use axum::body::Bytes;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::sync::SemaphorePermit;

use super::{addons::AddonWrite, budgets};
use crate::{
    api::{
        self, Addon, Application, Cluster, Offering, RECORD_NAMESPACE_LABEL, SYSTEM_NAMESPACE, SyncObject,
        TENANT_USER,
    },
    clusters::{Kind, Query},
    concurrency::blocking,
    controllers::Context,
    manifest::limits::OBJECT,
    plan::{
        stored::decode,
        tenant::budget::{self, Refusal, Write, Writer},
        values::size_limits,
    },
    work::json_size::{JsonSize, rename_reserved_keys},
};

/// The longest wait that is reported as 429 with `retryAfterSeconds`, which clients retry automatically. A
/// longer wait is reported as 403.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct AdmissionReview<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    kind: GroupVersionKind,
    #[serde(default)]
    namespace: String,
    sub_resource: Option<String>,
    user_info: UserInfo,
    #[serde(default)]
    dry_run: bool,
    #[serde(borrow)]
    object: &'a RawValue,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct UserInfo {
    username: String,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    group: String,
    version: String,
    kind: String,
}

#[derive(Deserialize)]
struct Spec<'a> {
    #[serde(borrow)]
    spec: &'a RawValue,
}

/// A parsed request that has been through the checks that need no API call.
pub(super) struct Review {
    uid: String,
    /// The namespace that the write is charged to, if that namespace is a tenant's.
    payer: String,
    list: Query,
    write: Write,
    is_dry_run: bool,
    /// The `Status` to respond with, if one of those checks has already refused the request.
    refusal: Option<Value>,
    addon: Option<AddonWrite>,
}

impl Review {
    /// Parses a request, or returns `None` if it is malformed. A large request comes with a semaphore permit,
    /// and is parsed on a blocking thread.
    pub async fn read(
        body: Bytes,
        writer: Writer,
        context: Arc<Context>,
        permit: Option<SemaphorePermit<'static>>,
    ) -> Option<Self> {
        match permit {
            Some(permit) => blocking(move || (Self::parse(body, writer, &context), drop(permit)).0).await,
            None => Self::parse(body, writer, &context),
        }
    }

    fn parse(body: Bytes, writer: Writer, context: &Context) -> Option<Self> {
        let body = rename_reserved_keys(String::from_utf8(body.into()).ok()?);
        let AdmissionReview { request } = serde_json::from_str(&body).ok()?;
        let GroupVersionKind { group, version, kind } = &request.kind;
        let metadata = decode::metadata(request.object.get()).ok()?;
        let record_of = (metadata.labels.and_then(|mut labels| labels.remove(RECORD_NAMESPACE_LABEL)))
            .filter(|_| request.namespace == SYSTEM_NAMESPACE);
        let writer = match writer {
            _ if request.sub_resource.is_some() || record_of.is_some() => Writer::Report,
            _ if request.user_info.username.starts_with(TENANT_USER) => Writer::Delivery,
            writer => writer,
        };
        let list = record_of.as_deref().map(budgets::records_query).unwrap_or_else(|| {
            Query::all(format!("{group}/{version}").trim_start_matches('/'), kind)
                .within(Some(&request.namespace))
        });
        let weight = |object: &RawValue| budget::weight(JsonSize::of_json(object.get()));
        let write = Write {
            uid: metadata.uid.unwrap_or_default(),
            list: budgets::list_name(&list),
            writer,
            before: request.old_object.map(weight),
            after: weight(request.object),
        };
        let payer = record_of.unwrap_or_else(|| request.namespace.clone());
        // The rate is checked first, so that the specs in a flood of writes are never decoded.
        let refusal = match context.check_write_rate(&payer, &write) {
            Err(refusal) => Some(status_of(&refusal)),
            Ok(()) if group != "moorage.dev" || writer == Writer::Report => None,
            Ok(()) => request
                .validation_error()
                .map(|fault| json!({"code": 422, "reason": "Invalid", "message": fault})),
        };
        if group == "moorage.dev" && writer != Writer::Report && refusal.is_none() && !request.dry_run {
            context.remember_edit(kind, &body);
        }
        let is_addon = group == "moorage.dev" && kind == "Addon" && writer != Writer::Report;
        let addon = if is_addon && refusal.is_none() {
            AddonWrite::parse(&request.namespace, request.object.get(), request.old_object.map(RawValue::get))
        } else {
            None
        };
        Some(Self { uid: request.uid, payer, list, write, is_dry_run: request.dry_run, refusal, addon })
    }

    /// Charges the write, unless it has been refused already, and returns the AdmissionReview response.
    pub async fn respond(self, context: &Context) -> Value {
        let refusal = match &self.addon {
            Some(addon) => addon.refusal(context).await,
            None => self.refusal,
        };
        let status = match refusal {
            Some(status) => Some(status),
            None => {
                let verdict =
                    context.charge_storage(&self.payer, self.list, self.write, self.is_dry_run).await;
                verdict.err().map(|refusal| status_of(&refusal))
            }
        };
        json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": {"uid": self.uid, "allowed": status.is_none(), "status": status},
        })
    }
}

fn status_of(refusal: &Refusal) -> Value {
    match refusal {
        Refusal::Rate { wait, .. } if *wait <= MAX_RETRY_AFTER => json!({
            "code": 429,
            "reason": "TooManyRequests",
            "message": refusal.to_string(),
            "details": {"retryAfterSeconds": wait.as_secs() + 1},
        }),
        _ => json!({"code": 403, "reason": "Forbidden", "message": refusal.to_string()}),
    }
}

impl Request<'_> {
    /// Returns why the object is invalid, if it is. An object that was already invalid may be changed in any
    /// way that does not make its spec much larger, so that it can still be released, deleted or corrected in
    /// steps.
    fn validation_error(&self) -> Option<String> {
        let fault = validate(&self.kind.kind, self.object.get())?;
        let size =
            |object: &RawValue| Some(serde_json::from_str::<Spec<'_>>(object.get()).ok()?.spec.get().len());
        let is_no_worse = self.old_object.is_some_and(|old| {
            size(self.object) <= size(old).map(|size| size + 64)
                && validate(&self.kind.kind, old.get()).is_some()
        });
        (!is_no_worse).then_some(fault)
    }
}

fn validate(kind: &str, json: &str) -> Option<String> {
    match kind {
        "Addon" => {
            check(json, |one: Addon| size_limits::check_spec(&one.spec, Some(&one.spec.user_values), None))
        }
        "Sync" => check(json, |SyncObject { spec, .. }| {
            size_limits::check_spec(&spec, Some(&spec.user_values), Some(&spec.source))
        }),
        "Application" => check(json, |one: Application| size_limits::check_spec(&one.spec, None, None)),
        "Cluster" => check(json, |one: Cluster| size_limits::check_spec(&one.spec, None, None)),
        "Offering" => check(json, |_: Offering| Ok(())),
        // An Installation's spec comes from its owner, which has been validated already.
        _ => None,
    }
}

fn check<K: Kind>(
    json: &str,
    check_limits: impl FnOnce(K) -> Result<(), size_limits::Refusal>,
) -> Option<String> {
    // This limit is lower than what Moorage can read, because the object's Installations add to its spec.
    let Spec { spec } = serde_json::from_str(json).ok()?;
    if let Err(excess) = OBJECT.check_size(JsonSize::of_json(spec.get()).parsed_size()) {
        return Some(format!("spec: {excess}"));
    }
    match decode::typed::<K>(json) {
        Ok(object) => {
            api::unreadable(&object).map(Into::into).or_else(|| Some(check_limits(object).err()?.to_string()))
        }
        Err(unreadable) => Some(unreadable.problem),
    }
}
