//! `taskhold reload`, `taskhold reseal` and `taskhold audit`.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    admin::{self, Connection},
    failure::Result,
    id,
    screen::Screen,
};

/// A reseal reads every stored push config, and so does a reload that drops a secret key.
const TIMEOUT: Duration = Duration::from_hours(1);

pub(super) async fn reload(server: &Connection, screen: &mut Screen) -> Result {
    server.print(&post(server, "reload").await?, "The configuration is reloaded", screen)
}

pub(super) async fn reseal(server: &Connection, screen: &mut Screen) -> Result {
    let reply = post(server, "reseal").await?;
    server.print(&reply, &format!("Secrets encrypted again: {}", reply["resealed"]), screen)
}

async fn post(server: &Connection, route: &str) -> Result<Value> {
    admin::call(server.request(Method::POST, &[route])?.timeout(TIMEOUT), &json!({})).await
}

#[derive(clap::Args)]
pub(super) struct Audit {
    /// Only the actions on this task
    #[arg(long, value_name = "ID", value_parser = id::<String>())]
    task: Option<String>,

    /// The most entries to print
    #[arg(long, default_value_t = 50, value_name = "N")]
    limit: usize,

    #[command(flatten)]
    server: Connection,
}

impl Audit {
    pub(super) async fn run(&self, screen: &mut Screen) -> Result {
        let query = [("tenant", &self.server.target.tenant), ("task", &self.task)];
        let query = query.map(|(name, value)| (name, value.as_deref().unwrap_or_default()));
        let entries = self.server.list("audit", "entries", &query, self.limit).await?;
        let columns = [
            ("AT", "at"),
            ("ACTION", "action"),
            ("OUTCOME", "outcome"),
            ("TENANT", "tenant"),
            ("TASK", "task"),
            ("FROM", "peer"),
            ("DETAIL", "detail"),
        ];
        self.server.print_list(&entries, &columns, screen)
    }
}
