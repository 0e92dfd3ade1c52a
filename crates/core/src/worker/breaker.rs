//! Tracks whether a worker is healthy. Health is a property of the worker and not of any task, so
//! it is checked with probes, which run no task.
//!
//! While a worker is down, its tasks wait on disk and it is probed until it is back. One waiting
//! task also tries it every [`TRY_EVERY`], in case only the probes are failing.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use metrics::counter;
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};

use super::{Worker, exchange::Exchange, fault::Fault};
use crate::task::Trial;

/// The shortest and the longest pause between probes during an outage. The pause doubles each time.
const PROBE_EVERY: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));
/// How often a worker is probed while a suspect waits for it to stay healthy. A restart is assumed
/// to take longer than this, so that none is missed.
const WATCH_EVERY: Duration = Duration::from_millis(100);
/// How often one task tries a worker that is down. A worker may fail every probe and still be able
/// to do its work.
const TRY_EVERY: Duration = Duration::from_secs(5);
/// The longest wait for a host that buffers the worker's whole reply.
const LONGEST_HELD_REPLY: Duration = Duration::from_hours(1);

pub(super) struct Breaker {
    state: Mutex<State>,
    /// When the last probe began. The lock is held during a probe, so that callers that wait for it
    /// can share a result.
    probing: tokio::sync::Mutex<Option<Instant>>,
    trials: Arc<Semaphore>,
}

struct State {
    /// Why the worker is down.
    outage: Option<String>,
    /// When the worker last crashed, was found down, or came back from an outage.
    failed_at: Instant,
    /// When a task last tried the worker during the outage.
    tried_at: Instant,
    /// When the worker's newest process started, as the worker reports it.
    started: Option<u64>,
    restarts: u64,
    /// Whether the worker was stopped on purpose, and its successor is not up yet.
    is_reloading: bool,
}

impl Default for Breaker {
    fn default() -> Self {
        let now = Instant::now();
        let state = State {
            outage: None,
            failed_at: now,
            tried_at: now,
            started: None,
            restarts: 0,
            is_reloading: false,
        };
        let trials = Arc::new(Semaphore::new(Trial::MOST_TOGETHER as usize));
        Self { state: Mutex::new(state), probing: tokio::sync::Mutex::default(), trials }
    }
}

impl Worker {
    /// Why the worker is down, if it is. The text is safe to show to a task's caller.
    #[doc(hidden)]
    pub fn outage(&self) -> Option<String> {
        self.breaker.state.lock().outage.clone()
    }

    /// How many waiting tasks may start, up to `most`. During an outage that is one task every
    /// [`TRY_EVERY`], and otherwise none.
    pub(crate) fn admits(&self, most: usize) -> usize {
        let state = &mut *self.breaker.state.lock();
        if state.outage.is_none() {
            return most;
        }
        let is_time = state.tried_at.elapsed() >= TRY_EVERY;
        if is_time {
            state.tried_at = Instant::now();
        }
        is_time.into()
    }

    /// Probes the worker, and returns a number that grows whenever it may have been replaced.
    pub(crate) async fn restarts(self: &Arc<Self>) -> u64 {
        self.probe(Instant::now()).await;
        self.breaker.state.lock().restarts
    }

    /// Probes the worker once, and returns what is wrong with it, if anything.
    #[doc(hidden)]
    pub async fn probe_once(&self) -> Option<String> {
        self.endpoint.probe().await.err().map(|fault| fault.to_string())
    }

    /// Says that the worker is about to be stopped on purpose. Until [`Self::end_reload`], an
    /// attempt that breaks counts against no task.
    #[doc(hidden)]
    pub fn begin_reload(&self) {
        self.breaker.state.lock().is_reloading = true;
    }

    /// Says that the new worker listens, so that its tasks need not wait for the next probe.
    /// Returns what is wrong with it, if anything.
    #[doc(hidden)]
    pub async fn end_reload(self: &Arc<Self>) -> Option<String> {
        self.breaker.state.lock().is_reloading = false;
        self.probe(Instant::now()).await;
        self.outage()
    }

    pub(super) fn is_reloading(&self) -> bool {
        self.breaker.state.lock().is_reloading
    }

    /// Limits how many suspects are on trial at this worker at once.
    pub(crate) fn trials(&self) -> &Arc<Semaphore> {
        &self.breaker.trials
    }

    /// Waits until the worker has been healthy for `length`, counting from `since` at the earliest.
    pub(crate) async fn stays_healthy(self: &Arc<Self>, since: Instant, length: Duration) {
        while !self.has_been_healthy(since, length) {
            let before = Instant::now();
            sleep(WATCH_EVERY).await;
            self.probe(before).await;
        }
    }

    pub(crate) fn has_been_healthy(&self, since: Instant, length: Duration) -> bool {
        let state = self.breaker.state.lock();
        state.outage.is_none() && since.max(state.failed_at).elapsed() >= length
    }

    pub(super) fn note_crash(&self) {
        self.breaker.state.lock().failed_at = Instant::now();
    }

    /// Starts an attempt in a POST of its own. If the first line `has_work`, the worker's host may send nothing until
    /// that work is done. Silence is then a failure only once the probes fail too, or after
    /// [`LONGEST_HELD_REPLY`].
    pub(super) async fn connect(
        self: &Arc<Self>,
        first: Vec<u8>,
        duplex: bool,
        has_work: bool,
    ) -> Result<Exchange, Fault> {
        let (endpoint, started) = (&self.endpoint, Instant::now());
        let reply = async {
            let mut post = endpoint.post(first, duplex).await?;
            if has_work {
                post.reply.read().await?;
            }
            Ok(Exchange::Own(Box::new(post)))
        };
        let silence = async {
            let mut is_healthy = true;
            let time_limit = |is_healthy| {
                if is_healthy && has_work { LONGEST_HELD_REPLY } else { endpoint.timeout }
            };
            while started.elapsed() < time_limit(is_healthy).max(endpoint.timeout) {
                let before = Instant::now();
                sleep(endpoint.heartbeat()).await;
                is_healthy = Box::pin(self.probe(before)).await;
            }
        };
        let exchange = tokio::select! {
            biased;
            exchange = reply => exchange?,
            () = silence => return Err(Fault::silent_for(endpoint.timeout)),
        };
        self.note_healthy(None);
        counter!("taskhold_worker_attempts_total", "connection" => "own").increment(1);
        Ok(exchange)
    }

    /// Returns whether the worker is healthy, according to a probe that began at `since` or later.
    pub(super) async fn probe(self: &Arc<Self>, since: Instant) -> bool {
        let mut last = self.breaker.probing.lock().await;
        if last.is_none_or(|last| last <= since) {
            let began = Instant::now();
            match self.endpoint.probe().await {
                Ok(started) => self.note_healthy(started),
                Err(fault) => self.note_down(&fault),
            }
            *last = Some(began);
        }
        self.outage().is_none()
    }

    fn note_healthy(&self, started: Option<u64>) {
        let state = &mut *self.breaker.state.lock();
        if state.outage.take().is_some() {
            tracing::info!(parent: None, agent = self.name, "a worker is back");
            (state.failed_at, state.restarts) = (Instant::now(), state.restarts + 1);
        }
        if started > state.started {
            (state.started, state.restarts) = (started, state.restarts + 1);
        }
    }

    fn note_down(self: &Arc<Self>, fault: &Fault) {
        let state = &mut *self.breaker.state.lock();
        state.failed_at = Instant::now();
        if state.outage.replace(fault.to_string()).is_none() {
            tracing::warn!(parent: None, agent = self.name, "Waiting for the agent's worker. {fault}");
            state.tried_at = state.failed_at;
            keep_probing(Arc::downgrade(self), state.restarts);
        }
    }
}

/// Probes in the background until the outage that began after this many `restarts` is over.
fn keep_probing(worker: Weak<Worker>, restarts: u64) {
    tokio::spawn(async move {
        let (mut pause, longest) = PROBE_EVERY;
        loop {
            let before = Instant::now();
            sleep(pause).await;
            let is_same_outage = |it: &Arc<Worker>| it.breaker.state.lock().restarts == restarts;
            let Some(worker) = worker.upgrade().filter(is_same_outage) else { return };
            worker.probe(before).await;
            pause = longest.min(2 * pause);
        }
    });
}
