//! A copy of a task's view, so that reading an old task need not fold its whole log.
//!
//! A snapshot is only a short cut. The log still has everything, and a run always reads the log.

use serde::{Deserialize, Serialize};
use taskhold_protocol::model::{
    Artifact, Chunk, Content, ContextId, Message, Metadata, Part, Task, TaskId, TaskStatus, limits,
};

use super::{Entry, View, contents::LARGE_BYTES, footprint::Footprint, stored};

/// A task has no snapshot until it is this old. Its age is the number of its events and records.
pub const FIRST_AT_AGE: u64 = 256;
/// Snapshots are far enough apart to add about this many bytes of writing to each event.
const BYTES_PER_EVENT: usize = 256;
/// Joined text is kept in pieces that are too small to be cut out, even if escaped. Otherwise each
/// snapshot would leave a copy of it behind.
const PIECE_BYTES: usize = LARGE_BYTES / 8;

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    v: u8,
    seq: u64,
    #[serde(with = "stored")]
    status: TaskStatus,
    #[serde(with = "stored")]
    history: Vec<Message>,
    metadata: Metadata,
    #[serde(with = "stored")]
    chunks: Vec<Chunk>,
}

impl Snapshot {
    /// Whether to take one with the commit that makes the task `age` old. The rule needs no memory
    /// of the last snapshot, so it holds across wakes.
    pub fn is_due(view: &View, age_before: u64, age: u64) -> bool {
        let passes = |interval: u64| age / interval > age_before / interval;
        if view.state().is_terminal() {
            return age >= FIRST_AT_AGE;
        }
        passes(FIRST_AT_AGE)
            && passes((view.footprint() / BYTES_PER_EVENT).next_power_of_two() as u64)
    }

    /// The snapshot of `view`, as JSON.
    pub fn take(view: &View) -> String {
        let Task { status, history, metadata, artifacts, .. } = view.clone().into();
        let chunks = artifacts.into_iter().flat_map(in_chunks).collect();
        let snapshot = Self { v: 2, seq: view.seq, status, history, metadata, chunks };
        serde_json::to_string(&snapshot).expect("a task is plain data")
    }

    pub fn into_view(self, id: TaskId, context_id: ContextId) -> View {
        let Self { seq, status, history, metadata, chunks, .. } = self;
        let artifacts = Vec::new();
        let mut view = View::from(Task { id, context_id, status, artifacts, history, metadata });
        chunks.into_iter().for_each(|chunk| view.apply(Entry::Wrote { chunk, step: None }));
        view.seq = seq;
        view
    }
}

/// The chunks that build `artifact` again.
fn in_chunks(mut artifact: Artifact) -> [Chunk; 2] {
    let (is_long, mut pieces) = (artifact.parts.len() >= limits::SEPARATE_PARTS, Vec::new());
    if let Some(last) = artifact.parts.last_mut().filter(|_| is_long)
        && let Content::Text(text) = &mut last.content
    {
        let joined = text.split_off(text.floor_char_boundary(PIECE_BYTES));
        let mut rest = joined.as_str();
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            pieces.push(Part { content: Content::Text(piece.into()), ..last.clone() });
            rest = after;
        }
    }
    let rest = Artifact { name: None, ..Artifact::new(&*artifact.artifact_id, pieces) };
    [artifact.into(), rest.appended()]
}
