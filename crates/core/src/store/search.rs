//! The part of a store that finds tasks by the words of their messages.

use async_trait::async_trait;
use taskhold_protocol::model::{TaskId, TenantId};

use super::{Filter, Record, Result, Scope, TaskRow};

/// Keeps a set of words for each task, and an index of them.
///
/// A commit only notes that its record [has words](super::WriteExtras::has_words). The server reads
/// such records later, and adds their words. A word has no white space and no ASCII punctuation.
/// Erasing a task erases its words.
#[async_trait]
pub trait SearchStore: Send + Sync {
    /// The oldest notes, up to `limit` of them. It returns no more once their records reach
    /// `budget` bytes.
    async fn unindexed(&self, limit: usize, budget: usize) -> Result<Vec<Unindexed>>;

    /// The words of those of these tasks that have any, separated by spaces.
    async fn words(&self, ids: &[TaskId]) -> Result<Vec<(TaskId, String)>>;

    /// Adds words, separated by spaces, to the tasks that still exist. Then it deletes the notes
    /// with the numbers in `done`.
    async fn add_words(&self, words: &[(TaskId, String)], done: &[u64]) -> Result<()>;

    /// Up to `limit` matching tasks that have all of `words`, the last to be indexed first.
    async fn with_words(
        &self,
        words: &[String],
        scope: &Scope,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<TaskRow>>;

    /// Up to `limit` matching tasks whose ids start with `prefix`, the highest id first.
    async fn with_id_prefix(
        &self,
        prefix: &str,
        scope: &Scope,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<TaskRow>>;
}

/// The note that a record's words have yet to be added.
#[derive(Clone, Debug, PartialEq)]
pub struct Unindexed {
    /// Identifies the note.
    pub number: u64,
    /// The record's task.
    pub task: TaskId,
    /// The task's tenant and the record, or `None` if the task has been erased.
    pub record: Option<(TenantId, Record)>,
}
