//! Looks at a chart source that no Offering describes yet, for `moorage catalog init`: which version is the
//! newest, and what digest its archive has.

use tokio::time::timeout;
use url::Url;

use super::{Chart, Error, FETCH_TIMEOUT, Location, fetch, oci, repository};
use crate::{
    api::{ChartSource, Package},
    concurrency::blocking,
    crypto::digest::Digest,
    download::Login,
    plan::versions,
};

/// One version of a chart, with a source that leads to exactly that version.
pub struct Discovered {
    pub chart: Chart,
    pub source: ChartSource,
}

/// Downloads the chart at `source.version` or, if that is not set, at the source's newest version. A Helm
/// repository that has only one chart needs no `source.name`.
pub async fn discover(source: ChartSource, login: &Login) -> Result<Discovered, Error> {
    let too_slow = |_| Error::Source(format!("the download took over {FETCH_TIMEOUT:?}"));
    timeout(FETCH_TIMEOUT, read(source, login)).await.map_err(too_slow)?
}

async fn read(mut source: ChartSource, login: &Login) -> Result<Discovered, Error> {
    if let Some(url) = Url::parse(&source.url).ok().filter(repository::is_repository)
        && source.name.is_none()
    {
        source.name = Some(repository::only_chart(url, login).await?);
    }
    if source.version.is_none() {
        source.version = newest_version(&source, login).await?;
    }
    let location = locate(&source)?;
    // A directory and a bundled chart are packed anew on each read, so they have no archive to pin.
    let has_archive = location.is_remote() || matches!(&location, Location::File(path) if path.is_file());
    let archive = fetch(location, &source, login).await?;
    source.digest = has_archive.then(|| Digest::of(&archive).to_string());
    let chart = blocking(move || Chart::unpack(&archive)).await.map_err(Error::Malformed)?;
    let is_same = |wanted: &str| wanted.trim_start_matches('v') == chart.version.trim_start_matches('v');
    if let Some(wanted) = source.version.as_deref().filter(|wanted| !is_same(wanted)) {
        return Err(Error::Source(format!("the chart has the version {}, and not {wanted}", chart.version)));
    }
    Ok(Discovered { chart, source })
}

fn locate(source: &ChartSource) -> Result<Location, Error> {
    Location::of(&Package { chart: Some(source.clone()), ..Package::default() })
}

/// Returns `None` for an address that leads to only one version.
async fn newest_version(source: &ChartSource, login: &Login) -> Result<Option<String>, Error> {
    let listed = match locate(source)? {
        Location::Registry { repository, .. } if !oci::is_pinned(&repository) => {
            oci::versions(&repository, source.plain_http, login).await?
        }
        Location::Repository { url, name, .. } => repository::versions(url, &name, login).await?,
        _ => return Ok(None),
    };
    newest(listed)
        .map(Some)
        .ok_or_else(|| Error::Source("it lists no versions; name one with --version".into()))
}

/// Returns the highest version. A pre-release counts only if there is nothing else.
fn newest(listed: Vec<String>) -> Option<String> {
    // A tag such as `latest`, a signature's, or a bare build number is not a chart's version.
    let parsed = listed
        .into_iter()
        .filter(|text| text.contains('.'))
        .filter_map(|text| Some((versions::parse(&text)?, text)));
    parsed.max_by_key(|(version, _)| (version.pre.is_empty(), version.clone())).map(|(_, text)| text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_version_is_the_highest_that_is_no_pre_release() {
        for (listed, expected) in [
            ("1.9.0 v1.10.0 2.0.0-rc.1 latest 20260101 sha256-0a.sig", Some("v1.10.0")),
            ("2.0.0-rc.1 2.0.0-rc.2", Some("2.0.0-rc.2")),
            ("latest", None),
        ] {
            assert_eq!(newest(listed.split(' ').map(Into::into).collect()).as_deref(), expected);
        }
    }
}
