//! For an agent that stands in for code which runs elsewhere, and which does its own replaying.

use std::fmt;

use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    Answer, CanceledTask, Error, Result, TaskContext,
    output::invalid,
    run::{Run, State},
    step,
};
use crate::{
    model::Message,
    task::{self, Command, Json, Key},
};

/// A step or a wait that has ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Saved {
    /// Its name.
    pub name: String,
    /// How often that name had occurred before it.
    pub occurrence: u32,
    /// How it ended.
    pub outcome: Outcome,
}

/// How a step or a wait ended.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// A step's result.
    Value(Box<RawValue>),
    /// A step's error.
    Error(Error),
    /// The answer to a question.
    Answer(Box<Answer>),
    /// A signal's payload.
    Signal(Box<RawValue>),
    /// The deadline came.
    Elapsed,
}

impl TaskContext {
    /// The saved outcomes that this run has not been given yet, in the order in which they came.
    pub fn journal(&self) -> Vec<Saved> {
        self.run.lock().saved_outcomes()
    }

    /// Makes the next step or wait of this name that `occurrence`, counting from 0.
    ///
    /// This passes over outcomes that were read from the [`journal`](Self::journal), or goes back to
    /// a step that was dropped as it ran. That step then goes on as it would after a crash.
    pub fn seek(&self, name: &str, occurrence: u32) {
        self.run.lock().occurrences.insert(name.into(), occurrence);
    }

    /// The [idempotency key](super::StepContext::idempotency_key) of a step, from outside it.
    pub fn idempotency_key(&self, name: &str, occurrence: u32) -> String {
        step::idempotency_key(&self.run.facts, &Key(name.into(), occurrence))
    }

    /// Keeps the task from parking until the result is dropped.
    pub fn stay_awake(&self) -> StayAwake<'_> {
        self.run.lock().wakeful += 1;
        StayAwake(&self.run)
    }

    /// Sets the status message, to say why the task is held up. Unlike [`status`](Self::status) it
    /// is not counted, since a replay would not meet the same trouble.
    pub fn remark(&self, message: impl Into<Message>) -> Result<()> {
        let message = message.into();
        message.validate().map_err(invalid)?;
        self.tell(Command::Remark(message))
    }

    /// If the status is a [`remark`](Self::remark), of any run, puts back the one from before it.
    pub fn retract_remark(&self) -> Result<()> {
        self.tell(Command::Retract)
    }

    fn tell(&self, command: Command) -> Result<()> {
        let state = &mut *self.run.lock();
        state.check_running()?;
        self.run.send(state, command, 0);
        Ok(())
    }
}

impl CanceledTask {
    /// The saved outcomes, in the order in which they came.
    pub fn journal(&self) -> Vec<Saved> {
        self.run.lock().saved_outcomes()
    }
}

impl State {
    fn saved_outcomes(&self) -> Vec<Saved> {
        let mut outcomes: Vec<_> = self.journal.outcomes.iter().collect();
        outcomes.sort_unstable_by_key(|(_, (place, _))| place);
        let saved = outcomes.into_iter().map(|(Key(name, occurrence), (_, outcome))| Saved {
            name: name.to_string(),
            occurrence: *occurrence,
            outcome: publish(outcome),
        });
        saved.collect()
    }
}

fn publish(outcome: &task::Outcome) -> Outcome {
    let raw = |json: &Json| json.decode().expect("any JSON is a raw value");
    match outcome {
        task::Outcome::Value(value) => Outcome::Value(raw(value)),
        task::Outcome::Error(error) => Outcome::Error(error.clone()),
        task::Outcome::Answer(answer) => Outcome::Answer(Box::new(Answer::clone(answer))),
        task::Outcome::Signal(payload) => Outcome::Signal(raw(payload)),
        task::Outcome::Elapsed => Outcome::Elapsed,
    }
}

/// Keeps a task from parking. See [`TaskContext::stay_awake`].
#[must_use = "the task may park as soon as this is dropped"]
pub struct StayAwake<'run>(&'run Run);

impl Drop for StayAwake<'_> {
    fn drop(&mut self) {
        self.0.lock().wakeful -= 1;
        self.0.driver.wake();
    }
}

impl fmt::Debug for StayAwake<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StayAwake").finish_non_exhaustive()
    }
}
