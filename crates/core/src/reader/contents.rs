//! Reads the [large content](crate::task::contents) that records refer to, when it is needed.

use std::collections::{HashMap, HashSet};

use taskhold_protocol::model::{Content, Message, Part, TaskId};

use super::{
    TaskReader,
    folding::{Log, decode, work_on},
};
use crate::{
    store::{Record, Result, StoreError},
    task::contents::{Stubbed, stubs_in, whole_size},
};

/// Finds the stubs in a `T`, among those with the given digests.
pub(super) type FindStubs<T> = fn(&T, &HashSet<&str>) -> HashSet<String>;

impl TaskReader {
    /// The next records with events after number `seq`, whole: at least one if there are any, and
    /// no more once `budget` bytes are reached.
    pub async fn tail(&self, id: &TaskId, seq: u64, budget: usize) -> Result<Vec<Record>> {
        let (mut records, mut bytes) = (self.0.tail(id, seq, budget).await?, 0);
        records.retain(|record| {
            let is_within_budget = bytes < budget;
            bytes += whole_size(&record.body);
            is_within_budget
        });
        self.restore_all(id, &mut records).await?;
        Ok(records)
    }

    /// The parts of the messages in a record. Files come without their bytes.
    pub(crate) async fn message_parts(&self, id: &TaskId, mut record: Record) -> Result<Vec<Part>> {
        let parts_of = |record: &Record| -> Result<Vec<Part>> {
            let entries = decode(id, record)?;
            let messages = entries.iter().flat_map(|entry| entry.messages());
            Ok(messages.flat_map(|Message { parts, .. }| parts).map(without_bytes).collect())
        };
        let (parts, records) = (parts_of(&record)?, std::slice::from_mut(&mut record));
        let needed = needed(records, &parts, stubs_in);
        if needed.is_empty() {
            return Ok(parts);
        }
        self.restore(id, records, &needed).await?;
        parts_of(&record)
    }

    /// What `fold` makes of the log. If that has stubs, their content is read, and the log is
    /// folded again.
    pub(super) async fn show<T: Send + 'static>(
        &self,
        log: Log,
        fold: impl Fn(&Log) -> Result<T> + Clone + Send + 'static,
        find_stubs: FindStubs<T>,
    ) -> Result<T> {
        let first_fold = fold.clone();
        let (shown, mut log) = work_on(log.bytes(), move || (first_fold(&log), log)).await?;
        let shown = shown?;
        let needed = needed(&log.records, &shown, find_stubs);
        if needed.is_empty() {
            return Ok(shown);
        }
        Box::pin(self.restore(&log.row.id, &mut log.records, &needed)).await?;
        work_on(log.bytes(), move || fold(&log)).await?
    }

    pub(super) async fn restore_all(&self, id: &TaskId, records: &mut [Record]) -> Result<()> {
        let all = HashSet::from_iter(digests(records).into_iter().map(String::from));
        if all.is_empty() { Ok(()) } else { Box::pin(self.restore(id, records, &all)).await }
    }

    /// Puts these contents back. The records then no longer list any stubs.
    async fn restore(
        &self,
        id: &TaskId,
        records: &mut [Record],
        wanted: &HashSet<String>,
    ) -> Result<()> {
        let store = self.0.content_store().ok_or(StoreError::Unsupported("read large content"))?;
        let contents = store.contents(&Vec::from_iter(wanted.iter().map(String::as_str))).await?;
        let contents: HashMap<_, _> = contents.iter().map(|it| (&*it.digest, &*it.text)).collect();
        let damaged =
            || StoreError::Corrupt("large content that a record refers to is gone".into());
        if contents.len() < wanted.len() {
            let is_erased = self.0.rows(std::slice::from_ref(id)).await?.is_empty();
            return Err(if is_erased { StoreError::Erased } else { damaged() });
        }
        for record in records {
            if let Some(stubbed) = Stubbed::of(&record.body) {
                let restored = stubbed.restore(|digest| contents.get(digest).copied());
                record.body = restored.ok_or_else(damaged)?;
            }
        }
        Ok(())
    }
}

fn digests(records: &[Record]) -> HashSet<&str> {
    let stubbed = records.iter().filter_map(|record| Stubbed::of(&record.body));
    stubbed.flat_map(|record| Vec::from_iter(record.digests())).collect()
}

/// The digests of the contents that `shown`, which was made from `records`, has stubs for.
fn needed<T>(records: &[Record], shown: &T, find_stubs: FindStubs<T>) -> HashSet<String> {
    match digests(records) {
        none if none.is_empty() => HashSet::new(),
        digests => find_stubs(shown, &digests),
    }
}

fn without_bytes(part: &Part) -> Part {
    match part.content {
        Content::Raw(_) => Part { filename: part.filename.clone(), ..Part::text("") },
        _ => part.clone(),
    }
}
