//! What operators ask of SQLite. A trigger in the migration deletes all that hangs on a task.

use async_trait::async_trait;
use sqlx::{Sqlite, query};

use super::{SqliteStore, id_list};
use crate::{
    model::{TaskId, TaskState, TenantId, Timestamp},
    store::{
        Estate, Filter, Purge, Result, Scope, Tally, TaskRow,
        estate::sql::{self, Queries},
        sql::{count, tasks},
    },
};

impl Queries for Sqlite {
    fn for_each(ranges: &str, pick: &str) -> String {
        format!(
            "FROM {ranges} CROSS JOIN tasks AS picked
             WHERE picked.rowid IN (SELECT rowid FROM tasks {pick})"
        )
    }

    fn along(ranges: &str, pick: &str) -> String {
        format!("FROM {ranges} CROSS JOIN tasks INDEXED BY tasks_by_state {pick}")
    }
}

#[async_trait]
impl Estate for SqliteStore {
    async fn tallies(&self) -> Result<Vec<Tally>> {
        sql::tallies(&self.surveyors.read(query(sql::TALLIES)).await?)
    }

    async fn erased(&self) -> Result<Vec<(TaskState, u64)>> {
        sql::erased(&self.surveyors.read(query(sql::ERASED)).await?)
    }

    async fn browse(
        &self,
        scope: &Scope,
        filter: &Filter,
        after: Option<(Timestamp, &TaskId)>,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        tasks(&self.surveyors.read(Sqlite::browse(scope, filter, after, limit)).await?)
    }

    async fn count_all(&self, scope: &Scope, filter: &Filter) -> Result<u64> {
        count(&self.surveyors.read(Sqlite::count(scope, filter)).await?)
    }

    async fn doomed(
        &self,
        tenant: &TenantId,
        purge: &Purge,
        from: Option<&TaskRow>,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        tasks(&self.surveyors.read(Sqlite::doomed(tenant, purge, from, limit)).await?)
    }

    async fn erase(&self, ids: &[TaskId], only_spent: bool) -> Result<u64> {
        let sql = "DELETE FROM tasks WHERE id IN (SELECT value FROM json_each(?))
                   AND (NOT ? OR EXISTS (SELECT 1 FROM spent_tasks WHERE id = tasks.id))";
        self.change(query(sql).bind(id_list(ids)).bind(only_spent)).await
    }
}
