//! Artifacts in OCI registries.

use std::io::Write;

use futures::TryStreamExt;
use oci_client::{
    Client, Reference,
    client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol},
    manifest::{
        IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
        OCI_IMAGE_MEDIA_TYPE, OciDescriptor,
    },
    secrets::RegistryAuth,
};

use super::{Login, http};
use crate::support::{chain, digest::Hasher, text::one_line};

#[derive(Debug, thiserror::Error)]
#[error("cannot pull {name}: {cause}")]
pub struct Error {
    name: String,
    cause: String,
}

pub(super) struct Artifact {
    name: String,
    reference: Reference,
    client: Client,
    auth: RegistryAuth,
}

impl Artifact {
    /// `name` is `host/path` with a tag or a digest.
    pub fn at(name: &str, plain_http: bool, login: &Login) -> Result<Self, Error> {
        let failed = |cause| Error { name: name.into(), cause };
        let reference: Reference = name.parse().map_err(|error| failed(chain(&error)))?;
        let authority =
            login.authority.clone().map(|data| Certificate { encoding: CertificateEncoding::Pem, data });
        let gate = login.gate().map_err(|error| failed(chain(&error)))?;
        let config = ClientConfig {
            http_proxy: gate.clone(),
            https_proxy: gate,
            protocol: if plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
            extra_root_certificates: authority.into_iter().collect(),
            connect_timeout: Some(http::CONNECT_TIMEOUT),
            read_timeout: Some(http::READ_TIMEOUT),
            user_agent: http::USER_AGENT,
            ..ClientConfig::default()
        };
        let auth = login
            .for_host(reference.registry())
            .map_or(RegistryAuth::Anonymous, |(user, password)| RegistryAuth::Basic(user, password));
        Ok(Self {
            name: name.into(),
            client: Client::try_from(config).map_err(|error| failed(chain(&error)))?,
            reference,
            auth,
        })
    }

    pub fn pinned(self, digest: &str) -> Self {
        Self { reference: self.reference.clone_with_digest(digest.into()), ..self }
    }

    pub fn error(&self, cause: impl Into<String>) -> Error {
        Error { name: self.name.clone(), cause: presentable(&cause.into()) }
    }

    /// Its layers, and its digest.
    pub async fn manifest(&self) -> Result<(Vec<OciDescriptor>, String), Error> {
        let pulled = self.client.pull_image_manifest(&self.reference, &self.auth).await;
        pulled.map(|(manifest, digest)| (manifest.layers, digest)).map_err(|error| self.error(chain(&error)))
    }

    pub fn reference(&self) -> &Reference {
        &self.reference
    }

    /// The manifest or index byte for byte, since a digest may name it.
    pub async fn raw_manifest(&self) -> Result<Vec<u8>, Error> {
        let accepted = [
            OCI_IMAGE_INDEX_MEDIA_TYPE,
            IMAGE_MANIFEST_LIST_MEDIA_TYPE,
            OCI_IMAGE_MEDIA_TYPE,
            IMAGE_MANIFEST_MEDIA_TYPE,
        ];
        let pulled = self.client.pull_manifest_raw(&self.reference, &self.auth, &accepted).await;
        pulled.map(|(bytes, _)| bytes.into()).map_err(|error| self.error(chain(&error)))
    }

    pub async fn layer(&self, layer: &OciDescriptor, limit: u64) -> Result<Vec<u8>, Error> {
        let mut content = Vec::new();
        self.copy_layer(layer, limit, &mut content).await.map(|()| content)
    }

    /// What was written is not to be trusted unless this succeeds.
    pub async fn copy_layer(
        &self,
        layer: &OciDescriptor,
        limit: u64,
        sink: &mut (impl Write + Send),
    ) -> Result<(), Error> {
        // A manifest may name other addresses to fetch a layer from, which nothing has admitted.
        let mut pieces = self
            .client
            .pull_blob_stream(&self.reference, &OciDescriptor { urls: None, ..layer.clone() })
            .await
            .map_err(|error| self.error(chain(&error)))?;
        let (mut hasher, mut size) = (Hasher::default(), 0);
        while let Some(piece) = pieces.try_next().await.map_err(|error| self.error(chain(&error)))? {
            hasher.update(&piece);
            size += piece.len() as u64;
            sink.write_all(&piece).map_err(|error| self.error(format!("cannot keep a layer: {error}")))?;
            if size > limit {
                return Err(self.error(format!("it is over the limit of {} MiB", limit >> 20)));
            }
        }
        if layer.digest.parse().ok() != Some(hasher.finish()) {
            return Err(self.error("a layer does not have the digest that its manifest gives"));
        }
        Ok(())
    }
}

/// The client's errors quote a whole answer and its address, which after a redirect to storage is a signed one.
fn presentable(cause: &str) -> String {
    let words = cause.split_whitespace().map(|word| match word.split_once('?') {
        Some((address, _)) if address.contains("://") => address,
        _ => word,
    });
    one_line(&words.collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_one_line_without_a_signed_query() {
        let cause = "url https://a.example/blob?Signature=secret, code: 403, message: <p>\n Who? </p>";
        assert_eq!(presentable(cause), "url https://a.example/blob code: 403, message: <p> Who? </p>");
    }
}
