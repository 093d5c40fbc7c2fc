//! What the daemon tells systemd. Without systemd, none of it does anything.

use sd_notify::NotifyState;
use tokio_util::task::AbortOnDropHandle;

fn notify(states: &[NotifyState<'_>]) {
    // If systemd does not hear, its own deadlines say so.
    let _ = sd_notify::notify(states);
}

pub(super) fn status(text: &str) {
    notify(&[NotifyState::Status(text)]);
}

pub(super) fn ready() {
    notify(&[NotifyState::Ready, NotifyState::Status("Ready")]);
}

pub(super) fn stopping() {
    notify(&[NotifyState::Stopping, NotifyState::Status("Stopping; pods keep running")]);
}

/// It runs on the controllers' threads, so it falls silent when they hang. The parts have their own probes.
pub(super) fn feed_watchdog() -> Option<AbortOnDropHandle<()>> {
    let interval = sd_notify::watchdog_enabled()? / 4;
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            notify(&[NotifyState::Watchdog]);
            tokio::time::sleep(interval).await;
        }
    })))
}
