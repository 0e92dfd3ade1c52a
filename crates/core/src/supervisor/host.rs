//! What a run can ask of the runtime around it.

use std::sync::{Arc, OnceLock};

use futures_util::{FutureExt, future::BoxFuture};
use kameo::actor::WeakActorRef;
use taskhold_protocol::model::{Task, TaskId};
use tokio::time::sleep;

use super::{
    Node,
    actor::{ActorRequest, Pump, RETRY_AFTER, TaskActor},
    lease::Term,
    router::{Router, RouterMessage},
};
use crate::{
    agent,
    run::{Host, TaskInfo},
    store::StoreError,
};

/// Ties a run to its actor and its node.
#[derive(Clone)]
pub(super) struct TaskHost {
    pub node: Arc<Node>,
    /// It is empty until an actor has adopted a new task.
    pub actor: Arc<OnceLock<WeakActorRef<TaskActor>>>,
    pub router: WeakActorRef<Router>,
    /// The lease's term from just before the task was read. The task is known to belong to this
    /// node only during that term.
    pub term: Term,
}

impl TaskHost {
    pub(super) fn read_inbox_of(&self, id: &TaskId) {
        if let Some(router) = self.router.upgrade() {
            _ = router.tell(RouterMessage::Route(id.clone(), ActorRequest::ReadInbox)).try_send();
        }
    }
}

impl Host for TaskHost {
    fn pump(&self) {
        if let Some(actor) = self.actor.get().and_then(WeakActorRef::upgrade) {
            _ = actor.tell(Pump).try_send();
        }
    }

    fn leased(&self) -> BoxFuture<'_, ()> {
        self.node.lease.held(self.term).boxed()
    }

    /// Retries until the store is available, because an outage must not be saved as the step's
    /// outcome.
    fn earlier_tasks<'a>(
        &'a self,
        TaskInfo { id, context_id, owner, .. }: &'a TaskInfo,
        limit: usize,
    ) -> BoxFuture<'a, agent::Result<Vec<Task>>> {
        Box::pin(async move {
            loop {
                match self.node.reader.earlier_tasks(owner, context_id, id, limit).await {
                    Err(StoreError::Unavailable(_)) => sleep(RETRY_AFTER).await,
                    result => return Ok(result?),
                }
            }
        })
    }
}
