//! What a parent and its children know about each other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use taskhold_protocol::model::{Message, Task, TaskId, TaskState, limits};

use super::{CallKey, Detail, Failure, Json, Machine, Outcome, stored};

/// The task that started a child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub id: TaskId,
    /// How many ancestors the child has.
    pub depth: u32,
    /// What the child's idempotency keys are derived from. If a retry of the parent starts the
    /// child again, the new child has the same seed, and so the same keys.
    pub seed: TaskId,
}

impl Parent {
    /// How the id of a child's conversation begins. Clients cannot start a task in one of those, or
    /// the tenant's agent could read and change the state of the child's agent.
    pub const CONTEXT_PREFIX: &str = "taskhold-child-";
}

/// What a parent knows about one of its children.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Child {
    pub status: ChildStatus,
    /// The parent's waits for this child. Some may have ended.
    pub(super) waits: Vec<CallKey>,
}

/// What a child reports to its parent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChildStatus {
    #[default]
    Working,
    Asking {
        #[serde(with = "stored")]
        state: TaskState,
        #[serde(with = "stored")]
        question: Arc<Message>,
        /// The child's event that first showed the question.
        seq: u64,
    },
    Ended {
        /// What the parent's waits get: the child's task, without its history.
        outcome: Outcome,
        is_completed: bool,
        /// Whether the child has children of its own, which may outlive it.
        has_children: bool,
    },
}

impl Machine {
    /// A value that changes whenever [`status_for_parent`](Self::status_for_parent) does.
    pub fn status_version(&self) -> (bool, Option<u64>) {
        (self.view.state().is_terminal(), self.asked.as_ref().map(|(_, seq)| *seq))
    }

    pub fn status_for_parent(&self) -> ChildStatus {
        if self.view.state().is_terminal() {
            let is_completed = self.view.state() == TaskState::Completed;
            let has_children = !self.children.is_empty();
            return ChildStatus::Ended { outcome: self.result(), is_completed, has_children };
        }
        let asking = self.asked.as_ref().and_then(|(key, seq)| {
            let (state, question) = self.question_of(key)?;
            Some(ChildStatus::Asking { state, question: question.clone(), seq: *seq })
        });
        asking.unwrap_or_default()
    }

    fn result(&self) -> Outcome {
        let view = self.view.copy(Detail::Task { history: Some(0) });
        let task = Task { history: Vec::new(), ..view.into() };
        let json = Json::encode(&task).expect("a task is plain data");
        if json.text().len() <= limits::CHILD_RESULT_BYTES {
            return Outcome::Value(json);
        }
        Outcome::Error(Failure::fail(format!(
            "The result of the child {} is larger than the limit of {} bytes.",
            task.id,
            limits::CHILD_RESULT_BYTES
        )))
    }

    /// The children that may be unfinished, or may have unfinished children themselves.
    pub fn children_to_cancel(&self) -> impl Iterator<Item = &TaskId> {
        let is_over =
            |it: &Child| matches!(it.status, ChildStatus::Ended { has_children: false, .. });
        self.children.iter().filter(move |(_, child)| !is_over(child)).map(|(id, _)| id)
    }
}
