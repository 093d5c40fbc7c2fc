//! Removing what an Installation put on its cluster.

use super::{Delivery, Error, Release, departure::Departure, helm::Invocation, manifests};
use crate::{
    api::Installation,
    clusters::Connection,
    plan::{marks::Claim, step::Status},
};

impl Delivery {
    /// What an uninstall would leave behind, unless it is refused. It changes nothing.
    pub async fn plan_uninstall(
        &self,
        cluster: &Connection,
        installation: &Installation,
    ) -> Result<Departure, Error> {
        let (spec, release) = (&installation.spec, Release::of(cluster.clone(), &installation.spec));
        cluster.forget_kinds();
        let objects = if spec.package.manifests.is_some() {
            self.held(installation).await?.map(|record| record.listed()).unwrap_or_default()
        } else {
            let history = release.history().await?;
            if history.claim() != Some(Claim::of(self.id(), installation)) {
                return Ok(Departure::default());
            }
            release.objects(history.live()).await?
        };
        let crds = installation.status.as_ref().map(|status| status.crds.as_slice()).unwrap_or_default();
        Departure::of_uninstall(self, &self.site(cluster.clone(), installation), spec, &objects, crds).await
    }

    pub async fn uninstall(
        &self,
        cluster: &Connection,
        installation: &Installation,
        departure: &Departure,
    ) -> Result<(), Error> {
        let (spec, release) = (&installation.spec, Release::of(cluster.clone(), &installation.spec));
        if spec.package.manifests.is_some() {
            let objects = self.held(installation).await?.map(|record| record.listed()).unwrap_or_default();
            return manifests::remove(&self.site(cluster.clone(), installation), objects, departure).await;
        }
        let history = release.history().await?;
        departure.protect(&release, &history).await?;
        if history.latest().is_some_and(|latest| latest.status != Status::Uninstalled) {
            let (cluster, release, timeout) = (Some(cluster), release.id(), spec.timeout());
            self.helm
                .run(Invocation {
                    cluster,
                    release,
                    verb: "uninstall",
                    chart: None,
                    flags: Vec::new(),
                    ceded: &[],
                    timeout,
                })
                .await?;
        }
        departure.sweep(cluster).await
    }
}
