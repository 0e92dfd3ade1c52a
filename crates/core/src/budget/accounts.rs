//! The node's budgets, and each tenant's shares of them.
//!
//! What a tenant uses is kept here by its id, and not in the `Tenant`, because a look-up at run time
//! may return a new `Tenant` value each time.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::Mutex;
use taskhold_protocol::model::{Error, TenantId};

use super::{Budget, Grant};
use crate::tenant::{Limits, Tenant};

/// What a node has for its clients.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub connections: usize,
    /// The most requests under way, of which one HTTP/2 connection can carry thousands.
    pub requests: usize,
    pub buffered_bytes: usize,
}

impl Capacity {
    pub const UNLIMITED: Self =
        Self { connections: usize::MAX, requests: usize::MAX, buffered_bytes: usize::MAX };

    /// A tenant's part of this, which is a quarter unless its limits say otherwise.
    fn share(self, limits: &Limits) -> Self {
        let connections = limits.connections.unwrap_or(self.connections.div_ceil(4));
        let part = connections as f64 / self.connections as f64;
        Self {
            connections,
            requests: (self.requests as f64 * part.max(0.25)) as usize,
            buffered_bytes: limits.buffered_bytes.unwrap_or(self.buffered_bytes / 4),
        }
    }
}

/// All the budgets of one node. Clones share them.
#[derive(Clone)]
pub struct Budgets(Arc<Accounts>);

struct Accounts {
    capacity: Capacity,
    node: Account,
    /// The key `None` is for requests whose tenant is not known.
    tenants: Mutex<HashMap<Option<TenantId>, Arc<Account>>>,
}

/// The budgets of the node, or of one tenant. The bytes are split in three, so that neither slow
/// uploads nor large replies can keep a small request out.
pub(super) struct Account {
    pub connections: Arc<Budget>,
    pub requests: Arc<Budget>,
    streams: Arc<Budget>,
    /// Bytes for small requests and replies.
    pub small: Arc<Budget>,
    /// Bytes for large bodies that are still arriving.
    pub uploads: Arc<Budget>,
    /// Bytes for serving large requests, and for large replies.
    pub large: Arc<Budget>,
    rate: Mutex<Option<(Quota, DefaultDirectRateLimiter)>>,
}

impl Budgets {
    pub fn new(capacity: Capacity) -> Self {
        // Some connections are never given to tenants. They take the refusals, the probes and the
        // operators.
        let connections = capacity.connections - capacity.connections / 8;
        let node = Account::new(None);
        node.set_limits(Capacity { connections, ..capacity }, usize::MAX);
        Self(Arc::new(Accounts { capacity, node, tenants: Mutex::default() }))
    }

    /// Takes the right to keep one stream open.
    pub(crate) fn open_stream(&self, tenant: &Tenant) -> Result<Grant, Error> {
        self.account(Some(tenant)).streams.take(1)
    }

    /// The tenant's account, with the limits that the tenant has now.
    pub(super) fn account(&self, tenant: Option<&Tenant>) -> Arc<Account> {
        let Accounts { capacity, node, tenants } = &*self.0;
        let (id, open) = (tenant.map(|it| it.id.clone()), || Arc::new(Account::new(Some(node))));
        let account = tenants.lock().entry(id).or_insert_with(open).clone();
        let default = Limits::default();
        let limits = tenant.map_or(&default, |tenant| &tenant.limits);
        account.set_limits(capacity.share(limits), limits.streams);
        account
    }
}

impl Account {
    fn new(node: Option<&Self>) -> Self {
        Self {
            connections: Budget::new("connections", node.map(|it| &it.connections)),
            requests: Budget::new("requests under way", node.map(|it| &it.requests)),
            streams: Budget::new("open streams", node.map(|it| &it.streams)),
            small: Budget::new("buffered bytes", node.map(|it| &it.small)),
            uploads: Budget::new("buffered bytes", node.map(|it| &it.uploads)),
            large: Budget::new("buffered bytes", node.map(|it| &it.large)),
            rate: Mutex::default(),
        }
    }

    fn set_limits(&self, capacity: Capacity, streams: usize) {
        for (budget, limit) in [
            (&self.connections, capacity.connections),
            (&self.requests, capacity.requests),
            (&self.streams, streams),
            (&self.small, capacity.buffered_bytes.div_ceil(4)),
            (&self.uploads, capacity.buffered_bytes.div_ceil(4)),
            (&self.large, capacity.buffered_bytes.div_ceil(2)),
        ] {
            budget.limit.store(limit, Relaxed);
        }
    }

    /// Counts one request against the tenant's rate limit.
    pub(super) fn count_request(&self, limits: &Limits) -> Result<(), Error> {
        let Some(rate) = limits.rate else { return Ok(()) };
        let exhausted = |retry_after| Error::Exhausted { what: "requests per second", retry_after };
        let [Some(rate), Some(burst)] = [rate, limits.burst.unwrap_or(rate)].map(NonZeroU32::new)
        else {
            return Err(exhausted(Duration::from_secs(60)));
        };
        let quota = Quota::per_second(rate).allow_burst(burst);

        let mut current = self.rate.lock();
        current.take_if(|(former, _)| *former != quota);
        let (_, limiter) = current.get_or_insert_with(|| (quota, RateLimiter::direct(quota)));
        let wait = |refusal: governor::NotUntil<_>| refusal.wait_time_from(limiter.clock().now());
        limiter.check().map_err(|refusal| exhausted(wait(refusal).max(Duration::from_millis(1))))
    }
}
