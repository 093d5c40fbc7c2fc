//! Tenants: their access, each wall around them, and how they leave.

use base64::prelude::*;
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair},
};
use serde_json::{Value, json};

use crate::harness::{
    Chart, Host, Repository, appliance, assert_says, config_map, crd, deployment,
    http::{self, Reply},
    remote,
};

/// Returns a kubectl command with the credentials of one of its admins.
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

#[track_caller]
fn until_says(host: &Host, tenant: &str, (kind, name): (&str, &str), expected: &str) {
    let status = "{.status.phase} {.status.reason}: {.status.message} {.status.nextStep}";
    host.until(
        &format!("kubectl -n {tenant} get {kind}.moorage.dev {name} -o 'jsonpath={status}'"),
        expected,
    );
}

/// Makes each object, which is a kind, a name and a spec, and waits for its status to say the rest.
#[track_caller]
fn expect_each(host: &Host, tenant: &str, cases: &[(&str, &str, String, &str)]) {
    let objects: Vec<_> = cases.iter().map(|(kind, name, spec, _)| object(kind, name, spec)).collect();
    host.run(&applying(&format!("kubectl --kubeconfig {tenant}.kubeconfig"), &objects.join("\n---\n")));
    for (kind, name, _, expected) in cases {
        until_says(host, tenant, (kind, name), expected);
    }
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
    for extra in [
        object("Addon", "two", "offering: hello"),
        object("Sync", "one", &inline("a")),
        object("Cluster", "one", "secretRef: {name: a}"),
    ] {
        assert_says(&host.fails(&applying(&admin, &extra)), &["exceeded quota"]);
    }
    host.run("moorage tenant update acme --max-addons 2");
    host.run(&applying(&admin, &object("Addon", "two", "offering: hello")));
    host.until("moorage tenant list", "2/2");
    host.run("kubectl -n acme delete rolebinding moorage:admin");
    host.until(&format!("{admin} get addons"), "two");

    let credential = host.run("moorage tenant show acme | grep -o 'ann-[0-9a-f]*'");
    host.run(&format!("{viewer} get addons && moorage tenant revoke acme {credential}"));
    host.fails(&format!("{viewer} get addons"));
    // It is shortened once it has been seen to work, which may take any time.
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
        assert_says(&host.fails(&format!("moorage tenant create {arguments}")), &[expected]);
    }
    host.run("kubectl delete tenant acme");
}

#[test]
fn on_the_appliance_a_tenant_acts_with_its_own_rights() {
    const FORBIDDEN: &str = "moorage:tenant:walled";
    let host = appliance();
    Chart::new(host, "marked", "1.0.0").offer(
        "parameters: [settings.colour], precious: [{kind: Secret}], actions: {
           tag: {description: a, resources: {apiVersion: v1, kind: ConfigMap, name: own}, patch: {metadata: {labels: {a: b}}}}}",
    );
    let stray = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "walled", "namespace": "default"}}"#;
    let recipe = "versions: [{version: 1.0.0, manifests: {inline: [{apiVersion: v1, kind: ConfigMap, metadata: {name: cooked}}]}}]";
    host.apply(&object("Offering", "cooked", &format!("{recipe}, generators: ['[{stray}]']")));
    let admin = onboard(host, "walled", "--local-offerings marked,cooked");
    let moorage = sign_in(host, "walled");
    host.run(
        "kubectl create secret generic walled --from-literal username=a --from-literal password=b
         kubectl -n kube-public create configmap own",
    );
    let cluster_wide = "source: {inline: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: walled}}]}";
    let others_login =
        "source: {git: {url: 'https://192.0.2.1/a', secretRef: {name: walled, namespace: default}}}";
    let checked = |name, check: &str| format!("{}, before: [{{name: a, {check}}}]", inline(name));
    let secrets = "{apiVersion: v1, kind: Secret, namespace: default}";
    let service = "service: {name: walled, namespace: default, port: 80}";
    let job = |namespace| {
        format!("job: {{image: 'localhost/busybox:bundled', command: ['true'], namespace: {namespace}}}")
    };
    let cases = [
        ("Sync", "own", inline("own"), "Ready Ready"),
        ("Sync", "elsewhere", format!("source: {{inline: [{stray}]}}"), FORBIDDEN),
        ("Sync", "wide", cluster_wide.into(), FORBIDDEN),
        ("Sync", "login", others_login.into(), "Secret walled/walled is missing"),
        (
            "Sync",
            "mirror",
            "source: {objects: [{apiVersion: v1, kind: Endpoints, name: a}]}".into(),
            FORBIDDEN,
        ),
        ("Sync", "look", checked("look", &format!("resources: {secrets}, expect: 'true'")), FORBIDDEN),
        ("Sync", "ask", checked("ask", &format!("http: {{{service}}}")), FORBIDDEN),
        (
            "Sync",
            "query",
            checked("query", &format!("prometheus: {{{service}, query: up}}, expect: 'true'")),
            FORBIDDEN,
        ),
        ("Sync", "run", checked("run", &job("default")), FORBIDDEN),
        ("Application", "member", format!("workloads: [{secrets}]"), FORBIDDEN),
        (
            "Application",
            "promoter",
            format!("syncs: [own], promote: {{name: a, {}}}", job("default")),
            FORBIDDEN,
        ),
        ("Addon", "plain", "offering: marked, values: {settings: {colour: red}}".into(), "Ready Ready"),
        ("Addon", "custom", "offering: marked, values: {other: 1}".into(), "and not other"),
        ("Addon", "astray", "offering: marked, targetNamespace: default".into(), "only its own namespace"),
        ("Addon", "unmarked", "offering: hello".into(), "may not install hello on `local`"),
        ("Addon", "cooked", "offering: cooked".into(), FORBIDDEN),
    ];
    expect_each(host, "walled", &cases);
    host.run("! kubectl get configmap walled && ! kubectl get clusterrole walled");
    assert_says(&host.fails(&format!("{moorage} sync diff elsewhere")), &[FORBIDDEN]);
    let refused = cases.iter().filter(|case| case.3 != "Ready Ready");
    let refused: Vec<_> = refused.map(|(kind, name, ..)| format!("{kind}.moorage.dev/{name}")).collect();
    host.run(&format!("{admin} delete {}", refused.join(" ")));
    let tagged = host.run(&format!("{moorage} addon run plain tag"));
    assert_says(&tagged, &["changed 1 object: ConfigMap walled/own"]);

    // Its rights are enough for all of an add-on's life.
    host.run(&format!("{admin} delete configmap own plain"));
    host.until(&format!("{admin} get configmap own plain"), "");
    let works = r#"{name: works, timeout: 1s, resources: {apiVersion: v1, kind: ConfigMap, name: plain}, expect: "items[0].data.colour == \"red\""}"#;
    host.run(&format!(
        "{admin} patch addon plain --type merge -p 'spec: {{values: {{settings: {{colour: blue}}}}, after: [{works}]}}'"
    ));
    host.until_addon("plain -n walled", "Failed RolledBack");
    assert_eq!(host.run(&format!("{admin} get configmap plain -o jsonpath={{.data.colour}}")), "red");
    host.run(&format!(
        "{moorage} addon rollback plain --wait
         {moorage} addon release plain
         {moorage} addon adopt plain --wait
         {moorage} addon uninstall plain --wait
         {moorage} sync uninstall own --wait"
    ));
    assert_eq!(host.run(&format!("{admin} get configmap own plain --ignore-not-found")), "");

    let pod = |name: &str, security: &str, rest: &str| {
        let container = format!("{{name: a, image: 'localhost/busybox:bundled', {security}}}");
        let spec = format!("{{terminationGracePeriodSeconds: 1, containers: [{container}], {rest}}}");
        applying(&admin, &format!("{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {spec}}}"))
    };
    let restricted = "command: [sleep, '600'], securityContext: {runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false,
        capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}";
    assert_says(&host.fails(&pod("first", restricted, "")), &["exceeded quota"]);
    expect_each(host, "walled", &[("Sync", "job", checked("job", &job("walled")), "exceeded quota")]);
    host.run("moorage tenant update walled --max-pods 2");
    assert_says(&host.fails(&pod("root", "", "")), &["violates PodSecurity"]);
    assert_says(
        &host.fails(&pod("pushy", restricted, "priorityClassName: system-node-critical")),
        &["system priority"],
    );
    host.run(&pod("first", restricted, ""));
    host.until(&format!("{admin} get pod first"), "Running");
    host.until_sync("job -n walled", "Ready Ready");
    for (spec, expected) in
        [("type: NodePort", "exceeded quota"), ("externalIPs: [192.0.2.1]", "externalIPs")]
    {
        let service = format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: a}}, spec: {{ports: [{{port: 5084}}], {spec}}}}}"
        );
        assert_says(&host.fails(&applying(&admin, &service)), &[expected]);
    }
    host.run("kubectl delete tenant walled && kubectl -n walled delete pod first --wait=false");
}

#[test]
fn a_tenants_urls_reach_loopback_and_files_only_as_the_owner_allows() {
    const REFUSED: &str = "allowedNetworks";
    let host = appliance();
    let admin = onboard(host, "gated", "--allowed-networks 127.0.0.2/32");
    let (manifest, repository) = (config_map("fetched", "red"), Repository::new(host, "gated"));
    let digest = hex::encode(ring::digest::digest(&ring::digest::SHA256, manifest.as_bytes()));
    repository
        .commit(&[("git/a.yaml", &config_map("git", "red")), ("file/a.yaml", &config_map("file", "red"))]);
    host.write("gated.crt", &repository.serve_https(5081));
    let (visit, visits) = std::sync::mpsc::channel();
    http::serve(host.listen("127.0.0.1:5082"), move |request| {
        let _ = visit.send(request.target);
        manifest.clone().into_bytes()
    });
    http::serve(host.listen("127.0.0.2:5082"), |_| Reply::redirect("http://localhost:5082/a.yaml"));
    host.run(&format!("{admin} create secret generic git --from-literal username=me --from-literal password=hunter2 --from-file ca.crt=gated.crt"));
    for (name, server) in [
        ("proxied", "server: 'https://127.0.0.2:5082', proxy-url: 'http://127.0.0.1:5082'"),
        ("inward", "server: 'https://localhost:5082'"),
    ] {
        let rest =
            "users: [{name: a, user: {token: a}}], contexts: [{name: a, context: {cluster: a, user: a}}]";
        host.write(
            &format!("gated-{name}"),
            &format!("{{clusters: [{{name: a, cluster: {{{server}}}}}], {rest}}}"),
        );
        host.run(&format!("{admin} create secret generic {name} --from-file kubeconfig=gated-{name}"));
    }

    let (named, led) = ("url: 'http://localhost:5082/a.yaml'", "url: 'http://127.0.0.2:5082/a.yaml'");
    let registry = "url: 'oci://127.0.0.2:5082/a:b', plainHttp: true";
    let download = |url| format!("source: {{http: {{{url}, digest: '{digest}'}}}}");
    let checked = |name, check: String| format!("{}, before: [{{name: a, {check}}}]", inline(name));
    let git = "source: {git: {url: 'https://localhost:5081/.git', path: git, secretRef: {name: git}}}";
    let promote = format!(
        "workloads: [{{apiVersion: v1, kind: Secret, name: git}}], promote: {{name: a, http: {{{named}, method: POST}}}}"
    );
    let cases = [
        ("Sync", "named", download(named), REFUSED),
        ("Sync", "redirected", download(led), "403"),
        ("Sync", "registry", format!("source: {{oci: {{{registry}}}}}"), "cannot pull"),
        ("Sync", "image", format!("source: {{image: {{{registry}, files: [a]}}}}"), "cannot pull"),
        ("Sync", "git", git.into(), REFUSED),
        (
            "Sync",
            "file",
            format!("source: {{git: {{url: '{}', path: file}}}}", repository.url()),
            "allowedFolders",
        ),
        ("Sync", "check", checked("check", format!("http: {{{named}}}")), REFUSED),
        ("Sync", "led", checked("led", format!("http: {{{led}}}")), "answered 403"),
        (
            "Sync",
            "query",
            checked("query", format!("prometheus: {{{led}, query: up}}, expect: 'true'")),
            "status 403",
        ),
        ("Application", "promoter", promote, REFUSED),
        ("Cluster", "proxied", "secretRef: {name: proxied}".into(), "has a `proxy-url`"),
        ("Cluster", "inward", "secretRef: {name: inward}".into(), REFUSED),
    ];
    expect_each(host, "gated", &cases);
    assert_eq!(visits.try_recv().ok(), None);

    host.run(&format!(
        "{admin} delete sync/named sync/registry sync/image sync/query clusters.moorage.dev/proxied clusters.moorage.dev/inward
         moorage tenant update gated --allowed-networks 127.0.0.0/8,::1/128 --allowed-folders {}",
        repository.path
    ));
    for name in ["redirected", "git", "file", "check", "led"] {
        host.until_sync(&format!("{name} -n gated"), "Ready Ready");
    }
    until_says(host, "gated", ("Application", "promoter"), "Ready Ready");
    host.run("kubectl delete tenant gated");
}

#[test]
fn offboarding_leaves_everything_running_and_nothing_of_moorages() {
    let (host, remote) = (appliance(), remote());
    Chart::new(host, "leaver", "1.0.0").with_deployment().offer("");
    let admin = onboard(host, "leaver", "--offerings leaver --description '=1+1'");
    host.write("leaver.yaml", &deployment("synced"));
    let moorage = sign_in(host, "leaver");
    host.run(&format!(
        "{moorage} cluster add quay --kubeconfig remote.kubeconfig --wait
         {moorage} addon install leaver --cluster quay --set replicas=1 --wait
         {moorage} sync create synced --inline leaver.yaml --cluster quay --target-namespace leaver --wait"
    ));
    assert_says(
        &host.fails("moorage -n leaver addon install hello --cluster quay --wait"),
        &["may not install hello"],
    );
    host.run(&format!(
        r#"{admin} patch addon leaver --type merge -p '{{"spec": {{"deletionPolicy": "Uninstall"}}}}'"#
    ));
    let before = remote.identities("leaver", "all,configmaps");
    assert_says(
        &host.run("moorage tenant offboard leaver --dry-run"),
        &["release Addon leaver on quay", "Nothing was changed"],
    );

    host.run("moorage tenant offboard leaver --yes");
    assert_eq!(remote.identities("leaver", "all,configmaps"), before);
    remote.assert_unmarked("leaver");
    remote.until("! kubectl -n kube-system get serviceaccounts,clusterrolebindings | grep moorage-quay-", "");
    host.fails(&format!("{admin} get configmaps"));
    assert_eq!(host.run("kubectl -n leaver get addons,syncs,clusters,secrets,rolebindings -o name"), "");
    assert_says(&host.run("cat leaver-handover/README.md"), &["addon-leaver/quay", "sync-synced/quay"]);
    host.run("KUBECONFIG=$PWD/remote.kubeconfig leaver-handover/kits/leaver/addon-leaver/quay/upgrade.sh");

    let usage = host.json("moorage tenant usage leaver");
    assert!(usage[0]["addonHours"].as_f64() > Some(0.0) && usage[0]["clusters"] == 1, "{usage}");
    assert_says(
        &host.run("moorage tenant usage -o csv"),
        &["tenant,description,month,", r#""leaver","'=1+1","#],
    );
    assert_eq!(host.json("moorage tenant usage leaver"), usage);
    assert_says(&host.fails("moorage tenant create leaver"), &["--adopt-namespace"]);
}

#[test]
fn a_grant_is_explicit_and_deleting_the_tenant_keeps_its_resources() {
    let host = appliance();
    Chart::new(host, "granted", "1.0.0").offer(
        "precious: [{group: granted.example.com}, {kind: RoleBinding}],
                kinds: [{group: granted.example.com, waiting: ^Dependency, working: ^Updating}]",
    );
    assert_says(&host.fails("moorage tenant create grantee --grants granted"), &["--accept-shared-identity"]);
    assert_says(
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

    // What waits for a tenant's object in another namespace is none of that tenant's business.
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
    assert_says(&host.fails(&format!("{moorage} -n onlooker sync history cloud")), &["forbidden"]);

    let before = host.identities("grantee", "things.granted.example.com");
    host.run("kubectl delete tenant grantee --cascade foreground");
    assert_eq!(host.identities("grantee", "things.granted.example.com"), before);
    assert_eq!(host.run("kubectl -n grantee get syncs,clusters,roles -o name"), "");
    host.fails(&format!("{admin} get offerings"));

    // Another team that comes to have the name inherits nothing unasked.
    host.run("kubectl delete namespace grantee onlooker");
    assert_says(&host.fails("moorage tenant create grantee"), &["revision records", "--adopt-namespace"]);
    host.run("kubectl -n moorage-system delete secrets -l moorage.dev/namespace=grantee");
    onboard(host, "grantee", "");
    let opened = |moorage: &str| {
        let turns = host.json(&format!("{moorage} problems -n grantee --kind thing --timeline"));
        turns.as_array().unwrap().iter().filter(|turn| turn["change"] == "Opened").count()
    };
    assert_eq!((opened("moorage"), opened(&sign_in(host, "grantee"))), (1, 0));
}

/// Serves an identity provider on loopback, and returns a token of its with these claims.
fn identity_provider(host: &Host, issuer: &'static str, claims: Value) -> String {
    let (random, encode) = (SystemRandom::new(), |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes));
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
    let (host, issuer) = (&Host::new("tenants"), "https://127.0.0.1:5083");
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
    host.until(hooks, "<4>");

    let ann = format!("kubectl --kubeconfig flooder.kubeconfig --token {token} -n neighbour");
    host.until(&format!("{ann} auth whoami"), "oidc:ann@example.com");
    host.fails(&format!("{ann} -n flooder get addons"));
    host.run(&applying(&ann, &object("Addon", "quick", "offering: quick")));
    host.until_ready("quick -n neighbour");
    assert_eq!(host.run(hooks), "<4>");
}
