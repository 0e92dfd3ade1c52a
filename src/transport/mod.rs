//! The transports. They only translate: a request into an operation, and a reply into a response.
//!
//! Paths are matched by hand, on their segments. The protocol puts verbs in them
//! (`/tasks/1:cancel`) and an optional tenant before them, and neither suits a router's patterns.

mod adk;
mod body;
mod card;
pub(crate) mod dialects;
mod exchange;
#[cfg(feature = "grpc")]
mod grpc;
pub(crate) mod json;
mod jsonrpc;
pub(crate) mod mcp;
mod rest;
pub(crate) mod sse;

use std::sync::{Arc, OnceLock};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, Version, header::CONNECTION},
    response::{IntoResponse, Response},
    routing::any,
};
pub(crate) use body::collect;
use percent_encoding::percent_decode_str;
use serde_json::json;
use taskhold_core::{budget::Visit, readiness::Readiness, service::Service};
use taskhold_protocol::model::Error;
use tokio::sync::OnceCell;

use self::{body::Metered, exchange::Exchange};

/// The first path segments that the server uses itself. No tenant may have one of them as its id.
pub(crate) const RESERVED_SEGMENTS: &[&str] = &[
    ".well-known",
    "admin",
    "console",
    "extendedAgentCard",
    "health",
    "lf.a2a.v1.A2AService",
    "grpc.health.v1.Health",
    "message:send",
    "message:stream",
    "metrics",
    "ready",
    "task",
    "tasks",
    "v1",
];

pub(crate) struct Transport {
    pub service: Arc<Service>,
    pub readiness: Arc<Readiness>,
    pub max_request_bytes: usize,
    /// Whether the dialects that came before 1.0 are served.
    pub older_dialects: bool,
}

impl Transport {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/", any(serve))
            .route("/{*path}", any(serve))
            .with_state(Arc::new(self))
    }
}

async fn serve(State(transport): State<Arc<Transport>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let decoded: Vec<_> = (head.uri.path().split('/').filter(|segment| !segment.is_empty()))
        .map(|segment| percent_decode_str(segment).decode_utf8_lossy())
        .collect();
    let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
    let (tenant, path) = match &segments[..] {
        [first, rest @ ..] if !RESERVED_SEGMENTS.contains(first) => (Some(*first), rest),
        all => (None, all),
    };
    let (checked_head, extensions) = (&OnceCell::new(), &OnceLock::new());
    let visit = &Arc::new(Visit::new(head.extensions.get().cloned()));
    let exchange =
        Exchange { transport: &transport, head: &head, tenant, visit, checked_head, extensions };

    let mcp_tenant = mcp::tenant_at(exchange, path).await;
    let result = match (&head.method, tenant, path) {
        _ if mcp_tenant.is_some() => {
            Box::pin(mcp::serve(Exchange { tenant: mcp_tenant, ..exchange }, body)).await
        }
        (&Method::POST, _, []) => jsonrpc::serve(exchange, body).await,
        #[cfg(feature = "grpc")]
        (&Method::POST, None, [grpc::SERVICE, method]) => {
            Ok(grpc::serve(exchange, method, body).await)
        }
        #[cfg(feature = "grpc")]
        (&Method::POST, None, [grpc::health::SERVICE, method]) => {
            Ok(grpc::health::serve(&transport, exchange, method, body).await)
        }
        (&Method::GET | &Method::HEAD, None, [probe @ ("health" | "ready")]) => {
            Ok(serve_probe(exchange, probe).await)
        }
        _ => dialects::serve(exchange, path, body).await,
    };
    let mut response = result.unwrap_or_else(|error| rest::refuse(exchange, &error));
    let is_stranger = matches!(checked_head.get(), Some(Err(_)));
    if visit.is_uncounted()
        && !is_stranger
        && let Err(refusal) =
            Box::pin(transport.service.count_stray(visit, &head, mcp_tenant.or(tenant))).await
    {
        response = refuse(exchange, if mcp_tenant.is_some() { &[] } else { path }, &refusal);
    }
    if visit.is_turned_away() && head.version < Version::HTTP_2 {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if let Some(activated) = extensions.get() {
        activated.echo(&head.headers, response.headers_mut());
    }
    response.map(|body| Metered::wrap(body, visit.clone()))
}

/// Refuses a request that was never parsed, in the form of the transport that its path belongs to.
fn refuse(exchange: Exchange<'_>, path: &[&str], error: &Error) -> Response {
    match (&exchange.head.method, path) {
        (&Method::POST, []) => {
            jsonrpc::refuse(exchange, &None, error, jsonrpc::error_object(error))
        }
        #[cfg(feature = "grpc")]
        (&Method::POST, [grpc::SERVICE, _]) => grpc::refuse(error),
        _ => rest::refuse(exchange, error),
    }
}

async fn serve_probe(exchange: Exchange<'_>, probe: &str) -> Response {
    exchange.visit.waive_count();
    let problems =
        if probe == "ready" { exchange.transport.readiness.problems().await } else { Vec::new() };
    if !problems.is_empty() {
        let body = exchange.json(&json!({ "status": "unavailable", "problems": problems }));
        return (StatusCode::SERVICE_UNAVAILABLE, body).into_response();
    }
    exchange.json(&json!({ "status": "ok" }))
}
