//! Conversations' lines and state, in SQL. Both are written with each commit.

use async_trait::async_trait;
use taskhold_protocol::model::{ContextId, Owner, TaskId, Timestamp};

use super::{
    Backend, SqlStore, Statement, Workload,
    rows::{self, Columns, task_columns},
};
use crate::store::{ConversationStore, Line, Result};

const THIS_CONVERSATION: &str = "context_id = $1 AND tenant = $2 AND caller = $3";

/// `FROM` and `WHERE` clauses for the line of the conversation that the row `of` is in. They repeat
/// the definition of the index `tasks_in_line`.
fn line_of(of: &str) -> String {
    format!(
        "FROM tasks WHERE context_id || '' = {of}.context_id AND tenant || '' = {of}.tenant
         AND caller || '' = {of}.caller AND turn IS NOT NULL
         AND (state NOT IN (3, 4, 5, 7) OR node IS NOT NULL OR due_at IS NOT NULL)"
    )
}

fn about<'a>(sql: String, owner: &'a Owner, context_id: &'a ContextId) -> Statement<'a> {
    Statement::new(sql).text(context_id).text(&owner.tenant).text(&owner.caller)
}

#[async_trait]
impl<B: Backend> ConversationStore for SqlStore<B> {
    async fn line(&self, owner: &Owner, context_id: &ContextId) -> Result<Line> {
        let (columns, line) = (task_columns!(), line_of("this"));
        let sql = format!(
            "SELECT {columns}, last_turn FROM (
                 SELECT last_turn,
                        (SELECT id {line} ORDER BY turn LIMIT 1) AS first_id,
                        (SELECT id {line} ORDER BY turn DESC LIMIT 1) AS last_id
                 FROM (
                     SELECT context_id || '' AS context_id, tenant || '' AS tenant,
                            caller || '' AS caller, last_turn
                     FROM conversations WHERE {THIS_CONVERSATION}
                 ) AS this
             ) AS ends LEFT JOIN tasks ON id IN (first_id, last_id) ORDER BY turn"
        );
        let rows = self.0.fetch(Workload::SchedulerRead, about(sql, owner, context_id)).await?;
        let Some((first, last)) = rows.first().zip(rows.last()) else { return Ok(Line::default()) };
        let task = |row: &B::Row| row.maybe_text(0)?.map(|_| row.task()).transpose();
        let last_turn = first.int(columns.split(',').count())?;
        Ok(Line { last_turn, first: task(first)?, last: task(last)? })
    }

    async fn first_in_line(&self) -> Result<Vec<TaskId>> {
        let sql = format!(
            "SELECT id FROM (
                 SELECT id, turn, context_id || '' AS context_id, tenant || '' AS tenant,
                        caller || '' AS caller
                 FROM tasks WHERE awaits_turn = 1
             ) AS waiting WHERE turn = (SELECT turn {} ORDER BY turn LIMIT 1)",
            line_of("waiting")
        );
        rows::ids(&self.0.fetch(Workload::SchedulerRead, Statement::new(sql)).await?)
    }

    async fn give_turn(&self, task: &TaskId, now: Timestamp) -> Result<()> {
        let sql = "UPDATE tasks SET awaits_turn = 0, due_at = $2, epoch = epoch + 1
                   WHERE id = $1 AND awaits_turn + 0 = 1";
        self.0.execute(Workload::Write, Statement::new(sql).text(task).time(now)).await.map(drop)
    }

    async fn state(&self, owner: &Owner, context_id: &ContextId) -> Result<Vec<(String, String)>> {
        let sql = format!("SELECT key, value FROM conversation_state WHERE {THIS_CONVERSATION}");
        let rows = self.0.fetch(Workload::SchedulerRead, about(sql, owner, context_id)).await?;
        rows.iter().map(|row| Ok((row.text(0)?, row.text(1)?))).collect()
    }
}
