//! One Helm release on one cluster, as its records there describe it.

use std::{collections::HashSet, fmt};

use serde_json::{Map, Value, json};

use super::{Error, Site, stored::Stored};
use crate::{
    api::InstallationSpec,
    clusters::{
        Connection, Query, if_found,
        watches::{Interests, Only},
    },
    manifest::{self, Fields, ObjectKey},
    plan::{
        crds,
        holder::{HELM, Holder},
        marks::{self, Labels},
        step::{History, Revision, Status},
    },
    support::{blocking, work},
};

const MOST_RECORDS: usize = 10_000;
/// About what a real chart's manifest comes to.
const PARSED_FOR_EACH_BYTE: usize = 16;

pub struct Release {
    pub cluster: Connection,
    pub namespace: String,
    pub name: String,
}

/// An object of a manifest, and where on the cluster it belongs.
#[derive(Clone)]
pub struct Listed {
    pub key: ObjectKey,
    pub object: Value,
}

impl Listed {
    /// For an object that only the inventory knows.
    pub(super) fn bare(key: &ObjectKey) -> Self {
        Self { key: key.clone(), object: Value::Null }
    }

    pub(super) fn is_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.key.identity() == self.key.identity())
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

fn records_named(name: &str) -> Query {
    Query::all("v1", "Secret").labelled(format!("owner=helm,name={name}"))
}

impl Release {
    pub fn of(cluster: Connection, spec: &InstallationSpec) -> Self {
        Self { cluster, namespace: spec.target_namespace.clone(), name: spec.release_name.clone() }
    }

    /// The namespaces that have a release of this name.
    pub(super) async fn namespaces_with(cluster: &Connection, name: &str) -> Result<Vec<String>, Error> {
        let records = cluster.list_metadata(&records_named(name), MOST_RECORDS).await?;
        let mut namespaces: Vec<_> =
            records.iter().map(|record| record.text("/metadata/namespace").to_owned()).collect();
        namespaces.dedup();
        Ok(namespaces)
    }

    pub fn site(&self) -> Site {
        Site {
            cluster: self.cluster.clone(),
            holder: Holder::Release { namespace: self.namespace.clone(), name: self.name.clone() },
        }
    }

    pub(super) fn id(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }

    fn record_prefix(&self) -> String {
        format!("sh.helm.release.v1.{}.v", self.name)
    }

    fn record(&self, revision: &Revision) -> ObjectKey {
        ObjectKey::core(
            "Secret",
            Some(&self.namespace),
            &format!("{}{}", self.record_prefix(), revision.number),
        )
    }

    pub fn watch_records(&self, interests: &mut Interests) {
        let records = Query::all("v1", "Secret").labelled("owner=helm");
        interests.insert(records, Only::Prefixed(self.namespace.clone(), self.record_prefix()));
    }

    pub async fn history(&self) -> Result<History, Error> {
        let query = records_named(&self.name).within(Some(&self.namespace));
        let records = self.cluster.list_metadata(&query, MOST_RECORDS).await?;
        let mut revisions: Vec<_> = records.iter().filter_map(revision).collect();
        revisions.sort_by_key(|revision| revision.number);
        Ok(History(revisions))
    }

    pub async fn read(&self, revision: &Revision) -> Result<Stored, Error> {
        Ok(self.read_versioned(revision).await?.0)
    }

    async fn read_versioned(&self, revision: &Revision) -> Result<(Stored, String), Error> {
        let key = self.record(revision);
        let secret =
            self.cluster.get(&key).await?.ok_or_else(|| Error::unreadable(key.to_string(), "it is gone"))?;
        let version = secret.text("/metadata/resourceVersion").to_owned();
        let limit = self.cluster.limit_on_objects();
        let stored = Stored::decode(secret.text("/data/release"), limit).await;
        Ok((stored.map_err(|error| Error::unreadable(key.to_string(), error))?, version))
    }

    /// Stores the payload if `edit` says that it changed it. Helm trusts the payload over the status label.
    async fn rewrite(
        &self,
        revision: &Revision,
        edit: impl FnOnce(&mut Stored) -> bool,
    ) -> Result<(), Error> {
        let (mut stored, version) = self.read_versioned(revision).await?;
        if edit(&mut stored) {
            let key = self.record(revision);
            let patch = json!({
                "metadata": {"resourceVersion": version, "labels": {"status": stored.0["info"]["status"]}},
                "data": {"release": stored.encode().map_err(|error| Error::unreadable(key.to_string(), error))?},
            });
            self.cluster.merge(&key, &patch, HELM).await?;
        }
        Ok(())
    }

    /// Records an operation that never finished as failed, which lets the next one start.
    pub async fn settle(&self, revision: &Revision) -> Result<(), Error> {
        self.rewrite(revision, |stored| {
            let is_unfinished =
                matches!(status(stored.0.text("/info/status")), Status::Pending | Status::Uninstalling);
            if is_unfinished {
                stored.0["info"]["status"] = "failed".into();
                stored.0["info"]["description"] = "The operation was interrupted".into();
            }
            // Written either way, in case the label alone is behind.
            true
        })
        .await
    }

    /// Makes Helm forget objects, so that it leaves them alone. An annotation would not stop an uninstall.
    pub(super) async fn forget(&self, revisions: &[Revision], objects: &[&Listed]) -> Result<(), Error> {
        // Revisions may spell one object differently, with or without its namespace.
        let is_forgotten = |object: &Value| {
            let key = ObjectKey::of(object);
            let namespace = key.namespace.as_ref().unwrap_or(&self.namespace);
            objects.iter().any(|Listed { key: other, .. }| {
                (other.group_kind(), &other.name) == (key.group_kind(), &key.name)
                    && other.namespace.as_ref().is_none_or(|other| other == namespace)
            })
        };
        for revision in revisions.iter().filter(|_| !objects.is_empty()) {
            self.rewrite(revision, |stored| stored.forget(is_forgotten)).await?;
        }
        Ok(())
    }

    pub(super) async fn delete_record(&self, revision: &Revision) -> Result<(), Error> {
        Ok(self.cluster.delete(&self.record(revision), Some(&revision.uid)).await?)
    }

    /// Written under Helm's name, so that not even a field manager of ours stays behind.
    pub(super) async fn mark(&self, revision: &Revision, labels: Labels) -> Result<(), Error> {
        let patch = json!({"metadata": {"uid": revision.uid, "labels": labels}});
        Ok(self.cluster.merge(&self.record(revision), &patch, HELM).await.map(drop)?)
    }

    /// Oldest first, so that the release stays ours until the last mark is off.
    pub(super) async fn unmark(&self, history: &History) -> Result<(), Error> {
        for revision in &history.0 {
            let marks = revision.labels.keys().filter(|label| marks::is_mark(label));
            let removal: Map<_, _> = marks.map(|label| (label.clone(), Value::Null)).collect();
            if !removal.is_empty() {
                if_found(
                    self.cluster
                        .merge(&self.record(revision), &json!({"metadata": {"labels": removal}}), HELM)
                        .await,
                )?;
            }
        }
        Ok(())
    }

    pub(super) async fn list(&self, manifest: &str) -> Result<Vec<Listed>, Error> {
        let (manifest, limit) = (manifest.to_owned(), self.cluster.limit_on_objects());
        work::reserve((manifest.len() * PARSED_FOR_EACH_BYTE).min(limit.parsed_size)).await;
        let objects = blocking(move || manifest::objects_within(&manifest, limit)).await;
        let mut listed = Vec::new();
        for object in objects.map_err(|error| Error::unreadable(format!("the manifest of {self}"), error))? {
            if !object.text("/kind").is_empty() {
                listed.push(Listed { key: self.locate(ObjectKey::of(&object)).await?, object });
            }
        }
        Ok(listed)
    }

    /// An object of an API version that is no longer served still has the namespace that Helm gave it.
    async fn locate(&self, key: ObjectKey) -> Result<ObjectKey, Error> {
        let key = self.cluster.locate(key, &self.namespace).await?;
        if key.namespace.is_some()
            || if_found(self.cluster.resource(&key.api_version, &key.kind).await)?.is_some()
        {
            return Ok(key);
        }
        let at_home = ObjectKey { namespace: Some(self.namespace.clone()), ..key.clone() };
        let live = self.cluster.get_in_another_version(&at_home).await?;
        Ok(ObjectKey { namespace: live.and_then(|live| ObjectKey::of(&live).namespace), ..key })
    }

    /// The objects of these revisions, each as the first revision that has it gives it.
    pub(super) async fn objects(&self, revisions: &[Revision]) -> Result<Vec<Listed>, Error> {
        let (mut objects, mut seen) = (Vec::new(), HashSet::new());
        for revision in revisions {
            let listed = self.list(self.read(revision).await?.manifest()).await?;
            objects.extend(
                listed.into_iter().filter(|listed| seen.insert(format!("{:?}", listed.key.identity()))),
            );
        }
        Ok(objects)
    }

    /// The objects of a revision, as a tracker takes them.
    pub async fn packed(&self, revision: &Revision) -> Result<Vec<(ObjectKey, String)>, Error> {
        let mut objects = self.objects(std::slice::from_ref(revision)).await?;
        let definitions = objects.iter_mut().filter(|listed| listed.key.group_kind() == ObjectKey::CRD);
        definitions.for_each(|listed| crds::drop_patch_hints(&mut listed.object));
        Ok(objects.into_iter().map(|listed| (listed.key, listed.object.to_string())).collect())
    }
}

fn revision(record: &Value) -> Option<Revision> {
    let labels: Labels = serde_json::from_value(record["metadata"]["labels"].clone()).ok()?;
    Some(Revision {
        number: labels.get("version")?.parse().ok()?,
        status: status(labels.get("status")?),
        uid: record.text("/metadata/uid").into(),
        created: record.text("/metadata/creationTimestamp").parse().ok()?,
        labels,
    })
}

fn status(word: &str) -> Status {
    match word {
        "deployed" => Status::Deployed,
        "superseded" => Status::Superseded,
        "uninstalling" => Status::Uninstalling,
        "uninstalled" => Status::Uninstalled,
        _ if word.starts_with("pending") => Status::Pending,
        _ => Status::Failed,
    }
}
