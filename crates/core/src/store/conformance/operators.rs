//! The rules that every [`TenantStore`] and every [`AuditStore`] must keep.

use std::slice;

use futures_util::future::try_join_all;

use super::at;
use crate::store::{AuditEntry, AuditStore, Result, TenantRow, TenantStore};

pub(super) async fn a_revision_is_used_only_once(tenants: &dyn TenantStore) -> Result<()> {
    let row = |revision, id: &str| TenantRow { revision, id: id.into(), body: "{}".into() };
    let rivals = ["a", "b", "c"].map(|id| row(1, id));
    let saved = try_join_all(rivals.iter().map(|row| tenants.save_tenant(row))).await?;
    let first = tenants.tenants_after(0, 9).await?;
    assert_eq!(saved, rivals.map(|row| first == [row]));

    let later = [row(2, "d"), row(3, &first[0].id)];
    for row in &later {
        assert!(tenants.save_tenant(row).await?);
    }
    assert!(!tenants.save_tenant(&row(1, "e")).await?, "a replaced row keeps its number");
    assert_eq!(tenants.tenants_after(1, 9).await?, later);
    assert_eq!(tenants.tenants_after(1, 1).await?, later[..1]);
    Ok(())
}

pub(super) async fn the_audit_log_reads_newest_first(log: &dyn AuditStore) -> Result<()> {
    let begun = |id: &str| AuditEntry {
        id: id.into(),
        at: at(0),
        action: "SIGHUP".into(),
        tenant: None,
        task: None,
        peer: Some("::1".into()),
        status: None,
        detail: None,
    };
    let (tenant, task, detail) = (Some("t".into()), Some("k".into()), Some("erased=1".into()));
    let ended = AuditEntry { tenant, task, detail, status: Some(200), ..begun("1") };
    for entry in [&begun("1"), &begun("2"), &ended] {
        log.save_audit_entry(entry).await?;
    }
    assert_eq!(log.audit_entries(None, None, None, 1).await?, [begun("2")]);
    let (tenant, task) = (ended.tenant.as_ref(), ended.task.as_ref());
    for (tenant, task, before) in
        [(tenant, None, None), (None, task, None), (None, None, Some("2"))]
    {
        assert_eq!(log.audit_entries(tenant, task, before, 9).await?, slice::from_ref(&ended));
    }
    Ok(())
}
