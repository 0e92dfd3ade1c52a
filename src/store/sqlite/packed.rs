//! Reads many rows of tasks as one JSON value.
//!
//! The driver copies every column of every row, and hands the rows over one by one from its thread.
//! For a page of tasks that costs more than the query.

use serde_json::Value;

use crate::store::{
    Result, StoreError, TaskRow,
    sql::{self, Columns, task_columns},
};

pub const TASKS: &str = concat!("json_group_array(json_array(", task_columns!(), "))");

/// Reads [`TASKS`], newest first. An aggregate promises no order of its own.
pub fn tasks(packed: &impl Columns) -> Result<Vec<TaskRow>> {
    let unreadable = |_| StoreError::Corrupt("a page of tasks is not text".into());
    let rows: Vec<Row> = serde_json::from_str(packed.text(0)?).map_err(unreadable)?;
    let mut tasks = sql::tasks(&rows)?;
    tasks.sort_by(|a, b| (b.status_at, &b.id).cmp(&(a.status_at, &a.id)));
    Ok(tasks)
}

#[derive(serde::Deserialize)]
struct Row(Vec<Value>);

impl Columns for Row {
    fn maybe_text(&self, index: usize) -> Result<Option<&str>> {
        Ok(self.0.get(index).and_then(Value::as_str))
    }

    fn maybe_int(&self, index: usize) -> Result<Option<i64>> {
        Ok(self.0.get(index).and_then(Value::as_i64))
    }

    fn bytes(&self, index: usize) -> Result<&[u8]> {
        self.text(index).map(str::as_bytes)
    }
}
