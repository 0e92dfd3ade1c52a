//! What the JSON-RPC bindings of 0.3 and 0.1 do alike.

use axum::response::Response;
use serde::Serialize;

use super::{hook, refusal};
use crate::{
    model::{Dialect, Error, ListPushConfigs, PushConfig, TaskId},
    service::{EventStream, Item, Operation, Reply},
    transport::{
        jsonrpc::{self, Rpc, failure, success},
        sse,
    },
};

/// Streams the results that `tell` makes of each item.
pub fn stream<T: Serialize>(
    rpc: Rpc<'_>,
    events: EventStream,
    mut tell: impl FnMut(Item) -> Vec<T> + Send + 'static,
) -> Response {
    let id = rpc.id.clone();
    sse::respond(events, move |item, frames| match item {
        Ok(item) => frames.events(item.seq, tell(item).iter().map(|result| success(&id, result))),
        Err(error) => frames.event(None, &failure(&id, refusal::object(&error))),
    })
}

pub fn refuse(rpc: Rpc<'_>, error: &Error) -> Response {
    jsonrpc::refuse(rpc.exchange, rpc.id, error, refusal::object(error))
}

/// Refuses with a stream of one error, unless the refusal needs its HTTP status.
pub fn refuse_in_stream(rpc: Rpc<'_>, error: &Error) -> Response {
    match refuse(rpc, error) {
        plain if !plain.status().is_success() => plain,
        _ => sse::single(&failure(rpc.id, refusal::object(error))),
    }
}

/// All of a task's push configs, for dialects that have no pages.
pub async fn push_configs(
    rpc: Rpc<'_>,
    dialect: Dialect,
    task_id: TaskId,
) -> Result<Vec<PushConfig>, Error> {
    let mut request = ListPushConfigs { task_id, page_size: None, page_token: None };
    let mut configs = Vec::new();
    loop {
        let reply = rpc.execute(dialect, Operation::ListPushConfigs(request.clone())).await?;
        let Reply::PushConfigs(page) = reply else { unreachable!("a list is answered by a page") };
        configs.extend(page.configs);
        if page.next_page_token.is_empty() {
            return Ok(configs);
        }
        request.page_token = Some(page.next_page_token);
    }
}

/// The config that a client means when it names none: the one that it set that way, or any other.
pub fn unnamed(configs: Vec<PushConfig>) -> Option<PushConfig> {
    configs.into_iter().min_by_key(|config| config.id.as_deref() != Some(hook::DEFAULT_ID))
}
