//! A small pool of SQLite connections, which are used on blocking threads.
//!
//! It always takes the first connection that is free, which keeps that one's page cache warm.

use std::{path::Path, sync::Arc, time::Duration};

use futures_util::future::select_all;
use rusqlite::{Connection, OpenFlags, config::DbConfig};
use tokio::{
    sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard},
    task::spawn_blocking,
    time::timeout,
};

use super::query::{Query, Row};
use crate::store::{Result, StoreError};

/// How long a read waits for a connection.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// Exclusive use of a connection, until this is dropped.
pub(super) struct ConnectionGuard(OwnedMappedMutexGuard<Option<Connection>, Connection>);

impl ConnectionGuard {
    /// Runs `work`. If the caller gives up, the connection stays taken until the work has ended.
    pub(super) async fn run<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let work = move || {
            let result = work(&mut self.0);
            drop(self);
            result
        };
        spawn_blocking(work).await.map_err(StoreError::unavailable)?
    }
}

#[derive(Debug)]
pub(super) struct Connections(Box<[Arc<Mutex<Option<Connection>>>]>);

impl Connections {
    /// Opens `count` connections, and runs the pragmas in `settings` on each. This blocks.
    pub(super) fn open(path: &Path, settings: &str, count: usize) -> rusqlite::Result<Self> {
        let connect = |_| {
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let db = Connection::open_with_flags(path, flags)?;
            db.set_prepared_statement_cache_capacity(128);
            // Otherwise the planner looks at the parameters, and compiles again when they change.
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
            db.execute_batch("PRAGMA busy_timeout = 2000; PRAGMA temp_store = MEMORY")?;
            db.execute_batch(settings)?;
            // SQLite opens the write-ahead log at a connection's first read, and creates it if it is
            // missing. A connection that first read while the log was gone would keep the wrong file.
            db.execute_batch("PRAGMA schema_version")?;
            Ok(Arc::new(Mutex::new(Some(db))))
        };
        (0..count).map(connect).collect::<rusqlite::Result<_>>().map(Self)
    }

    pub(super) async fn lock(&self) -> Result<ConnectionGuard> {
        let slots = || self.0.iter().cloned();
        let free = match slots().find_map(|slot| slot.try_lock_owned().ok()) {
            Some(free) => free,
            None => select_all(slots().map(|slot| Box::pin(slot.lock_owned()))).await.0,
        };
        let open = OwnedMutexGuard::try_map(free, Option::as_mut);
        open.map(ConnectionGuard).map_err(|_| StoreError::unavailable("the store is closed"))
    }

    /// Like [`lock`](Self::lock), but it does not wait for long.
    pub(super) async fn reader(&self) -> Result<ConnectionGuard> {
        timeout(LOCK_TIMEOUT, self.lock()).await.map_err(StoreError::unavailable)?
    }

    pub(super) async fn read(&self, query: Query) -> Result<Vec<Row>> {
        self.reader().await?.run(|db| query.fetch(db)).await
    }

    pub(super) async fn close(&self) {
        for slot in &self.0 {
            let connection = slot.lock().await.take();
            _ = spawn_blocking(|| drop(connection)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::sql::Statement;

    #[tokio::test]
    async fn no_read_waits_behind_one_that_was_given_up() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("db");
        let other_writer = Connection::open(&path).unwrap();
        let connections = Connections::open(&path, "PRAGMA busy_timeout = 3600000", 2).unwrap();
        other_writer.execute_batch("BEGIN IMMEDIATE").unwrap();

        let read = |sql| connections.read(Statement::new(sql).into());
        timeout(Duration::from_millis(50), read("BEGIN IMMEDIATE")).await.err().unwrap();
        timeout(LOCK_TIMEOUT, read("SELECT 1")).await.unwrap().unwrap();
    }
}
