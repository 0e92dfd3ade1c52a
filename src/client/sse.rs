//! Server-sent events from a reply, with a limit on each event's size and on silence.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use eventsource_stream::{Event, EventStreamError, Eventsource};
use futures_util::{Stream, TryStreamExt, stream};
use reqwest::{Response, header::CONTENT_TYPE};

use super::{Error, Result, http};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub fn is_stream(response: &Response) -> bool {
    let media_type = response.headers().get(CONTENT_TYPE);
    media_type.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"))
}

/// `silence` counts from the first event on, and a keep-alive breaks it.
pub fn events(
    response: Response,
    limit: usize,
    silence: Duration,
) -> impl Stream<Item = Result<Event>> + Send {
    let origin = http::origin(response.url());
    let buffer = BytesMut::new();
    let lines = Lines { response, buffer, event_bytes: 0, limit, silence, has_begun: false };
    let lines = stream::try_unfold(lines, |mut lines| async move {
        Ok(lines.next().await?.map(|line| (line, lines)))
    });
    lines.eventsource().map_err(move |error| match error {
        EventStreamError::Transport(error) => error,
        _ => Error::Malformed { origin: origin.clone(), problem: "a garbled event stream".into() },
    })
}

/// Hands the parser whole lines. By itself it buffers without a limit, reads an unfinished line
/// anew with each chunk, and panics on a byte order mark.
struct Lines {
    response: Response,
    buffer: BytesMut,
    /// The size of the lines that the present event has had so far.
    event_bytes: usize,
    limit: usize,
    silence: Duration,
    has_begun: bool,
}

impl Lines {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut searched = 0;
        let length = loop {
            let end = self.buffer[searched..].iter().position(|byte| *byte == b'\n');
            searched = end.map_or(self.buffer.len(), |end| searched + end + 1);
            if self.event_bytes + searched > self.limit {
                let origin = http::origin(self.response.url());
                return Err(Error::TooLarge { origin, limit: self.limit });
            }
            if end.is_some() {
                break searched;
            }
            let Some(chunk) = self.chunk().await? else { return Ok(None) };
            self.buffer.extend_from_slice(&chunk);
        };
        let mut line = self.buffer.split_to(length).freeze();
        while line.starts_with(BYTE_ORDER_MARK) {
            line.advance(BYTE_ORDER_MARK.len());
        }
        match &*line {
            b"\n" | b"\r\n" => self.event_bytes = 0,
            [b':', ..] => {}
            _ => self.event_bytes += length,
        }
        self.has_begun |= line.starts_with(b"data");
        // One byte that is not UTF-8 would make the parser hold back all that follows it.
        Ok(Some(String::from_utf8_lossy(&line).into_owned().into()))
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let url = self.response.url().clone();
        let silence = if self.has_begun { self.silence } else { Duration::MAX };
        let chunk = async { self.response.chunk().await.map_err(|e| http::failure(&url, e)) };
        http::within(silence, &url, chunk).await
    }
}
