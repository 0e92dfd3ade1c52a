//! The dedup records, which SQLite keeps in two tables.
//!
//! Their keys are hashes, so adding each to the index would change a page of its own in every
//! commit. A commit instead appends them to `new_receipts`, and a copy of that table in memory
//! answers look-ups. Once there are many, each commit also moves a run of neighbouring keys to
//! `receipts`, where they share pages.

use std::{collections::BTreeMap, ops::Bound};

use rusqlite::{Connection, OptionalExtension, Result};
use taskhold_protocol::model::TaskId;

use crate::store::DedupKey;

/// How many records gather in memory before any are moved.
const GATHERED: usize = if cfg!(test) { 512 } else { 32_768 };
/// How many are moved together.
const MOVED_AT_ONCE: usize = GATHERED / 32;

#[derive(Clone, Debug)]
pub(super) struct Receipt {
    pub task: TaskId,
    pub at: i64,
    /// Its row in `new_receipts`.
    pub number: i64,
}

/// The records that may not be in `receipts` yet.
#[derive(Debug, Default)]
pub(super) struct NewReceipts {
    by_key: BTreeMap<DedupKey, Receipt>,
    /// The last key that was moved. Moves go up through the keys, and then start again.
    moved_to: Option<DedupKey>,
}

impl NewReceipts {
    pub(super) fn load(db: &Connection) -> Result<Self> {
        let sql = "SELECT digest, task_id, at, number FROM new_receipts ORDER BY number";
        let read = |row: &rusqlite::Row<'_>| {
            let task = row.get::<_, String>(1)?.into();
            Ok((DedupKey(row.get(0)?), Receipt { task, at: row.get(2)?, number: row.get(3)? }))
        };
        let by_key = db.prepare(sql)?.query_map([], read)?.collect::<Result<_>>()?;
        Ok(Self { by_key, moved_to: None })
    }

    /// The task that this record names, if it is here and is dated `oldest` or later.
    pub(super) fn find(&self, key: &DedupKey, oldest: i64) -> Option<TaskId> {
        self.by_key.get(key).filter(|it| it.at >= oldest).map(|it| it.task.clone())
    }

    /// The records for the next commit to [move](move_to_index).
    pub(super) fn due(&self) -> Vec<(DedupKey, Receipt)> {
        let start = self.moved_to.map_or(Bound::Unbounded, Bound::Excluded);
        let most = if self.by_key.len() < GATHERED { 0 } else { MOVED_AT_ONCE };
        let next = self.by_key.range((start, Bound::Unbounded)).take(most);
        next.map(|(key, receipt)| (*key, receipt.clone())).collect()
    }

    /// The number below which `new_receipts` has only records that have been moved. It is worked
    /// out only when the moves are about to start again.
    pub(super) fn spent_below(&self) -> Option<i64> {
        let starts_again = self.moved_to.is_none() && self.by_key.len() >= GATHERED;
        starts_again.then(|| self.by_key.values().map(|receipt| receipt.number).min())?
    }

    /// Takes note of a commit that has moved some records and added others.
    pub(super) fn update(
        &mut self,
        moved: &[(DedupKey, Receipt)],
        added: BTreeMap<DedupKey, Receipt>,
    ) {
        if self.by_key.len() >= GATHERED {
            self.moved_to = moved.get(MOVED_AT_ONCE - 1).map(|(key, _)| *key);
        }
        moved.iter().for_each(|(key, _)| _ = self.by_key.remove(key));
        self.by_key.extend(added);
    }

    /// Drops the records with these keys, if they name these tasks.
    pub(super) fn forget(&mut self, records: &[(DedupKey, String)]) {
        for (key, task) in records {
            if self.by_key.get(key).is_some_and(|receipt| *receipt.task == **task) {
                self.by_key.remove(key);
            }
        }
    }
}

/// Looks a key up in `receipts`. Look among the [`NewReceipts`] first, since a record leaves them
/// only after it is here.
pub(super) fn find_in_index(
    db: &Connection,
    key: &DedupKey,
    oldest: i64,
) -> Result<Option<TaskId>> {
    let sql = "SELECT task_id FROM receipts WHERE digest = ?1 AND at >= ?2";
    let task = db.prepare_cached(sql)?.query_row((key.0, oldest), |row| row.get::<_, String>(0));
    Ok(task.optional()?.map(TaskId::from))
}

pub(super) fn append(db: &Connection, key: &DedupKey, task: &TaskId, at: i64) -> Result<Receipt> {
    let sql = "INSERT OR ROLLBACK INTO new_receipts (digest, task_id, at) VALUES (?1, ?2, ?3)";
    db.prepare_cached(sql)?.execute((key.0, &**task, at))?;
    Ok(Receipt { task: task.clone(), at, number: db.last_insert_rowid() })
}

pub(super) fn move_to_index(db: &Connection, receipts: &[(DedupKey, Receipt)]) -> Result<()> {
    for (key, Receipt { task, at, .. }) in receipts {
        db.prepare_cached("REPLACE INTO receipts VALUES (?1, ?2, ?3)")?
            .execute((key.0, &**task, at))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};
    use taskhold_core::store::conformance::creation;
    use taskhold_protocol::model::Owner;

    use super::*;
    use crate::store::{SqliteStore, Store, TaskStore, Write, Written};

    fn send(number: usize) -> Write {
        let mut write = creation(&Owner { tenant: "a".into(), caller: "b".into() });
        let hash = Sha256::digest(number.to_be_bytes());
        write.extras.dedup = Some(DedupKey(hash[..16].try_into().unwrap()));
        write
    }

    #[tokio::test]
    async fn a_resend_is_known_wherever_its_record_has_got_to() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("db");
        let (store, sends) = (SqliteStore::open(&path).await.unwrap(), 12 * GATHERED);
        for batch in Vec::from_iter((0..sends).map(send)).chunks(8) {
            store.commit(batch).await.unwrap();
        }
        let resends = Vec::from_iter((0..sends).step_by(7).map(send));
        assert!(!store.commit(&resends).await.unwrap().contains(&Written::Committed));
        store.close().await;

        let store = SqliteStore::open(&path).await.unwrap();
        assert!(store.0.new_receipts.lock().by_key.len() < 6 * GATHERED, "moved records should go");
        assert!(!store.commit(&resends).await.unwrap().contains(&Written::Committed));
    }
}
