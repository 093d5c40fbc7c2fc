//! One tenant does its worst, and the daemon is restarted meanwhile. Another tenant must hardly notice.

mod extremes;
mod member;
mod tricks;

use std::{
    collections::BTreeMap,
    fs,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread::{scope, sleep},
    time::{Duration, Instant},
};

use fastrand::Rng;
use member::Member;
use serde_json::{Value, json};

use super::{PATIENCE, fleet::FLAGS, setting};
use crate::harness::{Host, Repository, http, own_appliance};

/// Of the daemon's anonymous resident memory, in KiB. A daemon that passes it is killed.
const MEMORY_CAP: usize = 256 << 10;
/// How many times its usual time the other tenant's change may take.
const MOST_SLOWDOWN: f64 = 3.0;
const KINDS: [&str; 4] = ["Addon", "Sync", "Application", "Cluster"];

/// How long a run is.
struct Length {
    rounds: u64,
    /// Before the first round, each trick and each kind are written this many times.
    copies: usize,
    changes_in_a_round: usize,
}

const SAMPLING: Duration = Duration::from_millis(10);
/// Between the greedy tenant's writes. What the API server itself spends on a flood is not Moorage's to limit.
const PACE: Duration = Duration::from_millis(250);

struct Greedy {
    member: Member,
    random: Rng,
    repository: String,
    /// Of each kind's spec.
    schemas: [Value; 4],
    made: Vec<(&'static str, String)>,
    /// By kind, how many were admitted and how many refused.
    verdicts: BTreeMap<&'static str, [usize; 2]>,
}

impl Greedy {
    fn write(&mut self, drafts: impl FnOnce(&mut Self, &str) -> Vec<tricks::Draft>) {
        let name = format!("x{}", self.random.u32(..));
        for (kind, fields) in drafts(self, &name) {
            let is_admitted = self.member.create(kind, &name, &fields).is_ok();
            self.verdicts.entry(kind).or_default()[usize::from(!is_admitted)] += 1;
            self.made.extend(is_admitted.then(|| (kind, name.clone())));
        }
    }

    fn write_trick(&mut self, number: usize) {
        self.write(|greedy, name| tricks::trick(number, name, &greedy.repository, &mut greedy.random));
    }

    fn write_extreme(&mut self, kind: usize) {
        let spec = extremes::spec(&self.schemas[kind], &mut self.random);
        self.write(|_, _| vec![(KINDS[kind], format!(r#""spec":{spec}"#))]);
    }

    fn act(&mut self) {
        let (choice, index) = (self.random.usize(..6), self.random.usize(..));
        match choice {
            0 | 1 => self.write_extreme(index % KINDS.len()),
            2 | 3 => self.write_trick(index % tricks::COUNT),
            _ if self.made.is_empty() => {}
            4 => {
                let (kind, name) = &self.made[index % self.made.len()];
                let _ = self.member.merge(
                    kind,
                    name,
                    &json!({"metadata": {"annotations": {"a": index.to_string()}}}),
                );
            }
            _ => {
                let (kind, name) = self.made.swap_remove(index % self.made.len());
                self.member.delete(kind, &name);
            }
        }
    }
}

/// From the write of a Sync until its ConfigMap has changed.
fn time_changes(modest: &Member, count: usize) -> Vec<Duration> {
    static NUMBER: AtomicUsize = AtomicUsize::new(0);
    let change = |_| {
        // The connection may be from before a restart.
        let _ = modest.get("Sync", "a");
        let (text, began) = (format!("change-{}.", NUMBER.fetch_add(1, Relaxed)), Instant::now());
        let map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": text}});
        modest.merge("Sync", "a", &json!({"spec": {"source": {"inline": [map]}}})).unwrap();
        let until = |kind, holds: &dyn Fn(&str) -> bool| {
            while !modest.get(kind, "a").is_ok_and(|object| holds(&object)) {
                assert!(began.elapsed() < PATIENCE, "the other tenant's change has not arrived");
                sleep(SAMPLING);
            }
        };
        until("ConfigMap", &|map| map.contains(&text));
        let took = began.elapsed();
        until("Sync", &|sync| {
            let sync: Value = serde_json::from_str(sync).unwrap();
            sync["status"]["phase"] == "Ready"
                && sync["status"]["observedGeneration"] == sync["metadata"]["generation"]
        });
        took
    };
    (0..count).map(change).collect()
}

/// Runs until `is_over`, and returns the most that any daemon had.
fn cap_memory(host: &Host, is_over: &AtomicBool) -> usize {
    let mut peak = 0;
    while !is_over.load(Relaxed) {
        let pid = fs::read_to_string(host.path("/var/lib/moorage/daemon.lock")).unwrap_or_default();
        let status =
            fs::read_to_string(host.path(&format!("/proc/{}/status", pid.trim()))).unwrap_or_default();
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        peak = peak.max(memory.map_or(0, |kibibytes| kibibytes.parse().unwrap()));
        if peak > MEMORY_CAP {
            host.stop("KILL");
            panic!("the daemon has passed its memory cap, with {} MiB", peak >> 10);
        }
        sleep(SAMPLING);
    }
    peak
}

/// Sets the flag even if the test fails, so that the threads which wait for it end.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort();
    times[(times.len() - 1) * percent / 100]
}

fn onboard_greedy(host: &Host, seed: u64) -> Greedy {
    let repository = Repository::new(host, "greedy");
    let files = tricks::files();
    repository.commit(&files.iter().map(|(name, text)| (*name, text.as_str())).collect::<Vec<_>>());
    let answers = [format!("\"{}\"", "x".repeat(40 << 20)), extremes::repeated(r#"{"a":0}"#, 60_000)];
    let turn = AtomicUsize::new(0);
    let babble = move |_| answers[turn.fetch_add(1, Relaxed) % answers.len()].clone().into_bytes().into();
    http::serve_tls(host.listen(tricks::BABBLER), "127.0.0.9", babble);
    let flags =
        format!("--allowed-networks 127.0.0.9/32 --allowed-folders {}/repositories", host.folder.display());
    let schema = |kind: &str| {
        let mut definition = host.json(&format!("kubectl get crd {}s.moorage.dev", kind.to_lowercase()));
        definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take()
    };
    Greedy {
        member: Member::of_new_tenant(host, "greedy", &flags),
        random: Rng::with_seed(seed),
        repository: repository.url(),
        schemas: KINDS.map(schema),
        made: Vec::new(),
        verdicts: BTreeMap::new(),
    }
}

/// Returns the times of the other tenant's changes.
fn play(host: &Host, greedy: &mut Greedy, modest: &Member, length: &Length) -> Vec<Duration> {
    // At the usual rate it would take some minutes to get this far.
    host.run("moorage tenant update greedy --max-write-mib-per-minute 10000");
    for _ in 0..length.copies {
        (0..tricks::COUNT).for_each(|number| greedy.write_trick(number));
        for (kind, name) in KINDS.iter().enumerate() {
            let admitted = |greedy: &Greedy| greedy.verdicts.get(name).map_or(0, |verdicts| verdicts[0]);
            let (before, mut tries) = (admitted(greedy), 0..100);
            while admitted(greedy) == before {
                tries.next().unwrap_or_else(|| panic!("no extreme {name} is admitted"));
                greedy.write_extreme(kind);
            }
        }
    }
    host.run("moorage tenant update greedy --max-write-mib-per-minute 16");
    let mut times = Vec::new();
    for round in 1..=length.rounds {
        let (signal, began) = (if greedy.random.bool() { "TERM" } else { "KILL" }, Instant::now());
        host.stop(signal);
        let stopped = began.elapsed();
        host.up(FLAGS);
        let is_over = AtomicBool::new(false);
        let mut taken = scope(|scope| {
            let _ending = SetOnDrop(&is_over);
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    greedy.act();
                    sleep(PACE);
                }
            });
            time_changes(modest, length.changes_in_a_round)
        });
        let [median, longest] = [50, 100].map(|percent| percentile(&mut taken, percent));
        println!(
            "round {round}: SIG{signal} took {stopped:.1?}; changes took {median:.0?}, and at most {longest:.0?}"
        );
        times.extend(taken);
    }
    times
}

/// Without GREEDY_ROUNDS it is the short run, which is always the same and does not judge the times.
#[test]
fn a_greedy_tenant_takes_nothing_from_another() {
    let rounds = setting("GREEDY_ROUNDS");
    let seed = setting("SEED").unwrap_or_else(|| rounds.map_or(1, |_| fastrand::u64(..1_000_000)));
    println!("SEED={seed}");
    let length = match rounds {
        Some(rounds) => Length { rounds, copies: 5, changes_in_a_round: 20 },
        None => Length { rounds: 1, copies: 1, changes_in_a_round: 3 },
    };
    let host = own_appliance("greedy", FLAGS);
    host.in_network(|| {
        let (modest, mut greedy) = (Member::of_new_tenant(&host, "modest", ""), onboard_greedy(&host, seed));
        modest.create("Sync", "a", r#""spec":{"source":{"inline":[]},"allowEmpty":true}"#).unwrap();
        let usual = percentile(&mut time_changes(&modest, rounds.map_or(1, |_| 30)), 50);

        let is_over = AtomicBool::new(false);
        let (mut times, peak) = scope(|scope| {
            let (ending, cap) = (SetOnDrop(&is_over), scope.spawn(|| cap_memory(&host, &is_over)));
            let times = play(&host, &mut greedy, &modest, &length);
            println!("{}", host.run("moorage tenant show greedy | grep Budget"));
            host.run("kubectl delete tenant greedy --wait=false");
            host.until("kubectl get tenants -o name | tr -d '\\n' | grep -x tenant.moorage.dev/modest", "");
            drop(ending);
            (times, cap.join().unwrap())
        });

        let [median, most, longest] = [50, 90, 100].map(|percent| percentile(&mut times, percent));
        println!("By kind, the writes that were admitted and refused: {:?}", greedy.verdicts);
        println!("The daemon had at most {} MiB.", peak >> 10);
        println!("The other tenant's change usually takes {usual:.0?}. It took {median:.0?} in the median,");
        println!("{most:.0?} at the 90th percentile, and at most {longest:.0?}.");
        assert!(peak > 0, "the daemon's memory was never read");
        assert!(!host.run("cat daemon.log").contains("panicked"), "the daemon has panicked");
        assert!(rounds.is_none() || most <= usual.mul_f64(MOST_SLOWDOWN), "the other tenant was slowed down");
    });
}
