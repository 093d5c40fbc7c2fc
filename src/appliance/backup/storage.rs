//! Writes, reads, lists and deletes backup files in a local directory or in S3-compatible storage. `backup`
//! and `restore` call these functions with a `StorageLocation`, and so work the same way for both.

use std::{
    fs::File,
    io::{Read, Seek, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use object_store::{
    ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    buffered::BufWriter,
};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use crate::{
    config::StorageLocation,
    os::{disk, files},
};

/// The environment variables that say where S3 credentials come from. One must be set, because `object_store`
/// would otherwise query the cloud's metadata service.
const CREDENTIAL_VARIABLES: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
];
const REQUEST_TIMEOUT: &str = "30m";
const STAGING_PREFIX: &str = ".moorage-staged-";
const ABANDONED_AFTER: Duration = Duration::from_hours(6);
const CHUNK_BYTES: u64 = 1 << 20;

fn bucket(name: &str) -> Result<Arc<dyn ObjectStore>> {
    if !CREDENTIAL_VARIABLES.iter().any(|name| std::env::var_os(name).is_some()) {
        bail!("there are no credentials for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    }
    let retry =
        RetryConfig { max_retries: 3, retry_timeout: Duration::from_mins(1), ..RetryConfig::default() };
    let builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
    Ok(Arc::new(
        builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT).build()?,
    ))
}

/// Creates a private temporary file for a backup of up to `bytes` bytes. Pass the file to `put` once it is
/// written.
pub(super) fn stage(place: &StorageLocation, scratch: &Path, bytes: u64) -> Result<NamedTempFile> {
    let directory = staging_dir(place, scratch)?;
    remove_abandoned_files(directory);
    disk::require_free_space("the backup", bytes, directory)?;
    files::create_private_dir(directory)?;
    NamedTempFile::with_prefix_in(STAGING_PREFIX, directory)
        .with_context(|| format!("cannot write in {}", directory.display()))
}

/// Fails if [`stage`] would, but writes nothing. A bucket is not contacted.
pub(super) fn check(place: &StorageLocation, scratch: &Path, bytes: u64) -> Result<()> {
    let directory = staging_dir(place, scratch)?;
    disk::require_free_space("the backup", bytes, directory)?;
    let existing = directory.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."));
    // The trailing dot makes the check fail if the path is not a directory.
    rustix::fs::access(existing.join("."), rustix::fs::Access::WRITE_OK)
        .with_context(|| format!("cannot write in {}", directory.display()))
}

/// Returns the directory in which a backup for `place` is written first.
fn staging_dir<'a>(place: &'a StorageLocation, scratch: &'a Path) -> Result<&'a Path> {
    match place {
        StorageLocation::Local(path) => Ok(files::parent_of(path)),
        StorageLocation::S3 { bucket: name, .. } => bucket(name).map(|_| scratch),
    }
}

/// Removes the temporary files that killed processes left in a directory.
fn remove_abandoned_files(directory: &Path) {
    for path in files::list_prefixed(directory, STAGING_PREFIX).unwrap_or_default() {
        let age = path.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
        if age > Some(ABANDONED_AFTER) {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// Moves or uploads a staged file to `place` atomically.
pub(super) async fn put(mut staged: NamedTempFile, place: &StorageLocation) -> Result<()> {
    let (name, key) = match place {
        StorageLocation::Local(path) => return Ok(files::persist_durably(staged, path)?),
        StorageLocation::S3 { bucket, key } => (bucket, key),
    };
    let mut upload = BufWriter::new(bucket(name)?, key.as_str().into()).with_max_concurrency(1);
    staged.rewind()?;
    loop {
        let mut chunk = Vec::new();
        if (&mut staged).take(CHUNK_BYTES).read_to_end(&mut chunk)? == 0 {
            return Ok(upload.shutdown().await?);
        } else if let Err(error) = upload.put(chunk.into()).await {
            let _ = upload.abort().await;
            return Err(error.into());
        }
    }
}

/// Opens the backup at `place`. A backup in S3 is downloaded to an unnamed temporary file in `scratch`.
pub(super) async fn get(place: &StorageLocation, scratch: &Path) -> Result<File> {
    let (name, key) = match place {
        StorageLocation::Local(path) if path.is_dir() => {
            bail!("it is a directory; name one of the backups in it")
        }
        StorageLocation::Local(path) => return Ok(File::open(path)?),
        StorageLocation::S3 { bucket, key } => (bucket, key),
    };
    let object = bucket(name)?.get(&key.as_str().into()).await?;
    disk::require_free_space("the backup", object.meta.size, scratch)?;
    let mut file = tempfile::tempfile_in(scratch)?;
    let mut chunks = object.into_stream();
    while let Some(chunk) = chunks.try_next().await? {
        file.write_all(&chunk)?;
    }
    Ok(file)
}

/// Returns the names of the files in a directory, or under an S3 prefix.
pub async fn list(place: &StorageLocation) -> Result<Vec<String>> {
    match place {
        StorageLocation::Local(directory) => Ok(files::list(directory)?
            .iter()
            .filter_map(|path| Some(path.file_name()?.to_str()?.into()))
            .collect()),
        StorageLocation::S3 { bucket: name, key } => {
            let listed = bucket(name)?.list_with_delimiter(Some(&key.as_str().into())).await?;
            Ok(listed.objects.iter().filter_map(|object| Some(object.location.filename()?.into())).collect())
        }
    }
}

pub(super) async fn delete(place: &StorageLocation) -> Result<()> {
    match place {
        StorageLocation::Local(path) => Ok(files::remove(path)?),
        StorageLocation::S3 { bucket: name, key } => Ok(bucket(name)?.delete(&key.as_str().into()).await?),
    }
}
