//! The one connection that writes, and the checkpoints that run in the background.
//!
//! By default, the commit that fills the write-ahead log (WAL) also copies it into the database
//! file, while every task waits. In a large file those pages are scattered, so that wait would grow
//! with the store.

use std::{
    error::Error,
    fs::File,
    path::Path,
    sync::{Arc, Weak},
    time::Duration,
};

use taskhold_core::background::Loops;
use tokio::{
    sync::{Mutex, watch},
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};

use super::{
    connections::{ConnectionGuard, Connections},
    files::Files,
    write_check,
};
use crate::store::{NotReady, Result, StoreError, check_loops, sql::rows::Driver};

/// The size of the WAL, in pages, at which a background checkpoint starts. A start after a crash
/// has to read the whole WAL.
const CHECKPOINT_PAGES: i64 = 4096;
/// The size of the WAL at which SQLite checkpoints inside a commit, in case the background
/// checkpoints fall behind.
pub(super) const AUTO_CHECKPOINT_PAGES: i64 = 4 * CHECKPOINT_PAGES;
/// The size of the WAL at which writes pause so that readers can finish. The WAL cannot restart
/// while a reader uses it, so slow reads that overlap would let it grow without end.
const PAUSE_WRITES_PAGES: i64 = 16 * CHECKPOINT_PAGES;
const WAIT_FOR_READERS: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(20);
const AFTER_FAILURE: Duration = Duration::from_secs(10);
/// How long a ping waits for its turn to write.
const PING_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Writer {
    connection: Connections,
    checkpointer: Connections,
    /// For the test writes of a ping.
    tester: Connections,
    pub files: Files,
    loops: Loops,
    used: watch::Sender<()>,
    /// A handle for syncing the database file. Closing any handle on that file drops all of this
    /// process's locks on it. So this one is closed after the connections, and before `lock` is
    /// released.
    file: Mutex<Option<tokio::fs::File>>,
    lock: Arc<File>,
}

impl Writer {
    /// Opens the connections with the pragmas in `settings`. This blocks. `lock` is held until the
    /// database is closed.
    pub(super) fn open(
        path: &Path,
        settings: &str,
        lock: File,
    ) -> Result<Arc<Self>, Box<dyn Error + Send + Sync>> {
        let file = File::options().write(true).open(path)?;
        let (used, uses) = watch::channel(());
        let connect = |more| Connections::open(path, &format!("{settings}; {more}"), 1);
        let connection = connect("")?;
        let checkpointer = connect("PRAGMA busy_timeout = 0")?;
        let tester = connect(write_check::SETTINGS)?;
        let files = Files::record(path)?;
        let (file, lock) = (Mutex::new(Some(file.into())), Arc::new(lock));
        Ok(Arc::new_cyclic(|writer| {
            let mut loops = Loops::default();
            loops.spawn("checkpoint", writer, move |writer| {
                keep_checkpointing(writer, uses.clone())
            });
            Self { connection, checkpointer, tester, files, loops, used, file, lock }
        }))
    }

    pub(super) async fn lock(&self) -> Result<ConnectionGuard> {
        let connection = self.connection.lock().await;
        self.used.send_replace(());
        self.files.check()?;
        connection
    }

    /// Fails unless a commit would succeed now, and checkpoints are being made.
    pub(super) async fn ping(&self) -> Result<()> {
        self.files.check()?;
        self.try_writing().await.map_err(|cause| NotReady::NoWrites.because(cause))?;
        check_loops(&self.loops)
    }

    async fn try_writing(&self) -> Result<(), Box<dyn Error + Send + Sync>> {
        // The lock file serves as scratch space: nothing reads its content, and it is on the same
        // disk as the database.
        let scratch = self.lock.clone();
        spawn_blocking(move || write_check::check_disk_space(&scratch)).await??;
        let _writes_wait = timeout(PING_TIMEOUT, self.connection.lock()).await??;
        Ok(self.tester.lock().await?.run(|db| write_check::write_and_undo(db).db()).await?)
    }

    /// The readers must be closed before this is called. The last connection to close copies the
    /// WAL into the database file, which a read-only one cannot do.
    pub(super) async fn close(&self) {
        self.checkpointer.close().await;
        self.tester.close().await;
        self.connection.close().await;
        self.file.lock().await.take();
        _ = self.lock.unlock();
    }

    /// Makes a checkpoint if the WAL is large enough. If pausing writes for readers did not help,
    /// `next_wait` is set to the size that the WAL must reach before writes are paused again.
    async fn checkpoint_if_due(&self, next_wait: &mut i64) -> Result<()> {
        let db = &self.checkpointer;
        let Ok(WalStatus { pages, copied, .. }) = checkpoint(db, "NOOP").await else {
            return Ok(());
        };
        if pages < CHECKPOINT_PAGES {
            *next_wait = 0;
            return Ok(());
        }
        if pages >= PAUSE_WRITES_PAGES.max(*next_wait) {
            let _writes_wait = self.connection.lock().await?;
            if !restart_wal(db).await? {
                tracing::warn!(pages, "a long read keeps the write-ahead log growing");
                *next_wait = 2 * pages;
            }
            return Ok(());
        }
        // Most pages are copied while writes go on, in rounds that each have less to do. The file
        // is synced here because SQLite syncs it only in a round that catches up with the writer.
        // That would put the whole sync in the last round, which blocks writes.
        for _ in 0..2 {
            // A long read, such as a backup, keeps the rest of the WAL from being copied.
            if copy(db).await? <= copied {
                return Ok(());
            }
            if let Some(file) = &*self.file.lock().await {
                file.sync_data().await.map_err(StoreError::unavailable)?;
            }
        }
        // The last round blocks writes, since the WAL restarts only once all of it has been copied.
        copy(&self.connection).await.map(drop)
    }
}

async fn keep_checkpointing(writer: Weak<Writer>, mut uses: watch::Receiver<()>) {
    let mut next_wait = 0;
    while uses.changed().await.is_ok() {
        sleep(POLL_EVERY).await;
        let Some(writer) = writer.upgrade() else { return };
        if let Err(error) = writer.checkpoint_if_due(&mut next_wait).await {
            tracing::warn!(%error, "a checkpoint failed");
            drop(writer);
            sleep(AFTER_FAILURE).await;
        }
    }
}

/// Restarts the WAL, and returns whether its readers finished in time to allow that.
///
/// This polls instead of using a busy timeout. With a timeout, SQLite waits for one particular
/// reader lock, which new readers can keep taken for ever. Each new call checks again which readers
/// are really behind.
async fn restart_wal(db: &Connections) -> Result<bool> {
    let deadline = Instant::now() + WAIT_FOR_READERS;
    while checkpoint(db, "RESTART").await?.is_blocked {
        if Instant::now() > deadline {
            return Ok(false);
        }
        sleep(POLL_EVERY).await;
    }
    Ok(true)
}

/// Copies what it can of the WAL into the database file, and returns how many pages have been
/// copied in all.
async fn copy(db: &Connections) -> Result<i64> {
    Ok(checkpoint(db, "PASSIVE").await?.copied)
}

/// What a checkpoint reports about the WAL.
struct WalStatus {
    is_blocked: bool,
    pages: i64,
    copied: i64,
}

async fn checkpoint(db: &Connections, mode: &str) -> Result<WalStatus> {
    let pragma = format!("PRAGMA wal_checkpoint({mode})");
    let run =
        move |db: &mut rusqlite::Connection| db.query_row(&pragma, [], |it| it.try_into()).db();
    let (is_blocked, pages, copied) = db.lock().await?.run(run).await?;
    Ok(WalStatus { is_blocked, pages, copied })
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;

    use super::*;

    #[tokio::test]
    async fn the_log_starts_over_though_there_is_always_a_reader() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("db");
        let lock = File::create(&path).unwrap();
        let settings =
            "PRAGMA page_size = 512; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
                        PRAGMA wal_autocheckpoint = 0";
        let writer = Writer::open(&path, settings, lock).unwrap();
        let write = async |sql: &'static str| {
            writer.lock().await.unwrap().run(|db| db.execute_batch(sql).db()).await.unwrap()
        };
        write("CREATE TABLE t (a); INSERT INTO t VALUES (0)").await;

        let mut readers = [(); 2].map(|()| Connection::open(&path).unwrap());
        let begin = "BEGIN; SELECT 1 FROM t";
        readers[0].execute_batch(begin).unwrap();
        let read = async {
            loop {
                readers[1].execute_batch(begin).unwrap();
                sleep(Duration::from_millis(100)).await;
                readers[0].execute_batch("COMMIT").unwrap();
                readers.swap(0, 1);
            }
        };
        let fill = async {
            let mut most = 0;
            loop {
                write("UPDATE t SET a = randomblob(200000)").await;
                let pages = checkpoint(&writer.connection, "NOOP").await.unwrap().pages;
                assert!(pages < 4 * PAUSE_WRITES_PAGES, "the log grows without end");
                if pages < most {
                    break;
                }
                most = pages;
            }
        };
        tokio::select! { () = read => {}, () = fill => {} }
    }
}
