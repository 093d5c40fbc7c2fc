//! The processor time that each part takes during a piece of work, so that a missed target can be explained.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Duration};

use crate::{fleet::Fleet, harness::Host, time};

/// Linux counts processor time in hundredths of a second.
const TICK: Duration = Duration::from_millis(10);
/// As the kernel has their names, cut to 15 letters.
const CONTROL_PLANE: [&str; 4] = ["kube-apiserver", "etcd", "kube-controller", "k3s-server"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Daemon,
    /// The daemon's children that have ended.
    Helm,
    /// The benchmark's own children that have ended, such as helmfile with its helms.
    Commands,
    AppliancesControlPlane,
    ClustersControlPlanes,
}

struct Process {
    name: String,
    own: Duration,
    ended_children: Duration,
}

impl Process {
    /// Returns nothing if it has ended, or if the folder is not that of a process.
    fn read(folder: &std::path::Path) -> Option<Self> {
        let stat = fs::read_to_string(folder.join("stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let ticks: Vec<u32> =
            rest.split(' ').skip(11).take(4).map_while(|field| field.parse().ok()).collect();
        let &[user, system, childrens_user, childrens_system] = ticks.as_slice() else { return None };
        Some(Self {
            name: name.into(),
            own: TICK * (user + system),
            ended_children: TICK * (childrens_user + childrens_system),
        })
    }
}

/// What each process has used since it started.
pub struct Reading(BTreeMap<(Part, PathBuf), Duration>);

impl Reading {
    pub fn of(fleet: &Fleet) -> Self {
        let mut reading = Self(BTreeMap::new());
        reading.add_control_plane(&fleet.hub, Part::AppliancesControlPlane);
        for cluster in &fleet.clusters {
            reading.add_control_plane(cluster, Part::ClustersControlPlanes);
        }
        let id = fs::read_to_string(fleet.hub.path("/var/lib/moorage/daemon.lock")).unwrap();
        let folder = fleet.hub.path(&format!("/proc/{}", id.trim()));
        let daemon = Process::read(&folder).unwrap();
        reading.0.insert((Part::Daemon, folder.clone()), daemon.own);
        reading.0.insert((Part::Helm, folder), daemon.ended_children);
        let folder = PathBuf::from("/proc/self");
        let commands = Process::read(&folder).unwrap().ended_children;
        reading.0.insert((Part::Commands, folder), commands);
        reading
    }

    fn add_control_plane(&mut self, host: &Host, part: Part) {
        for entry in fs::read_dir(host.path("/proc")).unwrap().flatten() {
            let process =
                Process::read(&entry.path()).filter(|process| CONTROL_PLANE.contains(&process.name.as_str()));
            self.0.extend(process.map(|process| ((part, entry.path()), process.own)));
        }
    }

    /// Call when the work that took this long has ended.
    pub fn finish(self, fleet: &Fleet, time: Duration) -> Timed {
        let mut used = BTreeMap::new();
        for (key, total) in Self::of(fleet).0 {
            *used.entry(key.0).or_default() +=
                total.saturating_sub(self.0.get(&key).copied().unwrap_or_default());
        }
        Timed { time, used }
    }
}

pub struct Timed {
    pub time: Duration,
    used: BTreeMap<Part, Duration>,
}

impl Timed {
    pub fn measure<T>(fleet: &Fleet, work: impl FnOnce() -> T) -> Self {
        let before = Reading::of(fleet);
        before.finish(fleet, time(work))
    }

    pub fn median(mut samples: Vec<Self>) -> Self {
        samples.sort_by_key(|sample| sample.time);
        samples.swap_remove(samples.len() / 2)
    }

    pub fn moorages_profile(&self) -> String {
        let [daemon, helm] = [Part::Daemon, Part::Helm].map(|part| self.used[&part]);
        format!("processor time: {daemon:.1?} daemon, {helm:.1?} helm, {}", self.control_planes())
    }

    pub fn helmfiles_profile(&self) -> String {
        format!(
            "processor time: {:.1?} helmfile and helm, {}",
            self.used[&Part::Commands],
            self.control_planes()
        )
    }

    fn control_planes(&self) -> String {
        let [clusters, appliance] = [Part::ClustersControlPlanes, Part::AppliancesControlPlane]
            .map(|part| self.used.get(&part).copied().unwrap_or_default());
        format!(
            "{clusters:.1?} the clusters' API servers, etcd and controller managers, {appliance:.1?} the appliance's"
        )
    }
}
