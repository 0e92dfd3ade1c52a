//! Folds the records of one log, and bounds the memory and the time that large logs take.

use std::sync::Arc;

use taskhold_protocol::model::TaskId;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    store::{Record, Result, StoreError, TaskRow},
    task,
    task::{Entry, Machine, Origin, Projection, View, snapshot::Snapshot},
};

/// Logs above this size are folded on a blocking thread, so that they do not delay the other tokio
/// tasks on the current one.
const INLINE_BYTES: usize = 256 << 10;

/// How many mebibytes of large logs the process may read at once, which bounds its memory. A log
/// above this size is read while no other large one is.
const FOLDING_MIB: u64 = 256;
static FOLDING: Semaphore = Semaphore::const_new(FOLDING_MIB as usize);

/// Waits until the process may read logs of this size.
pub(super) async fn reserve(bytes: u64) -> Option<SemaphorePermit<'static>> {
    match (bytes >> 20).min(FOLDING_MIB) {
        0 => None,
        mebibytes => FOLDING.acquire_many(mebibytes as u32).await.ok(),
    }
}

/// Does `work` on logs of this size.
pub(super) async fn work_on<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if bytes <= INLINE_BYTES {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work).await.map_err(StoreError::unavailable)
}

/// A task's records, up to the position in its row.
pub(super) struct Log {
    pub row: TaskRow,
    pub records: Vec<Record>,
    starts_with_snapshot: bool,
}

impl Log {
    /// Some of a task's records, with the first among them.
    pub(super) fn outline(row: TaskRow, mut records: Vec<Record>) -> Result<Self> {
        if records.is_empty() {
            return Err(StoreError::Erased);
        }
        records.retain(|record| record.position <= row.position);
        Ok(Self { row, records, starts_with_snapshot: false })
    }

    pub(super) fn whole(row: TaskRow, records: Vec<Record>) -> Result<Self> {
        Self::outline(row, records)?.with_none_missing(1)
    }

    pub(super) fn from_snapshot(row: TaskRow, records: Vec<Record>) -> Result<Self> {
        let first = records.first().map_or(1, |snapshot| snapshot.position);
        Self { starts_with_snapshot: true, ..Self::outline(row, records)? }.with_none_missing(first)
    }

    /// Fails if a record is missing. Such a log might still fold without an error, and its task
    /// would then run a finished step again.
    fn with_none_missing(self, first: u64) -> Result<Self> {
        let (row, mut positions) = (&self.row, self.records.iter().map(|it| it.position));
        match (first..=row.position).find(|expected| positions.next() != Some(*expected)) {
            Some(lost) => {
                Err(StoreError::Corrupt(format!("record {lost} of task {} is missing", row.id)))
            }
            None => Ok(self),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.records.iter().map(|record| record.body.len()).sum()
    }

    /// Frees each record as it goes.
    pub(super) fn into_machine<P: Projection>(self) -> Result<(Machine, P)> {
        let TaskRow { id, context_id, .. } = self.row;
        let mut entries = self.records.into_iter().flat_map(|record| entries_of(&id, &record));
        let (origin, mut projection) = (origin(&id, &mut entries)?, P::default());
        projection.note(&Entry::Created(origin.clone()));
        let mut machine = Machine::new(id.clone(), context_id, origin);
        for entry in entries {
            let entry = entry?;
            projection.note(&entry);
            machine.apply(entry);
        }
        Ok((machine, projection))
    }

    /// The task as it was after event `seq`.
    pub(super) fn view(&self, seq: u64) -> Result<View> {
        let TaskRow { id, context_id, .. } = &self.row;
        let (snapshot, records) = self.records.split_at(self.starts_with_snapshot.into());
        let mut entries = records.iter().flat_map(|record| entries_of(id, record));
        let mut view = match snapshot {
            [snapshot] => serde_json::from_str::<Snapshot>(&snapshot.body)
                .map_err(|_| StoreError::Corrupt(format!("the snapshot of task {id} is damaged")))?
                .into_view(id.clone(), context_id.clone()),
            _ => View::new(id.clone(), context_id.clone(), &*origin(id, &mut entries)?),
        };
        while view.seq < seq
            && let Some(entry) = entries.next()
        {
            view.apply(entry?);
        }
        Ok(view)
    }

    /// How the task began, and how it is now.
    pub(super) fn origin_and_view(&self, with_artifacts: bool) -> Result<(Arc<Origin>, View)> {
        let TaskRow { id, context_id, .. } = &self.row;
        let mut entries = self.records.iter().flat_map(|record| entries_of(id, record));
        let origin = origin(id, &mut entries)?;
        let mut view = View::new(id.clone(), context_id.clone(), &origin);
        for entry in entries {
            match entry? {
                entry if entry.is_artifact() && !with_artifacts => {}
                entry => view.apply(entry),
            }
        }
        Ok((origin, view))
    }
}

fn origin(id: &TaskId, entries: &mut impl Iterator<Item = Result<Entry>>) -> Result<Arc<Origin>> {
    match entries.next().transpose()? {
        Some(Entry::Created(origin)) => Ok(origin),
        _ => Err(StoreError::Corrupt(format!("task {id} has no first record"))),
    }
}

fn entries_of(id: &TaskId, record: &Record) -> impl Iterator<Item = Result<Entry>> + use<> {
    let (entries, error) = match decode(id, record) {
        Ok(entries) => (entries, None),
        Err(error) => (Vec::new(), Some(Err(error))),
    };
    entries.into_iter().map(Ok).chain(error)
}

pub(super) fn decode(id: &TaskId, record: &Record) -> Result<Vec<Entry>> {
    let position = record.position;
    task::decode(&record.body)
        .map_err(|why| StoreError::Corrupt(format!("record {position} of task {id} {why}")))
}
