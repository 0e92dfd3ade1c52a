//! Keeps a node within its open files and its memory, and each tenant within its share of them.
//!
//! Whatever a client can make the node hold is first taken from a budget, and goes back when its
//! grant is dropped. A request past its tenant's share gets 429, and one past the node's gets 503.

mod accounts;
mod link;
mod room;
mod visit;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

pub use accounts::{Budgets, Capacity};
pub use link::Link;
pub use room::{FREE_BYTES, Room};
pub(crate) use room::{cost_of_reading, wait_for_room};
use taskhold_protocol::model::Error;
pub use visit::Visit;

/// How much there is of one resource, for the node or for one tenant.
struct Budget {
    what: &'static str,
    limit: AtomicUsize,
    used: AtomicUsize,
    /// The node's budget, if this is a tenant's share of it.
    whole: Option<Arc<Budget>>,
}

/// A part of a budget. Dropping it gives that back.
pub(crate) struct Grant {
    budget: Arc<Budget>,
    amount: usize,
}

impl Budget {
    fn new(what: &'static str, whole: Option<&Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { what, limit: 0.into(), used: 0.into(), whole: whole.cloned() })
    }

    fn take(self: &Arc<Self>, amount: usize) -> Result<Grant, Error> {
        self.add(0, amount)?;
        Ok(Grant { budget: self.clone(), amount })
    }

    /// Adds `more` for a holder that has `held` already.
    ///
    /// One holder may pass the limit while the others use at most half of it. Otherwise a request
    /// that is larger than the budget could never be served.
    fn add(&self, held: usize, more: usize) -> Result<(), Error> {
        let limit = self.limit.load(Relaxed);
        let grown = |used: usize| {
            let fits = used + more <= limit || (limit > 0 && used - held <= limit / 2);
            fits.then_some(used + more)
        };
        match (self.used.try_update(Relaxed, Relaxed, grown), &self.whole) {
            (Ok(_), None) => Ok(()),
            (Ok(_), Some(whole)) => {
                whole.add(held, more).inspect_err(|_| _ = self.used.fetch_sub(more, Relaxed))
            }
            (Err(_), None) => Err(Error::Unavailable),
            (Err(_), Some(_)) => {
                Err(Error::Exhausted { what: self.what, retry_after: Duration::from_secs(1) })
            }
        }
    }
}

impl Grant {
    fn try_resize(&mut self, amount: usize) -> Result<(), Error> {
        if amount > self.amount {
            self.budget.add(self.amount, amount - self.amount)?;
            self.amount = amount;
        }
        self.resize(amount);
        Ok(())
    }

    /// Changes the amount, even if that passes the limit.
    fn resize(&mut self, amount: usize) {
        // A decrease wraps around, and so does the addition that applies it.
        let change = amount.wrapping_sub(self.amount);
        for budget in [&self.budget].into_iter().chain(&self.budget.whole) {
            budget.used.fetch_add(change, Relaxed);
        }
        self.amount = amount;
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.resize(0);
    }
}
