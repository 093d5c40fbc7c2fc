//! Tests that data from earlier versions of Moorage still opens without loss. `tests/fixtures/make` describes
//! each generation of fixtures.

use crate::harness::{Host, assert_contains};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
/// The fixtures have no private keys, so the CAs must be regenerated.
const FORGET_AUTHORITIES: &str = "rm /var/lib/moorage/pki/*.crt";

/// Asserts that the appliance kept its history, records and Secrets, and deployed nothing again.
fn assert_carries_on(host: &Host) {
    host.until_ready("shop");
    host.until_addon("freed", "Unmanaged");
    assert_contains(&host.run("moorage addon show shop"), &["Installing", "Upgrading"]);
    assert_contains(&host.run("moorage tenant usage && moorage tenant list"), &["blue"]);
    host.run("kubectl -n notes delete configmap notes");
    host.until_setting("notes", "colour", "green");
    assert_eq!(host.revisions("shop"), ["superseded", "deployed"]);
    assert_eq!(host.setting("shop", "colour"), "blue");
    host.run("moorage addon adopt freed --wait");
    assert_eq!(host.revisions("freed"), ["deployed"]);
}

/// Asserts that the appliance kept a tenant's usage by offering, and a channel's halted rollout.
fn assert_service_carries_on(host: &Host) {
    assert_contains(&host.run("moorage tenant usage blue --by-offering"), &["staged"]);
    host.until("moorage offering status staged", "halted by the appliance owner");
    assert_eq!(host.json("kubectl -n blue get addon staged")["status"]["version"], "1.0.0");
    // A wave would not wait for an Addon that is still paused after the restore.
    host.until_ready("staged -n blue");
    host.run("moorage offering resume staged");
    host.until("moorage offering status staged", "waits for approval");
    host.run("moorage offering approve staged --wait");
    assert_eq!(host.json("kubectl -n blue get configmap staged")["data"]["colour"], "amber");
}

#[test]
fn the_data_directory_and_the_backup_of_every_generation_open() {
    let entries = std::fs::read_dir(FIXTURES).unwrap().map(|entry| entry.unwrap().path());
    let generations: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(!generations.is_empty());
    for path in &generations {
        let folder = path.display();
        let is_first = path.ends_with("1");
        let assert_is_whole = |host: &Host| {
            assert_carries_on(host);
            if !is_first {
                assert_service_carries_on(host);
            }
        };
        let host = Host::new("fixture");
        host.run(&format!("tar -C /var/lib -xf {folder}/data.tar.zst && {FORGET_AUTHORITIES}"));
        host.up("--engine upstream --no-node");
        // Later generations record which disk they were on, so an unpacked one counts as a copy.
        if !is_first {
            host.run("moorage confirm");
        }
        assert_is_whole(&host);
        let timeline = host.run("moorage problems --timeline");
        assert_eq!(timeline.matches("shpo").count(), 1, "an open problem does not open again:\n{timeline}");
        host.run("test ! -e /var/lib/moorage/journal/damaged");

        host.stop("TERM");
        host.run(&format!(
            "rm -r /var/lib/moorage && moorage restore {folder}/backup.tar.zst && {FORGET_AUTHORITIES}"
        ));
        host.up("--engine upstream");
        host.run("moorage confirm");
        assert_is_whole(&host);
    }
}
