//! One run of an agent from the top: what its executor and its task's actor share.
//!
//! An *executor* turns code into commands. It polls a Rust future or talks to a worker, and it
//! decides nothing. Its commands go into an outbox here. The actor takes them all at once, commits
//! them, and passes back the resulting orders and outcomes. So output is pipelined, and each commit
//! carries the commands that arrived during the previous one.
//!
//! ```text
//! executor ──calls, results, output──▶ Run ──commands──▶ actor ──▶ store
//!          ◀─────orders, outcomes─────     ◀───updates───
//! ```
//!
//! While the run is [behind](crate::task::Replay) its journal, new calls and output are deferred,
//! so that a run of the wrong code leaves no trace.

mod calls;
mod ending;
mod handle;
mod open;
mod output;
mod permit;
mod rest;
pub(crate) mod telemetry;

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};

use futures_util::{future::BoxFuture, task::AtomicWaker};
use parking_lot::{Mutex, MutexGuard};
use sha2::{Digest, Sha256};
use taskhold_protocol::model::{ContextId, Owner, Task, TaskId, Timestamp};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::open::{Group, OpenCalls};
pub(crate) use self::{
    calls::{Begin, CallSpec, RunUpdate, StartedAttempt},
    ending::IdleState,
    handle::{RunHandle, Setup},
    output::check_message,
};
use crate::task::{
    Call, CallKey, Command, Failure, Fingerprint, Origin, Outcome, Outputs, Place, Replay,
};

/// The time limit of a cancel hook. Without it, a hook that never returned would hold one of its
/// tenant's slots for ever.
pub(crate) const HOOK_TIMEOUT: Duration = Duration::from_mins(5);

type Result<T> = std::result::Result<T, Failure>;

/// The name of the step that reads a task's conversation.
pub(crate) const EARLIER_TASKS: &str = "taskhold.earlier_tasks";

/// Saved outcomes, each with its place in the order in which they came.
pub(crate) type Outcomes = HashMap<CallKey, (Place, Outcome)>;

/// What a run needs from the runtime around it.
pub(crate) trait Host: Send + Sync + 'static {
    /// Tells the actor that the outbox has commands.
    fn pump(&self);

    /// Resolves as soon as this node holds a valid lease, and so is sure that it still owns the
    /// task.
    fn leased(&self) -> BoxFuture<'_, ()>;

    /// The last `limit` tasks that came before this one in its conversation, oldest first.
    fn earlier_tasks<'a>(
        &'a self,
        info: &'a TaskInfo,
        limit: usize,
    ) -> BoxFuture<'a, Result<Vec<Task>>>;
}

/// What never changes about a task.
#[derive(Debug)]
pub(crate) struct TaskInfo {
    pub id: TaskId,
    pub context_id: ContextId,
    pub owner: Owner,
    pub origin: Arc<Origin>,
}

impl TaskInfo {
    /// The fingerprint of an input in its canonical form. A retry has an id of its own, but its
    /// calls must still match. So wherever the input contains the task's id, it is replaced with
    /// the id of the original task.
    pub(crate) fn fingerprint(&self, input: &str) -> Fingerprint {
        let first = self.origin.first(&self.id);
        Fingerprint::new(first, input.replace(&*self.id, first).as_bytes())
    }

    /// The idempotency key of a step. All retries of a task share its keys.
    pub(crate) fn idempotency_key(&self, CallKey(name, number): &CallKey, call: &Call) -> String {
        let task = self.origin.first(&self.id);
        let digest = Sha256::digest(match (&call.input, call.nth) {
            (Some(input), Some(nth)) if self.origin.key_format > 1 => {
                format!("{task}/{nth}/{name}\0{}", input.as_str())
            }
            _ => format!("{task}/{number}/{name}"),
        });
        Uuid::new_v8(digest[..16].try_into().expect("a digest has 32 bytes")).to_string()
    }
}

pub(crate) struct Run {
    pub info: TaskInfo,
    pub host: Box<dyn Host>,
    /// Fires when the agent is to stop, for any reason.
    pub stopped: CancellationToken,
    /// Wakes the executor when there is an update for it, or room in the outbox.
    pub executor: AtomicWaker,
    state: Mutex<State>,
    /// Notified when a full outbox is emptied, when the task is first saved, and when the run
    /// wakes, is stopping or ends.
    changed: Notify,
    /// Notified when the outbox has a command that may wait to share a commit with later ones.
    has_lazy_commands: Notify,
}

#[derive(Default)]
pub(crate) struct State {
    pub replay: Replay,
    /// Whether the worker's requests have turned out not to be duplex. It passes to the next run.
    pub is_one_way: bool,
    /// Whether a request to the task's worker has failed since the task last made progress.
    pub has_failed_attempt: bool,
    /// Whether the agent relies on its run ending when the task parks, so that it may not rest.
    pub must_end_when_idle: bool,

    /// The steps and waits that the agent awaits, and that have no outcome.
    calls: OpenCalls,
    /// How many calls the run has added to the journal.
    new_calls: usize,
    /// The orders for steps that the agent has not reached yet. `backoffs` is the same for steps
    /// that are in a backoff.
    orders: BTreeMap<CallKey, u32>,
    backoffs: HashMap<CallKey, Timestamp>,
    updates: VecDeque<RunUpdate>,
    /// The keys of the outcomes among `updates`.
    unread_outcomes: HashSet<CallKey>,
    outputs: Outputs,

    /// The calls and commands that wait until the run has caught up with its journal.
    deferred: Vec<calls::Deferred>,
    deferred_bytes: usize,
    outbox: Vec<Command>,
    outbox_bytes: usize,
    /// Whether the actor has been told of what is in the outbox.
    is_pumped: bool,
    /// Whether the outbox has output that waits for the executor to [`flush`](Run::flush) it.
    is_unflushed: bool,
    /// While set, every command waits for that flush.
    is_batching: bool,
    /// The host of the actor that woke the run from its last rest.
    new_host: Option<Box<dyn Host>>,

    is_task_saved: bool,
    /// Whether the task is held. The hold ends when this run catches up.
    is_held: bool,
    has_notice: bool,
    /// While set, the actor is not told of commands, so that a quick task needs only one commit.
    eager_start: bool,
    is_resting: bool,
    phase: Phase,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Phase {
    #[default]
    Going,
    /// The node is stopping. No step starts, and the run ends once the running ones have.
    Draining,
    /// The task has ended. The run accepts only the results of the steps that were running.
    Stopping,
    Over,
}

impl State {
    pub(crate) const OUTBOX_COMMANDS: usize = 1024;
    pub(crate) const OUTBOX_BYTES: usize = 1 << 20;

    pub(crate) fn has_room(&self) -> bool {
        self.outbox.len() < Self::OUTBOX_COMMANDS && self.outbox_bytes < Self::OUTBOX_BYTES
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.phase == Phase::Draining
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.phase == Phase::Stopping
    }

    /// Holds back commands until the next [`flush`](Run::flush), so that they share a commit.
    pub(crate) fn begin_batch(&mut self) {
        self.is_batching = true;
    }

    pub(crate) fn check_running(&self) -> Result<()> {
        if self.phase >= Phase::Stopping { Err(Run::over()) } else { Ok(()) }
    }
}

impl Run {
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The error for code that outlives its run, such as a tokio task that the agent spawned.
    pub(crate) fn over() -> Failure {
        Failure::misuse("This run of the task is over.")
    }

    /// Waits until the outbox has room.
    pub(crate) async fn room(&self) -> Result<()> {
        {
            let state = &mut *self.lock();
            if state.has_room() {
                return state.check_running();
            }
            self.flush(state);
        }
        self.until(|state| state.check_running().is_err() || state.has_room()).await;
        self.lock().check_running()
    }

    /// Lets the actor commit what is in the outbox, because the agent has to wait. This also ends
    /// an eager start.
    pub(crate) fn flush(&self, state: &mut State) {
        state.is_batching = false;
        if mem::take(&mut state.eager_start) | mem::take(&mut state.is_unflushed) {
            self.pump(state);
        }
    }

    /// Clears the notice about waiting for the worker, which has accepted the attempt.
    pub(crate) fn note_connected(&self) {
        let state = &mut *self.lock();
        if mem::take(&mut state.has_notice) {
            self.send(state, Command::Connected, 0);
        }
    }

    /// Puts a command of about `bytes` in the outbox.
    pub(crate) fn send(&self, state: &mut State, command: Command, bytes: usize) {
        if state.phase != Phase::Over {
            state.outbox.push(command);
            state.outbox_bytes += bytes;
            self.pump(state);
        }
    }

    fn pump(&self, state: &mut State) {
        if state.is_batching {
            state.is_unflushed = true;
        } else if !state.eager_start && !mem::replace(&mut state.is_pumped, true) {
            state.new_host.as_ref().unwrap_or(&self.host).pump();
        }
    }

    async fn until(&self, ready: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if ready(&self.lock()) {
                return;
            }
            changed.await;
        }
    }
}
