//! The lines of one attempt, in both directions. They travel in a POST of their own, or on a shared
//! connection. Dropping an [`Exchange`] disconnects, which tells the worker to stop.

use std::time::Duration;

use tokio::{sync::mpsc::UnboundedSender, time::timeout};

use super::{
    endpoint::Signer,
    fault::Fault,
    reply::{Reply, ReplyLine},
    shared::SharedAttempt,
    wire::{Abilities, Line, Update, encode},
};

/// How long to wait for a reply to end after its last line, so that its connection can be reused.
const LINGER: Duration = Duration::from_millis(100);

pub(super) enum Exchange {
    Own(Box<Post>),
    Shared(SharedAttempt),
}

pub(super) struct Post {
    /// `None` once the request has ended.
    pub sender: Option<UnboundedSender<Vec<u8>>>,
    pub signer: Signer,
    pub reply: Reply,
}

impl Exchange {
    /// The worker's abilities, if they are known without its saying so.
    pub(super) fn abilities(&self) -> Option<Abilities> {
        match self {
            Self::Own(_) => None,
            Self::Shared(attempt) => Some(attempt.abilities()),
        }
    }

    /// Whether the worker can be told anything more.
    pub(super) fn is_open(&self) -> bool {
        match self {
            Self::Own(post) => post.sender.is_some(),
            Self::Shared(attempt) => attempt.is_open(),
        }
    }

    /// Ends the request. The worker then writes `idle` as soon as it needs an order or an outcome.
    pub(super) fn close(&mut self) {
        match self {
            Self::Own(post) => post.sender = None,
            Self::Shared(attempt) => attempt.close(),
        }
    }

    pub(super) fn send(&mut self, update: &Update<'_>) {
        match self {
            Self::Own(post) => {
                if let Some(sender) = &post.sender {
                    _ = sender.send(post.signer.next_line(&encode(update)));
                }
            }
            Self::Shared(attempt) => attempt.send(&encode(update)),
        }
    }

    /// The worker's next line. This is cancel safe: nothing is lost if the future is dropped.
    pub(super) async fn receive(&mut self) -> Result<Line, Fault> {
        let parse = |line: &[u8]| serde_json::from_slice::<Line>(line).map_err(Fault::invalid);
        match self {
            Self::Own(post) => match post.reply.next_line().await? {
                ReplyLine::Whole(line) => parse(&line),
                ReplyLine::TooLong(_) => Err(Fault::line_too_long()),
            },
            Self::Shared(attempt) => {
                let line = parse(&attempt.receive().await?)?;
                attempt.is_over = line.is_last();
                Ok(line)
            }
        }
    }

    /// Ends the exchange once the worker has no more to say. Whatever else it sends is ignored.
    pub(super) fn finish(self) {
        if let Self::Own(post) = self {
            tokio::spawn(timeout(LINGER, post.reply.read_to_end()));
        }
    }
}
