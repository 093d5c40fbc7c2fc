//! Running git and Kustomize.

use std::{path::Path, process::Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use crate::{
    manifest::yaml,
    support::{
        files::{self, Doing},
        text::one_line,
    },
};

const LONGEST_ERROR: u64 = 64 << 10;

pub(super) fn workspace(scratch: &Path) -> files::Result<TempDir> {
    files::create_private_dir(scratch)?;
    tempfile::tempdir_in(scratch).doing("write in", scratch)
}

/// Ends a child's whole process group, since git hands its work to ssh or a helper of its own.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// What the command printed, or its complaint. Dropping the future ends it, so the caller sets the deadline.
pub(super) async fn output(command: &mut Command) -> Result<String, String> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child =
        spawned.map_err(|error| format!("cannot run {program}, which must be installed: {error}"))?;
    // Until the child is waited for, its group's id cannot be given to another.
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (out, err) = tokio::join!(
        read(child.stdout.take(), yaml::MOST_BYTES + 1),
        read(child.stderr.take(), LONGEST_ERROR)
    );
    if out.len() as u64 > yaml::MOST_BYTES {
        return Err(format!("its output is over the limit of {} MiB", yaml::MOST_BYTES >> 20));
    }
    let status = child.wait().await;
    group.0 = None;
    if status.is_ok_and(|status| status.success()) { Ok(out) } else { Err(one_line(&err)) }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> String {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let _ = pipe.take(limit).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
