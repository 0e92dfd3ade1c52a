//! Serves a tenant's public card.

use axum::response::Response;
use serde_json::Value;

use super::Exchange;
use crate::model::{AgentCard, Error};

/// `shape` writes the card in the form that the request's dialect expects.
pub async fn serve(
    exchange: Exchange<'_>,
    shape: impl FnOnce(AgentCard) -> Value,
) -> Result<Response, Error> {
    let service = exchange.service();
    Ok(exchange.json(&shape(service.card(&*service.tenant(exchange.tenant).await?))))
}
