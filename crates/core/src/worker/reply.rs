//! Splits a worker's reply into lines as it arrives.

use std::{mem, time::Duration};

use bytes::{Bytes, BytesMut};
use reqwest::Response;
use taskhold_client::redact;
use tokio::time::{Instant, timeout};

use super::fault::{Fault, LINE_MIB, silent_for};

/// This leaves room for the number that starts a line on a shared connection.
const LINE_BYTES: usize = (LINE_MIB << 20) + 32;

pub(super) struct Reply {
    response: Response,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no end of a line.
    searched: usize,
    /// Whether the buffer starts within a line that was too long.
    is_skipping: bool,
    time_limit: Duration,
    silent_since: Option<Instant>,
}

pub(super) enum ReplyLine {
    Whole(Bytes),
    /// The start of a line that is over the limit. The rest of it is skipped.
    TooLong(Bytes),
}

impl Reply {
    /// The reply counts as lost when it has been silent for `time_limit`.
    pub(super) fn new(response: Response, time_limit: Duration) -> Self {
        let buffer = BytesMut::new();
        Self { response, buffer, searched: 0, is_skipping: false, time_limit, silent_since: None }
    }

    /// The next line that is not blank. This is cancel safe.
    pub(super) async fn next_line(&mut self) -> Result<ReplyLine, Fault> {
        loop {
            if let Some(line) = self.line_at_hand() {
                return Ok(line);
            }
            let silence = self.silent_since.get_or_insert_with(Instant::now).elapsed();
            let time_limit = self.time_limit;
            let read = timeout(time_limit.saturating_sub(silence), self.read()).await;
            read.map_err(|_| Fault::Lost(silent_for(time_limit)))??;
        }
    }

    /// The next line that is not blank, if it has arrived already.
    pub(super) fn line_at_hand(&mut self) -> Option<ReplyLine> {
        loop {
            let end = self.buffer[self.searched..].iter().position(|byte| *byte == b'\n');
            self.searched = end.map_or(self.buffer.len(), |end| self.searched + end);
            let is_too_long = self.searched > LINE_BYTES;
            if end.is_none() && !is_too_long {
                return None;
            }
            let length = mem::take(&mut self.searched) + usize::from(end.is_some());
            let line = self.buffer.split_to(length).freeze();
            match mem::replace(&mut self.is_skipping, end.is_none()) {
                false if is_too_long => return Some(ReplyLine::TooLong(line)),
                false if !line.trim_ascii().is_empty() => return Some(ReplyLine::Whole(line)),
                _ => {}
            }
        }
    }

    /// Waits for more of the reply, however long that takes.
    pub(super) async fn read(&mut self) -> Result<(), Fault> {
        let chunk =
            self.response.chunk().await.map_err(|error| Fault::Lost(redact::cause(&error)))?;
        self.buffer.extend_from_slice(&chunk.ok_or_else(Fault::ended_early)?);
        self.silent_since = None;
        Ok(())
    }

    pub(super) async fn read_to_end(mut self) {
        while let Ok(Some(_)) = self.response.chunk().await {}
    }
}
