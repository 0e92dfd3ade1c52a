//! The audit log: records each request that may change something, and lists the entries.
//!
//! An entry is saved before its action runs, so an action that cannot be recorded does not run. It
//! is made from the request's path alone, because a body may hold a message or a secret.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Json, RequestPartsExt,
    extract::{ConnectInfo, RawPathParams, Request, State},
    http::request::Parts,
    middleware::Next,
    response::Response,
};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};
use taskhold_core::store::{self, AuditEntry, StoreError};
use taskhold_protocol::model::{Error, TaskId, TenantId, Timestamp, json, limits};
use uuid::Uuid;

use super::{
    Admin, Shared,
    wire::{self, Parameters, Result},
};

/// This is a POST, but it changes nothing.
const UNRECORDED: &str = "/admin/check";

/// What a handler adds to its entry, as an extension of its response. It holds only ids and counts.
#[derive(Clone, Default)]
pub(super) struct Detail {
    text: Option<String>,
    task: Option<TaskId>,
    tenant: Option<TenantId>,
}

impl Detail {
    pub(super) fn new(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    /// Names the task that the action started.
    pub(super) fn task(id: Option<TaskId>) -> Self {
        Self { task: id, ..Self::default() }
    }

    /// Names the tenant of an action whose path does not.
    pub(super) fn of(self, tenant: Option<TenantId>) -> Self {
        Self { tenant, ..self }
    }
}

/// The middleware around every admin route.
pub(super) async fn record_request(
    State(admin): Shared,
    request: Request,
    next: Next,
) -> Result<Response> {
    if request.method().is_safe() || request.uri().path() == UNRECORDED {
        return Ok(next.run(request).await);
    }
    // It is spawned, so that the action ends and is recorded even if the operator disconnects.
    tokio::spawn(admin.run_recorded(request, next)).await.map_err(|_| Error::Internal)?
}

impl Admin {
    /// Runs an action that no request asked for. Fails only if it cannot be recorded.
    pub(crate) async fn record(
        &self,
        name: &str,
        action: impl Future<Output = std::result::Result<(), Error>>,
    ) -> store::Result<()> {
        let entry = new_entry(name.into());
        self.save_entry(&entry).await?;
        let status = action.await.map_or_else(|error| error.codes().http, |()| 200);
        self.finish_entry(entry, status).await;
        Ok(())
    }

    async fn run_recorded(self: Arc<Self>, request: Request, next: Next) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        let (mut entry, mut details) = describe(&mut head).await;
        if let Some(task) = &entry.task {
            // The tenant is looked up first, because the action may erase the task.
            entry.tenant = match self.node().row(task).await {
                Err(Error::TaskNotFound) => None,
                row => Some(row?.owner.tenant),
            };
        }
        self.save_entry(&entry).await?;

        let mut response = next.run(Request::from_parts(head, body)).await;
        let Detail { text, task, tenant } = response.extensions_mut().remove().unwrap_or_default();
        (entry.task, entry.tenant) = (entry.task.or(task), entry.tenant.or(tenant));
        // A parameter that was refused may be anything, such as a key given in place of its id.
        if response.status().is_success() {
            details.extend(text);
            entry.detail = Some(details.join(" ")).filter(|text| !text.is_empty());
        }
        self.finish_entry(entry, response.status().as_u16()).await;
        Ok(response)
    }

    async fn save_entry(&self, entry: &AuditEntry) -> store::Result<()> {
        match self.node().store.audit() {
            Some(log) => log.save_audit_entry(entry).await,
            None => Ok(()),
        }
    }

    async fn finish_entry(&self, entry: AuditEntry, status: u16) {
        let entry = AuditEntry { status: Some(status), ..entry };
        if let Err(error) = self.save_entry(&entry).await {
            let AuditEntry { id, action, .. } = entry;
            tracing::warn!(%error, id, action, status, "could not record an action's outcome");
        }
    }
}

fn new_entry(action: String) -> AuditEntry {
    let (id, at) = (Uuid::now_v7().to_string(), Timestamp::now());
    AuditEntry { id, at, action, tenant: None, task: None, peer: None, status: None, detail: None }
}

/// The entry for a request, and the parameters of its path that name no tenant and no task.
async fn describe(head: &mut Parts) -> (AuditEntry, Vec<String>) {
    let parameters = head.extract::<RawPathParams>().await.ok();
    let mut parameters = parameters.iter().flatten().peekable();
    let (mut entry, mut others) = (new_entry(format!("{} ", head.method)), Vec::new());
    let peer = head.extensions.get::<ConnectInfo<SocketAddr>>();
    entry.peer = peer.map(|peer| peer.ip().to_canonical().to_string());

    let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
    for (index, segment) in segments.iter().enumerate() {
        // A route is `/admin/KIND`, and then ids and words in turn.
        let text = percent_decode_str(segment).decode_utf8_lossy();
        let Some((name, value)) = parameters.next_if(|(_, value)| index > 1 && *value == text)
        else {
            entry.action += &format!("/{segment:.32}");
            continue;
        };
        entry.action += &format!("/{{{name}}}");
        match (segments[1], index) {
            _ if limits::check_id(name, value).is_err() => {}
            ("tenants", 2) => entry.tenant = Some(value.into()),
            ("tasks", 2) => entry.task = Some(value.into()),
            _ => others.push(format!("{name}={value}")),
        }
    }
    (entry, others)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Query {
    tenant: Option<TenantId>,
    task: Option<TaskId>,
    #[serde(default, deserialize_with = "json::scalar")]
    page_size: Option<i32>,
    page_token: Option<String>,
}

pub(super) async fn list(State(admin): Shared, Parameters(query): Parameters<Query>) -> Result {
    let Query { tenant, task, page_size, page_token } = query;
    tenant.iter().try_for_each(|id| limits::check_id("tenant", id))?;
    task.iter().try_for_each(|id| limits::check_id("task", id))?;
    if page_token.as_ref().is_some_and(|token| token.parse::<Uuid>().is_err()) {
        return Err(Error::invalid("pageToken", "is not a token of this list").into());
    }
    let size = wire::page_size(page_size)?;
    let log = admin.node().store.audit().ok_or(StoreError::Unsupported("keep an audit log"))?;
    let found =
        log.audit_entries(tenant.as_ref(), task.as_ref(), page_token.as_deref(), size + 1).await?;
    let mut page = json!({ "entries": Vec::from_iter(found.iter().take(size).map(show)) });
    if found.len() > size {
        page["nextPageToken"] = json!(found[size - 1].id);
    }
    Ok(Json(page))
}

fn show(entry: &AuditEntry) -> Value {
    let AuditEntry { id, at, action, tenant, task, peer, status, detail } = entry;
    let outcome = match status {
        None => "unknown",
        Some(..400) => "done",
        Some(400..500) => "refused",
        Some(500..) => "failed",
    };
    let mut shown = json!({
        "id": id, "at": at, "action": action, "tenant": tenant, "task": task, "peer": peer,
        "outcome": outcome, "status": status, "detail": detail,
    });
    if let Some(fields) = shown.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    shown
}
