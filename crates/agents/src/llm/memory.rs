//! What the model is told of a conversation's earlier tasks: each request and its answer.

use serde_json::Value;
use taskhold_core::agent::{Result, TaskContext};
use taskhold_protocol::model::{Artifact, Message, MessageId, Task, TaskState};

use super::{
    ANSWER, parts,
    prompt::{Turn, forget_oldest},
};

/// The key in an answer's metadata that holds the id of the message that it answers. That message
/// cannot be found by position, because a task's history also holds approvals and any earlier
/// messages that the client sent along.
const IN_REPLY_TO: &str = "inReplyTo";

/// The key that holds the ids of the messages that steered the task, if any did.
const STEERED_BY: &str = "steeredBy";

/// The limits on how much of a conversation the model is given.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    pub tasks: usize,
    pub tokens: usize,
}

impl Memory {
    /// The newest part of the conversation that fits the budget, oldest first.
    pub(super) async fn recall(self, task: &TaskContext) -> Result<Vec<Turn>> {
        // A client that sends the earlier messages keeps track of the conversation itself, so they
        // are used instead of the earlier tasks.
        let mut turns: Vec<_> = if !task.preamble().is_empty() {
            task.preamble().iter().map(parts::translate_turn).collect::<Result<_>>()?
        } else if self.tasks > 0 && self.tokens > 0 {
            task.earlier_tasks(self.tasks).await?.iter().filter_map(exchange).flatten().collect()
        } else {
            Vec::new()
        };
        forget_oldest(&mut turns, self.tokens);
        Ok(turns)
    }
}

/// Marks an answer so that a later task can recall it along with its `request`.
pub(super) fn label(answer: &mut Artifact, request: &Message, steering: &[MessageId]) {
    answer.metadata.insert(IN_REPLY_TO.into(), request.message_id.as_str().into());
    if !steering.is_empty() {
        answer.metadata.insert(STEERED_BY.into(), steering.iter().map(MessageId::as_str).collect());
    }
}

/// The request and the answer of a task that completed, or the note that stands for them.
fn exchange(task: &Task) -> Option<Vec<Turn>> {
    if let ([note], []) = (&task.history[..], &task.artifacts[..])
        && note.parts.iter().all(|part| part.metadata.contains_key("leftOut"))
    {
        return Some(vec![parts::translate(note).ok()?]);
    }
    let answer = task.artifact(ANSWER).filter(|_| task.status.state == TaskState::Completed)?;
    let steering = answer.metadata.get(STEERED_BY).and_then(Value::as_array).into_iter().flatten();
    let requests = [answer.metadata.get(IN_REPLY_TO)?].into_iter().chain(steering).map(|id| {
        parts::translate(task.history.iter().find(|message| *id == *message.message_id)?).ok()
    });
    // Some endpoints refuse a transcript that has an empty message.
    let text = Some(answer.to_text()).filter(|text| !text.is_empty())?;
    requests.chain([Some(Turn::answer(text))]).collect()
}
