//! Tests how versions, channels, presets and values are chosen.

use serde_json::json;

use crate::harness::{Chart, appliance, assert_contains};

#[test]
fn values_layer_in_order_and_their_sources_are_followed() {
    let host = appliance();
    let chart = Chart::new(host, "layers", "1.0.0");
    let all = |layer: &str, keys: &str| {
        format!(
            "{{settings: {{{}}}}}",
            keys.chars().map(|key| format!("{key}: {layer}, ")).collect::<String>()
        )
    };
    host.apply(&format!(
        "{{apiVersion: moorage.dev/v1alpha1, kind: Offering, metadata: {{name: layers}}, spec: {{parameters: [settings],
           versions: [{{version: 1.0.0, chart: {{url: 'file://{}/{}'}}, values: {}}}], presets: {{big: {{values: {}}}}}}}}}",
        host.folder.display(), chart.path, all("version", "abcde"), all("preset", "bcde"),
    ));
    let source = |kind: &str, field: &str, values: &str| {
        host.apply(&format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: layers}}, {field}: {{values.yaml: '{values}'}}}}"));
    };
    source("ConfigMap", "data", &all("map", "cde"));
    host.write("layers.yaml", "\u{feff}settings:\r\n  e: own\r\n  odd: \"a,b {{ x }} \\u0085$(id)\"\r\n");
    host.run("moorage addon install layers --preset big --values-from configmap/layers --values-from secret/layers -f layers.yaml");
    host.until_addon("layers", "valuesFrom names Secret default/layers");
    source("Secret", "stringData", &all("secret", "de"));
    host.until_ready("layers");
    assert_eq!(
        ["a", "b", "c", "d", "e"].map(|key| host.setting("layers", key)),
        ["version", "preset", "map", "secret", "own"]
    );
    assert_eq!(host.json("helm get values layers -n layers")["settings"]["odd"], "a,b {{ x }} \u{85}$(id)");

    source("Secret", "stringData", &all("rotated", "d"));
    host.until("kubectl -n layers get configmap layers -o yaml", "d: rotated");
    host.fails("kubectl get addon/layers installation/addon.layers.local -o yaml | grep rotated");

    let revisions = host.revisions("layers");
    source("Secret", "stringData", "");
    let waiting = host.until_addon("layers", "`values.yaml` in Secret default/layers is empty");
    assert_contains(&waiting, &["Pending WaitingForValues"]);
    source("Secret", "stringData", &all("rotated", "d"));
    host.until_ready("layers");
    assert_eq!(host.revisions("layers"), revisions);
}

#[test]
fn a_customized_addon_waits_for_consent_to_a_new_version() {
    let host = appliance();
    Chart::new(host, "rolling", "1.0.0");
    let chart = Chart::new(host, "rolling", "2.0.0")
        .offer("channels: {stable: 1.0.0}, parameters: [settings.colour]");
    host.run("moorage addon install rolling --set settings.colour=red --wait");
    let said = host.run("moorage addon install rolling --name bespoke --target-namespace bespoke --set settings.color=red --wait");
    assert_contains(&said, &["Customized by settings.color", "did you mean `settings.colour`?"]);

    chart.offer("channels: {stable: 2.0.0}, parameters: [settings.colour]");
    host.until("kubectl -n rolling get configmap rolling -o yaml", "version: 2.0.0");
    host.until("moorage addon show bespoke", "Version 2.0.0 waits");
    let status = &host.json("moorage addon show bespoke")["status"];
    assert_eq!(
        [&status["support"], &status["customValues"], &status["version"]],
        [&json!("Customized"), &json!(["settings.color"]), &json!("1.0.0")]
    );
    host.run("moorage addon upgrade bespoke --set settings.colour=blue --wait");
    assert_eq!([host.setting("bespoke", "version"), host.setting("bespoke", "colour")], ["1.0.0", "blue"]);
    host.run("moorage addon upgrade bespoke --accept --wait");
    assert_eq!(host.setting("bespoke", "version"), "2.0.0");

    // Given no values at all, Helm would reuse the old ones.
    host.run("moorage addon upgrade bespoke --reset-values --wait");
    assert_eq!(host.setting("bespoke", "colour"), "grey");
}

#[test]
fn typos_get_the_nearest_match_and_denied_values_are_refused() {
    let host = appliance();
    Chart::new(host, "locked", "1.0.0")
        .offer("customValues: Deny, parameters: [settings.colour], presets: {small: {}}");
    for (command, expected) in [
        ("addon install lockd", "did you mean `locked`?"),
        ("addon install locked --version 1.0.1", "did you mean `1.0.0`?"),
        ("addon install locked --preset smal", "did you mean `small`?"),
        ("addon install locked --set setings.colour=red", "did you mean `settings.colour`?"),
        ("addon install locked --cluster remot", "did you mean `remote`?"),
        ("catalog flx", "did you mean `flux`?"),
    ] {
        assert_contains(&host.fails(&format!("moorage {command}")), &[expected]);
    }
    host.apply("{apiVersion: moorage.dev/v1alpha1, kind: Addon, metadata: {name: locked}, spec: {offering: locked, values: {empty: true}}}");
    host.until_addon("locked", "Failed ValuesDenied");
    assert_contains(&host.run("moorage problems"), &["Addon default/locked: Failed (ValuesDenied)"]);
    assert_contains(
        &host.fails("kubectl patch addon locked --type merge -p '{\"spec\": {\"offering\": \"hello\"}}'"),
        &["cannot change"],
    );
    assert_contains(&host.run("moorage catalog flux"), &["stable", "standard (default)", "logLevel"]);
}

#[test]
fn an_update_of_a_bundled_offering_keeps_the_owners_edits() {
    let host = appliance();
    // Recreate the offering as an earlier version of Moorage left it, with one edit by the appliance owner.
    host.run(
        "kubectl get offering crossplane -o yaml | sed '/resourceVersion:/d; s/^  namespace: .*/  namespace: earlier/' |
           kubectl apply --server-side --field-manager moorage -f -
         test $(kubectl get offering crossplane -o 'jsonpath={.spec.namespace}') = earlier
         kubectl patch offering crossplane --type merge -p 'spec: {description: Mine}'
         kubectl annotate crd offerings.moorage.dev --overwrite bundled.moorage.dev/crossplane=earlier",
    );
    let shown = "kubectl get offering crossplane -o 'jsonpath={.spec.namespace} {.spec.description}'";
    assert_eq!(host.until(shown, "crossplane-system"), "crossplane-system Mine");
    // The daemon records the update after it has made it, which would undo the removal of the annotation below.
    host.until_true("the update to be recorded", || {
        host.json("kubectl get crd offerings.moorage.dev")["metadata"]["annotations"]["bundled.moorage.dev/crossplane"] != "earlier"
    });

    host.run("kubectl delete offering crossplane && kubectl annotate crd offerings.moorage.dev bundled.moorage.dev/crossplane-");
    assert!(!host.until(shown, "crossplane-system").contains("Mine"));
}

#[test]
fn withdrawing_an_offering_breaks_nothing() {
    let host = appliance();
    Chart::new(host, "retired", "1.0.0").offer("");
    host.run("moorage addon install retired --wait && moorage addon install retired --name leaver --target-namespace leaver --wait");
    host.run("kubectl delete offering retired && rm -r charts/retired-1.0.0");
    host.until("moorage addon show retired", "It stays as installed");
    host.run("moorage addon upgrade retired --set settings.colour=red --wait && moorage addon uninstall retired --wait");
    assert_eq!(host.run("helm list -q -n retired"), "");
    host.run("moorage addon release leaver --export leaver-kit && leaver-kit/upgrade.sh");
}

#[test]
fn a_diff_shows_each_cluster_masks_secrets_and_changes_nothing() {
    let host = appliance();
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: key}, data: {key: {{ b64enc .Values.settings.dsn }}}}";
    Chart::new(host, "peek", "1.0.0").with("templates/secret.yaml", secret).offer("");
    host.run("kubectl create secret generic peek --from-literal 'values.yaml=settings: {dsn: old-dsn-text}'");
    host.run(
        "moorage addon install peek --values-from secret/peek --set settings.password=old-password --wait",
    );
    assert_eq!(host.run("moorage addon diff peek"), "local: no change");
    let diff = host.run("moorage addon diff peek --add-cluster remote --set settings.colour=red,settings.dsn=new-dsn-text,settings.password=new-password");
    assert_contains(
        &diff,
        &[
            "local: 2 objects would change",
            "-  colour: grey",
            "+  colour: red",
            "*** (after)",
            "remote: 2 objects",
            "Create Secret peek/key",
        ],
    );
    for secret in ["dsn-text", "-password", "b2xkLWRzbi10ZXh0"] {
        assert!(!diff.contains(secret), "{diff}");
    }
    assert_eq!(host.revisions("peek"), ["deployed"]);
    assert!(!host.run("moorage addon show peek").contains("old-password"));
}

#[test]
fn a_paused_addon_is_reported_on_and_not_touched() {
    let host = appliance();
    Chart::new(host, "still", "1.0.0").offer("");
    host.run("moorage addon install still --wait && moorage addon pause still --wait");
    host.run("kubectl -n still patch configmap still -p 'data: {colour: pink}'");
    assert_contains(
        &host.run("moorage addon resume still --dry-run"),
        &["-  colour: pink", "+  colour: grey"],
    );
    assert_contains(
        &host.run("moorage addon upgrade still --dry-run"),
        &["overwrites: ConfigMap still/still"],
    );
    host.run(
        "moorage addon upgrade still --set settings.colour=red && kubectl -n still delete configmap still",
    );
    host.until("moorage addon show still", "paused, and not healthy: ConfigMap still/still: it is missing");
    assert_eq!(host.revisions("still"), ["deployed"]);
    assert_contains(&host.run("moorage addon resume still --wait"), &["Create ConfigMap still/still"]);
    assert_eq!(host.setting("still", "colour"), "red");
    let elsewhere = host.run("moorage addon upgrade still --selector env=prdo --dry-run");
    assert_contains(&elsewhere, &["would be released from local"]);
}
