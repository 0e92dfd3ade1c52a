//! `/admin/tenants`: lists the tenants, and manages those in the database and their keys.

use axum::{
    Extension, Json,
    extract::{Path, State},
    response::IntoResponse,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use taskhold_core::{
    Tenant,
    store::{Filter, Scope},
};
use taskhold_protocol::model::{AgentName, Error, Skill, TaskState, TenantId, json, limits};

use super::{
    Admin, Shared,
    audit::Detail,
    control::{Server, TenantDetails},
    stats::{ByState, by_state},
    wire::{self, Body, Parameters, Result},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Query {
    #[serde(default)]
    prefix: String,
    #[serde(default, deserialize_with = "json::scalar")]
    page_size: Option<i32>,
    page_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KeyRequest {
    caller: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    id: TenantId,
    source: &'static str,
    agent: AgentName,
    agent_missing: bool,
    open: bool,
    skills: Vec<Skill>,
    states: ByState,
}

#[derive(Serialize)]
struct Whole {
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    details: TenantDetails,
}

pub(super) async fn list(State(admin): Shared, Parameters(query): Parameters<Query>) -> Result {
    let (directory, size) = (&admin.node().tenants, wire::page_size(query.page_size)?);
    let found = directory.page(&query.prefix, query.page_token.as_deref(), size + 1);
    let mut tenants = Vec::new();
    for tenant in found.iter().take(size) {
        tenants.push(admin.summarize(tenant).await?);
    }
    let agents = Vec::from_iter(directory.agents().into_keys());
    let mut page = json!({ "tenants": tenants, "total": directory.count(), "agents": agents });
    if found.len() > size {
        page["nextPageToken"] = json!(found[size - 1].id);
    }
    Ok(Json(page))
}

pub(super) async fn show(
    State(admin): Shared,
    Server(server): Server,
    Path(id): Path<TenantId>,
) -> Result {
    let details = server.details(&id).await?;
    let summary = admin.summarize(&details.tenant).await?;
    Ok(Json(json!(Whole { summary, details })))
}

pub(super) async fn put(
    admin: Shared,
    Server(server): Server,
    Path(id): Path<TenantId>,
    Body(settings): Body<Map<String, Value>>,
) -> Result {
    limits::check_id("tenant", &id)?;
    server.put_tenant(&id, settings).await?;
    show(admin, Server(server), Path(id)).await
}

pub(super) async fn remove(
    State(admin): Shared,
    Server(server): Server,
    Path(id): Path<TenantId>,
) -> Result {
    limits::check_id("tenant", &id)?;
    // Retention would never erase them, and a later tenant with the same id would get them.
    let tasks = admin.count_tasks(&id, None).await?;
    if tasks > 0 && admin.node().tenants.listed(&id).is_none_or(|tenant| tenant.is_stored) {
        let problem = format!("This tenant still has tasks ({tasks}); erase them first");
        return Err(Error::Unsupported(problem).into());
    }
    server.remove_tenant(&id).await?;
    Ok(Json(json!({})))
}

pub(super) async fn create_key(
    Server(server): Server,
    Path(id): Path<TenantId>,
    Body(KeyRequest { caller }): Body<KeyRequest>,
) -> Result<impl IntoResponse> {
    let new = server.create_key(&id, &caller).await?;
    Ok((Extension(Detail::new(format!("key={} caller={caller}", new.id))), Json(new)))
}

pub(super) async fn revoke_key(
    Server(server): Server,
    Path((id, key)): Path<(TenantId, String)>,
) -> Result {
    server.revoke_key(&id, &key).await?;
    Ok(Json(json!({})))
}

impl Admin {
    async fn summarize(&self, tenant: &Tenant) -> Result<Summary> {
        let mut counts = Vec::new();
        for state in TaskState::ALL {
            counts.push((state, self.count_tasks(&tenant.id, Some(state)).await?));
        }
        Ok(Summary {
            id: tenant.id.clone(),
            source: if tenant.is_stored { "database" } else { "file" },
            agent: tenant.agent.name.clone(),
            agent_missing: tenant.is_agent_missing,
            open: tenant.is_open(),
            skills: tenant.agent.card.skills.clone(),
            states: by_state(counts.into_iter().filter(|(_, tasks)| *tasks > 0)),
        })
    }

    async fn count_tasks(&self, tenant: &TenantId, state: Option<TaskState>) -> Result<u64> {
        let filter = Filter { state, ..Filter::default() };
        Ok(self.node().store.count_all(&Scope::of_tenant(tenant), &filter).await?)
    }
}
