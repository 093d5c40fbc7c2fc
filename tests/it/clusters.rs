//! Enrolling, choosing and removing clusters, and what a restricted namespace cannot do.

use crate::harness::{Chart, appliance, assert_says, own_appliance, remote};

#[test]
fn an_exec_plugin_is_used_once_and_only_the_new_account_is_stored() {
    let (host, remote) = (appliance(), remote());
    remote.run("kubectl create serviceaccount boss && kubectl create clusterrolebinding boss --clusterrole cluster-admin --serviceaccount default:boss");
    let token = remote.run("kubectl create token boss");
    let credential = format!(
        r#"{{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {{"token": "{token}"}}}}"#
    );
    host.write("plugin/bin/token", &format!("#!/bin/sh\necho '{credential}'\n"));
    host.run(
        "chmod +x plugin/bin/token && cp remote.kubeconfig plugin/config && export KUBECONFIG=plugin/config
         kubectl config set-credentials boss --exec-command bin/token --exec-api-version client.authentication.k8s.io/v1 --exec-interactive-mode Never
         kubectl config set-context boss --cluster moorage --user boss",
    );
    host.run("kubectl create namespace plugged && moorage -n plugged cluster add eu --kubeconfig plugin/config --context boss --wait");
    let stored = host.run("kubectl -n plugged get secret eu-kubeconfig -o 'jsonpath={.data.kubeconfig}' | base64 -d | tee plugin/stored");
    assert!(!stored.contains("exec:") && !stored.contains(&token));
    let whoami = "kubectl --kubeconfig plugin/stored get namespace default && kubectl --kubeconfig plugin/stored auth whoami";
    assert_says(&host.run(whoami), &["system:serviceaccount:kube-system:moorage-eu-"]);
    assert_says(
        &host.run("moorage -n plugged cluster add eu --kubeconfig remote.kubeconfig --label a=b --wait"),
        &["Renewed"],
    );
    assert_says(
        &host.fails("moorage -n plugged cluster add twin --kubeconfig remote.kubeconfig"),
        &["already enrolled here, as eu"],
    );

    host.run("moorage -n plugged cluster remove eu --wait");
    assert_eq!(host.run("kubectl -n plugged get secrets -o name"), "");
    host.until(&format!("! ({whoami})"), "");
}

#[test]
fn the_daemon_takes_inline_credentials_only() {
    let host = appliance();
    host.run(
        "kubectl create namespace inline && cp remote.kubeconfig inline.kubeconfig
         kubectl --kubeconfig inline.kubeconfig config set-credentials moorage --exec-command touch --exec-arg /run/ran
         kubectl -n inline create secret generic c --from-file kubeconfig=inline.kubeconfig",
    );
    host.apply("{apiVersion: moorage.dev/v1alpha1, kind: Cluster, metadata: {name: c, namespace: inline}, spec: {secretRef: {name: c}}}");
    host.until("moorage -n inline cluster list", "`users[moorage].user.exec` is not allowed");
    host.run("test ! -e /run/ran");
}

#[test]
fn a_restricted_namespace_cannot_reach_the_appliance() {
    let host = appliance();
    host.run("kubectl create namespace guest");
    assert_says(&host.fails("moorage -n guest addon install hello"), &["ownerNamespaces"]);
    assert_says(
        &host.fails("moorage -n guest cluster add sly --kubeconfig $KUBECONFIG"),
        &["127.0.0.1", "ownerNamespaces"],
    );
    host.apply("{apiVersion: moorage.dev/v1alpha1, kind: Cluster, metadata: {name: local, namespace: guest}, spec: {}}");
    host.apply("{apiVersion: moorage.dev/v1alpha1, kind: Addon, metadata: {name: a, namespace: guest}, spec: {offering: hello, targetNamespace: stolen}}");
    host.until_addon("a -n guest", "Failed Restricted");
    host.fails("kubectl get namespace stolen");
}

#[test]
fn a_selector_follows_labels_and_leaving_releases() {
    let (host, remote) = (appliance(), remote());
    host.enrol_remote_in("chooser");
    Chart::new(host, "chosen", "1.0.0").offer("");
    host.run("moorage -n chooser addon install chosen --selector ring=canary");
    host.until_addon("chosen -n chooser", "no cluster matches");
    host.run("kubectl -n chooser label cluster eu ring=canary");
    host.until_ready("chosen -n chooser");
    let before = remote.identities("chosen", "configmaps,secrets");

    host.run("kubectl -n chooser label cluster eu ring- && kubectl -n chooser wait --for delete installation/addon.chosen.eu --timeout 100s");
    remote.assert_unmarked("chosen");
    host.run("kubectl -n chooser label cluster eu ring=canary");
    host.until_ready("chosen -n chooser");
    host.run("moorage -n chooser cluster remove eu --wait");
    remote.assert_unmarked("chosen");
    assert_eq!(remote.identities("chosen", "configmaps,secrets"), before);
}

#[test]
fn deleting_a_namespace_uninstalls_nothing() {
    let (host, remote) = (appliance(), remote());
    host.enrol_remote_in("doomed");
    Chart::new(host, "survivor", "1.0.0").offer("");
    host.apply(
        "{apiVersion: moorage.dev/v1alpha1, kind: Addon, metadata: {name: survivor, namespace: doomed},
          spec: {offering: survivor, deletionPolicy: Uninstall, clusters: {names: [local, eu]}}}",
    );
    host.until_addon("survivor -n doomed", "ready on 2 clusters");
    let before = [host, remote].map(|host| host.identities("survivor", "configmaps,secrets"));
    host.run("kubectl delete namespace doomed");
    for (host, before) in [host, remote].into_iter().zip(before) {
        assert_eq!(host.identities("survivor", "configmaps,secrets"), before);
        host.assert_unmarked("survivor");
    }
}

#[test]
fn an_unreachable_cluster_delays_no_other_and_can_be_abandoned() {
    let (host, far) = (appliance(), own_appliance("far", "--no-node --external-address 192.0.2.4"));
    host.connect("192.0.2.3", &far, "192.0.2.4");
    host.write("far.kubeconfig", &far.run("moorage kubeconfig"));
    Chart::new(host, "marooned", "1.0.0").offer("");
    host.run("moorage cluster add far --kubeconfig far.kubeconfig && moorage addon install marooned --cluster local --cluster far --wait");
    drop(far);

    host.run("moorage addon upgrade marooned --set settings.colour=red");
    host.until("kubectl -n marooned get configmap marooned -o yaml", "colour: red");
    let said = host.until("moorage problems --cluster far", "Waiting for it: Addon default/marooned");
    assert_says(&said, &["Cluster default/far: Failed (ClusterUnreachable)"]);
    assert_says(
        &host.fails("moorage addon release marooned"),
        &["local: released", "far is unreachable", "--cluster far --abandon"],
    );
    assert_says(&host.run("moorage addon release marooned --cluster far --abandon"), &["far: abandoned"]);
    host.until_addon("marooned", "Unmanaged");
    assert_says(&host.fails("moorage cluster remove far --wait"), &["cannot reach", "--abandon"]);
    host.run("moorage cluster remove far --abandon --wait");
}
