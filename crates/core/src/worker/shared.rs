//! A connection that carries many attempts at once, to one process of a worker.
//!
//! Each line of its request has all that the attempts have sent since the line before, under one
//! signature. Each line of its reply starts with the number of an attempt.
//!
//! It takes new attempts only for a short time, and ends with its last one. So a deploy, a load
//! balancer or a graceful shutdown sees only requests that end soon, as it would without sharing.

use std::{
    collections::{BTreeMap, VecDeque},
    future::poll_fn,
    io::Write,
    iter, mem,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, stream};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::{coop, yield_now},
    time::{Instant, MissedTickBehavior, interval_at, sleep},
};

use super::{
    endpoint::Signer,
    fault::Fault,
    reply::{Reply, ReplyLine},
    wire::Abilities,
};

/// How long a connection takes new attempts.
pub(super) const OPEN_FOR: Duration = Duration::from_secs(2);
/// A connection that is empty for this long ends early.
const IDLE_FOR: Duration = Duration::from_millis(250);
/// How long the worker gets to end its reply after the request has ended.
const LINGER: Duration = Duration::from_secs(1);
/// A line of the request takes no more items once it is this long.
const LINE_BYTES: usize = 1 << 20;
/// The reply is not read while the attempts have this much of it unread.
const UNREAD_BYTES: usize = 4 << 20;

pub(super) struct Connection {
    abilities: Abilities,
    state: Mutex<State>,
    /// Notified when there is something to send, or the request is to end.
    has_unsent: Notify,
    has_room: Notify,
    has_ended: Notify,
}

#[derive(Default)]
struct State {
    attempts: BTreeMap<u64, Inbox>,
    last_id: u64,
    /// The lines of the request that are still to be sent. Each lacks its closing bracket.
    unsent: VecDeque<Vec<u8>>,
    unread_bytes: usize,
    /// Whether the connection takes no more attempts.
    is_retired: bool,
    /// Why the reply is over.
    fault: Option<Fault>,
}

/// What the worker has written for one attempt.
#[derive(Default)]
struct Inbox {
    lines: VecDeque<Bytes>,
    /// What follows those lines, if the attempt has failed by itself.
    fault: Option<Fault>,
    reader: Option<Waker>,
}

/// Why a connection ended before the server was done with it.
pub(super) enum Breakdown {
    Lost(Fault),
    /// The worker does not keep to the format of a shared connection.
    Garbled,
}

impl State {
    fn has_ended(&self) -> bool {
        self.fault.is_some() || (self.is_retired && self.attempts.is_empty())
    }

    /// Gives a line of the reply to its attempt, and adds that attempt's reader to `readers`.
    fn deliver(&mut self, line: ReplyLine, readers: &mut Vec<Waker>) -> Option<()> {
        let (ReplyLine::Whole(bytes) | ReplyLine::TooLong(bytes)) = &line;
        let space = bytes.iter().position(|byte| *byte == b' ')?;
        let id = str::from_utf8(&bytes[..space]).ok()?.parse().ok()?;
        let Some(inbox) = self.attempts.get_mut(&id).filter(|inbox| inbox.fault.is_none()) else {
            return Some(());
        };
        let text = bytes.slice(space + 1..);
        match line {
            ReplyLine::TooLong(_) => inbox.fault = Some(Fault::line_too_long()),
            _ if text.trim_ascii().is_empty() => inbox.fault = Some(Fault::ended_early()),
            _ => {
                self.unread_bytes += text.len();
                inbox.lines.push_back(text);
            }
        }
        readers.extend(inbox.reader.take());
        Some(())
    }
}

impl Connection {
    pub(super) fn new(abilities: Abilities) -> Arc<Self> {
        let (state, has_unsent, has_room, has_ended) = Default::default();
        Arc::new(Self { abilities, state, has_unsent, has_room, has_ended })
    }

    /// How many attempts it carries, or `None` if it takes no more.
    pub(super) fn load(&self) -> Option<usize> {
        let state = self.state.lock();
        (!state.is_retired).then_some(state.attempts.len())
    }

    /// Starts an attempt, unless the connection takes no more or the worker is behind in reading.
    pub(super) fn attach(self: &Arc<Self>, first: &[u8]) -> Option<SharedAttempt> {
        let state = &mut *self.state.lock();
        if state.is_retired || state.unsent.len() > 1 {
            return None;
        }
        state.last_id += 1;
        let id = state.last_id;
        state.attempts.insert(id, Inbox::default());
        self.queue(state, id, first);
        Some(SharedAttempt { connection: self.clone(), id, is_open: true, is_over: false })
    }

    /// Takes no more attempts, and ends with the last of those that it has.
    pub(super) fn retire(&self) {
        let state = &mut *self.state.lock();
        state.is_retired = true;
        self.end_if_done(state);
    }

    fn end_if_done(&self, state: &State) {
        if state.has_ended() {
            self.has_unsent.notify_one();
            self.has_ended.notify_one();
        }
    }

    fn queue(&self, state: &mut State, id: u64, item: &[u8]) {
        if state.unsent.back().is_none_or(|line| line.len() >= LINE_BYTES) {
            state.unsent.push_back(Vec::new());
            self.has_unsent.notify_one();
        }
        let line = state.unsent.back_mut().expect("there is a line by now");
        let separator = if line.is_empty() { '[' } else { ',' };
        _ = write!(line, "{separator}[{id},");
        line.extend_from_slice(item.trim_ascii_end());
        line.push(b']');
    }

    /// The lines of the request after its first.
    pub(super) fn request_lines(
        self: Arc<Self>,
        signer: Signer,
        heartbeat: Duration,
    ) -> impl Stream<Item = Vec<u8>> {
        let mut heartbeats = interval_at(Instant::now() + heartbeat, heartbeat);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        stream::unfold((self, signer, heartbeats), async |(this, mut signer, mut heartbeats)| {
            let line = tokio::select! {
                biased;
                line = this.next_unsent() => signer.next_line(&line?),
                _ = heartbeats.tick() => b"\n".into(),
            };
            Some((line, (this, signer, heartbeats)))
        })
    }

    /// Returns `None` when the request is to end. This is cancel safe.
    async fn next_unsent(&self) -> Option<Vec<u8>> {
        loop {
            {
                let state = &mut *self.state.lock();
                match state.unsent.pop_front() {
                    Some(mut line) => {
                        line.extend_from_slice(b"]\n");
                        return Some(line);
                    }
                    None if state.has_ended() => return None,
                    None => {}
                }
            }
            self.has_unsent.notified().await;
            // One commit wakes many attempts, and this lets the others add to the same line.
            yield_now().await;
        }
    }

    /// Passes the reply to the attempts, for the whole life of the connection.
    pub(super) async fn serve(&self, mut reply: Reply) -> Result<(), Breakdown> {
        let breakdown = tokio::select! {
            biased;
            () = self.live() => return Ok(()),
            breakdown = self.read(&mut reply) => breakdown,
        };
        let state = &mut *self.state.lock();
        if state.has_ended() {
            return Ok(());
        }
        // No task is to blame for a garbled line, so it fails none for good.
        state.fault = Some(match &breakdown {
            Breakdown::Lost(fault) => fault.clone(),
            Breakdown::Garbled => Fault::Lost("a line has no attempt's number".into()),
        });
        state.is_retired = true;
        state.attempts.values_mut().filter_map(|inbox| inbox.reader.take()).for_each(Waker::wake);
        self.end_if_done(state);
        Err(breakdown)
    }

    /// Retires the connection in due course, and returns a little after it has ended.
    async fn live(&self) {
        let (opened, mut seen) = (Instant::now(), 0);
        while opened.elapsed() < OPEN_FOR {
            sleep(IDLE_FOR).await;
            let state = self.state.lock();
            if mem::replace(&mut seen, state.last_id) == state.last_id && state.attempts.is_empty()
            {
                break;
            }
        }
        self.retire();
        self.has_ended.notified().await;
        sleep(LINGER).await;
    }

    async fn read(&self, reply: &mut Reply) -> Breakdown {
        let mut readers = Vec::new();
        loop {
            while self.state.lock().unread_bytes >= UNREAD_BYTES {
                self.has_room.notified().await;
            }
            let first = match reply.next_line().await {
                Ok(line) => line,
                Err(fault) => return Breakdown::Lost(fault),
            };
            // An attempt is woken only when it has all its lines, so that they share a commit.
            let mut lines = iter::once(first).chain(iter::from_fn(|| reply.line_at_hand()));
            let delivered = {
                let state = &mut *self.state.lock();
                lines.try_for_each(|line| state.deliver(line, &mut readers))
            };
            readers.drain(..).for_each(Waker::wake);
            if delivered.is_none() {
                return Breakdown::Garbled;
            }
        }
    }

    fn note_read(&self, state: &mut State, bytes: usize) {
        if state.unread_bytes >= UNREAD_BYTES {
            self.has_room.notify_one();
        }
        state.unread_bytes -= bytes;
    }
}

/// One attempt on a connection. Dropping it tells the worker to stop that attempt.
pub(super) struct SharedAttempt {
    connection: Arc<Connection>,
    id: u64,
    is_open: bool,
    /// Whether the worker has written the attempt's last line.
    pub is_over: bool,
}

impl SharedAttempt {
    pub(super) fn abilities(&self) -> Abilities {
        self.connection.abilities
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(super) fn send(&self, item: &[u8]) {
        if self.is_open {
            self.connection.queue(&mut self.connection.state.lock(), self.id, item);
        }
    }

    pub(super) fn close(&mut self) {
        self.send(br#""end""#);
        self.is_open = false;
    }

    /// The attempt's next line. This is cancel safe.
    pub(super) async fn receive(&self) -> Result<Bytes, Fault> {
        coop::cooperative(poll_fn(|cx| {
            let state = &mut *self.connection.state.lock();
            let inbox = state.attempts.get_mut(&self.id).expect("only a drop removes an attempt");
            if let Some(line) = inbox.lines.pop_front() {
                self.connection.note_read(state, line.len());
                return Poll::Ready(Ok(line));
            }
            if let Some(fault) = inbox.fault.as_ref().or(state.fault.as_ref()) {
                return Poll::Ready(Err(fault.clone()));
            }
            inbox.reader = Some(cx.waker().clone());
            Poll::Pending
        }))
        .await
    }
}

impl Drop for SharedAttempt {
    fn drop(&mut self) {
        let (connection, state) = (&self.connection, &mut *self.connection.state.lock());
        let unread = state.attempts.remove(&self.id).unwrap_or_default().lines;
        connection.note_read(state, unread.iter().map(Bytes::len).sum());
        if !self.is_over {
            connection.queue(state, self.id, br#""drop""#);
        }
        connection.end_if_done(state);
    }
}
