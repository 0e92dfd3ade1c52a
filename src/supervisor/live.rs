//! A task in memory: its machine, its agent's run, and what it has decided but not yet committed.
//!
//! Commands are applied as they come, and their entries gather in a draft. [`LiveTask::save`]
//! commits the draft, and only then lets its effects out: events, outcomes, a new run.

use std::{mem, sync::Arc, time::Duration};

use metrics::{counter, histogram};
use tokio::{sync::broadcast, task::JoinHandle};

use super::{
    Refusal,
    actor::{Accepted, Link},
    admission::{CRASH_LOOP, Slot, UNSUSPECTED},
    feed::{Attachment, Source},
};
use crate::{
    agent::{Facts, Hosted, RunHandle},
    model::{Alias, ContextId, Dialect, Error, Owner, TaskId, TaskState, Timestamp},
    store::{Riders, Schedule, TaskRow, Write, Written},
    task::{
        Command, Draft, Ending, Entry, Event, Failure, Key, Machine, Need, Origin, Outcome, View,
    },
    tenant::Tenant,
};

/// How many commits a reader may fall behind before it has to catch up from the store.
const CHANNEL_COMMITS: usize = 16;

/// A task that is about to be created.
pub struct NewTask {
    pub id: TaskId,
    pub context_id: ContextId,
    pub owner: Owner,
    pub tenant: Arc<Tenant>,
    pub agent: Arc<str>,
    pub dialect: Dialect,
    pub alias: Option<(Alias, u32)>,
    pub origin: Arc<Origin>,
    pub riders: Riders,
    /// Whether the creator waits for the task to settle anyway, so that the agent may run up to its
    /// first wait before the first commit. A quick task then needs no second one.
    pub head_start: bool,
    /// What the task has done before any run: the work that a retry keeps, or a direct reply.
    pub opening: Vec<Command>,
}

pub struct LiveTask {
    link: Link,
    /// `None` if this node lacks the tenant.
    tenant: Option<Arc<Tenant>>,
    machine: Machine,
    /// The row as of the last commit; at position 0 before the first.
    row: TaskRow,
    pending: Pending,
    /// A commit that failed, and may or may not be on disk.
    in_doubt: Option<Write>,
    channel: broadcast::Sender<Arc<[Event]>>,
    slot: Option<Slot>,
    run: Option<RunHandle>,
    /// The run that a cancel stopped, for the hook to wait out.
    stopping: Option<JoinHandle<()>>,
}

/// What has been decided since the last commit.
#[derive(Default)]
struct Pending {
    draft: Draft,
    riders: Riders,
    events: Vec<Event>,
    outcomes: Vec<(Key, usize, Outcome)>,
}

impl LiveTask {
    pub fn create(new: NewTask, link: Link) -> Result<Box<Self>, Error> {
        let NewTask {
            id, context_id, owner, tenant, agent, dialect, alias, origin, riders, ..
        } = new;
        let node = &link.node;
        if node.is_draining() {
            return Err(Error::Unavailable);
        }
        let mut draft = Draft::default();
        if !draft.push_within(&[Entry::Created(origin.clone())], node.max_task_bytes) {
            return Err(Error::TooLarge { what: "task", limit: node.max_task_bytes });
        }
        let slot = node.admission.admit(&tenant);
        if slot.is_none() && !node.admission.enqueue(&tenant) {
            return Err(Error::Exhausted {
                what: "queued tasks",
                retry_after: Duration::from_secs(1),
            });
        }
        let machine = Machine::new(id.clone(), context_id.clone(), origin);
        let row = TaskRow {
            id,
            owner,
            context_id,
            dialect,
            alias,
            agent,
            epoch: 0,
            position: 0,
            seq: 0,
            state: machine.view.state(),
            status_at: machine.origin.at,
            updated_at: machine.origin.at,
            bytes: 0,
            outline_bytes: 0,
            crashes: 0,
            schedule: Schedule::Idle,
        };
        let mut task = Self::new(link, Some(tenant), machine, row, slot);
        task.pending = Pending { draft, riders, ..Pending::default() };
        Ok(task)
    }

    pub async fn load(row: TaskRow, slot: Option<Slot>, link: Link) -> Result<Box<Self>, Error> {
        let tenant = link.node.tenants.get(&row.owner.tenant).await?;
        let machine = link.node.archive.machine(&row).await?;
        let mut task = Self::new(link, tenant, machine, row, slot);
        if task.row.crashes >= CRASH_LOOP && !task.is_elsewhere() {
            tracing::error!(tenant = %task.row.owner.tenant, task = %task.row.id, "giving up on a task that keeps crashing the server");
            task.fail("The server crashed each time that it resumed this task: a crash loop.");
            task.direct(Command::End(Ending::CleanedUp));
        } else if !task.is_elsewhere() {
            task.direct(Command::Tick);
        }
        Ok(task)
    }

    fn new(
        link: Link,
        tenant: Option<Arc<Tenant>>,
        machine: Machine,
        row: TaskRow,
        slot: Option<Slot>,
    ) -> Box<Self> {
        let (pending, channel) = (Pending::default(), broadcast::Sender::new(CHANNEL_COMMITS));
        let (in_doubt, run, stopping) = (None, None, None);
        Box::new(Self {
            link,
            tenant,
            machine,
            row,
            pending,
            in_doubt,
            channel,
            slot,
            run,
            stopping,
        })
    }

    /// The task with all that has been decided, committed or not.
    pub fn view(&self) -> &View {
        &self.machine.view
    }

    pub fn subscribe(&self) -> Accepted {
        (Box::new(self.view().clone()), self.channel.subscribe())
    }

    pub fn attach(&self, with_view: bool) -> Attachment {
        let is_committed = self.in_doubt.is_none() && self.pending.draft.is_empty();
        let view = (with_view && is_committed).then(|| Box::new(self.view().clone()));
        Attachment { source: Source::Channel(self.channel.subscribe()), view }
    }

    /// Adds these to the next commit.
    pub fn carry(&mut self, riders: Riders) {
        self.pending.riders = riders;
    }

    pub fn drain(&self) {
        self.run.iter().for_each(RunHandle::drain);
    }

    pub fn is_busy(&self) -> bool {
        self.run.is_some() || self.has_failed_commit()
    }

    pub fn has_failed_commit(&self) -> bool {
        self.in_doubt.is_some()
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.machine.next_deadline()
    }

    /// Whether another node was running the task when it was loaded.
    fn is_elsewhere(&self) -> bool {
        self.link.node.another_runs(&self.row)
    }

    /// Whether the task has stayed this node's, going by the row that the store has now.
    pub fn is_current(&self, row: &TaskRow) -> bool {
        self.link.node.runs(row) && row.epoch == self.row.epoch && !self.is_of_a_past_term()
    }

    /// Whether the node was given up for dead since this was loaded. Its run can start no step.
    pub fn is_of_a_past_term(&self) -> bool {
        self.link.node.lease.term() != self.link.term
    }

    /// What to go back to if the next commit fails, for a task whose run should outlive that.
    pub fn checkpoint(&self) -> Option<Box<Machine>> {
        self.run.as_ref().map(|_| Box::new(self.machine.clone()))
    }

    /// Forgets a failed commit. If it is on disk after all, the next one will be stale.
    pub fn roll_back(&mut self, checkpoint: Box<Machine>) {
        (self.machine, self.pending, self.in_doubt) = (*checkpoint, Pending::default(), None);
    }

    /// Decides and applies a command. One that is refused changes nothing.
    pub fn execute(&mut self, command: Command) -> Result<(), Error> {
        let limit = self.link.node.max_task_bytes;
        let room = match command {
            Command::Cancel | Command::End(Ending::CleanedUp) => usize::MAX,
            _ => limit.saturating_sub(self.row.bytes as usize),
        };
        let entries = self.machine.decide(command, Timestamp::now())?;
        if self.record(entries, room) {
            Ok(())
        } else {
            Err(Error::TooLarge { what: "task", limit })
        }
    }

    /// Executes a command that has no sender to refuse. It can only be too large.
    pub fn direct(&mut self, command: Command) {
        if let Err(error) = self.execute(command) {
            self.fail(&format!("{error}."));
        }
    }

    fn fail(&mut self, reason: &str) {
        let end = Command::End(Ending::Failed(Failure::fail(reason)));
        let entries = self.machine.decide(end, Timestamp::now()).unwrap_or_default();
        self.record(entries, usize::MAX);
    }

    fn record(&mut self, entries: Vec<Entry>, room: usize) -> bool {
        if !self.pending.draft.push_within(&entries, room) {
            return false;
        }
        for entry in entries {
            if let Entry::Resolved { key, outcome, .. } = &entry {
                let place = self.machine.journal.outcomes.len();
                self.pending.outcomes.push((key.clone(), place, outcome.clone()));
            } else if entry.is_event() {
                let View { id, context_id, seq, .. } = &self.machine.view;
                self.pending.events.extend(Event::of(entry.clone(), seq + 1, id, context_id));
            }
            self.machine.apply(entry);
        }
        true
    }

    /// Starts the agent on a task that is not on disk yet, if there is a slot for it.
    pub fn give_head_start(&mut self) -> bool {
        if self.schedule().node().is_some() {
            self.launch(true);
        }
        self.run.is_some()
    }

    /// Takes what the run has sent, and commits it.
    pub async fn advance(&mut self) -> Result<(), Refusal> {
        if let Some(write) = self.in_doubt.take() {
            self.commit(write).await?;
        }
        for command in self.run.as_ref().map(RunHandle::take_commands).unwrap_or_default() {
            let is_last = matches!(command, Command::End(_));
            self.direct(command);
            self.run.take_if(|_| is_last);
        }
        self.direct(Command::Tick);
        self.save().await
    }

    /// Commits the draft, together with whoever is to run the task next.
    pub async fn save(&mut self) -> Result<(), Refusal> {
        if self.pending.draft.is_empty() && self.is_elsewhere() {
            return Ok(());
        }
        let schedule = self.schedule();
        if self.pending.draft.is_empty() && schedule == self.row.schedule {
            self.release_effects();
            return Ok(());
        }
        let draft = mem::take(&mut self.pending.draft);
        let (outline, progress) = (draft.outline, draft.progress);
        let body = Arc::<str>::from(draft.finish());
        let View { seq, status, .. } = self.view();
        let row = TaskRow {
            position: self.row.position + 1,
            seq: *seq,
            state: status.state,
            status_at: status.timestamp,
            updated_at: Timestamp::now(),
            bytes: self.row.bytes + body.len() as u64,
            outline_bytes: self.row.outline_bytes + if outline { body.len() as u64 } else { 0 },
            crashes: if progress { 0 } else { self.row.crashes },
            schedule,
            ..self.row.clone()
        };
        let riders = mem::take(&mut self.pending.riders);
        self.commit(Write { row, body, outline, riders }).await
    }

    async fn commit(&mut self, write: Write) -> Result<(), Refusal> {
        match self.link.node.writer.submit(write.clone(), write.body.len()).await {
            Ok(Written::Committed) => {
                let finishes = write.row.state.is_terminal() && !self.row.state.is_terminal();
                if finishes {
                    self.stopping = self.run.take().and_then(|mut run| run.stop());
                }
                self.measure(&write, finishes);
                self.row = write.row;
                self.release_effects();
                Ok(())
            }
            Ok(Written::Stale) => Err(Refusal::Raced),
            Err(error) => {
                self.in_doubt = Some(write);
                Err(error.into())
            }
        }
    }

    /// Who is to run the task. If that is this node, the draft gets the start of the run.
    fn schedule(&mut self) -> Schedule {
        if self.machine.need() == Need::Run && self.run.is_none() && self.can_start() {
            self.direct(Command::Start);
        }
        match self.machine.need() {
            Need::Run if self.slot.is_some() => Schedule::Running(self.link.node.id.clone()),
            Need::Run => {
                let now = Timestamp::now();
                Schedule::Due(self.row.schedule.due_at().map_or(now, |queued| queued.min(now)))
            }
            Need::Wake(at) => Schedule::Due(at),
            Need::Nothing => Schedule::Idle,
        }
    }

    /// Takes a slot if the task may run here now, and gives up any that it has if not.
    fn can_start(&mut self) -> bool {
        let node = &self.link.node;
        let unsuspected = self.pending.draft.progress || UNSUSPECTED.contains(&self.row.crashes);
        let possible = self.agent().is_some() && !node.is_draining();
        let admit = || node.admission.admit(self.tenant.as_ref().filter(|_| unsuspected)?);
        self.slot = self.slot.take().or_else(admit).filter(|_| possible);
        self.slot.is_some()
    }

    fn agent(&self) -> Option<&Hosted> {
        self.tenant.as_ref()?.agent_named(&self.row.agent)
    }

    /// Lets out what had to wait until it was on disk.
    fn release_effects(&mut self) {
        let Pending { events, outcomes, .. } = mem::take(&mut self.pending);
        if !events.is_empty() {
            _ = self.channel.send(events.into());
        }
        if let Some(slot) = self.slot.as_mut().filter(|_| self.row.crashes == 0) {
            slot.leave_lane();
        }
        match (&self.row.schedule, &self.run) {
            (Schedule::Running(_), Some(run)) => run.saved(outcomes),
            (Schedule::Running(_), None) => self.launch(false),
            (Schedule::Due(at), _) => self.link.node.admission.note_due(*at),
            (Schedule::Idle, _) => {}
        }
        if self.run.is_none() {
            self.slot = None;
        }
    }

    fn launch(&mut self, head_start: bool) {
        let previous = self.stopping.take();
        let Some(agent) = self.agent() else { return };
        let TaskRow { id, context_id, owner, .. } = self.row.clone();
        let facts = Facts { id, context_id, owner, origin: self.machine.origin.clone() };
        let (journal, host) = (self.machine.journal.clone(), self.link.clone());
        self.run = Some(if self.view().state().is_terminal() {
            RunHandle::clean_up(agent, facts, journal, host, previous)
        } else {
            RunHandle::start(agent, facts, journal, host, head_start)
        });
        if self.link.node.is_draining() {
            self.drain();
        }
    }

    fn measure(&self, write: &Write, finishes: bool) {
        let TaskRow { state, status_at, .. } = write.row;
        if write.creates() {
            counter!("taskhold_tasks_created_total").increment(1);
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
