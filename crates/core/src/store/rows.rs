//! The types in which a store receives and returns tasks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use taskhold_protocol::model::{
    AgentName, AgentVersion, Alias, ContextId, Dialect, NodeId, Owner, TaskId, TaskState, Timestamp,
};

use super::{Post, Registration, StoredContent};

/// Everything that a store knows about a task, apart from its log.
///
/// The fields up to `turn` never change. A store may keep the whole row through serde.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRow {
    /// The task.
    pub id: TaskId,
    /// Whose it is.
    pub owner: Owner,
    /// Its conversation.
    pub context_id: ContextId,
    /// The dialect that created it.
    pub dialect: Dialect,
    /// The name that its client chose, and how many of the owner's tasks had that name before.
    pub alias: Option<(Alias, u32)>,
    /// The name of the agent that runs it.
    pub agent: AgentName,
    /// The task that started it, if it is a child.
    pub parent: Option<TaskId>,
    /// Its number in a conversation that runs one task at a time.
    pub turn: Option<u64>,
    /// The version of the agent that it runs on.
    pub version: AgentVersion,
    /// Whether it waits for the earlier tasks of its conversation to end. Its assignment is then
    /// idle.
    pub awaits_turn: bool,
    /// Goes up each time the task is taken from a node or given to one, so that writes from its
    /// previous node are refused.
    pub epoch: u64,
    /// How many records its log has.
    pub position: u64,
    /// The number of its last event.
    pub seq: u64,
    /// Its state.
    pub state: TaskState,
    /// When its status was set.
    pub status_at: Timestamp,
    /// When its log was last written to.
    pub updated_at: Timestamp,
    /// The size of its log, with the content that it refers to.
    pub bytes: u64,
    /// The size of the records in its outline.
    pub outline_bytes: u64,
    /// How many nodes have died running it since it last made progress.
    pub crashes: u32,
    /// When it fails, if it has a deadline and has not finished.
    pub deadline: Option<Timestamp>,
    /// Whether it is held, until its code fits its journal again.
    pub is_held: bool,
    /// Who runs it, or when someone should.
    pub assignment: Assignment,
}

impl TaskRow {
    /// How many events and records the task has, which is about what folding its log costs.
    pub fn age(&self) -> u64 {
        self.seq + self.position
    }

    /// Whether the task has finished, and has no cancel hook left to run.
    pub fn is_done(&self) -> bool {
        self.state.is_terminal() && self.assignment == Assignment::Idle
    }
}

/// Who runs a task, or when someone should.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Assignment {
    /// This node runs it.
    Running(NodeId),
    /// Any node with a free slot should run it from this time on.
    Due(Timestamp),
    /// No node needs to run it.
    Idle,
}

impl Assignment {
    /// The node that runs the task.
    pub fn node(&self) -> Option<&NodeId> {
        if let Self::Running(node) = self { Some(node) } else { None }
    }

    /// When the task is due.
    pub fn due_at(&self) -> Option<Timestamp> {
        if let Self::Due(at) = self { Some(*at) } else { None }
    }
}

/// Appends one record to a task's log, and replaces its row.
///
/// A write at position 1 creates the task. It is stale if the store already has the same id, the
/// same alias at the same generation, or an unexpired dedup record with the same key, or if its
/// [turn](super::ConversationStore) is not the next one. Any other write is stale
/// unless the stored row has the same epoch, and a position that is lower by one.
/// In a store that nodes share, it is also stale if its dedup record exists, has not expired, and
/// names another task.
#[derive(Clone, Debug)]
pub struct Write {
    /// The row after this write. It holds the record's position and sequence number too.
    pub row: TaskRow,
    /// The record's body.
    pub body: Arc<str>,
    /// Whether the record is in the task's outline: needed to show it without its artifacts.
    pub outline: bool,
    /// Other data to save in the same transaction, but only if this write commits.
    pub extras: WriteExtras,
}

impl Write {
    /// About how much data this write holds.
    pub fn bytes(&self) -> usize {
        let posts = self.extras.posts.iter().map(|post| &post.body);
        let contents = self.extras.contents.iter().map(|content| &content.text);
        let texts = posts.chain(contents).chain(self.extras.state.values().flatten());
        let texts = texts.chain(&self.extras.snapshot).chain([&self.body]);
        texts.map(|text| text.len()).sum()
    }

    /// Whether this write creates its task.
    pub fn creates(&self) -> bool {
        self.row.position == 1
    }

    /// Whether this write comes straight after the stored row, in the same epoch.
    pub fn follows(&self, stored: &TaskRow) -> bool {
        stored.epoch == self.row.epoch && stored.position + 1 == self.row.position
    }

    /// The record that this write appends.
    pub fn record(&self) -> Record {
        Record { position: self.row.position, seq: self.row.seq, body: self.body.to_string() }
    }
}

/// What commits together with a record.
#[derive(Clone, Debug, Default)]
pub struct WriteExtras {
    /// The key of a dedup record to keep, by which a resent message is recognized. The record names
    /// this task, and is dated [`TaskRow::updated_at`]. A write that creates a task with an alias
    /// never has a dedup key.
    pub dedup: Option<DedupKey>,
    /// A push config to store as [`put_config`](super::PushStore::put_config) does, but with no
    /// limit on the number of configs, and due at [`TaskRow::updated_at`]. A store that keeps no
    /// push configs is never given one.
    pub config: Option<Arc<Registration>>,
    /// Items to add to other tasks' [inboxes](super::InboxStore), in this order. Those tasks need
    /// not exist. This and the next field are empty for a store that has no inboxes.
    pub posts: Vec<Post>,
    /// The numbers of the items to remove from this task's inbox.
    pub taken: Vec<u64>,
    /// Keys to set in the [state](super::ConversationStore::state) of this task's conversation.
    /// `None` removes a key.
    pub state: BTreeMap<String, Option<Arc<str>>>,
    /// The [large content](super::ContentStore) that the record refers to. A digest may repeat. It
    /// is empty for a store that does not keep content apart.
    pub contents: Vec<StoredContent>,
    /// Text that stands for the log up to and with this record, and replaces the task's earlier
    /// [snapshot](super::QueryStore::log_from_snapshot). A store may ignore it.
    pub snapshot: Option<Arc<str>>,
    /// Whether to note the record for the [index of words](super::SearchStore).
    pub has_words: bool,
}

impl WriteExtras {
    /// Whether there is anything for inboxes or for a conversation's state.
    pub fn has_shared_changes(&self) -> bool {
        !(self.posts.is_empty() && self.taken.is_empty() && self.state.is_empty())
    }
}

/// The result of one [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// It is on disk.
    Committed,
    /// Another writer came first.
    Stale,
}

/// One record of a task's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The record's number in the log, counting from 1.
    pub position: u64,
    /// The number of the task's last event, as of this record.
    pub seq: u64,
    /// The entries, as JSON text that has no raw NUL.
    pub body: String,
}

/// The key of a dedup record. It identifies a message together with its sender and its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DedupKey(pub [u8; 16]);

impl DedupKey {
    /// A dedup record expires once it is older than this.
    pub const LIFETIME: Duration = Duration::from_hours(24);
}
