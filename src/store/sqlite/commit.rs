//! Applies a batch of writes in one transaction.
//!
//! Statements say `OR ROLLBACK`. One that could fail by itself would first copy every page that it
//! changes, in order to undo that.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Params, Result, TransactionBehavior, params};
use taskhold_protocol::model::Timestamp;

use super::receipts::{self, NewReceipts, Receipt};
use crate::store::{
    DedupKey, FinishedCount, TaskRow, Write, WriteExtras, Written,
    sql::rows::{dedup_cutoff, int},
};

/// Returns the result of each write, and whether any may have made a push config due.
pub(super) fn transact(
    db: &mut Connection,
    writes: &[Write],
    new_receipts: &Mutex<NewReceipts>,
) -> Result<(Vec<Written>, bool)> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut batch = Batch {
        db: &transaction,
        new_receipts,
        receipts: BTreeMap::new(),
        counts: BTreeMap::new(),
        finished: BTreeMap::new(),
        wakes_configs: false,
    };
    let written = writes.iter().map(|write| batch.apply(write)).collect::<Result<_>>()?;
    batch.save_counts()?;

    let (moved, spent_below) = {
        let new_receipts = new_receipts.lock();
        (new_receipts.due(), new_receipts.spent_below())
    };
    receipts::move_to_index(&transaction, &moved)?;
    if let Some(number) = spent_below {
        batch.run("DELETE FROM new_receipts WHERE number < ?1", [number])?;
    }
    let Batch { receipts: added, wakes_configs, .. } = batch;
    transaction.commit()?;
    new_receipts.lock().update(&moved, added);
    Ok((written, wakes_configs))
}

struct Batch<'a> {
    db: &'a Connection,
    new_receipts: &'a Mutex<NewReceipts>,
    receipts: BTreeMap<DedupKey, Receipt>,
    /// The changes to `counts`, by tenant, caller and state.
    counts: BTreeMap<(&'a str, &'a str, i64), i64>,
    /// The changes to `finished`, by period and state.
    finished: BTreeMap<(i64, i64), i64>,
    wakes_configs: bool,
}

impl<'a> Batch<'a> {
    fn apply(
        &mut self,
        write @ Write { row, body, outline, extras }: &'a Write,
    ) -> Result<Written> {
        let is_saved = if write.creates() { self.create(write)? } else { self.advance(row)? };
        if !is_saved {
            return Ok(Written::Stale);
        }
        let (id, seq, position) = (&*row.id, int(row.seq), int(row.position));
        self.run(
            "INSERT OR ROLLBACK INTO log VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            (id, seq, position, outline, extras.dedup.map(|key| key.0), &**body),
        )?;
        if let Some(key) = extras.dedup {
            let receipt = receipts::append(self.db, &key, &row.id, row.updated_at.millis())?;
            self.receipts.insert(key, receipt);
        }
        if extras.has_words {
            self.run(
                "INSERT OR ROLLBACK INTO unindexed VALUES (NULL, ?1, ?2, ?3)",
                (id, seq, position),
            )?;
        }
        if let Some(snapshot) = &extras.snapshot {
            self.run(
                "REPLACE INTO snapshots VALUES (?1, ?2, ?3, ?4)",
                (id, seq, position, &**snapshot),
            )?;
        }
        for content in &extras.contents {
            self.run("INSERT OR IGNORE INTO content_uses VALUES (?1, ?2)", (id, &content.digest))?;
            if !self.finds("SELECT 1 FROM contents WHERE digest = ?1", [&content.digest])? {
                self.run(
                    "INSERT OR ROLLBACK INTO contents VALUES (?1, ?2)",
                    (&content.digest, &*content.text),
                )?;
            }
        }
        self.save_config(row, extras)?;
        self.save_shared_changes(row, extras)?;
        Ok(Written::Committed)
    }

    /// Inserts a new task's row. Returns false if the write is stale.
    fn create(&mut self, Write { row, extras, .. }: &'a Write) -> Result<bool> {
        let (context, tenant, caller) = (&*row.context_id, &*row.owner.tenant, &*row.owner.caller);
        if let Some(key) = &extras.dedup
            && self.has_receipt(key, dedup_cutoff(row.updated_at))?
        {
            return Ok(false);
        }
        let is_not_next = "SELECT 1 FROM conversations
                           WHERE context_id = ?1 AND tenant = ?2 AND caller = ?3 AND last_turn <> ?4 - 1";
        let turn = row.turn.map(int);
        if turn.is_some() && self.finds(is_not_next, (context, tenant, caller, turn))? {
            return Ok(false);
        }
        let insert = "INSERT OR IGNORE INTO tasks (
                          id, tenant, caller, context_id, dialect, alias, alias_generation, agent,
                          epoch, position, seq, state, status_at, updated_at, bytes, outline_bytes,
                          crashes, node, due_at, deadline_at, held, parent, turn, awaits_turn, version
                      ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let (alias, generation) = row.alias.as_ref().map(|(name, nth)| (&**name, nth)).unzip();
        let Placement { state, status_at, node, due_at, deadline_at, held, awaits_turn, version } =
            Placement::of(row);
        #[rustfmt::skip]
        let inserted = self.run(insert, params![
            &*row.id, tenant, caller, context, row.dialect as i64, alias, generation, &*row.agent,
            int(row.epoch), int(row.position), int(row.seq), state, status_at,
            row.updated_at.millis(), int(row.bytes), int(row.outline_bytes), row.crashes, node,
            due_at, deadline_at, held, row.parent.as_deref(), turn, awaits_turn, version
        ])?;
        if inserted == 0 {
            return Ok(false);
        }
        if turn.is_some() {
            let sql = "REPLACE INTO conversations VALUES (?1, ?2, ?3, ?4, ?5)";
            self.run(sql, (context, tenant, caller, turn, &*row.id))?;
        }
        self.count(row, None);
        Ok(true)
    }

    /// Replaces a task's row. Returns false if the write is stale.
    fn advance(&mut self, row: &'a TaskRow) -> Result<bool> {
        let Placement { state, status_at, node, due_at, deadline_at, held, awaits_turn, version } =
            Placement::of(row);
        let compare = "SELECT rowid, state, push_configs > 0,
                              (state, status_at, node, due_at, deadline_at, held, awaits_turn, version)
                              IS (?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
                       FROM tasks WHERE id = ?1 AND epoch = ?2 AND position = ?3 - 1";
        #[rustfmt::skip]
        let expected = (
            &*row.id, int(row.epoch), int(row.position),
            state, status_at, node, due_at, deadline_at, held, awaits_turn, version,
        );
        let stored = self.db.prepare_cached(compare)?.query_row(expected, |it| it.try_into());
        let Some::<(i64, i64, bool, bool)>((rowid, old_state, has_configs, is_in_place)) =
            stored.optional()?
        else {
            return Ok(false);
        };
        let (position, seq, at) = (int(row.position), int(row.seq), row.updated_at.millis());
        self.run(
            "UPDATE OR ROLLBACK tasks SET position = ?2, seq = ?3, updated_at = ?4, bytes = ?5,
                 outline_bytes = ?6, crashes = ?7 WHERE rowid = ?1",
            (rowid, position, seq, at, int(row.bytes), int(row.outline_bytes), row.crashes),
        )?;
        // Setting an indexed column rewrites its indexes, even if its value stays the same.
        if !is_in_place {
            self.run(
                "UPDATE OR ROLLBACK tasks SET state = ?2, status_at = ?3, node = ?4, due_at = ?5,
                     deadline_at = ?6, held = ?7, awaits_turn = ?8, version = ?9 WHERE rowid = ?1",
                (rowid, state, status_at, node, due_at, deadline_at, held, awaits_turn, version),
            )?;
        }
        if old_state != state {
            self.count(row, Some(old_state));
        }
        self.wakes_configs |= has_configs;
        Ok(true)
    }

    fn has_receipt(&self, key: &DedupKey, oldest: i64) -> Result<bool> {
        let is_new =
            self.receipts.contains_key(key) || self.new_receipts.lock().find(key, oldest).is_some();
        Ok(is_new || receipts::find_in_index(self.db, key, oldest)?.is_some())
    }

    fn save_config(&mut self, row: &TaskRow, extras: &WriteExtras) -> Result<()> {
        let Some(config) = &extras.config else { return Ok(()) };
        self.wakes_configs = true;
        let sql = "INSERT OR ROLLBACK INTO push_configs
                       (task_id, id, tenant, host, dialect, sealed, cursor, due_at)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                       host = excluded.host, dialect = excluded.dialect, sealed = excluded.sealed,
                       cursor = min(cursor, excluded.cursor), due_at = excluded.due_at, node = NULL,
                       phase = 'following', failures = 0, failing_since = NULL, last_error = NULL";
        #[rustfmt::skip]
        let values = (
            &*row.id, &*config.id, &*row.owner.tenant, &config.host, config.dialect as i64,
            &config.sealed, int(config.cursor), row.updated_at.millis(),
        );
        self.run(sql, values).map(drop)
    }

    fn save_shared_changes(&self, row: &TaskRow, extras: &WriteExtras) -> Result<()> {
        for number in &extras.taken {
            self.run("DELETE FROM inbox WHERE number = ?1", [int(*number)])?;
        }
        for post in &extras.posts {
            self.run(
                "INSERT OR ROLLBACK INTO inbox VALUES (NULL, ?1, ?2)",
                (&*post.task, &*post.body),
            )?;
        }
        let (context, tenant, caller) = (&*row.context_id, &*row.owner.tenant, &*row.owner.caller);
        for (key, value) in &extras.state {
            match value {
                Some(value) => self.run(
                    "REPLACE INTO conversation_state VALUES (?1, ?2, ?3, ?4, ?5)",
                    (context, tenant, caller, key, &**value),
                )?,
                None => self.run(
                    "DELETE FROM conversation_state
                     WHERE context_id = ?1 AND tenant = ?2 AND caller = ?3 AND key = ?4",
                    (context, tenant, caller, key),
                )?,
            };
        }
        Ok(())
    }

    /// Counts a task that is new, or that has left `old_state`.
    fn count(&mut self, row: &'a TaskRow, old_state: Option<i64>) {
        let (tenant, caller, state) = (&*row.owner.tenant, &*row.owner.caller, row.state as i64);
        for (tenant, caller) in [(tenant, caller), (tenant, ""), ("", caller), ("", "")] {
            *self.counts.entry((tenant, caller, state)).or_default() += 1;
            if let Some(old_state) = old_state {
                *self.counts.entry((tenant, caller, old_state)).or_default() -= 1;
            }
        }
        if row.state.is_terminal() {
            let period = FinishedCount::period_of(row.status_at).millis();
            *self.finished.entry((period, state)).or_default() += 1;
        }
    }

    fn save_counts(&self) -> Result<()> {
        for ((tenant, caller, state), change) in &self.counts {
            let sql = "INSERT OR ROLLBACK INTO counts VALUES (?1, ?2, ?3, ?4)
                       ON CONFLICT DO UPDATE SET tasks = tasks + ?4";
            self.run(sql, (tenant, caller, state, change))?;
        }
        for ((period, state), change) in &self.finished {
            let sql = "INSERT OR ROLLBACK INTO finished VALUES (?1, ?2, ?3)
                       ON CONFLICT DO UPDATE SET tasks = tasks + ?3";
            self.run(sql, (period, state, change))?;
        }
        Ok(())
    }

    /// Returns how many rows the statement changed.
    fn run(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.db.prepare_cached(sql)?.execute(values)
    }

    fn finds(&self, sql: &str, values: impl Params) -> Result<bool> {
        self.db.prepare_cached(sql)?.exists(values)
    }
}

/// The columns that can change and that decide where a task is in the indexes.
struct Placement<'a> {
    state: i64,
    status_at: i64,
    node: Option<&'a str>,
    due_at: Option<i64>,
    deadline_at: Option<i64>,
    held: bool,
    awaits_turn: bool,
    version: &'a str,
}

impl<'a> Placement<'a> {
    fn of(row: &'a TaskRow) -> Self {
        Self {
            state: row.state as i64,
            status_at: row.status_at.millis(),
            node: row.assignment.node().map(|node| node.as_str()),
            due_at: row.assignment.due_at().map(Timestamp::millis),
            deadline_at: row.deadline.map(Timestamp::millis),
            held: row.is_held,
            awaits_turn: row.awaits_turn,
            version: &row.version,
        }
    }
}
