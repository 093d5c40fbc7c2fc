//! `moorage backup`, `backup-key`, `restore` and `compact`. The commands parse flags, ask for confirmation
//! and print results. `appliance::backup` and `engine::compact` do the work.

use std::{io::Write, path::PathBuf};

use anyhow::{Result, bail};
use indicatif::HumanBytes;

use crate::{
    appliance::{
        backup::{
            self, Contents, Encryption,
            key::{self, Key, KeyStatus},
            restore,
        },
        data_dir_lock,
        state::State,
    },
    cli::{confirmation::Confirmation, local_session::LocalSession, output::Format},
    config::{DataDir, Settings, SettingsLayer, StorageLocation},
    engine::{
        self, EngineContext,
        datastore::Datastore,
        supervisor::{self, Supervisor},
    },
    journal::Journal,
    os::disk,
    programs::Verification,
    text::count,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Backup {
    /// Where to write the backup: a file, a directory, or s3://BUCKET/KEY
    #[arg(long, value_name = "FILE")]
    out: StorageLocation,
    /// Encrypt the backup to this age public key [default: the `backup.encryptTo` setting, or else the
    /// appliance's own key]
    #[arg(long, value_name = "RECIPIENT")]
    encrypt_to: Vec<String>,
    /// Do not encrypt the backup. Anyone who can read it then has full access to every enrolled cluster
    #[arg(long, conflicts_with = "encrypt_to")]
    unencrypted: bool,
    /// Check the destination, the keys and the free space, without writing a backup
    #[arg(long, conflicts_with = "output")]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

impl Backup {
    pub async fn run(self, local: &LocalSession) -> Result<()> {
        data_dir_lock::require_own_engine(&local.identity, "Back that cluster up with its own tools")?;
        let settings = local.daemon_settings()?;
        let encryption = if self.unencrypted {
            Encryption::None
        } else if self.encrypt_to.is_empty() {
            Encryption::of(&settings.backup)
        } else {
            Encryption::PublicKeys(self.encrypt_to)
        };
        let is_directory = match &self.out {
            StorageLocation::Local(path) => path.is_dir() || path.to_string_lossy().ends_with('/'),
            StorageLocation::S3 { key, .. } => key.is_empty(),
        };
        let name = backup::file_name(&format!("moorage-{}", local.identity.id), &encryption);
        let place = if is_directory { self.out.join(&name) } else { self.out };
        if self.dry_run {
            let size = HumanBytes(backup::check(local.live(&settings), &place, &encryption).await?);
            let form = match encryption {
                Encryption::OwnKey => "encrypted to this appliance's key".into(),
                Encryption::PublicKeys(keys) => format!("encrypted to {}", count(keys.len(), "public key")),
                Encryption::None => "unencrypted".into(),
            };
            say!("Would back up appliance {} to {place}, {form}.", local.identity.id);
            say!("It has about {size} before compression. Nothing was changed.");
            return Ok(());
        }
        let contents =
            backup::take(local.live(&settings), local.history().await?, &place, &encryption).await?;
        self.format.show(&contents, |contents| {
            say!("Backed up appliance {} to {place}.", contents.appliance.id);
            print_omissions(contents);
        });
        match encryption {
            Encryption::None => remark!("The backup is not encrypted, and contains every key and Secret."),
            Encryption::OwnKey if key::status(&settings.data_dir) != KeyStatus::Copied => remark!(
                "The backup is encrypted to this appliance's key, which has no copy yet. No other machine can restore it until you \
                 save one with `moorage backup-key --out FILE`."
            ),
            Encryption::OwnKey | Encryption::PublicKeys(_) => {}
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct BackupKey {
    /// Write the key to this new file [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Check the destination, without generating, writing or printing a key
    #[arg(long)]
    dry_run: bool,
}

impl BackupKey {
    /// Saves or prints the key. This works without a daemon, and after a reset that left the key behind.
    pub fn run(self, settings: &Settings) -> Result<()> {
        let data_dir = &settings.data_dir;
        if key::status(data_dir) == KeyStatus::Absent {
            data_dir_lock::require_own_engine(
                &data_dir_lock::existing_identity(data_dir)?,
                "Back that cluster up with its own tools",
            )?;
        }
        if self.dry_run {
            return self.describe(data_dir);
        }
        let key = Key::open(data_dir)?;
        if let Some(file) = &self.out {
            key.save_to(file, data_dir)?;
            say!(
                "Saved the key to {}. Move it off this machine, and keep it apart from the backups.",
                file.display()
            );
        } else {
            writeln!(std::io::stdout(), "{}", key.file_text())?;
            key.mark_copied()?;
        }
        Ok(())
    }

    /// Prints what the command would do.
    fn describe(&self, data_dir: &DataDir) -> Result<()> {
        let key = Key::find(data_dir)?;
        let which = if key.is_some() { "the key" } else { "a new key" };
        match &self.out {
            Some(file) => {
                Key::check_destination(key.as_ref(), file, data_dir)?;
                say!("Would save {which} to {}. Nothing was changed.", file.display());
            }
            None => say!("Would print {which}, and record that it has a copy. Nothing was changed."),
        }
        Ok(())
    }
}

fn print_omissions(contents: &Contents) {
    if !contents.has_datastore {
        say!("The backup does not include the external datastore, so it has none of the cluster's objects.");
    }
    if !contents.volumes.is_empty() {
        say!("The backup does not include the data of these volumes:");
        contents.volumes.iter().for_each(|volume| say!("  {volume}"));
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct Restore {
    /// The backup to restore: a file, or s3://BUCKET/KEY
    #[arg(value_name = "FILE")]
    place: StorageLocation,
    /// The key that decrypts the backup: a file from `moorage backup-key`, or your own age key. This
    /// machine's key is always tried too
    #[arg(long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Verify the backup and describe its contents, without changing anything
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten, next_help_heading = "Settings (the same as for `moorage up`)")]
    pub layer: SettingsLayer,
}

impl Restore {
    pub async fn run(&self, settings: &Settings) -> Result<()> {
        let data_dir = &settings.data_dir;
        let opened = restore::open(&self.place, self.identity.as_deref(), data_dir).await?;
        let Contents { appliance, version, taken, .. } = &opened.contents;
        say!(
            "{} is intact. It is a backup of appliance {}, on {} {version}, taken at {taken}.",
            self.place,
            appliance.id,
            appliance.engine
        );
        print_omissions(&opened.contents);
        if self.dry_run {
            describe_restore(data_dir);
            return Ok(());
        }
        data_dir_lock::require_stopped(data_dir)?;
        if data_dir.identity().exists() {
            self.confirmation.ask(&format!(
                "This stops the pods of the appliance in {}, and moves its data to another directory.",
                data_dir.root().display()
            ))?;
        }
        if !opened.contents.has_datastore {
            self.confirmation.ask("Two daemons that share an external datastore overwrite each other's changes. Continue only if the original daemon is permanently stopped.")?;
        }
        for directory in opened.restore(settings).await? {
            say!("The previous data is kept in {}.", directory.display());
        }
        say!(
            "Restored. Start the daemon. It stays in read-only mode, running no pods and changing no clusters, until you run `moorage confirm`."
        );
        Ok(())
    }
}

/// Prints what a restore would do here. A running daemon is not an error, because the dry run is also how a
/// backup is verified.
fn describe_restore(data_dir: &DataDir) {
    let place = data_dir.root().display();
    if data_dir.identity().exists() {
        say!(
            "A restore would stop the pods of the appliance in {place}, and move its data to another directory."
        );
    } else {
        say!("A restore would create that appliance in {place}.");
    }
    if let Err(obstacle) =
        data_dir_lock::refuse_if_ejected(data_dir).and_then(|()| data_dir_lock::require_stopped(data_dir))
    {
        say!("It would be refused now: {obstacle}.");
    }
    say!("Nothing was changed.");
}

#[derive(clap::Args)]
pub(in crate::cli) struct Compact {
    /// Show the datastore's size and check the free space, without changing anything
    #[arg(long)]
    dry_run: bool,
}

impl Compact {
    /// Shrinks the datastore's files. The daemon must be stopped.
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let data_dir = &settings.data_dir;
        let identity = &data_dir_lock::existing_identity(&settings.data_dir)?;
        data_dir_lock::require_own_engine(identity, "Compact that cluster with its own tools")?;
        data_dir_lock::refuse_if_ejected(data_dir)?;
        let _lock = if self.dry_run {
            None
        } else {
            data_dir_lock::require_stopped(data_dir)?;
            let lock = data_dir_lock::lock(data_dir)?;
            supervisor::stop_orphans(data_dir).await?;
            Some(lock)
        };
        let version = State::of(data_dir)?.version;
        let programs = &engine::required_programs(settings, version)
            .ensure_installed(settings, Verification::Sizes)
            .await?;
        let context = EngineContext { settings, identity, version, programs };
        let datastore = context.datastore();
        if matches!(datastore, Datastore::External) {
            bail!("the datastore is external; compact it with its own tools");
        }
        let before = datastore.usage().await.bytes;
        disk::require_free_space("the compaction", 2 * before, &identity.engine_state_dir(data_dir))?;
        datastore.check().await?;
        if self.dry_run {
            say!("Would compact the datastore, which takes {} now. Nothing was changed.", HumanBytes(before));
            // This comes last, so that the other checks can be made before the daemon is stopped.
            return data_dir_lock::require_stopped(data_dir);
        }
        let supervisor = Supervisor::new(data_dir.clone(), Journal::open(&data_dir.journal())?);
        engine::compact(context, &supervisor).await?;
        say!(
            "Compacted the datastore from {} to {}.",
            HumanBytes(before),
            HumanBytes(datastore.usage().await.bytes)
        );
        Ok(())
    }
}
