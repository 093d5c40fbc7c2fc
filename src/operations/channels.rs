//! The appliance owner's operations on an Offering: moving a channel, steering its rollout, and deprecating a
//! version. They edit the Offering as `plan::channel::requests` decides, and the Offering controller does the
//! rest.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, NotFound, OperationContext};
use crate::{
    api::{Addon, DEFAULT_CHANNEL, Deprecation, Installation, InstallationOwner, Offering, Reported, Tenant},
    plan::{
        addon::resolve,
        channel::{
            Channel,
            members::{Audience, Follower},
            requests::{self, Refusal},
            view::ChannelView,
        },
    },
    text::count,
    time::{self, Backoff},
};

/// How a request waits for the Offering's status to catch up. The tries take about ten seconds in all.
const STATUS_POLL: Backoff = Backoff { initial: Duration::from_millis(100), max: Duration::from_secs(2) };
const STATUS_TRIES: u32 = 9;

/// Names one channel of an offering.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnChannel {
    /// The channel's name. Defaults to `stable`.
    pub channel: Option<String>,
}

/// A request to point a channel at a version.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Promotion {
    /// The channel's name. Defaults to `stable`.
    pub channel: Option<String>,
    pub version: String,
}

/// A request to let the next wave of a channel's rollout begin.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChannelApproval {
    /// The channel's name. Defaults to `stable`.
    pub channel: Option<String>,
    /// Whether to also end a soak, or a wait for a window or for tenants.
    #[serde(default)]
    pub now: bool,
}

/// A request to mark a version as deprecated, or to remove that mark.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeprecationChange {
    pub version: String,
    /// The notice for the version's users. If it is null, the version is no longer deprecated.
    pub deprecated: Option<Deprecation>,
}

/// The Addons of one offering in all namespaces, with the objects around them.
struct Followers {
    addons: Vec<Addon>,
    /// The Installations, by the UID of their owner.
    installations: HashMap<String, Vec<Installation>>,
    tenants: HashMap<String, Tenant>,
}

impl Followers {
    async fn read(context: &OperationContext<'_>, offering: &str) -> Result<Self> {
        let api = context.api();
        let mut addons: Vec<Addon> = api.fetch_all(None, "").await?;
        addons.retain(|addon| addon.spec.offering == offering);
        let mut installations = HashMap::<_, Vec<_>>::new();
        for one in api.fetch_all::<Installation>(None, Addon::KIND.label()).await? {
            if one.spec.package.offering == offering {
                installations.entry(one.spec.owner.uid.clone()).or_default().push(one);
            }
        }
        let tenants = api.fetch_all::<Tenant>(None, "").await?;
        let tenants = tenants.into_iter().map(|tenant| (tenant.name_any(), tenant)).collect();
        Ok(Self { addons, installations, tenants })
    }

    fn view(
        &self,
        context: &OperationContext<'_>,
        offering: &Offering,
        channel: &str,
    ) -> Result<ChannelView> {
        let follower = |addon| {
            let namespace = ResourceExt::namespace(addon).unwrap_or_default();
            let is_restricted = context.delivery.clusters.is_restricted(&namespace);
            Follower {
                addon,
                installations: self.installations.get(addon.original_uid()).into_iter().flatten().collect(),
                audience: Audience::of(is_restricted, self.tenants.get(&namespace)),
            }
        };
        let followers: Vec<_> = self.addons.iter().map(follower).collect();
        let version = resolve::find_channel(&offering.spec, channel)?;
        Ok(ChannelView::of(offering, channel, version, &followers, time::now()))
    }
}

fn or_default(channel: Option<&String>) -> &str {
    channel.map_or(DEFAULT_CHANNEL, String::as_str)
}

impl OperationContext<'_> {
    async fn offering(&self, name: &str) -> Result<Offering> {
        if let Some(offering) = self.api().fetch(None, name).await? {
            return Ok(offering);
        }
        let catalog = self.catalog().await?;
        let found = resolve::find(&catalog.iter().collect::<Vec<_>>(), name).cloned();
        Ok(found.map_err(|error| NotFound(error.to_string()))?)
    }

    /// Returns the latest rollout of each of the offering's channels.
    pub async fn channel_rollouts(&self, name: &str) -> Result<Vec<ChannelView>> {
        let offering = self.offering(name).await?;
        let followers = Followers::read(self, name).await?;
        offering.spec.channels.keys().map(|channel| followers.view(self, &offering, channel)).collect()
    }

    pub async fn promote(&self, name: &str, promotion: Promotion) -> Result<ChannelView> {
        let channel = or_default(promotion.channel.as_ref());
        self.move_channel(name, channel, |offering| requests::promote(offering, channel, &promotion.version))
            .await
    }

    pub async fn roll_back_channel(&self, name: &str, request: OnChannel) -> Result<ChannelView> {
        let channel = or_default(request.channel.as_ref());
        self.wait_until_possible(name, channel, |offering| requests::roll_back(offering, channel)).await?;
        let stored = self.offering(name).await?;
        let mut moved = stored.clone();
        let version = requests::roll_back(&mut moved, channel)?;
        self.require_editable(&stored, &moved).await.map_err(|refusal| {
            anyhow!("{refusal:#} Once the channel is back at {version}, run this command again to downgrade its Addons.")
        })?;
        self.move_channel(name, channel, |offering| requests::roll_back(offering, channel).map(drop)).await
    }

    /// Applies an edit that begins a rollout, and returns that rollout. The plan includes which Addons are in
    /// which wave.
    async fn move_channel(
        &self,
        name: &str,
        channel: &str,
        edit: impl Fn(&mut Offering) -> Result<(), Refusal>,
    ) -> Result<ChannelView> {
        let followers = Followers::read(self, name).await?;
        let edited = parking_lot::Mutex::new(None);
        self.edit_from(
            name,
            async || self.offering(name).await,
            async |offering: &mut Offering| {
                edit(offering)?;
                let view = followers.view(self, offering, channel)?;
                let members = view.waves.iter().flat_map(|wave| {
                    wave.addons.iter().map(|addon| (wave.number, addon.namespace.clone(), addon.name.clone()))
                });
                let members: BTreeSet<_> = members.collect();
                *edited.lock() = Some(view);
                Ok(members)
            },
        )
        .await?;
        edited.into_inner().context("the edit was not tried")
    }

    /// Waits until the stored status allows the request, unless the status that the controller is about to store
    /// refuses it too. `offering status` shows that status in advance, and a script may act on what it shows.
    async fn wait_until_possible<T>(
        &self,
        name: &str,
        channel: &str,
        request: impl Fn(&mut Offering) -> Result<T, Refusal>,
    ) -> Result<()> {
        for tries in 1..=STATUS_TRIES {
            let mut offering = self.offering(name).await?;
            if request(&mut offering.clone()).is_ok() {
                return Ok(());
            }
            let current = Followers::read(self, name).await?.view(self, &offering, channel)?.rollout;
            offering.status.get_or_insert_default().channels.insert(channel.into(), current);
            request(&mut offering)?;
            tokio::time::sleep(STATUS_POLL.after(tries)).await;
        }
        Err(Refusal::Unseen.into())
    }

    /// Applies a request for a channel's rollout. `request` returns the note for the user.
    async fn steer(
        &self,
        name: &str,
        channel: &str,
        request: impl Fn(&mut Offering) -> Result<String, Refusal>,
    ) -> Result<Done> {
        self.wait_until_possible(name, channel, &request).await?;
        self.edit_offering(name, request).await
    }

    async fn edit_offering(
        &self,
        name: &str,
        edit: impl Fn(&mut Offering) -> Result<String, Refusal>,
    ) -> Result<Done> {
        let edit = async |offering: &mut Offering| Ok(edit(offering)?);
        Ok(Done::with_note(self.edit_from(name, async || self.offering(name).await, edit).await?))
    }

    pub async fn approve_channel(&self, name: &str, approval: ChannelApproval) -> Result<Done> {
        let channel = or_default(approval.channel.as_ref());
        let verb = if self.is_dry_run { "Would approve" } else { "Approved" };
        self.steer(name, channel, |offering| {
            let wave = requests::approve(offering, channel, approval.now)?;
            Ok(format!("{verb} wave {wave} of {}.", describe(offering, channel)))
        })
        .await
    }

    pub async fn halt_channel(&self, name: &str, request: OnChannel) -> Result<Done> {
        let channel = or_default(request.channel.as_ref());
        let verb = if self.is_dry_run { "Would halt" } else { "Halted" };
        let [resume, rollback] =
            ["resume", "rollback"].map(|verb| Channel { offering: name, name: channel }.command(verb));
        self.steer(name, channel, |offering| {
            requests::halt(offering, channel)?;
            Ok(format!(
                "{verb} {}. Changes that have begun on a cluster finish there.\nNext, run `{resume}` or `{rollback}`.",
                describe(offering, channel)
            ))
        })
        .await
    }

    pub async fn resume_channel(&self, name: &str, request: OnChannel) -> Result<Done> {
        let channel = or_default(request.channel.as_ref());
        let verb = if self.is_dry_run { "Would resume" } else { "Resumed" };
        self.steer(name, channel, |offering| {
            let despite = match requests::resume(offering, channel)? {
                0 => String::new(),
                failures => format!(", ignoring {}", count(failures, "failure")),
            };
            Ok(format!("{verb} {}{despite}.", describe(offering, channel)))
        })
        .await
    }

    pub async fn deprecate(&self, name: &str, change: DeprecationChange) -> Result<Done> {
        let DeprecationChange { version, deprecated } = &change;
        let runs_version = |addon: &&Addon| {
            let running = addon.status.iter().flat_map(|status| status.fleet_status.running.split(','));
            addon.spec.offering == name
                && !addon.is_leaving()
                && running.into_iter().any(|one| one == version)
        };
        let users = self.api().fetch_all::<Addon>(None, "").await?.iter().filter(runs_version).count();
        self.edit_offering(name, |offering| {
            resolve::find_version(&offering.spec, version)?;
            let listed = offering.spec.versions.iter_mut().filter(|one| one.version == *version);
            listed.for_each(|one| one.deprecated.clone_from(deprecated));
            Ok(match (deprecated, self.is_dry_run) {
                (Some(notice), is_dry_run) => format!(
                    "{} this notice in the catalog and on the {} at that version:\n{}",
                    if is_dry_run { "Would show" } else { "Showing" },
                    count(users, "Addon"),
                    notice.notice(version)
                ),
                (None, true) => format!("Would remove the deprecation of {name} {version}."),
                (None, false) => format!("Removed the deprecation of {name} {version}."),
            })
        })
        .await
    }
}

fn describe(offering: &Offering, channel: &str) -> String {
    let version = offering.spec.channels.get(channel).map_or("", String::as_str);
    format!("the rollout of {} {version} to the channel {channel}", offering.name_any())
}
