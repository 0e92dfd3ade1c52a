//! Deletes tasks. Triggers delete all that belongs to them, apart from their newest dedup records.

use parking_lot::Mutex;
use rusqlite::{Connection, Result, TransactionBehavior};

use super::receipts::NewReceipts;
use crate::store::DedupKey;

/// `ids` is a JSON list. Returns how many tasks were deleted.
pub(super) fn transact(
    db: &mut Connection,
    ids: &str,
    only_closed: bool,
    new_receipts: &Mutex<NewReceipts>,
) -> Result<u64> {
    let tasks = "DELETE FROM tasks WHERE id IN (SELECT value FROM json_each(?1))
                 AND (NOT ?2 OR EXISTS (SELECT 1 FROM spent_tasks WHERE id = tasks.id))";
    let receipts = "DELETE FROM new_receipts WHERE task_id IN (
                        SELECT value FROM json_each(?1) WHERE value NOT IN (SELECT id FROM tasks)
                    ) RETURNING digest, task_id";
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let erased = db.prepare_cached(tasks)?.execute((ids, only_closed))?;
    let read = |row: &rusqlite::Row<'_>| Ok((DedupKey(row.get(0)?), row.get(1)?));
    let keys = db.prepare_cached(receipts)?.query_map([ids], read)?.collect::<Result<Vec<_>>>()?;
    db.commit()?;
    new_receipts.lock().forget(&keys);
    Ok(erased as u64)
}
