//! Tracks each step and wait, from when the agent reaches it until it has an outcome.
//!
//! The first attempt at a new step needs only the lease, since its body is allowed to run twice.
//! Every later attempt, and every attempt at an at-most-once step, waits for an order that the
//! actor has committed.

use std::{mem, time::Duration};

use taskhold_protocol::{model::Timestamp, trace::TraceScope};

use super::{
    Group, Phase, Result, Run, State,
    open::{Open, Stage},
    telemetry::StepTelemetry,
};
use crate::task::{
    Call, CallKey, CallKind, Command, Entry, Json, Outcome, Place, Policy, RuntimeCall, Wait,
    WaitKind,
};

/// A step or a wait that has no outcome in the journal.
#[derive(Clone)]
pub(crate) struct Begin {
    pub key: CallKey,
    pub call: Call,
    pub spec: CallSpec,
    /// Whether the code marks the call as added, so that it may start while the run is behind.
    pub is_added: bool,
}

#[derive(Clone)]
pub(crate) enum CallSpec {
    Step(Policy),
    Wait { kind: WaitKind, timeout: Option<Duration>, alias: Option<String> },
    Runtime(RuntimeCall),
}

/// What an executor is told.
pub(crate) enum RunUpdate {
    /// The step's body is to [`start`](Run::start).
    Order(CallKey),
    /// The outcome is on disk, at this place in the journal.
    Outcome(CallKey, Place, Outcome),
}

/// An attempt whose body is to run now.
pub(crate) struct StartedAttempt {
    pub attempt: u32,
    pub scope: TraceScope,
}

pub(super) enum Deferred {
    Call(CallKey),
    Command(Command, usize),
}

impl State {
    pub(crate) fn next_update(&mut self) -> Option<RunUpdate> {
        let update = self.updates.pop_front()?;
        if let RunUpdate::Outcome(key, ..) = &update {
            self.unread_outcomes.remove(key);
        }
        Some(update)
    }

    /// Takes the order for a step that has just begun, if it got one at once.
    pub(crate) fn take_order(&mut self, key: &CallKey) -> bool {
        self.updates
            .pop_back_if(|update| matches!(update, RunUpdate::Order(step) if step == key))
            .is_some()
    }

    /// Whether the executor has yet to be told of this call's next order, or of its outcome.
    pub(crate) fn has_update_to_come(&self, key: &CallKey) -> bool {
        self.calls.get(key).is_some_and(|open| !matches!(open.stage, Stage::Running(..)))
            || self.unread_outcomes.contains(key)
    }

    pub(crate) fn open_calls(&self) -> impl ExactSizeIterator<Item = &CallKey> {
        self.calls.keys()
    }

    /// The attempt at this step whose body is running.
    pub(crate) fn running(&self, key: &CallKey) -> Option<u32> {
        match self.calls.get(key)?.stage {
            Stage::Running(attempt, _) => Some(attempt),
            _ => None,
        }
    }

    pub(crate) fn has_running_steps(&self) -> bool {
        self.calls.any(Group::Running)
    }

    /// Opens the steps that have orders left from the previous run and that pass the filter `made`,
    /// and returns their keys. A worker is given these orders before it reaches the steps.
    pub(crate) fn open_orders(&mut self, made: impl Fn(&CallKey) -> bool) -> Vec<CallKey> {
        let orders: Vec<_> = self.orders.extract_if(.., |key, _| made(key)).collect();
        let open = |(key, attempt): (CallKey, u32)| {
            self.calls
                .insert(key.clone(), Open { begin: None, stage: Stage::Ordered(Some(attempt)) });
            key
        };
        orders.into_iter().map(open).collect()
    }

    /// Notes that the worker never acted on the orders that it was sent.
    pub(crate) fn revoke_orders(&mut self) {
        for key in self.calls.keys_at(|stage| matches!(stage, Stage::Running(..))) {
            let ordered = Stage::Ordered(self.running(&key));
            if let Some(Stage::Running(_, mut telemetry)) = self.calls.set_stage(&key, ordered) {
                telemetry.discard();
            }
        }
    }

    fn set_stage(&mut self, key: &CallKey, stage: Stage) {
        let is_order = matches!(stage, Stage::Ordered(_));
        if self.calls.set_stage(key, stage).is_some() && is_order {
            self.updates.push_back(RunUpdate::Order(key.clone()));
        }
    }
}

impl Run {
    /// The agent has come to a call that has no outcome.
    pub(crate) fn begin(&self, state: &mut State, mut begin: Begin) {
        let key = begin.key.clone();
        if state.calls.contains_key(&key) {
            state.calls.reach(begin);
            return self.note_caught_up(state);
        }
        if state.unread_outcomes.contains(&key) {
            return;
        }
        let is_new = !state.replay.saved().contains_key(&key);
        if is_new {
            state.new_calls += 1;
            self.compare_with_same_name(state, &mut begin);
        }
        let must_wait = is_new && !begin.is_added && state.replay.is_behind();
        state.calls.insert(key.clone(), Open { begin: Some(begin), stage: Stage::Deferred });
        if must_wait {
            state.deferred.push(Deferred::Call(key));
        } else {
            self.advance(state, &key, is_new);
        }
    }

    /// Compares a new call with the saved calls of the same name. A call whose input differs on
    /// each replay looks new each time, and must not be started again for ever.
    fn compare_with_same_name(&self, state: &mut State, begin: &mut Begin) {
        if state.calls.has_unreached() {
            let ordered =
                state.calls.iter().filter(|(key, it)| it.begin.is_none() && key.0 == begin.key.0);
            ordered.for_each(|(key, _)| state.replay.require(key.clone()));
        }
        begin.is_added = begin.is_added && state.replay.may_add(&begin.key);
        if begin.call.kind == Some(CallKind::Timer)
            && let Some(first) = state.replay.restarted_timer(&begin.key)
        {
            self.send_when_caught_up(state, Command::IgnoreInput(vec![first]), 0);
        }
    }

    /// Notes that the agent is doing new work. Unless the run is behind, this ends its replay and
    /// any hold.
    pub(super) fn note_caught_up(&self, state: &mut State) {
        if !state.replay.is_behind() {
            state.replay.end_replay();
            if mem::take(&mut state.is_held) {
                self.send(state, Command::CaughtUp, 0);
            }
        }
    }

    /// Moves a call to its next stage. `is_first` says that no attempt at it has ever started.
    fn advance(&self, state: &mut State, key: &CallKey, is_first: bool) {
        let Some(Open { begin: Some(begin), .. }) = state.calls.get(key) else { return };
        let Begin { key, call, spec, .. } = begin.clone();
        let stage = match spec {
            CallSpec::Wait { kind, timeout, alias } => {
                if is_first {
                    self.note_caught_up(state);
                }
                let stage = match kind {
                    // The child may have ended already. To park first would cost a whole replay for
                    // each of a parent's children.
                    WaitKind::Child(_) if is_first => Stage::Asked,
                    WaitKind::Child(_) => Stage::AwaitingChild,
                    _ => Stage::Waiting,
                };
                let wait = Wait { kind, alias, until: timeout.map(|span| Timestamp::now() + span) };
                self.send(state, Command::Wait { key: key.clone(), call, wait }, 0);
                stage
            }
            CallSpec::Runtime(_) if state.phase != Phase::Going => Stage::Deferred,
            CallSpec::Runtime(request) => {
                self.note_caught_up(state);
                self.send(state, Command::Perform { key: key.clone(), call, request }, 0);
                Stage::Asked
            }
            CallSpec::Step(_) if state.phase != Phase::Going => Stage::Deferred,
            CallSpec::Step(Policy::AtLeastOnce(_)) if is_first && state.is_task_saved => {
                Stage::Ordered(None)
            }
            CallSpec::Step(policy) => match (state.orders.remove(&key), state.backoffs.get(&key)) {
                (Some(attempt), _) => Stage::Ordered(Some(attempt)),
                (_, Some(until)) => Stage::backoff(*until),
                _ => {
                    self.send(state, Command::Begin { key: key.clone(), call, policy }, 0);
                    Stage::Asked
                }
            },
        };
        state.set_stage(&key, stage);
    }

    /// Starts an attempt that was ordered, once this node is sure that it still owns the task. A
    /// body may run only after this has returned `Some`.
    pub(crate) async fn start(&self, key: &CallKey) -> Option<StartedAttempt> {
        self.host.leased().await;
        let state = &mut *self.lock();
        let open = state.calls.get(key).filter(|_| state.phase == Phase::Going)?;
        let Stage::Ordered(order) = open.stage else { return None };
        let attempt = order.unwrap_or(1);
        let telemetry = StepTelemetry::start(&self.info, key, attempt);
        let scope = telemetry.scope.clone();
        let is_reached = open.begin.is_some();
        state.set_stage(key, Stage::Running(attempt, telemetry));
        if is_reached {
            self.note_caught_up(state);
        }
        if order.is_none() {
            self.announce(state, key);
        }
        Some(StartedAttempt { attempt, scope })
    }

    /// Tells the actor about the first attempts that have not started, so that the next run can
    /// give their orders to the worker.
    pub(super) fn announce_orders(&self, state: &mut State) {
        let keys = state.calls.keys_at(|stage| matches!(stage, Stage::Ordered(None)));
        keys.iter().for_each(|key| self.announce(state, key));
    }

    /// Queues the start of a first attempt without waking the actor. If the step ends soon, its
    /// start and its result share one commit.
    pub(super) fn announce(&self, state: &mut State, key: &CallKey) {
        if let Some(Begin { call, spec: CallSpec::Step(policy), .. }) = &state.calls[key].begin {
            let (key, call, policy) = (key.clone(), call.clone(), *policy);
            state.outbox.push(Command::Announce { key, call, policy, at: Timestamp::now() });
            self.has_lazy_commands.notify_one();
        }
    }

    /// Sends the result of a body to the actor. Returns false if the step was not running.
    pub(crate) fn finish(&self, key: &CallKey, result: Result<Json>) -> bool {
        let state = &mut *self.lock();
        let left = state.running(key).and_then(|_| state.calls.set_stage(key, Stage::Saving));
        let Some(Stage::Running(_, mut telemetry)) = left else { return false };
        telemetry.end(result.as_ref().err());
        self.send(state, Command::Finish { key: key.clone(), result }, 0);
        if state.phase == Phase::Stopping {
            self.changed.notify_waiters();
        }
        true
    }

    /// Notes that the agent dropped a call before reading its outcome.
    pub(crate) fn abandon(&self, state: &mut State, key: &CallKey) {
        let open = state.calls.remove(key);
        if state.phase >= Phase::Stopping {
            return self.changed.notify_waiters();
        }
        match open.map(|open| (open.stage, open.begin)) {
            Some((Stage::Saving | Stage::Deferred, _)) => return,
            // A revoked order and an interrupted attempt are facts even if the code does not fit
            // the journal, so these two commands are not deferred.
            Some((Stage::Ordered(_), None)) => {
                self.send(state, Command::RevokeOrder(key.clone()), 0)
            }
            Some((Stage::Running(..), _)) if state.replay.is_behind() => {
                self.send(state, Command::Interrupt(key.clone()), 0);
            }
            _ => {}
        }
        state.outputs.withdraw(key);
        self.send_when_caught_up(state, Command::Abandon(key.clone()), 0);
    }

    /// Sends the deferred calls and commands, if the run is no longer behind. Call it after each
    /// claim.
    pub(crate) fn catch_up(&self, state: &mut State) {
        if !state.replay.reclaimed.is_empty() {
            let reclaimed = mem::take(&mut state.replay.reclaimed);
            self.send_when_caught_up(state, Command::Reclaim(reclaimed), 0);
        }
        if state.deferred.is_empty() || state.replay.is_behind() {
            return;
        }
        state.deferred_bytes = 0;
        for deferred in mem::take(&mut state.deferred) {
            match deferred {
                Deferred::Call(key) => self.advance(state, &key, true),
                Deferred::Command(command, bytes) => self.send(state, command, bytes),
            }
        }
        self.executor.wake();
    }

    /// Applies a committed entry to the run. If the entry is an outcome, `number` is its place in
    /// the order of outcomes.
    pub(super) fn apply_entry(&self, state: &mut State, entry: Entry, number: usize) {
        match entry {
            Entry::Resolved { key, outcome, at } => {
                state.calls.remove(&key);
                state.outputs.release(&key);
                state.unread_outcomes.insert(key.clone());
                state.updates.push_back(RunUpdate::Outcome(key, Place { number, at }, outcome));
            }
            Entry::Started { key, attempt, .. }
                if state.calls.get(&key).is_some_and(|open| matches!(open.stage, Stage::Asked)) =>
            {
                state.set_stage(&key, Stage::Ordered(Some(attempt)));
            }
            Entry::Retried { key, until: Some(until), .. } => {
                state.outputs.withdraw(&key);
                state.set_stage(&key, Stage::backoff(until));
            }
            Entry::Waiting { key, .. } => state.set_stage(&key, Stage::AwaitingChild),
            Entry::RetryDue(key) => {
                state.backoffs.remove(&key);
                self.advance(state, &key, false);
            }
            _ => {}
        }
    }
}
