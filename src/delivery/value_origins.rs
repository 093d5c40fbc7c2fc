//! Reads an Installation's values layer by layer, for `moorage addon values`. The values themselves are merged
//! by `values`, as for a render. `plan::values::origins` uses the layers to say where each one comes from.

use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Delivery, Error, rollout_inputs, values};
use crate::{
    api::{Addon, Cluster, Installation, InstallationSpec, Offering, Package, UserValues, ValuesKind},
    plan::{
        addon::adoption::declared_secret_paths,
        masking,
        values::{
            self as trees, OwnValues, Tree, ValuePath,
            origins::{EffectiveValue, Inputs, ValueOrigin},
        },
    },
    sources::charts,
    work,
};

/// An add-on's values on one cluster, with the secret ones masked.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EffectiveValues {
    pub cluster: String,
    /// The version that the values are for, which is the one that the rollout has given to the cluster.
    pub version: String,
    /// Whether the deployed revision has exactly this version and these values.
    pub deployed: bool,
    /// Whether the Addon has another version or other values, which wait for a wave or for `resume`.
    pub change_waiting: bool,
    pub values: Vec<EffectiveValue>,
}

impl Delivery {
    pub async fn effective_values(
        &self,
        addon: &Addon,
        installation: &Installation,
        cluster: &Cluster,
    ) -> Result<EffectiveValues, Error> {
        let spec = &installation.spec;
        let package = &spec.package;
        let namespace = installation.namespace().unwrap_or_default();
        let cluster = &*rollout_inputs::with_admitted_labels(cluster, spec);
        let own = values::gather(&self.appliance, &namespace, &spec.user_values, Some(cluster)).await?;
        let tree = trees::layered([&values::fill(package.values.parse(), cluster).await?, &own.tree]);
        let defaults = match package.manifests {
            Some(_) => Tree::new(),
            None => self.chart(package).await?.defaults().map_err(charts::Error::Malformed)?,
        };
        let mut layers = self.layers_of_package(package).await?;
        layers.extend(self.layers_of_user(&namespace, &spec.user_values, cluster).await?);
        let record = self.managed_record(installation).await?;
        let deployed = record
            .as_ref()
            .is_some_and(|one| one.spec.package.version == package.version && one.values == tree);
        let deployed_values = record.map(|record| {
            match record.spec.package.chart == package.chart && record.spec.package.version == package.version
            {
                true => trees::layered([&defaults, &record.values]),
                false => record.values,
            }
        });
        let inputs = Inputs {
            confidential: confidential_paths(trees::layered([&defaults, &tree]), package),
            defaults,
            layers,
            merged: OwnValues { tree, ..own },
            deployed: deployed_values,
        };
        let values = work::compute(move || inputs.explain()).await;
        Ok(EffectiveValues {
            cluster: spec.cluster.clone(),
            version: package.version.clone(),
            deployed,
            change_waiting: has_change_waiting(addon, spec),
            values,
        })
    }

    /// Returns the offering's layer and the preset's. A package has them merged, so the preset's values are
    /// those that the catalog still has in that preset.
    async fn layers_of_package(&self, package: &Package) -> Result<Vec<(ValueOrigin, Tree)>, Error> {
        let merged = package.values.parse();
        let Some(name) = &package.preset else { return Ok(vec![(ValueOrigin::Offering, merged)]) };
        let offering = self.appliance.fetch::<Offering>(None, &package.offering).await?;
        let in_catalog =
            offering.and_then(|one| Some(one.spec.presets.get(name)?.values.parse())).unwrap_or_default();
        let mut preset = Tree::new();
        for (path, value) in trees::leaves(&in_catalog) {
            if path.get(&merged) == Some(value) {
                trees::merge(&mut preset, &path.tree_with(value.clone()));
            }
        }
        Ok(vec![(ValueOrigin::Offering, merged), (ValueOrigin::Preset { name: name.clone() }, preset)])
    }

    /// Returns a layer for each entry of `valuesFrom`, for `values`, and for each override that matches.
    async fn layers_of_user(
        &self,
        namespace: &str,
        user_values: &UserValues,
        cluster: &Cluster,
    ) -> Result<Vec<(ValueOrigin, Tree)>, Error> {
        let mut layers = Vec::new();
        for source in &user_values.values_from {
            let name = source.name.clone();
            let origin = match source.kind {
                ValuesKind::Secret => ValueOrigin::Secret { name },
                ValuesKind::ConfigMap => ValueOrigin::ConfigMap { name },
            };
            let alone = UserValues { values_from: vec![source.clone()], ..UserValues::default() };
            layers.push((origin, values::gather(&self.appliance, namespace, &alone, None).await?.tree));
        }
        layers.push((ValueOrigin::Values, user_values.values.parse()));
        for (index, one) in user_values.overrides.iter().enumerate() {
            if Selector::try_from(one.selector.clone())
                .is_ok_and(|selector| selector.matches(cluster.labels()))
            {
                layers.push((ValueOrigin::Override { index }, one.values.parse()));
            }
        }
        Ok(layers)
    }
}

/// Returns whether the Addon has a version, a preset or values that its Installation has not been given.
fn has_change_waiting(addon: &Addon, given: &InstallationSpec) -> bool {
    let mut wanted = given.user_values.clone();
    wanted.copy_values_from(&addon.spec.user_values);
    let has_other_package = addon.status.as_ref().is_some_and(|status| {
        status.version.as_ref() != Some(&given.package.version) || status.preset != given.package.preset
    });
    has_other_package || wanted != given.user_values
}

/// Returns the paths of the values that the offering declares secret, or whose names show that they are. An
/// empty one is left out, because it matters that a password is not set.
fn confidential_paths(mut all: Tree, package: &Package) -> Vec<ValuePath> {
    let declared = declared_secret_paths(&all, &package.rules.recipe);
    let secret = masking::take_secrets(&mut all, &declared);
    trees::leaves(&secret).into_iter().filter(|(_, value)| **value != "").map(|(path, _)| path).collect()
}
