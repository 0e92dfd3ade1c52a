//! Reads the same values from the rows of either database.

use taskhold_protocol::model::{Dialect, Owner, TaskId, TaskState, Timestamp};

use crate::store::{Assignment, DedupKey, Record, Result, StoreError, TaskRow};

/// The columns of `tasks`, in the order that [`Columns::task`] reads them.
macro_rules! task_columns {
    () => {
        "id, tenant, caller, context_id, dialect, alias, alias_generation, agent, epoch, \
         position, seq, state, status_at, updated_at, bytes, outline_bytes, crashes, node, due_at, \
         deadline_at, held, parent, turn, awaits_turn, version"
    };
}
pub(crate) use task_columns;

/// Turns the driver's error into ours without putting sqlx in the public API.
pub(crate) trait Driver<T> {
    fn db(self) -> Result<T>;
}

impl<T> Driver<T> for sqlx::Result<T> {
    fn db(self) -> Result<T> {
        self.map_err(|error| match error {
            sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_) => {
                StoreError::Corrupt(error.to_string())
            }
            other => StoreError::unavailable(other),
        })
    }
}

/// Reads typed values from a row of either database. Every number is a 64-bit integer.
pub(crate) trait Columns {
    fn maybe_text(&self, index: usize) -> Result<Option<&str>>;
    fn maybe_int(&self, index: usize) -> Result<Option<i64>>;
    fn bytes(&self, index: usize) -> Result<&[u8]>;

    fn text<'r, T: From<&'r str>>(&'r self, index: usize) -> Result<T> {
        self.maybe_text(index)?.map(T::from).ok_or_else(|| unreadable(index))
    }

    fn int<T: TryFrom<i64>>(&self, index: usize) -> Result<T> {
        self.maybe_int(index)?.and_then(|n| n.try_into().ok()).ok_or_else(|| unreadable(index))
    }

    fn time(&self, index: usize) -> Result<Timestamp> {
        self.int(index).map(Timestamp::from_millis)
    }

    fn maybe_time(&self, index: usize) -> Result<Option<Timestamp>> {
        Ok(self.maybe_int(index)?.map(Timestamp::from_millis))
    }

    fn state(&self, index: usize) -> Result<TaskState> {
        TaskState::from_number(self.int(index)?).ok_or_else(|| unreadable(index))
    }

    /// Reads [`task_columns`].
    fn task(&self) -> Result<TaskRow> {
        Ok(TaskRow {
            id: self.text(0)?,
            owner: Owner { tenant: self.text(1)?, caller: self.text(2)? },
            context_id: self.text(3)?,
            dialect: Dialect::from_number(self.int(4)?).ok_or_else(|| unreadable(4))?,
            alias: match self.maybe_text(5)? {
                Some(alias) => Some((alias.into(), self.int(6)?)),
                None => None,
            },
            agent: self.text(7)?,
            parent: self.maybe_text(21)?.map(TaskId::from),
            turn: self.maybe_int(22)?.map(i64::unsigned_abs),
            awaits_turn: self.int::<i64>(23)? != 0,
            version: self.text(24)?,
            epoch: self.int(8)?,
            position: self.int(9)?,
            seq: self.int(10)?,
            state: self.state(11)?,
            status_at: self.time(12)?,
            updated_at: self.time(13)?,
            bytes: self.int(14)?,
            outline_bytes: self.int(15)?,
            crashes: self.int(16)?,
            deadline: self.maybe_time(19)?,
            is_held: self.int::<i64>(20)? != 0,
            assignment: match (self.maybe_text(17)?, self.maybe_time(18)?) {
                (Some(node), _) => Assignment::Running(node.into()),
                (None, Some(at)) => Assignment::Due(at),
                (None, None) => Assignment::Idle,
            },
        })
    }

    /// Reads `position, seq, body`.
    fn record(&self) -> Result<Record> {
        Ok(Record { position: self.int(0)?, seq: self.int(1)?, body: self.text(2)? })
    }
}

pub(crate) fn unreadable(index: usize) -> StoreError {
    StoreError::Corrupt(format!("column {index} holds an unexpected value"))
}

/// Reads rows of [`task_columns`].
pub(crate) fn tasks(rows: &[impl Columns]) -> Result<Vec<TaskRow>> {
    rows.iter().map(Columns::task).collect()
}

/// Reads rows whose only column is a task id.
pub(crate) fn ids(rows: &[impl Columns]) -> Result<Vec<TaskId>> {
    rows.iter().map(|row| row.text(0)).collect()
}

/// Reads a result that is a single number.
pub(crate) fn count(rows: &[impl Columns]) -> Result<u64> {
    rows.first().map_or(Ok(0), |row| row.int(0))
}

/// A count or a position as the database holds it.
pub(crate) fn int(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// The oldest date of a dedup record that has not expired.
pub(crate) fn dedup_cutoff(now: Timestamp) -> i64 {
    (now - DedupKey::LIFETIME).millis()
}
