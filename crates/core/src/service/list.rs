//! Listing tasks, and the token that carries a listing from one page to the next.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use taskhold_protocol::model::{Error, ListTasks, TaskId, TaskPage, Timestamp, limits};

use super::{ClientCall, Service, history_length};
use crate::{reader::page_extent, store::Filter};

impl Service {
    pub(super) async fn list(
        &self,
        call: &ClientCall<'_>,
        request: ListTasks,
    ) -> Result<TaskPage, Error> {
        let page_size = PageToken::size(request.page_size)?;
        let history = history_length("historyLength", request.history_length)?;
        request.context_id.iter().try_for_each(|id| limits::check_id("contextId", id))?;

        let ListTasks { context_id, status: state, status_timestamp_after: since, .. } = request;
        let (owner, filter) = (&call.owner, Filter { context_id, state, since });
        let listing = PageToken::listing((&owner.tenant, &owner.caller), &filter);
        let token = request.page_token.map(|text| PageToken::read(&text, listing)).transpose()?;

        let after = token.as_ref().map(|token| (token.at, &token.id));
        let with_artifacts = request.include_artifacts.unwrap_or(false);
        let page = async {
            let size = page_size as usize;
            let rows = self.store().list(owner, &filter, after, size + 1).await?;
            call.visit.reserve_read(page_extent(&rows, size, with_artifacts).1).await?;
            let reader = &self.supervisor.node().reader;
            Ok::<_, Error>(reader.tasks(rows, size, with_artifacts, history).await?)
        };
        let total = async {
            match &token {
                Some(token) => Ok(token.total),
                None => {
                    Ok(self.store().count(owner, &filter).await?.try_into().unwrap_or(i32::MAX))
                }
            }
        };
        let (page, total) = tokio::try_join!(page, total)?;

        // The count is a separate read, so a concurrent write can make it differ from the page. If
        // the whole list fits on one page, the page's length is used so that the two agree.
        let is_whole = token.is_none() && page.next.is_none();
        let total_size = if is_whole { page.tasks.len() as i32 } else { total };
        let next =
            page.next.map(|(at, id)| PageToken { listing, total: total_size, at, id }.write());
        Ok(TaskPage {
            tasks: page.tasks,
            next_page_token: next.unwrap_or_default(),
            page_size,
            total_size,
        })
    }
}

/// Where the next page of a list starts. It is not signed: the owner always comes from the request,
/// so a forged token cannot reveal anyone else's tasks.
#[derive(Serialize, Deserialize)]
pub struct PageToken {
    pub listing: u64,
    pub total: i32,
    pub at: Timestamp,
    pub id: TaskId,
}

impl PageToken {
    pub fn size(requested: Option<i32>) -> Result<i32, Error> {
        let size = Some(requested.unwrap_or(50)).filter(|size| (1..=100).contains(size));
        size.ok_or_else(|| Error::invalid("pageSize", "must be from 1 to 100"))
    }

    /// A hash of a list's owners and filter, so that a token works only for the list that it came
    /// from.
    pub fn listing(owners: impl Serialize, Filter { context_id, state, since }: &Filter) -> u64 {
        let json = serde_json::to_vec(&(owners, context_id, state, since));
        let hash = Sha256::digest(json.expect("a filter is plain data"));
        u64::from_be_bytes(hash[..8].try_into().expect("a hash has 32 bytes"))
    }

    pub fn write(&self) -> String {
        URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).expect("a token is plain data"))
    }

    pub fn read(text: &str, listing: u64) -> Result<Self, Error> {
        let json = URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        match serde_json::from_slice::<Self>(&json) {
            Ok(token) if token.listing != listing => {
                Err(Error::invalid("pageToken", "belongs to a list with other filters"))
            }
            Ok(token) if limits::check_id("id", &token.id).is_ok() => Ok(token),
            _ => Err(Error::invalid("pageToken", "is not a token that this server gave out")),
        }
    }
}
