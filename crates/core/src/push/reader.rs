//! Reads the events that configs have yet to deliver, with as few store queries as possible.
//!
//! Most tasks are small, so concurrent reads are batched: one query fetches all their rows, and a
//! second fetches all their logs. Only a large task's log is read separately.

use std::{collections::HashMap, sync::Arc};

use taskhold_protocol::model::TaskId;

use crate::{
    reader::{TaskReader, events_after, separate_logs},
    store::{Batcher, Record, Result, Store, TaskRow},
    task::Event,
};

const SMALL_BYTES: u64 = 16 << 10;
/// How much of a large task's log one job keeps in memory, unless a single record is larger.
const TAIL_BYTES: usize = 128 << 10;

pub(super) struct EventReader {
    large: TaskReader,
    tasks: Batcher<TaskId, Option<Arc<Snapshot>>>,
}

pub(super) struct Snapshot {
    pub row: TaskRow,
    /// The whole log, if it is small and the store could read it.
    log: Option<Vec<Record>>,
}

impl EventReader {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        let large = TaskReader(store.clone());
        Self { large, tasks: Batcher::spawn(move |ids| snapshots(store.clone(), ids)) }
    }

    pub(super) async fn task(&self, id: &TaskId) -> Result<Option<Arc<Snapshot>>> {
        self.tasks.submit(id.clone(), 0).await
    }

    /// The next events after number `seq`, going no further than the snapshot's row.
    pub(super) async fn events(
        &self,
        Snapshot { row, log }: &Snapshot,
        seq: u64,
    ) -> Result<Vec<Event>> {
        let records = match log {
            Some(log) => log,
            None => &self.large.tail(&row.id, seq, TAIL_BYTES).await?,
        };
        let wanted = records.iter().filter(|r| r.seq > seq && r.position <= row.position);
        events_after(&row.id, &row.context_id, wanted, seq)
    }
}

async fn snapshots(store: Arc<dyn Store>, ids: Vec<TaskId>) -> Result<Vec<Option<Arc<Snapshot>>>> {
    let mut distinct = ids.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let rows = store.rows(&distinct).await?;

    let small = rows.iter().filter(|row| row.bytes <= SMALL_BYTES);
    let small: Vec<_> = small.map(|row| row.id.clone()).collect();
    let logs =
        if small.is_empty() { Vec::new() } else { separate_logs(&*store, &small, false).await? };
    let readable = small.into_iter().zip(logs).filter_map(|(id, log)| Some((id, log.ok()?)));
    let mut logs: HashMap<_, _> = readable.collect();

    let found: HashMap<_, _> = (rows.into_iter())
        .map(|row| (row.id.clone(), Arc::new(Snapshot { log: logs.remove(&row.id), row })))
        .collect();
    Ok(ids.iter().map(|id| found.get(id).cloned()).collect())
}
