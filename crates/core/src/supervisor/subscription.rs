//! Follows one task's events from a cursor, with no gap and no repeat.
//!
//! The events come from the log, and the actor's channel is only the fast way to get them. A
//! subscription that lags, or whose task is parked or on another node, reads the store. A channel
//! that closes means "attach again", never "the stream is over".

use std::{collections::VecDeque, slice, sync::Arc, time::Duration};

use taskhold_protocol::model::{ContextId, Error, TaskId};
use tokio::sync::{
    broadcast::{self, error::RecvError},
    oneshot, watch,
};

use super::{Node, Supervisor, router::RouterMessage};
use crate::{
    budget::{Room, cost_of_reading, wait_for_room},
    store::{StoreError, TaskRow},
    task::{Event, Footprint, View},
};

const RETRY_AFTER: Duration = Duration::from_millis(500);
/// The most that one read of the store is expected to return. It ends with a whole record, which
/// can be as large as a request.
const LARGEST_READ: u64 = 16 << 20;

/// The events of each commit.
pub(super) type Events = broadcast::Receiver<Arc<[Event]>>;

pub(super) enum Source {
    Channel(Events),
    /// Closes when the task may have changed.
    Watch(watch::Receiver<()>),
}

pub(super) struct Attachment {
    pub source: Source,
    /// The task as of attaching, if it was asked for and is in memory.
    pub view: Option<Box<View>>,
}

pub struct Subscription {
    supervisor: Supervisor,
    id: TaskId,
    context_id: ContextId,
    /// The last event that was handed out or put in `ready`.
    cursor: u64,
    ready: VecDeque<Event>,
    source: Source,
    /// Whether the store may hold events that `source` will not bring.
    behind: bool,
    /// The memory for the events in `ready`.
    room: Room,
    /// How much of the log is known to lie before the cursor.
    passed_bytes: u64,
}

impl Supervisor {
    /// The task, at least as new as `row`, and its events from there on.
    pub async fn follow(&self, row: &TaskRow) -> Result<(View, Subscription), Error> {
        let Attachment { source, view } = self.attach(&row.id, row.seq, true).await?;
        let view = match view.filter(|view| view.seq >= row.seq) {
            Some(view) => *view,
            None => self.node.reader.view(row).await?,
        };
        let subscription = Subscription::new(self, &view, source, true);
        Ok((view, subscription))
    }

    /// The task as it was after event `seq`, and its events from there on.
    pub async fn replay(&self, row: &TaskRow, seq: u64) -> Result<(View, Subscription), Error> {
        let Attachment { source, .. } = self.attach(&row.id, seq, false).await?;
        let view = self.node.reader.view_at(row, seq).await?;
        let subscription = Subscription::new(self, &view, source, true);
        Ok((view, subscription))
    }

    async fn attach(&self, id: &TaskId, cursor: u64, with_view: bool) -> Result<Attachment, Error> {
        let (reply, attachment) = oneshot::channel();
        self.send_to_router(RouterMessage::Attach { id: id.clone(), cursor, with_view, reply });
        attachment.await.map_err(|_| Error::Unavailable)
    }
}

impl Subscription {
    pub(super) fn live(supervisor: &Supervisor, view: &View, events: Events) -> Self {
        Self::new(supervisor, view, Source::Channel(events), false)
    }

    fn new(supervisor: &Supervisor, view: &View, source: Source, behind: bool) -> Self {
        let (id, context_id) = (view.id.clone(), view.context_id.clone());
        let (supervisor, ready) = (supervisor.clone(), VecDeque::new());
        Self {
            supervisor,
            id,
            context_id,
            cursor: view.seq,
            ready,
            source,
            behind,
            room: Room::default(),
            passed_bytes: 0,
        }
    }

    /// Makes the subscription wait for `room` before it takes in large events.
    pub(crate) fn within(self, room: Room) -> Self {
        Self { room, ..self }
    }

    /// The next event. This keeps retrying through an outage of the store, and fails only when the
    /// node stops or the task is erased.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Ok(event);
            }
            self.room.resize(0);
            if self.behind {
                // Boxed, so that the future of an idle subscription stays small.
                Box::pin(self.catch_up()).await?;
                continue;
            }
            self.ready.shrink_to(16);
            let received = match &mut self.source {
                Source::Channel(events) => events.recv().await,
                Source::Watch(wake) => {
                    _ = wake.changed().await;
                    Err(RecvError::Closed)
                }
            };
            match received {
                Ok(events) if self.room.try_resize(footprint(&events)).is_ok() => {
                    self.accept(events.iter().cloned());
                }
                // The events are read from the store once there is room. A closed watch takes the
                // place of the channel, which would keep later events in memory meanwhile.
                Ok(_) => (self.source, self.behind) = (Source::Watch(watch::channel(()).1), true),
                Err(RecvError::Lagged(_)) => self.behind = true,
                Err(RecvError::Closed) => self.attach_again().await?,
            }
        }
    }

    async fn catch_up(&mut self) -> Result<(), Error> {
        let unread = self.unread().await;
        self.room.resize(unread.as_deref().map_or(0, footprint));
        match unread {
            Ok(events) if events.is_empty() => self.behind = false,
            Ok(events) => self.accept(events),
            Err(StoreError::Unavailable(_)) => {
                tokio::time::sleep(RETRY_AFTER).await;
                self.attach_again().await?;
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    async fn unread(&mut self) -> Result<Vec<Event>, StoreError> {
        let Node { reader, store, .. } = &*self.supervisor.node;
        let Some(row) = store.rows(slice::from_ref(&self.id)).await?.pop() else {
            let would_wait = matches!(self.source, Source::Watch(_));
            return if would_wait { Err(StoreError::Erased) } else { Ok(Vec::new()) };
        };
        if row.seq <= self.cursor {
            self.passed_bytes = row.bytes;
            return Ok(Vec::new());
        }
        let cost = cost_of_reading(row.bytes.saturating_sub(self.passed_bytes).min(LARGEST_READ));
        _ = wait_for_room(Duration::MAX, || self.room.try_resize(cost)).await;
        let events = reader.events(&self.id, &self.context_id, self.cursor).await?;
        if events.is_empty() && store.rows(slice::from_ref(&self.id)).await?.is_empty() {
            return Err(StoreError::Erased);
        }
        Ok(events)
    }

    async fn attach_again(&mut self) -> Result<(), Error> {
        self.source = self.supervisor.attach(&self.id, self.cursor, false).await?.source;
        self.behind = true;
        Ok(())
    }

    /// Takes the events that continue from the cursor.
    fn accept(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            if event.seq == self.cursor + 1 {
                self.cursor = event.seq;
                self.ready.push_back(event);
            } else if event.seq > self.cursor {
                self.behind = true;
            }
        }
    }
}

fn footprint(events: &[Event]) -> usize {
    events.iter().map(|event| size_of_val(&*event.response) + event.response.footprint()).sum()
}
