//! `moorage addon uninstall`.

use anyhow::{Result, anyhow, bail};

use super::require_managed;
use crate::{
    api::{Addon, DeletionPolicy, Goal, Installation, InstallationSpec, Management, Operation, Wishes},
    cli::{session::Session, wait::Wait},
    config::Name,
    plan::{marks::Claim, order},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Uninstall {
    name: Name,
    /// Go on though users' objects of this CRD exist, or delete this protected kind too
    #[arg(long, value_name = "CRD|KIND,...", value_delimiter = ',')]
    allow_deleting: Vec<String>,
    #[command(flatten)]
    wait: Wait,
}

impl Uninstall {
    pub async fn run(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let addon: Addon = session.get(name).await?;
        if addon.spec.management == Management::Unmanaged {
            require_managed(session, &addon)?;
        }
        let everywhere: Vec<Installation> = session.api().fetch_all(None, "").await?;
        let mut notices = Vec::new();
        for installation in session.installations(&addon).await? {
            let found = self.rehearse(session, &installation, &everywhere).await?;
            notices.extend(found.iter().map(|notice| format!("{}: {notice}.", installation.spec.cluster)));
        }
        let ask = async |addon: &mut Addon| {
            addon.spec.deletion_policy = DeletionPolicy::Uninstall;
            addon.spec.wishes.allow_deleting = self.allow_deleting.clone();
            Ok(())
        };
        session.edit(name, ask).await?;
        session.api().remove(&addon).await?;
        notices.iter().for_each(|notice| say!("{notice}"));
        if self.wait.wait {
            self.wait.until_gone::<Addon>(session, name).await?;
            say!("Uninstalled {name}.");
        } else {
            say!("Uninstalling {name}. Follow it with `moorage addon list{}`.", session.namespace_flag());
        }
        Ok(())
    }

    /// A deletion cannot be taken back, so what the daemon would refuse is refused before it.
    async fn rehearse(
        &self,
        session: &Session,
        installation: &Installation,
        everywhere: &[Installation],
    ) -> Result<Vec<String>> {
        let (spec, status) = (&installation.spec, installation.status.clone().unwrap_or_default());
        if matches!(spec.goal, Goal::Released | Goal::Abandoned) {
            return Ok(vec!["it is released there, so it stays".into()]);
        }
        let is_neighbour = |other: &&Installation| {
            other.metadata.uid != installation.metadata.uid && order::share_a_cluster(installation, other)
        };
        let neighbours: Vec<_> = everywhere.iter().filter(is_neighbour).collect();
        if let Some(wait) = order::obstacle(installation, Operation::Uninstall, &neighbours) {
            return Ok(vec![format!("{}, so it waits until that is gone", wait.message)]);
        } else if !status.touched {
            return Ok(Vec::new());
        }
        let wishes = Wishes { allow_deleting: self.allow_deleting.clone(), ..spec.wishes.clone() };
        let (spec, release) = (InstallationSpec { wishes, ..spec.clone() }, session.release(spec).await?);
        let plan = async {
            let release = release?;
            if release.history().await?.claim() != Some(Claim::of(&session.delivery.id, installation)) {
                return Ok(Vec::new());
            }
            session
                .delivery
                .plan_uninstall(&release, &spec, &status.crds)
                .await
                .map(|departure| departure.notices())
        };
        match plan.await {
            Ok(notices) => Ok(notices),
            Err(error) if error.is_out_of_reach() => Err(anyhow!(error).context(format!(
                "nothing was changed; to give {0} up, run `moorage addon release {1} --cluster {0} --abandon` first",
                spec.cluster, self.name
            ))),
            Err(error) => {
                let outcome = error.outcome();
                bail!("nothing was changed; {}: {}\n{}", spec.cluster, outcome.message, outcome.next_step.unwrap_or_default())
            }
        }
    }
}
