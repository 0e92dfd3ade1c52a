//! The SQLite store: one file, one node, one connection that writes and a few that read.

mod backup;
mod commit;
mod connections;
mod erase;
mod files;
mod open;
mod push;
mod query;
mod receipts;
mod statements;
mod write_check;
mod writer;

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use taskhold_protocol::model::{NodeId, TaskId, Timestamp};
use tokio::sync::Notify;

use self::{
    connections::Connections,
    query::{Query, Row},
    receipts::NewReceipts,
    writer::Writer,
};
use super::{
    DedupKey, Destination, Release, Result, Ticket, Write, Written,
    sql::{
        Backend, SqlStore, Statement, Statements, Workload,
        rows::{Driver, task_columns},
    },
};

/// A [`Store`](super::Store) in one SQLite file, with a write-ahead log that is synced at every
/// commit. A lock beside the file keeps a second server out.
pub type SqliteStore = SqlStore<Sqlite>;

/// The connections to one SQLite file.
#[derive(Debug)]
pub struct Sqlite {
    writer: Arc<Writer>,
    new_receipts: Arc<Mutex<NewReceipts>>,
    /// A send may look up a dedup record, which must not wait behind a long read.
    dedup_reader: Connections,
    readers: Connections,
    /// Operators' reads can be slow, and must not take the connections of clients.
    admin_readers: Connections,
    path: PathBuf,
    config_woken: Notify,
}

impl Backend for Sqlite {
    type Row = Row;

    const SQL: Statements = statements::STATEMENTS;

    async fn fetch(&self, workload: Workload, statement: Statement<'_>) -> Result<Vec<Row>> {
        let query = Query::from(statement);
        match workload {
            Workload::Read | Workload::LongRead | Workload::SchedulerRead => {
                self.readers.read(query).await
            }
            Workload::AdminRead => self.admin_readers.read(query).await,
            Workload::Write | Workload::Recovery => {
                self.writer.lock().await?.run(|db| query.fetch(db)).await
            }
        }
    }

    async fn execute(&self, _: Workload, statement: Statement<'_>) -> Result<u64> {
        let query = Query::from(statement);
        self.writer.lock().await?.run(|db| query.execute(db)).await
    }

    fn join_each(ranges: &str, pick: &str) -> String {
        format!(
            "FROM {ranges} CROSS JOIN tasks AS picked
             WHERE picked.rowid IN (SELECT rowid FROM tasks {pick})"
        )
    }

    fn join_in_index_order(ranges: &str, pick: &str) -> String {
        format!("FROM {ranges} CROSS JOIN tasks INDEXED BY tasks_by_state {pick}")
    }

    fn search(words: &[String], conditions: &str) -> (String, String) {
        let sql = format!(
            "SELECT {} FROM words_index
             CROSS JOIN words ON number = words_index.rowid CROSS JOIN tasks ON id = words.task_id
             WHERE words_index MATCH $5 AND {conditions} ORDER BY words_index.rowid DESC LIMIT $6",
            task_columns!()
        );
        (sql, Vec::from_iter(words.iter().map(|word| format!("\"{word}\""))).join(" "))
    }

    async fn commit(&self, writes: &[Write]) -> Result<Vec<Written>> {
        let (writes, receipts) = (writes.to_vec(), self.new_receipts.clone());
        let db = self.writer.lock().await?;
        let (written, wakes_configs) =
            db.run(move |db| commit::transact(db, &writes, &receipts).db()).await?;
        if wakes_configs {
            self.config_woken.notify_one();
        }
        // The file may have been deleted while the commit was being made.
        self.writer.files.check().map(|()| written)
    }

    async fn dedup_records(&self, keys: &[DedupKey], oldest: i64) -> Result<Vec<Option<TaskId>>> {
        let (keys, new_receipts) = (keys.to_vec(), self.new_receipts.clone());
        let db = self.dedup_reader.reader().await?;
        db.run(move |db| {
            let new = Vec::from_iter(keys.iter().map(|key| new_receipts.lock().find(key, oldest)));
            let db = db.transaction().db()?;
            let find = |(key, new): (_, Option<_>)| match new {
                None => receipts::find_in_index(&db, key, oldest).db(),
                found => Ok(found),
            };
            keys.iter().zip(new).map(find).collect()
        })
        .await
    }

    async fn erase(&self, ids: &[TaskId], only_closed: bool) -> Result<u64> {
        let (ids, receipts) = (serde_json::json!(ids).to_string(), self.new_receipts.clone());
        let db = self.writer.lock().await?;
        db.run(move |db| erase::transact(db, &ids, only_closed, &receipts).db()).await
    }

    async fn claim_configs(
        &self,
        node: &NodeId,
        ticket: Ticket,
        wanted: &[(Destination, usize)],
        now: Timestamp,
    ) -> Result<Vec<Row>> {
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

    fn key_file(&self) -> Option<PathBuf> {
        Some(self.path.with_added_extension("key"))
    }

    async fn ping(&self) -> Result<()> {
        self.fetch(Workload::Read, Statement::new("SELECT 1 FROM tasks LIMIT 1")).await?;
        self.writer.ping().await
    }

    async fn close(&self) {
        self.readers.close().await;
        self.admin_readers.close().await;
        self.dedup_reader.close().await;
        self.writer.close().await;
    }
}
