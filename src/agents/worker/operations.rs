//! The steps and waits that a worker has begun, each as a call of the agent API.
//!
//! They outlast the attempt that began them. A step's body here only waits for the worker to report
//! on the real one, so retries, leases and draining are the runtime's, as for any agent.

use std::{
    collections::{HashSet, VecDeque},
    future::poll_fn,
    mem,
    pin::pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};
use tokio::{
    sync::{
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
        oneshot,
    },
    task::coop::unconstrained,
};

use super::wire::{self, Attempt, Journal, Key, Kind, News, Seconds, Subject};
use crate::{
    Step, TaskContext,
    agent::{Outcome, Result, StepContext},
};

pub struct Operations<'task> {
    task: &'task TaskContext,
    journal: Journal,
    open: IndexMap<Key, Operation<'task>>,
    /// Those that have ended, or whose body is due, and that nobody has taken note of.
    news: VecDeque<Key>,
    starter: UnboundedSender<(Key, Body)>,
    started: UnboundedReceiver<(Key, Body)>,
}

struct Operation<'task> {
    outcome: BoxFuture<'task, Outcome>,
    stage: Stage,
}

enum Stage {
    /// The runtime is about to start it or to save it.
    InTransit,
    /// It may be a long time before there is news.
    Waiting,
    /// Its body is due, and no worker has been told.
    Due(Body),
    Running(Body),
}

struct Body {
    step: StepContext,
    report: oneshot::Sender<Result<Box<RawValue>>>,
}

impl<'task> Operations<'task> {
    pub fn new(task: &'task TaskContext) -> Self {
        let (starter, started) = unbounded_channel();
        let journal = wire::journal(task.journal());
        Self { task, journal, open: IndexMap::new(), news: VecDeque::new(), starter, started }
    }

    /// How many have ended.
    pub fn progress(&self) -> usize {
        self.journal.len()
    }

    /// Each attempt names anew what an earlier one began, which changes nothing.
    pub fn begin(&mut self, key: Key, kind: Kind) {
        if self.journal.contains_key(&key) || self.open.contains_key(&key) {
            return;
        }
        let stage = match kind {
            Kind::Step { .. } | Kind::EarlierTasks { .. } => Stage::InTransit,
            _ => Stage::Waiting,
        };
        let outcome = perform(self.task, key.clone(), kind, self.starter.clone());
        // Outcomes are handed out one at a time. One that was put off could be overtaken.
        let outcome = unconstrained(outcome).map(|it| it.unwrap_or_else(Outcome::Error)).boxed();
        self.open.insert(key, Operation { outcome, stage });
    }

    /// The step of this key, if the worker is running its body.
    pub fn running(&self, key: &Key) -> Option<&StepContext> {
        match &self.open.get(key)?.stage {
            Stage::Running(body) => Some(&body.step),
            _ => None,
        }
    }

    /// Ends the body of a [`running`](Self::running) step.
    pub fn report(&mut self, key: &Key, result: Result<Box<RawValue>>) {
        let next = if result.is_ok() { Stage::InTransit } else { Stage::Waiting };
        if let Some(operation) = self.open.get_mut(key)
            && let Stage::Running(body) = mem::replace(&mut operation.stage, next)
        {
            _ = body.report.send(result);
        }
    }

    pub fn abandon(&mut self, key: &Key) {
        if self.open.shift_remove(key).is_none() {
            // Dropping a wait closes it if an earlier run opened it, and gives back its signal.
            self.task.seek(&key.0, key.1);
            _ = self.task.wait_for::<()>(&key.0).now_or_never();
        }
    }

    pub fn abandon_all_but(&mut self, wanted: &[Key]) {
        let wanted: HashSet<_> = wanted.iter().collect();
        self.open.retain(|key, _| wanted.contains(key));
    }

    /// Drops the steps that a lost worker may have been running, and says whether there were any.
    pub fn interrupt(&mut self) -> bool {
        let before = self.open.len();
        self.open.retain(|_, operation| !matches!(operation.stage, Stage::Running(_)));
        self.open.len() < before
    }

    /// Takes back the order to run, from a worker that is known not to have acted on it.
    pub fn recall(&mut self) {
        for Operation { stage, .. } in self.open.values_mut() {
            *stage = match mem::replace(stage, Stage::Waiting) {
                Stage::Running(body) => Stage::Due(body),
                other => other,
            };
        }
    }

    /// Whether there is no news of this yet, and there will be.
    pub fn is_awaited(&self, key: &Key) -> bool {
        self.open.get(key).is_some_and(|it| matches!(it.stage, Stage::InTransit | Stage::Waiting))
    }

    /// All that there is to tell a worker, which is then taken to be running the bodies.
    pub fn tell_all(&mut self, heartbeat: Duration) -> Attempt<'_> {
        self.news.clear();
        let run = self.open.iter_mut().filter_map(|(key, it)| it.stage.order(key)).collect();
        Attempt { run, ..Attempt::new(Subject::running(self.task), &self.journal, heartbeat) }
    }

    /// Likewise for one piece of news.
    pub fn tell<'a>(&'a mut self, key: &'a Key) -> Option<News<'a>> {
        match self.journal.get(key) {
            Some(outcome) => Some(News::Ended { key, outcome }),
            None => self.open.get_mut(key)?.stage.order(key),
        }
    }

    /// Waits for news, and returns whom it concerns. Nothing is lost if this is dropped.
    pub async fn news(&mut self) -> Key {
        poll_fn(|cx| {
            if self.news.is_empty() {
                self.poll(cx);
            }
            self.news.pop_front().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Waits for the news that is about to come, so that one attempt can carry it all.
    pub async fn settle(&mut self) {
        poll_fn(|cx| {
            self.poll(cx);
            let is_settled = self.open.values().all(|it| !matches!(it.stage, Stage::InTransit));
            if is_settled { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Awaits `work`. The operations go on, since outcomes are only in order if taken as they come.
    pub async fn meanwhile<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            self.poll(cx);
            work.as_mut().poll(cx)
        })
        .await
    }

    fn poll(&mut self, cx: &mut Context<'_>) {
        self.open.retain(|key, operation| {
            let Poll::Ready(outcome) = operation.outcome.poll_unpin(cx) else { return true };
            self.journal.insert(key.clone(), outcome);
            self.news.push_back(key.clone());
            false
        });
        while let Ok((key, body)) = self.started.try_recv() {
            self.open[&key].stage = Stage::Due(body);
            self.news.push_back(key);
        }
    }
}

impl Stage {
    /// The order to run a body that is due.
    fn order<'a>(&mut self, key: &'a Key) -> Option<News<'a>> {
        let Self::Due(Body { step, .. }) = self else { return None };
        let attempt = step.attempt();
        if let Self::Due(body) = mem::replace(self, Self::Waiting) {
            *self = Self::Running(body);
        }
        Some(News::Run { key, attempt })
    }
}

async fn perform(
    task: &TaskContext,
    key: Key,
    kind: Kind,
    starter: UnboundedSender<(Key, Body)>,
) -> Result<Outcome> {
    let name = &*key.0;
    let answered = |answer| Outcome::Answer(Box::new(answer));
    task.seek(name, key.1);
    Ok(match kind {
        Kind::Step { retries, backoff, at_most_once } => {
            let step = Step::new(name).retries(retries);
            let step = backoff.into_iter().fold(step, |step, Seconds(it)| step.backoff(it));
            let step = if at_most_once { step.at_most_once() } else { step };
            let body = |step| {
                let (report, reported) = oneshot::channel();
                _ = starter.send((key.clone(), Body { step, report }));
                async { reported.await? }
            };
            Outcome::Value(task.step(step, body).await?)
        }
        Kind::Ask { message, timeout: None } => answered(task.ask(name, message).await?),
        Kind::Ask { message, timeout: Some(Seconds(patience)) } => {
            task.ask_within(name, message, patience).await?.map_or(Outcome::Elapsed, answered)
        }
        Kind::RequireAuth { message } => answered(task.require_auth(name, message).await?),
        Kind::Sleep { seconds: Seconds(duration) } => {
            task.sleep(name, duration).await?;
            Outcome::Elapsed
        }
        Kind::WaitFor { timeout: None } => Outcome::Signal(task.wait_for(name).await?),
        Kind::WaitFor { timeout: Some(Seconds(patience)) } => {
            task.wait_for_within(name, patience).await?.map_or(Outcome::Elapsed, Outcome::Signal)
        }
        Kind::EarlierTasks { limit } => {
            Outcome::Value(to_raw_value(&task.earlier_tasks(limit).await?)?)
        }
    })
}
