//! As much of A2A 1.0's JSON as the checks need. Every other field is skipped unread.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::random_id;

#[derive(Serialize)]
pub struct Call<'a, P> {
    jsonrpc: &'a str,
    id: u32,
    method: &'a str,
    params: P,
}

impl<'a, P> Call<'a, P> {
    pub fn new(method: &'a str, params: P) -> Self {
        Self { jsonrpc: "2.0", id: 1, method, params }
    }
}

/// The result in a JSON-RPC reply. An error reply, having none, is quoted.
pub fn result_of<T: DeserializeOwned>(reply: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Reply<T> {
        result: T,
    }

    parse(reply).map(|Reply { result }| result)
}

pub fn parse<T: DeserializeOwned>(reply: &[u8]) -> Result<T> {
    serde_json::from_slice(reply)
        .with_context(|| format!("unexpected reply {:.500}", String::from_utf8_lossy(reply)))
}

/// A user's text, and how to send it.
pub struct Message<'a> {
    pub text: &'a str,
    pub task: Option<&'a str>,
    pub context: Option<&'a str>,
    pub webhook: Option<&'a str>,
    pub wait: bool,
    /// Whether the reply is to hold the task's history.
    pub history: bool,
}

impl<'a> Message<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, task: None, context: None, webhook: None, wait: true, history: true }
    }

    /// Each call makes a new message id, so no server can take a send for a resend.
    pub(super) fn params(&self) -> Value {
        let mut params = json!({ "message": {
            "messageId": random_id(),
            "role": "ROLE_USER",
            "parts": [{ "text": self.text }],
        }});
        if let Some(task) = self.task {
            params["message"]["taskId"] = task.into();
        }
        if let Some(context) = self.context {
            params["message"]["contextId"] = context.into();
        }
        if let Some(url) = self.webhook {
            params["configuration"]["taskPushNotificationConfig"]["url"] = url.into();
        }
        if !self.wait {
            params["configuration"]["returnImmediately"] = true.into();
        }
        if !self.history {
            params["configuration"]["historyLength"] = 0.into();
        }
        params
    }
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Filter<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_token: Option<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Page {
    pub tasks: Vec<Task>,
    pub next_page_token: String,
    pub total_size: usize,
}

#[derive(Deserialize)]
pub struct Sent {
    pub task: Task,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: String,
    pub context_id: String,
    pub status: Status,
    #[serde(default)]
    pub artifacts: Vec<Artifact>,
}

impl Task {
    pub fn expect(&self, wanted: State) -> Result<()> {
        let state = self.status.state;
        ensure!(state == wanted, "task {} is {state:?}, not {wanted:?}", self.id);
        Ok(())
    }

    /// The text of the artifact called `name`. One peer's helper sets only the id, so that counts.
    pub fn artifact(&self, name: &str) -> Result<String> {
        self.artifacts
            .iter()
            .find(|artifact| artifact.name.as_ref().unwrap_or(&artifact.artifact_id) == name)
            .map(Artifact::text)
            .with_context(|| format!("task {} has no artifact named {name}", self.id))
    }
}

#[derive(Deserialize)]
pub struct Status {
    pub state: State,
    pub timestamp: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[serde(rename = "TASK_STATE_SUBMITTED")]
    Submitted,
    #[serde(rename = "TASK_STATE_WORKING")]
    Working,
    #[serde(rename = "TASK_STATE_INPUT_REQUIRED")]
    InputRequired,
    #[serde(rename = "TASK_STATE_AUTH_REQUIRED")]
    AuthRequired,
    #[serde(rename = "TASK_STATE_COMPLETED")]
    Completed,
    #[serde(rename = "TASK_STATE_CANCELED")]
    Canceled,
    #[serde(rename = "TASK_STATE_FAILED")]
    Failed,
    #[serde(rename = "TASK_STATE_REJECTED")]
    Rejected,
}

impl State {
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Canceled | Self::Failed | Self::Rejected)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    artifact_id: String,
    name: Option<String>,
    #[serde(default)]
    parts: Vec<Part>,
}

impl Artifact {
    pub fn text(&self) -> String {
        self.parts.iter().map(|part| part.text.as_str()).collect()
    }
}

#[derive(Deserialize)]
pub struct Part {
    pub text: String,
}

/// One event of a stream, or the body of a webhook.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Task(Task),
    StatusUpdate {
        task_id: String,
        status: Status,
    },
    ArtifactUpdate {
        task_id: String,
        artifact: Artifact,
        #[serde(default)]
        append: bool,
    },
}

impl Event {
    pub fn task_id(&self) -> &str {
        match self {
            Self::Task(task) => &task.id,
            Self::StatusUpdate { task_id, .. } | Self::ArtifactUpdate { task_id, .. } => task_id,
        }
    }
}
