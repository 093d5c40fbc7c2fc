//! `uninstall`.

use anyhow::Result;

use crate::{
    cli::{session::Session, wait::Wait},
    config::Name,
    operations::{Done, Owner, Removal},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Uninstall {
    name: Name,
    #[command(flatten)]
    removal: Removal,
    #[command(flatten)]
    wait: Wait,
}

impl Uninstall {
    pub(super) async fn run<P: Owner>(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let done: Done = session.daemon.post(&session.route::<P>(name, "uninstall"), &self.removal).await?;
        done.notes.iter().for_each(|note| say!("{note}"));
        if self.wait.wait {
            self.wait.until_gone::<P>(session, name).await?;
            say!("Uninstalled {name}.");
        } else {
            say!(
                "Uninstalling {name}. Follow it with `moorage {} list{}`.",
                P::KIND.noun(),
                session.namespace_flag()
            );
        }
        Ok(())
    }
}
