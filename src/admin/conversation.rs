//! A task's relatives: the rest of its conversation, and its children.

use axum::{
    Json,
    extract::{Path, State},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use taskhold_core::{
    reader::bare_task,
    store::{Filter, StoreError, TaskRow},
};
use taskhold_protocol::model::{Error, TaskId};

use super::{
    Admin, Shared,
    abridge::{Abridger, Extent},
    commands::log,
    reading::Reading,
    summary::Summary,
    wire::{Parameters, Result},
};

const PAGE: usize = 100;
/// The most bytes of logs that are read to show a conversation. Its newest task is always read.
const LOG_BYTES: u64 = 8 << 20;
const READS_AT_ONCE: usize = 4;

/// `GET /admin/tasks/{id}/conversation`: the conversation's newest tasks, oldest first, and its state.
pub(super) async fn show(State(admin): Shared, Path(id): Path<TaskId>) -> Result {
    describe(&admin, &id, Extent::Full).await
}

/// `GET /admin/tasks/{id}/conversation/abridged`: the same with only the newest of each task.
pub(super) async fn show_abridged(State(admin): Shared, Path(id): Path<TaskId>) -> Result {
    describe(&admin, &id, Extent::Abridged).await
}

async fn describe(admin: &Admin, id: &TaskId, extent: Extent) -> Result {
    let (node, TaskRow { owner, context_id, .. }) = (admin.node(), admin.row(id).await?);
    let filter = Filter { context_id: Some(context_id.clone()), ..Filter::default() };
    let rows = node.store.list(&owner, &filter, None, PAGE).await?;
    let tasks = match extent {
        Extent::Full => {
            let mut tasks = node.reader.tasks(rows, PAGE, true, None).await?.tasks;
            tasks.sort_by(|a, b| a.id.cmp(&b.id));
            json!(tasks)
        }
        Extent::Abridged => admin.abridged(rows).await?.into(),
    };
    let mut state = Map::new();
    if let Some(conversations) = node.store.conversations() {
        for (key, value) in conversations.state(&owner, &context_id).await? {
            state.insert(key, value.parse().unwrap_or(Value::String(value)));
        }
    }
    Ok(Json(json!({
        "tenant": owner.tenant,
        "caller": owner.caller,
        "contextId": context_id,
        "tasks": tasks,
        "totalSize": node.store.count(&owner, &filter).await?,
        "state": state,
    })))
}

/// `DELETE /admin/tasks/{id}/conversation`: erases all its tasks, and with the last one its state.
pub(super) async fn erase(State(admin): Shared, Path(id): Path<TaskId>) -> Result {
    let row = admin.row(&id).await?;
    log("erase conversation", &row);
    // It is spawned so that it goes on even if the request is dropped.
    let erasing = tokio::spawn(async move { admin.erase_conversation_of(&row).await });
    Ok(Json(json!({ "erased": erasing.await.map_err(|_| Error::Internal)?? })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ChildrenQuery {
    after: Option<TaskId>,
}

/// `GET /admin/tasks/{id}/children`: a page of the task's children, in the order of their starts.
pub(super) async fn children(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    Parameters(ChildrenQuery { after }): Parameters<ChildrenQuery>,
) -> Result {
    let mut rows = admin.node().store.children(&[admin.row(&id).await?.id]).await?;
    let total = rows.len();
    rows.retain(|row| Some(&row.id) > after.as_ref());
    rows.sort_by(|a, b| a.id.cmp(&b.id));
    let page = admin.node().reader.page_of(rows, PAGE, false, Summary::of_read).await?;
    let next = page.next.map(|(_, id)| id);
    Ok(Json(json!({ "tasks": page.tasks, "after": next, "totalSize": total })))
}

impl Admin {
    /// The tasks of the first `rows`, oldest first. The newest get the most room.
    async fn abridged(&self, mut rows: Vec<TaskRow>) -> Result<Vec<Value>> {
        let mut bytes = 0;
        let within_budget = rows.iter().take_while(|row| {
            bytes += row.bytes;
            bytes <= LOG_BYTES
        });
        rows.truncate(within_budget.count().max(1));
        rows.sort_by(|a, b| b.id.cmp(&a.id));

        let reads = stream::iter(rows).map(|row| async move {
            match self.node().reader.project::<Reading>(&row).await {
                Ok((machine, reading)) => Ok(Some(reading.streamed.join(machine.view.into()))),
                Err(StoreError::Corrupt(_)) => Ok(Some(bare_task(&row))),
                Err(StoreError::Erased) => Ok(None),
                Err(error) => Err(error),
            }
        });
        let tasks: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
        let mut abridger = Abridger::default();
        let mut shown = Vec::from_iter(tasks.iter().flatten().map(|task| abridger.task(task)));
        shown.reverse();
        Ok(shown)
    }

    async fn erase_conversation_of(&self, row: &TaskRow) -> std::result::Result<u64, Error> {
        let filter = Filter { context_id: Some(row.context_id.clone()), ..Filter::default() };
        let mut erased = 0;
        loop {
            let batch = self.node().store.list(&row.owner, &filter, None, PAGE).await?;
            if batch.is_empty() {
                return Ok(erased);
            }
            erased += self.erase_now(&batch).await?;
        }
    }
}
