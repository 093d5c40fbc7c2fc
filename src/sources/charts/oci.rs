//! Pulls Helm charts from OCI registries, for the chart store. A chart's tag is its version. A tag cannot
//! contain `+`, so Helm writes `_` instead.

use super::{Error, Login, MAX_ARCHIVE_BYTES};
use crate::download::registry::Artifact;

/// The media types of a chart's layer. Helm wrote the second before version 3.7.
const LAYER_MEDIA_TYPES: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];

/// Splits an address into `host/path` and the optional `:tag` or `@digest` that follows it.
fn split(address: &str) -> (&str, &str) {
    let path = address.find('/').unwrap_or(address.len());
    address.split_at(address[path..].find([':', '@']).map_or(address.len(), |pin| path + pin))
}

/// Appends the chart's name to the address's path, unless the path already ends with that name.
pub(super) fn with_name(address: &str, name: Option<&str>) -> String {
    match (split(address), name) {
        ((path, pin), Some(name)) if !path.ends_with(&format!("/{name}")) => format!("{path}/{name}{pin}"),
        _ => address.into(),
    }
}

/// Returns the chart version in the address's tag, or `None` if the tag is not a version, such as `latest`.
pub(super) fn tagged_version(address: &str) -> Option<String> {
    let version = split(address).1.strip_prefix(':')?.split('@').next()?.replace('_', "+");
    semver::Version::parse(version.trim_start_matches('v')).is_ok().then_some(version)
}

/// Returns whether the address has a tag or a digest of its own.
pub(super) fn is_pinned(address: &str) -> bool {
    !split(address).1.is_empty()
}

/// Returns the repository's tags, spelt as versions.
pub(super) async fn versions(address: &str, plain_http: bool, login: &Login) -> Result<Vec<String>, Error> {
    let tags = Artifact::at(address, plain_http, login)?.tags().await?;
    Ok(tags.iter().map(|tag| tag.replace('_', "+")).collect())
}

fn reference(address: &str, version: &str) -> String {
    let name = if is_pinned(address) { address.into() } else { format!("{address}:{version}") };
    name.replace('+', "_")
}

pub(super) async fn pull(
    address: &str,
    version: &str,
    plain_http: bool,
    login: &Login,
) -> Result<Vec<u8>, Error> {
    let artifact = Artifact::at(&reference(address, version), plain_http, login)?;
    let layers = artifact.resolve().await?.manifest.layers;
    let layer = layers.iter().find(|layer| LAYER_MEDIA_TYPES.contains(&layer.media_type.as_str()));
    let layer = layer.ok_or_else(|| artifact.error("it is not a Helm chart"))?;
    Ok(artifact.layer(layer, MAX_ARCHIVE_BYTES).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_is_the_version_unless_the_address_has_its_own() {
        for (address, version, expected) in [
            ("h:5000/c", "1.0.0+a", "h:5000/c:1.0.0_a"),
            ("h/c:1.0.0+a", "1.0.0+a", "h/c:1.0.0_a"),
            ("h/c:v1.0.0_a", "1.0.0+a", "h/c:v1.0.0_a"),
            ("h/c:latest", "1.0.0", "h/c:latest"),
            ("h/c@sha256:0", "1.0.0", "h/c@sha256:0"),
            ("h/c:1.0.0-chart", "1.0.0", "h/c:1.0.0-chart"),
        ] {
            assert_eq!(reference(address, version), expected, "{address}");
        }
    }

    #[test]
    fn a_name_goes_before_the_tag_and_is_not_doubled() {
        let named = ["h:5000", "h/charts:1.0.0", "h/c:1.0.0"].map(|address| with_name(address, Some("c")));
        assert_eq!(named, ["h:5000/c", "h/charts/c:1.0.0", "h/c:1.0.0"]);
    }
}
