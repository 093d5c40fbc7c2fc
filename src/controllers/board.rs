//! The problems that the controllers' caches show.

use kube::ResourceExt;

use super::Context;
use crate::problems::{Problem, own};

impl Context {
    /// Each is listed once, where its cause is.
    pub fn problems(&self) -> Vec<Problem> {
        let installations = self.installations.cache.state();
        let tenants = self.tenants.cache.state();
        let mut problems = self.lookouts.problems(&tenants.iter().map(|tenant| tenant.name_any()).collect());
        problems.extend(tenants.iter().filter_map(|tenant| own::of_tenant(tenant)));
        let is_restricted = |namespace: &str| self.delivery.clusters.is_restricted(namespace);
        problems.extend(own::of_fleet(&self.clusters.cache.state(), &installations, is_restricted));
        problems.extend(
            self.addons.cache.state().iter().filter_map(|addon| own::of_owner(&**addon, &installations)),
        );
        problems.extend(
            self.syncs.cache.state().iter().filter_map(|sync| own::of_owner(&**sync, &installations)),
        );
        problems
            .extend(self.applications.cache.state().iter().filter_map(|application| own::of(&**application)));
        problems
    }
}
