//! Decides which tenant a request may reach, and as which caller. No other code decides this.
//!
//! The check has two stages, because the tenant may be named in the request's body.
//! [`Guard::check_head`] runs before the body is read, and refuses whatever it can from the path and
//! the headers alone. [`Guard::admit`] runs once the body is parsed, and makes the final decision.

use std::sync::Arc;

use http::request::Parts;
use taskhold_protocol::model::{
    AgentCard, Error, Owner, Scopes, SecurityRequirement, TenantId, limits,
};

use super::{Authenticator, Credentials, Grant, OriginPolicy};
use crate::tenant::{Tenant, Tenants};

/// The name that all callers of an open tenant share.
pub const ANONYMOUS: &str = "anonymous";

#[doc(hidden)]
pub struct Guard {
    tenants: Arc<dyn Tenants>,
    authenticators: Vec<Arc<dyn Authenticator>>,
    origin: OriginPolicy,
}

/// What [`Guard::check_head`] learned from a request's headers, for [`Guard::admit`] to use.
pub struct CheckedHead {
    /// The owner that the credential identifies and the authenticator that accepted it, or the
    /// reason why none did.
    identity: Result<(Owner, Arc<dyn Authenticator>), Error>,
    /// Whether the request has a Bearer token or an API key, and the server has an authenticator to
    /// check it with.
    has_credential: bool,
    /// The result of checking `Host` and `Origin`. Only an open tenant requires it to pass.
    origin_check: Result<(), Error>,
}

impl CheckedHead {
    /// The tenant that the request's credential belongs to.
    pub fn tenant(&self) -> Option<&str> {
        self.identity.as_ref().ok().map(|(owner, _)| owner.tenant.as_str())
    }
}

impl Guard {
    pub fn new(
        tenants: Arc<dyn Tenants>,
        authenticators: Vec<Arc<dyn Authenticator>>,
        origin: OriginPolicy,
    ) -> Self {
        Self { tenants, authenticators, origin }
    }

    /// Refuses a request that would be refused whatever its body says. `named` is the tenant in the
    /// request's path.
    pub async fn check_head(
        &self,
        head: &Parts,
        named: Option<&str>,
    ) -> Result<CheckedHead, Error> {
        let credentials = Credentials::new(&head.headers, named);
        let identity = self.identify(credentials).await;
        let is_offered = credentials.bearer().or(credentials.api_key()).is_some();
        let has_credential = is_offered && !self.authenticators.is_empty();
        let checked =
            CheckedHead { identity, has_credential, origin_check: self.origin.check(head) };

        let body_may_name_an_open_tenant =
            named.is_none() && checked.origin_check.is_ok() && self.tenants.any_open();
        if !body_may_name_an_open_tenant {
            self.admit(&checked, named).await?;
        }
        Ok(checked)
    }

    /// Returns the tenant that serves a request, and the owner that the request acts as.
    pub async fn admit(
        &self,
        checked: &CheckedHead,
        named: Option<&str>,
    ) -> Result<(Arc<Tenant>, Owner), Error> {
        let found = self.find(named.or(checked.tenant())).await?;
        match (found, &checked.identity) {
            // The request relies on its credential to choose the tenant, and the credential is bad.
            // Falling back to an open default tenant would let anyone read the task.
            (_, Err(refusal)) if named.is_none() && checked.has_credential => Err(refusal.clone()),
            (Some(tenant), _) if tenant.is_open() => {
                checked.origin_check.clone()?;
                let owner = Owner { tenant: tenant.id.clone(), caller: ANONYMOUS.into() };
                Ok((tenant, owner))
            }
            (Some(tenant), Ok((owner, authenticator)))
                if owner.tenant == tenant.id && authenticator.guards(&tenant) =>
            {
                Ok((tenant, owner.clone()))
            }
            (None, _) if named.is_some() || self.authenticators.is_empty() => {
                Err(Error::no_such_path())
            }
            (_, Ok(_)) => Err(unauthenticated("The credential is not valid for this tenant")),
            (_, Err(refusal)) => Err(refusal.clone()),
        }
    }

    /// Whether a caller who was let in would now be refused. A failed look-up revokes nothing.
    pub(crate) async fn has_revoked(&self, grant: &Grant) -> bool {
        let tenant = self.tenants.get(&grant.owner.tenant).await;
        tenant.is_ok_and(|tenant| tenant.is_none_or(|it| !grant.holds(&it, &self.authenticators)))
    }

    /// The tenant whose public card a request asks for.
    pub async fn tenant_for_card(
        &self,
        head: &Parts,
        named: Option<&str>,
    ) -> Result<Arc<Tenant>, Error> {
        let tenant = self.find(named).await?.ok_or_else(Error::no_such_path)?;
        if tenant.is_open() {
            self.origin.check(head)?;
        }
        Ok(tenant)
    }

    /// Lists on a tenant's card the security schemes that apply to the tenant. A caller needs to
    /// satisfy only one of them.
    ///
    /// An open tenant's card is not changed, because a gateway in front of the server may enforce
    /// the schemes that the card already declares.
    pub fn add_security_schemes(&self, tenant: &Tenant, card: &mut AgentCard) {
        if tenant.is_open() {
            return;
        }
        let applicable = self.authenticators.iter().filter(|each| each.guards(tenant));
        card.security_schemes.clear();
        card.security_requirements.clear();
        for (name, scheme) in applicable.flat_map(|each| each.schemes()) {
            // Different schemes with one name, such as two issuers, become `oidc` and `oidc2`.
            let numbered = (2..).map(|number| format!("{name}{number}"));
            let name = (std::iter::once(name.clone()).chain(numbered))
                .find(|name| card.security_schemes.get(name).is_none_or(|known| *known == scheme))
                .expect("the numbers do not run out");
            if card.security_schemes.insert(name.clone(), scheme).is_none() {
                let schemes = [(name, Scopes::default())].into();
                card.security_requirements.push(SecurityRequirement { schemes });
            }
        }
    }

    /// Finds whose credential this is. One token can be valid for several tenants, so an owner in
    /// the tenant that the path names comes first.
    async fn identify(
        &self,
        credentials: Credentials<'_>,
    ) -> Result<(Owner, Arc<dyn Authenticator>), Error> {
        let (mut elsewhere, mut refusal) = (None, None);
        for authenticator in &self.authenticators {
            match authenticator.authenticate(credentials).await {
                Ok(Some(owner)) if limits::check_id("caller", &owner.caller).is_err() => {
                    return Err(unauthenticated(
                        "The caller's name is empty, too long or not text",
                    ));
                }
                Ok(Some(owner)) if credentials.tenant().is_some_and(|it| it != &*owner.tenant) => {
                    elsewhere.get_or_insert((owner, authenticator.clone()));
                }
                Ok(Some(owner)) => return Ok((owner, authenticator.clone())),
                Ok(None) => {}
                Err(error) => _ = refusal.get_or_insert(error),
            }
        }
        if let Some(identity) = elsewhere {
            return Ok(identity);
        }
        Err(refusal.unwrap_or_else(|| match credentials.bearer().or(credentials.api_key()) {
            Some(_) => unauthenticated("The credential is not valid"),
            None => unauthenticated("A credential is required; the agent card says how to send it"),
        }))
    }

    async fn find(&self, name: Option<&str>) -> Result<Option<Arc<Tenant>>, Error> {
        let id = TenantId::from(name.unwrap_or(Tenant::DEFAULT));
        match limits::check_id("tenant", &id) {
            Ok(()) => self.tenants.get(&id).await,
            Err(_) => Ok(None),
        }
    }
}

fn unauthenticated(why: &str) -> Error {
    Error::Unauthenticated(why.into())
}
