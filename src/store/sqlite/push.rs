//! The statements on push configs that take a whole batch.
//!
//! Triggers in the migration count a task's configs and wake them, so a task that has no config
//! needs no extra statement.

use serde_json::{Value, json};
use taskhold_protocol::model::{NodeId, Timestamp};

use super::{Sqlite, query::Row};
use crate::store::{
    Destination, Release, Result, Ticket,
    sql::{
        Backend, Statement, Workload,
        push_rows::{config_columns, write_attempts},
        rows::int,
    },
};

/// Any number of values as one parameter, for `json_each`.
fn list<T>(items: &[T], value: impl Fn(&T) -> Value) -> String {
    items.iter().map(value).collect::<Value>().to_string()
}

impl Sqlite {
    pub(super) async fn claim_due_configs(
        &self,
        node: &NodeId,
        ticket: Ticket,
        wanted: &[(Destination, usize)],
        now: Timestamp,
    ) -> Result<Vec<Row>> {
        // A LIMIT cannot differ from one destination to the next. So each destination reads as many
        // configs as the largest request, numbers them, and keeps as many as it wants.
        let sql = concat!(
            "UPDATE push_configs SET node = ?1, ticket = ?2 WHERE rowid IN (
                 SELECT picked.rowid FROM json_each(?3) AS wanted
                 CROSS JOIN push_configs AS picked ON picked.rowid IN (
                     SELECT row FROM (
                         SELECT row, row_number() OVER (ORDER BY due_at) AS place FROM (
                             SELECT row, due_at FROM waiting_configs
                             WHERE tenant = wanted.value ->> 0 AND host = wanted.value ->> 1
                             AND due_at <= ?4 ORDER BY due_at LIMIT ?5
                         )
                     ) WHERE place <= wanted.value ->> 2
                 )
             ) RETURNING ",
            config_columns!()
        );
        let most = wanted.iter().map(|(_, count)| int(*count)).max().unwrap_or(0);
        let wanted = list(wanted, |(to, count)| json!([to.tenant, to.host, count]));
        let statement = Statement::new(sql).text(node).int(ticket.0).text(&wanted).time(now);
        self.fetch(Workload::Write, statement.int(most)).await
    }

    pub(super) async fn save_released_configs(
        &self,
        node: &NodeId,
        releases: &[Release],
    ) -> Result<()> {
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
                write_attempts(&progress.attempts),
            ])
        });
        self.execute(Workload::Write, Statement::new(sql).text(node).text(&releases))
            .await
            .map(drop)
    }

    /// The caller holds the file lock, so every other node is dead.
    pub(super) async fn end_stray_claims(&self, node: &NodeId, in_use: &[Ticket]) -> Result<()> {
        // Stray claims are rare, so a reader looks for one first. That keeps the writing connection
        // free for tasks.
        macro_rules! strays {
            () => {
                " WHERE node IS NOT NULL
                  AND (node <> ? OR ticket NOT IN (SELECT value FROM json_each(?)))"
            };
        }
        let in_use = list(in_use, |ticket| ticket.0.into());
        let bound = |sql| Statement::new(sql).text(node).text(&in_use);
        let look = concat!("SELECT 1 FROM push_configs", strays!(), " LIMIT 1");
        if !self.fetch(Workload::Read, bound(look)).await?.is_empty() {
            let end = concat!("UPDATE push_configs SET node = NULL", strays!());
            self.execute(Workload::Write, bound(end)).await?;
        }
        Ok(())
    }
}
