//! An MCP server over HTTP whose every result the test gives, at the moment that it chooses.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use axum::{
    Json, Router,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::Rig;
use crate::support::PATIENCE;

/// Has the tools `buy`, `label`, and `price`, which says that it is read-only.
pub struct Shop {
    calls: mpsc::UnboundedReceiver<Call>,
    stalls: Arc<AtomicBool>,
    _server: AbortOnDropHandle<()>,
}

impl Shop {
    /// A shop, and a server that has it as a tool, with these `settings` in its table.
    pub async fn rig(settings: &str) -> (Rig, Self) {
        Self::rig_with("", settings).await
    }

    /// Likewise, with settings for the `agent` too.
    pub async fn rig_with(agent: &str, settings: &str) -> (Rig, Self) {
        let (sender, calls) = mpsc::unbounded_channel();
        let stalls = Arc::new(AtomicBool::new(false));
        let stalling = stalls.clone();
        let handle = async move |Json(request): Json<Value>| match request["method"].as_str() {
            Some("initialize") if !stalling.swap(false, SeqCst) => result(&request, greeting()),
            Some("tools/list") => result(&request, tools()),
            Some("initialize" | "tools/call") => {
                let (reply, replied) = oneshot::channel();
                _ = sender.send(Call { request, reply });
                replied.await.unwrap_or_default()
            }
            _ => StatusCode::ACCEPTED.into_response(),
        };
        let routes = Router::new().route("/mcp", post(handle));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        let shop = Self { calls, stalls, _server: AbortOnDropHandle::new(server) };
        (Rig::start(&format!("{agent}\n{}{settings}", entry(&url))).await, shop)
    }

    /// The next call, which must be of this tool. It stays open until the test replies to it.
    pub async fn next(&mut self, tool: &str) -> Call {
        let call = self.any().await;
        assert_eq!(call.request["params"]["name"], tool);
        call
    }

    pub async fn any(&mut self) -> Call {
        timeout(PATIENCE, self.calls.recv()).await.expect("a tool should be called").unwrap()
    }

    /// Makes the next handshake come out of [`any`](Self::any), like a call.
    pub fn stall_handshake(&self) {
        self.stalls.store(true, SeqCst);
    }

    #[track_caller]
    pub fn assert_idle(&self) {
        assert!(self.calls.is_empty(), "a tool was called once too often");
    }
}

/// The end of the agent's table, and the start of the shop's.
pub fn entry(url: &str) -> String {
    format!("tools = [\"shop\"]\n[agents.shop]\nkind = \"mcp\"\nurl = \"{url}\"\n")
}

pub struct Call {
    pub request: Value,
    reply: oneshot::Sender<Response>,
}

impl Call {
    pub fn arguments(&self) -> &Value {
        &self.request["params"]["arguments"]
    }

    pub fn give(self, text: &str) {
        self.finish(json!({ "content": [{ "type": "text", "text": text }] }));
    }

    pub fn finish(self, outcome: Value) {
        let response = result(&self.request, outcome);
        self.respond(response);
    }

    pub fn respond(self, response: impl IntoResponse) {
        _ = self.reply.send(response.into_response());
    }
}

fn result(request: &Value, result: Value) -> Response {
    Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).into_response()
}

fn greeting() -> Value {
    json!({
        "protocolVersion": "2025-06-18",
        "capabilities": { "tools": {} },
        "serverInfo": { "name": "shop", "version": "1" },
    })
}

fn tools() -> Value {
    let any = json!({ "type": "object" });
    let item = json!({ "type": "object", "required": ["item"] });
    json!({ "tools": [
        { "name": "buy", "description": "Buys an item.", "inputSchema": item },
        { "name": "label", "inputSchema": any },
        { "name": "price", "inputSchema": any, "annotations": { "readOnlyHint": true } },
    ] })
}
