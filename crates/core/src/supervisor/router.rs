//! The directory of live tasks. It never awaits the store or an actor, so nothing can hold it up.
//!
//! Every request to an actor passes through here, and is counted. An idle actor reports how many
//! requests it has handled, and is dropped only if it has handled all that were sent to it. So an
//! actor never stops while a request is on its way to it.

use std::{convert::Infallible, ops::ControlFlow, sync::Arc};

use indexmap::{IndexMap, IndexSet};
use kameo::{
    Actor,
    actor::{ActorRef, Spawn, WeakActorRef},
    error::{ActorStopReason, PanicError},
    mailbox,
    message::{Context, Message},
};
use metrics::gauge;
use taskhold_protocol::model::TaskId;
use tokio::sync::{oneshot, watch};

use super::{
    Node,
    actor::{ActorRequest, TaskActor},
    subscription::{Attachment, Source},
    warm::WarmTasks,
};
use crate::background::Panics;

pub(super) enum RouterMessage {
    /// Passes a request to the task's actor, which is spawned if need be.
    Route(TaskId, ActorRequest),
    /// Finds a source for the task's events after number `cursor`.
    Attach { id: TaskId, cursor: u64, with_view: bool, reply: oneshot::Sender<Attachment> },
    /// An actor has nothing to do after handling this many requests.
    Idle(TaskId, u64),
    /// Another node wrote to these tasks.
    Changed(Vec<TaskId>),
    /// The store says that this node runs exactly these tasks.
    Audit(IndexSet<TaskId>),
    /// Lists the tasks that subscriptions are watching, each with the lowest of their cursors.
    Watched(oneshot::Sender<IndexMap<TaskId, u64>>),
    /// Tells all actors to hand their tasks over, and replies once they have.
    Drain(oneshot::Sender<()>),
}

pub(super) struct Router {
    node: Arc<Node>,
    panics: Panics,
    me: WeakActorRef<Self>,
    actors: IndexMap<TaskId, Child>,
    watches: IndexMap<TaskId, Watch>,
    /// Not part of the node, because each run holds the node, which would make a cycle.
    warm: Arc<WarmTasks>,
    drained: Option<oneshot::Sender<()>>,
}

/// Holds the only strong reference to its actor, which stops when this is dropped.
struct Child {
    actor: ActorRef<TaskActor>,
    routed: u64,
}

impl Child {
    fn send(&mut self, request: ActorRequest) {
        self.routed += 1;
        _ = self.actor.tell(request).try_send();
    }
}

/// The only state that is kept for the subscriptions to a task that is not in memory. Dropping it
/// wakes them.
struct Watch {
    wake: watch::Sender<()>,
    cursor: u64,
}

impl Actor for Router {
    type Args = (Arc<Node>, Panics);
    type Error = Infallible;

    async fn on_start((node, panics): Self::Args, me: ActorRef<Self>) -> Result<Self, Infallible> {
        let (actors, watches, warm) = Default::default();
        Ok(Self { node, panics, me: me.downgrade(), actors, watches, warm, drained: None })
    }

    /// Only the message that was being handled is lost. Its caller gets an error, and the next
    /// audit finds its task.
    async fn on_panic(
        &mut self,
        _: WeakActorRef<Self>,
        _: PanicError,
    ) -> Result<ControlFlow<ActorStopReason>, Infallible> {
        self.panics.note("router");
        Ok(ControlFlow::Continue(()))
    }

    async fn on_stop(
        &mut self,
        _: WeakActorRef<Self>,
        _: ActorStopReason,
    ) -> Result<(), Infallible> {
        self.watches.clear();
        self.warm.clear();
        self.actors.drain(..).for_each(|(_, child)| child.actor.kill());
        Ok(())
    }
}

impl Message<RouterMessage> for Router {
    type Reply = ();

    async fn handle(&mut self, message: RouterMessage, _: &mut Context<Self, ()>) {
        match message {
            RouterMessage::Route(id, request) => self.route(id, request),
            RouterMessage::Attach { id, cursor, with_view, reply } => {
                self.attach(id, cursor, with_view, reply)
            }
            RouterMessage::Idle(id, handled) => {
                if self.actors.get(&id).is_some_and(|child| child.routed == handled) {
                    self.actors.swap_remove(&id);
                }
            }
            RouterMessage::Changed(ids) => ids.iter().for_each(|id| self.note_change(id)),
            RouterMessage::Audit(running) => self.audit(running),
            RouterMessage::Watched(reply) => {
                _ = reply.send(self.watches.iter().map(|(id, w)| (id.clone(), w.cursor)).collect());
            }
            RouterMessage::Drain(done) => {
                self.actors.values_mut().for_each(|child| child.send(ActorRequest::Drain));
                self.warm.clear();
                self.drained = Some(done);
            }
        }
        if let Some(done) = self.drained.take_if(|_| self.actors.is_empty()) {
            _ = done.send(());
        }
    }
}

impl Router {
    fn route(&mut self, id: TaskId, request: ActorRequest) {
        // The request may change the task, so wake its subscriptions. They attach again, and the
        // actor handles that after this request.
        self.watches.swap_remove(&id);
        let child = self.actors.entry(id).or_insert_with_key(|id| {
            let args = (id.clone(), self.node.clone(), self.me.clone(), self.warm.clone());
            Child { actor: TaskActor::spawn_with_mailbox(args, mailbox::unbounded()), routed: 0 }
        });
        child.send(request);
    }

    fn attach(
        &mut self,
        id: TaskId,
        cursor: u64,
        with_view: bool,
        reply: oneshot::Sender<Attachment>,
    ) {
        let watch = self
            .watches
            .entry(id.clone())
            .or_insert_with(|| Watch { wake: watch::Sender::new(()), cursor });
        watch.cursor = watch.cursor.min(cursor);
        let fallback = Attachment { source: Source::Watch(watch.wake.subscribe()), view: None };
        match self.actors.get_mut(&id) {
            Some(child) => child.send(ActorRequest::Attach { with_view, fallback, reply }),
            None => _ = reply.send(fallback),
        }
    }

    fn note_change(&mut self, id: &TaskId) {
        self.watches.swap_remove(id);
        if let Some(child) = self.actors.get_mut(id) {
            child.send(ActorRequest::Check(None));
        }
    }

    /// Sends a check to each task that has an actor but is not in `running`, or the reverse.
    fn audit(&mut self, mut running: IndexSet<TaskId>) {
        let unlisted: Vec<_> =
            self.actors.keys().filter(|id| !running.swap_remove(*id)).cloned().collect();
        for id in unlisted.into_iter().chain(running) {
            self.route(id, ActorRequest::Check(None));
        }
        self.watches.retain(|_, watch| !watch.wake.is_closed());
        self.warm.sweep();
        gauge!("taskhold_live_actors").set(self.actors.len() as f64);
    }
}
