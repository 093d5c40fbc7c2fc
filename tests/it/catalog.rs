//! Tests the catalog as its users see it: what a tenant may install, the types of parameters, and
//! `catalog init`.

use serde_json::{Value, json};

use crate::harness::{Chart, Host, appliance, assert_contains};

const VALUES: &str = "\
# -- The number of pods.
replicaCount: 1
# The greeting on the front page.
greeting: hello
image: busybox
pdb: {maxUnavailable: 1}
settings: {colour: grey}
";
const SCHEMA: &str = r#"{"properties": {"settings": {"properties": {"colour": {"enum": ["grey", "red"], "description": "The paint."}}}}}"#;

fn chart<'a>(host: &'a Host, name: &'a str, version: &str) -> Chart<'a> {
    Chart::new(host, name, version).with("values.yaml", VALUES).with("values.schema.json", SCHEMA)
}

fn addon(name: &str, spec: &str) -> String {
    format!("{{apiVersion: moorage.dev/v1alpha1, kind: Addon, metadata: {{name: {name}}}, spec: {{{spec}}}}}")
}

#[test]
fn a_tenant_sees_what_it_may_install_and_anything_else_is_refused_at_once() {
    let host = appliance();
    let parameters = "parameters: [replicaCount, greeting, pdb, settings.colour]";
    let chart = chart(host, "menu", "1.0.0").offer(parameters);
    host.run(
        "moorage tenant create diner --offerings hello --local-offerings menu --max-addons 1
         moorage tenant kubeconfig diner >diner.kubeconfig
         XDG_CONFIG_HOME=$PWD/diner-laptop moorage login diner.kubeconfig
         printf hunter2 >diner.secret",
    );
    let moorage = "XDG_CONFIG_HOME=$PWD/diner-laptop moorage";
    let kubectl = "kubectl --kubeconfig diner.kubeconfig";
    let api = |route: &str, flags: &str| -> Value {
        let token = format!("$({kubectl} config view --raw -o 'jsonpath={{.users[0].user.token}}')");
        let curl =
            format!("curl -s --cacert /var/lib/moorage/pki/ca.crt -H \"Authorization: Bearer {token}\"");
        serde_json::from_str(&host.run(&format!("{curl} {flags} 'https://127.0.0.1:8443/api/v1/{route}'")))
            .unwrap()
    };

    let names = |list: &Value| {
        Value::from_iter(list.as_array().unwrap().iter().map(|one| one["metadata"]["name"].clone()))
    };
    for listed in [
        host.json(&format!("{moorage} catalog")),
        api("catalog", "")["items"].take(),
        api("namespaces/diner/catalog", "")["items"].take(),
    ] {
        assert_eq!(names(&listed), json!(["hello", "menu"]));
    }
    assert_contains(&host.run(&format!("{moorage} catalog")), &["INSTALLS ON", "your clusters"]);
    assert_contains(&host.fails(&format!("{moorage} catalog flux")), &["no offering `flux` for diner"]);
    for route in ["catalog/flux", "namespaces/diner/catalog/flux/parameters"] {
        assert_contains(&api(route, "").to_string(), &["no offering `flux`"]);
    }
    assert_contains(
        &host.run(&format!("{moorage} catalog menu")),
        &["integer", "The number of pods.", "grey|red"],
    );
    assert_eq!(
        api("namespaces/diner/catalog/menu/parameters", "")["parameters"][3],
        json!({"path": "settings.colour", "enum": ["grey", "red"], "description": "The paint.", "default": "grey", "secret": false})
    );

    for (flags, spec, expected) in [
        ("hello", json!({"offering": "hello"}), "may not install hello on `local`"),
        ("menu --set image=mine", json!({"values": {"image": "mine"}}), "and not image"),
        ("menu --target-namespace default", json!({"targetNamespace": "default"}), "only its own namespace"),
        (
            "menu --set replicaCount=banana",
            json!({"values": {"replicaCount": "banana"}}),
            "`replicaCount` must be an integer",
        ),
        (
            "menu --set settings.colour=blue",
            json!({"values": {"settings": {"colour": "blue"}}}),
            "must be one of grey, red",
        ),
    ] {
        let mut object = json!({"apiVersion": "moorage.dev/v1alpha1", "kind": "Addon", "metadata": {"name": "a"}, "spec": spec});
        object["spec"].as_object_mut().unwrap().entry("offering").or_insert("menu".into());
        host.write("diner.json", &object.to_string());
        for refusal in [
            host.fails(&format!("{moorage} addon install {flags} --secret-file greeting=diner.secret")),
            host.fails(&format!("{moorage} apply -f diner.json")),
            host.fails(&format!("{kubectl} apply -f diner.json")),
            api("namespaces/diner/addons", "--data-binary @diner.json").to_string(),
        ] {
            assert_contains(&refusal, &[expected]);
        }
    }
    assert_eq!(host.run(&format!("{kubectl} get addons,secrets -o name")), "");

    host.run(&format!(
        "{kubectl} create secret generic order --from-literal values.yaml='replicaCount: hunter2'"
    ));
    let refusal = host.fails(&format!("{moorage} addon install menu --values-from secret/order"));
    assert!(refusal.contains("must be an integer") && !refusal.contains("hunter2"), "{refusal}");
    host.run(&format!(
        "{moorage} addon install menu --set 'pdb.maxUnavailable=25%,replicaCount=null,greeting=${{cluster.name}}' --wait"
    ));
    let second = format!("{moorage} addon install menu --name second --secret-file greeting=diner.secret");
    assert_contains(&host.fails(&second), &["exceeded quota"]);
    assert_eq!(host.run(&format!("{kubectl} get secrets -l moorage.dev/values-of -o name")), "");

    // A type that the running add-on's values do not have changes nothing, and blocks only a new bad value.
    let generation = "kubectl -n diner get installations -o 'jsonpath={.items[0].metadata.generation}'";
    let before = host.run(generation);
    chart.offer(&format!("{parameters}, parameterSchemas: {{pdb.maxUnavailable: {{type: integer}}}}"));
    assert_contains(
        &host.fails(&format!("{moorage} addon upgrade menu --set pdb.maxUnavailable=50%")),
        &["an integer"],
    );
    host.run(&format!("{moorage} addon upgrade menu --set settings.colour=red --wait"));
    assert_eq!(host.run(generation).parse::<u32>().unwrap(), before.parse::<u32>().unwrap() + 1);

    host.run("kubectl patch tenant diner --type merge -p 'spec: {localOfferings: []}'");
    assert_contains(
        &host.fails(&format!("{moorage} addon upgrade menu --set settings.colour=grey")),
        &["may not install"],
    );
    host.run(&format!(
        "{moorage} addon pause menu && {moorage} addon release menu && {kubectl} delete addon menu"
    ));
}

#[test]
fn init_writes_an_offering_that_lints_and_installs_from_every_kind_of_source() {
    let host = appliance();
    for version in ["1.9.0", "1.10.0", "2.0.0-rc.1"] {
        host.run(&format!("helm package {} -d seedbed", chart(host, "seed", version).path));
    }
    host.write("seedbed.conf", "/:me:hunter2\n");
    host.write(
        "seedbed.yaml",
        "{version: 0.1, storage: {filesystem: {rootdirectory: /run/seedbed}}, http: {addr: '127.0.0.1:5141'}}",
    );
    host.run("helm repo index seedbed && echo hunter2 >seedbed.password");
    host.spawn("seedbed", "exec busybox httpd -f -p 127.0.0.1:5142 -h seedbed -c $PWD/seedbed.conf");
    host.spawn("seedbed-registry", "exec docker-registry serve seedbed.yaml");
    host.until(
        "for one in seedbed/*.tgz; do helm push $one oci://127.0.0.1:5141/charts --plain-http || exit; done",
        "",
    );
    host.until("curl -sf -u me:hunter2 http://127.0.0.1:5142/index.yaml", "seed");

    let moorage = "moorage --data-dir /run/no-appliance";
    let login = "--username me --password-file seedbed.password";
    let digest = host.run("sha256sum seedbed/seed-1.10.0.tgz | cut -c-64");
    for (source, expected) in [
        ("oci://127.0.0.1:5141/charts/seed:1.10.0 --plain-http".into(), digest.as_str()),
        (format!("http://127.0.0.1:5142 {login}"), &digest),
        (
            format!("http://127.0.0.1:5142 {login} --chart-name seed --version 1.9.0 --version 1.10.0"),
            "1.9.0",
        ),
        (format!("http://127.0.0.1:5142/seed-1.10.0.tgz {login}"), &digest),
        ("seedbed/seed-1.10.0.tgz".into(), &digest),
        ("charts/seed-1.10.0".into(), "file://"),
        ("bundle://hello".into(), "What it answers with."),
    ] {
        let written = host.run(&format!(
            "{moorage} catalog init --chart {source} >seed.yaml && {moorage} catalog lint seed.yaml && cat seed.yaml"
        ));
        assert_contains(&written, &[expected]);
        assert!(!written.contains("hunter2"), "{written}");
    }

    let init = format!(
        "{moorage} catalog init --chart oci://127.0.0.1:5141/charts/seed --plain-http --out sown/offering.yaml"
    );
    host.write("sown/addon.yaml", &addon("seed", "offering: seed, values: {replicaCount: 2}"));
    host.run(&format!("{init} && cat sown/offering.yaml && moorage apply -f sown --wait"));
    assert_contains(&host.fails(&init), &["exists already"]);
    assert_eq!(host.setting("seed", "version"), "1.10.0");
    let spec = &host.json("moorage catalog seed")["spec"];
    assert_eq!(spec["versions"][0]["chart"]["digest"], format!("sha256:{digest}"));
    assert_eq!(
        spec["parameterSchemas"],
        json!({
            "greeting": {"description": "The greeting on the front page."},
            "replicaCount": {"type": "integer", "description": "The number of pods."},
        })
    );
}
