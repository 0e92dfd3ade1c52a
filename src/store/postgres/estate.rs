//! What operators ask of Postgres. A function in the migration does the erasing.

use async_trait::async_trait;
use sqlx::{Postgres, query};

use super::{AT_LENGTH, PostgresStore, id_list};
use crate::{
    model::{TaskId, TaskState, TenantId, Timestamp},
    store::{
        Estate, Filter, Purge, Result, Scope, Tally, TaskRow,
        estate::sql::{self, Queries},
        sql::{count, tasks},
    },
};

impl Queries for Postgres {
    fn for_each(ranges: &str, pick: &str) -> String {
        format!("FROM {ranges} CROSS JOIN LATERAL (SELECT * FROM tasks {pick}) AS picked")
    }

    fn along(ranges: &str, pick: &str) -> String {
        Self::for_each(ranges, &format!("{pick} ORDER BY status_at OFFSET 0"))
    }
}

#[async_trait]
impl Estate for PostgresStore {
    async fn tallies(&self) -> Result<Vec<Tally>> {
        sql::tallies(&self.readers.fetch(query(sql::TALLIES)).await?)
    }

    async fn erased(&self) -> Result<Vec<(TaskState, u64)>> {
        sql::erased(&self.readers.fetch(query(sql::ERASED)).await?)
    }

    async fn browse(
        &self,
        scope: &Scope,
        filter: &Filter,
        after: Option<(Timestamp, &TaskId)>,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        let query = Postgres::browse(scope, filter, after, limit);
        tasks(&self.readers.fetch_within(AT_LENGTH, query).await?)
    }

    async fn count_all(&self, scope: &Scope, filter: &Filter) -> Result<u64> {
        self.read_count(Postgres::count(scope, filter)).await
    }

    async fn doomed(
        &self,
        tenant: &TenantId,
        purge: &Purge,
        from: Option<&TaskRow>,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        let query = Postgres::doomed(tenant, purge, from, limit);
        tasks(&self.readers.fetch_within(AT_LENGTH, query).await?)
    }

    async fn erase(&self, ids: &[TaskId], only_spent: bool) -> Result<u64> {
        let query = query("SELECT erase_tasks($1, $2)").bind(id_list(ids)).bind(only_spent);
        count(&self.writers.fetch_within(AT_LENGTH, query).await?)
    }
}
