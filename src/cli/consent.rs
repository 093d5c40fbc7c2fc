//! Asking before what cannot be undone.

use std::io::{IsTerminal, stdin};

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub(super) struct Consent {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    pub fn ask(&self, warning: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        remark!("{warning}");
        if !stdin().is_terminal() {
            bail!("there is no terminal to ask on; pass --yes");
        }
        remark!("Type `yes` to go on:");
        if stdin().lines().next().transpose()?.is_none_or(|answer| answer.trim() != "yes") {
            bail!("nothing was changed");
        }
        Ok(())
    }
}
