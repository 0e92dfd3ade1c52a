//! The body of a webhook delivery, in the dialect that registered the webhook.

use super::{
    dialects::{v0_1, v0_3},
    json::write,
};
use crate::model::{Alias, Dialect, StreamResponse};

/// The media type and the body for one event. Dialects before 1.0 are given whole tasks only.
pub fn render(
    dialect: Dialect,
    event: &StreamResponse,
    alias: Option<&Alias>,
) -> (&'static str, Vec<u8>) {
    let mut body = Vec::new();
    match (dialect, event) {
        (Dialect::V0_3, StreamResponse::Task(task)) => {
            write(&mut body, &v0_3::Task::from(task.clone()));
        }
        (Dialect::V0_1, StreamResponse::Task(task)) => {
            let name = alias.cloned().unwrap_or_else(|| task.id.as_str().into());
            write(&mut body, &v0_1::Task::new(task.clone(), name));
        }
        _ => {
            write(&mut body, event);
            return ("application/a2a+json", body);
        }
    }
    ("application/json", body)
}
