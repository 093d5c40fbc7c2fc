//! `moorage addon upgrade -l`: makes the same change to every Addon that a label selector matches. Each Addon is
//! validated and written on its own, so a refusal or a failure does not stop the others.

use std::{cell::RefCell, time::Duration};

use anyhow::{Result, bail};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Serialize;

use super::edit::{Edit, Planned};
use crate::{
    api::{Addon, Management, Phase, Reported},
    cli::{
        arguments,
        output::{self, Format},
        review,
        session::Session,
        wait::{Wait, WaitState},
    },
    clusters::in_parallel,
    operations::PlanId,
    server::api::CallerInfo,
    text::{chain, count},
};

/// The flags that select the Addons to upgrade, in place of a name.
#[derive(clap::Args)]
pub(super) struct Selection {
    /// Change every add-on whose labels match, such as ring=canary, and report on each
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = arguments::label_selector)]
    #[arg(conflicts_with_all = ["name", "secret_files"])]
    label_selector: Option<String>,
    /// With -l, change the matching add-ons in every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// With -l, change only the add-ons of this offering
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    offering: Option<String>,
}

/// What happened to one Addon.
#[derive(Serialize, JsonSchema)]
pub(in crate::cli) struct UpgradeReport {
    namespace: String,
    name: String,
    offering: String,
    /// The versions that were deployed before, separated by commas.
    from: String,
    /// The version that the changed spec resolves to. It is null if the change was refused.
    to: Option<String>,
    result: UpgradeResult,
    /// Why the change was refused, or the Addon's status message if the command waited.
    message: String,
    /// What to do about a refusal or a failure, and anything that keeps part of the change from taking effect.
    notes: Vec<String>,
    #[serde(skip)]
    plan: Option<PlanId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
enum UpgradeResult {
    /// The dry run found that the Addon would change.
    WouldUpdate,
    /// The change is stored, and the command did not wait for it.
    Updated,
    Unchanged,
    /// The change was not stored.
    Refused,
    Ready,
    /// The change is stored, and nothing happens until the Addon is resumed.
    Paused,
    Failed,
    /// The wait ended before the Addon was Ready. Moorage keeps working on it.
    Unfinished,
}

impl UpgradeReport {
    /// Reports the outcome of changing `stored`. `if_changed` is the result if the change had any effect.
    fn of(stored: &Addon, outcome: Result<Planned>, if_changed: UpgradeResult) -> Self {
        let mut report = Self {
            namespace: stored.namespace().unwrap_or_default(),
            name: stored.name_any(),
            offering: stored.spec.offering.clone(),
            from: output::text(stored.status.as_ref().map(|status| &status.fleet_status.running)),
            to: None,
            result: UpgradeResult::Refused,
            message: String::new(),
            notes: Vec::new(),
            plan: None,
        };
        match outcome {
            Err(error) => {
                let text = chain(error.as_ref());
                let mut lines = text.lines().map(String::from);
                report.message = lines.next().unwrap_or_default();
                report.notes = lines.collect();
            }
            Ok(Planned { addon, is_change, validated, plan }) => {
                if addon.spec.delivery_spec.management == Management::Paused {
                    report.notes.push("It is paused, so nothing happens until it is resumed.".into());
                }
                report.notes.extend(validated.preview.clusters().filter_map(|one| one.refusal.clone()));
                report.notes.extend(validated.resolution.notices(&report.name));
                report.to = Some(validated.resolution.package.version);
                report.result = if is_change { if_changed } else { UpgradeResult::Unchanged };
                report.plan = Some(plan);
            }
        }
        report
    }

    /// Updates the report of an unfinished Addon from its status. `addon` is `None` if it has been deleted.
    fn observe(&mut self, addon: Option<&Addon>) {
        let Some(addon) = addon else {
            self.result = UpgradeResult::Failed;
            self.message = "it has been deleted".into();
            return;
        };
        let report = addon.latest_report();
        self.result = match report.phase() {
            Phase::Ready => UpgradeResult::Ready,
            Phase::Paused => UpgradeResult::Paused,
            Phase::Failed | Phase::Unmanaged => UpgradeResult::Failed,
            Phase::Pending | Phase::Progressing => UpgradeResult::Unfinished,
        };
        if self.result == UpgradeResult::Failed {
            self.notes.extend(report.distinct_next_step().map(String::from));
        }
        if report.message != self.message {
            remark!("  {}/{}: {}", self.namespace, self.name, report.message);
            self.message = report.message;
        }
    }
}

/// One run of the command.
pub(super) struct ByLabel<'a> {
    pub selection: &'a Selection,
    pub edit: Edit<'a>,
    pub format: Format,
}

/// A selected Addon, with the session for its namespace.
struct Selected {
    session: Session,
    addon: Addon,
}

impl ByLabel<'_> {
    pub async fn dry_run(&self, session: &Session) -> Result<()> {
        let reports = self.preview(&self.select(session).await?).await;
        self.print(&reports);
        review::print_plan_id(&plan_of(&reports));
        require_success(&reports)
    }

    pub async fn run(&self, session: &Session, confirmed: Option<&PlanId>, wait: Wait) -> Result<()> {
        let selected = self.select(session).await?;
        let mut previews = Vec::new();
        if confirmed.is_some() {
            previews = self.preview(&selected).await;
            plan_of(&previews).require(confirmed)?;
        }
        let mut previews = previews.into_iter();
        let mut reports = Vec::new();
        for Selected { session, addon } in &selected {
            let report = match previews.next() {
                // The confirmed plan has no change to this Addon.
                Some(refused) if refused.plan.is_none() => refused,
                preview => {
                    let plan = preview.and_then(|preview| preview.plan);
                    let stored = self.edit.store(session, &addon.name_any(), plan.as_ref()).await;
                    UpgradeReport::of(addon, stored, UpgradeResult::Updated)
                }
            };
            // The table comes last, so this is the only record of what an interrupted command has changed.
            remark!("  {}/{}: {:?}", report.namespace, report.name, report.result);
            reports.push(report);
        }
        if wait.wait {
            reports = self.follow(session, reports, wait).await;
        }
        self.print(&reports);
        require_success(&reports)
    }

    fn namespace<'a>(&self, session: &'a Session) -> Option<&'a str> {
        Some(session.namespace.as_str()).filter(|_| !self.selection.all_namespaces)
    }

    /// Returns the matching Addons. It is an error if there are none, because the selector may be misspelt.
    async fn select(&self, session: &Session) -> Result<Vec<Selected>> {
        let Selection { label_selector, offering, .. } = self.selection;
        let labels = label_selector.as_deref().unwrap_or_default();
        let namespace = self.namespace(session);
        let mut addons: Vec<Addon> = session.api().fetch_all(namespace, labels).await?;
        addons.retain(|addon| offering.as_ref().is_none_or(|offering| addon.spec.offering == *offering));
        if addons.is_empty() {
            let of = output::text(offering.as_ref().map(|offering| format!(" of {offering}")));
            let within = namespace.map_or("any namespace".into(), |name| format!("the namespace {name}"));
            bail!(
                "no add-on{of} in {within} matches {labels}; `moorage addon show` shows an add-on's labels"
            );
        }
        let owner_namespaces = session.daemon.get::<CallerInfo>("me").await?.owner_namespaces;
        let with_session = |addon: Addon| {
            let mut session = session.clone();
            session.scope.namespace = addon.namespace().unwrap_or_default();
            session.scope.is_restricted = !owner_namespaces.contains(&session.namespace);
            Selected { session, addon }
        };
        Ok(addons.into_iter().map(with_session).collect())
    }

    async fn preview(&self, selected: &[Selected]) -> Vec<UpgradeReport> {
        let mut reports = Vec::new();
        for Selected { session, addon } in selected {
            let checked = async {
                let planned = self.edit.plan(session, addon).await?;
                self.edit.dry_run(session, &planned).await.map(|()| planned)
            };
            reports.push(UpgradeReport::of(addon, checked.await, UpgradeResult::WouldUpdate));
        }
        reports
    }

    /// Waits for all the Addons that were not refused, within one timeout, and returns the updated reports.
    async fn follow(
        &self,
        session: &Session,
        mut reports: Vec<UpgradeReport>,
        wait: Wait,
    ) -> Vec<UpgradeReport> {
        for report in reports.iter_mut().filter(|one| one.result != UpgradeResult::Refused) {
            report.result = UpgradeResult::Unfinished;
        }
        let reports = RefCell::new(reports);
        let check = async || {
            let unfinished = |one: &UpgradeReport| one.result == UpgradeResult::Unfinished;
            let names: Vec<_> = reports
                .borrow()
                .iter()
                .filter(|one| unfinished(one))
                .map(|one| (one.namespace.clone(), one.name.clone()))
                .collect();
            let reads =
                names.iter().map(|(namespace, name)| session.api().fetch::<Addon>(Some(namespace), name));
            let addons = in_parallel(reads.collect()).await?;
            let mut state = WaitState::Done;
            for (report, addon) in reports.borrow_mut().iter_mut().filter(|one| unfinished(one)).zip(&addons)
            {
                report.observe(addon.as_ref());
                if report.result == UpgradeResult::Unfinished {
                    state = WaitState::Pending(None);
                }
            }
            anyhow::Ok(state)
        };
        // `Wait` describes a timeout in terms of one object, so the deadline is kept here.
        let endless = Wait { timeout: Duration::MAX, ..wait };
        match tokio::time::timeout(wait.timeout, endless.until::<Addon>(session, "the add-ons", check)).await
        {
            Ok(Ok(())) => {}
            Ok(Err(error)) => remark!("Stopped waiting: {}", chain(error.as_ref())),
            Err(_) => remark!("Timed out. Moorage is still working on the add-ons that are Unfinished."),
        }
        reports.into_inner()
    }

    fn print(&self, reports: &[UpgradeReport]) {
        let row = |one: &UpgradeReport| {
            [
                format!("{}/{}", one.namespace, one.name),
                one.offering.clone(),
                one.from.clone(),
                output::text(one.to.as_ref()),
                format!("{:?}", one.result),
                one.message.clone(),
            ]
        };
        self.format.show(&reports, |reports| {
            output::table(["ADD-ON", "OFFERING", "FROM", "TO", "RESULT", "MESSAGE"], reports.iter().map(row));
            for UpgradeReport { namespace, name, notes, .. } in *reports {
                notes.iter().for_each(|note| say!("{namespace}/{name}: {note}"));
            }
        });
    }
}

/// Returns the id of the whole plan, which covers the set of Addons and the plan of each.
fn plan_of(reports: &[UpgradeReport]) -> PlanId {
    PlanId::of(&reports.iter().map(|one| (&one.namespace, &one.name, &one.plan)).collect::<Vec<_>>())
}

fn require_success(reports: &[UpgradeReport]) -> Result<()> {
    let problems = [UpgradeResult::Refused, UpgradeResult::Failed, UpgradeResult::Unfinished].map(|result| {
        let number = reports.iter().filter(|one| one.result == result).count();
        (number > 0).then(|| format!("{number} {result:?}"))
    });
    let problems: Vec<_> = problems.into_iter().flatten().collect();
    if !problems.is_empty() {
        bail!("{} out of {}", problems.join(" and "), count(reports.len(), "add-on"));
    }
    Ok(())
}
