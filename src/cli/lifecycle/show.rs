//! `list` and `show`, for Addons and Syncs. The caller supplies the columns and lines that are specific to
//! its kind. `show` masks values that look secret.

use anyhow::Result;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Serialize;

use super::Owner;
use crate::{
    api::{Installation, Reported},
    cli::{
        arguments,
        output::{self, Format},
        session::Session,
    },
    journal::Entry,
    manifest::yaml,
    operations::{Page, without_managed_fields},
    plan::{
        masking,
        values::{self, MASK},
    },
};

const SHOWN_ENTRIES: usize = 10;

#[derive(clap::Args)]
pub(in crate::cli) struct List {
    /// List across all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// List only those whose labels match, such as team=shop
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = arguments::label_selector)]
    label_selector: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl List {
    /// Prints the list. `row` must leave the first column empty, because this function puts the name there.
    pub async fn run<P: Owner, const N: usize>(
        self,
        session: &Session,
        header: [&str; N],
        row: impl Fn(&P) -> [String; N],
    ) -> Result<()> {
        let namespace = Some(session.namespace.as_str()).filter(|_| !self.all_namespaces);
        let named_row = |owner: &P| {
            let mut row = row(owner);
            row[0] = output::name_of(owner, self.all_namespaces);
            row
        };
        let labels = self.label_selector.as_deref().unwrap_or_default();
        self.format.show(
            &without_managed_fields(session.api().fetch_all(namespace, labels).await?),
            |owners| match owners.as_slice() {
                [] if !labels.is_empty() => say!("No {} matches {labels}.", P::KIND),
                [] => say!(
                    "There are no {}s here. `moorage {} --help` shows how to create one.",
                    P::KIND,
                    P::KIND.noun()
                ),
                _ => output::table(header, owners.iter().map(named_row)),
            },
        );
        Ok(())
    }
}

/// An Addon or Sync, with its Installations and its latest journal entries.
#[derive(Serialize, JsonSchema)]
pub(in crate::cli) struct Details<P> {
    #[serde(flatten)]
    owner: P,
    installations: Vec<Installation>,
    history: Vec<Entry>,
}

pub(in crate::cli) async fn show<P: Owner>(
    session: &Session,
    name: &str,
    format: Format,
    own_lines: impl Fn(&P) -> Vec<(&'static str, String)>,
) -> Result<()> {
    let mut owner: P = session.get(name).await?;
    owner.meta_mut().managed_fields = None;
    let installations = session.installations(&owner).await?;
    let latest = session.route::<P>(name, &format!("history?limit={SHOWN_ENTRIES}"));
    let mut history = session.daemon.get::<Page<Entry>>(&latest).await?.items;
    history.reverse();
    format.show(&Details { owner, installations, history }, |Details { owner, installations, history }| {
        summary(owner, own_lines(owner));
        clusters(installations);
        if !history.is_empty() {
            say!("");
            let cluster = |entry: &Entry| entry.subject.rsplit('.').next().unwrap_or_default().to_owned();
            let rows = history.iter().map(|entry| {
                [output::age(Some(entry.time)), cluster(entry), entry.action.clone(), entry.detail.clone()]
            });
            output::table(["AGO", "CLUSTER", "EVENT", "DETAIL"], rows);
        }
    });
    Ok(())
}

fn summary<P: Owner>(owner: &P, own_lines: Vec<(&str, String)>) {
    let report = owner.latest_report();
    let user_values = owner.user_values();
    let kind = P::KIND.to_string();
    let sources: Vec<_> = user_values
        .values_from
        .iter()
        .map(|source| format!("{} {}", source.kind.name(), source.name))
        .collect();
    output::fields([
        (kind.as_str(), output::name_of(owner, true)),
        ("Phase", format!("{}: {}", report.phase(), report.message)),
        ("Next", output::text(report.distinct_next_step())),
        ("Labels", labels_of(owner)),
    ]);
    output::fields(own_lines);
    output::fields(super::waves::fields("Rollout", owner.rollout()));
    output::fields(super::waves::fields("Removal", owner.removal().map(|removal| &removal.rollout)));
    output::fields([
        ("On drift", format!("{:?}", user_values.drift.mode)),
        ("On deletion", format!("{:?}", owner.delivery_spec().deletion_policy)),
        ("Values from", sources.join(", ")),
    ]);
    let mut shown = user_values.values.parse();
    for (path, _) in values::leaves(&masking::take_secrets(&mut shown, &[])) {
        values::merge(&mut shown, &path.tree_with(MASK.into()));
    }
    if !shown.is_empty() {
        say!("Values:\n  {}", yaml::write(&shown).trim_end().replace('\n', "\n  "));
    }
}

/// Returns an object's labels in the form that `-l` takes.
pub(in crate::cli) fn labels_of(object: &impl ResourceExt) -> String {
    let labels: Vec<_> = object.labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
    labels.join(",")
}

fn clusters(installations: &[Installation]) {
    if installations.is_empty() {
        return;
    }
    say!("");
    let rows = installations.iter().map(|one| {
        let spec = &one.spec;
        let status = one.status.clone().unwrap_or_default();
        let report = one.latest_report();
        let version = output::text(status.version);
        let revision = output::text(status.revision);
        [
            spec.cluster.clone(),
            spec.target_namespace.clone(),
            version,
            revision,
            report.phase().to_string(),
            report.message,
        ]
    });
    output::table(["CLUSTER", "NAMESPACE", "VERSION", "REVISION", "PHASE", "MESSAGE"], rows);
    for (cluster, status) in
        installations.iter().filter_map(|one| Some((&one.spec.cluster, one.status.as_ref()?)))
    {
        status.notices.iter().for_each(|notice| say!("{cluster}: {notice}."));
        status.drift.iter().for_each(|drift| say!("{cluster}: drift: {drift}."));
    }
}
