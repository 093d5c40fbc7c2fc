//! Tests when an add-on is Ready, and what its status says when it is not.

use crate::harness::{Chart, appliance, assert_contains};

#[test]
fn an_image_that_cannot_be_pulled_is_the_cause_given() {
    let host = appliance();
    Chart::new(host, "pull", "1.0.0").with_deployment().offer("");
    host.run("moorage addon install pull --set replicas=1,image=localhost/absent:1");
    assert_contains(
        &host.until_addon("pull", "localhost/absent:1"),
        &["Progressing", "Deployment pull/pull", "pod pull-"],
    );
    // On a busy machine, the second may pass before the command has read the status.
    host.until_true("a timeout that names the image", || {
        let said = host.fails("moorage addon upgrade pull --wait --timeout 1s");
        assert_contains(&said, &["timed out"]);
        said.contains("localhost/absent:1")
    });
    host.run("moorage addon upgrade pull --unset image --wait");

    host.run("kubectl -n pull delete configmap pull");
    host.until("kubectl -n pull get configmap pull -o 'jsonpath={.data.colour}'", "grey");
    assert_eq!(host.revisions("pull").len(), 2);
}

#[test]
fn helms_error_is_the_cause_given_with_secrets_masked() {
    let host = appliance();
    let strict = "{{ if .Values.password }}{{ fail (printf \"%s is too weak\" .Values.password) }}{{ end }}";
    Chart::new(host, "strict", "1.0.0").with("templates/strict.yaml", strict).offer("");
    assert_contains(
        &host.fails("moorage addon install strict --set password=hunter2-weak --wait"),
        &["helm:", "*** is too weak"],
    );
    host.fails("grep -r hunter2-weak daemon.log /var/lib/moorage/journal");
    host.run("moorage addon upgrade strict --reset-values --wait");
}

#[test]
fn a_failed_first_install_stays_in_place_and_is_put_right_by_new_values() {
    let host = appliance();
    let service = "{apiVersion: v1, kind: Service, metadata: {name: half}, spec: {ports: [{port: {{ .Values.port }}}]}}";
    Chart::new(host, "half", "1.0.0").with("templates/service.yaml", service).offer("");
    assert_contains(
        &host.fails("moorage addon install half --set port=99999 --wait"),
        &["must be between 1 and 65535"],
    );
    let before = host.object_uids("half", "configmaps");
    assert_eq!(host.revisions("half"), ["failed"]);
    host.run("moorage addon upgrade half --set port=80 --wait");
    assert_eq!(host.object_uids("half", "configmaps"), before);
}

#[test]
fn a_job_must_finish() {
    let host = appliance();
    let job = "apiVersion: batch/v1
kind: Job
metadata: {name: exit-{{ .Values.code }}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: c, image: 'localhost/busybox:bundled', command: [sh, -c, 'exit {{ .Values.code }}']}]";
    Chart::new(host, "chore", "1.0.0").with("templates/job.yaml", job).offer("");
    assert_contains(
        &host.fails("moorage addon install chore --set code=7 --wait"),
        &["Job chore/exit-7", "exited with code 7"],
    );
    host.run("moorage addon upgrade chore --set code=0 --wait");
    assert_eq!(host.run("kubectl -n chore get job exit-0 -o 'jsonpath={.status.succeeded}'"), "1");
}

#[test]
fn a_job_that_vanishes_unfinished_is_no_success() {
    let host = appliance();
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j},
      spec: {template: {spec: {restartPolicy: Never, nodeSelector: {nowhere: ever}, containers: [{name: c, image: none}]} } } }";
    Chart::new(host, "vanish", "1.0.0").with("templates/job.yaml", job).offer("");
    host.run("moorage addon install vanish");
    host.until_addon("vanish", "WaitingForHealth");
    host.run("kubectl -n vanish delete job j");
    host.until_addon("vanish", "it is gone, and never succeeded");
}
