//! Pulls Helm charts from HTTP repositories, for the chart store. It finds the chart in the repository's
//! `index.yaml`, downloads the archive and checks the digest that the index gives.

use serde_json::{Map, Value};
use url::Url;

use super::{Error, Login, MAX_ARCHIVE_BYTES, check_digest, oci};
use crate::{
    concurrency::blocking,
    download::http,
    manifest::{Fields, limits::ANY_SIZE, yaml},
    text::{self, redacted, suggest, truncated_list},
};

/// The `entries` of an index: the versions of each chart, by its name.
type Charts = Map<String, Value>;

/// Returns whether the address is a repository's, and not an archive's.
pub(super) fn is_repository(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
        && ![".tgz", ".tar.gz"].iter().any(|end| url.path().ends_with(end))
}

fn index_of(mut repository: Url) -> Url {
    repository.set_path(&format!("{}/index.yaml", repository.path().trim_end_matches('/')));
    repository
}

/// Downloads the index, and returns what `pick` finds in its map of charts.
async fn read_index<T: Send + 'static>(
    index: &Url,
    login: &Login,
    pick: impl FnOnce(&Charts) -> Result<T, String> + Send + 'static,
) -> Result<T, Error> {
    let content = http::get(index, index, yaml::MAX_BYTES, login).await?;
    let picked = blocking(move || {
        let text = text::decode(&content).map_err(|error| error.to_string())?;
        let parsed = yaml::documents_within(&text, ANY_SIZE)
            .map_err(|error| error.to_string())?
            .pop()
            .unwrap_or_default();
        pick(parsed["entries"].as_object().ok_or("it is not a repository's index")?)
    });
    picked.await.map_err(|problem| in_index(index, &problem))
}

fn in_index(index: &Url, problem: &str) -> Error {
    Error::Source(format!("{}: {problem}", redacted(index)))
}

/// Returns the name of the repository's chart, and fails if it has several.
pub(super) async fn only_chart(repository: Url, login: &Login) -> Result<String, Error> {
    let pick = |charts: &Charts| match charts.keys().collect::<Vec<_>>()[..] {
        [] => Err("it lists no charts".to_owned()),
        [name] => Ok(name.clone()),
        ref names => Err(format!("choose a chart with --chart-name: {}", truncated_list(names, 20))),
    };
    read_index(&index_of(repository), login, pick).await
}

pub(super) async fn versions(repository: Url, name: &str, login: &Login) -> Result<Vec<String>, Error> {
    let name = name.to_owned();
    let pick = move |charts: &Charts| {
        Ok(entries(charts, &name)?.iter().map(|entry| entry.text("/version").into()).collect())
    };
    read_index(&index_of(repository), login, pick).await
}

pub(super) async fn pull(
    repository: Url,
    name: &str,
    version: &str,
    login: &Login,
) -> Result<Vec<u8>, Error> {
    let repository = index_of(repository);
    let wanted = (name.to_owned(), version.to_owned());
    let entry = read_index(&repository, login, move |charts| find(charts, &wanted.0, &wanted.1)).await?;
    let url = entry["urls"][0].as_str().and_then(|url| resolve(&repository, url));
    let url = url.ok_or_else(|| in_index(&repository, &format!("{name} {version} has no valid address")))?;

    if let Some(address) = url.as_str().strip_prefix("oci://") {
        let version = oci::tagged_version(address).unwrap_or_else(|| entry.text("/version").into());
        return oci::pull(address, &version, false, &login.for_other_host()).await;
    }
    let archive = http::get(&url, &repository, MAX_ARCHIVE_BYTES, login).await?;
    check_digest(
        entry["digest"].as_str().filter(|digest| !digest.is_empty()),
        &archive,
        "the repository's index",
    )?;
    Ok(archive)
}

/// Resolves a chart's address against the index's URL. As in Helm, a relative address inherits the index's
/// query string, which may contain an access token.
fn resolve(index: &Url, address: &str) -> Option<Url> {
    let mut url = index.join(address).ok()?;
    if Url::parse(address).is_err() && url.origin() == index.origin() && index.query().is_some() {
        url.set_query(index.query());
    }
    Some(url)
}

fn entries<'a>(charts: &'a Charts, name: &str) -> Result<&'a [Value], String> {
    let hint = || suggest::hint(name, charts.keys().map(String::as_str));
    Ok(charts.get(name).ok_or_else(|| format!("there is no chart `{name}`; {}", hint()))?.items(""))
}

fn find(charts: &Charts, name: &str, version: &str) -> Result<Value, String> {
    let entries = entries(charts, name)?;
    let entry = entries
        .iter()
        .find(|entry| entry.text("/version").trim_start_matches('v') == version.trim_start_matches('v'));
    entry.cloned().ok_or_else(|| {
        format!(
            "{name} has no version `{version}`; {}",
            suggest::hint(version, entries.iter().map(|entry| entry.text("/version")))
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_relative_address_takes_the_query_of_the_index() {
        let index = Url::parse("https://a.example/charts/index.yaml?sig=1").unwrap();
        for (address, expected) in [
            ("a.tgz", "https://a.example/charts/a.tgz?sig=1"),
            ("https://a.example/a.tgz?own", "https://a.example/a.tgz?own"),
            ("//b.example/a.tgz", "https://b.example/a.tgz"),
            ("oci://b.example/a:1", "oci://b.example/a:1"),
        ] {
            assert_eq!(resolve(&index, address).unwrap().as_str(), expected);
        }
    }
}
