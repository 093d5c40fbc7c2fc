//! `moorage apply`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};

use super::{session::Session, wait::Wait};
use crate::{
    api::{DriftMode, DriftPolicy},
    artifacts::sources::tree::Tree,
    clusters::watches::Interests,
    delivery::{
        health::{self, Health},
        manifests::direct::Direct,
    },
    support::text::count,
};

const POLL: Duration = Duration::from_millis(250);
/// Without `--wait`, how long a webhook or a kind may keep the objects from being applied.
const RETRYING: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(super) struct Apply {
    /// A file, a folder with all below it, or - for standard input. A folder with a kustomization is built
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    wait: Wait,
}

/// The objects, as compact JSON.
pub(super) async fn read(session: &Session, paths: &[PathBuf]) -> Result<Vec<String>> {
    let tree = Tree { root: PathBuf::new(), kubectl: session.kubectl.clone(), is_restricted: false };
    let mut objects = Vec::new();
    for path in paths {
        objects.extend(tree.read(if path == "-" { Path::new("/dev/stdin") } else { path }).await?);
    }
    if objects.is_empty() {
        bail!(
            "there are no objects in {}",
            paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
        );
    }
    Ok(objects)
}

impl Apply {
    pub async fn run(self, session: &Session) -> Result<()> {
        let objects = read(session, &self.paths).await?;
        let direct = Direct::new(session.api().clone());
        let mut last = String::from("it has not been applied yet");
        let mut progress = |message: String| {
            if last != message {
                remark!("  {message}");
                last = message;
            }
        };
        let work = async {
            while let Some(cause) = direct.apply(&objects, &session.namespace).await? {
                progress(cause);
                tokio::time::sleep(POLL * 4).await;
            }
            say!("Applied {}.", count(direct.tracker.len(), "object"));
            if self.wait.wait {
                while let Some(cause) = unready(&direct).await? {
                    progress(cause);
                    tokio::time::sleep(POLL).await;
                }
                say!("All are healthy.");
            }
            Ok(())
        };
        let patience = if self.wait.wait {
            self.wait.timeout
        } else {
            RETRYING.saturating_add(POLL * objects.len() as u32)
        };
        tokio::time::timeout(patience, work).await.unwrap_or_else(|_| bail!("timed out: {last}"))
    }
}

async fn unready(Direct { site, tracker }: &Direct) -> Result<Option<String>> {
    tracker.check(site, &DriftPolicy { mode: DriftMode::Report, ignore: Vec::new() }).await?;
    match health::of(&site.cluster, tracker, &mut Vec::new(), &mut Interests::new()).await {
        Health::Healthy => Ok(None),
        Health::Progressing(cause) => Ok(Some(cause)),
        Health::Failed(cause) => bail!(cause),
    }
}
