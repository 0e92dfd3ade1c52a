//! What the SQL outboxes have in common.

use super::{ConfigRow, Destination, Phase, Progress, Queue};
use crate::{
    model::Dialect,
    store::{Result, StoreError, sql::Columns},
};

/// The columns of `push_configs`, in the order that [`configs`] reads them.
macro_rules! config_columns {
    () => {
        "task_id, id, tenant, host, dialect, sealed, \
         cursor, phase, failures, failing_since, skipped, last_error"
    };
}
pub(in crate::store) use config_columns;

/// Reads rows of [`config_columns`].
pub fn configs(rows: &[impl Columns]) -> Result<Vec<ConfigRow>> {
    rows.iter().map(config).collect()
}

/// Reads rows of `tenant, host, first, next, due`.
pub fn queues(rows: &[impl Columns]) -> Result<Vec<Queue>> {
    rows.iter().map(queue).collect()
}

/// The tenant and the host to list queues above. No tenant's id is empty.
pub fn bound(after: Option<&Destination>) -> (&str, &str) {
    after.map_or(("", ""), |after| (&after.tenant, &after.host))
}

fn config(row: &impl Columns) -> Result<ConfigRow> {
    let unknown = |what| StoreError::Corrupt(format!("a push config has an unknown {what}"));
    Ok(ConfigRow {
        task_id: row.text(0)?,
        id: row.text(1)?,
        destination: Destination { tenant: row.text(2)?, host: row.text(3)? },
        dialect: Dialect::from_number(row.int(4)?).ok_or_else(|| unknown("dialect"))?,
        sealed: row.bytes(5)?.into(),
        progress: Progress {
            cursor: row.int(6)?,
            phase: Phase::from_name(row.text(7)?).ok_or_else(|| unknown("phase"))?,
            failures: row.int(8)?,
            failing_since: row.maybe_time(9)?,
            skipped: row.int(10)?,
            last_error: row.maybe_text(11)?.map(String::from),
        },
    })
}

fn queue(row: &impl Columns) -> Result<Queue> {
    let destination = Destination { tenant: row.text(0)?, host: row.text(1)? };
    Ok(Queue { destination, first: row.time(2)?, next: row.maybe_time(3)?, due: row.int(4)? })
}
