//! Each tenant's ledger. Admission adds to it, and lists correct it, since deletions and failed writes are not seen.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use serde_json::Value;
use tracing::warn;

use crate::{
    api::{Quota, RECORD_NAMESPACE_LABEL, SYSTEM_NAMESPACE},
    clusters::{Connection, Query},
    controllers::Context,
    manifest::Fields,
    plan::{
        budget::{self, Ledger, Refusal, Room, Write},
        decode,
    },
    support::{chain, extent::Extent, work},
};

/// A tenant that keeps being refused has its deletions looked for no more often.
const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// Weighing reads all that the tenant has stored.
const WEIGHING_INTERVAL: Duration = Duration::from_mins(9);

/// They are kept in memory only, and a start weighs everything anew.
#[derive(Default)]
pub(in crate::controllers) struct Budgets {
    by_tenant: Mutex<HashMap<String, Arc<Budget>>>,
    room: Mutex<Room>,
}

#[derive(Default)]
struct Budget {
    ledger: Mutex<Ledger>,
    /// Of its records, and of every kind that it can write or that has been written in its namespace.
    lists: Mutex<HashMap<String, Query>>,
    /// Held while its objects are listed.
    looks: tokio::sync::Mutex<Looks>,
}

/// When each last ended.
#[derive(Default)]
struct Looks {
    for_deletions: Option<Instant>,
    for_weights: Option<Instant>,
}

impl Budgets {
    fn of(&self, tenant: &str) -> Arc<Budget> {
        self.by_tenant.lock().entry(tenant.into()).or_default().clone()
    }

    pub fn is_over_its_rate(&self, tenant: &str, quota: Quota) -> bool {
        let budget = self.by_tenant.lock().get(tenant).cloned();
        budget.is_some_and(|budget| budget.ledger.lock().wait(quota, Instant::now()).is_some())
    }

    pub fn stored(&self, tenant: &str) -> u64 {
        let budget = self.by_tenant.lock().get(tenant).cloned();
        budget.map_or(0, |budget| budget.ledger.lock().stored())
    }

    pub fn room(&self) -> Room {
        *self.room.lock()
    }

    pub fn forget(&self, tenant: &str) {
        self.by_tenant.lock().remove(tenant);
    }
}

impl Context {
    pub fn set_datastore_nearly_full(&self, is_nearly_full: bool) {
        *self.budgets.room.lock() = if is_nearly_full { Room::OnlyForTheOwner } else { Room::Enough };
    }

    /// None for a namespace that has no Tenant.
    fn budget_of(&self, payer: &str) -> Option<(Arc<Budget>, Quota)> {
        let tenant = self.tenants.cache.get(&ObjectRef::new(payer))?;
        self.delivery.clusters.is_restricted(payer).then(|| (self.budgets.of(payer), tenant.spec.quota))
    }

    /// Call first, since it costs nothing.
    pub(super) fn attempt(&self, payer: &str, write: &Write) -> Result<(), Refusal> {
        let Some((budget, quota)) = self.budget_of(payer) else { return Ok(()) };
        budget.ledger.lock().attempt(write, quota, Instant::now())
    }

    /// Books the write unless it is refused. `list` is the one that the write names.
    pub(super) async fn spend(
        &self,
        payer: &str,
        list: Query,
        write: Write,
        is_dry_run: bool,
    ) -> Result<(), Refusal> {
        let Some((budget, quota)) = self.budget_of(payer) else { return Ok(()) };
        budget.lists.lock().insert(write.list.clone(), list);
        let book = || {
            let mut ledger = budget.ledger.lock();
            ledger.judge(&write, quota, self.budgets.room())?;
            let mebibytes = |ledger: &Ledger| ledger.stored().div_ceil(1 << 20);
            let before = mebibytes(&ledger);
            if !is_dry_run {
                ledger.book(write.clone(), quota, Instant::now());
            }
            if mebibytes(&ledger) != before {
                self.tenants.queue.add(ObjectRef::new(payer));
            }
            Ok(())
        };
        match book() {
            Err(Refusal::Stored { .. }) => {
                self.look_for_deletions(payer).await;
                book()
            }
            verdict => verdict,
        }
    }

    /// How much the tenant has stored. `kinds` are those that it can write.
    pub(in crate::controllers) async fn weigh(&self, tenant: &str, kinds: Vec<Query>) -> u64 {
        let budget = self.budgets.of(tenant);
        let lists = kinds.into_iter().map(|kind| kind.within(Some(tenant))).chain([records_of(tenant)]);
        budget.lists.lock().extend(lists.map(|list| (name_of(&list), list)));
        if budget.looks.lock().await.for_weights.is_none_or(|last| last.elapsed() >= WEIGHING_INTERVAL) {
            budget.correct(&self.delivery.appliance, Look::ForWeights).await;
            budget.looks.lock().await.for_weights = Some(Instant::now());
        }
        budget.ledger.lock().stored()
    }

    pub(in crate::controllers) async fn look_for_deletions(&self, tenant: &str) {
        let budget = self.budgets.of(tenant);
        let mut looks = budget.looks.lock().await;
        if looks.for_deletions.is_none_or(|last| last.elapsed() >= LEAST_PAUSE) {
            work::under_lock(Box::pin(budget.correct(&self.delivery.appliance, Look::ForDeletions))).await;
            looks.for_deletions = Some(Instant::now());
            self.tenants.queue.add(ObjectRef::new(tenant));
        }
    }
}

#[derive(Clone, Copy)]
enum Look {
    ForDeletions,
    ForWeights,
}

impl Budget {
    /// A granted kind whose add-on is down cannot be listed. What is known of it stays, and the rest is corrected.
    async fn correct(&self, appliance: &Connection, look: Look) {
        let lists = self.lists.lock().clone();
        for (name, list) in lists {
            let (began, mut found) = (Instant::now(), HashMap::new());
            let listed = match look {
                Look::ForDeletions => {
                    let note =
                        |object: &Value| found.extend([(object.text("/metadata/uid").to_owned(), None)]);
                    appliance.scan_metadata(&list, note).await
                }
                Look::ForWeights => {
                    let weigh = |json: &str| {
                        let uid = decode::metadata(json).ok().and_then(|metadata| metadata.uid);
                        found.extend(uid.map(|uid| (uid, Some(budget::weight(Extent::of_json(json))))));
                    };
                    appliance.scan_json(&list, weigh).await
                }
            };
            match listed {
                Ok(()) => self.ledger.lock().correct(&name, found, began),
                Err(error) => {
                    warn!(list = name, "cannot tell how much a tenant has stored: {}", chain(&error))
                }
            }
        }
    }
}

pub(super) fn records_of(tenant: &str) -> Query {
    Query::all("v1", "Secret")
        .within(Some(SYSTEM_NAMESPACE))
        .labelled(format!("{RECORD_NAMESPACE_LABEL}={tenant}"))
}

/// The same for every version of a kind.
pub(super) fn name_of(list: &Query) -> String {
    let group = list.api_version.split_once('/').map_or("", |(group, _)| group);
    format!("{}/{}.{group}", list.namespace.as_deref().unwrap_or_default(), list.kind)
}
