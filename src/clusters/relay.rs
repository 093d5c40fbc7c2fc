//! Requests on behalf of a caller of the HTTP API, for which the API server is the judge.

use http::Method;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Connection, Error, Kind, connection::path, request::Request};
use crate::manifest::Fields;

/// A request about a kind's objects, or one of them, whose body is passed on unread.
pub struct Relayed<'a> {
    pub method: Method,
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    /// Those that are empty are left out.
    pub query: &'a [(&'a str, &'a str)],
    /// For PATCH, an object is a merge patch and a list is a JSON patch.
    pub body: Option<&'a Value>,
}

impl Connection {
    pub async fn relay<K: Kind>(
        &self,
        Relayed { method, namespace, name, query, body }: Relayed<'_>,
    ) -> Result<Value, Error> {
        let (api_version, plural) = (K::api_version(&()), K::plural(&()));
        let rest: Vec<_> = [plural.as_ref()].into_iter().chain(name).collect();
        let content_type = match (&method, body) {
            (&Method::PATCH, Some(Value::Array(_))) => "application/json-patch+json",
            (&Method::PATCH, _) => "application/merge-patch+json",
            _ => "application/json",
        };
        let mut request =
            Request::new(method, path(&api_version, namespace, &rest)).content_type(content_type);
        if let Some(body) = body {
            request = request.json(body);
        }
        query.iter().fold(request, |request, (name, value)| request.query(name, value)).send(self).await
    }

    /// The name by which the API server knows these credentials.
    pub async fn user_name(&self) -> Result<String, Error> {
        let review = self.review("authentication.k8s.io/v1", "SelfSubjectReview", Value::Null).await?;
        Ok(review.text("/status/userInfo/username").into())
    }

    /// Whether RBAC allows these credentials what the resource attributes describe.
    pub async fn is_allowed(&self, attributes: &impl Serialize) -> Result<bool, Error> {
        let spec = json!({"resourceAttributes": attributes});
        Ok(
            self.review("authorization.k8s.io/v1", "SelfSubjectAccessReview", spec).await?["status"]["allowed"]
                == true,
        )
    }

    async fn review(&self, api_version: &str, kind: &str, spec: Value) -> Result<Value, Error> {
        let mut review = json!({"apiVersion": api_version, "kind": kind});
        if !spec.is_null() {
            review["spec"] = spec;
        }
        let plural = kind.to_lowercase() + "s";
        Request::new(Method::POST, path(api_version, None, &[&plural])).json(&review).send(self).await
    }
}
