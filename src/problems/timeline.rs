//! When each standing problem opened and cleared. Each is told once, whatever restarts come between.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Problem;
use crate::{
    journal::{Journal, Log},
    notify::{Announcement, Notifier},
    support::{files::Stamped, text::some_of, time},
};

const MOST_TURNS: u64 = 10_000;
const MOST_WAITING: usize = 10;
const MOST_REASONS: usize = 8;
/// A problem that is back within this time never cleared.
const LULL: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Change {
    Opened,
    Cleared,
}

/// A problem opened, or cleared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    pub time: Timestamp,
    pub change: Change,
    pub problem: Problem,
}

impl Stamped for Turn {
    const FORMAT: u32 = 1;
}

impl Turn {
    fn announcement(&self) -> Announcement {
        let problem @ Problem { phase, reason, message, .. } = &self.problem;
        let (kind, text) = match self.change {
            Change::Opened => {
                let waiting = (!problem.waiting.is_empty())
                    .then(|| format!("Waiting for it: {}", some_of(&problem.waiting, 3)));
                let next_step = problem.next_step.as_ref().map(|step| format!("Next: {step}"));
                let lines = [
                    Some(format!("{problem}: {phase} ({reason})")),
                    Some(message.clone()),
                    waiting,
                    next_step,
                ];
                ("problem.opened", lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
            }
            Change::Cleared => ("problem.cleared", format!("{problem}: cleared ({reason})")),
        };
        Announcement {
            kind,
            namespace: problem.home.clone(),
            subject: problem.to_string(),
            text,
            data: json!(problem),
        }
    }
}

pub fn log(journal: &Journal) -> Log<Turn> {
    journal.log("timeline", MOST_TURNS)
}

#[derive(Clone, Serialize, Deserialize)]
struct Open {
    problem: Problem,
    /// Those that it has been announced with.
    reasons: Vec<String>,
    #[serde(skip)]
    missed_since: Option<Timestamp>,
}

impl Stamped for Open {
    const FORMAT: u32 = 1;
}

/// The problems that have opened and not cleared, by id.
#[derive(Default)]
struct OpenSet(BTreeMap<String, Open>);

impl OpenSet {
    /// `would_show` says whether a problem's absence means anything, as it does not before its cluster has been read.
    fn advance(
        &mut self,
        problems: &[Problem],
        would_show: impl Fn(&Problem) -> bool,
        now: Timestamp,
    ) -> Vec<Turn> {
        let mut turns = Vec::new();
        for problem in problems.iter().filter(|problem| problem.is_standing()) {
            let mut reasons = self.0.get(&problem.id()).map(|open| open.reasons.clone()).unwrap_or_default();
            if !reasons.contains(&problem.reason) && reasons.len() < MOST_REASONS {
                reasons.push(problem.reason.clone());
                let mut problem = Problem { since: problem.since.or(Some(now)), ..problem.clone() };
                problem.waiting.truncate(MOST_WAITING);
                self.0.insert(problem.id(), Open { problem: problem.clone(), reasons, missed_since: None });
                turns.push(Turn { time: now, change: Change::Opened, problem });
            }
        }
        // A failure that is being retried, or that now waits for another, has not cleared.
        let present: HashSet<_> =
            problems.iter().flat_map(|one| one.waiting.iter().chain([one])).map(Problem::id).collect();
        self.0.retain(|id, open| {
            let is_missed = !present.contains(id) && would_show(&open.problem);
            open.missed_since = open.missed_since.or(Some(now)).filter(|_| is_missed);
            let is_over = open.missed_since.is_some_and(|since| time::between(since, now) >= LULL);
            turns.extend(is_over.then(|| Turn {
                time: now,
                change: Change::Cleared,
                problem: open.problem.clone(),
            }));
            !is_over
        });
        turns
    }
}

/// Writes the timeline, and announces each turn of it.
pub struct Chronicle {
    open: OpenSet,
    stored: Log<Open>,
    timeline: Log<Turn>,
    notifier: Notifier,
}

impl Chronicle {
    pub async fn resume(journal: &Journal, notifier: Notifier) -> Self {
        let stored = journal.log::<Open>("open-problems", u64::MAX);
        let open = stored.oldest(usize::MAX).await.into_iter().map(|(_, open)| (open.problem.id(), open));
        Self { open: OpenSet(open.collect()), stored, timeline: log(journal), notifier }
    }

    /// When each open problem began, by id.
    pub fn beginnings(&self) -> BTreeMap<String, Timestamp> {
        self.open.0.iter().filter_map(|(id, open)| Some((id.clone(), open.problem.since?))).collect()
    }

    /// The open set is stored last, so a kill repeats an announcement and never loses one.
    pub async fn note(&mut self, problems: &[Problem], would_show: impl Fn(&Problem) -> bool) {
        let turns = self.open.advance(problems, would_show, time::now());
        if turns.is_empty() {
            return;
        }
        let changed: HashSet<_> = turns.iter().map(|turn| turn.problem.id()).collect();
        self.notifier.announce_all(turns.iter().map(Turn::announcement).collect()).await;
        self.timeline.add(turns).await;
        let outdated = self.stored.oldest(usize::MAX).await.into_iter();
        let outdated = outdated
            .filter(|(_, open)| changed.contains(&open.problem.id()))
            .map(|(number, _)| number)
            .collect();
        let opened: Vec<_> = changed.iter().filter_map(|id| self.open.0.get(id).cloned()).collect();
        self.stored.add(opened).await;
        self.stored.remove(outdated).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Phase::{Failed, Pending, Progressing};

    #[test]
    fn a_problem_opens_once_for_each_reason_and_clears_only_when_it_is_known_to_be_gone() {
        let mut open = OpenSet::default();
        for (second, shown, is_known, expected) in [
            (0, Some((Pending, "Waiting")), true, None),
            (1, Some((Failed, "Quota")), true, Some(Change::Opened)),
            (2, Some((Progressing, "Retrying")), true, None),
            (9, Some((Failed, "Quota")), true, None),
            (10, Some((Failed, "Denied")), true, Some(Change::Opened)),
            (11, None, true, None),
            (12, Some((Failed, "Quota")), true, None),
            (20, None, false, None),
            (30, None, true, None),
            (33, None, true, Some(Change::Cleared)),
            (40, Some((Failed, "Quota")), true, Some(Change::Opened)),
        ] {
            let shown =
                shown.map(|(phase, reason)| Problem { phase, reason: reason.into(), ..Problem::default() });
            let turns = open.advance(shown.as_slice(), |_| is_known, Timestamp::from_second(second).unwrap());
            assert_eq!(turns.first().map(|turn| turn.change), expected, "{second}");
        }
    }
}
