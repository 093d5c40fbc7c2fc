//! Telling the world how a rollout goes: Kubernetes Events, notifications and spans.

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Resource, ResourceExt, api::ObjectMeta, runtime::reflector::ObjectRef};
use serde_json::{Value, json};
use tracing::debug;

use super::{Context, installation::WAITING_FOR_TURN, subject};
use crate::{
    api::{
        Application, ApplicationStatus, Attempt, FIELD_MANAGER, Installation, OwnerKind, Phase, Placed,
        Report, Reported, RevisionResult, Rollout, RolloutState,
    },
    journal::Entry,
    notify::Announcement,
    plan::{
        attempt::ROLLING_BACK,
        trace::{self, Span},
    },
    support::time,
};

#[derive(Clone, Copy, Debug)]
pub(super) enum Mood {
    Normal,
    Warning,
}

fn reference(kind: impl ToString, meta: &ObjectMeta) -> ObjectReference {
    ObjectReference {
        api_version: Some("moorage.dev/v1alpha1".into()),
        kind: Some(kind.to_string()),
        name: meta.name.clone(),
        uid: meta.uid.clone(),
        namespace: meta.namespace.clone(),
        ..ObjectReference::default()
    }
}

impl Context {
    /// An Installation's events are its owner's, since that is what people describe.
    pub(super) fn owner_of(&self, installation: &Installation) -> ObjectReference {
        let (owner, namespace) = (&installation.spec.owner, installation.namespace().unwrap_or_default());
        let meta = match owner.kind {
            OwnerKind::Addon => self
                .addons
                .cache
                .get(&ObjectRef::new(&owner.name).within(&namespace))
                .map(|addon| addon.metadata.clone()),
            OwnerKind::Sync => self
                .syncs
                .cache
                .get(&ObjectRef::new(&owner.name).within(&namespace))
                .map(|sync| sync.metadata.clone()),
        };
        let gone = || ObjectMeta {
            name: Some(owner.name.clone()),
            namespace: Some(namespace),
            ..ObjectMeta::default()
        };
        reference(owner.kind, &meta.unwrap_or_else(gone))
    }

    /// An Event is a courtesy, so a failure to write it fails nothing.
    pub(super) async fn event(&self, about: ObjectReference, mood: Mood, reason: &str, message: String) {
        let event = Event {
            metadata: ObjectMeta {
                generate_name: about.name.as_ref().map(|name| format!("{name}-")),
                namespace: about.namespace.clone(),
                ..ObjectMeta::default()
            },
            involved_object: about,
            type_: Some(format!("{mood:?}")),
            reason: Some(reason.into()),
            message: Some(message),
            source: Some(EventSource { component: Some(FIELD_MANAGER.into()), host: None }),
            first_timestamp: Some(Time(time::now())),
            last_timestamp: Some(Time(time::now())),
            count: Some(1),
            ..Event::default()
        };
        if let Err(error) = self.delivery.appliance.create(&event).await {
            debug!(%error, "cannot write an event");
        }
    }

    /// Notes what happened on an Installation's cluster in the journal, and as an event of the Addon or Sync.
    pub(super) async fn record(&self, installation: &Installation, mood: Mood, reason: &str, detail: String) {
        let entry = Entry::new(subject(installation), reason, detail);
        let message = format!("{}: {}", installation.spec.cluster, entry.detail);
        tokio::join!(
            self.event(self.owner_of(installation), mood, reason, message),
            self.journal.record(entry)
        );
    }

    async fn publish(
        &self,
        about: ObjectReference,
        mood: Mood,
        kind: &'static str,
        (reason, text): (&str, String),
        data: Value,
    ) {
        let [noun, namespace, name] =
            [&about.kind, &about.namespace, &about.name].map(|part| part.clone().unwrap_or_default());
        let announcement = Announcement {
            kind,
            subject: format!("{}/{namespace}/{name}", noun.to_lowercase()),
            text: format!("{noun} {namespace}/{name}: {text}"),
            namespace: Some(namespace),
            data,
        };
        tokio::join!(self.event(about, mood, reason, text), self.notifier.announce(announcement));
    }

    /// A change of phase on one cluster.
    pub(super) async fn note_progress(
        &self,
        installation: &Installation,
        before: Option<&Report>,
        after: &Report,
    ) {
        self.note(installation, before, after).await;
        // Every large rollout queues, and no one needs to be told.
        let is_queueing =
            |report: &Report| report.reason == WAITING_FOR_TURN && report.phase() == Phase::Pending;
        let is_news = |before: &Report| {
            before.phase != after.phase
                || is_queueing(before)
                || (after.reason == ROLLING_BACK && before.reason != ROLLING_BACK)
        };
        if before.is_none_or(is_news) && !is_queueing(after) {
            let (spec, status) = (&installation.spec, installation.status.as_ref());
            let mood = if after.phase() == Phase::Failed || after.reason == ROLLING_BACK {
                Mood::Warning
            } else {
                Mood::Normal
            };
            let data = json!({
                "cluster": spec.cluster,
                "phase": after.phase(),
                "reason": after.reason,
                "message": after.message,
                // Two announcements that say the same are taken for one.
                "since": after.since,
                "version": spec.package.version,
                "traceId": status.and_then(|status| Some(&status.attempts.attempt.as_ref()?.gist.trace_id)),
            });
            let text = format!("{}: {}", spec.cluster, after.message);
            self.publish(self.owner_of(installation), mood, "rollout.phase", (&after.reason, text), data)
                .await;
        }
    }

    /// A rollout's beginning and end. Its span is the root of its trace.
    pub(super) async fn note_rollout<P: Placed>(&self, owner: &P, after: Option<&Rollout>, report: &Report) {
        let Some(after) = after else { return };
        let (same, replaced) = match owner.rollout() {
            Some(before) if before.id == after.id => (Some(before), None),
            other => (None, other),
        };
        if let Some(replaced) = replaced.filter(|replaced| replaced.ended.is_none()) {
            self.trace_rollout(owner, &Rollout { state: RolloutState::Superseded, ..replaced.clone() }, None)
                .await;
        }
        let is_halted = after.state == RolloutState::Halted;
        if after.ended.is_some() && same.is_none_or(|same| same.ended.is_none()) {
            self.trace_rollout(owner, after, is_halted.then(|| report.message.clone())).await;
        }
        if same.is_none_or(|same| same.state != after.state) {
            let mood = if is_halted { Mood::Warning } else { Mood::Normal };
            let text = format!(
                "rollout {} of {} is {}: {}",
                after.number, after.version, after.state, report.message
            );
            let reason = format!("Rollout{}", after.state);
            self.publish(
                reference(P::KIND, owner.meta()),
                mood,
                "rollout.state",
                (&reason, text),
                json!(after),
            )
            .await;
        }
    }

    /// `application` has the status from before the pass.
    pub(super) async fn note_application(&self, application: &Application, status: &ApplicationStatus) {
        let (report, earlier) = (&status.report, application.status.as_ref());
        self.note(application, application.report(), report).await;
        if application.report().is_none_or(|before| before.phase != report.phase) {
            let mood = if report.phase() == Phase::Failed { Mood::Warning } else { Mood::Normal };
            let text = format!("{}: {}", report.phase(), report.message);
            let data = json!({
                "phase": report.phase,
                "reason": report.reason,
                "message": report.message,
                "since": report.since,
                "revision": status.revision,
            });
            let about = reference("Application", application.meta());
            self.publish(about, mood, "application.phase", (&report.reason, text), data).await;
        }
        let Some((earlier, was)) = earlier.and_then(|earlier| Some((earlier, earlier.revision.as_ref()?)))
        else {
            return;
        };
        // The revision that was under way, with its checks as they were last known.
        let (revision, checks) = match status.revision.as_ref().filter(|now| now.number == was.number) {
            Some(same) => (Some(same), &status.checks),
            None => (status.history.first(), &earlier.checks),
        };
        if let Some(ended) =
            revision.filter(|now| now.result != was.result && now.result != RevisionResult::Progressing)
        {
            let spans = trace::of_revision(application, ended, checks, Timestamp::now());
            self.notifier.export_spans(trace::otlp(self.delivery.id(), &spans)).await;
        }
    }

    async fn trace_rollout<P: Placed>(&self, owner: &P, rollout: &Rollout, failure: Option<String>) {
        let root = Span {
            trace: rollout.trace_id.clone(),
            id: trace::root_id(&rollout.trace_id),
            parent: None,
            name: format!("rollout {}", owner.name_any()),
            began: rollout.began,
            ended: Timestamp::now(),
            attributes: vec![
                ("k8s.namespace.name", owner.namespace().unwrap_or_default()),
                ("moorage.kind", P::KIND.to_string()),
                ("moorage.name", owner.name_any()),
                ("moorage.version.to", rollout.version.clone()),
                ("moorage.result", rollout.state.to_string()),
            ],
            failure,
        };
        self.notifier.export_spans(trace::otlp(self.delivery.id(), &[root])).await;
    }

    pub(super) async fn trace_attempt(&self, installation: &Installation, attempt: &Attempt) {
        let spans = trace::of_attempt(&installation.spec, attempt, Timestamp::now());
        self.notifier.export_spans(trace::otlp(self.delivery.id(), &spans)).await;
    }
}
