//! Handles an Addon's `values` and `logs`, and decides who may read the logs. `operations::inspect` reads both.

use k8s_openapi::api::core::v1::Secret;

use super::{
    call::{Call, Parameter},
    caller::Permission,
    own_parameters::{Form, OwnParameter},
    route::{ApiResult, Route},
};
use crate::{
    api::{Addon, Installation, LOCAL},
    clusters::pod_logs::LogRange,
    delivery::value_origins::EffectiveValues,
    operations::inspect::{AddonLogs, DEFAULT_LOG_LINES, LogRequest, MAX_LOG_LINES},
};

const POD: OwnParameter = OwnParameter { name: "pod", description: "Read only this pod.", form: Form::Text };
const CONTAINER: OwnParameter = OwnParameter {
    name: "container",
    description: "Read only the containers of this name.",
    form: Form::Text,
};
const TAIL: OwnParameter = OwnParameter {
    name: "tail",
    description: "The number of lines to read from the end of each log. Defaults to 100.",
    form: Form::Count { max: MAX_LOG_LINES },
};
const SINCE_SECONDS: OwnParameter = OwnParameter {
    name: "sinceSeconds",
    description: "Leave out the lines that are older than this.",
    form: Form::Count { max: u32::MAX },
};
const PREVIOUS: OwnParameter = OwnParameter {
    name: "previous",
    description: "Read the log of each container's previous run, as after a crash.",
    form: Form::Flag,
};

pub(super) fn routes() -> [Route; 2] {
    let values = Route::get(
        "/namespaces/{namespace}/addons/{name}/values",
        "List the Addon's values on one cluster with the origin of each, and mask the secret ones",
        values,
    );
    let logs = Route::get(
        "/namespaces/{namespace}/addons/{name}/logs",
        "Read the masked logs of the Addon's pods on one cluster. This also needs the right to get pods/log on \
         `local`, or to get Secrets for any other cluster",
        logs,
    );
    let of_logs = [&POD, &CONTAINER, &TAIL, &SINCE_SECONDS, &PREVIOUS].map(Parameter::Own);
    [values, of_logs.into_iter().fold(logs, Route::with).audited(true)]
        .map(|route| route.with(Parameter::Cluster).requiring(Permission::to::<Addon>("get")))
}

async fn installation(call: &Call) -> ApiResult<Installation> {
    Ok(call.privileged_operator().installation_on(&call.name, call.options.cluster.as_deref()).await?)
}

async fn values(call: &Call) -> ApiResult<EffectiveValues> {
    Ok(call.operator().effective_values(&installation(call).await?).await?)
}

async fn logs(call: &Call) -> ApiResult<AddonLogs> {
    let installation = installation(call).await?;
    // A log can have secrets that Moorage does not know, so it is only for those who could read it anyway.
    // Whoever may read the namespace's Secrets has the kubeconfigs of its clusters.
    if installation.spec.cluster != LOCAL {
        let permission = Permission::to::<Secret>("get").scoped_to(call.namespace.as_deref(), None);
        call.caller.require(&permission).await.map_err(|failure| {
            failure
                .with_next_step("Logs on a workload cluster need that right. Ask an admin of the namespace.")
        })?;
    }
    let own = &call.options.own;
    let range = LogRange {
        tail: own.get(&TAIL).unwrap_or(DEFAULT_LOG_LINES),
        since_seconds: own.get(&SINCE_SECONDS),
        previous: own.get(&PREVIOUS).unwrap_or_default(),
    };
    let request = LogRequest { pod: own.get(&POD), container: own.get(&CONTAINER), range };
    Ok(call.operator().logs(&installation, &request).await?)
}
