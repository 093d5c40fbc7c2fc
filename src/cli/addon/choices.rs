//! The flags that shape an Addon's spec.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::set::Assignments;
use crate::{
    api::{ALLOW_ONCE_ANNOTATION, Addon, AddonSpec, LOCAL, Placement, Values, ValuesKind, ValuesSource},
    cli::{cluster::label, session::Session},
    config::Name,
    delivery,
    plan::values::{self, Tree, ValuePath},
    support::{suggest, text},
};

/// An object must fit in etcd, with room for its Installation's status.
const LARGEST_VALUES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(super) struct Choices {
    /// Stay on this version
    #[arg(long, conflicts_with = "channel")]
    version: Option<String>,
    /// Follow this channel [default for a new add-on: stable]
    #[arg(long)]
    channel: Option<String>,
    /// One of the offering's presets
    #[arg(long)]
    preset: Option<String>,
    /// A file of Helm values, or - for standard input
    #[arg(short = 'f', long = "values", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A Helm value, above those in files
    #[arg(long, value_name = "KEY=VALUE", value_parser = Assignments::typed)]
    set: Vec<Assignments>,
    /// A Helm value that is text, whatever it looks like
    #[arg(long, value_name = "KEY=VALUE", value_parser = Assignments::textual)]
    set_string: Vec<Assignments>,
    /// Values in a Secret or ConfigMap, whose changes are followed. The key is values.yaml by default
    #[arg(long, value_name = "secret|configmap/NAME[:KEY]", value_parser = source)]
    values_from: Vec<ValuesSource>,
    /// Be on exactly these clusters [default for a new add-on: local]
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<Name>,
    /// Be on the clusters with these labels, besides any --cluster
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = label, value_delimiter = ',')]
    selector: Vec<(String, String)>,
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

impl Choices {
    /// Read once, since standard input cannot be read again.
    pub fn read_files(&self) -> Result<Tree> {
        let read = |file: &PathBuf| {
            let text = text::read(if file == "-" { Path::new("/dev/stdin") } else { file }, LARGEST_VALUES)?;
            delivery::values::parse(&text).map_err(|problem| anyhow!("{}: {problem}", file.display()))
        };
        Ok(values::layered(&self.files.iter().map(read).collect::<Result<Vec<_>>>()?))
    }

    pub async fn apply(&self, session: &Session, from_files: &Tree, spec: &mut AddonSpec) -> Result<()> {
        if self.version.is_some() || self.channel.is_some() {
            (spec.version, spec.channel) = (self.version.clone(), self.channel.clone());
        }
        spec.preset = self.preset.clone().or(spec.preset.take());
        values::merge(&mut spec.wishes.values.0, from_files);
        self.set
            .iter()
            .chain(&self.set_string)
            .for_each(|assignments| assignments.apply(&mut spec.wishes.values.0));
        spec.wishes.values_from.retain(|source| !self.values_from.contains(source));
        spec.wishes.values_from.extend(self.values_from.iter().cloned());
        if !self.clusters.is_empty() || !self.selector.is_empty() {
            let labels = Some(self.selector.iter().cloned().collect()).filter(|_| !self.selector.is_empty());
            let selector =
                labels.map(|labels| LabelSelector { match_labels: Some(labels), match_expressions: None });
            spec.clusters = Placement { names: Vec::new(), selector };
            add_names(session, &mut spec.clusters, &self.clusters).await?;
        }
        Ok(())
    }
}

async fn add_names(session: &Session, placement: &mut Placement, names: &[Name]) -> Result<()> {
    for name in names.iter().map(Name::to_string) {
        session.cluster(&name).await?;
        if !placement.names.contains(&name) {
            placement.names.push(name);
        }
    }
    Ok(())
}

/// Adds clusters to those that an Addon is on, be that `local` by default.
pub(super) async fn add_clusters(session: &Session, placement: &mut Placement, names: &[Name]) -> Result<()> {
    if *placement == Placement::default() && names.iter().any(|name| **name != *LOCAL) {
        placement.names.push(LOCAL.into());
    } else if *placement == Placement::default() {
        return Ok(());
    }
    add_names(session, placement, names).await
}

/// The flags of `upgrade` and `diff`. What they do not mention stays as it is.
#[derive(clap::Args)]
pub(super) struct Changes {
    #[command(flatten)]
    pub choices: Choices,
    /// Be on this cluster as well
    #[arg(long, value_name = "NAME")]
    add_cluster: Vec<Name>,
    /// Remove one of the add-on's own values
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    /// Remove all of its own values and valuesFrom first
    #[arg(long)]
    reset_values: bool,
    /// Take the channel's version, which a Customized add-on does not follow by itself
    #[arg(long, conflicts_with = "version")]
    accept: bool,
    /// Let this change delete a CRD with its users' objects, or a protected kind
    #[arg(long, value_name = "CRD|KIND,...", value_delimiter = ',')]
    allow_deleting: Vec<String>,
}

impl Changes {
    pub async fn apply(&self, session: &Session, from_files: &Tree, addon: &mut Addon) -> Result<()> {
        let wishes = &mut addon.spec.wishes;
        if self.reset_values {
            (wishes.values, wishes.values_from) = (Values::default(), Vec::new());
        }
        for key in &self.unset {
            if ValuePath::parse(key).take(&mut wishes.values.0).is_none() {
                let set: Vec<_> =
                    values::leaves(&wishes.values.0).iter().map(|(path, _)| path.to_string()).collect();
                bail!(
                    "the add-on does not set `{key}`; {}",
                    suggest::hint(key, set.iter().map(String::as_str))
                );
            }
        }
        if !self.allow_deleting.is_empty()
            || addon.metadata.annotations.as_mut().and_then(|all| all.remove(ALLOW_ONCE_ANNOTATION)).is_some()
        {
            wishes.allow_deleting = self.allow_deleting.clone();
        }
        if !self.allow_deleting.is_empty() {
            addon
                .metadata
                .annotations
                .get_or_insert_default()
                .insert(ALLOW_ONCE_ANNOTATION.into(), "true".into());
        }
        self.choices.apply(session, from_files, &mut addon.spec).await?;
        add_clusters(session, &mut addon.spec.clusters, &self.add_cluster).await?;
        if self.accept {
            let held = super::resolve(session, addon, &session.installations(addon).await?).await?.available;
            addon.spec.accepted_version = held.or(addon.spec.accepted_version.take());
        }
        Ok(())
    }
}
