//! Copies a SQLite database into an empty Postgres one.
//!
//! The copy is one transaction, so an interrupted one leaves the target empty.

use std::{error::Error, fmt::Write, path::Path};

use rusqlite::types::ValueRef;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, query_scalar};
use tokio::{sync::mpsc, task::spawn_blocking};

use super::{PostgresStore, Result, SqliteStore, Store, StoreError};

type Cause = Box<dyn Error + Send + Sync>;

/// About how much text goes to Postgres at a time.
const PIECE_BYTES: usize = 1 << 20;

/// Each table of Postgres that is filled, with the columns of SQLite's table to fill it with. A
/// column that is left out is set by a trigger, or would set one off.
const TABLES: &[(&str, &str)] = &[
    (
        "tasks",
        "id, tenant, caller, context_id, dialect, alias, alias_generation, agent, epoch, position,
         seq, state, status_at, updated_at, bytes, outline_bytes, crashes, node, due_at,
         deadline_at, held, parent, turn, awaits_turn, version",
    ),
    ("log", "*"),
    ("receipts", "*"),
    ("counts", "*, -1 AS shard"),
    ("finished", "*, -1 AS shard"),
    ("erased", "*"),
    ("push_configs", "*"),
    ("inbox", "*"),
    ("conversations", "*"),
    ("conversation_state", "*"),
    ("schedules", "name, revision, timing, checked_at, paused, last_task, fired_at"),
    ("contents", "*, (SELECT count(*) FROM content_uses WHERE digest = contents.digest) AS uses"),
    ("content_uses", "*"),
    ("snapshots", "*"),
    ("unindexed", "*"),
    ("words", "*"),
    ("tenant_revisions", "*"),
    ("audit", "*"),
];

/// The tables whose `number` Postgres counts up by itself.
const NUMBERED: [&str; 3] = ["inbox", "unindexed", "words"];

/// Stands in for SQLite's table of that name, and adds the records that have yet to move there.
const RECEIPTS: &str = "CREATE TEMP VIEW receipts AS SELECT digest, task_id, max(at) AS at FROM (
    SELECT * FROM main.receipts UNION ALL SELECT digest, task_id, at FROM new_receipts
) GROUP BY digest";

/// Copies everything in the SQLite database at `from` to the Postgres database at the URL `to`, and
/// returns the number of tasks. No server may be using either, and the target must be empty. Both
/// are migrated first.
pub(crate) async fn copy(from: &Path, to: &str) -> Result<u64> {
    // Opening the store would add its tables to any other file.
    let has_tables =
        |db: rusqlite::Connection| db.execute_batch("SELECT 1 FROM tasks, log LIMIT 0");
    if !from.is_file() || rusqlite::Connection::open(from).and_then(has_tables).is_err() {
        let problem = format!("there is no database at {} that taskhold wrote", from.display());
        return Err(StoreError::Setup(problem));
    }
    // While this is open, no server can start on the file.
    let source = SqliteStore::open(from).await?;
    let target = PostgresStore::connect(to).await?;
    let copied = async { copy_tables(from, &mut target.0.connection().await?).await }.await;
    target.close().await;
    source.close().await;
    copied.map_err(|cause| StoreError::Setup(format!("cannot copy the database: {cause}")))
}

async fn copy_tables(from: &Path, target: &mut PgConnection) -> Result<u64, Cause> {
    let mut transaction = target.begin().await?;
    let db = &mut *transaction;
    let names = Vec::from_iter(TABLES.iter().map(|(name, _)| *name)).join(", ");
    db.execute(AssertSqlSafe(format!(
        "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '1min';
         LOCK nodes, {names} IN EXCLUSIVE MODE"
    )))
    .await?;
    if has_rows(db, "nodes WHERE expires_at > now()").await? {
        return Err("a server is using the target; stop it first".into());
    }
    for (table, _) in TABLES {
        if has_rows(db, table).await? {
            return Err(format!("the target is not empty: its table `{table}` has rows").into());
        }
    }

    for (table, columns) in TABLES {
        copy_table(from, db, table, columns).await?;
    }
    for table in NUMBERED {
        let sequence = format!("pg_get_serial_sequence('{table}', 'number')");
        let go_on = format!("SELECT setval({sequence}, max(number)) FROM {table}");
        db.execute(AssertSqlSafe(go_on)).await?;
    }
    let tasks: i64 = query_scalar("SELECT count(*) FROM tasks").fetch_one(db).await?;
    transaction.commit().await?;
    Ok(tasks as u64)
}

async fn has_rows(db: &mut PgConnection, from: &str) -> sqlx::Result<bool> {
    query_scalar(AssertSqlSafe(format!("SELECT EXISTS (SELECT FROM {from})"))).fetch_one(db).await
}

async fn copy_table(
    from: &Path,
    db: &mut PgConnection,
    table: &str,
    columns: &str,
) -> Result<(), Cause> {
    let (from, select) = (std::path::absolute(from)?, format!("SELECT {columns} FROM {table}"));
    let (sender, mut pieces) = mpsc::channel(2);
    let reading = spawn_blocking(move || read(&from, &select, &sender));
    if let Some(names) = pieces.recv().await {
        let mut copying = db.copy_in_raw(&format!("COPY {table} ({names}) FROM STDIN")).await?;
        while let Some(piece) = pieces.recv().await {
            copying.send(piece.into_bytes()).await?;
        }
        copying.finish().await?;
    }
    reading.await?
}

/// Sends the names of the columns, and then the rows in the text format of `COPY`.
fn read(from: &Path, select: &str, pieces: &mpsc::Sender<String>) -> Result<(), Cause> {
    let db = rusqlite::Connection::open(from)?;
    db.execute_batch(RECEIPTS)?;
    let mut statement = db.prepare(select)?;
    pieces.blocking_send(Vec::from_iter(statement.column_names()).join(", "))?;
    let (columns, mut piece) = (statement.column_count(), String::new());
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        for column in 0..columns {
            write_value(&mut piece, row.get_ref(column)?)?;
            piece.push(if column + 1 < columns { '\t' } else { '\n' });
        }
        if piece.len() >= PIECE_BYTES {
            pieces.blocking_send(std::mem::take(&mut piece))?;
        }
    }
    Ok(pieces.blocking_send(piece)?)
}

fn write_value(text: &mut String, value: ValueRef<'_>) -> Result<(), Cause> {
    match value {
        ValueRef::Null => text.push_str(r"\N"),
        ValueRef::Integer(number) => write!(text, "{number}")?,
        ValueRef::Real(number) => write!(text, "{number}")?,
        ValueRef::Blob(bytes) => write!(text, r"\\x{}", hex::encode(bytes))?,
        ValueRef::Text(_) => value.as_str()?.chars().for_each(|character| match character {
            '\\' => text.push_str(r"\\"),
            '\n' => text.push_str(r"\n"),
            '\r' => text.push_str(r"\r"),
            '\t' => text.push_str(r"\t"),
            other => text.push(other),
        }),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_table_is_forgotten() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("db");
        SqliteStore::open(&path).await.unwrap().close().await;
        let sql =
            "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite_%'
                   AND name NOT IN ('taskhold_migrations', 'new_receipts') ORDER BY name";
        let db = rusqlite::Connection::open(path).unwrap();
        let mut statement = db.prepare(sql).unwrap();
        let stored = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
        let mut copied = Vec::from_iter(TABLES.iter().map(|(name, _)| *name));
        copied.sort_unstable();
        assert_eq!(Vec::from_iter(stored.map(Result::unwrap)), copied);
    }
}
