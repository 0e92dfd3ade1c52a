//! Reads a task from the store by folding its log, which means applying its entries in order.
//!
//! A log is folded only up to the position in the row that was passed in, so the result agrees with
//! that row even if the task has changed since. If one task's log cannot be read, only the reads of
//! that task fail.

use std::{slice, sync::Arc};

use taskhold_protocol::model::{
    ContextId, Metadata, Owner, Task, TaskId, TaskState, TaskStatus, Timestamp, limits::json_size,
};
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::{
    store::{Filter, Record, Result, Scope, Store, StoreError, TaskRow},
    task,
    task::{Entry, Event, Machine, Origin, Projection, View},
};

/// The most bytes of logs that are read for one page of tasks. The first task is always included,
/// even if it alone is larger.
pub(crate) const PAGE_BYTES: u64 = 8 << 20;
/// How much of a log is read at a time when a stream catches up from the store.
const TAIL_BYTES: usize = 1 << 20;
/// The most bytes of a conversation's earlier tasks that an agent is given.
const CONVERSATION_BYTES: usize = 16 << 20;
/// Logs above this size are folded on a blocking thread, so that they do not delay the other tokio
/// tasks on the current one.
const INLINE_BYTES: u64 = 256 << 10;

/// How many mebibytes of large logs the process may read at once, which bounds its memory. A log
/// above this size is read while no other large one is.
const FOLDING_MIB: u64 = 256;
static FOLDING: Semaphore = Semaphore::const_new(FOLDING_MIB as usize);

#[derive(Clone)]
pub struct TaskReader(pub Arc<dyn Store>);

/// A task's origin and its current view, or `None` if its log cannot be read.
pub type Read<'a> = Option<(&'a Origin, View)>;

pub struct Page<T = Task> {
    pub tasks: Vec<T>,
    /// Where the next page starts, if there is one.
    pub next: Option<(Timestamp, TaskId)>,
}

impl TaskReader {
    pub async fn machine(&self, row: &TaskRow) -> Result<Machine> {
        Ok(self.project::<()>(row).await?.0)
    }

    /// Folds the task's log into its state machine and, in the same pass, into the projection `P`.
    pub async fn project<P: Projection>(&self, row: &TaskRow) -> Result<(Machine, P)> {
        self.fold_one(row, |row, origin, entries| {
            let mut projection = P::default();
            projection.note(&Entry::Created(origin.clone()));
            let mut machine = Machine::new(row.id.clone(), row.context_id.clone(), origin);
            for entry in entries {
                let entry = entry?;
                projection.note(&entry);
                machine.apply(entry);
            }
            Ok((machine, projection))
        })
        .await
    }

    pub async fn view(&self, row: &TaskRow) -> Result<View> {
        self.view_at(row, u64::MAX).await
    }

    /// The task as it was after event `seq`.
    pub async fn view_at(&self, row: &TaskRow, seq: u64) -> Result<View> {
        self.fold_one(row, move |row, origin, entries| fold_view(row, &origin, entries, seq)).await
    }

    /// The next events after number `seq`. An empty list means that there are no more yet.
    pub async fn events(
        &self,
        id: &TaskId,
        context_id: &ContextId,
        seq: u64,
    ) -> Result<Vec<Event>> {
        events_after(id, context_id, &self.0.tail(id, seq, TAIL_BYTES).await?, seq)
    }

    pub async fn page(
        &self,
        owner: &Owner,
        filter: &Filter,
        after: Option<(Timestamp, &TaskId)>,
        size: usize,
        with_artifacts: bool,
    ) -> Result<Page> {
        let rows = self.0.list(owner, filter, after, size + 1).await?;
        let show = |row: &TaskRow, read: Read<'_>| {
            read.map_or_else(|| bare_task(row), |(_, view)| view.into())
        };
        self.page_of(rows, size, with_artifacts, show).await
    }

    /// Builds a page by calling `show` on the first `size` of `rows`, or on fewer if their logs are
    /// large. If any rows are left over, the page says where the next one starts.
    pub async fn page_of<T: Send + 'static>(
        &self,
        mut rows: Vec<TaskRow>,
        size: usize,
        with_artifacts: bool,
        show: fn(&TaskRow, Read<'_>) -> T,
    ) -> Result<Page<T>> {
        let mut bytes = 0;
        let within_budget = rows.iter().take_while(|row| {
            bytes += if with_artifacts { row.bytes } else { row.outline_bytes };
            bytes <= PAGE_BYTES
        });
        let length = within_budget.count().clamp(1, size);
        let next = (length < rows.len()).then(|| cursor(&rows[length - 1]));
        rows.truncate(length);

        let folded = self.fold(rows, !with_artifacts, move |row, origin, entries| {
            let mut made = entries
                .filter(|entry| with_artifacts || !entry.as_ref().is_ok_and(Entry::is_artifact));
            let view = fold_view(row, &origin, &mut made, u64::MAX)?;
            Ok(show(row, Some((&origin, view))))
        });
        let tasks = folded.await?.into_iter().map(|(row, shown)| {
            shown.unwrap_or_else(|error| {
                tracing::debug!(task = %row.id, %error, "listing a task from its row alone");
                show(&row, None)
            })
        });
        Ok(Page { tasks: tasks.collect(), next })
    }

    /// The rows of all unfinished tasks for which `is_wanted` holds, in the order of their ids.
    pub async fn unfinished(&self, is_wanted: impl Fn(&TaskRow) -> bool) -> Result<Vec<TaskRow>> {
        const PAGE: usize = 512;
        let mut rows = Vec::new();
        for state in TaskState::ALL.into_iter().filter(|state| !state.is_terminal()) {
            let filter = Filter { state: Some(state), ..Filter::default() };
            let mut last = None::<TaskRow>;
            loop {
                let after = last.as_ref().map(|row| (row.status_at, &row.id));
                let page = self.0.browse(&Scope::default(), &filter, after, PAGE).await?;
                let Some(end) = page.last().cloned() else { break };
                rows.extend(page.into_iter().filter(&is_wanted));
                last = Some(end);
            }
        }
        // A task that changed its state meanwhile may have been listed twice.
        rows.sort_by(|a, b| (&a.id, b.position).cmp(&(&b.id, a.position)));
        rows.dedup_by(|a, b| a.id == b.id);
        Ok(rows)
    }

    /// The last `limit` tasks of a conversation that were created before task `id`, oldest first.
    /// One whose log cannot be read is left out.
    pub async fn earlier_tasks(
        &self,
        owner: &Owner,
        context_id: &ContextId,
        id: &TaskId,
        limit: usize,
    ) -> Result<Vec<Task>> {
        let (mut tasks, mut bytes) = (Vec::new(), 0);
        for row in self.earlier_rows(owner, context_id, id, limit).await? {
            let task = match self.view(&row).await {
                Err(StoreError::Erased) => continue,
                Err(error @ StoreError::Corrupt(_)) => {
                    tracing::warn!(task = %id, %error, "leaving out an earlier task");
                    continue;
                }
                view => Task::from(view?),
            };
            bytes += json_size(&task);
            if bytes > CONVERSATION_BYTES {
                break;
            }
            tasks.push(task);
        }
        tasks.reverse();
        Ok(tasks)
    }

    /// The rows of the last `limit` tasks that were created before task `id`, newest first.
    ///
    /// Ids are UUIDv7, so they sort by creation time. The store lists by status time instead, where
    /// an old task that was answered late comes before newer tasks. So the rows are sorted here.
    async fn earlier_rows(
        &self,
        owner: &Owner,
        context_id: &ContextId,
        id: &TaskId,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        let filter = Filter { context_id: Some(context_id.clone()), ..Filter::default() };
        let (mut newest, mut after) = (Vec::new(), None::<(Timestamp, TaskId)>);
        loop {
            let from = after.as_ref().map(|(at, id)| (*at, id));
            let rows = self.0.list(owner, &filter, from, 100).await?;
            let Some((reached, last)) = rows.last().map(cursor) else { return Ok(newest) };
            newest.extend(rows.into_iter().filter(|row| row.id < *id));
            newest.sort_by(|a, b| b.id.cmp(&a.id));
            newest.truncate(limit);
            // A task is created no later than its status time, and the remaining rows have status
            // times up to `reached`. So none of them is newer than a task created after `reached`.
            let is_final = |oldest: &TaskRow| created_at(&oldest.id) > Some(reached);
            if newest.len() == limit && newest.last().is_none_or(is_final) {
                return Ok(newest);
            }
            after = Some((reached, last));
        }
    }

    async fn fold_one<T: Send + 'static>(&self, row: &TaskRow, fold: impl Fold<T>) -> Result<T> {
        self.fold(vec![row.clone()], false, fold).await?.pop().ok_or(StoreError::Erased)?.1
    }

    /// Folds the log of each row, with a separate result for each task. Tasks that have been erased
    /// since their rows were read are left out.
    async fn fold<T: Send + 'static>(
        &self,
        rows: Vec<TaskRow>,
        outline_only: bool,
        fold: impl Fold<T>,
    ) -> Result<Vec<(TaskRow, Result<T>)>> {
        let ids: Vec<_> = rows.iter().map(|row| row.id.clone()).collect();
        let size = |row: &TaskRow| if outline_only { row.outline_bytes } else { row.bytes };
        let bytes: u64 = rows.iter().map(size).sum();
        let permit = match (bytes >> 20).min(FOLDING_MIB) {
            0 => None,
            mebibytes => FOLDING.acquire_many(mebibytes as u32).await.ok(),
        };
        let logs = separate_logs(&*self.0, &ids, outline_only).await?;
        let work = move || {
            let _permit = permit;
            let fold_log = |row: &TaskRow, log: Vec<Record>| {
                if !outline_only {
                    check_is_whole(row, &log)?;
                }
                let mut entries = entries(row, log);
                match entries.next().transpose()? {
                    Some(Entry::Created(origin)) => fold(row, origin, &mut entries),
                    _ => Err(no_origin(&row.id)),
                }
            };
            let stored = rows.into_iter().zip(logs);
            let stored = stored.filter(|(_, log)| !log.as_ref().is_ok_and(Vec::is_empty));
            Vec::from_iter(stored.map(|(row, log)| {
                let folded = log.and_then(|log| fold_log(&row, log));
                (row, folded)
            }))
        };
        if bytes <= INLINE_BYTES {
            return Ok(work());
        }
        tokio::task::spawn_blocking(work).await.map_err(StoreError::unavailable)
    }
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

type Entries<'a> = &'a mut dyn Iterator<Item = Result<Entry>>;

/// A function that builds a `T` from a task's row, its origin and the rest of its entries.
trait Fold<T>: Fn(&TaskRow, Arc<Origin>, Entries<'_>) -> Result<T> + Send + 'static {}
impl<T, F: Fn(&TaskRow, Arc<Origin>, Entries<'_>) -> Result<T> + Send + 'static> Fold<T> for F {}

fn fold_view(row: &TaskRow, origin: &Origin, entries: Entries<'_>, seq: u64) -> Result<View> {
    let mut view = View::new(row.id.clone(), row.context_id.clone(), origin);
    while view.seq < seq
        && let Some(entry) = entries.next()
    {
        view.apply(entry?);
    }
    Ok(view)
}

/// Decodes one record at a time, and frees each as it goes.
fn entries(row: &TaskRow, log: Vec<Record>) -> impl Iterator<Item = Result<Entry>> {
    log.into_iter().take_while(|record| record.position <= row.position).flat_map(|record| {
        let (entries, error) = match decode(&row.id, &record) {
            Ok(entries) => (entries, None),
            Err(error) => (Vec::new(), Some(Err(error))),
        };
        entries.into_iter().map(Ok).chain(error)
    })
}

fn decode(id: &TaskId, record: &Record) -> Result<Vec<Entry>> {
    let position = record.position;
    task::decode(&record.body)
        .map_err(|why| StoreError::Corrupt(format!("record {position} of task {id} {why}")))
}

/// Fails if a record is missing. Such a log might still fold without an error, and its task would
/// then run a finished step again.
fn check_is_whole(row: &TaskRow, log: &[Record]) -> Result<()> {
    let mut positions = log.iter().map(|record| record.position);
    match (1..=row.position).find(|expected| positions.next() != Some(*expected)) {
        Some(lost) => {
            Err(StoreError::Corrupt(format!("record {lost} of task {} is missing", row.id)))
        }
        None => Ok(()),
    }
}

fn no_origin(id: &TaskId) -> StoreError {
    StoreError::Corrupt(format!("task {id} has no first record"))
}

fn created_at(id: &TaskId) -> Option<Timestamp> {
    let (seconds, nanos) = Uuid::parse_str(id).ok()?.get_timestamp()?.to_unix();
    Some(Timestamp::from_millis(seconds as i64 * 1000 + i64::from(nanos / 1_000_000)))
}

fn cursor(row: &TaskRow) -> (Timestamp, TaskId) {
    (row.status_at, row.id.clone())
}
