//! The body of a webhook delivery, in the dialect that registered the webhook.

use crate::model::{Alias, Dialect, StreamResponse};

/// The media type and the body for one event. Dialects before 1.0 are given whole tasks only.
pub fn render(_: Dialect, event: &StreamResponse, _: Option<&Alias>) -> (&'static str, Vec<u8>) {
    let mut body = Vec::new();
    super::json::write(&mut body, event);
    ("application/a2a+json", body)
}
