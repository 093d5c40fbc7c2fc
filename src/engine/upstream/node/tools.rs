//! The host's own programs that a node needs.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::io::AsyncWriteExt;

use crate::{
    engine::Error,
    support::{process, text::one_line},
};

const TIMEOUT: Duration = Duration::from_mins(1);

/// Each program, with the Debian package that holds it.
const REQUIRED: [(&str, &str); 6] = [
    ("containerd", "containerd"),
    ("ctr", "containerd"),
    ("runc", "runc"),
    ("ip", "iproute2"),
    ("iptables", "iptables"),
    ("busybox", "busybox-static"),
];

pub(super) fn find(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&process::search_path())
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

pub(super) fn require() -> Result<(), Error> {
    let mut missing: Vec<_> =
        REQUIRED.iter().filter(|(program, _)| find(program).is_none()).map(|pair| pair.1).collect();
    missing.dedup();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::Host(format!("packages are missing; on Debian, run `apt-get install {}`", missing.join(" "))))
}

/// Runs a program to its end, and returns its output.
pub(super) async fn run(program: &str, args: &[&str]) -> Result<String, Error> {
    run_with_input(program, args, "").await
}

pub(super) async fn run_with_input(program: &str, args: &[&str], input: &str) -> Result<String, Error> {
    let failed = |output: String| Error::Command { command: format!("{program} {}", args.join(" ")), output };
    let work = async {
        let mut command = process::command(Path::new(program));
        let mut child =
            command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            stdin.write_all(input.as_bytes()).await?;
        }
        child.wait_with_output().await
    };
    match tokio::time::timeout(TIMEOUT, work).await {
        Ok(Ok(output)) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(Ok(output)) => Err(failed(one_line(&String::from_utf8_lossy(&output.stderr)))),
        Ok(Err(error)) => Err(failed(error.to_string())),
        Err(_) => Err(failed(format!("it did not finish in {TIMEOUT:?}"))),
    }
}
