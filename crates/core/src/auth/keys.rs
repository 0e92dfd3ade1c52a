//! Authentication by the API keys that tenants hold.

use std::sync::Arc;

use async_trait::async_trait;
use taskhold_protocol::model::{Error, Owner, SecurityScheme, TenantId, limits};

use super::{Authenticator, Credentials, bearer_scheme};
use crate::tenant::{ApiKey, Tenant, Tenants};

pub(super) const HEADER: &str = "X-API-Key";

#[doc(hidden)]
pub struct ApiKeys(pub Arc<dyn Tenants>);

impl ApiKeys {
    async fn owner_of(&self, key: &str, named: Option<&str>) -> Result<Option<Owner>, Error> {
        let routed = || TenantId::from(named.unwrap_or(Tenant::DEFAULT));
        let id = self.0.holder_of(key).await?.unwrap_or_else(routed);
        if limits::check_id("tenant", &id).is_err() {
            return Ok(None);
        }
        let Some(tenant) = self.0.get(&id).await? else { return Ok(None) };
        let offered = ApiKey::new(key);
        let found = tenant.keys.iter().find(|(_, key)| key.matches(&offered));
        Ok(found.map(|(caller, _)| Owner {
            tenant: tenant.id.clone(),
            caller: format!("key:{caller}").into(),
        }))
    }
}

#[async_trait]
impl Authenticator for ApiKeys {
    async fn authenticate(&self, credentials: Credentials<'_>) -> Result<Option<Owner>, Error> {
        // A gateway may put a token of its own in `Authorization`, so both headers are tried.
        for key in [credentials.bearer(), credentials.api_key()].into_iter().flatten() {
            if let Some(owner) = self.owner_of(key, credentials.tenant()).await? {
                return Ok(Some(owner));
            }
        }
        Ok(None)
    }

    fn guards(&self, tenant: &Tenant) -> bool {
        !tenant.keys.is_empty()
    }

    /// A caller with a key is known by that key, and not by its name.
    fn may_know(&self, _caller: &str) -> bool {
        false
    }

    fn schemes(&self) -> Vec<(String, SecurityScheme)> {
        let in_header = SecurityScheme::ApiKey { location: "header".into(), name: HEADER.into() };
        vec![("bearer".into(), bearer_scheme(None)), ("apiKey".into(), in_header)]
    }
}
