//! Many small charts on three clusters: beside helmfile, and at ten times the number.

use std::time::Duration;

use crate::{
    Figure,
    fleet::Fleet,
    harness::{Chart, Host, tools},
    median,
    poll::first_answer,
    time,
};

const CHARTS: usize = 20;
const CLUSTERS: usize = 3;
const ROUNDS: usize = 3;
const SAMPLES: usize = 9;
/// With a Deployment and a ConfigMap, it makes up each chart.
const SERVICE: &str = "
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}}
spec: {clusterIP: None, ports: [{port: 80}]}
";

fn offer(hub: &Host, name: &str) {
    let chart = Chart::new(hub, name, "1.0.0").with_deployment().with("templates/service.yaml", SERVICE);
    hub.run(&format!("helm package {}", chart.offer("").path));
}

/// Writes these Addons, each with its offering, and returns when all are Ready.
fn sync(hub: &Host, addons: &[(String, String)], colour: &str) {
    let addon = |(name, offering): &(String, String)| {
        format!(
            "---\n{{apiVersion: moorage.dev/v1alpha1, kind: Addon, metadata: {{name: {name}}}, spec: {{offering: {offering},
              targetNamespace: {name}, timeout: 30m, values: {{settings: {{colour: {colour}}}}}, clusters: {{names: [c1, c2, c3]}}}}}}\n"
        )
    };
    hub.write("addons.yaml", &addons.iter().map(addon).collect::<String>());
    // The largest delivery takes longer than a host lets a command run.
    let ending = hub.folder.join("apply.status");
    hub.write("apply.status", "");
    hub.spawn(
        "apply",
        "moorage apply -f addons.yaml --wait --timeout 30m && echo ok >apply.status || echo no >apply.status",
    );
    let ended = loop {
        match std::fs::read_to_string(&ending).unwrap() {
            text if text.is_empty() => std::thread::sleep(Duration::from_millis(20)),
            text => break text,
        }
    };
    assert_eq!(ended, "ok\n", "they did not become Ready; see {}", hub.folder.display());
}

fn helmfile(hub: &Host, round: usize, colour: &str) -> Duration {
    let release = |number: usize| {
        let (chart, cluster) = (number / CLUSTERS, number % CLUSTERS + 1);
        format!(
            "- {{name: peer-{round}-{chart}, namespace: peer-{round}-{chart}, chart: ./app{chart}-1.0.0.tgz, kubeContext: c{cluster},
                 values: [{{settings: {{colour: {colour}}} }}] }}\n"
        )
    };
    hub.write(
        "helmfile.yaml",
        &format!("releases:\n{}", (0..CHARTS * CLUSTERS).map(release).collect::<String>()),
    );
    let command =
        format!("KUBECONFIG=$PWD/all.kubeconfig {}/helmfile sync --concurrency 4", tools().display());
    time(|| hub.run(&command))
}

/// From the API server's being ready to the last Installation's having been looked at.
fn restart(fleet: &Fleet, installations: usize) -> (Duration, u64) {
    let hub = &fleet.hub;
    let writes = fleet.writes_to_clusters();
    hub.stop("TERM");
    hub.start("--no-node");
    let began = first_answer(hub, "6443/readyz", "ok");
    let ended = first_answer(hub, "8443/metrics", &format!("moorage_watched_installations {installations}"));
    (ended - began, fleet.writes_to_clusters() - writes)
}

fn beside_helmfile(
    what: &'static str,
    samples: Vec<(Duration, Duration)>,
    most: f64,
    target: &'static str,
) -> Figure {
    let (ours, peer): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
    let (ours, peer) = (median(ours), median(peer));
    let ratio = ours.div_duration_f64(peer);
    Figure {
        what,
        measured: format!("{ours:.2?} ({ratio:.3} times)"),
        baseline: format!("{peer:.1?}, `helmfile sync --concurrency 4`"),
        target,
        is_met: ratio <= most,
    }
}

pub fn helmfile_and_moorage() -> Vec<Figure> {
    let fleet = Fleet::new();
    let hub = &fleet.hub;
    hub.run(
        r#"for c in c1 c2 c3; do sed -E "s/^([ -]*(name|cluster|user|current-context):) moorage/\1 $c/" $c.kubeconfig >$c.named; done
           KUBECONFIG=c1.named:c2.named:c3.named kubectl config view --flatten >all.kubeconfig && chmod 600 all.kubeconfig"#,
    );
    (0..CHARTS).for_each(|chart| offer(hub, &format!("app{chart}")));
    let (mut first, mut again, mut changed, mut writes) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for round in 0..ROUNDS {
        let addons: Vec<_> =
            (0..CHARTS).map(|chart| (format!("ours-{round}-{chart}"), format!("app{chart}"))).collect();
        first.push((time(|| sync(hub, &addons, "red")), helmfile(hub, round, "red")));
        let (restarted, written) = restart(&fleet, CHARTS * CLUSTERS);
        again.push((restarted, helmfile(hub, round, "red")));
        writes += written;
        changed.push((time(|| sync(hub, &addons, "blue")), helmfile(hub, round, "blue")));
        hub.run("kubectl delete addons --all");
    }
    let mut unchanged =
        beside_helmfile("The same, unchanged, after a restart", again, 0.05, "0.05 times, no write");
    unchanged.measured += &format!(", {writes} writes");
    unchanged.is_met &= writes == 0;
    vec![
        beside_helmfile("20 charts onto 3 clusters", first, 1.0, "1 time"),
        unchanged,
        beside_helmfile("One value changed in all 60 releases", changed, 1.0, "1 time"),
        where_the_time_goes(hub),
    ]
}

/// Each command does one step more than the one before.
fn where_the_time_goes(hub: &Host) -> Figure {
    let install = "install sample-@ app0-1.0.0.tgz --kubeconfig c1.kubeconfig -n default";
    let steps = ["version", "template app0-1.0.0.tgz", &format!("{install} --dry-run=server"), install];
    let [start, rendered, rehearsed, whole] = steps.map(|arguments| {
        let run = |sample: usize| {
            time(|| hub.run(&format!("helm {}", arguments.replace('@', &sample.to_string()))))
        };
        median((0..SAMPLES).map(run).collect())
    });
    Figure {
        what: "Where one plain `helm install` of those spends its time",
        measured: format!(
            "{start:.0?} starting, {:.0?} rendering, {:.0?} on discovery and OpenAPI, {:.0?} applying",
            rendered.saturating_sub(start),
            rehearsed.saturating_sub(rendered),
            whole.saturating_sub(rehearsed)
        ),
        baseline: format!("{whole:.0?} in all"),
        target: "none",
        is_met: true,
    }
}

struct Cost {
    installations: usize,
    time: Duration,
    /// In MiB: before, at rest afterwards, and the most together with its helm children.
    memory: [f64; 3],
}

fn cost_of(addons: usize) -> Cost {
    let fleet = Fleet::new();
    let hub = &fleet.hub;
    offer(hub, "small");
    let empty = fleet.settled_memory();
    // Proportional sizes, since all the helms share their program's pages.
    hub.spawn(
        "memory",
        "while sleep 1; do for id in $(pgrep -x 'moorage|helm'); do grep -s ^Pss: /proc/$id/smaps_rollup || true; done |
            awk '{ sum += $2 } END { print sum }'; done",
    );
    let all: Vec<_> = (0..addons).map(|number| (format!("small-{number}"), "small".into())).collect();
    let time = time(|| sync(hub, &all, "red"));
    let peak = hub.run("sort -n memory.log | tail -1").parse::<f64>().unwrap() / 1024.0;
    Cost { installations: addons * CLUSTERS, time, memory: [empty, fleet.settled_memory(), peak] }
}

pub fn scale() -> Vec<Figure> {
    let (few, many) = (cost_of(34), cost_of(334));
    let size = many.installations as f64 / few.installations as f64;
    let ([empty, resident, peak], growth) = (many.memory, few.memory[1] - few.memory[0]);
    let (slower, larger) = (many.time.div_duration_f64(few.time), (resident - empty) / growth);
    vec![
        Figure {
            what: "Resident, with 1,002 Installations of a small chart",
            measured: format!("{resident:.1} MiB; at most {peak:.0} MiB with its helm children"),
            baseline: "361 MiB, which Flux publishes for 1,000 releases".into(),
            target: "100 MiB",
            is_met: resident < 100.0,
        },
        Figure {
            what: "Installing those",
            measured: format!(
                "{:.0?} ({slower:.1} times), {:.1} MiB of growth ({larger:.1} times)",
                many.time,
                resident - empty
            ),
            baseline: format!("{:.1?} and {growth:.1} MiB, for 102", few.time),
            target: "9.8 times",
            is_met: slower.max(larger) <= size,
        },
    ]
}
