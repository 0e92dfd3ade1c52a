//! The gRPC transport.
//!
//! Protobuf types are used only in this module. Calls are dispatched by hand, because tonic's
//! generated server would itself answer a request that is too large or too deep, with its own code
//! and no `ErrorInfo`.

mod decode;
mod encode;
mod framing;
pub(super) mod health;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use a2a_pb::proto::{self as pb, send_message_response::Payload};
use axum::{body::Body, response::Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use taskhold_core::service::{EventStream, Operation, Reply};
use taskhold_protocol::model::{Dialect, Error, PushConfigRef};

use self::{decode::Decode, encode::Encode};
use super::Exchange;

/// The first segment of each call's path.
pub(super) const SERVICE: &str = "lf.a2a.v1.A2AService";

/// The header with the number of a stream's first event. The protobuf messages have no field for
/// their numbers. But the numbers have no gaps, so a client can count from this one to know its
/// `last-event-id`.
const FIRST_EVENT_ID: &str = "first-event-id";

pub(super) async fn serve(exchange: Exchange<'_>, method: &str, body: Body) -> Response {
    let body = exchange.read_bytes(body, framing::PREFIX_BYTES, |_| 0);
    framing::serve(exchange, body, |message| async move {
        let Some((tenant, operation)) = request(exchange, method, message)? else {
            return Ok(framing::no_such_method());
        };
        call(exchange, &tenant, operation).await
    })
    .await
}

pub(super) fn refuse(error: &Error) -> Response {
    status::of(error).into_http()
}

/// The tenant that a request names and what it asks for, or `None` if there is no such method.
fn request(
    exchange: Exchange<'_>,
    method: &str,
    message: Bytes,
) -> Result<Option<(String, Operation)>, Error> {
    /// Every request has a `tenant`, but no trait says so.
    macro_rules! read {
        ($type:ident, |$request:ident| $operation:expr) => {{
            let $request: pb::$type = framing::parse(message)?;
            ($request.tenant.clone(), $operation)
        }};
    }
    let config = |task: String, id: String| PushConfigRef { task_id: task.into(), id: id.into() };

    if exchange.version()?.is_some_and(|version| version != Dialect::V1_0) {
        return Err(Error::VersionNotSupported("Over gRPC this server speaks A2A 1.0".into()));
    }
    Ok(Some(match method {
        "SendMessage" => read!(SendMessageRequest, |send| Operation::Send(send.decode()?.into())),
        "SendStreamingMessage" => {
            read!(SendMessageRequest, |send| Operation::Stream(send.decode()?.into()))
        }
        "GetTask" => read!(GetTaskRequest, |get| Operation::Get(get.decode()?)),
        "ListTasks" => read!(ListTasksRequest, |list| Operation::List(list.decode()?)),
        "CancelTask" => read!(CancelTaskRequest, |task| Operation::Cancel(task.id.into())),
        "SubscribeToTask" => read!(SubscribeToTaskRequest, |task| {
            Operation::Subscribe { id: task.id.into(), after: exchange.last_event_id()? }
        }),
        "CreateTaskPushNotificationConfig" => {
            read!(TaskPushNotificationConfig, |new| Operation::CreatePushConfig(new.decode()?))
        }
        "GetTaskPushNotificationConfig" => read!(GetTaskPushNotificationConfigRequest, |get| {
            Operation::GetPushConfig(config(get.task_id, get.id))
        }),
        "ListTaskPushNotificationConfigs" => {
            read!(ListTaskPushNotificationConfigsRequest, |list| {
                Operation::ListPushConfigs(list.decode()?)
            })
        }
        "DeleteTaskPushNotificationConfig" => {
            read!(DeleteTaskPushNotificationConfigRequest, |delete| {
                Operation::DeletePushConfig(config(delete.task_id, delete.id))
            })
        }
        "GetExtendedAgentCard" => read!(GetExtendedAgentCardRequest, |get| Operation::ExtendedCard),
        _ => return Ok(None),
    }))
}

async fn call(
    exchange: Exchange<'_>,
    tenant: &str,
    operation: Operation,
) -> Result<Response, Error> {
    let is_send = matches!(operation, Operation::Send(_));
    let sent = |payload| framing::one(pb::SendMessageResponse { payload: Some(payload) });
    let (method, tenant) = (exchange.head.uri.path(), Some(tenant).filter(|name| !name.is_empty()));
    Ok(match exchange.execute(method, Dialect::V1_0, tenant, operation).await? {
        Reply::Task(task, _) if is_send => sent(Payload::Task(task.encode())),
        Reply::Task(task, _) => framing::one(task.encode()),
        Reply::Message(message) => sent(Payload::Message(message.encode())),
        Reply::Tasks(page) => framing::one(page.encode()),
        Reply::PushConfig(config) => framing::one(config.encode()),
        Reply::PushConfigs(page) => framing::one(page.encode()),
        Reply::Done => framing::one(()),
        Reply::Card(card) => framing::one(card.encode()),
        Reply::Stream(events, _) => respond(events).await,
    })
}

/// The response owns the stream. So events are read only as fast as HTTP/2's flow control lets
/// them out, and the subscription ends when the client goes away.
async fn respond(mut events: EventStream) -> Response {
    let first = events.next().await;
    let first_id = first.as_ref().and_then(|item| item.as_ref().ok()?.seq);
    let mut response = framing::many(stream::iter(first).chain(events).map(|item| {
        item.map(|item| Arc::unwrap_or_clone(item.response).encode()).map_err(|e| status::of(&e))
    }));
    if let Some(id) = first_id {
        response.headers_mut().insert(FIRST_EVENT_ID, id.into());
    }
    response
}
