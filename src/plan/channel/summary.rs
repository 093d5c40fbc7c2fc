//! Describes the state of a channel's rollout, for the Offering's status. Tenants can read that status, so the
//! messages count Addons and never name them.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    members::AddonProgress,
    waves::{Wait, WaveGroup},
};
use crate::{
    api::{ChannelRollout, DEFAULT_CHANNEL, Reason, RolloutPolicy},
    plan::{outcome::Outcome, rollout::waves::approval_timeout},
    text::count,
    time,
};

/// How long after its expected end a wait counts as stuck.
const MARGIN: Duration = Duration::from_mins(10);
/// How long a rollout may go without progress, if none of its Addons has a later deadline.
const PROGRESS_TIMEOUT: Duration = Duration::from_hours(1);

/// One channel of one offering.
#[derive(Clone, Copy)]
pub struct Channel<'a> {
    pub offering: &'a str,
    pub name: &'a str,
}

impl Channel<'_> {
    /// Returns a command line to suggest in a message, such as `moorage offering halt db --channel lts`.
    pub fn command(&self, verb: &str) -> String {
        let flag =
            if self.name == DEFAULT_CHANNEL { String::new() } else { format!(" --channel {}", self.name) };
        format!("moorage offering {verb} {}{flag}", self.offering)
    }

    fn prefix(&self, rollout: &ChannelRollout) -> String {
        format!("{} to {}", self.name, rollout.version)
    }

    pub(super) fn succeeded(&self, rollout: &ChannelRollout, left_out: usize) -> Outcome {
        let at = format!("{} is at {}", self.name, rollout.version);
        Outcome::ready(match left_out {
            0 => at,
            _ => format!(
                "{at}, and its rollout ended without {}; see `{}`",
                count(left_out, "Addon"),
                self.command("status")
            ),
        })
    }

    pub(super) fn failed(&self, rollout: &ChannelRollout, failures: usize) -> Outcome {
        let message =
            format!("{}: halted, because {} failed", self.prefix(rollout), count(failures, "Addon"));
        let [status, resume] = ["status", "resume"].map(|verb| self.command(verb));
        let go_back = match rollout.is_rollback {
            true => String::new(),
            false => format!(", go back with `{}`,", self.command("rollback")),
        };
        Outcome::failed(Reason::ChannelHalted, message).with_next_step(format!(
            "See `{status}`. Then fix the failure{go_back} or go on with `{resume}`."
        ))
    }

    pub(super) fn waiting(
        &self,
        rollout: &ChannelRollout,
        policy: &RolloutPolicy,
        group: &WaveGroup<'_>,
        wait: &Wait,
    ) -> Outcome {
        let prefix = self.prefix(rollout);
        let wave = format!("{prefix}: wave {}", group.number);
        let approve = self.command("approve");
        let status = self.command("status");
        let for_a_person = |reason, message: String| {
            let timeout = approval_timeout(policy);
            until(time::later(rollout.progressed, timeout), Outcome::pending(reason, message, timeout))
        };
        match wait {
            Wait::Failures(failures) => self.failed(rollout, *failures),
            Wait::HaltedByOwner => {
                let [resume, rollback] = ["resume", "rollback"].map(|verb| self.command(verb));
                for_a_person(Reason::ChannelHalted, format!("{prefix}: halted by the appliance owner"))
                    .with_next_step(format!("Run `{resume}` or `{rollback}`."))
            }
            Wait::Approval => for_a_person(Reason::WaitingForApproval, format!("{wave} waits for approval"))
                .with_next_step(format!("Run `{approve}`.")),
            Wait::BlockedAddons => {
                let message = format!("{wave} waits, because none of its Addons can try the version now");
                for_a_person(Reason::RollingOut, message)
                    .with_next_step(format!("See `{status}`, or go on without them with `{approve} --now`."))
            }
            Wait::Window(opening) => {
                let message = format!("{wave} waits for the window at {}", opening.strftime("%a %F %R %Z"));
                let deadline = time::later(opening.timestamp(), MARGIN);
                until(deadline, Outcome::pending(Reason::WaitingForWindow, message, MARGIN))
                    .with_next_step(format!("Let it wait, or run `{approve} --now`."))
            }
            Wait::Soak(end) => {
                let soaking =
                    Outcome::progressing(Reason::Soaking, format!("{wave} soaks until {end}"), MARGIN);
                until(time::later(*end, MARGIN), soaking)
                    .with_next_step(format!("Let it soak, or run `{approve} --now`."))
            }
            Wait::Addons => {
                let ready = group.at(AddonProgress::Ready).count();
                let message = format!("{wave} has {ready} of {} ready", count(group.members.len(), "Addon"));
                let changing = group.at(AddonProgress::Changing).chain(group.at(AddonProgress::Delayed));
                let deadlines = changing.filter_map(|one| Some(time::later(one.report()?.deadline?, MARGIN)));
                let deadline = deadlines.fold(time::later(rollout.progressed, PROGRESS_TIMEOUT), Ord::max);
                until(deadline, Outcome::progressing(Reason::RollingOut, message, PROGRESS_TIMEOUT))
                    .with_next_step(format!("See `{status}`."))
            }
        }
    }
}

fn until(deadline: Timestamp, outcome: Outcome) -> Outcome {
    Outcome { deadline: Some(deadline), ..outcome }
}
