//! What each SQL database must provide to the shared store.

use std::path::PathBuf;

use taskhold_protocol::model::{NodeId, TaskId, Timestamp};
use tokio::sync::Notify;

use super::{Statement, rows::Columns};
use crate::store::{ClusterStore, DedupKey, Destination, Release, Result, Ticket, Write, Written};

/// What a statement is for. Each database uses this to choose a connection and a timeout, so that
/// one kind of work cannot starve another.
#[derive(Clone, Copy)]
pub(crate) enum Workload {
    /// A quick read.
    Read,
    /// A read that grows with a task's log, or with the number of tasks.
    LongRead,
    /// An operator's read across owners, which can be slow.
    AdminRead,
    /// A read that is needed to start or run tasks.
    SchedulerRead,
    /// An ordinary change.
    Write,
    /// A change that frees a node's tasks, and must not wait behind ordinary work.
    Recovery,
}

/// One SQL database. A method with no comment does the same as the method of that name in the store
/// traits.
pub(crate) trait Backend: Send + Sync + 'static {
    type Row: Columns + Send;

    const SQL: Statements;

    /// Runs a statement, and returns its rows.
    fn fetch(
        &self,
        workload: Workload,
        statement: Statement<'_>,
    ) -> impl Future<Output = Result<Vec<Self::Row>>> + Send;

    /// Runs a statement, and returns how many rows it changed.
    fn execute(
        &self,
        workload: Workload,
        statement: Statement<'_>,
    ) -> impl Future<Output = Result<u64>> + Send;

    /// `FROM` and `WHERE` clauses that join each row of `ranges` to the tasks that `pick` selects.
    fn join_each(ranges: &str, pick: &str) -> String;

    /// Like `join_each`, for a `pick` that is only a `WHERE` clause. The rows come in the order of
    /// the index, and only as many are read as the outer query needs.
    fn join_in_index_order(ranges: &str, pick: &str) -> String;

    /// The SQL that finds the tasks which have `words` and meet `conditions`, and the text of the
    /// index's query. That text is parameter 5, and the limit is 6.
    fn search(words: &[String], conditions: &str) -> (String, String);

    fn commit(&self, writes: &[Write]) -> impl Future<Output = Result<Vec<Written>>> + Send;

    /// For each key, the task that its dedup record names, if that is dated `oldest` or later.
    fn dedup_records(
        &self,
        keys: &[DedupKey],
        oldest: i64,
    ) -> impl Future<Output = Result<Vec<Option<TaskId>>>> + Send;

    fn erase(&self, ids: &[TaskId], only_closed: bool) -> impl Future<Output = Result<u64>> + Send;

    /// Returns rows of [`config_columns`](super::push_rows::config_columns).
    fn claim_configs(
        &self,
        node: &NodeId,
        ticket: Ticket,
        wanted: &[(Destination, usize)],
        now: Timestamp,
    ) -> impl Future<Output = Result<Vec<Self::Row>>> + Send;

    fn release_configs(
        &self,
        node: &NodeId,
        releases: &[Release],
    ) -> impl Future<Output = Result<()>> + Send;

    fn release_stray_claims(
        &self,
        node: &NodeId,
        in_use: &[Ticket],
    ) -> impl Future<Output = Result<()>> + Send;

    /// Is notified by each commit that makes a push config due.
    fn config_woken(&self) -> &Notify;

    /// Tells any other nodes that some task has become due.
    fn announce_due_tasks(&self) {}

    fn key_file(&self) -> Option<PathBuf> {
        None
    }

    fn cluster(&self) -> Option<&dyn ClusterStore> {
        None
    }

    fn ping(&self) -> impl Future<Output = Result<()>> + Send;

    fn close(&self) -> impl Future<Output = ()> + Send;
}

/// The SQL that differs between the databases, mostly in how it locks rows and steers the planner.
/// Each statement is named after the store method that runs it, and lists its parameters in order.
pub(crate) struct Statements {
    /// The expression for a task's id that the indexes use.
    pub(crate) indexed_id: &'static str,
    /// The condition that a value is in the list that is parameter 1.
    pub(crate) in_list: &'static str,
    /// Ids.
    pub(crate) words: &'static str,
    /// The pairs of an id and its words, as JSON.
    pub(crate) add_words: &'static str,
    /// The notes' numbers, as JSON.
    pub(crate) delete_notes: &'static str,
    /// Id, tenant, caller.
    pub(crate) find: &'static str,
    /// Ids.
    pub(crate) rows: &'static str,
    /// The parents' ids.
    pub(crate) children: &'static str,
    /// Ids, and whether to read only the outline.
    pub(crate) logs: &'static str,
    /// Id, event number, budget in bytes.
    pub(crate) tail: &'static str,
    /// First key, last key, oldest date to keep.
    pub(crate) sweep_dedup_records: &'static str,
    /// Now.
    pub(crate) backlog: &'static str,
    /// Tenant, now.
    pub(crate) count_due: &'static str,
    /// Node, tenant, agent, version, now, limit, and the most that may run or else -1.
    pub(crate) claim: &'static str,
    /// Tenant, agent, now.
    pub(crate) wake_held: &'static str,
    /// Node, now.
    pub(crate) recover: &'static str,
    /// Node, now.
    pub(crate) retire: &'static str,
    /// Task, config, host, dialect, sealed config, cursor, now, most configs.
    pub(crate) put_config: &'static str,
    /// Task, config.
    pub(crate) delete_config: &'static str,
    /// The tenant and the host to start after, limit, most configs to count, now, `i64::MAX`.
    pub(crate) queues: &'static str,
}
