//! Letting go, so that the user's own `helm upgrade` or `kubectl apply --server-side` works.

use super::{
    Delivery, Error, Release, Site,
    record::{Record, Released},
    transfer::{self, Act, Plan, Repair},
};
use crate::{
    api::{Guard, Installation, InstallationSpec},
    clusters::{self, Connection},
    manifest::{Fields, ObjectKey},
    plan::{
        marks::Claim,
        step::{History, Status},
    },
    support::text::some_of,
};

impl Delivery {
    /// What a release would do. It changes nothing.
    pub async fn plan_release(
        &self,
        cluster: Connection,
        installation: &Installation,
    ) -> Result<Plan, Error> {
        if installation.spec.package.manifests.is_some() {
            let objects = self.held(installation).await?.map(|record| record.listed()).unwrap_or_default();
            let mut plan = transfer::run(&self.site(cluster, installation), &objects, Act::Look).await?;
            plan.findings.extend(guard_finding(&installation.spec, objects.iter().map(|listed| &listed.key)));
            return Ok(plan);
        }
        let release = Release::of(cluster, &installation.spec);
        match release.history().await? {
            history if history.claim() == Some(Claim::of(self.id(), installation)) => {
                survey(&release, &history, Act::Look).await
            }
            _ => Ok(Plan::default()),
        }
    }

    /// Returns the findings.
    pub async fn release_manifests(
        &self,
        site: &Site,
        installation: &Installation,
    ) -> Result<Vec<String>, Error> {
        let Some(mut record) = self.held(installation).await? else { return Ok(Vec::new()) };
        let about_guard = guard_finding(&installation.spec, &record.inventory);
        if installation.spec.wishes.guard == Guard::Remove {
            remove_guard(site, &mut record).await?;
        }
        let mut findings = transfer::run(site, &record.listed(), Act::Repair).await?.findings;
        findings.extend(about_guard);
        record.released = Some(Released::new(String::new(), findings));
        // These change no object, so the record has not followed them, and an adoption goes by the record.
        record.spec.wishes.drift = installation.spec.wishes.drift.clone();
        if let Some((kept, now)) =
            record.spec.package.manifests.as_mut().zip(installation.spec.package.manifests.as_ref())
        {
            (kept.prune, kept.allow_empty) = (now.prune, now.allow_empty);
        }
        record.save(&self.appliance).await?;
        Ok(record.released.map(|released| released.findings).unwrap_or_default())
    }

    /// Returns the findings. The marks come off last, so that a release that is cut short is done again.
    pub async fn release_chart(
        &self,
        release: &Release,
        installation: &Installation,
    ) -> Result<Vec<String>, Error> {
        let history = release.history().await?;
        let repaired = survey(release, &history, Act::Repair).await?;
        let mut findings = repaired.findings;
        if !repaired.repairs.is_empty() {
            findings.extend(survey(release, &history, Act::Look).await?.repairs.iter().map(
                |Repair { object, manager, fields }| {
                    format!(
                        "`{manager}` keeps writing {} of {object}, so `helm upgrade` needs --force-conflicts",
                        some_of(fields, 3)
                    )
                },
            ));
        }
        let Some(latest) = history.latest() else { return Ok(findings) };
        let released = Released::new(latest.uid.clone(), findings);
        let record =
            Record::capture(self, release, history.deployed().unwrap_or(latest), installation, &[]).await?;
        Record { released: Some(released.clone()), ..record }.save(&self.appliance).await?;
        release.unmark(&history).await?;
        match release.history().await?.claim() {
            // A person's helm made a revision meanwhile, and copied the marks to it.
            Some(_) => {
                Err(clusters::Error::refused(409, format!("{release} changed while it was released")).into())
            }
            None => Ok(released.findings),
        }
    }
}

async fn survey(release: &Release, history: &History, act: Act) -> Result<Plan, Error> {
    let Some(latest) = history.latest() else { return Ok(Plan::default()) };
    let act = if release.read(latest).await?.is_server_side() { act } else { Act::OnlyFind };
    let mut plan = transfer::run(&release.site(), &release.objects(history.live()).await?, act).await?;
    if latest.status != Status::Deployed {
        plan.findings.insert(
            0,
            format!(
                "revision {} did not succeed, so its next `helm upgrade` must finish the work",
                latest.number
            ),
        );
    }
    Ok(plan)
}

fn guard_finding<'a>(
    spec: &InstallationSpec,
    held: impl IntoIterator<Item = &'a ObjectKey>,
) -> Option<String> {
    let guard: Vec<_> = held.into_iter().filter(|key| spec.package.rules.custody.is_guard(key)).collect();
    let fate = match spec.wishes.guard {
        Guard::Keep => "stays on, and is yours to delete",
        Guard::Remove => "is taken off",
    };
    (!guard.is_empty()).then(|| format!("the guard against deletions {fate}: {}", some_of(&guard, 4)))
}

/// From the cluster, and from the record, so that the kit does not bring it back.
async fn remove_guard(site: &Site, record: &mut Record) -> Result<(), Error> {
    while let Some(index) =
        record.inventory.iter().position(|key| record.spec.package.rules.custody.is_guard(key))
    {
        let key = record.inventory.remove(index);
        if index < record.objects.len() {
            record.objects.remove(index);
        }
        if let Some(live) = site.cluster.get_metadata(&key).await?.filter(|live| site.holder.holds(live)) {
            site.cluster.delete(&key, Some(live.text("/metadata/uid"))).await?;
        }
    }
    record.spec.wishes.guard = Guard::Remove;
    Ok(())
}
