//! The claims of a token.

use jsonwebtoken::get_current_timestamp;
use serde_json::Value;
use url::Url;
use uuid::Uuid;

/// The domains that Microsoft Entra issues tokens from, in its public and national clouds.
const ENTRA_DOMAINS: &[&str] = &[
    "ciamlogin.com",
    "login.chinacloudapi.cn",
    "login.microsoftonline.com",
    "login.microsoftonline.us",
    "login.partner.microsoftonline.cn",
    "sts.chinacloudapi.cn",
    "sts.windows.net",
];

pub(super) struct Claims(pub Value);

impl Claims {
    /// The claim with exactly this name. If there is none, the name is read as a dotted path to a
    /// nested claim, as in `org.id`.
    fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or_else(|| name.split('.').fold(&self.0, |value, key| &value[key]))
    }

    /// The claim, if it is text and not empty.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.get(name).as_str().filter(|text| !text.is_empty())
    }

    /// The claim's text, or the texts in its list.
    pub(super) fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let claim = self.get(name);
        let values = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
        values.iter().filter_map(Value::as_str)
    }

    /// Whether the claim equals `wanted`, lists it, or has it among its space-separated words.
    pub(super) fn has_value(&self, name: &str, wanted: &str) -> bool {
        match self.get(name) {
            Value::String(text) => text == wanted || text.split(' ').any(|word| word == wanted),
            Value::Bool(flag) => wanted.parse() == Ok(*flag),
            _ => self.values(name).any(|value| value == wanted),
        }
    }

    pub(super) fn is_unexpired(&self) -> bool {
        self.0["exp"].as_u64().is_some_and(|expiry| get_current_timestamp() < expiry)
    }

    /// Entra gives any app of a directory a token for any API there. Only a role or a scope in the
    /// token shows that someone meant the app to have access.
    pub(super) fn is_from_entra_with_no_grant(&self) -> bool {
        let mut grants = self.values("roles").chain(self.values("scp"));
        self.is_from_entra() && grants.all(|grant| grant.trim().is_empty())
    }

    fn is_from_entra(&self) -> bool {
        let Some(issuer) = self.text("iss").and_then(|it| Url::parse(it).ok()) else {
            return false;
        };
        let host = format!(".{}", issuer.host_str().unwrap_or_default());
        // Under any other domain, an Entra token is recognized by having the same directory id in
        // both `tid` and `iss`.
        let directory = self.text("tid").filter(|id| Uuid::try_parse(id).is_ok());
        ENTRA_DOMAINS.iter().any(|domain| host.ends_with(&format!(".{domain}")))
            || directory.is_some_and(|id| issuer.path().contains(id))
    }
}
