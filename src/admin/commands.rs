//! What an operator can do to tasks. Each command is logged, without its content.

use std::slice;

use axum::{
    Extension, Json,
    extract::{Path, State},
    http::HeaderMap,
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use taskhold_core::{
    agent::Hosted,
    auth::ANONYMOUS,
    service::{ClientCall, Operation, Reply},
    store::{StoreError, TaskRow},
    supervisor::check_tasks,
    task::{self, CallKey},
};
use taskhold_protocol::model::{
    CallerId, ConfigId, ContextId, Error, Message, MessageId, Owner, SendMessage, Task, TaskId,
    TenantId, json, limits,
};
use url::Url;

use super::{
    Admin, Shared,
    activity::cannot_be_read,
    audit::Detail,
    wire::{Body, Result},
};

/// The caller that owns an operator's message if the request names no caller and the tenant is not
/// open.
const OPERATOR: &str = "operator";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct NewMessage {
    text: String,
    #[serde(default, deserialize_with = "json::non_empty")]
    context_id: Option<ContextId>,
    #[serde(default, deserialize_with = "json::non_empty")]
    caller: Option<CallerId>,
    message_id: Option<MessageId>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Answer {
    text: String,
    /// The id of the question that the operator saw.
    question_id: Option<MessageId>,
    message_id: Option<MessageId>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Signal {
    id: Option<String>,
    name: String,
    /// Which of the waits of that name the signal is for.
    occurrence: Option<u32>,
    payload: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Resumption {
    keep: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Retry {
    from: Option<String>,
    after: Option<TaskId>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Candidate {
    agent: String,
    url: String,
    /// Checks the tasks of this former version, in place of those that run on the present one.
    version: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Redelivery {
    from_start: bool,
}

pub(super) async fn send(
    State(admin): Shared,
    Path(tenant): Path<TenantId>,
    Body(NewMessage { text, context_id, caller, message_id }): Body<NewMessage>,
) -> Result<(Extension<Detail>, Json<Value>)> {
    caller.iter().try_for_each(|caller| limits::check_id("caller", caller))?;
    let message = Message { context_id, ..typed_message(text, message_id)? };
    let served = admin.node().tenants.get(&tenant).await?;
    let has_key = |name: &str| served.iter().flat_map(|it| &it.keys).any(|(of, _)| of == name);
    let caller = match caller {
        Some(name) if has_key(&name) => {
            Some(admin.caller_meant_by(name, &Some(tenant.clone())).await?)
        }
        other => other,
    };
    let reply = admin.deliver(tenant.clone(), caller, message).await?;
    tracing::info!(tenant = &*tenant, command = "send", "an operator's command");
    Ok((Extension(Detail::task(reply["task"]["id"].as_str().map(TaskId::from))), reply))
}

pub(super) async fn answer(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    Body(Answer { text, question_id, message_id }): Body<Answer>,
) -> Result {
    let row = admin.row(&id).await?;
    if let Some(seen) = question_id {
        let machine = admin.node().reader.machine(&row).await.map_err(Error::from);
        let machine = admin.explain(&row, machine).await?;
        if machine.open_question().is_none_or(|question| question.message_id != seen) {
            return Err(Error::Unsupported("That question is no longer open".into()).into());
        }
    }
    let Owner { tenant, caller } = row.owner.clone();
    let message = Message { task_id: Some(id), ..typed_message(text, message_id)? };
    let sent = admin.deliver(tenant, Some(caller), message).await;
    admin.explain(&row, sent).await.inspect(|_| log("answer", &row))
}

pub(super) async fn cancel(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    _: Body<Nothing>,
) -> Result {
    let row = admin.row(&id).await?;
    let task = Task::from(admin.explain(&row, admin.supervisor.cancel(&id).await).await?);
    log("cancel", &row);
    Ok(Json(json!({ "task": task })))
}

pub(super) async fn resume(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    Body(Resumption { keep }): Body<Resumption>,
) -> Result {
    let row = admin.row(&id).await?;
    admin.explain(&row, admin.supervisor.resume(&id, keep).await).await?;
    log("resume", &row);
    Ok(Json(json!({})))
}

/// Reports which of an agent's tasks would be held if they ran on the worker at the given URL. That
/// worker is called with the agent's own secret and settings.
pub(super) async fn check(
    State(admin): Shared,
    Body(Candidate { agent, url, version }): Body<Candidate>,
) -> Result {
    let url = (url.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https")))
        .ok_or_else(|| Error::invalid("url", "must be an http or https URL"))?;
    let present = admin.agents().await?.remove(agent.as_str());
    let (present, worker) =
        present.and_then(|it| Some((it.clone(), it.worker()?.at(url)))).ok_or_else(|| {
            Error::invalid(
                "agent",
                "is not the key of a worker, as in `[agents.KEY]` with `kind = \"http\"`",
            )
        })?;
    let candidate = Hosted::from(worker);
    if let Some(worker) = candidate.worker()
        && let Some(fault) = worker.probe_once().await
    {
        return Err(Error::Unsupported(fault).into());
    }
    tracing::info!(agent, command = "check", "an operator's command");
    let is_wanted = |row: &TaskRow| {
        *row.agent == agent
            && version
                .as_ref()
                .map_or(present.former(&row.version).is_none(), |it| *row.version == *it)
    };
    let check = check_tasks(&admin.node().reader, |row| is_wanted(row).then_some(&candidate));
    Ok(Json(json!(check.await?)))
}

pub(super) async fn retry(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    Body(Retry { from, after }): Body<Retry>,
) -> Result {
    let failed = admin.row(&id).await?;
    // It is spawned so that it goes on even if the request is dropped.
    let (service, row) = (admin.service.clone(), failed.clone());
    let started =
        tokio::spawn(async move { service.retry(&row, from.as_deref(), after.as_ref()).await });
    let started = started.await.map_err(|_| Error::Internal)?;
    let retry = admin.row(&admin.explain(&failed, started).await?).await?;
    log("retry", &failed);
    Ok(Json(json!({ "task": Task::from(admin.node().reader.view(&retry).await?) })))
}

pub(super) async fn signal(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    Body(Signal { id: signal_id, name, occurrence, payload }): Body<Signal>,
) -> Result {
    let row = admin.row(&id).await?;
    let payload = payload_as_typed(payload.as_deref().unwrap_or(RawValue::NULL))?;
    let sent = match occurrence {
        None => admin.supervisor.signal(&id, signal_id.as_deref(), &name, payload).await,
        Some(occurrence) => {
            let signal_id = signal_id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
            let key = CallKey(name.into(), occurrence);
            admin.supervisor.signal_wait(&id, &signal_id, key, payload).await
        }
    };
    admin.explain(&row, sent).await?;
    log("signal", &row);
    Ok(Json(json!({})))
}

pub(super) async fn redeliver(
    State(admin): Shared,
    Path((id, config)): Path<(TaskId, ConfigId)>,
    Body(Redelivery { from_start }): Body<Redelivery>,
) -> Result {
    limits::check_id("config", &config)?;
    let row = admin.row(&id).await?;
    admin.push.redeliver(&row, &config, from_start).await.map_err(|error| match error {
        Error::TaskNotFound => {
            Error::MethodNotFound("The task has no push config of that id".into())
        }
        other => other,
    })?;
    log("redeliver", &row);
    Ok(Json(json!({})))
}

pub(super) async fn erase_task(State(admin): Shared, Path(id): Path<TaskId>) -> Result {
    let row = admin.row(&id).await?;
    admin.erase_now(slice::from_ref(&row)).await?;
    log("erase", &row);
    Ok(Json(json!({})))
}

pub(super) async fn erase_tenant(
    State(admin): Shared,
    Path(tenant): Path<TenantId>,
) -> Result<(Extension<Detail>, Json<Value>)> {
    limits::check_id("tenant", &tenant)?;
    tracing::info!(tenant = &*tenant, command = "erase", "an operator's command");
    let erased = admin.erase_all_of(&tenant).await?;
    Ok((Extension(Detail::new(format!("erased={erased}"))), Json(json!({ "erased": erased }))))
}

impl Admin {
    /// Replaces an internal error with its cause if the task's log cannot be read. Clients get only
    /// the internal error, but an operator needs to know what is wrong.
    pub(super) async fn explain<T>(
        &self,
        row: &TaskRow,
        result: std::result::Result<T, Error>,
    ) -> Result<T> {
        if matches!(result, Err(Error::Internal))
            && let Err(StoreError::Corrupt(cause)) = self.node().reader.machine(row).await
        {
            return Err(Error::Unsupported(cannot_be_read(&cause)).into());
        }
        Ok(result?)
    }

    /// Sends a message as a client would, and does not wait for the task.
    async fn deliver(
        &self,
        tenant: TenantId,
        caller: Option<CallerId>,
        message: Message,
    ) -> std::result::Result<Json<Value>, Error> {
        let unknown = || Error::MethodNotFound("This node has no such tenant".into());
        let served = self.node().tenants.get(&tenant).await?.ok_or_else(unknown)?;
        let default_caller = if served.is_open() { ANONYMOUS } else { OPERATOR };
        let owner = Owner { tenant, caller: caller.unwrap_or_else(|| default_caller.into()) };

        let mut request = SendMessage::from(message);
        request.configuration.return_immediately = true;
        let no_headers = HeaderMap::new();
        let call = ClientCall::by_operator(served, owner, &no_headers);
        match self.service.execute(&call, Operation::Send(request.into())).await? {
            Reply::Task(task, _) => Ok(Json(json!({ "task": task }))),
            Reply::Message(message) => Ok(Json(json!({ "message": message }))),
            _ => unreachable!("a send gives a task or a message"),
        }
    }
}

fn typed_message(text: String, id: Option<MessageId>) -> Result<Message> {
    if text.trim().is_empty() {
        return Err(Error::invalid("text", "must not be blank").into());
    }
    Ok(Message { message_id: id.unwrap_or_else(MessageId::generate), ..Message::user(text) })
}

/// Keeps the spelling of a payload's numbers. It refuses what an agent could not read, such as a
/// number that no float can hold.
fn payload_as_typed(payload: &RawValue) -> Result<task::Json> {
    let invalid = |error: serde_json::Error| Error::invalid("payload", error.to_string());
    serde_json::from_str::<Value>(payload.get()).map_err(invalid)?;
    // A worker gets the payload inside one line. In JSON, a line break can only be white space.
    Ok(serde_json::from_str(&payload.get().replace(['\n', '\r'], " ")).map_err(invalid)?)
}

pub(super) fn log(command: &str, TaskRow { id, owner, .. }: &TaskRow) {
    tracing::info!(tenant = %owner.tenant, task = %id, command, "an operator's command");
}
