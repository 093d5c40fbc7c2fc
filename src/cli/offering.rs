//! `moorage offering`: the appliance owner's commands for releasing a version to a channel's Addons in stages.
//! They call `operations::channels` through the daemon's HTTP API.

use std::cell::OnceCell;

use anyhow::{Context, Result, bail};
use jiff::civil::Date;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Serialize;

use super::{
    output::{self, Format},
    review::PlanFlags,
    session::Session,
    wait::{Wait, WaitState},
};
use crate::{
    api::{DEFAULT_CHANNEL, Deprecation, Offering, RolloutState},
    config::Name,
    operations::{
        Done,
        channels::{ChannelApproval, DeprecationChange, OnChannel, Promotion},
    },
    plan::{
        addon::resolve,
        channel::{
            Channel, WaveKind,
            members::AddonProgress,
            requests,
            view::{ChannelView, WaveView},
        },
    },
    text::count,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Point a channel at a version, and roll it out to the channel's Addons in stages
    Promote {
        #[command(flatten)]
        target: Target,
        /// One of the offering's versions
        version: String,
        #[command(flatten)]
        flags: MoveFlags,
    },
    /// Show the rollout of each channel, with the state of every Addon that it affects
    Status {
        /// The offering's name
        name: Name,
        /// Show only this channel. --wait waits for this channel [default: all, and stable with --wait]
        #[arg(long)]
        channel: Option<String>,
        #[command(flatten)]
        wait: Wait,
        #[command(flatten)]
        format: Format,
    },
    /// Let the next wave of a rollout begin
    Approve {
        #[command(flatten)]
        target: Target,
        /// Also end a soak, or a wait for a window or for tenants
        #[arg(long)]
        now: bool,
        #[command(flatten)]
        review: PlanFlags,
        #[command(flatten)]
        wait: Wait,
    },
    /// Stop a rollout, so that no further Addon or cluster gets the version
    Halt {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        review: PlanFlags,
    },
    /// Continue a halted rollout, and ignore the failures so far
    Resume {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        review: PlanFlags,
        #[command(flatten)]
        wait: Wait,
    },
    /// Point a channel at its previous version again, and downgrade the Addons that have left that version
    Rollback {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        flags: MoveFlags,
    },
    /// Tell a version's users that its support ends
    Deprecate {
        /// The offering's name
        name: Name,
        /// One of the offering's versions
        version: String,
        /// The last day on which the version is supported, such as 2027-06-30
        #[arg(long, required_unless_present = "undo")]
        date: Option<Date>,
        /// What the version's users should do or know
        #[arg(long, value_name = "TEXT")]
        message: Option<String>,
        /// Remove the deprecation
        #[arg(long, conflicts_with_all = ["date", "message"])]
        undo: bool,
        #[command(flatten)]
        review: PlanFlags,
    },
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// The offering's name
    name: Name,
    /// The channel's name
    #[arg(long, default_value = DEFAULT_CHANNEL)]
    channel: String,
}

#[derive(clap::Args)]
pub(super) struct MoveFlags {
    #[command(flatten)]
    review: PlanFlags,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Promote { target, version, flags } => {
                let promotion = Promotion { channel: Some(target.channel.clone()), version };
                target.move_channel(session, "promote", &promotion, flags).await
            }
            Self::Rollback { target, flags } => {
                target.move_channel(session, "rollback", &target.request(), flags).await
            }
            Self::Status { name, channel, wait, format } => {
                status(session, name, channel, wait, format).await
            }
            Self::Approve { target, now, review, wait } => {
                let approval = ChannelApproval { channel: Some(target.channel.clone()), now };
                run_action(session, &target.name, "approve", &approval, &review).await?;
                target.watch(session, wait, &review).await
            }
            Self::Halt { target, review } => {
                run_action(session, &target.name, "halt", &target.request(), &review).await
            }
            Self::Resume { target, review, wait } => {
                run_action(session, &target.name, "resume", &target.request(), &review).await?;
                target.watch(session, wait, &review).await
            }
            Self::Deprecate { name, version, date, message, review, .. } => {
                let deprecated = date.map(|date| Deprecation { date, message: message.unwrap_or_default() });
                run_action(session, &name, "deprecate", &DeprecationChange { version, deprecated }, &review)
                    .await
            }
        }
    }
}

async fn run_action(
    session: &Session,
    name: &str,
    action: &str,
    request: &impl Serialize,
    review: &PlanFlags,
) -> Result<()> {
    let route = format!("catalog/{name}/{action}?{}", review.query());
    let (done, plan) = session.daemon.post_for_plan::<Done>(&route, request).await?;
    done.notes.iter().for_each(|note| say!("{note}"));
    review.print_id_if_dry_run(plan);
    Ok(())
}

async fn status(
    session: &Session,
    name: Name,
    channel: Option<String>,
    wait: Wait,
    format: Format,
) -> Result<()> {
    let target = Target { name, channel: channel.clone().unwrap_or(DEFAULT_CHANNEL.into()) };
    if channel.is_some() || wait.wait {
        resolve::find_channel(&target.offering(session).await?.spec, &target.channel)?;
    }
    // The table is most useful if the wait has failed, so that error comes after it.
    let waited = if wait.wait { target.until_succeeded(session, wait).await } else { Ok(()) };
    let mut views: Vec<ChannelView> =
        session.daemon.all(&format!("catalog/{}/rollouts", target.name)).await?;
    views.retain(|view| channel.as_ref().is_none_or(|channel| view.channel == *channel));
    format.show(&views, |views| {
        if views.is_empty() {
            say!("{} has no channels. Create one with `moorage offering promote`.", target.name);
        }
        for (index, view) in views.iter().enumerate() {
            if index > 0 {
                say!("");
            }
            print_status(view);
        }
    });
    waited
}

impl Target {
    fn request(&self) -> OnChannel {
        OnChannel { channel: Some(self.channel.clone()) }
    }

    async fn offering(&self, session: &Session) -> Result<Offering> {
        session.daemon.get(&format!("catalog/{}", self.name)).await
    }

    async fn move_channel(
        &self,
        session: &Session,
        action: &str,
        request: &impl Serialize,
        MoveFlags { review, wait, format }: MoveFlags,
    ) -> Result<()> {
        let before = self.offering(session).await?;
        let route = format!("catalog/{}/{action}?{}", self.name, review.query());
        let (view, plan) = session.daemon.post_for_plan::<ChannelView>(&route, request).await?;
        format.show(&view, |view| {
            let Self { name, channel } = self;
            let version = &view.rollout.version;
            let verb = if review.dry_run { "Would move" } else { "Moving" };
            match before.spec.channels.get(channel) {
                Some(old) if old == version => {
                    say!("The channel {channel} of {name} is already at {version}.")
                }
                Some(old) => say!("{verb} the channel {channel} of {name} from {old} to {version}."),
                None => say!("{verb} the new channel {channel} of {name} to {version}."),
            }
            print_waves(view);
            if !review.dry_run && !wait.wait && view.rollout.state != RolloutState::Succeeded {
                remark!(
                    "Watch it with `{} --wait`.",
                    Channel { offering: name, name: channel }.command("status")
                );
            }
        });
        review.print_id_if_dry_run(plan);
        self.watch(session, wait, &review).await
    }

    async fn watch(&self, session: &Session, wait: Wait, review: &PlanFlags) -> Result<()> {
        if wait.wait && !review.dry_run {
            self.until_succeeded(session, wait).await?;
            let offering = self.offering(session).await?;
            offering
                .rollout(&self.channel)
                .iter()
                .for_each(|one| remark!("  {}: {}", self.name, one.report.message));
        }
        Ok(())
    }

    async fn until_succeeded(&self, session: &Session, wait: Wait) -> Result<()> {
        let awaited = OnceCell::new();
        let check = async || {
            let offering = session.api().fetch::<Offering>(None, &self.name).await?;
            let offering =
                offering.with_context(|| format!("the offering {} has been deleted", self.name))?;
            let version = resolve::find_channel(&offering.spec, &self.channel)?;
            let awaited = awaited.get_or_init(|| version.to_owned());
            if awaited != version {
                bail!(
                    "the channel {} has been moved to {version}, which ends the rollout of {awaited}",
                    self.channel
                );
            }
            Ok(match requests::observed(&offering, &self.channel) {
                Some(rollout) if rollout.state == RolloutState::Succeeded => WaitState::Done,
                rollout => WaitState::Pending(rollout.map(|rollout| rollout.report.clone())),
            })
        };
        wait.until::<Offering>(session, &self.name, check).await
    }
}

fn print_status(view: &ChannelView) {
    let rollout = &view.rollout;
    let from = rollout.from.as_ref().map(|from| format!(" from {from}")).unwrap_or_default();
    let noun = if rollout.is_rollback { "rollback" } else { "rollout" };
    output::fields([
        ("Channel", view.channel.clone()),
        ("Version", rollout.version.clone()),
        ("State", format!("{}, {noun} {}{from}", rollout.state, rollout.number)),
        ("Message", rollout.report.message.clone()),
        ("Next step", output::text(rollout.report.distinct_next_step())),
    ]);
    if !view.waves.is_empty() {
        print_waves(view);
    }
}

fn print_waves(view: &ChannelView) {
    if view.waves.is_empty() {
        say!("No Addon changes.");
    }
    for wave in &view.waves {
        say!("\nWave {} ({}): {}", wave.number, describe(wave), wave.state);
        let rows = wave.addons.iter().map(|addon| {
            let needs_message = !matches!(addon.progress, AddonProgress::Queued | AddonProgress::Ready);
            [
                addon.namespace.clone(),
                addon.name.clone(),
                addon.running.clone(),
                addon.progress.to_string(),
                if needs_message {
                    explain(addon.progress).unwrap_or(&addon.message).into()
                } else {
                    String::new()
                },
            ]
        });
        output::table(["NAMESPACE", "ADDON", "RUNNING", "PROGRESS", "MESSAGE"], rows);
    }
    if view.pinned > 0 {
        say!("\nPinned to a version, and so not affected: {}.", count(view.pinned, "Addon"));
    }
}

/// Returns the explanation of a state that the Addon's own message does not give.
fn explain(progress: AddonProgress) -> Option<&'static str> {
    match progress {
        AddonProgress::AwaitingAcceptance => Some("it is Customized, so its tenant must accept the version"),
        AddonProgress::Staying => Some("it runs a later version, and is not downgraded"),
        _ => None,
    }
}

fn describe(view: &WaveView) -> String {
    let wave = &view.wave;
    let members = match view.kind {
        WaveKind::Declared if wave.selector != LabelSelector::default() => {
            Selector::try_from(wave.selector.clone()).map(|selector| selector.to_string()).unwrap_or_default()
        }
        WaveKind::Declared => "remaining tenants".into(),
        WaveKind::RemainingTenants => "remaining tenants, widening".into(),
        WaveKind::OwnerNamespaces => "owner namespaces, widening".into(),
    };
    let approval = wave.approval.then(|| "needs approval".to_owned());
    let soak = wave.soak.as_ref().map(|soak| format!("soaks for {}", crate::time::roughly(soak.duration())));
    [Some(members), approval, soak].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
