//! The JSON-RPC envelope, which every dialect shares, and the methods of 1.0.

use axum::{body::Body, http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use taskhold_core::service::{Operation, Reply};
use taskhold_protocol::model::{Dialect, Error, SendMessage, StreamResponse, TaskRef};

use super::{
    Exchange, dialects,
    json::{self, Routing, parse},
    sse,
};

/// A call's id. It is kept as raw JSON, so that the reply has it exactly as the client wrote it.
pub(super) type Id = Option<Box<RawValue>>;

/// A call whose fields have not been checked. Any JSON object parses as this, so that even a
/// malformed call gets its id back.
#[derive(Deserialize)]
struct RawRpcRequest<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    id: Id,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
}

/// A call whose envelope has been read.
#[derive(Clone, Copy)]
pub(crate) struct Rpc<'a> {
    pub exchange: Exchange<'a>,
    pub id: &'a Id,
    pub method: &'a str,
    pub params: &'a str,
}

pub(super) async fn serve(exchange: Exchange<'_>, body: Body) -> Result<Response, Error> {
    if exchange.tenant.is_some()
        && let Err(unknown @ Error::MethodNotFound(_)) = exchange.checked().await
    {
        // A path that names an unknown tenant gets a 404, and not a JSON-RPC error.
        return Err(unknown);
    }
    let mut id = None;
    let result = async {
        let body = exchange.read(body).await?;
        let (method, params) = read_envelope(&body, &mut id)?;
        dialects::call(Rpc { exchange, id: &id, method: &method, params }).await
    };
    Ok(result.await.unwrap_or_else(|error| refuse(exchange, &id, &error, error_object(&error))))
}

/// The method and the parameters of a call. Sets `id` as soon as that is known.
fn read_envelope<'a>(body: &'a [u8], id: &mut Id) -> Result<(String, &'a str), Error> {
    let invalid = |problem: &str| Error::InvalidRequest(problem.into());
    let is_object = body.trim_ascii_start().starts_with(b"{");
    let Some(request) = serde_json::from_slice::<RawRpcRequest>(body).ok().filter(|_| is_object)
    else {
        json::well_formed(body)?;
        return Err(invalid("send one call, as a JSON object; batches are not supported"));
    };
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

impl<'a> Rpc<'a> {
    pub(crate) fn parse<T: Deserialize<'a>>(self) -> Result<T, Error> {
        parse(self.params)
    }

    pub(crate) async fn execute(
        self,
        dialect: Dialect,
        operation: Operation,
    ) -> Result<Reply, Error> {
        let routing = Routing::of(self.params)?;
        self.exchange.execute(self.method, dialect, routing.tenant(), operation).await
    }

    pub(crate) fn result(self, result: impl Serialize) -> Response {
        self.exchange.json(&success(self.id, result))
    }

    /// Answers the call as A2A 1.0.
    pub(crate) async fn answer(self) -> Result<Response, Error> {
        Ok(self.respond(self.execute(Dialect::V1_0, self.operation()?).await?))
    }

    pub(crate) fn operation(self) -> Result<Operation, Error> {
        Ok(match self.method {
            "SendMessage" => Operation::Send(self.parse::<SendMessage>()?.into()),
            "SendStreamingMessage" => Operation::Stream(self.parse::<SendMessage>()?.into()),
            "GetTask" => Operation::Get(self.parse()?),
            "ListTasks" => Operation::List(self.parse()?),
            "CancelTask" => Operation::Cancel(self.parse::<TaskRef>()?.id),
            "SubscribeToTask" => self.subscription()?,
            "CreateTaskPushNotificationConfig" => Operation::CreatePushConfig(self.parse()?),
            "GetTaskPushNotificationConfig" => Operation::GetPushConfig(self.parse()?),
            "ListTaskPushNotificationConfigs" => Operation::ListPushConfigs(self.parse()?),
            "DeleteTaskPushNotificationConfig" => Operation::DeletePushConfig(self.parse()?),
            "GetExtendedAgentCard" => Operation::ExtendedCard,
            _ => return Err(Error::MethodNotFound("Method not found".into())),
        })
    }

    pub(crate) fn subscription(self) -> Result<Operation, Error> {
        let TaskRef { id } = self.parse()?;
        Ok(Operation::Subscribe { id, after: self.exchange.last_event_id()? })
    }

    pub(crate) fn respond(self, reply: Reply) -> Response {
        match reply {
            Reply::Task(task, _) if self.method == "SendMessage" => {
                self.result(StreamResponse::Task(task))
            }
            Reply::Task(task, _) => self.result(task),
            Reply::Message(message) => self.result(StreamResponse::Message(message)),
            Reply::Tasks(page) => self.result(page),
            Reply::PushConfig(config) => self.result(config),
            Reply::PushConfigs(page) => self.result(page),
            Reply::Done => self.result(json!({})),
            Reply::Card(card) => self.result(card),
            Reply::Stream(events, _) => {
                let id = self.id.clone();
                sse::respond(events, move |item, frames| match item {
                    Ok(item) => frames.event(item.seq, &success(&id, &item.response)),
                    Err(error) => frames.event(None, &failure(&id, error_object(&error))),
                })
            }
        }
    }
}

pub(super) fn success<T: Serialize>(id: &Id, result: T) -> impl Serialize {
    #[derive(Serialize)]
    struct Success<'a, T> {
        jsonrpc: &'static str,
        id: &'a Id,
        result: T,
    }

    Success { jsonrpc: "2.0", id, result }
}

pub(super) fn failure(id: &Id, error: Value) -> impl Serialize {
    #[derive(Serialize)]
    struct Failure<'a> {
        jsonrpc: &'static str,
        id: &'a Id,
        error: Value,
    }

    Failure { jsonrpc: "2.0", id, error }
}

pub(super) fn error_object(error: &Error) -> Value {
    let (code, message) = (error.codes().json_rpc, error.to_string());
    json!({ "code": code, "message": message, "data": json::details(error) })
}

/// A failed call is a 200, except where proxies and HTTP clients need to act on the status.
/// `object` is `error` in the shape of the call's dialect.
pub(super) fn refuse(exchange: Exchange<'_>, id: &Id, error: &Error, object: Value) -> Response {
    let mut response = exchange.failure(error, &failure(id, object));
    if !matches!(response.status().as_u16(), 401 | 403 | 413 | 429 | 503) {
        *response.status_mut() = StatusCode::OK;
    }
    response
}
