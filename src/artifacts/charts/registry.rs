//! Charts in OCI registries.

use futures::TryStreamExt;
use oci_client::{
    Client, Reference,
    client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol},
    secrets::RegistryAuth,
};

use super::{Error, LARGEST_ARCHIVE, Login, check_digest};
use crate::{artifacts::http, support::chain};

/// The second is what Helm wrote before 3.7.
const CHART_LAYERS: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];

pub(super) async fn pull(
    repository: &str,
    version: &str,
    plain_http: bool,
    login: &Login,
) -> Result<Vec<u8>, Error> {
    let has_tag = repository.split_once('/').is_some_and(|(_, path)| path.contains([':', '@']));
    // Tags cannot hold `+`, so Helm writes `_`.
    let name =
        if has_tag { repository.into() } else { format!("{repository}:{}", version.replace('+', "_")) };
    let failed = |cause: String| Error::Registry { reference: name.clone(), cause };
    let reference: Reference = name.parse().map_err(|error| failed(chain(&error)))?;

    let authority =
        login.authority.clone().map(|data| Certificate { encoding: CertificateEncoding::Pem, data });
    let config = ClientConfig {
        protocol: if plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
        extra_root_certificates: authority.into_iter().collect(),
        connect_timeout: Some(http::CONNECT_TIMEOUT),
        read_timeout: Some(http::READ_TIMEOUT),
        user_agent: http::USER_AGENT,
        ..ClientConfig::default()
    };
    let client = Client::try_from(config).map_err(|error| failed(chain(&error)))?;
    let auth = login
        .for_host(reference.registry())
        .map_or(RegistryAuth::Anonymous, |(user, password)| RegistryAuth::Basic(user, password));

    let (manifest, _) =
        client.pull_image_manifest(&reference, &auth).await.map_err(|error| failed(chain(&error)))?;
    let layer = manifest.layers.iter().find(|layer| CHART_LAYERS.contains(&layer.media_type.as_str()));
    let layer = layer.ok_or_else(|| failed("it is not a Helm chart".into()))?;
    let mut pieces =
        client.pull_blob_stream(&reference, layer).await.map_err(|error| failed(chain(&error)))?;
    let mut archive = Vec::new();
    while let Some(piece) = pieces.try_next().await.map_err(|error| failed(chain(&error)))? {
        archive.extend_from_slice(&piece);
        if archive.len() as u64 > LARGEST_ARCHIVE {
            return Err(failed(format!("it is over the limit of {} MiB", LARGEST_ARCHIVE >> 20)));
        }
    }
    check_digest(Some(&layer.digest), &archive, "the registry")?;
    Ok(archive)
}
