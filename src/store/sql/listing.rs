//! The queries behind a client's list, written for each filter so that an index serves it.
//!
//! Every query takes the same parameters and uses those that it needs. Text from a client is always
//! a parameter, and never part of the SQL.

use taskhold_protocol::model::{Owner, TaskId, TaskState, Timestamp};

use super::{Backend, Statement, rows::task_columns};
use crate::store::Filter;

const OWNED: &str = "tenant = $1 AND caller = $2";
const IN_CONTEXT: &str = "context_id = $3";

pub(super) fn page<'a, B: Backend>(
    owner: &'a Owner,
    filter: &'a Filter,
    after: Option<(Timestamp, &'a TaskId)>,
    limit: usize,
) -> Statement<'a> {
    let id = B::SQL.indexed_id;
    let below = after.map(|_| format!("AND (status_at, {id}) < ($5, $6)")).unwrap_or_default();
    let order = format!("ORDER BY status_at DESC, {id} DESC LIMIT $7");
    let ranges = index_ranges(filter).map(|range| {
        let columns = task_columns!();
        format!("SELECT * FROM (SELECT {columns} {range} {below} {order}) AS newest")
    });
    let ranges = ranges.collect::<Vec<_>>().join(" UNION ALL ");
    let sql = format!("SELECT * FROM ({ranges}) AS merged {order}");
    let (at, id) = after.map_or((0, ""), |(at, id)| (at.millis(), id));
    with_filter(sql, owner, filter).int(at).text(id).int(limit)
}

pub(super) fn count<'a>(owner: &'a Owner, filter: &'a Filter) -> Statement<'a> {
    let sql = if filter.context_id.is_none() && filter.since.is_none() {
        let state = filter.state.map(|state| format!("AND state = {}", state as i64));
        let state = state.unwrap_or_default();
        format!("SELECT CAST(coalesce(sum(tasks), 0) AS bigint) FROM counts WHERE {OWNED} {state}")
    } else {
        let counts = index_ranges(filter).map(|range| format!("(SELECT count(*) {range})"));
        format!("SELECT {}", counts.collect::<Vec<_>>().join(" + "))
    };
    with_filter(sql, owner, filter)
}

/// Splits the filter into `FROM` and `WHERE` clauses that each read one range of one index.
fn index_ranges(Filter { context_id, state, since }: &Filter) -> impl Iterator<Item = String> {
    let conditions = match (context_id, state.map(|state| state as i64)) {
        // Adding zero stops the planner from using the index by state, which is far less selective.
        (Some(_), Some(state)) => vec![format!("{IN_CONTEXT} AND state + 0 = {state}")],
        (Some(_), None) => vec![IN_CONTEXT.into()],
        (None, Some(state)) => vec![format!("state = {state}")],
        (None, None) => TaskState::ALL.map(|state| format!("state = {}", state as i64)).into(),
    };
    let since = if since.is_some() { "AND status_at >= $4" } else { "" };
    (conditions.into_iter())
        .map(move |which| format!("FROM tasks WHERE {OWNED} AND {which} {since}"))
}

fn with_filter<'a>(sql: String, owner: &'a Owner, filter: &'a Filter) -> Statement<'a> {
    Statement::new(sql)
        .text(&owner.tenant)
        .text(&owner.caller)
        .text(filter.context_id.as_deref().unwrap_or_default())
        .int(filter.since.map_or(0, Timestamp::millis))
}
