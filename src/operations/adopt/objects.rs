//! Adopting plain manifests.

use anyhow::{Result, bail};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    api::{Adoption, Management, ONCE_ANNOTATION, Placement, Stance, SyncObject},
    config::Name,
    delivery::record::Record,
    operations::{Done, Operator, Owner, is_chosen},
};

#[derive(Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct AdoptSync {
    /// Only on these clusters
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<Name>,
}

impl AdoptSync {
    pub async fn run(self, operator: &Operator<'_>, name: &str) -> Result<Done> {
        match operator.find::<SyncObject>(name).await? {
            Some(_) => adopt_objects::<SyncObject>(operator, name, &self.clusters).await,
            None => revive_sync(operator, name, &self.clusters).await,
        }
    }
}

/// Lets plain manifests take over the objects that nothing else manages, until they are Ready.
pub(super) async fn adopt_objects<P: Owner>(
    operator: &Operator<'_>,
    name: &str,
    only: &[Name],
) -> Result<Done> {
    let installations = operator.installations(&operator.get::<P>(name).await?).await?;
    let mut clusters: Vec<_> = installations.iter().map(|one| one.spec.cluster.clone()).collect();
    if let Some(stray) = only.iter().find(|name| !clusters.contains(&name.to_string())) {
        bail!("{name} is not on the cluster {stray}");
    }
    let others: Vec<_> = clusters.extract_if(.., |cluster| !is_chosen(only, cluster)).collect();
    let permit = async |owner: &mut P| {
        owner.annotations_mut().insert(ONCE_ANNOTATION.into(), "true".into());
        let stance = owner.stance_mut();
        if stance.management == Management::Unmanaged {
            (stance.management, stance.released_from) = (Management::Managed, others.clone());
        }
        stance.released_from.retain(|cluster| !clusters.contains(cluster));
        stance.abandoned_on.retain(|cluster| !clusters.contains(cluster));
        stance.adopt = anything_on(&clusters);
        Ok(())
    };
    operator.edit(name, permit).await?;
    Ok(adopting(name))
}

/// Makes a deleted Sync anew from its records.
async fn revive_sync(operator: &Operator<'_>, name: &str, only: &[Name]) -> Result<Done> {
    let records = operator.records::<SyncObject>(name, only).await?;
    let Some((last, manifests)) =
        records.first().and_then(|record| Some((&record.spec, record.spec.package.manifests.clone()?)))
    else {
        bail!("Moorage never managed {name}; make it with `moorage sync create`, and then adopt what exists");
    };
    let (mut sync, rules) = (operator.new_sync(name, manifests.source), last.package.rules.clone());
    let spec = &mut sync.spec;
    (spec.prune, spec.allow_empty) = (manifests.prune, manifests.allow_empty);
    spec.depends_on = rules.depends_on;
    revive(operator, sync, &records).await
}

/// Makes a deleted owner of plain manifests anew, where its records say that it was.
pub(super) async fn revive<P: Owner>(
    operator: &Operator<'_>,
    mut owner: P,
    records: &[Record],
) -> Result<Done> {
    let (name, last) = (owner.name_any(), records.first().map(|record| &record.spec));
    let names: Vec<_> = records.iter().map(|record| record.spec.cluster.clone()).collect();
    *owner.wishes_mut() = last.map(|last| last.wishes.clone()).unwrap_or_default();
    *owner.stance_mut() = Stance {
        adopt: anything_on(&names),
        clusters: Placement { names, selector: None },
        target_namespace: last.map(|last| last.target_namespace.clone()),
        ..Stance::default()
    };
    owner.meta_mut().namespace = Some(operator.namespace.clone());
    owner.annotations_mut().insert(ONCE_ANNOTATION.into(), "true".into());
    operator.create(&owner).await?;
    Ok(adopting(&name))
}

fn anything_on(clusters: &[String]) -> Vec<Adoption> {
    clusters.iter().map(|cluster| Adoption { cluster: cluster.clone(), revision: None, uid: None }).collect()
}

fn adopting(name: &str) -> Done {
    Done::saying(format!("Adopting {name}. Its objects become as its source says."))
}
