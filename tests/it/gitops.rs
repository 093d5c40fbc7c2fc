//! Tests of an appliance that is run from a Git repository, and of what its history says afterwards.

use crate::harness::{Chart, Host, Repository, appliance, assert_contains, config_map, deployment};

/// A template that makes the chart fail on the cluster, after its ConfigMap has been applied.
const REJECTED: &str =
    "{apiVersion: v1, kind: Service, metadata: {name: rejected}, spec: {ports: [{port: 0}]}}";

fn object(kind: &str, metadata: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: moorage.dev/v1alpha1, kind: {kind}, metadata: {{{metadata}}}, spec: {{{spec}}}}}\n"
    )
}

/// Returns an Addon of the offering that is named by the first word of `name`.
fn addon(name: &str, spec: &str) -> String {
    let offering = name.split('-').next().unwrap();
    object(
        "Addon",
        &format!("name: {name}"),
        &format!("offering: {offering}, targetNamespace: {name}, {spec}"),
    )
}

fn history(host: &Host, addon: &str) -> Vec<String> {
    let changes = host.json(&format!("moorage addon history {addon}"))["changes"].take();
    changes.as_array().unwrap().iter().map(|one| format!("{} {}", one["by"], one["changed"])).collect()
}

#[test]
fn a_sync_never_rolls_back_the_addons_that_it_holds() {
    let host = appliance();
    Chart::new(host, "herd", "1.0.0");
    Chart::new(host, "herd", "2.0.0");
    Chart::new(host, "herd", "2.1.0").with("templates/rejected.yaml", REJECTED);
    Chart::new(host, "herd", "3.0.0").offer("channels: {stable: 1.0.0}");
    let repository = Repository::new(host, "herd");
    let commit = |[a, b]: [&str; 2], colour: &str, more: &str| {
        let values = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: herd-values, namespace: default}}, data: {{values.yaml: 'settings: {{colour: {colour}}}'}}}}"
        );
        let addons =
            addon("herd-a", &format!("version: {a}, valuesFrom: [{{kind: ConfigMap, name: herd-values}}]"))
                + &addon("herd-b", &format!("version: {b}"));
        let addons = addons.replace("metadata: {", "metadata: {namespace: default, ");
        repository.commit(&[
            ("addons.yaml", &addons),
            ("values.yaml", &values),
            ("rest.yaml", &(config_map("herd", colour) + more)),
        ])
    };
    commit(["1.0.0", "1.0.0"], "red", "");
    host.run(&format!(
        "moorage sync create herd --git {} --target-namespace herd --prune --wait",
        repository.url()
    ));

    let second = commit(["2.0.0", "2.1.0"], "green", "");
    assert_contains(&host.fails("moorage sync refresh herd --wait"), &["Addon default/herd-b"]);
    host.until_addon("herd-b", "RolledBack");
    host.until_sync("herd", "Failed ChildFailed");
    host.until_setting("herd-a", "version", "2.0.0");
    assert_eq!(host.setting("herd", "colour"), "green");
    assert_contains(&host.fails("moorage sync rollback herd"), &["would also revert the Addons"]);
    assert_eq!(
        history(host, "herd-a")[1],
        format!(r#""Sync default/herd at {second:.12}" ["version: 1.0.0 -> 2.0.0"]"#)
    );

    // The commit's other objects go back, but not its Addons or their values.
    let crashing = deployment("crashing").replace("replicas: 0", "replicas: 1").replace(
        "name: main,",
        "name: main, command: [sh, -c, 'echo cannot log in with $KEY; exit 3'], envFrom: [{secretRef: {name: key}}], readinessProbe: {exec: {command: ['false']}},",
    );
    host.run("kubectl -n herd create secret generic key --from-literal KEY=hunter2-of-herd");
    host.run("kubectl patch sync herd --type merge -p 'spec: {timeout: 22s}'");
    commit(["3.0.0", "3.0.0"], "blue", &crashing);
    host.run("moorage sync refresh herd");
    host.until_sync("herd", "Failed RolledBack");
    assert_eq!(host.setting("herd", "colour"), "green");
    host.until_ready("herd-b");
    host.until_setting("herd-a", "version", "3.0.0");
    host.until_setting("herd-a", "colour", "blue");
    let shown = host.run("moorage sync history herd");
    assert_contains(&shown, &["Pod herd/crashing-", "cannot log in with ***", "Started: ", "timeout: 22s"]);
    assert!(!host.run("kubectl get installation sync.herd.local -o yaml").contains("hunter2"));

    // A manifest that the API server rejects does not stop the rollback either.
    commit(["3.0.0", "3.0.0, channel: stable"], "pink", "");
    assert_contains(
        &host.fails("moorage sync refresh herd --wait"),
        &["rolled back", "set version or channel"],
    );

    let waiting = "3.0.0, values: {settings: {size: 2}}, rollout: {waves: [{approval: true}]}";
    commit(["3.0.0", waiting], "white", "");
    host.run("moorage sync refresh herd --wait");
    assert_contains(&host.run("moorage sync show herd"), &["still rolling out: Addon default/herd-b"]);
    host.run("moorage addon approve herd-b --wait");
    assert_eq!(host.setting("herd-b", "size"), "2");
}

#[test]
fn a_channel_in_git_is_moved_by_commits_and_steered_by_commands() {
    let host = appliance();
    let versions = ["1.0.0", "2.0.0"].map(|version| {
        let path = Chart::new(host, "steered", version).path;
        format!("{{version: {version}, chart: {{url: 'file://{}/{path}'}}}}", host.folder.display())
    });
    let repository = Repository::new(host, "steered");
    let commit = |stable: &str| {
        let spec = format!(
            "versions: [{}], channels: {{stable: {stable}}}, rollout: {{waves: [{{approval: true}}]}}",
            versions.join(", ")
        );
        repository.commit(&[("offering.yaml", &object("Offering", "name: steered", &spec))]);
    };
    commit("1.0.0");
    host.run(&format!(
        "moorage sync create steered --git {} --wait
         moorage tenant create steered --local-offerings steered --wait && moorage -n steered addon install steered --wait",
        repository.url()
    ));
    for command in ["promote steered 2.0.0", "deprecate steered 1.0.0 --date 2031-06-30"] {
        assert_contains(&host.fails(&format!("moorage offering {command}")), &["in offering.yaml of"]);
    }

    commit("2.0.0");
    host.run("moorage sync refresh steered --wait");
    host.until("moorage offering status steered", "waits for approval");
    host.run("moorage offering halt steered && moorage sync refresh steered --wait");
    host.until("moorage offering status steered", "halted by the appliance owner");
    assert_eq!(host.setting("steered", "version"), "1.0.0");
    // The approval does not depend on whether the controller has seen the end of the halt yet.
    host.run("moorage offering resume steered && moorage offering approve steered --wait");
    assert_eq!(host.setting("steered", "version"), "2.0.0");

    assert_contains(&host.fails("moorage offering rollback steered"), &["run this command again"]);
    commit("1.0.0");
    host.run("moorage sync refresh steered --wait && moorage offering status steered --wait");
    assert_eq!(host.setting("steered", "version"), "2.0.0");
    host.run("moorage offering rollback steered --wait");
    assert_eq!(host.setting("steered", "version"), "1.0.0");
}

#[test]
fn a_bootstrapped_sync_holds_itself_and_commands_name_the_file_to_change() {
    let host = appliance();
    Chart::new(host, "booted", "1.0.0");
    let chart = Chart::new(host, "booted", "2.0.0").offer("channels: {stable: 1.0.0}");
    let repository = Repository::new(host, "booted");
    let url = repository.url();
    let tenant = object("Tenant", "name: booted-team", "")
        + &config_map("welcome", "red").replace("metadata: {", "metadata: {namespace: booted-team, ");
    repository.commit(&[("live/addon.yaml", &addon("booted", "")), ("live/tenant.yaml", &tenant)]);
    let bootstrap = format!("moorage bootstrap --name booted --git {url} --path live --prune");
    host.run(&format!("{bootstrap} --dry-run && ! kubectl get sync booted"));
    host.run(&format!("{bootstrap} --wait > {}/live/booted.yaml", repository.path));

    // The second Sync depends on the first, and both are in the repository.
    let second = format!("source: {{git: {{url: '{url}', path: later}}}}, dependsOn: [sync/booted]");
    repository.commit(&[
        ("live/later.yaml", &object("Sync", "name: booted-later", &second)),
        ("later/map.yaml", &config_map("booted-later", "red")),
    ]);
    host.run(&format!("{bootstrap} --wait"));
    host.until_sync("booted-later", "Ready Ready");

    let addon_file = format!("live/addon.yaml of {url}");
    for (command, expected) in [
        ("addon upgrade booted --version 2.0.0 --wait", addon_file.as_str()),
        ("addon upgrade booted --set settings.colour=red", &addon_file),
        ("addon rollback booted", &addon_file),
        ("addon release booted --dry-run", &addon_file),
        ("addon uninstall booted", &addon_file),
        ("sync update booted --path later", "Change spec.source.git.path in live/booted.yaml"),
        ("tenant update booted-team --max-addons 3", "live/tenant.yaml"),
        ("tenant update booted-team --max-addons 3 --dry-run", "live/tenant.yaml"),
        ("tenant offboard booted-team --yes", "live/tenant.yaml"),
    ] {
        assert_contains(
            &host.fails(&format!("moorage {command}")),
            &["the Sync default/booted holds", expected],
        );
    }
    assert_contains(
        &host.fails(&format!("moorage apply -f {}/live/addon.yaml", repository.path)),
        &["in live/addon.yaml"],
    );
    host.run("moorage addon retry booted --wait && moorage sync pause booted --wait");
    host.run(
        "moorage addon upgrade booted --set settings.dsn=hunter2 --wait && moorage sync resume booted --wait",
    );
    host.run("kubectl --as ann --as-group system:masters patch addon booted --type merge -p 'spec: {values: null}'");
    host.until_ready("booted");
    chart.offer("channels: {stable: 2.0.0}");
    host.until("moorage addon history booted", "channel stable");
    assert_eq!(
        history(host, "booted")[1..],
        [
            r#""admin" ["retry: 1"]"#,
            r#""admin" ["values.settings.dsn set"]"#,
            r#""ann" ["values.settings.dsn removed"]"#,
            r#""channel stable" ["version: 1.0.0 -> 2.0.0"]"#,
        ]
    );

    // Now the two Syncs hold each other.
    repository.git("mv live/booted.yaml later/booted.yaml");
    repository.commit(&[]);
    host.run("moorage sync refresh booted --wait && moorage sync refresh booted-later --wait");
    host.until("kubectl get sync booted --show-labels", "held-by=Sync.booted-later");
    host.until_sync("booted", "Ready Ready");

    repository.git("mv later/booted.yaml live/booted.yaml");
    repository.commit(&[]);
    host.run("moorage sync refresh booted-later --wait && moorage sync refresh booted --wait");
    let before = host.object_uids("default", "sync/booted addon/booted");
    repository.commit(&[("live/booted.yaml", "")]);
    host.run("moorage sync refresh booted --wait");
    assert_contains(&host.run("moorage sync show booted"), &["the Sync itself needs it"]);
    assert_eq!(host.object_uids("default", "sync/booted addon/booted"), before);
    assert!(!host.run("kubectl get sync booted -o yaml").contains("source-file"));
}
