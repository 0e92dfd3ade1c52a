//! The part of a store that keeps the log of what operators did.

use async_trait::async_trait;
use taskhold_protocol::model::{TaskId, TenantId, Timestamp};

use super::Result;

/// Keeps the audit log. Erasing a task leaves its entries, which hold none of its content.
#[async_trait]
pub trait AuditStore: Send + Sync {
    /// Saves `entry`, in place of any with its id. Each entry is saved before its action runs, and
    /// again with the outcome.
    async fn save_audit_entry(&self, entry: &AuditEntry) -> Result<()>;

    /// The `limit` entries with the highest ids below `before`, highest first. If `tenant` or `task`
    /// is given, only those that have it.
    async fn audit_entries(
        &self,
        tenant: Option<&TenantId>,
        task: Option<&TaskId>,
        before: Option<&str>,
        limit: usize,
    ) -> Result<Vec<AuditEntry>>;
}

/// One action of an operator.
#[derive(Clone, Debug, PartialEq)]
pub struct AuditEntry {
    /// A UUIDv7, so ids sort by time.
    pub id: String,
    /// When the action began.
    pub at: Timestamp,
    /// The method and the route, such as `POST /admin/tasks/{id}/cancel`, or `SIGHUP`.
    pub action: String,
    /// The tenant that it was about.
    pub tenant: Option<TenantId>,
    /// The task that it was about.
    pub task: Option<TaskId>,
    /// The IP address that the request came from.
    pub peer: Option<String>,
    /// The outcome as an HTTP status, once it is known.
    pub status: Option<u16>,
    /// A few ids or counts.
    pub detail: Option<String>,
}
