//! `moorage addon install`, `upgrade` and `diff`. Each command turns its flags into an Addon's spec and
//! validates that spec as the daemon will. `install` and `upgrade` then write the Addon to the appliance's
//! Kubernetes API, and the controllers do the rest.

use anyhow::{Result, bail};

use super::{
    offering_flags::{OfferingFlags, UpgradeFlags},
    preview,
    secret_files::SecretFiles,
};
use crate::{
    api::{Addon, AddonSpec, Reported},
    cli::{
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
    #[command(flatten)]
    offering_flags: OfferingFlags,
    #[command(flatten)]
    secrets: SecretFiles,
    #[command(flatten)]
    wait: Wait,
}

impl Install {
    pub async fn run(self, session: &Session) -> Result<()> {
        let name = self.name.map_or(self.offering.clone(), String::from);
        let mut addon = Addon::new(&name, AddonSpec { offering: self.offering, ..AddonSpec::default() });
        addon.metadata.namespace = Some(session.namespace.clone());
        addon.spec.delivery_spec.target_namespace = self.target_namespace.map(String::from);
        self.offering_flags.apply(session, &self.offering_flags.spec_flags.read_files()?, &mut addon).await?;
        let secrets = self.secrets.read(session, &name).await?;
        secrets.add_references(&mut addon);
        session.require_clusters(&addon.spec.delivery_spec.clusters, None).await?;
        let resolution = session.validate_addon(&addon, secrets.pending()).await?.resolution;
        session.require_values_fit_chart(&addon).await?;
        match session.find::<Addon>(&name).await? {
            None => {
                secrets.store(session, &addon, &[]).await?;
                session.api().create(&addon).await?;
            }
            // An identical Addon is not an error, so that a script can be run twice.
            Some(existing) if existing.spec == addon.spec && !existing.is_deleting() => {}
            Some(existing) => {
                require_managed(session, &existing)?;
                bail!(
                    "the add-on {name} already exists; change it with `{}`, or pass another --name",
                    session.command::<Addon>("upgrade", &name)
                );
            }
        }
        announce("Installing", &name, &resolution);
        follow::<Addon>(session, &name, self.wait).await
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct Upgrade {
    /// The add-on's name
    name: Name,
    #[command(flatten)]
    upgrade_flags: UpgradeFlags,
    /// Show the waves, and each cluster's upgrade path and checks, without changing anything
    #[arg(long, conflicts_with = "wait")]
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
        let name = &*self.name;
        let from_files = self.upgrade_flags.offering_flags.spec_flags.read_files()?;
        let installations = session.installations(&session.get::<Addon>(name).await?).await?;
        let secrets = self.secrets.read(session, name).await?;
        let apply_flags = async |addon: &mut Addon| {
            require_managed(session, addon)?;
            let stored = addon.clone();
            self.upgrade_flags.apply(session, &from_files, addon).await?;
            // A new Secret gets a random name, so the plan's id is computed without the `--secret-file`
            // values.
            let proposed = addon.clone();
            secrets.add_references(addon);
            session.require_editable(&stored, addon).await?;
            let validated = session.validate_addon(addon, secrets.pending()).await?;
            session.require_values_fit_chart(addon).await?;
            let plan =
                session.plan_of_change(&stored, &proposed, Some(&validated.resolution.package)).await?;
            anyhow::Ok((validated, plan))
        };
        if self.dry_run {
            let mut addon = session.get(name).await?;
            let (mut validated, plan) = apply_flags(&mut addon).await?;
            preview::compare_unchanged(session, &addon, &mut validated.preview).await;
            self.format.show(&validated.preview, preview::describe);
            validated.require_feasible()?;
            review::print_plan_id(&plan);
            return Ok(());
        }
        let change = async |addon: &mut Addon| {
            let (validated, plan) = apply_flags(addon).await?;
            plan.require(self.plan.as_ref())?;
            validated.require_feasible()?;
            secrets.store(session, addon, &installations).await
        };
        let changed = session.edit(name, change).await?;
        let addon = session.get(name).await?;
        announce(
            if changed { "Updating" } else { "No changes to" },
            name,
            &session.resolve(&addon, &installations).await?,
        );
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
