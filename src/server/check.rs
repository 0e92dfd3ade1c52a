//! Finds what is incomplete, contradictory or unsafe in a server's settings, before it starts.
//!
//! Settings are named as in the configuration file, so that the `config` module can find the line
//! of each.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use axum::http::uri::Authority;
use taskhold_core::{
    ApiKey, Tenant,
    agent::{Conversation, Hosted},
    store::Store,
};
use taskhold_protocol::model::{Part, TenantId, limits};
use url::Url;

use super::{Builder, StartError, builder::Database};
use crate::{store::SCHEMES, transport::RESERVED_SEGMENTS};

/// A setting that is wrong. Its text never holds a secret.
#[derive(Debug)]
pub struct SettingProblem {
    /// The path of keys to the setting.
    pub setting: Vec<String>,
    /// What is wrong and how to fix it, worded to follow the setting's name.
    pub problem: String,
}

impl SettingProblem {
    pub fn new(setting: &[&str], problem: impl Into<String>) -> Self {
        Self {
            setting: setting.iter().map(|key| key.to_string()).collect(),
            problem: problem.into(),
        }
    }

    pub fn no_such_agent<'a>(tenant: &str, known: impl Iterator<Item = &'a str>) -> Self {
        let known = Vec::from_iter(known).join(", ");
        let problem = format!("names no agent; add one under `[agents]`, or choose from: {known}");
        Self::new(&["tenants", tenant, "agent"], problem)
    }
}

impl fmt::Display for SettingProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.setting.join("."), self.problem)
    }
}

impl From<SettingProblem> for StartError {
    fn from(invalid: SettingProblem) -> Self {
        Self::Settings(invalid.to_string())
    }
}

fn require(holds: bool, setting: &[&str], problem: &str) -> Result<(), SettingProblem> {
    if holds { Ok(()) } else { Err(SettingProblem::new(setting, problem)) }
}

const SPELLING: &str = "must be named with letters and digits, and `-`, `_` or `.` after the first";

fn fits_a_path(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && name.len() <= limits::ID_BYTES
}

fn check_agent(agent: &Hosted) -> Result<(), SettingProblem> {
    let (name, version) = (&*agent.name, &agent.card.version);
    let positive = "must be at least 1; leave it out for no limit";
    require(agent.max_running != Some(0), &["agents", name, "max_running"], positive)?;
    let problem =
        format!("lists {version:?}, which is the present version; give the agent a new `version`");
    require(agent.former(version).is_none(), &["agents", name, "former_versions"], &problem)
}

/// Refuses settings that need an optional part which the store does not have.
pub(super) fn check_store(
    store: &dyn Store,
    tenants: &BTreeMap<TenantId, Tenant>,
    has_schedules: bool,
) -> Result<(), StartError> {
    let refuse = |problem: String| Err(StartError::Settings(problem));
    for tenant @ Tenant { id, .. } in tenants.values() {
        if tenant.retention.is_some() && store.eraser().is_none() {
            return refuse(format!(
                "the tenant {id} has a retention, but this store cannot erase tasks"
            ));
        }
        let mut agents = tenant.agents();
        if agents.any(|agent| agent.conversation != Conversation::Parallel)
            && store.conversations().zip(store.inboxes()).is_none()
        {
            return refuse(format!(
                "the tenant {id} has conversations that are not parallel, but this store cannot keep them"
            ));
        }
    }
    if has_schedules && store.scheduler().zip(store.inboxes()).is_none() {
        return refuse("there are schedules, but this store cannot keep them".into());
    }
    Ok(())
}

impl Builder {
    pub(crate) fn check(&self) -> Result<(), SettingProblem> {
        let has_tenants = !self.tenants.is_empty() || self.access.resolver.is_some();
        require(has_tenants, &["tenants"], "is empty, so there is no agent; add one with `agent`")?;
        if let Some(Err(problem)) = &self.signer {
            return Err(SettingProblem::new(
                &["server", "sign_cards"],
                format!("cannot be used: {problem}"),
            ));
        }
        self.check_sizes()?;
        self.check_names()?;
        self.check_jwts()?;
        self.tenants.values().try_for_each(|tenant| self.check_tenant(tenant))?;
        self.check_schedules()?;
        self.check_keys()
    }

    /// The settings that are allowed, but are probably mistakes.
    pub(crate) fn warnings(&self) -> Vec<SettingProblem> {
        let short = "is short enough to guess; make a key with `taskhold keygen`";
        let guessable = self.keys().filter(|(_, key)| key.is_guessable());
        let mut warnings: Vec<_> =
            guessable.map(|(setting, _)| SettingProblem::new(&setting, short)).collect();
        if self.listen.ip().is_unspecified() && self.public_url.is_none() {
            let problem = format!("is not set, so cards will send clients to {}", self.listen);
            warnings.push(SettingProblem::new(&["server", "public_url"], problem));
        }
        warnings
    }

    fn check_sizes(&self) -> Result<(), SettingProblem> {
        for (name, value) in [
            ("max_running", self.node.max_running),
            ("max_request_bytes", self.max_request_bytes),
            ("max_task_bytes", self.node.max_task_bytes),
            ("max_connections", self.max_connections.unwrap_or(1)),
            ("max_buffered_bytes", self.max_buffered_bytes.unwrap_or(1)),
        ] {
            require(value > 0, &["server", name], "must be at least 1")?;
        }
        let is_within_a_day = self.drain_timeout.as_secs() <= 24 * 3600;
        require(is_within_a_day, &["server", "drain_timeout"], "must be a day at most")
    }

    fn check_names(&self) -> Result<(), SettingProblem> {
        if let Database::Url(url) = &self.database {
            let is_known =
                url.split_once("://").is_some_and(|(scheme, _)| SCHEMES.contains(&scheme));
            require(is_known, &["server", "database"], "must be sqlite://PATH or postgres://...")?;
        }
        let web_url = |text: &str| {
            Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
        };
        let is_base = |url: Url| {
            !url.authority().contains('@') && url.query().is_none() && url.fragment().is_none()
        };
        require(
            self.public_url.iter().all(|url| web_url(url).is_some_and(is_base)),
            &["server", "public_url"],
            "must be an http or https URL with no user and no query, as in https://example.com",
        )?;
        let is_origin = |text: &String| {
            text == "*"
                || web_url(text).is_some_and(|url| url.origin().ascii_serialization() == *text)
        };
        require(
            self.access.origins.iter().all(is_origin),
            &["server", "cors_origins"],
            "must list origins as browsers send them, such as https://example.com, or be \"*\"",
        )?;
        let is_host = |text: &String| {
            !text.contains('*')
                && text.parse::<Authority>().is_ok_and(|parsed| parsed.host() == text)
        };
        require(
            self.access.hosts.iter().all(is_host),
            &["server", "allowed_hosts"],
            "must list whole host names, with no scheme and no port",
        )
    }

    fn check_jwts(&self) -> Result<(), SettingProblem> {
        for (index, jwt) in self.access.jwts.iter().enumerate() {
            let invalid =
                |key, problem| Err(SettingProblem::new(&["jwt", &index.to_string(), key], problem));
            if let Some((key, problem)) = jwt.why_unusable() {
                return invalid(key, problem.to_owned());
            }
            for id in jwt.tenants.iter().map(|id| id.as_str()).chain(jwt.fixed_tenant()) {
                let fault = match self.tenants.get(id) {
                    Some(tenant) if tenant.is_open() => "is open to everyone",
                    None if self.access.resolver.is_none() => "does not exist",
                    _ => continue,
                };
                let fix = "list the tenants that these tokens are for";
                return invalid(
                    "tenants",
                    format!("means the tenant {id:?}, which {fault}; {fix}"),
                );
            }
        }
        Ok(())
    }

    pub(super) fn check_tenant(&self, tenant: &Tenant) -> Result<(), SettingProblem> {
        let id = tenant.id.as_str();
        let here = ["tenants", id];
        require(fits_a_path(id), &here, SPELLING)?;
        let is_unreserved = !RESERVED_SEGMENTS.contains(&id);
        require(is_unreserved, &here, "is named after a path that the server uses; rename it")?;

        let is_contradictory = tenant.declared_open && !tenant.keys.is_empty();
        require(
            !is_contradictory,
            &["tenants", id, "open"],
            "contradicts its `keys`; remove one of them",
        )?;
        if let Some(exposure) = self.exposure()
            && !tenant.declared_open
            && !tenant.is_stored
            && !self.authenticates(tenant)
        {
            let variable = if id == Tenant::DEFAULT { " (or set TASKHOLD_API_KEY)" } else { "" };
            let problem = format!(
                "has no authentication, but {exposure}; give the tenant `keys`{variable}, or set \
                 `open = true` on it to make everyone one caller"
            );
            return Err(SettingProblem::new(&here, problem));
        }
        // Zero means "never" to many programs, and here it would mean "at once".
        for (name, span) in [("deadline", tenant.deadline), ("retention", tenant.retention)] {
            let problem = "must be more than zero; leave it out for none";
            require(span.is_none_or(|span| !span.is_zero()), &["tenants", id, name], problem)?;
        }
        tenant.agents().try_for_each(check_agent)?;
        self.check_limits(tenant)
    }

    fn check_schedules(&self) -> Result<(), SettingProblem> {
        for (name, schedule) in &self.schedules {
            require(fits_a_path(name) && name.len() <= 200, &["schedules", name], SPELLING)?;
            let is_known =
                self.tenants.contains_key(&schedule.tenant) || self.access.resolver.is_some();
            let unknown = format!("names no tenant: there is no {:?}", schedule.tenant);
            require(is_known, &["schedules", name, "tenant"], &unknown)?;
            let is_empty = |part: &Part| part.as_text().is_some_and(|text| text.trim().is_empty());
            let is_valid =
                schedule.message.validate().is_ok() && !schedule.message.parts.iter().all(is_empty);
            require(
                is_valid,
                &["schedules", name, "message"],
                "must be a message that is not empty",
            )?;
            let is_caller = schedule.caller.iter().all(|it| limits::check_id("caller", it).is_ok());
            require(
                is_caller,
                &["schedules", name, "caller"],
                "must be a caller's name, such as key:ops",
            )?;
        }
        Ok(())
    }

    fn check_limits(&self, tenant: &Tenant) -> Result<(), SettingProblem> {
        let (id, limits) = (tenant.id.as_str(), &tenant.limits);
        let at = |name| ["tenants", id, "limits", name];
        let positive = "must be at least 1; leave it out for the default";
        require(limits.running != Some(0), &at("max_running"), positive)?;
        require(limits.connections != Some(0), &at("max_connections"), positive)?;
        require(limits.buffered_bytes != Some(0), &at("max_buffered_bytes"), positive)?;
        require(limits.rate != Some(0), &at("requests_per_second"), positive)?;
        require(limits.burst != Some(0), &at("burst"), positive)?;
        let has_no_effect = limits.burst.is_some() && limits.rate.is_none();
        require(!has_no_effect, &at("burst"), "has no effect without `requests_per_second`")?;

        let is_shared = self.is_shared() || tenant.is_stored;
        let one_tenant_can_take_all =
            is_shared && self.node.max_running == 1 && limits.running.is_none();
        let problem = "must be at least 2 with several tenants, or one of them could take it all";
        require(!one_tenant_can_take_all, &["server", "max_running"], problem)
    }

    fn check_keys(&self) -> Result<(), SettingProblem> {
        let mut holders = HashMap::new();
        for (setting, key) in self.keys() {
            let problem = match (key.why_unusable(), holders.insert(key.digest(), setting.clone()))
            {
                (Some(why_unusable), _) => {
                    format!("{why_unusable}; make a key with `taskhold keygen`")
                }
                (_, Some(other)) if other != setting => {
                    format!("is the same key as `{}`; each needs its own", other.join("."))
                }
                _ => continue,
            };
            return Err(SettingProblem::new(&setting, problem));
        }
        Ok(())
    }

    /// Every key, with the setting that holds it.
    pub(super) fn keys(&self) -> impl Iterator<Item = (Vec<&str>, &ApiKey)> {
        let admin = self.access.admin_key.iter().map(|key| (vec!["server", "admin_key"], key));
        admin.chain(self.tenants.values().flat_map(|tenant| {
            let keys = tenant.keys.iter();
            keys.map(|(caller, key)| (vec!["tenants", &tenant.id, "keys", caller], key))
        }))
    }
}
