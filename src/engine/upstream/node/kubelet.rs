//! The kubelet's configuration.

use std::path::Path;

use serde_json::json;

use super::{
    Places,
    host::{Quirk, Quirks},
};
use crate::{
    config::{HostName, Program},
    engine::{
        Error,
        host::{KUBELET_PORT, busybox},
        pki::Subject,
        supervisor::Part,
        upstream::workshop::Workshop,
    },
};

/// On a host with systemd-resolved, `/etc/resolv.conf` names a loopback address, which is useless in a pod.
const RESOLVED_UPSTREAMS: &str = "/run/systemd/resolve/resolv.conf";

pub(super) fn kubelet(workshop: &mut Workshop<'_>, places: &Places, quirks: &Quirks) -> Result<Part, Error> {
    let health = workshop.reserve_port()?;
    let (name, address) = (&workshop.identity.node_name, workshop.identity.network.gateway());
    let kubeconfig =
        workshop.kubeconfig(Program::Kubelet, &format!("system:node:{name}"), Some("system:nodes"))?;
    let serving = workshop.authority.issue("kubelet", Subject::Server(&[HostName::Ip(address.into())]))?;

    let mut config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": address,
        "port": KUBELET_PORT,
        "healthzPort": health.port(),
        "tlsCertFile": serving.certificate.path,
        "tlsPrivateKeyFile": serving.key.path,
        "authentication": {"x509": {"clientCAFile": workshop.authority.certificate.path}},
        "containerRuntimeEndpoint": format!("unix://{}", places.runtime_socket().display()),
        "cgroupDriver": if quirks.has(Quirk::NoSystemd) { "cgroupfs" } else { "systemd" },
        "clusterDomain": "cluster.local",
        "clusterDNS": [address],
        "podLogsDir": places.state.join("pod-logs"),
        "volumePluginDir": workshop.settings.data_dir.engine().join("volume-plugins"),
        "failSwapOn": !quirks.has(Quirk::Swap),
    });
    if Path::new(RESOLVED_UPSTREAMS).exists() {
        config["resolvConf"] = RESOLVED_UPSTREAMS.into();
    }
    if quirks.has(Quirk::FixedOomScore) {
        config["oomScoreAdj"] = 0.into();
    }
    if quirks.has(Quirk::TightDisk) {
        config["evictionHard"] =
            json!({"memory.available": "100Mi", "nodefs.available": "100Mi", "imagefs.available": "100Mi"});
        config["imageGCHighThresholdPercent"] = 100.into();
    }

    Ok(workshop
        .part(Program::Kubelet, format!("http://{health}/healthz"))
        .file("config", &workshop.write_config("kubelet.json", config)?)
        .file("kubeconfig", &kubeconfig)
        .file("root-dir", &places.state.join("kubelet"))
        .file("cert-dir", &places.state.join("kubelet/pki"))
        .flag("hostname-override", name)
        .flag("node-ip", address)
        .flag("node-labels", busybox::NODE_LABEL))
}
