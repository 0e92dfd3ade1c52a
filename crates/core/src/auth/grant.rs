//! What let a request in, in a form that can be checked again while the request waits.

use std::sync::Arc;

use http::HeaderMap;
use taskhold_protocol::model::Owner;

use super::{ANONYMOUS, Authenticator, Credentials};
use crate::tenant::{ApiKey, Tenant};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Grant {
    pub owner: Owner,
    /// The digest of the API key, if the caller sent one. A caller may have several.
    key: Option<[u8; 32]>,
}

impl Grant {
    pub(crate) fn of(tenant: &Tenant, owner: &Owner, headers: &HeaderMap) -> Self {
        let credentials = Credentials::new(headers, None);
        let offered = [credentials.bearer(), credentials.api_key()].into_iter().flatten();
        let mut digests = offered.map(|key| ApiKey::new(key).digest());
        Self { owner: owner.clone(), key: digests.find(|key| has_key(tenant, owner, key)) }
    }

    /// Whether the tenant, as it is now, would still let the caller in. A token is not checked
    /// again, so a stream may outlast it.
    pub(super) fn holds(&self, tenant: &Tenant, authenticators: &[Arc<dyn Authenticator>]) -> bool {
        let caller = self.owner.caller.as_str();
        match &self.key {
            Some(key) => has_key(tenant, &self.owner, key),
            None if caller == ANONYMOUS => tenant.is_open(),
            None => authenticators.iter().any(|it| it.guards(tenant) && it.may_know(caller)),
        }
    }
}

fn has_key(tenant: &Tenant, owner: &Owner, digest: &[u8; 32]) -> bool {
    let name = owner.caller.strip_prefix("key:");
    tenant.keys.iter().any(|(caller, key)| Some(caller.as_str()) == name && key.digest() == *digest)
}
