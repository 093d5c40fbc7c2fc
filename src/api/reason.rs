//! The reasons that Moorage gives in statuses, problems and events. Users' scripts match these names, so they
//! never change. Each doc comment in the list becomes a row of `docs/reference/reasons.md`.

use std::fmt;

/// Declares the enum from one list, so that every variant has a spelling and a description for the reference.
macro_rules! reasons {
    ($($(#[doc = $meaning:literal])+ $name:ident,)+) => {
        /// The cause of a state, as one word for programs. A variant's name is the spelling that users see.
        ///
        /// Statuses store the reason as text, because a version of Moorage with other reasons may have
        /// written them.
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

            /// Returns the reason with this spelling, or `None` if this version of Moorage does not have it.
            pub fn parse(text: &str) -> Option<Self> {
                match text {
                    $(stringify!($name) => Some(Self::$name),)+
                    _ => None,
                }
            }

            /// Returns the reason's description for users, which is the variant's doc comment.
            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$name => concat!($($meaning),+).trim_start(),)+
                }
            }
        }
    };
}

reasons! {
    /// Moorage stopped managing the cluster without contacting it, so Moorage's labels remain on the objects
    /// there.
    Abandoned,
    /// Moorage is taking over an existing Helm release.
    Adopting,
    /// The Cluster's credentials lead to a different cluster from the one that was enrolled.
    AnotherCluster,
    /// Another appliance, or another copy of this appliance, manages the cluster, so this appliance changes
    /// nothing there.
    AnotherMaster,
    /// An API server has rejected a request, and Moorage is retrying.
    ApiError,
    /// The cluster has rejected an object. Correct the object in the chart, the values or the source.
    ApplyFailed,
    /// An object cannot be applied yet, and Moorage is retrying. The cause is usually temporary, such as a
    /// webhook that is starting.
    ApplyRetrying,
    /// Moorage is applying manifests to the cluster.
    Applying,
    /// The Cluster's credentials are missing or cannot be used.
    BadCredentials,
    /// A Cluster is being deleted, and Moorage cannot release one of its Installations.
    CannotRelease,
    /// An Application has a new revision, and Moorage is about to start on it.
    Changed,
    /// The rollout of a channel's new version has stopped, because Addons failed or the appliance owner halted
    /// it.
    ChannelHalted,
    /// Moorage cannot fetch or read the Helm chart.
    ChartUnavailable,
    /// A check has failed.
    CheckFailed,
    /// An Addon, Sync or other object of Moorage's own kinds that this Sync delivers has failed. The Sync is not
    /// rolled back for that.
    ChildFailed,
    /// The cluster's API server does not respond.
    ClusterUnreachable,
    /// The Helm release or one of the objects belongs to another owner, or was installed from a different
    /// chart or type of package.
    Conflict,
    /// An object that Moorage applied has been deleted from the cluster.
    Deleted,
    /// An object is being deleted.
    Deleting,
    /// An admission policy or a webhook has denied the deletion of an object.
    DeletionDenied,
    /// The entries of `dependsOn` form a cycle.
    DependencyCycle,
    /// The appliance is in read-only mode after a restore, and the cluster differs from the state in the
    /// backup.
    Differs,
    /// Moorage cannot read or write a file on the appliance's disk.
    DiskError,
    /// The offering does not allow a change to an earlier version.
    DowngradeRefused,
    /// Moorage has restored objects that someone else changed or deleted on the cluster.
    DriftRepaired,
    /// Objects on the cluster differ from what Moorage applied, and have not been repaired.
    Drifted,
    /// An updated CRD no longer has an API version in which the cluster has stored objects.
    DropsStoredVersion,
    /// The same cluster is already enrolled under another name.
    Duplicate,
    /// The chart or the source has no objects, so applying it would delete everything.
    EmptyRender,
    /// The cluster issues only short-lived tokens, so Moorage would lose access to it after a long outage or
    /// after restoring an old backup.
    ExpiringToken,
    /// The health rule for an object's kind says that the object has failed.
    Failed,
    /// One of the appliance's self-checks, which `moorage doctor` shows, has failed.
    Failure,
    /// Another writer keeps changing a field that Moorage repairs, so Moorage is delaying its repairs.
    Fighting,
    /// The cluster does not accept the credentials, or the credentials lack permission for a request.
    Forbidden,
    /// Someone else has begun to uninstall the Helm release, and has not finished.
    HalfUninstalled,
    /// Someone else is running a helm command that changes the Helm release.
    HelmBusy,
    /// Helm has failed, and a retry is unlikely to succeed until you fix the cause.
    HelmFailed,
    /// Helm has failed for a cause that is usually temporary, and Moorage is retrying.
    HelmRetrying,
    /// One of the chart's hooks has failed, or has not finished within `spec.timeout`.
    HookFailed,
    /// Moorage is in read-only mode, as after a restore, and the cluster matches the desired state.
    InSync,
    /// The change would delete or orphan an object that has data, or that other objects depend on.
    InUse,
    /// Moorage is installing the Helm chart.
    Installing,
    /// The Application's spec is not valid.
    InvalidApplication,
    /// A check's definition is not valid, so Moorage cannot run the check.
    InvalidCheck,
    /// A Tenant names an offering that does not exist, or a network range that is not valid.
    InvalidEntry,
    /// The settings in `spec.rollout` are not valid.
    InvalidRollout,
    /// The selector in `spec.clusters` is not valid.
    InvalidSelector,
    /// Moorage has fetched the source, but cannot render its content into objects.
    InvalidSource,
    /// The values cannot be read, have a placeholder that cannot be filled in, are too large, or do not match
    /// their schema.
    InvalidValues,
    /// An object refers to a kind that is not installed on the cluster.
    KindNotInstalled,
    /// An object's controller has not observed the object's latest spec yet.
    LatestGenerationNotObserved,
    /// A member of the Application has failed.
    MemberFailed,
    /// A member of the Application is paused or released.
    MemberPaused,
    /// An add-on or Sync that `dependsOn` names is not installed on the cluster.
    MissingDependency,
    /// The Tenant's namespace is being deleted.
    NamespaceClosing,
    /// A namespace with the Tenant's name already exists, and does not belong to the Tenant.
    NamespaceExists,
    /// An object's controller has not written a status for the object.
    NoStatus,
    /// No enrolled cluster has the name, or matches the selector, in `spec.clusters`.
    NoSuchCluster,
    /// The catalog does not have the intermediate versions that the upgrade must go through.
    NoUpgradePath,
    /// The Tenant does not allow the requested offering, values or namespace.
    NotAllowed,
    /// An object does not yet satisfy the health rule for its kind.
    NotHealthy,
    /// The catalog does not have the requested offering or version.
    NotInCatalog,
    /// The tenant has exceeded its budget for stored data or for writes.
    OverBudget,
    /// The Addon or Sync is paused, so Moorage delivers no changes.
    Paused,
    /// Moorage has deleted a stuck pod of a StatefulSet, so that the pod is recreated from the current
    /// template.
    PodReplaced,
    /// The Application's change is healthy, and its `promote` step has not passed yet.
    Promoting,
    /// The latest change is waiting for an earlier change that is still being applied.
    Queued,
    /// The desired state has been reached, and everything is healthy.
    Ready,
    /// The cluster does not allow Moorage to read the objects of a kind, so their health is unknown.
    Refused,
    /// Moorage no longer manages the add-on or Sync, and has left its objects running.
    Released,
    /// A Cluster or Tenant is being deleted, and is waiting for its Installations to be released.
    Releasing,
    /// A cluster is no longer selected, and the uninstall from it is about to begin.
    RemovalPending,
    /// The Tenant has the name of one of the appliance's own namespaces.
    ReservedName,
    /// A component of the appliance has stopped, and Moorage is restarting it.
    Restarting,
    /// The appliance was restored from a backup, and stays in read-only mode until you run `moorage confirm`.
    Restored,
    /// The namespace is restricted, and may not use the cluster `local`.
    Restricted,
    /// A change has failed, and the rollback to the last good revision has also failed.
    RollbackFailed,
    /// A change has failed, and Moorage has not rolled it back because a rollback could do harm.
    RollbackUnsafe,
    /// A change has failed, and Moorage has rolled the cluster back to the last good revision.
    RolledBack,
    /// A change has failed, and Moorage is rolling the cluster back to the last good revision.
    RollingBack,
    /// A channel's new version is being rolled out to the Addons that follow the channel.
    RollingOut,
    /// A wave is Ready, and must stay Ready for its `soak` time before the rollout continues.
    Soaking,
    /// The source exceeds a limit on its size, or on the work needed to read it.
    SourceOverLimit,
    /// Moorage cannot fetch the source.
    SourceUnavailable,
    /// A controller has not reported on the current spec yet, or a component of the appliance is starting.
    Starting,
    /// An object's deletion began too long ago and has not finished.
    StuckDeleting,
    /// The Tenant is suspended, so its members and credentials have no access.
    Suspended,
    /// The tenant has used its whole CPU budget, so Moorage is slowing down the tenant's work.
    Throttled,
    /// An Installation would be too large to store.
    TooLarge,
    /// The cluster has more unhealthy objects than Moorage can track.
    TooMany,
    /// Moorage is waiting to read the source of another Sync or Addon, which may declare the same objects.
    Unanswered,
    /// Moorage cannot deliver notifications to one of a tenant's own receivers.
    Undelivered,
    /// An object on the cluster, or a component of the appliance, is not healthy.
    Unhealthy,
    /// Moorage has uninstalled the add-on or Sync from the cluster.
    Uninstalled,
    /// Moorage is uninstalling the add-on or Sync from the cluster.
    Uninstalling,
    /// An object has a field that is not in the schema of its kind.
    UnknownField,
    /// Moorage cannot read an object or a record, because it is malformed or too large.
    Unreadable,
    /// The status was copied from another object, whose reason this version of Moorage does not know.
    Unrecognised,
    /// The cluster's Kubernetes version is outside the range that Moorage or the add-on supports.
    UnsupportedKubernetes,
    /// Moorage is upgrading the Helm release to a new version or new values.
    Upgrading,
    /// The Addon sets values that the offering does not allow.
    ValuesDenied,
    /// The cluster's Kubernetes version is outside the range that Helm supports. Moorage still manages the
    /// cluster.
    VersionSkew,
    /// The change has been applied, and an `after` check has not passed yet.
    WaitingForAfterCheck,
    /// The Addon or Sync is a member of an Application whose `before` checks have not passed yet.
    WaitingForApplication,
    /// The next wave of the rollout is waiting for your approval.
    WaitingForApproval,
    /// The change is waiting for a Prometheus check to measure the baseline that it compares with afterwards.
    WaitingForBaseline,
    /// A `before` check has not passed yet, so Moorage has changed nothing.
    WaitingForCheck,
    /// An Addon, Sync or other object of Moorage's own kinds that this Sync delivers is still changing.
    WaitingForChildren,
    /// The cluster is not enrolled yet.
    WaitingForCluster,
    /// An uninstall from clusters that are no longer selected is waiting for your confirmation.
    WaitingForConfirmation,
    /// An object is being deleted, and still has finalizers.
    WaitingForDeletion,
    /// An add-on or Sync that `dependsOn` names is not Ready yet.
    WaitingForDependency,
    /// The uninstall is waiting for a dependent add-on or Sync to be uninstalled first.
    WaitingForDependent,
    /// Another Sync or Addon still owns objects that are being transferred to this one.
    WaitingForHandover,
    /// The change has been applied, and its objects are not healthy yet.
    WaitingForHealth,
    /// Some members of the Application are not Ready yet.
    WaitingForMembers,
    /// Moorage is delaying the pruning of objects until it knows whether another Sync or Addon on the cluster
    /// declares them.
    WaitingForNeighbour,
    /// An object that `source.objects` names does not exist on the appliance.
    WaitingForObject,
    /// An earlier Addon or Sync with the same name is still being released or uninstalled on the cluster.
    WaitingForPredecessor,
    /// A Secret or ConfigMap that `valuesFrom` names is missing or empty.
    WaitingForValues,
    /// The values or the source have changed, and the rollout has not reached this cluster's wave yet.
    WaitingForWave,
    /// The next wave of the rollout is waiting for its time window to open.
    WaitingForWindow,
    /// The tenant has used its write budget for this minute, so the change has not begun.
    WaitingForWriteBudget,
    /// One of the appliance's self-checks, which `moorage doctor` shows, has found something that needs
    /// attention.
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

    /// The reasons in published versions. Users' scripts and alerts match them, so none may be renamed or
    /// removed.
    const PUBLISHED: &str = "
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
    fn published_reasons_keep_their_spelling() {
        for spelling in PUBLISHED.split_whitespace() {
            assert_eq!(Reason::parse(spelling).map(|reason| reason.to_string()).as_deref(), Some(spelling));
        }
    }

    #[test]
    fn a_status_with_a_reason_from_another_version_is_read_and_kept() {
        let stored = json!({"reason": "FromTheFuture"});
        let report: Report = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(report.reason(), Reason::Unrecognised);
        assert_eq!(json!(report), stored);
    }
}
