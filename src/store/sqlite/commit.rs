//! One transaction for a whole batch of writes, in as few statements as it takes.

use std::collections::{HashMap, HashSet};

use sqlx::{QueryBuilder, Sqlite, SqliteConnection, query, query_builder::Separated};
use tokio::sync::Notify;

use super::{chunks, outbox};
use crate::{
    model::{TaskId, Timestamp},
    store::{
        Digest, Result, TaskRow, Write, Written,
        sql::{Columns, Driver, int, task_columns},
    },
};

type Sql = QueryBuilder<Sqlite>;

pub async fn transact(
    db: &mut SqliteConnection,
    writes: &[Write],
    config_woken: &Notify,
) -> Result<Vec<Written>> {
    // Creations hardly ever clash, so first try them all at once, without asking which went in.
    let Applied { stale, has_configs } = match attempt(db, writes, Clashes::Unexpected).await? {
        Some(applied) => applied,
        None => attempt(db, writes, Clashes::Expected).await?.expect("clashes were expected"),
    };
    if has_configs {
        config_woken.notify_one();
    }
    let result = |write: &Write| {
        if stale.contains(&write.row.id) { Written::Stale } else { Written::Committed }
    };
    Ok(writes.iter().map(result).collect())
}

struct Applied {
    /// The tasks whose writes were stale.
    stale: HashSet<TaskId>,
    /// Whether any of the others has push configs.
    has_configs: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Clashes {
    Unexpected,
    Expected,
}

/// `None` if a creation clashed unexpectedly, and so nothing was written.
async fn attempt(
    db: &mut SqliteConnection,
    writes: &[Write],
    clashes: Clashes,
) -> Result<Option<Applied>> {
    let result = async {
        run(db, "BEGIN IMMEDIATE").await?;
        let Some(applied) = apply(db, writes, clashes).await? else { return Ok(None) };
        run(db, "COMMIT").await?;
        Ok(Some(applied))
    }
    .await;
    if !matches!(result, Ok(Some(_))) {
        // This fails, harmlessly, after the errors on which SQLite rolls back by itself.
        _ = run(db, "ROLLBACK").await;
    }
    result
}

async fn run(db: &mut SqliteConnection, statement: &'static str) -> Result<()> {
    query(statement).execute(db).await.db().map(drop)
}

async fn apply(
    db: &mut SqliteConnection,
    writes: &[Write],
    clashes: Clashes,
) -> Result<Option<Applied>> {
    let (creations, mut appends): (Vec<_>, Vec<_>) = writes.iter().partition(|w| w.creates());
    let mut stale = HashSet::new();
    if clashes == Clashes::Expected {
        for write in &creations {
            run(db, "SAVEPOINT creation").await?;
            if !create(db, &[write]).await? {
                run(db, "ROLLBACK TO creation").await?;
                stale.insert(write.row.id.clone());
            }
        }
    } else if !create(db, &creations).await? {
        return Ok(None);
    }

    let advanced = advance_rows(db, &appends).await?;
    let fenced = appends.extract_if(.., |write| !advanced.contains_key(&write.row.id));
    stale.extend(fenced.map(|write| write.row.id.clone()));
    insert_receipts(db, &appends).await?;

    let committed: Vec<_> = writes.iter().filter(|write| !stale.contains(&write.row.id)).collect();
    insert_records(db, &committed).await?;
    outbox::insert_riders(db, &committed).await?;
    let has_configs = advanced.values().any(|configs| *configs > 0)
        || committed.iter().any(|write| write.riders.config.is_some());
    Ok(Some(Applied { stale, has_configs }))
}

/// Whether all of these tasks, and their receipts, were new.
async fn create(db: &mut SqliteConnection, writes: &[&Write]) -> Result<bool> {
    Ok(insert_receipts(db, writes).await? && insert_rows(db, writes).await?)
}

/// Whether every receipt was new, or replaced one that had expired.
async fn insert_receipts(db: &mut SqliteConnection, writes: &[&Write]) -> Result<bool> {
    let receipts: Vec<_> =
        writes.iter().filter_map(|w| Some((w.riders.receipt?, &w.row))).collect();
    let mut inserted = 0;
    for chunk in chunks(&receipts) {
        let mut sql = Sql::new("INSERT INTO receipts (digest, task_id, at) ");
        sql.push_values(chunk, |mut values, (digest, row)| {
            values.push_bind(digest.0).push_bind(&*row.id).push_bind(row.updated_at.millis());
        });
        sql.push(" ON CONFLICT DO UPDATE SET task_id = excluded.task_id, at = excluded.at");
        sql.push(" WHERE at < excluded.at - ").push_bind(int(Digest::LIFETIME.as_millis()));
        inserted += sql.build().execute(&mut *db).await.db()?.rows_affected();
    }
    Ok(inserted == receipts.len() as u64)
}

/// Whether every row was new.
async fn insert_rows(db: &mut SqliteConnection, writes: &[&Write]) -> Result<bool> {
    let mut inserted = 0;
    for chunk in chunks(writes) {
        let mut sql = Sql::new(concat!("INSERT INTO tasks (", task_columns!(), ") "));
        sql.push_values(chunk, |mut values, Write { row, .. }| {
            values
                .push_bind(&*row.id)
                .push_bind(&*row.owner.tenant)
                .push_bind(&*row.owner.caller)
                .push_bind(&*row.context_id)
                .push_bind(row.dialect as i64)
                .push_bind(row.alias.as_ref().map(|(alias, _)| alias.as_str()))
                .push_bind(row.alias.as_ref().map(|(_, generation)| *generation))
                .push_bind(&*row.agent);
            push_changing_columns(&mut values, row);
        });
        sql.push(" ON CONFLICT DO NOTHING");
        inserted += sql.build().execute(&mut *db).await.db()?.rows_affected();
    }
    Ok(inserted == writes.len() as u64)
}

/// The compare-and-set. Returns the tasks whose rows were where their writers thought, and how
/// many push configs each has.
async fn advance_rows(
    db: &mut SqliteConnection,
    writes: &[&Write],
) -> Result<HashMap<TaskId, u64>> {
    let mut advanced = HashMap::with_capacity(writes.len());
    for chunk in chunks(writes) {
        let mut sql = Sql::new(
            "WITH new (id, epoch, position, seq, state, status_at, updated_at, bytes, \
             outline_bytes, crashes, node, due_at) AS (",
        );
        sql.push_values(chunk, |mut values, Write { row, .. }| {
            push_changing_columns(values.push_bind(&*row.id), row);
        });
        sql.push(
            ") UPDATE tasks SET position = new.position, seq = new.seq, state = new.state, \
             status_at = new.status_at, updated_at = new.updated_at, bytes = new.bytes, \
             outline_bytes = new.outline_bytes, crashes = new.crashes, node = new.node, \
             due_at = new.due_at FROM new \
             WHERE tasks.id = new.id AND tasks.epoch = new.epoch \
             AND tasks.position = new.position - 1 RETURNING id, push_configs",
        );
        for row in sql.build().fetch_all(&mut *db).await.db()? {
            advanced.insert(row.text(0)?, row.int(1)?);
        }
    }
    Ok(advanced)
}

fn push_changing_columns(values: &mut Separated<'_, Sqlite, &str>, row: &TaskRow) {
    values
        .push_bind(int(row.epoch))
        .push_bind(int(row.position))
        .push_bind(int(row.seq))
        .push_bind(row.state as i64)
        .push_bind(row.status_at.millis())
        .push_bind(row.updated_at.millis())
        .push_bind(int(row.bytes))
        .push_bind(int(row.outline_bytes))
        .push_bind(row.crashes)
        .push_bind(row.schedule.node().map(|node| node.as_str()))
        .push_bind(row.schedule.due_at().map(Timestamp::millis));
}

async fn insert_records(db: &mut SqliteConnection, writes: &[&Write]) -> Result<()> {
    for chunk in chunks(writes) {
        let mut sql = Sql::new("INSERT INTO log (task_id, seq, position, outline, body) ");
        sql.push_values(chunk, |mut values, Write { row, body, outline, .. }| {
            values.push_bind(&*row.id).push_bind(int(row.seq)).push_bind(int(row.position));
            values.push_bind(outline).push_bind(body.clone());
        });
        sql.build().execute(&mut *db).await.db()?;
    }
    Ok(())
}
