//! Opening the file: its permissions, its lock, its settings and its migrations.
//!
//! The migrations run through sqlx, as those of Postgres do. Everything else uses rusqlite, whose
//! statements cost a small part of what sqlx's do.

use std::{
    error::Error,
    fs::{File, OpenOptions},
    io,
    path::{self, Path},
    sync::Arc,
    time::Duration,
};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, SqliteConnection, query, query_scalar,
    sqlite::{SqliteConnectOptions, SqliteJournalMode},
};
use tokio::{sync::Notify, task::spawn_blocking};

use super::{
    Connections, NewReceipts, Sqlite, SqliteStore, files,
    writer::{AUTO_CHECKPOINT_PAGES, Writer},
};
use crate::{
    busy::retry_while_busy,
    store::{
        Result, StoreError,
        sql::{migrate, rows::Driver},
    },
};

const MIGRATIONS: &[(&str, &str)] = &[
    ("tasks", include_str!("../../../migrations/sqlite/0001_tasks.sql")),
    ("holds", include_str!("../../../migrations/sqlite/0002_holds.sql")),
];

impl SqliteStore {
    /// Opens the database at `path`. If it is missing, it is created with access only for its
    /// owner.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let cannot_open = |cause: &dyn std::fmt::Display| {
            StoreError::Setup(format!("cannot open the database {}: {cause}", path.display()))
        };
        if path == Path::new(":memory:") {
            return Err(cannot_open(&"tasks are kept on disk; give the path of a file"));
        }
        let lock = create_and_lock(path).await.map_err(|error| cannot_open(&error))?;

        let options = SqliteConnectOptions::new()
            .filename(path)
            .busy_timeout(Duration::from_secs(2))
            .pragma("temp_store", "MEMORY")
            .disable_statement_logging();
        // Opening a database for writing changes its header, so the format is first checked on a
        // read-only connection. That stays open until the writer is open too, so that the
        // write-ahead log of a crash is recovered only once.
        let mut first_reader = open_untouched(&options).await.ok();
        if let Some(db) = &mut first_reader
            && let Ok(Some(format)) = read_format(db).await
            && format > MIGRATIONS.len() as i64
        {
            return Err(migrate::too_new(format));
        }
        let writing = options.journal_mode(SqliteJournalMode::Wal).pragma("fullfsync", "ON");
        let mut migrator = writing.connect().await.map_err(|error| cannot_open(&error))?;
        if let Some(db) = first_reader {
            db.close().await.map_err(|error| cannot_open(&error))?;
        }
        apply_migrations(&mut migrator).await?;

        // An absolute path cannot be taken for a URI.
        let absolute = path::absolute(path).map_err(|error| cannot_open(&error))?;
        let opened = spawn_blocking(move || Sqlite::connect(&absolute, lock)).await;
        let sqlite = opened.map_err(|error| cannot_open(&error))?;
        // The last connection to close copies the write-ahead log, so this one closes only now.
        migrator.close().await.db()?;
        Ok(Self(Sqlite { path: path.into(), ..sqlite.map_err(|error| cannot_open(&error))? }))
    }
}

impl Sqlite {
    fn connect(path: &Path, lock: File) -> Result<Self, Box<dyn Error + Send + Sync>> {
        // A commit that splits a page walks the whole cache, so a larger one is slower.
        let writing = format!(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
             PRAGMA cache_size = -4096; PRAGMA journal_size_limit = 67108864;
             PRAGMA wal_autocheckpoint = {AUTO_CHECKPOINT_PAGES}"
        );
        let readers = |count| Connections::open(path, "PRAGMA query_only = ON", count);
        Ok(Self {
            writer: Writer::open(path, &writing, lock)?,
            new_receipts: Arc::new(NewReceipts::load(&rusqlite::Connection::open(path)?)?.into()),
            dedup_reader: readers(1)?,
            readers: readers(4)?,
            admin_readers: readers(2)?,
            path: path.into(),
            config_woken: Notify::new(),
        })
    }
}

/// Opens a connection that changes none of the database's files.
async fn open_untouched(options: &SqliteConnectOptions) -> sqlx::Result<SqliteConnection> {
    // Even a reader would create a write-ahead log, unless it is told that the file cannot change.
    let has_log = files::wal_path(options.get_filename())?.exists();
    options.clone().read_only(true).immutable(!has_log).connect().await
}

/// The last migration that the database has had. It fails on a new one, and on one of format 1.
async fn read_format(db: &mut SqliteConnection) -> sqlx::Result<Option<i64>> {
    let sql = format!("SELECT max(version) FROM {}", migrate::TABLE);
    query_scalar(AssertSqlSafe(sql)).fetch_one(db).await
}

/// Migrates in one transaction, so that a failure leaves the database as the last release had it.
async fn apply_migrations(db: &mut SqliteConnection) -> Result<()> {
    let mut transaction = db.begin_with("BEGIN IMMEDIATE").await.db()?;
    let db = &mut *transaction;
    let find = query("SELECT 1 FROM sqlite_schema WHERE name = $1").bind(migrate::COMMON_TABLE);
    let has_common_table = find.fetch_optional(&mut *db).await.db()?.is_some();
    migrate::run(db, MIGRATIONS, has_common_table).await?;
    transaction.commit().await.db()
}

/// The lock is a file of its own, since closing any handle to the database would drop the locks
/// that SQLite holds on it.
async fn create_and_lock(database: &Path) -> io::Result<File> {
    match private_file().create_new(true).open(database) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let lock =
        private_file().create(true).open(database.canonicalize()?.with_added_extension("lock"))?;
    let taken = io::ErrorKind::WouldBlock;
    match retry_while_busy(taken, || Ok(lock.try_lock()?)).await {
        Err(error) if error.kind() == taken => Err(io::Error::other(
            "another server is using it; stop that one, or use Postgres to run several",
        )),
        result => result.map(|()| lock),
    }
}

/// Options that open a file for writing. A file that they create has access only for its owner.
pub(super) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}
