//! Reads a task's events from a stream, and folds them into what a client would have seen.

use std::mem;

use anyhow::{Result, ensure};
use bytes::BytesMut;
use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;

use super::text_of;
use super::wire::{self, Artifact, Event, State};
use crate::wait::patiently;

/// Server-sent events. Every server here writes an event as one `data:` line, so that is all
/// that this reads.
pub struct Events {
    body: Incoming,
    unread: BytesMut,
    /// How much of `unread` is known to hold no line end, so that a long event is searched once.
    searched: usize,
}

impl Events {
    pub(super) async fn open(response: Response<Incoming>) -> Result<Self> {
        let content_type = response.headers().get(CONTENT_TYPE);
        ensure!(
            content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream")),
            "expected a stream, got {}",
            text_of(response).await?
        );
        Ok(Self { body: response.into_body(), unread: BytesMut::new(), searched: 0 })
    }

    pub async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            while let Some(end) = memchr::memchr(b'\n', &self.unread[self.searched..]) {
                let line = self.unread.split_to(mem::take(&mut self.searched) + end + 1);
                if let Some(data) = line.strip_prefix(b"data:") {
                    return wire::result_of(data).map(Some);
                }
            }
            self.searched = self.unread.len();
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            if let Some(data) = frame?.data_ref() {
                self.unread.extend_from_slice(data);
            }
        }
    }

    pub async fn read_to_end(mut self) -> Result<Transcript> {
        patiently("the end of a stream", async {
            let mut transcript = Transcript::default();
            while let Some(event) = self.next().await? {
                transcript.apply(event);
            }
            Ok(transcript)
        })
        .await
    }
}

/// What the events of a task with one artifact add up to.
#[derive(Default)]
pub struct Transcript {
    pub state: Option<State>,
    pub text: String,
}

impl Transcript {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Task(task) => {
                self.state = Some(task.status.state);
                self.text = task.artifacts.iter().map(Artifact::text).collect();
            }
            Event::StatusUpdate { status, .. } => self.state = Some(status.state),
            Event::ArtifactUpdate { artifact, append: true, .. } => self.text += &artifact.text(),
            Event::ArtifactUpdate { artifact, append: false, .. } => self.text = artifact.text(),
        }
    }

    pub fn expect(&self, wanted: State) -> Result<()> {
        ensure!(self.state == Some(wanted), "events ended at {:?}, not {wanted:?}", self.state);
        Ok(())
    }
}
