//! What the node needs of the machine, and takes from it.

use crate::{
    harness::{
        Chart, Host, appliance, assert_says, outside, own_appliance,
        registry::{PASSWORD, Registry},
    },
    registries::assert_pulls,
};

#[test]
fn a_check_runs_as_a_user_above_65535() {
    let host = appliance();
    let check = "{name: who, job: {image: 'localhost/busybox:bundled', runAsUser: 1000650000,
                                   command: [grep, 'Uid:.1000650000', /proc/self/status]}}";
    Chart::new(host, "high-user", "1.0.0").offer(&format!("after: [{check}]"));
    host.run("moorage addon install high-user --wait");
}

/// The kubelet does the same when the disk fills, and every pod's sandbox needs that image.
#[test]
fn a_bundled_image_that_is_deleted_comes_back() {
    let host = own_appliance("swept", "--engine upstream");
    let ctr = "ctr --address /run/moorage-*/containerd.sock --namespace k8s.io images";
    assert_says(&host.run(&format!("{ctr} list name==localhost/busybox:bundled")), &["pinned=pinned"]);
    host.run(&format!("{ctr} remove --sync $({ctr} list --quiet)"));
    host.run("moorage addon install hello --wait");
}

#[test]
#[ignore = "needs MOORAGE_TEST_CONTAINERD"]
fn containerd_2_runs_pods_and_leaves_the_hosts_nri_socket_alone() {
    let Some(programs) = outside("MOORAGE_TEST_CONTAINERD") else { return };
    let host = Host::new("containerd-2");
    host.run(&format!(
        "for program in containerd containerd-shim-runc-v2 ctr; do mount --bind {}/$program $(which $program); done
         containerd --version | grep ' v\\?2\\.' && mkdir /run/nri && echo theirs >/run/nri/nri.sock",
        programs.display()
    ));
    let registry = Registry::serve(&host, "198.51.100.7");
    let mirror = format!("a.example: {{endpoint: ['{}'], rewrite: {{'^old/': 'new/'}}}}", registry.name);
    registry.configure(&host, &mirror, PASSWORD);
    registry.push_image("new/app", "1");
    host.up("--engine upstream");
    host.run("moorage addon install hello --wait");
    assert_pulls(&host, "rewritten", "a.example/old/app:1");
    assert_eq!(host.run("cat /run/nri/nri.sock"), "theirs");
    host.stop("TERM");
    host.run("moorage reset --yes && ! pgrep 'httpd|containerd'");
}
