//! Each tenant's ledger. Admission adds to it, and lists correct it, since deletions and failed writes are not seen.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use serde_json::Value;
use tracing::debug;

use crate::{
    api::{Quota, RECORD_NAMESPACE_LABEL, SYSTEM_NAMESPACE},
    clusters::{Error, Query},
    controllers::Context,
    manifest::Fields,
    plan::{
        budget::{self, Ledger, Refusal, Room, Write},
        decode,
    },
    support::{chain, extent::Extent},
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
    /// Every kind that it can write, or that has been written in its namespace.
    kinds: Mutex<HashSet<Query>>,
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

    /// Books the write unless it is refused. A namespace that has no Tenant has no budget.
    pub(super) async fn spend(
        &self,
        payer: &str,
        kind: Query,
        write: Write,
        is_dry_run: bool,
    ) -> Result<(), Refusal> {
        let tenant = self.tenants.cache.get(&ObjectRef::new(payer));
        let Some(tenant) = tenant.filter(|_| self.delivery.clusters.is_restricted(payer)) else {
            return Ok(());
        };
        let (budget, quota) = (self.budgets.of(payer), tenant.spec.quota);
        budget.kinds.lock().insert(kind);
        let attempt = || {
            let (mut ledger, now) = (budget.ledger.lock(), Instant::now());
            ledger.judge(&write, quota, self.budgets.room(), now)?;
            let mebibytes = |ledger: &Ledger| ledger.stored().div_ceil(1 << 20);
            let before = mebibytes(&ledger);
            if !is_dry_run {
                ledger.book(write.clone(), quota, now);
            }
            if mebibytes(&ledger) != before {
                self.tenants.queue.add(ObjectRef::new(payer));
            }
            Ok(())
        };
        match attempt() {
            Err(Refusal::Stored { .. }) => {
                if let Err(error) = self.look_for_deletions(payer, &budget).await {
                    debug!(tenant = payer, "cannot tell what has been deleted: {}", chain(&error));
                }
                attempt()
            }
            verdict => verdict,
        }
    }

    /// How much the tenant has stored. `kinds` are those that it can write.
    pub(in crate::controllers) async fn weigh(&self, tenant: &str, kinds: Vec<Query>) -> Result<u64, Error> {
        let budget = self.budgets.of(tenant);
        budget.kinds.lock().extend(kinds);
        if budget.looks.lock().await.for_weights.is_some_and(|last| last.elapsed() < WEIGHING_INTERVAL) {
            return Ok(budget.ledger.lock().stored());
        }
        let (began, mut found) = (Instant::now(), HashMap::new());
        for query in budget.queries(tenant) {
            let weigh = |json: &str| {
                let uid = decode::metadata(json).ok().and_then(|metadata| metadata.uid);
                found.extend(uid.map(|uid| (uid, Some(budget::weight(Extent::of_json(json))))));
            };
            self.delivery.appliance.scan_json(&query, weigh).await?;
        }
        budget.looks.lock().await.for_weights = Some(Instant::now());
        let mut ledger = budget.ledger.lock();
        ledger.correct(found, began);
        Ok(ledger.stored())
    }

    async fn look_for_deletions(&self, tenant: &str, budget: &Budget) -> Result<(), Error> {
        let mut looks = budget.looks.lock().await;
        if looks.for_deletions.is_some_and(|last| last.elapsed() < LEAST_PAUSE) {
            return Ok(());
        }
        let (began, mut found) = (Instant::now(), HashMap::new());
        for query in budget.queries(tenant) {
            let note = |object: &Value| found.extend([(object.text("/metadata/uid").to_owned(), None)]);
            self.delivery.appliance.scan_metadata(&query, note).await?;
        }
        budget.ledger.lock().correct(found, began);
        looks.for_deletions = Some(Instant::now());
        self.tenants.queue.add(ObjectRef::new(tenant));
        Ok(())
    }
}

impl Budget {
    fn queries(&self, tenant: &str) -> Vec<Query> {
        let records = Query::all("v1", "Secret")
            .within(Some(SYSTEM_NAMESPACE))
            .labelled(format!("{RECORD_NAMESPACE_LABEL}={tenant}"));
        self.kinds.lock().iter().map(|kind| kind.clone().within(Some(tenant))).chain([records]).collect()
    }
}
