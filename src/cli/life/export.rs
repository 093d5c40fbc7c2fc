//! `export`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::Owner;
use crate::{
    cli::session::Session,
    config::Name,
    delivery::{kit, record::Record},
    support::files,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Export {
    name: Name,
    /// A new or empty folder. With several clusters, each gets a folder in it
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Only for these clusters
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<Name>,
}

impl Export {
    pub(super) async fn run<P: Owner>(self, session: &Session) -> Result<()> {
        require_empty(&self.folder)?;
        let records = records::<P>(session, &self.name, &self.clusters).await?;
        if records.is_empty() {
            session.get::<P>(&self.name).await?;
            bail!(
                "{} has never been deployed{}, so there is nothing to export",
                self.name,
                if self.clusters.is_empty() { "" } else { " there" }
            );
        }
        write(session, &records, &self.folder)
            .await?
            .iter()
            .for_each(|folder| say!("Wrote the kit to {}.", folder.display()));
        Ok(())
    }
}

/// A kit has a README.md and a values.yaml, and so may whatever is there already.
pub(in crate::cli) fn require_empty(folder: &Path) -> Result<()> {
    if !files::list(folder)?.is_empty() {
        bail!("{} is not empty; choose a new folder for the kit", folder.display());
    }
    Ok(())
}

/// Those of these clusters, or of all. While the owner exists, an earlier one's do not count.
pub(in crate::cli) async fn records<P: Owner>(
    session: &Session,
    name: &str,
    clusters: &[Name],
) -> Result<Vec<Record>> {
    let uid = session.find::<P>(name).await?.and_then(|owner| owner.meta().uid.clone());
    let mut records = Record::all_of(session.api(), &session.namespace, P::KIND, name).await?;
    records.retain(|record| {
        clusters.is_empty() || clusters.iter().any(|cluster| **cluster == record.spec.cluster)
    });
    if records.iter().any(|record| uid.as_ref() == Some(&record.spec.owner.uid)) {
        records.retain(|record| uid.as_ref() == Some(&record.spec.owner.uid));
    }
    Ok(records)
}

/// Returns each record's folder.
pub(super) async fn write(session: &Session, records: &[Record], folder: &Path) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for record in records {
        let folder = if records.len() == 1 { folder.into() } else { folder.join(&record.spec.cluster) };
        kit::write(&session.delivery, record, &folder).await?;
        folders.push(folder);
    }
    Ok(folders)
}
