//! Tests that Moorage behaves as Helm does. Plain helm and Moorage take the same steps, each on its own API
//! server. After each step, the objects, their field ownership, the order of hooks and the Helm release
//! records must match.
//!
//! `pair` runs the steps, `cluster` records each side, `snapshot` compares the results, and `deliberate`
//! filters out intended differences. `hooks`, `rendering` and `public` have further tests.

mod cluster;
mod deliberate;
mod hooks;
mod pair;
mod public;
mod rendering;
mod snapshot;

use pair::{Comparison, Pair};

use crate::harness::{config_map, crd, deployment};

const FACTS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: facts}
data:
  revision: {{ quote .Release.Revision }}
  operation: "{{ .Release.IsInstall }} {{ .Release.IsUpgrade }} {{ .Release.Service }}"
  versions: "{{ .Capabilities.KubeVersion }} {{ .Capabilities.HelmVersion.Version }}"
  kinds: "{{ range list "apps/v1/Deployment" "features.example.com/v1/Thing" "absent/v1" }}{{ $.Capabilities.APIVersions.Has . }} {{ end }}"
  earlier: {{ lookup "v1" "ConfigMap" .Release.Namespace "facts" | dig "data" "revision" "none" | quote }}
"#;
const SECRET: &str = "
apiVersion: v1
kind: Secret
metadata: {name: mixed}
data: {encoded: {{ b64enc .Chart.Version }} }
stringData: {plain: {{ .Values.settings.colour }} }
";
const SERVICE: &str = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}";
const ROLE: &str =
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: features}}";
const THING: &str = "{apiVersion: features.example.com/v1, kind: Thing, metadata: {name: one}, size: small}";
const SCHEMA: &str = r#"{"properties": {"settings": {"properties": {"colour": {"enum": ["grey", "red"]}}}}}"#;
const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}";

fn kept(name: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, annotations: {{helm.sh/resource-policy: keep}}}}}}"
    )
}

fn names(snapshot: &snapshot::Snapshot, kind: &str) -> Vec<String> {
    snapshot.objects.keys().filter(|key| key.kind == kind).map(|key| key.name.clone()).collect()
}

#[test]
fn subcharts_crds_lookups_schemas_and_kept_objects_end_as_with_helm() {
    let pair = Pair::shared();
    let _kinds = pair.kinds.lock();
    let mut both = Comparison::new(&pair, "features");
    let chart = |version: &str, fields: &str, more: &[(&str, &str)]| {
        let metadata = format!(
            "{{apiVersion: v2, name: features, version: {version}, dependencies: [
                {{name: cache, version: 1.0.0, condition: cache.enabled}}, {{name: queue, version: 1.0.0, condition: queue.enabled}}]}}"
        );
        let files = [
            ("Chart.yaml", metadata.as_str()),
            ("values.yaml", "{settings: {colour: grey}, cache: {enabled: true}, queue: {enabled: false}}"),
            ("values.schema.json", SCHEMA),
            ("crds/things.yaml", &crd("features", &["v1"], fields)),
            ("templates/NOTES.txt", "This is revision {{ .Release.Revision }}."),
            ("templates/facts.yaml", FACTS),
            ("templates/secret.yaml", SECRET),
            ("templates/service.yaml", SERVICE),
            ("templates/role.yaml", ROLE),
            ("templates/thing.yaml", THING),
            ("templates/kept.yaml", &kept("kept-to-the-end")),
            ("charts/cache/Chart.yaml", "{apiVersion: v2, name: cache, version: 1.0.0}"),
            (
                "charts/cache/templates/all.yaml",
                &(config_map("cache", "{{ .Chart.Name }}") + &deployment("cache")),
            ),
            ("charts/queue/Chart.yaml", "{apiVersion: v2, name: queue, version: 1.0.0}"),
            ("charts/queue/templates/all.yaml", &config_map("queue", "{{ .Values.global.colour }}")),
        ];
        both.chart(version, &[&files, more].concat());
    };
    let first_only = [
        ("templates/dropped.yaml", &*config_map("dropped", "red")),
        ("templates/left.yaml", &kept("kept-early")),
    ];
    chart("1.0.0", "size: {type: string}", &first_only);
    chart("2.0.0", "size: {type: string}, weight: {type: string}", &[]);

    // Helm does not wait for discovery to list a new CRD. Without this wait, its render would depend on
    // timing.
    let discovered = format!(
        "{}; until kubectl api-resources --api-group features.example.com | grep Thing; do :; done",
        deliberate::upgrade_crds("charts/features-1.0.0")
    );
    let installed = both.step(
        "install",
        &format!("{discovered}; helm install features charts/features-1.0.0 --create-namespace"),
        "moorage addon install features --version 1.0.0 --wait",
    );
    assert_eq!(
        names(&installed, "ConfigMap"),
        ["cache", "dropped", "facts", "features", "kept-early", "kept-to-the-end"]
    );
    let values = "--set settings.colour=red,cache.enabled=false,queue.enabled=true,global.colour=teal";
    let upgraded = both.step(
        "upgrade",
        &format!(
            "{}; helm upgrade features charts/features-2.0.0 {values}",
            deliberate::upgrade_crds("charts/features-2.0.0")
        ),
        &format!("moorage addon upgrade features --version 2.0.0 {} --wait", values.replace(',', " --set ")),
    );
    assert_eq!(
        names(&upgraded, "ConfigMap"),
        ["facts", "features", "kept-early", "kept-to-the-end", "queue"]
    );
    both.step(
        "go back to the earlier spec",
        "helm upgrade features charts/features-1.0.0 --reset-values",
        "moorage addon rollback features --wait",
    );
    both.failing_step(
        "values that the schema refuses",
        "helm upgrade features charts/features-1.0.0 --set settings.colour=blue",
        "moorage addon upgrade features --set settings.colour=blue --wait",
        "colour",
    );
    let left = both.step("uninstall", "helm uninstall features", "moorage addon uninstall features --wait");
    assert_eq!(names(&left, "ConfigMap"), ["kept-early", "kept-to-the-end"]);
    both.assert_no_differences();
}

#[test]
fn a_release_of_helm_3_is_adopted_and_upgraded_as_by_helm_4() {
    let pair = Pair::shared();
    let mut both = Comparison::new(&pair, "three");
    let web = deployment("web");
    let labelled = web.replace("metadata: {name: web}", "metadata: {name: web, labels: {dropped: soon}}");
    let hook = hooks::config_map("hook", "pre-install,pre-upgrade,post-delete", 0, "");
    let common = [
        ("templates/secret.yaml", SECRET),
        ("templates/service.yaml", SERVICE),
        ("templates/hook.yaml", &hook),
    ];
    both.chart(
        "1.0.0",
        &[&common[..], &[("templates/more.yaml", &(labelled + &config_map("dropped", "red")))]].concat(),
    );
    both.chart(
        "2.0.0",
        &[&common[..], &[("templates/more.yaml", &(web + &config_map("added", "red")))]].concat(),
    );

    // Helm names its field manager after its binary.
    let install =
        "(exec -a helm helm3 install three charts/three-1.0.0 --create-namespace --set settings.colour=teal)";
    both.step("adopt", install, &format!("{install}; moorage addon adopt three --offering three --wait"));
    let upgraded = both.step(
        "upgrade",
        "helm upgrade three charts/three-2.0.0 --set settings.colour=teal",
        "moorage addon upgrade three --version 2.0.0 --wait",
    );
    assert_eq!(upgraded.records["sh.helm.release.v1.three.v2"]["release"]["apply_method"], "csa");
    both.step("uninstall", "helm uninstall three", "moorage addon uninstall three --wait");
    both.assert_no_differences();
}

#[test]
fn claims_and_namespaces_stay_and_objects_of_a_failed_revision_are_deleted() {
    let pair = Pair::shared();
    let mut both = Comparison::new(&pair, "departing");
    let namespace =
        ("templates/namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: departing-too}}");
    let failing = [
        namespace,
        ("templates/claim.yaml", CLAIM),
        ("templates/stray.yaml", &config_map("stray", "red")),
        ("templates/hook.yaml", &hooks::job("doomed", "post-upgrade", 0, "hook-failed", "true")),
    ];
    both.chart("1.0.0", &[namespace, ("templates/claim.yaml", CLAIM)]);
    both.chart("2.0.0", &failing);
    both.chart("3.0.0", &[namespace]);

    let addon = "{apiVersion: moorage.dev/v1alpha1, kind: Addon, metadata: {name: departing},
                  spec: {offering: departing, version: 1.0.0, targetNamespace: departing, onFailure: KeepTrying}}";
    // The claim is never bound, so the Addon is not Ready while its chart has the claim.
    let deployed = "kubectl -n departing wait secret/sh.helm.release.v1.departing.v1 --timeout 3m";
    both.step(
        "install",
        "helm install departing charts/departing-1.0.0 --create-namespace",
        &format!("kubectl create -f - <<<'{addon}'; {deployed} --for create; {deployed} --for jsonpath={{.metadata.labels.status}}=deployed"),
    );
    // Use a single step, because Moorage would soon retry the failed upgrade.
    let upgraded = both.step(
        "fail, and upgrade again",
        "! helm upgrade departing charts/departing-2.0.0 && helm upgrade departing charts/departing-3.0.0",
        "! moorage addon upgrade departing --version 2.0.0 --wait && moorage addon upgrade departing --version 3.0.0 --wait",
    );
    assert_eq!(names(&upgraded, "ConfigMap"), ["departing", "stray"]);
    assert!(names(&upgraded, "PersistentVolumeClaim").is_empty());
    let left = both.step("uninstall", "helm uninstall departing", "moorage addon uninstall departing --wait");
    assert_eq!(names(&left, "Namespace"), ["departing"]);
    both.assert_no_differences();
}
