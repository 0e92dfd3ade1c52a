//! An agent as the runtime holds it: with its type erased, and its panics contained.

use std::{
    fmt,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::{FutureExt, future::BoxFuture};
use taskhold_protocol::model::{AgentCard, AgentName, AgentVersion, Message};

use super::{
    Agent, CanceledTask, Conversation, Error, ErrorKind, Incoming, Options, Result, TaskContext,
    driver,
};
use crate::{
    run::{RunHandle, Setup, telemetry},
    worker::Worker,
};

const CREDENTIAL_HEADERS: [&str; 4] =
    ["authorization", "proxy-authorization", "x-api-key", "cookie"];

/// An agent together with the settings for running it. Any [`Agent`] converts into one, and so does
/// a [`Worker`].
///
/// ```
/// # use taskhold_core as taskhold;
/// use taskhold::agent::{Conversation, Hosted};
///
/// # async fn support(_: taskhold::TaskContext) -> taskhold::agent::Result<()> { Ok(()) }
/// let agent = Hosted::from(support).conversation(Conversation::Queue).max_running(20);
/// ```
#[derive(Clone)]
pub struct Hosted {
    /// The agent's name, which each task records in order to find its agent again.
    #[doc(hidden)]
    pub name: AgentName,
    #[doc(hidden)]
    pub card: Arc<AgentCard>,
    pub(crate) extended_card: Option<Arc<AgentCard>>,
    /// When the cards were read. They cannot have changed since.
    #[doc(hidden)]
    pub loaded_at: SystemTime,
    #[doc(hidden)]
    pub conversation: Conversation,
    pub(crate) steering: bool,
    #[doc(hidden)]
    pub max_running: Option<usize>,
    #[doc(hidden)]
    pub former_versions: Vec<(AgentVersion, Hosted)>,
    options: Options,
    executor: Executor,
}

#[derive(Clone)]
enum Executor {
    Rust(Arc<dyn DynAgent>),
    Worker(Arc<Worker>),
}

impl<A: Agent> From<A> for Hosted {
    fn from(agent: A) -> Self {
        let (card, extended_card, mut options) =
            (agent.card(), agent.extended_card(), agent.options());
        options.headers.retain(|name| !CREDENTIAL_HEADERS.contains(&name.as_str()));
        let extended_card = extended_card.map(Arc::new);
        Self { extended_card, options, ..Self::new(card, Executor::Rust(Arc::new(agent))) }
    }
}

impl From<Worker> for Hosted {
    fn from(worker: Worker) -> Self {
        Self::new(worker.default_card(), Executor::Worker(Arc::new(worker)))
    }
}

impl Hosted {
    fn new(card: AgentCard, executor: Executor) -> Self {
        Self {
            name: card.name.as_str().into(),
            card: card.into(),
            extended_card: None,
            loaded_at: SystemTime::now(),
            conversation: Conversation::default(),
            steering: false,
            max_running: None,
            former_versions: Vec::new(),
            options: Options::default(),
            executor,
        }
    }

    /// What to do with a new message in a conversation that has an unfinished task.
    pub fn conversation(self, conversation: Conversation) -> Self {
        Self { conversation, ..self }
    }

    /// Whether new tasks take messages while they work, for [`TaskContext::messages`] to read. Off
    /// by default.
    pub fn steering(self, steering: bool) -> Self {
        Self { steering, ..self }
    }

    /// The most tasks that run at once on the agents of this name, over all nodes and tenants. Others
    /// queue on disk, and parked tasks do not count.
    pub fn max_running(self, tasks: usize) -> Self {
        Self { max_running: Some(tasks), ..self }
    }

    /// Sets the version on the agent's card, which new tasks record.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.card).version = version.into();
        self
    }

    /// Lets the tasks that began on `version` finish on `code`. Tasks of a version that is not
    /// listed run on the present code.
    pub fn former_version(mut self, version: &str, code: impl Into<Hosted>) -> Self {
        self.former_versions.push((version.into(), code.into()));
        self
    }

    /// The code that runs the tasks of a listed former version.
    #[doc(hidden)]
    pub fn former(&self, version: &str) -> Option<&Self> {
        self.former_versions.iter().find(|(listed, _)| **listed == *version).map(|(_, code)| code)
    }

    /// The code that runs the tasks of this version.
    #[doc(hidden)]
    pub fn code_for(&self, version: &str) -> &Self {
        self.former(version).unwrap_or(self)
    }

    /// The worker that runs the agent's code, unless this process does.
    #[doc(hidden)]
    pub fn worker(&self) -> Option<&Arc<Worker>> {
        match &self.executor {
            Executor::Rust(_) => None,
            Executor::Worker(worker) => Some(worker),
        }
    }

    /// Whether both are copies of one agent, whatever their settings.
    pub(crate) fn has_same_code(&self, other: &Self) -> bool {
        match (&self.executor, &other.executor) {
            (Executor::Rust(one), Executor::Rust(other)) => Arc::ptr_eq(one, other),
            (Executor::Worker(one), Executor::Worker(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }

    /// Runs the agent from the top. A Rust agent that is stuck gets `catch_up_time` to catch up.
    pub(crate) fn run(&self, setup: Setup, catch_up_time: Duration) -> RunHandle {
        RunHandle::spawn(setup, "run", |run, outcomes| match self.executor.clone() {
            Executor::Rust(agent) => driver::run(agent, run, outcomes, catch_up_time).boxed(),
            Executor::Worker(worker) => worker.run(run, outcomes).boxed(),
        })
    }

    /// Runs the cancel hook.
    pub(crate) fn clean_up(&self, setup: Setup) -> RunHandle {
        RunHandle::spawn(setup, "cancel hook", |run, outcomes| match self.executor.clone() {
            Executor::Rust(agent) => driver::clean_up(agent, run, outcomes).boxed(),
            Executor::Worker(worker) => worker.clean_up(run, outcomes).boxed(),
        })
    }

    pub(crate) fn deduplicates(&self) -> bool {
        self.options.deduplicate
    }

    /// The headers to keep with each message.
    pub(crate) fn headers(&self) -> &[String] {
        &self.options.headers
    }

    /// The agent's direct reply, if it has one in time.
    pub(crate) async fn reply(&self, incoming: Incoming<'_>) -> Option<Message> {
        let Executor::Rust(agent) = &self.executor else { return None };
        let reply = tokio::time::timeout(self.options.reply_timeout, agent.reply(incoming));
        reply.await.unwrap_or_else(|elapsed| Err(elapsed.into())).unwrap_or_else(|error| {
            tracing::warn!(agent = %self.name, "no direct reply; starting a task instead");
            telemetry::log_cause(&error);
            None
        })
    }
}

impl fmt::Debug for Hosted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hosted").field("name", &self.name).finish_non_exhaustive()
    }
}

pub(super) trait DynAgent: Send + Sync {
    fn run(&self, task: TaskContext) -> BoxFuture<'_, Result<()>>;
    fn reply<'a>(&'a self, incoming: Incoming<'a>) -> BoxFuture<'a, Result<Option<Message>>>;
    fn on_cancel(&self, task: CanceledTask) -> BoxFuture<'_, Result<()>>;
}

// Each call is made inside the async block, so that a panic before its first await is caught too.
impl<A: Agent> DynAgent for A {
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
