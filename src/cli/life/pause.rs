//! `pause` and `resume`.

use anyhow::Result;
use serde_json::json;

use super::{Owner, follow};
use crate::{
    api::{Management, Phase},
    cli::{session::Session, wait::Wait},
    config::Name,
    operations::Done,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Switch {
    name: Name,
    #[command(flatten)]
    wait: Wait,
}

impl Switch {
    pub(super) async fn set<P: Owner>(self, session: &Session, management: Management) -> Result<()> {
        let name = &*self.name;
        session
            .daemon
            .post::<Done>(
                &session.route::<P>(name, if management == Management::Paused { "pause" } else { "resume" }),
                &json!({}),
            )
            .await?;
        if management == Management::Managed {
            say!("Resumed {name}.");
            return follow::<P>(session, name, self.wait).await;
        }
        if self.wait.wait {
            self.wait.until_in::<P>(session, name, &[Phase::Paused]).await?;
        }
        say!(
            "Paused {name}. Nothing is changed on its clusters until `{}`.",
            session.command::<P>("resume", name)
        );
        Ok(())
    }
}
