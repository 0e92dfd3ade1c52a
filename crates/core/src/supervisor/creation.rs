//! Creates a task in memory, if there is room for it. Its first commit puts it on disk.

use std::{sync::Arc, time::Duration};

use taskhold_protocol::model::{AgentName, Alias, ContextId, Dialect, Error, Owner, TaskId};

use super::{Turn, host::TaskHost, live::LiveTask};
use crate::{
    store::{Assignment, TaskRow, WriteExtras},
    task::{Command, Entry, Failure, Machine, Origin, PendingRecord},
    tenant::Tenant,
};

/// A task that is about to be created.
pub struct NewTask {
    pub id: TaskId,
    pub context_id: ContextId,
    pub owner: Owner,
    pub tenant: Arc<Tenant>,
    pub agent: AgentName,
    pub dialect: Dialect,
    pub alias: Option<(Alias, u32)>,
    pub origin: Arc<Origin>,
    /// `None` in a parallel conversation.
    pub turn: Option<Turn>,
    pub extras: WriteExtras,
    /// Whether the agent may run up to its first step or wait before the first commit. This suits a
    /// client that waits for the task's result anyway, and a quick task then needs only one commit.
    pub eager_start: bool,
    /// The commands to apply before any run: the work that a retry keeps, or a direct reply.
    pub initial_commands: Vec<Command>,
}

impl LiveTask {
    pub(super) fn create(new: NewTask, host: TaskHost) -> Result<Box<Self>, Error> {
        let NewTask {
            id,
            context_id,
            owner,
            tenant,
            agent,
            dialect,
            alias,
            origin,
            turn,
            extras,
            initial_commands,
            ..
        } = new;
        let node = &host.node;
        if node.is_draining() {
            return Err(Error::Unavailable);
        }
        let (mut record, first) = (PendingRecord::default(), [Entry::Created(origin.clone())]);
        let mut refusal = None;
        if !record.push_within(&first, node.max_task_bytes) {
            refusal = Some(Error::TooLarge { what: "task", limit: node.max_task_bytes });
            _ = record.push_within(&first, usize::MAX);
        }
        let awaits_turn = turn.is_some_and(|turn| turn.must_wait);
        let must_queue = tenant.agent_named(&agent).is_some_and(|agent| {
            agent.max_running.is_some() || agent.worker().is_some_and(|it| it.outage().is_some())
        });
        let slot = if awaits_turn || must_queue { None } else { node.admission.admit(&tenant) };
        if refusal.is_none() && slot.is_none() && !awaits_turn && !node.admission.enqueue(&tenant) {
            refusal = Some(Error::Exhausted {
                what: "queued tasks",
                retry_after: Duration::from_secs(1),
            });
        }
        // A task that comes from an inbox has no sender to refuse, so it is created as rejected.
        if let Some(refusal) = refusal.take_if(|_| extras.taken.is_empty()) {
            return Err(refusal);
        }
        let machine = Machine::new(id.clone(), context_id.clone(), origin);
        let row = TaskRow {
            id,
            owner,
            context_id,
            dialect,
            alias,
            agent,
            parent: machine.origin.parent.as_ref().map(|parent| parent.id.clone()),
            turn: turn.map(|turn| turn.number),
            version: machine.version.clone(),
            awaits_turn,
            epoch: 0,
            position: 0,
            seq: 0,
            state: machine.view.state(),
            status_at: machine.origin.at,
            updated_at: machine.origin.at,
            bytes: 0,
            outline_bytes: 0,
            crashes: 0,
            deadline: None,
            is_held: false,
            assignment: Assignment::Idle,
        };
        let mut task = Self::new(host, Some(tenant), machine, row, slot);
        (task.pending.record, task.pending.extras) = (record, extras);
        task.initial_commands = initial_commands;
        if let Some(refusal) = refusal {
            task.end_with(Failure::reject(format!("{refusal}.")));
        }
        Ok(task)
    }
}
