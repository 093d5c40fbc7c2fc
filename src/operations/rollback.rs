//! Going back to the last good spec, and trying a failed one again.

use anyhow::{Context as _, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, Operator, Owner, require_managed};
use crate::{
    api::{Addon, Installation, Package, SyncObject, Wishes},
    delivery::record::Record,
};

#[derive(Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct Rewind {
    /// Go back even though the offering says that this is unsafe
    #[arg(long)]
    pub force: bool,
}

pub trait Rewindable: Owner {
    /// Makes the spec ask for exactly this.
    fn rewind(&mut self, package: &Package);
}

impl Rewindable for Addon {
    fn rewind(&mut self, package: &Package) {
        let spec = &mut self.spec;
        (spec.version, spec.channel, spec.preset) =
            (Some(package.version.clone()), None, package.preset.clone());
        spec.wishes.force_version = Some(package.version.clone());
    }
}

impl Rewindable for SyncObject {
    fn rewind(&mut self, package: &Package) {
        if let Some(manifests) = &package.manifests {
            self.spec.source = crate::plan::sync::pinned(manifests);
        }
    }
}

impl Operator<'_> {
    pub async fn roll_back<P: Rewindable>(&self, name: &str, Rewind { force }: Rewind) -> Result<Done> {
        let installations = self.installations(&self.get::<P>(name).await?).await?;
        let changed = |one: &Installation| Some(one.status.as_ref()?.attempts.gists().last()?.began);
        let mut candidates: Vec<_> = installations.iter().filter(|one| !one.is_finished()).collect();
        candidates.sort_by_key(|one| std::cmp::Reverse(changed(one)));
        let mut good = None;
        for installation in &candidates {
            good = Record::last_good(&self.delivery.appliance, installation).await?;
            if good.is_some() {
                break;
            }
        }
        let good = good
            .with_context(|| {
                format!("{name} has no earlier revision that was Ready, so there is nothing to go back to")
            })?
            .spec;
        let objection =
            candidates.iter().map(|one| &one.spec.package).filter(|now| now.version != good.package.version);
        if let Some((version, why)) = objection
            .filter_map(|now| Some((&now.version, now.no_rollback.as_ref()?)))
            .next()
            .filter(|_| !force)
        {
            bail!(
                "there is no safe way back from {version}: {}. To go back anyway, pass --force",
                why.trim_end_matches('.')
            );
        }
        let rewind = async |owner: &mut P| {
            require_managed(self, owner)?;
            owner.rewind(&good.package);
            let (wishes, Wishes { values, values_from, overrides, .. }) =
                (owner.wishes_mut(), good.wishes.clone());
            (wishes.values, wishes.values_from, wishes.overrides) = (values, values_from, overrides);
            Ok(())
        };
        self.edit(name, rewind).await?;
        Ok(Done::saying(match good.package.version.as_str() {
            "" => format!("{name} goes back to its earlier objects and values."),
            version => format!("{name} goes back to {version} with its earlier values, and is pinned there."),
        }))
    }

    pub async fn retry<P: Owner>(&self, name: &str) -> Result<Done> {
        let again = async |owner: &mut P| {
            require_managed(self, owner)?;
            owner.wishes_mut().retry = owner.wishes().retry.saturating_add(1);
            Ok(())
        };
        self.edit(name, again).await?;
        Ok(Done::saying(format!("{name} is tried again wherever it has failed.")))
    }
}
