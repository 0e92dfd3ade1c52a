//! The words of tasks, in SQL. Each database has a full-text index of its own on them.

use async_trait::async_trait;
use serde_json::json;
use taskhold_protocol::model::{TaskId, TenantId};

use super::{
    Backend, Parameter, SqlStore, Statement, Workload,
    browsing::{conditions, with_filter},
    rows::{self, Columns, task_columns},
};
use crate::store::{Filter, Result, Scope, SearchStore, TaskRow, Unindexed};

#[async_trait]
impl<B: Backend> SearchStore for SqlStore<B> {
    async fn unindexed(&self, limit: usize, budget: usize) -> Result<Vec<Unindexed>> {
        const RECORD: &str =
            "FROM log WHERE task_id = note.task_id AND seq = note.seq AND position = note.position";
        let sql = format!(
            "SELECT position, seq, (SELECT body {RECORD}), number, task_id,
                    (SELECT tenant FROM tasks WHERE id = note.task_id)
             FROM (
                 SELECT *, sum(size) OVER (ORDER BY number) - size AS earlier FROM (
                     SELECT *, coalesce((SELECT octet_length(body) {RECORD}), 0) AS size
                     FROM unindexed AS note ORDER BY number LIMIT $1
                 ) AS oldest
             ) AS note WHERE earlier < $2 ORDER BY number"
        );
        let read = |row: B::Row| {
            let tenant = row.maybe_text(5)?.map(TenantId::from);
            let record = row.maybe_text(2)?.and_then(|_| row.record().ok());
            Ok(Unindexed { number: row.int(3)?, task: row.text(4)?, record: tenant.zip(record) })
        };
        let statement = Statement::new(sql).int(limit).int(budget);
        self.0.fetch(Workload::AdminRead, statement).await?.into_iter().map(read).collect()
    }

    async fn words(&self, ids: &[TaskId]) -> Result<Vec<(TaskId, String)>> {
        let statement = Statement::new(B::SQL.words).bind(Parameter::Ids(ids));
        let rows = self.0.fetch(Workload::AdminRead, statement).await?;
        rows.iter().map(|row| Ok((row.text(0)?, row.text(1)?))).collect()
    }

    async fn add_words(&self, words: &[(TaskId, String)], done: &[u64]) -> Result<()> {
        // Adding a word twice does no harm, so the two statements need not be one transaction.
        for (sql, list) in [(B::SQL.add_words, json!(words)), (B::SQL.delete_notes, json!(done))] {
            self.0.execute(Workload::Write, Statement::new(sql).text(&list.to_string())).await?;
        }
        Ok(())
    }

    async fn with_words(
        &self,
        words: &[String],
        scope: &Scope,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        let (sql, query) = B::search(words, &conditions(scope, filter));
        let statement = with_filter(sql, scope, filter).text(&query).int(limit);
        rows::tasks(&self.0.fetch(Workload::AdminRead, statement).await?)
    }

    async fn with_id_prefix(
        &self,
        prefix: &str,
        scope: &Scope,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        let sql = format!(
            "SELECT {} FROM tasks WHERE id >= $5 AND id < $6 AND {} ORDER BY id DESC LIMIT $7",
            task_columns!(),
            conditions(scope, filter)
        );
        let end = format!("{prefix}{}", char::MAX);
        let statement = with_filter(sql, scope, filter).text(prefix).text(&end).int(limit);
        rows::tasks(&self.0.fetch(Workload::AdminRead, statement).await?)
    }
}
