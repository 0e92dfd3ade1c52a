//! Keeps tasks moving: one actor for each live task, and the machinery around them.
//!
//! - The `router` knows which tasks have an actor, spawns one on demand, and drops it when idle.
//! - An `actor` is its task's only writer, and keeps it in memory as a `live` task.
//!   `planning` decides whether the task runs, and a suspect runs only on `trial`.
//! - When a task parks, its actor may leave it `warm`, so that the next one need not replay it.
//! - Input from other nodes and from other tasks goes through the `inbox`.
//! - An actor uses `perform` for calls that need the runtime, `family` to reach its parent and its
//!   children, and `line` to let the next task of its conversation start.
//! - The `dispatcher` starts queued tasks and due timers, as `admission` allows.
//! - The `maintenance` loops hold the node's `lease`, and recover what dead nodes left.
//! - The `waiting` loops look after deadlines and held tasks.
//! - Only in an agent's tests, a [`TestClock`] skips to the timers.
//! - A [`Subscription`] follows one task's events, wherever the task is.
//!
//! Memory is only a cache of the store. So whenever the state of a task is in doubt, as after a
//! failed commit, a lost race or a panic, the node can forget the task and load it again.

mod actor;
mod admission;
mod check;
mod commit;
mod creation;
mod dispatcher;
mod family;
mod host;
mod inbox;
mod lease;
mod line;
mod live;
mod maintenance;
mod node;
mod perform;
mod planning;
mod router;
mod subscription;
mod test_clock;
mod trial;
mod waiting;
mod warm;
mod writing;

use std::{sync::Arc, time::Duration};

pub use check::{TaskCheck, TaskFinding, check_export, check_tasks};
pub use creation::NewTask;
pub(crate) use inbox::{Answering, Creation, Input};
use kameo::{
    actor::{ActorRef, Spawn},
    mailbox,
};
pub use lease::Term;
pub use line::Turn;
pub use node::{Node, Settings};
pub use subscription::Subscription;
use taskhold_protocol::model::{Error, TaskId, Timestamp};
pub use test_clock::TestClock;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout, timeout_at},
};

use self::{
    actor::ActorRequest,
    host::TaskHost,
    live::LiveTask,
    router::{Router, RouterMessage},
};
use crate::{background::Loops, store, store::Store, task::View, tenant::Directory};

/// No caller waits longer than this for an actor, whatever the store is doing.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Why an actor did not do as it was asked.
#[derive(Debug)]
pub enum Refusal {
    /// Another writer changed the task first. Read the task again, and retry.
    Raced,
    Error(Error),
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// The entry point for all operations on the node's tasks.
#[derive(Clone)]
pub struct Supervisor {
    router: ActorRef<Router>,
    node: Arc<Node>,
}

impl Supervisor {
    /// Joins the store as a new node, and takes up whatever work is waiting there. The background
    /// loops run in `loops`.
    pub async fn start(
        store: Arc<dyn Store>,
        tenants: Arc<Directory>,
        settings: Settings,
        loops: &mut Loops,
    ) -> store::Result<Self> {
        let node = Arc::new(Node::new(store, tenants, settings));
        let router =
            Router::spawn_with_mailbox((node.clone(), loops.panics.clone()), mailbox::unbounded());
        let supervisor = Self { router, node };
        maintenance::start(&supervisor, loops).await?;
        loops.spawn("dispatcher", &supervisor, dispatcher::run);
        Ok(supervisor)
    }

    pub fn node(&self) -> &Arc<Node> {
        &self.node
    }

    /// Creates a task. Once it is on disk, returns it and the events from there on. Unless it starts
    /// eagerly, that is the task as it was created.
    ///
    /// A task whose agent returns without waiting for anything needs no actor: nobody else knows of
    /// it before its only commit.
    pub async fn create(&self, new: NewTask) -> Result<(View, Subscription), Refusal> {
        let (node, router, eager_start) =
            (self.node.clone(), self.router.downgrade(), new.eager_start);
        let host = TaskHost { term: node.lease.term(), node, actor: Arc::default(), router };
        let mut task = LiveTask::create(new, host)?;
        let (view, events) = if eager_start && task.start_eagerly() {
            timeout(REQUEST_TIMEOUT, task.advance()).await.map_err(|_| Error::Unavailable)??;
            let events = task.channel.subscribe();
            (task.machine.view, events)
        } else {
            let id = task.row.id.clone();
            let (view, events) = self.ask(&id, |reply| ActorRequest::Adopt(task, reply)).await?;
            (*view, events)
        };
        let subscription = Subscription::live(self, &view, events);
        Ok((view, subscription))
    }

    /// Starts no more steps, gives the running ones until `deadline` to end, and hands every task
    /// back to the store. Subscriptions that are still open then end with an error. The node
    /// retires only once `other_work` has finished too.
    pub async fn drain(&self, deadline: Instant, other_work: impl Future<Output = ()>) {
        self.node.begin_draining();
        let (done, drained) = oneshot::channel();
        self.send_to_router(RouterMessage::Drain(done));
        _ = tokio::join!(timeout_at(deadline, drained), other_work);
        self.router.kill();
        self.router.wait_for_shutdown().await;
        self.node.writer.close().await;
        if let Err(error) = self.node.store.retire(&self.node.id, Timestamp::now()).await {
            tracing::warn!(%error, "could not hand tasks over; they will be recovered instead");
        }
    }

    /// After the router has stopped, the message is dropped, and with it any reply channel.
    fn send_to_router(&self, message: RouterMessage) {
        _ = self.router.tell(message).try_send();
    }

    async fn ask<T>(
        &self,
        id: &TaskId,
        request: impl FnOnce(actor::Reply<T>) -> ActorRequest,
    ) -> Result<T, Refusal> {
        let (reply, result) = oneshot::channel();
        self.send_to_router(RouterMessage::Route(id.clone(), request(reply)));
        match timeout(REQUEST_TIMEOUT, result).await {
            Ok(Ok(result)) => result,
            _ => Err(Error::Unavailable.into()),
        }
    }
}

/// Repeats `attempt` while it loses races, for up to `REQUEST_TIMEOUT`.
pub async fn retry_on_race<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Refusal>>,
{
    let started = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(Refusal::Error(error)) => return Err(error),
            Err(Refusal::Raced) if started.elapsed() > REQUEST_TIMEOUT => {
                return Err(Error::Unavailable);
            }
            Err(Refusal::Raced) => sleep(started.elapsed().min(Duration::from_millis(100))).await,
        }
    }
}
