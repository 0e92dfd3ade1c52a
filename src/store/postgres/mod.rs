//! The Postgres store, which any number of nodes can share.
//!
//! Every change is a single statement. So a node that is paused or cut off holds no lock and no
//! open transaction, and cannot hold up the others.

mod address;
mod cluster;
mod commit;
mod hints;
mod open;
mod pool;
mod pooler;
mod push;
mod statements;

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    fmt,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use sqlx::{
    AssertSqlSafe, Row, SqlSafeStr,
    postgres::{PgArguments, PgRow},
    query,
};
use taskhold_core::background::Loops;
use taskhold_protocol::model::{NodeId, TaskId, Timestamp};
use tokio::sync::Notify;

use self::{
    address::Address,
    hints::Hints,
    pool::{LONG_TIMEOUT, Pool, TIMEOUT},
};
use super::{
    ClusterStore, DedupKey, Destination, NotReady, Release, Result, Ticket, Write, Written,
    check_loops,
    sql::{
        Backend, Parameter, SqlStore, Statement, Statements, Workload,
        rows::{self, Columns, Driver},
    },
};

type Query<'q> = sqlx::query::Query<'q, sqlx::Postgres, PgArguments>;

/// A [`Store`](super::Store) in a Postgres database. It opens up to 16 connections.
pub type PostgresStore = SqlStore<Postgres>;

/// The connections of one node to Postgres.
pub struct Postgres {
    readers: Pool,
    /// For writes, and for the scheduler's reads, which must not wait behind the reads of many
    /// clients.
    writers: Pool,
    /// For the heartbeat, recovery and hints, which must not wait behind ordinary work.
    control: Pool,
    address: Arc<Address>,
    hints: Arc<Hints>,
    loops: Loops,
    count_shard: i64,
    /// Set when a heartbeat finds this node's row missing, and cleared once a heartbeat has
    /// reported that. So the lapse is still reported if inserting the row fails at first.
    lease_lapsed: AtomicBool,
    config_woken: Notify,
}

impl Postgres {
    /// A connection that belongs to no pool.
    #[cfg(all(feature = "cli", feature = "sqlite"))]
    pub(super) async fn connection(&self) -> Result<sqlx::PgConnection> {
        Ok(self.writers.0.acquire().await.db()?.detach())
    }

    /// The pool that serves a kind of statement, and the statement's timeout.
    fn pool_for(&self, workload: Workload) -> (&Pool, Duration) {
        match workload {
            Workload::Read => (&self.readers, TIMEOUT),
            Workload::LongRead | Workload::AdminRead => (&self.readers, LONG_TIMEOUT),
            Workload::SchedulerRead | Workload::Write => (&self.writers, TIMEOUT),
            Workload::Recovery => (&self.control, TIMEOUT),
        }
    }
}

/// A list goes in as an array.
fn to_query(Statement { sql, parameters }: Statement<'_>) -> Query<'static> {
    let sql = match sql {
        Cow::Borrowed(sql) => sql.into_sql_str(),
        Cow::Owned(sql) => AssertSqlSafe(sql).into_sql_str(),
    };
    parameters.into_iter().fold(query(sql), |query, parameter| match parameter {
        Parameter::Text(text) => query.bind(text),
        Parameter::MaybeText(text) => query.bind(text),
        Parameter::Int(number) => query.bind(number),
        Parameter::Bool(flag) => query.bind(flag),
        Parameter::Bytes(bytes) => query.bind(bytes),
        Parameter::Ids(ids) => query.bind(Vec::from_iter(ids.iter().map(TaskId::as_str))),
        Parameter::Texts(texts) => query.bind(texts),
    })
}

impl Columns for PgRow {
    fn maybe_text(&self, index: usize) -> Result<Option<&str>> {
        self.try_get(index).db()
    }

    fn maybe_int(&self, index: usize) -> Result<Option<i64>> {
        self.try_get(index).db()
    }

    fn bytes(&self, index: usize) -> Result<&[u8]> {
        self.try_get(index).db()
    }
}

impl Backend for Postgres {
    type Row = PgRow;

    const SQL: Statements = statements::STATEMENTS;

    async fn fetch(&self, workload: Workload, statement: Statement<'_>) -> Result<Vec<PgRow>> {
        let (pool, timeout) = self.pool_for(workload);
        pool.fetch_within(timeout, to_query(statement)).await
    }

    async fn execute(&self, workload: Workload, statement: Statement<'_>) -> Result<u64> {
        let (pool, timeout) = self.pool_for(workload);
        pool.execute_within(timeout, to_query(statement)).await
    }

    fn join_each(ranges: &str, pick: &str) -> String {
        format!("FROM {ranges} CROSS JOIN LATERAL (SELECT * FROM tasks {pick}) AS picked")
    }

    fn join_in_index_order(ranges: &str, pick: &str) -> String {
        Self::join_each(ranges, &format!("{pick} ORDER BY status_at OFFSET 0"))
    }

    fn search(words: &[String], conditions: &str) -> (String, String) {
        let quoted = Vec::from_iter(words.iter().map(|word| format!("'{word}'")));
        (statements::search(conditions), quoted.join(" & "))
    }

    async fn commit(&self, writes: &[Write]) -> Result<Vec<Written>> {
        let is_large = writes.iter().map(Write::bytes).sum::<usize>() > 1 << 20;
        let statement = commit::statement(writes, self.count_shard);
        let rows = self
            .writers
            .fetch_within(if is_large { LONG_TIMEOUT } else { TIMEOUT }, statement)
            .await?;
        let committed: HashSet<&str> = rows.iter().map(|row| row.text(0)).collect::<Result<_>>()?;
        if rows.first().map(|row| row.int(1)).transpose()? > Some(0) {
            self.config_woken.notify_one();
        }

        let result = |write @ Write { row, .. }: &Write| {
            if !committed.contains(&*row.id) {
                return Written::Stale;
            }
            if !write.creates() {
                self.hints.changed(&row.id);
            }
            if row.assignment.due_at().is_some_and(|at| at <= row.updated_at) {
                self.hints.due();
            }
            Written::Committed
        };
        Ok(writes.iter().map(result).collect())
    }

    async fn dedup_records(&self, keys: &[DedupKey], oldest: i64) -> Result<Vec<Option<TaskId>>> {
        let sql = "SELECT digest, task_id FROM receipts WHERE digest = ANY($1) AND at >= $2";
        let keys: Vec<_> = keys.iter().map(|key| key.0).collect();
        let rows = self.readers.fetch(query(sql).bind(&keys).bind(oldest)).await?;
        let found: HashMap<&[u8], TaskId> =
            rows.iter().map(|row| Ok((row.bytes(0)?, row.text(1)?))).collect::<Result<_>>()?;
        Ok(keys.iter().map(|key| found.get(&key[..]).cloned()).collect())
    }

    async fn erase(&self, ids: &[TaskId], only_closed: bool) -> Result<u64> {
        let statement = Statement::new("SELECT erase_tasks($1, $2)")
            .bind(Parameter::Ids(ids))
            .bind(Parameter::Bool(only_closed));
        rows::count(&self.writers.fetch_within(LONG_TIMEOUT, to_query(statement)).await?)
    }

    async fn claim_configs(
        &self,
        node: &NodeId,
        ticket: Ticket,
        wanted: &[(Destination, usize)],
        now: Timestamp,
    ) -> Result<Vec<PgRow>> {
        self.claim_due_configs(node, ticket, wanted, now).await
    }

    async fn release_configs(&self, node: &NodeId, releases: &[Release]) -> Result<()> {
        self.save_released_configs(node, releases).await
    }

    async fn release_stray_claims(&self, node: &NodeId, in_use: &[Ticket]) -> Result<()> {
        self.end_stray_claims(node, in_use).await
    }

    fn config_woken(&self) -> &Notify {
        &self.config_woken
    }

    fn announce_due_tasks(&self) {
        self.hints.due();
    }

    fn cluster(&self) -> Option<&dyn ClusterStore> {
        Some(self)
    }

    async fn ping(&self) -> Result<()> {
        // Writes a record and rolls it back. The id is new each time, so that the pings of
        // different nodes do not conflict.
        let test_write = "DO $$ BEGIN
                         SET LOCAL synchronous_commit = off;
                         BEGIN
                             INSERT INTO log (task_id, seq, position, outline, body)
                             VALUES ('trial ' || txid_current(), 0, 0, false, '');
                             RAISE SQLSTATE 'UNDO0';
                         EXCEPTION WHEN SQLSTATE 'UNDO0' THEN END;
                     END $$";
        let timeout = Duration::from_secs(2);
        self.readers.fetch_within(timeout, query("SELECT 1")).await?;
        let written = self.writers.fetch_within(timeout, query(test_write)).await;
        written.map_err(|error| NotReady::NoWrites.because(error))?;
        check_loops(&self.loops)
    }

    async fn close(&self) {
        self.hints.send(&self.control).await;
        tokio::join!(self.readers.0.close(), self.writers.0.close(), self.control.0.close());
    }
}

/// Leaves out the address, which holds the password.
impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").finish_non_exhaustive()
    }
}
