//! The tenants and keys that operators add, in SQL.

use async_trait::async_trait;

use super::{Backend, SqlStore, Statement, Workload, rows::Columns};
use crate::store::{Result, TenantRow, TenantStore};

#[async_trait]
impl<B: Backend> TenantStore for SqlStore<B> {
    async fn tenants_after(&self, revision: u64, limit: usize) -> Result<Vec<TenantRow>> {
        let sql = "SELECT revision, id, body FROM tenant_revisions
                   WHERE revision > $1 AND body IS NOT NULL ORDER BY revision LIMIT $2";
        let read = |row: &B::Row| {
            Ok(TenantRow { revision: row.int(0)?, id: row.text(1)?, body: row.text(2)? })
        };
        let statement = Statement::new(sql).int(revision).int(limit);
        self.0.fetch(Workload::SchedulerRead, statement).await?.iter().map(read).collect()
    }

    async fn save_tenant(&self, row: &TenantRow) -> Result<bool> {
        let statement = |sql: &'static str| Statement::new(sql).int(row.revision).text(&row.id);
        let insert = "INSERT INTO tenant_revisions VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        if self.0.execute(Workload::Write, statement(insert).text(&row.body)).await? == 0 {
            return Ok(false);
        }
        // If this fails, the old rows do no harm, and the tenant's next change clears them.
        let clear = "UPDATE tenant_revisions SET body = NULL
                     WHERE revision + 0 < $1 AND id = $2 AND body IS NOT NULL";
        _ = self.0.execute(Workload::Write, statement(clear)).await;
        Ok(true)
    }
}
