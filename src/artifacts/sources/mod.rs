//! Plain manifests from Git, registries and URLs. Each revision is read once, and kept.

pub mod git;
mod image;
mod links;
mod run;
pub mod tree;

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use url::Url;

use self::links::{Fault, Links, Target};
use super::{
    Login,
    archive::{self, Unpacked},
    http,
    registry::{self, Artifact},
};
use crate::{
    api::{HttpSource, OciSource, Source},
    config::DataDir,
    manifest::yaml,
    support::{
        blocking,
        digest::Digest,
        files::{self, Doing, Stamped},
        turns::Turns,
    },
};

const KEPT_REVISIONS: usize = 4;
const POLL_TIMEOUT: Duration = Duration::from_secs(30);
const FETCH_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error(transparent)]
    Http(#[from] http::Error),
    #[error(transparent)]
    Registry(#[from] registry::Error),
    /// About getting at the source.
    #[error("{0}")]
    Access(String),
    /// About what is in it.
    #[error("{0}")]
    Content(String),
}

/// On whose behalf a source is read.
#[derive(Default)]
pub struct Reader {
    /// Part of every cache key, so that no namespace reads what another's credentials fetched.
    pub namespace: String,
    pub login: Login,
    /// None for the owner.
    pub quota: Option<crate::api::Quota>,
}

impl Reader {
    fn is_restricted(&self) -> bool {
        self.login.reach.is_some()
    }
}

#[derive(Serialize, Deserialize)]
struct Snapshot {
    objects: Vec<String>,
}

impl Stamped for Snapshot {
    const FORMAT: u32 = 1;
}

pub struct Sources {
    folder: PathBuf,
    scratch: PathBuf,
    kubectl: PathBuf,
    /// So that many clusters cause one fetch.
    fetching: Turns<PathBuf>,
}

impl Sources {
    pub fn new(data_dir: &DataDir, kubectl: PathBuf) -> Self {
        Self::within(data_dir.sources(), data_dir.scratch(), kubectl)
    }

    pub fn within(folder: PathBuf, scratch: PathBuf, kubectl: PathBuf) -> Self {
        Self { folder, scratch, kubectl, fetching: Turns::new(1) }
    }

    /// The commit or digest that a source stands at, if it is of a kind that moves.
    pub async fn revision(&self, source: &Source, reader: &Reader) -> Result<Option<String>, Error> {
        let ask = async {
            admit(source, reader).await?;
            Ok(match source {
                Source::Git(git) => Some(git::revision(git, reader, &self.scratch).await?),
                Source::Image(image) => Some(digest_at(&image.url, image.plain_http, reader).await?),
                Source::Oci(oci) => Some(digest_at(&oci.url, oci.plain_http, reader).await?),
                _ => None,
            })
        };
        within(POLL_TIMEOUT, ask).await
    }

    /// The objects, as compact JSON. Without a revision, those that the source had when it was first read.
    pub async fn objects(
        &self,
        source: &Source,
        revision: Option<&str>,
        reader: &Reader,
    ) -> Result<Vec<String>, Error> {
        let folder =
            self.folder.join(Digest::of(serde_json::json!([reader.namespace, source]).to_string()).short());
        // A build of a commit that is stored without the prefix may have a link's text in place of its target.
        let prefix = if matches!(source, Source::Git(_)) { "linked-" } else { "" };
        let path = folder.join(format!("{prefix}{}", Digest::of(revision.unwrap_or_default()).short()));
        let _turn = self.fetching.take(path.clone()).await;
        let kept = path.clone();
        if let Ok(Some(snapshot)) = blocking(move || Snapshot::load(&kept)).await {
            return Ok(snapshot.objects);
        }
        let snapshot =
            Snapshot { objects: within(FETCH_TIMEOUT, self.fetch(source, revision, reader)).await? };
        blocking(move || {
            let mut older = files::list(&folder)?;
            older.sort_by_key(|file| {
                std::cmp::Reverse(file.metadata().and_then(|found| found.modified()).ok())
            });
            older.iter().skip(KEPT_REVISIONS - 1).try_for_each(|file| files::remove(file))?;
            snapshot.save(&path)?;
            Ok(snapshot.objects)
        })
        .await
    }

    async fn fetch(
        &self,
        source: &Source,
        revision: Option<&str>,
        reader: &Reader,
    ) -> Result<Vec<String>, Error> {
        admit(source, reader).await?;
        let workspace = run::workspace(&self.scratch)?;
        let root = workspace.path().join("source");
        files::create_private_dir(&root)?;
        let (path, links) = match source {
            Source::Git(git) => {
                (&git.path, git::check_out(git, revision, reader, workspace.path(), &root).await?)
            }
            Source::Oci(oci) => (&oci.path, pull(oci, revision, reader, &root).await?),
            Source::Image(image) => {
                image::extract(image, revision, reader, workspace.path(), &root).await?;
                (&String::new(), Links::default())
            }
            Source::Http(http) => (&http.path, download(http, reader, &root).await?),
            Source::Objects(_) | Source::Inline(_) => {
                return Err(Error::Access("it is not a source that is fetched".into()));
            }
        };
        let inside = Path::new(path.trim_start_matches('/'));
        let broken = {
            let root = root.clone();
            let inside = inside.to_owned();
            blocking(move || links.follow(&root, &inside)).await?
        };
        let matters = |(link, fault): &&(PathBuf, Fault)| {
            may_hide_manifests(link, inside) && (*fault != Fault::Lfs || tree::is_manifest(link))
        };
        if let Some(link) = broken.iter().find(matters) {
            return Err(Error::Content(cannot_follow(link)));
        }
        if !archive::stays_inside(inside) || !root.join(inside).exists() {
            return Err(Error::Content(format!("the source has no path `{path}`")));
        }
        let tree = tree::Tree {
            root: root.clone(),
            kubectl: self.kubectl.clone(),
            is_restricted: reader.is_restricted(),
        };
        tree.read(&root.join(inside)).await.map_err(|error| blame_link(error, &broken))
    }
}

fn cannot_follow((link, fault): &(PathBuf, Fault)) -> String {
    format!("{} {fault}; put its files there, or do without it", link.display())
}

/// To Kustomize, a link that cannot be followed is a file that is missing.
fn blame_link(error: Error, broken: &[(PathBuf, Fault)]) -> Error {
    let Error::Content(complaint) = &error else { return error };
    match broken.iter().find(|(link, _)| complaint.contains(&format!("./{}", link.display()))) {
        Some(link) => Error::Content(format!("{}: {complaint}", cannot_follow(link))),
        None => error,
    }
}

/// Skipping it in silence would read as the removal of whatever it leads to.
fn may_hide_manifests(link: &Path, folder: &Path) -> bool {
    let steps = |path: &Path| -> Vec<String> {
        path.iter().filter(|step| *step != ".").map(|step| step.to_string_lossy().into()).collect()
    };
    let is_prose = |name: &String| name.ends_with(".md") || name.chars().all(|c| c.is_ascii_uppercase());
    steps(folder).starts_with(&steps(link))
        || steps(link).strip_prefix(steps(folder).as_slice()).is_some_and(|below| {
            !below.iter().any(|step| step.starts_with('.')) && !below.last().is_some_and(is_prose)
        })
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or_else(|_| Err(Error::Access(format!("it took over {limit:?}"))))
}

/// A restricted namespace reaches neither the appliance's files nor the addresses that trust it. Returns the addresses
/// that were judged, for SSH, which does not go through the gate.
async fn admit(source: &Source, reader: &Reader) -> Result<Vec<IpAddr>, Error> {
    let address = source.describe();
    let Some(reach) = reader.login.reach.as_ref().filter(|reach| !reach.allows_file(&address)) else {
        return Ok(Vec::new());
    };
    if address.starts_with("file:") {
        return Err(Error::Access(
            "only the `ownerNamespaces` may read the appliance's files, beyond a Tenant's `allowedFolders`"
                .into(),
        ));
    }
    // Whatever the scheme, the host is read as a browser would read it.
    let rest =
        address.split_once("://").map_or_else(|| address.replacen(':', "/", 1), |(_, rest)| rest.into());
    match Url::parse(&format!("https://{rest}")) {
        _ if matches!(source, Source::Objects(_) | Source::Inline(_)) => Ok(Vec::new()),
        Ok(url) if !rest.contains(['\\', '#', '?']) => {
            reach.admit(&url).await.map_err(|refusal| Error::Access(refusal.to_string()))
        }
        _ => Err(Error::Access("its address is not plain enough to tell where it leads".into())),
    }
}

async fn digest_at(url: &str, plain_http: bool, reader: &Reader) -> Result<String, Error> {
    Ok(Artifact::at(url, plain_http, &reader.login)?.resolve().await?.digest)
}

/// Takes archives, as `flux push artifact` makes them, and single files, as `oras push` does.
async fn pull(
    source: &OciSource,
    revision: Option<&str>,
    reader: &Reader,
    root: &Path,
) -> Result<Links, Error> {
    let artifact = Artifact::at(&source.url, source.plain_http, &reader.login)?.pinned(revision);
    let (mut budget, mut links) = (yaml::MOST_BYTES, Links::default());
    for (index, layer) in artifact.resolve().await?.manifest.layers.iter().enumerate() {
        let title =
            layer.annotations.as_ref().and_then(|all| all.get("org.opencontainers.image.title")).cloned();
        let content = artifact.layer(layer, budget).await?;
        links.extend(
            place(content, title.unwrap_or(format!("layer-{index}.yaml")).into(), root, &mut budget).await?,
        );
    }
    Ok(links)
}

async fn download(source: &HttpSource, reader: &Reader, root: &Path) -> Result<Links, Error> {
    let url =
        Url::parse(&source.url).map_err(|error| Error::Access(format!("its url is not valid: {error}")))?;
    let content = http::get(&url, &url, yaml::MOST_BYTES, &reader.login).await?;
    match Digest::of(&content) {
        found if source.digest.parse().ok() == Some(found) => {
            place(content, "manifest.yaml".into(), root, &mut { yaml::MOST_BYTES }).await
        }
        _ if reader.is_restricted() => {
            Err(Error::Content(format!("it does not have the digest {}", source.digest)))
        }
        found => Err(Error::Content(format!("its digest is {found}, not {}", source.digest))),
    }
}

/// Writes an archive's files, or else the one file, below `root`.
async fn place(content: Vec<u8>, name: PathBuf, root: &Path, budget: &mut u64) -> Result<Links, Error> {
    let (root, mut left) = (root.to_owned(), *budget);
    let links;
    (links, *budget) = blocking(move || {
        let Unpacked { files, links } = if archive::is_gzip(&content) {
            archive::unpack(&content, &mut left)
                .map_err(|error| Error::Content(format!("its archive is refused: {error}")))?
        } else if archive::stays_inside(&name) {
            left = left.saturating_sub(content.len() as u64);
            Unpacked { files: vec![(name, content)], links: Vec::new() }
        } else {
            return Err(Error::Content(format!("{} leads out of the artifact", name.display())));
        };
        for (path, content) in files.into_iter().map(|(path, content)| (root.join(path), content)) {
            path.parent().map_or(Ok(()), files::create_private_dir)?;
            std::fs::write(&path, content).doing("write", &path)?;
        }
        let mut found = Links::default();
        for (link, target) in links {
            // The folder may hold nothing else, and be the target of another link.
            files::create_private_dir(files::folder_of(&root.join(&link)))?;
            found.insert(&link, Target::Path(target));
        }
        Ok((found, left))
    })
    .await?;
    Ok(links)
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};
    use tar::EntryType;

    use super::*;

    #[tokio::test]
    async fn an_archives_links_are_followed_unless_they_lead_out_of_it() {
        let mut packed = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        archive::add_file(&mut packed, "./base/a.yaml", b"kind: A").unwrap();
        for (kind, link, target) in [
            (EntryType::Symlink, "./prod/soft.yaml", "../base/a.yaml"),
            (EntryType::Link, "./prod/hard.yaml", "./base/a.yaml"),
            (EntryType::Symlink, "./prod/outside.yaml", "../../a.yaml"),
        ] {
            packed.append_link(&mut archive::header(kind, 0o777, 0), link, target).unwrap();
        }
        let content = packed.into_inner().unwrap().finish().unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.yaml"), "kind: Outside").unwrap();
        let root = folder.path().join("source");

        let links = place(content, PathBuf::new(), &root, &mut { yaml::MOST_BYTES }).await.unwrap();
        let broken = links.follow(&root, Path::new("prod")).unwrap();

        for followed in ["prod/soft.yaml", "prod/hard.yaml"] {
            assert_eq!(std::fs::read_to_string(root.join(followed)).unwrap(), "kind: A");
        }
        assert_eq!(broken.iter().map(|(link, _)| link).collect::<Vec<_>>(), [Path::new("prod/outside.yaml")]);
        assert!(!root.join("prod/outside.yaml").exists());
    }

    #[test]
    fn only_a_link_that_could_lead_to_wanted_manifests_counts() {
        for (link, folder, expected) in [
            ("./apps/shared", "apps/", true),
            ("apps/v1.2", "", true),
            ("apps/a.yaml", ".", true),
            ("apps", "apps/prod", true),
            ("themes/x", "apps", false),
            (".github/x", "", false),
            ("apps/LICENSE", "apps", false),
        ] {
            assert_eq!(may_hide_manifests(Path::new(link), Path::new(folder)), expected, "{link}");
        }
    }
}
