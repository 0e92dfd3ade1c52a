//! Serves a tenant's public card, so that clients and proxies can cache it.

use std::time::SystemTime;

use axum::{
    http::{
        StatusCode,
        header::{CACHE_CONTROL, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, VARY},
    },
    response::{IntoResponse, Response},
};
use httpdate::HttpDate;
use serde_json::Value;
use sha2::{Digest, Sha256};
use taskhold_protocol::model::{AgentCard, Error};

use super::Exchange;

/// Responds with the tenant's card. `shape` writes it in the form that the request's dialect
/// expects.
pub(super) async fn serve(
    exchange: Exchange<'_>,
    shape: impl FnOnce(AgentCard) -> Value,
) -> Result<Response, Error> {
    exchange.visit.waive_count();
    let service = exchange.service();
    let tenant = service.tenant_for_card(exchange.head, exchange.tenant).await?;
    let body = shape(service.card(&tenant));

    let tag = entity_tag(&body, service.signer_fingerprint());
    let modified = tenant.agent.loaded_at;
    let response = if is_cached(exchange, &tag, modified) {
        StatusCode::NOT_MODIFIED.into_response()
    } else {
        exchange.json(&body)
    };
    let headers = [
        (CACHE_CONTROL, "max-age=300"),
        (ETAG, &tag),
        (LAST_MODIFIED, &httpdate::fmt_http_date(modified)),
        (VARY, "A2A-Version, Accept"),
    ];
    Ok((headers, response).into_response())
}

/// An ECDSA signature differs each time that it is made. So the tag covers the key in place of the
/// signatures, which keeps it the same on every node and after a restart.
fn entity_tag(card: &Value, signer_fingerprint: &[u8]) -> String {
    let mut unsigned = card.clone();
    unsigned.as_object_mut().map(|fields| fields.remove("signatures"));
    let hash = Sha256::new().chain_update(unsigned.to_string()).chain_update(signer_fingerprint);
    format!("\"{}\"", hex::encode(&hash.finalize()[..16]))
}

/// Whether the client has this card already. If it sent both an ETag and a date, the ETag decides,
/// since it is exact.
fn is_cached(exchange: Exchange<'_>, tag: &str, modified: SystemTime) -> bool {
    match exchange.header(IF_NONE_MATCH) {
        // A proxy that compresses the card marks its tag as weak.
        Some(tags) => (tags.split(',').map(|theirs| theirs.trim().trim_start_matches("W/")))
            .any(|theirs| theirs == tag || theirs == "*"),
        None => (exchange.header(IF_MODIFIED_SINCE).and_then(|date| date.parse().ok()))
            .is_some_and(|since: HttpDate| since >= modified.into()),
    }
}
