//! Gives the host back: no pod, mount, link, rule, cgroup or changed setting stays.

use std::{
    ffi::OsString,
    fs,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::mount::{UnmountFlags, unmount};

use super::{
    Places, firewall,
    ledger::{self, Kernel, Ledger},
    network,
};
use crate::{
    config::DataDir,
    engine::{Error, Identity},
    support::{
        digest::Digest,
        files::{self, Doing, Stamped},
        process::Process,
    },
};

/// Every step can be repeated, so an interrupted reset is finished by the next.
pub async fn undo(data_dir: &DataDir, identity: &Identity) -> Result<(), Error> {
    let places = Places::new(data_dir, identity);
    let Some(ledger) = Ledger::load(&Ledger::path(&places))? else { return Ok(()) };

    kill_pods(&places).await?;
    remove_shim_sockets(&places)?;
    unmount_below(&[&places.state, &places.run])?;
    files::remove(&places.run)?;
    // After a reboot another appliance may have become this host's node, and what is shared is then its own.
    if network::is_foreign(identity).await? {
        return Ok(());
    }
    network::take_down(identity).await?;
    if ledger.kernel.is_this_boot() {
        restore(&ledger.kernel).await?;
    }
    Ok(clear_fixed_folders(&ledger, &places)?)
}

/// Each pod's containers descend from a shim that was started with our containerd's socket.
async fn kill_pods(places: &Places) -> files::Result<()> {
    let socket = places.runtime_socket();
    let mut doomed = Process::find(|process| {
        let command_line = fs::read(process.join("cmdline")).unwrap_or_default();
        let mut words = command_line.split(|byte| *byte == 0);
        words.next().is_some_and(|program| program.ends_with(b"containerd-shim-runc-v2"))
            && words.any(|word| word == socket.as_os_str().as_bytes())
    });
    let mut searched = 0;
    while let Some(parent) = doomed.get(searched) {
        doomed.extend(parent.children());
        searched += 1;
    }
    for process in doomed.into_iter().rev() {
        process.stop(Duration::ZERO).await.doing("stop a container of", &socket)?;
    }
    Ok(())
}

/// A shim that is killed leaves its socket, in a folder that all containerds share, named by a digest.
fn remove_shim_sockets(places: &Places) -> files::Result<()> {
    for task in files::list(&places.run.join("containerd/io.containerd.runtime.v2.task/k8s.io"))? {
        let address = places.runtime_socket().join("k8s.io").join(task.file_name().unwrap_or_default());
        let name = Digest::of(address.as_os_str().as_bytes()).to_string().replace("sha256:", "");
        files::remove(&Path::new("/run/containerd/s").join(name))?;
    }
    Ok(())
}

/// Fails if any mount stays: removing the data directory would then reach into a pod's volume.
fn unmount_below(folders: &[&Path]) -> files::Result<()> {
    let folders: Vec<_> = folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    let table = Path::new("/proc/self/mounts");
    // Read anew each time, since one unmount can take others along.
    loop {
        let mounts = fs::read(table).doing("read", table)?;
        let ours =
            mount_points(&mounts).filter(|point| folders.iter().any(|folder| point.starts_with(folder)));
        let Some(point) = ours.last() else { return Ok(()) };
        unmount(&point, UnmountFlags::DETACH).doing("unmount", &point)?;
    }
}

fn mount_points(table: &[u8]) -> impl Iterator<Item = PathBuf> {
    let unescape = |mut field: &[u8]| {
        let mut path = Vec::new();
        while let Some((byte, rest)) = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                Some(((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest))
            }
            _ => field.split_first().map(|(byte, rest)| (*byte, rest)),
        } {
            path.push(byte);
            field = rest;
        }
        PathBuf::from(OsString::from_vec(path))
    };
    table
        .split(|byte| *byte == b'\n')
        .filter_map(|line| line.split(|byte| *byte == b' ').nth(1))
        .map(unescape)
}

async fn restore(kernel: &Kernel) -> Result<(), Error> {
    for (family, kept) in &kernel.chains {
        firewall::close(family, kept).await?;
    }
    for (path, before) in &kernel.sysctls {
        if fs::read_to_string(path).is_ok_and(|now| now != *before) {
            fs::write(path, before).doing("restore", path)?;
        }
    }
    if !kernel.had_pod_cgroups {
        ledger::pod_cgroups().iter().try_for_each(|cgroup| remove_cgroup(cgroup))?;
    }
    Ok(())
}

fn remove_cgroup(cgroup: &Path) -> files::Result<()> {
    files::list(cgroup)?.iter().filter(|child| child.is_dir()).try_for_each(|child| remove_cgroup(child))?;
    files::if_present(fs::remove_dir(cgroup).doing("remove", cgroup)).map(drop)
}

/// Others may have come to use these folders too, so only our own entries go, and then the folder if it is empty.
fn clear_fixed_folders(ledger: &Ledger, places: &Places) -> files::Result<()> {
    for link in files::list(Path::new("/var/log/containers"))? {
        if fs::read_link(&link).is_ok_and(|target| target.starts_with(&places.state)) {
            files::remove(&link)?;
        }
    }
    let results = files::list(Path::new("/var/lib/cni/results"))?;
    for container in results.iter().filter_map(|path| path.file_name()?.to_str()?.strip_prefix("moorage-")) {
        let id = container.split('-').next().unwrap_or(container);
        results
            .iter()
            .filter(|path| path.to_string_lossy().contains(id))
            .try_for_each(|path| files::remove(path))?;
    }
    for folder in &ledger.new_folders {
        if folder.ends_with("kubelet") {
            files::remove(&folder.join("device-plugins"))?;
        }
        let _ = fs::remove_dir(folder);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_points_with_spaces_are_read_whole() {
        let table = b"tmpfs /my\\040data/a\\134b tmpfs rw 0 0\nproc /proc proc rw 0 0\n";
        assert_eq!(mount_points(table).collect::<Vec<_>>(), ["/my data/a\\b", "/proc"].map(PathBuf::from));
    }
}
