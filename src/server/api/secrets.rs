//! Values that must not be in an Addon's spec, where viewers would read them.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::api::ObjectMeta;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{call::Call, route::Answer};
use crate::{
    api::{VALUES_OF_LABEL, ValuesKind, ValuesSource},
    support::random,
};

const KEY: &str = "value";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct SecretValue {
    /// The value's path, such as `auth.password`.
    target_path: String,
    content: String,
}

/// As `--secret-file` does, so that the command line later deletes it once nothing names it.
pub(super) async fn keep(call: &Call, value: SecretValue) -> Answer<ValuesSource> {
    let name = format!("{}-{}", call.name, hex::encode(random::<4>()));
    let metadata = ObjectMeta {
        name: Some(name.clone()),
        namespace: call.namespace.as_deref().map(Into::into),
        labels: Some([(VALUES_OF_LABEL.into(), call.name.clone())].into()),
        ..ObjectMeta::default()
    };
    let data = Some([(KEY.into(), ByteString(value.content.into_bytes()))].into());
    call.caller.api.create(&Secret { metadata, data, ..Secret::default() }).await?;
    let (key, target_path) = (Some(KEY.into()), Some(value.target_path));
    Ok(ValuesSource { kind: ValuesKind::Secret, name, key, target_path, optional: false })
}
