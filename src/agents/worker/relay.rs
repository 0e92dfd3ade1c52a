//! One run of a task: attempts at the worker, until one ends the task or it has only to wait.

use std::{collections::HashMap, mem, time::Duration};

use tokio::time::Instant;

use super::{
    Worker,
    exchange::{Exchange, Fault},
    health::Health,
    operations::Operations,
    wire::{self, Key, Line},
};
use crate::{
    TaskContext,
    agent::{Result, StepContext},
    model::ArtifactId,
};

const NO_DUPLEX: &str = "The worker gets nothing of a request while it is open, or nothing after \
    its first line, so this task is slow. If a proxy in front of the worker buffers requests, set \
    `duplex = false` for the agent.";

pub struct Relay<'task> {
    worker: &'task Worker,
    task: &'task TaskContext,
    operations: Operations<'task>,
    health: Health<'task>,
    duplex: bool,
    /// What there has been news of since this attempt began, and when.
    fresh: HashMap<Key, Instant>,
    /// Output outside steps, for each artifact and, under `None`, for statuses. Each attempt sends
    /// it all again, and the runtime only knows to pass over what earlier runs wrote.
    loose: HashMap<Option<ArtifactId>, Count>,
}

#[derive(Default)]
struct Count {
    in_this_attempt: u64,
    written: u64,
}

/// How an attempt ended.
enum End {
    /// The agent awaits these.
    Idle(Vec<Key>),
    Finished(Result<()>),
}

impl<'task> Relay<'task> {
    pub fn new(worker: &'task Worker, task: &'task TaskContext) -> Self {
        Self {
            worker,
            task,
            operations: Operations::new(task),
            health: Health::new(task, &worker.quarantine),
            duplex: worker.duplex,
            fresh: HashMap::new(),
            loose: HashMap::new(),
        }
    }

    pub async fn run(mut self) -> Result<()> {
        loop {
            // Only the worker knows whether the agent has anything to do but wait.
            let awake = self.task.stay_awake();
            match self.attempt().await {
                Ok(End::Finished(result)) => return result,
                Ok(End::Idle(awaited)) => {
                    drop(awake);
                    if awaited.iter().all(|key| self.operations.is_awaited(key)) {
                        self.operations.news().await;
                    }
                    self.operations.settle().await;
                }
                Err(fault) => {
                    if matches!(fault, Fault::Down(_) | Fault::Refused(_)) {
                        self.operations.recall();
                    }
                    let interrupted = self.operations.interrupt();
                    self.health.note_progress(self.operations.progress());
                    self.operations.meanwhile(self.health.recover(fault, interrupted)).await?;
                }
            }
        }
    }

    async fn attempt(&mut self) -> Result<End, Fault> {
        self.fresh.clear();
        self.loose.values_mut().for_each(|count| count.in_this_attempt = 0);
        let endpoint = &self.worker.endpoint;
        let first = wire::encode(&self.operations.tell_all(endpoint.heartbeat()));
        let mut exchange = self.operations.meanwhile(endpoint.post(first, self.duplex)).await?;
        self.health.note_accepted();
        if !exchange.is_open() {
            self.give_up_duplex();
        }
        let end = self.converse(&mut exchange).await?;
        self.operations.meanwhile(exchange.finish()).await;
        Ok(end)
    }

    async fn converse(&mut self, exchange: &mut Exchange) -> Result<End, Fault> {
        loop {
            self.health.note_progress(self.operations.progress());
            tokio::select! {
                biased;
                key = self.operations.news() => {
                    if exchange.is_open() && let Some(news) = self.operations.tell(&key) {
                        exchange.say(&news);
                    }
                    self.fresh.insert(key, Instant::now());
                }
                line = exchange.hear() => {
                    if let Some(end) = self.obey(line?).await? {
                        return Ok(end);
                    }
                }
            }
        }
    }

    async fn obey(&mut self, line: Line) -> Result<Option<End>, Fault> {
        match line {
            Line::Begin { key, kind } => self.operations.begin(key, kind),
            Line::Value { key, value } => {
                self.running(&key)?;
                self.operations.report(&key, Ok(value));
            }
            Line::Error { key, error, retry_after } => {
                self.running(&key)?;
                let error =
                    retry_after.into_iter().fold(error, |it, delay| it.retry_after(delay.0));
                self.operations.report(&key, Err(error));
            }
            Line::Drop { key } => self.operations.abandon(&key),
            Line::Emit { step, chunk } => {
                let artifact = Some(chunk.artifact.artifact_id.clone());
                let write = async |task: &'task TaskContext, step: Option<StepContext>| match step {
                    Some(step) => step.emit(chunk).await,
                    None => task.emit(chunk).await,
                };
                return self.output(step, artifact, write).await;
            }
            Line::Status { step, message } => {
                let write = async |task: &'task TaskContext, step: Option<StepContext>| match step {
                    Some(step) => step.status(message).await,
                    None => task.status(message).await,
                };
                return self.output(step, None, write).await;
            }
            Line::Metadata { step, key, value } => {
                let write = async |task: &'task TaskContext, step: Option<StepContext>| match step {
                    Some(step) => step.set_metadata(&key, value).await,
                    None => task.set_metadata(&key, value).await,
                };
                return self.output(step, None, write).await;
            }
            Line::Idle(awaited) => return self.idle(awaited).map(Some),
            Line::Complete { message } => {
                let concluded = message.map_or(Ok(()), |message| self.task.conclude(message));
                return Ok(Some(End::Finished(concluded)));
            }
            Line::Fail(error) => return Ok(Some(End::Finished(Err(error)))),
        }
        Ok(None)
    }

    /// Output that the runtime refuses ends the task, as the worker did not wait to hear.
    async fn output<F: Future<Output = Result<()>>>(
        &mut self,
        step: Option<Key>,
        artifact: Option<ArtifactId>,
        write: impl FnOnce(&'task TaskContext, Option<StepContext>) -> F,
    ) -> Result<Option<End>, Fault> {
        let step = step.map(|key| self.running(&key).cloned()).transpose()?;
        if step.is_none() {
            let count = self.loose.entry(artifact).or_default();
            count.in_this_attempt += 1;
            if count.in_this_attempt <= count.written {
                return Ok(None);
            }
            count.written += 1;
        }
        let written = self.operations.meanwhile(write(self.task, step)).await;
        Ok(written.is_err().then_some(End::Finished(written)))
    }

    fn idle(&mut self, awaited: Vec<Key>) -> Result<End, Fault> {
        if awaited.is_empty() {
            return Err(Fault::garbled("it is idle, and awaits nothing"));
        }
        let mut unheard_for = Duration::ZERO;
        for key in awaited.iter().filter(|key| !self.operations.is_awaited(key)) {
            // Another attempt would end the same way, at once and for ever.
            let stuck = || format!("it awaits {key}, which it has not begun or has had news of");
            let told = self.fresh.get(key).ok_or_else(|| Fault::garbled(stuck()))?;
            unheard_for = unheard_for.max(told.elapsed());
        }
        if unheard_for > self.worker.endpoint.heartbeat() / 2 {
            self.give_up_duplex();
        }
        self.operations.abandon_all_but(&awaited);
        self.operations.recall();
        Ok(End::Idle(awaited))
    }

    fn running(&self, key: &Key) -> Result<&StepContext, Fault> {
        let stray = || Fault::garbled(format_args!("it was not told to run the step {key}"));
        self.operations.running(key).ok_or_else(stray)
    }

    fn give_up_duplex(&mut self) {
        if mem::take(&mut self.duplex) {
            _ = self.health.say(NO_DUPLEX.into());
        }
    }
}
