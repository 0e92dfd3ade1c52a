//! Tenants: each has its own agent, its own limits and its own tasks.

use std::{collections::HashMap, fmt, sync::Arc};

use async_trait::async_trait;

use crate::{
    agent::{Agent, Hosted},
    model::{Error, TenantId},
    signature::SigningSecret,
};

/// One customer of a server.
#[derive(Clone)]
pub struct Tenant {
    pub(crate) id: TenantId,
    pub(crate) agent: Hosted,
    former_agents: Vec<Hosted>,
    pub(crate) limits: Limits,
    pub(crate) signing_secrets: Vec<SigningSecret>,
}

impl Tenant {
    /// The id of the tenant that serves requests which name none.
    pub const DEFAULT: &str = "default";

    /// A tenant whose tasks `agent` does.
    pub fn new(id: impl Into<TenantId>, agent: impl Agent) -> Self {
        let (id, agent) = (id.into(), Hosted::new(agent));
        Self {
            id,
            agent,
            former_agents: Vec::new(),
            limits: Limits::default(),
            signing_secrets: Vec::new(),
        }
    }

    /// Keeps an agent that takes no new tasks, so that the ones it began can finish.
    pub fn former_agent(mut self, agent: impl Agent) -> Self {
        self.former_agents.push(Hosted::new(agent));
        self
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Signs the tenant's webhook deliveries. Each secret that is added signs them, so that
    /// receivers can move from one to the next.
    pub fn signing_secret(mut self, secret: SigningSecret) -> Self {
        self.signing_secrets.push(secret);
        self
    }

    /// The tenant's id.
    pub fn id(&self) -> &TenantId {
        &self.id
    }

    pub(crate) fn agent_named(&self, name: &str) -> Option<&Hosted> {
        [&self.agent].into_iter().chain(&self.former_agents).find(|agent| &*agent.name == name)
    }
}

impl fmt::Debug for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tenant").field("id", &self.id).finish_non_exhaustive()
    }
}

/// What one tenant may use of one node.
#[derive(Clone, Debug)]
pub struct Limits {
    pub(crate) running: usize,
    pub(crate) queued: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { running: 2_500, queued: 100_000 }
    }
}

impl Limits {
    /// The most tasks that run at once; 2,500 by default. Others queue on disk. Parked tasks do not
    /// count.
    pub fn max_running(self, running: usize) -> Self {
        Self { running, ..self }
    }

    /// The most tasks that queue before new ones are refused; 100,000 by default.
    pub fn max_queued(self, queued: usize) -> Self {
        Self { queued, ..self }
    }
}

/// Finds tenants by id. It is asked for each call and each task that wakes, so it should be quick.
#[async_trait]
pub trait Tenants: Send + Sync + 'static {
    /// The tenant, or `None` if there is none of that id.
    async fn get(&self, id: &TenantId) -> Result<Option<Arc<Tenant>>, Error>;
}

#[async_trait]
impl Tenants for HashMap<TenantId, Arc<Tenant>> {
    async fn get(&self, id: &TenantId) -> Result<Option<Arc<Tenant>>, Error> {
        Ok(HashMap::get(self, id).cloned())
    }
}
