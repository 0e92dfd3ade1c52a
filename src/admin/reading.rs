//! What an operator is shown of a task's log, beyond the task's present state.

use std::collections::HashSet;

use taskhold_core::task::{Entry, Failure, Projection, Timeline};
use taskhold_protocol::model::{ArtifactId, Content, Task};

#[derive(Default)]
pub(super) struct Reading {
    pub timeline: Timeline,
    pub errors: Errors,
    pub streamed: Streamed,
}

/// The errors that a task ended with. Its caller may be shown neither.
#[derive(Default)]
pub(super) struct Errors {
    pub cause: Option<Failure>,
    pub hook: Option<Failure>,
}

/// The artifacts that were written a chunk at a time.
#[derive(Default)]
pub(super) struct Streamed(HashSet<ArtifactId>);

impl Projection for Reading {
    fn note(&mut self, entry: &Entry) {
        self.timeline.note(entry);
        match entry {
            Entry::GaveUp(error) => self.errors.cause = Some(error.clone()),
            Entry::HookFailed { error, .. } => self.errors.hook = Some(error.clone()),
            Entry::Wrote { chunk, .. } if chunk.append => {
                self.streamed.0.insert(chunk.artifact.artifact_id.clone());
            }
            _ => {}
        }
    }
}

impl Streamed {
    /// Joins the chunks of each streamed text into one part. Parts that were written together stay
    /// apart, because their author meant them to be.
    pub(super) fn join(&self, mut task: Task) -> Task {
        for artifact in task.artifacts.iter_mut().filter(|it| self.0.contains(&it.artifact_id)) {
            artifact.parts.dedup_by(|next, part| match (&mut part.content, &next.content) {
                (Content::Text(text), Content::Text(more)) if part.filename == next.filename => {
                    text.push_str(more);
                    true
                }
                _ => false,
            });
        }
        task
    }
}
