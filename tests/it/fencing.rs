//! Tests fencing with a copy of an appliance's disk, a snapshot that is rolled back, and a cluster that is
//! rebuilt.

use crate::harness::{APPLIANCE_ADDRESS, Chart, Host, REMOTE_ADDRESS, assert_contains, config_map};

const COPY_ADDRESS: &str = "192.0.2.3";
const DATA: &str = "/var/lib/moorage";

#[test]
fn only_one_copy_of_an_appliance_manages_a_cluster_and_a_rebuilt_cluster_gets_its_add_ons_again() {
    let [original, copy, cluster] = ["cloned", "clone", "contested"].map(Host::new);
    original.connect(APPLIANCE_ADDRESS, &cluster, REMOTE_ADDRESS);
    copy.connect(COPY_ADDRESS, &cluster, REMOTE_ADDRESS);
    original.start("--no-node --engine upstream");
    start_cluster(&cluster, &original);
    original.wait_until_ready();
    original.run("moorage cluster add eu --kubeconfig eu.kubeconfig --label env=prod");
    for name in ["steady", "newer"] {
        Chart::new(&original, name, "1.0.0").offer("");
        original.run(&format!("moorage addon install {name} --selector env=prod"));
    }
    original.create_sync("plain", &config_map("plain", "red"), "--cluster eu --wait");
    ["steady", "newer"].iter().for_each(|name| original.until_ready(name));
    // Take the snapshot as a hypervisor does: at one instant, while the daemon runs.
    let etcd = original.run("pidof etcd");
    original.run(&format!(
        "kill -STOP {etcd} && cp -a {DATA}/engine/etcd snapshot && cp -a {DATA} ../clone/disk && kill -CONT {etcd}"
    ));

    a_copy_of_the_disk_is_fenced_off(copy, &cluster);
    a_rolled_back_snapshot_needs_confirmation(&original, &cluster);
    a_rebuilt_cluster_takes_its_old_name(&original, &cluster);
}

fn start_cluster(cluster: &Host, appliance: &Host) {
    cluster.up(&format!("--no-node --external-address {REMOTE_ADDRESS}"));
    appliance.write("eu.kubeconfig", &cluster.run("moorage kubeconfig"));
}

/// The original has changed nothing since it was copied, so both appliances have the same fencing serial.
fn a_copy_of_the_disk_is_fenced_off(copy: Host, cluster: &Host) {
    let before = cluster.resource_versions();
    copy.run(&format!("mkdir -p {DATA} && cp -a disk/. {DATA} && rm -r disk"));
    copy.up("--no-node --engine upstream");
    copy.run("moorage addon upgrade steady --set settings.colour=green");
    copy.until_addon("steady", "Paused Differs");
    assert_contains(
        &copy.until("moorage problems", "copied from a disk"),
        &["no pod runs", "moorage confirm"],
    );
    assert_eq!(cluster.resource_versions(), before);
}

fn a_rolled_back_snapshot_needs_confirmation(appliance: &Host, cluster: &Host) {
    appliance.run("moorage addon upgrade newer --set settings.colour=blue --wait");
    appliance.write("plain.yaml", &config_map("plain", "blue"));
    appliance.run("moorage sync update plain --inline plain.yaml --wait");
    let before = cluster.resource_versions();
    appliance.stop("TERM");
    // The other files stay in place, as they do when a disk is rolled back.
    appliance
        .run(&format!("rm -r {DATA}/engine/etcd && cp -a snapshot {DATA}/engine/etcd && rm -r snapshot"));
    appliance.up("--no-node --engine upstream");
    let problems = appliance.until("moorage problems", "Cluster default/eu: Failed (AnotherMaster)");
    assert_contains(&problems, &["rolled back", "moorage cluster claim eu"]);
    appliance.until_addon("steady", "Paused InSync");
    appliance.until_addon("newer", "Paused AnotherMaster");
    appliance.until_sync("plain", "Paused AnotherMaster");
    assert_contains(
        &appliance.run("moorage cluster claim --all --dry-run"),
        &["Addon newer differs from the cluster, and would be paused", "Would claim eu"],
    );
    appliance.until_addon("newer", "Paused AnotherMaster");
    assert_eq!(cluster.resource_versions(), before);

    let claimed = appliance.run("moorage cluster claim --all --wait 2>&1");
    assert_contains(&claimed, &["moorage addon resume newer", "moorage sync resume plain", "Claimed eu"]);
    appliance.until_ready("steady");
    appliance.until_addon("newer", "Paused Paused");
    appliance.until_sync("plain", "Paused Paused");
    assert_eq!([cluster.setting("newer", "colour"), cluster.setting("plain", "colour")], ["blue", "blue"]);
    appliance.run("moorage sync resume plain");
    cluster.until_setting("plain", "colour", "red");
}

fn a_rebuilt_cluster_takes_its_old_name(appliance: &Host, cluster: &Host) {
    cluster.stop("TERM");
    cluster.run("moorage reset --yes");
    start_cluster(cluster, appliance);
    let add = "moorage cluster add eu --kubeconfig eu.kubeconfig --wait";
    assert_contains(&appliance.fails(add), &["another cluster", "--replace"]);
    cluster.assert_no_ownership_labels("kube-system");

    assert_contains(&appliance.run(&format!("{add} --replace")), &["Replaced eu"]);
    cluster.until_setting("steady", "colour", "grey");
    cluster.until_setting("plain", "colour", "red");
    appliance.until_ready("steady");
    appliance.until_sync("plain", "Ready Ready");
    appliance.until_addon("newer", "Paused Paused");
    assert_eq!(cluster.revisions("steady"), ["deployed"]);
    cluster.fails("kubectl get namespace newer");
    assert_contains(&appliance.run("moorage cluster list"), &["env=prod"]);

    appliance.run("moorage cluster remove eu --wait");
    cluster.until_unenrolled();
    assert!(!appliance.run("kubectl -n moorage-system get configmaps -o name").contains("serial."));
}
