//! The change that the flags of `addon upgrade` make to an Addon. `change` makes it to one Addon, and
//! `by_label` to each that a selector matches.

use std::cell::RefCell;

use anyhow::{Context, Result};
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::{offering_flags::UpgradeFlags, secret_files::SecretValues};
use crate::{
    api::Addon,
    cli::{arguments::label, session::Session},
    operations::{PlanId, ValidatedAddon, require_managed},
    plan::values::Tree,
};

/// The flags that change an Addon's labels.
#[derive(clap::Args)]
pub(super) struct LabelFlags {
    /// Label the Addon, so that -l can select it. Repeat the flag for more
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Remove this label from the Addon
    #[arg(long, value_name = "KEY")]
    remove_label: Vec<String>,
}

impl LabelFlags {
    fn apply(&self, addon: &mut Addon) {
        if let Some(labels) = &mut addon.metadata.labels {
            labels.retain(|key, _| !self.remove_label.contains(key));
        }
        for (key, value) in &self.labels {
            addon.labels_mut().insert(key.clone(), value.clone());
        }
    }
}

/// The flags of one command, with the files that they name already read.
pub(super) struct Edit<'a> {
    pub flags: &'a UpgradeFlags,
    pub labels: &'a LabelFlags,
    pub from_files: Tree,
    pub secrets: SecretValues,
}

/// An Addon with the change applied, and what that change does.
pub(super) struct Planned {
    pub addon: Addon,
    /// Whether the Addon differs from the stored one.
    pub is_change: bool,
    pub validated: ValidatedAddon,
    pub plan: PlanId,
}

impl Edit<'_> {
    /// Applies the change to a copy of the stored Addon, and validates the result.
    pub async fn plan(&self, session: &Session, stored: &Addon) -> Result<Planned> {
        require_managed(session, stored)?;
        let mut proposed = stored.clone();
        self.labels.apply(&mut proposed);
        self.flags.apply(session, &self.from_files, &mut proposed).await?;
        let mut addon = proposed.clone();
        self.secrets.add_references(&mut addon);
        session.require_editable(stored, &addon).await?;
        let validated = session.validate_addon(&addon, self.secrets.pending()).await?;
        session.require_values_fit_chart(&addon).await?;
        // A new Secret gets a random name, so the plan's id is computed without the `--secret-file` values.
        let plan = session.plan_of_change(stored, &proposed, Some(&validated.resolution.package)).await?;
        Ok(Planned { is_change: addon != *stored, addon, validated, plan })
    }

    /// Stores the change, unless it is invalid or its plan is not the confirmed one.
    pub async fn store(&self, session: &Session, name: &str, confirmed: Option<&PlanId>) -> Result<Planned> {
        let latest = RefCell::new(None);
        let change = async |addon: &mut Addon| {
            let planned = self.plan(session, addon).await?;
            planned.plan.require(confirmed)?;
            planned.validated.require_feasible()?;
            self.secrets.store(session, &planned.addon, &session.installations(addon).await?).await?;
            addon.clone_from(&planned.addon);
            latest.replace(Some(planned));
            Ok(())
        };
        session.edit(name, change).await?;
        latest.into_inner().context("the edit was not tried")
    }

    /// Fails if storing the planned change would, but stores nothing. A viewer may preview a change too, and
    /// then the API server's own checks are left out.
    pub async fn dry_run(&self, session: &Session, planned: &Planned) -> Result<()> {
        planned.validated.require_feasible()?;
        let name = planned.addon.name_any();
        let update = json!({
            "verb": "update",
            "group": Addon::group(&()),
            "resource": Addon::plural(&()),
            "namespace": session.namespace,
            "name": name,
        });
        if session.api().is_allowed(&update).await? {
            self.store(&session.dry_run_if(true), &name, None).await?;
        } else {
            remark!("You may preview this change to {name}, but you may not make it.");
        }
        Ok(())
    }
}
