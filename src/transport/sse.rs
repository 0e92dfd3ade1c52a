//! Server-sent events.
//!
//! This does not use axum's SSE support, because real clients depend on details of the framing: a
//! keep-alive is a comment with no blank line after it, and an `id:` is never sent without `data:`.

use std::{convert::Infallible, io::Write, time::Duration};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use serde::Serialize;
use tokio::time::timeout;

use super::json;

/// How often an idle stream sends a keep-alive. The official Python client gives up after five
/// seconds of silence.
const PING_EVERY: Duration = Duration::from_secs(2);
/// Events that are ready together leave in one write, up to about this size.
const WRITE_BYTES: usize = 64 << 10;

pub(crate) const HEADERS: [(&str, &str); 3] = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-cache"),
    // Tells nginx not to hold events back.
    ("x-accel-buffering", "no"),
];

/// The frames of one write.
pub(super) struct Frames(Vec<u8>);

impl Frames {
    pub(super) fn event(&mut self, id: Option<u64>, data: &impl Serialize) {
        if let Some(id) = id {
            writeln!(self.0, "id: {id}").expect("a vector takes any write");
        }
        self.0.extend_from_slice(b"data: ");
        json::write_line(&mut self.0, data);
        self.0.extend_from_slice(b"\n\n");
    }

    /// Several frames for one event. Only the last has its id, so that a client that resumes from
    /// there has seen them all.
    pub(super) fn events(
        &mut self,
        id: Option<u64>,
        data: impl ExactSizeIterator<Item: Serialize>,
    ) {
        for (still_to_come, data) in (0..data.len()).rev().zip(data) {
            self.event(id.filter(|_| still_to_come == 0), &data);
        }
    }

    /// Gives the next event an id that is not a number, and says how long a client should wait
    /// before it resumes from there.
    pub(super) fn resume_point(&mut self, id: &str, wait: Duration) {
        writeln!(self.0, "id: {id}\nretry: {}", wait.as_millis())
            .expect("a vector takes any write");
    }

    pub(super) fn empty_event(&mut self) {
        self.0.extend_from_slice(b"data: \n\n");
    }

    pub(super) fn error(&mut self, data: &impl Serialize) {
        self.0.extend_from_slice(b"event: error\n");
        self.event(None, data);
    }
}

/// Streams `events`, each as the frames that `write` makes of it.
pub(super) fn respond<T: Send>(
    events: impl Stream<Item = T> + Send + Unpin + 'static,
    write: impl FnMut(T, &mut Frames) + Send + 'static,
) -> Response {
    let writes = stream::unfold((events.fuse(), write), |(mut events, mut write)| async {
        let mut frames = Frames(Vec::new());
        match timeout(PING_EVERY, events.next()).await {
            Ok(item) => write(item?, &mut frames),
            Err(_) => frames.0.extend_from_slice(b": ping\n"),
        }
        while frames.0.len() < WRITE_BYTES
            && let Some(Some(item)) = events.next().now_or_never()
        {
            write(item, &mut frames);
        }
        Some((Ok::<_, Infallible>(frames.0), (events, write)))
    });
    (HEADERS, Body::from_stream(writes)).into_response()
}

/// A stream of one frame.
pub(super) fn single(data: &impl Serialize) -> Response {
    let mut frames = Frames(Vec::new());
    frames.event(None, data);
    (HEADERS, frames.0).into_response()
}
