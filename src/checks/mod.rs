//! Runs checks against a cluster.

pub mod expression;

use std::time::Duration;

use kube::core::Selector;

use crate::{
    api::{Check, Phase, Resources, Span},
    clusters::{
        self, Connection, Query,
        watches::{Interests, Only},
    },
    plan::outcome::Outcome,
    support::{blocking, chain},
};

const MOST_ITEMS: usize = 2000;
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Clone, Copy)]
pub enum Moment {
    Before,
    After,
}

/// The wait for the check that does not hold and gives up soonest. `interests` gains what would change its mind.
pub async fn obstacle(
    cluster: &Connection,
    checks: impl IntoIterator<Item = &Check>,
    moment: Moment,
    interests: &mut Interests,
) -> Result<Option<Outcome>, clusters::Error> {
    let timeout = |check: &Check| check.timeout.as_ref().map_or(DEFAULT_TIMEOUT, Span::duration);
    let mut checks: Vec<_> = checks.into_iter().collect();
    checks.sort_by_key(|check| timeout(check));

    for check in checks {
        let name = &check.name;
        let invalid = |problem| {
            Outcome::failed("InvalidCheck", format!("check {name}: {problem}")).then("Correct the check.")
        };
        let query = match validate(check).await {
            Ok(query) => query,
            Err(problem) => return Ok(Some(invalid(problem))),
        };
        let verdict = match cluster.list(&query, MOST_ITEMS).await {
            Ok(items) => {
                let source = check.expect.clone();
                blocking(move || expression::holds(&source, items)).await
            }
            Err(error) if matches!(error, clusters::Error::TooMany(_)) || error.code() == Some(400) => {
                Err(chain(&error))
            }
            Err(error) => return Err(error),
        };
        let detail = match verdict {
            Ok(true) => continue,
            Ok(false) => check.message.clone().unwrap_or_else(|| format!("`{}` is false", check.expect)),
            Err(problem) => problem,
        };
        interests.insert(query, Only::Any);
        let (phase, reason) = match moment {
            Moment::Before => (Phase::Pending, "WaitingForCheck"),
            Moment::After => (Phase::Progressing, "WaitingForAfterCheck"),
        };
        let waiting = Outcome::pending(reason, format!("waiting for check {name}: {detail}"), timeout(check));
        let fallback = || format!("Look at the cluster's {} objects.", check.resources.kind);
        return Ok(Some(Outcome { phase, ..waiting }.then(check.message.clone().unwrap_or_else(fallback))));
    }
    Ok(None)
}

/// What the check looks at, if the check is well formed.
pub async fn validate(check: &Check) -> Result<Query, String> {
    let source = check.expect.clone();
    blocking(move || expression::validate(&source)).await?;
    let Resources { api_version, kind, namespace, name, selector } = &check.resources;
    let selector = Selector::try_from(selector.clone().unwrap_or_default())
        .map_err(|error| format!("its selector: {error}"))?;
    let query = Query::all(api_version, kind).within(namespace.as_deref()).labelled(selector.to_string());
    Ok(match name {
        Some(name) => query.named(name),
        None => query,
    })
}
