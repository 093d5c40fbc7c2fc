//! Revision records, which say what was last deployed for an Installation. They are stored as Secrets on the
//! appliance, because values can be secret. They outlive their Addon, so that it can still be exported or
//! adopted again.
//!
//! The child modules cover Helm's own release records on the cluster: `release` reads and writes them,
//! `stored` decodes their content, and `hook` lists their hooks. `installed` describes what either kind of
//! record says is on the cluster.

mod hook;
mod installed;
mod release;
mod stored;

use std::io::{self, Write};

use base64::{Engine, prelude::*};
use flate2::{Compression, write::GzEncoder};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::{
    hook::{DeletePolicy, Hook},
    release::Release,
};
pub(super) use self::{installed::Installed, release::pack, stored::ReleasePayload};
use super::Error;
use crate::{
    api::{
        CLUSTER_LABEL, FIELD_MANAGER, Installation, InstallationSpec, OwnerKind, RECORD_NAMESPACE_LABEL,
        SYSTEM_NAMESPACE,
    },
    clusters::{Connection, Query},
    crypto::digest::Digest,
    manifest::{Fields, ManifestObject, ObjectKey, yaml},
    os::files::{self, VersionedJson},
    plan::{
        addon::adoption,
        installation::helm_history::RecordedState,
        values::{Tree, ValuePath},
    },
    work::gzip,
};

/// The annotation on a record's first Secret that lists the names of its other Secrets, in order.
pub(super) const CONTINUED_ANNOTATION: &str = "moorage.dev/continued-in";
/// The size of each part of a record. A Secret holds at most 1 MiB.
const PART_BYTES: usize = 900 << 10;
/// The limit on a record's uncompressed size. It allows for escaping the objects, and for the inventory and
/// values.
const MAX_RECORD_BYTES: u64 = 4 * yaml::MAX_BYTES;
/// The label on the Secrets of the last good revision's record.
const SLOT_LABEL: &str = "moorage.dev/slot";
const MAX_FINDINGS: usize = 50;
const MAX_SECRETS: usize = 10_000;

/// A revision record: the spec, values and objects of one revision of an Installation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The namespace of the Addon or Sync.
    pub namespace: String,
    pub spec: InstallationSpec,
    pub revision: i32,
    /// The chart's name. All the chart fields are empty for plain manifests.
    pub chart_name: String,
    pub chart_version: String,
    /// The chart's id in the appliance's store. It is `None` if someone deployed the revision from another
    /// chart.
    pub chart_id: Option<String>,
    /// All the values that Helm was given.
    pub values: Tree,
    pub secret_paths: Vec<String>,
    pub inventory: Vec<ObjectKey>,
    /// For plain manifests, the JSON of the first objects in the inventory. Any further entries in the
    /// inventory are waiting to be pruned.
    #[serde(default)]
    pub objects: Vec<String>,
    /// The digests of the Jobs in `objects` that have been applied.
    #[serde(default)]
    pub jobs_run: Vec<Digest>,
    /// On the last good revision, the objects that other owners have since transferred to this one. A
    /// rollback does not delete them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub received: Vec<ObjectKey>,
    /// On the last good revision, the number of the attempt whose rollback has replaced the children in
    /// `objects` with their live state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub children_kept_for: Option<i64>,
    /// The names of the CRDs in the chart's `crds/` directories.
    pub crds: Vec<String>,
    pub released: Option<Released>,
}

/// Notes that the Installation was released, and what was found then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Released {
    /// The UID of the latest Helm release record at the time of releasing.
    pub latest_uid: String,
    pub findings: Vec<String>,
}

impl Released {
    pub(super) fn new(latest_uid: String, mut findings: Vec<String>) -> Self {
        // The findings also go into a status, so their number is limited.
        if findings.len() > MAX_FINDINGS {
            let more = findings.drain(MAX_FINDINGS..).count();
            findings.push(format!("and {more} more findings"));
        }
        Self { latest_uid, findings }
    }
}

impl VersionedJson for Record {
    const FORMAT: u32 = 1;
}

fn secret(name: &str) -> ObjectKey {
    ObjectKey::core("Secret", Some(SYSTEM_NAMESPACE), name)
}

/// Selects one of the two records that an Installation can have.
#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    Latest,
    /// The revision that was Ready before the latest change began.
    LastGood,
}

impl Slot {
    fn head_name(self, namespace: &str, spec: &InstallationSpec) -> String {
        let prefix = if self == Self::Latest { "record" } else { "good" };
        format!("{prefix}.{namespace}.{}", spec.name())
    }

    fn of_owner(self, namespace: &str, kind: OwnerKind, name: &str) -> Query {
        let not = if self == Self::Latest { "!" } else { "" };
        Query::all("v1", "Secret").within(Some(SYSTEM_NAMESPACE)).labelled(format!(
            "{RECORD_NAMESPACE_LABEL}={namespace},{}={name},{not}{SLOT_LABEL}",
            kind.label()
        ))
    }
}

impl Record {
    pub(super) fn blank(installation: &Installation) -> Self {
        Self {
            namespace: installation.namespace().unwrap_or_default(),
            spec: installation.spec.clone(),
            ..Self::default()
        }
    }

    /// Returns the inventory with each object's content, which is null if the record does not have it.
    pub(super) fn listed(&self) -> Vec<ManifestObject> {
        self.listed_where(|_| true)
    }

    pub(super) fn listed_where(&self, is_wanted: impl Fn(&ObjectKey) -> bool) -> Vec<ManifestObject> {
        let object = |index: usize| {
            self.objects.get(index).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
        };
        let desired = self.inventory.iter().enumerate().filter(|(_, key)| is_wanted(key));
        desired.map(|(index, key)| ManifestObject { key: key.clone(), object: object(index) }).collect()
    }

    /// Returns the objects of plain manifests, without those that are waiting to be pruned.
    pub(super) fn declared(&self) -> impl Iterator<Item = (&ObjectKey, &String)> {
        self.inventory.iter().zip(&self.objects)
    }

    /// Returns the declared objects in the form that the tracker loads.
    pub fn into_packed(self) -> Vec<(ObjectKey, String)> {
        self.inventory.into_iter().zip(self.objects).collect()
    }

    /// Returns the findings from releasing the Installation, or a warning that it has not been released.
    pub(super) fn findings(&self) -> Vec<String> {
        let unreleased = || {
            vec![format!(
                "Moorage still managed these objects when this kit was written. Run `{}` first",
                self.spec.owner.command("release")
            )]
        };
        self.released.as_ref().map_or_else(unreleased, |released| released.findings.clone())
    }

    /// Returns the paths of the values that came from Secrets or that the offering declares secret.
    pub fn secret_paths(&self) -> Vec<ValuePath> {
        let declared = adoption::declared_secret_paths(&self.values, &self.spec.package.rules.recipe);
        self.secret_paths.iter().map(|path| ValuePath::parse(path)).chain(declared).collect()
    }

    /// Returns whether the record shows the Installation as managed or released. A record from an earlier
    /// Addon of the same name is ignored.
    pub fn management_state(record: Option<&Self>, spec: &InstallationSpec) -> RecordedState {
        match record.filter(|record| record.spec.owner == spec.owner) {
            Some(Self { released: Some(released), .. }) => {
                RecordedState::Released(released.latest_uid.clone())
            }
            Some(_) => RecordedState::Managing,
            None => RecordedState::None,
        }
    }

    /// Loads the latest record, which may belong to an earlier owner of the same name.
    pub async fn load(appliance: &Connection, installation: &Installation) -> Result<Option<Self>, Error> {
        Self::load_from(Slot::Latest, appliance, installation).await
    }

    pub async fn last_good(
        appliance: &Connection,
        installation: &Installation,
    ) -> Result<Option<Self>, Error> {
        let record = Self::load_from(Slot::LastGood, appliance, installation).await?;
        Ok(record.filter(|record| record.spec.owner == installation.spec.owner))
    }

    async fn load_from(
        slot: Slot,
        appliance: &Connection,
        installation: &Installation,
    ) -> Result<Option<Self>, Error> {
        let head = slot.head_name(&installation.namespace().unwrap_or_default(), &installation.spec);
        match appliance.get(&secret(&head)).await? {
            Some(head) => Self::assemble(appliance, &head).await.map(Some),
            None => Ok(None),
        }
    }

    /// Returns the latest record for each cluster that an owner of this name is or was deployed on.
    pub async fn all_of(
        appliance: &Connection,
        namespace: &str,
        kind: OwnerKind,
        name: &str,
    ) -> Result<Vec<Self>, Error> {
        let mut records = Vec::new();
        for head in Self::heads(appliance, &Slot::Latest.of_owner(namespace, kind, name)).await? {
            records.push(Self::assemble(appliance, &head).await?);
        }
        Ok(records)
    }

    /// Returns whether anything was deployed from this namespace and not uninstalled.
    pub async fn any_of(appliance: &Connection, namespace: &str) -> Result<bool, crate::clusters::Error> {
        let all = Query::all("v1", "Secret").within(Some(SYSTEM_NAMESPACE));
        let mut found = false;
        appliance
            .scan_metadata(&all.labelled(format!("{RECORD_NAMESPACE_LABEL}={namespace}")), |_| found = true)
            .await?;
        Ok(found)
    }

    /// Returns the first Secret of every record, latest or last good, that a namespace has for a cluster.
    pub(super) async fn heads_on_cluster(
        appliance: &Connection,
        namespace: &str,
        cluster: &str,
    ) -> Result<Vec<Value>, crate::clusters::Error> {
        let labels = format!("{RECORD_NAMESPACE_LABEL}={namespace},{CLUSTER_LABEL}={cluster}");
        let query = Query::all("v1", "Secret").within(Some(SYSTEM_NAMESPACE)).labelled(labels);
        Self::heads(appliance, &query).await
    }

    async fn heads(appliance: &Connection, query: &Query) -> Result<Vec<Value>, crate::clusters::Error> {
        let mut secrets = appliance.list(query, MAX_SECRETS).await?;
        secrets.retain(|secret| secret["metadata"]["annotations"].get(CONTINUED_ANNOTATION).is_some());
        Ok(secrets)
    }

    /// Reads a whole record, given its first Secret.
    pub(super) async fn assemble(appliance: &Connection, head: &Value) -> Result<Self, Error> {
        let content =
            |secret: &Value| BASE64_STANDARD.decode(secret.text("/data/record")).unwrap_or_default();
        let mut packed = content(head);
        for name in head["metadata"]["annotations"][CONTINUED_ANNOTATION]
            .as_str()
            .unwrap_or_default()
            .split_terminator(',')
        {
            packed.extend(content(&appliance.get(&secret(name)).await?.unwrap_or_default()));
        }
        let json = gzip::unpack(packed, MAX_RECORD_BYTES).await;
        json.and_then(|json| Self::from_json(&json))
            .map_err(|error| Error::unreadable(ObjectKey::of(head).to_string(), error))
    }

    pub async fn save(&self, appliance: &Connection) -> Result<(), Error> {
        self.save_in(Slot::Latest, appliance).await
    }

    /// Saves the record in this slot. The first Secret is written last and names the others by their digest,
    /// so an interrupted save leaves a complete record.
    pub async fn save_in(&self, slot: Slot, appliance: &Connection) -> Result<(), Error> {
        let head = slot.head_name(&self.namespace, &self.spec);
        let packed = self.pack().map_err(|error| Error::unreadable(&head, error))?;
        let mut names = vec![head.clone()];
        names.extend(
            packed.chunks(PART_BYTES).skip(1).map(|part| format!("{head}.{:.16}", Digest::of(part).short())),
        );
        let earlier = appliance.get_metadata(&secret(&head)).await?.unwrap_or_default();
        let was_split = earlier["metadata"]["annotations"][CONTINUED_ANNOTATION]
            .as_str()
            .is_some_and(|rest| !rest.is_empty());
        for (name, part) in names.iter().zip(packed.chunks(PART_BYTES)).rev() {
            let mut object = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "type": "moorage.dev/record",
                "metadata": {
                    "name": name,
                    "namespace": SYSTEM_NAMESPACE,
                    "labels": {RECORD_NAMESPACE_LABEL: self.namespace, self.spec.owner.kind.label(): self.spec.owner.name, CLUSTER_LABEL: self.spec.cluster},
                },
                "data": {"record": BASE64_STANDARD.encode(part)},
            });
            if slot == Slot::LastGood {
                object["metadata"]["labels"][SLOT_LABEL] = "last-good".into();
            }
            if *name == head {
                object["metadata"]["annotations"][CONTINUED_ANNOTATION] = names[1..].join(",").into();
            }
            appliance.apply(&object, FIELD_MANAGER).await?;
        }
        // Listing stale parts makes the API server read every record, so it is done only for the few split
        // records.
        if was_split || names.len() > 1 {
            delete_except(slot, appliance, &self.namespace, &self.spec, &names).await?;
        }
        Ok(())
    }

    pub async fn delete_all(appliance: &Connection) -> Result<(), Error> {
        let all = Query::all("v1", "Secret").within(Some(SYSTEM_NAMESPACE)).labelled(RECORD_NAMESPACE_LABEL);
        for found in appliance.list_metadata(&all, usize::MAX).await? {
            appliance.delete(&secret(found.text("/metadata/name")), None).await?;
        }
        Ok(())
    }

    pub async fn delete(
        appliance: &Connection,
        namespace: &str,
        spec: &InstallationSpec,
    ) -> Result<(), Error> {
        delete_except(Slot::LastGood, appliance, namespace, spec, &[]).await?;
        delete_except(Slot::Latest, appliance, namespace, spec, &[]).await
    }

    pub async fn delete_last_good(appliance: &Connection, installation: &Installation) -> Result<(), Error> {
        let namespace = installation.namespace().unwrap_or_default();
        let head = Slot::LastGood.head_name(&namespace, &installation.spec);
        // This record rarely exists, and listing its parts makes the API server read every record.
        if appliance.get_metadata(&secret(&head)).await?.is_none() {
            return Ok(());
        }
        delete_except(Slot::LastGood, appliance, &namespace, &installation.spec, &[]).await
    }

    fn pack(&self) -> io::Result<Vec<u8>> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        // Refuse to store a record that is too large to read back.
        gzip.write_all(&files::read_at_most(self.to_json()?.as_slice(), MAX_RECORD_BYTES)?)?;
        gzip.finish()
    }
}

async fn delete_except(
    slot: Slot,
    appliance: &Connection,
    namespace: &str,
    spec: &InstallationSpec,
    kept: &[String],
) -> Result<(), Error> {
    let mut query = slot.of_owner(namespace, spec.owner.kind, &spec.owner.name);
    query.labels += &format!(",{CLUSTER_LABEL}={}", spec.cluster);
    for part in appliance.list_metadata(&query, MAX_SECRETS).await? {
        if !kept.iter().any(|name| name == part.text("/metadata/name")) {
            appliance.delete(&secret(part.text("/metadata/name")), None).await?;
        }
    }
    Ok(())
}
