//! An agent whose code runs in another program, a worker, that is reached over HTTP.
//!
//! The worker replays the journal itself, and names each new step or wait that it comes to. Those
//! are then ordinary [`operations`] here, so they mean what they mean in Rust. [`relay`] makes
//! attempts at the worker until the task ends or parks. Each is one [`exchange`] of the lines in
//! [`wire`], and [`health`] decides what follows one that fails. docs/workers.md has the protocol.

mod exchange;
mod health;
mod operations;
mod relay;
mod wire;

use std::{fmt, sync::Arc, time::Duration};

use url::Url;

use self::{
    exchange::{Endpoint, Fault},
    health::Backoff,
    relay::Relay,
    wire::{Attempt, Line, Subject},
};
use crate::{
    Agent, AgentCard, TaskContext,
    agent::{CanceledTask, Result},
};

/// An agent in any language, with durable steps. The Python package `taskhold` makes workers.
///
/// ```no_run
/// use taskhold::{Server, agents::Worker};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let report = Worker::new("http://127.0.0.1:9000/".parse()?, std::env::var("WORKER_SECRET")?);
/// Server::builder().agent(report).run().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Worker {
    name: String,
    endpoint: Endpoint,
    duplex: bool,
    /// Held by the one task that may run, of those that keep losing their worker.
    quarantine: Arc<tokio::sync::Mutex<()>>,
}

impl Worker {
    /// The worker at `url`, which checks that its requests were signed with `secret`.
    pub fn new(url: Url, secret: impl AsRef<[u8]>) -> Self {
        Self {
            name: "worker".into(),
            endpoint: Endpoint::new(url, secret.as_ref()),
            duplex: true,
            quarantine: Arc::default(),
        }
    }

    /// The name on its card, which its tasks record. `worker` by default.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Whether a request stays open while the worker replies, which it does by default. Turn this
    /// off behind a proxy that buffers requests. Each step then takes two requests.
    pub fn duplex(self, duplex: bool) -> Self {
        Self { duplex, ..self }
    }

    /// How long the worker may be silent before it is given up for dead. A minute by default.
    /// Heartbeats break the silence, so this is no limit on a step.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.endpoint.timeout = timeout;
        self
    }

    /// One attempt at the worker's cancel hook.
    async fn clean_up(&self, attempt: &Attempt<'_>) -> Result<Result<()>, Fault> {
        let mut exchange = self.endpoint.post(wire::encode(attempt), false).await?;
        let result = match exchange.hear().await? {
            Line::Complete { .. } => Ok(()),
            Line::Fail(error) => Err(error),
            _ => return Err(Fault::garbled("a cancel hook may only complete or fail")),
        };
        exchange.finish().await;
        Ok(result)
    }
}

impl Agent for Worker {
    fn card(&self) -> AgentCard {
        AgentCard::new(&self.name, "An agent that runs on taskhold.")
    }

    async fn run(&self, task: TaskContext) -> Result<()> {
        Relay::new(self, &task).run().await
    }

    /// The runtime limits how long this goes on for.
    async fn on_cancel(&self, task: CanceledTask) -> Result<()> {
        let journal = wire::journal(task.journal());
        let attempt = Attempt {
            canceled: true,
            ..Attempt::new(Subject::canceled(&task), &journal, self.endpoint.heartbeat())
        };
        let mut backoff = Backoff::default();
        loop {
            match self.clean_up(&attempt).await {
                Ok(result) => return result,
                Err(fault @ Fault::Garbled(_)) => return Err(fault.into_error()),
                Err(fault) if backoff.failures() == 0 => {
                    tracing::warn!(error = %fault, "the cancel hook is waiting for its worker");
                }
                Err(_) => {}
            }
            backoff.pause().await;
        }
    }
}

// A URL may hold a credential.
impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("name", &self.name).finish_non_exhaustive()
    }
}
