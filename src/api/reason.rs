//! The reasons that Moorage gives in statuses, problems and events.

use std::fmt;

/// Declares the enum from one list, so that no variant can lack its spelling or its line in the reference.
macro_rules! reasons {
    ($($(#[doc = $meaning:literal])+ $name:ident,)+) => {
        /// Why something is as it is, as one word for programs. A variant's name is its released spelling.
        ///
        /// It is stored as text, since a status may have been written by a release that has other reasons.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Reason {
            $($(#[doc = $meaning])+ $name,)+
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)+
                }
            }

            /// Returns `None` for a reason that this release does not give.
            pub fn parse(text: &str) -> Option<Self> {
                match text {
                    $(stringify!($name) => Some(Self::$name),)+
                    _ => None,
                }
            }

            /// The variant's doc comment.
            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$name => concat!($($meaning),+).trim_start(),)+
                }
            }
        }
    };
}

reasons! {
    /// The cluster was given up without being reached, so Moorage's labels stay on its objects.
    Abandoned,
    /// Moorage is taking over a Helm release that exists already.
    Adopting,
    /// The Cluster's credentials lead to another cluster than the one that was enrolled.
    AnotherCluster,
    /// Another appliance, or another copy of this one, manages the cluster, so nothing is changed there.
    AnotherMaster,
    /// An API server has refused a request, and Moorage is trying again.
    ApiError,
    /// The cluster has refused an object, which must be corrected.
    ApplyFailed,
    /// An object cannot be applied yet, for a cause that usually passes, such as a webhook that is starting.
    ApplyRetrying,
    /// Moorage is applying manifests to the cluster.
    Applying,
    /// The Cluster's credentials are missing or cannot be used.
    BadCredentials,
    /// A Cluster is being removed, and one of its Installations cannot be released.
    CannotRelease,
    /// An Application has a new revision, on which work is about to begin.
    Changed,
    /// The chart cannot be fetched or read.
    ChartUnavailable,
    /// A check has failed.
    CheckFailed,
    /// The cluster's API server does not answer.
    ClusterUnreachable,
    /// The release or one of its objects belongs to someone else, or is not of the same chart or kind of package.
    Conflict,
    /// An object that Moorage applied has been deleted from the cluster.
    Deleted,
    /// An object is being deleted.
    Deleting,
    /// An admission policy or a webhook does not let an object be deleted.
    DeletionDenied,
    /// The entries of `dependsOn` form a cycle.
    DependencyCycle,
    /// After a restore, the cluster differs from what the backup says that it has.
    Differs,
    /// Moorage cannot read or write a file on the appliance's disk.
    DiskError,
    /// The offering does not allow a change to an earlier version.
    DowngradeRefused,
    /// Moorage has put back objects that were changed or deleted on the cluster.
    DriftRepaired,
    /// Objects on the cluster differ from what Moorage applied, and have not been put back.
    Drifted,
    /// A new CRD lacks a version in which the cluster has stored objects.
    DropsStoredVersion,
    /// The same cluster is enrolled already under another name.
    Duplicate,
    /// The chart or the source has no objects, so applying it would delete everything.
    EmptyRender,
    /// The cluster gives only short-lived tokens, so a long outage or an old backup would lose access to it.
    ExpiringToken,
    /// The health rule for an object's kind says that the object has failed.
    Failed,
    /// One of the appliance's checks of itself has failed.
    Failure,
    /// Another writer keeps changing a field that Moorage puts back.
    Fighting,
    /// The cluster does not accept the credentials, or they lack the rights for a request.
    Forbidden,
    /// Someone has begun to uninstall the Helm release, and has not finished.
    HalfUninstalled,
    /// Someone else's helm is changing the release.
    HelmBusy,
    /// Helm has failed, for a cause that is unlikely to pass by itself.
    HelmFailed,
    /// Helm has failed for a cause that usually passes, and Moorage is trying again.
    HelmRetrying,
    /// A hook of the chart has failed, or has not finished within spec.timeout.
    HookFailed,
    /// Moorage is only comparing, as it does after a restore, and the cluster has what it should.
    InSync,
    /// The change would delete or strand something that holds data, or that other objects depend on.
    InUse,
    /// Moorage is installing the chart.
    Installing,
    /// The Application's spec is not valid.
    InvalidApplication,
    /// A check cannot be run as it is written.
    InvalidCheck,
    /// A Tenant names an offering that does not exist, or a network range that is not valid.
    InvalidEntry,
    /// The settings in `spec.rollout` are not valid.
    InvalidRollout,
    /// The selector in `spec.clusters` is not valid.
    InvalidSelector,
    /// The source was fetched, but its content cannot be turned into objects.
    InvalidSource,
    /// The values cannot be read or filled in, are too large, or do not fit their schema.
    InvalidValues,
    /// An object refers to a kind that the cluster does not have.
    KindNotInstalled,
    /// An object's controller has not seen its latest spec yet.
    LatestGenerationNotObserved,
    /// A member of the Application has failed.
    MemberFailed,
    /// A member of the Application is paused or released.
    MemberPaused,
    /// Something that `dependsOn` names is not installed on the cluster.
    MissingDependency,
    /// The Tenant's namespace is being deleted.
    NamespaceClosing,
    /// A namespace with the Tenant's name exists already, and is not the Tenant's.
    NamespaceExists,
    /// An object's controller has given it no status.
    NoStatus,
    /// No enrolled cluster has the name or matches the selector.
    NoSuchCluster,
    /// The catalog lacks the versions that the upgrade must go through.
    NoUpgradePath,
    /// The Tenant does not allow this offering, these values or this namespace.
    NotAllowed,
    /// The health rule for an object's kind does not find the object healthy yet.
    NotHealthy,
    /// The catalog does not have the offering or the version.
    NotInCatalog,
    /// The tenant is over its budget for what it stores or writes.
    OverBudget,
    /// It is paused, so changes are not acted on.
    Paused,
    /// Moorage has deleted a stuck pod of a StatefulSet, so that it is made again from the current template.
    PodReplaced,
    /// The change is healthy on the cluster, and a promotion check has yet to pass.
    Promoting,
    /// The latest change waits for an earlier one that is still being applied.
    Queued,
    /// Everything is as the spec asks, and is healthy.
    Ready,
    /// The cluster does not let Moorage read the objects of a kind, so their health is not known.
    Refused,
    /// Moorage no longer manages it, and has left it running.
    Released,
    /// A Cluster or a Tenant is being removed, and waits for its Installations to be released.
    Releasing,
    /// A cluster is no longer selected, and the uninstall from it is about to begin.
    RemovalPending,
    /// The Tenant's name is that of one of the appliance's own namespaces.
    ReservedName,
    /// A part of the appliance has stopped, and is being started again.
    Restarting,
    /// The appliance was restored from a backup, and changes nothing until `moorage confirm` is run.
    Restored,
    /// This namespace may not use the cluster `local`.
    Restricted,
    /// A change has failed, and so has the rollback to the last good revision.
    RollbackFailed,
    /// A change has failed, and Moorage has not rolled it back because that could do harm.
    RollbackUnsafe,
    /// A change has failed, and the cluster is back at the last good revision.
    RolledBack,
    /// A change has failed, and Moorage is taking the cluster back to the last good revision.
    RollingBack,
    /// A wave is healthy, and must stay so for its soak time before the rollout goes on.
    Soaking,
    /// The source is over a limit on its size or on the work that it takes.
    SourceOverLimit,
    /// The source cannot be fetched.
    SourceUnavailable,
    /// A controller has not reported on the current spec yet, or a part of the appliance is starting.
    Starting,
    /// An object has been in deletion for too long.
    StuckDeleting,
    /// The Tenant is suspended, so its members are shut out.
    Suspended,
    /// The tenant's work takes all of its share of the processor, and is slowed down.
    Throttled,
    /// An Installation would be too large to store.
    TooLarge,
    /// More objects are unhealthy on the cluster than Moorage keeps track of.
    TooMany,
    /// The source of another Sync or Addon, which may want the same objects, has not answered yet.
    Unanswered,
    /// An object on the cluster, or a part of the appliance, is not healthy.
    Unhealthy,
    /// Moorage has uninstalled it from the cluster.
    Uninstalled,
    /// Moorage is uninstalling it from the cluster.
    Uninstalling,
    /// An object has a field that its kind does not have.
    UnknownField,
    /// An object or a record is malformed or too large, and cannot be read.
    Unreadable,
    /// The status repeats that of another object, whose reason this release of Moorage does not know.
    Unrecognised,
    /// The cluster's version of Kubernetes is outside the range that Moorage or the package supports.
    UnsupportedKubernetes,
    /// Moorage is applying a new version or new values to the release.
    Upgrading,
    /// The offering does not allow some of the values to be set.
    ValuesDenied,
    /// The cluster is managed, but its version of Kubernetes is outside the range that Helm supports.
    VersionSkew,
    /// The change is applied, and an `after` check has yet to pass.
    WaitingForAfterCheck,
    /// The `before` checks of its Application have yet to pass.
    WaitingForApplication,
    /// The next wave of the rollout waits for a person to approve it.
    WaitingForApproval,
    /// A check has yet to take the measurement that it will compare with after the change.
    WaitingForBaseline,
    /// A `before` check has yet to pass, and nothing has been changed.
    WaitingForCheck,
    /// The cluster is not enrolled yet.
    WaitingForCluster,
    /// An uninstall from clusters that are no longer selected waits for a person to confirm it.
    WaitingForConfirmation,
    /// An object is being deleted, and its finalizers still hold it.
    WaitingForDeletion,
    /// Something that `dependsOn` names is not ready yet.
    WaitingForDependency,
    /// The uninstall waits for something that depends on it to be uninstalled first.
    WaitingForDependent,
    /// Another Sync or Addon still holds objects that are moving to this one.
    WaitingForHandover,
    /// The change is applied, and its objects are not healthy yet.
    WaitingForHealth,
    /// The members of the Application are not all ready yet.
    WaitingForMembers,
    /// Objects are not pruned until it is known whether another Sync or Addon wants them.
    WaitingForNeighbour,
    /// An object that `source.objects` names does not exist on the appliance.
    WaitingForObject,
    /// An earlier Addon or Sync of the same name is still letting go of the cluster.
    WaitingForPredecessor,
    /// A Secret or a ConfigMap that the values come from is missing or empty.
    WaitingForValues,
    /// Its values or its source have changed, and the rollout has not reached its wave yet.
    WaitingForWave,
    /// The next wave of the rollout waits for its time window to open.
    WaitingForWindow,
    /// The tenant has used its writes for this minute, so the change has not begun.
    WaitingForWriteBudget,
    /// One of the appliance's checks of itself has found something that needs attention.
    Warning,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl From<Reason> for String {
    fn from(reason: Reason) -> Self {
        reason.as_str().into()
    }
}

impl PartialEq<Reason> for String {
    fn eq(&self, reason: &Reason) -> bool {
        self == reason.as_str()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Report;

    /// People's scripts and alerts match these, so none may be renamed or removed.
    const RELEASED: &str = "
        Abandoned Adopting AnotherCluster AnotherMaster ApiError ApplyFailed ApplyRetrying Applying
        BadCredentials CannotRelease Changed ChartUnavailable CheckFailed ClusterUnreachable Conflict
        Deleted Deleting DeletionDenied DependencyCycle Differs DiskError DowngradeRefused DriftRepaired
        Drifted DropsStoredVersion EmptyRender Failed Failure Fighting Forbidden HalfUninstalled HelmBusy
        HelmFailed HelmRetrying InSync InUse Installing InvalidApplication InvalidCheck InvalidEntry
        InvalidRollout InvalidSelector InvalidSource InvalidValues KindNotInstalled
        LatestGenerationNotObserved MemberFailed MemberPaused MissingDependency NamespaceClosing
        NamespaceExists NoStatus NoSuchCluster NoUpgradePath NotAllowed NotHealthy NotInCatalog Paused
        Promoting Queued Ready Refused Released Releasing ReservedName Restarting Restored Restricted
        RollbackFailed RollbackUnsafe RolledBack RollingBack Soaking SourceUnavailable Starting
        StuckDeleting Suspended TooMany Unhealthy Uninstalled Uninstalling Unreadable UnsupportedKubernetes
        Upgrading ValuesDenied WaitingForAfterCheck WaitingForApplication WaitingForApproval
        WaitingForBaseline WaitingForCheck WaitingForDeletion WaitingForDependency WaitingForDependent
        WaitingForHealth WaitingForMembers WaitingForObject WaitingForPredecessor
        WaitingForValues WaitingForWave WaitingForWindow Warning";

    #[test]
    fn released_reasons_keep_their_spelling() {
        for spelling in RELEASED.split_whitespace() {
            assert_eq!(Reason::parse(spelling).map(|reason| reason.to_string()).as_deref(), Some(spelling));
        }
    }

    #[test]
    fn a_status_with_a_reason_from_another_release_is_read_and_kept() {
        let stored = json!({"reason": "FromTheFuture"});
        let report: Report = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(report.reason(), Reason::Unrecognised);
        assert_eq!(json!(report), stored);
    }
}
