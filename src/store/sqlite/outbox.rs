//! Push configs in SQLite. Each change is one statement, so a caller may be dropped at any point.
//!
//! Triggers in the migration count a task's configs and wake them, which costs a task that has
//! none no statement.

use std::path::PathBuf;

use async_trait::async_trait;
use serde_json::{Value, json};
use sqlx::query;

use super::SqliteStore;
use crate::{
    model::{ConfigId, NodeId, Timestamp},
    store::{
        ConfigRow, Destination, Outbox, PendingConfigs, Queue, Registration, Release, Result,
        TaskRow, Ticket,
        outbox::sql::{self, config_columns},
        sql::{Driver, int},
    },
};

/// Any number of values as one parameter, for `json_each`.
fn list<T>(items: &[T], value: impl Fn(&T) -> Value) -> String {
    items.iter().map(value).collect::<Value>().to_string()
}

#[async_trait]
impl Outbox for SqliteStore {
    async fn put_config(
        &self,
        task: &TaskRow,
        config: &Registration,
        most: usize,
        now: Timestamp,
    ) -> Result<bool> {
        let sql =
            "INSERT INTO push_configs (task_id, id, tenant, host, dialect, sealed, cursor, due_at)
                   SELECT id, ?2, tenant, ?3, ?4, ?5, ?6, ?7 FROM tasks WHERE id = ?1 AND (
                       push_configs < ?8
                       OR EXISTS (SELECT 1 FROM push_configs WHERE task_id = ?1 AND id = ?2)
                   ) ON CONFLICT DO UPDATE SET
                       host = excluded.host, dialect = excluded.dialect, sealed = excluded.sealed,
                       cursor = min(cursor, excluded.cursor), due_at = excluded.due_at, node = NULL,
                       phase = 'following', failures = 0, failing_since = NULL, last_error = NULL";
        let query = query(sql)
            .bind(&*task.id)
            .bind(&*config.id)
            .bind(&config.host)
            .bind(config.dialect as i64)
            .bind(&config.sealed)
            .bind(int(config.cursor))
            .bind(now.millis())
            .bind(int(most));
        Ok(self.change(query).await? == 1)
    }

    async fn configs(&self, task: &TaskRow) -> Result<Vec<ConfigRow>> {
        let sql = concat!(
            "SELECT ",
            config_columns!(),
            " FROM push_configs WHERE task_id = ? ORDER BY id"
        );
        sql::configs(&self.read(query(sql).bind(&*task.id)).await?)
    }

    async fn delete_config(&self, task: &TaskRow, id: &ConfigId) -> Result<()> {
        let sql = "DELETE FROM push_configs WHERE task_id = ? AND id = ?";
        self.change(query(sql).bind(&*task.id).bind(&**id)).await.map(drop)
    }

    async fn revive_config(
        &self,
        task: &TaskRow,
        id: &ConfigId,
        from_start: bool,
        now: Timestamp,
    ) -> Result<bool> {
        let sql = "UPDATE push_configs SET
                       cursor = CASE WHEN ?3 THEN 0 ELSE coalesce(skipped_after, cursor) END,
                       skipped = CASE WHEN ?3 THEN 0
                           ELSE max(0, skipped - coalesce(cursor - skipped_after, 0)) END,
                       skipped_after = NULL, due_at = ?4, node = NULL,
                       phase = 'following', failures = 0, failing_since = NULL, last_error = NULL
                   WHERE task_id = ?1 AND id = ?2";
        let query = query(sql).bind(&*task.id).bind(&**id).bind(from_start).bind(now.millis());
        Ok(self.change(query).await? == 1)
    }

    async fn count_pending(&self) -> Result<PendingConfigs> {
        sql::pending(&self.read(query(sql::COUNT_PENDING)).await?)
    }

    async fn any_config(&self) -> Result<Option<ConfigRow>> {
        let sql = concat!("SELECT ", config_columns!(), " FROM push_configs LIMIT 1");
        Ok(sql::configs(&self.read(query(sql)).await?)?.pop())
    }

    async fn queues(
        &self,
        after: Option<&Destination>,
        limit: usize,
        most: usize,
        now: Timestamp,
    ) -> Result<Vec<Queue>> {
        // Hops from the head of one queue to the next, however many configs lie between. Without
        // the plus signs, SQLite seeks by the tenant alone.
        let sql = "WITH RECURSIVE heads (row) AS (
                       SELECT (SELECT row FROM waiting_configs
                               WHERE (tenant, host, due_at) > (?1, ?2, ?6)
                               ORDER BY tenant, host, due_at LIMIT 1)
                       UNION ALL
                       SELECT (SELECT row FROM waiting_configs
                               WHERE (tenant, host, due_at) > (+head.tenant, +head.host, ?6)
                               ORDER BY tenant, host, due_at LIMIT 1)
                       FROM heads JOIN push_configs AS head ON head.rowid = heads.row
                       LIMIT ?3 + 0
                   )
                   SELECT tenant, host, due_at,
                          (SELECT min(due_at) FROM waiting_configs
                           WHERE tenant = head.tenant AND host = head.host AND due_at > ?5),
                          (SELECT count(*) FROM (
                               SELECT 1 FROM waiting_configs
                               WHERE tenant = head.tenant AND host = head.host AND due_at <= ?5
                               LIMIT ?4 + 0
                          ))
                   FROM heads CROSS JOIN push_configs AS head ON head.rowid = heads.row";
        let (tenant, host) = sql::bound(after);
        let query = query(sql).bind(tenant).bind(host).bind(int(limit)).bind(int(most));
        sql::queues(&self.read(query.bind(now.millis()).bind(i64::MAX)).await?)
    }

    async fn claim_configs(
        &self,
        node: &NodeId,
        ticket: Ticket,
        wanted: &[(Destination, usize)],
        now: Timestamp,
    ) -> Result<Vec<ConfigRow>> {
        // A LIMIT cannot differ from one destination to the next, so each ranks the most that any
        // of them wants.
        let sql = concat!(
            "UPDATE push_configs SET node = ?1, ticket = ?2 WHERE rowid IN (
                 SELECT picked.rowid FROM json_each(?3) AS wanted
                 CROSS JOIN push_configs AS picked ON picked.rowid IN (
                     SELECT row FROM (
                         SELECT row, row_number() OVER (ORDER BY due_at) AS place FROM (
                             SELECT row, due_at FROM waiting_configs
                             WHERE tenant = wanted.value ->> 0 AND host = wanted.value ->> 1
                             AND due_at <= ?4 ORDER BY due_at LIMIT ?5 + 0
                         )
                     ) WHERE place <= wanted.value ->> 2
                 )
             ) RETURNING ",
            config_columns!()
        );
        let query = query(sql)
            .bind(&**node)
            .bind(int(ticket.0))
            .bind(list(wanted, |(to, count)| json!([to.tenant, to.host, count])))
            .bind(now.millis())
            .bind(wanted.iter().map(|(_, count)| int(*count)).max().unwrap_or(0));
        sql::configs(&query.fetch_all(&mut *self.writer().await?).await.db()?)
    }

    async fn release_configs(&self, node: &NodeId, releases: &[Release]) -> Result<()> {
        let sql = "WITH new AS MATERIALIZED (
                       SELECT held.rowid AS row, value ->> 3 AS cursor, value ->> 4 AS phase,
                              value ->> 5 AS failures, value ->> 6 AS failing_since,
                              value ->> 7 AS skipped, value ->> 8 AS last_error,
                              value ->> 10 AS skipped_after, value ->> 11 AS attempts,
                              CASE WHEN tasks.seq > value ->> 3 THEN value ->> 9 END AS due_at
                       FROM json_each(?2)
                       CROSS JOIN push_configs AS held
                           ON held.task_id = value ->> 0 AND held.id = value ->> 1
                       CROSS JOIN tasks ON tasks.id = held.task_id
                       WHERE held.node = ?1 AND held.ticket = value ->> 2
                   )
                   UPDATE push_configs SET
                       node = NULL, cursor = new.cursor, phase = new.phase,
                       failures = new.failures, failing_since = new.failing_since,
                       skipped = new.skipped, last_error = new.last_error, due_at = new.due_at,
                       skipped_after = new.skipped_after, attempts = new.attempts
                   FROM new WHERE push_configs.rowid = new.row";
        let releases = list(releases, |Release { task_id, id, ticket, progress, due_at }| {
            json!([
                task_id,
                id,
                ticket.0,
                progress.cursor,
                progress.phase.name(),
                progress.failures,
                progress.failing_since.map(Timestamp::millis),
                progress.skipped,
                progress.last_error,
                (!progress.phase.has_stopped()).then(|| due_at.millis()),
                progress.skipped_after,
                sql::write_attempts(&progress.attempts),
            ])
        });
        self.change(query(sql).bind(&**node).bind(releases)).await.map(drop)
    }

    /// The caller holds the file lock, so every other node is dead.
    async fn void_stray_claims(&self, node: &NodeId, in_use: &[Ticket]) -> Result<()> {
        // There are hardly ever any, and looking first leaves the writer to the tasks.
        macro_rules! strays {
            () => {
                " WHERE node IS NOT NULL
                  AND (node <> ? OR ticket NOT IN (SELECT value FROM json_each(?)))"
            };
        }
        let in_use = list(in_use, |ticket| ticket.0.into());
        let bound = |sql| query(sql).bind(&**node).bind(&in_use);
        let look = concat!("SELECT 1 FROM push_configs", strays!(), " LIMIT 1");
        if !self.read(bound(look)).await?.is_empty() {
            self.change(bound(concat!("UPDATE push_configs SET node = NULL", strays!()))).await?;
        }
        Ok(())
    }

    async fn config_woken(&self) {
        self.config_woken.notified().await;
    }

    fn key_file(&self) -> Option<PathBuf> {
        Some(self.path.with_added_extension("key"))
    }
}
