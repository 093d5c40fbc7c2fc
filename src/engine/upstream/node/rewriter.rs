//! Rewrites of repositories' names, which only k3s's own build of containerd can do.
//!
//! containerd is given this server on loopback in place of a mirror, and is redirected to the new name there. It then
//! brings its own credentials and certificates, so neither they nor any image pass through here. It is a process of its
//! own so that an eject can leave it running, like every other part.

use std::{net::SocketAddr, path::Path, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, Uri},
    response::Redirect,
    routing::get,
};

use crate::{
    artifacts::registry::config::Mirror,
    engine::{Error, supervisor::Part, upstream::workshop::Workshop},
    support::{
        files::{self, Doing},
        process,
    },
};

/// The part's name, and the hidden command that runs it.
pub const NAME: &str = "image-rewriter";

pub(super) fn part(workshop: &Workshop<'_>, address: SocketAddr, mirrors: &[&Mirror]) -> Result<Part, Error> {
    let mirrors = workshop.write_config("image-rewriter.json", serde_json::json!(mirrors))?;
    let part = Part::new(NAME, &process::own_program(), workshop.probe(format!("http://{address}/healthz")));
    Ok(part.word(NAME).flag("listen", address).file("mirrors", &mirrors))
}

/// Returns only if it cannot go on.
pub async fn serve(address: SocketAddr, mirrors: &Path) -> anyhow::Result<()> {
    let mirrors: Vec<Mirror> = serde_json::from_str(&files::read_text(mirrors)?).doing("read", mirrors)?;
    let redirect = async |State(mirrors): State<Arc<[Mirror]>>, asked: Uri| {
        target(&mirrors, &asked).map(|target| Redirect::temporary(&target)).ok_or(StatusCode::NOT_FOUND)
    };
    let routes =
        Router::new().route("/healthz", get("ok\n")).fallback(get(redirect)).with_state(mirrors.into());
    Ok(axum::serve(tokio::net::TcpListener::bind(address).await?, routes).await?)
}

/// The path is `/<mirror's number>/<repository>/<manifests or blobs>/<tag or digest>`.
fn target(mirrors: &[Mirror], asked: &Uri) -> Option<String> {
    let (number, rest) = asked.path().strip_prefix('/')?.split_once('/')?;
    let (repository, _) = rest.rsplit_once('/')?.0.rsplit_once('/')?;
    let address = mirrors.get(number.parse::<usize>().ok()?)?.address_of(repository);
    let query = asked.query().map_or(String::new(), |query| format!("?{query}"));
    Some(format!("{address}{}{query}", rest.strip_prefix(repository)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn only_the_repository_is_rewritten() {
        let mirrors: Vec<Mirror> =
            from_yaml("[{url: 'https://m.example/v2', rewrites: [['^a/(.*)', 'x/y/$1']]}]");
        for (asked, expected) in [
            ("/0/a/b/manifests/1?ns=a.io", Some("https://m.example/v2/x/y/b/manifests/1?ns=a.io")),
            ("/0/a/blobs/blobs/sha256:0", Some("https://m.example/v2/x/y/blobs/blobs/sha256:0")),
            ("/0/c/manifests/a", Some("https://m.example/v2/c/manifests/a")),
            ("/1/a/b/manifests/1", None),
            ("/0/manifests/1", None),
        ] {
            assert_eq!(target(&mirrors, &asked.parse().unwrap()).as_deref(), expected, "{asked}");
        }
    }
}
