//! How long this node may assume that the tasks it was given are still its own.
//!
//! The epoch keeps a node that has lost a task from writing to it. The lease keeps it from
//! starting a step there, which no database could undo.

use tokio::{sync::watch, time::Instant};

#[derive(Default)]
pub struct Lease(watch::Sender<Grant>);

/// Counts the times that this node was given up for dead and came back.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Term(u64);

#[derive(Default)]
struct Grant {
    term: Term,
    until: Option<Instant>,
}

impl Lease {
    pub fn term(&self) -> Term {
        self.0.borrow().term
    }

    /// Resolves while the lease runs and is still in `term`; never, once that term is over.
    pub async fn held(&self, term: Term) {
        let valid = |grant: &Grant| {
            grant.term == term && grant.until.is_some_and(|end| Instant::now() < end)
        };
        _ = self.0.subscribe().wait_for(valid).await;
    }

    pub(super) fn renew(&self, until: Instant, new_term: bool) {
        self.0.send_modify(|grant| {
            grant.term.0 += u64::from(new_term);
            grant.until = Some(until);
        });
    }
}
