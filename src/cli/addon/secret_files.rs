//! The `--secret-file` flag of `addon install` and `addon upgrade`. Each file's content is stored in a Secret
//! of its own (see `operations::secret_value`), which the Addon refers to in `valuesFrom`.

use std::path::PathBuf;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::{
    api::{Addon, Installation, Phase, Reported, VALUES_OF_LABEL},
    cli::{arguments, session::Session},
    operations::SecretBackedValue,
    text,
};

const MAX_FILE_BYTES: u64 = 512 << 10;

#[derive(clap::Args)]
pub(super) struct SecretFiles {
    /// Set a value to the content of a file (- for standard input). The value is stored in a Secret, not in
    /// the Addon
    #[arg(long = "secret-file", value_name = "KEY=FILE", value_parser = assignment)]
    secret_files: Vec<(String, PathBuf)>,
}

fn assignment(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(key, file)| !key.is_empty() && !file.is_empty());
    parts.map(|(key, file)| (key.into(), file.into())).ok_or("write KEY=FILE")
}

/// The values that `--secret-file` gave to one command.
#[derive(Default)]
pub(super) struct SecretValues {
    wanted: Vec<SecretBackedValue>,
    /// The Secrets that earlier commands created for this add-on.
    stored: Vec<Secret>,
}

impl SecretFiles {
    pub async fn read(&self, session: &Session, addon: &str) -> Result<SecretValues> {
        let mut wanted = Vec::new();
        let mut stored = Vec::<Secret>::new();
        if !self.secret_files.is_empty() {
            stored = session
                .api()
                .fetch_all(Some(&session.namespace), &format!("{VALUES_OF_LABEL}={addon}"))
                .await?;
        }
        for (path, file) in &self.secret_files {
            let content = text::read(arguments::input(file), MAX_FILE_BYTES)?;
            wanted.push(SecretBackedValue::new(addon, path.clone(), content, &stored)?);
        }
        Ok(SecretValues { wanted, stored })
    }
}

impl SecretValues {
    /// Makes the Addon's `valuesFrom` refer to the Secrets, replacing earlier entries for the same keys.
    pub fn add_references(&self, addon: &mut Addon) {
        let sources = &mut addon.spec.user_values.values_from;
        for value in &self.wanted {
            sources.retain(|source| source.target_path.as_ref() != Some(&value.path));
            sources.push(value.source());
        }
    }

    /// Returns the values, whose Secrets may not exist yet.
    pub fn pending(&self) -> &[SecretBackedValue] {
        &self.wanted
    }

    /// Creates the missing Secrets, and deletes earlier ones that neither the Addon nor its Installations
    /// refer to.
    pub async fn store(
        &self,
        session: &Session,
        addon: &Addon,
        installations: &[Installation],
    ) -> Result<()> {
        for value in &self.wanted {
            if session.find::<Secret>(&value.name).await?.is_none() {
                session.api().create(&value.secret(&session.namespace, &addon.name_any())).await?;
            }
        }
        // After a failed change, a rollback needs the previous Secrets, although nothing refers to them any
        // more.
        if installations.iter().any(|one| one.current_phase() != Phase::Ready && !one.is_finished()) {
            return Ok(());
        }
        let in_use = installations.iter().map(|one| &one.spec.user_values).chain([&addon.spec.user_values]);
        let in_use: Vec<_> =
            in_use.flat_map(|user_values| &user_values.values_from).map(|source| &source.name).collect();
        for secret in self.stored.iter().filter(|secret| !in_use.contains(&&secret.name_any())) {
            session.api().remove(secret).await?;
        }
        Ok(())
    }
}
