//! `Call` is what every route's handler receives: the authenticated caller, and the parsed path and query. It
//! also creates the `OperationContext` through which a handler runs `operations`.

use std::sync::Arc;

use axum::{extract::RawPathParams, http::Uri};

use super::{
    Api, Failure,
    caller::Caller,
    own_parameters::{OwnOptions, OwnParameter},
};
use crate::{
    clusters::Connection,
    config::Name,
    controllers::Context,
    operations::{OperationContext, Page, PlanCheck, PlanId, Scope},
    plan::tenant::usage::parse_month,
    text::suggest,
};

pub(super) const DEFAULT_PAGE_SIZE: usize = 100;
pub const MAX_PAGE_SIZE: usize = 500;

/// A query parameter that a route may accept.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parameter {
    Limit,
    Continue,
    LabelSelector,
    DryRun,
    Plan,
    Namespace,
    Cluster,
    Month,
    Own(&'static OwnParameter),
}

impl Parameter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Limit => "limit",
            Self::Continue => "continue",
            Self::LabelSelector => "labelSelector",
            Self::DryRun => "dryRun",
            Self::Plan => "plan",
            Self::Namespace => "namespace",
            Self::Cluster => "cluster",
            Self::Month => "month",
            Self::Own(own) => own.name,
        }
    }
}

/// The parsed query parameters of a request.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Options {
    limit: Option<usize>,
    pub next: String,
    pub labels: String,
    pub is_dry_run: bool,
    plan: Option<PlanId>,
    pub namespace: Option<Name>,
    pub cluster: Option<Name>,
    pub month: Option<String>,
    pub own: OwnOptions,
}

impl Options {
    /// Parses a query string. Unknown and repeated parameters are errors, so that a misspelt `dryRun` does
    /// not make a real change.
    fn parse(query: &str, accepted: &[Parameter]) -> Result<Self, String> {
        let mut options = Self::default();
        let mut seen = Vec::new();
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            let Some(&parameter) = accepted.iter().find(|known| known.name() == name) else {
                return Err(format!(
                    "this route takes no `{name}`; {}",
                    suggest::hint(&name, accepted.iter().map(|known| known.name()))
                ));
            };
            if seen.contains(&parameter) {
                return Err(format!("`{name}` is given twice"));
            }
            seen.push(parameter);
            match parameter {
                Parameter::Limit => {
                    let limit = value.parse().ok().filter(|limit| (1..=MAX_PAGE_SIZE).contains(limit));
                    options.limit =
                        Some(limit.ok_or(format!("`limit` is a number from 1 to {MAX_PAGE_SIZE}"))?);
                }
                Parameter::Continue => options.next = value.into(),
                Parameter::LabelSelector => options.labels = value.into(),
                Parameter::DryRun => {
                    options.is_dry_run = value.parse().map_err(|_| "`dryRun` is true or false")?
                }
                Parameter::Plan => options.plan = Some(value.parse()?),
                Parameter::Namespace => options.namespace = Some(value.parse()?),
                Parameter::Cluster => options.cluster = Some(value.parse()?),
                Parameter::Month => options.month = Some(parse_month(&value)?),
                Parameter::Own(own) => options.own.insert(own, &value)?,
            }
        }
        Ok(options)
    }

    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_PAGE_SIZE)
    }

    /// Returns the offset of the requested page in an in-memory list.
    pub fn start(&self) -> Result<usize, Failure> {
        let start = if self.next.is_empty() { Ok(0) } else { self.next.parse::<usize>() };
        start.map_err(|_| Failure::invalid("`continue` is not from a page of this list"))
    }

    /// Returns the requested page of an in-memory list.
    pub fn page<T>(&self, all: impl IntoIterator<Item = T>) -> Result<Page<T>, Failure> {
        let start = self.start()?;
        let mut rest = all.into_iter().skip(start);
        let items: Vec<_> = rest.by_ref().take(self.limit()).collect();
        Ok(Page { next: rest.next().map(|_| (start + items.len()).to_string()), items })
    }
}

/// One authenticated API request.
pub(super) struct Call {
    pub api: Arc<Api>,
    pub context: Arc<Context>,
    pub caller: Arc<Caller>,
    pub namespace: Option<Name>,
    /// The object's name from the path, or an empty string if the path has none.
    pub name: String,
    pub options: Options,
    pub review: PlanCheck,
}

impl Call {
    pub fn new(
        api: Arc<Api>,
        context: Arc<Context>,
        caller: Arc<Caller>,
        accepted: &[Parameter],
        path: &RawPathParams,
        uri: &Uri,
    ) -> Result<Self, Failure> {
        let path_parameter = |wanted| path.iter().find(|(key, _)| *key == wanted).map(|(_, value)| value);
        if let Some(name) = path_parameter("name")
            .filter(|name| name.len() > 253 || name.split('.').any(|label| label.parse::<Name>().is_err()))
        {
            return Err(Failure::invalid(format!("`{name}` is not an object's name")));
        }
        let options = Options::parse(uri.query().unwrap_or_default(), accepted).map_err(Failure::invalid)?;
        Ok(Self {
            api,
            context,
            caller,
            namespace: path_parameter("namespace").map(str::parse).transpose().map_err(Failure::invalid)?,
            name: path_parameter("name").unwrap_or_default().into(),
            review: PlanCheck::confirming(options.plan.clone()),
            options,
        })
    }

    /// Returns an `OperationContext` that reads and writes objects with the caller's permissions.
    pub fn operator(&self) -> OperationContext<'_> {
        self.operator_as(&self.caller.api)
    }

    /// Returns an `OperationContext` with the daemon's permissions. It can read what the caller may not, such as
    /// values in Secrets, so the handler must not reveal that.
    pub fn privileged_operator(&self) -> OperationContext<'_> {
        self.operator_as(&self.context.delivery.appliance)
    }

    fn operator_as(&self, api: &Connection) -> OperationContext<'_> {
        let delivery = &self.context.delivery;
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let scope = Scope {
            api: api.clone(),
            namespace: namespace.into(),
            is_restricted: delivery.clusters.is_restricted(namespace),
        };
        OperationContext { scope, delivery, is_dry_run: self.options.is_dry_run, review: &self.review }
    }
}

#[cfg(test)]
mod tests {
    use super::{Parameter::*, *};

    #[test]
    fn a_query_is_understood_whole_or_refused() {
        assert!(Options::parse("dryRun=true", &[DryRun]).unwrap().is_dry_run);
        for query in [
            "dryrun=true",
            "dryRun=All",
            "dryRun",
            "dryRun=true&dryRun=false",
            "limit=0",
            "limit=501",
            "cluster=a",
        ] {
            assert!(Options::parse(query, &[DryRun, Limit]).is_err(), "{query}");
        }
    }

    #[test]
    fn pages_follow_each_other_to_the_end() {
        let page = |query| {
            Options::parse(query, &[Limit, Continue])
                .unwrap()
                .page(0..4)
                .map(|page| (page.items, page.next))
                .ok()
        };
        assert_eq!(page("limit=2"), Some((vec![0, 1], Some("2".into()))));
        assert_eq!(page("limit=2&continue=2"), Some((vec![2, 3], None)));
        assert_eq!(page("continue=18446744073709551615"), Some((vec![], None)));
        assert_eq!(page("continue=x"), None);
    }
}
