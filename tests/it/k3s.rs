//! The k3s engine, against the stand-in.

use crate::harness::{
    Chart, Host, assert_says,
    k3s::{BROKEN, NEW, OLD},
};

const FOLDER: &str = "/var/lib/rancher/k3s";

fn start(host: &Host, flags: &str) {
    host.up(&format!("--engine auto {flags}"));
}

fn on_k3s(name: &str, version: &str, flags: &str) -> Host {
    let host = Host::with_k3s_mirror(name, &format!("engineVersion = '{version}'"));
    start(&host, flags);
    host
}

#[test]
fn k3s_is_fetched_and_run_and_a_new_address_or_host_name_is_survived() {
    let host = Host::with_k3s_mirror("k3s", &format!("engineVersion = '{NEW}'"));
    host.spawn("daemon", "INVOCATION_ID=7 HTTPS_PROXY=http://127.0.0.1:9 SECRET=x exec moorage up");
    host.wait_until_ready();
    assert_says(&host.run("moorage status"), &[&format!("k3s {NEW}, with a node")]);
    assert_says(&host.run("kubectl get storageclass"), &["local-path (default)"]);
    assert_says(
        &host.run(&format!("ls {FOLDER}/agent/images {FOLDER}/server/db")),
        &[NEW, "busybox.tar", "state.db-wal"],
    );
    let environment = host.run(&format!("cat {FOLDER}/stand-in-env.json"));
    assert_says(&environment, &["INVOCATION_ID", "localhost,127.0.0.1,k3s,198.51.100.1"]);
    assert!(!environment.contains("SECRET"));
    Chart::new(&host, "kept", "1.0.0").offer("");
    host.run("moorage addon install kept --wait");
    let before =
        (host.cluster_id(), host.identities("kept", "configmaps"), host.identities("default", "nodes"));

    host.run("hostname renamed");
    host.take_address("198.51.100.77");
    host.until("kubectl --server https://198.51.100.77:6443 get nodes -o wide", "198.51.100.77");
    host.wait_until_ready();

    // A kill, and an empty cache file on which k3s would wait for ever.
    host.stop("KILL");
    host.run(&format!("truncate --size 0 {FOLDER}/server/tls/dynamic-cert.json"));
    start(&host, "");
    assert_eq!(
        (host.cluster_id(), host.identities("kept", "configmaps"), host.identities("default", "nodes")),
        before
    );

    host.stop("TERM");
    assert_says(&host.fails("moorage up --engine upstream"), &["has the k3s engine"]);
    assert_says(&host.run("moorage compact"), &["Compacted"]);
    assert_says(
        &host.fails(&format!("mv {FOLDER}/server/db away && moorage up")),
        &["state.db is missing or empty"],
    );
    host.configure("k3s.datastore = 'sqlite:///run/other.db'");
    assert_says(&host.fails("moorage up"), &["holds another cluster"]);
    host.run(&format!(
        "rm {FOLDER}/stand-in-env.json && moorage reset --yes && ! pgrep 'kube|etcd' && test ! -e {FOLDER}"
    ));
}

#[test]
fn what_keeps_k3s_from_starting_is_named() {
    let host = Host::with_k3s_mirror("k3s-refused", "");
    let up = format!("moorage up --no-node --engine-version {NEW}");
    host.run(&format!("mkdir -p {FOLDER}/server"));
    assert_says(&host.fails(&up), &["belongs to another k3s", "k3s.dataDir"]);
    for (section, expected) in [
        ("config.no-such-key = true", "no-such-key"),
        ("datastore = 'postgres://me:hunter2@127.0.0.1/k'", "the postgres datastore is unreachable"),
    ] {
        host.configure(&format!(
            "k3sMirror = 'http://127.0.0.1'\n[k3s]\ndataDir = '/var/lib/k3s'\n{section}"
        ));
        let failure = host.fails(&up);
        assert_says(&failure, &["k3s did not start", expected]);
        assert!(!failure.contains("hunter2"));
    }

    host.configure("k3sMirror = 'http://127.0.0.1'");
    host.run(&format!("echo >>mirror/{OLD}/k3s"));
    assert_says(
        &host.fails(&format!("moorage fetch --engine k3s --engine-version {OLD}")),
        &["is not the pinned file"],
    );
    // The mirror lacks the pinned release.
    assert_says(&host.run("moorage fetch --data-dir elsewhere"), &["Every program of 1.34.3"]);
}

#[test]
fn a_damaged_datastore_is_not_started_on_and_its_backup_restores_here_and_elsewhere() {
    let host = on_k3s("k3s-damaged", NEW, "");
    host.run("kubectl create secret generic kept --from-literal key=precious");
    // The stand-in writes to SQLite a moment after the API server has answered.
    host.until(&format!("grep -rl /registry/secrets/default/kept {FOLDER}/server/db"), "state.db");
    host.run("moorage backup --out backup");
    let (id, password) = (host.cluster_id(), host.run("cat /etc/rancher/node/password"));
    host.stop("KILL");
    host.run(&format!("pkill -9 'k3s|kube|etcd' && cd {FOLDER}/server/db && rm state.db-* && yes | head -c 9000 >state.db || true"));
    assert_says(&host.fails("moorage up"), &["state.db cannot be used", "moorage restore"]);

    let other = Host::with_k3s_mirror("k3s-other", "");
    let refused = other.fails(&format!("mkdir -p {FOLDER}/agent && moorage restore ../k3s-damaged/backup"));
    assert_says(&refused, &["belongs to another k3s"]);
    other.run(&format!("rmdir {FOLDER}/agent"));
    for (host, flag) in [(&host, "--yes"), (&other, "")] {
        host.run(&format!("moorage restore ../k3s-damaged/backup {flag}"));
        start(host, "");
        host.run("moorage confirm");
        assert_eq!(
            (host.cluster_id(), host.run("cat /etc/rancher/node/password")),
            (id.clone(), password.clone())
        );
        assert_eq!(host.run("kubectl get secret kept -o jsonpath={.data.key} | base64 -d"), "precious");
        assert_eq!(host.run("kubectl get nodes -o name"), "node/k3s-damaged");
    }
    host.run(&format!("grep -qx y {FOLDER}/set-aside/*/server/db/state.db"));
}

#[test]
fn a_release_that_wrecks_the_datastore_is_rolled_back_and_a_channel_is_followed_a_minor_at_a_time() {
    let host = on_k3s("k3s-upgrade", OLD, "--no-node");
    host.run("kubectl create configmap kept");
    let before = (host.cluster_id(), host.identities("default", "configmaps"));
    assert_says(&host.fails("moorage upgrade --to v1.35.1+k3s1"), &["skips a minor", "1.34 first"]);
    assert_says(
        &host.fails(&format!("moorage upgrade --to {BROKEN}")),
        &[&format!("back at {OLD}"), "failed halfway"],
    );
    assert_says(
        &host.run("kubectl version; moorage problems"),
        &["Server Version: v1.33.4", "was rolled back"],
    );
    assert_eq!((host.cluster_id(), host.identities("default", "configmaps")), before);

    host.stop("TERM");
    host.configure("k3sMirror = 'http://127.0.0.1'\n[upgrade]\nchannel = 'stable'\nwindow = '00:00-00:00'");
    host.start("--engine auto --no-node");
    host.until("moorage status", NEW);
    assert_eq!((host.cluster_id(), host.identities("default", "configmaps")), before);
    // The next release is not on the mirror.
    assert_says(&host.until("moorage problems", "Appliance channel"), &["v1.35.1+k3s1"]);
    assert_eq!(host.run(&format!("ls {FOLDER}/data | grep -cE '^[0-9a-f]{{64}}$'")), "2");
}

#[test]
fn an_ejected_k3s_runs_from_its_stock_places() {
    let host = on_k3s("k3s-eject", NEW, "");
    host.run("mount -t tmpfs local /usr/local");
    Chart::new(&host, "kept", "1.0.0").offer("");
    host.run("moorage addon install kept --wait");
    let before =
        (host.cluster_id(), host.identities("kept", "configmaps"), host.identities("default", "nodes"));
    assert_says(&host.fails("moorage eject --yes"), &["--no-start"]);
    assert_says(&host.run("moorage eject --yes --no-start --export handover"), &["enable --now k3s.service"]);
    assert_says(&host.fails("moorage up"), &["has been ejected"]);
    assert_says(&host.run("cat handover/README.md"), &["k3s.service", "Addon default/kept"]);
    host.run("systemd-analyze verify /etc/systemd/system/*k3s*.{service,timer}");

    host.run(
        "rm -r /var/lib/moorage && mkdir /var/lib/moorage && ln -s /etc/rancher/k3s/k3s.yaml $KUBECONFIG",
    );
    host.spawn("k3s", "exec $(sed -n s/^ExecStart=//p /etc/systemd/system/k3s.service)");
    host.until("kubectl get --raw /readyz", "ok");
    assert_eq!(
        (host.cluster_id(), host.identities("kept", "configmaps"), host.identities("default", "nodes")),
        before
    );
    host.run("test -z \"$(kubectl get crds -o name)\" && handover/kits/default/addon-kept/local/upgrade.sh");
}
