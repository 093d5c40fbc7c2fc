//! What one reconcile has found out and done so far. None of it survives a kill.

use std::collections::HashSet;

use super::Step;
use crate::{
    api::{Goal, UnfinishedChange},
    plan::outcome::Outcome,
};

#[derive(Debug, Default)]
pub struct Observed {
    /// The spec's goal, unless the Installation or its Cluster is being deleted.
    pub goal: Goal,
    /// None until the cluster has been reached.
    pub access: Option<Access>,
    pub spec: Option<Spec>,
    pub records: Option<Records>,
    pub pursuit: Option<Pursuit>,
    /// Names the chart or manifests, with their values, that the pursuit is for. None if there are none to be had.
    pub wanted: Option<String>,
    /// The last failure of this very pursuit.
    pub last_failure: Option<LastFailure>,
    /// The wait for the tenant's write budget, if that is used up.
    pub budget_wait: Option<Outcome>,
    /// The change that the render has led to.
    pub planned: Option<UnfinishedChange>,
    /// What to say of the objects, once they have been found healthy.
    pub health: String,
    /// The steps of the pursuit that have been completed.
    pub done: HashSet<Step>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Full,
    /// The appliance has been restored, or another copy of it manages the cluster.
    ReadOnly,
    /// The namespace has lost its right to the cluster, and may only let go of what it has there.
    OnlyToRelease,
}

/// What reading the spec's chart, source and values has led to.
#[derive(Clone, Debug, PartialEq)]
pub enum Spec {
    /// With a name for all that the objects are made from.
    Read(String),
    Unreadable,
    /// Its values or its source have changed, and the rollout has not let that through yet.
    AwaitsWave,
}

/// What a reconcile works towards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pursuit {
    Spec,
    LastGood,
    /// What was deployed last, while a change waits for its wave.
    Deployed,
    /// The end of a change that is no longer wanted, and has a hook running.
    Unfinished,
    Uninstall,
}

/// What the records of the Installation's revisions say.
#[derive(Clone, Debug, PartialEq)]
pub struct Records {
    pub ownership: Ownership,
    pub latest: Option<Latest>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ownership {
    /// There is no Helm release of that name.
    Absent,
    Ours,
    /// Someone else's release, which the spec allows Moorage to take over.
    Adoptable,
    /// Someone else's release, with the conflict to report.
    Foreign(Outcome),
    /// A person's helm is at work on it.
    Busy,
    /// A helm that was killed has left it pending.
    Locked,
    /// A person's `helm uninstall` has begun, and may or may not be running.
    HalfUninstalled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Latest {
    pub number: i32,
    /// As in a status's `revisionUid`.
    pub uid: String,
    /// As in [`Observed::wanted`]. None if Moorage did not make it.
    pub made_from: Option<String>,
    pub is_deployed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LastFailure {
    pub ending: Ending,
    /// Whether its back-off is over.
    pub is_due: bool,
}

/// Why a pursuit goes no further in this reconcile.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// It is Ready, or is waiting for something, or has found something wrong.
    Reached(Outcome),
    /// A step has failed, which counts against the change.
    Failed(Outcome),
    /// A step has failed for a cause that says nothing about the change, such as a full disk.
    Inconclusive(Outcome),
    OutOfReach(Outcome),
}

impl Ending {
    pub fn outcome(&self) -> &Outcome {
        let (Self::Reached(outcome)
        | Self::Failed(outcome)
        | Self::Inconclusive(outcome)
        | Self::OutOfReach(outcome)) = self;
        outcome
    }

    pub fn outcome_mut(&mut self) -> &mut Outcome {
        let (Self::Reached(outcome)
        | Self::Failed(outcome)
        | Self::Inconclusive(outcome)
        | Self::OutOfReach(outcome)) = self;
        outcome
    }
}
