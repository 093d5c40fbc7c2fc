//! `pause` and `resume`, for Addons and Syncs. The daemon changes the spec, in `operations::resume`. `resume`
//! first shows what it will overwrite.

use anyhow::Result;
use serde_json::json;

use super::{Owner, follow, takeover};
use crate::{
    api::Phase,
    cli::{review::PlanFlags, session::Session, wait::Wait},
    config::Name,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Pause {
    /// The name of the add-on or Sync
    name: Name,
    #[command(flatten)]
    review: PlanFlags,
    #[command(flatten)]
    wait: Wait,
}

impl Pause {
    pub(super) async fn run<P: Owner>(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        session.run_planned_action::<P>(name, "pause", &json!({}), &self.review).await?;
        if self.review.dry_run {
            say!("Would pause {name}, and stop changing its clusters. Nothing was changed.");
            return Ok(());
        }
        if self.wait.wait {
            self.wait.until_in::<P>(session, name, &[Phase::Paused]).await?;
        }
        say!(
            "Paused {name}. Nothing is changed on its clusters until you run `{}`.",
            session.command::<P>("resume", name)
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct Resume {
    /// The name of the add-on or Sync
    name: Name,
    #[command(flatten)]
    review: PlanFlags,
    #[command(flatten)]
    wait: Wait,
}

impl Resume {
    pub(super) async fn run<P: Owner>(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        takeover::run::<P>(session, name, "resume", &json!({}), &self.review).await?;
        if self.review.dry_run {
            return Ok(());
        }
        say!("Resumed {name}.");
        follow::<P>(session, name, self.wait).await
    }
}
