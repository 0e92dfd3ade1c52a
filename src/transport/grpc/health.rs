//! The standard gRPC health service. It reports the same as `/ready`.

use std::{sync::Arc, time::Duration};

use axum::{body::Body, response::Response};
use futures_util::{Stream, StreamExt, stream};
use tonic::Status;
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus,
};

use super::framing;
use crate::transport::{Exchange, Transport, collect};

/// The first segment of each call's path.
pub(crate) const SERVICE: &str = "grpc.health.v1.Health";

/// How often a watch checks readiness. It has to poll, because a store does not announce that it
/// has become unavailable.
const PROBE_EVERY: Duration = Duration::from_secs(1);

/// `transport` is the same as the one in `exchange`. It is passed as an `Arc` so that a watch can
/// keep it after this returns.
pub(crate) async fn serve(
    transport: &Arc<Transport>,
    exchange: Exchange<'_>,
    method: &str,
    body: Body,
) -> Response {
    exchange.visit.waive_count();
    // This needs no authentication, so the body is limited to what a service's name needs.
    let body = collect(body, 1 << 10, framing::PREFIX_BYTES);
    framing::serve(exchange, body, |message| async move {
        let HealthCheckRequest { service } = framing::parse(message)?;
        // The empty name stands for the whole server.
        let is_served = matches!(&*service, "" | super::SERVICE);
        if method == "Watch" {
            exchange.visit.enter(&transport.service.budgets, None)?;
        }
        Ok(match (method, is_served) {
            ("Check", true) => framing::one(report(probe(transport).await)),
            ("Check", false) => Status::not_found("There is no such service").into_http(),
            ("Watch", true) => watch(changes(transport.clone())),
            ("Watch", false) => {
                watch(stream::iter([ServingStatus::ServiceUnknown]).chain(stream::pending()))
            }
            _ => framing::no_such_method(),
        })
    })
    .await
}

fn watch(statuses: impl Stream<Item = ServingStatus> + Send + 'static) -> Response {
    framing::many(statuses.map(report).map(Ok))
}

/// The status now, and then each time that it changes.
fn changes(transport: Arc<Transport>) -> impl Stream<Item = ServingStatus> {
    stream::unfold((transport, None), |(transport, last)| async move {
        loop {
            let status = probe(&transport).await;
            if last != Some(status) {
                return Some((status, (transport, Some(status))));
            }
            tokio::time::sleep(PROBE_EVERY).await;
        }
    })
}

async fn probe(transport: &Transport) -> ServingStatus {
    if transport.readiness.problems().await.is_empty() {
        ServingStatus::Serving
    } else {
        ServingStatus::NotServing
    }
}

fn report(status: ServingStatus) -> HealthCheckResponse {
    HealthCheckResponse { status: status.into() }
}
