//! The REST transport of 1.0, which the specification calls the HTTP+JSON binding.

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header::ALLOW},
    response::Response,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use taskhold_core::service::{Operation, Reply};
use taskhold_protocol::model::{
    Dialect, Error, PushConfig, PushConfigRef, SendMessage, StreamResponse,
};

use super::{
    Exchange,
    json::{self, Routing, convert, parse},
    sse,
};

/// What a path names, with the ids in it.
#[derive(Clone, Copy)]
pub(super) enum Resource<'a> {
    Send,
    Stream,
    Tasks,
    Task(&'a str),
    Cancel(&'a str),
    Subscribe(&'a str),
    PushConfigs(&'a str),
    PushConfig(&'a str, &'a str),
    ExtendedCard,
}

impl<'a> Resource<'a> {
    pub(super) fn at(path: &[&'a str]) -> Option<Self> {
        Some(match *path {
            ["message:send"] => Self::Send,
            ["message:stream"] => Self::Stream,
            ["tasks"] => Self::Tasks,
            ["tasks", last] => match last.rsplit_once(':') {
                Some((id, "cancel")) => Self::Cancel(id),
                Some((id, "subscribe")) => Self::Subscribe(id),
                _ => Self::Task(last),
            },
            ["tasks", task, "pushNotificationConfigs"] => Self::PushConfigs(task),
            ["tasks", task, "pushNotificationConfigs", id] => Self::PushConfig(task, id),
            ["extendedAgentCard"] => Self::ExtendedCard,
            _ => return None,
        })
    }

    fn methods(self) -> &'static str {
        match self {
            Self::Send | Self::Stream | Self::Cancel(_) => "POST",
            Self::Tasks | Self::Task(_) | Self::ExtendedCard => "GET",
            // The specification's text subscribes with POST, and its proto with GET.
            Self::Subscribe(_) | Self::PushConfigs(_) => "GET, POST",
            Self::PushConfig(..) => "GET, DELETE",
        }
    }

    /// Returns a 405 if this resource does not allow the request's method. `shape` writes the
    /// error's body in the request's dialect.
    pub(super) fn refuse_method(
        self,
        exchange: Exchange<'_>,
        shape: impl FnOnce(&Error) -> Value,
    ) -> Option<Response> {
        let allowed = self.methods();
        if allowed.split(", ").any(|method| method == exchange.head.method) {
            return None;
        }
        let error = Error::InvalidRequest(format!("this path takes {allowed}"));
        let mut response = exchange.json(&shape(&error));
        *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
        response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
        Some(response)
    }

    /// Answers in 1.0, with the operation that `read` makes of the body.
    pub(super) async fn serve(
        self,
        exchange: Exchange<'_>,
        body: Body,
        read: impl FnOnce(&str) -> Result<Operation, Error>,
    ) -> Result<Response, Error> {
        if let Some(refusal) = self.refuse_method(exchange, |error| status(error, 405)) {
            return Ok(refusal);
        }
        Ok(self.respond(exchange, execute(exchange, Dialect::V1_0, body, read).await?))
    }

    pub(super) fn operation(self, exchange: Exchange<'_>, body: &str) -> Result<Operation, Error> {
        Ok(match (self, exchange.head.method.as_str()) {
            (Self::Send, _) => Operation::Send(parse::<SendMessage>(body)?.into()),
            (Self::Stream, _) => Operation::Stream(parse::<SendMessage>(body)?.into()),
            (Self::Tasks, _) => Operation::List(convert(Value::from(exchange.query()))?),
            (Self::Task(id), _) => Operation::Get(from_query(exchange, "id", id)?),
            (Self::Cancel(id), _) => Operation::Cancel(id.into()),
            (Self::Subscribe(id), _) => {
                Operation::Subscribe { id: id.into(), after: exchange.last_event_id()? }
            }
            (Self::PushConfigs(task), "POST") => Operation::CreatePushConfig(PushConfig {
                task_id: Some(task.into()),
                ..parse(body)?
            }),
            (Self::PushConfigs(task), _) => {
                Operation::ListPushConfigs(from_query(exchange, "taskId", task)?)
            }
            (Self::PushConfig(task, id), method) => {
                let config = PushConfigRef { task_id: task.into(), id: id.into() };
                match method {
                    "DELETE" => Operation::DeletePushConfig(config),
                    _ => Operation::GetPushConfig(config),
                }
            }
            (Self::ExtendedCard, _) => Operation::ExtendedCard,
        })
    }

    pub(super) fn respond(self, exchange: Exchange<'_>, reply: Reply) -> Response {
        match reply {
            Reply::Task(task, _) if matches!(self, Self::Send) => {
                exchange.json(&StreamResponse::Task(task))
            }
            Reply::Task(task, _) => exchange.json(&task),
            Reply::Message(message) => exchange.json(&StreamResponse::Message(message)),
            Reply::Tasks(page) => exchange.json(&page),
            Reply::PushConfig(config) => exchange.json(&config),
            Reply::PushConfigs(page) => exchange.json(&page),
            Reply::Done => exchange.json(&json!({})),
            Reply::Card(card) => exchange.json(&card),
            Reply::Stream(events, _) => sse::respond(events, |item, frames| match item {
                Ok(item) => frames.event(item.seq, &item.response),
                Err(error) => frames.error(&status(&error, error.codes().http)),
            }),
        }
    }
}

/// Reads parameters from the query string, and the one that is in the path.
fn from_query<T: DeserializeOwned>(
    exchange: Exchange<'_>,
    name: &str,
    id: &str,
) -> Result<T, Error> {
    let mut params = exchange.query();
    params.remove("task_id");
    params.insert(name.into(), id.into());
    convert(Value::from(params))
}

pub(super) async fn serve(
    exchange: Exchange<'_>,
    path: &[&str],
    body: Body,
) -> Result<Response, Error> {
    let resource = Resource::at(path).ok_or_else(Error::no_such_path)?;
    resource.serve(exchange, body, |body| resource.operation(exchange, body)).await
}

/// Does the operation that `read` makes of the body, for a route of `dialect`.
pub(super) async fn execute(
    exchange: Exchange<'_>,
    dialect: Dialect,
    body: Body,
    read: impl FnOnce(&str) -> Result<Operation, Error>,
) -> Result<Reply, Error> {
    if exchange.version()?.is_some_and(|version| version != dialect) {
        let problem = "This path is not in the version that A2A-Version names";
        return Err(Error::VersionNotSupported(problem.into()));
    }
    // The body is dropped once it is parsed, since it may be large.
    let (operation, in_body): (_, Routing) = {
        let body = exchange.read(body).await?;
        let body = if body.is_empty() { "{}" } else { json::well_formed(&body)? };
        (read(body)?, Routing::of(body)?)
    };
    let in_query: Routing = convert(Value::from(exchange.query()))?;
    let route = format!("{} {}", exchange.head.method, exchange.head.uri.path());
    exchange.execute(&route, dialect, in_body.tenant().or(in_query.tenant()), operation).await
}

pub(super) fn refuse(exchange: Exchange<'_>, error: &Error) -> Response {
    exchange.failure(error, &status(error, error.codes().http))
}

/// An error as a `google.rpc.Status`.
fn status(error: &Error, code: u16) -> Value {
    json!({ "error": {
        "code": code,
        "status": error.codes().status,
        "message": error.to_string(),
        "details": json::details(error),
    }})
}
