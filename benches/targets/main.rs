//! Measures Moorage against its performance targets, and compares each figure with a baseline from the same
//! run. Run it with `make bench`. The benchmarks use the hosts of the test harness in `tests/it/harness`.

#[expect(dead_code, unused_imports, reason = "the tests use more of it")]
#[path = "../../tests/it/harness/mod.rs"]
mod harness;

mod appliance;
mod channel;
mod charts;
mod cloud;
mod fleet;
mod poll;
mod repair;
mod takeover;
mod usage;

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

type Bench = fn() -> Vec<Figure>;

/// One measurement in the benchmark's report.
pub struct Figure {
    what: &'static str,
    measured: String,
    baseline: String,
    target: &'static str,
    is_met: bool,
}

fn main() -> ExitCode {
    let only = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let benches: [(&str, Bench); 10] = [
        ("start", appliance::start),
        ("idle", appliance::idle),
        ("delivery", fleet::delivery),
        ("rest", fleet::rest),
        ("takeover", takeover::after_a_kill),
        ("charts", charts::helmfile_and_moorage),
        ("scale", charts::scale),
        ("large", charts::large),
        ("channel", channel::across_tenants),
        ("problems", cloud::problems),
    ];
    println!("| What | Moorage | Baseline | Target | Met |\n| --- | --- | --- | --- | --- |");
    let mut all_met = true;
    let has_data = std::env::var_os("MOORAGE_TEST_DATA").is_some_and(|folder| !folder.is_empty());
    for (_, bench) in
        benches.iter().filter(|(name, _)| name.contains(&only) && (has_data || *name != "problems"))
    {
        for Figure { what, measured, baseline, target, is_met } in bench() {
            println!(
                "| {what} | {measured} | {baseline} | {target} | {} |",
                if is_met { "yes" } else { "NO" }
            );
            all_met &= is_met;
        }
    }
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

pub fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

/// Returns the resident memory, in MiB, of the only process that has this name.
pub fn resident(host: &harness::Host, process: &str) -> f64 {
    host.run(&format!("ps -o rss= -C {process}")).trim().parse::<f64>().unwrap() / 1024.0
}
