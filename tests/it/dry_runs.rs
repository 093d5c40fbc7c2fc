//! Tests that `--dry-run` refuses what the real command refuses, says what would change, and changes nothing.

use crate::harness::{Chart, assert_contains, config_map, connected_pair};

/// Prints every object and file that one of the commands could change. Statuses are left out, because the
/// controllers write them.
const STATE: &str = "
    kubectl get addons,syncs,applications,clusters.moorage.dev,secrets -n default -o \\
        'jsonpath={range .items[*]}{.metadata.name} {.metadata.generation} {.metadata.labels} {.metadata.annotations} {.metadata.deletionTimestamp}{\"\\n\"}{end}'
    kubectl --kubeconfig remote.kubeconfig get clusterrolebindings,serviceaccounts -A -o name | grep moorage
    ls -A out && test ! -e /var/lib/moorage/backup-key";

#[test]
fn a_dry_run_validates_and_describes_but_changes_nothing() {
    let (host, remote) = connected_pair("dry-runs", "--no-node", "dry-runs-remote");
    host.write("remote.kubeconfig", &remote.run("moorage kubeconfig"));
    host.write("manifests.yaml", &config_map("one", "red"));
    Chart::new(&host, "dry", "1.0.0").offer("parameters: [settings]");
    let enrol = "moorage cluster add eu --kubeconfig remote.kubeconfig";
    assert_contains(&host.run(&format!("{enrol} --dry-run")), &["Would enrol eu"]);
    host.run("! kubectl get clusters.moorage.dev eu && ! kubectl get secret eu-kubeconfig");
    assert!(!remote.run("kubectl get clusterrolebindings -o name").contains("moorage-eu"));
    host.run(&format!(
        "{enrol} --wait && moorage addon install dry --cluster eu --wait && mkdir out &&
         moorage sync create kept --inline manifests.yaml && moorage app create shop --addon dry &&
         kubectl get addon dry -o yaml >addon.yaml && echo hunter2 >password"
    ));

    let before = host.run(STATE);
    for (command, expected) in [
        (
            "addon install dry --name two --secret-file settings.key=password --wait",
            "Would install add-on two",
        ),
        ("addon install dry --cluster eu", "exists as specified already"),
        ("addon upgrade dry --secret-file settings.key=password --label a=b", "eu: 1.0.0"),
        ("addon pause dry", "Would pause dry"),
        ("sync create two --inline manifests.yaml --cluster eu", "to eu. Nothing was changed"),
        ("sync update kept --add-cluster eu", "eu: 1 object would change"),
        ("sync pause kept", "Would pause kept"),
        ("app create two --addon dry", "Would create two on local, with 1 add-on"),
        ("app retry shop", "Would run the checks"),
        ("app delete shop --wait", "Would delete shop"),
        ("cluster add eu --kubeconfig remote.kubeconfig --label a=b", "Would renew the credentials of eu"),
        ("cluster remove eu", "Would release Addon dry"),
        ("cluster remove eu --abandon", "Would abandon Addon dry"),
        ("cluster claim eu", "already manages eu"),
        ("backup --out out/", "encrypted to this appliance's key"),
        ("backup-key --out out/key", "Would save a new key"),
    ] {
        assert_contains(&host.run(&format!("moorage {command} --dry-run")), &[expected]);
    }
    let manifest =
        ["addon.yaml is a manifest of the kind Addon", "moorage diff -f addon.yaml", "moorage apply -f"];
    for (command, expected) in [
        ("addon install dry --dry-run", &["already exists"][..]),
        ("addon install dry --name two --label a/b/c=d --dry-run", &["metadata.labels"]),
        ("addon upgrade dry --label a/b/c=d --dry-run", &["metadata.labels"]),
        ("app create shop --addon dry --dry-run", &["already exists"]),
        ("cluster add again --kubeconfig remote.kubeconfig --dry-run", &["already enrolled here, as eu"]),
        ("backup --out out/ --encrypt-to nobody --dry-run", &["not an age public key"]),
        ("backup --out password/backup --dry-run", &["cannot write in password"]),
        ("backup-key --out password --dry-run", &["is not this key"]),
        ("move --back --dry-run", &["has not moved"]),
        ("reset --yes --dry-run", &["appliance.json", "the daemon is running"]),
        ("compact --dry-run", &["Would compact", "the daemon is running"]),
        ("up --dry-run", &["the daemon is running"]),
        ("addon install dry --name two -f addon.yaml", &manifest),
        ("addon upgrade dry -f addon.yaml", &manifest),
        ("addon diff dry -f addon.yaml", &manifest),
        ("sync update kept -f addon.yaml", &manifest),
        ("app create two -f addon.yaml", &manifest),
    ] {
        assert_contains(&host.fails(&format!("moorage {command}")), expected);
    }
    assert_eq!(host.run(STATE), before);

    host.stop("TERM");
    assert_contains(&host.run("moorage reset --yes --dry-run"), &["Nothing was changed"]);
    assert_contains(&host.run("moorage compact --dry-run"), &["Would compact"]);
    assert_contains(&host.run("moorage up --no-node --dry-run"), &["Would start appliance"]);
}
