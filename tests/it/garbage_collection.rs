//! Tests the limits on the disk space and child processes that sources and charts use, and the deletion of
//! unused files.

use crate::harness::{Chart, Host, Repository, appliance, assert_contains, dedicated_appliance};

const DATA: &str = "/var/lib/moorage";

/// Returns a ConfigMap of about `kib` KiB.
fn padded(name: &str, colour: &str, kib: usize) -> String {
    let padding = "x".repeat(kib << 10);
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{colour: {colour}, padding: '{padding}'}}}}"
    )
}

/// Creates a tenant that may read the repository, and a Sync with the tenant's name that follows the
/// repository.
fn tenant_with_sync(host: &Host, name: &str, repository: &Repository, spec: &str) {
    host.apply(&format!(
        "{{apiVersion: moorage.dev/v1alpha1, kind: Tenant, metadata: {{name: {name}}},
          spec: {{allowedFolders: [{}], {spec}}}}}",
        repository.path
    ));
    host.until(&format!("kubectl -n {name} get clusters.moorage.dev local"), "Ready");
    host.run(&format!("moorage -n {name} sync create {name} --git {} --wait", repository.url()));
}

/// Expires every file's grace period and triggers garbage collection, repeatedly until `condition` succeeds.
fn age_until(host: &Host, condition: &str) {
    // An expired file is not touched again, because a collection spares a file whose time changes while it runs.
    // Only a change to an Offering's spec triggers a collection.
    host.until(
        &format!(
            "cd {DATA}; find charts sources -ignore_readdir_race -type f -mmin -90 -exec touch -c -d '2 hours ago' {{}} +
             kubectl patch offering hello --type merge -p \"spec: {{description: Changed at $(date +%s%N)}}\"; {condition}"
        ),
        "",
    );
}

fn stored_charts(host: &Host) -> String {
    host.run(&format!(
        "for archive in {DATA}/charts/*.tgz; do tar -xOf $archive chart/edition; echo; done | sort | xargs"
    ))
}

#[test]
fn unused_files_are_deleted_and_those_for_a_rollback_or_a_handover_kit_stay() {
    let host = &dedicated_appliance("collection", "--no-node");
    let edition = |name, edition: &str| Chart::new(host, name, "1.0.0").with("edition", edition);
    for name in ["edited", "freed", "removed", "offered"] {
        edition(name, &format!("{name}-1")).offer("");
        host.run(&format!("moorage addon install {name} --wait"));
    }
    for next in [2, 3] {
        edition("edited", &format!("edited-{next}"));
        host.run(&format!("moorage addon upgrade edited --set settings.colour=shade-{next} --wait"));
    }
    host.run("moorage addon release freed && kubectl delete addon freed");
    host.run("moorage addon uninstall removed --wait && moorage addon uninstall offered --wait");
    host.run("kubectl delete offering freed removed && rm -r charts/freed-1.0.0");

    let repository = Repository::new(host, "moving");
    repository.commit(&[("a.yaml", &padded("moving", "first", 0))]);
    host.run(&format!(
        "moorage sync create moving --git {} --target-namespace moving --wait",
        repository.url()
    ));
    for colour in ["second", "third"] {
        repository.commit(&[("a.yaml", &padded("moving", colour, 0))]);
        host.run("moorage sync refresh moving --wait");
        host.until_setting("moving", "colour", colour);
        host.until_sync("moving", "Ready Ready");
    }

    // An unreadable record may refer to any chart, but not to a Sync's sources.
    host.apply(
        "{apiVersion: v1, kind: Secret, stringData: {record: damaged}, metadata: {name: record.default.addon.lost.local,
          namespace: moorage-system, annotations: {moorage.dev/continued-in: ''},
          labels: {moorage.dev/namespace: default, moorage.dev/addon: lost}}}",
    );
    age_until(host, "! grep -rq first sources");
    assert_eq!(host.run(&format!("grep -rohE 'second|third' {DATA}/sources | sort | xargs")), "second third");
    assert_eq!(stored_charts(host), "edited-1 edited-2 edited-3 freed-1 offered-1 removed-1");

    host.run("kubectl -n moorage-system delete secret record.default.addon.lost.local");
    age_until(host, "[ $(ls charts/*.tgz | wc -l) -le 4 ]");
    assert_eq!(stored_charts(host), "edited-2 edited-3 freed-1 offered-1");
    host.run("moorage addon export freed kit && test -s kit/freed-1.0.0.tgz");
}

#[test]
fn a_tenant_at_its_budget_loses_unused_revisions_and_then_gets_an_error_with_the_limit() {
    let host = appliance();
    let repository = Repository::new(host, "thrifty");
    let commit = |colour: &str| {
        repository.commit(&[("a.yaml", &padded("thrifty", colour, 580))]);
    };
    commit("shade-0");
    tenant_with_sync(host, "thrifty", &repository, "quota: {sourceMiB: 2}");
    // The budget fits three revisions: the current one, the last good one, and the next.
    for colour in ["shade-1", "shade-2", "shade-3"] {
        commit(colour);
        host.run("moorage -n thrifty sync refresh thrifty --wait");
        host.until_setting("thrifty", "colour", colour);
        host.until_sync("thrifty -n thrifty", "Ready Ready");
    }
    let kept = format!("grep -roh 'shade-.' {DATA}/sources/thrifty.* | sort | xargs");
    assert_eq!(host.run(&kept), "shade-1 shade-2 shade-3");

    host.run(&format!("head -c 3000000 /dev/urandom >{}/noise", repository.path));
    commit("shade-4");
    host.fails("moorage -n thrifty sync refresh thrifty --wait");
    let status = host.until_sync("thrifty -n thrifty", "Failed SourceOverLimit");
    assert_contains(&status, &["limit of 2 MiB", "`moorage tenant update thrifty --max-source-mib`"]);
    assert_eq!(host.setting("thrifty", "colour"), "shade-3");
    assert_eq!(host.run(&kept), "shade-2 shade-3");

    host.run("kubectl patch tenant thrifty --type merge -p 'spec: {quota: {sourceMiB: 16}}'");
    host.until_setting("thrifty", "colour", "shade-4");
}

#[test]
fn kustomize_and_helm_run_within_a_tenants_limits() {
    let host = appliance();
    let repository = Repository::new(host, "lavish");
    repository
        .commit(&[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &padded("built", "red", 0))]);
    Chart::new(host, "lavish", "1.0.0")
        .with("templates/memory.yaml", r#"# {{ repeat (int .Values.memory) "x" | len }}"#)
        .with("templates/NOTES.txt", r#"{{ repeat (int .Values.output) "x" }}"#)
        .offer("parameters: [memory, output]");
    tenant_with_sync(host, "lavish", &repository, "localOfferings: [lavish], quota: {storedMiB: 16}");

    // Each overlay builds the same file again.
    host.run(&format!(
        "cd {}; for n in $(seq 9); do mkdir $n; echo \"{{resources: [../base], nameSuffix: '-$n'}}\" >$n/kustomization.yaml; done",
        repository.path
    ));
    repository.commit(&[
        ("kustomization.yaml", "resources: ['1', '2', '3', '4', '5', '6', '7', '8', '9']"),
        ("base/kustomization.yaml", "resources: [a.yaml]"),
        ("base/a.yaml", &padded("built", "blue", 500)),
    ]);
    let refusal = host.fails("moorage -n lavish sync refresh lavish --wait");
    assert_contains(&refusal, &["over the limit of 4 MiB", "--max-stored-mib"]);
    host.run("moorage -n lavish sync pause lavish");

    for (values, expected) in [
        ("memory: 2000000000", "helm exceeded its limit of 1024 MiB of memory"),
        ("output: 20000000", "helm exceeded its limit of 16 MiB of output"),
        ("output: 1", "Ready Ready"),
    ] {
        host.apply(&format!(
            "{{apiVersion: moorage.dev/v1alpha1, kind: Addon, metadata: {{name: chart, namespace: lavish}},
              spec: {{offering: lavish, values: {{{values}}}}}}}"
        ));
        host.until_addon("chart -n lavish", expected);
    }
}
