//! The actor of one task, which is the task's only writer on this node.
//!
//! It awaits each commit before it handles the next request, so whatever it reports is on disk. The
//! agent runs in a tokio task of its own, so a cancel waits for one commit at most.

mod input;

use std::{convert::Infallible, mem, ops::ControlFlow, sync::Arc, time::Duration};

use futures_util::FutureExt;
use kameo::{
    Actor,
    actor::{ActorRef, WeakActorRef},
    error::{ActorStopReason, PanicError},
    message::{Context, Message},
};
use taskhold_protocol::model::{Error, MessageId, TaskId};
use tokio::{sync::oneshot, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Node, Refusal,
    admission::Slot,
    commit::hold_unreadable,
    host::TaskHost,
    live::LiveTask,
    router::{Router, RouterMessage},
    subscription::{Attachment, Events},
    warm::WarmTasks,
};
use crate::{
    run::Host,
    store,
    store::{StoreError, TaskRow, WriteExtras},
    task::{Command, Detail, View},
};

pub(super) const RETRY_AFTER: Duration = Duration::from_millis(500);

pub(super) type Reply<T> = oneshot::Sender<Result<T, Refusal>>;

/// A task just after it accepted a message, and the events from there on.
pub(super) type Accepted = (Box<View>, Events);

pub(super) struct Delivery {
    pub command: Command,
    pub extras: WriteExtras,
    /// How much of the task the sender wants back.
    pub detail: Detail,
    /// If set, the command is refused unless the task shows this question.
    pub question: Option<MessageId>,
}

impl From<Command> for Delivery {
    fn from(command: Command) -> Self {
        Self { command, extras: WriteExtras::default(), detail: Detail::Status, question: None }
    }
}

pub(super) enum ActorRequest {
    /// Takes over a new task, and makes its first commit.
    Adopt(Box<LiveTask>, Reply<Accepted>),
    /// Commits a command from outside. The reply is `None` if another node is running the task.
    Deliver(Box<Delivery>, Reply<Option<Accepted>>),
    /// Applies the items in the task's inbox. The first of them may create the task.
    ReadInbox,
    Attach {
        with_view: bool,
        fallback: Attachment,
        reply: oneshot::Sender<Attachment>,
    },
    /// Runs the task if the store assigns it to this node, and drops it from memory if not.
    Check(Option<Slot>),
    Drain,
}

/// Wakes the actor because the run has commands, a timer is due, or a commit or a check must be
/// tried again.
pub(super) struct Pump;

pub(super) struct TaskActor {
    id: TaskId,
    node: Arc<Node>,
    router: WeakActorRef<Router>,
    warm: Arc<WarmTasks>,
    me: WeakActorRef<Self>,
    handled: u64,
    // Boxed, since starting and stopping an actor moves it several times.
    task: Option<Box<LiveTask>>,
    /// The reply to the request that created the task, which is sent after the first commit.
    creator: Option<(Reply<Accepted>, Accepted)>,
    alarm: Option<AbortOnDropHandle<()>>,
}

impl Actor for TaskActor {
    type Args = (TaskId, Arc<Node>, WeakActorRef<Router>, Arc<WarmTasks>);
    type Error = Infallible;

    async fn on_start(
        (id, node, router, warm): Self::Args,
        me: ActorRef<Self>,
    ) -> Result<Self, Infallible> {
        let me = me.downgrade();
        Ok(Self { id, node, router, warm, me, handled: 0, task: None, creator: None, alarm: None })
    }

    /// The node's rescan will find the task without an actor, and load it again.
    async fn on_panic(
        &mut self,
        _: WeakActorRef<Self>,
        _: PanicError,
    ) -> Result<ControlFlow<ActorStopReason>, Infallible> {
        (self.task, self.creator) = (None, None);
        self.set_alarm_or_stop();
        Ok(ControlFlow::Continue(()))
    }
}

impl Message<ActorRequest> for TaskActor {
    type Reply = ();

    async fn handle(&mut self, request: ActorRequest, _: &mut Context<Self, ()>) {
        self.handled += 1;
        // Most actors only ever get `Adopt`. Boxing the other cases keeps this future small.
        match request {
            ActorRequest::Adopt(task, reply) => self.adopt(task, reply).await,
            other => Box::pin(self.serve(other)).await,
        }
        self.set_alarm_or_stop();
    }
}

impl Message<Pump> for TaskActor {
    type Reply = ();

    async fn handle(&mut self, _: Pump, _: &mut Context<Self, ()>) {
        _ = self.pump().await;
        if self.task.as_ref().is_some_and(|task| task.has_lost_lease()) {
            Box::pin(self.check(None)).await;
        }
        self.set_alarm_or_stop();
    }
}

impl TaskActor {
    async fn adopt(&mut self, mut task: Box<LiveTask>, reply: Reply<Accepted>) {
        _ = task.host.actor.set(self.me.clone());
        if self.node.is_draining() {
            task.drain();
        }
        self.creator = Some((reply, task.subscribe(Detail::Task { history: None })));
        mem::take(&mut task.initial_commands).into_iter().for_each(|it| task.execute_or_fail(it));
        self.task = Some(task);
        _ = self.pump().await;
    }

    async fn serve(&mut self, request: ActorRequest) {
        match request {
            ActorRequest::Adopt(task, reply) => self.adopt(task, reply).await,
            ActorRequest::Deliver(delivery, reply) => {
                let delivered = async {
                    // Read the inbox first, so that signals keep their order whichever nodes they
                    // come through.
                    let is_shared = self.node.store.cluster().is_some();
                    if is_shared
                        && matches!(delivery.command, Command::Signal { .. })
                        && !self.read_inbox().await?
                    {
                        return Ok(None);
                    }
                    self.commit_command(*delivery).await
                };
                _ = reply.send(delivered.await);
            }
            // After an error the items stay in the inbox, and the rescan finds them.
            ActorRequest::ReadInbox => {
                if let (Ok(false), Some(cluster)) =
                    (self.read_inbox().await, self.node.store.cluster())
                {
                    cluster.announce_inbox_items();
                }
            }
            ActorRequest::Attach { with_view, fallback, reply } => {
                _ = reply.send(self.task.as_ref().map_or(fallback, |task| task.attach(with_view)));
            }
            ActorRequest::Check(slot) => self.check(slot).await,
            ActorRequest::Drain => self.task.iter().for_each(|task| task.drain()),
        }
    }

    /// Commits a command from outside, and returns the task as it was just after it. If another
    /// node is running the task and the command would change it, this returns `None` instead.
    async fn commit_command(
        &mut self,
        Delivery { command, extras, detail, question }: Delivery,
    ) -> Result<Option<Accepted>, Refusal> {
        if let Command::Answer { seen, .. } = command {
            self.task.take_if(|task| task.view().seq < seen);
        }
        // Whatever the run has already done comes first.
        self.pump().await?;
        let mut task = match self.task.take() {
            Some(task) => task,
            None => {
                let host = self.host();
                self.load(self.node.row(&self.id).await?, None, host).await?
            }
        };
        let is_shown = question.map_or(Ok(()), |question| task.check_is_shown(&question));
        if task.is_elsewhere() {
            is_shown?;
            return Ok((!task.would_change(command)?).then(|| task.subscribe(detail)));
        }
        let had_run = task.run.is_some();
        let accepted = is_shown.and_then(|()| task.execute(command)).map(|()| {
            task.add_extras(extras);
            task.subscribe(detail)
        });
        match task.save().await {
            Ok(()) => {
                self.task = Some(task);
                Ok(Some(accepted?))
            }
            // Unlike the run's commands, a command from outside is not retried, because its sender
            // is told that it failed. A task that has no run is simply loaded again.
            Err(error @ Refusal::Error(_)) if had_run => {
                task.roll_back();
                self.task = Some(task);
                Err(error)
            }
            Err(refusal) => Err(refusal),
        }
    }

    async fn load(
        &self,
        row: TaskRow,
        slot: Option<Slot>,
        host: TaskHost,
    ) -> store::Result<Box<LiveTask>> {
        let loaded = LiveTask::load(row.clone(), slot, host, self.warm.take(&self.id)).await;
        if let Err(StoreError::Corrupt(cause)) = &loaded
            && !self.node.another_runs(&row)
            && (!(row.state.is_terminal() || row.is_held) || self.node.runs(&row))
        {
            hold_unreadable(&self.node, row, cause).await;
        }
        loaded
    }

    /// Commits what the run has sent.
    async fn pump(&mut self) -> Result<(), Refusal> {
        let Some(task) = &mut self.task else { return Ok(()) };
        let result = task.advance().await;
        if let Some((reply, accepted)) = self.creator.take() {
            // After an error the commit may still have succeeded. If so, the rescan finds the task.
            self.task.take_if(|_| result.is_err());
            _ = reply.send(result.map(|()| accepted));
            return Ok(());
        }
        if let Err(Refusal::Raced) = result {
            self.task = None;
            Box::pin(self.check(None)).await;
        }
        result
    }

    /// Loads or drops the task, according to whether the store assigns it to this node. After an
    /// error the task stays as it is, and the rescan or the alarm checks again.
    async fn check(&mut self, slot: Option<Slot>) {
        if self.creator.is_some() {
            return;
        }
        let host = self.host();
        let row = match self.node.row(&self.id).await {
            Ok(row) => row,
            Err(error) => {
                self.task.take_if(|_| error == Error::TaskNotFound);
                return;
            }
        };
        self.task.take_if(|task| !task.is_current(&row));
        if self.task.is_none() && self.node.runs(&row) {
            self.task = self.load(row, slot, host).await.ok();
            if let Some(task) = &mut self.task
                && let Err(Refusal::Raced) = task.save().await
            {
                self.task = None;
            }
        }
    }

    /// Sets the alarm if there is more to do, and asks to be dropped if there is not.
    fn set_alarm_or_stop(&mut self) {
        if let Some(task) = self.task.take_if(|task| !task.is_busy()) {
            self.warm.offer(task);
        }
        let delay = self.task.as_ref().and_then(|task| {
            let must_try_again = task.has_failed_commit() || task.has_lost_lease();
            if must_try_again { Some(RETRY_AFTER) } else { task.next_alarm() }
        });
        self.alarm = delay.map(|delay| {
            let host = self.host();
            AbortOnDropHandle::new(tokio::spawn(sleep(delay).map(move |()| host.pump())))
        });
        if self.task.is_none()
            && let Some(router) = self.router.upgrade()
        {
            _ = router.tell(RouterMessage::Idle(self.id.clone(), self.handled)).try_send();
        }
    }

    fn host(&self) -> TaskHost {
        let (node, actor, router) = (self.node.clone(), self.me.clone(), self.router.clone());
        TaskHost { node, actor: Arc::new(actor.into()), router, term: self.node.lease.term() }
    }
}
