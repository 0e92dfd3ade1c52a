//! `[tenants.ID]`.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use taskhold_agents::Demo;
use taskhold_core::{ApiKey, Limits, Tenant, agent::Hosted, push::SigningSecret};
use taskhold_protocol::model::AgentCard;

use super::{
    Error,
    agents::{Agents, DEMO},
    card,
    values::{Chain, Many, Parsed},
};
use crate::server::SettingProblem;

/// The caller that `TASKHOLD_API_KEY` stands for.
const DEFAULT_CALLER: &str = "default";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    agent: String,
    keys: Option<BTreeMap<String, Many<String>>>,
    #[serde(default)]
    open: bool,
    #[serde(default)]
    mcp: bool,
    card: Option<card::Section>,
    extended_card: Option<card::Section>,
    #[serde(default)]
    limits: LimitsSection,
    deadline: Option<Parsed<Duration>>,
    retention: Option<Parsed<Duration>>,
    #[serde(default)]
    signing_secret: Many<Parsed<SigningSecret>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LimitsSection {
    requests_per_second: Option<u32>,
    burst: Option<u32>,
    max_running: Option<usize>,
    max_queued: Option<usize>,
    max_streams: Option<usize>,
    max_connections: Option<usize>,
    max_buffered_bytes: Option<usize>,
}

impl Section {
    pub(super) fn demo() -> Self {
        Self { agent: DEMO.into(), ..Self::default() }
    }

    pub(super) fn build(self, id: &str, agents: &Agents) -> Result<Tenant, SettingProblem> {
        let unknown = || SettingProblem::no_such_agent(id, agents.all().map(|agent| &*agent.name));
        let agent = agents.get(&self.agent).ok_or_else(unknown)?;
        self.build_with(id, agent, agents)
    }

    /// Builds a tenant of the database. Its agent may have left the file since it was stored.
    pub(super) fn build_stored(self, id: &str, agents: &Agents) -> Result<Tenant, SettingProblem> {
        let agent = agents.get(&self.agent).cloned();
        let is_agent_missing = agent.is_none();
        let agent = agent.unwrap_or_else(|| {
            let mut stand_in = Hosted::from(Demo);
            stand_in.name = self.agent.as_str().into();
            stand_in.card = AgentCard::new(&self.agent, "This agent is unavailable.").into();
            stand_in
        });
        let mut tenant = self.build_with(id, &agent, agents)?;
        (tenant.is_stored, tenant.is_agent_missing) = (true, is_agent_missing);
        Ok(tenant)
    }

    fn build_with(
        self,
        id: &str,
        agent: &Hosted,
        agents: &Agents,
    ) -> Result<Tenant, SettingProblem> {
        let mut tenant = Tenant::new(id, agent.clone());
        // A task finishes on the agent that began it, even if its tenant has another agent by then.
        // And it may call any of them.
        tenant.other_agents = agents.all().cloned().collect();
        tenant.declared_open = self.open;

        if let Some(callers) = self.keys {
            for (caller, keys) in callers {
                tenant = tenant.each(keys, |tenant, key| tenant.key(&caller, key));
            }
            // Removing the last key must not leave the tenant without authentication.
            if tenant.keys.is_empty() {
                return Err(SettingProblem::new(
                    &["tenants", id, "keys"],
                    "holds no key; add one, or remove it",
                ));
            }
        }

        let public = self.card.unwrap_or_default().over(AgentCard::clone(&agent.card));
        let extended = self.extended_card.map(|fields| fields.extending(public.clone()));
        Ok(tenant
            .card(public)
            .maybe(extended, Tenant::extended_card)
            .mcp(self.mcp)
            .limits(self.limits.build())
            .maybe(self.deadline.map(Parsed::get), Tenant::deadline)
            .maybe(self.retention.map(Parsed::get), Tenant::retention)
            .each(self.signing_secret.into_iter().map(Parsed::get), Tenant::signing_secret))
    }
}

impl LimitsSection {
    fn build(self) -> Limits {
        Limits::default()
            .maybe(self.requests_per_second, Limits::requests_per_second)
            .maybe(self.burst, Limits::burst)
            .maybe(self.max_running, Limits::max_running)
            .maybe(self.max_queued, Limits::max_queued)
            .maybe(self.max_streams, Limits::max_streams)
            .maybe(self.max_connections, Limits::max_connections)
            .maybe(self.max_buffered_bytes, Limits::max_buffered_bytes)
    }
}

/// Gives the default tenant the key in `TASKHOLD_API_KEY`, which wins over `open` in the file.
pub(super) fn protect_default(
    tenants: &mut BTreeMap<String, Section>,
    key: String,
) -> Result<(), Error> {
    if let Some(why_unusable) = ApiKey::new(&key).why_unusable() {
        let fix = "unset it, or make a key with `taskhold keygen`";
        return Err(Error(format!("TASKHOLD_API_KEY {why_unusable}; {fix}")));
    }
    let tenant = tenants.get_mut(Tenant::DEFAULT).ok_or_else(|| {
        let fix = "unset it, or add `[tenants.default]`";
        Error(format!("TASKHOLD_API_KEY is for the default tenant, and there is none; {fix}"))
    })?;
    tenant.open = false;
    let callers = tenant.keys.get_or_insert_default();
    // The file may already list this key, under a caller's name of its own choice. Then it is not
    // added again.
    if !callers.values().flat_map(Many::iter).any(|listed| listed.trim() == key.trim()) {
        let listed = callers.remove(DEFAULT_CALLER).unwrap_or_default();
        callers.insert(DEFAULT_CALLER.into(), listed.into_iter().chain([key]).collect());
    }
    Ok(())
}
