//! The job for one claimed config. It delivers the config's next events in order, saves how far it
//! got, and releases the claim.

use std::{sync::Arc, time::Duration};

use metrics::{counter, histogram};
use sha2::{Digest, Sha256};
use taskhold_protocol::{
    dialects::webhook,
    model::{Dialect, StreamResponse, Timestamp},
    trace::{TraceContext, TraceScope, span},
};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{
    PushService,
    limiter::Permit,
    retry::{self, Failure},
    sender::Delivery,
    target::Target,
};
use crate::{
    store::{Attempt, ConfigRow, Phase, Release, StoreError, TaskRow, Ticket},
    supervisor::Term,
    task::Event,
};

/// A job starts no further delivery after this long. That limits how many deliveries are repeated
/// after a crash, how long other configs wait for the permit, and how long deliveries go on after
/// another node has deleted the config.
const JOB_TIME: Duration = Duration::from_millis(500);
const AFTER_OUTAGE: Duration = Duration::from_millis(500);
/// How long a config waits after a problem that this node cannot fix, such as a wrong secret key.
/// An operator has to fix it, or another node has to take the config.
const AFTER_FAULT: Duration = Duration::from_secs(10);

pub(super) struct DeliveryJob {
    service: Arc<PushService>,
    config: ConfigRow,
    ticket: Ticket,
    /// The term of the node's lease from before the claim. Deliveries start only while it lasts.
    term: Term,
    interrupt: CancellationToken,
}

/// Why a job ended early.
#[derive(Debug, thiserror::Error)]
enum JobError {
    /// A delivery failed. This is the only error that counts as a failure of the config.
    #[error(transparent)]
    Receiver(#[from] Failure),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("it was stored with another secret key; every node needs the same one")]
    WrongKey,
    #[error("this node cannot find its tenant, and so cannot sign for it")]
    NoTenant,
    #[error("it is not a config that this version can deliver to")]
    Unusable,
}

impl DeliveryJob {
    pub(super) fn spawn(
        service: &Arc<PushService>,
        config: ConfigRow,
        ticket: Ticket,
        term: Term,
        permit: Permit,
    ) {
        let interrupt = service.jobs.enter(&config, ticket);
        let job = Self { service: service.clone(), config, ticket, term, interrupt };
        service.tasks.spawn(job.run(permit));
    }

    async fn run(mut self, permit: Permit) {
        let due_at = match self.interrupt.clone().run_until_cancelled(self.deliver()).await {
            Some(Ok(())) | None => Timestamp::now(),
            Some(Err(cause)) => self.retry_time_after(cause),
        };
        let ConfigRow { task_id, id, progress, .. } = self.config.clone();
        let release = Release { task_id, id, ticket: self.ticket, progress, due_at };
        // Keep trying while the store is down. If the progress were lost, the deliveries that
        // succeeded would be made again.
        while self.service.releases.submit(release.clone(), 0).await.is_err()
            && !self.interrupt.is_cancelled()
        {
            sleep(AFTER_OUTAGE).await;
        }
        drop(permit);
        self.service.wake_dispatcher.notify_one();
    }

    async fn deliver(&mut self) -> Result<(), JobError> {
        let service = self.service.clone();
        let (config, trace) =
            service.key().open_with_trace(&self.config).ok_or(JobError::WrongKey)?;
        let target = Target::of(&config).map_err(|_| JobError::Unusable)?;
        let tenant = service.node.tenants.get(&self.config.destination.tenant).await;
        let tenant = tenant.ok().flatten().ok_or(JobError::NoTenant)?;
        let Some(task) = service.reader.task(&self.config.task_id).await? else { return Ok(()) };

        if self.config.progress.phase == Phase::FinalOnly {
            let before_final = task.row.seq - u64::from(task.row.state.is_terminal());
            retry::skip_to(&mut self.config.progress, before_final);
        }
        let events = service.reader.events(&task, self.config.progress.cursor).await?;
        let job_ends = Instant::now() + JOB_TIME;
        for event in events {
            let Some(delivery) = self.render(&task.row, &event).await? else {
                self.config.progress.cursor = event.seq;
                continue;
            };
            if !self.may_start().await {
                break;
            }
            let (started, started_at) = (Instant::now(), Timestamp::now());
            let scope = self.scope(event.seq, trace.clone());
            let sender = service.sender();
            let post = sender.post(&target, delivery, &tenant.signing_secrets);
            let posted =
                scope.around(post).await.inspect_err(|_| scope.record_outcome("failed", true));
            let took = started.elapsed();
            histogram!("taskhold_webhook_seconds").record(took);
            let attempt = Attempt {
                started_at,
                millis: took.as_millis().try_into().unwrap_or(u64::MAX),
                event: event.seq,
                error: posted.as_ref().err().map(Failure::to_string),
            };
            retry::remember(&mut self.config.progress, attempt);
            posted?;
            counter!("taskhold_webhook_attempts_total", "outcome" => "delivered").increment(1);
            retry::delivered(&mut self.config.progress, event.seq);
            if Instant::now() >= job_ends {
                break;
            }
        }
        Ok(())
    }

    /// A delivery belongs to the trace of the request that registered its config, if that request
    /// had one.
    fn scope(&self, event: u64, trace: Option<TraceContext>) -> TraceScope {
        let (tenant, task) =
            (self.config.destination.tenant.as_str(), self.config.task_id.as_str());
        let span = trace.as_ref().map_or_else(
            Span::none,
            |_| span!(parent: None, "webhook", otel.kind = "client", tenant, task, event),
        );
        TraceScope::new(span, trace)
    }

    /// Whether another delivery may start. Once its lease has expired, the node must assume that
    /// another node has claimed the config.
    async fn may_start(&self) -> bool {
        let PushService { node, stopping, .. } = &*self.service;
        timeout(JOB_TIME, node.lease.held(self.term)).await.is_ok()
            && !stopping.is_cancelled()
            && !self.interrupt.is_cancelled()
    }

    /// Builds the webhook for an event. Returns `None` if the config's dialect has no webhook for
    /// that kind of event.
    async fn render(&self, task: &TaskRow, event: &Event) -> Result<Option<Delivery>, JobError> {
        let ConfigRow { id, dialect, .. } = &self.config;
        let payload = match dialect {
            Dialect::V1_0 => &**event,
            _ if event.state().is_none() => return Ok(None),
            _ => {
                let view = self.service.node.reader.view_at(task, event.seq).await?;
                &StreamResponse::Task(view.into())
            }
        };
        let alias = task.alias.as_ref().map(|(alias, _)| alias);
        let (media_type, body) = webhook::render(*dialect, payload, alias);
        // The client chose the config's id, and it may not be valid in a header, so it is hashed.
        let config = hex::encode(&Sha256::digest(id.as_bytes())[..8]);
        Ok(Some(Delivery { id: format!("{}_{config}_{}", task.id, event.seq), media_type, body }))
    }

    /// Returns when to try again.
    fn retry_time_after(&mut self, cause: JobError) -> Timestamp {
        let ConfigRow { task_id: task, id: config, destination, .. } = &self.config;
        match cause {
            JobError::Receiver(failure) => self.back_off(&failure),
            JobError::Store(StoreError::Unavailable(_)) => Timestamp::now() + AFTER_OUTAGE,
            error => {
                let tenant = &destination.tenant;
                tracing::error!(%tenant, %task, config = config.as_str(), %error, "a webhook must wait");
                counter!("taskhold_webhooks_postponed_total").increment(1);
                Timestamp::now() + AFTER_FAULT
            }
        }
    }

    fn back_off(&mut self, error: &Failure) -> Timestamp {
        let ConfigRow { task_id: task, id, destination, progress, .. } = &mut self.config;
        let (tenant, config, before) = (&destination.tenant, id.as_str(), progress.phase);
        let due_at = retry::failed(progress, error, Timestamp::now(), fastrand::f64());
        counter!("taskhold_webhook_attempts_total", "outcome" => "failed").increment(1);

        let (phase, failures) = (progress.phase.name(), progress.failures);
        if progress.phase != before {
            tracing::error!(%tenant, %task, config, %error, phase, "giving up on a webhook's events");
            counter!("taskhold_webhooks_given_up_total", "phase" => phase).increment(1);
        } else if failures == 1 {
            tracing::warn!(%tenant, %task, config, %error, "a delivery failed, and will be retried");
        } else {
            tracing::debug!(%tenant, %task, config, %error, failures, "a delivery failed again");
        }
        due_at
    }
}

/// Unregisters the job, even after a panic. The dispatcher then sees that the claim has no job, and
/// voids it.
impl Drop for DeliveryJob {
    fn drop(&mut self) {
        self.service.jobs.leave(&self.config, self.ticket);
    }
}
