//! A run that can only wait may rest instead of ending, so that a wake need not replay it.
//!
//! It sends the same last command as a run that ends, and its task parks in the same way. Its
//! executor then does nothing until an actor wakes the run. Either side may end a resting run at
//! any time, which leaves no trace and costs only a replay.

use taskhold_protocol::trace::TraceScope;

use super::{Group, Host, IdleState, Phase, Run, RunHandle, RunUpdate, State, telemetry};
use crate::task::Command;

/// A run with fewer calls is quicker to replay than it is worth keeping. The simulation's programs
/// are short, and must have runs of both kinds.
const FEWEST_CALLS: usize = if cfg!(test) { 3 } else { 8 };

impl State {
    /// Whether the run can only wait, is worth keeping, and has nothing unusual about it.
    pub(crate) fn may_rest(&self) -> bool {
        self.phase == Phase::Going
            && self.is_task_saved
            && !self.must_end_when_idle
            && self.replay.saved().len() + self.new_calls >= FEWEST_CALLS
            && !self.calls.any(Group::Deferred)
            && !self.replay.is_behind()
            && self.idle_state() == IdleState::Waiting
    }

    fn can_wake(&self) -> bool {
        self.is_resting && self.phase == Phase::Going
    }

    /// How many commands of the outbox the actor may take. Whatever follows the last command of a
    /// resting run waits for its wake, so that nothing changes a task that has parked.
    pub(super) fn commands_to_take(&self) -> usize {
        if !self.is_resting {
            return self.outbox.len();
        }
        self.outbox.iter().position(|it| matches!(it, Command::End(_))).map_or(0, |end| end + 1)
    }
}

impl Run {
    /// Lets the task park. Call this only if the run [may rest](State::may_rest), and then await
    /// [`woken`](Self::woken).
    pub(crate) fn rest(&self, state: &mut State) {
        self.send(state, Command::End(state.parking()), 0);
        self.flush(state);
        state.is_resting = true;
    }

    /// Waits for the end of a rest, and returns whether the run goes on.
    pub(crate) async fn woken(&self) -> bool {
        let parked = scopeguard::guard((), |()| telemetry::note_parking());
        self.until(|state| !state.can_wake()).await;
        let state = self.lock();
        if state.is_resting {
            return false;
        }
        scopeguard::ScopeGuard::into_inner(parked);
        for update in &state.updates {
            if let RunUpdate::Outcome(.., outcome) = update {
                telemetry::link_answer(&TraceScope::current(), outcome);
            }
        }
        true
    }
}

impl RunHandle {
    pub(crate) fn is_resting(&self) -> bool {
        self.run.lock().can_wake()
    }

    /// Lets a resting run go on under the actor behind `host`. Returns false if the run has ended,
    /// or has been told nothing new and so would only rest again.
    pub(crate) fn wake(&self, host: Box<dyn Host>) -> bool {
        let state = &mut *self.run.lock();
        if !state.can_wake() || (state.updates.is_empty() && state.outbox.is_empty()) {
            return false;
        }
        (state.is_resting, state.is_pumped, state.new_host) = (false, false, Some(host));
        if !state.outbox.is_empty() {
            self.run.pump(state);
        }
        self.run.changed.notify_waiters();
        true
    }
}
