//! Push configs, in SQL. Each change is one statement, so a caller may be dropped at any point.

use std::path::PathBuf;

use async_trait::async_trait;
use taskhold_protocol::model::{ConfigId, NodeId, Timestamp};

use super::{
    Backend, Parameter, SqlStore, Statement, Workload,
    push_rows::{self, config_columns},
    rows::Columns,
};
use crate::store::{
    ConfigRow, Destination, PendingConfigs, PushStore, Queue, Registration, Release, Result,
    TaskRow, Ticket,
};

#[async_trait]
impl<B: Backend> PushStore for SqlStore<B> {
    async fn put_config(
        &self,
        task: &TaskRow,
        config: &Registration,
        most: usize,
        now: Timestamp,
    ) -> Result<bool> {
        let statement = Statement::new(B::SQL.put_config)
            .text(&task.id)
            .text(&config.id)
            .text(&config.host)
            .int(config.dialect as i64)
            .bind(Parameter::Bytes(&config.sealed))
            .int(config.cursor)
            .time(now)
            .int(most);
        Ok(self.0.execute(Workload::Write, statement).await? == 1)
    }

    async fn configs(&self, task: &TaskRow) -> Result<Vec<ConfigRow>> {
        let sql = concat!(
            "SELECT ",
            config_columns!(),
            " FROM push_configs WHERE task_id = $1 ORDER BY id"
        );
        push_rows::configs(&self.0.fetch(Workload::Read, Statement::new(sql).text(&task.id)).await?)
    }

    async fn delete_config(&self, task: &TaskRow, id: &ConfigId) -> Result<()> {
        let statement = Statement::new(B::SQL.delete_config).text(&task.id).text(id);
        self.0.execute(Workload::Write, statement).await.map(drop)
    }

    async fn restart_config(
        &self,
        task: &TaskRow,
        id: &ConfigId,
        from_start: bool,
        now: Timestamp,
    ) -> Result<bool> {
        let sql = "UPDATE push_configs SET
                       cursor = CASE WHEN $3 THEN 0 ELSE coalesce(skipped_after, cursor) END,
                       skipped = CASE WHEN $3 OR skipped < cursor - skipped_after THEN 0
                           ELSE skipped - coalesce(cursor - skipped_after, 0) END,
                       skipped_after = NULL, due_at = $4, node = NULL,
                       phase = 'following', failures = 0, failing_since = NULL, last_error = NULL
                   WHERE task_id = $1 AND id = $2";
        let statement =
            Statement::new(sql).text(&task.id).text(id).bind(Parameter::Bool(from_start));
        Ok(self.0.execute(Workload::Write, statement.time(now)).await? == 1)
    }

    async fn count_pending(&self) -> Result<PendingConfigs> {
        // The query has two halves so that each can use a partial index, which skips idle configs.
        let sql = "SELECT count(*), count(*) FILTER (WHERE failures > 0) FROM (
                       SELECT failures FROM push_configs WHERE due_at IS NOT NULL AND node IS NULL
                       UNION ALL SELECT failures FROM push_configs WHERE node IS NOT NULL
                   ) AS pending";
        let rows = self.0.fetch(Workload::Read, Statement::new(sql)).await?;
        let Some(row) = rows.first() else { return Ok(PendingConfigs::default()) };
        Ok(PendingConfigs { pending: row.int(0)?, failing: row.int(1)? })
    }

    async fn any_config(&self) -> Result<Option<ConfigRow>> {
        let sql =
            concat!("SELECT ", config_columns!(), " FROM push_configs ORDER BY task_id LIMIT 1");
        Ok(push_rows::configs(&self.0.fetch(Workload::Read, Statement::new(sql)).await?)?.pop())
    }

    async fn all_configs(&self, after: Option<&ConfigRow>, limit: usize) -> Result<Vec<ConfigRow>> {
        let sql = concat!(
            "SELECT ",
            config_columns!(),
            " FROM push_configs WHERE (task_id, id) > ($1, $2) ORDER BY task_id, id LIMIT $3"
        );
        let (task, id) = after.map_or(("", ""), |after| (&after.task_id, &after.id));
        let statement = Statement::new(sql).text(task).text(id).int(limit);
        push_rows::configs(&self.0.fetch(Workload::AdminRead, statement).await?)
    }

    async fn reseal_config(&self, row: &ConfigRow, sealed: Vec<u8>) -> Result<()> {
        let sql =
            "UPDATE push_configs SET sealed = $4 WHERE task_id = $1 AND id = $2 AND sealed = $3";
        let statement = Statement::new(sql)
            .text(&row.task_id)
            .text(&row.id)
            .bind(Parameter::Bytes(&row.sealed))
            .bind(Parameter::Bytes(&sealed));
        self.0.execute(Workload::Write, statement).await.map(drop)
    }

    async fn queues(
        &self,
        after: Option<&Destination>,
        limit: usize,
        most: usize,
        now: Timestamp,
    ) -> Result<Vec<Queue>> {
        // No tenant's id is empty, so every destination sorts after the empty one.
        let (tenant, host) = after.map_or(("", ""), |after| (&after.tenant, &after.host));
        let statement = Statement::new(B::SQL.queues).text(tenant).text(host).int(limit).int(most);
        let read = |row: &B::Row| {
            let destination = Destination { tenant: row.text(0)?, host: row.text(1)? };
            let (first, next) = (row.time(2)?, row.maybe_time(3)?);
            Ok(Queue { destination, first, next, due: row.int(4)? })
        };
        let rows = self.0.fetch(Workload::Read, statement.time(now).int(i64::MAX)).await?;
        rows.iter().map(read).collect()
    }

    async fn claim_configs(
        &self,
        node: &NodeId,
        ticket: Ticket,
        wanted: &[(Destination, usize)],
        now: Timestamp,
    ) -> Result<Vec<ConfigRow>> {
        push_rows::configs(&self.0.claim_configs(node, ticket, wanted, now).await?)
    }

    async fn release_configs(&self, node: &NodeId, releases: &[Release]) -> Result<()> {
        self.0.release_configs(node, releases).await
    }

    async fn release_stray_claims(&self, node: &NodeId, in_use: &[Ticket]) -> Result<()> {
        self.0.release_stray_claims(node, in_use).await
    }

    async fn config_woken(&self) {
        self.0.config_woken().notified().await;
    }

    fn key_file(&self) -> Option<PathBuf> {
        self.0.key_file()
    }
}
