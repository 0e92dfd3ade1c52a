//! Steps: work whose outcome is journalled, so that it is not done again.

use std::{future::pending, pin::pin, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use tokio::time::timeout;
use uuid::Uuid;

use super::{
    Error, ErrorKind, Facts, Result, TaskContext,
    operation::{Kind, Operation, Phase, set_phase},
    watch::StepWatch,
};
use crate::{
    model::{Chunk, Message, Metadata, Timestamp},
    task::{Command, Json, Key, Outcome},
};

/// An attempt that ends sooner than this is announced with its outcome, and costs no commit for it.
const QUICK: Duration = Duration::from_millis(250);

/// A step's name, and how to run it. A plain string converts into one with no retry and no timeout.
#[derive(Clone, Debug)]
pub struct Step {
    name: String,
    retries: u32,
    backoff: Duration,
    timeout: Option<Duration>,
    at_most_once: bool,
}

impl Step {
    const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

    /// A step of this name.
    pub fn new(name: impl Into<String>) -> Self {
        let backoff = Duration::from_millis(200);
        Self { name: name.into(), retries: 0, backoff, timeout: None, at_most_once: false }
    }

    /// Runs the body up to this many more times after an error or a timeout. An error made with
    /// [`Error::fail`] or [`Error::reject`] is final.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// The delay before the first retry, 200 ms by default. It doubles each time, up to a minute.
    pub fn backoff(self, backoff: Duration) -> Self {
        Self { backoff, ..self }
    }

    /// Drops an attempt that takes longer than this, with [`ErrorKind::TimedOut`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Never runs the body twice. If a crash interrupts it, the step returns
    /// [`ErrorKind::OutcomeUnknown`] instead. This costs a commit, and rules out retries.
    pub fn at_most_once(self) -> Self {
        Self { at_most_once: true, ..self }
    }

    /// How long to wait before trying again after attempt number `attempt`, if at all.
    fn delay_after(&self, attempt: u32, error: &Error) -> Option<Duration> {
        (attempt <= self.retries && error.is_retryable() && !self.at_most_once).then(|| {
            let doubled = self.backoff.saturating_mul(2_u32.saturating_pow(attempt - 1));
            let capped = doubled.min(Self::LONGEST_BACKOFF.max(self.backoff));
            error.requested_delay().unwrap_or_else(|| capped.mul_f64(1.0 - fastrand::f64() / 4.0))
        })
    }
}

impl From<&str> for Step {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Step {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

/// One attempt at one step.
#[derive(Clone, Debug)]
pub(super) struct Attempt {
    pub key: Key,
    pub number: u32,
}

tokio::task_local! {
    static CURRENT: Attempt;
}

/// The attempt whose body is being polled.
pub(super) fn current() -> Option<Attempt> {
    CURRENT.try_with(Attempt::clone).ok()
}

pub(super) fn idempotency_key(facts: &Facts, Key(name, occurrence): &Key) -> String {
    let task = facts.origin.first(&facts.id);
    let digest = Sha256::digest(format!("{task}/{occurrence}/{name}"));
    Uuid::new_v8(digest[..16].try_into().expect("a digest has 32 bytes")).to_string()
}

/// A step's handle on itself.
#[derive(Clone, Debug)]
pub struct StepContext {
    task: TaskContext,
    attempt: Attempt,
}

impl StepContext {
    /// A UUID that is the same each time this step's body runs, and differs for every other step.
    /// Pass it to the service that you call, so that it can tell a repeat. An operator's retry of a
    /// failed task keeps its keys.
    pub fn idempotency_key(&self) -> String {
        idempotency_key(&self.task.run.facts, &self.attempt.key)
    }

    /// Counts this step's attempts from 1. One that a crash interrupted is not counted.
    pub fn attempt(&self) -> u32 {
        self.attempt.number
    }

    /// Like [`TaskContext::emit`], and belongs to this step even from a spawned tokio task.
    pub async fn emit(&self, chunk: impl Into<Chunk>) -> Result<()> {
        self.task.write(chunk.into(), Some(self.attempt.clone())).await
    }

    /// Like [`TaskContext::status`], and belongs to this step even from a spawned tokio task.
    pub async fn status(&self, message: impl Into<Message>) -> Result<()> {
        self.task.report(Some(message.into()), Metadata::new(), Some(self.attempt.clone())).await
    }

    /// Like [`TaskContext::set_metadata`], and belongs to this step even from a spawned tokio task.
    pub async fn set_metadata(&self, key: &str, value: impl Into<serde_json::Value>) -> Result<()> {
        let metadata = Metadata::from_iter([(key.into(), value.into())]);
        self.task.report(None, metadata, Some(self.attempt.clone())).await
    }
}

impl TaskContext {
    /// Runs `body` and returns its result once that is on disk. A replay gets the saved result, or
    /// the saved error, and does not run the body.
    ///
    /// A crash can come between the body's effect and the commit, so a body runs *at least* once.
    /// Use its [idempotency key](StepContext::idempotency_key), or [`Step::at_most_once`].
    ///
    /// Steps of different names may run side by side. They may not nest.
    pub async fn step<T, F, Fut>(&self, step: impl Into<Step>, body: F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: FnMut(StepContext) -> Fut,
        Fut: Future<Output = Result<T>>,
    {
        let step = step.into();
        let mut operation = Operation::enter(&self.run, &step.name, Kind::Step)?;
        let outcome = match operation.replayed().await? {
            Some(outcome) => outcome,
            None => {
                let key = operation.key.clone();
                let outcome = self.perform(&step, &key, body).await?;
                operation.outcome(Command::Finish { key, outcome }, Phase::Saving).await?
            }
        };
        // Even the first run reads the value back, so that it sees just what a replay will.
        match outcome {
            Outcome::Value(value) => operation.decode(&value),
            Outcome::Error(error) => Err(error),
            _ => Err(operation.mismatch()),
        }
    }

    /// Makes attempts until one is final.
    async fn perform<T, F, Fut>(&self, step: &Step, key: &Key, mut body: F) -> Result<Outcome>
    where
        T: Serialize,
        F: FnMut(StepContext) -> Fut,
        Fut: Future<Output = Result<T>>,
    {
        let mut number = {
            let journal = &self.run.lock().journal;
            if journal.begun.contains(key) {
                let text = format!("The step {key} was interrupted, and its outcome is unknown.");
                return Ok(Outcome::Error(Error::new(ErrorKind::OutcomeUnknown, text)));
            }
            journal.attempts.get(key).copied().unwrap_or(0)
        };
        loop {
            number += 1;
            let attempt = Attempt { key: key.clone(), number };
            self.admit(step, &attempt).await?;

            let context = StepContext { task: self.clone(), attempt: attempt.clone() };
            let watch = StepWatch::start(&self.run.facts, &attempt);
            let work = watch.scope.enter(|| CURRENT.sync_scope(attempt.clone(), || body(context)));
            let work = pin!(run_body(step, key, CURRENT.scope(attempt.clone(), work)));
            let result = watch.scope.around(self.announcing(attempt, work)).await;
            watch.end(result.as_ref().err());
            let error = match result {
                Ok(value) => return Ok(Outcome::Value(value)),
                Err(error) => error,
            };
            let Some(delay) = step.delay_after(number, &error) else {
                return Ok(Outcome::Error(error));
            };
            {
                let state = &mut *self.run.lock();
                set_phase(state, key, Phase::Pending);
                state.journal.attempts.insert(key.clone(), number);
                state.journal.outputs.withdraw(key);
                self.run.send(state, Command::Retry { key: key.clone(), error }, 0);
            }
            self.run.driver.wake();
            tokio::time::sleep(delay).await;
        }
    }

    /// Awaits an attempt, and records its start, so that an operator can see what is taking long.
    async fn announcing<F>(&self, Attempt { key, number }: Attempt, mut work: F) -> F::Output
    where
        F: Future + Unpin,
    {
        let announcement = Command::Announce { key, attempt: number, at: Timestamp::now() };
        let quick = timeout(QUICK, &mut work).await;
        self.run.send(&mut self.run.lock(), announcement, 0);
        match quick {
            Ok(output) => output,
            Err(_) => work.await,
        }
    }

    /// Waits until a body may start: the task is on disk and this node's, and the node is staying.
    async fn admit(&self, step: &Step, attempt: &Attempt) -> Result<()> {
        self.run.task_saved().await?;
        self.run.host.leased().await;
        let draining = {
            let state = &mut *self.run.lock();
            state.check_running()?;
            if !state.draining {
                set_phase(state, &attempt.key, Phase::Running(attempt.number));
                if step.at_most_once {
                    state.journal.begun.insert(attempt.key.clone());
                    self.run.send(state, Command::Begin(attempt.key.clone()), 0);
                }
            }
            state.draining
        };
        if draining {
            self.run.until(|_| false).await?;
        }
        if step.at_most_once { self.run.all_saved().await } else { Ok(()) }
    }
}

async fn run_body<T: Serialize>(
    step: &Step,
    key: &Key,
    body: impl Future<Output = Result<T>>,
) -> Result<Json> {
    let deadline = async {
        match step.timeout {
            Some(timeout) => tokio::time::sleep(timeout).await,
            None => pending().await,
        }
    };
    let value = tokio::select! {
        biased;
        result = body => result?,
        () = deadline => {
            return Err(Error::new(ErrorKind::TimedOut, format!("The step {key} timed out.")));
        }
    };
    Json::encode(&value).map_err(|cause| {
        Error::misuse(format!("The result of the step {key} is not JSON: {cause}"))
    })
}
