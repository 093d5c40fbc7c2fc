//! The one image that needs no registry: the host's static busybox, packed as an OCI archive.
//!
//! It is every pod's sandbox, and the `hello` offering runs it.

use std::{io, path::PathBuf};

use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use super::{Places, tools};
use crate::{
    engine::Error,
    support::{
        digest::Digest,
        files::{self, Doing},
    },
};

pub(super) const NAME: &str = "localhost/busybox:bundled";
/// On a Node, says that it has the image.
pub(super) const NODE_LABEL: &str = "moorage.dev/bundled-images=true";

/// As a pod's first process, the shell reaps orphans while it waits.
const PAUSE: &str = "trap exit TERM INT; while :; do sleep 86400 & wait; done";
const APPLETS: [&str; 16] = [
    "cat", "echo", "env", "false", "grep", "hostname", "httpd", "ls", "nc", "nslookup", "ps", "sh", "sleep",
    "test", "true", "wget",
];

pub(super) fn assemble(places: &Places) -> Result<PathBuf, Error> {
    let source = tools::find("busybox").unwrap_or_default();
    let busybox = std::fs::read(&source).doing("read", &source)?;
    if needs_loader(&busybox) {
        return Err(Error::Host(format!(
            "{} is not static; on Debian, run `apt-get install busybox-static`",
            source.display()
        )));
    }
    let path = places.state.join("busybox.tar");
    files::write(&path, archive(&busybox).doing("assemble", &path)?)?;
    Ok(path)
}

/// A dynamically linked program names its loader right after its ELF headers.
fn needs_loader(program: &[u8]) -> bool {
    program[..program.len().min(4096)].windows(4).any(|window| window == b"/ld-")
}

fn archive(busybox: &[u8]) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    let mut blob = |media_type: &str, content: &[u8]| {
        let digest = Digest::of(content).to_string();
        add_file(&mut archive, &format!("blobs/{}", digest.replace(':', "/")), content)?;
        let media_type = format!("application/vnd.oci.image.{media_type}");
        io::Result::<Value>::Ok(json!({"mediaType": media_type, "digest": digest, "size": content.len()}))
    };

    let layer = blob("layer.v1.tar", &layer(busybox)?)?;
    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", PAUSE]},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    });
    let config = blob("config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({"schemaVersion": 2, "config": config, "layers": [layer]});
    let mut manifest = blob("manifest.v1+json", manifest.to_string().as_bytes())?;
    manifest["annotations"] = json!({"io.containerd.image.name": NAME});

    add_file(
        &mut archive,
        "index.json",
        json!({"schemaVersion": 2, "manifests": [manifest]}).to_string().as_bytes(),
    )?;
    add_file(&mut archive, "oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#)?;
    archive.into_inner()
}

fn layer(busybox: &[u8]) -> io::Result<Vec<u8>> {
    let mut layer = Builder::new(Vec::new());
    for (folder, mode) in [("bin", 0o755), ("tmp", 0o1777)] {
        layer.append_data(&mut header(EntryType::Directory, mode, 0), folder, io::empty())?;
    }
    add_file(&mut layer, "bin/busybox", busybox)?;
    for applet in APPLETS {
        layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), format!("bin/{applet}"), "busybox")?;
    }
    layer.into_inner()
}

fn add_file(archive: &mut Builder<Vec<u8>>, path: &str, content: &[u8]) -> io::Result<()> {
    archive.append_data(&mut header(EntryType::Regular, 0o755, content.len()), path, content)
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header
}
