//! Saving tasks and reading them back, in SQL.

use std::collections::HashMap;

use async_trait::async_trait;
use taskhold_protocol::model::{TaskId, Timestamp};

use super::{
    Backend, Parameter, SqlStore, Statement, Workload,
    browsing::Towards,
    rows::{self, Columns, dedup_cutoff},
};
use crate::store::{DedupKey, Filter, Record, Result, Scope, TaskRow, TaskStore, Write, Written};

#[async_trait]
impl<B: Backend> TaskStore for SqlStore<B> {
    async fn commit(&self, writes: &[Write]) -> Result<Vec<Written>> {
        self.0.commit(writes).await
    }

    async fn rows(&self, ids: &[TaskId]) -> Result<Vec<TaskRow>> {
        let statement = Statement::new(B::SQL.rows).bind(Parameter::Ids(ids));
        rows::tasks(&self.0.fetch(Workload::SchedulerRead, statement).await?)
    }

    async fn logs(&self, ids: &[TaskId], outline_only: bool) -> Result<Vec<Vec<Record>>> {
        let statement = Statement::new(B::SQL.logs)
            .bind(Parameter::Ids(ids))
            .bind(Parameter::Bool(outline_only));
        let mut logs: HashMap<_, _> = ids.iter().map(|id| (id.as_str(), Vec::new())).collect();
        for row in self.0.fetch(Workload::LongRead, statement).await? {
            if let Some(log) = logs.get_mut(row.text::<&str>(3)?) {
                log.push(row.record()?);
            }
        }
        logs.values_mut().for_each(|log| log.sort_unstable_by_key(|record| record.position));
        Ok(ids.iter().map(|id| logs.remove(id.as_str()).unwrap_or_default()).collect())
    }

    async fn browse(
        &self,
        scope: &Scope,
        filter: &Filter,
        after: Option<(Timestamp, &TaskId)>,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        super::query::page(self, scope, filter, Towards::Older, after, limit).await
    }

    async fn dedup_records(
        &self,
        keys: &[DedupKey],
        now: Timestamp,
    ) -> Result<Vec<Option<TaskId>>> {
        self.0.dedup_records(keys, dedup_cutoff(now)).await
    }

    async fn sweep_dedup_records(
        &self,
        first: DedupKey,
        last: DedupKey,
        now: Timestamp,
    ) -> Result<()> {
        let statement = Statement::new(B::SQL.sweep_dedup_records)
            .bind(Parameter::Bytes(&first.0))
            .bind(Parameter::Bytes(&last.0))
            .int(dedup_cutoff(now));
        self.0.execute(Workload::Write, statement).await.map(drop)
    }
}
