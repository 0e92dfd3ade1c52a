//! Turns each line from a worker into calls on the run.

use std::{
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
};

use taskhold_protocol::model::{Message, Metadata, TaskState, limits};

use super::{Fault, Relay, idle::Rest};
use crate::{
    run::{Begin, CallSpec, State, check_message},
    task::{Call, CallKey, CallKind, Failure, Fingerprint, Json, Policy, RuntimeCall, WaitKind},
    worker::wire::{self, Abilities, Kind, Line, Seconds, WireMessage},
};

/// Why a line ends the attempt early.
pub(super) enum EarlyEnd {
    Worker(Fault),
    /// The agent returned an error, or broke a rule of the API.
    Agent(Failure),
}

impl From<Fault> for EarlyEnd {
    fn from(fault: Fault) -> Self {
        Self::Worker(fault)
    }
}

impl From<Failure> for EarlyEnd {
    fn from(failure: Failure) -> Self {
        Self::Agent(failure)
    }
}

impl Relay<'_> {
    /// Handles a line from the worker. Returns `Break` if the line ends the attempt.
    pub(super) async fn handle_line(
        &mut self,
        line: Line,
        is_open: bool,
    ) -> Result<ControlFlow<()>, EarlyEnd> {
        let run = self.run;
        if self.abilities.is_none() {
            let abilities = if let Line::Abilities(it) = line { it } else { Abilities::default() };
            self.note_abilities(abilities);
            if is_open {
                self.worker.pool.learn(abilities);
            }
        }
        self.is_just_woken = false;
        if self.rest == Rest::Reported {
            self.rest = Rest::Unknown;
        }
        let is_over = {
            let state = &mut *run.lock();
            state.begin_batch();
            state.check_running().is_err()
        };
        match line {
            Line::Value { key, value } => self.finish(&key, Ok(value))?,
            Line::Error { key, error, retry_after, is_final } => {
                let error =
                    retry_after.into_iter().fold(error, |it, delay| it.retry_after(delay.0));
                self.finish(&key, Err(if is_final { error.never_retried() } else { error }))?
            }
            Line::Begin(begin) if begin.started => self.begin(begin)?,
            line if is_over && line.is_last() => return Ok(Break(())),
            _ if is_over => {}

            Line::Abilities(_) => {}
            Line::Claim(keys) => {
                self.replay(|state| keys.into_iter().for_each(|it| state.replay.claim(it)))
            }
            Line::Removed(name) => self.replay(|state| state.replay.remove(&name)),
            Line::Begin(begin) => self.begin(begin)?,
            Line::Drop { key } => self.replay(|state| run.abandon(state, &key)),
            Line::Emit { step, chunk } => self.output(step, |step| run.write(chunk, step)).await?,
            Line::Status { step, message } => {
                let report = |step: Option<(&CallKey, u32)>| {
                    run.report(Some(message.into()), Metadata::new(), step)
                };
                self.output(step, report).await?
            }
            Line::Metadata { step, key, value } => {
                let metadata = Metadata::from_iter([(key, value)]);
                self.output(step, |step| run.report(None, metadata, step)).await?
            }
            // Once the request has ended, `idle` follows.
            Line::Resting { read, .. } if read < self.later_lines || !is_open => {}
            Line::Resting { read, .. } if read > self.later_lines => {
                return Err(Fault::invalid("it has read more lines than were sent").into());
            }
            Line::Resting { awaits, .. } => {
                if self.note_awaited(awaits, false)? {
                    run.idle(&mut run.lock(), true);
                    return Ok(Break(()));
                }
                self.rest = Rest::Reported;
            }

            Line::Idle(awaited) => {
                let has_unread_update = self.note_awaited(awaited, is_open)?;
                run.idle(&mut run.lock(), has_unread_update);
                return Ok(Break(()));
            }
            Line::Complete { message } => {
                run.conclude(message.map(checked).transpose());
                return Ok(Break(()));
            }
            Line::Fail(error) => return Err(error.into()),
            Line::Mismatch { keys, message } => {
                run.cannot_use(keys, &message);
                return Ok(Break(()));
            }
            Line::Stopped {} => {
                return Err(Fault::invalid("it stopped, and was not told to").into());
            }
        }
        Ok(Continue(()))
    }

    /// Applies a change to the replay, and then lets the run catch up if it can.
    fn replay(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *self.run.lock();
        change(state);
        self.run.catch_up(state);
    }

    fn begin(&mut self, begin: wire::Begin) -> Result<(), EarlyEnd> {
        let wire::Begin { key, kind, input, nth, body, added, started } = begin;
        let is_too_long = |it: &Fingerprint| it.as_str().len() > Fingerprint::MOST_BYTES;
        if limits::check_id("name", key.name()).is_err()
            || input.iter().chain(&body).any(is_too_long)
        {
            return Err(Failure::misuse(format!(
                "A step or a wait needs a name of 1 to {} bytes, with no NUL, and hashes of at most {}.",
                limits::ID_BYTES,
                Fingerprint::MOST_BYTES
            )).into());
        }
        let duration = |seconds: Option<Seconds>| seconds.map(|it| it.0);
        let question = |state, message| {
            checked(message).map(|message| WaitKind::Question { state, message: message.into() })
        };
        let wait = |kind, timeout| CallSpec::Wait { kind, timeout, alias: None };
        let mut is_added = added;
        let spec = match kind {
            Kind::Step { retries, backoff, at_most_once } => {
                let backoff = duration(backoff).unwrap_or(Policy::DEFAULT_BACKOFF);
                CallSpec::Step(Policy::new(at_most_once, retries, backoff))
            }
            Kind::Ask { message, timeout } => {
                wait(question(TaskState::InputRequired, message)?, duration(timeout))
            }
            Kind::RequireAuth { message } => {
                wait(question(TaskState::AuthRequired, message)?, None)
            }
            Kind::Sleep { seconds } => wait(WaitKind::Timer, Some(seconds.0)),
            Kind::WaitFor { timeout, alias } => {
                CallSpec::Wait { kind: WaitKind::Signal, timeout: duration(timeout), alias }
            }
            Kind::EarlierTasks { limit } => {
                // This step only reads, so a deploy may add it anywhere.
                is_added = true;
                self.limits.insert(key.clone(), limit);
                CallSpec::Step(Policy::AtLeastOnce(None))
            }
            Kind::GetState { key } => CallSpec::Runtime(RuntimeCall::GetState { key }),
            Kind::SetState { key, value } => {
                CallSpec::Runtime(RuntimeCall::SetState { key, value })
            }
            Kind::Messages {} => CallSpec::Runtime(RuntimeCall::ReadMessages),
            Kind::Start { agent, message } => {
                let message = Arc::new(message.into());
                CallSpec::Runtime(RuntimeCall::StartChild { agent, message })
            }
            Kind::Result { id } => wait(WaitKind::Child(id), None),
        };
        let kind = match &spec {
            CallSpec::Step(_) => CallKind::Step,
            CallSpec::Wait { kind, .. } => CallKind::of_wait(kind),
            CallSpec::Runtime(request) => request.kind(),
        };
        let (has_outcome, call) =
            (self.outcomes.contains_key(&key), Call { kind: Some(kind), input, nth, body });
        let begin = Begin { key: key.clone(), call, spec, is_added };
        if started {
            let is_permitted = self.has_permit && !has_outcome && !self.limits.contains_key(&key);
            if !(is_permitted && self.run.note_started(&mut self.run.lock(), begin)) {
                return Err(not_ordered(&key).into());
            }
        } else if !has_outcome {
            self.run.begin(&mut self.run.lock(), begin);
        }
        Ok(())
    }

    fn finish(&self, key: &CallKey, result: Result<Json, Failure>) -> Result<(), Fault> {
        if self.run.finish(key, result) { Ok(()) } else { Err(not_ordered(key)) }
    }

    /// Passes output to the run. Output that is refused ends the task, because the worker does not
    /// wait for a reply and so cannot handle the error.
    async fn output(
        &self,
        step: Option<CallKey>,
        write: impl FnOnce(Option<(&CallKey, u32)>) -> Result<usize, Failure>,
    ) -> Result<(), EarlyEnd> {
        let running =
            |key| self.run.lock().running(key).map(|it| (key, it)).ok_or_else(|| not_ordered(key));
        let written = write(step.as_ref().map(running).transpose()?);
        // Ignore a write that failed because of a cancel, so that the step results that follow it
        // are still read.
        if self.run.room().await.is_ok() {
            written?;
        }
        Ok(())
    }
}

fn checked(message: WireMessage) -> Result<Message, Failure> {
    let message = message.into();
    check_message(&message).map(|()| message)
}

fn not_ordered(key: &CallKey) -> Fault {
    Fault::invalid(format_args!("it was not told to run the step {key}"))
}
