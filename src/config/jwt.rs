//! `[[jwt]]`: an issuer whose tokens are accepted.

use std::time::Duration;

use serde::Deserialize;

use super::values::{Chain, Many, Parsed};
use crate::auth::{Algorithm, Jwt};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    issuer: String,
    audience: String,
    jwks_url: String,
    #[serde(default)]
    tenants: Many<String>,
    tenant_claim: Option<String>,
    caller_claim: Option<String>,
    algorithms: Option<Many<Algorithm>>,
    refresh_every: Option<Parsed<Duration>>,
}

impl Section {
    pub fn build(self) -> Jwt {
        Jwt::new(self.issuer, self.audience, self.jwks_url)
            .each(self.tenants, Jwt::tenant)
            .maybe(self.tenant_claim, Jwt::tenant_claim)
            .maybe(self.caller_claim, Jwt::caller_claim)
            .maybe(self.algorithms, Jwt::algorithms)
            .maybe(self.refresh_every.map(Parsed::get), Jwt::refresh_every)
    }
}
