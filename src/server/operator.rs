//! The routes that are for operators, and who counts as one. They show every tenant's affairs.

use axum::{
    Json, Router,
    extract::{Request, State},
    http::{StatusCode, request::Parts},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::get,
};
use metrics_exporter_prometheus::PrometheusHandle;
use serde_json::json;

use crate::{
    auth::{Credentials, Site},
    model::Error,
    tenant::Key,
};

#[derive(Clone)]
pub enum Operators {
    /// Whoever has the admin key.
    Holding(Key),
    /// Whoever can reach a server that only this machine can, and that keeps nothing from anyone.
    Local(Site),
}

impl Operators {
    pub fn routes(self, metrics: PrometheusHandle) -> Router {
        let render =
            async move || ([("content-type", "text/plain; version=0.0.4")], metrics.render());
        Router::new().route("/metrics", get(render)).route_layer(from_fn_with_state(self, guard))
    }

    fn recognize(&self, head: &Parts) -> Result<(), Error> {
        match (self, Credentials::new(&head.headers, None).bearer()) {
            (Self::Local(site), _) => site.check(head),
            (Self::Holding(key), Some(token)) if key.matches(&Key::new(token)) => Ok(()),
            _ => Err(Error::Unauthenticated("Send the admin key as a Bearer token".into())),
        }
    }
}

async fn guard(State(operators): State<Operators>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let Err(error) = operators.recognize(&head) else {
        return next.run(Request::from_parts(head, body)).await;
    };
    let (codes, message) = (error.codes(), error.to_string());
    let status = StatusCode::from_u16(codes.http).expect("a known status");
    let error = json!({ "code": codes.http, "status": codes.status, "message": message });
    (status, Json(json!({ "error": error }))).into_response()
}
