//! Tests of whole rollouts of a channel. Each test simulates the Addons' clusters and the clock, and uses the
//! real decisions of both the Offering and the Addon controller.

use std::time::Duration;

use super::{members::Audience, *};
use crate::{
    api::{Installation, InstallationSpec, Management, Reason, Tenant, WaveState},
    plan::{addon::channel_version, fixtures::from_yaml},
    time,
};

const CANARY: &str = "selector: {matchLabels: {ring: canary}}";

/// One namespace with one Addon on one cluster.
struct Customer {
    tenant: Option<Tenant>,
    addon: Addon,
    installation: Installation,
}

struct Service {
    offering: Offering,
    customers: Vec<Customer>,
    now: Timestamp,
}

impl Service {
    /// Returns one tenant for each letter, all Ready at version 1, at noon on a Saturday. `a` and `b` are
    /// canaries, and `O` is an owner namespace.
    fn new(names: &str, policy: &str) -> Self {
        let offering = from_yaml(&format!(
            "{{metadata: {{name: db, uid: u}}, spec: {{channels: {{stable: 1.0.0}}, rollout: {{{policy}}}, versions:
              [{{version: 1.0.0}}, {{version: 2.0.0}}, {{version: 3.0.0}}, {{version: 4.0.0, noRollback: why}}]}}}}"
        ));
        let now = "2026-01-03T12:00Z".parse().unwrap();
        let mut service = Self { offering, customers: Vec::new(), now };
        names.chars().for_each(|name| drop(service.install(name)));
        service.ready(names);
        service
    }

    fn install(&mut self, name: char) -> String {
        self.add(name);
        self.settle()
    }

    fn add(&mut self, name: char) {
        let ring = if "ab".contains(name) { "canary" } else { "main" };
        let tenant =
            from_yaml(&format!("{{metadata: {{name: '{name}', labels: {{ring: {ring}}}}}, spec: {{}}}}"));
        self.customers.push(Customer {
            tenant: Some(tenant).filter(|_| name != 'O'),
            addon: from_yaml(&format!(
                "{{metadata: {{name: db, namespace: '{name}', uid: '{name}'}}, spec: {{offering: db}}}}"
            )),
            installation: Installation::new("db", InstallationSpec::default()),
        });
    }

    fn customer(&mut self, name: char) -> &mut Customer {
        self.customers.iter_mut().find(|one| one.addon.namespace() == Some(name.into())).unwrap()
    }

    /// Reconciles everything until nothing changes. Returns the major version that each Addon has been given,
    /// and the Offering's phase and reason.
    fn settle(&mut self) -> String {
        for _ in 0..4 {
            self.reconcile_offering();
            self.reconcile_addons();
        }
        let before = self.offering.clone();
        assert_eq!(self.reconcile_offering(), 0, "the admissions do not settle");
        assert_eq!(self.offering, before, "the status does not settle");
        let majors: String =
            self.customers.iter().map(|one| &one.installation.spec.package.version[..1]).collect();
        let report = &self.offering.status.as_ref().unwrap().report;
        format!("{majors} {} {}", report.phase(), report.reason)
    }

    fn reconcile_offering(&mut self) -> usize {
        let followers = self.customers.iter().map(|Customer { tenant, addon, installation }| Follower {
            addon,
            installations: vec![installation],
            audience: Audience::of(tenant.is_some(), tenant.as_ref()),
        });
        let followers: Vec<_> = followers.collect();
        let version = &self.offering.spec.channels["stable"];
        let Decision { rollout, edits, .. } =
            advance(&self.offering, "stable", version, &followers, self.now);
        let edited: Vec<_> = edits.into_iter().map(|(_, edited)| edited).collect();
        self.offering.status = Some(status(&self.offering, [("stable".into(), rollout)].into(), self.now));
        for addon in &edited {
            self.customers.iter_mut().find(|one| one.addon.uid() == addon.uid()).unwrap().addon =
                addon.clone();
        }
        edited.len()
    }

    /// Resolves each Addon. One that is paused or has windows keeps its Installation.
    fn reconcile_addons(&mut self) {
        for Customer { addon, installation, .. } in &mut self.customers {
            let installed = Some(&*installation).filter(|one| !one.spec.package.version.is_empty());
            let values = addon.spec.user_values.values.parse().into();
            let resolution = resolve::resolve_now(addon, &[&self.offering], &values, installed).unwrap();
            let status = addon.status.get_or_insert_default();
            status.version = Some(resolution.package.version.clone());
            status.support = Some(resolution.support());
            status.available_version = resolution.available;
            let is_changed = resolution.package.version != installation.spec.package.version;
            if !is_changed {
                installation.spec.package.channel.clone_from(&resolution.package.channel);
            }
            let (phase, reason) = if addon.spec.delivery_spec.management == Management::Paused {
                (Phase::Paused, Reason::Paused)
            } else if is_changed && !addon.spec.delivery_spec.rollout.windows.is_empty() {
                (Phase::Pending, Reason::WaitingForWindow)
            } else if is_changed {
                installation.spec.package = resolution.package;
                (Phase::Progressing, Reason::Upgrading)
            } else if status.report.phase() == Phase::Pending {
                (Phase::Ready, Reason::Ready)
            } else {
                continue;
            };
            status.report = Outcome::new(phase, reason, "").into_report(None, None, self.now);
        }
    }

    fn report(&mut self, names: &str, phase: Phase, reason: Reason) -> String {
        let report = Outcome::new(phase, reason, "").into_report(None, None, self.now);
        for name in names.chars() {
            let Customer { addon, installation, .. } = self.customer(name);
            addon.status.get_or_insert_default().report = report.clone();
            if phase == Phase::Ready {
                installation.status.get_or_insert_default().last_good =
                    Some(installation.spec.package.version.clone());
            }
        }
        self.settle()
    }

    fn ready(&mut self, names: &str) -> String {
        self.report(names, Phase::Ready, Reason::Ready)
    }

    fn fail(&mut self, names: &str) -> String {
        self.report(names, Phase::Failed, Reason::RolledBack)
    }

    fn wait(&mut self, seconds: u64) -> String {
        self.now = time::later(self.now, Duration::from_secs(seconds));
        self.settle()
    }

    fn promote(&mut self, major: u8) -> String {
        self.ask(|offering, channel| requests::promote(offering, channel, &format!("{major}.0.0")))
    }

    fn ask<T>(&mut self, request: impl Fn(&mut Offering, &str) -> Result<T, requests::Refusal>) -> String {
        match request(&mut self.offering, "stable") {
            Ok(_) => self.settle(),
            Err(refusal) => format!("{refusal:?}"),
        }
    }

    fn approve(&mut self, now: bool) -> String {
        self.ask(|offering, channel| requests::approve(offering, channel, now))
    }

    fn is_forced(&mut self, name: char) -> bool {
        self.customer(name).addon.spec.user_values.force_version.is_some()
    }
}

#[test]
fn without_a_policy_one_addon_goes_first_and_the_rollout_widens_with_owner_namespaces_last() {
    let mut service = Service::new("Oabcdefgh", "");
    assert_eq!(service.promote(2), "121111111 Progressing RollingOut");
    assert_eq!(service.ready("a"), "121111111 Progressing RollingOut", "the first success must last");
    assert_eq!(service.wait(10), "122211111 Progressing RollingOut");
    assert_eq!(service.ready("bc"), "122222221 Progressing RollingOut");
    assert_eq!(service.ready("defg"), "122222222 Progressing RollingOut");
    assert_eq!(service.ready("h"), "222222222 Progressing RollingOut");
    assert_eq!(service.ready("O"), "222222222 Ready Ready");
}

#[test]
fn a_moved_channel_changes_nothing_until_the_offering_is_reconciled() {
    let mut service = Service::new("ab", "");
    service.offering.spec.channels.insert("stable".into(), "2.0.0".into());
    for has_status in [true, false] {
        service.offering.status.take_if(|_| !has_status);
        service.reconcile_addons();
        assert!(service.customers.iter().all(|one| one.installation.spec.package.version == "1.0.0"));
    }
    assert_eq!(service.settle(), "21 Progressing RollingOut");
    assert_eq!(service.install('c'), "211 Progressing RollingOut", "a new Addon gets the trusted version");
}

#[test]
fn waves_soak_and_wait_for_approval_and_windows() {
    let policy = format!("waves: [{{{CANARY}, soak: 1h}}, {{approval: true}}], windows: ['12:00-14:00']");
    let mut service = Service::new("abcdO", &policy);
    assert_eq!(service.promote(2), "22111 Progressing RollingOut");
    assert_eq!(service.ready("ab"), "22111 Progressing Soaking");
    assert_eq!(service.approve(false), "NotWaiting");
    service.wait(3000);
    service.report("a", Phase::Progressing, Reason::WaitingForHealth);
    service.ready("a");
    assert_eq!(service.wait(3599), "22111 Progressing Soaking", "a relapse starts the soak again");
    assert_eq!(service.wait(1), "22111 Pending WaitingForApproval");
    assert_eq!(service.wait(72 * 3600), "22111 Failed WaitingForApproval");
    service.wait(3600);
    assert_eq!(service.approve(false), "22111 Pending WaitingForWindow");
    assert_eq!(service.approve(true), "22221 Progressing RollingOut");
    assert_eq!(service.ready("cd"), "22221 Pending WaitingForWindow");
    assert_eq!(service.promote(3), "22221 Pending WaitingForWindow", "an approval is for one rollout");
}

#[test]
fn a_failure_halts_the_rest_until_it_recovers_or_the_owner_resumes() {
    let mut service = Service::new("abcd", "");
    service.promote(2);
    assert_eq!(service.fail("a"), "2111 Failed ChannelHalted");
    assert_eq!(service.approve(true), "Halted");
    assert_eq!(service.install('e'), "21111 Failed ChannelHalted");
    service.ready("ae");
    assert_eq!(service.wait(10), "22211 Progressing RollingOut");
    assert_eq!(service.fail("b"), "22211 Failed ChannelHalted");
    assert_eq!(service.ready("c"), "22211 Failed ChannelHalted");
    assert_eq!(service.ask(requests::resume), "22222 Progressing RollingOut");
    assert_eq!(service.fail("d"), "22222 Failed ChannelHalted");
}

#[test]
fn a_tenant_that_escapes_a_bad_version_does_not_pass_it_on() {
    for others in ["", "b"] {
        let mut service = Service::new(&format!("a{others}"), "");
        service.promote(2);
        service.fail("a");
        service.customer('a').addon.spec.version = Some("1.0.0".into());
        service.settle();
        assert_eq!(service.ready("a"), format!("{} Failed ChannelHalted", "1".repeat(1 + others.len())));
    }
}

#[test]
fn max_failures_and_max_parallel_count_addons() {
    let mut service = Service::new("abcde", "waves: [{}], maxFailures: 1, maxParallel: 2");
    assert_eq!(service.promote(2), "22111 Progressing RollingOut");
    assert_eq!(service.fail("a"), "22211 Progressing RollingOut");
    assert_eq!(service.fail("b"), "22211 Failed ChannelHalted");

    let mut service = Service::new("ac", &format!("waves: [{{{CANARY}}}], maxFailures: 5"));
    service.promote(2);
    assert_eq!(service.fail("a"), "21 Failed ChannelHalted", "every canary has failed");
}

#[test]
fn an_addon_that_was_already_failing_goes_last_and_halts_nothing() {
    let mut service = Service::new("abO", "");
    service.fail("a");
    assert_eq!(service.promote(2), "121 Progressing RollingOut");
    service.ready("b");
    service.wait(10);
    assert_eq!(service.fail("a"), "222 Progressing RollingOut");
    assert_eq!(service.ready("O"), "222 Ready Ready");
}

#[test]
fn an_addon_that_cannot_change_delays_no_other_unless_nothing_has_tried_the_version() {
    let mut service = Service::new("abc", &format!("waves: [{{{CANARY}}}]"));
    service.customer('a').addon.spec.delivery_spec.management = Management::Paused;
    service.promote(2);
    service.ready("b");
    assert_eq!(service.wait(10), "122 Progressing RollingOut");
    assert_eq!(service.ready("c"), "122 Ready Ready");

    service.report("b", Phase::Failed, Reason::ClusterUnreachable);
    assert_eq!(service.promote(3), "122 Pending RollingOut");
    assert_eq!(service.approve(true), "133 Progressing RollingOut");
}

#[test]
fn a_halt_stops_an_addon_that_waits_for_its_own_window() {
    let mut service = Service::new("ab", "waves: [{}]");
    service.customer('a').addon.spec.delivery_spec.rollout.windows = vec!["Sun 02:00-04:00".into()];
    service.promote(2);
    assert_eq!(service.ready("b"), "12 Progressing RollingOut");
    assert_eq!(service.ask(requests::halt), "12 Pending ChannelHalted");
    service.customer('a').addon.spec.delivery_spec.rollout.windows.clear();
    assert_eq!(service.settle(), "12 Pending ChannelHalted");
    assert_eq!(service.ask(requests::resume), "22 Progressing RollingOut");
    assert_eq!(service.ask(requests::resume), "NotHalted");
}

#[test]
fn a_halt_stops_an_addon_between_its_own_clusters_but_lets_it_repair_one() {
    let mut service = Service::new("ab", "");
    let behind = service.customer('a').installation.clone();
    service.promote(2);
    let is_stopped = |service: &Service| {
        let Customer { addon, installation, .. } = &service.customers[0];
        channel_version::halt(addon, &service.offering, "2.0.0", &[installation, &behind]).is_some()
    };
    assert!(!is_stopped(&service));
    service.ask(requests::halt);
    assert!(is_stopped(&service));
    service.customer('a').installation.spec.package.no_rollback = Some("why".into());
    assert_eq!(service.ask(requests::roll_back), "21 Ready Ready");
    assert!(is_stopped(&service), "a version that was taken back spreads no further");
    service.customer('a').installation.status.as_mut().unwrap().report.phase = Some(Phase::Failed);
    assert!(!is_stopped(&service));
}

#[test]
fn a_customized_addon_is_offered_a_version_only_when_its_wave_has_succeeded() {
    let mut service = Service::new("ab", "");
    service.customer('a').addon.spec.user_values.values = from_yaml("{custom: 1}");
    let offered =
        |service: &mut Service| service.customer('a').addon.status.clone().unwrap().available_version;
    service.settle();
    assert_eq!(service.promote(2), "12 Progressing RollingOut");
    assert_eq!(offered(&mut service), None);
    assert_eq!(service.ready("b"), "12 Ready Ready");
    assert_eq!(offered(&mut service).as_deref(), Some("2.0.0"));
}

#[test]
fn moving_a_channel_back_calls_off_failed_upgrades_and_only_a_rollback_downgrades() {
    let mut service = Service::new("abc", &format!("waves: [{{{CANARY}, approval: true}}]"));
    assert_eq!(service.ask(requests::roll_back), "NoEarlierVersion(\"1.0.0\")");
    service.promote(2);
    service.approve(false);
    service.ready("a");
    service.fail("b");
    assert_eq!(service.promote(1), "211 Progressing RollingOut");
    assert_eq!(service.ready("b"), "211 Ready Ready");
    assert!(!service.is_forced('a') && !service.is_forced('b'));
    assert_eq!(service.ask(requests::roll_back), "111 Progressing RollingOut");
    assert!(service.is_forced('a') && !service.is_forced('b'));
    assert_eq!(service.ready("a"), "111 Ready Ready");
    assert_eq!(service.promote(2), "111 Pending WaitingForApproval", "a second try is no rollback");
}

#[test]
fn a_rollback_widens_and_never_leaves_a_version_that_forbids_it() {
    for (major, expected) in [(2, "12 Progressing RollingOut"), (4, "44 Ready Ready")] {
        let mut service = Service::new("ab", "waves: [{}]");
        service.promote(major);
        assert_eq!(service.ready("ab"), format!("{major}{major} Ready Ready"));
        assert_eq!(service.ask(requests::roll_back), expected);
    }
}

#[test]
fn a_rollback_downgrades_an_addon_that_has_never_been_ready() {
    let mut service = Service::new("a", "");
    service.promote(2);
    service.customer('a').installation.status = Some(from_yaml("{version: 2.0.0}"));
    service.fail("a");
    assert_eq!(service.ask(requests::roll_back), "1 Progressing RollingOut");
    assert!(service.is_forced('a'));
}

#[test]
fn a_fix_replaces_a_halted_version_and_new_addons_skip_both() {
    let mut service = Service::new("ac", &format!("waves: [{{{CANARY}}}]"));
    service.promote(2);
    service.fail("a");
    assert_eq!(service.promote(3), "31 Progressing RollingOut");
    assert_eq!(service.install('d'), "311 Progressing RollingOut");
    assert_eq!(service.fail("a"), "311 Failed ChannelHalted", "no Addon has succeeded");
}

#[test]
fn a_new_stable_channel_is_staged_too() {
    let mut service = Service::new("", "");
    service.offering.status = None;
    let versions = service.offering.spec.versions.split_off(1);
    service.offering.spec.channels.clear();
    "abc".chars().for_each(|name| service.add(name));
    service.reconcile_addons();
    service.offering.spec.versions.extend(versions);
    assert_eq!(service.promote(2), "211 Progressing RollingOut");
    assert_eq!(service.ask(requests::roll_back), "111 Progressing RollingOut");
}

#[test]
fn an_offering_without_a_status_begins_no_rollout_for_a_few_paused_addons() {
    let mut service = Service::new("abcde", "waves: [{}]");
    for name in ['a', 'b'] {
        service.customer(name).addon.spec.delivery_spec.management = Management::Paused;
    }
    service.promote(2);
    service.ready("cde");
    service.offering.status = None;
    assert_eq!(service.settle(), "11222 Ready Ready");
}

#[test]
fn an_offering_without_a_status_stages_the_version_for_a_minority_that_is_behind() {
    let mut service = Service::new("abcde", "maxParallel: 3, waves: [{}]");
    service.promote(2);
    service.offering.status = None;
    service.offering.spec.rollout = RolloutPolicy::default();
    assert_eq!(service.ready("abc"), "22221 Progressing RollingOut");
    assert_eq!(service.install('f'), "222212 Progressing RollingOut", "a new Addon gets what most run");
    assert_eq!(service.ask(requests::roll_back), r#"NoEarlierVersion("2.0.0")"#);

    let behind = service.customer('e').installation.clone();
    service.ask(requests::halt);
    let Customer { addon, installation, .. } = &service.customers[3];
    assert!(channel_version::halt(addon, &service.offering, "2.0.0", &[installation, &behind]).is_some());
}

#[test]
fn an_offering_without_a_status_does_not_trust_a_version_that_only_half_have() {
    let mut service = Service::new("ab", "");
    service.promote(2);
    service.fail("a");
    service.offering.status = None;
    service.install('c');
    assert_eq!(service.customer('c').installation.spec.package.version, "1.0.0");
}

#[test]
fn an_addon_that_joins_after_its_pinned_version_was_rolled_back_leaves_that_version() {
    let mut service = Service::new("ab", "waves: [{approval: true}]");
    service.promote(3);
    service.customer('b').addon.spec.version = Some("2.0.0".into());
    service.settle();
    assert_eq!(service.fail("b"), "12 Pending WaitingForApproval");
    service.customer('b').addon.spec.version = None;
    let Customer { addon, installation, .. } = &service.customers[1];
    let mut irreversible = installation.clone();
    irreversible.spec.package.no_rollback = Some("why".into());
    assert_eq!(channel_version::hold(addon, &service.offering, &[&irreversible]).unwrap().version, "2.0.0");
    assert_eq!(service.settle(), "11 Pending WaitingForApproval");
}

#[test]
fn an_addon_that_joins_from_a_version_between_the_old_and_the_new_waits_for_its_turn() {
    let mut service = Service::new("ac", &format!("waves: [{{{CANARY}}}, {{approval: true}}]"));
    service.customer('c').addon.spec.version = Some("2.0.0".into());
    service.settle();
    service.ready("c");
    service.promote(3);
    service.customer('c').addon.spec.version = None;
    service.settle();
    assert_eq!(service.ready("a"), "32 Pending WaitingForApproval");
    assert_eq!(service.approve(false), "33 Progressing RollingOut");
    assert_eq!(service.fail("c"), "33 Failed ChannelHalted");
}

#[test]
fn an_approval_is_refused_until_the_request_before_it_has_been_seen() {
    let mut service = Service::new("ab", "waves: [{approval: true}]");
    service.promote(2);
    requests::halt(&mut service.offering, "stable").unwrap();
    assert_eq!(service.approve(false), "Unseen");
    service.settle();
    assert_eq!(service.approve(false), "Halted");
}

#[test]
fn correcting_an_unsupported_version_clears_the_halt() {
    let mut service = Service::new("ab", "");
    // The windows keep the version off the cluster, as the refusal does.
    for name in ['a', 'b'] {
        service.customer(name).addon.spec.delivery_spec.rollout.windows = vec!["Sun 02:00-04:00".into()];
    }
    service.promote(2);
    assert_eq!(service.report("a", Phase::Failed, Reason::UnsupportedKubernetes), "11 Failed ChannelHalted");
    service.customer('a').addon.spec.delivery_spec.rollout.windows.clear();
    assert_eq!(service.settle(), "21 Failed ChannelHalted");
    assert_eq!(service.ready("a"), "21 Progressing RollingOut");
}

#[test]
fn addons_that_accept_a_version_in_advance_still_wait_for_their_turn() {
    let mut service = Service::new("abc", "");
    for Customer { addon, .. } in &mut service.customers {
        addon.spec.user_values.values = from_yaml("{custom: 1}");
        addon.spec.accepted_version = Some("2.0.0".into());
    }
    service.settle();
    assert_eq!(service.promote(2), "211 Progressing RollingOut");
    assert_eq!(service.fail("a"), "211 Failed ChannelHalted");
}

#[test]
fn a_halt_is_reported_for_the_wave_that_failed_and_counts_later_failures() {
    let mut service = Service::new("acde", &format!("waves: [{{{CANARY}}}, {{}}]"));
    service.promote(2);
    service.ready("a");
    service.fail("c");
    service.fail("d");
    let rollout = service.offering.rollout("stable").unwrap();
    let states: Vec<_> = rollout.waves.iter().map(|wave| wave.state).collect();
    assert_eq!((states, rollout.failures.len()), (vec![WaveState::Passed, WaveState::Failed], 2));
    assert_eq!(service.ask(requests::resume), "2222 Progressing RollingOut");
}

#[test]
fn a_version_that_works_nowhere_halts_whatever_the_failure_is() {
    for reason in [Reason::RolledBack, Reason::UnsupportedKubernetes] {
        let mut service = Service::new("abc", "maxFailures: 5");
        service.promote(2);
        assert_eq!(service.report("a", Phase::Failed, reason), "211 Failed ChannelHalted");
    }
}

#[test]
fn a_customized_canary_proves_nothing() {
    let mut service = Service::new("acd", &format!("waves: [{{{CANARY}}}, {{}}]"));
    service.customer('a').addon.spec.user_values.values = from_yaml("{custom: 1}");
    service.settle();
    assert_eq!(service.promote(2), "111 Pending RollingOut");
    assert_eq!(service.approve(true), "122 Progressing RollingOut");
}

#[test]
fn a_rollback_reaches_a_customized_addon_that_accepted_the_version() {
    let mut service = Service::new("a", "");
    service.customer('a').addon.spec.user_values.values = from_yaml("{custom: 1}");
    service.settle();
    service.promote(2);
    service.customer('a').addon.spec.accepted_version = Some("2.0.0".into());
    service.settle();
    assert_eq!(service.ready("a"), "2 Ready Ready");
    assert_eq!(service.ask(requests::roll_back), "1 Progressing RollingOut");
}

#[test]
fn the_owner_can_go_on_without_a_tenants_own_soak() {
    let mut service = Service::new("abc", &format!("waves: [{{{CANARY}}}, {{}}]"));
    service.promote(2);
    service.ready("a");
    assert_eq!(service.report("b", Phase::Progressing, Reason::Soaking), "221 Progressing RollingOut");
    assert_eq!(service.approve(true), "222 Progressing RollingOut");
}

#[test]
fn a_mistake_in_the_offering_admits_nobody() {
    let mut service = Service::new("a", "windows: [someday]");
    assert_eq!(service.promote(2), "1 Failed InvalidRollout");
    service.offering.spec.channels.insert("stable".into(), "9.0.0".into());
    assert_eq!(service.settle(), "1 Failed NotInCatalog");
}

#[test]
fn whatever_happens_a_version_that_always_fails_reaches_one_addon() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut service = Service::new("abcdO", "");
        service.promote(2);
        for _ in 0..20 {
            let name = random.choice("abcdO".chars().collect::<Vec<_>>()).unwrap();
            let has_it = service.customer(name).installation.spec.package.version == "2.0.0";
            let seen = match random.u8(..4) {
                0 => service.wait(random.u64(..100_000)),
                1 => service.approve(random.bool()),
                _ if has_it => service.fail(&name.to_string()),
                _ => service.ready(&name.to_string()),
            };
            assert!(seen.matches('2').count() <= 1, "seed {seed}: {seen}");
        }
    }
}
