//! The traits that a database implements in order to keep tasks.
//!
//! A store holds one small [`TaskRow`] and one append-only log for each task. It never looks inside
//! a log's records, so writing a store takes no knowledge of A2A.
//!
//! | Trait | Job | What a store must write |
//! | --- | --- | --- |
//! | [`TaskStore`] | Saves tasks and reads them back | Five methods |
//! | [`QueueStore`] | Hands tasks to nodes and takes them back | Four methods |
//! | [`QueryStore`] | Answers common questions quickly | Nothing: the defaults use [`TaskStore`] |
//! | [`PushStore`] | Keeps webhooks | Optional |
//! | [`EraseStore`] | Deletes tasks | Optional |
//! | [`InboxStore`] | Carries input to tasks, for children and clusters | Optional |
//! | [`ConversationStore`] | Runs a conversation's tasks in turn, and keeps its state | Optional |
//! | [`ScheduleStore`] | Remembers when schedules fired | Optional |
//! | [`ContentStore`] | Keeps large content once | Optional |
//! | [`SearchStore`] | Finds tasks by their words | Optional |
//! | [`TenantStore`] | Keeps the tenants and keys that operators add | Optional |
//! | [`AuditStore`] | Keeps the log of what operators did | Optional |
//! | [`ClusterStore`] | Lets several nodes share the database | Optional |
//!
//! [`Store`] ties them together, and [`conformance::run`] tests an implementation.

mod audit;
mod batch;
mod cluster;
pub mod conformance;
mod contents;
mod conversation;
mod erase;
mod error;
mod health;
mod inbox;
mod push;
mod push_rows;
mod query;
mod queue;
mod rows;
mod schedule;
mod search;
mod tasks;
mod tenants;

use async_trait::async_trait;

pub(crate) use self::batch::Batcher;
#[doc(hidden)]
pub use self::health::{NotReady, check_loops};
pub use self::{
    audit::{AuditEntry, AuditStore},
    cluster::{ClusterStore, Hint, Lease},
    contents::{ContentStore, StoredContent},
    conversation::{ConversationStore, Line},
    erase::{EraseStore, Purge},
    error::StoreError,
    inbox::{InboxItem, InboxStore, Post},
    push::PushStore,
    push_rows::{
        Attempt, ConfigRow, Destination, PendingConfigs, Phase, Progress, Queue, Registration,
        Release, Ticket,
    },
    query::{FinishedCount, QueryStore, StateCount, VersionCount},
    queue::{Backlog, Claim, HeldTasks, QueueStore},
    rows::{Assignment, DedupKey, Record, TaskRow, Write, WriteExtras, Written},
    schedule::{ScheduleRow, ScheduleStore},
    search::{SearchStore, Unindexed},
    tasks::{Filter, Scope, TaskStore},
    tenants::{TenantRow, TenantStore},
};

/// The result of a call to a [`Store`].
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A database of tasks. Every method here has a default. The defaults of `push`, `eraser` and
/// `cluster` say that the store does not have that optional part.
///
/// No method of any store trait may hang. One that cannot be served soon returns
/// [`StoreError::Unavailable`].
#[async_trait]
pub trait Store: QueueStore + QueryStore {
    /// The part that keeps push configs. Without it, cards say that there are no push
    /// notifications, and push configs are refused.
    fn push(&self) -> Option<&dyn PushStore> {
        None
    }

    /// The part that deletes tasks. Without it, a request to erase is refused, and so is a tenant
    /// that has a retention.
    fn eraser(&self) -> Option<&dyn EraseStore> {
        None
    }

    /// The part that carries input to tasks. Without it, a task cannot start children.
    fn inboxes(&self) -> Option<&dyn InboxStore> {
        None
    }

    /// The part that keeps conversations in order. Without it, they can only be parallel.
    fn conversations(&self) -> Option<&dyn ConversationStore> {
        None
    }

    /// The part that remembers when schedules fired. Without it, there can be no schedules.
    fn scheduler(&self) -> Option<&dyn ScheduleStore> {
        None
    }

    /// The part that keeps large content once. Without it, each record holds all its content.
    fn content_store(&self) -> Option<&dyn ContentStore> {
        None
    }

    /// The part that finds tasks by their words. Without it, a search is refused.
    fn search(&self) -> Option<&dyn SearchStore> {
        None
    }

    /// The part that keeps tenants and keys. Without it, the admin API cannot add any.
    fn tenants(&self) -> Option<&dyn TenantStore> {
        None
    }

    /// The part that keeps the audit log. Without it, operators' actions are not recorded.
    fn audit(&self) -> Option<&dyn AuditStore> {
        None
    }

    /// The part that lets nodes share the database. Without it, the store itself must keep a second
    /// node out, for example with a file lock.
    fn cluster(&self) -> Option<&dyn ClusterStore> {
        None
    }

    /// Checks that the database answers and would accept a write. It is called up to once a second,
    /// so it should leave no data behind and should not wait for an fsync. The default only tries a
    /// read.
    async fn ping(&self) -> Result<()> {
        self.rows(&[]).await.map(drop)
    }

    /// Closes the connections, and gives up any lock.
    async fn close(&self) {}
}
