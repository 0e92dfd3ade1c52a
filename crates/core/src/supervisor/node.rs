//! What all the actors of one process share.

use std::{
    slice,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use metrics::{counter, histogram};
use taskhold_protocol::model::{Error, NodeId, TaskId, limits};
use tokio::sync::{Semaphore, watch};

use super::{admission::Admission, lease::Lease};
use crate::{
    reader::TaskReader,
    store::{Batcher, EraseStore, PushStore, Store, StoreError, TaskRow, Write, Written},
    task::Trial,
    tenant::Directory,
};

#[derive(Clone, Debug)]
pub struct Settings {
    /// The most tasks that run at once, over all tenants.
    pub max_running: usize,
    /// The most that one task may store.
    pub max_task_bytes: usize,
    /// Whether the words of messages are indexed.
    pub search: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_running: 10_000, max_task_bytes: limits::TASK_BYTES, search: true }
    }
}

pub struct Node {
    pub id: NodeId,
    pub store: Arc<dyn Store>,
    pub reader: TaskReader,
    pub tenants: Arc<Directory>,
    pub lease: Lease,
    pub writer: Batcher<Write, Written>,
    /// Notifies when some task may have changed on any node, and when this node begins to drain.
    pub changes: watch::Sender<()>,
    pub(super) admission: Arc<Admission>,
    /// Limits how many suspects are on trial in this process at once.
    pub(super) trials: Arc<Semaphore>,
    pub(super) max_task_bytes: usize,
    pub indexes_words: bool,
    draining: AtomicBool,
}

impl Node {
    pub(super) fn new(store: Arc<dyn Store>, tenants: Arc<Directory>, settings: Settings) -> Self {
        let changes = watch::Sender::new(());
        let (committer, announcer) = (store.clone(), changes.clone());
        let writer = Batcher::spawn(move |writes: Vec<Write>| {
            let (store, changes) = (committer.clone(), announcer.clone());
            async move {
                let started = Instant::now();
                let written = store.commit(&writes).await;
                changes.send_replace(());
                histogram!("taskhold_commit_seconds").record(started.elapsed());
                histogram!("taskhold_commit_batch_size").record(writes.len() as f64);
                written.inspect_err(|_| counter!("taskhold_commits_failed_total").increment(1))
            }
        });
        Self {
            id: NodeId::generate(),
            reader: TaskReader(store.clone()),
            indexes_words: settings.search && store.search().is_some(),
            store,
            tenants,
            lease: Lease::default(),
            writer,
            changes,
            admission: Arc::new(Admission::new(settings.max_running)),
            trials: Arc::new(Semaphore::new(Trial::MOST_TOGETHER as usize)),
            max_task_bytes: settings.max_task_bytes,
            draining: AtomicBool::new(false),
        }
    }

    /// The task's row as it is stored now, whoever owns it.
    pub async fn row(&self, id: &TaskId) -> Result<TaskRow, Error> {
        self.store.rows(slice::from_ref(id)).await?.pop().ok_or(Error::TaskNotFound)
    }

    pub fn push_store(&self) -> Result<&dyn PushStore, StoreError> {
        self.store.push().ok_or(StoreError::Unsupported("keep push configs"))
    }

    pub fn eraser(&self) -> Result<&dyn EraseStore, StoreError> {
        self.store.eraser().ok_or(StoreError::Unsupported("erase tasks"))
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Acquire)
    }

    pub(super) fn begin_draining(&self) {
        self.draining.store(true, Ordering::Release);
        self.changes.send_replace(());
    }

    pub(super) fn runs(&self, row: &TaskRow) -> bool {
        row.assignment.node() == Some(&self.id)
    }

    pub(super) fn another_runs(&self, row: &TaskRow) -> bool {
        row.assignment.node().is_some_and(|node| *node != self.id)
    }
}
