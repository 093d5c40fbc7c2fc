//! One command's connection to an appliance, which is either the one from `moorage login` or the one on this
//! machine. `login` and `local_session` create sessions, and `open_session` in the parent module chooses
//! between them.

use std::{ops::Deref, path::PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::{client::Client, review::PlanFlags};
use crate::{
    clusters::Kind,
    operations::{Done, Scope},
};

/// The clients for an appliance's Kubernetes API (in `scope`) and for its daemon's HTTP API.
#[derive(Clone)]
pub(super) struct Session {
    pub scope: Scope,
    pub daemon: Client,
    /// The kubectl that builds kustomizations.
    pub kubectl: PathBuf,
}

impl Deref for Session {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

impl Session {
    /// Returns the session to write with. For a dry run, its writes to the Kubernetes API are server-side
    /// dry runs, so they meet the same RBAC, quotas and admission as real ones. This does not affect requests
    /// to the daemon, which take the parameter `dryRun`.
    pub fn dry_run_if(&self, is_dry_run: bool) -> Self {
        let mut session = self.clone();
        if is_dry_run {
            session.scope.api = self.api().dry_run();
        }
        session
    }

    /// Asks the daemon to run an action on one object, and prints the notes in its response.
    pub async fn run_action<K: Kind>(
        &self,
        name: &str,
        action: &str,
        request: &impl Serialize,
    ) -> Result<()> {
        let done: Done = self.daemon.post(&self.route::<K>(name, action), request).await?;
        done.notes.iter().for_each(|note| say!("{note}"));
        Ok(())
    }

    /// Like [`Self::run_action`], for an action that has a plan. A dry run also prints the plan's id.
    pub async fn run_planned_action<K: Kind>(
        &self,
        name: &str,
        action: &str,
        request: &impl Serialize,
        review: &PlanFlags,
    ) -> Result<()> {
        let route = self.route::<K>(name, &format!("{action}?{}", review.query()));
        let (done, plan) = self.daemon.post_for_plan::<Done>(&route, request).await?;
        done.notes.iter().for_each(|note| say!("{note}"));
        review.print_id_if_dry_run(plan);
        Ok(())
    }

    /// Returns the API route `rest` below one object.
    pub fn route<K: Kind>(&self, name: &str, rest: &str) -> String {
        format!("namespaces/{}/{}/{name}/{rest}", self.namespace, K::plural(&()))
    }
}
