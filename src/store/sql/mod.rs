//! The code that the SQLite and Postgres stores share.
//!
//! [`SqlStore`] implements the store traits once. What the two databases must do differently is
//! behind [`Backend`]: running a statement, the SQL in [`Statements`], and the batched writes.

mod audit;
mod backend;
mod browsing;
mod contents;
mod conversation;
mod erase;
mod inbox;
mod listing;
pub(super) mod migrate;
mod push;
pub(super) mod push_rows;
mod query;
mod queue;
pub(super) mod rows;
mod schedule;
mod search;
mod statement;
mod tasks;
mod tenants;

use async_trait::async_trait;

pub(super) use self::{
    backend::{Backend, Statements, Workload},
    statement::{Parameter, Statement},
};
use super::{
    AuditStore, ClusterStore, ContentStore, ConversationStore, EraseStore, InboxStore, PushStore,
    Result, ScheduleStore, SearchStore, Store, TenantStore,
};

/// A [`Store`] in a SQL database. Use it through the alias for one database, such as `SqliteStore`.
#[derive(Debug)]
pub struct SqlStore<B>(pub(super) B);

#[async_trait]
impl<B: Backend> Store for SqlStore<B> {
    fn push(&self) -> Option<&dyn PushStore> {
        Some(self)
    }

    fn eraser(&self) -> Option<&dyn EraseStore> {
        Some(self)
    }

    fn inboxes(&self) -> Option<&dyn InboxStore> {
        Some(self)
    }

    fn conversations(&self) -> Option<&dyn ConversationStore> {
        Some(self)
    }

    fn scheduler(&self) -> Option<&dyn ScheduleStore> {
        Some(self)
    }

    fn content_store(&self) -> Option<&dyn ContentStore> {
        Some(self)
    }

    fn search(&self) -> Option<&dyn SearchStore> {
        Some(self)
    }

    fn tenants(&self) -> Option<&dyn TenantStore> {
        Some(self)
    }

    fn audit(&self) -> Option<&dyn AuditStore> {
        Some(self)
    }

    fn cluster(&self) -> Option<&dyn ClusterStore> {
        self.0.cluster()
    }

    async fn ping(&self) -> Result<()> {
        self.0.ping().await
    }

    async fn close(&self) {
        self.0.close().await;
    }
}
