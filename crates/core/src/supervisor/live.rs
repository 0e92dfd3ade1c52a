//! A task in memory: its machine, its agent's run, and what it has decided but not yet committed.
//!
//! Commands are applied as they come, and their entries gather in a pending record.
//! [`LiveTask::save`] commits that record. Only then does it broadcast events, pass on outcomes or
//! start a new run.

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use metrics::{counter, histogram};
use taskhold_protocol::model::{Error, TaskState, Timestamp};
use tokio::sync::broadcast;

use super::{
    Node, Refusal,
    actor::{Accepted, TaskHost},
    admission::Slot,
    perform::ConversationState,
    planning::Plan,
    subscription::{Attachment, Source},
};
use crate::{
    run::{Host, RunHandle},
    store,
    store::{Assignment, StoreError, TaskRow, Write, WriteExtras, Written},
    task::{Command, Ending, Entry, Event, Failure, Machine, Need, PendingRecord, View},
    tenant::Tenant,
};

/// How often a task whose log cannot be read is looked at again.
const REREAD_AFTER: Duration = Duration::from_mins(5);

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
    /// A commit that failed, and may or may not be on disk.
    in_doubt: Option<Write>,
    channel: broadcast::Sender<Arc<[Event]>>,
    pub(super) slot: Option<Slot>,
    pub(super) run: Option<RunHandle>,
    pub(super) plan: Plan,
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
    events: Vec<Event>,
    /// The entries to pass to the run, each with the place that it takes if it is an outcome.
    updates: Vec<(Entry, usize)>,
}

impl LiveTask {
    pub(super) async fn load(
        row: TaskRow,
        slot: Option<Slot>,
        host: TaskHost,
    ) -> store::Result<Box<Self>> {
        let tenant =
            host.node.tenants.get(&row.owner.tenant).await.map_err(StoreError::unavailable)?;
        let machine = host.node.reader.machine(&row).await?;
        let mut task = Self::new(host, tenant, machine, row, slot);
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
        let (pending, channel) = (Pending::default(), broadcast::Sender::new(CHANNEL_COMMITS));
        let (in_doubt, run, plan) = (None, None, Plan::default());
        let (commands, state) = (VecDeque::new(), None);
        Box::new(Self {
            host,
            tenant,
            machine,
            row,
            pending,
            in_doubt,
            channel,
            slot,
            run,
            plan,
            commands,
            state,
        })
    }

    /// The task with all that has been decided, committed or not.
    pub(super) fn view(&self) -> &View {
        &self.machine.view
    }

    pub(super) fn subscribe(&self) -> Accepted {
        (Box::new(self.view().clone()), self.channel.subscribe())
    }

    pub(super) fn attach(&self, with_view: bool) -> Attachment {
        let is_committed = self.in_doubt.is_none() && self.pending.record.is_empty();
        let view = (with_view && is_committed).then(|| Box::new(self.view().clone()));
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
        self.in_doubt.is_some() || !self.commands.is_empty()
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

    /// A copy of the machine to roll back to if the next commit fails. Only a task with a run needs
    /// one, so that the run survives the failure. Any other task is simply loaded again.
    pub(super) fn checkpoint(&self) -> Option<Box<Machine>> {
        self.run.as_ref().map(|_| Box::new(self.machine.clone()))
    }

    /// Forgets a failed commit. If it reached the disk after all, the next commit is refused as
    /// stale.
    pub(super) fn roll_back(&mut self, checkpoint: Box<Machine>) {
        (self.machine, self.pending, self.in_doubt) = (*checkpoint, Pending::default(), None);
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
            if entry.is_for_run() {
                self.pending.updates.push((entry.clone(), self.machine.journal.next_place));
            } else if entry.is_event() {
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

    /// Starts the agent on a task that is not on disk yet, if there is a slot for it.
    pub(super) fn start_eagerly(&mut self) -> bool {
        if self.assign().node().is_some() {
            self.launch(true);
        }
        self.run.is_some()
    }

    /// Takes what the run has sent, and commits it.
    pub(super) async fn advance(&mut self) -> Result<(), Refusal> {
        if let Some(write) = self.in_doubt.take() {
            self.commit(write).await?;
        }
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

    /// Commits the pending record, together with the task's next assignment.
    pub(super) async fn save(&mut self) -> Result<(), Refusal> {
        let assignment = self.assign();
        let is_unchanged =
            self.pending.record.is_empty() && !self.pending.extras.has_shared_changes();
        if is_unchanged && assignment == self.row.assignment {
            self.release_effects();
            return Ok(());
        }
        let record = mem::take(&mut self.pending.record);
        let status = &self.view().status;
        let row = TaskRow {
            state: status.state,
            status_at: status.timestamp,
            updated_at: Timestamp::now(),
            crashes: if record.progress { 0 } else { self.row.crashes },
            deadline: self.machine.deadline(),
            is_held: self.machine.hold.is_some(),
            version: self.machine.version.clone(),
            awaits_turn: self.awaits_turn(),
            assignment,
            ..self.row.clone()
        };
        let extras = mem::take(&mut self.pending.extras);
        let write = self.host.node.write(&self.row, row, self.view(), record, extras);
        self.commit(write).await
    }

    async fn commit(&mut self, write: Write) -> Result<(), Refusal> {
        match self.host.node.writer.submit(write.clone(), write.bytes()).await {
            Ok(Written::Committed) => {
                let finishes = write.row.state.is_terminal() && !self.row.state.is_terminal();
                if finishes {
                    // If a cancel hook follows, it must wait for the run to stop. Otherwise the run
                    // can be dropped at once.
                    self.run.take_if(|_| self.machine.need() != Need::Run);
                    self.run.iter().for_each(RunHandle::stop);
                }
                self.measure(&write, finishes);
                let before = mem::replace(&mut self.row, write.row);
                self.release_effects();
                write.extras.posts.iter().for_each(|post| self.host.read_inbox_of(&post.task));
                self.let_others_start(&before).await;
                Ok(())
            }
            Ok(Written::Stale) => Err(Refusal::Raced),
            Err(error) => {
                self.in_doubt = Some(write);
                Err(error.into())
            }
        }
    }

    /// Starts the tasks that were kept waiting by what the last commit changed.
    async fn let_others_start(&self, before: &TaskRow) {
        let (node, row) = (&self.host.node, &self.row);
        if node.runs(before) && !node.runs(row) && self.max_running().is_some() {
            node.admission.note_due(Timestamp::now());
        }
        let has_joined = row.awaits_turn && before.position == 0;
        if has_joined || (row.turn.is_some() && row.is_done()) {
            // After an error, the rescan moves the line.
            _ = Box::pin(node.move_line(row)).await;
        }
    }

    /// Does what had to wait for the commit: broadcasts events, and updates or starts the run.
    fn release_effects(&mut self) {
        let Pending { events, updates, .. } = mem::take(&mut self.pending);
        if !events.is_empty() {
            _ = self.channel.send(events.into());
        }
        match (&self.row.assignment, &self.run) {
            (Assignment::Running(_), Some(run)) => run.saved(updates),
            (Assignment::Running(_), None) => self.launch(false),
            (Assignment::Due(at), _) => self.host.node.admission.note_due(*at),
            (Assignment::Idle, _) => {}
        }
        if self.run.is_none() {
            self.slot = None;
        }
    }

    fn measure(&self, write: &Write, finishes: bool) {
        let TaskRow { state, status_at, .. } = write.row;
        if write.creates() {
            counter!("taskhold_tasks_created_total").increment(1);
            if write.row.parent.is_some() {
                counter!("taskhold_children_created_total").increment(1);
            }
            if write.row.awaits_turn {
                counter!("taskhold_turns_waited_total").increment(1);
            }
        }
        if finishes {
            counter!("taskhold_tasks_finished_total", "state" => state.name()).increment(1);
            histogram!("taskhold_task_seconds").record(status_at.since(self.machine.origin.at));
            if state == TaskState::Failed && self.machine.origin.is_overdue(status_at) {
                counter!("taskhold_tasks_expired_total").increment(1);
            }
        }
    }
}

/// Holds a task whose log cannot be read, and gives it back to the store. The record that this adds
/// is empty, so nothing is lost. After an error, the rescan finds the task again.
pub(super) async fn hold_unreadable(node: &Node, row: TaskRow, cause: &str) {
    let TaskRow { id: task, owner, .. } = &row;
    tracing::error!(tenant = %owner.tenant, %task, cause, "holding a task whose log cannot be read");
    let (now, body) = (Timestamp::now(), Arc::<str>::from(PendingRecord::default().finish()));
    let row = TaskRow {
        position: row.position + 1,
        updated_at: now,
        bytes: row.bytes + body.len() as u64,
        deadline: None,
        is_held: true,
        assignment: Assignment::Due(now + REREAD_AFTER),
        ..row
    };
    _ = node
        .writer
        .submit(Write { row, body, outline: false, extras: WriteExtras::default() }, 0)
        .await;
}
