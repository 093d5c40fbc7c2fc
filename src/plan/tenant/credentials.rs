//! Decides whether a tenant's credential may be renewed, and until when. `operations::tenants` stores the
//! result and issues the token.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    api::{Credential, SYSTEM_NAMESPACE, Tenant},
    time,
};

/// Why a credential is not renewed.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NotRenewed {
    #[error("the tenant is suspended\nAsk the appliance owner to lift the suspension.")]
    Suspended,
    #[error("the credential has expired or has been revoked\nAsk the appliance owner for a new one.")]
    Ended,
    #[error(
        "the credential is not renewable\nAsk the appliance owner for one that is issued with --renewable."
    )]
    NotRenewable,
}

/// Returns the tenant and the name of the credential that a user of the API server is signed in with, or
/// `None` for any other user. It is the inverse of [`super::roles::account_name`].
pub fn of_user(user: &str) -> Option<(&str, &str)> {
    let account = user.strip_prefix("system:serviceaccount:")?.strip_prefix(SYSTEM_NAMESPACE)?;
    account.strip_prefix(":tenant.")?.split_once('.')
}

/// Makes a credential last for its lifetime from `now`, and returns it. Its name and role stay the same, so
/// one revocation ends every token that it has ever had.
pub fn renew(tenant: &mut Tenant, name: &str, now: Timestamp) -> Result<Credential, NotRenewed> {
    if tenant.spec.suspended {
        return Err(NotRenewed::Suspended);
    }
    let is_deleting = tenant.metadata.deletion_timestamp.is_some();
    let credential = tenant.spec.credentials.iter_mut().find(|credential| credential.name == name);
    let credential =
        credential.filter(|found| found.expires > now && !is_deleting).ok_or(NotRenewed::Ended)?;
    let lifetime = credential.renewal_seconds.ok_or(NotRenewed::NotRenewable)?;
    let lifetime = Duration::from_secs(lifetime.into());
    // Each change of a Tenant's spec reconciles all of its objects, so renewing in a loop must change nothing.
    if time::later(now, lifetime - lifetime / 10) >= credential.expires {
        credential.expires = time::later(now, lifetime);
    }
    Ok(credential.clone())
}

#[cfg(test)]
mod tests {
    use super::{NotRenewed::*, *};
    use crate::{
        api::TenantRole,
        plan::{fixtures::from_yaml, tenant::roles},
    };

    #[test]
    fn a_renewal_gives_the_lifetime_that_the_owner_gave_and_nothing_else() {
        let credentials = "[{name: ann, role: Viewer, expires: '1970-01-01T00:01:00Z', renewalSeconds: 60},
                            {name: ci, role: Admin, expires: '1970-01-01T00:01:00Z'}]";
        for (name, second, suspended, expected) in [
            ("ann", 0, false, Ok(60)),
            ("ann", 5, false, Ok(60)),
            ("ann", 6, false, Ok(66)),
            ("ann", 59, false, Ok(119)),
            ("ann", 60, false, Err(Ended)),
            ("ann", 1, true, Err(Suspended)),
            ("ci", 1, false, Err(NotRenewable)),
            ("revoked", 1, false, Err(Ended)),
        ] {
            let spec = from_yaml(&format!("{{suspended: {suspended}, credentials: {credentials}}}"));
            let mut tenant = Tenant::new("a", spec);
            let renewed = renew(&mut tenant, name, Timestamp::from_second(second).unwrap());
            let renewed = renewed.map(|credential| (credential.role, credential.expires.as_second()));
            assert_eq!(renewed, expected.map(|expires| (TenantRole::Viewer, expires)), "{name} at {second}");
        }
    }

    #[test]
    fn only_an_account_in_the_system_namespace_is_a_credential() {
        let user = |namespace| format!("system:serviceaccount:{namespace}:{}", roles::account_name("a", "b"));
        assert_eq!(of_user(&user(SYSTEM_NAMESPACE)), Some(("a", "b")));
        for other in [user("a"), user("moorage-system-2"), format!("oidc:{}", user(SYSTEM_NAMESPACE))] {
            assert_eq!(of_user(&other), None, "{other}");
        }
    }
}
