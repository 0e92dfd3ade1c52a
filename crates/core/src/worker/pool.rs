//! Chooses a [shared connection](super::shared) for an attempt, and opens them as they are needed.
//!
//! There is one for each process of the worker that has been found. No attempt is put on a
//! connection before the worker has accepted it. So whenever sharing does not work, the attempt
//! simply makes a POST of its own, and meets whatever is wrong with the worker there.

use std::{sync::Arc, time::Duration};

use metrics::counter;
use parking_lot::Mutex;
use reqwest::header::HeaderValue;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::{
    Worker,
    exchange::Exchange,
    fault::Fault,
    shared::{Breakdown, Connection, OPEN_FOR, SharedAttempt},
    wire::Abilities,
};

/// A longer first line goes by a POST of its own, so that it does not hold up other attempts.
const FIRST_LINE_BYTES: usize = 256 << 10;
/// How long attempts wait for a connection that is being opened.
const WAIT_FOR: Duration = Duration::from_secs(1);
/// How long nothing is shared after the worker, or its proxy, has turned out unable to.
const REFUSED_FOR: Duration = Duration::from_secs(30);
/// The same after a failure that may be passing, as when the worker restarts.
const FAILED_FOR: Duration = Duration::from_secs(1);
/// The search for more processes pauses after this many tries that found none. One such try is
/// forgotten after each `MISS_FADES`.
const MOST_MISSES: u32 = 3;
const MISS_FADES: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Pool {
    state: Mutex<State>,
    /// Notified when a try at opening a connection is over.
    tried: Notify,
}

#[derive(Default)]
struct State {
    /// What the worker last announced.
    abilities: Abilities,
    /// Whether it has announced `share` since a connection last failed.
    can_share: bool,
    paused_until: Option<Instant>,
    processes: Vec<Process>,
    /// When the try that is under way began.
    opening_since: Option<Instant>,
    /// When all the tries that found no new process will have been forgotten.
    misses_fade_at: Option<Instant>,
}

struct Process {
    name: HeaderValue,
    connection: Arc<Connection>,
    opened: Instant,
}

impl State {
    /// The connection with the fewest attempts, and how many it has.
    fn least_loaded(&mut self) -> Option<(usize, &Arc<Connection>)> {
        self.processes.retain(|it| it.connection.load().is_some());
        let connections = self.processes.iter().map(|it| &it.connection);
        connections.filter_map(|it| Some((it.load()?, it))).min_by_key(|(load, _)| *load)
    }

    fn may_search(&self) -> bool {
        let horizon = MISS_FADES * (MOST_MISSES - 1);
        self.misses_fade_at.is_none_or(|at| at <= Instant::now() + horizon)
    }

    /// Keeps one connection for each process, and retires the other.
    fn add(&mut self, mut new: Process) {
        let is_same = |it: &&mut Process| it.name == new.name && it.connection.load().is_some();
        let Some(known) = self.processes.iter_mut().find(is_same) else {
            self.misses_fade_at = None;
            return self.processes.push(new);
        };
        if known.opened.elapsed() > OPEN_FOR / 2 {
            std::mem::swap(known, &mut new);
        }
        new.connection.retire();
        let now = Instant::now();
        self.misses_fade_at = Some(self.misses_fade_at.unwrap_or(now).max(now) + MISS_FADES);
    }
}

impl Pool {
    pub(super) fn abilities(&self) -> Abilities {
        self.state.lock().abilities
    }

    /// Notes what the worker has announced in a reply to a request that is still open.
    pub(super) fn learn(&self, abilities: Abilities) {
        let state = &mut *self.state.lock();
        state.abilities = abilities;
        state.can_share |=
            abilities.share && state.paused_until.is_none_or(|until| until <= Instant::now());
    }

    /// Opens no more connections until the worker announces `share` again, after `pause`.
    fn forget(&self, pause: Duration) {
        let state = &mut *self.state.lock();
        state.can_share = false;
        state.paused_until = state.paused_until.max(Some(Instant::now() + pause));
    }

    fn give_up(&self, why: &str) {
        tracing::info!(why, "a worker cannot share a connection, so each attempt makes a POST");
        self.forget(REFUSED_FOR);
    }
}

impl Worker {
    /// Starts an attempt on a shared connection, if one can be had.
    pub(super) async fn share(self: &Arc<Self>, first: &[u8]) -> Option<Exchange> {
        let attempt = self.attach(first).await?;
        counter!("taskhold_worker_attempts_total", "connection" => "shared").increment(1);
        Some(Exchange::Shared(attempt))
    }

    async fn attach(self: &Arc<Self>, first: &[u8]) -> Option<SharedAttempt> {
        if !self.shared || first.len() > FIRST_LINE_BYTES || self.outage().is_some() {
            return None;
        }
        let tried = self.pool.tried.notified();
        let opening_since = {
            let state = &mut *self.pool.state.lock();
            let best = state.least_loaded().map(|(load, it)| (load, it.clone()));
            let wants_more = best.as_ref().is_none_or(|(load, _)| *load > 0 && state.may_search());
            if wants_more && state.can_share && state.opening_since.is_none() {
                state.opening_since = Some(Instant::now());
                tokio::spawn(self.clone().open(state.abilities));
            }
            if let Some((_, connection)) = best {
                return connection.attach(first);
            }
            state.opening_since?
        };
        timeout_at(opening_since + WAIT_FOR, tried).await.ok()?;
        self.pool.state.lock().least_loaded()?.1.attach(first)
    }

    /// Opens a connection, and serves it until it ends.
    async fn open(self: Arc<Self>, abilities: Abilities) {
        let (pool, connection) = (&self.pool, Connection::new(abilities));
        let tried = scopeguard::guard((), |()| {
            pool.state.lock().opening_since = None;
            pool.tried.notify_waiters();
        });
        let (name, reply) = match self.endpoint.share(connection.clone()).await {
            Ok(accepted) => accepted,
            Err(fault) => {
                connection.retire();
                return match fault {
                    Fault::Refused(why) => pool.give_up(&why),
                    _ => pool.forget(FAILED_FOR),
                };
            }
        };
        let process = Process { name, connection: connection.clone(), opened: Instant::now() };
        pool.state.lock().add(process);
        drop(tried);
        match connection.serve(reply).await {
            Ok(()) => {}
            Err(Breakdown::Lost(_)) => pool.forget(Duration::ZERO),
            Err(Breakdown::Garbled) => pool.give_up("its reply is not valid"),
        }
    }
}
