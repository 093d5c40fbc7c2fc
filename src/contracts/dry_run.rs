//! Checks that every command that changes the appliance or a cluster has `--dry-run`. A new command needs
//! either the flag or an entry in one of the lists here.

use super::interface::commands;

/// The commands that only read and print.
const READING: &[&str] = &[
    "addon diff",
    "addon history",
    "addon list",
    "addon logs",
    "addon show",
    "addon values",
    "app history",
    "app list",
    "app show",
    "catalog",
    "catalog lint",
    "cluster list",
    "cluster show",
    "completions",
    "diff",
    "doctor",
    "fleet",
    "kubeconfig",
    "lint",
    "offering status",
    "problems",
    "status",
    "sync diff",
    "sync history",
    "sync list",
    "sync show",
    "tenant list",
    "tenant notify list",
    "tenant quota",
    "tenant show",
    "tenant usage",
];

/// The commands that write only the user's own files, a download cache or a sign-in.
const WRITING_ELSEWHERE: &[&str] = &[
    "addon export",
    "bundle",
    "catalog init",
    "console",
    "fetch",
    "login",
    "logout",
    "support-bundle",
    "sync export",
];

/// The commands that pass all their arguments to a program with its own `--dry-run`.
const PASSING_THROUGH: &[&str] = &["helm", "kubectl"];

#[test]
fn every_command_that_changes_something_has_a_dry_run() {
    let mut without_flag = Vec::new();
    for (name, command) in commands() {
        let has_flag = command.get_arguments().any(|argument| argument.get_long() == Some("dry-run"));
        without_flag.extend(name.strip_prefix("moorage ").filter(|_| !has_flag).map(str::to_owned));
    }
    let exempt = [READING, WRITING_ELSEWHERE, PASSING_THROUGH].concat();
    let missing: Vec<_> = without_flag.iter().filter(|name| !exempt.contains(&name.as_str())).collect();
    assert!(
        missing.is_empty(),
        "give these --dry-run, or list them in {} if they change nothing: {missing:?}",
        file!()
    );
    let stale: Vec<_> = exempt.iter().filter(|name| !without_flag.iter().any(|one| one == *name)).collect();
    assert!(stale.is_empty(), "remove these from the lists in {}: {stale:?}", file!());
}
