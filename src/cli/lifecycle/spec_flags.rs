//! The flags that set the values, clusters and drift mode of an Addon or a Sync. `cli::addon` and `cli::sync`
//! include them in their own commands, so the help must be true of both kinds.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Owner;
use crate::{
    api::{DriftMode, Placement, Values, ValuesKind, ValuesSource},
    cli::{
        arguments::{self, label},
        session::Session,
        values_file,
    },
    config::Name,
    plan::{
        addon::permissions::Permission,
        values::{self, Tree, ValuePath, assignments::Assignments},
    },
    text::suggest,
};

/// The flags for both creating and changing an Addon or Sync.
#[derive(clap::Args)]
pub(in crate::cli) struct SpecFlags {
    /// Read values from this YAML file (- for standard input). Later files override earlier ones
    #[arg(short = 'f', long = "values", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Set a value, as with `helm --set`. It overrides the values from files
    #[arg(long, value_name = "KEY=VALUE", value_parser = Assignments::typed)]
    set: Vec<Assignments>,
    /// Set a value as a string, even if it looks like a number or a boolean
    #[arg(long, value_name = "KEY=VALUE", value_parser = Assignments::textual)]
    set_string: Vec<Assignments>,
    /// Read values from a Secret or ConfigMap, and follow its changes. KEY defaults to values.yaml
    #[arg(long, value_name = "secret|configmap/NAME[:KEY]", value_parser = source)]
    values_from: Vec<ValuesSource>,
    /// Deploy to this cluster. Repeat the flag for more. It replaces the current list of clusters [default
    /// when creating: local]
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<Name>,
    /// Deploy to the clusters that have these labels, and to any given with --cluster. It replaces the
    /// current list of clusters
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = label, value_delimiter = ',')]
    selector: Vec<(String, String)>,
    /// Whether to repair or only report changes that others make to the deployed objects [default when
    /// creating: repair]
    #[arg(long, value_name = "MODE")]
    drift: Option<DriftMode>,
    /// Enable exactly these optional checks (those with `optional: true`). With no value, disable them all
    #[arg(long = "with", value_name = "CHECK,...", value_delimiter = ',', num_args = 0..=1)]
    with_checks: Option<Vec<String>>,
}

fn source(text: &str) -> Result<ValuesSource, String> {
    let (kind, rest) = text.split_once('/').unwrap_or_default();
    let (name, key) = rest.split_once(':').map_or((rest, None), |(name, key)| (name, Some(key.into())));
    let kind = [ValuesKind::Secret, ValuesKind::ConfigMap]
        .into_iter()
        .find(|known| known.name().eq_ignore_ascii_case(kind));
    let kind = kind.filter(|_| !name.is_empty()).ok_or("write secret/NAME or configmap/NAME")?;
    Ok(ValuesSource { kind, name: name.into(), key, target_path: None, optional: false })
}

impl SpecFlags {
    /// Reads and merges the `--values` files. Call this only once, because standard input cannot be read
    /// again.
    pub fn read_files(&self) -> Result<Tree> {
        let read = |file: &PathBuf| values_file::read(file, "values");
        Ok(values::layered(&self.files.iter().map(read).collect::<Result<Vec<_>>>()?))
    }

    pub async fn apply(&self, session: &Session, from_files: &Tree, owner: &mut impl Owner) -> Result<()> {
        let user_values = owner.user_values_mut();
        user_values.values.edit(|own| values::merge(own, from_files));
        self.set
            .iter()
            .chain(&self.set_string)
            .for_each(|assignments| user_values.values.edit(|own| assignments.apply(own)));
        user_values.values_from.retain(|source| !self.values_from.contains(source));
        user_values.values_from.extend(self.values_from.iter().cloned());
        user_values.drift.mode = self.drift.unwrap_or(user_values.drift.mode);
        if let Some(names) = &self.with_checks {
            user_values.with_checks.clone_from(names);
        }
        if !self.clusters.is_empty() || !self.selector.is_empty() {
            let selector = (!self.selector.is_empty())
                .then(|| arguments::selector(self.selector.iter().cloned().collect()));
            owner.delivery_spec_mut().clusters = Placement { names: Vec::new(), selector };
            session.add_names(&mut owner.delivery_spec_mut().clusters, &self.clusters).await?;
            self.clusters.iter().for_each(|cluster| owner.delivery_spec_mut().cancel_uninstall_on(cluster));
        }
        Ok(())
    }
}

/// The flags that apply only when changing an existing Addon or Sync.
#[derive(clap::Args)]
pub(in crate::cli) struct ChangeFlags {
    /// Also deploy to this cluster, or deploy to it again after `uninstall --cluster`
    #[arg(long, value_name = "NAME")]
    add_cluster: Vec<Name>,
    /// Remove a value that you set earlier
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    /// Remove all values and valuesFrom entries that you set earlier, before applying the other flags
    #[arg(long)]
    reset_values: bool,
    /// Allow this change to delete this CRD with all its custom resources, or objects of this protected kind
    #[arg(long, value_name = "CRD|KIND,...", value_delimiter = ',')]
    allow_deleting: Vec<String>,
    /// Allow this change to delete and recreate objects of this kind when it changes an immutable field
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    allow_replacing: Vec<String>,
}

impl ChangeFlags {
    /// Applies `--reset-values` and `--unset`. Call this before [`SpecFlags::apply`], so that new values are
    /// not removed.
    pub fn apply_removals(&self, owner: &mut impl Owner) -> Result<()> {
        let user_values = owner.user_values_mut();
        if self.reset_values {
            user_values.values = Values::default();
            user_values.values_from.clear();
        }
        for key in &self.unset {
            // `--secret-file` sets a key through a `valuesFrom` entry, so remove those too.
            let sources = user_values
                .values_from
                .extract_if(.., |source| source.target_path.as_ref() == Some(key))
                .count();
            if user_values.values.edit(|own| ValuePath::parse(key).take(own)).is_none() && sources == 0 {
                let set: Vec<_> = values::leaves(&user_values.values.parse())
                    .iter()
                    .map(|(path, _)| path.to_string())
                    .collect();
                bail!(
                    "cannot unset `{key}`, because the spec does not set it; {}",
                    suggest::hint(key, set.iter().map(String::as_str))
                );
            }
        }
        Ok(())
    }

    /// Applies the `--allow-*` flags and `--add-cluster`. Call this after [`SpecFlags::apply`], which may
    /// replace the clusters.
    pub async fn apply_additions(&self, session: &Session, owner: &mut impl Owner) -> Result<()> {
        Permission::Deleting.grant(owner, &self.allow_deleting);
        Permission::Replacing.grant(owner, &self.allow_replacing);
        self.add_cluster.iter().for_each(|cluster| owner.delivery_spec_mut().cancel_uninstall_on(cluster));
        session.add_clusters(&mut owner.delivery_spec_mut().clusters, &self.add_cluster).await
    }
}
