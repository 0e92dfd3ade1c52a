//! How a run ends: when the agent returns, and when it can do nothing but wait.

use taskhold_protocol::model::Message;

use super::{
    Group, Phase, Result, Run, State,
    calls::Deferred,
    open::{Open, Stage},
    telemetry,
};
use crate::task::{CallKey, Command, Ending, Mismatch, excerpt};

/// The most of an error's text that a hold quotes.
const QUOTED_BYTES: usize = 500;

/// What becomes of a run whose agent has nothing to do by itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IdleState {
    /// An order or an outcome is on its way, or the agent awaits a future that is not a call.
    Busy,
    /// The node is stopping, and no step is running.
    Drained,
    /// Every open call may take a long time, so the task can leave memory.
    Waiting,
    /// The run is behind, and none of its open calls can help it to catch up.
    Stuck,
}

impl State {
    pub(crate) fn idle_state(&self) -> IdleState {
        let is_added = |open: &Open| open.begin.as_ref().is_some_and(|begin| begin.is_added);
        if self.is_busy() {
            IdleState::Busy
        } else if self.phase == Phase::Draining {
            IdleState::Drained
        } else if self.replay.is_behind() && !self.calls.values().any(is_added) {
            IdleState::Stuck
        } else {
            IdleState::Waiting
        }
    }

    /// Whether the run is [`IdleState::Busy`].
    pub(crate) fn is_busy(&self) -> bool {
        let is_about_to_move = self.calls.is_empty() || self.calls.any(Group::Imminent);
        !self.updates.is_empty()
            || self.calls.any(Group::Running)
            || self.calls.any(Group::Saving)
            || (is_about_to_move && self.phase != Phase::Draining)
    }

    /// Whether a call is deferred, in a backoff or waiting for a child, while nothing else is under
    /// way. A worker that kept waiting for that call would wait for a long time, or for ever.
    pub(crate) fn keeps_a_step_waiting(&self) -> bool {
        (self.calls.any(Group::Deferred) || self.calls.any(Group::Delayed)) && !self.is_busy()
    }

    /// The ending that parks the task on the run's open calls.
    pub(super) fn parking(&self) -> Ending {
        // Leave out deferred calls. They are waiting for an added call to end, so the task parks on
        // that call alone.
        let awaited = self.calls.keys_at(|stage| !matches!(stage, Stage::Deferred));
        Ending::Idle { awaited, is_behind: self.replay.is_behind() }
    }

    /// What a run that is [`IdleState::Stuck`] did in place of what the journal expects.
    fn mismatch(&self) -> Mismatch {
        let deferred = self.deferred.iter().filter_map(|deferred| match deferred {
            Deferred::Call(key) => self.calls.get(key),
            Deferred::Command(..) => None,
        });
        let earliest = self.calls.values().next();
        match deferred.chain(earliest).find_map(|open| open.begin.as_ref()) {
            Some(begin) => self.replay.mismatch_at(&begin.key, &begin.call),
            None => self.replay.mismatch("waits for something else"),
        }
    }
}

impl Run {
    /// Ends the run of an agent that can only wait. If it has an unread update, another run
    /// follows.
    pub(crate) fn idle(&self, state: &mut State, has_unread_update: bool) {
        self.announce_orders(state);
        let ending = match state.idle_state() {
            IdleState::Drained => Ending::Stopped,
            _ if has_unread_update || !state.updates.is_empty() => Ending::Again,
            IdleState::Stuck => Ending::Held(state.mismatch()),
            IdleState::Waiting | IdleState::Busy => state.parking(),
        };
        self.end(state, ending);
    }

    /// Ends the run of an agent that has returned. If the agent skipped saved calls, as after a
    /// broken deploy, the task is held instead.
    pub(crate) fn conclude(&self, result: Result<Option<Message>>) {
        let state = &mut *self.lock();
        let replay = &state.replay;
        let ending = match result {
            Ok(_) if replay.is_behind() => Ending::Held(replay.mismatch("returned")),
            Ok(message) => Ending::Completed(message),
            Err(error) => {
                if replay.is_behind() || (error.is_a_bug() && !replay.has_reached_the_end()) {
                    let text = excerpt(&error.to_string(), QUOTED_BYTES);
                    Ending::Held(replay.mismatch(&format!("failed ({text})")))
                } else {
                    Ending::Failed(error)
                }
            }
        };
        self.end(state, ending);
    }

    /// Ends the run of a cancel hook that has returned.
    pub(crate) fn conclude_hook(&self, result: Result<()>) {
        let result = result.inspect_err(telemetry::note_failed_hook);
        self.end(&mut self.lock(), result.map_or_else(Ending::HookFailed, |()| Ending::CleanedUp));
    }

    /// Holds the task, since the code cannot use the outcomes of these calls.
    pub(crate) fn cannot_use(&self, unusable: Vec<CallKey>, text: &str) {
        let state = &mut *self.lock();
        let (text, unclaimed) = (excerpt(text, 4 * QUOTED_BYTES), state.replay.unclaimed());
        self.end(state, Ending::Held(Mismatch { text, unclaimed, unusable }));
    }

    /// Sends the run's last command. Only the first ending counts.
    pub(crate) fn end(&self, state: &mut State, ending: Ending) {
        // A resting run has sent its last command already.
        if state.phase != Phase::Over && !state.is_resting {
            telemetry::note_ending(&ending);
            let calls = std::mem::take(&mut state.calls);
            if !matches!(ending, Ending::Completed(_) | Ending::Failed(_)) {
                let running = calls.keys_at(|stage| matches!(stage, Stage::Running(..)));
                running.into_iter().for_each(|key| self.send(state, Command::Interrupt(key), 0));
            }
            self.send(state, Command::End(ending), 0);
            self.flush(state);
        }
        state.phase = Phase::Over;
        self.changed.notify_waiters();
    }

    /// Waits until no body is running.
    pub(crate) async fn steps_stopped(&self) {
        self.until(|state| !state.has_running_steps()).await;
    }
}
