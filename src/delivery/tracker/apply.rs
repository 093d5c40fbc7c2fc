//! Server-side apply, stage by stage, of the objects that have not been applied yet.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::{Tracker, WORTH_A_LIST, check::defer_to_others};
use crate::{
    api::Ignore,
    clusters::{self, Query, RefusalKind, in_parallel},
    delivery::{Error, Refusal, Site, crds, strategy, takeover},
    manifest::{Fields, ObjectKey},
    plan::{
        drift,
        holder::{self, Holder},
        secrets::Secrets,
        stages::Stage,
        takeover::as_sole_owner,
    },
    support::chain,
};

impl Tracker {
    /// Refuses if an object to be applied is another's. `may_take` speaks for those that exist and bear no mark.
    ///
    /// Returns the metadata of the objects that are to be taken, or that have another tool for a co-owner.
    pub async fn claim(
        &self,
        site: &Site,
        may_take: impl Fn(&ObjectKey) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for key in self.unapplied() {
            groups
                .entry((key.api_version.clone(), key.kind.clone(), key.namespace.clone()))
                .or_default()
                .push(key);
        }
        let (many, few): (Vec<_>, Vec<_>) = groups.into_values().partition(|keys| keys.len() >= WORTH_A_LIST);
        let groups: Vec<_> = many.into_iter().chain(few.into_iter().flatten().map(|key| vec![key])).collect();
        let strangers: Vec<_> = in_parallel(groups.iter().map(|keys| strangers(site, keys)).collect())
            .await?
            .into_iter()
            .flatten()
            .collect();
        let may_take = |live: &Value| {
            site.holder.holds(live) || holder::is_handed_over(live) || may_take(&ObjectKey::of(live))
        };
        let is_refused = |live: &&Value| {
            // A namespace that nobody holds is shared ground.
            let key = ObjectKey::of(live);
            site.holder.has_rival_for(live) || !(may_take(live) || key.group_kind() == ("", "Namespace"))
        };
        match strangers.iter().find(is_refused) {
            Some(live) if site.holder.has_rival_for(live) => {
                Err(Refusal::Foreign { object: ObjectKey::of(live).to_string(), owner: holder::owner(live) }
                    .into())
            }
            Some(live) => Err(Refusal::Unadopted {
                object: ObjectKey::of(live).to_string(),
                owner: holder::owner(live),
            }
            .into()),
            // A shared namespace's labels stay with whoever set them.
            None => Ok(strangers.into_iter().filter(|live| may_take(live)).collect()),
        }
    }

    /// `taken` is what [`Self::claim`] returned. Whatever can be applied is, and the first failure is returned.
    pub async fn apply(&self, site: &Site, taken: &[Value], rules: &[Ignore]) -> Result<(), Error> {
        // `moorage apply` does no more than kubectl would.
        let taken = if site.holder == Holder::Person { &[] } else { taken };
        in_parallel(taken.iter().map(|live| takeover::prepare(site, live)).collect()).await?;
        let taken: HashSet<_> = taken.iter().map(ObjectKey::of).collect();
        let (unapplied, mut failures) = (self.unapplied(), Vec::<Failure>::new());
        for stage in Stage::ALL {
            // Webhooks without what serves them would block the cluster, unless they are the very trouble.
            if stage == Stage::Interceptors && failures.iter().any(|failure| !failure.is_passing) {
                break;
            }
            let applies = unapplied
                .iter()
                .filter(|key| Stage::of(key) == stage)
                .map(|key| self.apply_one(site, key, rules, taken.contains(key)));
            failures.extend(in_parallel(applies.collect()).await?.into_iter().flatten());
            if stage == Stage::Definitions && !failures.is_empty() {
                break;
            }
        }
        let count = failures.len();
        match failures.into_iter().min_by_key(|failure| failure.is_passing) {
            Some(Failure { message, is_passing, kind }) if count > 1 => {
                Err(Error::Apply { message: format!("{message} (and {} more)", count - 1), is_passing, kind })
            }
            Some(Failure { message, is_passing, kind }) => Err(Error::Apply { message, is_passing, kind }),
            None => Ok(()),
        }
    }

    async fn apply_one(
        &self,
        site: &Site,
        key: &ObjectKey,
        rules: &[Ignore],
        is_taken: bool,
    ) -> Result<Option<Failure>, Error> {
        self.reserve_for(key).await;
        let mut declared = self.declared(site, key);
        if drift::may_be_ceded(key, &declared, rules)
            && let Some(live) = site.cluster.get(key).await?
        {
            defer_to_others(site, key, &mut declared, &live, rules).await?;
        }
        let applied = async {
            strategy::prepare(site, key, &declared).await?;
            let live = site.cluster.apply(&declared, site.holder.manager()).await?;
            if !is_taken {
                return Ok(live);
            }
            Ok(takeover::become_sole_owner(site, key, Some(live.clone())).await?.unwrap_or(live))
        };
        match applied.await {
            Ok(live) if key.group_kind() == ObjectKey::CRD => {
                self.note(site, key, Some(&crds::established(&site.cluster, live).await?), None)
            }
            Ok(live) => self.note(site, key, Some(&live), None),
            Err(
                error @ (clusters::Error::Refused { code: 400 | 402.., .. }
                | clusters::Error::UnknownKind { .. }),
            ) => {
                return Ok(Some(Failure::of(key, &declared, &error)));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(None)
    }
}

struct Failure {
    message: String,
    /// As when a webhook is not up yet, or a kind has not arrived.
    is_passing: bool,
    kind: Option<RefusalKind>,
}

impl Failure {
    fn of(key: &ObjectKey, declared: &Value, error: &clusters::Error) -> Self {
        let mut secrets = Secrets::default();
        if key.group_kind() == ("", "Secret") {
            secrets.add(&json!([declared["data"], declared["stringData"]]));
        }
        let message = secrets.mask(&chain(error));
        let is_passing = match error.kind() {
            // It has the code of a server error.
            Some(RefusalKind::SchemaViolation { .. }) => false,
            Some(RefusalKind::NamespaceTerminating) => true,
            _ => error.code().is_none_or(|code| matches!(code, 409 | 429 | 500..)),
        };
        Self { is_passing, kind: error.kind().cloned(), message: format!("{key}: {message}") }
    }
}

/// The metadata of those of these objects, all of one kind and namespace, that exist and are not the holder's alone.
async fn strangers(site: &Site, keys: &[ObjectKey]) -> Result<Vec<Value>, clusters::Error> {
    let Some(first) = keys.first() else { return Ok(Vec::new()) };
    let (names, mut found): (HashSet<_>, _) =
        (keys.iter().map(|key| key.name.as_str()).collect(), Vec::new());
    let mut visit = |live: &Value| {
        let is_shared =
            || as_sole_owner(live.items("/metadata/managedFields"), site.holder.manager()).is_some();
        if names.contains(live.text("/metadata/name")) && (!site.holder.holds(live) || is_shared()) {
            found.push(
                json!({"apiVersion": first.api_version, "kind": first.kind, "metadata": live["metadata"]}),
            );
        }
    };
    match keys {
        [only] => site.cluster.get_metadata(only).await?.iter().for_each(visit),
        _ => {
            site.cluster
                .scan_metadata(
                    &Query::all(&first.api_version, &first.kind).within(first.namespace.as_deref()),
                    &mut visit,
                )
                .await?
        }
    }
    Ok(found)
}
