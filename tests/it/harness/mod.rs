//! The test harness: isolated hosts, the servers and fixtures that tests need, and two shared appliances.
//!
//! Most tests call [`appliance`] and [`remote`], and run commands with [`Host::run`] and [`Host::until`]. A
//! test that restarts or reconfigures the daemon calls [`dedicated_appliance`].
//!
//! `host` runs commands, and `steps` adds common actions and waits. `chart`, `objects` and `repository` build
//! inputs. `http`, `dns`, `registry`, `prometheus` and `k3s` provide servers. `browser` drives the console,
//! and `takeover` sets up a leader failover.
//!
//! On a shared appliance, give the test's offering, Addon and namespace one name that no other test uses.
//! Leave the Clusters in `default` as they are. To label a cluster, enrol it with [`Host::enrol_remote_in`].

pub mod browser;
mod chart;
pub mod dns;
mod host;
pub mod http;
pub mod k3s;
mod objects;
mod prometheus;
pub mod registry;
mod repository;
mod steps;
pub mod takeover;

use std::sync::LazyLock;

pub use chart::Chart;
pub use host::{Host, optional_input, test_data, tools};
pub use objects::{config_map, crd, deployment, webhook};
pub use prometheus::Prometheus;
pub use repository::Repository;

pub const APPLIANCE_ADDRESS: &str = "192.0.2.1";
pub const REMOTE_ADDRESS: &str = "192.0.2.2";

/// The shared appliance and workload cluster. Each runs until its pipe from the test process closes.
static SHARED: LazyLock<(Host, Host)> = LazyLock::new(|| {
    let (appliance, remote) =
        connected_pair("appliance", "--owner-namespaces default,doomed,regions", "remote");
    appliance.write("remote.kubeconfig", &remote.run("moorage kubeconfig"));
    appliance.run("moorage cluster add remote --kubeconfig remote.kubeconfig --label env=test --wait");
    (appliance, remote)
});

/// Starts an appliance with these flags and a workload cluster that it can reach, and waits until both are
/// ready. The cluster is not enrolled.
pub fn connected_pair(appliance_name: &str, flags: &str, remote_name: &str) -> (Host, Host) {
    let appliance = Host::new(appliance_name);
    let remote = Host::new(remote_name);
    appliance.connect(APPLIANCE_ADDRESS, &remote, REMOTE_ADDRESS);
    appliance.start(&format!("--external-address {APPLIANCE_ADDRESS} {flags}"));
    remote.start(&format!("--external-address {REMOTE_ADDRESS}"));
    appliance.wait_until_ready();
    remote.wait_until_ready();
    (appliance, remote)
}

/// Returns the shared appliance. It has a node, and [`remote`] is enrolled on it as `remote`.
pub fn appliance() -> &'static Host {
    &SHARED.0
}

/// Returns the shared workload cluster, which has a node.
pub fn remote() -> &'static Host {
    &SHARED.1
}

/// Starts an appliance for one test alone, and waits until it is ready. Use this for a test that would
/// disturb the shared appliance.
pub fn dedicated_appliance(name: &str, flags: &str) -> Host {
    let host = Host::new(name);
    host.up(flags);
    host
}

/// Asserts that `text` contains every one of `parts`.
#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
