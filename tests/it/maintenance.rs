//! Tests the appliance's maintenance: `moorage doctor`, certificates, first manifests, volumes and support
//! bundles.

use crate::harness::{Chart, Host, appliance, assert_contains, dedicated_appliance};

#[test]
fn the_doctor_gives_each_finding_a_remedy() {
    let host = Host::new("doctor");
    host.run("moorage doctor --engine upstream && test ! -e /var/lib/moorage");
    host.spawn("squatter", "exec busybox httpd -f -p 10250");
    host.until("curl -s http://127.0.0.1:10250", "");
    host.run("ip route add 10.42.9.0/24 dev lo && mount -o remount,size=100m /var/lib");
    let findings = host.fails("http_proxy=http://127.0.0.1:9 moorage doctor --engine upstream");
    assert_contains(
        &findings,
        &["in use by busybox", "--pod-cidr", "disk: Make room", "Set HTTPS_PROXY", "3 checks failed"],
    );
    assert_contains(&host.fails("moorage up --engine upstream"), &["not fit to start on", "--pod-cidr"]);
}

#[test]
fn certificates_are_renewed_before_they_expire() {
    let host = dedicated_appliance("renewed", "--engine upstream --no-node --certificate-lifetime 60s");
    let end = "openssl s_client -connect 127.0.0.1:6443 </dev/null | openssl x509 -noout -enddate";
    let first = host.run(end);
    host.until(&format!("now=$({end}) && test \"$now\" != '{first}' && kubectl get --raw /readyz"), "ok");
    host.until("moorage status", "ready");
    assert_contains(&host.run("cat daemon.log"), &["due for renewal"]);
    let restarted = host.run("date +%s -d $(grep -m1 'stopping the engine' daemon.log | cut -d' ' -f1)");
    assert!(restarted < host.run(&format!("date +%s -d '{}'", &first["notAfter=".len()..])));
}

#[test]
fn the_first_manifests_are_applied_once() {
    let host = Host::new("first-manifests");
    Chart::new(&host, "first", "1.0.0");
    let versions = format!(
        "[{{version: 1.0.0, chart: {{url: 'file://{}/charts/first-1.0.0'}}}}]",
        host.folder.display()
    );
    let own = "apiVersion: moorage.dev/v1alpha1, metadata: {name: first}";
    host.write("manifests/a.yaml", &format!("{{{own}, kind: Addon, spec: {{offering: first}}}}"));
    host.write("manifests/b.yaml", "kind: [");
    host.up("--no-node --manifests-dir manifests");
    assert_contains(&host.until("moorage problems", "Appliance manifests"), &["b.yaml"]);
    host.write("manifests/b.yaml", &format!("{{{own}, kind: Offering, spec: {{versions: {versions}}}}}"));
    host.until_ready("first");

    host.run("moorage addon release first --forget");
    host.stop("TERM");
    host.write("manifests/c.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: second}}");
    host.up("--no-node --manifests-dir manifests");
    host.until("kubectl get configmap second", "second");
    host.fails("kubectl get addon first");
}

#[test]
fn a_claim_gets_a_volume_that_outlives_its_pod_and_that_a_backup_lists() {
    let host = appliance();
    host.run("kubectl create namespace stored");
    host.apply(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: stored},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
    );
    for name in ["first", "second"] {
        host.apply(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, namespace: stored}}, spec: {{restartPolicy: Never,
              securityContext: {{runAsUser: 1000}}, volumes: [{{name: data, persistentVolumeClaim: {{claimName: data}}}}],
              containers: [{{name: main, image: 'localhost/busybox:bundled', volumeMounts: [{{name: data, mountPath: /data}}],
                             command: [sh, -c, 'echo {name} >>/data/log && cat /data/log']}}]}}}}"
        ));
        host.until(&format!("kubectl -n stored logs {name}"), name);
    }
    assert_eq!(host.run("kubectl -n stored logs second"), "first\nsecond");
    let listed = host.json("moorage backup --out stored.backup")["volumes"].take();
    let volume = listed.as_array().unwrap().iter().find(|volume| volume["claim"] == "stored/data").unwrap();
    let folder = volume["path"].as_str().unwrap();
    host.run(&format!("test -f {folder}/log && kubectl -n stored delete pods,persistentvolumeclaims --all"));
    host.until(&format!("test ! -e {folder}"), "");
}

#[test]
fn a_support_bundle_holds_logs_and_state_and_no_secret() {
    let host = dedicated_appliance("support", "--no-node --mirror https://me:mirror-secret@127.0.0.1");
    Chart::new(&host, "leaky", "1.0.0").offer("");
    host.run("moorage addon install leaky --set settings.colour=plain-value --set settings.password=value-secret --wait");
    host.create_sync(
        "inline",
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: inline-secret}}",
        "--wait",
    );
    host.run("kubectl create secret generic s --from-literal k=stored-secret && kubectl create deployment d --image none -- x argv-secret");
    host.run("echo 'a part says stored-secret and value-secret' >>/var/lib/moorage/logs/chatty.log");
    let unpack = "moorage support-bundle --out bundle.tgz >&2 && tar -tf bundle.tgz && tar -xOf bundle.tgz";
    let everything = host.run(unpack);
    assert_contains(
        &everything,
        &["objects/Addon.json", "addon.leaky.local", "doctor.json", "a part says *** and ***"],
    );
    for secret in [
        "mirror-secret",
        "plain-value",
        "value-secret",
        "inline-secret",
        "stored-secret",
        "argv-secret",
        "BEGIN PRIVATE KEY",
        "BEGIN EC PRIVATE KEY",
    ] {
        assert!(!everything.contains(secret), "{secret}");
    }
    host.stop("TERM");
    assert_contains(&host.run(unpack), &["state.json", "the appliance is not running"]);
}
