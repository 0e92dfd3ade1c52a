//! Everything that can be asked of a task.

use std::sync::Arc;

use taskhold_protocol::model::{
    AgentName, AgentVersion, Chunk, Message, Metadata, TaskId, Timestamp,
};

use super::{
    Answer, Call, CallKey, CallKind, ChildStatus, Entry, Failure, Json, Mismatch, Outcome, Policy,
    Retry, Wait,
};

/// A request to the [`Machine`](super::Machine), which may refuse it.
#[derive(Clone, Debug)]
pub enum Command {
    // From outside.
    /// Answers the open question, provided that it was asked at or before the event numbered
    /// `seen`. Otherwise it steers the task, if the task and `may_steer` allow that.
    Answer {
        answer: Arc<Answer>,
        seen: u64,
        may_steer: bool,
    },
    Cancel,
    /// A second signal with the same `id` changes nothing.
    Signal {
        id: Option<String>,
        name: String,
        payload: Json,
    },
    /// A signal for the wait `key` alone, which is refused unless that wait is open.
    SignalWait {
        id: String,
        key: CallKey,
        payload: Json,
    },
    /// Records that this failed task has been retried.
    NoteRetry(Retry),
    /// Lets a held task continue on the current code. With `keep`, a call whose input has changed
    /// still gets its saved outcome.
    Resume {
        keep: bool,
    },
    /// Moves the task to this version of its agent.
    Upgrade(AgentVersion),
    ChildReport {
        id: TaskId,
        status: ChildStatus,
    },

    // From the actor.
    /// The task has been read from the store, so any attempt that was running has been cut short.
    Recover,
    /// A run of the agent is about to start from the top.
    Start,
    /// Revokes the orders that the last run did not act on, because no run follows at once.
    RevokeAllOrders,
    /// Fails the task if its deadline has passed. Otherwise ends the waits and backoffs that are
    /// due.
    Tick,
    /// Shows a notice in place of the status, to say why the task cannot go on.
    ShowNotice(Message),
    BeginTrial {
        crashes: u32,
    },
    PassTrial,
    /// Ends a trial whose run has stopped. The trial has failed if `crashes` rose during it.
    EndTrial {
        crashes: u32,
    },
    /// The actor has carried out a [`RuntimeCall`]. `fact` records what that did.
    Performed {
        key: CallKey,
        call: Call,
        outcome: Outcome,
        fact: Option<Box<Entry>>,
    },

    // From the task that this one retries.
    KeepChild {
        key: CallKey,
        id: TaskId,
        status: ChildStatus,
    },
    Remember {
        key: CallKey,
        call: Call,
    },
    Keep {
        key: CallKey,
        outcome: Outcome,
    },
    Waive(Vec<CallKey>),
    IgnoreInput(Vec<CallKey>),

    // From an executor.
    Write {
        chunk: Chunk,
        step: Option<CallKey>,
    },
    Report {
        message: Option<Message>,
        metadata: Metadata,
        step: Option<CallKey>,
    },
    /// The worker has accepted the attempt, so a notice about waiting for it can be cleared.
    Connected,
    /// The code has made every required call and is doing new work, so any hold can end.
    CaughtUp,
    /// The code has made these calls although they were waived, so they are required again.
    Reclaim(Vec<CallKey>),
    /// Asks for an order to run a step's body.
    Begin {
        key: CallKey,
        call: Call,
        policy: Policy,
    },
    /// Reports that the first attempt at a new step started at `at`. Such an attempt needs no
    /// order.
    Announce {
        key: CallKey,
        call: Call,
        policy: Policy,
        at: Timestamp,
    },
    /// An attempt has ended.
    Finish {
        key: CallKey,
        result: Result<Json, Failure>,
    },
    /// An attempt was cut short.
    Interrupt(CallKey),
    /// Revokes an order that the worker was given for a step that its code never reached.
    RevokeOrder(CallKey),
    Wait {
        key: CallKey,
        call: Call,
        wait: Wait,
    },
    /// Asks the actor to carry out a call. The machine ignores this, and gets `Performed` instead.
    Perform {
        key: CallKey,
        call: Call,
        request: RuntimeCall,
    },
    /// The agent dropped a step or a wait before it ended.
    Abandon(CallKey),
    /// The run is over.
    End(Ending),
}

/// A call that the runtime carries out itself. Its effect commits together with its outcome, so it
/// happens exactly once.
#[derive(Clone, Debug)]
pub enum RuntimeCall {
    GetState { key: String },
    SetState { key: String, value: Json },
    ReadMessages,
    StartChild { agent: AgentName, message: Arc<Message> },
}

impl RuntimeCall {
    pub fn kind(&self) -> CallKind {
        match self {
            Self::GetState { .. } | Self::SetState { .. } => CallKind::State,
            Self::ReadMessages => CallKind::Messages,
            Self::StartChild { .. } => CallKind::Child,
        }
    }
}

/// How a run of the agent ended.
#[derive(Clone, Debug)]
pub enum Ending {
    /// The agent returned `Ok`, perhaps with a final status message.
    Completed(Option<Message>),
    Failed(Failure),
    /// The agent cannot go on until one of the `awaited` calls ends or is due for a retry. If all
    /// of them are still waiting, the task parks. A run that `is_behind` has not reached every open
    /// wait, so the waits that it does not list stay open.
    Idle {
        awaited: Vec<CallKey>,
        is_behind: bool,
    },
    /// The agent has not seen some order or outcome, so another run follows at once.
    Again,
    Held(Mismatch),
    /// The run was told to stop, and has.
    Stopped,
    /// The request to the worker failed. The `reason` is safe to show to the task's caller. `broke`
    /// says whether the failure counts as a crash that this task may have caused.
    WorkerFailed {
        reason: String,
        broke: bool,
    },
    /// The cancel hook returned.
    CleanedUp,
    /// The cancel hook returned an error.
    HookFailed(Failure),
}
