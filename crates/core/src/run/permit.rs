//! A permit lets a worker start the first attempts at new steps without asking for each order. It
//! is given under the conditions on which those orders would be, and saves a round trip.

use futures_util::FutureExt;

use super::{
    Begin, CallSpec, Phase, Run, State,
    open::{Open, Stage},
    telemetry::StepTelemetry,
};
use crate::task::Policy;

impl Run {
    /// Whether any new step would be ordered at once.
    pub(crate) fn may_permit(&self) -> bool {
        let state = self.lock();
        // A new call in the place of an order that is left over puts the run behind.
        let is_up_to_date = !state.replay.is_behind() && !state.calls.has_unreached();
        state.phase == Phase::Going && state.is_task_saved && is_up_to_date && self.has_lease()
    }

    /// Like [`may_permit`](Self::may_permit), for the start of a run. This waits for the first
    /// commit of a new task.
    pub(crate) async fn may_permit_at_start(&self) -> bool {
        if !self.has_lease() || !self.lock().replay.saved().is_empty() {
            return false;
        }
        self.until(|state| state.is_task_saved || state.phase != Phase::Going).await;
        self.may_permit()
    }

    fn has_lease(&self) -> bool {
        self.host.leased().now_or_never().is_some()
    }

    /// Notes that a step has started under a permit, even if the run has been told to stop since.
    /// Returns false if no permit covers such a call.
    pub(crate) fn note_started(&self, state: &mut State, begin: Begin) -> bool {
        let key = begin.key.clone();
        let is_known = state.replay.saved().contains_key(&key)
            || state.calls.contains_key(&key)
            || state.unread_outcomes.contains(&key);
        if is_known || !matches!(begin.spec, CallSpec::Step(Policy::AtLeastOnce(_))) {
            return false;
        }
        let stage = Stage::Running(1, StepTelemetry::start(&self.info, &key, 1));
        state.calls.insert(key.clone(), Open { begin: Some(begin), stage });
        state.new_calls += 1;
        self.note_caught_up(state);
        self.announce(state, &key);
        true
    }
}
