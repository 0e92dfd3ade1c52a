//! The task as clients see it, which is built by applying its events in order.

use std::{ops::Deref, sync::Arc};

use indexmap::IndexMap;
use serde::Serialize;
use taskhold_protocol::model::{
    Artifact, ArtifactId, ArtifactUpdate, Chunk, ContextId, Message, Metadata, StatusUpdate,
    StreamResponse, Task, TaskId, TaskState, TaskStatus,
};

use super::{Entry, Origin, history::History};

/// How far back in the history an ordinary status message is looked for. It repeats when it is
/// restored after a few notices, so a short search is enough.
const REPEATS_WITHIN: usize = 16;

/// How much of a task its reader needs.
#[derive(Clone, Copy, Debug)]
pub enum Detail {
    /// No artifacts, history or metadata.
    Status,
    /// At least this many of the newest messages, or all of them, and everything else.
    Task { history: Option<usize> },
}

/// One item of a task's stream. All its readers share one copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Counts the task's events from 1, with no gap.
    pub seq: u64,
    pub response: Arc<StreamResponse>,
}

impl Event {
    /// The event that `entry` stands for, if it is one.
    pub fn of(entry: Entry, seq: u64, id: &TaskId, context_id: &ContextId) -> Option<Self> {
        let (task_id, context_id) = (id.clone(), context_id.clone());
        let response = match entry {
            Entry::Created(origin) => {
                StreamResponse::Task(View::new(task_id, context_id, &origin).into())
            }
            Entry::Moved(status) | Entry::NoticeShown(status) => {
                let metadata = Metadata::new();
                StreamResponse::StatusUpdate(StatusUpdate { task_id, context_id, status, metadata })
            }
            Entry::Reported { status, metadata, .. } => {
                StreamResponse::StatusUpdate(StatusUpdate { task_id, context_id, status, metadata })
            }
            Entry::Wrote { chunk, .. } => {
                StreamResponse::ArtifactUpdate(ArtifactUpdate { task_id, context_id, chunk })
            }
            Entry::Restored(artifact) => {
                let chunk = artifact.into();
                StreamResponse::ArtifactUpdate(ArtifactUpdate { task_id, context_id, chunk })
            }
            _ => return None,
        };
        Some(Self { seq, response: Arc::new(response) })
    }
}

impl Deref for Event {
    type Target = StreamResponse;

    fn deref(&self) -> &StreamResponse {
        &self.response
    }
}

/// A task as clients see it after event `seq`.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub id: TaskId,
    pub context_id: ContextId,
    pub seq: u64,
    pub status: TaskStatus,
    pub(super) artifacts: IndexMap<ArtifactId, Artifact>,
    history: History,
    pub(super) metadata: Metadata,
}

impl View {
    /// The task after its first entry.
    pub fn new(id: TaskId, context_id: ContextId, origin: &Origin) -> Self {
        Self {
            id,
            context_id,
            seq: 1,
            status: TaskStatus { state: TaskState::Submitted, message: None, timestamp: origin.at },
            artifacts: IndexMap::new(),
            history: Vec::from_iter(origin.preamble.iter().chain([&origin.message]).cloned())
                .into(),
            metadata: Metadata::new(),
        }
    }

    pub fn state(&self) -> TaskState {
        self.status.state
    }

    pub fn history(&self) -> &[Message] {
        self.history.newest(usize::MAX)
    }

    /// Everything that a client would see, for serializing without a copy.
    pub fn shown(&self) -> impl Serialize {
        (&self.status, Vec::from_iter(self.artifacts.values()), self.history(), &self.metadata)
    }

    pub fn has_message(&self, message: &Message) -> bool {
        self.history.contains(message)
    }

    /// A copy that can follow the task's events, and that costs no more than `detail` asks for.
    pub fn copy(&self, detail: Detail) -> Self {
        let (artifacts, history, metadata) = match detail {
            Detail::Status => Default::default(),
            Detail::Task { history } => {
                let count = history.map_or(usize::MAX, |it| it.saturating_add(REPEATS_WITHIN));
                let history = self.history.newest(count).to_vec().into();
                (self.artifacts.clone(), history, self.metadata.clone())
            }
        };
        let (id, context_id) = (self.id.clone(), self.context_id.clone());
        let (seq, status) = (self.seq, self.status.clone());
        Self { id, context_id, seq, status, artifacts, history, metadata }
    }

    /// Folds in any entry after the first.
    pub fn apply(&mut self, entry: Entry) {
        self.seq += u64::from(entry.is_event());
        if let Some(message) = entry.client_message() {
            self.history.push(message.clone());
        }
        match entry {
            Entry::Moved(status) | Entry::NoticeShown(status) => self.set_status(status),
            Entry::Reported { status, metadata, .. } => {
                self.set_status(status);
                self.metadata.extend(metadata);
            }
            Entry::Wrote { chunk, .. } => self.write(chunk),
            Entry::Restored(artifact) => self.write(artifact.into()),
            _ => {}
        }
    }

    /// Folds in the next event of a stream.
    pub fn follow(&mut self, event: &Event) {
        self.seq = event.seq;
        match &*event.response {
            StreamResponse::StatusUpdate(update) => {
                self.set_status(update.status.clone());
                self.metadata.extend(update.metadata.clone());
            }
            StreamResponse::ArtifactUpdate(update) => self.write(update.chunk.clone()),
            StreamResponse::Task(_) | StreamResponse::Message(_) => {}
        }
    }

    fn set_status(&mut self, status: TaskStatus) {
        if let Some(message) = &status.message {
            // Do not add the same message to the history twice. A question repeats when a timer
            // wakes the task and it parks on that question again.
            let is_repeat = match status.state.is_interrupted() {
                true => self.history.contains(message),
                false => self.history.newest(REPEATS_WITHIN).contains(message),
            };
            if !is_repeat {
                self.history.push(message.clone());
            }
        }
        self.status = status;
    }

    fn write(&mut self, Chunk { artifact, append, .. }: Chunk) {
        match self.artifacts.get_mut(&artifact.artifact_id) {
            Some(existing) if append => existing.extend(artifact),
            _ if artifact.parts.is_empty() => {
                self.artifacts.shift_remove(&artifact.artifact_id);
            }
            _ => {
                self.artifacts.insert(artifact.artifact_id.clone(), artifact);
            }
        }
    }
}

/// Lets the reader of a stream fold its events into the task that it opened with. A task does not
/// say which event it is at, so `seq` is 0 until the next one.
impl From<Task> for View {
    fn from(task: Task) -> Self {
        let Task { id, context_id, status, artifacts, history, metadata } = task;
        let artifacts = artifacts.into_iter().map(|it| (it.artifact_id.clone(), it)).collect();
        Self { id, context_id, seq: 0, status, artifacts, history: history.into(), metadata }
    }
}

impl From<View> for Task {
    fn from(view: View) -> Self {
        let View { id, context_id, status, artifacts, history, metadata, .. } = view;
        let artifacts = artifacts.into_values().collect();
        Self { id, context_id, status, artifacts, history: history.into(), metadata }
    }
}
