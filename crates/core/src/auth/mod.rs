//! Decides who is calling, and which tenant they may reach.

mod grant;
mod guard;
mod keys;
mod origin;

use std::fmt;

use async_trait::async_trait;
pub(crate) use grant::Grant;
#[doc(hidden)]
pub use guard::{ANONYMOUS, CheckedHead, Guard};
use http::{HeaderMap, header::AUTHORIZATION};
#[doc(hidden)]
pub use keys::ApiKeys;
#[doc(hidden)]
pub use origin::{OriginPolicy, is_loopback};
use taskhold_protocol::model::{Error, Owner, SecurityScheme};

use crate::tenant::Tenant;

/// Turns a request's credentials into a tenant and a caller.
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// Returns the owner that the credentials identify, or `None` if they are not the kind of
    /// credentials that this authenticator checks.
    ///
    /// Callers with the same name share their tasks, so give your callers' names a prefix that no
    /// other authenticator uses. The prefixes `key:` and `jwt:` are taken, and so is the name
    /// `anonymous`.
    ///
    /// An error is shown to the caller, unless another authenticator accepts the request. Return
    /// [`Error::Unauthenticated`] to say what is wrong with the credentials, or
    /// [`Error::Unavailable`] if you cannot check them at the moment.
    async fn authenticate(&self, credentials: Credentials<'_>) -> Result<Option<Owner>, Error>;

    /// Whether this authenticator applies to `tenant`. It cannot let a caller into a tenant that it
    /// does not apply to. By default it applies to all tenants.
    fn guards(&self, _tenant: &Tenant) -> bool {
        true
    }

    /// Whether `caller` could be one of this authenticator's. Once no authenticator says so, the
    /// caller's open streams end.
    #[doc(hidden)]
    fn may_know(&self, _caller: &str) -> bool {
        true
    }

    /// The ways in which a client can send credentials, each with the name that it has on the agent
    /// card. The default is a Bearer token.
    fn schemes(&self) -> Vec<(String, SecurityScheme)> {
        vec![("bearer".into(), bearer_scheme(None))]
    }
}

#[doc(hidden)]
pub fn bearer_scheme(format: Option<&str>) -> SecurityScheme {
    SecurityScheme::Http { scheme: "Bearer".into(), bearer_format: format.map(String::from) }
}

/// What a request offers as proof of who sent it.
#[derive(Clone, Copy)]
pub struct Credentials<'a> {
    headers: &'a HeaderMap,
    tenant: Option<&'a str>,
}

impl<'a> Credentials<'a> {
    /// Wraps a request's headers. `tenant` is the tenant that the request's path names.
    pub fn new(headers: &'a HeaderMap, tenant: Option<&'a str>) -> Self {
        Self { headers, tenant }
    }

    /// The request's headers, or its gRPC metadata.
    pub fn headers(&self) -> &'a HeaderMap {
        self.headers
    }

    /// The tenant that the request's path names. The client chose it, so use it only to decide
    /// where to look the credentials up.
    pub fn tenant(&self) -> Option<&'a str> {
        self.tenant
    }

    /// The token in `Authorization: Bearer TOKEN`.
    pub fn bearer(&self) -> Option<&'a str> {
        let (scheme, token) = self.header(AUTHORIZATION.as_str())?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_start())
    }

    /// The key in the `X-API-Key` header.
    pub fn api_key(&self) -> Option<&'a str> {
        self.header(keys::HEADER)
    }

    fn header(&self, name: &str) -> Option<&'a str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim()).filter(|value| !value.is_empty())
    }
}

impl fmt::Debug for Credentials<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("tenant", &self.tenant).finish_non_exhaustive()
    }
}
