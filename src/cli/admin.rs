//! Calls the admin API, and prints its lists.

use std::io;

use comfy_table::{Table, presets};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    failure::{Failure, Result},
    screen::Screen,
    target::Target,
    text,
};

/// The flags of a command that calls the admin API.
#[derive(clap::Args)]
pub(super) struct Connection {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,

    #[command(flatten)]
    pub target: Target,
}

impl Connection {
    pub(super) fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        // A URL drops such a segment, and the rest would be another route, which might erase tasks.
        if path.iter().any(|segment| matches!(*segment, "." | "..")) {
            return Err(Failure::input("`.` and `..` are not ids"));
        }
        self.target.admin_request(method, path)
    }

    pub(super) async fn call(&self, method: Method, path: &[&str], body: &Value) -> Result<Value> {
        call(self.request(method, path)?, body).await
    }

    pub(super) async fn get(&self, path: &[&str]) -> Result<Value> {
        self.call(Method::GET, path, &json!({})).await
    }

    /// The first `limit` items of a paged list, which each page has in `field`.
    pub(super) async fn list(
        &self,
        route: &str,
        field: &str,
        query: &[(&str, &str)],
        limit: usize,
    ) -> Result<Value> {
        let (mut items, mut next) = (Vec::new(), Some(String::new()));
        while let Some(token) = next.filter(|_| items.len() < limit) {
            let request = self.request(Method::GET, &[route])?.query(query);
            let page = call(request.query(&[("pageToken", token)]), &json!({})).await?;
            items.extend(page[field].as_array().into_iter().flatten().cloned());
            next = page["nextPageToken"].as_str().map(String::from);
        }
        items.truncate(limit);
        Ok(items.into())
    }

    /// Prints `text`, or with `--json` the reply.
    pub(super) fn print(&self, reply: &Value, text: &str, screen: &mut Screen) -> Result {
        Ok(if self.json { screen.json(reply) } else { screen.lines(text) }?)
    }

    pub(super) fn print_list(
        &self,
        list: &Value,
        columns: &[(&str, &str)],
        screen: &mut Screen,
    ) -> Result {
        Ok(if self.json { screen.json(list) } else { print_table(list, columns, screen) }?)
    }
}

pub(super) async fn call(request: RequestBuilder, body: &Value) -> Result<Value> {
    call_for(request, body).await
}

pub(super) async fn call_for<T: DeserializeOwned>(
    request: RequestBuilder,
    body: &Value,
) -> Result<T> {
    let response = request.json(body).send().await;
    let response = response.map_err(|error| {
        let cause = taskhold_core::agent::Error::from(error.without_url());
        Failure::input(format!("Cannot reach the server: {cause}"))
    })?;
    let status = response.status();
    let bytes = response.bytes().await.unwrap_or_default();
    if status.is_success()
        && bytes.trim_ascii_start().starts_with(b"{")
        && let Ok(reply) = serde_json::from_slice(&bytes)
    {
        return Ok(reply);
    }
    let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let message = text::one_line(reply["error"]["message"].as_str().unwrap_or_default());
    // A path that the admin API does not serve falls through to the A2A routes. Their errors have
    // `details`, and the admin API's errors do not.
    let is_admin_api = !message.is_empty() && reply["error"].get("details").is_none();
    Err(match status {
        _ if !is_admin_api => Failure::input(format!("There is no admin API here ({status})"))
            .hint("Give the server's own URL, with no tenant, and set its `admin_key`.".to_owned()),
        StatusCode::UNAUTHORIZED => Failure::input("This needs the server's admin key")
            .hint("Pass it with --token, or set TASKHOLD_URL and TASKHOLD_TOKEN.".to_owned()),
        _ => Failure::input(message),
    })
}

/// Prints a list of objects as a table. Each column has a heading, and the field that it shows.
pub(super) fn print_table(
    list: &Value,
    columns: &[(&str, &str)],
    screen: &mut Screen,
) -> io::Result<()> {
    let rows = list.as_array().map_or(&[][..], Vec::as_slice);
    if rows.is_empty() {
        screen.note("There are none.");
        return Ok(());
    }
    let cell = |value: &Value| match value {
        Value::Null => "-".into(),
        Value::String(value) => text::one_line(value),
        value => text::one_line(&value.to_string()),
    };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_row(columns.iter().map(|(heading, _)| heading));
    table.add_rows(rows.iter().map(|row| columns.iter().map(|(_, field)| cell(&row[field]))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    screen.lines(&table.trim_fmt())
}
