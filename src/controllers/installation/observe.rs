//! Reads the inputs of the Installation's state machine: the connection to the cluster, the desired state,
//! and the records of earlier revisions. The reconcile loop and `execute` call it when `plan::installation`
//! asks for an input. The results are stored in [`Reconcile::observed`].

use kube::{ResourceExt, runtime::reflector::ObjectRef};

use super::{Progress, Reconcile, backoff::ChangeId};
use crate::{
    api::{self, AttemptState, Cluster, Goal, Installation, Reason, Reported, Source},
    clusters::{
        self, Connection, Query,
        shared_watches::{ObjectFilter, Subscriptions},
    },
    delivery::{self, DesiredState, Error, record::Record, values::digest_of_sources},
    plan::{
        installation::{
            Access, Ownership, ReconcileTarget, Records, Spec, attempt,
            helm_history::{self, Revision, State},
        },
        outcome::Outcome,
        ownership::release_labels::OwnershipClaim,
        stored::decode,
    },
};

/// The maximum number of mirrored kinds that one Installation watches, because each watch uses the
/// appliance's own connection. Changes to further kinds are found by the periodic reconcile.
const MAX_MIRRORED_KINDS: usize = 32;

/// A connection to an Installation's cluster, and what the reconcile may do through it.
pub(super) struct ClusterAccess {
    pub connection: Connection,
    pub access: Access,
    pub fencing_error: Option<Error>,
}

impl Progress {
    /// Connects to the cluster. The inner `Err` is the outcome to report if the Installation has to wait.
    pub(super) async fn connect(
        &mut self,
        cluster: &Cluster,
        goal: Goal,
    ) -> Result<Result<ClusterAccess, Outcome>, Error> {
        self.reset_if_cluster_replaced(cluster).await?;
        let delivery = &self.context.delivery;
        // The unreadable part of the Cluster may be its `before` checks, which must not be skipped.
        if let Some(problem) = api::unreadable(cluster).filter(|_| goal == Goal::Managed) {
            return Ok(Err(decode::outcome(problem)
                .with_next_step(format!("Correct the Cluster {}.", cluster.name_any()))));
        }
        // The Cluster's probe already knows of the outage, and enqueues this Installation when the cluster is
        // back.
        if let Some(report) =
            cluster.current_report().filter(|report| report.reason == Reason::ClusterUnreachable)
            && matches!(goal, Goal::Managed | Goal::Paused)
        {
            return Ok(Err(delivery::unreachable(&report.message)));
        }
        let mut cluster_access = match delivery.connect(cluster).await {
            Err(error) if goal == Goal::Managed && delivery.is_managed_by_another_copy(&error) => {
                let connection = delivery.guarded(cluster, delivery.clusters.connect(cluster).await?);
                ClusterAccess { connection, access: Access::ReadOnly, fencing_error: Some(error) }
            }
            Err(Error::Credentials(clusters::ConnectError::Restricted)) if goal == Goal::Released => {
                ClusterAccess {
                    connection: delivery.appliance.clone(),
                    access: Access::ReleaseOnly,
                    fencing_error: None,
                }
            }
            connected => ClusterAccess { connection: connected?, access: Access::Full, fencing_error: None },
        };
        if delivery.fencing_identity.is_read_only {
            cluster_access.access = Access::ReadOnly;
        }
        Ok(self.wait_for_enrolment(cluster).filter(|_| goal == Goal::Managed).map_or(Ok(cluster_access), Err))
    }
}

impl Reconcile<'_> {
    /// Reads the desired state: the chart or the manifests, and the values.
    pub(super) async fn read_spec(&mut self) -> Result<(), Error> {
        self.watch_mirrored();
        let wanted = self.context.delivery.desired(self.installation, self.cluster).await;
        // Check the wave after reading the desired state, so that nothing is used that the rollout has not
        // admitted.
        let spec = match (self.is_waiting_for_wave().await?, wanted) {
            (true, _) => {
                // Only the owner can start a rollout, and it watches neither charts nor mirrored objects.
                let owner = &self.installation.spec.owner;
                self.context.enqueue_owner(owner.kind, Some(&self.progress.namespace), &owner.name);
                Spec::AwaitsWave
            }
            (false, Ok(wanted)) => {
                self.progress.add_desired_secrets(&wanted);
                Spec::Read(self.wanted.insert(wanted).id())
            }
            (false, Err(error)) => {
                self.progress.reread_desired_secrets().await?;
                self.spec_error = Some(error);
                Spec::Unreadable
            }
        };
        self.observed.spec = Some(spec);
        Ok(())
    }

    /// Returns whether the current values or source differ from those that the rollout has admitted to this
    /// cluster.
    async fn is_waiting_for_wave(&self) -> Result<bool, Error> {
        let spec = &self.installation.spec;
        let delivery = &self.context.delivery;
        let namespace = &self.progress.namespace;
        if spec.values_digest.is_some() {
            match digest_of_sources(&delivery.appliance, namespace, &spec.user_values, &spec.owner.uid).await
            {
                Ok(present) if present == spec.values_digest => {}
                Err(error @ Error::Cluster(_)) => return Err(error),
                // The owner reports values that cannot be read.
                _ => return Ok(true),
            }
        }
        Ok(spec.source_digest.is_some()
            && delivery.source_digest(namespace, &spec.package, &spec.owner.uid).await? != spec.source_digest)
    }

    /// Watches the objects on the appliance that this Installation mirrors.
    fn watch_mirrored(&self) {
        let source = self.installation.spec.package.manifests.as_ref().map(|manifests| &manifests.source);
        let mirrored = if let Some(Source::Objects(objects)) = source { objects.as_slice() } else { &[] };
        let mut subscriptions = Subscriptions::new();
        for object in mirrored {
            let kind = Query::all(&object.api_version, &object.kind).within(Some(&self.progress.namespace));
            if subscriptions.len() == MAX_MIRRORED_KINDS && !subscriptions.contains_key(&kind) {
                continue;
            }
            if let ObjectFilter::Objects(names) =
                subscriptions.entry(kind).or_insert_with(|| ObjectFilter::Objects(Default::default()))
            {
                names.insert((Some(self.progress.namespace.clone()), object.name.clone()));
            }
        }
        let reference = ObjectRef::from_obj(self.installation);
        self.context.mirror_watches.subscribe(&reference, &self.context.delivery.appliance, subscriptions);
    }

    /// Loads the desired state and the backoff for the target that the state machine has chosen.
    pub(super) async fn prepare_for(&mut self, target: ReconcileTarget) -> Result<(), Error> {
        match target {
            ReconcileTarget::Spec | ReconcileTarget::Uninstall | ReconcileTarget::Unfinished => {}
            ReconcileTarget::LastGood => self.wanted = self.last_good().await?,
            ReconcileTarget::Deployed => self.wanted = self.uninstalled_revision().await?,
        }
        self.update = None;
        self.observed.wanted = self.wanted.as_ref().map(DesiredState::id);
        self.observed.last_failure = self.context.backoffs.last_failure(self.installation, &self.change_id());
        self.observed.budget_wait = self.wait_for_write_budget();
        Ok(())
    }

    pub(super) fn change_id(&self) -> ChangeId {
        let wanted = self
            .observed
            .wanted
            .clone()
            .filter(|_| self.observed.target != Some(ReconcileTarget::Unfinished));
        ChangeId { generation: self.installation.metadata.generation, wanted }
    }

    /// Switches the reconcile to the spec of the last good revision, and returns that revision's desired
    /// state. A rollback therefore has all the safeguards of an upgrade.
    async fn last_good(&mut self) -> Result<Option<DesiredState>, Error> {
        let delivery = &self.context.delivery;
        let Some(mut good) = Record::last_good(&delivery.appliance, self.installation).await? else {
            return Ok(None);
        };
        if let Some(latest) =
            self.progress.attempt().filter(|one| one.summary.state == AttemptState::RollingBack)
        {
            self.target.keep_children(&mut good, latest.summary.number).await?;
        }
        let spec = attempt::rollback_spec(&self.installation.spec, &good.spec);
        self.installation =
            self.rollback_installation.get_or_init(|| Installation { spec, ..self.installation.clone() });
        self.target = self.context.target(self.installation, self.target.applier.cluster.clone());
        delivery.desired_from_record(good).await.map(Some)
    }

    /// Returns the desired state of the last deployed revision, if someone has uninstalled the Helm release
    /// and it is not Ready again yet.
    async fn uninstalled_revision(&mut self) -> Result<Option<DesiredState>, Error> {
        self.read_records().await?;
        let delivery = &self.context.delivery;
        if self.progress.status.checked && self.target.history.deployed().is_some() {
            return Ok(None);
        }
        let has_its_chart =
            |record: &Record| record.chart_id.as_ref().is_some_and(|id| delivery.charts.archive(id).exists());
        let Some(record) = delivery.managed_record(self.installation).await?.filter(has_its_chart) else {
            return Ok(None);
        };
        let wanted = delivery.desired_from_record(record).await?;
        self.progress.add_desired_secrets(&wanted);
        Ok(Some(wanted))
    }

    pub(super) async fn read_history(&mut self) -> Result<(), Error> {
        self.watch_release().await;
        self.target.read_history().await
    }

    /// Watches the Helm release's records, because someone else may run `helm` on it at any time.
    async fn watch_release(&mut self) {
        let mut subscriptions = Subscriptions::new();
        self.target.release.iter().for_each(|release| release.watch_records(&mut subscriptions));
        self.watch_before_reading(subscriptions.clone()).await;
        self.subscriptions.extend(subscriptions);
    }

    /// Reads the revision history, and determines who owns the Helm release.
    pub(super) async fn read_records(&mut self) -> Result<(), Error> {
        self.read_history().await?;
        // If the revision record of plain manifests is lost, the source is applied again.
        if self.target.release.is_none()
            && self.observed.goal == Goal::Managed
            && !self.load_tracker().await?
        {
            self.progress.status.revision_uid = None;
        }
        let ownership = match self.target.release_state() {
            Some(State::Absent) => Ownership::Absent,
            Some(State::Foreign(latest, other_claim)) => {
                self.foreign_ownership(latest, other_claim.as_ref()).await?
            }
            Some(State::Busy) => Ownership::Busy,
            Some(State::Interrupted(_)) => Ownership::Locked,
            Some(State::HalfUninstalled(_)) => Ownership::HalfUninstalled,
            Some(State::Settled(_)) | None => Ownership::Ours,
        };
        self.observe_records(ownership);
        Ok(())
    }

    pub(super) fn observe_records(&mut self, ownership: Ownership) {
        self.observed.records =
            Some(Records { ownership, latest: self.target.latest(&self.progress.status) });
    }

    /// Decides whether a Helm release that this Installation does not own may be adopted, or is a conflict.
    async fn foreign_ownership(
        &self,
        latest: &Revision,
        other_claim: Option<&OwnershipClaim>,
    ) -> Result<Ownership, Error> {
        let delivery = &self.context.delivery;
        let spec = &self.installation.spec;
        let memory = Record::management_state(
            Record::load(&delivery.appliance, self.installation).await?.as_ref(),
            spec,
        );
        let owns_it = |other: &Installation| {
            other_claim == Some(&OwnershipClaim::of(delivery.id(), other))
                && other.status.as_ref().is_some_and(|status| status.touched)
        };
        let owner_is_local = other_claim.is_some_and(|other_claim| {
            self.context
                .installations
                .on_cluster(&other_claim.namespace, &other_claim.cluster)
                .iter()
                .any(|other| owns_it(other))
        });
        if helm_history::may_adopt(latest, other_claim, spec.adopt.as_ref(), &memory, owner_is_local) {
            return Ok(Ownership::Adoptable);
        }
        let owner = other_claim
            .map_or("was installed or changed with helm by someone else".into(), |other_claim| {
                format!("belongs to {other_claim}")
            });
        let message = format!("the Helm release {}/{} {owner}", spec.target_namespace, spec.release_name);
        Ok(Ownership::Foreign(Outcome::failed(Reason::Conflict, message).with_next_step(if owner_is_local {
            "Release it from that Addon first, or choose another name or namespace.".into()
        } else {
            let command = format!("moorage addon adopt {} -n {}", spec.owner.name, self.progress.namespace);
            format!("Take it over with `{command}`, or choose another name or namespace.")
        })))
    }
}
