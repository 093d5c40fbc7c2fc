//! Tests unreadable objects, input that exceeds the limits, and a tenant's budget.

use std::time::Instant;

use base64::prelude::*;
use serde_json::{Value, json};

use super::{applying, inline, object, onboard, sign_in};
use crate::harness::{Host, appliance, assert_contains, dedicated_appliance, http};

fn nested(depth: usize) -> String {
    format!("{}0{}", r#"{"a":"#.repeat(depth), "}".repeat(depth))
}

fn many_maps(count: usize) -> String {
    format!(r#"{{"l":[{}]}}"#, vec![r#"{"a":0}"#; count].join(","))
}

/// Returns a command that merges `fields`, which is JSON of any size, into a Sync's spec.
fn patching(host: &Host, kubectl: &str, name: &str, fields: &str) -> String {
    host.write(&format!("{name}.patch.json"), &format!(r#"{{"spec":{{{fields}}}}}"#));
    format!("{kubectl} patch sync {name} --type merge --patch-file {name}.patch.json")
}

fn problems_in(host: &Host, namespace: &str) -> Vec<String> {
    let all = host.run("moorage problems -o json || true");
    let all: Vec<Value> = serde_json::from_str(&all).unwrap();
    let describe =
        |one: &Value| format!("{} {} {}", one["kind"], one["name"], one["reason"]).replace('"', "");
    all.iter().filter(|one| one["home"] == namespace).map(describe).collect()
}

#[test]
fn an_object_that_cannot_be_read_is_one_problem_and_can_be_corrected_or_deleted() {
    let host = dedicated_appliance("unreadable", "--no-node");
    let admin = onboard(&host, "acme", "--max-write-mib-per-minute 1000");
    let names = ["deep", "fine", "huge", "keyed", "mended", "wide"];
    let syncs =
        names.map(|name| object("Sync", name, &format!("deletionPolicy: Uninstall, {}", inline(name))));
    host.run(&applying(&admin, &syncs.join("\n---\n")));
    host.run(&format!("{admin} wait --for condition=Ready --timeout 3m syncs --all"));
    let objects = host.object_uids("acme", "configmaps");

    // Store what the first version of Moorage admitted. That version had no webhook, and no ranges in its
    // schemas.
    host.stop("KILL");
    assert_contains(
        &host.fails(&patching(&host, &admin, "fine", r#""retry":1"#)),
        &["tenants.limits.moorage.dev"],
    );
    let range =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/adopt/items/properties/revision";
    let loosen = json!([
        {"op": "remove", "path": format!("{range}/maximum")},
        {"op": "remove", "path": format!("{range}/format")},
        {"op": "remove", "path": "/metadata/annotations/moorage.dev~1digest"},
    ]);
    host.run(&format!("kubectl patch crd syncs.moorage.dev --type json -p '{loosen}'"));
    let owner = "kubectl -n acme";
    host.until(
        &patching(&host, owner, "huge", r#""adopt":[{"cluster":"local","revision":2147483648}]"#),
        "patched",
    );
    host.run(&patching(&host, owner, "wide", &format!(r#""values":{}"#, many_maps(150_000))));
    host.run(&patching(&host, owner, "keyed", r#""values":{"a":{"$serde_json::private::RawValue":"["}}"#));
    for name in ["deep", "mended"] {
        host.run(&patching(&host, owner, name, &format!(r#""values":{}"#, nested(130))));
        host.run(&format!(
            "{owner} patch installation sync.{name}.local --type merge --patch-file {name}.patch.json"
        ));
    }
    let never =
        json!([{"op": "replace", "path": "/spec/credentials/0/expires", "value": "9999-12-31T23:59:59Z"}]);
    host.run(&format!("kubectl patch tenant acme --type json -p '{never}'"));
    host.up("--no-node");

    host.until_sync(
        "-n acme deep",
        "Failed Unreadable: it cannot be read: spec.values: nesting is over the limit of 100",
    );
    host.until_sync("-n acme huge", "spec.adopt[0].revision: it must be a whole number from");
    host.until_sync("-n acme wide", "spec.values: it is over the limit of 48 MiB");
    host.until_sync("-n acme keyed", "spec.values: no key may be");
    let expected = ["deep", "huge", "keyed", "mended", "wide"].map(|name| format!("Sync {name} Unreadable"));
    host.until_true("one problem for each", || problems_in(&host, "acme") == expected);
    assert_contains(&host.run("cat daemon.log"), &["sync/acme/deep", "spec.values: nesting"]);
    let moorage = sign_in(&host, "acme");
    for list in ["moorage sync list -A".into(), format!("{moorage} sync list")] {
        assert_contains(
            &host.run(&list),
            &[&names[..], &["Ready", "it cannot be read: spec.values"]].concat(),
        );
    }
    let token = host.run(&format!("{admin} config view --raw -o jsonpath='{{.users[0].user.token}}'"));
    let api =
        "curl -sf --cacert /var/lib/moorage/pki/ca.crt https://127.0.0.1:8443/api/v1/namespaces/acme/syncs";
    let mut listed = Vec::new();
    let mut next = Some(String::new());
    while let Some(start) = next {
        let page = host
            .run(&format!("{api} -G --data-urlencode continue={start} -H 'Authorization: Bearer {token}'"));
        let page: Value = serde_json::from_str(&page).unwrap();
        listed.extend(page["items"].as_array().unwrap().iter().map(|sync| sync["metadata"]["name"].clone()));
        next = page["continue"].as_str().map(Into::into);
    }
    assert_eq!(listed, names);
    assert_contains(&host.run("moorage tenant list"), &["acme", "Ready"]);
    assert_contains(&host.fails("moorage sync pause huge -n acme"), &["Sync huge cannot be read", "kubectl"]);

    host.run(&applying(&admin, &object("Sync", "fine", &inline("fine").replace("red", "blue"))));
    host.until(&format!("{admin} get configmap fine -o jsonpath={{.data.colour}}"), "blue");
    host.run(&patching(&host, &admin, "mended", r#""values":null"#));
    host.until_sync("-n acme mended", "Ready Ready: ");
    host.run(&format!("{admin} delete sync huge keyed wide"));
    // An unreadable object does not block the removal of its cluster either.
    host.run(&format!("{admin} delete clusters.moorage.dev local"));
    host.run(&format!("{admin} delete sync deep"));
    assert_eq!(host.object_uids("acme", "configmaps"), objects);
    assert!(
        !host.run(&format!("{admin} get configmap deep huge keyed wide -o yaml")).contains("moorage.dev")
    );
    host.until_true("no problem", || problems_in(&host, "acme").is_empty());
}

#[test]
fn what_is_over_a_limit_is_refused_by_its_name_at_admission_or_as_it_is_worked_on() {
    let host = appliance();
    let admin = onboard(host, "profuse", "");
    let with_text = |text: &str| {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "text"}, "data": {"a": text}});
        format!(r#""source":{{"inline":[{map}]}}"#)
    };
    let patch = |fields: &str| patching(host, &admin, "profuse", fields);
    host.run(&applying(&admin, &object("Sync", "profuse", &inline("text"))));
    for (fields, refusal) in [
        (format!(r#""values":{}"#, nested(130)), "spec.values: nesting is over the limit of 100 levels"),
        (format!(r#""values":{}"#, many_maps(30_000)), "limit of 16 MiB of parsed size for values"),
        (r#""values":{"a":{"$serde_json::private::RawValue":"["}}"#.into(), "spec.values: no key may be"),
        (format!(r#""dependsOn":{}"#, json!(vec![""; 30_000])), "the limit is 20000"),
        (r#""adopt":[{"cluster":"local","revision":2147483648}]"#.into(), "spec.adopt[0].revision"),
    ] {
        assert_contains(&host.fails(&patch(&fields)), &[refusal]);
    }

    let values = json!({"a": "x".repeat(500_000)});
    host.run(&patch(&format!(r#""values":{values},{}"#, with_text(&"${values.a}".repeat(10_000)))));
    host.until_sync(
        "-n profuse profuse",
        "filled in, it is over the limit of 32 MiB of parsed size for an object",
    );

    let from =
        json!([{"kind": "ConfigMap", "name": "text", "key": "colour", "targetPath": "a.".repeat(100_000)}]);
    host.run(&format!("{admin} create configmap text --from-literal colour=red --dry-run=client -o yaml | {admin} apply -f -"));
    host.run(&patch(&format!(r#""values":null,"valuesFrom":{from}"#)));
    host.until_sync(
        "-n profuse profuse",
        "InvalidValues: local: the values: nesting is over the limit of 100 levels",
    );
    host.run("kubectl delete tenant profuse");
}

#[test]
fn deleting_a_sync_interrupts_its_throttled_placeholders() {
    let host = appliance();
    // A new tenant has saved up no CPU budget, so it is throttled long before the expressions reach their limit.
    let admin = onboard(host, "spendthrift", "");
    // Without a limit, these expressions would run for the full ten seconds, and the Installation would
    // report that.
    let costly = |n| format!("${{values.l.map(a, values.l.map(b, {n}).size()).size()}}");
    let values = json!({"l": vec![0; 100]});
    let text = (0..600).map(costly).collect::<String>();
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "text"}, "data": {"a": text}});
    let spec = format!("values: {values}, source: {{inline: [{map}]}}");
    host.run(&applying(&admin, &object("Sync", "spendthrift", &spec)));
    host.until(
        &format!("{admin} get installation sync.spendthrift.local -o jsonpath={{.spec.values.l}}"),
        "0",
    );
    let is_throttled = || problems_in(host, "spendthrift").contains(&"Tenant spendthrift Throttled".into());
    host.until_true("the tenant is said to be throttled", is_throttled);
    let began = Instant::now();
    host.run(&format!("{admin} delete sync spendthrift"));
    println!("the deletion took {:.1?}", began.elapsed());
    let history = host.run("moorage problems --timeline; cat daemon.log");
    assert!(
        !history.contains("the placeholders are over the limit"),
        "the deletion waited for the placeholders"
    );
    host.until_true("it is throttled no more", || !is_throttled());
    host.run("kubectl delete tenant spendthrift");
}

#[test]
fn a_tenants_budget_is_enforced_and_it_can_always_get_back_under_it() {
    let host = appliance();
    let admin = onboard(host, "hoarder", "--max-stored-mib 2 --max-write-mib-per-minute 100");
    host.write("hoard.txt", &"x".repeat(900_000));
    let storing = |name: &str| format!("{admin} create configmap {name} --from-file hoard.txt");
    host.run(&format!("{} && {}", storing("a"), storing("b")));
    assert_contains(
        &host.fails(&storing("c")),
        &["over its budget of 2 MiB in the datastore", "--max-stored-mib"],
    );
    host.until("moorage tenant show hoarder", "2 of 2 MiB stored");
    host.run("kubectl create configmap hoard --from-file hoard.txt && kubectl delete configmap hoard");
    host.run(&format!("{admin} delete configmap a b"));
    host.until(&storing("c"), "created");

    // The Installation has a copy of the inline source, which counts too.
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "d"}, "data": {"a": "x".repeat(700_000)}});
    host.write("hoard.yaml", &object("Sync", "hoard", &format!("source: {{inline: [{map}]}}")));
    host.until(&format!("{admin} create -f hoard.yaml"), "created");
    host.until_sync("-n hoarder hoard", "Failed OverBudget: cannot write an Installation");
    host.run(&format!("{admin} delete configmap c"));
    host.until_sync("-n hoarder hoard", "over the tenant's limit of 512 KiB");
    host.run(&format!("{admin} delete sync hoard"));

    host.run("moorage tenant update hoarder --max-stored-mib 10 --max-write-mib-per-minute 1");
    let refusal = host.fails(&format!("for name in e f g h; do {} || exit 1; done", storing("$name")));
    assert_contains(&refusal, &["over its budget of 1 MiB of writes in a minute", "Try again in"]);
    // Others' writes to the tenant's namespace are never rate-limited, but they extend the tenant's wait to
    // minutes.
    host.run("for name in i j k; do kubectl -n hoarder create configmap $name --from-file hoard.txt; done");
    host.apply(&object("Sync", "later, namespace: hoarder", &inline("later")));
    host.until_sync("-n hoarder later", "Pending WaitingForWriteBudget");
    host.run("moorage tenant update hoarder --max-write-mib-per-minute 100");
    host.until_sync("-n hoarder later", "Ready Ready: ");
    host.run(&format!("{admin} create configmap small && kubectl delete tenant hoarder"));
}

#[test]
fn a_tenants_api_server_and_tokens_can_be_anything() {
    let host = appliance();
    let admin = onboard(host, "babble", "--allowed-networks 127.0.0.9/32");
    let answers = [
        ("long", 9441, format!("\"{}\"", "x".repeat(17 << 20)), "good", "is over the limit of 16 MiB"),
        ("dense", 9442, many_maps(150_000), "good", "is over the limit of 48 MiB of parsed size"),
        ("deep", 9443, "[".repeat(100_000), "good", "nesting is over the limit of 120 levels"),
        ("token", 9444, String::new(), "sésame", "a character that is not ASCII"),
    ];
    for (name, port, body, token, expected) in answers {
        let listener = host.listen(&format!("127.0.0.9:{port}"));
        let authority = http::serve_tls(listener, "127.0.0.9", move |_| body.clone().into_bytes().into());
        let server = json!({
            "server": format!("https://127.0.0.9:{port}"),
            "certificate-authority-data": BASE64_STANDARD.encode(authority),
        });
        let kubeconfig = json!({
            "clusters": [{"name": "a", "cluster": server}],
            "users": [{"name": "a", "user": {"token": token}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        });
        host.run(&format!("{admin} create secret generic {name} --from-literal 'kubeconfig={kubeconfig}'"));
        host.run(&applying(
            &admin,
            &object("Cluster", name, &format!("abandon: true, secretRef: {{name: {name}}}")),
        ));
        host.until(
            &format!("{admin} get clusters.moorage.dev {name} -o jsonpath={{.status.message}}"),
            expected,
        );
        host.run(&format!("{admin} delete clusters.moorage.dev {name}"));
    }
    let signing_in = "curl -s --cacert /var/lib/moorage/pki/ca.crt -w '%{http_code}' https://127.0.0.1:8443/console/session \
                      -H 'Origin: https://127.0.0.1:8443' --json '{\"token\": \"sésame\"}'";
    assert_contains(&host.run(signing_in), &["This token is not valid", "401"]);
    host.run("kubectl delete tenant babble");
}
