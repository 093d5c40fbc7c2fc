//! Tests the staged release of a channel's new version across tenants.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::harness::{Chart, Host, appliance, assert_contains, http};

const POLICY: &str = "rollout: {waves: [{selector: {matchLabels: {ring: canary}}}, {approval: true}]}";

/// Returns the version that runs for the canary, for the other tenant, and for the owner.
fn versions(host: &Host) -> String {
    host.run("echo $(for n in early late staged; do kubectl -n $n get configmap staged -o 'jsonpath={.data.version} '; done)")
}

fn assert_dry_run_changes_nothing(host: &Host, command: &str) {
    let stored = "kubectl get offering staged -o 'jsonpath={.spec} {.metadata.annotations}'";
    let before = host.run(stored);
    assert_contains(&host.run(&format!("moorage offering {command} --dry-run 2>&1")), &["--plan"]);
    assert_eq!(host.run(stored), before);
}

#[test]
fn a_channel_reaches_tenants_in_waves_halts_on_a_failure_and_can_be_taken_back() {
    let host = Host::new("channels");
    let received = Arc::new(Mutex::new(Vec::<Value>::new()));
    let inbox = received.clone();
    http::serve(host.listen("127.0.0.1:8061"), move |request| {
        inbox.lock().push(serde_json::from_slice(&request.body).unwrap());
        Vec::new()
    });
    host.configure("[[notify]]\nurl = 'http://127.0.0.1:8061'\ntopics = ['rollout']");
    host.up("--no-node");
    Chart::new(&host, "staged", "1.0.0");
    Chart::new(&host, "staged", "1.1.0").with("templates/bad.yaml", "{{ fail \"broken\" }}");
    Chart::new(&host, "staged", "1.2.0").offer(&format!("channels: {{stable: 1.0.0}}, {POLICY}"));
    host.run(
        "for t in early late; do
           moorage tenant create $t --local-offerings staged && moorage -n $t addon install staged --wait || exit
         done
         kubectl label tenant early ring=canary && moorage addon install staged --wait
         moorage tenant kubeconfig late >late.kubeconfig && XDG_CONFIG_HOME=$PWD/laptop moorage login late.kubeconfig",
    );
    let tenant = "XDG_CONFIG_HOME=$PWD/laptop moorage";

    let preview = host.run("moorage offering promote staged 1.1.0 --dry-run");
    assert_contains(
        &preview,
        &["from 1.0.0 to 1.1.0", "Wave 1 (ring=canary)", "late", "Wave 4 (owner namespaces"],
    );
    assert_eq!(host.json("kubectl get offering staged")["spec"]["channels"]["stable"], "1.0.0");
    assert_contains(&host.fails("moorage offering promote staged 1.1"), &["there is no version `1.1`"]);

    assert_contains(
        &host.fails("moorage offering promote staged 1.1.0 --wait"),
        &["halted, because 1 Addon failed"],
    );
    assert_contains(&host.run("moorage offering status staged"), &["Halted", "early", "broken"]);
    host.until("moorage problems --kind offering", "ChannelHalted");
    host.until_true("a notification of the halt", || {
        received.lock().iter().any(|event| event["data"]["rollout"]["state"] == "Halted")
    });
    assert_contains(
        &host.run(&format!("{tenant} addon show staged")),
        &["Ready", "has not reached this add-on"],
    );
    assert!(!host.run("kubectl --kubeconfig late.kubeconfig get offering staged -o yaml").contains("early"));
    for command in ["status staged", "resume staged", "promote staged 1.2.0"] {
        assert_contains(&host.fails(&format!("{tenant} offering {command}")), &["appliance's owner"]);
    }
    host.run("moorage offering rollback staged --wait");
    host.until_ready("staged -n early");
    assert_eq!(versions(&host), "1.0.0 1.0.0 1.0.0");

    host.run("moorage offering promote staged 1.2.0");
    host.until("moorage offering status staged", "wave 2 waits for approval");
    assert_dry_run_changes_nothing(&host, "approve staged");
    assert_dry_run_changes_nothing(&host, "halt staged");
    host.run("moorage offering halt staged");
    host.until("kubectl get offering staged", "halted by the appliance owner");
    host.stop("KILL");
    host.up("--no-node");
    assert_contains(&host.fails("moorage offering approve staged"), &["is halted"]);
    assert_dry_run_changes_nothing(&host, "resume staged");
    host.run("moorage offering resume staged");
    host.until("kubectl get offering staged", "wave 2 waits for approval");
    assert_eq!(versions(&host), "1.2.0 1.0.0 1.0.0");
    host.run("moorage offering approve staged --wait");
    assert_eq!(versions(&host), "1.2.0 1.2.0 1.2.0");

    let deprecate = "deprecate staged 1.2.0 --date 2031-06-30 --message 'Move to 2.'";
    assert_dry_run_changes_nothing(&host, deprecate);
    host.run(&format!("moorage offering {deprecate}"));
    let views = ["addon show staged", "catalog staged", "fleet"].map(|view| format!("{tenant} {view}"));
    for view in &views {
        host.until(view, "its last day of support is 2031-06-30. Move to 2.");
    }
    host.run("moorage offering deprecate staged 1.2.0 --undo");
    host.until_true("no notice", || views.iter().all(|view| !host.run(view).contains("2031-06-30")));

    assert_dry_run_changes_nothing(&host, "rollback staged");
    host.run("moorage offering rollback staged --wait");
    assert_eq!(versions(&host), "1.0.0 1.0.0 1.0.0");
    assert_eq!(host.run("kubectl get addons -A -o 'jsonpath={..forceVersion}'"), "");
}

#[test]
fn an_addon_that_joins_during_a_rollout_keeps_its_version_until_its_turn() {
    let host = appliance();
    Chart::new(host, "joiner", "1.0.0");
    Chart::new(host, "joiner", "2.0.0");
    Chart::new(host, "joiner", "3.0.0")
        .offer("channels: {stable: 1.0.0}, rollout: {waves: [{approval: true}]}");
    host.run(
        "for t in joiner-old joiner-new; do moorage tenant create $t --local-offerings joiner; done
         moorage -n joiner-old addon install joiner --wait
         moorage -n joiner-new addon install joiner --version 2.0.0 --wait
         moorage offering promote joiner 3.0.0",
    );
    host.until("kubectl get offering joiner", "waits for approval");
    let version = || host.run("kubectl -n joiner-new get configmap joiner -o jsonpath={.data.version}");
    host.run("moorage -n joiner-new addon upgrade joiner --channel stable --wait");
    assert_eq!(version(), "2.0.0");
    host.until("moorage offering status joiner", "joiner-new");
    host.run("moorage offering approve joiner --wait");
    assert_eq!(version(), "3.0.0");
}

#[test]
fn a_tenants_own_window_and_waves_hold_within_its_turn() {
    let host = appliance();
    Chart::new(host, "curfew", "1.0.0");
    Chart::new(host, "curfew", "2.0.0");
    Chart::new(host, "curfew", "3.0.0")
        .offer("channels: {stable: 1.0.0}, rollout: {waves: [{selector: {matchLabels: {curfew: early}}}]}");
    host.run(
        "for turn in early late; do
           moorage tenant create curfew-$turn --local-offerings curfew --label curfew=$turn
           moorage -n curfew-$turn addon install curfew --wait
         done",
    );
    let versions = "echo $(for turn in early late; do kubectl -n curfew-$turn get configmap curfew -o 'jsonpath={.data.version} '; done)";
    let tomorrow = jiff::Timestamp::now().in_tz("UTC").unwrap().tomorrow().unwrap().strftime("%a");
    let window = format!("windows: [{tomorrow} 12:00-13:00]");
    for (from, to, rollout, reason, progress) in [
        ("1.0.0", "2.0.0", window.as_str(), "WaitingForWindow", "Delayed"),
        ("2.0.0", "3.0.0", "windows: null, waves: [{approval: true}]", "WaitingForApproval", "Blocked"),
    ] {
        host.run(&format!(
            "kubectl -n curfew-early patch addon curfew --type merge -p 'spec: {{rollout: {{{rollout}}}}}'
             moorage offering promote curfew {to}"
        ));
        host.until_addon("curfew -n curfew-early", reason);
        host.until("moorage offering status curfew", progress);
        assert_eq!(host.run(versions), format!("{from} {from}"));
        host.run("moorage -n curfew-early addon approve curfew --now --wait");
        host.until(versions, &format!("{to} {to}"));
        host.until_ready("curfew -n curfew-late");
    }
}
