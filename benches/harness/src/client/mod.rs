//! A light client for A2A 1.0 over JSON-RPC, on one connection, with no pool and no retry.

mod admin;
mod endpoint;
mod events;
mod grpc;
#[cfg(feature = "tls")]
mod tls;
mod transports;
mod wire;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue};
use hyper::http::request::Builder;
use hyper::{Method, Request, Response, StatusCode, Uri};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

pub use self::admin::Listed;
use self::endpoint::Sender;
pub use self::endpoint::{Caller, Endpoint};
pub use self::events::{Events, Transcript};
pub use self::transports::Transport;
use self::wire::{Call, Sent};
pub use self::wire::{Event, Filter, Message, Page, State, Task};
use crate::wait::patiently;

/// 128 random bits as hex: as hard on an index as the UUIDs that real clients send.
pub fn random_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

pub struct Client {
    /// Whom the next call is from.
    pub caller: Caller,
    sender: Sender,
    host: HeaderValue,
}

impl Client {
    pub async fn send(&mut self, message: Message<'_>) -> Result<Task> {
        let sent: Sent = self.call("SendMessage", message.params()).await?;
        Ok(sent.task)
    }

    pub async fn send_streaming(&mut self, message: Message<'_>) -> Result<Events> {
        self.open("SendStreamingMessage", message.params()).await
    }

    pub async fn subscribe(&mut self, id: &str) -> Result<Events> {
        self.open("SubscribeToTask", json!({ "id": id })).await
    }

    pub async fn get(&mut self, id: &str) -> Result<Task> {
        self.call("GetTask", json!({ "id": id })).await
    }

    pub async fn get_without_history(&mut self, id: &str) -> Result<Task> {
        self.call("GetTask", json!({ "id": id, "historyLength": 0 })).await
    }

    pub async fn cancel(&mut self, id: &str) -> Result<Task> {
        self.call("CancelTask", json!({ "id": id })).await
    }

    pub async fn list(&mut self, filter: Filter<'_>) -> Result<Page> {
        self.call("ListTasks", filter).await
    }

    /// How many of the caller's tasks are in `state`.
    pub async fn count(&mut self, state: State) -> Result<usize> {
        Ok(self.list(Filter { status: Some(state), ..Filter::default() }).await?.total_size)
    }

    /// Whether taskhold's `/ready` says yes.
    pub async fn is_ready(&mut self) -> Result<bool> {
        let request = self.request(Method::GET, Uri::from_static("/ready"));
        Ok(self.sender.send(request.body(Full::default())?).await?.status() == StatusCode::OK)
    }

    /// Sends JSON to a route that is not A2A's, and reads JSON back.
    pub async fn exchange<T: DeserializeOwned>(
        &mut self,
        method: Method,
        path: &str,
        body: impl Serialize,
    ) -> Result<T> {
        let request = with_json(self.request(method, path.parse()?), body)?;
        wire::parse(&self.fetch(request).await?)
    }

    async fn call<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T> {
        let request = with_json(self.a2a_request("1.0"), Call::new(method, params))?;
        wire::result_of(&self.fetch(request).await?)
    }

    async fn open(&mut self, method: &str, params: impl Serialize) -> Result<Events> {
        let request = with_json(self.a2a_request("1.0"), Call::new(method, params))?;
        patiently(method, async {
            Events::open(successful(self.sender.send(request).await?).await?).await
        })
        .await
    }

    fn a2a_request(&self, version: &'static str) -> Builder {
        self.request(Method::POST, self.caller.path.clone())
            .header("a2a-version", HeaderValue::from_static(version))
    }

    fn request(&self, method: Method, path: Uri) -> Builder {
        let request = Request::builder().method(method).uri(path).header(HOST, &self.host);
        match &self.caller.authorization {
            Some(authorization) => request.header(AUTHORIZATION, authorization),
            None => request,
        }
    }

    /// The whole body of a reply that must be a success.
    async fn fetch(&mut self, request: Request<Full<Bytes>>) -> Result<Bytes> {
        patiently("a reply", async {
            let response = successful(self.sender.send(request).await?).await?;
            Ok(response.collect().await?.to_bytes())
        })
        .await
    }
}

fn with_json(request: Builder, body: impl Serialize) -> Result<Request<Full<Bytes>>> {
    let request = request.header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(request.body(serde_json::to_vec(&body)?.into())?)
}

async fn successful(response: Response<Incoming>) -> Result<Response<Incoming>> {
    let status = response.status();
    ensure!(status.is_success(), "a request got {status}: {}", text_of(response).await?);
    Ok(response)
}

async fn text_of(response: Response<Incoming>) -> Result<String> {
    Ok(String::from_utf8_lossy(&response.collect().await?.to_bytes()).into_owned())
}
