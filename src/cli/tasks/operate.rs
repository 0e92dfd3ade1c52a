//! `taskhold tasks retry`, `resume`, `signal`, `redeliver` and `erase`, which call the admin API.

use reqwest::Method;
use serde_json::{Value, json};
use taskhold_protocol::model::ConfigId;

use super::{TaskArgument, Tasks};
use crate::cli::{admin::call, failure::Result, screen::Screen, text};

#[derive(clap::Subcommand)]
pub(super) enum Operation {
    /// Retries a failed task as a new one that keeps its finished steps; needs the admin key
    Retry {
        #[command(flatten)]
        task: TaskArgument,
        /// Keep only what came before this step
        #[arg(long, value_name = "STEP")]
        from: Option<String>,
        /// Start another retry, after this one
        #[arg(long, value_name = "RETRY")]
        after: Option<String>,
    },
    /// Lets a held task go on with the present code, running what it calls new; needs the admin key
    Resume {
        #[command(flatten)]
        task: TaskArgument,
        /// Give a call whose input has changed the outcome that was saved under its name
        #[arg(long)]
        keep: bool,
    },
    /// Ends a task's wait for a signal; needs the admin key
    Signal {
        #[command(flatten)]
        task: TaskArgument,
        /// The name of the wait
        name: String,
        /// The payload, as JSON
        #[arg(default_value = "null", value_parser = |text: &str| text.parse::<Value>())]
        payload: Value,
        /// Signals with the same id count once
        #[arg(long = "id", value_name = "ID")]
        signal_id: Option<String>,
    },
    /// Tries a task's webhook again now; needs the admin key
    Redeliver {
        #[command(flatten)]
        task: TaskArgument,
        /// The id of the push config
        #[arg(value_parser = crate::cli::id::<ConfigId>())]
        config: ConfigId,
        /// Send every event again
        #[arg(long)]
        from_start: bool,
    },
    /// Deletes a task for good, canceling it if it is unfinished; needs the admin key
    Erase(TaskArgument),
}

impl Tasks {
    pub(super) async fn operate(&self, operation: &Operation, screen: &mut Screen) -> Result {
        let (task, method, path, body, done): (_, _, &[&str], _, _) = match operation {
            Operation::Retry { task, from, after } => {
                (task, Method::POST, &["retry"], json!({ "from": from, "after": after }), "Retried")
            }
            Operation::Resume { task, keep } => {
                (task, Method::POST, &["resume"], json!({ "keep": keep }), "Resumed")
            }
            Operation::Signal { task, name, payload, signal_id } => {
                let body = json!({ "id": signal_id, "name": name, "payload": payload });
                (task, Method::POST, &["signal"], body, "Signaled")
            }
            Operation::Redeliver { task, config, from_start } => {
                let body = json!({ "fromStart": from_start });
                (task, Method::POST, &["webhooks", config, "redeliver"], body, "Redelivering for")
            }
            Operation::Erase(task) => (task, Method::DELETE, &[], json!({}), "Erased"),
        };
        let request = self.target.admin_request(method, &[&["tasks", &task.id], path].concat())?;
        let reply = call(request, &body).await?;
        let done = format!("{done} {}", text::one_line(&task.id));
        match reply["task"]["id"].as_str() {
            _ if self.json => Ok(screen.json(reply.get("task").unwrap_or(&reply))?),
            Some(new) => Ok(screen.lines(&format!("{done} as {}", text::one_line(new)))?),
            None => Ok(screen.lines(&done)?),
        }
    }
}
