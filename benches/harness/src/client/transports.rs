//! The same blocking send to the default tenant, over each interface that taskhold serves.

use anyhow::{Context, Result, ensure};
use hyper::header::{ACCEPT, HeaderValue};
use hyper::{Method, Uri};
use serde::Deserialize;
use serde_json::json;

use super::wire::{self, Artifact, Call, Part, Sent};
use super::{Client, Message, State, Task, random_id, with_json};

const MCP_REVISION: &str = "2026-07-28";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    JsonRpc,
    Rest,
    /// It needs a connection that speaks HTTP/2.
    Grpc,
    /// A2A 0.3 over JSON-RPC.
    OlderDialect,
    Mcp,
}

impl Client {
    /// Sends `text`, checks that its task completed, and returns the task's output.
    pub async fn echo_over(&mut self, transport: Transport, text: &str) -> Result<String> {
        let output =
            |task: Task| task.expect(State::Completed).and_then(|()| task.artifact("echo"));
        match transport {
            Transport::JsonRpc => output(self.send(Message::new(text)).await?),
            Transport::Rest => {
                let request = self.a2a_request("1.0").uri(Uri::from_static("/message:send"));
                let reply = self.fetch(with_json(request, Message::new(text).params())?).await?;
                output(wire::parse::<Sent>(&reply)?.task)
            }
            Transport::Grpc => self.echo_over_grpc(text).await,
            Transport::OlderDialect => self.echo_in_older_dialect(text).await,
            Transport::Mcp => self.echo_over_mcp(text).await,
        }
    }

    async fn echo_in_older_dialect(&mut self, text: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Task {
            status: Status,
            artifacts: Vec<Artifact>,
        }

        #[derive(Deserialize)]
        struct Status {
            state: String,
        }

        let params = json!({ "message": {
            "kind": "message",
            "messageId": random_id(),
            "role": "user",
            "parts": [{ "kind": "text", "text": text }],
        }});
        let request = with_json(self.a2a_request("0.3"), Call::new("message/send", params))?;
        let Task { status, artifacts } = wire::result_of(&self.fetch(request).await?)?;
        ensure!(status.state == "completed", "a task is {}", status.state);
        Ok(artifacts.iter().map(Artifact::text).collect())
    }

    async fn echo_over_mcp(&mut self, text: &str) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct ToolResult {
            content: Vec<Part>,
            #[serde(default)]
            is_error: bool,
        }

        let params = json!({ "name": "echo", "arguments": { "message": text }, "_meta": {
            "io.modelcontextprotocol/protocolVersion": MCP_REVISION,
            "io.modelcontextprotocol/clientCapabilities": {},
        }});
        let request = self
            .request(Method::POST, Uri::from_static("/mcp"))
            .header(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"))
            .header("mcp-protocol-version", HeaderValue::from_static(MCP_REVISION))
            .header("mcp-method", HeaderValue::from_static("tools/call"))
            .header("mcp-name", HeaderValue::from_static("echo"));
        let reply = self.fetch(with_json(request, Call::new("tools/call", params))?).await?;
        // The result is either the whole body or the last event of a stream.
        let mut lines = reply.trim_ascii_end().rsplit(|&byte| byte == b'\n');
        let last = lines.next().context("an empty reply")?;
        let result: ToolResult = wire::result_of(last.strip_prefix(b"data:").unwrap_or(last))?;
        let output = result.content.into_iter().map(|part| part.text).collect();
        ensure!(!result.is_error, "the tool failed: {output}");
        Ok(output)
    }
}
