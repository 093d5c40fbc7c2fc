//! Charts in Helm repositories, and archives at a URL.

use serde_json::Value;
use url::Url;

use super::{Error, LARGEST_ARCHIVE, Login, check_digest, from_registry};
use crate::{
    artifacts::http,
    manifest::{Fields, yaml},
    support::{
        blocking, suggest,
        text::{self, redacted},
    },
};

pub(super) async fn pull(
    mut repository: Url,
    name: &str,
    version: &str,
    login: &Login,
) -> Result<Vec<u8>, Error> {
    repository.set_path(&format!("{}/index.yaml", repository.path().trim_end_matches('/')));
    let in_index = |problem: String| Error::Source(format!("{}: {problem}", redacted(&repository)));

    let index = http::get(&repository, &repository, yaml::MOST_BYTES, login).await?;
    let wanted = (name.to_owned(), version.to_owned());
    let entry = blocking(move || find(&index, &wanted.0, &wanted.1)).await.map_err(in_index)?;
    let url = entry["urls"][0].as_str().and_then(|url| repository.join(url).ok());
    let url = url.ok_or_else(|| in_index(format!("{name} {version} has no valid address")))?;

    if let Some(reference) = url.as_str().strip_prefix("oci://") {
        return from_registry(reference, version, false, &Login::default()).await;
    }
    let archive = http::get(&url, &repository, LARGEST_ARCHIVE, login).await?;
    check_digest(
        entry["digest"].as_str().filter(|digest| !digest.is_empty()),
        &archive,
        "the repository's index",
    )?;
    Ok(archive)
}

fn find(index: &[u8], name: &str, version: &str) -> Result<Value, String> {
    let text = text::decode(index).map_err(|error| error.to_string())?;
    let index = yaml::documents(&text).map_err(|error| error.to_string())?.pop().unwrap_or_default();
    let charts = index["entries"].as_object().ok_or("it is not a repository's index")?;
    let entries = charts
        .get(name)
        .ok_or_else(|| {
            format!("there is no chart `{name}`; {}", suggest::hint(name, charts.keys().map(String::as_str)))
        })?
        .items("");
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
