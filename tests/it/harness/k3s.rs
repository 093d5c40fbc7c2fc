//! k3s for the tests: releases of the stand-in under `tests/k3s` on a mirror, or else a real binary.

use std::path::{Path, PathBuf};

use super::{
    Host,
    http::{self, Reply},
};

pub const OLD: &str = "v1.33.4+k3s1";
pub const PATCHED: &str = "v1.33.4+k3s2";
pub const NEW: &str = "v1.34.3+k3s1";
/// It wrecks the datastore, and exits.
pub const BROKEN: &str = "v1.34.4+k3s1";
const RELEASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/k3s/release.py");

/// The k3s binary on which every appliance runs whose test names no engine.
pub(super) fn real() -> Option<PathBuf> {
    std::env::var_os("MOORAGE_TEST_K3S").filter(|path| !path.is_empty()).map(Into::into)
}

impl Host {
    /// Its archive of images is beside it, under its published name.
    pub(super) fn use_k3s(&self, binary: &Path) {
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let images = binary.with_file_name(format!("k3s-airgap-images-{arch}.tar.zst"));
        self.configure(&format!("[binaries]\nk3s = {binary:?}\nk3s-images = {images:?}"));
        self.take_address("198.51.100.1");
    }

    /// Replaces the address and the default route of a link that leads nowhere.
    pub fn take_address(&self, address: &str) {
        self.run(&format!(
            "ip link show eth0 || ip link add eth0 type bridge; ip link set eth0 up && ip -4 address flush eth0 &&
             ip address add {address}/24 dev eth0 && ip route replace default dev eth0"
        ));
    }

    /// Writes /etc/moorage/config.toml.
    pub fn configure(&self, settings: &str) {
        self.write("config.toml", settings);
        self.run("install -D config.toml /etc/moorage/config.toml");
    }

    /// From here on, what the host does to the cache stays its own.
    pub fn fork_cache(&self) {
        self.run(
            "mkdir /run/cache /run/cache/{upper,work} && mount -t overlay cache $MOORAGE_CACHE_DIR \
                 -o lowerdir=$MOORAGE_CACHE_DIR,upperdir=/run/cache/upper,workdir=/run/cache/work",
        );
    }

    /// A host whose settings name a mirror with the stand-in's releases. `stable` is a minor past the last of them.
    pub fn with_k3s_mirror(name: &str, settings: &str) -> Self {
        let host = Self::new(name);
        host.fork_cache();
        host.take_address("198.51.100.1");
        for (tag, kubernetes, flag) in [
            (OLD, "1.33.4", ""),
            (PATCHED, "1.33.4", ""),
            (NEW, "1.34.3", ""),
            (BROKEN, "1.34.3", "--broken"),
        ] {
            let server = format!("$MOORAGE_CACHE_DIR/kubernetes-server-{kubernetes}-*/bin/kube");
            host.run(&format!(
                "python3 {RELEASE} mirror {tag} $MOORAGE_CACHE_DIR/etcd-*/bin/etcd {server}-apiserver {server}-controller-manager {flag}"
            ));
        }
        let mirror = host.folder.join("mirror");
        http::serve(host.listen("127.0.0.1:80"), move |request| match request.target.as_str() {
            "/channels/stable" => Reply::redirect("/tag/v1.35.1+k3s1"),
            "/channels/v1.33" => Reply::redirect(&format!("/tag/{PATCHED}")),
            "/channels/v1.34" => Reply::redirect(&format!("/tag/{NEW}")),
            path => std::fs::read(mirror.join(path[1..].replace("%2B", "+")))
                .map_or(Reply { status: 404, ..Vec::new().into() }, Reply::from),
        });
        host.configure(&format!("k3sMirror = 'http://127.0.0.1'\n{settings}"));
        host
    }
}
