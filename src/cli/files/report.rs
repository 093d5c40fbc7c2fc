//! The result of `moorage diff`. It is turned into a summary and a list of [`Section`]s, from which both the text
//! and the Markdown are made.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    api::Goal,
    operations::files::{
        objects::{ObjectDiff, ObjectOutcome},
        owners::{OwnerDiff, VersionedClusterDiff},
    },
    text::{count, one_line},
};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FilesDiff")]
pub(in crate::cli) struct Report {
    /// What would happen to each object on the appliance.
    pub objects: Vec<ObjectDiff>,
    /// The Addons and Syncs whose clusters the change affects.
    pub owners: Vec<OwnerDiff>,
}

/// What there is to say about one object, or about one cluster of an Addon or a Sync.
pub(super) struct Section {
    pub title: String,
    pub is_error: bool,
    /// The lines of a unified diff. An error begins with `!`, and any other remark with `#`.
    pub lines: Vec<String>,
}

impl Section {
    fn new(title: String) -> Self {
        Self { title: one_line(&title), is_error: false, lines: Vec::new() }
    }

    fn remark(&mut self, text: &str) {
        self.lines.push(format!("# {}", one_line(text)));
    }

    fn error(&mut self, text: &str) {
        self.is_error = true;
        self.lines.push(format!("! {}", one_line(text)));
    }

    fn diff(&mut self, diff: &str) {
        self.lines.extend(diff.lines().map(Into::into));
    }
}

impl Report {
    fn count_of(&self, outcome: ObjectOutcome) -> usize {
        self.objects.iter().filter(|one| one.outcome == outcome).count()
    }

    /// Returns whether anything would change. An object that was not compared may have changed, so it counts.
    pub fn may_have_changes(&self) -> bool {
        self.objects.len() > self.count_of(ObjectOutcome::Unchanged)
    }

    pub fn errors(&self) -> usize {
        self.count_of(ObjectOutcome::Error) + self.owners.iter().filter(|one| one.has_error()).count()
    }

    /// Returns a few sentences of totals, with no text from the user's files.
    pub(super) fn summary(&self) -> String {
        let totals = [
            (ObjectOutcome::Create, "to create"),
            (ObjectOutcome::Update, "to update"),
            (ObjectOutcome::Remove, "to remove"),
            (ObjectOutcome::Release, "to release"),
            (ObjectOutcome::Unchanged, "unchanged"),
            (ObjectOutcome::NotCompared, "not compared"),
        ];
        let totals = totals.iter().map(|(outcome, words)| (self.count_of(*outcome), words));
        let totals: Vec<_> = totals
            .filter(|(number, _)| *number > 0)
            .map(|(number, words)| format!("{number} {words}"))
            .collect();
        let installations: usize = self.owners.iter().map(|one| one.clusters.len()).sum();
        let sentences = [
            (!self.may_have_changes()).then(|| "No change.".into()),
            (!totals.is_empty()).then(|| format!("Objects on the appliance: {}.", totals.join(", "))),
            (installations > 0)
                .then(|| format!("This affects {} on clusters.", count(installations, "installation"))),
            (self.errors() > 0).then(|| format!("Found {}.", count(self.errors(), "error"))),
        ];
        sentences.into_iter().flatten().collect::<Vec<String>>().join(" ")
    }

    pub(super) fn sections(&self) -> Vec<Section> {
        let objects = self.objects.iter().filter(|one| one.outcome != ObjectOutcome::Unchanged);
        objects.map(object_section).chain(self.owners.iter().flat_map(owner_sections)).collect()
    }

    pub fn print(&self) {
        for Section { title, lines, .. } in self.sections() {
            say!("{}", [title].into_iter().chain(lines).collect::<Vec<_>>().join("\n"));
            say!("");
        }
        say!("{}", self.summary());
    }
}

fn object_section(ObjectDiff { file, object, outcome, diff, message, .. }: &ObjectDiff) -> Section {
    let file = file.as_ref().map(|file| format!(" ({})", file.display())).unwrap_or_default();
    let mut section = Section::new(match outcome {
        ObjectOutcome::NotCompared | ObjectOutcome::Error => format!("{object}{file}"),
        action => format!("{action:?} {object}{file}"),
    });
    match (outcome, message) {
        (ObjectOutcome::Error, Some(error)) => section.error(error),
        (ObjectOutcome::NotCompared, Some(reason)) => section.remark(&format!("Not compared: {reason}")),
        (_, Some(notice)) => section.remark(notice),
        (_, None) => {}
    }
    section.diff(diff);
    section
}

fn owner_sections(owner: &OwnerDiff) -> Vec<Section> {
    let name = format!("{} {}/{}", owner.kind, owner.namespace, owner.name);
    let mut own = Section::new(name.clone());
    owner.error.iter().for_each(|error| own.error(error));
    owner.notices.iter().for_each(|notice| own.remark(notice));
    let clusters = owner.clusters.iter().map(|cluster| cluster_section(&name, cluster));
    Some(own).filter(|own| !own.lines.is_empty()).into_iter().chain(clusters).collect()
}

fn cluster_section(
    owner: &str,
    VersionedClusterDiff { from, to, diff: on_cluster }: &VersionedClusterDiff,
) -> Section {
    let diff = &on_cluster.diff;
    let effect = match (on_cluster.goal, from) {
        (Goal::Uninstalled, _) => "uninstall".into(),
        (Goal::Released | Goal::Abandoned, _) => "release, so that it keeps running unchanged".into(),
        (Goal::Paused, _) => "pause".into(),
        (Goal::Managed, None) => format!("install {to}"),
        (Goal::Managed, Some(from)) if from != to && !from.is_empty() && !to.is_empty() => {
            format!("{from} -> {to}")
        }
        (Goal::Managed, Some(_)) => "update".into(),
    };
    let mut section = Section::new(format!("{owner} on {}: {effect}", on_cluster.cluster));
    on_cluster.error.iter().for_each(|error| section.error(error));
    diff.refusal.iter().for_each(|refusal| section.error(&format!("This would be refused: {refusal}")));
    diff.notices.iter().for_each(|notice| section.remark(notice));
    for change in &diff.changes {
        section.remark(&format!("{:?} {}", change.action, change.object));
        section.diff(&change.diff);
    }
    section
}
