//! Reads many tasks at once, for lists.

use serde::Serialize;
use taskhold_protocol::model::{Task, TaskId, TaskState, Timestamp};

use super::{
    TaskReader, bare_task,
    folding::{Log, reserve},
    separate_logs, trimmed,
};
use crate::{
    store::{Filter, Result, Scope, StoreError, TaskRow},
    task::{Origin, View, contents::stubs_in},
};

/// The most bytes of logs that are read for one page of tasks. The first task is always included,
/// even if it alone is larger.
const PAGE_BYTES: u64 = 8 << 20;

/// A task's origin and its current view, or `None` if its log cannot be read.
pub type Read<'a> = Option<(&'a Origin, View)>;

pub struct Page<T = Task> {
    pub tasks: Vec<T>,
    /// Where the next page starts, if there is one.
    pub next: Option<(Timestamp, TaskId)>,
}

impl TaskReader {
    /// Like [`page_of`](Self::page_of), for whole tasks with only their last `history` messages.
    pub async fn tasks(
        &self,
        rows: Vec<TaskRow>,
        size: usize,
        with_artifacts: bool,
        history: Option<usize>,
    ) -> Result<Page> {
        let show = move |row: &TaskRow, read: Read<'_>| {
            read.map_or_else(|| bare_task(row), |(_, view)| trimmed(view, history))
        };
        self.page_of(rows, size, with_artifacts, show).await
    }

    /// Builds a page by calling `show` on the first `size` of `rows`, or on fewer if their logs are
    /// large. If any rows are left over, the page says where the next one starts. Tasks that have
    /// been erased since their rows were read are left out.
    pub async fn page_of<T: Serialize + Send + 'static>(
        &self,
        mut rows: Vec<TaskRow>,
        size: usize,
        with_artifacts: bool,
        show: impl Fn(&TaskRow, Read<'_>) -> T + Copy + Send + Sync + 'static,
    ) -> Result<Page<T>> {
        let (length, bytes) = page_extent(&rows, size, with_artifacts);
        let next = (length < rows.len()).then(|| cursor(&rows[length - 1]));
        rows.truncate(length);

        let _room = reserve(bytes).await;
        let ids = Vec::from_iter(rows.iter().map(|row| row.id.clone()));
        let logs = separate_logs(&*self.0, &ids, !with_artifacts).await?;
        let fold = move |log: &Log| {
            let (origin, view) = log.origin_and_view(with_artifacts)?;
            Ok(show(&log.row, Some((&origin, view))))
        };
        let mut tasks = Vec::new();
        for (row, records) in rows.into_iter().zip(logs) {
            let to_log = if with_artifacts { Log::whole } else { Log::outline };
            let shown = async { self.show(to_log(row.clone(), records?)?, fold, stubs_in).await };
            match shown.await {
                Ok(task) => tasks.push(task),
                Err(StoreError::Erased) => {}
                Err(error @ StoreError::Corrupt(_)) => {
                    tracing::debug!(task = %row.id, %error, "listing a task from its row alone");
                    tasks.push(show(&row, None));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Page { tasks, next })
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
}

/// How many of `rows` make a page of at most `size`, and the size of their logs.
pub(crate) fn page_extent(rows: &[TaskRow], size: usize, with_artifacts: bool) -> (usize, u64) {
    let (mut length, mut bytes) = (0, 0);
    for row in rows.iter().take(size) {
        let with_row = bytes + if with_artifacts { row.bytes } else { row.outline_bytes };
        if length > 0 && with_row > PAGE_BYTES {
            break;
        }
        (length, bytes) = (length + 1, with_row);
    }
    (length, bytes)
}

pub(super) fn cursor(row: &TaskRow) -> (Timestamp, TaskId) {
    (row.status_at, row.id.clone())
}
