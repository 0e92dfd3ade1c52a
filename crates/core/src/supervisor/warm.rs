//! Keeps some parked tasks in memory for a while, each with its machine and its resting run. A wake
//! of such a *warm* task reads no log and replays nothing.
//!
//! This is only a cache. A warm task is parked on disk like any other, and has no actor and no slot.
//! It is used only if nobody has added to its log since, and is dropped at any doubt.

use std::{sync::Arc, time::Duration};

use indexmap::IndexMap;
use metrics::{counter, gauge};
use parking_lot::Mutex;
use taskhold_protocol::model::TaskId;
use tokio::time::Instant;

use super::{host::TaskHost, lease::Term, live::LiveTask};
use crate::{
    agent::Hosted,
    run::RunHandle,
    store::TaskRow,
    task::{Entry, Machine},
    tenant::Tenant,
};

const MOST_TASKS: usize = 1000;
/// The limit on the sum of their logs' sizes, which stands in for their memory.
const MOST_BYTES: u64 = 64 << 20;
const LONGEST_REST: Duration = Duration::from_mins(1);

pub(super) struct WarmTask {
    pub machine: Machine,
    pub run: RunHandle,
    row: TaskRow,
    tenant: Arc<Tenant>,
    term: Term,
    since: Instant,
}

impl WarmTask {
    /// Whether a replay of the stored task would give this same run.
    pub(super) fn is_current(&self, row: &TaskRow, tenant: &Tenant, host: &TaskHost) -> bool {
        fn code<'a>(tenant: &'a Tenant, row: &TaskRow) -> Option<&'a Hosted> {
            Some(tenant.agent_named(&row.agent)?.code_for(&row.version))
        }
        let codes = code(&self.tenant, row).zip(code(tenant, row));
        (row.position, row.crashes) == (self.row.position, self.row.crashes)
            && host.term == self.term
            && !host.node.another_runs(row)
            && codes.is_some_and(|(then, now)| then.has_same_code(now))
    }
}

#[derive(Default)]
pub(super) struct WarmTasks(Mutex<Tasks>);

#[derive(Default)]
struct Tasks {
    by_id: IndexMap<TaskId, Box<WarmTask>>,
    bytes: u64,
}

impl Tasks {
    fn remove(&mut self, id: &TaskId) -> Option<Box<WarmTask>> {
        self.by_id.swap_remove(id).inspect(|task| self.bytes -= task.row.bytes)
    }

    fn remove_oldest(&mut self) -> Option<Box<WarmTask>> {
        let (oldest, _) = self.by_id.iter().min_by_key(|(_, task)| task.since)?;
        self.remove(&oldest.clone())
    }
}

// A machine takes a while to free, so each of these methods drops tasks only after it has unlocked.
impl WarmTasks {
    /// Keeps a task that its actor has no more to do for, if it has a resting run.
    pub(super) fn offer(&self, mut task: Box<LiveTask>) {
        let Some(run) = task.resting.take() else { return };
        if !task.is_committed() || task.row.bytes > MOST_BYTES || task.host.node.is_draining() {
            return;
        }
        let LiveTask { machine, row, host, tenant: Some(tenant), .. } = *task else { return };
        let (id, term, since) = (row.id.clone(), host.term, Instant::now());
        let mut evicted = Vec::new();
        let tasks = &mut *self.0.lock();
        evicted.extend(tasks.remove(&id));
        tasks.bytes += row.bytes;
        tasks.by_id.insert(id, Box::new(WarmTask { machine, run, row, tenant, term, since }));
        while tasks.by_id.len() > MOST_TASKS || tasks.bytes > MOST_BYTES {
            evicted.extend(tasks.remove_oldest());
        }
    }

    pub(super) fn take(&self, id: &TaskId) -> Option<Box<WarmTask>> {
        self.0.lock().remove(id)
    }

    /// Drops the tasks that have rested for too long, and those whose runs have ended.
    pub(super) fn sweep(&self) {
        self.drop_if(|task| task.since.elapsed() > LONGEST_REST || !task.run.is_resting());
    }

    pub(super) fn clear(&self) {
        self.drop_if(|_| true);
    }

    fn drop_if(&self, is_over: impl Fn(&WarmTask) -> bool) {
        let mut dropped = Vec::new();
        let tasks = &mut *self.0.lock();
        dropped.extend(tasks.by_id.extract_if(.., |_, task| is_over(task)));
        tasks.bytes -= dropped.iter().map(|(_, task)| task.row.bytes).sum::<u64>();
        gauge!("taskhold_warm_runs").set(tasks.by_id.len() as f64);
    }
}

impl LiveTask {
    /// Lets the resting run go on, if there is one and it can. Returns whether it does.
    pub(super) fn wake_resting_run(&mut self) -> bool {
        self.run = self.resting.take().filter(|run| run.wake(Box::new(self.host.clone())));
        self.run.iter().for_each(|_| counter!("taskhold_warm_wakes_total").increment(1));
        self.run.is_some()
    }

    /// Drops the resting run, unless `entry` is one that it is told of or has no need to know.
    pub(super) fn check_resting_run(&mut self, entry: &Entry) {
        self.resting.take_if(|_| match entry {
            Entry::Moved(status) => status.state.is_terminal(),
            Entry::Parked
            | Entry::Resolved { .. }
            | Entry::RetryDue(_)
            | Entry::Signaled { .. }
            | Entry::Steered { .. }
            | Entry::ChildReported { .. }
            | Entry::Forwarded { .. } => false,
            _ => true,
        });
    }
}
