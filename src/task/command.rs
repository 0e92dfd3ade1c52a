//! Everything that can be asked of a task.

use std::sync::Arc;

use super::{Answer, Failure, Json, Key, Outcome, Wait};
use crate::model::{Chunk, Message, Metadata, Timestamp};

/// A request to the [`Machine`](super::Machine), which may refuse it.
#[derive(Clone, Debug)]
pub enum Command {
    // From outside.
    /// Answers the open question, if it was asked at or before event `seen`.
    Answer {
        answer: Arc<Answer>,
        seen: u64,
    },
    Cancel,
    Signal {
        name: String,
        payload: Json,
    },

    // From the actor.
    /// A run of the agent is about to start from the top.
    Start,
    /// Ends the task if its deadline has come, or else the waits whose deadline has.
    Tick,

    // From the agent's run.
    Write {
        chunk: Chunk,
        step: Option<Key>,
    },
    Report {
        message: Option<Message>,
        metadata: Metadata,
        step: Option<Key>,
    },
    /// Puts a message in front of the status.
    Remark(Message),
    /// Puts back the status that remarks hide, if any do.
    Retract,
    /// Records that an attempt at a step started at `at`.
    Announce {
        key: Key,
        attempt: u32,
        at: Timestamp,
    },
    /// Marks an at-most-once step as begun.
    Begin(Key),
    /// An attempt failed: withdraws its output before the next.
    Retry {
        key: Key,
        error: Failure,
    },
    /// A step's body has returned for the last time.
    Finish {
        key: Key,
        outcome: Outcome,
    },
    Wait {
        key: Key,
        wait: Wait,
    },
    /// The agent dropped a step or a wait before it ended.
    Abandon(Key),
    /// The run is over.
    End(Ending),
}

/// How a run of the agent ended.
#[derive(Clone, Debug)]
pub enum Ending {
    /// The agent returned `Ok`, perhaps with a last word.
    Completed(Option<Message>),
    Failed(Failure),
    /// All that is left to do is wait for these.
    Parked(Vec<Key>),
    /// The node is stopping, and another run will go on from here.
    Yielded,
    /// The cancel hook returned.
    CleanedUp,
}
