//! The memory that one request, reply or stream may use.

use std::{sync::Arc, time::Duration};

use taskhold_protocol::model::Error;
use tokio::time::{Instant, sleep};

use super::{Budget, Grant, accounts::Account};

/// Up to this many bytes are not counted, because the budget of requests allows for them.
pub const FREE_BYTES: usize = 16 << 10;
/// More than this many bytes come from the budgets for large requests.
pub(super) const SMALL_BYTES: usize = 1 << 20;

/// The memory that it takes to read this many stored bytes, decode them, and encode a reply.
pub(crate) fn cost_of_reading(bytes: u64) -> usize {
    usize::try_from(bytes.saturating_mul(4)).unwrap_or(usize::MAX / 2)
}

/// A number of bytes that are held for one tenant. The default belongs to nobody, and always fits.
#[derive(Default)]
pub struct Room {
    pub(super) account: Option<Arc<Account>>,
    grant: Option<Grant>,
}

impl Room {
    /// An empty room of the same tenant.
    pub(super) fn another(&self) -> Self {
        Self { account: self.account.clone(), grant: None }
    }

    pub(super) fn bytes(&self) -> usize {
        self.grant.as_ref().map_or(0, |grant| grant.amount)
    }

    /// Holds this many bytes if they fit, and otherwise stays as it is.
    pub(crate) fn try_resize(&mut self, bytes: usize) -> Result<(), Error> {
        self.try_resize_in(|account| &account.large, bytes)
    }

    /// Like [`try_resize`](Self::try_resize), and says which budget a large amount comes from.
    pub(super) fn try_resize_in(&mut self, large: Pick, bytes: usize) -> Result<(), Error> {
        match (budget_for(self.account.as_deref(), large, bytes), &mut self.grant) {
            (None, grant) => *grant = None,
            (Some(budget), Some(grant)) if Arc::ptr_eq(budget, &grant.budget) => {
                grant.try_resize(bytes)?;
            }
            (Some(budget), grant) => {
                // A large read may turn out to be a small reply, which is then counted whether it
                // fits or not. So nothing new starts while such replies overdraw their budget.
                if let Some(Account { small, .. }) = self.account.as_deref() {
                    let own = grant.as_ref().filter(|grant| Arc::ptr_eq(&grant.budget, small));
                    small.add(own.map_or(0, |grant| grant.amount), 0)?;
                }
                *grant = Some(budget.take(bytes)?);
            }
        }
        Ok(())
    }

    /// Holds this many bytes even if they do not fit. This is for memory that is in use already.
    pub(crate) fn resize(&mut self, bytes: usize) {
        // A room that shrinks stays in the budget that let it in.
        if let Some(grant) =
            self.grant.as_mut().filter(|it| FREE_BYTES < bytes && bytes <= it.amount)
        {
            return grant.resize(bytes);
        }
        let budget = budget_for(self.account.as_deref(), |account| &account.large, bytes);
        self.grant = budget.map(|budget| {
            let mut grant = Grant { budget: budget.clone(), amount: 0 };
            grant.resize(bytes);
            grant
        });
    }
}

type Pick = fn(&Account) -> &Arc<Budget>;

fn budget_for(account: Option<&Account>, large: Pick, bytes: usize) -> Option<&Arc<Budget>> {
    let account = account.filter(|_| bytes > FREE_BYTES)?;
    Some(if bytes <= SMALL_BYTES { &account.small } else { large(account) })
}

/// Repeats `attempt` until it succeeds or `patience` runs out. It polls, so that giving bytes back,
/// which every request does, needs no lock.
pub(crate) async fn wait_for_room(
    patience: Duration,
    mut attempt: impl FnMut() -> Result<(), Error>,
) -> Result<(), Error> {
    let mut first_refusal = None;
    while let Err(refusal) = attempt() {
        let waited = first_refusal.get_or_insert_with(Instant::now).elapsed();
        if waited >= patience {
            return Err(refusal);
        }
        let pause = (waited / 8).clamp(Duration::from_millis(2), Duration::from_millis(250));
        Box::pin(sleep(pause)).await;
    }
    Ok(())
}
