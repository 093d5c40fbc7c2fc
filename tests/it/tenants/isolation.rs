//! Tests tenant isolation: a tenant cannot use the appliance's rights, files or network position.

use super::{applying, inline, object, onboard, sign_in};
use crate::harness::{
    Chart, Host, Repository, appliance, assert_contains, config_map,
    http::{self, Reply},
};

#[track_caller]
fn until_status_contains(host: &Host, tenant: &str, (kind, name): (&str, &str), expected: &str) {
    let status = "{.status.phase} {.status.reason}: {.status.message} {.status.nextStep}";
    host.until(
        &format!("kubectl -n {tenant} get {kind}.moorage.dev {name} -o 'jsonpath={status}'"),
        expected,
    );
}

/// Creates one object for each case, and waits for its status. A case is a kind, a name, a spec and the
/// expected status text.
#[track_caller]
fn expect_each(host: &Host, tenant: &str, cases: &[(&str, &str, String, &str)]) {
    let objects: Vec<_> = cases.iter().map(|(kind, name, spec, _)| object(kind, name, spec)).collect();
    host.run(&applying(&format!("kubectl --kubeconfig {tenant}.kubeconfig"), &objects.join("\n---\n")));
    for (kind, name, _, expected) in cases {
        until_status_contains(host, tenant, (kind, name), expected);
    }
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
        (
            "Addon",
            "custom",
            "offering: marked, valuesFrom: [{kind: ConfigMap, name: custom}]".into(),
            "and not other",
        ),
        ("Addon", "cooked", "offering: cooked".into(), FORBIDDEN),
    ];
    // The webhook does not read `valuesFrom`, so the controller has to refuse these values.
    host.run(&format!("{admin} create configmap custom --from-literal values.yaml='other: 1'"));
    expect_each(host, "walled", &cases);
    host.run("! kubectl get configmap walled && ! kubectl get clusterrole walled");
    assert_contains(&host.fails(&format!("{moorage} sync diff elsewhere")), &[FORBIDDEN]);
    let refused = cases.iter().filter(|case| case.3 != "Ready Ready");
    let refused: Vec<_> = refused.map(|(kind, name, ..)| format!("{kind}.moorage.dev/{name}")).collect();
    host.run(&format!("{admin} delete {}", refused.join(" ")));
    let tagged = host.run(&format!("{moorage} addon run plain tag"));
    assert_contains(&tagged, &["changed 1 object: ConfigMap walled/own"]);

    // The tenant's own rights are enough for an add-on's whole lifecycle.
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
    assert_contains(&host.fails(&pod("first", restricted, "")), &["exceeded quota"]);
    expect_each(host, "walled", &[("Sync", "job", checked("job", &job("walled")), "exceeded quota")]);
    host.run("moorage tenant update walled --max-pods 2");
    assert_contains(&host.fails(&pod("root", "", "")), &["violates PodSecurity"]);
    assert_contains(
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
        assert_contains(&host.fails(&applying(&admin, &service)), &[expected]);
    }
    host.run("kubectl delete tenant walled && kubectl -n walled delete pod first --wait=false");
}

#[test]
fn a_tenants_urls_reach_loopback_and_files_only_as_the_owner_allows() {
    const REFUSED: &str = "allowedNetworks";
    let host = appliance();
    let admin = onboard(host, "fenced", "--allowed-networks 127.0.0.2/32");
    let manifest = config_map("fetched", "red");
    let repository = Repository::new(host, "fenced");
    let digest = hex::encode(ring::digest::digest(&ring::digest::SHA256, manifest.as_bytes()));
    repository
        .commit(&[("git/a.yaml", &config_map("git", "red")), ("file/a.yaml", &config_map("file", "red"))]);
    host.write("fenced.crt", &repository.serve_https(5081));
    let (visit, visits) = std::sync::mpsc::channel();
    http::serve(host.listen("127.0.0.1:5082"), move |request| {
        let _ = visit.send(request.target);
        manifest.clone().into_bytes()
    });
    http::serve(host.listen("127.0.0.2:5082"), |_| Reply::redirect("http://localhost:5082/a.yaml"));
    host.run(&format!("{admin} create secret generic git --from-literal username=me --from-literal password=hunter2 --from-file ca.crt=fenced.crt"));
    for (name, server) in [
        ("proxied", "server: 'https://127.0.0.2:5082', proxy-url: 'http://127.0.0.1:5082'"),
        ("inward", "server: 'https://localhost:5082'"),
    ] {
        let rest =
            "users: [{name: a, user: {token: a}}], contexts: [{name: a, context: {cluster: a, user: a}}]";
        host.write(
            &format!("fenced-{name}"),
            &format!("{{clusters: [{{name: a, cluster: {{{server}}}}}], {rest}}}"),
        );
        host.run(&format!("{admin} create secret generic {name} --from-file kubeconfig=fenced-{name}"));
    }

    let named = "url: 'http://localhost:5082/a.yaml'";
    let led = "url: 'http://127.0.0.2:5082/a.yaml'";
    let registry = "url: 'oci://127.0.0.2:5082/a:b', plainHttp: true";
    let download = |url| format!("source: {{http: {{{url}, digest: '{digest}'}}}}");
    let checked = |name, check: String| format!("{}, before: [{{name: a, {check}}}]", inline(name));
    let git = "source: {git: {url: 'https://localhost:5081/.git', path: git, secretRef: {name: git}}}";
    let promote = format!(
        "workloads: [{{apiVersion: v1, kind: Secret, name: git}}], promote: {{name: a, http: {{{named}, method: POST}}}}"
    );
    let cases = [
        ("Sync", "named", download(named), REFUSED),
        ("Sync", "pod", download("url: 'http://10.42.0.1:5082/a.yaml'"), REFUSED),
        ("Sync", "redirected", download(led), REFUSED),
        ("Sync", "registry", format!("source: {{oci: {{{registry}}}}}"), REFUSED),
        ("Sync", "image", format!("source: {{image: {{{registry}, files: [a]}}}}"), REFUSED),
        ("Sync", "git", git.into(), REFUSED),
        (
            "Sync",
            "file",
            format!("source: {{git: {{url: '{}', path: file}}}}", repository.url()),
            "allowedFolders",
        ),
        ("Sync", "check", checked("check", format!("http: {{{named}}}")), REFUSED),
        ("Sync", "led", checked("led", format!("http: {{{led}}}, expect: status < 500")), REFUSED),
        (
            "Sync",
            "query",
            checked("query", format!("prometheus: {{{led}, query: up}}, expect: 'true'")),
            REFUSED,
        ),
        ("Application", "promoter", promote, REFUSED),
        ("Cluster", "proxied", "secretRef: {name: proxied}".into(), "has a `proxy-url`"),
        ("Cluster", "inward", "secretRef: {name: inward}".into(), REFUSED),
    ];
    expect_each(host, "fenced", &cases);
    assert_eq!(visits.try_recv().ok(), None);

    host.run(&format!(
        "{admin} delete sync/named sync/pod sync/registry sync/image sync/query clusters.moorage.dev/proxied clusters.moorage.dev/inward
         moorage tenant update fenced --allowed-networks 127.0.0.0/8,::1/128 --allowed-folders {}",
        repository.path
    ));
    for name in ["redirected", "git", "file", "check", "led"] {
        host.until_sync(&format!("{name} -n fenced"), "Ready Ready");
    }
    until_status_contains(host, "fenced", ("Application", "promoter"), "Ready Ready");
    host.run("kubectl delete tenant fenced");
}
