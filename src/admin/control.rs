//! What the admin API can change about a running server, and the routes for the server as a whole.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use axum::{
    Extension, Json,
    extract::{FromRequestParts, State},
    http::request::Parts,
    response::IntoResponse,
};
use serde::Serialize;
use serde_json::{Map, Value, json};
use taskhold_core::Tenant;
use taskhold_protocol::model::{Error, TenantId, Timestamp};

use super::{
    Shared,
    audit::Detail,
    commands::Nothing,
    wire::{AdminError, Body, Result},
};

/// The server implements this. A change that is refused changes nothing.
#[async_trait]
pub(crate) trait Control: Send + Sync {
    async fn reload(&self) -> Outcome;
    /// Returns how many stored secrets it encrypted again.
    async fn reseal(&self) -> Outcome<u64>;
    async fn details(&self, id: &TenantId) -> Outcome<TenantDetails>;
    async fn put_tenant(&self, id: &TenantId, settings: Map<String, Value>) -> Outcome;
    async fn remove_tenant(&self, id: &TenantId) -> Outcome;
    async fn create_key(&self, id: &TenantId, caller: &str) -> Outcome<NewKey>;
    async fn revoke_key(&self, id: &TenantId, key: &str) -> Outcome;
}

type Outcome<T = ()> = std::result::Result<T, Error>;

/// This is weak, because the server owns the routes that hold it.
pub(crate) type ControlHandle = Weak<dyn Control>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TenantDetails {
    #[serde(skip)]
    pub tenant: Arc<Tenant>,
    pub keys: Vec<KeyInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has_signing_secret: Option<bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct KeyInfo {
    pub id: String,
    pub caller: String,
    pub source: KeySource,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Timestamp>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum KeySource {
    File,
    Settings,
    Created,
}

#[derive(Serialize)]
pub(crate) struct NewKey {
    pub id: String,
    pub key: String,
}

/// Gives a handler the server's [`Control`].
pub(super) struct Server(pub Arc<dyn Control>);

impl<S: Sync> FromRequestParts<S> for Server {
    type Rejection = AdminError;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self> {
        let control = head.extensions.get::<ControlHandle>().and_then(Weak::upgrade);
        Ok(Self(control.ok_or(Error::Unavailable)?))
    }
}

pub(super) async fn reload(
    State(admin): Shared,
    Server(server): Server,
    _: Body<Nothing>,
) -> Result {
    server.reload().await?;
    Ok(Json(json!({ "tenants": admin.node().tenants.count() })))
}

pub(super) async fn reseal(Server(server): Server, _: Body<Nothing>) -> Result<impl IntoResponse> {
    let resealed = server.reseal().await?;
    let detail = Detail::new(format!("resealed={resealed}"));
    Ok((Extension(detail), Json(json!({ "resealed": resealed }))))
}
