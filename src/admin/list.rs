//! `GET /admin/tasks`: lists or searches the tasks of all owners, a page at a time.

use std::time::Duration;

use axum::{
    Json,
    extract::{RawQuery, State},
};
use serde::Serialize;
use serde_json::Value;
use taskhold_core::{
    search::Found,
    service::PageToken,
    store::{Scope, TaskRow},
};
use taskhold_protocol::model::{Error, Metadata, TaskId, Timestamp, json};

use super::{Admin, Shared, selection::Selection, summary::Summary, wire::Result};
use crate::transport::json::convert;

/// A search counts its tasks this far past the start of its page.
const COUNTED_AHEAD: usize = 100;
/// The most tasks that the pages of one search hold.
pub(super) const MOST_FOUND: usize = 10_000;
/// The most tasks with one status time that count towards a page's offset.
const MOST_TIES: usize = 10_000;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Page {
    tasks: Vec<Summary>,
    /// How many tasks come before this page.
    offset: usize,
    total_size: usize,
    /// Whether a search found more than `total_size`.
    #[serde(skip_serializing_if = "json::is_false")]
    more: bool,
    next_page_token: String,
    /// It is empty if the previous page is the first.
    previous_page_token: String,
    #[serde(skip_serializing_if = "json::is_false")]
    indexing: bool,
}

pub(super) async fn show(State(admin): Shared, RawQuery(query): RawQuery) -> Result<Json<Page>> {
    // An HTML form also sends the fields that were left blank, so empty values are dropped.
    let query = query.unwrap_or_default();
    let given = url::form_urlencoded::parse(query.as_bytes()).filter(|(_, it)| !it.is_empty());
    let mut given: Metadata = given.map(|(name, text)| (name.into(), text.into())).collect();
    let mut take = |name| given.remove(name).and_then(|it| it.as_str().map(String::from));
    let size = take("pageSize").map(|text| text.parse().unwrap_or(0));
    let (size, token) = (PageToken::size(size)? as usize, take("pageToken"));

    let selection = admin.select(convert(Value::from(given))?).await?;
    let Selection { scope: Scope { tenant, caller, failing_webhooks, held }, filter, search } =
        &selection;
    let listing = PageToken::listing((tenant, caller, failing_webhooks, held, search), filter);
    let token = token.map(|text| PageToken::read(&text, listing)).transpose()?;
    Ok(Json(match search {
        Some(words) => admin.search_page(words, &selection, listing, token, size).await?,
        None => admin.page(&selection, listing, token, size).await?,
    }))
}

impl Admin {
    async fn page(
        &self,
        selection @ Selection { scope, filter, .. }: &Selection,
        listing: u64,
        token: Option<PageToken>,
        size: usize,
    ) -> std::result::Result<Page, Error> {
        let node = self.node();
        let write = |(at, id)| PageToken { listing, total: 0, at, id }.write();
        let after = token.as_ref().map(|token| (token.at, &token.id));
        let rows = node.store.browse(scope, filter, after, size + 1).await?;
        let page = node.reader.page_of(rows, size, false, Summary::of_read).await?;
        let (offset, previous) = match after {
            Some(cursor) => self.look_back(selection, cursor, size).await?,
            None => (0, None),
        };
        Ok(Page {
            tasks: page.tasks,
            offset,
            total_size: node.store.count_all(scope, filter).await? as usize,
            next_page_token: page.next.map(write).unwrap_or_default(),
            previous_page_token: previous
                .map(|it| write((it.status_at, it.id)))
                .unwrap_or_default(),
            ..Page::default()
        })
    }

    /// How many tasks come before the page that starts after `cursor`, and the task after which the
    /// previous page starts.
    async fn look_back(
        &self,
        Selection { scope, filter, .. }: &Selection,
        cursor @ (at, _): (Timestamp, &TaskId),
        size: usize,
    ) -> std::result::Result<(usize, Option<TaskRow>), Error> {
        let store = &self.node().store;
        let mut newer = store.browse_back(scope, filter, cursor, size + 1).await?;
        if newer.get(size).is_some_and(|row| row.status_at == at) {
            newer = store.browse_back(scope, filter, cursor, MOST_TIES).await?;
        }
        let ties = newer.iter().filter(|row| row.status_at == at).count();
        let later =
            store.count_all(scope, &filter.not_before(at + Duration::from_millis(1))).await?;
        Ok((ties + later as usize, newer.into_iter().nth(size)))
    }

    /// The token of a search's page has the page's offset in place of a total.
    async fn search_page(
        &self,
        words: &str,
        Selection { scope, filter, .. }: &Selection,
        listing: u64,
        token: Option<PageToken>,
        size: usize,
    ) -> std::result::Result<Page, Error> {
        let write = |offset: usize| {
            let (total, at, id) = (offset as i32, Timestamp::from_millis(0), "-".into());
            if offset == 0 { String::new() } else { PageToken { listing, total, at, id }.write() }
        };
        let offset = token.map_or(0, |token| token.total.max(0) as usize);
        let most = (offset + COUNTED_AHEAD).min(MOST_FOUND);
        let Found { mut rows, is_indexing } =
            self.search.find(words, scope, filter, most + 1).await?;
        let (more, total_size) = (rows.len() > most, rows.len().min(most));
        let rest = rows.split_off(offset.min(total_size));
        let ids = Vec::from_iter(rest.iter().map(|row| row.id.clone()));
        let page = self.node().reader.page_of(rest, size, false, Summary::of_read).await?;
        let next = page.next.and_then(|(_, last)| ids.iter().position(|id| *id == last));
        let next = next.map(|index| offset + index + 1).filter(|next| *next < MOST_FOUND);
        Ok(Page {
            tasks: page.tasks,
            offset,
            total_size,
            more,
            next_page_token: next.map(write).unwrap_or_default(),
            previous_page_token: write(offset.saturating_sub(size)),
            indexing: is_indexing,
        })
    }
}
