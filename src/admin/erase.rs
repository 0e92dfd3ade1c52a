//! Erasing tasks: at an operator's word, and when their tenant's retention has run out.
//!
//! It goes in small batches, with rests between them, so that tasks keep their share of the writer.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::future::join_all;
use metrics::counter;
use tokio::time::{Instant, sleep};

use super::Admin;
use crate::{
    model::{Error, TaskId, TenantId, Timestamp},
    store::{Purge, Schedule, TaskRow},
};

const RETAIN_EVERY: Duration = Duration::from_secs(5);
const BATCH_TASKS: usize = 200;
/// A batch ends before this, unless its first task alone is larger.
const BATCH_BYTES: u64 = 8 << 20;
/// How long cancel hooks get to undo what a task started, before the task is erased all the same.
const HOOK_PATIENCE: Duration = Duration::from_secs(10);

impl Admin {
    pub(super) async fn keep_retaining(self: Arc<Self>) {
        loop {
            sleep(RETAIN_EVERY).await;
            // The cause of an error is in the log already, and the next round makes up for it.
            let tallies = self.node().store.tallies().await.unwrap_or_default();
            for tenant in tallies.into_iter().map(|tally| tally.tenant).collect::<BTreeSet<_>>() {
                _ = self.retain(&tenant).await;
            }
        }
    }

    async fn retain(&self, id: &TenantId) -> Result<u64, Error> {
        match self.node().tenants.get(id).await?.and_then(|tenant| tenant.retention) {
            Some(age) => self.purge(id, &Purge::SpentBefore(Timestamp::now() - age)).await,
            None => Ok(0),
        }
    }

    /// Erases the tasks that a tenant has now, and returns how many there were.
    pub(super) async fn erase_all_of(&self, tenant: &TenantId) -> Result<u64, Error> {
        let (purge, mut erased) = (Purge::OlderThan(TaskId::generate()), 0);
        // A task that changes its state can slip behind one pass.
        loop {
            match self.purge(tenant, &purge).await? {
                0 => return Ok(erased),
                more => erased += more,
            }
        }
    }

    async fn purge(&self, tenant: &TenantId, purge: &Purge) -> Result<u64, Error> {
        let (store, mut erased, mut last) = (&self.node().store, 0, None);
        loop {
            let started = Instant::now();
            let mut batch = store.doomed(tenant, purge, last.as_ref(), BATCH_TASKS).await?;
            if batch.is_empty() {
                return Ok(erased);
            }
            let mut bytes = 0;
            let affordable = batch.iter().take_while(|row| {
                bytes += row.bytes;
                bytes <= BATCH_BYTES
            });
            batch.truncate(affordable.count().max(1));

            erased += match purge {
                Purge::SpentBefore(_) => count("retention", store.erase(&ids(&batch), true).await?),
                Purge::OlderThan(_) => self.erase(&batch).await?,
            };
            last = batch.pop();
            sleep(started.elapsed().min(Duration::from_millis(100))).await;
        }
    }

    /// Cancels first, so that each agent stops and may clean up, and each stream ends properly.
    pub(super) async fn erase(&self, rows: &[TaskRow]) -> Result<u64, Error> {
        let unfinished = rows.iter().filter(|row| !row.state.is_terminal());
        for result in join_all(unfinished.map(|row| self.supervisor.cancel(&row.id))).await {
            // One that has finished since, or whose log cannot be read, is erased all the same.
            if let Err(outage @ Error::Unavailable) = result {
                return Err(outage);
            }
        }
        let (ids, give_up) = (ids(rows), Instant::now() + HOOK_PATIENCE);
        while Instant::now() < give_up && self.any_cleaning_up(&ids).await? {
            sleep(Duration::from_millis(20)).await;
        }
        Ok(count("operator", self.node().store.erase(&ids, false).await?))
    }

    async fn any_cleaning_up(&self, ids: &[TaskId]) -> Result<bool, Error> {
        for row in self.node().store.rows(ids).await? {
            if row.schedule != Schedule::Idle && self.has_agent_of(&row).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn ids(rows: &[TaskRow]) -> Vec<TaskId> {
    rows.iter().map(|row| row.id.clone()).collect()
}

fn count(reason: &'static str, erased: u64) -> u64 {
    counter!("taskhold_tasks_erased_total", "reason" => reason).increment(erased);
    erased
}
