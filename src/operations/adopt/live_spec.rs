//! Turns the version and values of a live Helm release into an Addon's spec, so that adopting it changes
//! nothing on the cluster. Secret values go into a Secret instead of the spec. `adopt::addon` calls this
//! module, and `plan::addon::adoption` chooses the preset.

use anyhow::{Context, Result, bail};
use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{Addon, FIELD_MANAGER, UserValues, Values, ValuesKind, ValuesSource},
    delivery::{adoption::LiveRelease, record::Record, values},
    manifest::{ObjectKey, yaml},
    operations::OperationContext,
    plan::{
        self, masking,
        values::{OwnValues, Tree, effective, layered},
    },
};

/// Sets the Addon's version, preset and values to match the Helm release. If `version` is given, the spec
/// gets that version instead. Returns the secret values, which must not go into the spec.
pub(super) async fn copy_into_spec(
    context: &OperationContext<'_>,
    addon: &mut Addon,
    live: &LiveRelease,
    version: Option<&str>,
) -> Result<Tree> {
    if !addon.spec.user_values.overrides.is_empty() {
        bail!(
            "the Addon's values differ by cluster, so one cluster's values cannot become its spec; pass --keep-spec"
        );
    }
    let name = addon.name_any();
    let catalog = context.catalog().await?;
    let offering = plan::addon::resolve::find(&catalog.iter().collect::<Vec<_>>(), &addon.spec.offering)?;
    drop_missing_sources(context, &mut addon.spec.user_values).await?;
    let installations = context.installations(addon).await?;
    let current = context.resolve(addon, &installations).await.ok().map(|resolution| resolution.package);
    let running = match version {
        Some(version) => Some(version.to_owned()),
        None => {
            context
                .delivery
                .running_version(offering, live, current.as_ref().map(|package| package.version.as_str()))
                .await?
        }
    };
    let LiveRelease { chart_name, chart_version, .. } = live;
    let version = running.with_context(|| {
            format!("no version in the catalog has the live chart, {chart_name} {chart_version}; pass --version to adopt it and upgrade it to a version in the catalog")
        })?;
    let spec = &mut addon.spec;
    let defaults = context
        .delivery
        .chart(&plan::addon::resolve::package(&spec.offering, &offering.spec, &version, None)?)
        .await?
        .defaults()?;
    let sources = UserValues { values: Values::default(), ..spec.user_values.clone() };
    let from = values::gather(context.api(), &context.namespace, &sources, None).await?;
    let preferred = current.as_ref().and_then(|package| package.preset.as_deref());
    let (package, mut own) = plan::addon::adoption::best_preset(
        &spec.offering,
        &offering.spec,
        &version,
        preferred,
        (&live.values, &from.tree, &defaults),
    )?;
    plan::addon::resolve::check_custom_values(
        &package.rules,
        &OwnValues { tree: layered([&from.tree, &own]), ..from.clone() },
    )?;
    if addon.metadata.uid.is_none() || package.preset.as_deref() != preferred {
        spec.preset = package.preset;
    }
    let with_defaults = |values: &Tree| effective(&defaults, values);
    let mut secret = Tree::new();
    if with_defaults(&layered([&package.values.parse(), &from.tree, &spec.user_values.values.parse()]))
        != with_defaults(&live.values)
    {
        let records = context.records::<Addon>(&name, &[]).await?;
        let known: Vec<_> = records.iter().flat_map(Record::secret_paths).chain(from.secret_paths).collect();
        let declared = plan::addon::adoption::take_declared_secrets(&mut own, &offering.spec);
        secret = layered([&declared, &masking::take_secrets(&mut own, &known)]);
        spec.user_values.values = own.into();
    }
    // Keep following a channel only if, with these values, it resolves to the running version. Otherwise
    // adoption would be an upgrade.
    let values = layered([&from.tree, &secret, &spec.user_values.values.parse()]);
    let resolved = plan::addon::resolve::resolve_now(
        addon,
        &catalog.iter().collect::<Vec<_>>(),
        &values.into(),
        &installations,
    );
    if addon.metadata.uid.is_none()
        || resolved.ok().is_none_or(|resolved| resolved.package.version != version)
    {
        addon.spec.version = Some(version);
        addon.spec.channel = None;
    }
    Ok(secret)
}

/// Removes the `valuesFrom` entries whose Secret or ConfigMap no longer exists. The user may have deleted
/// those after releasing the add-on, and their values are in the Helm release anyway.
async fn drop_missing_sources(context: &OperationContext<'_>, user_values: &mut UserValues) -> Result<()> {
    for source in std::mem::take(&mut user_values.values_from) {
        let key = ObjectKey::core(source.kind.name(), Some(&context.namespace), &source.name);
        if source.optional || context.api().get_metadata(&key).await?.is_some() {
            user_values.values_from.push(source);
        }
    }
    Ok(())
}

/// Removes the values that the offering declares secret from the spec, and returns them. The spec may have
/// had them before the adoption, or have got them from a revision record.
pub(super) async fn take_declared_secrets(context: &OperationContext<'_>, addon: &mut Addon) -> Result<Tree> {
    let catalog = context.catalog().await?;
    let Some(offering) = catalog.iter().find(|one| one.name_any() == addon.spec.offering) else {
        return Ok(Tree::new());
    };
    Ok(addon
        .spec
        .user_values
        .values
        .edit(|values| plan::addon::adoption::take_declared_secrets(values, &offering.spec)))
}

/// The Secret for those values of an adopted Helm release that viewers must not read.
pub(super) struct AdoptedValues {
    pub name: String,
    values: Tree,
}

impl AdoptedValues {
    pub async fn store(&self, context: &OperationContext<'_>) -> Result<()> {
        let metadata = json!({"name": self.name, "namespace": context.namespace});
        let data = json!({"values.yaml": yaml::write(&self.values)});
        let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
        context.api().apply(&object, FIELD_MANAGER).await?;
        Ok(())
    }
}

/// Adds a Secret with these values as the last `valuesFrom` entry, so that it overrides the others. Returns
/// the Secret to store, or `None` if there are no secret values.
pub(super) async fn refer_to_secret(
    context: &OperationContext<'_>,
    addon: &mut Addon,
    mut secret: Tree,
) -> Result<Option<AdoptedValues>> {
    if secret.is_empty() {
        return Ok(None);
    }
    let name = format!("{}-adopted-values", addon.name_any());
    let source = ValuesSource {
        kind: ValuesKind::Secret,
        name: name.clone(),
        key: None,
        target_path: None,
        optional: false,
    };
    let sources = &mut addon.spec.user_values.values_from;
    // `copy_into_spec` left out the values that the spec already gets from this Secret, so keep those. If the
    // spec does not refer to the Secret, its content is stale.
    if sources.iter().any(|other| other.kind == source.kind && other.name == name) {
        let earlier = UserValues {
            values_from: vec![ValuesSource { optional: true, ..source.clone() }],
            ..UserValues::default()
        };
        let earlier = values::gather(context.api(), &context.namespace, &earlier, None).await?.tree;
        secret = layered([&earlier, &secret]);
    }
    sources.retain(|other| *other != source);
    sources.push(source);
    Ok(Some(AdoptedValues { name, values: secret }))
}
