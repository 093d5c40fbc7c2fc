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
    host.run("moorage tenant kubeconfig acme --expires 8s >acme-brief.kubeconfig && kubectl --kubeconfig acme-brief.kubeconfig get addons");
    host.until("! kubectl --kubeconfig acme-brief.kubeconfig get addons", "");
    host.run(&format!(
        "{admin} get addons && moorage tenant update acme --suspended && ! {admin} get addons"
    ));

    for (arguments, expected) in [
        ("default", "the appliance's own"),
        ("kube-system --adopt-namespace", "the appliance's own"),
        ("acme", "exists already"),
        ("slip --offerings helo", "did you mean `hello`?"),
    ] {
        assert_says(&host.fails(&format!("moorage tenant create {arguments}")), &[expected]);
    }
}

#[test]
fn on_the_appliance_a_tenant_acts_with_its_own_rights() {
    let host = appliance();
    Chart::new(host, "marked", "1.0.0").offer("parameters: [settings.colour]");
    let admin = onboard(host, "walled", "--local-offerings marked");
    let apply = |kind, name, spec: &str| host.run(&applying(&admin, &object(kind, name, spec)));
    let elsewhere =
        "source: {inline: [{apiVersion: v1, kind: ConfigMap, metadata: {name: walled, namespace: default}}]}";
    let cluster_wide = "source: {inline: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: walled}}]}";
    let check = "before: [{name: look, resources: {apiVersion: v1, kind: Secret, namespace: default}, expect: 'true'}]";
    host.run("kubectl create secret generic walled --from-literal username=a --from-literal password=b");
    let others_login =
        "source: {git: {url: 'https://192.0.2.1/a', secretRef: {name: walled, namespace: default}}}";
    let cases = [
        ("Sync", "own", inline("own"), "Ready"),
        ("Sync", "elsewhere", elsewhere.into(), "moorage:tenant:walled"),
        ("Sync", "wide", cluster_wide.into(), "moorage:tenant:walled"),
        ("Sync", "checked", format!("{}, {check}", inline("checked")), "moorage:tenant:walled"),
        ("Sync", "login", others_login.into(), "Secret walled/walled is missing"),
        (
            "Sync",
            "mirror",
            "source: {objects: [{apiVersion: v1, kind: Endpoints, name: a}]}".into(),
            "moorage:tenant:walled",
        ),
        ("Addon", "plain", "offering: marked, values: {settings: {colour: red}}".into(), "Ready"),
        ("Addon", "custom", "offering: marked, values: {other: 1}".into(), "and not other"),
        ("Addon", "astray", "offering: marked, targetNamespace: default".into(), "only its own namespace"),
        ("Addon", "unmarked", "offering: hello".into(), "may not install hello on `local`"),
    ];
    cases.iter().for_each(|(kind, name, spec, _)| drop(apply(kind, name, spec)));
    for (kind, name, _, expected) in &cases {
        let wait = if *kind == "Sync" { Host::until_sync } else { Host::until_addon };
        wait(host, &format!("{name} -n walled"), expected);
    }
    host.run("! kubectl get configmap walled && ! kubectl get clusterrole walled");
    assert_says(&host.fails("moorage -n walled sync diff elsewhere"), &["moorage:tenant:walled"]);
    host.run(&format!("{admin} delete configmap own plain"));
    host.until(&format!("{admin} get configmap own plain"), "");
    host.run("moorage -n walled addon release plain && moorage -n walled sync uninstall own --wait && ! kubectl -n walled get configmap own");

    let pod = |name: &str, security: &str| {
        let container = format!("{{name: a, image: 'localhost/busybox:bundled', {security}}}");
        let spec = format!("{{terminationGracePeriodSeconds: 1, containers: [{container}]}}");
        applying(&admin, &format!("{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {spec}}}"))
    };
    let restricted = "command: [sleep, '600'], securityContext: {runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false,
        capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}";
    assert_says(&host.fails(&pod("first", restricted)), &["exceeded quota"]);
    host.run("moorage tenant update walled --max-pods 1");
    assert_says(&host.fails(&pod("root", "")), &["violates PodSecurity"]);
    host.run(&pod("first", restricted));
    host.until(&format!("{admin} get pod first"), "Running");
    for (spec, expected) in
        [("type: NodePort", "exceeded quota"), ("externalIPs: [192.0.2.77]", "externalIPs")]
    {
        let service = format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: a}}, spec: {{ports: [{{port: 80}}], {spec}}}}}"
        );
        assert_says(&host.fails(&applying(&admin, &service)), &[expected]);
    }
}

#[test]
fn a_tenants_urls_reach_loopback_and_files_only_as_the_owner_allows() {
    let host = appliance();
    let admin = onboard(host, "gated", "--allowed-networks 127.0.0.2/32");
    let (manifest, repository) = (config_map("fetched", "red"), Repository::new(host, "gated"));
    let digest = hex::encode(ring::digest::digest(&ring::digest::SHA256, manifest.as_bytes()));
    repository
        .commit(&[("git/a.yaml", &config_map("git", "red")), ("file/a.yaml", &config_map("file", "red"))]);
    host.write("gated.crt", &repository.serve_https(5081));
    let (visit, visits) = std::sync::mpsc::channel();
    http::serve(host.listen("127.0.0.1:5082"), move |request| {
        visit.send(request.target).unwrap();
        manifest.clone().into_bytes()
    });
    http::serve(host.listen("127.0.0.2:5082"), |_| Reply::redirect("http://localhost:5082/a.yaml"));
    host.run(&format!("{admin} create secret generic git --from-literal username=me --from-literal password=hunter2 --from-file ca.crt=gated.crt"));

    let download =
        |server| format!("source: {{http: {{url: 'http://{server}:5082/a.yaml', digest: '{digest}'}}}}");
    let check = |name, server| {
        format!(
            "{}, before: [{{name: a, http: {{url: 'http://{server}:5082/'}}, expect: status == 200}}]",
            inline(name)
        )
    };
    let cases = [
        ("named", download("localhost"), "allowedNetworks"),
        ("redirected", download("127.0.0.2"), "403"),
        (
            "registry",
            "source: {oci: {url: 'oci://127.0.0.2:5082/a:b', plainHttp: true}}".into(),
            "cannot pull",
        ),
        (
            "git",
            "source: {git: {url: 'https://localhost:5081/.git', path: git, secretRef: {name: git}}}".into(),
            "allowedNetworks",
        ),
        ("file", format!("source: {{git: {{url: '{}', path: file}}}}", repository.url()), "allowedFolders"),
        ("check", check("check", "localhost"), "allowedNetworks"),
        ("led", check("led", "127.0.0.2"), "waiting for check"),
    ];
    cases.iter().for_each(|(name, spec, _)| drop(host.run(&applying(&admin, &object("Sync", name, spec)))));
    cases.iter().for_each(|(name, _, expected)| drop(host.until_sync(&format!("{name} -n gated"), expected)));
    host.run(&format!(
        "cp remote.kubeconfig proxied && kubectl --kubeconfig proxied config set-cluster moorage --proxy-url http://127.0.0.2:5082
         {admin} create secret generic proxied --from-file kubeconfig=proxied"
    ));
    host.run(&applying(&admin, &object("Cluster", "proxied", "secretRef: {name: proxied}")));
    host.until("moorage -n gated cluster list", "has a `proxy-url`");
    assert_eq!(visits.try_recv().ok(), None);

    host.run(&format!(
        "{admin} delete sync named registry
         moorage tenant update gated --allowed-networks 127.0.0.0/8,::1/128 --allowed-folders {}",
        repository.path
    ));
    for name in ["redirected", "git", "file", "check", "led"] {
        host.until_sync(&format!("{name} -n gated"), "Ready Ready");
    }
}

#[test]
fn offboarding_leaves_everything_running_and_nothing_of_moorages() {
    let (host, remote) = (appliance(), remote());
    Chart::new(host, "leaver", "1.0.0").with_deployment().offer("");
    let admin = onboard(host, "leaver", "--offerings leaver --description '=1+1'");
    host.write("leaver.yaml", &deployment("synced"));
    host.run(
        "export XDG_CONFIG_HOME=$PWD/leaver-laptop && moorage login leaver.kubeconfig
         moorage cluster add quay --kubeconfig remote.kubeconfig --wait
         moorage addon install leaver --cluster quay --set replicas=1 --wait
         moorage sync create synced --inline leaver.yaml --cluster quay --target-namespace leaver --wait",
    );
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
    Chart::new(host, "granted", "1.0.0")
        .offer("precious: [{group: granted.example.com}, {kind: RoleBinding}]");
    assert_says(&host.fails("moorage tenant create grantee --grants granted"), &["--accept-shared-identity"]);
    assert_says(
        &host.fails(&applying("kubectl", &object("Tenant", "grantee", "grants: [granted]"))),
        &["acceptSharedIdentity"],
    );
    let admin = onboard(host, "grantee", "--grants granted --accept-shared-identity");
    host.apply(&crd("granted", &["v1"], ""));
    host.until(&format!("{admin} auth can-i create things.granted.example.com"), "yes");
    host.fails(&format!("{admin} auth can-i create rolebindings"));

    let things =
        "source: {inline: [{apiVersion: granted.example.com/v1, kind: Thing, metadata: {name: database}}]}";
    host.run(&applying(
        &admin,
        &object("Sync", "cloud", &format!("{things}, deletionPolicy: Uninstall, allowDeleting: [Thing]")),
    ));
    host.until_sync("cloud -n grantee", "Ready Ready");
    let before = host.identities("grantee", "things.granted.example.com");
    host.run("kubectl delete tenant grantee --cascade foreground");
    assert_eq!(host.identities("grantee", "things.granted.example.com"), before);
    assert_eq!(host.run("kubectl -n grantee get syncs,clusters,roles -o name"), "");
    host.fails(&format!("{admin} get offerings"));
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
