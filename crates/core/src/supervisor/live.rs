//! A task in memory: its machine, its agent's run, and what it has decided but not yet committed.
//!
//! Commands are applied as they come, and their entries gather in a pending record, which
//! [`LiveTask::save`] commits.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use metrics::counter;
use taskhold_protocol::model::{Error, MessageId, Timestamp};
use tokio::sync::broadcast;

use super::{
    Refusal,
    actor::Accepted,
    admission::Slot,
    commit::Repair,
    host::TaskHost,
    perform::ConversationState,
    planning::Plan,
    subscription::{Attachment, Source},
    warm::WarmTask,
};
use crate::{
    run::{Host, RunHandle},
    store,
    store::{StoreError, TaskRow, WriteExtras},
    task::{Command, Detail, Ending, Entry, Event, Failure, Machine, PendingRecord, View},
    tenant::Tenant,
};

/// How many commits a reader may fall behind before it has to catch up from the store.
const CHANNEL_COMMITS: usize = 16;

pub(super) struct LiveTask {
    pub(super) host: TaskHost,
    /// `None` if this node lacks the tenant.
    pub(super) tenant: Option<Arc<Tenant>>,
    pub(super) machine: Machine,
    /// The row as of the last commit. Before the first commit, its position is 0.
    pub(super) row: TaskRow,
    pub(super) pending: Pending,
    pub(super) repair: Option<Repair>,
    pub(super) channel: broadcast::Sender<Arc<[Event]>>,
    pub(super) slot: Option<Slot>,
    pub(super) run: Option<RunHandle>,
    /// The last run, if it has sent its last command and could still go on.
    pub(super) resting: Option<RunHandle>,
    pub(super) plan: Plan,
    /// What a new task begins with, after its creator has seen it as submitted.
    pub(super) initial_commands: Vec<Command>,
    /// The run's commands that have been taken from its outbox, and not executed yet.
    commands: VecDeque<Command>,
    /// `None` until the agent first uses it.
    pub(super) state: Option<ConversationState>,
}

/// What has been decided since the last commit.
#[derive(Default)]
pub(super) struct Pending {
    pub record: PendingRecord,
    pub extras: WriteExtras,
    pub events: Vec<Event>,
    /// The entries to pass to the run, each with the place that it takes if it is an outcome.
    pub updates: Vec<(Entry, usize)>,
}

impl LiveTask {
    pub(super) async fn load(
        row: TaskRow,
        slot: Option<Slot>,
        host: TaskHost,
        warm: Option<Box<WarmTask>>,
    ) -> store::Result<Box<Self>> {
        let tenant =
            host.node.tenants.get(&row.owner.tenant).await.map_err(StoreError::unavailable)?;
        let warm = warm.filter(|warm| tenant.iter().any(|it| warm.is_current(&row, it, &host)));
        let (machine, resting) = match warm {
            Some(warm) => (warm.machine, Some(warm.run)),
            None => (host.node.reader.machine(&row).await?, None),
        };
        let mut task = Self::new(host, tenant, machine, row, slot);
        task.resting = resting;
        if !task.is_elsewhere() {
            task.execute_or_fail(Command::Recover);
            task.execute_or_fail(Command::EndTrial { crashes: task.crashes() });
            task.execute_or_fail(Command::Tick);
        }
        Ok(task)
    }

    pub(super) fn new(
        host: TaskHost,
        tenant: Option<Arc<Tenant>>,
        machine: Machine,
        row: TaskRow,
        slot: Option<Slot>,
    ) -> Box<Self> {
        Box::new(Self {
            host,
            tenant,
            machine,
            row,
            pending: Pending::default(),
            repair: None,
            channel: broadcast::Sender::new(CHANNEL_COMMITS),
            slot,
            run: None,
            resting: None,
            plan: Plan::default(),
            initial_commands: Vec::new(),
            commands: VecDeque::new(),
            state: None,
        })
    }

    /// The task with all that has been decided, committed or not.
    pub(super) fn view(&self) -> &View {
        &self.machine.view
    }

    pub(super) fn subscribe(&self, detail: Detail) -> Accepted {
        (Box::new(self.view().copy(detail)), self.channel.subscribe())
    }

    /// Whether the machine holds just what is on disk.
    pub(super) fn is_committed(&self) -> bool {
        self.repair.is_none() && self.pending.record.is_empty()
    }

    pub(super) fn attach(&self, with_view: bool) -> Attachment {
        let view = (with_view && self.is_committed()).then(|| Box::new(self.view().clone()));
        Attachment { source: Source::Channel(self.channel.subscribe()), view }
    }

    /// Adds what came with a client's message to the next commit.
    pub(super) fn add_extras(&mut self, WriteExtras { dedup, config, .. }: WriteExtras) {
        (self.pending.extras.dedup, self.pending.extras.config) = (dedup, config);
    }

    /// What the next commit changes outside the task's log.
    pub(super) fn extras(&mut self) -> &mut WriteExtras {
        &mut self.pending.extras
    }

    pub(super) fn drain(&self) {
        match &self.run {
            Some(run) => run.drain(),
            None => self.host.pump(),
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.run.is_some() || self.plan.awaits_trial() || self.has_failed_commit()
    }

    /// Whether a call to the store has failed, and must be made again.
    pub(super) fn has_failed_commit(&self) -> bool {
        self.repair.is_some() || !self.commands.is_empty()
    }

    /// The time until the task's next timer, backoff, deadline or end of a trial.
    pub(super) fn next_alarm(&self) -> Option<Duration> {
        let deadline = self.machine.next_deadline().map(|at| at.since(Timestamp::now()));
        deadline.into_iter().chain(self.plan.rest_of_trial()).min()
    }

    /// Whether another node was running the task when it was loaded.
    pub(super) fn is_elsewhere(&self) -> bool {
        self.host.node.another_runs(&self.row)
    }

    /// Whether the task has stayed this node's, going by the row that the store has now.
    pub(super) fn is_current(&self, row: &TaskRow) -> bool {
        self.host.node.runs(row) && row.epoch == self.row.epoch && !self.has_lost_lease()
    }

    /// Whether the node was presumed dead since the task was loaded. If so, the task's run cannot
    /// start any step.
    pub(super) fn has_lost_lease(&self) -> bool {
        self.host.node.lease.term() != self.host.term
    }

    pub(super) fn check_is_shown(&self, question: &MessageId) -> Result<(), Error> {
        match &self.view().status.message {
            Some(shown) if shown.message_id == *question => Ok(()),
            _ => Err(Error::Unsupported("The question is no longer open".into())),
        }
    }

    /// Whether a command would change the task. Returns the error if it would be refused.
    pub(super) fn would_change(&self, command: Command) -> Result<bool, Error> {
        let room = self.room_for(&command);
        let entries = self.machine.decide(command, Timestamp::now())?;
        let fits = PendingRecord::default().push_within(&entries, room);
        if fits { Ok(!entries.is_empty()) } else { Err(self.too_large()) }
    }

    /// Decides and applies a command. One that is refused changes nothing.
    pub(super) fn execute(&mut self, command: Command) -> Result<(), Error> {
        let (room, resumes) = (self.room_for(&command), matches!(command, Command::Resume { .. }));
        let entries = self.machine.decide(command, Timestamp::now())?;
        match (&entries[..], &self.run) {
            // The run is on the old version's code, so let it end after its running steps.
            ([Entry::Upgraded { .. }], Some(run)) => run.drain(),
            ([Entry::Steered { .. }], _) => {
                counter!("taskhold_steering_messages_total").increment(1)
            }
            _ => {}
        }
        self.plan.is_run_outdated |= resumes && self.run.is_some();
        if self.record(entries, room) { Ok(()) } else { Err(self.too_large()) }
    }

    /// How many bytes the pending record may hold with this command. The size limit does not apply
    /// to a cancel, a tick or a finished task, so that a full task can still end and run its hook.
    fn room_for(&self, command: &Command) -> usize {
        match command {
            Command::Cancel | Command::Tick => usize::MAX,
            _ if self.view().state().is_terminal() => usize::MAX,
            _ => self.host.node.max_task_bytes.saturating_sub(self.row.bytes as usize),
        }
    }

    fn too_large(&self) -> Error {
        Error::TooLarge { what: "task", limit: self.host.node.max_task_bytes }
    }

    /// Whether what has been decided since the last commit is progress.
    pub(super) fn has_progress(&self) -> bool {
        self.pending.record.progress
    }

    /// Executes a command that has no sender to return an error to. Such a command is refused only
    /// if the task would grow too large, and then the task fails.
    pub(super) fn execute_or_fail(&mut self, command: Command) {
        if let Err(error) = self.execute(command) {
            self.fail(&format!("{error}."));
        }
    }

    pub(super) fn fail(&mut self, reason: &str) {
        self.end_with(Failure::fail(reason));
    }

    /// Ends the task, even if it is full.
    pub(super) fn end_with(&mut self, failure: Failure) {
        let end = Command::End(Ending::Failed(failure));
        let entries = self.machine.decide(end, Timestamp::now()).unwrap_or_default();
        self.record(entries, usize::MAX);
    }

    fn record(&mut self, entries: Vec<Entry>, room: usize) -> bool {
        if !self.pending.record.push_within(&entries, room) {
            return false;
        }
        let status_version = self.machine.status_version();
        for entry in entries {
            self.forward_answer(&entry);
            self.check_resting_run(&entry);
            if entry.is_for_run() {
                self.pending.updates.push((entry.clone(), self.machine.journal.next_place));
            } else if entry.is_event()
                && (self.row.position > 0 || self.channel.receiver_count() > 0)
            {
                let View { id, context_id, seq, .. } = &self.machine.view;
                self.pending.events.extend(Event::of(entry.clone(), seq + 1, id, context_id));
            }
            self.machine.apply(entry);
        }
        if self.machine.status_version() != status_version {
            self.tell_family();
        }
        true
    }

    /// Starts the agent on a task that is not on disk yet, if there is a slot for it. Returns
    /// whether the agent has already returned.
    pub(super) fn start_eagerly(&mut self) -> bool {
        if self.initial_commands.is_empty() && self.assign().node().is_some() {
            self.launch(true);
        }
        self.run.as_ref().is_some_and(RunHandle::has_returned)
    }

    /// Takes what the run has sent, and commits it.
    pub(super) async fn advance(&mut self) -> Result<(), Refusal> {
        self.repair().await?;
        self.commands.extend(self.run.as_ref().map(RunHandle::take_commands).unwrap_or_default());
        while let Some(command) = self.commands.pop_front() {
            if let Err(error) = self.prepare_for(&command).await {
                self.commands.push_front(command);
                return Err(error.into());
            }
            match command {
                Command::End(ending) => self.end_run(ending),
                Command::Perform { key, call, request } => self.perform(key, call, request),
                other => self.execute_or_fail(other),
            }
        }
        self.follow_trial();
        self.execute_or_fail(Command::Tick);
        self.save().await
    }
}
