//! Tests the view of the fleet, upgrades by label, and an add-on's values and logs, for the appliance's owner
//! and for tenants that are logged in from elsewhere.

use serde_json::{Value, json};

use crate::harness::{Chart, Host, appliance, assert_contains};

/// A chart that generates a password, and logs it together with a secret value.
const TALKER: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {password: generated-by-the-chart}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: main
          image: localhost/busybox:bundled
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          envFrom: [{secretRef: {name: {{ .Release.Name }}}}]
          command: [sh, -c, 'echo first; echo {{ .Release.Name }} has $password and {{ .Values.settings.dsn }}; sleep 3600']
"#;

/// Logs in as a member of a tenant, and returns the moorage command that has that login.
fn log_in(host: &Host, tenant: &str, role: &str) -> String {
    let moorage = format!("XDG_CONFIG_HOME=$PWD/{tenant}-{role} moorage");
    host.run(&format!(
        "moorage tenant kubeconfig {tenant} --role {role} >{tenant}-{role}.kubeconfig && {moorage} login {tenant}-{role}.kubeconfig"
    ));
    moorage
}

/// Returns some fields of each item of a list, as one line of text for each.
fn columns(list: &Value, fields: &[&str]) -> Vec<String> {
    let cell = |value: &Value| value.as_str().map_or(value.to_string(), Into::into);
    let row = |item: &Value| fields.iter().map(|field| cell(&item[field])).collect::<Vec<_>>().join(" ");
    list.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn the_fleet_shows_what_is_outdated_and_is_upgraded_by_label() {
    let host = appliance();
    Chart::new(host, "armada", "1.0.0");
    Chart::new(host, "armada", "2.0.0").offer("channels: {stable: 2.0.0}, parameters: [settings]");
    host.run("moorage tenant create armada-co --local-offerings armada");
    let tenant = log_in(host, "armada-co", "admin");
    let old = "addon install armada --version 1.0.0 --label armada=early --wait";
    host.run(&format!(
        "moorage {old} --name armada-a --cluster local --cluster remote && {tenant} {old} --name armada-t &&
         moorage {old} --name armada-gone && moorage addon release armada-gone &&
         moorage addon install armada --name armada-new --wait"
    ));

    let fleet =
        |command: &str| columns(&host.json(command), &["addon", "cluster", "version", "latest", "outdated"]);
    let outdated = [
        "armada-t local 1.0.0 2.0.0 Pinned",
        "armada-a local 1.0.0 2.0.0 Pinned",
        "armada-a remote 1.0.0 2.0.0 Pinned",
    ];
    assert_eq!(fleet("moorage fleet --offering armada --outdated"), outdated);
    assert_eq!(fleet("moorage fleet -l armada"), outdated);
    assert_eq!(
        fleet("moorage fleet --offering armada --version 2.0.0"),
        ["armada-new local 2.0.0 2.0.0 null"]
    );
    assert_eq!(fleet("moorage fleet -l armada --cluster remote"), outdated[2..]);
    for flags in ["", "-A", "-l armada=early"] {
        assert_eq!(fleet(&format!("{tenant} fleet {flags}")), outdated[..1]);
    }
    assert!(fleet(&format!("{tenant} fleet -n default")).is_empty());
    let summary = host.json("moorage fleet --offering armada --summary");
    assert_eq!(
        columns(&summary, &["version", "namespaces", "installations", "outdated"]),
        ["1.0.0 2 3 3", "2.0.0 1 1 0"]
    );
    assert_contains(&host.run("moorage fleet --offering armada"), &["armada-co/armada-t", "pinned"]);
    assert_contains(&host.fails("moorage fleet --offering armda --outdated"), &["did you mean `armada`?"]);
    assert_contains(&host.run("moorage cluster list -A"), &["armada-co/local", "default/remote"]);
    assert_contains(&host.run("moorage cluster show remote"), &["env=test", "armada-a"]);

    let viewer = log_in(host, "armada-co", "viewer");
    let by_viewer = format!("{viewer} addon upgrade -l armada --channel stable");
    assert_contains(
        &host.run(&format!("{by_viewer} --dry-run 2>&1")),
        &["WouldUpdate", "you may not make it"],
    );
    assert_contains(&host.fails(&by_viewer), &["Refused", "forbidden"]);
    let upgrade = "moorage addon upgrade -A -l armada=early --channel stable";
    let preview = host.fails(&format!("{upgrade} --dry-run"));
    assert_contains(&preview, &["WouldUpdate", "armada-gone is released", "1 Refused out of 3 add-ons"]);
    assert_eq!(fleet("moorage fleet -l armada"), outdated);
    let plan = &preview.split_once("--plan ").unwrap().1[..16];
    assert_contains(&host.fails(&format!("{upgrade} --set settings.a=b --plan {plan}")), &["out of date"]);
    let upgraded = host.failing_json(&format!("{upgrade} --plan {plan} --wait"));
    assert_eq!(
        columns(&upgraded, &["name", "to", "result"]),
        ["armada-t 2.0.0 Ready", "armada-a 2.0.0 Ready", "armada-gone null Refused"]
    );
    host.until("moorage fleet --offering armada --outdated", "No add-on matches");
    assert_contains(&host.run(&format!("{tenant} addon upgrade -l armada --channel stable")), &["Unchanged"]);
    assert_contains(&host.fails("moorage addon upgrade -l armada=erly --channel stable"), &["no add-on"]);
}

#[test]
fn values_and_logs_are_masked_and_logs_need_the_right_to_read_them() {
    let host = appliance();
    Chart::new(host, "talker", "1.0.0")
        .with("values.yaml", "settings: {colour: grey, dsn: '', size: s, zone: none}")
        .with("templates/talker.yaml", TALKER)
        .offer(
            "parameters: [settings], presets: {big: {values: {settings: {size: xl}}}}, defaultPreset: big",
        );
    host.run("moorage tenant create talker --offerings talker --local-offerings talker --max-pods 2");
    let admin = log_in(host, "talker", "admin");
    let viewer = log_in(host, "talker", "viewer");
    host.run(&format!(
        "printf open-sesame >talker.dsn && {admin} cluster add far --kubeconfig remote.kubeconfig --wait &&
         {admin} addon install talker --cluster local --cluster far --secret-file settings.dsn=talker.dsn \
             --set-string 'settings.zone=$\\{{cluster.name\\}}' --wait"
    ));

    assert_contains(&host.fails(&format!("{viewer} addon values talker")), &["far, local", "--cluster"]);
    let found = host.json(&format!("{viewer} addon values talker --cluster far --all"));
    let values = [
        "settings.colour grey true",
        "settings.dsn *** true",
        "settings.size xl true",
        "settings.zone far true",
    ];
    assert_eq!(columns(&found["values"], &["path", "value", "deployed"]), values);
    let origins: Value =
        found["values"].as_array().unwrap().iter().map(|one| one["origin"]["kind"].clone()).collect();
    assert_eq!((origins, &found["deployed"]), (json!(["Chart", "Secret", "Preset", "Values"]), &json!(true)));
    assert_contains(&host.run(&format!("{viewer} addon values talker --cluster local")), &["preset big"]);

    for (moorage, cluster) in [(&admin, "far"), (&viewer, "local")] {
        let logs = format!("{moorage} addon logs talker --cluster {cluster}");
        assert_contains(&host.until(&logs, "talker has"), &["/main] first", "/main] talker has *** and ***"]);
        assert_eq!(
            host.json(&format!("{logs} --tail 1"))["containers"][0]["lines"],
            json!(["talker has *** and ***"])
        );
    }
    for (command, expected) in [
        (format!("{viewer} addon logs talker --cluster far"), "may not get secrets"),
        (format!("{admin} addon logs talker -n default"), "may not get addons"),
        (format!("{admin} addon values talker -n default"), "may not get addons"),
        (format!("{admin} addon logs talker --cluster far --pod coredns"), "no pod `coredns`"),
        (format!("{admin} addon logs talker --cluster far --container mian"), "did you mean `main`?"),
        (format!("{admin} addon logs talker --cluster far --previous"), "previous terminated container"),
    ] {
        assert_contains(&host.fails(&command), &[expected]);
    }
    host.run(&format!(
        "{admin} addon pause talker --wait && {admin} addon upgrade talker --set settings.size=m"
    ));
    assert_contains(
        &host.run(&format!("{viewer} addon values talker --cluster far 2>&1")),
        &["xl", "a later change"],
    );
    host.run(&format!("{admin} addon resume talker && {admin} addon uninstall talker --wait && {admin} cluster remove far --wait"));
}
