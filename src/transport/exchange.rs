//! What the transports share: reading a request's head and body, and writing JSON back.

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock},
};

use axum::{
    body::Body,
    extract::ConnectInfo,
    http::{
        HeaderValue, StatusCode,
        header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER},
        request::Parts,
    },
    response::Response,
};
use bytes::Bytes;
use serde::Serialize;
use serde_json::Value;
use taskhold_core::{
    auth::CheckedHead,
    budget::Visit,
    service::{ActiveExtensions, ClientCall, Operation, Reply, RequestInfo, Service},
};
use taskhold_protocol::{
    headers,
    model::{Dialect, Error, Metadata, limits::JsonCounts},
};
use tokio::sync::OnceCell;

use super::{
    Transport,
    body::{collect_for, discard},
};

const JSON: &str = "application/json";
const A2A_JSON: &str = "application/a2a+json";

/// The peak memory of a send, as a multiple of its body. This was measured with 15 MB of text and
/// an agent that echoes it.
const COPIES_OF_TEXT: usize = 14;
/// How many of those copies are parsed ones, in which each JSON value takes memory of its own.
const PARSED_COPIES: usize = 7;
/// A body up to this size is not searched for JSON values, since it cannot hold many.
const TINY_BYTES: usize = 1 << 10;

/// One HTTP request, without its body.
#[derive(Clone, Copy)]
pub(crate) struct Exchange<'a> {
    pub transport: &'a Transport,
    pub head: &'a Parts,
    /// The tenant that the path names.
    pub tenant: Option<&'a str>,
    /// What the request holds of the budgets.
    pub visit: &'a Arc<Visit>,
    /// The cached result of checking the request's head. A request for a card or a health check
    /// never needs it.
    pub checked_head: &'a OnceCell<Result<CheckedHead, Error>>,
    /// The extensions that the call activated, for the response to echo. It is set once the call is
    /// admitted.
    pub extensions: &'a OnceLock<ActiveExtensions>,
}

impl<'a> Exchange<'a> {
    pub(crate) fn service(&self) -> &'a Service {
        &self.transport.service
    }

    /// What the request's head says about its caller, or an error if the head alone is reason to
    /// refuse the request.
    pub(crate) async fn checked(&self) -> Result<&'a CheckedHead, Error> {
        let check_head = || self.service().check_head(self.head, self.tenant);
        self.checked_head.get_or_init(check_head).await.as_ref().map_err(Error::clone)
    }

    /// Admits the caller, and executes the operation.
    pub(crate) async fn execute(
        &self,
        method: &str,
        dialect: Dialect,
        body_tenant: Option<&str>,
        operation: Operation,
    ) -> Result<Reply, Error> {
        let call = self.admit(method, dialect, body_tenant).await?;
        let is_streaming_send = matches!(operation, Operation::Stream(_));
        let mut reply = self.service().execute(&call, operation).await?;
        if is_streaming_send && let Reply::Stream(events, _) = &mut reply {
            super::adk::adapt(events);
        }
        Ok(reply)
    }

    /// Authenticates the caller, and counts the request against the tenant's rate limit.
    pub(crate) async fn admit(
        &self,
        method: &'a str,
        dialect: Dialect,
        body_tenant: Option<&'a str>,
    ) -> Result<ClientCall<'a>, Error> {
        let peer = self.head.extensions.get::<ConnectInfo<SocketAddr>>().map(|info| info.0);
        let (checked, headers, path_tenant) =
            (self.checked().await?, &self.head.headers, self.tenant);
        let visit = self.visit;
        let request_info = RequestInfo {
            checked,
            visit,
            headers,
            peer,
            method,
            dialect,
            path_tenant,
            body_tenant,
        };
        let call = self.service().admit(request_info).await?;
        self.extensions.get_or_init(|| call.extensions.clone());
        Ok(call)
    }

    /// A header that is present and not blank.
    pub(crate) fn header(&self, name: impl axum::http::header::AsHeaderName) -> Option<&'a str> {
        let text = self.head.headers.get(name)?.to_str().unwrap_or("\u{FFFD}").trim();
        (!text.is_empty()).then_some(text)
    }

    /// The query string, as an object of strings.
    pub(crate) fn query(&self) -> Metadata {
        url::form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes())
            .map(|(name, value)| (name.into(), Value::from(value)))
            .collect()
    }

    /// The version that the request asks for, if it says. A patch number is ignored.
    pub(crate) fn version(&self) -> Result<Option<Dialect>, Error> {
        let query = self.query();
        let in_query = query.iter().find(|(name, _)| name.eq_ignore_ascii_case("a2a-version"));
        let version = self.header("a2a-version").or_else(|| in_query?.1.as_str());
        let older = self.transport.older_dialects;
        match version.unwrap_or_default().split('.').collect::<Vec<_>>()[..] {
            [""] => Ok(None),
            ["1", "0"] | ["1", "0", _] => Ok(Some(Dialect::V1_0)),
            ["0", "3"] | ["0", "3", _] if older => Ok(Some(Dialect::V0_3)),
            ["0", "1"] | ["0", "1", _] if older => Ok(Some(Dialect::V0_1)),
            _ => {
                let versions = if older { "1.0, 0.3 and 0.1" } else { "1.0" };
                Err(Error::VersionNotSupported(format!("This server speaks A2A {versions}")))
            }
        }
    }

    /// The number of the last event that a subscriber saw.
    pub(crate) fn last_event_id(&self) -> Result<Option<u64>, Error> {
        let id = self.header("last-event-id").map(str::parse).transpose();
        id.map_err(|_| Error::invalid("Last-Event-ID", "is not the number of an event"))
    }

    /// The body, which must be JSON unless it is empty.
    pub(crate) async fn read(&self, body: Body) -> Result<Bytes, Error> {
        let bytes = self.read_bytes(body, 0, JsonCounts::overhead).await?;
        if !bytes.is_empty() && self.request_type().is_none() {
            return Err(Error::UnsupportedMediaType);
        }
        // Some Windows tools open every file with a byte order mark.
        let start = if bytes.starts_with("\u{FEFF}".as_bytes()) { 3 } else { 0 };
        Ok(bytes.slice(start..))
    }

    /// Reads the body and gets the room to serve it, unless the head alone is reason to refuse the
    /// request. `framing` bytes do not count toward the size limit. `overhead` says how much more
    /// memory than its text the body takes once it is parsed.
    pub(crate) async fn read_bytes(
        &self,
        body: Body,
        framing: usize,
        overhead: fn(&[u8]) -> usize,
    ) -> Result<Bytes, Error> {
        let enter =
            async { self.service().enter(self.visit, self.checked().await?, self.tenant).await };
        if let Err(refusal) = enter.await {
            discard(body);
            return Err(refusal);
        }
        let bytes =
            collect_for(self.visit, body, self.transport.max_request_bytes, framing).await?;
        if bytes.len() > TINY_BYTES {
            let cost = COPIES_OF_TEXT * bytes.len() + PARSED_COPIES * overhead(&bytes);
            self.visit.reserve_work(cost).await?;
        }
        Ok(bytes)
    }

    fn request_type(&self) -> Option<&'static str> {
        let stated = headers::media_type(self.header(CONTENT_TYPE)?)?;
        [JSON, A2A_JSON].into_iter().find(|known| *known == stated.essence_str())
    }

    /// A 200 in the media type that the request used.
    pub(crate) fn json(&self, value: &impl Serialize) -> Response {
        let accepted = || self.header(ACCEPT)?.contains(A2A_JSON).then_some(A2A_JSON);
        let media_type = self.request_type().or_else(accepted).unwrap_or(JSON);
        let mut bytes = Vec::with_capacity(1024);
        super::json::write(&mut bytes, value);
        let mut response = Response::new(Body::from(bytes));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        response
    }

    /// A response with `body`, and with the status and the headers that go with `error`.
    pub(crate) fn failure(&self, error: &Error, body: &impl Serialize) -> Response {
        let mut response = self.json(body);
        *response.status_mut() = StatusCode::from_u16(error.codes().http).expect("a known status");
        if let Some(delay) = error.retry_after() {
            response.headers_mut().insert(RETRY_AFTER, (delay.as_secs_f64().ceil() as u64).into());
        }
        response
    }
}
