//! The reply to a streaming request: the task, then its events, up to the one that ends the stream.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use metrics::gauge;
use taskhold_protocol::model::{Error, Message, StreamResponse, Task, TaskState};

use super::{ClientCall, Reply, Service};
use crate::{
    budget::Grant,
    supervisor::Subscription,
    task::{Footprint, View},
};

pub struct Item {
    /// The number of the event. A direct reply has none.
    pub seq: Option<u64>,
    pub response: Arc<StreamResponse>,
    /// Whether the stream ends after this item.
    pub last: bool,
}

/// A stream that ends only after an item that is marked `last`, or after an error.
pub struct EventStream {
    items: BoxStream<'static, Result<Item, Error>>,
    permit: Option<Grant>,
}

impl Service {
    /// Opens a stream that counts against its tenant's limit. The limit is checked first, so a
    /// request that is over it starts no task.
    pub(super) async fn with_stream_permit(
        &self,
        call: &ClientCall<'_>,
        open: impl Future<Output = Result<Reply, Error>>,
    ) -> Result<Reply, Error> {
        let permit = self.budgets.open_stream(&call.tenant)?;
        let mut reply = open.await?;
        if let Reply::Stream(stream, _) = &mut reply {
            stream.permit = Some(permit);
        }
        Ok(reply)
    }
}

/// The states in which a stream ends.
#[derive(Clone, Copy)]
pub(super) enum Until {
    Settled,
    Terminal,
}

impl Until {
    fn item(self, seq: u64, response: Arc<StreamResponse>) -> Item {
        let last = response.state().is_some_and(match self {
            Self::Settled => TaskState::is_settled,
            Self::Terminal => TaskState::is_terminal,
        });
        Item { seq: Some(seq), response, last }
    }
}

impl EventStream {
    /// Lets `edit` change each item before it is sent.
    pub fn edit(&mut self, mut edit: impl FnMut(&mut Item) + Send + 'static) {
        let items = std::mem::replace(&mut self.items, stream::empty().boxed());
        let edited = items.map(move |mut item| {
            item.iter_mut().for_each(&mut edit);
            item
        });
        self.items = edited.boxed();
    }

    /// Ends the stream with the error that `failure` gives, if that comes before the last item.
    pub(super) fn fail_with(&mut self, failure: impl Future<Output = Error> + Send + 'static) {
        let mut items = std::mem::replace(&mut self.items, stream::empty().boxed());
        let (mut failure, mut is_over) = (Box::pin(failure), false);
        let guarded = stream::poll_fn(move |cx| {
            if is_over {
                return Poll::Ready(None);
            }
            let item = match failure.as_mut().poll(cx) {
                Poll::Ready(error) => Some(Err(error)),
                Poll::Pending => ready!(items.poll_next_unpin(cx)),
            };
            is_over = !matches!(&item, Some(Ok(item)) if !item.last);
            Poll::Ready(item)
        });
        self.items = guarded.boxed();
    }

    pub(super) fn of_message(message: Message) -> Self {
        let item =
            Item { seq: None, response: StreamResponse::Message(message).into(), last: true };
        Self::new(stream::iter([Ok(item)]))
    }

    pub(super) fn of_task(
        call: &ClientCall<'_>,
        view: View,
        history: Option<usize>,
        subscription: Subscription,
        until: Until,
    ) -> Self {
        let (seq, mut task) = (view.seq, Task::from(view));
        task.trim_history(history);
        let initial_commands = until.item(seq, StreamResponse::Task(task).into());
        // A transport that follows a task to the end keeps all that it has seen. It cannot wait for
        // room, because it might wait for itself.
        let (room, keeps_all) = (call.visit.another_room(), call.follows_to_the_end);
        let (subscription, kept) =
            if keeps_all { (subscription, Some(room)) } else { (subscription.within(room), None) };
        let rest = stream::unfold(
            (!initial_commands.last).then_some(subscription),
            move |subscription| async move {
                let mut subscription = subscription?;
                let item =
                    subscription.next().await.map(|event| until.item(event.seq, event.response));
                let goes_on = item.as_ref().is_ok_and(|item| !item.last);
                Some((item, goes_on.then_some(subscription)))
            },
        );
        let mut stream = Self::new(stream::iter([Ok(initial_commands)]).chain(rest.fuse()));
        if let Some(mut room) = kept {
            let mut bytes = 0;
            stream.edit(move |item| {
                bytes += item.response.footprint();
                room.resize(bytes);
            });
        }
        stream
    }

    fn new(items: impl Stream<Item = Result<Item, Error>> + Send + 'static) -> Self {
        gauge!("taskhold_open_streams").increment(1);
        Self { items: items.boxed(), permit: None }
    }
}

impl Stream for EventStream {
    type Item = Result<Item, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.items.poll_next_unpin(cx)
    }
}

impl Drop for EventStream {
    fn drop(&mut self) {
        gauge!("taskhold_open_streams").decrement(1);
    }
}
