//! The identity provider whose tokens the API server accepts.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// So that no claim can name one of Kubernetes' own users or groups, or Moorage's.
const PREFIX: &str = "oidc:";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OidcSection {
    /// Its https address, letter for letter as tokens name it
    issuer: String,
    /// The audience of the tokens
    client_id: String,
    /// The claim that names the user [default: email]
    username_claim: Option<String>,
    /// The claim that names the groups [default: groups]
    groups_claim: Option<String>,
    /// The issuer's authority, if the system does not trust it
    pub(super) ca_file: Option<PathBuf>,
}

impl OidcSection {
    pub(super) const KEYS: [&str; 5] = ["caFile", "clientId", "groupsClaim", "issuer", "usernameClaim"];

    /// The API server would refuse these only by not starting.
    pub(super) fn check(&self) -> Result<(), String> {
        if !self.issuer.starts_with("https://")
            || self.issuer.contains(['@', '?', '#'])
            || url::Url::parse(&self.issuer).is_err()
        {
            Err("`oidc.issuer` must be an https address with no credentials or query".into())
        } else if self.api_server_flags().iter().any(|(_, value)| value.is_empty()) {
            Err("a key of `oidc` is empty; write a value, or take it out".into())
        } else {
            Ok(())
        }
    }

    pub fn api_server_flags(&self) -> Vec<(&'static str, String)> {
        let flags = [
            ("oidc-issuer-url", self.issuer.as_str()),
            ("oidc-client-id", &self.client_id),
            ("oidc-username-claim", self.username_claim.as_deref().unwrap_or("email")),
            ("oidc-groups-claim", self.groups_claim.as_deref().unwrap_or("groups")),
            ("oidc-username-prefix", PREFIX),
            ("oidc-groups-prefix", PREFIX),
            ("oidc-signing-algs", "RS256,ES256"),
        ];
        let authority = self.ca_file.iter().map(|file| ("oidc-ca-file", file.display().to_string()));
        flags.into_iter().map(|(flag, value)| (flag, value.into())).chain(authority).collect()
    }
}
