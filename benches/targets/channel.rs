//! Measures how the cost of moving a channel grows with the number of tenants that follow it.

use std::time::Duration;

use crate::{
    Figure,
    harness::{Chart, dedicated_appliance},
    time,
};

const FEW: u32 = 10;
const MANY: u32 = 100;
/// A rollout without a policy waits this long after its first success, however many tenants there are.
const FIRST_SOAK: Duration = Duration::from_secs(10);

struct Cost {
    /// The time until every tenant is Ready at the new version, without [`FIRST_SOAK`].
    time: Duration,
    /// How far the daemon's peak memory is above what it had before there were tenants, in MiB.
    memory: f64,
}

fn measure(tenants: u32) -> Cost {
    let host = dedicated_appliance("bench-channel", "--no-node");
    let daemon = "/proc/$(cat /var/lib/moorage/daemon.lock)";
    let mebibytes = |field: &str| {
        let kibibytes = host.run(&format!("awk '/^{field}:/ {{ print $2 }}' {daemon}/status"));
        kibibytes.parse::<f64>().unwrap() / 1024.0
    };
    Chart::new(&host, "service", "1.0.0");
    Chart::new(&host, "service", "1.1.0").offer("channels: {stable: 1.0.0}");
    let empty = mebibytes("VmRSS");
    for tenant in 1..=tenants {
        host.run(&format!(
            "moorage tenant create t{tenant} --local-offerings service && moorage -n t{tenant} addon install service --wait"
        ));
    }
    // This resets the peak, so that it is the rollout's.
    host.run(&format!("echo 5 >{daemon}/clear_refs"));
    let elapsed = time(|| host.run("moorage offering promote service 1.1.0 --wait"));
    let memory = mebibytes("VmHWM") - empty;
    let upgraded = host.run("kubectl get configmaps -A -o 'jsonpath={.items[*].data.version}'");
    assert_eq!(upgraded.matches("1.1.0").count(), tenants as usize);
    Cost { time: elapsed.saturating_sub(FIRST_SOAK), memory }
}

pub fn across_tenants() -> Vec<Figure> {
    let [few, many] = [FEW, MANY].map(measure);
    let linear = f64::from(MANY / FEW);
    let time_ratio = many.time.div_duration_f64(few.time);
    let memory_ratio = many.memory / few.memory;
    vec![
        Figure {
            what: "Moving a channel across 100 tenants, without the first Addon's soak",
            measured: format!("{:.1?} ({time_ratio:.1} times)", many.time),
            baseline: format!("{:.1?}, across 10", few.time),
            target: "10 times",
            is_met: time_ratio <= linear,
        },
        Figure {
            what: "The daemon's peak memory meanwhile, above that with no tenants",
            measured: format!("{:.1} MiB ({memory_ratio:.1} times)", many.memory),
            baseline: format!("{:.1} MiB, with 10", few.memory),
            target: "10 times",
            is_met: memory_ratio <= linear,
        },
    ]
}
