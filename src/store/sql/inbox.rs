//! The tasks' inboxes, in SQL. The items that commit with a record are handled in the commit.

use async_trait::async_trait;
use taskhold_protocol::model::{NodeId, TaskId};

use super::{
    Backend, SqlStore, Statement, Workload,
    rows::{self, Columns},
};
use crate::store::{InboxItem, InboxStore, Result};

/// No more items are read once they add up to this.
const READ_BYTES: usize = 8 << 20;

#[async_trait]
impl<B: Backend> InboxStore for SqlStore<B> {
    async fn add_to_inbox(&self, task: &TaskId, body: &str) -> Result<Option<u64>> {
        let sql = "INSERT INTO inbox (task_id, body) SELECT id, $2 FROM tasks WHERE id = $1
                   RETURNING number";
        let rows = self.0.fetch(Workload::Write, Statement::new(sql).text(task).text(body)).await?;
        rows.first().map(|row| row.int(0)).transpose()
    }

    async fn inbox(&self, task: &TaskId) -> Result<Vec<InboxItem>> {
        let sql = "SELECT number, body FROM inbox WHERE task_id = $1 AND number IN (
                       SELECT number FROM (
                           SELECT number, sum(size) OVER (ORDER BY number) - size AS earlier FROM (
                               SELECT number, octet_length(body) AS size FROM inbox
                               WHERE task_id = $1 ORDER BY number LIMIT 1024
                           ) AS oldest
                       ) AS summed WHERE earlier < $2
                   ) ORDER BY number";
        let statement = Statement::new(sql).text(task).int(READ_BYTES);
        let rows = self.0.fetch(Workload::SchedulerRead, statement).await?;
        rows.iter().map(|row| Ok(InboxItem { number: row.int(0)?, body: row.text(1)? })).collect()
    }

    async fn remove_from_inbox(&self, task: &TaskId, number: u64) -> Result<()> {
        let statement = Statement::new("DELETE FROM inbox WHERE task_id = $1 AND number = $2");
        self.0.execute(Workload::Write, statement.text(task).int(number)).await.map(drop)
    }

    async fn tasks_with_inbox_items(&self, node: &NodeId) -> Result<Vec<TaskId>> {
        let sql = "SELECT DISTINCT task_id FROM inbox
                   WHERE coalesce((SELECT node FROM tasks WHERE id = task_id), $1) = $1";
        rows::ids(&self.0.fetch(Workload::SchedulerRead, Statement::new(sql).text(node)).await?)
    }
}
