//! Pulls manifests and layers from OCI registries, and verifies their digests. Charts, sources and images all
//! use [`Artifact`]. This module makes its own requests, because oci-client's read responses of any size and
//! hide their headers.
//!
//! - `endpoint`: requests to one mirror or registry.
//! - `auth`: responses to authentication challenges.

mod auth;
mod endpoint;
#[cfg(test)]
mod tests;

use std::{
    io::Write,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use endpoint::Endpoint;
use oci_client::{
    Reference,
    client::current_platform_resolver,
    manifest::{
        IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
        OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest, OciManifest,
    },
};
use reqwest::{Response, header::LINK};
use ring::digest::{Context, SHA256, SHA384, SHA512};
use serde::Deserialize;
use url::Url;

use super::{Login, http};
use crate::{
    crypto::digest::Digest,
    text::{chain, one_line},
};

/// The manifest size that the OCI distribution specification expects every client to accept.
const MAX_MANIFEST_BYTES: u64 = 4 << 20;
/// A tenant's limit is lower, because parsing a manifest can use thirty times its size. It still allows over
/// a thousand layers.
const MAX_TENANT_MANIFEST_BYTES: u64 = 512 << 10;
const TAGS_PER_PAGE: &str = "100";
const MAX_TAG_PAGES: usize = 200;
const MANIFEST_TYPES: [&str; 4] = [
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
];

#[derive(Debug, thiserror::Error)]
#[error("cannot pull {name}: {cause}")]
pub struct Error {
    name: String,
    cause: String,
}

/// An image or other OCI artifact, with the servers that it can be pulled from.
pub struct Artifact {
    name: String,
    reference: Reference,
    endpoints: Vec<Endpoint>,
    /// The index of the endpoint that last succeeded, which the next request tries first.
    preferred: AtomicUsize,
    max_manifest_bytes: u64,
}

/// The manifest that an artifact's name resolves to. For an image index, this is the entry for this machine's
/// platform.
pub struct Resolved {
    pub manifest: OciImageManifest,
    pub digest: String,
    /// The media type and exact bytes of the index, if there is one, and then of the manifest.
    pub documents: Vec<(String, Vec<u8>)>,
}

#[derive(Deserialize)]
struct TagPage {
    tags: Option<Vec<String>>,
}

impl Artifact {
    /// Prepares to pull `name`, which is `host/path` with a tag or a digest, and with or without `oci://`.
    pub fn at(name: &str, plain_http: bool, login: &Login) -> Result<Self, Error> {
        let name = name.trim_start_matches("oci://");
        let failed = |cause| Error { name: name.into(), cause };
        let reference: Reference = name.parse().map_err(|error| failed(chain(&error)))?;
        let endpoints = Endpoint::all(&reference, plain_http, login).map_err(failed)?;
        let max_manifest_bytes =
            if login.egress_policy.is_some() { MAX_TENANT_MANIFEST_BYTES } else { MAX_MANIFEST_BYTES };
        Ok(Self {
            name: name.into(),
            reference,
            endpoints,
            preferred: AtomicUsize::new(0),
            max_manifest_bytes,
        })
    }

    /// Pins the artifact to the digest, if one is given. The digest overrides the tag or digest in the name.
    pub fn pinned(self, digest: Option<&str>) -> Self {
        match digest {
            Some(digest) => Self { reference: self.reference.clone_with_digest(digest.into()), ..self },
            None => self,
        }
    }

    pub fn reference(&self) -> &Reference {
        &self.reference
    }

    pub fn error(&self, cause: impl AsRef<str>) -> Error {
        Error { name: self.name.clone(), cause: one_line(cause.as_ref()) }
    }

    fn failure(&self, error: http::Error) -> Error {
        self.error(chain(&error))
    }

    /// Fetches the artifact's manifest, going through its index if it has one.
    pub async fn resolve(&self) -> Result<Resolved, Error> {
        let mut wanted = self.reference.digest().map(String::from);
        let mut documents = Vec::new();
        for _level in ["index", "manifest"] {
            let (raw, digest) = self.document(wanted).await?;
            let parsed = serde_json::from_slice(&raw);
            match parsed.map_err(|_| self.error("its manifest is neither an OCI manifest nor an index"))? {
                OciManifest::Image(manifest) => {
                    documents.push((manifest.media_type.clone().unwrap_or(OCI_IMAGE_MEDIA_TYPE.into()), raw));
                    return Ok(Resolved { manifest, digest, documents });
                }
                OciManifest::ImageIndex(index) => {
                    let own = current_platform_resolver(&index.manifests);
                    wanted = Some(own.ok_or_else(|| self.error("it has no image for this architecture"))?);
                    documents.push((index.media_type.unwrap_or(OCI_IMAGE_INDEX_MEDIA_TYPE.into()), raw));
                }
            }
        }
        Err(self.error("its index leads to another index"))
    }

    /// Fetches the manifest or index with this digest, or else with the artifact's tag. Returns its bytes and
    /// verified digest.
    async fn document(&self, digest: Option<String>) -> Result<(Vec<u8>, String), Error> {
        let name = match &digest {
            Some(digest) => self.hasher_for(digest).map(|_| digest.as_str())?,
            None => self.reference.tag().unwrap_or("latest"),
        };
        let (response, url) = self.get(&format!("manifests/{name}"), &MANIFEST_TYPES.join(", ")).await?;
        let stated = response.headers().get("docker-content-digest").and_then(|value| value.to_str().ok());
        let digest = digest.or(stated.filter(|stated| !stated.is_empty()).map(Into::into));
        let raw =
            http::body(response, &url, self.max_manifest_bytes).await.map_err(|error| self.failure(error))?;

        let digest = digest.unwrap_or_else(|| Digest::of(&raw).to_string());
        let mut hasher = self.hasher_for(&digest)?;
        hasher.update(&raw);
        if !matches_digest(hasher, &digest) {
            return Err(self.error(format!("its manifest does not have the digest {digest}")));
        }
        Ok((raw, digest))
    }

    /// Lists the tags of the artifact's repository.
    pub async fn tags(&self) -> Result<Vec<String>, Error> {
        let mut tags = Vec::<String>::new();
        for _ in 0..MAX_TAG_PAGES {
            let query = url::form_urlencoded::Serializer::new(String::new())
                .append_pair("n", TAGS_PER_PAGE)
                .extend_pairs(tags.last().map(|last| ("last", last)))
                .finish();
            let (response, url) = self.get(&format!("tags/list?{query}"), "application/json").await?;
            let has_more = response.headers().contains_key(LINK);
            let raw = http::body(response, &url, self.max_manifest_bytes)
                .await
                .map_err(|error| self.failure(error))?;
            let page: TagPage =
                serde_json::from_slice(&raw).map_err(|_| self.error("its list of tags is not valid"))?;
            tags.extend(page.tags.unwrap_or_default());
            if !has_more {
                return Ok(tags);
            }
        }
        Err(self.error(format!("its list of tags has over {MAX_TAG_PAGES} pages")))
    }

    pub async fn layer(&self, layer: &OciDescriptor, limit: u64) -> Result<Vec<u8>, Error> {
        let mut content = Vec::new();
        self.copy_layer(layer, limit, &mut content).await.map(|()| content)
    }

    /// Streams a layer into `sink`. The written bytes are verified only if this succeeds. Alternative URLs
    /// that the manifest gives for the layer are never tried, because they have not been checked against the
    /// egress policy.
    pub async fn copy_layer(
        &self,
        layer: &OciDescriptor,
        limit: u64,
        sink: &mut (impl Write + Send),
    ) -> Result<(), Error> {
        let mut hasher = self.hasher_for(&layer.digest)?;
        let (response, url) = self.get(&format!("blobs/{}", layer.digest), "*/*").await?;
        let transfer = http::receive(response, &url, limit, |chunk| {
            hasher.update(chunk);
            sink.write_all(chunk)
        });
        transfer.await.map_err(|error| match error {
            http::Error::TooLarge { .. } => {
                self.error(format!("it is over the limit of {} MiB", limit >> 20))
            }
            error => self.failure(error),
        })?;
        if !matches_digest(hasher, &layer.digest) {
            return Err(self.error("a layer does not have the digest that its manifest gives"));
        }
        Ok(())
    }

    /// Returns a hasher for the digest's algorithm. If this succeeds, the digest is also safe to put in a
    /// URL.
    fn hasher_for(&self, digest: &str) -> Result<Context, Error> {
        let is_hex = |(_, digits): &(&str, &str)| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        match digest.split_once(':').filter(is_hex) {
            Some(("sha256", _)) => Ok(Context::new(&SHA256)),
            Some(("sha384", _)) => Ok(Context::new(&SHA384)),
            Some(("sha512", _)) => Ok(Context::new(&SHA512)),
            _ => Err(self.error(format!("`{digest}` is not a SHA-2 digest"))),
        }
    }

    /// Tries each endpoint, and returns the first successful response with its URL. The error lists every
    /// endpoint's failure.
    async fn get(&self, path: &str, accept: &str) -> Result<(Response, Url), Error> {
        let mut failures = Vec::new();
        let in_turn = self.endpoints.iter().enumerate().cycle().skip(self.preferred.load(Relaxed));
        for (index, endpoint) in in_turn.take(self.endpoints.len()) {
            match endpoint.get(path, accept).await {
                Ok(response) => {
                    self.preferred.store(index, Relaxed);
                    return Ok(response);
                }
                Err(failure) => failures.push(failure),
            }
        }
        Err(self.error(failures.join("; then ")))
    }
}

/// Returns the errors from an image's mirrors, if the image has mirrors and none of them serves it.
pub async fn mirror_errors(image: &str, login: &Login) -> Option<String> {
    let mut artifact = Artifact::at(image, false, login).ok()?;
    artifact.endpoints.truncate(login.registries.mirrors(artifact.reference.registry()).len());
    if artifact.endpoints.is_empty() {
        return None;
    }
    artifact.resolve().await.err().map(|error| error.cause)
}

fn matches_digest(hasher: Context, digest: &str) -> bool {
    digest
        .split_once(':')
        .is_some_and(|(_, digits)| digits.eq_ignore_ascii_case(&hex::encode(hasher.finish())))
}
