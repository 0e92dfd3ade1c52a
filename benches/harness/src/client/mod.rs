//! A light A2A 1.0 client: JSON-RPC over one HTTP/1.1 connection, with no pool and no retry.

mod events;
mod wire;

use std::net::SocketAddr;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::net::TcpStream;

pub use self::events::{Events, Transcript};
use self::wire::{Call, Sent};
pub use self::wire::{Event, Filter, Message, Page, State, Task};
use crate::wait::patiently;

/// 128 random bits as hex: as hard on an index as the UUIDs that real clients send.
pub fn random_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

/// Where one tenant of a server takes calls.
#[derive(Clone)]
pub struct Endpoint {
    address: SocketAddr,
    path: Uri,
}

impl Endpoint {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, path: Uri::from_static("/") }
    }

    pub fn tenant(&self, name: &str) -> Result<Self> {
        Ok(Self { address: self.address, path: format!("/{name}").parse()? })
    }

    pub async fn connect(&self) -> Result<Client> {
        let address = self.address;
        let socket = TcpStream::connect(address)
            .await
            .with_context(|| format!("connecting to {address}"))?;
        socket.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        // If the connection fails, so does the call that uses it.
        tokio::spawn(connection);
        Ok(Client { sender, host: address.to_string().parse()?, path: self.path.clone() })
    }
}

impl FromStr for Endpoint {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> Result<Self> {
        let url: Uri = url.parse()?;
        let address = url
            .authority()
            .and_then(|authority| authority.as_str().parse::<SocketAddr>().ok())
            .filter(|address| address.ip().is_loopback() && url.scheme_str() == Some("http"))
            .context("load only goes to loopback: give a URL like http://127.0.0.1:8080")?;
        Ok(Self { address, path: url.path().parse()? })
    }
}

pub struct Client {
    sender: SendRequest<Full<Bytes>>,
    host: HeaderValue,
    path: Uri,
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
        let request = Request::get("/ready").header(HOST, &self.host).body(Full::default())?;
        Ok(self.sender.send_request(request).await?.status() == StatusCode::OK)
    }

    async fn call<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T> {
        patiently(method, async {
            let response = self.post(method, params).await?;
            wire::result_of(&response.collect().await?.to_bytes())
        })
        .await
    }

    async fn open(&mut self, method: &str, params: impl Serialize) -> Result<Events> {
        patiently(method, async { Events::open(self.post(method, params).await?).await }).await
    }

    async fn post(&mut self, method: &str, params: impl Serialize) -> Result<Response<Incoming>> {
        let body = serde_json::to_vec(&Call { jsonrpc: "2.0", id: 1, method, params })?;
        let request = Request::post(self.path.clone())
            .header(HOST, &self.host)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .header("a2a-version", HeaderValue::from_static("1.0"))
            .body(Full::from(body))?;
        self.sender.ready().await?;
        let response = self.sender.send_request(request).await?;
        let status = response.status();
        ensure!(status == StatusCode::OK, "{method} got {status}: {}", text_of(response).await?);
        Ok(response)
    }
}

async fn text_of(response: Response<Incoming>) -> Result<String> {
    Ok(String::from_utf8_lossy(&response.collect().await?.to_bytes()).into_owned())
}
