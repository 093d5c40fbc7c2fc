//! Tests managing many clusters: per-cluster values, expiring credentials, and network failures.

use base64::prelude::*;
use ring::{rand::SystemRandom, signature};
use serde_json::Value;

use crate::harness::{Chart, appliance, assert_contains, config_map, dedicated_appliance, remote};

#[test]
fn values_differ_by_cluster_and_stay_data() {
    let host = appliance();
    let remote = remote();
    host.enrol_remote_in("regions");
    host.run("kubectl -n regions label cluster eu env=test region=yes");
    Chart::new(host, "regional", "1.0.0").offer("");
    let placed = "clusters: {names: [local, eu]}, values: {settings: {colour: 'on ${cluster.name}'}},
                  overrides: [{selector: {matchLabels: {env: test}}, values: {settings: {colour: '${cluster.labels.region}'}}}]";
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: zonal}, data: {colour: '${values.settings.colour}', script: '${HOME}'}}";
    host.apply(&format!(
        "{{apiVersion: moorage.dev/v1alpha1, kind: Addon, metadata: {{name: regional, namespace: regions}},
          spec: {{offering: regional, {placed}}}}}"
    ));
    host.apply(&format!(
        "{{apiVersion: moorage.dev/v1alpha1, kind: Sync, metadata: {{name: zonal, namespace: regions}},
          spec: {{targetNamespace: zonal, source: {{inline: [{map}]}}, {placed}}}}}"
    ));
    host.until_addon("regional -n regions", "ready on 2 clusters");
    host.until_sync("zonal -n regions", "ready on 2 clusters");
    for name in ["regional", "zonal"] {
        assert_eq!([host.setting(name, "colour"), remote.setting(name, "colour")], ["on local", "yes"]);
    }
    assert_eq!(host.setting("zonal", "script"), "${HOME}");

    // Only a cluster that the change reaches can make its plan stale.
    let upgrade = "moorage -n regions addon upgrade regional --set settings.size=large";
    let plan = || host.run(&format!("{upgrade} --dry-run 2>&1 | grep -oP -- '--plan \\K\\w+'"));
    let shown = plan();
    host.run("kubectl -n regions label cluster eu region=north --overwrite");
    assert_ne!(plan(), shown);
    ["regional", "zonal"].iter().for_each(|name| remote.until_setting(name, "colour", "north"));
    assert_eq!(host.revisions("regional").len(), 1);
    let relabelled = plan();
    host.apply(
        "{apiVersion: moorage.dev/v1alpha1, kind: Cluster, metadata: {name: apart, namespace: regions},
          spec: {secretRef: {name: apart}}}",
    );
    assert_eq!(plan(), relabelled);
    host.run("kubectl -n regions delete cluster apart");
}

#[test]
fn losing_every_cluster_uninstalls_only_after_confirmation() {
    let host = appliance();
    let remote = remote();
    host.enrol_remote_in("roamer");
    host.apply(
        "{apiVersion: moorage.dev/v1alpha1, kind: Sync, metadata: {name: roaming, namespace: roamer},
          spec: {targetNamespace: roaming, deletionPolicy: Uninstall, clusters: {selector: {matchLabels: {roaming: here}}},
                 source: {inline: [{apiVersion: v1, kind: ConfigMap, metadata: {name: roaming},
                                    data: {colour: '${cluster.labels.roaming}'}}]}}}",
    );
    let label = |label: &str| host.run(&format!("kubectl -n roamer label cluster eu {label} --overwrite"));
    label("roaming=here");
    host.until_sync("roaming -n roamer", "Ready Ready");
    let version = "kubectl -n roaming get configmap roaming -o jsonpath={.metadata.resourceVersion}";
    let before = remote.run(version);
    assert_contains(
        &host.run("moorage -n roamer sync diff roaming --selector roaming=hree"),
        &["eu: it would be uninstalled", "confirm-removal"],
    );
    let suggested = || {
        let status = host.until_sync("roaming -n roamer", "WaitingForConfirmation");
        status.split('`').nth(1).unwrap().to_owned()
    };
    label("roaming=hree");
    let stale = suggested();
    host.until("moorage -n roamer problems", &stale);
    label("roaming=here");
    host.until_sync("roaming -n roamer", "Ready Ready");
    assert_eq!(remote.run(version), before);
    assert_contains(&host.fails(&stale), &["no removal"]);

    label("roaming-");
    host.run(&suggested());
    remote.until("! kubectl -n roaming get configmap roaming", "");
}

fn claims(token: &str) -> Value {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

/// Returns an old token, signed with the cluster's own key. No API server issues a token that lasts under ten
/// minutes.
fn aged(token: &str, key: &str) -> String {
    let header = token.split('.').next().unwrap();
    let mut claims = claims(token);
    let issued = claims["iat"].as_i64().unwrap();
    claims["iat"] = (issued - 7200).into();
    claims["exp"] = (issued + 3600).into();
    let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
    let algorithm = &signature::ECDSA_P256_SHA256_FIXED_SIGNING;
    let random = SystemRandom::new();
    let key =
        signature::EcdsaKeyPair::from_pkcs8(algorithm, pem::parse(key).unwrap().contents(), &random).unwrap();
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(key.sign(&random, signed.as_bytes()).unwrap()))
}

/// Returns a script that writes a Cluster's credentials to a file, and prints their token. The Cluster has
/// its namespace's name.
fn stored_token(namespace: &str) -> String {
    format!(
        "kubectl -n {namespace} get secret {namespace}-kubeconfig -o 'jsonpath={{.data.kubeconfig}}' | base64 -d >{namespace}.kubeconfig
         kubectl --kubeconfig {namespace}.kubeconfig config view --raw -o 'jsonpath={{..token}}'"
    )
}

/// Stores `token` for the Cluster that has its namespace's name. Returns the token with which the daemon
/// replaces it.
fn replacement_of(token: &str, namespace: &str) -> String {
    let host = appliance();
    let present = host.run(&stored_token(namespace));
    host.run(&format!(
        "sed -i 's/{present}/{token}/' {namespace}.kubeconfig && grep -qF {token} {namespace}.kubeconfig
         kubectl -n {namespace} patch secret {namespace}-kubeconfig -p \"data: {{kubeconfig: $(base64 -w0 {namespace}.kubeconfig)}}\""
    ));
    host.until(&format!("({}) | grep -vF {token}", stored_token(namespace)), "ey")
}

#[test]
fn a_token_does_not_expire_and_a_short_lived_one_of_an_earlier_version_is_replaced() {
    let host = appliance();
    let remote = remote();
    host.run("kubectl create namespace lasting && moorage -n lasting cluster add lasting --kubeconfig remote.kubeconfig --wait");
    let lasting = host.run(&stored_token("lasting"));
    assert_eq!(claims(&lasting).get("exp"), None);
    let account = claims(&lasting)["sub"].as_str().unwrap().rsplit(':').next().unwrap().to_owned();
    // Kubernetes' legacy token cleaner deletes only the tokens that their ServiceAccount lists.
    assert_eq!(
        remote.json(&format!("kubectl -n kube-system get serviceaccount {account}")).get("secrets"),
        None
    );

    let short = remote.run(&format!("kubectl -n kube-system create token {account} --duration 24h"));
    assert_eq!(replacement_of(&short, "lasting"), lasting);
    // Enrolling again keeps the token, because backups contain it.
    host.run("moorage -n lasting cluster add lasting --kubeconfig remote.kubeconfig --wait");
    assert_eq!(host.run(&stored_token("lasting")), lasting);
    host.run("kubectl --kubeconfig lasting.kubeconfig get namespace default");

    host.run("moorage -n lasting cluster remove lasting --wait");
    remote.until(&format!("! kubectl -n kube-system get secrets -o name | grep {account}"), "");
}

#[test]
fn where_a_policy_forbids_a_lasting_token_one_is_renewed_before_it_expires() {
    let host = appliance();
    let remote = remote();
    remote.apply(
        r#"{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: ageing}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]},
  validations: [{expression: "!object.metadata.name.startsWith('moorage-ageing-')"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: ageing},
 spec: {policyName: ageing, validationActions: [Deny]}}"#,
    );
    remote.until("! kubectl create secret generic moorage-ageing-x --dry-run=server", "");
    let added = host.run(
        "kubectl create namespace ageing && moorage -n ageing cluster add ageing --kubeconfig remote.kubeconfig --wait 2>&1",
    );
    assert_contains(&added, &["does not issue long-lived tokens"]);
    let first = host.run(&stored_token("ageing"));
    let old = aged(&first, &remote.run("cat /var/lib/moorage/pki/service-account.key"));
    assert!(claims(&replacement_of(&old, "ageing"))["exp"].as_i64() > claims(&old)["exp"].as_i64());
    host.run("kubectl --kubeconfig ageing.kubeconfig get namespace default");
    assert_contains(&host.run("moorage -n ageing cluster list"), &["Ready", "v1.34", "ms", "s ago"]);
}

#[test]
fn a_cluster_that_refuses_drops_or_hangs_costs_the_others_nothing_and_catches_up() {
    let host = appliance();
    let flaky = dedicated_appliance("flaky", "--no-node --external-address 192.0.2.6");
    host.connect("192.0.2.5", &flaky, "192.0.2.6");
    host.write("flaky.kubeconfig", &flaky.run("moorage kubeconfig"));
    host.run("moorage cluster add flaky --kubeconfig flaky.kubeconfig --wait");
    let manifests = config_map("stormy", "${values.colour}");
    host.create_sync("stormy", &manifests, "--set colour=calm --cluster local --cluster flaky --wait");
    let signal = |signal: &str| drop(flaky.run(&format!("kill -{signal} $(pgrep -x kube-apiserver)")));
    for (fault, verdict) in
        [("refused", Some("reject with tcp reset")), ("dropped", Some("drop")), ("hung", None)]
    {
        verdict.map_or_else(|| signal("STOP"), |verdict| flaky.cut_off("192.0.2.5", verdict));
        host.run(&format!("moorage sync update stormy --set colour={fault}"));
        host.until_setting("stormy", "colour", fault);
        host.until("moorage problems", "Cluster default/flaky: Failed (ClusterUnreachable)");
        host.until_sync("stormy", "flaky: ");
        verdict.map_or_else(|| signal("CONT"), |_| flaky.reconnect());
        flaky.until_setting("stormy", "colour", fault);
        host.until_sync("stormy", "Ready Ready");
        flaky.run("kubectl -n stormy delete configmap stormy");
        flaky.until_setting("stormy", "colour", fault);
    }
    host.run("kubectl delete sync stormy && moorage cluster remove flaky --wait");
}
