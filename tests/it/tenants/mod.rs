//! Tests tenants' access, quotas and offboarding. `isolation` tests that a tenant cannot use the appliance's
//! rights, `limits` tests its budget, and `network` tests its egress policy. `service` tests its usage,
//! availability, renewals and notifications from another machine.

mod isolation;
mod limits;
mod network;
mod service;

use base64::prelude::*;
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair},
};
use serde_json::{Value, json};

use crate::harness::{Chart, Host, appliance, assert_contains, crd, deployment, http, remote};

/// Creates a tenant. Returns a kubectl command with the credentials of one of its admins.
fn onboard(host: &Host, name: &str, flags: &str) -> String {
    host.run(&format!(
        "moorage tenant create {name} {flags} && moorage tenant kubeconfig {name} >{name}.kubeconfig"
    ));
    format!("kubectl --kubeconfig {name}.kubeconfig")
}

/// Signs in with the credentials from [`onboard`], and returns a moorage command that goes through the HTTP API.
fn sign_in(host: &Host, name: &str) -> String {
    let moorage = format!("XDG_CONFIG_HOME=$PWD/{name}-laptop moorage");
    host.run(&format!("{moorage} login {name}.kubeconfig"));
    moorage
}

fn object(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: moorage.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}"
    )
}

fn applying(kubectl: &str, manifest: &str) -> String {
    format!("{kubectl} apply -f - <<'END'\n---\n{manifest}\nEND")
}

fn inline(name: &str) -> String {
    format!(
        "source: {{inline: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{colour: red}}}}]}}"
    )
}

#[test]
fn members_have_fixed_rights_and_quotas_until_their_credentials_end() {
    let host = appliance();
    let admin = onboard(host, "acme", "--max-addons 1 --max-syncs 0 --max-clusters 0");
    host.run("moorage tenant kubeconfig acme --role viewer --for ann >acme-viewer.kubeconfig");
    let viewer = "kubectl --kubeconfig acme-viewer.kubeconfig";
    for (action, expected) in [
        ("create addons", "yes no"),
        ("list installations", "yes yes"),
        ("list offerings", "yes yes"),
        ("get secrets", "yes no"),
        ("create installations", "no no"),
        ("update addons --subresource status", "no no"),
        ("get secrets -n default", "no no"),
        ("get clusters.moorage.dev -n default", "no no"),
        ("create rolebindings", "no no"),
        ("create serviceaccounts --subresource token", "no no"),
        ("delete resourcequotas", "no no"),
        ("patch namespace/acme", "no no"),
        ("patch tenant/acme", "no no"),
    ] {
        let ask = format!("echo $({admin} auth can-i {action}) $({viewer} auth can-i {action})");
        assert_eq!(host.run(&ask), expected, "{action}");
    }

    // `remote` is enrolled in `default` only.
    host.run(&applying(&admin, &object("Addon", "one", "offering: hello, clusters: {names: [remote]}")));
    host.until_addon("one -n acme", "there is no cluster `remote`");
    let two = object("Addon", "two", "offering: hello, clusters: {names: [remote]}");
    for extra in
        [two.clone(), object("Sync", "one", &inline("a")), object("Cluster", "one", "secretRef: {name: a}")]
    {
        assert_contains(&host.fails(&applying(&admin, &extra)), &["exceeded quota"]);
    }
    host.run("moorage tenant update acme --max-addons 2");
    host.run(&applying(&admin, &two));
    host.until("moorage tenant list", "2/2");
    host.run("kubectl -n acme delete rolebinding moorage:admin");
    host.until(&format!("{admin} get addons"), "two");

    assert_contains(&host.run("moorage tenant show acme | tee acme.shown"), &["2 Addons, 0 Syncs", "viewer"]);
    let credential = host.run("grep -o 'ann-[0-9a-f]*' acme.shown");
    host.run(&format!("{viewer} get addons && moorage tenant revoke acme {credential}"));
    host.fails(&format!("{viewer} get addons"));
    // Shorten the expiry only after the credentials have worked, because that first step may be slow.
    host.run("moorage tenant kubeconfig acme --expires 1h >acme-brief.kubeconfig && kubectl --kubeconfig acme-brief.kubeconfig get addons");
    let expires = host.run("kubectl get tenant acme -o 'jsonpath={.spec.credentials[1].expires}'");
    let left = expires.parse::<jiff::Timestamp>().unwrap().duration_since(jiff::Timestamp::now());
    assert!((50..=60).contains(&left.as_mins()), "{expires}");
    host.run(r#"kubectl patch tenant acme --type json -p "[{op: replace, path: /spec/credentials/1/expires, value: '$(date -ud +3sec +%FT%TZ)'}]""#);
    host.until("! kubectl --kubeconfig acme-brief.kubeconfig get addons", "");
    host.run(&format!(
        "{admin} get addons && moorage tenant update acme --suspended --offerings hello && ! {admin} get addons"
    ));
    for (flag, expected) in [("--offerings", json!([])), ("--any-offering", Value::Null)] {
        host.run(&format!("moorage tenant update acme {flag}"));
        assert_eq!(host.json("moorage tenant show acme")["spec"]["offerings"], expected);
    }
    host.run(r#"kubectl patch tenant acme --type merge -p 'spec: {localOfferings: [helo]}'"#);
    host.until("moorage problems --kind tenant", "there is no offering `helo`");

    for (arguments, expected) in [
        ("default", "the appliance's own"),
        ("kube-system --adopt-namespace", "the appliance's own"),
        ("acme", "exists already"),
        ("slip --offerings helo", "did you mean `hello`?"),
    ] {
        assert_contains(&host.fails(&format!("moorage tenant create {arguments}")), &[expected]);
    }
    host.run("kubectl delete tenant acme");
}

#[test]
fn offboarding_leaves_everything_running_and_nothing_of_moorages() {
    let host = appliance();
    let remote = remote();
    Chart::new(host, "parting", "1.0.0").with_deployment().offer("");
    let admin = onboard(host, "parting", "--offerings parting --description '=1+1'");
    host.write("parting.yaml", &deployment("synced"));
    let moorage = sign_in(host, "parting");
    host.run(&format!(
        "{moorage} cluster add quay --kubeconfig remote.kubeconfig --wait
         {moorage} addon install parting --cluster quay --set replicas=1 --wait
         {moorage} sync create synced --inline parting.yaml --cluster quay --target-namespace parting --wait"
    ));
    assert_contains(
        &host.fails("moorage -n parting addon install hello --cluster quay --wait"),
        &["may not install hello"],
    );
    host.run(&format!(
        r#"{admin} patch addon parting --type merge -p '{{"spec": {{"deletionPolicy": "Uninstall"}}}}'"#
    ));
    let before = remote.object_uids("parting", "all,configmaps");
    let plan = host.run("moorage tenant offboard parting --dry-run 2>&1");
    assert_contains(&plan, &["release Addon parting on quay", "Nothing was changed"]);

    host.run(&applying(&admin, &object("Cluster", "sunk", "secretRef: {name: lost}")));
    host.until("moorage -n parting cluster list | grep sunk", "Failed");
    let stale = plan.rsplit(' ').next().unwrap();
    assert_contains(
        &host.fails(&format!("moorage tenant offboard parting --yes --abandon --plan {stale}")),
        &["out of date"],
    );
    assert_contains(
        &host.fails("moorage tenant offboard parting --yes"),
        &["sunk cannot be reached", "--abandon"],
    );
    let said = host.run("moorage tenant offboard parting --yes --abandon 2>&1 | tee parting.said");
    assert_contains(&said, &["Offboarded parting", "Give parting-handover to the tenant"]);
    assert_eq!(remote.object_uids("parting", "all,configmaps"), before);
    remote.assert_no_ownership_labels("parting");
    remote.until("! kubectl -n kube-system get serviceaccounts,clusterrolebindings | grep moorage-quay-", "");
    host.fails(&format!("{admin} get configmaps"));
    assert_eq!(host.run("kubectl -n parting get addons,syncs,clusters,secrets,rolebindings -o name"), "");
    assert_contains(
        &host.run("cat parting-handover/README.md"),
        &["addon-parting/quay", "sync-synced/quay", "sunk could not be reached"],
    );
    host.run("KUBECONFIG=$PWD/remote.kubeconfig parting-handover/kits/parting/addon-parting/quay/upgrade.sh");

    let usage = host.json("moorage tenant usage parting");
    assert!(usage[0]["addonHours"].as_f64() > Some(0.0) && usage[0]["clusters"] == 2, "{usage}");
    assert_contains(
        &host.run("moorage tenant usage -o csv"),
        &["tenant,description,month,", r#""parting","'=1+1","#],
    );
    assert_contains(
        &host.run("moorage tenant usage parting | tee parting.usage"),
        &["ADD-ON HOURS", "parting"],
    );
    assert_eq!(host.json("moorage tenant usage parting"), usage);
    assert_contains(&host.fails("moorage tenant create parting"), &["--adopt-namespace"]);
}

#[test]
fn a_grant_is_explicit_and_deleting_the_tenant_keeps_its_resources() {
    let host = appliance();
    Chart::new(host, "granted", "1.0.0").offer(
        "precious: [{group: granted.example.com}, {kind: RoleBinding}],
                kinds: [{group: granted.example.com, waiting: ^Dependency, working: ^Updating}]",
    );
    assert_contains(
        &host.fails("moorage tenant create grantee --grants granted"),
        &["--accept-shared-identity"],
    );
    assert_contains(
        &host.fails(&applying("kubectl", &object("Tenant", "grantee", "grants: [granted]"))),
        &["acceptSharedIdentity"],
    );
    let admin = onboard(host, "grantee", "--grants granted --accept-shared-identity");
    let free = "spec: {x-kubernetes-preserve-unknown-fields: true}, status: {x-kubernetes-preserve-unknown-fields: true}";
    host.apply(&crd("granted", &["v1"], free));
    host.until(&format!("{admin} auth can-i create things.granted.example.com"), "yes");
    host.fails(&format!("{admin} auth can-i create rolebindings"));

    let things =
        "source: {inline: [{apiVersion: granted.example.com/v1, kind: Thing, metadata: {name: database}}]}";
    host.run(&applying(
        &admin,
        &object("Sync", "cloud", &format!("{things}, deletionPolicy: Uninstall, allowDeleting: [Thing]")),
    ));
    host.until_sync("cloud -n grantee", "Ready Ready");

    // The tenant must not see an object in another namespace that waits for one of the tenant's objects.
    host.run("kubectl create namespace onlooker");
    for (namespace, name, reason) in
        [("grantee", "broken", "Refused"), ("onlooker", "user", "DependencyNotReady")]
    {
        host.apply(&format!(
            "{{apiVersion: granted.example.com/v1, kind: Thing, metadata: {{name: {name}, namespace: {namespace}}},
              spec: {{thingRef: {{name: broken, namespace: grantee}}}},
              status: {{conditions: [{{type: Ready, status: 'False', reason: {reason}, message: why}}]}}}}"
        ));
    }
    host.until("moorage problems -n onlooker", "onlooker/user");
    let moorage = sign_in(host, "grantee");
    for view in ["problems", "problems --timeline"] {
        let seen = host.until(&format!("{moorage} {view} -o json"), "broken");
        let homes: Vec<_> = seen.lines().filter(|line| line.contains(r#""home":"#)).collect();
        assert!(!homes.is_empty() && homes.iter().all(|line| line.contains(r#""grantee""#)), "{seen}");
    }
    host.run(&format!("{moorage} sync history cloud"));
    assert_contains(&host.fails(&format!("{moorage} -n onlooker sync history cloud")), &["forbidden"]);

    let before = host.object_uids("grantee", "things.granted.example.com");
    host.run("kubectl delete tenant grantee --cascade=foreground");
    assert_eq!(host.object_uids("grantee", "things.granted.example.com"), before);
    assert_eq!(host.run("kubectl -n grantee get syncs,clusters,roles -o name"), "");
    host.fails(&format!("{admin} get offerings"));

    // A later tenant with the same name inherits nothing unless it is granted.
    host.run("kubectl delete namespace grantee onlooker");
    assert_contains(&host.fails("moorage tenant create grantee"), &["revision records", "--adopt-namespace"]);
    host.run("kubectl -n moorage-system delete secrets -l moorage.dev/namespace=grantee");
    onboard(host, "grantee", "");
    let opened = |moorage: &str| {
        let turns = host.json(&format!("{moorage} problems -n grantee --kind thing --timeline"));
        turns.as_array().unwrap().iter().filter(|turn| turn["change"] == "Opened").count()
    };
    assert_eq!((opened("moorage"), opened(&sign_in(host, "grantee"))), (1, 0));
}

/// Serves an identity provider on loopback, and returns a token from it with these claims.
fn identity_provider(host: &Host, issuer: &'static str, claims: Value) -> String {
    let random = SystemRandom::new();
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let key = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
    let key = EcdsaKeyPair::from_pkcs8(&ES256, key.as_ref(), &random).unwrap();
    let (x, y) = key.public_key().as_ref()[1..].split_at(32);
    let keys = json!([{"kty": "EC", "crv": "P-256", "alg": "ES256", "x": encode(x), "y": encode(y)}]);
    let answer = json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys"), "keys": keys}).to_string();
    let listener = host.listen(issuer.trim_start_matches("https://"));
    host.write(
        "issuer.crt",
        &http::serve_tls(listener, "127.0.0.1", move |_| answer.clone().into_bytes().into()),
    );
    let signed = [json!({"alg": "ES256"}), claims].map(|part| encode(part.to_string().as_bytes())).join(".");
    format!("{signed}.{}", encode(key.sign(&random, signed.as_bytes()).unwrap().as_ref()))
}

#[test]
fn a_flood_starves_no_other_tenant_whose_members_come_from_oidc() {
    let host = &Host::new("tenants");
    let issuer = "https://127.0.0.1:5083";
    let expiry = jiff::Timestamp::now().as_second() + 3600;
    let claims = json!({"iss": issuer, "aud": "moorage", "exp": expiry, "email": "ann@example.com", "groups": ["ops", "system:masters"]});
    let token = identity_provider(host, issuer, claims);
    host.write(
        "config.toml",
        &format!("[oidc]\nissuer = '{issuer}'\nclientId = 'moorage'\ncaFile = 'issuer.crt'"),
    );
    host.up("--no-node --config config.toml");

    // With no node, the hook never ends.
    let hook = "{apiVersion: batch/v1, kind: Job, metadata: {name: {{ .Release.Name }}, annotations: {helm.sh/hook: pre-install}},
        spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}";
    Chart::new(host, "endless", "1.0.0").with("templates/hook.yaml", hook).offer("");
    Chart::new(host, "quick", "1.0.0").offer("");
    let flooder = onboard(host, "flooder", "--local-offerings endless");
    host.run("moorage tenant create neighbour --local-offerings quick --admin group:oidc:ops");
    let flood: Vec<_> = (0..30).map(|n| object("Addon", &format!("a{n}"), "offering: endless")).collect();
    host.run(&applying(&flooder, &flood.join("\n---\n")));
    let hooks = "echo \"<$(kubectl -n flooder get jobs -o name | wc -l)>\"";
    host.until(hooks, "<30>");

    let ann = format!("kubectl --kubeconfig flooder.kubeconfig --token {token} -n neighbour");
    host.until(&format!("{ann} auth whoami"), "oidc:ann@example.com");
    host.fails(&format!("{ann} -n flooder get addons"));
    host.run(&applying(&ann, &object("Addon", "quick", "offering: quick")));
    host.until_ready("quick -n neighbour");
}
