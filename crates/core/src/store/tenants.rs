//! The part of a store that keeps the tenants and keys that operators add.

use async_trait::async_trait;
use taskhold_protocol::model::TenantId;

use super::Result;

/// Keeps one numbered list of changes for all tenants. A node saves a change under the number after
/// the last that it has read. So a change succeeds only if it was checked against all earlier ones,
/// and a node catches up by reading from the last number that it knows.
#[async_trait]
pub trait TenantStore: Send + Sync {
    /// The first `limit` rows above `revision`, in order. A row may be left out if its tenant has a
    /// later one.
    async fn tenants_after(&self, revision: u64, limit: usize) -> Result<Vec<TenantRow>>;

    /// Saves `row`, unless its revision has ever been used. Returns whether it did.
    async fn save_tenant(&self, row: &TenantRow) -> Result<bool>;
}

/// One tenant, as one change left it.
#[derive(Clone, Debug, PartialEq)]
pub struct TenantRow {
    /// The number of the change. The first is 1.
    pub revision: u64,
    /// The tenant.
    pub id: TenantId,
    /// The tenant's whole state. A store never looks inside it.
    pub body: String,
}
