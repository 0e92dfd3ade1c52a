//! The reads that a store can make faster with an index.

use std::{collections::BTreeMap, slice};

use async_trait::async_trait;
use taskhold_protocol::model::{
    AgentName, AgentVersion, Alias, Owner, TaskId, TaskState, TenantId, Timestamp,
};

use super::{
    Filter, Record, Result, Scope, TaskRow, TaskStore,
    tasks::{scan, select},
};

/// Answers the questions that clients and operators ask most.
///
/// Every method has a default that gives the right answer through [`TaskStore`], if need be by
/// reading all the tasks in question. Override those that your database can answer from an index.
#[async_trait]
pub trait QueryStore: TaskStore {
    /// The row of a task, if it is `owner`'s.
    async fn find(&self, owner: &Owner, id: &TaskId) -> Result<Option<TaskRow>> {
        Ok(self.rows(slice::from_ref(id)).await?.pop().filter(|row| row.owner == *owner))
    }

    /// The row of the task with the newest generation of `owner`'s alias.
    async fn find_by_alias(&self, owner: &Owner, alias: &Alias) -> Result<Option<TaskRow>> {
        let has_alias = |row: &TaskRow| row.alias.as_ref().is_some_and(|(name, _)| name == alias);
        let rows = select(self, &Scope::of_owner(owner), |row| Some(row).filter(has_alias)).await?;
        Ok(rows.into_iter().max_by_key(|row| row.alias.clone()))
    }

    /// Like [`browse`](TaskStore::browse), for the tasks of one owner.
    async fn list(
        &self,
        owner: &Owner,
        filter: &Filter,
        after: Option<(Timestamp, &TaskId)>,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        self.browse(&Scope::of_owner(owner), filter, after, limit).await
    }

    /// How many of `owner`'s tasks match.
    async fn count(&self, owner: &Owner, filter: &Filter) -> Result<u64> {
        self.count_all(&Scope::of_owner(owner), filter).await
    }

    /// How many tasks match both `scope` and `filter`.
    async fn count_all(&self, scope: &Scope, filter: &Filter) -> Result<u64> {
        let mut count = 0;
        scan(self, scope, filter, |_| count += 1).await?;
        Ok(count)
    }

    /// Like [`browse`](TaskStore::browse), but the other way: oldest first, from `from` on. A task
    /// that is exactly at `from` is included.
    async fn browse_back(
        &self,
        scope: &Scope,
        filter: &Filter,
        from: (Timestamp, &TaskId),
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        let (filter, mut rows) = (filter.not_before(from.0), Vec::new());
        scan(self, scope, &filter, |row| rows.push(row)).await?;
        let rows = rows.into_iter().rev().filter(|row| (row.status_at, &row.id) >= from);
        Ok(rows.take(limit).collect())
    }

    /// How many tasks there are in each state that has any.
    async fn state_totals(&self) -> Result<Vec<(TaskState, u64)>> {
        let mut totals = BTreeMap::new();
        for StateCount { state, tasks, .. } in self.state_counts().await? {
            totals.entry(state as u8).or_insert((state, 0)).1 += tasks;
        }
        Ok(totals.into_values().collect())
    }

    /// Like [`state_counts`](Self::state_counts), for at least the first `tenants` tenants by id.
    async fn first_state_counts(&self, _tenants: usize) -> Result<Vec<StateCount>> {
        self.state_counts().await
    }

    /// How many of the stored tasks finished in each period and state, from the period of `since`
    /// on, oldest first.
    async fn finished_counts(&self, since: Timestamp) -> Result<Vec<FinishedCount>> {
        let filter = Filter::default().not_before(FinishedCount::period_of(since));
        let mut counts = BTreeMap::new();
        let add = |TaskRow { state, status_at, .. }| {
            let period = FinishedCount::period_of(status_at);
            let new = FinishedCount { period, state, tasks: 0 };
            counts.entry((period, state as u8)).or_insert(new).tasks += 1;
        };
        scan(self, &Scope::default(), &filter, add).await?;
        Ok(counts.into_values().filter(|count| count.state.is_terminal()).collect())
    }

    /// One entry for each pair of a tenant and a state that has a task.
    async fn state_counts(&self) -> Result<Vec<StateCount>> {
        let mut counts = BTreeMap::new();
        let add = |row: TaskRow| {
            let (tenant, state) = (row.owner.tenant, row.state);
            let entry = counts.entry((tenant.clone(), state as u8));
            entry.or_insert(StateCount { tenant, state, tasks: 0 }).tasks += 1;
        };
        scan(self, &Scope::default(), &Filter::default(), add).await?;
        Ok(counts.into_values().collect())
    }

    /// One entry for each version of an agent that has an unfinished task.
    async fn version_counts(&self) -> Result<Vec<VersionCount>> {
        let unfinished =
            |row: TaskRow| (!row.state.is_terminal()).then_some((row.agent, row.version));
        let mut counts = BTreeMap::new();
        for key in select(self, &Scope::default(), unfinished).await? {
            *counts.entry(key).or_default() += 1;
        }
        let counts = counts.into_iter();
        Ok(counts.map(|((agent, version), tasks)| VersionCount { agent, version, tasks }).collect())
    }

    /// The rows of the children of these tasks, in any order.
    async fn children(&self, parents: &[TaskId]) -> Result<Vec<TaskRow>> {
        let is_child = |row: &TaskRow| row.parent.as_ref().is_some_and(|it| parents.contains(it));
        select(self, &Scope::default(), |row| Some(row).filter(is_child)).await
    }

    /// The task's latest [snapshot](super::WriteExtras::snapshot), as the body of a record with the
    /// position at which it was written, and then the later records. It is empty if there is none.
    async fn log_from_snapshot(&self, _id: &TaskId) -> Result<Vec<Record>> {
        Ok(Vec::new())
    }

    /// The next records of a task whose [`Record::seq`] is above `seq`: at least one if there are
    /// any, and no more once `budget` bytes are reached.
    async fn tail(&self, id: &TaskId, seq: u64, budget: usize) -> Result<Vec<Record>> {
        let log = self.logs(slice::from_ref(id), false).await?.into_iter().flatten();
        let mut bytes = 0;
        let fits = |record: &Record| {
            let is_within_budget = bytes < budget;
            bytes += record.body.len();
            is_within_budget
        };
        Ok(log.filter(|record| record.seq > seq).take_while(fits).collect())
    }
}

/// How many tasks one tenant has in one state.
#[derive(Clone, Debug, PartialEq)]
pub struct StateCount {
    /// The tenant.
    pub tenant: TenantId,
    /// The state.
    pub state: TaskState,
    /// The number of tasks.
    pub tasks: u64,
}

/// How many tasks finished in one state during one period.
#[derive(Clone, Debug, PartialEq)]
pub struct FinishedCount {
    /// When the period began.
    pub period: Timestamp,
    /// The state.
    pub state: TaskState,
    /// The number of tasks.
    pub tasks: u64,
}

impl FinishedCount {
    /// The length of a period, in milliseconds. The stores' migrations repeat this number.
    pub const PERIOD_MILLIS: i64 = 10_000;

    /// When the period that holds `time` began.
    pub fn period_of(time: Timestamp) -> Timestamp {
        Timestamp::from_millis(time.millis() - time.millis() % Self::PERIOD_MILLIS)
    }
}

/// How many unfinished tasks one version of an agent has, over all tenants.
#[derive(Clone, Debug, PartialEq)]
pub struct VersionCount {
    /// The agent's name.
    pub agent: AgentName,
    /// The version.
    pub version: AgentVersion,
    /// The number of tasks.
    pub tasks: u64,
}
