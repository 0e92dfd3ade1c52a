//! Reads a request's body and writes a reply's, both within the budgets.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use taskhold_core::budget::{FREE_BYTES, Room, Visit};
use taskhold_protocol::model::Error;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

/// The longest that a client may fall silent in the middle of a body.
const BODY_IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a refused body is still read. This holds no budget, and its connection can be evicted.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(120);
/// A reply is written in pieces of this size, and the client has `PIECE_TIMEOUT` to take each.
const PIECE_BYTES: usize = 1 << 20;
const PIECE_TIMEOUT: Duration = Duration::from_secs(60);

/// Reads a body of at most `limit` bytes, outside any budget. `framing` bytes do not count toward
/// the limit.
pub(crate) async fn collect(body: Body, limit: usize, framing: usize) -> Result<Bytes, Error> {
    collect_for(&Visit::default(), body, limit, framing).await
}

/// Like [`collect`], but gets room for the bytes before it reads them.
pub(super) async fn collect_for(
    visit: &Visit,
    mut body: Body,
    limit: usize,
    framing: usize,
) -> Result<Bytes, Error> {
    let mut bytes = Vec::new();
    let mut length = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut frame = Bytes::new();
    loop {
        let room = if length > limit.saturating_add(framing) {
            Err(Error::TooLarge { what: "request", limit })
        } else {
            visit.reserve_upload(length).await
        };
        if let Err(refusal) = room {
            discard(body);
            return Err(refusal);
        }
        bytes.reserve(length - bytes.len());
        bytes.extend_from_slice(&frame);
        frame = match timeout(BODY_IDLE_TIMEOUT, body.frame()).await {
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            Ok(None) => return Ok(bytes.into()),
            _ => return Err(Error::InvalidRequest("the body broke off".into())),
        };
        length = length.max(bytes.len() + frame.len());
    }
}

/// Reads and drops the rest of a body in the background, for a while. Closing a socket with unread
/// bytes resets it, and a client that is still sending would never see the refusal.
pub(super) fn discard(mut body: Body) {
    let rest = async move {
        while let Ok(Some(Ok(_))) = timeout(BODY_IDLE_TIMEOUT, body.frame()).await {}
    };
    tokio::spawn(timeout(DISCARD_TIMEOUT, rest));
}

/// A reply's body. Its bytes count against the budgets until the last of them has been written.
pub(super) struct Metered {
    body: Body,
    visit: Arc<Visit>,
    /// What has yet to be handed out of the last frame.
    rest: Bytes,
}

/// Bytes, and something that must live as long as they do.
struct Holding<T>(Bytes, T);

impl<T> AsRef<[u8]> for Holding<T> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Metered {
    pub(super) fn wrap(body: Body, visit: Arc<Visit>) -> Body {
        Body::new(Self { body, visit, rest: Bytes::new() })
    }

    /// The next piece. Unless it is small, the connection is cut if it is not written in time.
    fn next_piece(&mut self) -> Bytes {
        let piece = if self.rest.len() > PIECE_BYTES {
            self.rest.split_to(PIECE_BYTES)
        } else {
            std::mem::take(&mut self.rest)
        };
        let Some(link) = self.visit.link().filter(|_| piece.len() > FREE_BYTES).cloned() else {
            return piece;
        };
        let watchdog = tokio::spawn(async move {
            sleep(PIECE_TIMEOUT).await;
            link.cut.cancel();
        });
        Bytes::from_owner(Holding(piece, AbortOnDropHandle::new(watchdog)))
    }
}

impl HttpBody for Metered {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if self.rest.is_empty() {
            let data = match ready!(Pin::new(&mut self.body).poll_frame(cx)) {
                Some(Ok(frame)) if frame.is_data() => frame.into_data().unwrap_or_default(),
                other => return Poll::Ready(other),
            };
            let held: (Room, _) = (self.visit.room_for_reply(data.len()), self.visit.clone());
            self.rest = Bytes::from_owner(Holding(data, held));
        }
        Poll::Ready(Some(Ok(Frame::data(self.next_piece()))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact();
        exact.map(|bytes| SizeHint::with_exact(bytes + self.rest.len() as u64)).unwrap_or_default()
    }
}
