//! What follows an attempt that came to nothing: a pause, a word to the caller, or the task's end.

use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};

use super::exchange::Fault;
use crate::{
    TaskContext,
    agent::{Error, Result},
};

/// After this many losses in a row, a task runs with no other such task beside it. So the one that
/// kills the worker goes on to fail, and those that only shared the worker with it do not.
const SUSPECT: u32 = 4;

/// After this many, it fails.
const CRASH_LOOP: u32 = 8;

/// Pauses that double.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    const FIRST: Duration = Duration::from_millis(100);
    const LONGEST: Duration = Duration::from_secs(5);

    pub fn failures(&self) -> u32 {
        self.0
    }

    pub async fn pause(&mut self) {
        let pause = Self::FIRST.saturating_mul(2_u32.saturating_pow(self.0)).min(Self::LONGEST);
        self.0 = self.0.saturating_add(1);
        tokio::time::sleep(pause.mul_f64(1.0 - fastrand::f64() / 4.0)).await;
    }
}

/// How one task has fared with its worker.
pub struct Health<'task> {
    task: &'task TaskContext,
    quarantine: &'task Mutex<()>,
    turn: Option<MutexGuard<'task, ()>>,
    backoff: Backoff,
    /// The size of the journal, and the attempts that were lost since it last grew.
    progress: usize,
    losses: u32,
    /// Whether an attempt has failed since the worker last took one.
    is_failing: bool,
    /// What the caller has been told in that time.
    said: Vec<String>,
    /// Whether the status may still say so, from this run or from one before a restart.
    has_remark: bool,
}

impl<'task> Health<'task> {
    pub fn new(task: &'task TaskContext, quarantine: &'task Mutex<()>) -> Self {
        Self {
            task,
            quarantine,
            turn: None,
            backoff: Backoff::default(),
            progress: 0,
            losses: 0,
            is_failing: false,
            said: Vec::new(),
            has_remark: true,
        }
    }

    pub fn note_progress(&mut self, progress: usize) {
        if progress > self.progress {
            (self.progress, self.losses, self.turn) = (progress, 0, None);
            self.backoff = Backoff::default();
        }
    }

    /// The worker has taken an attempt, so the task is no longer waiting for it.
    pub fn note_accepted(&mut self) {
        self.is_failing = false;
        self.said.clear();
        if std::mem::take(&mut self.has_remark) {
            _ = self.task.retract_remark();
        }
    }

    /// Waits until it is time for another attempt, or returns the error that ends the task.
    /// `interrupted` says that this one may have been running a step.
    pub async fn recover(&mut self, fault: Fault, interrupted: bool) -> Result<()> {
        match fault {
            // A task that has saved something waits for the setting to be put right instead.
            Fault::Refused(_) if self.progress == 0 => return Err(give_up(fault.into_error())),
            Fault::Garbled(_) => return Err(give_up(fault.into_error())),
            Fault::Lost(_) => self.note_loss(&fault)?,
            _ if interrupted => self.note_loss(&fault)?,
            _ => {}
        }
        // One failure may be no more than a connection that had gone stale.
        if std::mem::replace(&mut self.is_failing, true) {
            self.say(format!("Waiting for the agent's worker. {fault}"))?;
        }
        self.backoff.pause().await;
        if self.losses >= SUSPECT && self.turn.is_none() {
            self.turn = Some(self.quarantine.lock().await);
        }
        Ok(())
    }

    fn note_loss(&mut self, fault: &Fault) -> Result<()> {
        self.losses += 1;
        if self.losses < CRASH_LOOP {
            tracing::warn!(error = %fault, "an attempt was lost, and will be made again");
            return Ok(());
        }
        Err(give_up(Error::fail(format!(
            "This task lost its worker {CRASH_LOOP} times with no progress: a crash loop. {fault}"
        ))))
    }

    /// Tells the caller and the log, until the worker next takes an attempt.
    pub fn say(&mut self, text: String) -> Result<()> {
        if !self.said.contains(&text) {
            tracing::warn!("{text}");
            self.task.remark(text.as_str())?;
            self.said.push(text);
            self.has_remark = true;
        }
        Ok(())
    }
}

fn give_up(error: Error) -> Error {
    // The error may quote what the worker sent.
    tracing::error!("giving up on a task, whose status says why");
    error
}
