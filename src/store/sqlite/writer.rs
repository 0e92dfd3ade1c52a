//! The one connection that writes, and the checkpoints that are made beside it.
//!
//! Left to SQLite, the commit that fills the write-ahead log copies it into the file, and every task
//! waits. In a large file those pages are scattered, so that wait grows with the store.

use std::{
    fs::File,
    sync::{Arc, Weak},
    time::Duration,
};

use sqlx::{SqliteConnection, query};
use tokio::{
    sync::{MappedMutexGuard, Mutex, watch},
    time::sleep,
};

use super::Connections;
use crate::store::{
    Result, StoreError,
    sql::{Columns, Driver},
};

/// How many pages the log may gather. A start after a crash reads them all.
const LOG_PAGES: i64 = 4096;
/// How many it may gather before a commit does the copying after all.
pub const BACKSTOP_PAGES: i64 = 4 * LOG_PAGES;
const LOOK_EVERY: Duration = Duration::from_millis(20);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Writer {
    connection: Connections,
    checkpointer: Connections,
    used: watch::Sender<()>,
    /// Closing a handle on the database drops all this process's locks on it. So this one is closed
    /// after the connections, and before `lock` lets anyone else in.
    file: Mutex<Option<tokio::fs::File>>,
    lock: File,
}

impl Writer {
    pub fn start(
        [connection, checkpointer]: [Connections; 2],
        file: File,
        lock: File,
    ) -> Arc<Self> {
        let (used, uses) = watch::channel(());
        let writer = Arc::new(Self {
            connection,
            checkpointer,
            used,
            file: Mutex::new(Some(file.into())),
            lock,
        });
        tokio::spawn(keep_checkpointing(Arc::downgrade(&writer), uses));
        writer
    }

    pub async fn lock(&self) -> Result<MappedMutexGuard<'_, SqliteConnection>> {
        let connection = self.connection.lock().await;
        self.used.send_replace(());
        connection
    }

    /// The last connection to close folds the log into the file, so the readers must be closed.
    pub async fn close(&self) {
        self.checkpointer.close().await;
        self.connection.close().await;
        self.file.lock().await.take();
        _ = self.lock.unlock();
    }

    async fn checkpoint_if_due(&self) -> Result<()> {
        let Ok(db) = &mut self.checkpointer.lock().await else { return Ok(()) };
        let log = query("PRAGMA wal_checkpoint(NOOP)").fetch_one(&mut **db).await.db()?;
        if log.int::<i64>(1)? < LOG_PAGES {
            return Ok(());
        }
        let copied = log.int::<i64>(2)?;
        // Each round has less to do than the one before. SQLite syncs the file only in a round that
        // catches up with the writer, which would leave all the waiting to the last.
        for _ in 0..2 {
            // A long read, such as a backup, keeps the rest of the log from being copied.
            if copy(db).await? <= copied {
                return Ok(());
            }
            if let Some(file) = &*self.file.lock().await {
                file.sync_data().await.map_err(StoreError::unavailable)?;
            }
        }
        // The log starts over only if no commit comes in between.
        copy(&mut *self.connection.lock().await?).await.map(drop)
    }
}

async fn keep_checkpointing(writer: Weak<Writer>, mut uses: watch::Receiver<()>) {
    while uses.changed().await.is_ok() {
        sleep(LOOK_EVERY).await;
        let Some(writer) = writer.upgrade() else { return };
        if let Err(error) = writer.checkpoint_if_due().await {
            tracing::warn!(%error, "a checkpoint failed");
            drop(writer);
            sleep(AFTER_FAILURE).await;
        }
    }
}

/// Returns how many of the log's pages have been copied by now.
async fn copy(db: &mut SqliteConnection) -> Result<i64> {
    query("PRAGMA wal_checkpoint(PASSIVE)").fetch_one(db).await.db()?.int(2)
}
