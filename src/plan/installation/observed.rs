//! What one reconcile of an Installation has read and done so far. The controller fills in [`Observed`] as it
//! carries out actions, and [`decide`](super::decide) reads it. None of it is stored, so each reconcile
//! starts with nothing.

use std::collections::HashSet;

use super::Step;
use crate::{
    api::{Goal, UnfinishedChange},
    plan::outcome::Outcome,
};

/// The state of one reconcile. A field is `None` until the action that reads it has run.
#[derive(Debug, Default)]
pub struct Observed {
    /// The spec's goal, unless the Installation or its Cluster is being deleted.
    pub goal: Goal,
    /// What Moorage may do on the cluster. This is `None` until it has connected.
    pub access: Option<Access>,
    pub spec: Option<Spec>,
    pub records: Option<Records>,
    pub target: Option<ReconcileTarget>,
    /// Identifies the chart or manifests, with their values, that the target needs. This is `None` if they
    /// are unavailable.
    pub wanted: Option<String>,
    /// The last failure of the same target, in an earlier reconcile.
    pub last_failure: Option<LastFailure>,
    /// The wait to report if the tenant's write budget is used up.
    pub budget_wait: Option<Outcome>,
    /// The change that was planned from the rendered objects.
    pub planned: Option<UnfinishedChange>,
    /// The status message about the objects, once they have been found healthy.
    pub health: String,
    /// What to report in place of Ready, if a [child](super::children) has failed or is still changing.
    pub children: Option<Outcome>,
    /// The steps that have been completed for the target.
    pub done: HashSet<Step>,
    pub ending: Option<Ending>,
}

/// What Moorage may do on the Installation's cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Full,
    /// The appliance has been restored, or another copy of it manages the cluster.
    ReadOnly,
    /// The namespace may no longer use the cluster, and may only release what it has there.
    ReleaseOnly,
}

/// The result of reading the spec's chart, source and values.
#[derive(Clone, Debug, PartialEq)]
pub enum Spec {
    /// They were read. The string identifies everything that the objects are made from.
    Read(String),
    Unreadable,
    /// The values or the source have changed, and the rollout has not admitted that change yet.
    AwaitsWave,
}

/// What a reconcile works towards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReconcileTarget {
    /// The Installation's spec.
    Spec,
    /// The last good revision, during and after a rollback.
    LastGood,
    /// The revision that was deployed last, while a change waits for its wave.
    Deployed,
    /// The completion of a change that is no longer wanted, but has a hook running.
    Unfinished,
    Uninstall,
}

/// What the records of the Installation's revisions say.
#[derive(Clone, Debug, PartialEq)]
pub struct Records {
    pub ownership: Ownership,
    pub latest: Option<LatestRevision>,
}

/// Who manages the Helm release, and whether Moorage can change it now.
#[derive(Clone, Debug, PartialEq)]
pub enum Ownership {
    /// There is no Helm release of that name.
    Absent,
    Ours,
    /// Someone else's Helm release, which the spec allows Moorage to take over.
    Adoptable,
    /// Someone else's Helm release, with the conflict to report.
    Foreign(Outcome),
    /// A person's helm command is changing the Helm release.
    Busy,
    /// A helm that was killed has left the Helm release pending.
    Locked,
    /// A person's `helm uninstall` has begun, and may or may not be running.
    HalfUninstalled,
}

/// The latest revision in the records.
#[derive(Clone, Debug, PartialEq)]
pub struct LatestRevision {
    pub number: i32,
    /// The revision's UID, which is compared with `status.revisionUid`.
    pub uid: String,
    /// What the revision was made from, in the form of [`Observed::wanted`]. This is `None` if Moorage did
    /// not make it.
    pub made_from: Option<String>,
    pub is_deployed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LastFailure {
    pub ending: Ending,
    /// Whether the backoff after the failure is over.
    pub is_due: bool,
}

/// Why the work on a target stops in this reconcile.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// No step failed. The Installation is Ready, is waiting for something, or has a problem to report.
    Reached(Outcome),
    /// A step has failed, which counts against the change.
    Failed(Outcome),
    /// A step has failed for a cause that says nothing about the change, such as a full disk.
    Inconclusive(Outcome),
    /// The cluster cannot be reached or used, which does not count against the change either.
    Unreachable(Outcome),
}

impl Ending {
    pub fn outcome(&self) -> &Outcome {
        let (Self::Reached(outcome)
        | Self::Failed(outcome)
        | Self::Inconclusive(outcome)
        | Self::Unreachable(outcome)) = self;
        outcome
    }

    pub fn outcome_mut(&mut self) -> &mut Outcome {
        let (Self::Reached(outcome)
        | Self::Failed(outcome)
        | Self::Inconclusive(outcome)
        | Self::Unreachable(outcome)) = self;
        outcome
    }
}
