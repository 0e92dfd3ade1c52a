//! Reads the earlier tasks of a conversation, for an agent.
//!
//! Every task is in the result. Where something cannot be given, a note in its place says so.

use taskhold_protocol::model::{
    ContextId, Message, Owner, Part, Role, Task, TaskId, Timestamp, limits::json_size,
};
use uuid::Uuid;

use super::{TaskReader, bare_task, pages::cursor};
use crate::{
    store::{Filter, Result, StoreError, TaskRow},
    task::contents::LARGE_BYTES,
};

/// The most bytes of a conversation's earlier tasks that an agent is given, apart from notes.
const CONVERSATION_BYTES: usize = 16 << 20;
/// The key in a part's metadata that marks it as a note about something that was left out.
const LEFT_OUT: &str = "leftOut";

impl TaskReader {
    /// The last `limit` tasks of a conversation that were created before task `id`, oldest first.
    /// If they are too large together, the newest keep their content.
    pub async fn earlier_tasks(
        &self,
        owner: &Owner,
        context_id: &ContextId,
        id: &TaskId,
        limit: usize,
    ) -> Result<Vec<Task>> {
        let (mut tasks, mut room) = (Vec::new(), CONVERSATION_BYTES);
        for row in self.earlier_rows(owner, context_id, id, limit).await? {
            tasks.push(match self.task(&row, None).await {
                Err(StoreError::Erased) => continue,
                Err(error @ StoreError::Corrupt(_)) => {
                    tracing::warn!(task = %id, %error, "an earlier task cannot be read");
                    note_for(&row, "this task's messages, which cannot be read")
                }
                task => fit(task?, &mut room)
                    .unwrap_or_else(|| note_for(&row, "this task's messages, for their size")),
            });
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
}

/// Makes `task` fit in `room` by leaving out its large parts if need be, and takes that room.
fn fit(mut task: Task, room: &mut usize) -> Option<Task> {
    let mut bytes = json_size(&task);
    let messages = task.history.iter_mut().chain(&mut task.status.message);
    let of_artifacts = task.artifacts.iter_mut().flat_map(|artifact| &mut artifact.parts);
    for part in messages.flat_map(|message| &mut message.parts).chain(of_artifacts) {
        if bytes <= *room {
            break;
        }
        let size = json_size(part);
        if size >= LARGE_BYTES {
            let name = part.filename.as_deref().unwrap_or("a part");
            *part = note(&format!("{name:.200}, for its size"));
            bytes = bytes - size + json_size(part);
        }
    }
    *room = room.checked_sub(bytes)?;
    Some(task)
}

/// A task whose only message is a note.
fn note_for(row: &TaskRow, what: &str) -> Task {
    Task { history: vec![Message::new(Role::User, vec![note(what)])], ..bare_task(row) }
}

fn note(what: &str) -> Part {
    let mut part = Part::text(format!("[Left out of this history: {what}.]"));
    part.metadata.insert(LEFT_OUT.into(), true.into());
    part
}

fn created_at(id: &TaskId) -> Option<Timestamp> {
    let (seconds, nanos) = Uuid::parse_str(id).ok()?.get_timestamp()?.to_unix();
    Some(Timestamp::from_millis(seconds as i64 * 1000 + i64::from(nanos / 1_000_000)))
}
