//! What an agent can learn about its task.

use std::{fmt, sync::Arc};

use serde::de::DeserializeOwned;
use taskhold_protocol::model::{ContextId, Message, Owner, Task, TaskId};
use tokio_util::sync::CancellationToken;

use super::{
    Request, Result, Step,
    driver::Shared,
    open_call::{Name, OpenCall},
};
use crate::{
    run::{CallSpec, EARLIER_TASKS, Run},
    task::RuntimeCall,
};

/// An agent's handle on the task that it is doing. Clones share one task.
#[derive(Clone)]
pub struct TaskContext {
    pub(super) shared: Arc<Shared>,
}

impl TaskContext {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared }
    }

    pub(super) fn run(&self) -> &Run {
        &self.shared.run
    }

    /// The task's id.
    pub fn id(&self) -> &TaskId {
        &self.run().info.id
    }

    /// The conversation that the task belongs to.
    pub fn context_id(&self) -> &ContextId {
        &self.run().info.context_id
    }

    /// The tenant and the caller that sent it.
    pub fn owner(&self) -> &Owner {
        &self.run().info.owner
    }

    /// The task that started this one, if it is a child.
    pub fn parent_id(&self) -> Option<&TaskId> {
        self.run().info.origin.parent.as_ref().map(|parent| &parent.id)
    }

    /// The message that started it.
    pub fn message(&self) -> &Message {
        &self.run().info.origin.message
    }

    /// What came with that message.
    pub fn request(&self) -> &Request {
        &self.run().info.origin.request
    }

    /// Earlier messages that the client sent along with that message, in dialects that allow this.
    pub fn preamble(&self) -> &[Message] {
        &self.run().info.origin.preamble
    }

    /// The version of the agent under which the task began.
    pub fn agent_version(&self) -> &str {
        &self.run().info.origin.version
    }

    /// Fires when this run stops for any reason: a cancel, a park, a hand-over or the task's end.
    ///
    /// The agent's own future is simply dropped. The token is for work that it spawned. A run that
    /// has taken it is never kept warm, so each wake of its task is a replay.
    pub fn cancellation(&self) -> CancellationToken {
        self.run().lock().must_end_when_idle = true;
        self.run().stopped.child_token()
    }

    /// The tasks that came before this one in its conversation, oldest first: the last `limit` of
    /// them, or fewer if those are larger than 16 MiB together.
    ///
    /// This is a step, so a replay sees the same tasks.
    pub async fn earlier_tasks(&self, limit: usize) -> Result<Vec<Task>> {
        // This step only reads, so a deploy may add it anywhere.
        let Run { host, info, .. } = self.run();
        self.step(Step::new(EARLIER_TASKS).added(), |_| host.earlier_tasks(info, limit)).await
    }
}

impl TaskContext {
    /// Has the runtime carry out a call, and decodes its result. `input` is in canonical form.
    pub(super) async fn perform<T: DeserializeOwned>(
        &self,
        name: Name,
        input: &str,
        request: RuntimeCall,
    ) -> Result<T> {
        let mut call = OpenCall::enter(&self.shared, name, request.kind(), Some(input))?;
        let mut wakeup = call.wakeup().await?;
        if wakeup.is_none() {
            call.begin(CallSpec::Runtime(request));
            wakeup = call.wakeup().await?;
        }
        call.result(wakeup)
    }
}

impl fmt::Debug for TaskContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskContext").field("id", self.id()).finish_non_exhaustive()
    }
}

/// A new message that has no task yet, as [`Agent::reply`](super::Agent::reply) sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Incoming<'a> {
    /// The message.
    pub message: &'a Message,
    /// What came with it.
    pub request: &'a Request,
    /// The tenant and the caller that sent it.
    pub owner: &'a Owner,
}
