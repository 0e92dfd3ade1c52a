//! Handing tasks to nodes, in SQL. The queue and the timers are one index on the due time.

use async_trait::async_trait;
use taskhold_protocol::model::{AgentName, NodeId, TaskId, TenantId, Timestamp};

use super::{
    Backend, SqlStore, Statement, Workload,
    rows::{self, Columns},
};
use crate::store::{Backlog, Claim, HeldTasks, QueueStore, Result, TaskRow};

#[async_trait]
impl<B: Backend> QueueStore for SqlStore<B> {
    async fn claim(&self, node: &NodeId, claim: &Claim) -> Result<Vec<TaskRow>> {
        claim_tasks(&self.0, node, claim, -1).await
    }

    async fn claim_within(
        &self,
        node: &NodeId,
        claim: &Claim,
        most: usize,
    ) -> Result<Vec<TaskRow>> {
        claim_tasks(&self.0, node, claim, rows::int(most)).await
    }

    async fn recover(&self, node: &NodeId, now: Timestamp) -> Result<u64> {
        make_due(&self.0, Workload::Recovery, Statement::new(B::SQL.recover).text(node).time(now))
            .await
    }

    async fn retire(&self, node: &NodeId, now: Timestamp) -> Result<()> {
        let statement = Statement::new(B::SQL.retire).text(node).time(now);
        self.0.execute(Workload::Recovery, statement).await?;
        // Even if this node ran no task, the others may now have its queue to themselves.
        self.0.announce_due_tasks();
        Ok(())
    }

    async fn wake_held(&self, tenant: &TenantId, agent: &AgentName, now: Timestamp) -> Result<()> {
        let statement = Statement::new(B::SQL.wake_held).text(tenant).text(agent).time(now);
        make_due(&self.0, Workload::Write, statement).await.map(drop)
    }

    async fn backlog(&self, now: Timestamp) -> Result<Vec<Backlog>> {
        let read = |row: &B::Row| {
            let (tenant, agent, version) = (row.text(0)?, row.text(1)?, row.text(2)?);
            Ok(Backlog { tenant, agent, version, first: row.time(3)?, next: row.maybe_time(4)? })
        };
        let statement = Statement::new(B::SQL.backlog).time(now);
        self.0.fetch(Workload::SchedulerRead, statement).await?.iter().map(read).collect()
    }

    async fn count_due(&self, tenant: &TenantId, now: Timestamp) -> Result<u64> {
        let statement = Statement::new(B::SQL.count_due).text(tenant).time(now);
        rows::count(&self.0.fetch(Workload::LongRead, statement).await?)
    }

    async fn overdue(&self, now: Timestamp, limit: usize) -> Result<Vec<TaskId>> {
        let sql = "SELECT id FROM tasks WHERE deadline_at <= $1 AND node IS NULL
                   ORDER BY deadline_at LIMIT $2";
        let statement = Statement::new(sql).time(now).int(limit);
        rows::ids(&self.0.fetch(Workload::SchedulerRead, statement).await?)
    }

    async fn held(&self) -> Result<Vec<HeldTasks>> {
        let sql = "SELECT tenant, agent, count(*) FROM tasks WHERE held = 1 GROUP BY tenant, agent";
        let read = |row: &B::Row| {
            Ok(HeldTasks { tenant: row.text(0)?, agent: row.text(1)?, tasks: row.int(2)? })
        };
        self.0.fetch(Workload::Read, Statement::new(sql)).await?.iter().map(read).collect()
    }

    async fn running_on(&self, node: &NodeId) -> Result<Vec<TaskId>> {
        let statement = Statement::new("SELECT id FROM tasks WHERE node = $1").text(node);
        rows::ids(&self.0.fetch(Workload::SchedulerRead, statement).await?)
    }
}

async fn claim_tasks<B: Backend>(
    db: &B,
    node: &NodeId,
    claim: &Claim,
    most: i64,
) -> Result<Vec<TaskRow>> {
    let Claim { tenant, agent, version, now, limit } = claim;
    let statement = Statement::new(B::SQL.claim).text(node).text(tenant).text(agent).text(version);
    rows::tasks(&db.fetch(Workload::Write, statement.time(*now).int(*limit).int(most)).await?)
}

/// Runs a statement that makes tasks due, and returns how many.
async fn make_due(db: &impl Backend, workload: Workload, statement: Statement<'_>) -> Result<u64> {
    let tasks = db.execute(workload, statement).await?;
    if tasks > 0 {
        db.announce_due_tasks();
    }
    Ok(tasks)
}
