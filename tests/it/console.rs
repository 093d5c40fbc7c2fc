//! Tests the web console in a real browser.

use serde_json::Value;

use crate::harness::{
    Chart, Host, assert_contains,
    browser::{Browser, ENTER, ESCAPE, TAB},
    config_map, dedicated_appliance,
};

const ADDRESS: &str = "https://127.0.0.1:8443";
const CURL: &str = "curl -s --cacert /var/lib/moorage/pki/ca.crt";
const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>";

#[test]
fn an_owner_and_a_viewer_do_their_work_in_a_browser() {
    let host = dedicated_appliance("console", "--no-node");
    let browser = Browser::start(&host);
    browser.resize(1360, 850);

    a_link_signs_in_once(&host, &browser);
    an_add_on_is_installed_changed_released_and_adopted(&host, &browser);
    someone_elses_helm_release_is_adopted(&host, &browser);
    a_problem_appears_with_its_cause_and_clears(&host, &browser);
    every_page_fits_a_phone_and_names_its_controls(&browser);
    a_write_from_elsewhere_is_refused(&host);
    a_viewer_sees_only_their_own_and_changes_nothing(&host, &browser);
    assert_eq!(browser.errors(), [""; 0]);
}

fn a_link_signs_in_once(host: &Host, browser: &Browser) {
    assert_contains(
        &host.run(&format!("{CURL} -I {ADDRESS}")),
        &["content-security-policy: default-src 'none'"],
    );
    browser.open(ADDRESS);
    browser.wait_for_text(&["Sign in", "moorage console"]);
    browser.screenshot("sign-in");

    let link = host.run("moorage console");
    browser.open(&link);
    browser.wait_for_text(&["Problems", "Live", "Timeline"]);
    assert_eq!(browser.evaluate("location.hash.includes('code') || document.cookie"), "");
    browser.click("Sign out");
    browser.wait_for_text(&["paste a token"]);
    browser.open(&link);
    browser.wait_for_text(&["This link has been used"]);
    browser.open(&host.run("moorage console"));
    browser.wait_for_text(&["Timeline"]);

    // The first tab stop is the link that skips the menu. The third is the menu's first entry.
    browser.press(&[TAB; 4].concat());
    browser.press(ENTER);
    browser.wait_for_text(&["No add-ons yet"]);
    browser.screenshot("empty");
}

fn an_add_on_is_installed_changed_released_and_adopted(host: &Host, browser: &Browser) {
    Chart::new(host, "paint", "1.0.0");
    Chart::new(host, "paint", "2.0.0").offer(
        "description: Colours things, channels: {stable: 1.0.0}, parameters: [settings.colour, settings.coats, settings.recipe],
         presets: {matt: {}, gloss: {values: {settings: {finish: gloss}}}}, defaultPreset: matt,
         secretValues: [settings.recipe],
         parameterSchemas: {settings.coats: {type: integer, minimum: 1, description: How many layers}},
         after: [{name: has-settings, resources: {apiVersion: v1, kind: ConfigMap, namespace: paint}, expect: size(items) > 0}]",
    );
    host.run("moorage offering deprecate paint 2.0.0 --date 2031-06-30");
    browser.click("Install an add-on");
    browser.wait_for_text(&["Colours things", "flux"]);
    browser.screenshot("catalog");
    browser.click("Install\npaint");
    browser.click("gloss");
    browser.wait_for_text(&["integer, at least 1 · How many layers"]);
    let choices = browser.evaluate("document.querySelector('select[name=version]').textContent");
    assert!(choices.as_str().unwrap().contains("2.0.0, deprecated: supported until 2031-06-30"), "{choices}");
    browser.fill("settings.colour", "teal");
    browser.fill("settings.recipe", "linseed");
    browser.fill("settings.coats", &format!("[2{ENTER}"));
    browser.wait_for_text(&["is not valid JSON"]);
    browser.screenshot("install");
    browser.fill("settings.coats", &format!("2{ENTER}"));
    browser.wait_for_text(&["ready on 1/1", "Wave 1", "has-settings", "Passed", "Succeeded"]);
    assert_eq!([host.setting("paint", "colour"), host.setting("paint", "finish")], ["teal", "gloss"]);
    let addon = host.json("kubectl get addon paint");
    assert_eq!(addon["spec"]["values"]["settings"]["coats"], 2);
    assert_eq!(host.setting("paint", "recipe"), "linseed");
    assert!(!addon.to_string().contains("linseed"), "{addon}");

    browser.click("Pause");
    browser.wait_for_text(&["changes nothing until you resume"]);
    browser.click("Pause");
    host.until_addon("paint", "Paused");
    host.run(r#"kubectl patch addon paint --type merge -p '{"spec": {"values": {"settings": {"colour": "red"}}, "rollout": {"waves": [{"approval": true}]}}}'"#);
    browser.click("Diff");
    browser.wait_for_text(&["-  colour: teal", "+  colour: red"]);
    browser.screenshot("diff");
    browser.click("Resume");
    browser.wait_for_text(&["Resume paint?", "+  colour: red"]);
    browser.click("Resume");
    browser.wait_for_text(&["Pause\n", "The live objects"]);
    browser.click("Overview");
    browser.wait_for_text(&["Awaiting approval"]);
    browser.screenshot("add-on");
    browser.click("Approve");
    browser.wait_for_text(&["may then begin", "takes 1.0.0 to local"]);
    let awaits_approval_of = |version: &str| {
        let rollout = "{.status.rollout.version} {.status.rollout.waves[0].state}";
        host.until(
            &format!("kubectl get addon paint -o 'jsonpath={rollout}'"),
            &format!("{version} AwaitingApproval"),
        );
    };
    // A confirmation applies to what the dialog shows, and not to a later change from the command line.
    for (flag, version) in [("--version 2.0.0", "2.0.0"), ("--channel stable", "1.0.0")] {
        host.run(&format!("moorage addon upgrade paint {flag}"));
        awaits_approval_of(version);
        browser.click("Approve");
        browser.wait_for_text(&["is out of date", &format!("takes {version} to local")]);
        assert_eq!(
            host.json("kubectl get addon paint")["metadata"]["annotations"]["moorage.dev/approve"],
            Value::Null
        );
    }
    browser.screenshot("stale-plan");
    browser.click("Approve");
    host.until_setting("paint", "colour", "red");
    host.until_ready("paint");
    browser.click("History");
    browser.wait_for_text(&["Rollout 2", "Activity"]);
    browser.screenshot("history");
    browser.click("Roll back");
    browser.wait_for_text(&["paint goes back to 1.0.0", "keeps following"]);
    host.run("moorage addon upgrade paint --version 1.0.0 --wait");
    browser.click("Roll back");
    browser.wait_for_text(&["is out of date", "is pinned there"]);
    assert_eq!(host.json("kubectl get addon paint")["spec"]["values"]["settings"]["colour"], "red");
    browser.click("Cancel");

    let before = host.object_uids("paint", "configmaps");
    browser.click("Release");
    browser.wait_for_text(&["the Helm release paint/paint", "leaves 1 object running"]);
    browser.screenshot("release");
    browser.press(ESCAPE);
    assert_eq!(host.json("kubectl get addon paint")["spec"]["management"], "Managed");
    assert_eq!(browser.evaluate("document.activeElement.textContent"), "Release");
    browser.press(ENTER);
    browser.wait_for_text(&["leaves 1 object running"]);
    browser.click("Release");
    host.until_addon("paint", "Unmanaged");
    host.assert_no_ownership_labels("paint");
    browser.click("Adopt");
    browser.wait_for_text(&["Adopt paint?", "revision 2, chart paint 1.0.0"]);
    browser.click("Adopt");
    host.until_ready("paint");
    assert_eq!(host.object_uids("paint", "configmaps"), before);
}

fn someone_elses_helm_release_is_adopted(host: &Host, browser: &Browser) {
    host.run(
        "helm install primer charts/paint-2.0.0 -n primer --create-namespace --set settings.recipe=shellac",
    );
    browser.click("Add-ons");
    browser.click("Adopt a release");
    browser.fill("Release name", &format!("primer{TAB}paint"));
    browser.click("Show the plan");
    browser.wait_for_text(&["Adopt primer?", "chart paint 2.0.0"]);
    host.fails("kubectl get addon primer");
    browser.click("Adopt");
    browser.wait_for_text(&["primer", "ready on 1/1"]);
    assert_eq!(host.revisions("primer"), ["deployed"]);
    assert!(!host.run("kubectl get addons,installations -o json").contains("shellac"));

    host.create_sync("easel", &config_map("easel", "brown"), "");
    host.run("moorage app create studio --addon paint --sync easel");
    browser.click("Add-ons");
    browser.click("studio");
    browser.wait_for_text(&["2/2 members healthy", "paint=1.0.0", "Succeeded"]);
}

/// Creates a cloud resource, and sets its status as its controller would.
fn report(host: &Host, kind: &str, name: &str, spec: &str, [status, reason, message]: [&str; 3]) {
    host.apply(&format!(
        "{{apiVersion: cloud.example.com/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}},
          status: {{conditions: [{{type: Ready, status: '{status}', reason: {reason}, message: '{message}'}}]}}}}"
    ));
}

fn a_problem_appears_with_its_cause_and_clears(host: &Host, browser: &Browser) {
    for kind in ["Instance", "Database"] {
        let plural = kind.to_lowercase() + "s";
        host.apply(&format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.cloud.example.com}},
              spec: {{group: cloud.example.com, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}, versions: [
                {{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]}}}}"
        ));
        host.until(&format!("kubectl get {plural}"), "");
    }
    Chart::new(host, "cloud", "1.0.0").offer(
        "precious: [{group: cloud.example.com}], kinds: [{group: cloud.example.com, waiting: ^Dependency, working: ^Updating}]",
    );
    browser.click("Problems");
    browser.wait_for_text(&["Timeline"]);
    browser.evaluate("window.isSamePage = true");

    report(host, "Instance", "reports", "", ["False", "UpdateFailed", MARKUP]);
    browser.wait_for_text(&["Instance default/reports", MARKUP, "Opened: Update failed"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b').length"), 0);
    report(host, "Instance", "reports", "", ["True", "UpToDate", ""]);

    report(host, "Instance", "orders", "", ["False", "UpdateFailed", "the request timed out"]);
    report(
        host,
        "Database",
        "ledger",
        "instanceRef: {name: orders}",
        ["False", "DependencyNotReady", "orders is not ready"],
    );
    host.run(r#"kubectl patch addon primer --type merge -p '{"spec": {"values": {"settings": {"coats": 3}}, "rollout": {"waves": [{"approval": true}]}}}'"#);
    browser.click("Root cause for 1 waiting object");
    let quota = "Error 403: the quota for CPUs in europe-west1 is used up";
    report(host, "Instance", "orders", "", ["False", "UpdateFailed", quota]);
    // Expanded sections stay expanded through a live update.
    browser.wait_for_text(&[
        quota,
        "Database default/ledger",
        "Waiting for approval",
        "Cleared: Update failed",
    ]);
    browser.resize(1280, 720);
    browser.screenshot("problems");
    browser.click("Theme");
    assert_eq!(browser.evaluate("getComputedStyle(document.body).colorScheme"), "dark");
    browser.screenshot("problems-dark");
    browser.click("Theme");

    browser.click("Cloud resources");
    browser.wait_for_text(&["reports", "orders", "ledger", quota]);
    assert_eq!(browser.evaluate("window.isSamePage"), true);
}

fn every_page_fits_a_phone_and_names_its_controls(browser: &Browser) {
    let nameless = "[...document.querySelectorAll('a, button, input, select')]
        .filter(one => !(one.labels?.[0] ?? one).textContent.trim()).length";
    for (page, words) in [
        ("problems", "Timeline"),
        ("addons", "2 add-ons"),
        ("addons/paint", "has-settings"),
        ("syncs/easel", "inline"),
        ("applications/studio", "Revisions"),
        ("resources", "ledger"),
        ("clusters", "1 cluster"),
        ("catalog", "Colours things"),
        ("catalog/flux", "Install flux"),
        ("appliance", "ca.crt"),
    ] {
        browser.resize(1360, 850);
        browser.open(&format!("{ADDRESS}/#/default/{page}"));
        browser.wait_for_text(&[words]);
        browser.screenshot(&format!("wide-{}", page.replace('/', "-")));
        browser.resize(375, 800);
        browser.screenshot(&format!("phone-{}", page.replace('/', "-")));
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 375, "{page}");
        assert_eq!(browser.evaluate(nameless), 0, "{page}");
    }
    browser.click("Menu");
    browser.click("Sign out");
    browser.wait_for_text(&["paste a token"]);
    browser.resize(1360, 850);
}

fn a_write_from_elsewhere_is_refused(host: &Host) {
    let link = host.run("moorage console");
    let code = link.split_once("#code=").unwrap().1;
    let origin = format!("-H 'Origin: {ADDRESS}'");
    let sign_in = format!(r#"{CURL} -c jar --json '{{"code": "{code}"}}' {ADDRESS}/console/session"#);
    assert_contains(
        &host.run(&format!("{sign_in} {origin} -H 'Sec-Fetch-Site: cross-site'")),
        &["only the console's own page"],
    );
    let answer = host.run(&format!("{sign_in} {origin} -i"));
    assert_contains(&answer, &["HttpOnly; Secure; SameSite=Strict"]);

    let csrf = format!("-H 'X-CSRF-Token: {}'", answer.rsplit('"').nth(1).unwrap());
    let status = |route: &str, headers: &str| {
        host.run(&format!(
            "{CURL} -b jar -o /dev/null -w %{{http_code}} --json {{}} {headers} '{ADDRESS}/{route}'"
        ))
    };
    let pause = "api/v1/namespaces/default/addons/paint/pause?dryRun=true";
    let both = format!("{csrf} {origin}");
    let elsewhere = format!("{csrf} -H 'Origin: https://other.example.com'");
    assert_eq!([&origin, &elsewhere, &both].map(|headers| status(pause, headers)), ["401", "401", "200"]);
    assert_eq!(status("console/links", &both), "401");
}

fn a_viewer_sees_only_their_own_and_changes_nothing(host: &Host, browser: &Browser) {
    host.run(
        "moorage tenant create team --offerings paint --wait
         moorage tenant kubeconfig team --role viewer --for vera > team.kubeconfig",
    );
    host.apply("{apiVersion: moorage.dev/v1alpha1, kind: Addon, metadata: {name: theirs, namespace: team}, spec: {offering: paint, clusters: {names: [eu]}}}");
    browser.fill("Token", &format!("wrong{ENTER}"));
    browser.wait_for_text(&["This token is not valid"]);
    host.run("XDG_CONFIG_HOME=$PWD moorage login team.kubeconfig");
    browser.open(&host.run("XDG_CONFIG_HOME=$PWD moorage console"));
    let page = browser.wait_for_text(&["Signed in as tenant.team.vera", "team/theirs"]);
    assert!(!page.contains("orders") && !page.contains("Appliance"), "{page}");
    browser.click("Catalog");
    assert!(!browser.wait_for_text(&["Colours things"]).contains("flux"));
    browser.open(&format!("{ADDRESS}/#/default/addons/paint"));
    browser.wait_for_text(&["This page cannot be shown", "forbidden"]);
    browser.open(&format!("{ADDRESS}/#/team/addons/theirs"));
    browser.click("Release");
    browser.wait_for_text(&["may not update addons in team"]);
    assert_eq!(browser.evaluate("document.querySelector('dialog .primary').disabled"), true);
    browser.click("Cancel");

    host.run(r#"kubectl patch tenant team --type merge -p '{"spec": {"credentials": []}}'"#);
    browser.wait_for_text(&["paste a token"]);
    let token = host.run("kubectl -n moorage-system create token moorage-console");
    browser.evaluate(&format!("document.querySelector('input').value = '{token}'"));
    browser.click("Sign in");
    browser.wait_for_text(&["Signed in as moorage-console"]);
}
