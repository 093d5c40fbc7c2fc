//! Tests a change that fails on one cluster: when it is rolled back, and how the failure is reported.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use crate::harness::{
    APPLIANCE_ADDRESS, Chart, Host, Prometheus, REMOTE_ADDRESS, appliance, assert_contains, config_map,
    deployment, http,
};

const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
    spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}";

/// Returns an `after` check that fails if the ConfigMap of a [`Chart`] has the value `bad` at `key`.
fn is_not(name: &str, key: &str, bad: &str) -> String {
    format!(
        "{{name: works, timeout: 1s, resources: {{apiVersion: v1, kind: ConfigMap, namespace: {name}, name: {name}}},
          expect: 'items.all(m, m.data.{key} != \"{bad}\")'}}"
    )
}

fn results(host: &Host, kind: &str, name: &str) -> Vec<String> {
    let history = host.json(&format!("moorage {kind} history {name}"));
    history["attempts"].as_array().unwrap().iter().map(|one| one["state"].as_str().unwrap().into()).collect()
}

#[test]
fn a_chart_goes_back_once_with_the_values_it_had_and_loses_nothing() {
    let host = appliance();
    Chart::new(host, "undone", "1.0.0");
    Chart::new(host, "undone", "2.0.0")
        .with("templates/claim.yaml", CLAIM)
        .with("templates/more.yaml", &config_map("more", "red"));
    let refused = deployment("undone").replace("replicas: 0", "replicas: -1");
    Chart::new(host, "undone", "2.0.1").with("templates/refused.yaml", &refused);
    Chart::new(host, "undone", "2.0.2").offer("");
    host.run("kubectl create secret generic undone --from-literal values.yaml='settings: {colour: purple}'");
    host.run("moorage addon install undone --version 1.0.0 --values-from secret/undone --wait");
    let before = host.object_uids("undone", "configmaps");

    // The claim is never bound, since its class does not exist.
    host.run("moorage addon pause undone --wait && kubectl patch secret undone -p 'stringData: {values.yaml: \"settings: {colour: orange}\"}'");
    host.run("kubectl patch addon undone --type merge -p 'spec: {version: 2.0.0, timeout: 3s, management: Managed}'");
    let failure = host.until_addon("undone", "Failed RolledBack");
    assert_contains(
        &failure,
        &[
            "rolled back to 1.0.0, since 2.0.0 failed",
            "PersistentVolumeClaim undone/data",
            "moorage addon retry",
        ],
    );
    assert_eq!(
        (host.object_uids("undone", "configmaps"), host.setting("undone", "colour")),
        (before, "purple".into())
    );
    host.run("kubectl -n undone get pvc data && kubectl -n undone delete configmap undone");
    host.until_setting("undone", "version", "1.0.0");
    assert_eq!(host.revisions("undone").len(), 3);
    assert_contains(
        &host.run("kubectl get events --field-selector involvedObject.name=undone"),
        &["RollingBack", "RolledBack"],
    );

    assert_contains(&host.fails("moorage addon retry undone --wait"), &["rolled back to 1.0.0"]);
    host.run("kubectl patch addon undone --type merge -p 'spec: {timeout: 2m, version: 2.0.1}'");
    assert_contains(&host.until_addon("undone", "Failed RolledBack"), &["2.0.1 failed", "spec.replicas"]);
    assert_eq!(host.setting("undone", "version"), "1.0.0");
    host.run("moorage addon upgrade undone --version 2.0.2 --wait");
    host.run("moorage addon rollback undone --wait");
    assert_eq!(host.setting("undone", "version"), "1.0.0");
    assert_eq!(
        results(host, "addon", "undone"),
        ["Succeeded", "RolledBack", "RolledBack", "RolledBack", "Succeeded", "Succeeded"]
    );
}

#[test]
fn a_rollback_permits_no_later_downgrade_and_ignores_revisions_from_before_releasing() {
    let host = appliance();
    Chart::new(host, "rewound", "1.0.0");
    let chart =
        Chart::new(host, "rewound", "2.0.0").offer("channels: {stable: 1.0.0}, parameters: [settings]");
    let spec = || {
        let addon = host.json("kubectl get addon rewound");
        ["channel", "version", "forceVersion"]
            .map(|field| addon["spec"][field].as_str().unwrap_or("-").to_owned())
    };
    let want =
        |spec: &str| host.run(&format!("kubectl patch addon rewound --type merge -p 'spec: {{{spec}}}'"));
    host.run("moorage addon install rewound --channel stable --wait");
    host.run("moorage addon upgrade rewound --set settings.colour=red --wait; moorage addon rollback rewound --wait");
    assert_eq!(host.setting("rewound", "colour"), "grey");
    assert_eq!(spec(), ["stable", "-", "-"]);

    chart.offer("channels: {stable: 2.0.0}, parameters: [settings]");
    host.until_setting("rewound", "version", "2.0.0");
    host.until_ready("rewound");
    host.run("moorage addon rollback rewound --wait");
    assert_eq!(host.setting("rewound", "version"), "1.0.0");
    assert_eq!(spec(), ["-", "1.0.0", "-"]);

    // The revision that is set aside is the one that was just rejected.
    host.run("moorage addon release rewound; moorage addon adopt rewound --wait");
    assert_contains(&host.fails("moorage addon rollback rewound"), &["nothing to go back to"]);

    // Set the spec as a rollback by an earlier version of Moorage left it.
    want("forceVersion: 1.0.0");
    want("version: 2.0.0");
    host.until_setting("rewound", "version", "2.0.0");
    host.until_ready("rewound");
    want("version: 1.0.0");
    host.until_addon("rewound", "Failed DowngradeRefused");
    assert_eq!(host.setting("rewound", "version"), "2.0.0");
    host.run("moorage addon uninstall rewound --wait");
}

#[test]
fn manifests_go_back_after_a_failed_apply_or_check() {
    let host = appliance();
    host.create_sync("redone", &config_map("redone", "red"), "--wait");
    host.run(&format!(
        "kubectl patch sync redone --type merge -p 'spec: {{after: [{}]}}'",
        is_not("redone", "colour", "black").replace('\'', "'\\''")
    ));
    let update = |manifests: String| {
        host.write("redone.yaml", &manifests);
        "moorage sync update redone --inline redone.yaml --wait"
    };
    let refused = deployment("redone").replace("replicas: 0", "replicas: -1");
    for (manifests, cause) in [
        (config_map("redone", "blue") + &config_map("more", "blue") + &refused, "spec.replicas"),
        (config_map("redone", "black") + &config_map("more", "blue"), "check works"),
    ] {
        assert_contains(&host.fails(update(manifests)), &["rolled back to the last good revision", cause]);
        assert_eq!(host.setting("redone", "colour"), "red");
        host.fails("kubectl -n redone get configmap more");
    }
    // The spec still asks for the change that was rolled back, and an adoption could not roll that change
    // back.
    host.run("moorage sync release redone");
    assert_contains(&host.run("moorage sync adopt redone --wait"), &["goes back to what runs there"]);
    assert_eq!(host.setting("redone", "colour"), "red");
    host.run(update(config_map("redone", "blue") + &config_map("more", "blue")));

    // Rolling back a change that was never applied keeps what is running.
    let gate = "{name: gate, timeout: 1s, expect: size(items) == 1,
                 resources: {apiVersion: v1, kind: ConfigMap, namespace: redone, name: open}}";
    host.run(&format!("kubectl patch sync redone --type merge -p 'spec: {{before: [{gate}]}}'"));
    assert_contains(&host.fails(update(config_map("redone", "green"))), &["waiting for check gate"]);
    host.run("moorage sync rollback redone --wait");
    assert_eq!(host.setting("redone", "colour"), "blue");

    assert_contains(&host.fails("moorage sync rollback redone --wait"), &["waiting for check gate"]);
    host.run("kubectl -n redone create configmap open");
    host.until_sync("redone", "Ready Ready");
    assert_eq!(host.setting("redone", "colour"), "red");
    assert_eq!(
        results(host, "sync", "redone"),
        ["Succeeded", "RolledBack", "RolledBack", "Succeeded", "Succeeded", "Failed", "Failed", "Succeeded"]
    );

    let job =
        "{name: smoke, job: {image: localhost/busybox:bundled, command: [sh, -c, echo it burns; false]}}";
    host.run(&format!("kubectl patch sync redone --type merge -p 'spec: {{after: [{job}]}}'"));
    assert_contains(
        &host.fails(update(config_map("redone", "green"))),
        &["rolled back", "its log ends: it burns"],
    );
    assert_eq!(host.run("kubectl -n redone get jobs -o name"), "");

    let slip = "{name: slip, resources: {apiVersion: v1, kind: Pod}, expect: size(item) == 1}";
    host.run(&format!("kubectl patch sync redone --type merge -p 'spec: {{after: [{slip}]}}'"));
    assert_contains(&host.until_sync("redone", "Failed InvalidCheck"), &["uses `item`"]);
    assert_eq!(host.setting("redone", "colour"), "red");
}

#[test]
fn where_going_back_is_unsafe_it_stops_and_explains() {
    let host = appliance();
    Chart::new(host, "one-way", "1.0.0");
    Chart::new(host, "one-way", "2.0.0");
    Chart::new(host, "one-way", "2.0.1").offer(&format!("after: [{}]", is_not("one-way", "colour", "black")));
    host.run(
        r#"kubectl get offering one-way -o json | sed '/"resourceVersion"/d; s/"version": "2.0.0"/&, "noRollback": "It migrates the schema."/' |
           kubectl apply --server-side --force-conflicts -f -"#,
    );
    host.run("moorage addon install one-way --version 1.0.0 --wait");
    let failure =
        host.fails("moorage addon upgrade one-way --version 2.0.0 --set settings.colour=black --wait");
    assert_contains(&failure, &["not rolled back (It migrates the schema)", "check works"]);
    assert_contains(&host.fails("moorage addon rollback one-way"), &["It migrates the schema", "--force"]);
    assert_eq!(host.setting("one-way", "version"), "2.0.0");

    // Trying another version does not undo the effects of 2.0.0.
    let failure = host.fails("moorage addon upgrade one-way --version 2.0.1 --wait");
    assert_contains(&failure, &["not rolled back (It migrates the schema)", "2.0.1 failed"]);
    host.run("moorage addon upgrade one-way --set settings.colour=white --wait");
    assert_contains(&host.fails("moorage addon rollback one-way"), &["It migrates the schema"]);
}

#[test]
fn a_rollout_is_one_trace_with_events_and_figures() {
    let host = Host::new("traced");
    let received = Arc::new(Mutex::new(Vec::<(String, Value)>::new()));
    let inbox = received.clone();
    http::serve(host.listen("127.0.0.1:4318"), move |request| {
        inbox.lock().push((request.target, serde_json::from_slice(&request.body).unwrap()));
        b"{}".to_vec()
    });
    // Nothing listens at the second receiver, so the appliance reports a finding.
    host.configure(
        "otlpEndpoint = 'http://127.0.0.1:4318'\n[[notify]]\nurl = 'http://127.0.0.1:4318/events'\nformat = 'cloudevents'\n\
         [[notify]]\nurl = 'http://127.0.0.1:4319'",
    );
    host.up("--no-node");
    let monitoring = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/monitoring");
    let settings = format!(
        "rule_files: [{monitoring}/alerts.yaml], scrape_configs: [{{
            job_name: moorage, scheme: https, tls_config: {{ca_file: /var/lib/moorage/pki/ca.crt}}, static_configs: [{{targets: ['127.0.0.1:8443']}}]}}]"
    );
    Prometheus::run(&host, 9090, &settings);
    let query =
        |query: &str| format!("curl -sf http://127.0.0.1:9090/api/v1/query --data-urlencode 'query={query}'");
    host.until(&query("moorage_deployments_total"), "failed");

    Chart::new(&host, "traced", "1.0.0");
    Chart::new(&host, "traced", "2.0.0").offer(&format!("after: [{}]", is_not("traced", "version", "2.0.0")));
    host.run("moorage addon install traced --version 1.0.0 --wait");
    host.write(
        "whole.yaml",
        "promote: {name: next, http: {url: 'http://127.0.0.1:4318/next', method: POST}}",
    );
    host.run("moorage app create whole --addon traced -f whole.yaml --wait");
    let whole = host.json("kubectl get application whole")["status"]["revision"]["traceId"].take();
    host.fails("moorage addon upgrade traced --version 2.0.0 --wait");
    let trace = host.json("kubectl get addon traced")["status"]["rollout"]["traceId"].take();
    let spans = |trace: &Value| -> Vec<Value> {
        let received = received.lock();
        let exports = received.iter().filter(|(path, _)| path == "/v1/traces");
        let spans = exports
            .flat_map(|(_, body)| body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap());
        spans.filter(|span| span["traceId"] == *trace).cloned().collect()
    };
    let was_told = |reason: &str| {
        received
            .lock()
            .iter()
            .any(|(_, event)| event["specversion"] == "1.0" && event["data"]["reason"] == reason)
    };
    host.until_true("the spans and events", || {
        (spans(&trace).len(), spans(&whole).len()) == (8, 3)
            && was_told("RolledBack")
            && was_told("MemberFailed")
    });
    host.until("kubectl get events --field-selector involvedObject.kind=Application", "MemberFailed");
    let spans = [spans(&trace), spans(&whole)].concat();
    let name_of = |id: &Value| {
        spans.iter().find(|span| span["spanId"] == *id).map_or("", |span| span["name"].as_str().unwrap())
    };
    let describe = |span: &Value| {
        format!(
            "{} > {} {}",
            name_of(&span["parentSpanId"]),
            name_of(&span["spanId"]),
            span["status"]["code"]
        )
    };
    let expected = [
        " > rollout traced 2",
        "rollout traced > cluster local 2",
        "cluster local > before 1",
        "cluster local > apply 1",
        "cluster local > health 1",
        "cluster local > after 2",
        "after > check works 2",
        "cluster local > rollback 1",
        " > application whole 1",
        "application whole > promotion 1",
        "promotion > check next 1",
    ];
    assert_eq!(spans.iter().map(describe).collect::<HashSet<_>>(), expected.map(String::from).into());

    host.until(&query("ALERTS{alertstate=\"firing\"}"), "MoorageDeploymentFailed");
    host.until(&query("ALERTS{alertstate=\"pending\",kind=\"Application\"}"), "MoorageObjectsFailed");
    assert!(!host.run("curl -sf http://127.0.0.1:9090/api/v1/rules").contains("\"health\":\"err\""));
    // A rule with a misspelt series name is valid but never fires, so check the names.
    let scrape = "curl -sf --cacert /var/lib/moorage/pki/ca.crt https://127.0.0.1:8443/metrics";
    let served = host.until(scrape, "check=\"notify\"");
    let rules = host.run(&format!("grep -o 'moorage_[a-z_]*' {monitoring}/alerts.yaml"));
    for series in rules.lines() {
        assert_contains(&served, &[&format!("# TYPE {} ", series.trim_end_matches("_total"))]);
    }
    let dashboard: Value =
        serde_json::from_str(&host.run(&format!("cat {monitoring}/dashboard.json"))).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let expression = panel["targets"][0]["expr"]
            .as_str()
            .unwrap()
            .replace("$__range", "5m")
            .replace("$__rate_interval", "5m");
        // This comparison also fails for NaN.
        host.until(&query(&format!("max({expression}) > 0")), "\"value\"");
    }
}

/// A real start is too brief to hit reliably, so RBAC roles produce the same responses: 403 to a write, to an
/// access review and to `/readyz`.
#[test]
fn a_denial_by_an_api_server_that_is_starting_fails_nothing() {
    let host = Host::new("starting-hub");
    let eu = Host::new("starting-eu");
    host.connect(APPLIANCE_ADDRESS, &eu, REMOTE_ADDRESS);
    host.start("--no-node");
    eu.up(&format!("--no-node --external-address {REMOTE_ADDRESS}"));
    host.wait_until_ready();
    host.write("eu.kubeconfig", &eu.run("moorage kubeconfig"));
    let policy = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p}, spec: {podSelector: {} } }";
    Chart::new(&host, "early", "1.0.0").offer("");
    let hook = policy.replace("name: p", "name: p, annotations: {helm.sh/hook: pre-upgrade} ");
    Chart::new(&host, "early", "2.0.0").with("templates/policy.yaml", &hook).offer("");
    host.run(
        "moorage cluster add eu --kubeconfig eu.kubeconfig --wait
         moorage addon install early --version 1.0.0 --cluster eu --wait",
    );
    let account = eu.run("kubectl -n kube-system get serviceaccounts -o name | grep -o 'moorage-eu-.*'");
    let bind = |role: &str| {
        eu.run(&format!(
            "kubectl create clusterrolebinding to-{role} --clusterrole {role} --serviceaccount kube-system:{account}"
        ))
    };
    eu.apply(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: half-read}, rules: [
          {apiGroups: [''], resources: ['*'], verbs: ['*']}, {apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]},
          {nonResourceURLs: [/version, '/api*', '/openapi*'], verbs: [get]}]}",
    );
    bind("half-read");
    // The hook's dry run passes. The denied request is the deletion that precedes creating the hook.
    eu.run(&format!(
        "kubectl -n early create role no-delete --verb create,patch --resource networkpolicies
         kubectl -n early create rolebinding no-delete --role no-delete --serviceaccount kube-system:{account}"
    ));
    eu.run(&format!(
        "kubectl delete clusterrolebinding --cascade=orphan {account}
         kubectl delete clusterrolebinding system:basic-user system:discovery system:public-info-viewer"
    ));

    host.create_sync("plain", policy, "--cluster eu");
    eu.until("kubectl get namespace plain", "plain");
    host.run("moorage addon upgrade early --version 2.0.0");
    eu.until("helm status early -n early", "Moorage has not finished this change");

    bind("cluster-admin");
    host.until_ready("early");
    host.until_sync("plain", "Ready Ready");
    eu.run("kubectl -n early get networkpolicy p");
    let log = host.run("cat daemon.log");
    assert!(!log.contains("Failed") && !log.contains("RollingBack"), "{log}");
}
