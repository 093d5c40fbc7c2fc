//! Which upgrades of the appliance's own engine are allowed.

use super::versions;
use crate::{api::Installation, config::EngineVersion};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{to} is older than {from}, and there is no way down; restore a backup that was made under it")]
    Downgrade { from: EngineVersion, to: EngineVersion },
    #[error("{to} skips a minor version; upgrade to 1.{next} first")]
    Skip { to: EngineVersion, next: u32 },
    #[error("{}; upgrade those add-ons first, or pass --force", .0.join("; "))]
    Unsupported(Vec<String>),
}

pub fn check_path(from: EngineVersion, to: EngineVersion) -> Result<(), Refusal> {
    match from.minor.saturating_add(1) {
        _ if to < from => Err(Refusal::Downgrade { from, to }),
        next if to.minor > next => Err(Refusal::Skip { to, next }),
        _ => Ok(()),
    }
}

/// `hosted` are the Installations on the appliance itself.
pub fn check_support(to: EngineVersion, hosted: &[Installation]) -> Result<(), Refusal> {
    let complaint = |installation: &Installation| {
        let (owner, package) = (&installation.spec.owner.name, &installation.spec.package);
        let range = package.kubernetes.as_ref().filter(|_| !installation.is_finished())?;
        let admits = versions::range(range).is_ok_and(|range| versions::admits(&range, &to.to_string()));
        (!admits)
            .then(|| format!("{owner} ({} {}) needs Kubernetes {range}", package.offering, package.version))
    };
    match hosted.iter().filter_map(complaint).collect::<Vec<_>>() {
        complaints if complaints.is_empty() => Ok(()),
        complaints => Err(Refusal::Unsupported(complaints)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_is_up_and_one_minor_at_a_time() {
        for (from, to, expected) in [
            ("1.33.4", "1.34.3", "Ok"),
            ("v1.35.5+k3s1", "v1.35.5+k3s2", "Ok"),
            ("v1.35.5+k3s2", "v1.35.5+k3s1", "Downgrade"),
            ("1.34.3", "1.33.9", "Downgrade"),
            ("1.33.4", "1.35.0", "Skip"),
        ] {
            let verdict = format!("{:?}", check_path(from.parse().unwrap(), to.parse().unwrap()));
            assert!(verdict.contains(expected), "{from} {to}: {verdict}");
        }
    }
}
