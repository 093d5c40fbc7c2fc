//! `moorage problems`.

use anyhow::Result;

use super::{
    output::{self, Format},
    session::Session,
};
use crate::{problems::Problem, support::time};

pub(super) async fn list(session: &Session, namespace: Option<&str>, format: Format) -> Result<()> {
    let mut problems = session.daemon.all::<Problem>("problems").await?;
    problems.retain(|problem| {
        namespace.is_none() || problem.home.is_none() || problem.home.as_deref() == namespace
    });
    format.show(&problems, |problems| match problems.as_slice() {
        [] => say!("Nothing is wrong, and nothing is waiting."),
        _ => say!("{}", problems.iter().map(describe).collect::<Vec<_>>().join("\n")),
    });
    Ok(())
}

fn describe(problem: &Problem) -> String {
    let Problem { kind, name, phase, reason, message, .. } = problem;
    let namespace = output::text(problem.namespace.as_ref().map(|namespace| format!("{namespace}/")));
    let cluster = output::text(
        problem.cluster.as_ref().filter(|_| kind != "Cluster").map(|cluster| format!(" on {cluster}")),
    );
    let age = output::text(problem.since.map(|since| format!(" for {}", output::age(Some(since)))));
    let left =
        problem.deadline.map(|deadline| time::between(time::now(), deadline)).filter(|left| !left.is_zero());
    let deadline = output::text(left.map(|left| format!(", fails in {}", time::roughly(left))));
    let next_step = problem.next_step.as_ref().filter(|step| !message.contains(*step));
    let next_step = output::text(next_step.map(|step| format!("  Next: {step}\n")));
    format!("{kind} {namespace}{name}{cluster}: {phase} ({reason}){age}{deadline}\n  {message}\n{next_step}")
}
