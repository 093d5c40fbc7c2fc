//! Container images as OCI archives, which containerd imports.

use std::io::{self, Write};

use oci_client::{
    client::current_platform_resolver,
    manifest::{OCI_IMAGE_MEDIA_TYPE, OciManifest},
};
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use super::{
    Login,
    registry::{Artifact, Error},
};
use crate::support::digest::Digest;

const LARGEST_LAYER: u64 = 4 << 30;

pub struct Archive<W: Write>(Builder<W>);

impl<W: Write> Archive<W> {
    pub fn new(sink: W) -> Self {
        Self(Builder::new(sink))
    }

    /// Returns its descriptor.
    pub fn add(&mut self, media_type: &str, content: &[u8]) -> io::Result<Value> {
        let digest = Digest::of(content).to_string();
        add_file(&mut self.0, &format!("blobs/{}", digest.replace(':', "/")), content)?;
        Ok(json!({"mediaType": media_type, "digest": digest, "size": content.len()}))
    }

    /// Gives the manifest or index with this descriptor its name.
    pub fn finish(mut self, name: &str, mut descriptor: Value) -> io::Result<W> {
        descriptor["annotations"] = json!({"io.containerd.image.name": name});
        let index = json!({"schemaVersion": 2, "manifests": [descriptor]});
        add_file(&mut self.0, "index.json", index.to_string().as_bytes())?;
        add_file(&mut self.0, "oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#)?;
        self.0.into_inner()
    }
}

pub fn add_file(archive: &mut Builder<impl Write>, path: &str, content: &[u8]) -> io::Result<()> {
    archive.append_data(&mut header(EntryType::Regular, 0o755, content.len()), path, content)
}

pub fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header
}

/// Pulls an image for this machine's architecture. As in containerd, only this machine's own registry is plain HTTP.
pub async fn pull(name: &str, sink: impl Write) -> Result<(), Error> {
    let is_local = ["localhost:", "127.0.0.1:"].iter().any(|host| name.starts_with(host));
    let mut artifact = Artifact::at(name, is_local, &Login::default())?;
    let reference = artifact.reference();
    // As the kubelet will ask for it.
    let full_name = match reference.digest() {
        Some(digest) => format!("{}/{}@{digest}", reference.registry(), reference.repository()),
        None => reference.whole(),
    };
    let (mut archive, mut top) = (Archive::new(sink), None);
    for _level in ["index", "manifest"] {
        let failed = |error: io::Error| artifact.error(error.to_string());
        let raw = artifact.raw_manifest().await?;
        let manifest: OciManifest = serde_json::from_slice(&raw).map_err(|error| failed(error.into()))?;
        let media_type = match &manifest {
            OciManifest::Image(image) => image.media_type.as_deref().unwrap_or(OCI_IMAGE_MEDIA_TYPE),
            index => index.content_type(),
        };
        let descriptor = archive.add(media_type, &raw).map_err(failed)?;
        let top = top.get_or_insert(descriptor).clone();
        match manifest {
            OciManifest::ImageIndex(index) => {
                let own = current_platform_resolver(&index.manifests);
                let own = own.ok_or_else(|| artifact.error("it has no image for this architecture"))?;
                artifact = artifact.pinned(&own);
            }
            OciManifest::Image(image) => {
                for blob in image.layers.iter().chain([&image.config]) {
                    archive
                        .add(&blob.media_type, &artifact.layer(blob, LARGEST_LAYER).await?)
                        .map_err(failed)?;
                }
                return archive.finish(&full_name, top).map(drop).map_err(failed);
            }
        }
    }
    Err(artifact.error("its index leads to another index"))
}
