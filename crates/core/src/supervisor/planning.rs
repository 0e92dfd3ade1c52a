//! Whether a task that has work to do runs here and now, and if not, when.
//!
//! A task that cannot run holds no slot. It waits on disk for its turn, for a slot, for its worker,
//! or for a fix to its code. Only a suspect waits in memory, for its [trial](super::trial).

use std::{mem, time::Duration};

use taskhold_protocol::model::Timestamp;

use super::{live::LiveTask, trial::TrialState};
use crate::{
    agent::Hosted,
    run::{RunHandle, Setup, TaskInfo},
    store::Assignment,
    task::{Command, CrashVerdict, Ending, Need},
};

/// The shortest and the longest pause before a task tries a failing worker again. Within these
/// bounds, the pause is as long as the problem has lasted. So the pauses double, and a restart does
/// not shorten them. `HELD_PAUSE` works in the same way for a held task.
const WORKER_PAUSE: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(10));
const HELD_PAUSE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_mins(5));
/// The shortest and the longest time that a stuck Rust agent gets to catch up. The longer a task
/// has been held, the more time it gets.
pub(super) const CATCH_UP_TIME: (Duration, Duration) =
    (Duration::from_secs(2), Duration::from_mins(5));

/// The state that is kept in memory from one run to the next.
#[derive(Default)]
pub(super) struct Plan {
    /// Whether the task was resumed during this run. The run's copy of the journal is then out of
    /// date, so the run must not hold the task.
    pub is_run_outdated: bool,
    pub(super) trial: TrialState,
    not_before: Option<Timestamp>,
    is_one_way: bool,
}

impl LiveTask {
    pub(super) fn end_run(&mut self, mut ending: Ending) {
        let now = Timestamp::now();
        let (run, is_outdated) = (self.run.take(), mem::take(&mut self.plan.is_run_outdated));
        self.plan.is_one_way = run.as_ref().is_some_and(|run| run.is_one_way());
        self.resting = run.filter(|run| run.is_resting() && !is_outdated);
        if is_outdated && matches!(ending, Ending::Held(_)) {
            ending = Ending::Stopped;
        }
        let was_held = self.machine.hold.is_some();
        let worker_failure = match &ending {
            Ending::WorkerFailed { reason, .. } => {
                Some((reason.clone(), self.machine.crash_record.failing_since))
            }
            _ => None,
        };
        let is_held = matches!(ending, Ending::Held(_));
        self.execute_or_fail(Command::End(ending));

        if let Some((_, since)) = self.machine.hold.as_ref().filter(|_| is_held) {
            self.plan.not_before = Some(now + within(now.since(*since), HELD_PAUSE));
            if !was_held {
                let (tenant, task) = (&self.row.owner.tenant, &self.row.id);
                tracing::warn!(%tenant, %task, "holding a task whose code does not fit its journal");
            }
        } else if let Some((reason, since)) = worker_failure {
            self.end_trial();
            self.slot = None;
            if self.outage().is_none() {
                let failing_for = now.since(since.unwrap_or(now));
                self.plan.not_before = Some(now + within(failing_for, WORKER_PAUSE));
                // A single failure may be just a stale connection, so only a repeat gets a notice.
                if since.is_some() {
                    self.show_worker_notice(&reason);
                }
            }
        }
    }

    /// Decides who is to run the task. If that is this node, the start of the run is added to the
    /// pending record.
    pub(super) fn assign(&mut self) -> Assignment {
        if self.awaits_turn() {
            return Assignment::Idle;
        }
        let mut is_here = self.run.is_some();
        if self.machine.need() == Need::Run && !is_here {
            is_here = self.prepare_run();
            if self.slot.is_none() {
                self.execute_or_fail(Command::RevokeAllOrders);
            }
        }
        let assignment = match self.machine.need() {
            Need::Run if is_here => return Assignment::Running(self.host.node.id.clone()),
            Need::Run => Assignment::Due(self.next_try()),
            Need::Wake(at) => Assignment::Due(at),
            Need::Nothing => Assignment::Idle,
        };
        self.end_trial();
        assignment
    }

    /// The due time for a task that has work to do but cannot run at the moment.
    fn next_try(&mut self) -> Timestamp {
        let now = Timestamp::now();
        match self.plan.not_before.take() {
            // One of its own timers may come first.
            Some(pause_ends) => self.machine.next_deadline().unwrap_or(pause_ends).min(pause_ends),
            // The task keeps its place in the queue.
            None => self.row.assignment.due_at().unwrap_or(now).min(now),
        }
    }

    /// Takes a slot if the task may run here now, and gives up any that it has if not. Returns
    /// whether the task stays with this node.
    fn prepare_run(&mut self) -> bool {
        let slot = self.slot.take();
        self.refresh_tenant();
        if self.agent().is_none() || self.host.node.is_draining() || self.plan.not_before.is_some()
        {
            return false;
        }
        // Only a claim can count the agent's tasks on all nodes, so such a task always queues first.
        if self.max_running().is_some() && !self.host.node.runs(&self.row) {
            return false;
        }
        // A task that comes with a slot runs even during an outage, because the dispatcher may have
        // chosen it to try the worker.
        if let Some(reason) = self.outage().filter(|_| slot.is_none()) {
            self.show_worker_notice(&reason);
            return false;
        }
        self.slot = match self.machine.crash_record.verdict(self.crashes()) {
            CrashVerdict::CrashLoop => {
                self.fail_for_crash_loop();
                None
            }
            CrashVerdict::Suspect(trial) if !self.plan.is_on_trial() => {
                match self.begin_trial(trial) {
                    None => return true,
                    granted => granted,
                }
            }
            _ => slot.or_else(|| self.host.node.admission.admit(self.tenant.as_ref()?)),
        };
        if self.slot.is_some() {
            self.execute_or_fail(Command::Start);
        }
        self.slot.is_some()
    }

    /// Makes each run use the tenant's present settings, however long the task has been in memory.
    fn refresh_tenant(&mut self) {
        let tenants = &self.host.node.tenants;
        let listed = tenants.listed(&self.row.owner.tenant);
        if listed.is_some() || !tenants.has_resolver() {
            self.tenant = listed;
        }
    }

    /// Wakes the resting run or starts a new one, if the task has a slot for it.
    pub(super) fn launch(&mut self, eager_start: bool) {
        if self.slot.is_none() {
            return;
        }
        if !self.wake_resting_run() {
            self.run = self.agent().map(|agent| self.new_run(agent, eager_start));
        }
        if self.host.node.is_draining() {
            self.drain();
        }
    }

    fn new_run(&self, agent: &Hosted, eager_start: bool) -> RunHandle {
        let setup = Setup {
            info: self.info(),
            journal: self.machine.journal.clone(),
            host: Box::new(self.host.clone()),
            eager_start,
            is_held: self.machine.hold.is_some(),
            has_notice: self.machine.hidden_status.is_some(),
            is_one_way: self.plan.is_one_way,
            has_failed_attempt: self.machine.crash_record.failing_since.is_some(),
        };
        let held_for = self.machine.hold.as_ref().map(|(_, since)| Timestamp::now().since(*since));
        match self.view().state().is_terminal() {
            true => agent.clean_up(setup),
            false => agent.run(setup, within(held_for.unwrap_or_default() / 4, CATCH_UP_TIME)),
        }
    }

    pub(super) fn info(&self) -> TaskInfo {
        let (row, origin) = (&self.row, self.machine.origin.clone());
        let (id, context_id, owner) = (row.id.clone(), row.context_id.clone(), row.owner.clone());
        TaskInfo { id, context_id, owner, origin }
    }

    /// The code that runs the task, which is that of its version.
    pub(super) fn agent(&self) -> Option<&Hosted> {
        Some(self.tenant.as_ref()?.agent_named(&self.row.agent)?.code_for(&self.machine.version))
    }

    pub(super) fn max_running(&self) -> Option<usize> {
        self.tenant.as_ref()?.agent_named(&self.row.agent)?.max_running
    }

    pub(super) fn awaits_turn(&self) -> bool {
        self.row.awaits_turn && !self.view().state().is_terminal()
    }

    fn outage(&self) -> Option<String> {
        self.agent()?.worker()?.outage()
    }

    fn show_worker_notice(&mut self, reason: &str) {
        self.execute_or_fail(Command::ShowNotice(
            format!("Waiting for the agent's worker. {reason}").into(),
        ));
    }
}

fn within(span: Duration, (shortest, longest): (Duration, Duration)) -> Duration {
    span.clamp(shortest, longest)
}
