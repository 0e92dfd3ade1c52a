//! The settings that say who may call a server, and the guards that are made from them.

use std::sync::Arc;

use taskhold_core::{
    ApiKey, Directory, Tenant, Tenants,
    auth::{ApiKeys, Authenticator, Guard, OriginPolicy, is_loopback},
};
use url::Url;

use super::{Builder, Tls, records::Records};
use crate::{admin::Operators, auth::Jwt};

#[derive(Default)]
pub(super) struct Access {
    pub resolver: Option<Arc<dyn Tenants>>,
    /// The JWT issuers. They are in `authenticators` too, and are kept here so that their settings
    /// can be checked.
    pub jwts: Vec<Jwt>,
    pub authenticators: Vec<Arc<dyn Authenticator>>,
    pub admin_key: Option<ApiKey>,
    pub operator_routes: Option<bool>,
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
    pub tls: Option<Tls>,
}

/// Whether a server's tenants have API keys, which decides how its guards are made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeyUse {
    None,
    /// No tenant has one now, but one in the database may have had. A request with a revoked key
    /// must be refused, and not be served by an open default tenant.
    Former,
    Present,
}

impl KeyUse {
    pub(super) fn of(tenants: &Directory, records: &Records) -> Self {
        if tenants.has_keys() || tenants.has_resolver() {
            Self::Present
        } else if records.revision > 0 {
            Self::Former
        } else {
            Self::None
        }
    }
}

impl Builder {
    /// Asks `tenants` for each tenant that was not added with [`tenant`](Self::tenant).
    pub fn tenants(mut self, tenants: impl Tenants) -> Self {
        self.access.resolver = Some(Arc::new(tenants));
        self
    }

    /// Accepts one issuer's tokens. Call it again for each other issuer.
    pub fn jwt(mut self, jwt: Jwt) -> Self {
        self.access.jwts.push(jwt.clone());
        self.authenticator(jwt)
    }

    /// Adds a way to authenticate. API keys are tried first, then these in the order added.
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        self.access.authenticators.push(Arc::new(authenticator));
        self
    }

    /// The Bearer token that opens `/admin`, the console's data and `/metrics`.
    ///
    /// Without one, they exist only on a loopback server with no authentication and no outside
    /// [`public_url`](Self::public_url).
    pub fn admin_key(mut self, key: impl AsRef<str>) -> Self {
        self.access.admin_key = Some(ApiKey::new(key.as_ref()));
        self
    }

    /// Whether to serve `/admin`, `/console` and `/metrics`. By default a standalone server does,
    /// and [mounted](Self::mount) routes do not. Mounted routes need an
    /// [`admin_key`](Self::admin_key) to serve them.
    pub fn operator_routes(mut self, serve: bool) -> Self {
        self.access.operator_routes = Some(serve);
        self
    }

    /// Lets tenants with no authentication be reached by this host name. Loopback names and the
    /// host of the [`public_url`](Self::public_url) always work.
    pub fn allowed_host(mut self, host: impl Into<String>) -> Self {
        self.access.hosts.push(host.into());
        self
    }

    /// Lets web pages of this origin, such as `https://app.example.com`, call the server. `*` is
    /// every origin. None can by default.
    pub fn cors_origin(mut self, origin: impl Into<String>) -> Self {
        self.access.origins.push(origin.into().trim_end_matches('/').to_ascii_lowercase());
        self
    }

    /// Requires TLS on every connection, whatever its transport.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.access.tls = Some(tls);
        self
    }

    /// Describes the setting that lets other machines reach the server, if there is one.
    pub(super) fn exposure(&self) -> Option<String> {
        let outside = |host: &&str| !is_loopback(host);
        let public_url = self.public_url.as_deref().and_then(|url| Url::parse(url).ok());
        if !self.listen.ip().to_canonical().is_loopback() {
            Some(format!("the server listens on {}", self.listen))
        } else {
            let host = public_url.as_ref()?.host_str().filter(outside)?;
            Some(format!("the server's public URL is at {host}"))
        }
    }

    /// Whether a tenant's callers have to show a credential.
    pub(crate) fn authenticates(&self, tenant: &Tenant) -> bool {
        let is_guarded = self.access.authenticators.iter().any(|each| each.guards(tenant));
        !tenant.is_open() && (is_guarded || !tenant.keys.is_empty())
    }

    #[cfg(feature = "cli")]
    pub(crate) fn issuers_for(&self, tenant: &Tenant) -> impl Iterator<Item = &str> {
        self.access.jwts.iter().filter(|jwt| jwt.guards(tenant)).map(|jwt| jwt.issuer.as_str())
    }

    pub(super) fn guard(&self, public_url: &Url, tenants: &Arc<Directory>, keys: KeyUse) -> Guard {
        let Access { authenticators, hosts, origins, .. } = &self.access;
        let mut authenticators = authenticators.clone();
        // Mounted routes keep this guard, so it must be ready for a key that is created later.
        if keys != KeyUse::None || !authenticators.is_empty() {
            authenticators.insert(0, Arc::new(ApiKeys(tenants.clone())));
        }
        let site = OriginPolicy::new(public_url, hosts, origins, self.exposure().is_some());
        Guard::new(tenants.clone(), authenticators, site)
    }

    /// Who counts as an operator, or `None` if nobody does.
    pub(super) fn operators(&self, public_url: &Url, keys: KeyUse) -> Option<Operators> {
        match &self.access.admin_key {
            Some(key) => Some(Operators::WithKey(key.clone())),
            None if self.lacks_admin_key(keys) => None,
            None => Some(Operators::Local(OriginPolicy::new(public_url, &[], &[], false))),
        }
    }

    /// Whether the admin API is closed for want of a key.
    pub(super) fn lacks_admin_key(&self, keys: KeyUse) -> bool {
        let authenticates = keys == KeyUse::Present || !self.access.authenticators.is_empty();
        self.access.admin_key.is_none() && (authenticates || self.exposure().is_some())
    }

    /// Whether the server has, or may come to have, more than one tenant.
    pub(super) fn is_shared(&self) -> bool {
        self.tenants.len() > 1 || self.access.resolver.is_some()
    }
}
