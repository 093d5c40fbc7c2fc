//! Objects that leave a release or a source, in an upgrade or an uninstall: which may go, which stay, and what forbids it.

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{Delivery, Error, Refusal, Release, Site, release::Listed};
use crate::{
    api::{InstallationSpec, Offering, Precious},
    clusters::{self, Connection, Query, RefusalKind, in_parallel},
    manifest::{Fields, ObjectKey},
    plan::{
        protection::{self, Allowed},
        step::History,
    },
    support::text::some_of,
};

/// After this a pass ends, and says what it is waiting for.
const DELETION_PATIENCE: Duration = Duration::from_secs(20);
const DELETION_POLL: Duration = Duration::from_millis(200);
const MOST_OBJECTS: usize = 20_000;

#[derive(Default)]
pub struct Departure {
    /// Each with the reason why it stays.
    spared: Vec<(Listed, String)>,
    /// Of kinds that the cluster no longer serves, on which Helm would fail, or definitions now in `crds/`.
    unlisted: Vec<Listed>,
    /// Each with its UID.
    doomed: Vec<(ObjectKey, String)>,
    /// What else is worth knowing about the change.
    remarks: Vec<String>,
}

/// What a CRD says about its kind.
pub(super) struct Definition {
    pub name: String,
    group: String,
    kind: String,
    plural: String,
    categories: Vec<String>,
    served_version: Option<String>,
}

impl Definition {
    fn of(crd: &Value) -> Self {
        let served = crd.items("/spec/versions").iter().filter(|version| version["served"] == true);
        Self {
            name: crd.text("/metadata/name").into(),
            group: crd.text("/spec/group").into(),
            kind: crd.text("/spec/names/kind").into(),
            plural: crd.text("/spec/names/plural").into(),
            categories: serde_json::from_value(crd["spec"]["names"]["categories"].clone())
                .unwrap_or_default(),
            // The stored version needs no conversion webhook, which may be down.
            served_version: served
                .max_by_key(|version| version["storage"] == true)
                .map(|version| version.text("/name").into()),
        }
    }

    /// For all of its objects, unless no version is served.
    pub fn query(&self) -> Option<Query> {
        Some(Query::all(&format!("{}/{}", self.group, self.served_version.as_ref()?), &self.kind))
    }

    fn group_kind(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }
}

impl Departure {
    /// For an upgrade from the objects `old` to `new`, with `crds` in the new chart's `crds/`.
    pub(super) async fn of_upgrade(
        delivery: &Delivery,
        release: &Release,
        spec: &InstallationSpec,
        old: &[Listed],
        new: &[Listed],
        crds: &[String],
    ) -> Result<Self, Error> {
        let has_moved =
            |Listed { key, .. }: &&Listed| key.group_kind() == ObjectKey::CRD && crds.contains(&key.name);
        let (moved, leaving): (Vec<_>, Vec<_>) =
            old.iter().filter(|listed| !listed.is_among(new)).partition(has_moved);
        let mut departure = Self::survey(delivery, &release.site(), spec, old, &leaving, Vec::new()).await?;
        departure.unlisted.extend(moved.into_iter().cloned());
        for staying in old.iter().filter(|listed| listed.is_among(new)) {
            if clusters::if_found(
                release.cluster.resource(&staying.key.api_version, &staying.key.kind).await,
            )?
            .is_none()
            {
                departure.unlisted.push(staying.clone());
            }
        }
        Ok(departure)
    }

    /// `crds` are those from the chart's `crds/`. They stay, but their objects would lose their controller.
    pub(super) async fn of_uninstall(
        delivery: &Delivery,
        site: &Site,
        spec: &InstallationSpec,
        old: &[Listed],
        crds: &[String],
    ) -> Result<Self, Error> {
        let mut served = definitions(&site.cluster, crds.iter().map(String::as_str)).await?;
        served.extend(definitions_among(&site.cluster, &spec.package.rules.precious).await?);
        Self::survey(delivery, site, spec, old, &old.iter().collect::<Vec<_>>(), served).await
    }

    pub(super) async fn survey(
        delivery: &Delivery,
        site: &Site,
        spec: &InstallationSpec,
        old: &[Listed],
        leaving: &[&Listed],
        mut at_stake: Vec<Definition>,
    ) -> Result<Self, Error> {
        let (cluster, allowed) = (&site.cluster, Allowed(&spec.wishes.allow_deleting));
        let live =
            in_parallel(leaving.iter().map(|listed| cluster.get_metadata(&listed.key)).collect()).await?;
        let declared = if leaving.is_empty() { Vec::new() } else { declared_precious(delivery).await? };
        let is_uninstall = leaving.len() == old.len();
        let (mut departure, mut own_crds) = (Self::default(), Vec::new());
        for (&listed, live) in leaving.iter().zip(live) {
            let (key, live) = match clusters::if_found(
                cluster.resource(&listed.key.api_version, &listed.key.kind).await,
            )? {
                Some(_) => (listed.key.clone(), live),
                None => {
                    departure.unlisted.push(listed.clone());
                    let Some(live) = cluster.get_in_another_version(&listed.key).await? else { continue };
                    (ObjectKey::of(&live), Some(live))
                }
            };
            let key = &key;
            let Some(live) = live else { continue };
            let resource = cluster.resource(&key.api_version, &key.kind).await?;
            if key.group_kind() == ObjectKey::CRD && site.holder.holds(&live) {
                own_crds.push(listed.key.name.as_str());
            }
            let categories = resource.categories.unwrap_or_default();
            // An offering speaks for everyone about the kinds that add-ons bring, and only for itself about Secrets and the like.
            let others = declared.iter().filter(|_| key.group_kind().0.contains('.'));
            let precious = spec
                .package
                .rules
                .precious
                .iter()
                .chain(others)
                .any(|rule| rule.covers(key.group_kind(), &categories));
            let is_disposable = is_uninstall
                && spec
                    .package
                    .rules
                    .custody
                    .disposable
                    .iter()
                    .any(|rule| rule.covers(key.group_kind(), &categories));
            let allowed = is_disposable || allowed.covers(key.group_kind(), &resource.name);
            let reason = protection::reason_to_keep(key, &live, &site.holder, precious, allowed);
            match reason.or_else(|| protection::is_kept(&listed.object).then(|| protection::KEPT.into())) {
                Some(reason) => departure.spared.push((listed.clone(), reason)),
                None => departure.doomed.push((key.clone(), live.text("/metadata/uid").into())),
            }
        }
        at_stake.extend(definitions(cluster, own_crds).await?);
        departure.spare_what_holds_the_spared(old, &at_stake);
        at_stake.retain(|crd| !allowed.covers(crd.group_kind(), &crd.plural));
        refuse_if_in_use(cluster, at_stake, old, leaving, &departure.doomed).await?;
        Ok(departure)
    }

    /// Deleting a definition or a namespace would take a spared object along.
    fn spare_what_holds_the_spared(&mut self, old: &[Listed], definitions: &[Definition]) {
        let holds = |holder: &ObjectKey, object: &ObjectKey| match holder.group_kind() {
            ObjectKey::CRD => definitions
                .iter()
                .any(|crd| crd.name == holder.name && crd.group_kind() == object.group_kind()),
            ("", "Namespace") => object.namespace.as_ref() == Some(&holder.name),
            _ => false,
        };
        for (key, uid) in std::mem::take(&mut self.doomed) {
            let held = self
                .spared
                .iter()
                .find(|(spared, _)| holds(&key, &spared.key))
                .map(|(spared, _)| spared.key.to_string());
            match held.and_then(|held| Some((held, old.iter().find(|listed| listed.key == key)?))) {
                Some((held, listed)) => self.spared.push((listed.clone(), format!("{held} needs it"))),
                None => self.doomed.push((key, uid)),
            }
        }
    }

    pub(super) fn noting(mut self, remarks: &[String]) -> Self {
        self.remarks.extend_from_slice(remarks);
        self
    }

    pub fn notices(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        self.spared
            .iter()
            .for_each(|(listed, reason)| by_reason.entry(reason).or_default().push(&listed.key));
        by_reason
            .iter()
            .map(|(reason, keys)| format!("left on the cluster, each since {reason}: {}", some_of(keys, 8)))
            .chain(self.remarks.iter().cloned())
            .collect()
    }

    pub(super) fn spares(&self, key: &ObjectKey) -> bool {
        self.spared.iter().map(|(listed, _)| listed).chain(&self.unlisted).any(|listed| listed.key == *key)
            && !self.doomed.iter().any(|(doomed, _)| doomed.identity() == key.identity())
    }

    pub(super) fn doomed(&self) -> HashSet<&ObjectKey> {
        self.doomed.iter().map(|(key, _)| key).collect()
    }

    /// Before Helm runs.
    pub(super) async fn protect(&self, release: &Release, history: &History) -> Result<(), Error> {
        let forgotten: Vec<_> = self.spared.iter().map(|(listed, _)| listed).chain(&self.unlisted).collect();
        release.forget(history.live(), &forgotten).await
    }

    /// Helm needs this too: it works from one revision, and so misses what only a failed one made.
    pub(super) async fn sweep(&self, cluster: &Connection) -> Result<(), Error> {
        delete_all(cluster, &self.doomed.iter().collect::<Vec<_>>()).await
    }

    /// Before the rest is swept: its own custom objects, then its definitions, while their controllers still run.
    pub(super) async fn wind_down(&self, cluster: &Connection) -> Result<(), Error> {
        let crds: Vec<_> = self.doomed.iter().filter(|(key, _)| key.group_kind() == ObjectKey::CRD).collect();
        let groups: HashSet<_> =
            crds.iter().filter_map(|(key, _)| Some(key.name.split_once('.')?.1)).collect();
        let custom = self.doomed.iter().filter(|(key, _)| groups.contains(key.group_kind().0)).collect();
        for step in [custom, crds] {
            delete_all(cluster, &step).await?;
            until_gone(cluster, &step).await?;
        }
        Ok(())
    }
}

async fn delete_all(cluster: &Connection, doomed: &[&(ObjectKey, String)]) -> Result<(), Error> {
    let delete = async |key: &ObjectKey, uid: &str| match cluster.delete(key, Some(uid)).await {
        Err(error) if error.is_conflict() => Ok(()),
        // Its code alone would pass for that of revoked credentials.
        Err(clusters::Error::Refused { message, kind: RefusalKind::DeniedByAdmission, .. }) => {
            Err(Error::from(Refusal::DeletionDenied { object: key.to_string(), message }))
        }
        deleted => deleted.map_err(Error::from),
    };
    in_parallel(doomed.iter().map(|(key, uid)| delete(key, uid)).collect()).await?;
    Ok(())
}

async fn until_gone(cluster: &Connection, doomed: &[&(ObjectKey, String)]) -> Result<(), Error> {
    let began = Instant::now();
    for (key, uid) in doomed {
        while let Some(live) =
            cluster.get_metadata(key).await?.filter(|live| live.text("/metadata/uid") == uid)
        {
            if began.elapsed() > DELETION_PATIENCE {
                let finalizers =
                    live.items("/metadata/finalizers").iter().map(|name| name.text("").to_owned());
                return Err(Error::Lingering { object: key.to_string(), finalizers: finalizers.collect() });
            }
            tokio::time::sleep(DELETION_POLL).await;
        }
    }
    Ok(())
}

/// The cluster's definitions of these kinds. What a tenant runs on the appliance looks after none.
pub(super) async fn definitions_among(
    cluster: &Connection,
    kinds: &[Precious],
) -> Result<Vec<Definition>, Error> {
    let mut found = Vec::new();
    if !kinds.is_empty() && !cluster.is_confined() {
        let is_among =
            |crd: &Definition| kinds.iter().any(|rule| rule.covers(crd.group_kind(), &crd.categories));
        let visit = |crd| found.extend(Some(Definition::of(&crd)).filter(is_among));
        cluster.scan(&Query::all("apiextensions.k8s.io/v1", ObjectKey::CRD.1), visit).await?;
    }
    Ok(found)
}

/// By any offering, since a Sync has none of its own.
pub(super) async fn declared_precious(delivery: &Delivery) -> Result<Vec<Precious>, Error> {
    let offerings: Vec<Offering> = delivery.appliance.fetch_all(None, "").await?;
    Ok(offerings.into_iter().flat_map(|offering| offering.spec.rules.precious).collect())
}

async fn definitions(
    cluster: &Connection,
    names: impl IntoIterator<Item = &str>,
) -> Result<Vec<Definition>, Error> {
    let keys: Vec<_> = names.into_iter().map(ObjectKey::crd).collect();
    let live = in_parallel(keys.iter().map(|key| cluster.get(key)).collect()).await?;
    Ok(live.iter().flatten().map(Definition::of).collect())
}

/// The release's own objects are no obstacle, unless they stay in it while their definition leaves.
async fn refuse_if_in_use(
    cluster: &Connection,
    mut at_stake: Vec<Definition>,
    old: &[Listed],
    leaving: &[&Listed],
    doomed: &[(ObjectKey, String)],
) -> Result<(), Error> {
    at_stake.sort_by(|a, b| a.name.cmp(&b.name));
    at_stake.dedup_by(|a, b| a.name == b.name);
    let own: Vec<_> = old.iter().map(|listed| listed.key.clone()).collect();
    let stays = |key: &ObjectKey| {
        own.iter().any(|own| own.identity() == key.identity())
            && !leaving.iter().any(|one| one.key.identity() == key.identity())
    };
    let (mut objects, mut crds, mut kinds) = (Vec::new(), Vec::new(), Vec::new());
    for crd in at_stake {
        let Some(query) = crd.query() else { continue };
        let before = objects.len();
        for object in cluster.list_metadata(&query, MOST_OBJECTS).await? {
            let key = ObjectKey::of(&object);
            if protection::is_users(&key, &object, &own) || stays(&key) {
                objects.push(key);
            }
        }
        if objects.len() > before {
            crds.push(crd.name);
            kinds.push(query);
        }
    }
    let would_delete =
        doomed.iter().any(|(key, _)| key.group_kind() == ObjectKey::CRD && crds.contains(&key.name));
    if objects.is_empty() {
        Ok(())
    } else {
        Err(Refusal::InUse { objects, crds, kinds, would_delete, can_abandon: false }.into())
    }
}
