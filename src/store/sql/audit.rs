//! The audit log, in SQL.

use async_trait::async_trait;
use taskhold_protocol::model::{TaskId, TenantId};

use super::{Backend, Parameter::MaybeText, SqlStore, Statement, Workload, rows::Columns};
use crate::store::{AuditEntry, AuditStore, Result};

#[async_trait]
impl<B: Backend> AuditStore for SqlStore<B> {
    async fn save_audit_entry(&self, entry: &AuditEntry) -> Result<()> {
        let sql = "INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
                   ON CONFLICT (id) DO UPDATE SET tenant = $4, task = $5, status = $7, detail = $8";
        let statement = Statement::new(sql)
            .text(&entry.id)
            .time(entry.at)
            .text(&entry.action)
            .bind(MaybeText(entry.tenant.as_deref()))
            .bind(MaybeText(entry.task.as_deref()))
            .bind(MaybeText(entry.peer.as_deref()))
            .int(entry.status.unwrap_or(0))
            .bind(MaybeText(entry.detail.as_deref()));
        self.0.execute(Workload::Write, statement).await.map(drop)
    }

    async fn audit_entries(
        &self,
        tenant: Option<&TenantId>,
        task: Option<&TaskId>,
        before: Option<&str>,
        limit: usize,
    ) -> Result<Vec<AuditEntry>> {
        let (tenant, task) = (tenant.map(TenantId::as_str), task.map(TaskId::as_str));
        let (mut conditions, mut values) = (String::from("true"), Vec::new());
        for (test, value) in [("tenant =", tenant), ("task =", task), ("id <", before)] {
            if let Some(value) = value {
                values.push(value);
                conditions += &format!(" AND {test} ${}", values.len() + 1);
            }
        }
        let sql = format!(
            "SELECT id, at, action, tenant, task, peer, status, detail FROM audit
             WHERE {conditions} ORDER BY id DESC LIMIT $1"
        );
        let statement = values.into_iter().fold(Statement::new(sql).int(limit), Statement::text);
        let read = |row: &B::Row| {
            Ok(AuditEntry {
                id: row.text(0)?,
                at: row.time(1)?,
                action: row.text(2)?,
                tenant: row.maybe_text(3)?.map(TenantId::from),
                task: row.maybe_text(4)?.map(TaskId::from),
                peer: row.maybe_text(5)?.map(String::from),
                status: Some(row.int::<u16>(6)?).filter(|status| *status != 0),
                detail: row.maybe_text(7)?.map(String::from),
            })
        };
        self.0.fetch(Workload::AdminRead, statement).await?.iter().map(read).collect()
    }
}
