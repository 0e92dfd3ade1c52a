//! The JSON-RPC binding.

use axum::{body::Body, http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use super::{
    Exchange,
    json::{self, Routing, parse},
    sse,
};
use crate::{
    model::{Dialect, Error, SendMessage, StreamResponse, TaskRef},
    service::{Operation, Reply},
};

/// A call's id, kept as it was written so that it returns with its type.
type Id = Option<Box<RawValue>>;

/// Any JSON object reads as this, so that even a malformed call gets its id back.
#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    id: Id,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
}

#[derive(Serialize)]
struct Success<'a, T> {
    jsonrpc: &'static str,
    id: &'a Id,
    result: T,
}

pub async fn serve(exchange: Exchange<'_>, body: Body) -> Result<Response, Error> {
    if exchange.tenant.is_some() {
        // What names no tenant is an unknown path, and not a failed call.
        exchange.service().tenant(exchange.tenant).await?;
    }
    let mut id = None;
    let result = async {
        let body = exchange.read(body).await?;
        let (method, params) = open(json::well_formed(&body)?, &mut id)?;
        call(exchange, &id, &method, params).await
    };
    Ok(result.await.unwrap_or_else(|error| refuse(exchange, &id, &error)))
}

/// The method and the parameters of a call. Sets `id` as soon as that is known.
fn open<'a>(text: &'a str, id: &mut Id) -> Result<(String, &'a str), Error> {
    let invalid = |problem: &str| Error::InvalidRequest(problem.into());
    let request = (text.starts_with('{').then(|| serde_json::from_str::<Request>(text).ok()))
        .flatten()
        .ok_or_else(|| invalid("send one call, as a JSON object; batches are not supported"))?;
    let is_scalar = |c: char| c == '"' || c == '-' || c.is_ascii_digit();
    *id = request.id.filter(|id| id.get().starts_with(is_scalar));

    let string = |raw: Option<&RawValue>| serde_json::from_str::<String>(raw?.get()).ok();
    if string(request.jsonrpc).as_deref() != Some("2.0") {
        return Err(invalid("`jsonrpc` must be \"2.0\""));
    }
    let method = string(request.method).ok_or_else(|| invalid("`method` must be a string"))?;
    if id.is_none() {
        return Err(invalid("`id` must be a string or a number"));
    }
    Ok((method, request.params.map_or("{}", RawValue::get)))
}

async fn call(
    exchange: Exchange<'_>,
    id: &Id,
    method: &str,
    params: &str,
) -> Result<Response, Error> {
    exchange.version()?;
    let operation = operation(exchange, method, params)?;
    let is_send = matches!(operation, Operation::Send(_));
    let routing: Routing = parse(params)?;
    Ok(match exchange.execute(method, Dialect::V1_0, routing.tenant(), operation).await? {
        Reply::Task(task, _) if is_send => exchange.json(&success(id, StreamResponse::Task(task))),
        Reply::Task(task, _) => exchange.json(&success(id, task)),
        Reply::Message(message) => exchange.json(&success(id, StreamResponse::Message(message))),
        Reply::Tasks(page) => exchange.json(&success(id, page)),
        Reply::PushConfig(config) => exchange.json(&success(id, config)),
        Reply::PushConfigs(page) => exchange.json(&success(id, page)),
        Reply::Done => exchange.json(&success(id, json!({}))),
        Reply::Card(card) => exchange.json(&success(id, card)),
        Reply::Stream(events, _) => {
            let id = id.clone();
            sse::respond(events, move |item, frames| match item {
                Ok(item) => frames.event(item.seq, &success(&id, &item.response)),
                Err(error) => frames.event(None, &failure(&id, &error)),
            })
        }
    })
}

fn operation(exchange: Exchange<'_>, method: &str, params: &str) -> Result<Operation, Error> {
    Ok(match method {
        "SendMessage" => Operation::Send(parse::<SendMessage>(params)?.into()),
        "SendStreamingMessage" => Operation::Stream(parse::<SendMessage>(params)?.into()),
        "GetTask" => Operation::Get(parse(params)?),
        "ListTasks" => Operation::List(parse(params)?),
        "CancelTask" => Operation::Cancel(parse::<TaskRef>(params)?.id),
        "SubscribeToTask" => Operation::Subscribe {
            id: parse::<TaskRef>(params)?.id,
            after: exchange.last_event_id()?,
        },
        "CreateTaskPushNotificationConfig" => Operation::CreatePushConfig(parse(params)?),
        "GetTaskPushNotificationConfig" => Operation::GetPushConfig(parse(params)?),
        "ListTaskPushNotificationConfigs" => Operation::ListPushConfigs(parse(params)?),
        "DeleteTaskPushNotificationConfig" => Operation::DeletePushConfig(parse(params)?),
        "GetExtendedAgentCard" => Operation::ExtendedCard,
        _ => return Err(Error::MethodNotFound("Method not found".into())),
    })
}

fn success<T: Serialize>(id: &Id, result: T) -> Success<'_, T> {
    Success { jsonrpc: "2.0", id, result }
}

fn failure<'a>(id: &'a Id, error: &Error) -> impl Serialize + 'a {
    #[derive(Serialize)]
    struct Failure<'a> {
        jsonrpc: &'static str,
        id: &'a Id,
        error: serde_json::Value,
    }

    let (code, message) = (error.codes().json_rpc, error.to_string());
    let error = json!({ "code": code, "message": message, "data": json::details(error) });
    Failure { jsonrpc: "2.0", id, error }
}

/// A failed call is a 200, except where proxies and HTTP clients need to act on the status.
fn refuse(exchange: Exchange<'_>, id: &Id, error: &Error) -> Response {
    let mut response = exchange.failure(error, &failure(id, error));
    if !matches!(response.status().as_u16(), 401 | 403 | 413 | 429 | 503) {
        *response.status_mut() = StatusCode::OK;
    }
    response
}
