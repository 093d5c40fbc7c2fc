//! `moorage addon install`, `upgrade` and `diff`. Each command turns its flags into an Addon's spec and
//! validates that spec as the daemon will. `install` and `upgrade` then write the Addon to the appliance's
//! Kubernetes API, and the controllers do the rest.

use anyhow::{Result, bail};
use kube::ResourceExt;

use super::{
    by_label::{ByLabel, Selection},
    edit::{Edit, LabelFlags},
    offering_flags::{OfferingFlags, UpgradeFlags},
    preview,
    secret_files::{SecretFiles, SecretValues},
};
use crate::{
    api::{Addon, AddonSpec, Reported},
    cli::{
        arguments::label,
        lifecycle::{self, follow},
        output::Format,
        review,
        session::Session,
        wait::Wait,
    },
    config::Name,
    operations::{PlanId, describe_resolution, require_managed},
    plan::addon::resolve::Resolution,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Install {
    /// The offering to install, as `moorage catalog` lists it
    offering: String,
    /// The name of the add-on and of its Helm release [default: the offering's name]
    #[arg(long)]
    name: Option<Name>,
    /// The namespace to install into on each cluster [default: the namespace that the offering specifies]
    #[arg(long, value_name = "NAME")]
    target_namespace: Option<Name>,
    /// Label the Addon, so that -l can select it. Repeat the flag for more
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    #[command(flatten)]
    offering_flags: OfferingFlags,
    #[command(flatten)]
    secrets: SecretFiles,
    /// Validate the add-on and show its version, clusters and checks, without creating it
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    wait: Wait,
}

impl Install {
    pub async fn run(self, session: &Session) -> Result<()> {
        let session = &session.dry_run_if(self.dry_run);
        let name = self.name.map_or(self.offering.clone(), String::from);
        let mut addon = Addon::new(&name, AddonSpec { offering: self.offering, ..AddonSpec::default() });
        addon.metadata.namespace = Some(session.namespace.clone());
        addon.labels_mut().extend(self.labels.clone());
        addon.spec.delivery_spec.target_namespace = self.target_namespace.map(String::from);
        self.offering_flags.apply(session, &self.offering_flags.spec_flags.read_files()?, &mut addon).await?;
        let secrets = self.secrets.read(session, &name).await?;
        secrets.add_references(&mut addon);
        session.require_clusters(&addon.spec.delivery_spec.clusters, None).await?;
        let validated = session.validate_addon(&addon, secrets.pending()).await?;
        session.require_values_fit_chart(&addon).await?;
        let is_identical = |existing: &Addon| {
            let has_labels = self.labels.iter().all(|(key, value)| existing.labels().get(key) == Some(value));
            existing.spec == addon.spec && has_labels && !existing.is_deleting()
        };
        match session.find::<Addon>(&name).await? {
            None => {
                secrets.store(session, &addon, &[]).await?;
                session.api().create(&addon).await?;
            }
            // An identical Addon is not an error, so that a script can be run twice.
            Some(existing) if is_identical(&existing) => {
                if self.dry_run {
                    say!("The add-on {name} exists as specified already. Nothing was changed.");
                    return Ok(());
                }
            }
            Some(existing) => {
                require_managed(session, &existing)?;
                bail!(
                    "the add-on {name} already exists; change it with `{}`, or pass another --name",
                    session.command::<Addon>("upgrade", &name)
                );
            }
        }
        if self.dry_run {
            announce("Would install", &name, &validated.resolution);
            preview::describe(&validated.preview);
            say!("Nothing was changed.");
            return Ok(());
        }
        announce("Installing", &name, &validated.resolution);
        follow::<Addon>(session, &name, self.wait).await
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct Upgrade {
    /// The add-on's name
    #[arg(required_unless_present = "label_selector")]
    name: Option<Name>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    upgrade_flags: UpgradeFlags,
    #[command(flatten)]
    labels: LabelFlags,
    /// Show the waves, and each cluster's upgrade path and checks, without changing anything. With -l, show
    /// one line for each add-on
    #[arg(long)]
    dry_run: bool,
    /// Proceed only if the plan still has this id, which `diff` or --dry-run printed
    #[arg(long, value_name = "ID", conflicts_with = "dry_run")]
    plan: Option<PlanId>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    secrets: SecretFiles,
    #[command(flatten)]
    wait: Wait,
}

impl Upgrade {
    pub async fn run(self, session: &Session) -> Result<()> {
        let edit = Edit {
            flags: &self.upgrade_flags,
            labels: &self.labels,
            from_files: self.upgrade_flags.offering_flags.spec_flags.read_files()?,
            secrets: match &self.name {
                Some(name) => self.secrets.read(session, name).await?,
                None => SecretValues::default(),
            },
        };
        match &self.name {
            Some(name) if self.dry_run => self.preview_one(session, &edit, name).await,
            Some(name) => self.upgrade_one(session, &edit, name).await,
            None => {
                let by_label = ByLabel { selection: &self.selection, edit, format: self.format };
                if self.dry_run {
                    by_label.dry_run(session).await
                } else {
                    by_label.run(session, self.plan.as_ref(), self.wait).await
                }
            }
        }
    }

    async fn preview_one(&self, session: &Session, edit: &Edit<'_>, name: &str) -> Result<()> {
        let mut planned = edit.plan(session, &session.get(name).await?).await?;
        preview::compare_unchanged(session, &planned.addon, &mut planned.validated.preview).await;
        self.format.show(&planned.validated.preview, preview::describe);
        edit.dry_run(session, &planned).await?;
        review::print_plan_id(&planned.plan);
        Ok(())
    }

    async fn upgrade_one(&self, session: &Session, edit: &Edit<'_>, name: &str) -> Result<()> {
        let installations = session.installations(&session.get::<Addon>(name).await?).await?;
        let stored = edit.store(session, name, self.plan.as_ref()).await?;
        // Resolve again, now that the Secrets of `--secret-file` exist.
        let resolution = session.resolve(&stored.addon, &installations).await?;
        announce(if stored.is_change { "Updating" } else { "No changes to" }, name, &resolution);
        follow::<Addon>(session, name, self.wait).await
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct Diff {
    /// The add-on's name
    name: Name,
    #[command(flatten)]
    upgrade_flags: UpgradeFlags,
    #[command(flatten)]
    format: Format,
}

impl Diff {
    pub async fn run(self, session: &Session) -> Result<()> {
        let mut addon: Addon = session.get(&self.name).await?;
        self.upgrade_flags
            .apply(session, &self.upgrade_flags.offering_flags.spec_flags.read_files()?, &mut addon)
            .await?;
        let resolution = session.resolve(&addon, &session.installations(&addon).await?).await?;
        resolution.notices(&self.name).iter().for_each(|notice| remark!("{notice}"));
        lifecycle::diff::run(session, &addon, self.format).await
    }
}

fn announce(doing: &str, name: &str, resolution: &Resolution) {
    describe_resolution(doing, name, resolution).iter().for_each(|line| say!("{line}"));
}
