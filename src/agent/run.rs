//! One run of an agent: the state that its code, its driver and its task's actor share.
//!
//! The agent's side puts commands in an outbox. The actor takes them all at once, commits them, and
//! hands back the outcomes. So output is pipelined, and one commit carries whatever piled up during
//! the one before.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem,
    sync::Arc,
};

use futures_util::{future::BoxFuture, task::AtomicWaker};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{Error, Result, operation::Active};
use crate::{
    model::{ContextId, Message, Owner, Task, TaskId},
    task::{Command, Ending, Journal, Key, Origin, Outcome},
};

/// What a run needs from the runtime around it.
pub trait Host: Send + Sync + 'static {
    /// The outbox has commands.
    fn pump(&self);

    /// Resolves while this node is sure that the task is still its own.
    fn leased(&self) -> BoxFuture<'_, ()>;

    /// The last `limit` tasks that came before this one in its conversation, oldest first.
    fn earlier_tasks<'a>(
        &'a self,
        facts: &'a Facts,
        limit: usize,
    ) -> BoxFuture<'a, Result<Vec<Task>>>;
}

/// What never changes about a task.
#[derive(Debug)]
pub struct Facts {
    pub id: TaskId,
    pub context_id: ContextId,
    pub owner: Owner,
    pub origin: Arc<Origin>,
}

pub(super) struct Run {
    pub facts: Facts,
    pub host: Box<dyn Host>,
    pub stopped: CancellationToken,
    pub driver: AtomicWaker,
    /// Held by the branch of the agent whose turn it is to ask.
    pub asking: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    /// Rung when the outbox is emptied, when a commit lands, and when the run ends.
    changed: Notify,
}

#[derive(Default)]
pub(super) struct State {
    /// The outcomes that have yet to be given to the agent, and the rest of what was journalled.
    pub journal: Journal,
    pub occurrences: HashMap<Arc<str>, u32>,
    pub active: HashMap<Key, Active>,
    pub active_step_names: HashSet<Arc<str>>,
    /// The operations that may go on, by their place in line.
    pub line: BTreeMap<usize, Key>,
    pub tickets: usize,
    /// How many are keeping the task from parking, such as writers that wait for room.
    pub wakeful: usize,

    outbox: Vec<Command>,
    outbox_bytes: usize,
    /// Commands ever put in the outbox, taken from it, and known to be on disk.
    sent: u64,
    taken: u64,
    saved: Option<u64>,

    pub conclusion: Option<Message>,
    /// While set, the actor is not told of commands, so that a quick task needs only one commit.
    pub head_start: bool,
    pub draining: bool,
    pub over: bool,
}

impl State {
    const OUTBOX_COMMANDS: usize = 1024;
    const OUTBOX_BYTES: usize = 1 << 20;

    pub fn has_room(&self) -> bool {
        self.outbox.len() < Self::OUTBOX_COMMANDS && self.outbox_bytes < Self::OUTBOX_BYTES
    }

    pub fn check_running(&self) -> Result<()> {
        if self.over { Err(Run::over()) } else { Ok(()) }
    }
}

impl Run {
    pub fn new(facts: Facts, journal: Journal, host: impl Host, head_start: bool) -> Arc<Self> {
        let state =
            State { journal, head_start, saved: (!head_start).then_some(0), ..State::default() };
        Arc::new(Self {
            facts,
            host: Box::new(host),
            stopped: CancellationToken::new(),
            driver: AtomicWaker::new(),
            asking: tokio::sync::Mutex::default(),
            state: Mutex::new(state),
            changed: Notify::new(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// What code that outlives its run is told, such as a tokio task that the agent spawned.
    pub fn over() -> Error {
        Error::misuse("This run of the task is over.")
    }

    /// Puts a command of about `bytes` in the outbox.
    pub fn send(&self, state: &mut State, command: Command, bytes: usize) {
        if state.over {
            return;
        }
        if state.outbox.is_empty() && !state.head_start {
            self.host.pump();
        }
        state.outbox.push(command);
        state.outbox_bytes += bytes;
        state.sent += 1;
    }

    /// Waits until `ready` holds.
    pub async fn until(&self, ready: impl Fn(&State) -> bool) -> Result<()> {
        loop {
            let changed = self.changed.notified();
            {
                let state = self.lock();
                state.check_running()?;
                if ready(&state) {
                    return Ok(());
                }
            }
            changed.await;
        }
    }

    /// Waits until the task exists on disk.
    pub async fn task_saved(&self) -> Result<()> {
        self.until(|state| state.saved.is_some()).await
    }

    /// Waits until every command sent so far is on disk.
    pub async fn all_saved(&self) -> Result<()> {
        let sent = self.lock().sent;
        self.until(|state| state.saved >= Some(sent)).await
    }

    pub fn end_head_start(&self, state: &mut State) {
        if mem::take(&mut state.head_start) {
            self.host.pump();
        }
    }

    /// Sends the run's last command. Only the first ending counts.
    pub fn end(&self, ending: Ending) {
        let mut state = self.lock();
        self.send(&mut state, Command::End(ending), 0);
        self.end_head_start(&mut state);
        state.over = true;
    }

    /// Takes nothing more from the agent, and releases all that waits on the run.
    pub fn stop(&self) {
        let mut state = self.lock();
        state.over = true;
        state.active.clear();
        drop(state);
        self.changed.notify_waiters();
        self.stopped.cancel();
    }

    pub fn take_commands(&self) -> Vec<Command> {
        let mut state = self.lock();
        (state.taken, state.outbox_bytes) = (state.sent, 0);
        let commands = mem::take(&mut state.outbox);
        drop(state);
        self.changed.notify_waiters();
        commands
    }

    /// All commands taken so far are on disk, and with them these outcomes.
    pub fn saved(&self, outcomes: Vec<(Key, usize, Outcome)>) {
        let mut state = self.lock();
        state.saved = Some(state.taken);
        for (key, place, outcome) in outcomes {
            if state.active.contains_key(&key) {
                state.line.insert(place, key.clone());
            }
            state.journal.outcomes.insert(key, (place, outcome));
        }
        drop(state);
        self.changed.notify_waiters();
        self.driver.wake();
    }
}
