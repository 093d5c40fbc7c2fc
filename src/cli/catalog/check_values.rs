//! Asks the daemon whether an Addon's values fit its chart, before `addon install` or `addon upgrade` stores
//! anything. Only the daemon has the chart, and the credentials to download it.

use anyhow::Result;
use kube::ResourceExt;

use crate::{
    api::Addon,
    cli::session::Session,
    operations::{ProposedValues, ValuesVerdict},
};

impl Session {
    /// Fails if the chart cannot use one of the values. A daemon that cannot answer does not block the change,
    /// because Helm checks the values again before anything is applied.
    pub(in crate::cli) async fn require_values_fit_chart(&self, addon: &Addon) -> Result<()> {
        let user_values = &addon.spec.user_values;
        if user_values.values.is_empty()
            && user_values.values_from.is_empty()
            && user_values.overrides.is_empty()
        {
            return Ok(());
        }
        let route = self.route::<Addon>(&addon.name_any(), "check-values");
        let verdict = self.daemon.post(&route, &ProposedValues { spec: addon.spec.clone() }).await;
        verdict.map_or(Ok(()), ValuesVerdict::require_accepted)
    }
}
