//! The common reads, each served by an index.

use async_trait::async_trait;
use taskhold_protocol::model::{Alias, Owner, TaskId, TaskState, Timestamp};

use super::{
    Backend, Parameter, SqlStore, Statement, Workload,
    browsing::{self, Towards},
    listing,
    rows::{self, Columns, task_columns},
};
use crate::store::{
    Filter, FinishedCount, QueryStore, Record, Result, Scope, StateCount, TaskRow, VersionCount,
};

/// From this many tasks on, a caller's name is looked for among all tasks, rather than in each
/// tenant that has a caller of that name.
const COMMON_CALLER: u64 = 5000;

#[async_trait]
impl<B: Backend> QueryStore for SqlStore<B> {
    async fn find(&self, owner: &Owner, id: &TaskId) -> Result<Option<TaskRow>> {
        find_owned(&self.0, B::SQL.find, id, owner).await
    }

    async fn find_by_alias(&self, owner: &Owner, alias: &Alias) -> Result<Option<TaskRow>> {
        let sql = concat!(
            "SELECT ",
            task_columns!(),
            " FROM tasks WHERE alias = $1 AND tenant = $2 AND caller = $3
              ORDER BY alias_generation DESC LIMIT 1"
        );
        find_owned(&self.0, sql, alias, owner).await
    }

    async fn list(
        &self,
        owner: &Owner,
        filter: &Filter,
        after: Option<(Timestamp, &TaskId)>,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        let page = listing::page::<B>(owner, filter, after, limit);
        rows::tasks(&self.0.fetch(Workload::Read, page).await?)
    }

    async fn count(&self, owner: &Owner, filter: &Filter) -> Result<u64> {
        rows::count(&self.0.fetch(Workload::LongRead, listing::count(owner, filter)).await?)
    }

    async fn count_all(&self, scope: &Scope, filter: &Filter) -> Result<u64> {
        rows::count(&self.0.fetch(Workload::AdminRead, browsing::count(scope, filter)).await?)
    }

    async fn browse_back(
        &self,
        scope: &Scope,
        filter: &Filter,
        from: (Timestamp, &TaskId),
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        page(self, scope, filter, Towards::Newer, Some(from), limit).await
    }

    async fn state_totals(&self) -> Result<Vec<(TaskState, u64)>> {
        let totals = state_counts(&self.0, Statement::new(counts_of("= ''"))).await?;
        Ok(totals.into_iter().map(|total| (total.state, total.tasks)).collect())
    }

    async fn first_state_counts(&self, tenants: usize) -> Result<Vec<StateCount>> {
        // This jumps from one tenant to the next, past the rows of its callers.
        let first = "IN (
            WITH RECURSIVE walk (id) AS (
                SELECT min(tenant) FROM counts WHERE tenant > ''
                UNION ALL SELECT (SELECT min(tenant) FROM counts WHERE tenant > walk.id) FROM walk
                WHERE id IS NOT NULL
            ) SELECT id FROM walk LIMIT $1
        )";
        state_counts(&self.0, Statement::new(counts_of(first)).int(tenants)).await
    }

    async fn state_counts(&self) -> Result<Vec<StateCount>> {
        self.first_state_counts(usize::MAX).await
    }

    async fn finished_counts(&self, since: Timestamp) -> Result<Vec<FinishedCount>> {
        let sql =
            "SELECT period, state, CAST(sum(tasks) AS bigint) FROM finished WHERE period >= $1
                   GROUP BY period, state HAVING sum(tasks) > 0 ORDER BY period, state";
        let read = |row: &B::Row| {
            Ok(FinishedCount { period: row.time(0)?, state: row.state(1)?, tasks: row.int(2)? })
        };
        let statement = Statement::new(sql).time(FinishedCount::period_of(since));
        self.0.fetch(Workload::AdminRead, statement).await?.iter().map(read).collect()
    }

    async fn version_counts(&self) -> Result<Vec<VersionCount>> {
        let read = |row: &B::Row| {
            Ok(VersionCount { agent: row.text(0)?, version: row.text(1)?, tasks: row.int(2)? })
        };
        self.0
            .fetch(Workload::AdminRead, browsing::version_counts::<B>())
            .await?
            .iter()
            .map(read)
            .collect()
    }

    async fn children(&self, parents: &[TaskId]) -> Result<Vec<TaskRow>> {
        let statement = Statement::new(B::SQL.children).bind(Parameter::Ids(parents));
        rows::tasks(&self.0.fetch(Workload::AdminRead, statement).await?)
    }

    async fn log_from_snapshot(&self, id: &TaskId) -> Result<Vec<Record>> {
        let sql = "SELECT position, seq, body FROM snapshots WHERE task_id = $1
                   UNION ALL SELECT position, seq, body FROM log WHERE task_id = $1
                   AND seq >= (SELECT seq FROM snapshots WHERE task_id = $1)
                   AND (seq, position) > (SELECT seq, position FROM snapshots WHERE task_id = $1)";
        let rows = self.0.fetch(Workload::LongRead, Statement::new(sql).text(id)).await?;
        let mut records = rows.iter().map(Columns::record).collect::<Result<Vec<_>>>()?;
        records.sort_unstable_by_key(|record| record.position);
        Ok(records)
    }

    async fn tail(&self, id: &TaskId, seq: u64, budget: usize) -> Result<Vec<Record>> {
        let statement = Statement::new(B::SQL.tail).text(id).int(seq).int(budget);
        self.0.fetch(Workload::LongRead, statement).await?.iter().map(Columns::record).collect()
    }
}

/// A page of the tasks of any number of owners.
pub(super) async fn page<B: Backend>(
    store: &SqlStore<B>,
    scope: &Scope,
    filter: &Filter,
    towards: Towards,
    cursor: Option<(Timestamp, &TaskId)>,
    limit: usize,
) -> Result<Vec<TaskRow>> {
    let is_common = scope.tenant.is_none() && scope.caller.is_some() && {
        let at_any_time = Filter { since: None, ..filter.clone() };
        store.count_all(scope, &at_any_time).await? >= COMMON_CALLER
    };
    let page = browsing::page::<B>(scope, filter, is_common, towards, cursor, limit);
    rows::tasks(&store.0.fetch(Workload::AdminRead, page).await?)
}

/// The query for the counts of the tenants whose id meets `condition`.
fn counts_of(condition: &str) -> String {
    format!(
        "SELECT tenant, state, CAST(sum(tasks) AS bigint) FROM counts
         WHERE tenant {condition} AND caller = '' GROUP BY tenant, state HAVING sum(tasks) > 0"
    )
}

async fn state_counts<B: Backend>(db: &B, statement: Statement<'_>) -> Result<Vec<StateCount>> {
    let read = |row: &B::Row| {
        Ok(StateCount { tenant: row.text(0)?, state: row.state(1)?, tasks: row.int(2)? })
    };
    db.fetch(Workload::AdminRead, statement).await?.iter().map(read).collect()
}

async fn find_owned(
    db: &impl Backend,
    sql: &'static str,
    name: &str,
    owner: &Owner,
) -> Result<Option<TaskRow>> {
    let statement = Statement::new(sql).text(name).text(&owner.tenant).text(&owner.caller);
    db.fetch(Workload::Read, statement).await?.first().map(Columns::task).transpose()
}
