//! Runs a [`Statement`] on a connection, and reads its rows.

use std::borrow::Cow;

use rusqlite::{
    CachedStatement, Connection,
    types::{Value, ValueRef},
};

use crate::store::{
    Result, StoreError,
    sql::{
        Parameter, Statement,
        rows::{Columns, Driver, unreadable},
    },
};

impl<T> Driver<T> for rusqlite::Result<T> {
    fn db(self) -> Result<T> {
        self.map_err(StoreError::unavailable)
    }
}

/// A statement that owns its parameters, so that it can go to another thread.
pub(super) struct Query {
    sql: Cow<'static, str>,
    parameters: Vec<Value>,
}

/// A list goes in as JSON, which the SQL reads with `json_each`.
impl From<Statement<'_>> for Query {
    fn from(Statement { sql, parameters }: Statement<'_>) -> Self {
        let value = |parameter| match parameter {
            Parameter::Text(text) | Parameter::MaybeText(Some(text)) => Value::Text(text.into()),
            Parameter::MaybeText(None) => Value::Null,
            Parameter::Int(number) => Value::Integer(number),
            Parameter::Bool(flag) => Value::Integer(flag.into()),
            Parameter::Bytes(bytes) => Value::Blob(bytes.into()),
            Parameter::Ids(ids) => Value::Text(serde_json::json!(ids).to_string()),
            Parameter::Texts(texts) => Value::Text(serde_json::json!(texts).to_string()),
        };
        Self { sql, parameters: parameters.into_iter().map(value).collect() }
    }
}

impl Query {
    pub(super) fn fetch(self, db: &Connection) -> Result<Vec<Row>> {
        let mut statement = self.prepare(db).db()?;
        let columns = statement.column_count();
        let (mut rows, mut fetched) = (statement.raw_query(), Vec::new());
        while let Some(row) = rows.next().db()? {
            let values = (0..columns).map(|index| owned(row.get_ref_unwrap(index)));
            fetched.push(Row(values.collect()));
        }
        Ok(fetched)
    }

    /// Returns how many rows the statement changed.
    pub(super) fn execute(self, db: &Connection) -> Result<u64> {
        self.fetch(db).map(|_| db.changes())
    }

    /// SQLite numbers `$2` by its first appearance, so each parameter is found by its name.
    fn prepare<'db>(&self, db: &'db Connection) -> rusqlite::Result<CachedStatement<'db>> {
        let mut statement = db.prepare_cached(&self.sql)?;
        for index in 1..=statement.parameter_count() {
            let number = statement.parameter_name(index).and_then(|name| name[1..].parse().ok());
            statement.raw_bind_parameter(index, &self.parameters[number.unwrap_or(index) - 1])?;
        }
        Ok(statement)
    }
}

/// Text that is not UTF-8 is kept as bytes, so that only reading that column fails.
fn owned(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(text) => String::from_utf8(text.into())
            .map_or_else(|error| Value::Blob(error.into_bytes()), Value::Text),
        ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
    }
}

pub(crate) struct Row(Vec<Value>);

impl Columns for Row {
    fn maybe_text(&self, index: usize) -> Result<Option<&str>> {
        match self.0.get(index) {
            Some(Value::Null) => Ok(None),
            Some(Value::Text(text)) => Ok(Some(text)),
            _ => Err(unreadable(index)),
        }
    }

    fn maybe_int(&self, index: usize) -> Result<Option<i64>> {
        match self.0.get(index) {
            Some(Value::Null) => Ok(None),
            Some(Value::Integer(number)) => Ok(Some(*number)),
            _ => Err(unreadable(index)),
        }
    }

    fn bytes(&self, index: usize) -> Result<&[u8]> {
        match self.0.get(index) {
            Some(Value::Blob(bytes)) => Ok(bytes),
            _ => Err(unreadable(index)),
        }
    }
}
