//! Tests `moorage lint`, `moorage diff` and `moorage apply --dry-run`, and the script in the CI guide.

use crate::harness::{Chart, Host, Repository, appliance, assert_contains, config_map};

const GUIDE: &str = include_str!("../../docs/guides/ci.md");
const DAEMON: &str = "https://127.0.0.1:8443";

/// Logs in with the guide's role in the directory `name`, and returns the command that uses this login.
fn sign_in_as_viewer(host: &Host, name: &str) -> String {
    host.write(&format!("{name}.yaml"), from_guide("# ci-viewer.yaml"));
    let moorage = format!("XDG_CONFIG_HOME=$PWD/{name} moorage");
    host.run(&format!(
        "kubectl apply --server-side -f {name}.yaml && kubectl -n moorage-system create token ci-viewer > {name}.token
         {moorage} login --server {DAEMON} --ca-file /var/lib/moorage/pki/ca.crt --token-file {name}.token"
    ));
    moorage
}

/// Returns the code block of the guide that has this line.
fn from_guide(line: &str) -> &'static str {
    let block = GUIDE.split("```").find(|block| block.lines().any(|one| one == line)).unwrap();
    block.split_once('\n').unwrap().1
}

fn object(kind: &str, metadata: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: moorage.dev/v1alpha1, kind: {kind}, metadata: {{{metadata}}}, spec: {{{spec}}}}}\n"
    )
}

/// Runs a command that must exit with this code, and returns all that it printed.
#[track_caller]
fn exits_with(host: &Host, code: i32, command: &str) -> String {
    let output = host.output(command);
    let described = host.describe(command, &output);
    assert_eq!(output.status.code(), Some(code), "{described}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// A chart that prints whatever its value `note` evaluates to, and generates a new key at each render.
fn templated_chart<'a>(host: &'a Host, name: &'a str, version: &str) -> Chart<'a> {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: note}\ndata:\n  \
                    note: {{ tpl (.Values.note | default \"none\") . | quote }}\n  key: {{ randAlpha 16 }}";
    Chart::new(host, name, version).with("templates/note.yaml", template)
}

#[test]
fn a_pull_request_is_linted_and_previewed_with_a_viewers_credential() {
    let host = appliance();
    let versions = ["1.0.0", "2.0.0"].map(|version| {
        let path = templated_chart(host, "kiosk", version).path;
        format!("{{version: {version}, chart: {{url: 'file://{}/{path}'}}}}", host.folder.display())
    });
    let offering = |stable: &str| {
        let versions = versions.join(", ");
        let spec =
            format!("versions: [{versions}], channels: {{stable: {stable}}}, parameters: [note, settings]");
        host.write("repository/appliance/catalog/kiosk.yaml", &object("Offering", "name: kiosk", &spec));
    };
    let addon = |rest: &str| {
        let secret = "{kind: Secret, name: kiosk, key: password, targetPath: settings.password}";
        let spec = format!("offering: kiosk, clusters: {{names: [remote]}}, valuesFrom: [{secret}], {rest}");
        host.write("repository/appliance/addons/kiosk.yaml", &object("Addon", "name: kiosk", &spec));
    };
    offering("1.0.0");
    addon("channel: stabel, values: {settings: {colour: red}}");
    host.write("repository/appliance/broken.yaml", "a: [");
    let found = exits_with(host, 1, "cd repository && moorage lint appliance");
    assert_contains(
        &found,
        &["appliance/addons/kiosk.yaml: error:", "did you mean `stable`?", "appliance/broken.yaml"],
    );
    addon("values: {settings: {colour: red}}");
    host.run("rm repository/appliance/broken.yaml && kubectl create secret generic kiosk --from-literal password=hunter2");

    let planned = host.run("moorage apply -f repository/appliance --dry-run");
    assert_contains(&planned, &["Create Offering kiosk", "Create Addon default/kiosk"]);
    host.fails("kubectl get offering kiosk");
    let installing = exits_with(host, 3, "moorage diff -f repository/appliance");
    assert_contains(
        &installing,
        &["Addon default/kiosk on remote: install 1.0.0", "Create ConfigMap kiosk/kiosk"],
    );
    host.run("moorage apply -f repository/appliance --wait");

    sign_in_as_viewer(host, "ci-viewer");
    let diff = "export XDG_CONFIG_HOME=$PWD/ci-viewer; cd repository && moorage diff -f appliance";
    assert_contains(&exits_with(host, 0, diff), &["No change."]);

    offering("2.0.0");
    let moved = exits_with(host, 3, diff);
    assert_contains(
        &moved,
        &["Update Offering kiosk", "on remote: 1.0.0 -> 2.0.0", r#"+  version: "2.0.0""#],
    );
    assert!(!moved.contains("ConfigMap kiosk/note"), "a generated key is no change:\n{moved}");
    host.write("repository/.ci/moorage-diff", from_guide("# .ci/moorage-diff"));
    host.run(&format!(
        "export APPLIANCE_URL={DAEMON} APPLIANCE_TOKEN=$(cat ci-viewer.token) APPLIANCE_CA=$(cat /var/lib/moorage/pki/ca.crt)
         cd repository && sh .ci/moorage-diff"
    ));
    assert_contains(&host.run("cat repository/diff.md"), &["### Moorage diff", "```diff", "1.0.0 -> 2.0.0"]);

    // A value that is a template gets the stand-in for the password, and nothing from the cluster.
    offering("1.0.0");
    let note =
        r#"{{ upper .Values.settings.password }} of {{ len (lookup "v1" "Namespace" "" "kiosk") }} fields"#;
    addon(&format!("values: {{note: '{note}'}}"));
    let templated = exits_with(host, 3, diff);
    assert_contains(&templated, &["VALUE-FROM-A-SECRET of 0 fields", "-  colour: red"]);
    assert!(!templated.to_lowercase().contains("hunter2"), "{templated}");

    addon("targetNamespace: elsewhere");
    assert_contains(&exits_with(host, 1, diff), &["cannot change"]);

    // The viewer's own chart and Secret are neither rendered nor compared.
    addon("values: {settings: {colour: red}}");
    let private = Chart::new(host, "unlisted", "1.0.0").path;
    let spec =
        format!("versions: [{{version: '1', chart: {{url: 'file://{}/{private}'}}}}]", host.folder.display());
    let secret =
        "---\n{apiVersion: v1, kind: Secret, metadata: {name: kiosk}, stringData: {password: guessed}}\n";
    let new = object("Offering", "name: unlisted", &spec)
        + &object("Addon", "name: unlisted", "offering: unlisted");
    host.write("repository/appliance/new.yaml", &(new + secret));
    let withheld = exits_with(host, 3, diff);
    assert_contains(&withheld, &["It was not rendered", "Not compared: you may not read this Secret"]);
    assert!(!withheld.contains("grey") && !withheld.contains("guessed"), "{withheld}");
    let as_owner = exits_with(host, 3, "moorage diff -f repository/appliance");
    assert_contains(&as_owner, &["colour: grey", "Update Secret default/kiosk"]);
    assert!(!as_owner.contains("hunter2") && !as_owner.contains("guessed"), "{as_owner}");
    host.write("repository/appliance/new.yaml", secret);
    let only_the_secret = exits_with(host, 3, diff);
    assert!(
        only_the_secret.contains("1 not compared") && !only_the_secret.contains("No change"),
        "{only_the_secret}"
    );
}

#[test]
fn a_preview_agrees_with_what_the_sync_and_the_webhook_would_do() {
    let host = appliance();
    Chart::new(host, "foreseen", "1.0.0")
        .offer("parameters: [settings], parameterSchemas: {settings.size: {type: integer}}");
    let repository = Repository::new(host, "foreseen");
    let tenant =
        |offerings: &str| object("Tenant", "name: foreseen", &format!("localOfferings: [{offerings}]"));
    let addon = |size: &str| {
        let values = format!("values: {{settings: {{size: {size}, colour: '$${{cluster.name}}'}}}}");
        object("Addon", "name: foreseen, namespace: foreseen", &format!("offering: foreseen, {values}"))
    };
    repository.commit(&[("all.yaml", &tenant(""))]);
    host.run(&format!("moorage sync create foreseen --git {} --wait", repository.url()));
    let diff = format!("moorage diff -f {} --sync foreseen", repository.path);
    let propose = |text: String| host.write(&format!("{}/all.yaml", repository.path), &text);

    propose(tenant("foreseen") + &addon("1"));
    assert_contains(&exits_with(host, 3, &diff), &["Create Addon foreseen/foreseen"]);
    propose(tenant("foreseen") + &addon("banana"));
    assert_contains(&exits_with(host, 1, &diff), &["`settings.size` must be an integer"]);
    repository.commit(&[("all.yaml", &(tenant("foreseen") + &addon("1")))]);
    host.run("moorage sync refresh foreseen --wait");
    exits_with(host, 0, &diff);
    propose(tenant("") + &addon("1"));
    assert_contains(&exits_with(host, 1, &diff), &["Addon foreseen/foreseen", "may not install foreseen"]);

    // Placeholders are filled in from the Sync and the ConfigMap as the files have them.
    let source = format!("source: {{git: {{url: '{}'}}}}", repository.url());
    let sizes =
        "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: sizes}, data: {values.yaml: 'size: 7'}}\n";
    let from_map = "{kind: ConfigMap, name: sizes}";
    let secret = |rest: &str| format!("{{kind: Secret, name: hidden, {rest}}}");
    for (sources, is_known) in [
        (from_map.to_owned(), true),
        (format!("{}, {from_map}", secret("")), true),
        (format!("{from_map}, {}", secret("targetPath: password")), true),
        (format!("{from_map}, {}", secret("targetPath: size")), false),
        (format!("{from_map}, {}", secret("")), false),
    ] {
        let sync = object("Sync", "name: foreseen", &format!("{source}, valuesFrom: [{sources}]"));
        propose(tenant("foreseen") + &addon("'${values.size}'") + &sync + sizes);
        let expected = match is_known {
            true => ["Update Addon foreseen/foreseen", "size: 7"],
            false => ["Not compared", "may take values from a Secret"],
        };
        assert_contains(&exits_with(host, 3, &diff), &expected);
    }

    // A viewer's branch cannot make Kustomize fetch anything.
    repository.git("checkout -qf -b outside");
    repository.commit(&[("kustomization.yaml", "resources: ['http://127.0.0.1:1/private.yaml']")]);
    // The Sync follows HEAD, and while it cannot read its source, no other Sync of the namespace prunes.
    repository.git("checkout -q main");
    let source = format!("source: {{git: {{url: '{}', ref: outside}}}}", repository.url());
    host.write("foreseen.yaml", &object("Sync", "name: foreseen", &source));
    let viewer = sign_in_as_viewer(host, "foreseen-viewer");
    assert_contains(&exits_with(host, 1, &format!("{viewer} diff -f foreseen.yaml")), &["may reach outside"]);
    host.run("kubectl delete sync foreseen");
}

#[test]
fn a_dry_run_of_apply_judges_an_addon_by_the_offering_in_the_same_files() {
    let host = appliance();
    let chart = format!("file://{}/{}", host.folder.display(), Chart::new(host, "judged", "1.0.0").path);
    let write = |kind: &str, size: &str| {
        let spec = format!(
            "versions: [{{version: 1.0.0, chart: {{url: '{chart}'}}}}], parameters: [settings], \
             parameterSchemas: {{settings.size: {{type: {kind}}}}}"
        );
        let addon = format!("offering: judged, values: {{settings: {{size: {size}}}}}");
        let both = object("Offering", "name: judged", &spec) + &object("Addon", "name: judged", &addon);
        host.write("judged.yaml", &both);
    };
    write("integer", "1");
    host.run("moorage apply -f judged.yaml --wait");
    for (kind, code) in [("integer", 1), ("boolean", 1), ("string", 0)] {
        write(kind, "banana");
        let said = exits_with(host, code, "moorage apply -f judged.yaml --dry-run");
        assert_eq!(said.contains("`settings.size` must be"), code == 1, "{said}");
    }
}

#[test]
fn a_tenants_viewer_previews_its_own_namespace_only() {
    let host = appliance();
    host.run(
        "moorage tenant create previewed && moorage tenant kubeconfig previewed --role viewer > previewed.kubeconfig
         XDG_CONFIG_HOME=$PWD/previewed-laptop moorage login previewed.kubeconfig",
    );
    let diff = "XDG_CONFIG_HOME=$PWD/previewed-laptop moorage diff -f previewed.yaml";
    let sync = |objects: &[(&str, &str)]| {
        let inline: Vec<_> =
            objects.iter().map(|(name, colour)| config_map(name, colour).replace("---\n", "")).collect();
        let spec = format!("prune: true, source: {{inline: [{}]}}", inline.join(", ").replace('\n', ""));
        object("Sync", "name: settings", &spec)
    };
    host.write("previewed.yaml", &sync(&[("one", "red"), ("two", "red")]));
    host.run("moorage -n previewed apply -f previewed.yaml --wait");
    exits_with(host, 0, diff);

    host.write("previewed.yaml", &sync(&[("one", "blue")]));
    let changed = exits_with(host, 3, diff);
    assert_contains(
        &changed,
        &["Update ConfigMap previewed/one", "+  colour: blue", "Remove ConfigMap previewed/two"],
    );

    // With `--sync`, the files are that Sync's source, so an object that they lack has been deleted.
    host.write("previewed.yaml", &config_map("one", "red"));
    exits_with(host, 0, diff);
    assert_contains(
        &exits_with(host, 3, &format!("{diff} --sync settings")),
        &["Remove ConfigMap previewed/two"],
    );
    assert_contains(
        &host.fails("moorage -n previewed apply -f previewed.yaml --dry-run"),
        &["it belongs to"],
    );

    host.write("previewed.yaml", &object("Addon", "name: a", "offering: hello"));
    assert_contains(&exits_with(host, 1, diff), &["may not install hello"]);
    host.write("previewed.yaml", &object("Addon", "name: a, namespace: default", "offering: hello"));
    assert_contains(&exits_with(host, 1, diff), &["forbidden"]);
}
