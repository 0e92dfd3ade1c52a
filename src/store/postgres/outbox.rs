//! Push configs in Postgres.
//!
//! A task's row lock orders a commit against whatever else decides if a config is idle. The trigger
//! that wakes configs runs under that lock, with a fresh snapshot, and only for a task that has
//! some. Whoever waits for locks takes the task's before the config's; the worker waits for none.

use async_trait::async_trait;
use sqlx::query;

use super::{PostgresStore, Query};
use crate::{
    model::{ConfigId, NodeId, Timestamp},
    store::{
        ConfigRow, Destination, Outbox, PendingConfigs, Queue, Registration, Release, Result,
        TaskRow, Ticket, Write,
        outbox::sql::{self, config_columns},
        sql::int,
    },
};

/// Adds the configs that ride on `writes` to the parameters of `commit.sql`.
pub fn bind_riders<'q>(commit: Query<'q>, writes: &'q [Write]) -> Query<'q> {
    let riders: Vec<_> = (writes.iter())
        .filter_map(|write| Some((&write.row, write.riders.config.as_deref()?)))
        .collect();
    commit
        .bind(column(&riders, |(task, _)| &*task.id))
        .bind(column(&riders, |(_, config)| &*config.id))
        .bind(column(&riders, |(task, _)| &*task.owner.tenant))
        .bind(column(&riders, |(_, config)| &*config.host))
        .bind(column(&riders, |(_, config)| config.dialect as i64))
        .bind(column(&riders, |(_, config)| &*config.sealed))
        .bind(column(&riders, |(_, config)| int(config.cursor)))
        .bind(column(&riders, |(task, _)| task.updated_at.millis()))
}

fn column<'a, Row, T>(rows: &'a [Row], read: impl Fn(&'a Row) -> T) -> Vec<T> {
    rows.iter().map(read).collect()
}

#[async_trait]
impl Outbox for PostgresStore {
    async fn put_config(
        &self,
        task: &TaskRow,
        config: &Registration,
        most: usize,
        now: Timestamp,
    ) -> Result<bool> {
        // After waiting for the lock, Postgres checks the count again, so rivals cannot both pass.
        let sql = "WITH task AS (
                       SELECT id, tenant FROM tasks WHERE id = $1 AND (push_configs < $8
                           OR EXISTS (SELECT FROM push_configs WHERE task_id = $1 AND id = $2))
                       FOR NO KEY UPDATE
                   )
                   INSERT INTO push_configs AS old
                       (task_id, id, tenant, host, dialect, sealed, cursor, due_at)
                   SELECT id, $2, tenant, $3, $4, $5, $6, $7 FROM task
                   ON CONFLICT (task_id, id) DO UPDATE SET
                       host = excluded.host, dialect = excluded.dialect, sealed = excluded.sealed,
                       cursor = least(old.cursor, excluded.cursor), due_at = excluded.due_at,
                       node = NULL, phase = 'following', failures = 0, failing_since = NULL,
                       last_error = NULL
                   RETURNING 1";
        let query = query(sql)
            .bind(&*task.id)
            .bind(&*config.id)
            .bind(&config.host)
            .bind(config.dialect as i64)
            .bind(&config.sealed)
            .bind(int(config.cursor))
            .bind(now.millis())
            .bind(int(most));
        Ok(!self.writers.fetch(query).await?.is_empty())
    }

    async fn configs(&self, task: &TaskRow) -> Result<Vec<ConfigRow>> {
        let sql = concat!(
            "SELECT ",
            config_columns!(),
            " FROM push_configs WHERE task_id = $1 ORDER BY id"
        );
        sql::configs(&self.readers.fetch(query(sql).bind(&*task.id)).await?)
    }

    async fn delete_config(&self, task: &TaskRow, id: &ConfigId) -> Result<()> {
        let sql = "DELETE FROM push_configs
                   WHERE task_id = (SELECT id FROM tasks WHERE id = $1 FOR NO KEY UPDATE) AND id = $2";
        self.writers.fetch(query(sql).bind(&*task.id).bind(&**id)).await.map(drop)
    }

    async fn revive_config(
        &self,
        task: &TaskRow,
        id: &ConfigId,
        from_start: bool,
        now: Timestamp,
    ) -> Result<bool> {
        let sql = "UPDATE push_configs SET
                       cursor = CASE WHEN $3 THEN 0 ELSE coalesce(skipped_after, cursor) END,
                       skipped = CASE WHEN $3 THEN 0
                           ELSE greatest(0, skipped - coalesce(cursor - skipped_after, 0)) END,
                       skipped_after = NULL, due_at = $4, node = NULL,
                       phase = 'following', failures = 0, failing_since = NULL, last_error = NULL
                   WHERE task_id = $1 AND id = $2 RETURNING 1";
        let query = query(sql).bind(&*task.id).bind(&**id).bind(from_start).bind(now.millis());
        Ok(!self.writers.fetch(query).await?.is_empty())
    }

    async fn count_pending(&self) -> Result<PendingConfigs> {
        sql::pending(&self.readers.fetch(query(sql::COUNT_PENDING)).await?)
    }

    async fn any_config(&self) -> Result<Option<ConfigRow>> {
        let sql =
            concat!("SELECT ", config_columns!(), " FROM push_configs ORDER BY task_id LIMIT 1");
        Ok(sql::configs(&self.readers.fetch(query(sql)).await?)?.pop())
    }

    async fn queues(
        &self,
        after: Option<&Destination>,
        limit: usize,
        most: usize,
        now: Timestamp,
    ) -> Result<Vec<Queue>> {
        // Hops from the head of one queue to the next, however many configs lie between.
        let sql = "WITH RECURSIVE heads AS (
                       (SELECT tenant, host, due_at FROM waiting_configs
                        WHERE (tenant, host, due_at) > ($1, $2, $6)
                        ORDER BY tenant, host, due_at LIMIT 1)
                       UNION ALL
                       SELECT next.* FROM heads CROSS JOIN LATERAL (
                           SELECT tenant, host, due_at FROM waiting_configs
                           WHERE (tenant, host, due_at) > (heads.tenant, heads.host, $6)
                           ORDER BY tenant, host, due_at LIMIT 1
                       ) AS next
                   )
                   SELECT tenant, host, due_at,
                          (SELECT due_at FROM waiting_configs
                           WHERE tenant = heads.tenant AND host = heads.host AND due_at > $5
                           ORDER BY due_at LIMIT 1),
                          (SELECT count(*) FROM (
                               SELECT FROM waiting_configs
                               WHERE tenant = heads.tenant AND host = heads.host AND due_at <= $5
                               ORDER BY due_at LIMIT $4
                          ) AS due)
                   FROM heads LIMIT $3";
        let (tenant, host) = sql::bound(after);
        let query = query(sql).bind(tenant).bind(host).bind(int(limit)).bind(int(most));
        sql::queues(&self.readers.fetch(query.bind(now.millis()).bind(i64::MAX)).await?)
    }

    async fn claim_configs(
        &self,
        node: &NodeId,
        ticket: Ticket,
        wanted: &[(Destination, usize)],
        now: Timestamp,
    ) -> Result<Vec<ConfigRow>> {
        let sql = concat!(
            "UPDATE push_configs SET node = $1, ticket = $2 WHERE ctid = ANY(ARRAY(
                 SELECT picked.ctid
                 FROM unnest($3::text[], $4::text[], $5::bigint[]) AS wanted (tenant, host, count)
                 CROSS JOIN LATERAL (
                     SELECT ctid FROM push_configs
                     WHERE tenant = wanted.tenant AND host = wanted.host
                     AND due_at <= $6 AND node IS NULL
                     ORDER BY due_at LIMIT wanted.count FOR NO KEY UPDATE SKIP LOCKED
                 ) AS picked
             )) RETURNING ",
            config_columns!()
        );
        let query = query(sql)
            .bind(&**node)
            .bind(int(ticket.0))
            .bind(column(wanted, |(destination, _)| &*destination.tenant))
            .bind(column(wanted, |(destination, _)| &*destination.host))
            .bind(column(wanted, |(_, count)| int(*count)))
            .bind(now.millis());
        sql::configs(&self.writers.fetch(query).await?)
    }

    async fn release_configs(&self, node: &NodeId, releases: &[Release]) -> Result<()> {
        // A config goes idle only while its task is locked with no event past the cursor. A task
        // that cannot be locked is being written to, so its config stays due. A config that cannot
        // be locked is being replaced or deleted. IS TRUE keeps the planner on the primary key.
        let sql = "WITH new AS MATERIALIZED (
                       SELECT given.*, held.ctid AS place, EXISTS (
                           SELECT FROM tasks WHERE id = given.task_id AND seq <= given.cursor
                           FOR SHARE SKIP LOCKED
                       ) AS caught_up
                       FROM unnest(
                           $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::text[],
                           $7::bigint[], $8::bigint[], $9::bigint[], $10::text[], $11::bigint[],
                           $12::bigint[], $13::text[]
                       ) AS given (
                           task_id, id, ticket, cursor, phase,
                           failures, failing_since, skipped, last_error, due_at,
                           skipped_after, attempts
                       )
                       CROSS JOIN LATERAL (
                           SELECT ctid FROM push_configs
                           WHERE task_id = given.task_id AND id = given.id
                           AND (node = $1 AND ticket = given.ticket) IS TRUE
                           FOR NO KEY UPDATE SKIP LOCKED
                       ) AS held
                   )
                   UPDATE push_configs SET
                       node = NULL, cursor = new.cursor, phase = new.phase,
                       failures = new.failures, failing_since = new.failing_since,
                       skipped = new.skipped, last_error = new.last_error,
                       skipped_after = new.skipped_after, attempts = new.attempts,
                       due_at = CASE WHEN NOT new.caught_up THEN new.due_at END
                   FROM new WHERE push_configs.ctid = new.place";
        let query = query(sql)
            .bind(&**node)
            .bind(column(releases, |release| &*release.task_id))
            .bind(column(releases, |release| &*release.id))
            .bind(column(releases, |release| int(release.ticket.0)))
            .bind(column(releases, |release| int(release.progress.cursor)))
            .bind(column(releases, |release| release.progress.phase.name()))
            .bind(column(releases, |release| int(release.progress.failures)))
            .bind(column(releases, |release| release.progress.failing_since.map(Timestamp::millis)))
            .bind(column(releases, |release| int(release.progress.skipped)))
            .bind(column(releases, |release| release.progress.last_error.as_deref()))
            .bind(column(releases, |Release { progress, due_at, .. }| {
                (!progress.phase.has_stopped()).then(|| due_at.millis())
            }))
            .bind(column(releases, |release| release.progress.skipped_after.map(int)))
            .bind(column(releases, |release| sql::write_attempts(&release.progress.attempts)));
        self.writers.fetch(query).await.map(drop)
    }

    async fn void_stray_claims(&self, node: &NodeId, in_use: &[Ticket]) -> Result<()> {
        let sql = "UPDATE push_configs SET node = NULL WHERE ctid = ANY(ARRAY(
                       SELECT ctid FROM push_configs WHERE node IS NOT NULL
                       AND CASE WHEN node = $1 THEN ticket <> ALL($2)
                                ELSE node NOT IN (SELECT id FROM nodes) END
                       ORDER BY node FOR NO KEY UPDATE SKIP LOCKED
                   ))";
        let query = query(sql).bind(&**node).bind(column(in_use, |ticket| int(ticket.0)));
        self.writers.fetch(query).await.map(drop)
    }

    async fn config_woken(&self) {
        self.config_woken.notified().await;
    }
}
