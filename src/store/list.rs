//! The list queries of both SQL stores, written for each filter so that an index serves it.
//!
//! Every query takes the same parameters and uses those that it needs. Nothing that a client sent
//! enters the text.

use std::marker::PhantomData;

use sqlx::{AssertSqlSafe, Database, Encode, IntoArguments, Type, query::Query};

use super::{
    Filter,
    sql::{int, task_columns},
};
use crate::model::{Owner, TaskId, TaskState, Timestamp};

// SQLite's planner looks at the value of a bare parameter, and then compiles the statement again on
// each call. It does not look into an expression.
const OWNED: &str = "tenant = CAST($1 AS text) AND caller = CAST($2 AS text)";
const IN_CONTEXT: &str = "context_id = CAST($3 AS text)";
const LIMIT: &str = "LIMIT $7 + 0";

pub struct Listing<'a, DB> {
    owner: &'a Owner,
    filter: &'a Filter,
    database: PhantomData<DB>,
}

impl<'a, DB> Listing<'a, DB>
where
    DB: Database<Arguments: IntoArguments<DB>>,
    for<'t> &'t str: Encode<'t, DB> + Type<DB>,
    i64: Encode<'static, DB> + Type<DB>,
{
    pub fn new(owner: &'a Owner, filter: &'a Filter) -> Self {
        Self { owner, filter, database: PhantomData }
    }

    /// The rows of a page, or an `aggregate` of them.
    pub fn page(
        &self,
        aggregate: Option<&str>,
        after: Option<(Timestamp, &TaskId)>,
        limit: usize,
    ) -> Query<'static, DB, DB::Arguments> {
        let id = indexed_id::<DB>();
        let below = after.map(|_| format!("AND (status_at, {id}) < ($5, $6)")).unwrap_or_default();
        let order = format!("ORDER BY status_at DESC, {id} DESC {LIMIT}");
        let ranges = self.index_ranges().map(|range| {
            let columns = task_columns!();
            format!("SELECT * FROM (SELECT {columns} {range} {below} {order}) AS newest")
        });
        let ranges = ranges.collect::<Vec<_>>().join(" UNION ALL ");
        let page = format!("SELECT * FROM ({ranges}) AS merged {order}");
        let sql = match aggregate {
            Some(aggregate) => format!("SELECT {aggregate} FROM ({page})"),
            None => page,
        };
        let (at, id) = after.map_or((0, ""), |(at, id)| (at.millis(), id));
        self.bound(sql).bind(at).bind(id).bind(int(limit))
    }

    pub fn count(&self) -> Query<'static, DB, DB::Arguments> {
        let Filter { context_id, state, since } = self.filter;
        self.bound(if context_id.is_none() && since.is_none() {
            let state =
                state.map(|state| format!("AND state = {}", state as i64)).unwrap_or_default();
            format!(
                "SELECT CAST(coalesce(sum(tasks), 0) AS bigint) FROM counts WHERE {OWNED} {state}"
            )
        } else {
            let counts = self.index_ranges().map(|range| format!("(SELECT count(*) {range})"));
            format!("SELECT {}", counts.collect::<Vec<_>>().join(" + "))
        })
    }

    /// `FROM` and `WHERE` clauses that are each one range of one index, and together the filter.
    fn index_ranges(&self) -> impl Iterator<Item = String> {
        let Filter { context_id, state, since } = self.filter;
        let conditions = match (context_id, state.map(|state| state as i64)) {
            // Adding zero keeps the planner from the index by state, which is far less selective.
            (Some(_), Some(state)) => vec![format!("{IN_CONTEXT} AND state + 0 = {state}")],
            (Some(_), None) => vec![IN_CONTEXT.into()],
            (None, Some(state)) => vec![format!("state = {state}")],
            (None, None) => TaskState::ALL.map(|state| format!("state = {}", state as i64)).into(),
        };
        let since = if since.is_some() { "AND status_at >= $4" } else { "" };
        (conditions.into_iter())
            .map(move |which| format!("FROM tasks WHERE {OWNED} AND {which} {since}"))
    }

    fn bound(&self, sql: String) -> Query<'static, DB, DB::Arguments> {
        sqlx::query(AssertSqlSafe(sql))
            .bind(self.owner.tenant.as_str())
            .bind(self.owner.caller.as_str())
            .bind(self.filter.context_id.as_deref().unwrap_or_default())
            .bind(self.filter.since.map_or(0, Timestamp::millis))
    }
}

/// The id as each database's indexes have it.
pub fn indexed_id<DB: Database>() -> &'static str {
    if DB::NAME == "PostgreSQL" { r#"id COLLATE "POSIX""# } else { "id" }
}
