//! `moorage addon values` and `logs`. The daemon reads and masks both, in `operations::inspect`, so they work
//! wherever `moorage login` does.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::{
    api::Addon,
    cli::{
        arguments,
        output::{self, Format},
        session::Session,
    },
    clusters::pod_logs::MAX_LOG_BYTES,
    config::{Name, Period},
    delivery::value_origins::EffectiveValues,
    operations::inspect::{AddonLogs, DEFAULT_LOG_LINES, MAX_LOG_LINES},
    plan::values::origins::{EffectiveValue, ValueOrigin},
    text::truncated_list,
};

/// The most characters of a value that the table shows.
const MAX_VALUE_WIDTH: usize = 80;

#[derive(clap::Args)]
pub(in crate::cli) struct Values {
    /// The add-on's name
    name: Name,
    /// The cluster to show the values for. It is required if the add-on is on several
    #[arg(long, value_name = "NAME")]
    cluster: Option<Name>,
    /// Include the chart's defaults
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

impl Values {
    pub async fn run(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let query = arguments::query([("cluster", self.cluster.map(Into::into))]);
        let mut found: EffectiveValues =
            session.daemon.get(&session.route::<Addon>(name, &format!("values?{query}"))).await?;
        found.values.retain(|one| self.all || one.origin != ValueOrigin::Chart);
        self.format.show(&found, |found| match found.values.as_slice() {
            [] if self.all => say!("{name} has no values."),
            [] => say!("{name} has only its chart's defaults. Pass --all to list them."),
            values => output::table(["KEY", "VALUE", "FROM"], values.iter().map(value_row)),
        });
        let EffectiveValues { cluster, version, .. } = &found;
        let show = session.command::<Addon>("show", name);
        if !found.deployed {
            remark!("Version {version} is not deployed on {cluster} with these values. See `{show}`.");
        }
        if found.change_waiting {
            remark!("{name} has a later change, which has not reached {cluster}. See `{show}`.");
        }
        Ok(())
    }
}

fn value_row(one: &EffectiveValue) -> [String; 3] {
    // Strings keep their quotes, so that "1" and 1 can be told apart.
    let mut value = match &one.value {
        Value::String(mask) if one.masked => mask.clone(),
        value => value.to_string(),
    };
    if let Some((end, _)) = value.char_indices().nth(MAX_VALUE_WIDTH) {
        value.replace_range(end.., "...");
    }
    let state = if one.deployed { "" } else { " (not deployed)" };
    [one.path.clone(), value, format!("{}{state}", one.origin)]
}

#[derive(clap::Args)]
pub(in crate::cli) struct Logs {
    /// The add-on's name
    name: Name,
    /// The cluster to read the logs on. It is required if the add-on is on several
    #[arg(long, value_name = "NAME")]
    cluster: Option<Name>,
    /// Read only this pod [default: the add-on's 10 newest pods]
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,
    /// Read only the containers of this name
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// The number of lines to read from the end of each log, up to 2000
    #[arg(long, value_name = "LINES", default_value_t = DEFAULT_LOG_LINES)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_LOG_LINES)))]
    tail: u32,
    /// Leave out the lines that are older than this, such as 10m or 2h
    #[arg(long, value_name = "TIME")]
    since: Option<Period>,
    /// Read the log of each container's previous run, as after a crash
    #[arg(short, long)]
    previous: bool,
    #[command(flatten)]
    format: Format,
}

impl Logs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let query = arguments::query([
            ("cluster", self.cluster.map(Into::into)),
            ("pod", self.pod),
            ("container", self.container),
            ("tail", Some(self.tail.to_string())),
            ("sinceSeconds", self.since.map(|since| since.0.as_secs().to_string())),
            ("previous", Some(self.previous.to_string())),
        ]);
        let logs: AddonLogs =
            session.daemon.get(&session.route::<Addon>(name, &format!("logs?{query}"))).await?;
        self.format.show(&logs, print_logs);
        if logs.containers.is_empty() {
            remark!("{name} has no pods on {}.", logs.cluster);
        } else if logs.containers.iter().all(|one| one.error.is_some()) {
            bail!("no log of {name} on {} could be read", logs.cluster);
        }
        Ok(())
    }
}

/// Prints each line after its pod and container, so that the output can be searched with grep.
fn print_logs(logs: &AddonLogs) {
    for log in &logs.containers {
        let source = format!("[{}/{}]", log.pod, log.container);
        log.lines.iter().for_each(|line| say!("{source} {line}"));
        log.error.iter().for_each(|error| remark!("{source} cannot be read: {error}"));
        if log.truncated {
            let limit = MAX_LOG_BYTES >> 10;
            remark!(
                "{source} is cut at {limit} KiB, so its latest lines are missing; pass a smaller --tail."
            );
        }
    }
    if !logs.omitted_pods.is_empty() {
        remark!("Logs of {} were left out. Choose one with --pod.", truncated_list(&logs.omitted_pods, 10));
    }
}
