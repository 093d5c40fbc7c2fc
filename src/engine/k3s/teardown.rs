//! Ends k3s's pods and takes its network down, as `k3s-killall.sh` does.

use std::path::Path;

use crate::{
    engine::{
        Error,
        host::{firewall, pods, tools},
    },
    support::files,
};

const LINKS: [&str; 6] = ["cni0", "flannel.1", "flannel-v6.1", "kube-ipvs0", "flannel-wg", "flannel-wg-v6"];
/// Outside its own folder, and of no use without its pods.
const FIXED_FOLDERS: [&str; 5] =
    ["/run/k3s", "/run/flannel", "/var/lib/kubelet/pods", "/var/lib/kubelet/plugins", "/var/lib/cni"];

pub(in crate::engine) async fn undo(folder: &Path) -> Result<(), Error> {
    // It never was a node, so whatever is at k3s's fixed paths is someone else's.
    if !folder.join("agent/images").exists() {
        return Ok(());
    }
    pods::kill(Path::new("/run/k3s/containerd/containerd.sock")).await?;
    let namespaces = files::list_prefixed(Path::new("/run/netns"), "cni-")?;
    let doomed: Vec<_> =
        FIXED_FOLDERS.iter().map(Path::new).chain(namespaces.iter().map(AsRef::as_ref)).collect();
    pods::unmount_below(&[&doomed[..], &[&folder.join("agent")]].concat())?;
    doomed.into_iter().try_for_each(files::remove)?;
    for link in LINKS.into_iter().filter(|link| Path::new("/sys/class/net").join(link).exists()) {
        tools::run("ip", &["link", "delete", link]).await?;
    }
    // k3s brings an iptables of its own, so the host need have none. Its rules then last until the next boot.
    for family in firewall::FAMILIES.into_iter().filter(|family| tools::find(family).is_some()) {
        firewall::close(family, &Default::default()).await?;
    }
    Ok(())
}
