//! Tenants: each has its own agent, cards, callers, limits and tasks.

mod directory;
mod key;
mod limits;

use std::{
    fmt,
    time::{Duration, SystemTime},
};

pub use directory::{Directory, Tenants};
pub use key::ApiKey;
pub use limits::Limits;
use taskhold_protocol::model::{AgentCard, Message, TenantId, Timestamp};

use crate::{
    agent::Hosted,
    signature::SigningSecret,
    task::{Origin, Request},
};

/// One customer of a server.
///
/// ```
/// # use taskhold_core as taskhold;
/// use taskhold::{Limits, Tenant};
///
/// # async fn support(_: taskhold::TaskContext) -> taskhold::agent::Result<()> { Ok(()) }
/// # let (ops_key, billing_key) = ("one", "two");
/// let acme = Tenant::new("acme", support)
///     .key("ops", ops_key)
///     .key("billing", billing_key)
///     .limits(Limits::default().requests_per_second(200));
/// ```
#[derive(Clone)]
pub struct Tenant {
    #[doc(hidden)]
    pub id: TenantId,
    #[doc(hidden)]
    pub agent: Hosted,
    #[doc(hidden)]
    pub other_agents: Vec<Hosted>,
    /// The API keys, each with the name of its caller.
    #[doc(hidden)]
    pub keys: Vec<(String, ApiKey)>,
    #[doc(hidden)]
    pub declared_open: bool,
    #[doc(hidden)]
    pub limits: Limits,
    #[doc(hidden)]
    pub deadline: Option<Duration>,
    #[doc(hidden)]
    pub retention: Option<Duration>,
    #[doc(hidden)]
    pub serves_mcp: bool,
    /// Whether its settings are in the database.
    #[doc(hidden)]
    pub is_stored: bool,
    /// Whether the agent that its settings name is gone. `agent` then only supplies a card.
    #[doc(hidden)]
    pub is_agent_missing: bool,
    pub(crate) signing_secrets: Vec<SigningSecret>,
}

impl Tenant {
    /// The id of the tenant that serves requests which name none.
    pub const DEFAULT: &str = "default";

    /// Creates a tenant whose tasks are run by `agent`.
    pub fn new(id: impl Into<TenantId>, agent: impl Into<Hosted>) -> Self {
        Self {
            id: id.into(),
            agent: agent.into(),
            other_agents: Vec::new(),
            keys: Vec::new(),
            declared_open: false,
            limits: Limits::default(),
            deadline: None,
            retention: None,
            serves_mcp: false,
            is_stored: false,
            is_agent_missing: false,
            signing_secrets: Vec::new(),
        }
    }

    /// Keeps an agent that takes no new tasks, so that the ones it began can finish.
    pub fn former_agent(mut self, agent: impl Into<Hosted>) -> Self {
        self.other_agents.push(agent.into());
        self
    }

    /// Adds an agent that clients cannot reach, and that tasks can [`call`](crate::TaskContext::call)
    /// by `name`.
    pub fn other_agent(mut self, name: &str, agent: impl Into<Hosted>) -> Self {
        let mut agent = agent.into();
        agent.name = name.into();
        self.other_agents.push(agent);
        self
    }

    /// Uses this card in place of the agent's own. Tasks still record the agent's own name.
    pub fn card(mut self, card: AgentCard) -> Self {
        (self.agent.card, self.agent.loaded_at) = (card.into(), SystemTime::now());
        self
    }

    /// Gives callers this extended card, in place of any that the agent has.
    pub fn extended_card(mut self, card: AgentCard) -> Self {
        self.agent.extended_card = Some(card.into());
        self
    }

    /// Lets in whoever sends `key`, as the caller `key:CALLER`.
    ///
    /// A caller may have several keys, so that one can be replaced with no downtime.
    pub fn key(mut self, caller: impl Into<String>, key: impl AsRef<str>) -> Self {
        self.keys.push((caller.into(), ApiKey::new(key.as_ref())));
        self
    }

    /// Lets in everyone, as one caller: anybody can read and cancel anybody's tasks.
    pub fn open(self) -> Self {
        Self { declared_open: true, ..self }
    }

    /// Whether to also serve the agent as MCP tools, at `/{tenant}/mcp`. It is off by default.
    pub fn mcp(self, serves_mcp: bool) -> Self {
        Self { serves_mcp, ..self }
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Fails each new task that has not finished this long after it was accepted, whether it is
    /// running or waiting. There is no deadline by default.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Erases each task this long after it finished, or later if it has a webhook delivery pending.
    /// By default tasks are kept for ever.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// Signs the tenant's webhooks with `secret`. If you add several secrets, each webhook has a
    /// signature from each, so that receivers can move from one secret to the next.
    pub fn signing_secret(mut self, secret: SigningSecret) -> Self {
        self.signing_secrets.push(secret);
        self
    }

    /// The tenant's id.
    pub fn id(&self) -> &TenantId {
        &self.id
    }

    /// Whether everyone is let in. A tenant that is declared open and also has keys is not open.
    /// The start-up check for that mistake never sees tenants that are looked up at run time, so
    /// the safe choice is made here.
    #[doc(hidden)]
    pub fn is_open(&self) -> bool {
        self.declared_open && self.keys.is_empty()
    }

    #[doc(hidden)]
    pub fn agent_named(&self, name: &str) -> Option<&Hosted> {
        self.agents().find(|agent| &*agent.name == name)
    }

    /// The agent that takes new tasks, and then all the others.
    #[doc(hidden)]
    pub fn agents(&self) -> impl Iterator<Item = &Hosted> {
        (!self.is_agent_missing).then_some(&self.agent).into_iter().chain(&self.other_agents)
    }

    /// How a task of one of this tenant's agents begins, if it begins now.
    pub(crate) fn origin(&self, agent: &Hosted, message: Message, request: Request) -> Origin {
        let at = Timestamp::now();
        Origin {
            at,
            version: agent.card.version.clone(),
            preamble: Vec::new(),
            message,
            request,
            deadline: self.deadline.map(|span| at + span),
            retries: None,
            key_format: Origin::KEY_FORMAT,
            steering: agent.steering,
            parent: None,
        }
    }
}

impl fmt::Debug for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tenant").field("id", &self.id).finish_non_exhaustive()
    }
}
