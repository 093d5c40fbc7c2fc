//! `tenant notify`: a tenant's own notification receivers. A URL is a secret, so it is read from a file and
//! never taken as an argument.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::change::DryRun;
use crate::{
    cli::{
        arguments,
        output::{self, Format},
        session::Session,
    },
    config::{Name, NotifyFormat, Topic},
    notify::{MAX_RECEIVER_BYTES, ReceiverSpec},
    operations::{Done, tenants::ReceiverSummary},
    text,
};

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Command {
    /// Add a receiver for the tenant's notifications, or replace the one with this name
    Set(Set),
    /// List the tenant's receivers, and whether they get their notifications
    List(Format),
    /// Remove a receiver, and drop the notifications that are waiting for it
    Remove(Remove),
}

#[derive(clap::Args)]
pub(in crate::cli) struct Set {
    /// The receiver's name
    name: Name,
    /// A file with the URL to post to, or - for standard input
    #[arg(long, value_name = "FILE")]
    url_file: PathBuf,
    /// The format of the request body
    #[arg(long, default_value = "json")]
    format: NotifyFormat,
    /// The topics to send [default: all topics]
    #[arg(long, value_name = "TOPIC,...", value_delimiter = ',')]
    topics: Vec<Topic>,
    /// A file with the key to sign each request with [default: requests are not signed]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    #[command(flatten)]
    dry_run: DryRun,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Remove {
    /// The receiver's name
    name: Name,
    #[command(flatten)]
    dry_run: DryRun,
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<()> {
        let receivers = format!("namespaces/{}/receivers", session.namespace);
        match self {
            Self::Set(set) => {
                let route = set.dry_run.route(&format!("{receivers}/{}", set.name));
                set.dry_run.print(&session.daemon.put::<Done>(&route, &set.spec()?).await?.notes);
            }
            Self::Remove(Remove { name, dry_run }) => {
                let route = dry_run.route(&format!("{receivers}/{name}"));
                dry_run.print(&session.daemon.delete::<Done>(&route).await?.notes);
            }
            Self::List(format) => format.show(&session.daemon.all(&receivers).await?, |all: &Vec<_>| {
                output::table(["NAME", "ORIGIN", "FORMAT", "TOPICS", "SIGNED", "ERROR"], all.iter().map(row))
            }),
        }
        Ok(())
    }
}

impl Set {
    fn spec(&self) -> Result<ReceiverSpec> {
        let url = read_secret(&self.url_file)?.parse().map_err(anyhow::Error::msg);
        Ok(ReceiverSpec {
            url: url.with_context(|| format!("cannot use the URL in {}", self.url_file.display()))?,
            format: self.format,
            topics: self.topics.clone(),
            signing_key: self.secret_file.as_deref().map(read_secret).transpose()?,
        })
    }
}

fn read_secret(file: &Path) -> Result<String> {
    Ok(text::read(arguments::input(file), MAX_RECEIVER_BYTES as u64)?.trim().into())
}

/// Returns a value as its flag spells it.
fn spelling(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

fn row(receiver: &ReceiverSummary) -> [String; 6] {
    let topics: Vec<_> = receiver.topics.iter().map(spelling).collect();
    [
        receiver.name.clone(),
        output::text(receiver.origin.as_ref()),
        output::text(receiver.format.as_ref().map(spelling)),
        if topics.is_empty() { "all".into() } else { topics.join(",") },
        if receiver.signed { "yes" } else { "no" }.into(),
        output::text(receiver.error.as_ref()),
    ]
}
