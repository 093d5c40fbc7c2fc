//! Collects the problems that the controllers know of, for the daemon's problem list. They come from the
//! cached objects of Moorage's kinds and from the resource watchers. `problems::moorage_kinds` converts each
//! object to a problem.

use kube::{ResourceExt, runtime::reflector::ObjectRef};

use super::{Context, Informer};
use crate::{
    api::{Installation, OwnerKind, Phase, Reason, Tenant, unreadable},
    clusters::Kind,
    notify::ReceiverFailure,
    problems::{Problem, moorage_kinds},
    time,
};

impl Context {
    /// Returns the current problems. Each is listed once, under the object that causes it.
    pub fn problems(&self) -> Vec<Problem> {
        let mut installations = self.installations.cache.state();
        // An Installation copies its owner's spec, so if both are unreadable, only the owner is listed.
        installations.retain(|one| unreadable(&**one).is_none() || !self.has_unreadable_owner(one));
        let tenants = self.tenants.cache.state();
        let mut problems =
            self.resource_watchers.problems(&tenants.iter().map(|tenant| tenant.name_any()).collect());
        let throttled = |tenant: &Tenant| {
            moorage_kinds::of_throttled(
                tenant,
                self.budgets.throttled_since(&tenant.name_any())?,
                time::now(),
            )
        };
        problems.extend(
            tenants
                .iter()
                .filter_map(|tenant| moorage_kinds::of_tenant(tenant).or_else(|| throttled(tenant))),
        );
        problems.extend(self.notifier.tenant_failures().into_iter().map(of_receiver));
        problems.extend(
            self.offerings.cache.state().iter().filter_map(|offering| moorage_kinds::of_offering(offering)),
        );
        let is_restricted = |namespace: &str| self.delivery.clusters.is_restricted(namespace);
        problems.extend(moorage_kinds::of_fleet(&self.clusters.cache.state(), &installations, is_restricted));
        problems.extend(
            self.addons
                .cache
                .state()
                .iter()
                .filter_map(|addon| moorage_kinds::of_owner(&**addon, &installations)),
        );
        problems.extend(
            self.syncs
                .cache
                .state()
                .iter()
                .filter_map(|sync| moorage_kinds::of_owner(&**sync, &installations)),
        );
        problems.extend(
            self.applications
                .cache
                .state()
                .iter()
                .filter_map(|application| moorage_kinds::of(&**application)),
        );
        problems
    }

    pub(super) fn has_unreadable_owner(&self, installation: &Installation) -> bool {
        fn is_unreadable<K: Kind>(owners: &Informer<K>, one: &Installation) -> bool {
            let key = ObjectRef::new(&one.spec.owner.name).within(&one.namespace().unwrap_or_default());
            owners.cache.get(&key).is_some_and(|owner| unreadable(&*owner).is_some())
        }
        match installation.spec.owner.kind {
            OwnerKind::Addon => is_unreadable(&self.addons, installation),
            OwnerKind::Sync => is_unreadable(&self.syncs, installation),
        }
    }
}

fn of_receiver(ReceiverFailure { tenant, name, cause }: ReceiverFailure) -> Problem {
    Problem {
        kind: "Receiver".into(),
        next_step: Some(format!(
            "Repair the receiver, or replace it with `moorage tenant notify set {name} -n {tenant} --url-file FILE`."
        )),
        namespace: Some(tenant.clone()),
        home: Some(tenant),
        name,
        phase: Phase::Failed,
        reason: Reason::Undelivered.into(),
        message: format!("cannot deliver notifications: {cause}"),
        ..Problem::default()
    }
}
