//! Tests transferring objects between Syncs and Addons, and taking over objects that other tools created.

use crate::harness::{Chart, Repository, appliance, assert_contains, config_map, crd, deployment};

fn inline_sync(name: &str, namespace: &str, objects: &[&str], rest: &str) -> String {
    let objects =
        objects.iter().map(|object| object.trim_start_matches("---\n")).collect::<Vec<_>>().join(",");
    format!(
        "---\n{{apiVersion: moorage.dev/v1alpha1, kind: Sync, metadata: {{name: {name}}},
          spec: {{targetNamespace: {namespace}, prune: true, source: {{inline: [{objects}]}}, {rest}}}}}\n"
    )
}

#[test]
fn an_object_moves_between_syncs_and_addons_with_its_uid() {
    let host = appliance();
    let moved = |data: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: moved}}, data: {{{data}}}}}")
    };
    let sync = |name, objects: &[&str], rest| inline_sync(name, "moved", objects, rest);
    let state = || {
        let live = host.json("kubectl -n moved get configmap moved");
        assert!(live["metadata"]["labels"].get("moorage.dev/handed-over").is_none(), "{live}");
        (live["metadata"]["uid"].clone(), live["data"].to_string())
    };
    let stays = config_map("stays", "red");
    host.apply(&sync("mover-a", &[&stays, &moved("a: a")], ""));
    host.until_sync("mover-a", "Ready Ready");
    let (uid, _) = state();

    // The new owner is created second, and the old owner cannot continue until the new owner is Ready.
    let receiver = sync("mover-b", &[&moved("b: b")], "deletionPolicy: Uninstall");
    host.apply(&(sync("mover-a", &[&stays], "dependsOn: [sync/mover-b]") + &receiver));
    host.until_sync("mover-a", "Ready Ready");
    assert_eq!(state(), (uid.clone(), r#"{"b":"b"}"#.into()));

    // The old owner is uninstalled while the new owner waits for a check.
    let gate = "{name: gate, resources: {apiVersion: v1, kind: ConfigMap, namespace: moved, name: gate}, expect: 'size(items) > 0'}";
    let template = format!("{{{{ if not .Values.without }}}}\n{}\n{{{{ end }}}}", moved("c: c"));
    Chart::new(host, "mover-c", "1.0.0").with("templates/moved.yaml", &template).offer("");
    host.apply(&sync("mover-a", &[&stays], ""));
    let addon = |values: &str| {
        format!(
            "---\n{{apiVersion: moorage.dev/v1alpha1, kind: Addon, metadata: {{name: mover-c}},
              spec: {{offering: mover-c, targetNamespace: moved, before: [{gate}], values: {{{values}}}}}}}\n"
        )
    };
    host.apply(&addon(""));
    host.run("kubectl delete sync mover-b && kubectl -n moved create configmap gate");
    host.until_ready("mover-c");
    assert_eq!(state(), (uid.clone(), r#"{"c":"c"}"#.into()));

    // The new owner's change fails, and its rollback must not delete the object.
    let invalid = "{apiVersion: v1, kind: Service, metadata: {name: portless}, spec: {}}";
    host.apply(&(addon("without: true") + &sync("mover-a", &[&stays, &moved("d: d"), invalid], "")));
    host.until_sync("mover-a", "Failed RolledBack");
    host.apply(&sync("mover-a", &[&stays, &moved("d: d")], ""));
    host.until_sync("mover-a", "Ready Ready");
    host.until_ready("mover-c");
    assert_eq!(state(), (uid, r#"{"d":"d"}"#.into()));
}

#[test]
fn one_commit_transfers_an_object_to_a_sync_that_has_not_fetched_the_commit() {
    let host = appliance();
    let repository = Repository::new(host, "regrouped");
    let web = deployment("web");
    repository.commit(&[
        ("a/own.yaml", &config_map("a", "red")),
        ("a/web.yaml", &web),
        ("b/own.yaml", &config_map("b", "red")),
    ]);
    for folder in ["a", "b"] {
        let source = format!("source: {{git: {{url: '{}', path: {folder}}}}}", repository.url());
        host.apply(&format!(
            "{{apiVersion: moorage.dev/v1alpha1, kind: Sync, metadata: {{name: regrouped-{folder}}},
              spec: {{targetNamespace: regrouped, prune: true, interval: 1h, {source}}}}}"
        ));
        host.until_sync(&format!("regrouped-{folder}"), "Ready Ready");
    }
    let before = host.object_uids("regrouped", "deployments");
    let holder = "kubectl -n regrouped get deployment web -o 'jsonpath={.metadata.labels}'";

    repository.commit(&[("a/web.yaml", ""), ("b/web.yaml", &format!("{web}---\nkind: ["))]);
    host.run("moorage sync refresh regrouped-a");
    assert_contains(
        &host.until_sync("regrouped-a", "WaitingForNeighbour"),
        &["regrouped-b", "Deployment regrouped/web"],
    );
    repository.commit(&[("b/web.yaml", &web)]);
    host.until(holder, "Sync.regrouped-b");
    host.until_sync("regrouped-a", "Ready Ready");

    // This time the new owner fetches the commit first.
    repository.commit(&[("a/web.yaml", &web), ("b/web.yaml", "")]);
    host.run("moorage sync refresh regrouped-a --wait");
    assert_contains(&host.run(holder), &["Sync.regrouped-a"]);
    assert_eq!(host.object_uids("regrouped", "deployments"), before);
}

#[test]
fn an_object_and_a_finished_job_move_to_a_sync_that_the_same_change_creates() {
    let host = appliance();
    let stays = config_map("stays", "red");
    let moves = config_map("moves", "red");
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {spec: {restartPolicy: Never,
        containers: [{name: main, image: 'localhost/busybox:bundled', command: ['true']}]}}}}";
    host.apply(&inline_sync("parent", "nested", &[&stays, &moves, job], ""));
    host.until_sync("parent", "Ready Ready");
    host.run("kubectl -n nested delete job migrate");
    let before = host.object_uids("nested", "configmaps");

    let child = inline_sync("child, namespace: default", "nested", &[&moves, job], "");
    host.apply(&inline_sync("parent", "nested", &[&stays, &child], ""));
    host.until_sync("child", "Ready Ready");
    host.until_sync("parent", "Ready Ready");
    assert_eq!(host.object_uids("nested", "configmaps"), before);
    assert_eq!(host.run("kubectl -n nested get jobs -o name"), "");
}

#[test]
fn a_field_removed_from_the_source_is_removed_from_an_object_that_another_tool_made() {
    let host = appliance();
    let tools = [
        ("applied", "apply"),
        ("created", "create"),
        ("flux", "apply --server-side --field-manager kustomize-controller"),
        ("unheard-of", "apply --server-side --field-manager our-pipeline"),
    ];
    let map = |name: &str, data: &str| {
        format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{{data}}}}}\n")
    };
    let maps = |data: &str| tools.map(|(name, _)| map(name, data)).concat();
    let probed =
        deployment("web").replace("resources:", "livenessProbe: {tcpSocket: {port: 80}}, resources:");
    host.run("kubectl create namespace made");
    for (name, command) in tools {
        host.write("made.yaml", &map(name, "keep: a, debug: b"));
        host.run(&format!("kubectl -n made {command} -f made.yaml"));
    }
    host.write("made.yaml", &probed.replace("  replicas: 0", "  replicas: 0\n  minReadySeconds: 7"));
    host.run("kubectl -n made apply -f made.yaml");
    host.run("kubectl -n made patch configmap applied --field-manager operator -p 'data: {own: c}'");
    let spec = || host.json("kubectl -n made get deployment web")["spec"].clone();
    let before = spec();
    host.create_sync("made", &(maps("keep: a, debug: b") + &probed), "");
    host.run("moorage sync adopt made --wait");
    assert_eq!(spec(), before);

    // An earlier version of Moorage left the other tool as a field manager.
    host.write("made.yaml", &map("flux", "keep: a, debug: b"));
    host.run("kubectl -n made apply --server-side --field-manager kustomize-controller -f made.yaml");
    host.write("made.yaml", &(maps("keep: a") + &deployment("web")));
    host.run("moorage sync update made --inline made.yaml --wait");
    for (name, _) in tools {
        let expected = if name == "applied" { r#"{"keep":"a","own":"c"}"# } else { r#"{"keep":"a"}"# };
        assert_eq!(host.json(&format!("kubectl -n made get configmap {name}"))["data"].to_string(), expected);
    }
    assert!(spec()["template"]["spec"]["containers"][0].get("livenessProbe").is_none());
}

#[test]
fn a_release_that_is_applied_client_side_takes_no_misspelt_field() {
    let host = appliance();
    let template = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec:\n  ports: [{port: 80}]\n  {{ .Values.field }}: None";
    let chart = Chart::new(host, "spelt", "1.0.0").with("templates/web.yaml", template).offer("");
    host.run(&format!(
        "helm install spelt {} -n spelt --create-namespace --server-side=false --set field=sessionAffinity",
        chart.path
    ));
    host.run("moorage addon adopt spelt --offering spelt --wait");
    assert_contains(
        &host
            .fails("moorage addon upgrade spelt --set field=sesionAffinity --set settings.colour=red --wait"),
        &["Service spelt/web", "spec.sesionAffinity"],
    );
    assert_eq!(host.revisions("spelt"), ["deployed"]);
    host.run("kubectl delete addon spelt");
}

#[test]
fn a_chart_leaves_nothing_out_and_nothing_behind() {
    let host = appliance();
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: keys}\nstringData:\n  a: a\n  {{ .Values.key }}: b";
    let thing = "{apiVersion: whole.example.com/v1, kind: Thing, metadata: {name: old}}";
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: whole}}";
    host.apply(&crd("whole", &["v1", "v2"], ""));
    Chart::new(host, "whole", "1.0.0")
        .with("templates/secret.yaml", secret)
        .with("templates/thing.yaml", thing)
        .with("crds/role.yaml", role)
        .offer("");
    host.run("moorage addon install whole --set key=old --wait && kubectl get clusterrole whole");
    host.run("moorage addon upgrade whole --set key=new --wait");
    assert_eq!(
        host.json("kubectl -n whole get secret keys")["data"].to_string(),
        r#"{"a":"YQ==","new":"Yg=="}"#
    );

    host.apply(&crd("whole", &["v2"], ""));
    host.until("! kubectl get --raw /apis/whole.example.com/v1 2>&1", "NotFound");
    host.run("moorage addon uninstall whole --wait");
    assert_eq!(host.run("kubectl -n whole get things.v2.whole.example.com -o name"), "");
}

#[test]
fn links_are_followed_within_the_repository() {
    let host = appliance();
    let repository = Repository::new(host, "linked");
    let base = "{generatorOptions: {disableNameSuffixHash: true}, configMapGenerator: [{name: linked, files: [conf=app.conf]}]}";
    repository.commit(&[
        ("common/app.conf", "real"),
        ("base/kustomization.yaml", base),
        ("prod/built/kustomization.yaml", "resources: [../../base]"),
        ("shared/plain.yaml", &config_map("plain", "red")),
    ]);
    let link = |target: &str, name: &str| host.run(&format!("ln -sfn {target} {}/{name}", repository.path));
    link("../common/app.conf", "base/app.conf");
    link("../shared", "prod/shared");
    repository.commit(&[]);
    host.run(&format!(
        "moorage sync create linked --git {} --path prod --target-namespace linked --wait",
        repository.url()
    ));
    assert_eq!(host.setting("linked", "conf"), "real");
    host.run("kubectl -n linked get configmap plain");

    link("../../beside.conf", "base/app.conf");
    repository.commit(&[]);
    assert_contains(
        &host.fails("moorage sync refresh linked --wait"),
        &["base/app.conf is a link that leads out"],
    );

    link("../common/app.conf", "base/app.conf");
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 4\n";
    repository.commit(&[(".gitattributes", "common/app.conf filter=lfs"), ("common/app.conf", pointer)]);
    assert_contains(&host.fails("moorage sync refresh linked --wait"), &["app.conf is kept in Git LFS"]);
    host.run("kubectl delete sync linked");
}
