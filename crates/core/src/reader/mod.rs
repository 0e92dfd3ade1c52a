//! Reads a task from the store by folding its log, which means applying its entries in order.
//!
//! A log is folded only up to the position in the row that was passed in, so the result agrees with
//! that row even if the task has changed since. If one task's log cannot be read, only the reads of
//! that task fail. Large content is read only if the result would show it.

mod contents;
mod earlier;
mod folding;
mod pages;

use std::{slice, sync::Arc};

use taskhold_protocol::model::{ContextId, Metadata, Task, TaskId, TaskStatus};

use self::folding::{Log, decode, reserve, work_on};
pub(crate) use self::pages::page_extent;
pub use self::pages::{Page, Read};
use crate::{
    store::{Record, Result, Store, StoreError, TaskRow},
    task::{Entry, Event, Machine, Projection, View, contents::stubs_in, snapshot},
};

/// How much of a log is read at a time when a stream catches up from the store.
const TAIL_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct TaskReader(pub Arc<dyn Store>);

impl TaskReader {
    pub async fn machine(&self, row: &TaskRow) -> Result<Machine> {
        Ok(self.project::<()>(row).await?.0)
    }

    /// Folds the task's log into its state machine and, in the same pass, into the projection `P`.
    pub async fn project<P: Projection>(&self, row: &TaskRow) -> Result<(Machine, P)> {
        let _room = reserve(row.bytes).await;
        let mut log = self.whole_log(row).await?;
        self.restore_all(&log.row.id, &mut log.records).await?;
        work_on(log.bytes(), move || log.into_machine()).await?
    }

    pub async fn view(&self, row: &TaskRow) -> Result<View> {
        self.view_at(row, u64::MAX).await
    }

    /// The task as it was after event `seq`.
    pub async fn view_at(&self, row: &TaskRow, seq: u64) -> Result<View> {
        let _room = reserve(row.bytes).await;
        let log = self.log_for_view(row, seq).await?;
        self.show(log, move |log| log.view(seq), |view, all| stubs_in(&view.shown(), all)).await
    }

    /// The task, with only the last `history` messages of its history.
    pub async fn task(&self, row: &TaskRow, history: Option<usize>) -> Result<Task> {
        let _room = reserve(row.bytes).await;
        let log = self.log_for_view(row, u64::MAX).await?;
        self.show(log, move |log| Ok(trimmed(log.view(u64::MAX)?, history)), stubs_in).await
    }

    /// The next events after number `seq`. An empty list means that there are no more yet.
    pub async fn events(
        &self,
        id: &TaskId,
        context_id: &ContextId,
        seq: u64,
    ) -> Result<Vec<Event>> {
        events_after(id, context_id, &self.tail(id, seq, TAIL_BYTES).await?, seq)
    }

    async fn whole_log(&self, row: &TaskRow) -> Result<Log> {
        let records = self.0.logs(slice::from_ref(&row.id), false).await?.pop();
        Log::whole(row.clone(), records.unwrap_or_default())
    }

    /// The shortest log that gives the task as it was after event `seq`.
    async fn log_for_view(&self, row: &TaskRow, seq: u64) -> Result<Log> {
        if row.age() >= snapshot::FIRST_AT_AGE {
            let records = self.0.log_from_snapshot(&row.id).await?;
            if records.first().is_some_and(|it| it.position <= row.position && it.seq < seq) {
                return Log::from_snapshot(row.clone(), records);
            }
        }
        self.whole_log(row).await
    }
}

fn trimmed(view: View, history: Option<usize>) -> Task {
    let mut task = Task::from(view);
    task.trim_history(history);
    task
}

/// Builds a task from its row alone, for when its log cannot be read.
pub fn bare_task(row: &TaskRow) -> Task {
    Task {
        id: row.id.clone(),
        context_id: row.context_id.clone(),
        status: TaskStatus { state: row.state, message: None, timestamp: row.status_at },
        artifacts: Vec::new(),
        history: Vec::new(),
        metadata: Metadata::new(),
    }
}

/// Like [`TaskStore::logs`](crate::store::TaskStore::logs), but with a separate result for each
/// log, so that one corrupt log does not fail the others.
pub async fn separate_logs(
    store: &dyn Store,
    ids: &[TaskId],
    outline_only: bool,
) -> Result<Vec<Result<Vec<Record>>>> {
    match store.logs(ids, outline_only).await {
        Err(StoreError::Corrupt(_)) => {}
        logs => return Ok(logs?.into_iter().map(Ok).collect()),
    }
    let mut logs = Vec::new();
    for id in ids {
        logs.push(match store.logs(slice::from_ref(id), outline_only).await {
            Err(error @ StoreError::Corrupt(_)) => Err(error),
            log => Ok(log?.pop().unwrap_or_default()),
        });
    }
    Ok(logs)
}

/// The events in `records` after number `seq`.
pub fn events_after<'a>(
    id: &TaskId,
    context_id: &ContextId,
    records: impl IntoIterator<Item = &'a Record>,
    seq: u64,
) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for record in records {
        let mut entries = decode(id, record)?;
        entries.retain(Entry::is_event);
        let numbers = (record.seq + 1).saturating_sub(entries.len() as u64)..;
        let unseen = entries.into_iter().zip(numbers).filter(|(_, number)| *number > seq);
        events.extend(unseen.filter_map(|(entry, seq)| Event::of(entry, seq, id, context_id)));
    }
    Ok(events)
}
