//! The core of a store: saving tasks and reading them back.

use async_trait::async_trait;
use taskhold_protocol::model::{
    CallerId, ContextId, Owner, TaskId, TaskState, TenantId, Timestamp,
};

use super::{DedupKey, Record, Result, TaskRow, Write, Written};

/// Saves tasks and reads them back. The defaults of the other store traits are built on this one.
#[async_trait]
pub trait TaskStore: Send + Sync + 'static {
    /// Applies `writes`, 512 at most, in one transaction, and returns once it is safe on disk.
    ///
    /// Each write has its own result, and one that is [`Written::Stale`] changes nothing. No two
    /// writes are for the same task. After an error, the whole batch may or may not have been
    /// applied. The future is never dropped before it ends.
    async fn commit(&self, writes: &[Write]) -> Result<Vec<Written>>;

    /// The rows of these tasks, in any order and whoever owns them. Unknown ids are left out.
    async fn rows(&self, ids: &[TaskId]) -> Result<Vec<TaskRow>>;

    /// The logs of these tasks, one for each id, oldest record first. With `outline_only`, just
    /// the records that were written with [`Write::outline`].
    async fn logs(&self, ids: &[TaskId], outline_only: bool) -> Result<Vec<Vec<Record>>>;

    /// Up to `limit` of the tasks that match both `scope` and `filter`, newest first: by status
    /// time and then by id, both descending. With `after`, only those that come later in that
    /// order.
    async fn browse(
        &self,
        scope: &Scope,
        filter: &Filter,
        after: Option<(Timestamp, &TaskId)>,
        limit: usize,
    ) -> Result<Vec<TaskRow>>;

    /// For each key, the task that its [dedup record](super::WriteExtras::dedup) names, unless
    /// there is no such record or it has expired by `now`.
    async fn dedup_records(&self, keys: &[DedupKey], now: Timestamp)
    -> Result<Vec<Option<TaskId>>>;

    /// Frees the space of the expired dedup records whose keys are from `first` to `last`. The
    /// default keeps them.
    async fn sweep_dedup_records(
        &self,
        _first: DedupKey,
        _last: DedupKey,
        _now: Timestamp,
    ) -> Result<()> {
        Ok(())
    }
}

/// The conditions that a client can put on a list of tasks. The default matches all tasks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// Only this conversation.
    pub context_id: Option<ContextId>,
    /// Only this state.
    pub state: Option<TaskState>,
    /// Only a status set at or after this time.
    pub since: Option<Timestamp>,
}

impl Filter {
    /// This filter, for only the tasks whose status was set at or after `time`.
    pub fn not_before(&self, time: Timestamp) -> Self {
        Self { since: self.since.max(Some(time)), ..self.clone() }
    }

    /// Whether this task passes the filter.
    pub fn matches(&self, row: &TaskRow) -> bool {
        self.context_id.as_ref().is_none_or(|id| *id == row.context_id)
            && self.state.is_none_or(|state| state == row.state)
            && self.since.is_none_or(|since| since <= row.status_at)
    }
}

/// Whose tasks to list, and the conditions that only an operator can use. The default matches all
/// tasks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    /// Only this tenant's.
    pub tenant: Option<TenantId>,
    /// Only those whose caller has this name.
    pub caller: Option<CallerId>,
    /// Only those with a push config that is pending, and whose last attempt failed.
    pub failing_webhooks: bool,
    /// Only those that are [held](TaskRow::is_held).
    pub held: bool,
}

impl Scope {
    /// All the tasks of one owner.
    pub fn of_owner(Owner { tenant, caller }: &Owner) -> Self {
        Self { caller: Some(caller.clone()), ..Self::of_tenant(tenant) }
    }

    /// All the tasks of one tenant.
    pub fn of_tenant(tenant: &TenantId) -> Self {
        Self { tenant: Some(tenant.clone()), ..Self::default() }
    }

    /// Whether this task is in the scope. A row says nothing about webhooks, so this assumes that
    /// the task has no failing one.
    pub fn matches(&self, row: &TaskRow) -> bool {
        self.tenant.as_ref().is_none_or(|tenant| *tenant == row.owner.tenant)
            && self.caller.as_ref().is_none_or(|caller| *caller == row.owner.caller)
            && (row.is_held || !self.held)
            && !self.failing_webhooks
    }
}

/// Calls `visit` on every task that matches, reading them a page at a time.
pub(super) async fn scan(
    store: &(impl TaskStore + ?Sized),
    scope: &Scope,
    filter: &Filter,
    mut visit: impl FnMut(TaskRow) + Send,
) -> Result<()> {
    const PAGE: usize = 1000;
    let mut last = None::<(Timestamp, TaskId)>;
    loop {
        let after = last.as_ref().map(|(at, id)| (*at, id));
        let page = store.browse(scope, filter, after, PAGE).await?;
        last = page.get(PAGE - 1).map(|row| (row.status_at, row.id.clone()));
        page.into_iter().for_each(&mut visit);
        if last.is_none() {
            return Ok(());
        }
    }
}

/// Calls `pick` on each task in `scope`, and collects the results that are not `None`.
pub(super) async fn select<T: Send>(
    store: &(impl TaskStore + ?Sized),
    scope: &Scope,
    pick: impl Fn(TaskRow) -> Option<T> + Send + Sync,
) -> Result<Vec<T>> {
    let mut picked = Vec::new();
    scan(store, scope, &Filter::default(), |row| picked.extend(pick(row))).await?;
    Ok(picked)
}
