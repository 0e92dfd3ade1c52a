//! `POST /admin/bulk/ACTION`: cancels, retries or resumes all the tasks of a filter.
//!
//! A preview says how many tasks that is, as of a time. The command takes that time, and leaves
//! alone every task whose status is newer. It does one batch in each request, so that it can be
//! watched and stopped.

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use taskhold_core::{service::PageToken, store::TaskRow};
use taskhold_protocol::model::{Error, TaskId, TaskState, Timestamp};

use super::{
    Admin, Shared,
    audit::Detail,
    list::MOST_FOUND,
    selection::{Selection, Written},
    wire::{Body, Result},
};
use crate::transport::json::convert;

const BATCH: usize = 200;
const AT_ONCE: usize = 32;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Cancel,
    Retry,
    Resume,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Request {
    filter: Written,
    /// The time of the preview. Without it, the request is a preview.
    as_of: Option<Timestamp>,
    page_token: Option<String>,
    /// For a resume.
    #[serde(default)]
    keep: bool,
}

pub(super) async fn act(
    State(admin): Shared,
    Path(action): Path<String>,
    Body(Request { filter, as_of, page_token, keep }): Body<Request>,
) -> Result<(Extension<Detail>, Json<Value>)> {
    let action: Action = convert(Value::from(action))?;
    // A script's unset variable must not select every task.
    if filter.q.as_ref().is_some_and(|q| q.trim().is_empty()) {
        return Err(Error::invalid("filter.q", "is blank; give words, or leave it out").into());
    }
    let selection = admin.select(filter).await?;
    let (tenant, groups) = (selection.scope.tenant.clone(), action.narrow(selection));
    let Some(as_of) = as_of else {
        let (now, mut tasks) = (Timestamp::now(), 0);
        for group in &groups {
            tasks += admin.count_selected(group).await?;
        }
        let detail = Detail::new(format!("preview={tasks}")).of(tenant);
        return Ok((Extension(detail), Json(json!({ "tasks": tasks, "asOf": now }))));
    };

    // The cursor starts just above every task whose status was set by the time of the preview.
    let listing = PageToken::listing((action as u8, as_of), &Default::default());
    let page_token = page_token.filter(|text| !text.is_empty());
    let token = page_token.map(|text| PageToken::read(&text, listing)).transpose()?;
    let (at, id) = token.map_or((as_of, char::MAX.to_string().into()), |it| (it.at, it.id));
    let mut rows = Vec::new();
    for group in &groups {
        rows.extend(admin.next_selected(group, (at, &id)).await?);
    }
    rows.sort_unstable_by(|a, b| (b.status_at, &b.id).cmp(&(a.status_at, &a.id)));
    rows.truncate(BATCH);
    let next = rows.get(BATCH - 1).cloned();
    let next =
        next.map(|row| PageToken { listing, total: 0, at: row.status_at, id: row.id }.write());

    let (mut done, mut refused) = (0, Vec::new());
    let commands = Vec::from_iter(rows.iter().map(|row| admin.apply(action, row, keep)));
    let results: Vec<_> = stream::iter(commands).buffered(AT_ONCE).collect().await;
    for (row, result) in rows.iter().zip(results) {
        match result {
            Ok(()) => done += 1,
            Err(outage @ Error::Unavailable) => return Err(outage.into()),
            Err(error) => refused.push(json!({ "id": row.id, "message": error.to_string() })),
        }
    }
    let detail = Detail::new(format!("done={done} refused={}", refused.len())).of(tenant);
    let next = next.unwrap_or_default();
    let reply = json!({ "done": done, "refused": refused, "nextPageToken": next });
    Ok((Extension(detail), Json(reply)))
}

impl Action {
    /// The selected tasks that this action applies to, as one selection for each state.
    fn narrow(self, mut selection: Selection) -> Vec<Selection> {
        selection.scope.held |= matches!(self, Self::Resume);
        let applies = |state: &TaskState| match self {
            Self::Retry => *state == TaskState::Failed,
            Self::Cancel | Self::Resume => !state.is_terminal(),
        };
        let is_selected = |state: &TaskState| selection.filter.state.is_none_or(|it| it == *state);
        let in_state = |state| {
            let mut group = selection.clone();
            group.filter.state = Some(state);
            group
        };
        TaskState::ALL.into_iter().filter(applies).filter(is_selected).map(in_state).collect()
    }
}

impl Admin {
    async fn count_selected(&self, selection: &Selection) -> std::result::Result<u64, Error> {
        Ok(match &selection.search {
            Some(words) => self.all_found(words, selection).await?.len() as u64,
            None => self.node().store.count_all(&selection.scope, &selection.filter).await?,
        })
    }

    /// At least the first batch of the selected tasks that come after `cursor`, in any order.
    async fn next_selected(
        &self,
        selection @ Selection { scope, filter, search }: &Selection,
        cursor: (Timestamp, &TaskId),
    ) -> std::result::Result<Vec<TaskRow>, Error> {
        let Some(words) = search else {
            return Ok(self.node().store.browse(scope, filter, Some(cursor), BATCH).await?);
        };
        let mut rows = self.all_found(words, selection).await?;
        rows.retain(|row| (row.status_at, &row.id) < cursor);
        Ok(rows)
    }

    async fn all_found(
        &self,
        words: &str,
        Selection { scope, filter, .. }: &Selection,
    ) -> std::result::Result<Vec<TaskRow>, Error> {
        let found = self.search.find(words, scope, filter, MOST_FOUND + 1).await?;
        if found.rows.len() > MOST_FOUND {
            return Err(Error::invalid("q", format!("finds over {MOST_FOUND} tasks; narrow it")));
        }
        if found.is_indexing {
            let why =
                "Some messages are not indexed yet, so a search may miss tasks; try again soon";
            return Err(Error::Unsupported(why.into()));
        }
        Ok(found.rows)
    }

    async fn apply(
        &self,
        action: Action,
        row: &TaskRow,
        keep: bool,
    ) -> std::result::Result<(), Error> {
        match action {
            Action::Cancel => self.supervisor.cancel(&row.id).await.map(drop),
            Action::Retry => self.service.retry(row, None, None).await.map(drop),
            Action::Resume => self.supervisor.resume(&row.id, keep).await,
        }
    }
}
