//! Large content, in SQL. It is written with each commit, and deleted when tasks are erased.

use async_trait::async_trait;

use super::{Backend, Parameter, SqlStore, Statement, Workload, rows::Columns};
use crate::store::{ContentStore, Result, StoredContent};

#[async_trait]
impl<B: Backend> ContentStore for SqlStore<B> {
    async fn contents(&self, digests: &[&str]) -> Result<Vec<StoredContent>> {
        let sql = format!("SELECT digest, body FROM contents WHERE digest {}", B::SQL.in_list);
        let statement = Statement::new(sql).bind(Parameter::Texts(digests.into()));
        let read = |row: B::Row| Ok(StoredContent { digest: row.text(0)?, text: row.text(1)? });
        self.0.fetch(Workload::LongRead, statement).await?.into_iter().map(read).collect()
    }
}
