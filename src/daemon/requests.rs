//! What commands ask of the running daemon, since it alone may change the appliance's state.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::{Ending, Vitals};
use crate::{
    appliance::upgrade::{self, Upgrade},
    controllers::Controllers,
    support::chain,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    Upgrade(Upgrade),
    /// Ends the hold after a restore.
    Confirm {
        epoch: u64,
    },
    /// Stops the controllers and leaves the engine running, for an eject.
    Retire,
    Stop,
}

/// Each request comes with the way to say why it was refused.
pub(super) type Asker = mpsc::Sender<(Request, oneshot::Sender<Result<(), String>>)>;
type Asked = mpsc::Receiver<(Request, oneshot::Sender<Result<(), String>>)>;

pub(super) fn channel() -> (Asker, Asked) {
    mpsc::channel(1)
}

/// Returns when a request ends this run of the engine.
pub(super) async fn answer(
    mut asked: Asked,
    vitals: &Vitals,
    controllers: &mut Option<Controllers>,
) -> Ending {
    while let Some((request, reply)) = asked.recv().await {
        // Its command has given up, and told its user so.
        if reply.is_closed() {
            continue;
        }
        let outcome = carry_out(request, vitals, controllers).await;
        let _ = reply.send(outcome.as_ref().map(drop).map_err(|error| chain(error.as_ref())));
        if let Ok(Some(ending)) = outcome {
            return ending;
        }
    }
    Ending::Stop
}

async fn carry_out(
    request: Request,
    vitals: &Vitals,
    controllers: &mut Option<Controllers>,
) -> Result<Option<Ending>> {
    match request {
        Request::Upgrade(upgrade) => begin_upgrade(upgrade, vitals).map(Some),
        Request::Confirm { epoch } => {
            vitals.daemon.keeper.change(|state| (state.held, state.epoch) = (None, epoch))?;
            Ok(Some(Ending::Restart(format!("the restore is confirmed, at epoch {epoch}"))))
        }
        Request::Retire => {
            vitals.set_running(None);
            if let Some(controllers) = controllers.take() {
                controllers.stop().await;
            }
            Ok(None)
        }
        Request::Stop => Ok(Some(Ending::Stop)),
    }
}

pub(super) fn begin_upgrade(upgrade: Upgrade, vitals: &Vitals) -> Result<Ending> {
    let (keeper, reason) = (&vitals.daemon.keeper, format!("upgrading to {}", upgrade.to));
    if let Some(obstacle) = upgrade::obstacle(&keeper.get(), &vitals.daemon.settings.data_dir) {
        bail!(obstacle);
    }
    crate::plan::engine::check_path(keeper.get().version, upgrade.to)?;
    keeper.change(|state| state.upgrade = Some(upgrade))?;
    Ok(Ending::Restart(reason))
}
