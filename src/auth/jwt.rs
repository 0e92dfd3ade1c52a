//! Authentication by JSON Web Tokens, checked against their issuer's published keys.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use jsonwebtoken::{Header, Validation, dangerous::insecure_decode, errors::ErrorKind};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use sha2::{Digest, Sha256};
use taskhold_core::{
    Tenant,
    auth::{Authenticator, Credentials, bearer_scheme},
};
use taskhold_protocol::model::{Error, Owner, SecurityScheme, TenantId};
use url::Url;

use super::{claims::Claims, jwks::Jwks};

/// How far the issuer's clock may be from ours, in seconds.
const CLOCK_SKEW: u64 = 30;

/// Google writes its `iss` in either of these ways.
const GOOGLE: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];

/// Accepts the tokens of one issuer. Each token authenticates the caller `jwt:ISSUER#SUBJECT`.
///
/// A token from Microsoft Entra must have a role or a scope. With Google, which gives anyone a token
/// for any audience, something must be [required](Self::require). Wherever a method takes a claim's
/// name, a dotted path selects a nested claim, as in `realm_access.roles`.
///
/// ```
/// use taskhold::{Server, Tenant, agents::Demo, auth::Jwt};
///
/// let login = Jwt::new("https://id.example.com", "agents", "https://id.example.com/jwks.json");
/// let server = Server::builder().tenant(Tenant::new("acme", Demo)).jwt(login.tenant("acme"));
/// ```
#[derive(Clone)]
pub struct Jwt {
    pub(crate) issuer: String,
    audience: String,
    audience_claim: String,
    /// Each claim, with a value that it must hold.
    required: Vec<(String, String)>,
    jwks: Arc<Jwks>,
    /// If this is not set, it follows from the issuer.
    discovery_url: Option<String>,
    refresh_every: Duration,
    algorithms: Vec<Algorithm>,
    caller_claim: String,
    tenant_claim: Option<String>,
    pub(crate) tenants: Vec<TenantId>,
}

/// An algorithm for signing tokens. Those with a shared secret are left out, because an attacker
/// could use the issuer's public key as that secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are the names that JOSE registers")]
pub enum Algorithm {
    RS256,
    RS384,
    RS512,
    PS256,
    PS384,
    PS512,
    ES256,
    ES384,
    EdDSA,
}

impl Algorithm {
    fn of(header: &Header) -> Option<Self> {
        use jsonwebtoken::Algorithm as Jose;
        Some(match header.alg {
            Jose::RS256 => Self::RS256,
            Jose::RS384 => Self::RS384,
            Jose::RS512 => Self::RS512,
            Jose::PS256 => Self::PS256,
            Jose::PS384 => Self::PS384,
            Jose::PS512 => Self::PS512,
            Jose::ES256 => Self::ES256,
            Jose::ES384 => Self::ES384,
            Jose::EdDSA => Self::EdDSA,
            _ => return None,
        })
    }
}

impl Jwt {
    /// Takes unexpired tokens from `issuer` for `audience`, signed with a key from `jwks_url`.
    ///
    /// That URL must be https, unless it is on loopback. It is not fetched until a token arrives.
    pub fn new(
        issuer: impl Into<String>,
        audience: impl Into<String>,
        jwks_url: impl Into<String>,
    ) -> Self {
        Self {
            issuer: issuer.into(),
            audience: audience.into(),
            audience_claim: "aud".into(),
            required: Vec::new(),
            jwks: Jwks::new(jwks_url.into()),
            discovery_url: None,
            refresh_every: Duration::from_secs(300),
            algorithms: vec![Algorithm::RS256, Algorithm::ES256, Algorithm::EdDSA],
            caller_claim: "sub".into(),
            tenant_claim: None,
            tenants: Vec::new(),
        }
    }

    /// The tenant that the tokens are for; the default tenant if none is given.
    ///
    /// With a [`tenant_claim`](Self::tenant_claim), call this once for each tenant that the claim
    /// may name. If you never call it, the claim may name any tenant.
    pub fn tenant(mut self, id: impl Into<TenantId>) -> Self {
        self.tenants.push(id.into());
        self
    }

    /// Reads the tenant from this claim.
    pub fn tenant_claim(self, claim: impl Into<String>) -> Self {
        Self { tenant_claim: Some(claim.into()), ..self }
    }

    /// Reads the caller's name from this claim; `sub` by default.
    pub fn caller_claim(self, claim: impl Into<String>) -> Self {
        Self { caller_claim: claim.into(), ..self }
    }

    /// Reads the audience from this claim; `aud` by default.
    pub fn audience_claim(self, claim: impl Into<String>) -> Self {
        Self { audience_claim: claim.into(), ..self }
    }

    /// Refuses a token unless this claim is `value`, lists it, or has it among its space-separated
    /// words. A token must meet every requirement.
    pub fn require(mut self, claim: impl Into<String>, value: impl Into<String>) -> Self {
        self.required.push((claim.into(), value.into()));
        self
    }

    /// Where cards say that the issuer's OpenID Connect metadata is. By default that is
    /// `/.well-known/openid-configuration` under the issuer, if the issuer is a URL. Give an empty
    /// string for an issuer that has none. The server itself never fetches it.
    pub fn discovery_url(self, url: impl Into<String>) -> Self {
        Self { discovery_url: Some(url.into()), ..self }
    }

    /// The only algorithms that are accepted; RS256, ES256 and EdDSA by default.
    pub fn algorithms(self, algorithms: impl IntoIterator<Item = Algorithm>) -> Self {
        Self { algorithms: algorithms.into_iter().collect(), ..self }
    }

    /// How long a key that the issuer has withdrawn may still be accepted; five minutes by default.
    /// A new key is fetched as soon as a token names it.
    pub fn refresh_every(self, refresh_every: Duration) -> Self {
        Self { refresh_every, ..self }
    }

    /// The first setting that is wrong, and what is wrong with it.
    pub(crate) fn why_unusable(&self) -> Option<(&'static str, &'static str)> {
        Some(if self.issuer.is_empty() || self.issuer.contains('#') {
            // A `#` separates the issuer from the subject in a caller's name.
            ("issuer", "must be the tokens' `iss`, which cannot be empty or hold a `#`")
        } else if self.audience.is_empty() {
            ("audience", "must be the tokens' `aud`, which cannot be empty")
        } else if self.audience_claim.is_empty() {
            ("audience_claim", "must name a claim")
        } else if self.required.iter().any(|(name, value)| name.is_empty() || value.is_empty()) {
            ("require", "must give each claim a name and a value, and neither can be empty")
        } else if self.jwks.secure_url().is_none() {
            ("jwks_url", "must be an https URL, or an http URL on loopback")
        } else if self.discovery_url.as_ref().is_some_and(|url| !url.is_empty() && !is_web(url)) {
            ("discovery_url", "must be an http or https URL, or be empty")
        } else if self.is_google() && self.required.is_empty() && self.tenant_claim.is_none() {
            (
                "issuer",
                "is Google, which gives anyone a token for any audience; say who may call with \
                 `require`, as in `{ hd = \"example.com\" }`",
            )
        } else if self.algorithms.is_empty() {
            ("algorithms", "must list at least one")
        } else if self.tenant_claim.is_none() && self.tenants.len() > 1 {
            ("tenants", "lists several, so set `tenant_claim` to the claim that chooses one")
        } else {
            return None;
        })
    }

    /// The tenant of every token, unless a claim chooses it.
    pub(crate) fn fixed_tenant(&self) -> Option<&str> {
        let tenant = self.tenants.first().map_or(Tenant::DEFAULT, TenantId::as_str);
        self.tenant_claim.is_none().then_some(tenant)
    }

    fn is_google(&self) -> bool {
        GOOGLE.contains(&self.issuer.as_str())
    }

    /// The values of `iss` that name this issuer. The first is the standard one.
    fn issuer_names(&self) -> Vec<&str> {
        if self.is_google() { GOOGLE.into() } else { vec![&self.issuer] }
    }

    fn open_id_connect(&self) -> Option<SecurityScheme> {
        let url = self.discovery_url.clone().unwrap_or_else(|| {
            let issuer = self.issuer_names()[0].trim_end_matches('/');
            format!("{issuer}/.well-known/openid-configuration")
        });
        is_web(&url).then_some(SecurityScheme::OpenIdConnect { open_id_connect_url: url })
    }

    /// Checks the signature, issuer and period of validity of a token with this header and claims.
    async fn verify(&self, token: &str, header: &Header, claims: &Claims) -> Result<(), Error> {
        if !Algorithm::of(header).is_some_and(|used| self.algorithms.contains(&used)) {
            return Err(refusal("is signed with an algorithm that is not accepted"));
        }
        if header.crit.is_some() {
            return Err(refusal("depends on an extension that is not supported"));
        }
        let keys = self.jwks.keys_for(header, self.refresh_every).await?;
        let hash = Sha256::digest(token).into();
        if claims.is_unexpired() && keys.iter().any(|key| key.has_verified(&hash)) {
            return Ok(());
        }

        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["iss", "exp"]);
        validation.set_issuer(&self.issuer_names());
        // The audience may be in any claim, so `check_access` checks it.
        validation.validate_aud = false;
        (validation.validate_nbf, validation.leeway) = (true, CLOCK_SKEW);

        for candidate in keys {
            let checked = jsonwebtoken::decode::<IgnoredAny>(token, &candidate.key, &validation);
            let Err(error) = checked else {
                candidate.remember(hash);
                return Ok(());
            };
            return Err(match error.kind() {
                ErrorKind::ExpiredSignature => refusal("has expired"),
                ErrorKind::ImmatureSignature => refusal("is not valid yet"),
                ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
                    lacks(name)
                }
                _ => continue,
            });
        }
        Err(refusal("is not signed by any of its issuer's keys"))
    }

    /// Checks that a token is meant for us, and that its bearer was given access.
    fn check_access(&self, claims: &Claims) -> Result<(), Error> {
        let audiences: Vec<_> = claims.values(&self.audience_claim).collect();
        if audiences.is_empty() {
            return Err(lacks(&self.audience_claim));
        }
        if !audiences.contains(&self.audience.as_str()) {
            return Err(refusal("is for another audience"));
        }
        if claims.is_from_entra_with_no_grant() {
            return Err(refusal(
                "was granted no role and no scope; assign one to its app in Entra",
            ));
        }
        match self.required.iter().find(|(name, value)| !claims.has_value(name, value)) {
            Some((name, _)) => {
                Err(refusal(&format!("lacks a required value in its `{name}` claim")))
            }
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Authenticator for Jwt {
    async fn authenticate(&self, credentials: Credentials<'_>) -> Result<Option<Owner>, Error> {
        let Some(token) = credentials.bearer() else { return Ok(None) };
        // The token is first decoded without verifying it, only to see which issuer it names. That
        // way the tokens of other issuers cause no fetch of keys.
        let is_ours = |iss: &Value| self.issuer_names().iter().any(|name| iss == name);
        let (header, claims) = match insecure_decode::<Value>(token) {
            Ok(token) if is_ours(&token.claims["iss"]) => (token.header, Claims(token.claims)),
            _ => return Ok(None),
        };
        self.verify(token, &header, &claims).await?;
        self.check_access(&claims)?;
        let claim = |name: &str| claims.text(name).ok_or_else(|| lacks(name));
        let tenant = match &self.tenant_claim {
            Some(name) => claim(name)?,
            None => self.fixed_tenant().unwrap_or(Tenant::DEFAULT),
        };
        let caller = format!("jwt:{}#{}", self.issuer, claim(&self.caller_claim)?);
        Ok(Some(Owner { tenant: tenant.into(), caller: caller.into() }))
    }

    fn guards(&self, tenant: &Tenant) -> bool {
        match self.fixed_tenant() {
            Some(only) => only == tenant.id.as_str(),
            None => self.tenants.is_empty() || self.tenants.contains(&tenant.id),
        }
    }

    fn may_know(&self, caller: &str) -> bool {
        let issuer = caller.strip_prefix("jwt:").and_then(|rest| rest.split_once('#'));
        issuer.is_some_and(|(issuer, _)| issuer == self.issuer)
    }

    fn schemes(&self) -> Vec<(String, SecurityScheme)> {
        let oidc = self.open_id_connect().map(|scheme| ("oidc".into(), scheme));
        [("jwt".into(), bearer_scheme(Some("JWT")))].into_iter().chain(oidc).collect()
    }
}

impl fmt::Debug for Jwt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jwt").field("issuer", &self.issuer).finish_non_exhaustive()
    }
}

fn is_web(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

fn refusal(problem: &str) -> Error {
    Error::Unauthenticated(format!("The token {problem}"))
}

fn lacks(claim: &str) -> Error {
    refusal(&format!("has no valid `{claim}` claim"))
}
