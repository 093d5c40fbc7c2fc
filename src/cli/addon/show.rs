//! Listing and showing add-ons.

use anyhow::Result;
use kube::ResourceExt;
use serde::Serialize;

use crate::{
    api::{Addon, Installation, Reported},
    cli::{
        output::{self, Format},
        session::Session,
    },
    controllers::subject,
    journal::Entry,
    manifest::yaml,
    plan::{
        secrets::{self, MASK},
        values,
    },
};

const SHOWN_ENTRIES: usize = 10;

#[derive(clap::Args)]
pub(in crate::cli) struct List {
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    format: Format,
}

impl List {
    pub async fn run(self, session: &Session) -> Result<()> {
        let namespace = Some(session.namespace.as_str()).filter(|_| !self.all_namespaces);
        let row = |addon: &Addon| {
            let status = addon.status.clone().unwrap_or_default();
            let home = output::text(
                addon.namespace().filter(|_| self.all_namespaces).map(|namespace| namespace + "/"),
            );
            [
                home + &addon.name_any(),
                addon.spec.offering.clone(),
                output::text(status.version),
                output::text(status.preset),
                addon.current_phase().to_string(),
                status.ready,
                output::text(status.support.map(|support| format!("{support:?}"))),
                output::age_of(addon),
                status.report.message,
            ]
        };
        self.format.show(
            &output::tidied(session.api().fetch_all(namespace, "").await?),
            |addons| match addons.as_slice() {
                [] => say!("There are no add-ons here. `moorage catalog` shows what can be installed."),
                _ => output::table(
                    ["NAME", "OFFERING", "VERSION", "PRESET", "PHASE", "READY", "SUPPORT", "AGE", "MESSAGE"],
                    addons.iter().map(row),
                ),
            },
        );
        Ok(())
    }
}

#[derive(Serialize)]
struct Details {
    #[serde(flatten)]
    addon: Addon,
    installations: Vec<Installation>,
    history: Vec<Entry>,
}

pub(super) async fn show(session: &Session, name: &str, format: Format) -> Result<()> {
    let mut addon: Addon = session.get(name).await?;
    addon.metadata.managed_fields = None;
    let installations = session.installations(&addon).await?;
    let mut history = Vec::<Entry>::new();
    for installation in &installations {
        let about = [("subject", &*subject(installation))];
        history.extend(
            session
                .contact
                .ask::<Vec<Entry>>(&session.settings.data_dir, "/internal/journal", &about)
                .await?,
        );
    }
    history.retain(|entry| addon.creation_timestamp().is_none_or(|created| entry.time >= created.0));
    history.sort_by_key(|entry| entry.time);
    history.drain(..history.len().saturating_sub(SHOWN_ENTRIES));
    format.show(&Details { addon, installations, history }, |details| {
        summary(&details.addon);
        clusters(&details.installations);
        if !details.history.is_empty() {
            say!("");
            let cluster = |entry: &Entry| entry.subject.rsplit('.').next().unwrap_or_default().to_owned();
            let rows = details.history.iter().map(|entry| {
                [output::age(Some(entry.time)), cluster(entry), entry.action.clone(), entry.detail.clone()]
            });
            output::table(["AGO", "CLUSTER", "EVENT", "DETAIL"], rows);
        }
    });
    Ok(())
}

fn summary(addon: &Addon) {
    let (spec, status) = (&addon.spec, addon.status.clone().unwrap_or_default());
    let tracking = if spec.version.is_some() {
        "pinned".into()
    } else {
        format!("following {}", spec.channel.as_deref().unwrap_or("stable"))
    };
    let sources: Vec<_> = spec
        .wishes
        .values_from
        .iter()
        .map(|source| format!("{} {}", source.kind.name(), source.name))
        .collect();
    let lines = [
        ("Addon", format!("{}/{}", addon.namespace().unwrap_or_default(), addon.name_any())),
        ("Offering", spec.offering.clone()),
        ("Version", output::text(status.version.map(|version| format!("{version}, {tracking}")))),
        ("Preset", output::text(status.preset)),
        ("Phase", format!("{}: {}", addon.current_phase(), status.report.message)),
        ("Next", output::text(status.report.advice())),
        ("Support", output::text(status.support.map(|support| format!("{support:?}")))),
        ("Custom values", status.custom_values.join(", ")),
        ("On deletion", format!("{:?}", spec.deletion_policy)),
        ("Values from", sources.join(", ")),
    ];
    output::fields(lines.into_iter().chain(status.notices.into_iter().map(|notice| ("Notice", notice))));
    let mut shown = spec.wishes.values.0.clone();
    for (path, _) in values::leaves(&secrets::take_from(&mut shown, &[])) {
        values::merge(&mut shown, &path.holding(MASK.into()));
    }
    if !shown.is_empty() {
        say!("Values:\n  {}", yaml::write(&shown).trim_end().replace('\n', "\n  "));
    }
}

fn clusters(installations: &[Installation]) {
    if installations.is_empty() {
        return;
    }
    say!("");
    let rows = installations.iter().map(|one| {
        let (spec, status) = (&one.spec, one.status.clone().unwrap_or_default());
        let (release, phase) =
            (format!("{}/{}", spec.target_namespace, spec.release_name), one.current_phase().to_string());
        [
            spec.cluster.clone(),
            release,
            output::text(status.version),
            output::text(status.revision),
            phase,
            status.report.message,
        ]
    });
    output::table(["CLUSTER", "RELEASE", "VERSION", "REVISION", "PHASE", "MESSAGE"], rows);
    for one in installations {
        one.status
            .iter()
            .flat_map(|status| &status.notices)
            .for_each(|notice| say!("{}: {notice}.", one.spec.cluster));
    }
}
