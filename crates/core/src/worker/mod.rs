//! The executor for an agent whose code runs in a worker, which is another program that is reached
//! over HTTP.
//!
//! Each run is one attempt: an [`exchange`] of the lines in [`wire`]. The worker replays the
//! journal itself, and [`relay`] turns its lines into the same calls on the run that a Rust agent
//! makes. If the worker can, attempts go over the [`shared`] connections of its [`pool`].
//! While a worker is down, the [`breaker`] lets only one task try it every five seconds.
//! docs/workers.md describes the protocol.

mod breaker;
mod endpoint;
mod exchange;
mod fault;
mod pool;
mod relay;
mod reply;
mod shared;
mod wire;

use std::{fmt, sync::Arc, time::Duration};

use reqwest::header::{HeaderMap, HeaderName};
use taskhold_protocol::model::AgentCard;
use tokio::time::{Instant, timeout};
use url::Url;

#[cfg(test)]
pub(crate) use self::endpoint::SIMULATED_NETWORK;
use self::{
    breaker::Breaker,
    endpoint::Endpoint,
    fault::Fault,
    pool::Pool,
    relay::Relay,
    wire::{Attempt, Line},
};
use crate::{
    run::{HOOK_TIMEOUT, Outcomes, Run},
    task::{Ending, Failure},
};

/// An agent in any language, with durable steps. The Python package `taskhold` makes workers.
///
/// ```no_run
/// # mod taskhold { pub use taskhold_core::Tenant; pub mod agents { pub use taskhold_core::Worker; } }
/// use taskhold::{Tenant, agents::Worker};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let report = Worker::new("http://127.0.0.1:9000/".parse()?, std::env::var("WORKER_SECRET")?);
/// let tenant = Tenant::new("acme", report);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Worker {
    name: String,
    endpoint: Endpoint,
    duplex: bool,
    shared: bool,
    breaker: Arc<Breaker>,
    pool: Arc<Pool>,
}

impl Worker {
    /// The worker at `url`, which checks that its requests were signed with `secret`.
    pub fn new(url: Url, secret: impl AsRef<[u8]>) -> Self {
        Self {
            name: "worker".into(),
            endpoint: Endpoint::new(url, secret.as_ref()),
            duplex: true,
            shared: true,
            breaker: Arc::default(),
            pool: Arc::default(),
        }
    }

    /// The name on its card, which its tasks record. `worker` by default.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Whether a request stays open while the worker replies, which it does by default. Turn this
    /// off behind a proxy that buffers requests. Each step then takes two requests.
    pub fn duplex(self, duplex: bool) -> Self {
        Self { duplex, ..self }
    }

    /// Whether many attempts may share one request, which they do by default if the worker is able
    /// to. Turn this off for a host that scales, bills or limits by the request.
    pub fn shared(self, shared: bool) -> Self {
        Self { shared, ..self }
    }

    /// How long the worker may be silent before it counts as dead. A minute by default.
    ///
    /// This does not limit how long a step may take, because a worker sends heartbeats during a
    /// step. If its host buffers the whole reply, the server waits for up to an hour, as long as
    /// the worker answers probes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.endpoint.timeout = timeout;
        self
    }

    /// Sends these headers with each request, for a host or a gateway that wants a credential of
    /// its own. Those that the protocol sets, such as `Content-Type`, are left out.
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        let allowed = headers.iter().filter(|(name, _)| !Self::sets_header(name));
        self.endpoint.headers =
            allowed.map(|(name, value)| (name.clone(), value.clone())).collect();
        self.endpoint.headers.values_mut().for_each(|value| value.set_sensitive(true));
        self
    }

    /// Whether the protocol needs this header for itself.
    #[doc(hidden)]
    pub fn sets_header(name: &HeaderName) -> bool {
        let name = name.as_str();
        name == "transfer-encoding"
            || ["content-", "taskhold-", "webhook-"].iter().any(|prefix| name.starts_with(prefix))
    }

    /// A worker with these settings at another address. The headers do not go to another origin.
    #[doc(hidden)]
    pub fn at(&self, url: Url) -> Self {
        Self { endpoint: self.endpoint.at(url), ..self.with_new_breaker() }
    }

    /// A copy of this worker with no record of its health or its abilities, as on a server that has
    /// just started.
    pub(crate) fn with_new_breaker(&self) -> Self {
        Self { breaker: Arc::default(), pool: Arc::default(), ..self.clone() }
    }

    pub(crate) fn default_card(&self) -> AgentCard {
        AgentCard::new(&self.name, "An agent that runs on taskhold.")
    }

    /// Makes one attempt at the agent.
    pub(crate) async fn run(self: Arc<Self>, run: Arc<Run>, outcomes: Outcomes) {
        run.flush(&mut run.lock());
        let was_healthy = self.outage().is_none();
        match Relay::new(&self, &run, outcomes).attempt().await {
            Ok(()) => {}
            Err(fault @ Fault::Invalid(_)) => {
                // The error may quote what the worker sent.
                tracing::error!("a worker's reply is not valid; the task says why");
                run.conclude(Err(Failure::fail(fault.to_string())));
            }
            Err(fault) => self.give_up(&run, fault, was_healthy).await,
        }
    }

    /// Makes one attempt at the cancel hook.
    pub(crate) async fn clean_up(self: Arc<Self>, run: Arc<Run>, outcomes: Outcomes) {
        run.host.leased().await;
        let was_healthy = self.outage().is_none();
        let result = match self.hook(&run, &outcomes).await {
            Ok(result) => result,
            Err(fault @ Fault::Invalid(_)) => Err(Failure::fail(fault.to_string())),
            Err(fault) => return self.give_up(&run, fault, was_healthy).await,
        };
        run.conclude_hook(result);
    }

    async fn hook(
        self: &Arc<Self>,
        run: &Run,
        outcomes: &Outcomes,
    ) -> Result<Result<(), Failure>, Fault> {
        let first = {
            let state = run.lock();
            let attempt =
                Attempt::new(&run.info, &state.replay, outcomes, self.endpoint.heartbeat());
            wire::encode(&Attempt { canceled: true, ..attempt })
        };
        // Until the reply begins, nothing shows that the hook has run at all. So a timeout here is
        // a failure of the worker, and the hook is tried again.
        let exchange = timeout(HOOK_TIMEOUT, self.connect(first, false, true)).await;
        let mut exchange = exchange.map_err(|_| Fault::silent_for(HOOK_TIMEOUT))??;
        let last_line = async {
            loop {
                match exchange.receive().await? {
                    Line::Abilities(_) => {}
                    Line::Complete { .. } => break Ok(Ok(())),
                    Line::Fail(error) => break Ok(Err(error)),
                    _ => break Err(Fault::invalid("a cancel hook may only complete or fail")),
                }
            }
        };
        let result = timeout(HOOK_TIMEOUT, last_line).await;
        let result = result.unwrap_or_else(|elapsed| Ok(Err(elapsed.into())))?;
        exchange.finish();
        Ok(result)
    }

    /// Ends a run whose attempt failed. The failure counts as a crash against the task only if the
    /// worker was healthy before, and this attempt may have broken it.
    async fn give_up(self: &Arc<Self>, run: &Run, fault: Fault, was_healthy: bool) {
        // What the worker did report is not kept waiting for the probe.
        run.flush(&mut run.lock());
        if matches!(fault, Fault::Down(_) | Fault::Refused(_)) {
            run.lock().revoke_orders();
        }
        let was_stopped = self.is_reloading();
        let is_healthy = self.probe(Instant::now()).await;
        let broke = was_healthy
            && !was_stopped
            && match fault {
                Fault::Lost(_) | Fault::Unanswered(_) => true,
                Fault::Failing(_) => !is_healthy || run.lock().has_running_steps(),
                _ => false,
            };
        if broke {
            self.note_crash();
            tracing::warn!(error = %fault, "an attempt was lost, and will be made again");
        }
        run.end(&mut run.lock(), Ending::WorkerFailed { reason: fault.to_string(), broke });
    }
}

// A URL may hold a credential.
impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("name", &self.name).finish_non_exhaustive()
    }
}
