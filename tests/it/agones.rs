//! Tests the bundled Agones offering, with Agones's real CRDs in a stand-in for its chart.

use serde_json::json;

use crate::harness::{Chart, Host, assert_contains, dedicated_appliance, test_data};

const DEFAULTS: &str = "{agones: {featureGates: ''}, gameservers: {minPort: 7000}}";
/// A Secret that differs in every render, as the real chart's certificate does.
const CERTIFICATE: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: agones-cert}\nstringData: {key: {{ randAlphaNum 16 | quote }} }";
const SERVER: &str = "{template: {spec: {containers: [{name: game, image: game}]}}}";
/// An APIService that names no Service, so the API server reports it as available.
const ALLOCATION_API: &str =
    "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.allocation.agones.dev},
    spec: {group: allocation.agones.dev, version: v1, groupPriorityMinimum: 1000, versionPriority: 15}}";

/// Points the bundled offering at stand-in charts, and adds a version that needs a future Kubernetes.
fn offer_stand_in(host: &Host) {
    let crds = std::fs::read_to_string(test_data().join("agones-crds.yaml")).unwrap();
    let crd = |plural: &str| {
        let name = format!("\n  name: {plural}.agones.dev\n");
        crds.split("\n---\n").find(|document| document.contains(&name)).unwrap()
    };
    let mut offering = host.json("kubectl get offering agones");
    let versions = offering["spec"]["versions"].as_array_mut().unwrap();
    versions.push(json!({"version": "1.61.0", "kubernetes": ">=1.99"}));
    for version in versions {
        let number = version["version"].as_str().unwrap();
        // Agones 1.60.0 added patch hints to its CRDs, which server-side apply rejects.
        let lines = crd("gameservers").lines();
        let servers: Vec<_> =
            lines.filter(|line| number >= "1.60.0" || !line.contains("x-kubernetes-patch-")).collect();
        // In the real chart every CRD is a template. Here only one is, because each adds seconds to every
        // Helm upgrade.
        let chart = Chart::new(host, "agones", number)
            .with("values.yaml", DEFAULTS)
            .with("templates/servers.yaml", &servers.join("\n"))
            .with("crds/fleets.yaml", crd("fleets"))
            .with("templates/certificate.yaml", CERTIFICATE);
        version["chart"] = json!({"url": format!("file://{}/{}", host.folder.display(), chart.path)});
    }
    host.write(
        "offering.json",
        &json!([{"op": "replace", "path": "/spec", "value": offering["spec"]}]).to_string(),
    );
    host.run("kubectl patch offering agones --type json --patch-file offering.json");
}

fn set_state(host: &Host, server: &str, state: &str) {
    host.apply(&format!(
        "{{apiVersion: agones.dev/v1, kind: GameServer, metadata: {{name: {server}}}, spec: {SERVER}, status: {{state: {state}}}}}"
    ));
}

#[test]
#[ignore = "needs MOORAGE_TEST_DATA"]
fn agones_is_operated_by_what_its_offering_says() {
    let host = dedicated_appliance("agones", "--no-node");
    offer_stand_in(&host);
    host.run("moorage addon install agones --version 1.58.0");
    host.until_addon("agones", "waiting for check allocation-api");
    host.apply(ALLOCATION_API);
    host.until_ready("agones");
    host.apply(&format!("{{apiVersion: agones.dev/v1, kind: Fleet, metadata: {{name: arena}}, spec: {{template: {{spec: {SERVER}}}}}}}"));
    for (server, state) in [("a", "Allocated"), ("b", "Allocated"), ("c", "Reserved"), ("d", "Ready")] {
        set_state(&host, server, state);
    }
    let charts = || {
        let history = host.json("helm history agones -n agones-system");
        history
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["chart"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let fleet = || host.json("kubectl get fleet arena")["metadata"]["generation"].take();

    host.run("moorage addon upgrade agones --set gameservers.minPort=7000 --wait");
    assert_eq!(charts(), ["agones-1.58.0"], "a value that is the default anyway");

    let plan = host.run("moorage addon upgrade agones --version 1.60.0 --dry-run");
    assert_contains(&plan, &["1.58.0 -> 1.59.0 -> 1.60.0", "servers-in-use", "allocation-api"]);
    assert_contains(
        &host.fails("moorage addon upgrade agones --version 1.61.0"),
        &["needs Kubernetes >=1.99", "--force"],
    );
    assert_eq!(host.json("kubectl get addon agones")["spec"]["version"], "1.58.0");
    assert_contains(
        &host.run("moorage addon upgrade agones --version 1.60.0 --wait"),
        &["2 Allocated and 1 Reserved"],
    );
    assert_eq!(charts(), ["agones-1.58.0", "agones-1.59.0", "agones-1.60.0"]);
    assert_contains(&host.fails("moorage addon upgrade agones --version 1.59.0"), &["is a downgrade"]);

    assert_eq!(fleet(), 1);
    assert_contains(&host.fails("moorage addon run agones roll-fleet"), &["did you mean `roll-fleets`?"]);
    assert_contains(&host.run("moorage addon run agones roll-fleets --dry-run"), &["Fleet default/arena"]);
    assert_eq!(fleet(), 1);
    host.run("moorage addon run agones roll-fleets");
    assert_eq!(fleet(), 2);

    let uninstall = "moorage addon uninstall agones --allow-deleting agones.dev --wait";
    assert_contains(&host.fails(uninstall), &["nothing was changed", "would end their matches"]);
    host.run("moorage addon upgrade agones --with drain --set agones.featureGates=Example=true");
    host.until_addon("agones", "waiting for check drain");
    assert_eq!(charts().len(), 3);
    host.run("kubectl delete gameserver a b c");
    host.until_ready("agones");
    assert_eq!(charts().len(), 4);

    set_state(&host, "d", "Unhealthy");
    host.until("moorage problems", "it is in the state Unhealthy");
    host.run(uninstall);
}
