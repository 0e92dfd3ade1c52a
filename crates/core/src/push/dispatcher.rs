//! Claims the configs that are due, as many as there are permits for, and starts a job for each.
//!
//! The queues are an index in the store, so a backlog takes no memory and survives restarts.

use std::{collections::HashMap, sync::Arc, time::Duration};

use taskhold_protocol::model::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use super::{PushService, job::DeliveryJob, limiter::ConcurrencyLimiter};
use crate::store::{Queue, Result, Ticket};

/// The longest time between two polls of the store. Changes on this node wake the dispatcher at
/// once, so only changes by other nodes can wait this long.
const POLL_EVERY: Duration = Duration::from_secs(1);
/// A pause after each poll. Under load, it lets free permits and due configs accumulate, so that
/// one claim takes many configs.
const BATCH_DELAY: Duration = Duration::from_millis(1);
const QUEUES_AT_ONCE: usize = 1024;

struct Dispatcher {
    service: Arc<PushService>,
    limiter: Arc<ConcurrencyLimiter>,
    last_ticket: Ticket,
    next_sweep: Instant,
}

pub(super) async fn run(service: Arc<PushService>) {
    let Some(store) = service.node.store.push() else { return };
    let mut dispatcher = Dispatcher {
        limiter: ConcurrencyLimiter::new(service.per_host),
        service: service.clone(),
        last_ticket: Ticket(0),
        next_sweep: Instant::now(),
    };
    while !service.stopping.is_cancelled() {
        let next = dispatcher.poll().await.unwrap_or_else(|error| {
            tracing::warn!(%error, "could not start due deliveries");
            None
        });
        dispatcher.limiter.measure();
        sleep(BATCH_DELAY).await;
        let wait = next.map_or(POLL_EVERY, |next| next.since(Timestamp::now()).min(POLL_EVERY));
        tokio::select! {
            () = service.wake_dispatcher.notified() => {}
            () = store.config_woken() => {}
            () = service.stopping.cancelled() => {}
            () = sleep(wait) => {}
        }
    }
}

impl Dispatcher {
    /// Starts jobs for the due configs of every queue. Returns when the next config is due.
    async fn poll(&mut self) -> Result<Option<Timestamp>> {
        let PushService { node, per_host, jobs, .. } = &*self.service.clone();
        // Only this loop claims configs, so at this point every claim that is in use has its job in
        // `jobs`. Any other claim of this node can safely be voided.
        if self.next_sweep <= Instant::now() {
            self.next_sweep = Instant::now() + POLL_EVERY;
            node.push_store()?.release_stray_claims(&node.id, &jobs.tickets()).await?;
        }
        let (mut after, mut next) = (None, None);
        loop {
            let now = Timestamp::now();
            let page = node.push_store()?.queues(after.as_ref(), QUEUES_AT_ONCE, *per_host, now);
            let queues = page.await?;
            next = queues.iter().filter_map(|queue| queue.next).chain(next).min();
            after = queues.get(QUEUES_AT_ONCE - 1).map(|last| last.destination.clone());
            self.serve(queues, now).await?;
            if after.is_none() {
                return Ok(next);
            }
        }
    }

    async fn serve(&mut self, mut queues: Vec<Queue>, now: Timestamp) -> Result<()> {
        let PushService { node, claiming, .. } = &*self.service;
        let term = node.lease.term();
        if timeout(POLL_EVERY, node.lease.held(term)).await.is_err() {
            return Ok(());
        }

        // Give out permits round-robin, so that a long queue cannot starve a short one.
        let mut permits = HashMap::<_, Vec<_>>::new();
        queues.retain(|queue| queue.due > 0);
        queues.sort_unstable_by_key(|queue| queue.first);
        while !queues.is_empty() {
            queues.retain(|Queue { destination, due, .. }| {
                let Some(permit) = self.limiter.take(destination) else { return false };
                let taken = permits.entry(destination.clone()).or_default();
                taken.push(permit);
                taken.len() < *due
            });
        }
        if permits.is_empty() {
            return Ok(());
        }

        let wanted: Vec<_> =
            permits.iter().map(|(to, permits)| (to.clone(), permits.len())).collect();
        self.last_ticket.0 += 1;
        let _claiming = claiming.lock().await;
        for config in
            node.push_store()?.claim_configs(&node.id, self.last_ticket, &wanted, now).await?
        {
            if let Some(permit) = permits.get_mut(&config.destination).and_then(Vec::pop) {
                DeliveryJob::spawn(&self.service, config, self.last_ticket, term, permit);
            }
        }
        Ok(())
    }
}
