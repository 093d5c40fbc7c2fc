//! Tests the sources from which a Sync gets its manifests.

use crate::harness::{Repository, appliance, assert_contains, config_map, remote};

#[test]
fn git_over_https_follows_a_branch_and_pins_a_tag_or_a_commit() {
    let host = appliance();
    let repository = Repository::new(host, "https");
    let first = repository
        .commit(&[("base/a.yaml", &config_map("https", "first")), ("base/README.md", "# No manifest")]);
    repository.commit(&[("base/a.yaml", &config_map("https", "tagged")), ("other.yaml", "not: an object")]);
    repository.git("tag -a v1 -m release");
    repository.commit(&[("base/a.yaml", &config_map("https", "tip"))]);
    host.write("https.crt", &repository.serve_https(5010));
    let log_in = |password: &str| {
        host.run(&format!(
            "kubectl create secret generic https --from-literal username=me --from-literal password={password} \
             --from-file ca.crt=https.crt --dry-run=client -o yaml | kubectl apply --server-side -f -"
        ))
    };
    log_in("wrong-password");
    let failure = host.fails("moorage sync create https --git https://localhost:5010/.git --path base --secret https --target-namespace https --wait");
    assert_contains(&failure, &["401", "credentials"]);
    assert!(!failure.contains("wrong-password"));
    log_in("hunter2");
    host.until_sync("https", "Ready Ready");
    assert_eq!(host.setting("https", "colour"), "tip");

    host.run("kubectl patch sync https --type merge -p 'spec: {interval: 1s}'");
    let polled = repository.commit(&[("base/a.yaml", &config_map("https", "polled"))]);
    host.until_setting("https", "colour", "polled");
    host.until("moorage sync list | grep ^https", &polled[..12]);
    for (reference, colour) in [("v1", "tagged"), (&first, "first"), ("main", "polled")] {
        host.run(&format!("moorage sync update https --ref {reference} --wait"));
        assert_eq!(host.setting("https", "colour"), colour);
    }
    assert_contains(&host.fails("moorage sync update https --ref mian --wait"), &["did you mean `main`?"]);
    assert_contains(
        &host.fails("moorage sync update https --ref main --path bass --wait"),
        &["no path `bass`"],
    );
    assert_eq!(host.setting("https", "colour"), "polled");
    host.run("! grep -r hunter2 daemon.log /var/lib/moorage/sources");
}

#[test]
fn git_over_ssh_needs_the_hosts_key() {
    let host = appliance();
    let repository = Repository::new(host, "ssh");
    repository.commit(&[("a.yaml", &config_map("ssh", "blue"))]);
    host.run(&format!(
        "git clone -q --bare {} /run/ssh.git && ssh-keygen -q -t ed25519 -N '' -f /run/identity
         dropbearkey -t ed25519 -f /run/host-key | sed -n 's/^ssh-ed25519/[127.0.0.1]:5022 &/p' >known_hosts
         sed 's/^/[127.0.0.1]:5022 /' /run/identity.pub >wrong_hosts",
        repository.path
    ));
    host.spawn(
        "ssh",
        "exec unshare --mount sh -c 'mount -t tmpfs -o mode=700 tmpfs /root && mkdir /root/.ssh &&
         cp /run/identity.pub /root/.ssh/authorized_keys && exec dropbear -F -E -s -r /run/host-key -p 127.0.0.1:5022'",
    );
    host.until("cat ssh.log", "Not backgrounding");
    let trust =
        "kubectl create secret generic ssh --from-file identity=/run/identity --from-file known_hosts";
    host.run(&format!("{trust}=wrong_hosts"));
    let create = "moorage sync create ssh --git ssh://root@127.0.0.1:5022/run/ssh.git --secret ssh --target-namespace ssh --wait";
    assert_contains(&host.fails(create), &["Host key verification failed"]);
    host.run(&format!("kubectl delete secret ssh && {trust}=known_hosts"));
    host.until_setting("ssh", "colour", "blue");
}

#[test]
fn a_signed_webhook_has_a_kustomization_built_at_once() {
    let host = appliance();
    let repository = Repository::new(host, "nudged");
    let overlay = |colour: &str| {
        format!(
            "resources: [../base]\nnameSuffix: ged\npatches: [{{target: {{kind: ConfigMap}}, patch: '- {{op: add, path: /data/colour, value: {colour}}}'}}]"
        )
    };
    repository.commit(&[
        ("base/kustomization.yaml", "resources: [a.yaml]"),
        ("base/a.yaml", &config_map("nud", "grey")),
        ("prod/kustomization.yaml", &overlay("red")),
    ]);
    host.run("kubectl create secret generic nudged --from-literal token=shibboleth");
    let source = format!("source: {{git: {{url: '{}', path: prod}}}}", repository.url());
    host.sync("nudged", &format!("{source}, interval: 1h, webhook: {{secretRef: {{name: nudged}}}}"));
    host.until_setting("nudged", "colour", "red");

    repository.commit(&[("prod/kustomization.yaml", &overlay("green"))]);
    let post = |name: &str, token: &str| {
        host.run(&format!(
            "curl -s --cacert /var/lib/moorage/pki/ca.crt -w '%{{http_code}}' https://localhost:8443/hooks/default/{name} -d push \
             -H \"X-Hub-Signature-256: sha256=$(printf push | openssl dgst -sha256 -hmac {token} -r | cut -d' ' -f1)\""
        ))
    };
    assert_eq!([post("nudged", "sibboleth"), post("nobody", "shibboleth")], ["401", "401"]);
    assert_eq!(host.setting("nudged", "colour"), "red");
    assert_eq!(post("nudged", "shibboleth"), "202");
    host.until_setting("nudged", "colour", "green");

    repository.commit(&[("base/a.yaml", "")]);
    assert_contains(&host.fails("moorage sync refresh nudged --wait"), &["prod: ", "a.yaml"]);
}

#[test]
fn an_oci_artifact_is_followed_by_its_tag() {
    let host = appliance();
    host.write(
        "artifacts.yaml",
        "{version: 0.1, storage: {filesystem: {rootdirectory: /run/artifacts}}, http: {addr: '127.0.0.1:5002'}}",
    );
    host.spawn("artifacts", "exec docker-registry serve artifacts.yaml");
    let push = r#"
        cd artifact && tar czf layer deploy && printf '{}' >config && url=http://127.0.0.1:5002/v2/platform
        blob() {
            digest=sha256:$(sha256sum <$1 | cut -d' ' -f1)
            curl -sf -X PUT -H 'Content-Type: application/octet-stream' --data-binary @$1 \
                "$(curl -sf -X POST -w '%header{location}' $url/blobs/uploads/)&digest=$digest"
            echo "{\"mediaType\": \"application/vnd.cncf.flux.$2\", \"digest\": \"$digest\", \"size\": $(wc -c <$1)}"
        }
        curl -sf -X PUT -H 'Content-Type: application/vnd.oci.image.manifest.v1+json' $url/manifests/stable \
            -d "{\"schemaVersion\": 2, \"config\": $(blob config config.v1+json), \"layers\": [$(blob layer content.v1.tar+gzip)]}""#;
    host.write("artifact/deploy/a.yaml", &config_map("artifact", "red"));
    host.until(push, "");
    host.run("moorage sync create artifact --oci oci://127.0.0.1:5002/platform:stable --plain-http --path deploy --target-namespace artifact --wait");
    assert_eq!(host.setting("artifact", "colour"), "red");
    host.write("artifact/deploy/a.yaml", &config_map("artifact", "blue"));
    // A Sync of another test that prunes would make this one fetch the new revision before the diff.
    host.run("moorage sync pause artifact");
    host.until_sync("artifact", "Paused");
    host.run(push);
    assert_contains(&host.run("moorage sync diff artifact"), &["-  colour: red", "+  colour: blue"]);
    host.run("moorage sync resume artifact && moorage sync refresh artifact --wait");
    assert_eq!(host.setting("artifact", "colour"), "blue");
}

#[test]
fn a_password_made_on_the_appliance_reaches_the_cluster_that_needs_it() {
    let host = appliance();
    let remote = remote();
    let password = "kubectl -n mirror get secret db -o 'jsonpath={.data.password}' | base64 -d";
    host.run(
        "moorage sync create mirror --object secret/db --cluster remote --target-namespace mirror --prune",
    );
    host.until_sync("mirror", "Pending WaitingForObject");
    host.run("kubectl create secret generic db --from-literal 'password=${cluster.name}'");
    remote.until(password, "${cluster.name}");
    host.run("kubectl patch secret db -p 'stringData: {password: rotated}'");
    remote.until(password, "rotated");

    // Deleting the original Secret does not delete its copy.
    host.run("kubectl delete secret db");
    host.until_sync("mirror", "WaitingForObject");
    assert_eq!(remote.run(password), "rotated");
    let shown = host.run("moorage sync show mirror -o json; cat daemon.log");
    assert!(!shown.contains("rotated") && !shown.contains("cm90YXRlZA"));
    assert_contains(
        &host.fails("moorage sync update mirror --object Namespace/default --wait"),
        &["cannot be mirrored"],
    );
}

#[test]
fn an_offering_delivers_manifests_that_are_pinned_by_digest() {
    let host = appliance();
    host.write("downloads/one.yaml", &(config_map("plain", "${values.colour}") + &config_map("old", "grey")));
    host.write("downloads/two/a.yaml", &config_map("plain", "dark ${values.colour}"));
    host.spawn("downloads", "exec busybox httpd -f -p 127.0.0.1:5003 -h downloads");
    host.until(
        "tar czf downloads/two.tgz -C downloads two && curl -sf http://127.0.0.1:5003/one.yaml",
        "plain",
    );
    let version = |number: u8, file: &str, pinned: &str| {
        let digest = &host.run(&format!("sha256sum downloads/{pinned}"))[..64];
        format!(
            "{{version: {number}.0.0, values: {{colour: red}}, manifests: {{http: {{url: 'http://127.0.0.1:5003/{file}', digest: '{digest}'}}}}}}"
        )
    };
    let versions = [
        version(1, "one.yaml", "one.yaml"),
        version(2, "two.tgz", "two.tgz"),
        version(3, "one.yaml", "two.tgz"),
    ];
    host.apply(&format!(
        "{{apiVersion: moorage.dev/v1alpha1, kind: Offering, metadata: {{name: plain}}, spec: {{versions: [{}]}}}}",
        versions.join(", ")
    ));
    host.run("moorage addon install plain --version 1.0.0 --wait");
    assert_eq!(host.setting("plain", "colour"), "red");
    host.run("moorage addon upgrade plain --version 2.0.0 --set colour=blue --wait");
    assert_eq!(host.setting("plain", "colour"), "dark blue");
    host.fails("kubectl -n plain get configmap old");
    assert_contains(&host.fails("moorage addon upgrade plain --version 3.0.0 --wait"), &["its digest is"]);

    let before = host.object_uids("plain", "configmaps");
    host.run("moorage addon upgrade plain --version 2.0.0 --wait && moorage addon release plain --export plain-kit");
    host.assert_no_ownership_labels("plain");
    host.run("plain-kit/upgrade.sh && moorage addon adopt plain --wait");
    host.run("kubectl delete addon plain && moorage addon adopt plain --wait");
    assert_eq!(
        (host.object_uids("plain", "configmaps"), host.setting("plain", "colour")),
        (before, "dark blue".into())
    );
    host.run("moorage addon uninstall plain --wait && ! kubectl -n plain get configmap plain");
}

#[test]
fn a_restricted_namespace_reads_neither_the_appliances_files_nor_its_loopback() {
    let host = appliance();
    let repository = Repository::new(host, "private");
    repository.commit(&[("a.yaml", &config_map("private", "red"))]);
    repository.serve_https(5011);
    host.enrol_remote_in("lodger");
    for (name, url) in [("file", repository.url()), ("loopback", "https://localhost:5011/.git".into())] {
        assert_contains(
            &host.fails(&format!("moorage -n lodger sync create {name} --git {url} --cluster eu --wait")),
            &["ownerNamespaces"],
        );
    }
}
