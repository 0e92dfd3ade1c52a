//! What reaches a task from outside: a client's answer or cancel, a signal, an operator's command,
//! or news from its parent or its children.
//!
//! Each is on disk before its sender gets a reply, and no step is interrupted to deliver it. What
//! comes from a client or an operator goes straight into the log, unless another node is running the
//! task. Everything else goes into the store's inbox, and the task's actor commits it from there.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use taskhold_protocol::model::{
    AgentName, AgentVersion, ContextId, Dialect, Error, MessageId, Owner, TaskId, Timestamp, limits,
};
use tokio::time::{sleep, timeout};

use super::{
    NewTask, Node, REQUEST_TIMEOUT, Refusal, Subscription, Supervisor, Turn,
    actor::{Accepted, ActorRequest, Delivery},
    retry_on_race,
    router::RouterMessage,
};
use crate::{
    agent::Conversation,
    store,
    store::{DedupKey, InboxStore, TaskRow, WriteExtras},
    task::{Answer, CallKey, ChildStatus, Command, Detail, Json, Origin, Retry, View, stored},
};

/// How often a sender checks whether its item has left the inbox.
const POLL_EVERY: Duration = Duration::from_millis(25);

/// An item in the inbox. Its JSON is a stored format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Input {
    Answer {
        #[serde(with = "stored")]
        answer: Arc<Answer>,
        seen: u64,
        may_steer: bool,
        dedup: Option<[u8; 16]>,
    },
    Signal {
        id: Option<String>,
        name: String,
        payload: Json,
    },
    SignalWait {
        id: String,
        key: CallKey,
        payload: Json,
    },
    RetriedAs(Retry),
    Cancel,
    Resume {
        keep: bool,
    },
    Upgrade(AgentVersion),
    Create(Creation),
    ChildReport {
        id: TaskId,
        status: ChildStatus,
    },
    /// The task's parent has ended without completing.
    CancelWithParent,
}

/// A task that a parent or a schedule has started, and that does not exist yet.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Creation {
    pub owner: Owner,
    pub context_id: ContextId,
    pub agent: AgentName,
    pub origin: Arc<Origin>,
}

impl Creation {
    /// The task, which takes the inbox item `number` with its first commit. `None` means that its
    /// parent has been erased.
    pub(super) async fn into_task(
        self,
        node: &Node,
        id: &TaskId,
        number: u64,
    ) -> Result<Option<NewTask>, Error> {
        let Self { owner, context_id, agent, origin } = self;
        if let Some(parent) = &origin.parent
            && node.store.find(&owner, &parent.id).await?.is_none()
        {
            return Ok(None);
        }
        // If this node lacks the tenant, the item stays for one that has it.
        let tenant = node.tenants.get(&owner.tenant).await?.ok_or(Error::Unavailable)?;
        let conversation = tenant.agent_named(&agent).map(|agent| agent.conversation);
        Ok(Some(NewTask {
            id: id.clone(),
            context_id,
            owner,
            tenant,
            agent,
            dialect: Dialect::V1_0,
            alias: None,
            origin,
            turn: conversation.filter(|it| *it != Conversation::Parallel).map(|_| Turn::FIRST),
            extras: WriteExtras { taken: vec![number], ..WriteExtras::default() },
            eager_start: false,
            initial_commands: Vec::new(),
        }))
    }
}

#[derive(Serialize, Deserialize)]
enum Versioned<T> {
    #[serde(rename = "v2")]
    Two(T),
}

impl Input {
    pub(super) fn decode(body: &str) -> Option<Self> {
        serde_json::from_str(body).ok().map(|Versioned::Two(input)| input)
    }

    pub(crate) fn encode(&self) -> String {
        serde_json::to_string(&Versioned::Two(self)).expect("an input is plain data")
    }

    /// The command that this is for a task that exists.
    pub(super) fn into_delivery(self) -> Option<Delivery> {
        let mut extras = WriteExtras::default();
        let command = match self {
            Self::Answer { answer, seen, may_steer, dedup } => {
                extras.dedup = dedup.map(DedupKey);
                Command::Answer { answer, seen, may_steer }
            }
            Self::Signal { id, name, payload } => Command::Signal { id, name, payload },
            Self::SignalWait { id, key, payload } => Command::SignalWait { id, key, payload },
            Self::RetriedAs(retry) => Command::NoteRetry(retry),
            Self::Cancel | Self::CancelWithParent => Command::Cancel,
            Self::Resume { keep } => Command::Resume { keep },
            Self::Upgrade(version) => Command::Upgrade(version),
            Self::ChildReport { id, status } => Command::ChildReport { id, status },
            Self::Create(_) => return None,
        };
        Some(Delivery { extras, ..command.into() })
    }
}

impl Node {
    /// The numbers of the items that are copies of a message which some task has accepted already.
    pub(super) async fn copies_among(&self, items: &[(u64, Input)]) -> store::Result<Vec<u64>> {
        let keyed = items.iter().filter_map(|(number, input)| match input {
            Input::Answer { dedup, .. } => Some((*number, DedupKey((*dedup)?))),
            _ => None,
        });
        let (numbers, keys): (Vec<_>, Vec<_>) = keyed.unzip();
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let records = self.store.dedup_records(&keys, Timestamp::now()).await?;
        Ok(numbers
            .into_iter()
            .zip(records)
            .filter_map(|(number, it)| it.and(Some(number)))
            .collect())
    }
}

/// What the sender of an answer asks for.
pub(crate) struct Answering {
    /// Whether a message that answers nothing steers the task instead.
    pub may_steer: bool,
    /// The only question that the message may answer.
    pub question: Option<MessageId>,
    /// How many messages of history the reply needs, if not all.
    pub history: Option<usize>,
}

impl Supervisor {
    /// Answers the question that the task had open when `row` was read.
    pub(crate) async fn answer(
        &self,
        row: &TaskRow,
        answer: Answer,
        Answering { may_steer, question, history }: Answering,
        extras: WriteExtras,
    ) -> Result<(View, Subscription), Refusal> {
        // A copy of this message may have been accepted before the row was read. The open question
        // may then be the next one, which this message must not answer too.
        if let Some(key) = extras.dedup
            && self.node.store.dedup_records(&[key], Timestamp::now()).await?[0].is_some()
        {
            return Err(Refusal::Raced);
        }
        let (answer, seen, config) = (Arc::new(answer), row.seq, extras.config.clone());
        let dedup = extras.dedup.map(|key| key.0);
        let command = Command::Answer { answer: answer.clone(), seen, may_steer };
        let delivery = Delivery { command, extras, detail: Detail::Task { history }, question };
        if let Some((view, events)) = self.deliver(&row.id, delivery).await? {
            let subscription = Subscription::live(self, &view, events);
            return Ok((*view, subscription));
        }
        self.post_and_wait(
            &row.id,
            Input::Answer { answer: answer.clone(), seen, may_steer, dedup },
        )
        .await?;

        let now = self.node.row(&row.id).await?;
        if !self.node.reader.view(&now).await?.has_message(&answer.message) {
            return Err(Refusal::Raced);
        }
        if let Some(config) = config {
            self.node.push_store()?.put_config(&now, &config, usize::MAX, Timestamp::now()).await?;
        }
        Ok(self.follow(&now).await?)
    }

    /// Returns once the task is canceled. Its steps may still be stopping.
    pub async fn cancel(&self, id: &TaskId) -> Result<View, Error> {
        retry_on_race(|| async {
            let detail = Detail::Task { history: None };
            let delivery = Delivery { detail, ..Command::Cancel.into() };
            if let Some((view, _)) = self.deliver(id, delivery).await? {
                return Ok(*view);
            }
            self.post_and_wait(id, Input::Cancel).await?;
            // Retry the cancel, which then returns the canceled task or says why it cannot be
            // canceled.
            Err(Refusal::Raced)
        })
        .await
    }

    /// Returns once the signal is on disk. Signals with the same `id` count once.
    pub async fn signal(
        &self,
        task: &TaskId,
        id: Option<&str>,
        name: &str,
        payload: impl Serialize,
    ) -> Result<(), Error> {
        limits::check_id("task", task)?;
        limits::check_id("name", name)?;
        id.iter().try_for_each(|id| limits::check_id("id", id))?;
        let payload =
            Json::encode(&payload).map_err(|e| Error::invalid("payload", e.to_string()))?;
        retry_on_race(|| async {
            let id = id.map(String::from);
            let (name, payload) = (name.to_owned(), payload.clone());
            let signal =
                Command::Signal { id: id.clone(), name: name.clone(), payload: payload.clone() };
            if self.deliver(task, signal.into()).await?.is_none() {
                self.post(task, Input::Signal { id, name, payload }).await?;
            }
            Ok(())
        })
        .await
    }

    /// Ends the task's wait `key` with a signal, or fails if that wait is not open. Signals with the
    /// same `id` count once.
    pub async fn signal_wait(
        &self,
        task: &TaskId,
        id: &str,
        key: CallKey,
        payload: Json,
    ) -> Result<(), Error> {
        limits::check_id("name", key.name())?;
        limits::check_id("id", id)?;
        self.apply(task, Input::SignalWait { id: id.into(), key, payload }).await
    }

    /// Returns once the task's log has taken an input, or with the reason why it has not. The input
    /// must be one that changes nothing when it comes a second time.
    pub(crate) async fn apply(&self, task: &TaskId, input: Input) -> Result<(), Error> {
        retry_on_race(|| async {
            let delivery = input.clone().into_delivery().ok_or(Error::Internal)?;
            if self.deliver(task, delivery).await?.is_some() {
                return Ok(());
            }
            self.post_and_wait(task, input.clone()).await?;
            // Delivering it again shows whether the other node took it or refused it.
            Err(Refusal::Raced)
        })
        .await
    }

    /// Lets a held task continue on the current code.
    pub async fn resume(&self, id: &TaskId, keep: bool) -> Result<(), Error> {
        limits::check_id("task", id)?;
        retry_on_race(|| async {
            if self.deliver(id, Command::Resume { keep }.into()).await?.is_none() {
                self.post_and_wait(id, Input::Resume { keep }).await?;
            }
            Ok(())
        })
        .await
    }

    /// Moves an unfinished task to this version of its agent.
    pub async fn upgrade(&self, id: &TaskId, version: &AgentVersion) -> Result<(), Error> {
        retry_on_race(|| async {
            if self.deliver(id, Command::Upgrade(version.clone()).into()).await?.is_none() {
                self.post_and_wait(id, Input::Upgrade(version.clone())).await?;
            }
            Ok(())
        })
        .await
    }

    /// Cancels a task's descendants, even if the task itself has completed. Returns once that is on
    /// disk, which is before the cancels have taken effect.
    pub async fn cancel_descendants(&self, id: &TaskId) -> store::Result<()> {
        if let Some(inboxes) = self.node.store.inboxes() {
            inboxes.add_to_inbox(id, &Input::CancelWithParent.encode()).await?;
            self.read_inbox_of(id.clone());
        }
        Ok(())
    }

    pub(crate) fn read_inbox_of(&self, id: TaskId) {
        self.send_to_router(RouterMessage::Route(id, ActorRequest::ReadInbox));
    }

    /// Tells each task that has inbox items, and that no other node is running, to read them.
    pub(super) async fn read_inboxes(&self) -> store::Result<()> {
        if let Some(inboxes) = self.node.store.inboxes() {
            for id in inboxes.tasks_with_inbox_items(&self.node.id).await? {
                self.read_inbox_of(id);
            }
        }
        Ok(())
    }

    /// `None` means that another node is running the task, and that nothing was done.
    pub(super) async fn deliver(
        &self,
        id: &TaskId,
        delivery: Delivery,
    ) -> Result<Option<Accepted>, Refusal> {
        self.ask(id, |reply| ActorRequest::Deliver(Box::new(delivery), reply)).await
    }

    /// Adds an item to the inbox of a task that another node is running. In a store that is not
    /// shared, that node is a dead one whose tasks are about to be recovered, so the caller is told
    /// to retry.
    async fn post(&self, id: &TaskId, input: Input) -> Result<(&dyn InboxStore, u64), Refusal> {
        let store = &self.node.store;
        let (cluster, inboxes) = store.cluster().zip(store.inboxes()).ok_or(Refusal::Raced)?;
        let number = inboxes.add_to_inbox(id, &input.encode()).await?.ok_or(Error::TaskNotFound)?;
        cluster.announce_inbox_items();
        Ok((inboxes, number))
    }

    async fn post_and_wait(&self, id: &TaskId, input: Input) -> Result<(), Refusal> {
        let (inboxes, number) = self.post(id, input).await?;
        let taken_in = async {
            loop {
                sleep(POLL_EVERY).await;
                if inboxes.inbox(id).await?.first().is_none_or(|oldest| oldest.number > number) {
                    return Ok(());
                }
            }
        };
        timeout(REQUEST_TIMEOUT, taken_in).await.map_err(|_| Error::Unavailable)?
    }
}
