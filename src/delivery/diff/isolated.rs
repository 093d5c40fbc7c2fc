//! Compares two renders of an Installation: one of its stored spec, and one of a proposed spec. This is the
//! diff for a caller who may not make the change.
//!
//! Values can be templates, so whoever chooses them can print whatever the render can read, in an encoding that
//! no masking recognises. These renders therefore read nothing secret. Helm does not contact the cluster, no
//! live object is read, and each value from a Secret is replaced before it is used.

use std::collections::HashMap;

use kube::ResourceExt;
use serde_json::Value;

use super::{Action, Diff};
use crate::{
    api::{Cluster, Installation, Tenant, UserValues, ValuesKind, ValuesSource},
    clusters::Connection,
    delivery::{
        Delivery, DesiredState, Error, Target,
        crds::CrdPlan,
        desired_state::{ManifestInputs, Origin},
        recipe,
        render::helm::{Invocation, Mode},
        rollout_inputs::with_admitted_labels,
        values::{self, Variables},
    },
    manifest::ManifestObject,
    plan::{
        apply::diff::{compare, estimate::keep_generated},
        masking::Secrets,
        tenant,
        values::{self as trees, OwnValues, Tree, ValuePath},
    },
};

/// What a render gets in place of each text from a Secret.
const STAND_IN: &str = "value-from-a-secret";

/// Reads an Addon's or a Sync's values without revealing more than the caller may read.
#[derive(Clone, Copy)]
pub struct ValuesReader<'a> {
    pub delivery: &'a Delivery,
    pub namespace: &'a str,
    /// The caller's own connection, for the ConfigMaps that only the proposed spec names.
    pub caller: &'a Connection,
    /// The `valuesFrom` of the stored spec, which are read with the appliance's rights.
    pub stored: &'a [ValuesSource],
    /// The proposed ConfigMaps, which replace the stored ones.
    pub config_maps: &'a [Value],
}

impl ValuesReader<'_> {
    /// Like [`values::gather`], but with stand-ins for the values from Secrets.
    pub async fn gather(
        &self,
        user_values: &UserValues,
        cluster: Option<&Cluster>,
    ) -> Result<OwnValues, Error> {
        let mut gathered = OwnValues::default();
        for source in &user_values.values_from {
            add_source(&mut gathered, source, self.read(source).await?);
        }
        let in_spec = UserValues { values_from: Vec::new(), ..user_values.clone() };
        let own = values::gather(self.caller, self.namespace, &in_spec, cluster).await?;
        trees::merge(&mut gathered.tree, &own.tree);
        Ok(gathered)
    }

    /// Returns the values of one source, or `None` if it may not be read or does not exist yet.
    async fn read(&self, source: &ValuesSource) -> Result<Option<Tree>, Error> {
        let proposed = self.config_maps.iter().find(|one| one["metadata"]["name"] == source.name);
        let connection = match (source.kind, proposed) {
            (ValuesKind::ConfigMap, Some(proposed)) => {
                return match values::values_in(source, proposed) {
                    Err(values::Error::NoKey { .. }) if source.optional => Ok(None),
                    read => Ok(Some(read?)),
                };
            }
            _ if self.stored.contains(source) => &self.delivery.appliance,
            (ValuesKind::ConfigMap, None) => self.caller,
            (ValuesKind::Secret, _) => return Ok(None),
        };
        let alone = UserValues { values_from: vec![source.clone()], ..UserValues::default() };
        match values::gather(connection, self.namespace, &alone, None).await {
            Err(Error::Values(error)) if error.may_appear_later() => Ok(None),
            gathered => Ok(Some(gathered?.tree)),
        }
    }
}

/// Merges one source's values into `gathered`. `read` is `None` if they are not known.
///
/// Each text from a Secret becomes a stand-in. Its other values have no harmless stand-in, so they are left out.
pub fn add_source(gathered: &mut OwnValues, source: &ValuesSource, read: Option<Tree>) {
    let read = read.unwrap_or_default();
    if source.kind == ValuesKind::ConfigMap {
        return trees::merge(&mut gathered.tree, &read);
    }
    let target = source.target_path.as_deref().map(ValuePath::parse);
    let texts = trees::leaves(&read).into_iter().filter(|(_, value)| value.is_string()).map(|(path, _)| path);
    for path in target.clone().map_or_else(|| texts.collect(), |target| vec![target]) {
        trees::merge(&mut gathered.tree, &path.tree_with(STAND_IN.into()));
        gathered.secret_paths.push(path);
    }
    gathered.target_paths.extend(target);
}

/// Compares the objects that `before` renders with those that `after` renders. `tenant` is the namespace's
/// Tenant, if it has one.
pub async fn of(
    reader: ValuesReader<'_>,
    before: Option<&Installation>,
    after: &Installation,
    cluster: &Cluster,
    tenant: Option<&Tenant>,
) -> Result<Diff, Error> {
    let connection = reader.delivery.connect(cluster).await?;
    let target = |installation| Target::new(reader.delivery, installation, connection.clone());
    let (desired, own) = desired_state(reader, after, cluster).await?;
    let rules = &after.spec.package.rules;
    if let Some(tenant) = tenant {
        tenant::admit(tenant, &after.spec, &own)?;
    }
    recipe::require_secret_sources(&rules.recipe, &own.tree, &own.secret_paths)?;
    // A stand-in may break a rule that the real value meets.
    if after.spec.user_values.values_from.iter().all(|source| source.kind != ValuesKind::Secret) {
        recipe::require_valid(&rules.recipe, &desired.values).await?;
    }
    let (mut new, notices) = render(&target(after), &desired).await?;
    let mut secrets = desired.secrets();
    let Some(before) = before else {
        return Ok(Diff { changes: compare(&[], &new, &secrets), notices, refusal: None });
    };

    let stored = &before.spec.user_values.values_from;
    let (deployed, _) =
        desired_state(ValuesReader { stored, config_maps: &[], ..reader }, before, cluster).await?;
    secrets.extend(&deployed.secrets());
    let (old, _) = render(&target(before), &deployed).await?;
    let is_chart = before.spec.package.manifests.is_none();
    if is_chart && !compare(&old, &new, &Secrets::default()).is_empty() {
        let (old_again, _) = render(&target(before), &deployed).await?;
        ignore_generated(&mut new, &old, &old_again);
    }
    let mut changes = compare(&old, &new, &secrets);
    if after.spec.package.manifests.as_ref().is_some_and(|manifests| !manifests.prune) {
        for change in changes.iter_mut().filter(|change| change.action == Action::Remove) {
            change.action = Action::Release;
        }
    }
    Ok(Diff { changes, notices, refusal: None })
}

/// Like [`Delivery::desired`], but reads no Secret's values and no mirrored objects. Also returns the user's
/// own values.
async fn desired_state(
    reader: ValuesReader<'_>,
    installation: &Installation,
    cluster: &Cluster,
) -> Result<(DesiredState, OwnValues), Error> {
    let package = &installation.spec.package;
    let cluster = &*with_admitted_labels(cluster, &installation.spec);
    let own = reader.gather(&installation.spec.user_values, Some(cluster)).await?;
    let values = trees::layered([&values::fill(package.values.parse(), cluster).await?, &own.tree]);
    let mut desired =
        DesiredState { values, secret_paths: own.secret_paths.clone(), ..DesiredState::default() };
    match package.manifests.clone() {
        Some(manifests) => {
            let variables =
                Variables::of(cluster).with_values(&desired.values).with_facts(&package.rules.recipe);
            let origin = Origin::Source { manifests, variables, mirrored: Vec::new() };
            desired.manifests = Some(ManifestInputs { id: installation.name_any(), origin }.into());
        }
        None => desired.chart = reader.delivery.chart(package).await?.id(),
    }
    Ok((desired, own))
}

/// Returns the rendered objects without a chart's hooks, and any notices about them.
async fn render(
    target: &Target<'_>,
    desired: &DesiredState,
) -> Result<(Vec<ManifestObject>, Vec<String>), Error> {
    let Some(release) = &target.release else {
        let update = target.render(desired, CrdPlan::default(), false).await?;
        let unserved =
            update.unserved_kind.iter().map(|error| format!("{error}, so those objects are not shown"));
        return Ok((update.record.listed(), update.notices.iter().cloned().chain(unserved).collect()));
    };
    let invocation = Invocation {
        // `helm template` never connects. The cluster only decides whether a tenant's limits apply to helm.
        cluster: Some(&release.cluster),
        contacts_cluster: false,
        release: (&release.namespace, &release.name),
        archive: target.delivery.charts.archive(&desired.chart),
        desired,
        mode: Mode::Template { kubernetes: Some(release.cluster.version().await?) },
    };
    let mut objects = release.parse_manifest(&target.delivery.helm.run(&invocation).await?).await?;
    objects.retain(|one| one.object["metadata"]["annotations"]["helm.sh/hook"].is_null());
    Ok((objects, Vec::new()))
}

fn ignore_generated(new: &mut [ManifestObject], old: &[ManifestObject], old_again: &[ManifestObject]) {
    let [old, old_again] = [old, old_again]
        .map(|objects| objects.iter().map(|one| (&one.key, &one.object)).collect::<HashMap<_, _>>());
    for one in new {
        if let Some((old, old_again)) = old.get(&one.key).zip(old_again.get(&one.key)) {
            keep_generated(&mut one.object, old, old_again);
        }
    }
}
