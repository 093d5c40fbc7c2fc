//! A rollout of the Addon `ferry` that can be caught in the middle, on a cluster that external daemons share.

use std::sync::{Arc, RwLock};

use serde_json::json;

use super::{Host, webhook};

/// Leaves a plain Kubernetes cluster, since an engine's parts outlive a killed daemon.
pub fn strip(plane: &Host) {
    plane.stop("KILL");
    plane.run(
        "kubectl patch cluster local --type merge -p '{\"metadata\": {\"finalizers\": null}}'
         kubectl get crds -o name | grep moorage.dev | xargs kubectl delete
         kubectl -n moorage-system delete configmaps,secrets --all",
    );
}

pub fn join(daemon: &Host) {
    daemon.start("--engine external --kubeconfig plane.kubeconfig");
}

/// Its first wave is the cluster `served`, and its second the plane itself.
pub struct Ferry<'a> {
    plane: &'a Host,
    served: &'a Host,
    /// While it is held for writing, the leader hangs in the middle of an upgrade on `served`.
    brake: Arc<RwLock<()>>,
}

impl<'a> Ferry<'a> {
    /// Takes the Addon as it is on `served`, in red.
    pub fn in_two_waves(plane: &'a Host, served: &'a Host) -> Self {
        let spec = json!({"spec": {
            "clusters": {"names": ["served", "local"]},
            "rollout": {"waves": [{"selector": {"matchLabels": {"ring": "canary"}}}]},
        }});
        plane.run(&format!("kubectl patch addon ferry --type merge -p '{spec}'"));
        let ferry = Self { plane, served, brake: Arc::default() };
        ferry.until_rolled_out("red");
        let authority = webhook(served, "127.0.0.1:9443", "127.0.0.1", {
            let brake = ferry.brake.clone();
            move || json!({"allowed": brake.read().is_ok()})
        });
        served.apply(&format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: brake}},
              webhooks: [{{name: brake.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 30,
                clientConfig: {{url: 'https://127.0.0.1:9443', caBundle: {authority}}},
                matchConditions: [{{name: real, expression: '!request.dryRun && request.name == \"ferry\"'}}],
                rules: [{{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}}]}}]}}"
        ));
        ferry
    }

    /// Begins a rollout, and holds the leader in its first wave while the work is done.
    pub fn midway<T>(&self, leader: &Host, colour: &str, work: impl FnOnce() -> T) -> T {
        let _held = self.brake.write();
        leader.run(&format!("moorage addon upgrade ferry --set settings.colour={colour}"));
        // An unfinished revision is recorded as failed.
        self.served.until("kubectl -n ferry get secrets --show-labels", "status=failed");
        assert_ne!(self.plane.setting("ferry", "colour"), colour, "the second wave waits");
        work()
    }

    pub fn until_rolled_out(&self, colour: &str) {
        self.plane.until_ready("ferry");
        assert_eq!([self.served, self.plane].map(|cluster| cluster.setting("ferry", "colour")), [colour; 2]);
    }
}
