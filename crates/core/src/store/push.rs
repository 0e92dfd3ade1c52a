//! The part of a store that keeps push configs.
//!
//! A config is a cursor into its task's log, so no event is stored twice. It is *idle* while it
//! has nothing to deliver, *due* from some time on, or *claimed* by the node that delivers for it.

use std::path::PathBuf;

use async_trait::async_trait;
use taskhold_protocol::model::{ConfigId, NodeId, Timestamp};

use super::{
    ConfigRow, Destination, PendingConfigs, Queue, Registration, Release, Result, StoreError,
    TaskRow, Ticket,
};

/// The push configs of a [`Store`](super::Store).
///
/// A store with this trait has one more duty in [`commit`](super::TaskStore::commit): a write that
/// adds an event makes the task's idle configs due at [`TaskRow::updated_at`], unless they [have
/// stopped](super::Phase::has_stopped). In whatever order a commit and a
/// [`release_configs`](Self::release_configs) overlap, a config that has not stopped must never be
/// left idle while it has events to deliver.
#[async_trait]
pub trait PushStore: Send + Sync {
    /// Adds a config to a task, due at `now`. Returns false, and adds nothing, if the task already
    /// has `most` others.
    ///
    /// If the task has a config with the same id, that config is replaced, its progress is reset,
    /// and any claim on it ends. Three things are kept: the lower of the two cursors, the fields
    /// about skipped events, and the list of attempts.
    async fn put_config(
        &self,
        task: &TaskRow,
        config: &Registration,
        most: usize,
        now: Timestamp,
    ) -> Result<bool>;

    /// All the configs of a task, ordered by id.
    async fn configs(&self, task: &TaskRow) -> Result<Vec<ConfigRow>>;

    /// Deletes a config, if it exists.
    async fn delete_config(&self, task: &TaskRow, id: &ConfigId) -> Result<()>;

    /// Makes a config due at `now` and [following](super::Phase::Following), clears its failures
    /// and ends any claim on it. Returns false if there is no such config.
    ///
    /// Its cursor goes back to [`skipped_after`](super::Progress::skipped_after) if that is set, or
    /// to zero with `from_start`. Events that end up after the cursor no longer count as skipped.
    async fn restart_config(
        &self,
        task: &TaskRow,
        id: &ConfigId,
        from_start: bool,
        now: Timestamp,
    ) -> Result<bool>;

    /// Counts the configs that are not idle, over all tasks.
    async fn count_pending(&self) -> Result<PendingConfigs>;

    /// Any one config. At start-up, the server checks that its secret key can decrypt it.
    async fn any_config(&self) -> Result<Option<ConfigRow>>;

    /// The first `limit` configs of all tasks that come after `after`, ordered by task and then by
    /// id. Without this and [`reseal_config`](Self::reseal_config), an old secret key must be kept.
    async fn all_configs(
        &self,
        _after: Option<&ConfigRow>,
        _limit: usize,
    ) -> Result<Vec<ConfigRow>> {
        Err(StoreError::Unsupported("change its secret key"))
    }

    /// Replaces a config's [`sealed`](ConfigRow::sealed) bytes, unless they are no longer those of
    /// `row`. Nothing else changes, and any claim stays.
    async fn reseal_config(&self, _row: &ConfigRow, _sealed: Vec<u8>) -> Result<()> {
        Err(StoreError::Unsupported("change its secret key"))
    }

    /// The first `limit` destinations above `after` that have an unclaimed config with a due time,
    /// in order. Due configs are counted only up to `most`.
    async fn queues(
        &self,
        after: Option<&Destination>,
        limit: usize,
        most: usize,
        now: Timestamp,
    ) -> Result<Vec<Queue>>;

    /// Claims configs for `node` under `ticket`, and returns them. For each destination in
    /// `wanted`, it takes up to the given number of due configs, starting with those that have been
    /// due longest.
    async fn claim_configs(
        &self,
        node: &NodeId,
        ticket: Ticket,
        wanted: &[(Destination, usize)],
        now: Timestamp,
    ) -> Result<Vec<ConfigRow>>;

    /// Saves the progress of configs and ends their claims. A release is ignored unless its config
    /// is still claimed by `node` with the same ticket.
    async fn release_configs(&self, node: &NodeId, releases: &[Release]) -> Result<()>;

    /// Ends the claims that nobody will release, which leaves their configs due: the claims of
    /// nodes that have retired or were recovered, and those of `node` whose ticket is not `in_use`.
    async fn release_stray_claims(&self, node: &NodeId, in_use: &[Ticket]) -> Result<()>;

    /// Resolves once a commit through this store may have made a config due, even if the commit
    /// came before this call. Only one call is waiting at any time. This only makes deliveries
    /// start sooner, because the server also polls.
    async fn config_woken(&self) {
        std::future::pending().await
    }

    /// Where to keep a generated secret key. With `None`, the operator must give one.
    fn key_file(&self) -> Option<PathBuf> {
        None
    }
}
