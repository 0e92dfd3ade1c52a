//! Reads the body and the parameters of an operator's request, and writes errors as responses.

use std::sync::Arc;

use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Request},
    http::{StatusCode, header::CONTENT_TYPE, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde::de::DeserializeOwned;
use serde_json::json;
use taskhold_protocol::model::Error;

use super::Admin;
use crate::transport::{collect, json};

pub(super) type Result<T = Json<serde_json::Value>> = std::result::Result<T, AdminError>;

pub(super) struct AdminError(pub Error);

impl<E: Into<Error>> From<E> for AdminError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for AdminError {
    fn into_response(self) -> Response {
        let (codes, message) = (self.0.codes(), self.0.to_string());
        let status = StatusCode::from_u16(codes.http).expect("a known status");
        let error = json!({ "code": codes.http, "status": codes.status, "message": message });
        (status, Json(json!({ "error": error }))).into_response()
    }
}

/// Refuses a command that has query parameters. Otherwise an operator could add one such as
/// `?dryRun`, and the command would ignore it and run.
pub(super) async fn refuse_parameters(request: Request, next: Next) -> Result<Response> {
    match request.uri().query() {
        None | Some("") => Ok(next.run(request).await),
        Some(_) => Err(Error::InvalidRequest("a command takes no query parameters".into()).into()),
    }
}

/// The query parameters of a list. An HTML form also sends the fields that were left blank, so empty
/// values are dropped.
pub(super) struct Parameters<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = AdminError;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self> {
        let query = head.uri.query().unwrap_or_default();
        let given = url::form_urlencoded::parse(query.as_bytes()).filter(|(_, it)| !it.is_empty());
        Ok(Self(json::convert(given.collect::<serde_json::Value>())?))
    }
}

/// The size of a page of tenants, or of the audit log.
pub(super) fn page_size(requested: Option<i32>) -> Result<usize> {
    match requested.unwrap_or(50) {
        size @ 1..=200 => Ok(size as usize),
        _ => Err(Error::invalid("pageSize", "must be from 1 to 200").into()),
    }
}

/// The JSON body of a command. An empty one stands for `{}`.
///
/// Even an empty body must have the JSON content type. A browser does not send that type to another
/// site without a CORS preflight, so other sites' pages cannot send commands.
pub(super) struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Admin>> for Body<T> {
    type Rejection = AdminError;

    async fn from_request(request: Request, admin: &Arc<Admin>) -> Result<Self> {
        let declared = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let essence = declared.and_then(|text| text.split(';').next()).unwrap_or_default();
        if !essence.trim().eq_ignore_ascii_case("application/json") {
            return Err(Error::InvalidRequest("send Content-Type: application/json".into()).into());
        }
        let bytes = collect(request.into_body(), admin.max_request_bytes, 0).await?;
        let text = if bytes.is_empty() { "{}" } else { json::well_formed(&bytes)? };
        Ok(Self(json::parse(text)?))
    }
}
