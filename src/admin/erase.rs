//! Erases tasks when an operator asks, and when their tenant's retention period has passed.
//!
//! Tasks are erased in small batches with pauses between them, so that running tasks can still
//! write to the store.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::future::join_all;
use metrics::counter;
use taskhold_core::store::{Assignment, Filter, Purge, Scope, TaskRow};
use taskhold_protocol::model::{Error, TaskId, TaskState, TenantId, Timestamp};
use tokio::time::{Instant, sleep};

use super::{Admin, pause_between_rounds};

const BATCH_TASKS: usize = 200;
/// The most bytes in one batch. A single task that is larger gets a batch of its own.
const BATCH_BYTES: u64 = 8 << 20;
/// How long cancel hooks get to undo what a task started. After that, the task is erased anyway.
const HOOK_WAIT: Duration = Duration::from_secs(10);

impl Admin {
    pub(super) async fn keep_applying_retention(self: Arc<Self>) {
        let mut idle_work = Duration::ZERO;
        loop {
            pause_between_rounds(idle_work).await;
            let (started, mut found_nothing) = (Instant::now(), true);
            // An error can be ignored: its cause is already logged, and the next round tries again.
            let mut tenants = self.node().tenants.with_retention();
            tenants.extend(self.resolved_tenants().await.unwrap_or_default());
            for tenant in tenants {
                found_nothing &= self.retain(&tenant).await == Ok(0);
            }
            // A round that erased tasks has already paused between its batches, so its duration
            // does not lengthen the next pause.
            idle_work = if found_nothing { started.elapsed() } else { Duration::ZERO };
        }
    }

    async fn retain(&self, id: &TenantId) -> Result<u64, Error> {
        match self.node().tenants.get(id).await?.and_then(|tenant| tenant.retention) {
            Some(age) => self.purge(id, &Purge::ClosedBefore(Timestamp::now() - age), None).await,
            None => Ok(0),
        }
    }

    /// Erases the tasks that a tenant has now, and returns how many there were.
    pub(super) async fn erase_all_of(&self, tenant: &TenantId) -> Result<u64, Error> {
        // If the store cannot erase, no task may be canceled either.
        self.node().eraser()?;
        let (newest, mut erased) = (TaskId::generate(), 0);
        let scope = Scope::of_tenant(tenant);
        for state in TaskState::ALL.into_iter().filter(|state| !state.is_terminal()) {
            self.cancel_all(&scope, state, &newest).await?;
        }
        let (purge, hooks_end) = (Purge::OlderThan(newest), Instant::now() + HOOK_WAIT);
        // One pass can miss a task that changes its state meanwhile, so repeat until a pass erases
        // nothing.
        loop {
            match self.purge(tenant, &purge, Some(hooks_end)).await? {
                0 => return Ok(erased),
                more => erased += more,
            }
        }
    }

    /// Cancels the tasks in `state` whose ids are below `newest`. Canceling them all before any is
    /// erased lets their hooks run during one shared wait, and keeps them from running on while
    /// others are erased.
    async fn cancel_all(
        &self,
        scope: &Scope,
        state: TaskState,
        newest: &TaskId,
    ) -> Result<(), Error> {
        let (filter, mut last) =
            (Filter { state: Some(state), ..Filter::default() }, None::<TaskRow>);
        loop {
            let after = last.as_ref().map(|row| (row.status_at, &row.id));
            let mut batch = self.node().store.browse(scope, &filter, after, BATCH_TASKS).await?;
            let Some(end) = batch.last().cloned() else { return Ok(()) };
            batch.retain(|row| row.id < *newest);
            self.cancel(&batch).await?;
            last = Some(end);
        }
    }

    /// Erases the tasks that `purge` selects, batch by batch, and returns how many it erased. With
    /// `hooks_end`, it cancels unfinished tasks and waits until then for their hooks. Without it,
    /// it erases only tasks that have ended and have no hook to run and no webhook to deliver.
    async fn purge(
        &self,
        tenant: &TenantId,
        purge: &Purge,
        hooks_end: Option<Instant>,
    ) -> Result<u64, Error> {
        let (store, mut erased, mut last) = (self.node().eraser()?, 0, None);
        loop {
            let started = Instant::now();
            let mut batch = store.tasks_to_erase(tenant, purge, last.as_ref(), BATCH_TASKS).await?;
            if batch.is_empty() {
                return Ok(erased);
            }
            let mut bytes = 0;
            let within_budget = batch.iter().take_while(|row| {
                bytes += row.bytes;
                bytes <= BATCH_BYTES
            });
            batch.truncate(within_budget.count().max(1));

            erased += match hooks_end {
                None => count("retention", store.erase(&ids(&batch), true).await?),
                Some(hooks_end) => self.erase(&batch, hooks_end).await?,
            };
            last = batch.pop();
            sleep(started.elapsed().min(Duration::from_millis(100))).await;
        }
    }

    pub(super) async fn erase_now(&self, rows: &[TaskRow]) -> Result<u64, Error> {
        // Descendants may be starting more children, faster than they could be erased one by one.
        let children = self.node().store.children(&ids(rows)).await?;
        self.node().eraser()?;
        for parent in BTreeSet::from_iter(children.into_iter().filter_map(|child| child.parent)) {
            self.supervisor.cancel_descendants(&parent).await?;
        }
        self.erase(rows, Instant::now() + HOOK_WAIT).await
    }

    /// Cancels first, so that each agent stops and may clean up, and each stream ends properly.
    async fn erase(&self, rows: &[TaskRow], hooks_end: Instant) -> Result<u64, Error> {
        let eraser = self.node().eraser()?;
        self.cancel(rows).await?;
        let ids = ids(rows);
        while Instant::now() < hooks_end && self.any_cleaning_up(&ids).await? {
            sleep(Duration::from_millis(20)).await;
        }
        // The children go first, so that an erase that is cut short can be repeated. A child that was
        // being created meanwhile is found by the second look.
        let children = self.erase_children(&ids, hooks_end).await?;
        let erased = count("operator", eraser.erase(&ids, false).await?);
        Ok(children + erased + self.erase_children(&ids, hooks_end).await?)
    }

    async fn erase_children(&self, parents: &[TaskId], hooks_end: Instant) -> Result<u64, Error> {
        let mut erased = 0;
        for batch in self.node().store.children(parents).await?.chunks(BATCH_TASKS) {
            erased += Box::pin(self.erase(batch, hooks_end)).await?;
        }
        Ok(erased)
    }

    async fn cancel(&self, rows: &[TaskRow]) -> Result<(), Error> {
        let unfinished = rows.iter().filter(|row| !row.state.is_terminal());
        for result in join_all(unfinished.map(|row| self.supervisor.cancel(&row.id))).await {
            // Only an outage stops the erasing. A task that has finished in the meantime, or whose
            // log cannot be read, is erased anyway.
            if let Err(outage @ Error::Unavailable) = result {
                return Err(outage);
            }
        }
        Ok(())
    }

    async fn any_cleaning_up(&self, ids: &[TaskId]) -> Result<bool, Error> {
        for row in self.node().store.rows(ids).await? {
            // A task that is still held after a cancel has a log that cannot be read. It will run
            // no hook, so there is nothing to wait for.
            if row.assignment != Assignment::Idle && !row.is_held && self.has_agent_of(&row).await?
            {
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
