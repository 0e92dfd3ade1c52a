//! What happens when a worker's agent can only wait: its attempt ends, or it stays and rests.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::{Exchange, Fault, Relay};
use crate::{
    run::State,
    task::{CallKey, Command},
};

/// An attempt rests only for this long after its start. That bounds how long it keeps a worker from
/// shutting down, and a task from new code.
pub(super) const LONGEST_STAY: Duration = Duration::from_secs(10);

const NO_DUPLEX: &str = "The worker gets nothing of a request while it is open, or nothing after \
    its first line, so this task is slow. If a proxy in front of the worker buffers requests, set \
    `duplex = false` for the agent.";

/// What is known about the worker's agent being at rest, since the server's last line.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rest {
    Unknown,
    /// The worker has been asked to say when it is.
    Asked,
    Reported,
}

impl Relay<'_> {
    pub(super) fn may_stay(&self, state: &State) -> bool {
        self.abilities().stay && state.may_rest() && Instant::now() < self.stays_until
    }

    /// Brings the run's open calls in line with those that the worker says it awaits. Returns
    /// whether the worker has failed to read an update.
    pub(super) fn note_awaited(
        &self,
        mut awaited: Vec<CallKey>,
        is_open: bool,
    ) -> Result<bool, Fault> {
        if awaited.is_empty() {
            return Err(Fault::invalid("it is idle, and awaits nothing"));
        }
        let (mut has_unread_update, mut has_missed_update) = (false, false);
        for key in &awaited {
            if self.run.lock().has_update_to_come(key) {
                continue;
            }
            // Without an update for this call, every further attempt would end at once in the same
            // way. So the reply counts as invalid.
            let stuck = || {
                format!("it awaits {key}, which it has not begun or whose outcome it already has")
            };
            let told = self.updated_at.get(key).ok_or_else(|| Fault::invalid(stuck()))?;
            has_unread_update = true;
            has_missed_update |= is_open && told.elapsed() > self.worker.endpoint.heartbeat() / 2;
        }
        if has_missed_update {
            self.give_up_duplex();
        }
        awaited.sort_unstable();
        let state = &mut *self.run.lock();
        state.revoke_orders();
        let unwanted = state.open_calls().filter(|key| awaited.binary_search(key).is_err());
        for key in Vec::from_iter(unwanted.cloned()) {
            self.run.abandon(state, &key);
        }
        Ok(has_unread_update)
    }

    /// Parks the task of a worker that is resting, and keeps the attempt for a wake if it may stay.
    /// Returns whether the attempt goes on.
    pub(super) async fn park(&mut self, exchange: &mut Exchange) -> bool {
        {
            let state = &mut *self.run.lock();
            if state.is_busy() {
                return true;
            }
            if !self.may_stay(state) {
                self.run.idle(state, false);
                return false;
            }
            self.run.rest(state);
        }
        // A resting worker has nothing to say unless it gives up the attempt.
        self.is_just_woken = tokio::select! {
            biased;
            _ = exchange.receive() => false,
            goes_on = self.run.woken() => goes_on,
            () = sleep_until(self.stays_until) => false,
        };
        self.is_just_woken
    }

    pub(super) fn give_up_duplex(&self) {
        let state = &mut *self.run.lock();
        if !std::mem::replace(&mut state.is_one_way, true) {
            tracing::warn!("{NO_DUPLEX}");
            self.run.send(state, Command::ShowNotice(NO_DUPLEX.into()), 0);
        }
    }
}
