//! The list queries, built for each filter so that an index serves every one.

use sqlx::{QueryBuilder, Sqlite};

use crate::{
    model::{Owner, TaskId, TaskState, Timestamp},
    store::{
        Filter,
        sql::{int, task_columns},
    },
};

type Sql = QueryBuilder<Sqlite>;

pub fn page(
    owner: &Owner,
    filter: &Filter,
    after: Option<(Timestamp, &TaskId)>,
    limit: usize,
) -> Sql {
    let mut sql = Sql::new("");
    for (index, range) in index_ranges(filter).iter().enumerate() {
        sql.push(if index == 0 { "SELECT " } else { " UNION ALL SELECT " }).push(task_columns!());
        push_range(&mut sql, owner, range);
        if let Some((at, id)) = after {
            sql.push(" AND (status_at, id) < (").push_bind(at.millis());
            sql.push(", ").push_bind(id.as_str()).push(")");
        }
    }
    sql.push(" ORDER BY status_at DESC, id DESC LIMIT ").push_bind(int(limit));
    sql
}

pub fn count(owner: &Owner, filter: &Filter) -> Sql {
    let mut sql = Sql::new("SELECT ");
    if filter.context_id.is_none() && filter.since.is_none() {
        push_conditions(sql.push("coalesce(sum(tasks), 0) FROM counts"), owner, filter);
        return sql;
    }
    sql.push("0");
    for range in index_ranges(filter) {
        push_range(sql.push(" + (SELECT count(*)"), owner, &range);
        sql.push(")");
    }
    sql
}

/// Splits a filter into ones that are each a single range of one index.
fn index_ranges(filter: &Filter) -> Vec<Filter> {
    if filter.context_id.is_some() || filter.state.is_some() {
        return vec![filter.clone()];
    }
    TaskState::ALL.map(|state| Filter { state: Some(state), ..filter.clone() }).into()
}

fn push_range(sql: &mut Sql, owner: &Owner, range: &Filter) {
    let index = if range.context_id.is_some() { "tasks_by_context" } else { "tasks_by_state" };
    push_conditions(sql.push(" FROM tasks INDEXED BY ").push(index), owner, range);
}

fn push_conditions(sql: &mut Sql, owner: &Owner, filter: &Filter) {
    sql.push(" WHERE tenant = ").push_bind(owner.tenant.as_str());
    sql.push(" AND caller = ").push_bind(owner.caller.as_str());
    if let Some(context_id) = &filter.context_id {
        sql.push(" AND context_id = ").push_bind(context_id.as_str());
    }
    if let Some(state) = filter.state {
        sql.push(" AND state = ").push_bind(state as i64);
    }
    if let Some(since) = filter.since {
        sql.push(" AND status_at >= ").push_bind(since.millis());
    }
}
