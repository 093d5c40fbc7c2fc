//! The `moorage` command line. [`run`] parses the arguments, runs one command and prints any error. Commands
//! reach the appliance through its Kubernetes API and the daemon's HTTP API, and share their logic with that
//! API through `operations`.
//!
//! - Commands: `addon`, `sync`, `lifecycle` (what those two share), `app`, `apply`, `files` (`lint` and `diff`),
//!   `catalog`, `cluster`, `fleet`, `offering`, `tenant`, `problems`, `console`, `login`, and `appliance` (the commands
//!   about this machine).
//! - Connecting: `session` (any appliance), `local_session` (the one on this machine) and `client` (HTTP).
//! - Shared flags: `arguments`, `values_file` (`-f`), `confirmation` (`--yes`), `review` (`--dry-run`, `--plan`) and `wait`
//!   (`--wait`).
//! - Printing: `output`, and `interface`, which describes the commands to the contract tests.

#[macro_use]
mod output;

mod addon;
mod app;
mod appliance;
mod apply;
mod arguments;
mod bootstrap;
mod catalog;
mod client;
mod cluster;
mod confirmation;
mod console;
mod files;
mod fleet;
#[cfg(test)]
pub mod interface;
mod lifecycle;
mod local_session;
mod login;
mod offering;
mod problems;
mod review;
mod session;
mod sync;
mod tenant;
mod values_file;
mod wait;

use std::{ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::{local_session::LocalSession, output::Format, session::Session};
use crate::{
    appliance::{backup::restore, data_dir_lock},
    config::{self, Locations, Name, Program, Settings, SettingsLayer},
    crypto, daemon,
    engine::upstream::registry_rewriter,
    server,
};

/// The exit code for invalid arguments or settings.
const MISUSE: u8 = 2;

/// A hosted Kubernetes control plane that runs add-ons as managed services, and can hand them back without
/// downtime
#[derive(Parser)]
#[command(name = "moorage", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The namespace on the appliance to work in [default: default]
    #[arg(short, long, global = true, value_name = "NAME", help_heading = "Locations")]
    namespace: Option<Name>,
    #[command(flatten)]
    locations: Locations,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon in the foreground
    Up(appliance::up::Up),
    /// Download and verify the engine's programs, so that `up` needs no network
    Fetch(SettingsLayer),
    /// Show the health of the appliance and its components
    Status(Format),
    /// Print the administrator's kubeconfig
    Kubeconfig,
    /// Remove the appliance with its pods and data, and undo its changes to this machine
    Reset(appliance::reset::Reset),
    /// Check this machine for problems, before the first start or at any time
    Doctor(appliance::doctor::Doctor),
    /// Back up the appliance to one file
    Backup(appliance::backup::Backup),
    /// Save the key that decrypts the backups. You need it to restore on another machine
    BackupKey(appliance::backup::BackupKey),
    /// Restore the appliance from a backup, on this machine or another
    Restore(appliance::backup::Restore),
    /// End read-only mode after a restore, so that the appliance runs its pods and manages its clusters again
    Confirm(appliance::confirm::Confirm),
    /// Upgrade the engine (the appliance's Kubernetes), and roll it back if that fails
    Upgrade(appliance::upgrade::Upgrade),
    /// Shrink the datastore while the daemon is stopped
    Compact(appliance::backup::Compact),
    /// Leave Moorage: release every add-on and Sync, and keep the cluster running under plain systemd units
    Eject(appliance::eject::Eject),
    /// Move the appliance's objects to an external, highly available cluster, for daemons that run with
    /// `--engine external`
    Move(appliance::relocate::Move),
    /// Collect logs and state into an archive for troubleshooting, without secrets
    SupportBundle(appliance::doctor::SupportBundle),
    /// Download programs, charts and images into a directory, to build a package that installs without a
    /// network
    Bundle(appliance::bundle::Bundle),
    /// Log in to an appliance on another machine. Later commands use that appliance
    Login(login::Login),
    /// Delete the saved login
    Logout,
    /// Print a one-time link that signs in to the web console
    Console,
    /// List the offerings that you can install, describe one, or write and validate offering files
    Catalog(catalog::Catalog),
    /// Release an offering's new version to its users in stages, and deprecate old versions
    #[command(subcommand)]
    Offering(offering::Command),
    /// Install, change, release and adopt add-ons
    #[command(subcommand)]
    Addon(addon::Command),
    /// Keep manifests from Git, an OCI registry or the appliance applied to clusters
    #[command(subcommand)]
    Sync(sync::Command),
    /// Run the appliance from a Git repository, and print the Sync to commit to it
    Bootstrap(bootstrap::Bootstrap),
    /// Group add-ons, Syncs and workloads into Applications, and run checks on each group
    #[command(subcommand)]
    App(app::Command),
    /// Apply manifests to the appliance's cluster, and optionally wait until they are healthy
    Apply(apply::Apply),
    /// Check manifests of Moorage's kinds for mistakes. This needs no appliance
    Lint(files::Lint),
    /// Show what applying manifests would change on the appliance and on each cluster. The exit code is 0 for no
    /// change, 3 for changes or for an object that is not compared, and 1 for an error
    Diff(files::Diff),
    /// Enrol and remove workload clusters
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Give teams their own namespaces, with access control and quotas, and offboard them
    #[command(subcommand)]
    Tenant(tenant::Command),
    /// Show which version of each add-on runs where and what is outdated, in every namespace unless -n is given
    Fleet(fleet::Fleet),
    /// List everything that has failed or is waiting, in every namespace unless -n is given
    Problems(problems::Problems),
    /// Run the bundled kubectl as the appliance's administrator
    #[command(disable_help_flag = true)]
    Kubectl(PassthroughArgs),
    /// Run the bundled helm as the appliance's administrator
    #[command(disable_help_flag = true)]
    Helm(PassthroughArgs),
    /// Print a completion script for a shell
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
    #[command(name = registry_rewriter::NAME, hide = true)]
    ImageRewriter(registry_rewriter::Rewriter),
}

#[derive(clap::Args)]
struct PassthroughArgs {
    /// The arguments to pass to the program, unchanged
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Runs the command that this process was started with. The exit code is 0 for success, 1 for failure and 2
/// for misuse.
pub fn run() -> ExitCode {
    let cli = Cli::parse_from(end_own_flags(std::env::args_os().collect()));
    if matches!(cli.command, Command::Up(_)) {
        daemon::allocator::tune();
    }
    crypto::install();
    // In an unoptimised build, a reconcile nearly fills the default 2 MiB stack. Only the pages that are used
    // take memory.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(8 << 20)
        .enable_all()
        .build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(execute(cli));
        runtime.shutdown_background();
        result
    });
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.is::<files::HasChanges>() {
        return ExitCode::from(files::HasChanges::EXIT_CODE);
    }
    remark!("{}", output::error_report(&error));
    if error.is::<config::Error>() { ExitCode::from(MISUSE) } else { ExitCode::FAILURE }
}

/// Inserts `--` after the command `kubectl` or `helm`, so that all later arguments go to that program, even
/// `-n`.
fn end_own_flags(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut position = 1;
    // Every flag that may come before the command takes a value.
    while let Some(flag) =
        arguments.get(position).and_then(|word| word.to_str()).filter(|word| word.starts_with('-'))
    {
        position += if flag.contains('=') || (flag.len() > 2 && !flag.starts_with("--")) { 1 } else { 2 };
    }
    if arguments.get(position).is_some_and(|command| command == "kubectl" || command == "helm") {
        arguments.insert(position + 1, "--".into());
    }
    arguments
}

/// Connects to the appliance of the saved login or, if there is none, to the one on this machine.
fn open_session(locations: &Locations, namespace: Option<&str>) -> Result<Session> {
    if let Some(login) = login::SavedLogin::current(locations)? {
        return login.session(namespace);
    }
    let local = LocalSession::open(Settings::load(locations, SettingsLayer::default())?, namespace)?;
    data_dir_lock::refuse_if_moved(&local.state)?;
    Ok(local.session)
}

async fn execute(Cli { command, namespace, locations }: Cli) -> Result<()> {
    let settings = |layer| Settings::load(&locations, layer);
    let session = || open_session(&locations, namespace.as_deref());
    let local = || LocalSession::open(settings(SettingsLayer::default())?, namespace.as_deref());
    match command {
        Command::Up(up) if up.dry_run => appliance::up::dry_run(&settings(up.layer)?).await,
        Command::Up(appliance::up::Up { layer, .. }) => {
            let data_dir = settings(layer.clone())?.data_dir;
            let _lock = data_dir_lock::lock(&data_dir)?;
            // Finish an interrupted restore first, and load the settings again, because the backup includes
            // settings.
            restore::finish(&data_dir)?;
            let settings = settings(layer)?;
            daemon::logging::start(&settings);
            daemon::run(settings, server::serve).await
        }
        Command::Fetch(layer) => appliance::fetch(&settings(layer)?).await,
        Command::Status(format) => appliance::status::run(&local()?, format).await,
        Command::Kubeconfig => appliance::kubeconfig(&local()?),
        Command::Reset(reset) => reset.run(&settings(SettingsLayer::default())?).await,
        Command::Doctor(doctor) => doctor.run(&settings(doctor.layer.clone())?).await,
        Command::Backup(backup) => backup.run(&local()?).await,
        Command::BackupKey(key) => key.run(&settings(SettingsLayer::default())?),
        Command::Restore(restore) => restore.run(&settings(restore.layer.clone())?).await,
        Command::Confirm(confirm) => confirm.run(&local()?).await,
        Command::Upgrade(upgrade) => upgrade.run(&local()?).await,
        Command::Move(relocation) => relocation.run(&local()?).await,
        Command::Compact(compact) => compact.run(&settings(SettingsLayer::default())?.or_last_run()?).await,
        Command::Eject(eject) => eject.run(&settings(SettingsLayer::default())?.or_last_run()?).await,
        Command::SupportBundle(bundle) => bundle.run(&settings(SettingsLayer::default())?).await,
        Command::Bundle(bundle) => bundle.run(&settings(bundle.layer.clone())?).await,
        Command::Catalog(catalog) => catalog.run(&settings(SettingsLayer::default())?, session).await,
        Command::Login(login) => login.run(namespace.as_deref()).await,
        Command::Logout => login::logout(),
        Command::Console => console::run(&locations, namespace.as_deref()).await,
        Command::Offering(command) => command.run(&session()?).await,
        Command::Addon(command) => command.run(&session()?).await,
        Command::Sync(command) => command.run(&session()?).await,
        Command::Bootstrap(bootstrap) => bootstrap.run(&session()?).await,
        Command::App(command) => command.run(&session()?).await,
        Command::Tenant(command) => command.run(&session()?, &locations, local).await,
        Command::Apply(apply) => apply.run(&session()?).await,
        Command::Lint(lint) => lint.run(|| settings(SettingsLayer::default()), namespace.as_deref()).await,
        Command::Diff(diff) => diff.run(&session()?).await,
        Command::Cluster(command) => command.run(&session()?).await,
        Command::Fleet(fleet) => fleet.run(&session()?, namespace.as_deref()).await,
        Command::Problems(problems) => problems.run(&session()?, namespace.as_deref()).await,
        Command::Kubectl(passed) => {
            appliance::exec_bundled(Program::Kubectl, &local()?, namespace.as_deref(), &passed.arguments)
        }
        Command::Helm(passed) => {
            appliance::exec_bundled(Program::Helm, &local()?, namespace.as_deref(), &passed.arguments)
        }
        Command::ImageRewriter(options) => registry_rewriter::serve(options).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "moorage", &mut script);
            say!("{}", String::from_utf8_lossy(&script));
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn arguments_after_kubectl_are_passed_to_it() {
        let words =
            "moorage --data-dir kubectl kubectl -n x exec p -- ls".split(' ').map(Into::into).collect();
        let cli = Cli::parse_from(end_own_flags(words));
        let Command::Kubectl(passed) = cli.command else { panic!("it is another command") };
        assert_eq!(
            (cli.namespace, passed.arguments),
            (None, ["-n", "x", "exec", "p", "--", "ls"].map(OsString::from).into())
        );
    }
}
