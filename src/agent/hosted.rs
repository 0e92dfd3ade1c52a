//! An agent as the runtime holds it: with its type erased, and its panics contained.

use std::{panic::AssertUnwindSafe, sync::Arc, time::SystemTime};

use futures_util::{FutureExt, future::BoxFuture};

use super::{Agent, CanceledTask, Error, ErrorKind, Incoming, Options, Result, TaskContext, watch};
use crate::model::{AgentCard, Message};

const CREDENTIAL_HEADERS: [&str; 4] =
    ["authorization", "proxy-authorization", "x-api-key", "cookie"];

#[derive(Clone)]
pub struct Hosted {
    /// What tasks record, to find their agent again.
    pub name: Arc<str>,
    pub card: Arc<AgentCard>,
    pub extended_card: Option<Arc<AgentCard>>,
    /// When the cards were read. They cannot have changed since.
    pub loaded_at: SystemTime,
    options: Options,
    pub(super) agent: Arc<dyn Erased>,
}

impl Hosted {
    pub fn new(agent: impl Agent) -> Self {
        let (card, mut options) = (agent.card(), agent.options());
        options.headers.retain(|name| !CREDENTIAL_HEADERS.contains(&name.as_str()));
        Self {
            name: card.name.as_str().into(),
            card: card.into(),
            extended_card: agent.extended_card().map(Arc::new),
            loaded_at: SystemTime::now(),
            options,
            agent: Arc::new(agent),
        }
    }

    pub fn deduplicates(&self) -> bool {
        self.options.deduplicate
    }

    /// The headers to keep with each message.
    pub fn headers(&self) -> &[String] {
        &self.options.headers
    }

    /// The agent's direct reply, if it has one in time.
    pub async fn reply(&self, incoming: Incoming<'_>) -> Option<Message> {
        let reply = tokio::time::timeout(self.options.reply_timeout, self.agent.reply(incoming));
        reply.await.unwrap_or_else(|elapsed| Err(elapsed.into())).unwrap_or_else(|error| {
            tracing::warn!(agent = %self.name, "no direct reply; starting a task instead");
            watch::log_cause(&error);
            None
        })
    }
}

pub(super) trait Erased: Send + Sync {
    fn run(&self, task: TaskContext) -> BoxFuture<'_, Result<()>>;
    fn reply<'a>(&'a self, incoming: Incoming<'a>) -> BoxFuture<'a, Result<Option<Message>>>;
    fn on_cancel(&self, task: CanceledTask) -> BoxFuture<'_, Result<()>>;
}

// Each call is made inside the async block, so that a panic before its first await is caught too.
impl<A: Agent> Erased for A {
    fn run(&self, task: TaskContext) -> BoxFuture<'_, Result<()>> {
        contain(async { Agent::run(self, task).await })
    }

    fn reply<'a>(&'a self, incoming: Incoming<'a>) -> BoxFuture<'a, Result<Option<Message>>> {
        contain(async move { Agent::reply(self, incoming).await })
    }

    fn on_cancel(&self, task: CanceledTask) -> BoxFuture<'_, Result<()>> {
        contain(async { Agent::on_cancel(self, task).await })
    }
}

/// Turns a panic into an error. The panic hook has already reported its text.
fn contain<'a, T>(call: impl Future<Output = Result<T>> + Send + 'a) -> BoxFuture<'a, Result<T>> {
    let panicked = |_| Err(Error::new(ErrorKind::Internal, "the agent panicked"));
    AssertUnwindSafe(call).catch_unwind().map(move |result| result.unwrap_or_else(panicked)).boxed()
}
