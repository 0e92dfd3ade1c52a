//! What steps and waits have in common: a key, and a place in line.
//!
//! No operation goes on until the driver gives it a turn. Those that have an outcome get theirs in
//! the order in which the outcomes were journalled, and new ones start only after those. So code
//! that joins or races operations takes the same path on every replay.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{
    Error, Result,
    run::{Run, State},
    step,
};
use crate::{
    model::limits,
    task::{Command, Ending, Json, Key, Outcome, quoted},
};

/// The place in line of the first new operation: behind every outcome.
const FIRST_TICKET: usize = usize::MAX / 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Step,
    Question,
    Wait,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// Neither of the below: about to start, or about to return.
    Pending,
    /// This attempt at a step's body is running.
    Running(u32),
    /// A step's body has returned, and its outcome is on the way to the disk.
    Saving,
    /// Only the outside world or the clock can end it.
    Waiting,
}

/// The run's record of an operation that the agent is awaiting.
pub(super) struct Active {
    kind: Kind,
    pub phase: Phase,
    turn: Option<oneshot::Sender<Option<Outcome>>>,
}

impl State {
    /// Gives the first operation in line its turn, and its outcome if it has one.
    pub(super) fn next_turn(&mut self) -> bool {
        while let Some((_, key)) = self.line.pop_first() {
            let Some(active) = self.active.get_mut(&key) else { continue };
            let Some(turn) = active.turn.take() else { continue };
            if active.phase == Phase::Waiting {
                active.phase = Phase::Pending;
            }
            _ = turn.send(self.journal.outcomes.remove(&key).map(|(_, outcome)| outcome));
            return true;
        }
        false
    }
}

/// A step or a wait, from its first poll until it returns or is dropped.
pub(super) struct Operation<'run> {
    pub run: &'run Run,
    pub key: Key,
    has_outcome: bool,
}

impl<'run> Operation<'run> {
    pub fn enter(run: &'run Run, name: &str, kind: Kind) -> Result<Self> {
        if let Some(outer) = step::current() {
            return Err(Error::misuse(format!(
                "{} was called inside the step {}. Steps, questions and waits do not nest.",
                quoted(name),
                outer.key
            )));
        }
        limits::check_id("name", name).map_err(|_| {
            Error::misuse(format!(
                "A step or a wait needs a name of 1 to {} bytes, with no NUL.",
                limits::ID_BYTES
            ))
        })?;
        let name = Arc::<str>::from(name);
        let mut state = run.lock();
        state.check_running()?;
        if kind == Kind::Step && !state.active_step_names.insert(name.clone()) {
            return Err(Error::misuse(format!(
                "Two steps named {} are running at once. Give each its own name.",
                quoted(&name)
            )));
        }
        if kind == Kind::Question && state.active.values().any(|op| op.kind == Kind::Question) {
            return Err(Error::misuse(format!(
                "{} was asked while another question is open.",
                quoted(&name)
            )));
        }
        let occurrences = state.occurrences.entry(name.clone()).or_default();
        let key = Key(name, *occurrences);
        *occurrences += 1;
        state.active.insert(key.clone(), Active { kind, phase: Phase::Pending, turn: None });
        Ok(Self { run, key, has_outcome: false })
    }

    /// The journalled outcome, or `None` once it is this operation's turn to happen for real.
    pub async fn replayed(&mut self) -> Result<Option<Outcome>> {
        self.turn(|state, key| {
            state.tickets += 1;
            state.line.insert(FIRST_TICKET + state.tickets, key.clone());
        })
        .await
    }

    /// Sends `command`, and waits in `phase` until this operation's outcome is on disk.
    pub async fn outcome(&mut self, command: Command, phase: Phase) -> Result<Outcome> {
        let run = self.run;
        let turn = self.turn(|state, key| {
            set_phase(state, key, phase);
            state.journal.outputs.release(key);
            run.send(state, command, 0);
        });
        turn.await?.ok_or_else(Run::over)
    }

    async fn turn(
        &mut self,
        if_unresolved: impl FnOnce(&mut State, &Key),
    ) -> Result<Option<Outcome>> {
        let (turn, granted) = oneshot::channel();
        {
            let state = &mut *self.run.lock();
            state.check_running()?;
            state.active.get_mut(&self.key).ok_or_else(Run::over)?.turn = Some(turn);
            match state.journal.outcomes.get(&self.key) {
                Some((place, _)) => _ = state.line.insert(*place, self.key.clone()),
                None => if_unresolved(state, &self.key),
            }
        }
        self.run.driver.wake();
        let outcome = granted.await.map_err(|_| Run::over())?;
        self.has_outcome = outcome.is_some();
        Ok(outcome)
    }

    /// Reads a saved value. One that no longer fits fails the task, whatever the agent makes of
    /// the error: going on would take another path than the one in the journal.
    pub fn decode<T: DeserializeOwned>(&self, value: &Json) -> Result<T> {
        value.decode().map_err(|_| self.mismatch())
    }

    pub fn mismatch(&self) -> Error {
        let error = Error::fail(format!(
            "What was saved for {} does not fit what the agent expects there. \
             The task began under version {} of the agent.",
            self.key, self.run.facts.origin.version
        ));
        self.run.end(Ending::Failed(error.clone()));
        error
    }
}

pub(super) fn set_phase(state: &mut State, key: &Key, phase: Phase) {
    if let Some(active) = state.active.get_mut(key) {
        active.phase = phase;
    }
}

impl Drop for Operation<'_> {
    fn drop(&mut self) {
        let state = &mut *self.run.lock();
        let Some(active) = state.active.remove(&self.key) else { return };
        if active.kind == Kind::Step {
            state.active_step_names.remove(self.key.name());
        }
        if !self.has_outcome && active.phase != Phase::Saving {
            state.journal.outputs.withdraw(&self.key);
            self.run.send(state, Command::Abandon(self.key.clone()), 0);
        }
        self.run.driver.wake();
    }
}
