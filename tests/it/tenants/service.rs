//! Tests running tenants as a service from another machine: the appliance owner's commands, usage and
//! availability, and what a tenant does for itself.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{applying, object, onboard, sign_in};
use crate::harness::{
    APPLIANCE_ADDRESS, Chart, Host, REMOTE_ADDRESS, appliance, assert_contains, dedicated_appliance, http,
};

/// Starts an appliance, and a machine without one on which the appliance owner is logged in.
fn appliance_and_laptop() -> (Host, Host) {
    let host = Host::new("provider");
    let laptop = Host::new("provider-laptop");
    host.connect(APPLIANCE_ADDRESS, &laptop, REMOTE_ADDRESS);
    host.up(&format!("--no-node --external-address {APPLIANCE_ADDRESS} --listen 0.0.0.0:8443"));
    host.run(
        "kubectl create serviceaccount owner
         kubectl create clusterrolebinding owner --clusterrole cluster-admin --serviceaccount default:owner",
    );
    laptop.write("owner.token", &host.run("kubectl create token owner"));
    laptop.write("ca.crt", &host.run("cat /var/lib/moorage/pki/ca.crt"));
    laptop.run(&format!(
        "moorage login --server https://{APPLIANCE_ADDRESS}:8443 --ca-file ca.crt --token-file owner.token"
    ));
    (host, laptop)
}

/// Returns the command that prints the token from [`onboard`].
fn token_of(tenant: &str) -> String {
    format!(
        "kubectl --kubeconfig {tenant}.kubeconfig config view --raw -o 'jsonpath={{.users[0].user.token}}'"
    )
}

#[test]
fn a_provider_onboards_bills_and_offboards_from_a_laptop() {
    let (host, laptop) = &appliance_and_laptop();
    Chart::new(host, "db", "1.0.0").with_deployment().offer("presets: {small: {}, large: {}}");
    laptop.run("moorage tenant create acme --dry-run && ! moorage tenant show acme");
    assert_contains(&laptop.fails("moorage tenant create default --dry-run"), &["the appliance's own"]);
    onboard(laptop, "acme", "--local-offerings db --label ring=canary --label plan=gold");
    onboard(laptop, "rival", "--local-offerings db");

    let stored = "kubectl get tenant acme -o 'jsonpath={.metadata.labels} {.spec}'";
    let before = host.run(stored);
    let previews = laptop.run(
        "moorage tenant update acme --remove-label plan --max-addons 3 --dry-run
         moorage tenant kubeconfig acme --dry-run 2>&1
         moorage tenant revoke acme --all --dry-run",
    );
    assert_contains(&previews, &["quota.addons: (not set) -> 3", "Would issue", "Would revoke every"]);
    laptop.fails("moorage tenant update acme --label not/a/key=x --dry-run");
    assert_eq!(host.run(stored), before);
    laptop.run("moorage tenant update acme --remove-label plan --max-addons 3");
    assert_eq!(laptop.json("moorage tenant show acme")["metadata"]["labels"], json!({"ring": "canary"}));

    let addon = object("Addon", "db", "offering: db, preset: large, drift: {mode: Report}");
    for tenant in ["acme", "rival"] {
        host.run(&applying(&format!("kubectl -n {tenant}"), &addon));
    }
    let ann = sign_in(laptop, "acme");
    let own_usage = || laptop.json(&format!("{ann} tenant usage"));
    host.until_true("an available second", || own_usage()[0]["availability"] == 1.0);
    host.until_true("one for the rival", || {
        laptop.json("moorage tenant usage rival")[0]["availability"] == 1.0
    });
    // With no node, the pod never starts.
    host.run("kubectl -n acme scale deployment db --replicas 1");
    host.until_true("an unavailable second", || own_usage()[0]["unavailableHours"].as_f64() > Some(0.0));
    let usage = own_usage();
    let line = &usage[0]["offerings"][0];
    assert!(line["offering"] == "db" && line["preset"] == "large", "{usage}");
    assert!(line["availability"].as_f64() < Some(1.0) && !usage.to_string().contains("rival"), "{usage}");
    assert_contains(&laptop.run("moorage tenant usage --by-offering"), &["large", "rival", "100.0000%"]);
    assert_contains(&laptop.run("moorage tenant usage"), &["AVAILABILITY"]);
    assert_contains(&laptop.run("moorage tenant usage acme --by-offering -o csv"), &[r#","db","large","#]);
    assert_eq!(laptop.json("moorage tenant usage --month 2001-01"), json!([]));

    let quota = laptop.json(&format!("{ann} tenant quota"));
    assert_eq!(quota[0], json!({"resource": "addons", "limit": 3, "used": 1}));
    let own = laptop.run(&format!("{ann} tenant list && {ann} tenant show && {ann} tenant quota"));
    assert!(own.contains("ring=canary") && !own.contains("rival"), "{own}");
    for refused in [
        "usage rival",
        "quota rival",
        "show rival",
        "update acme --label ring=last",
        "kubeconfig acme",
        "offboard acme --yes",
        "create third",
    ] {
        let said = laptop.fails(&format!("{ann} tenant {refused}"));
        assert!(said.contains("may not") || said.contains("forbidden"), "{said}");
    }

    let scrape = format!("curl -sf --cacert ca.crt https://{APPLIANCE_ADDRESS}:8443/metrics");
    assert_contains(
        // The tenants' series are left out of a scrape if the API server is slow to review the token.
        &laptop.until(&format!("{scrape} -H \"Authorization: Bearer $(cat owner.token)\""), "rival"),
        &[
            r#"moorage_tenant_addons{tenant="acme",offering="db",preset="large",state="unavailable"} 1"#,
            r#"moorage_tenant_availability_ratio{tenant="acme"} 0."#,
            r#"moorage_tenant_availability_ratio{tenant="rival"} 1"#,
            r#"moorage_tenant_deployments_total{tenant="rival",offering="db",result="succeeded"} 1"#,
        ],
    );
    let anns_token = format!("-H \"Authorization: Bearer $({})\"", token_of("acme"));
    for header in ["", &anns_token] {
        let metrics = laptop.run(&format!("{scrape} {header}"));
        assert!(metrics.contains("moorage_objects") && !metrics.contains("rival"), "{metrics}");
    }
    host.run("kubectl -n acme scale deployment db --replicas 0");
    host.until(
        "curl -sf --cacert /var/lib/moorage/pki/ca.crt https://127.0.0.1:8443/metrics",
        r#"{tenant="acme",offering="db",preset="large",state="available"} 1"#,
    );

    let objects = host.object_uids("acme", "deployments");
    laptop.run(
        "moorage tenant offboard acme --yes && test -f acme-handover/kits/acme/addon-db/local/upgrade.sh",
    );
    assert_contains(&laptop.run("cat acme-handover/usage-by-offering.csv"), &[r#""db","large""#]);
    assert_eq!(host.object_uids("acme", "deployments"), objects);

    // The next customer with this name sees none of the last one's usage, which the owner still bills.
    onboard(laptop, "acme", "--adopt-namespace");
    assert_eq!(laptop.json(&format!("{} tenant usage", sign_in(laptop, "acme"))), json!([]));
    assert_eq!(laptop.json("moorage tenant usage acme")[0]["offerings"][0]["offering"], "db");

    let delete_rival = |token: &str, query: &str| {
        laptop.run(&format!(
            "curl -s -o /dev/null -w '%{{http_code}}' --cacert ca.crt -X DELETE -H \"Authorization: Bearer $({token})\" \
             https://{APPLIANCE_ADDRESS}:8443/api/v1/tenants/rival{query}"
        ))
    };
    let objects = host.object_uids("rival", "deployments");
    assert_eq!(delete_rival(&token_of("rival"), ""), "403");
    assert_eq!(delete_rival("cat owner.token", "?dryRun=true"), "200");
    assert_eq!(host.run("kubectl get tenant rival -o 'jsonpath={.metadata.deletionTimestamp}'"), "");
    assert_eq!(delete_rival("cat owner.token", ""), "200");
    host.run("kubectl wait --for delete tenant/rival --timeout 2m");
    assert_eq!(host.object_uids("rival", "deployments"), objects);
}

#[test]
fn a_renewal_keeps_the_role_and_lifetime_and_ends_with_the_credential() {
    let host = appliance();
    host.run(
        "moorage tenant create renewer
         moorage tenant kubeconfig renewer --role viewer --expires 1h --renewable >renewer.kubeconfig
         moorage tenant kubeconfig renewer >renewer-guest.kubeconfig",
    );
    let moorage = sign_in(host, "renewer");
    let credential = || host.json("kubectl get tenant renewer")["spec"]["credentials"][0].take();
    let login = || host.run("cat renewer-laptop/moorage/login.json");
    host.run(r#"kubectl patch tenant renewer --type json -p "[{op: replace, path: /spec/credentials/0/expires, value: '$(date -ud +5min +%FT%TZ)'}]""#);
    let before = (credential(), login());
    host.run(&format!("{moorage} tenant renew --dry-run"));
    assert_eq!((credential(), login()), before);

    host.run(&format!("{moorage} tenant renew --out renewed.kubeconfig && {moorage} addon list"));
    let renewed = credential();
    let expires: jiff::Timestamp = renewed["expires"].as_str().unwrap().parse().unwrap();
    assert!((55..=60).contains(&expires.duration_since(jiff::Timestamp::now()).as_mins()), "{renewed}");
    assert!(renewed["name"] == before.0["name"] && login() != before.1);
    let kubectl = "kubectl --kubeconfig renewed.kubeconfig";
    host.run(&format!("{kubectl} get addons && ! {kubectl} auth can-i create addons"));
    let guest = sign_in(host, "renewer-guest");
    assert_contains(&host.fails(&format!("{guest} tenant renew")), &["not renewable"]);

    host.run("moorage tenant update renewer --suspended");
    assert_contains(&host.fails(&format!("{moorage} tenant renew")), &["suspended"]);
    host.run("moorage tenant update renewer --suspended=false && moorage tenant show renewer");
    host.run(&format!("moorage tenant revoke renewer {}", renewed["name"]));
    host.fails(&format!("{moorage} tenant renew"));
    host.fails(&format!("{kubectl} get addons"));
    host.run("kubectl delete tenant renewer");
}

#[test]
fn a_tenants_receivers_get_its_own_events_despite_dead_ones_and_a_kill() {
    let host = &dedicated_appliance("notifying", "--no-node");
    let is_down = Arc::new(AtomicBool::new(false));
    let refuses = is_down.clone();
    let received = Arc::new(Mutex::new(Vec::<Value>::new()));
    let inbox = received.clone();
    http::serve(host.listen("127.0.0.61:8061"), move |request| {
        assert!(request.target == "/sesame" && request.header("x-moorage-signature").is_some());
        if refuses.load(Ordering::Relaxed) {
            return http::Reply { status: 503, ..Vec::new().into() };
        }
        inbox.lock().push(serde_json::from_slice(&request.body).unwrap());
        Vec::new().into()
    });
    // The first never responds, and the second is outside the tenants' `allowedNetworks`.
    let _silent = host.listen("127.0.0.61:8062");
    let forbidden = host.listen("127.0.0.62:8061");
    let admin = onboard(host, "listener", "--allowed-networks 127.0.0.61/32");
    let other = onboard(host, "deaf", "--allowed-networks 127.0.0.61/32");
    let moorage = sign_in(host, "listener");
    let set = |name: &str, address: &str| {
        format!("echo http://{address}/sesame | {moorage} tenant notify set {name} --url-file -")
    };
    host.write("listener.key", "key");
    host.run(&format!("{} --secret-file listener.key", set("ops", "127.0.0.61:8061")));
    assert_contains(&host.fails(&set("inside", "127.0.0.62:8061")), &["allowedNetworks"]);
    host.run(&format!("{} --dry-run", set("preview", "127.0.0.61:8062")));
    for number in 1..5 {
        host.run(&set(&format!("dead-{number}"), "127.0.0.61:8062"));
    }
    assert_contains(&host.fails(&set("sixth", "127.0.0.61:8062")), &["only 5 receivers"]);
    assert_contains(&host.fails(&format!("{moorage} -n deaf tenant notify list")), &["may not"]);
    // Writing the Secret directly avoids the command's check of the address, but not the sender's.
    host.run(&format!(
        "{other} create secret generic moorage-notifications --from-literal 'inside=url: http://127.0.0.62:8061/sesame' \
         --from-literal 'dead=url: http://127.0.0.61:8062/sesame' --from-literal 'typo=sesame'"
    ));
    host.until("moorage problems -n deaf", "typo");

    let sync = |name| object("Sync", name, &super::inline(name));
    host.run(&applying(&other, &sync("theirs")));
    host.until_sync("theirs -n deaf", "Ready Ready");
    host.run(&applying(&admin, &sync("ours")));
    host.until_true("the tenant's event", || {
        received.lock().iter().any(|event| event["data"]["phase"] == "Ready")
    });
    let problems = host.until("moorage problems -n deaf -o json", "allowedNetworks");

    is_down.store(true, Ordering::Relaxed);
    host.run(&applying(&admin, &sync("queued")));
    host.until_sync("queued -n listener", "Ready Ready");
    host.stop("KILL");
    is_down.store(false, Ordering::Relaxed);
    host.up("--no-node");
    let is_queued = |event: &Value| event["subject"] == "sync/listener/queued";
    host.until_true("the event from before the kill", || received.lock().iter().any(is_queued));
    assert!(received.lock().iter().all(|event| event["namespace"] == "listener"));
    forbidden.set_nonblocking(true).unwrap();
    assert!(forbidden.accept().is_err());

    let listed =
        host.run(&format!("{moorage} tenant notify remove dead-1 >&2 && {moorage} tenant notify list"));
    assert!(
        listed.contains("dead-2") && !listed.contains("dead-1") && !listed.contains("preview"),
        "{listed}"
    );
    assert!(!(problems + &listed).contains("sesame"));
    host.run("kubectl delete tenant listener deaf");
    host.fails("kubectl -n listener get secret moorage-notifications");
}
