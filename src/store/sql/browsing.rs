//! The queries that go across owners, which only operators make.
//!
//! Tasks are indexed by their state and time three times: for each owner, for each tenant, and for
//! all. A query finds in `counts` which states have tasks, reads one range of an index for each, and
//! merges them. In `counts`, an empty tenant or caller stands for all of them.
//!
//! Text from a request is always a parameter, and never part of the SQL.

use taskhold_protocol::model::{TaskId, TenantId, Timestamp};

use super::{Backend, Statement, rows::task_columns};
use crate::store::{Filter, FinishedCount, Purge, Scope, TaskRow};

const ONE_RANGE: &str = "tenant = of_tenant AND caller = of_caller AND state = of_state";
const ONE_STATE: &str = "-state = -of_state";

/// Which way a page runs from its cursor.
#[derive(Clone, Copy)]
pub(super) enum Towards {
    Older,
    Newer,
}

/// A page of tasks. If the scope names only a caller, `is_common` says that the caller has so many
/// tasks that a page of them is soon found among everyone's.
pub(super) fn page<'a, B: Backend>(
    scope: &'a Scope,
    filter: &'a Filter,
    is_common: bool,
    towards: Towards,
    cursor: Option<(Timestamp, &'a TaskId)>,
    limit: usize,
) -> Statement<'a> {
    let id = B::SQL.indexed_id;
    let (comparison, direction) = match towards {
        Towards::Older => ("<", "DESC"),
        Towards::Newer => (">=", "ASC"),
    };
    let past = cursor.map(|_| format!("AND (status_at, {id}) {comparison} ($5, $6)"));
    let past = past.unwrap_or_default();
    let order = format!("ORDER BY status_at {direction}, {id} {direction} LIMIT $7");
    let from = if is_selective(scope, filter) {
        format!("FROM tasks WHERE {} {past}", selective_conditions(scope, filter))
    } else {
        let (ranges, range) = index_ranges(scope, filter, is_common);
        B::join_each(&ranges, &format!("WHERE {range} AND status_at >= $4 {past} {order}"))
    };
    let sql = format!("SELECT {} {from} {order}", task_columns!());
    let (at, id) = cursor.map_or((0, ""), |(at, id)| (at.millis(), id));
    with_filter(sql, scope, filter).int(at).text(id).int(limit)
}

pub(super) fn count<'a>(scope: &'a Scope, filter: &'a Filter) -> Statement<'a> {
    let (ranges, range) = index_ranges(scope, filter, false);
    let counted =
        |end| format!("(SELECT count(*) FROM tasks WHERE {range} AND status_at >= $4 {end})");
    let sum = match filter.since {
        _ if is_selective(scope, filter) => {
            format!("SELECT count(*) FROM tasks WHERE {}", selective_conditions(scope, filter))
        }
        None => format!("SELECT sum(tasks) FROM counts WHERE {}", own_counts(filter)),
        // Finished tasks are counted one by one only up to the end of the period of `since`.
        Some(_) if scope.tenant.is_none() && scope.caller.is_none() => format!(
            "SELECT sum(CASE WHEN of_state NOT IN (3, 4, 5, 7) THEN {} ELSE {} + (
                 SELECT coalesce(sum(tasks), 0) FROM finished WHERE period >= $5 AND state = of_state
             ) END) FROM {ranges}",
            counted(""),
            counted("AND status_at < $5")
        ),
        Some(_) => format!("SELECT sum({}) FROM {ranges}", counted("")),
    };
    let period = filter.since.map_or(0, |since| FinishedCount::period_of(since).millis());
    with_filter(format!("SELECT CAST(coalesce(({sum}), 0) AS bigint)"), scope, filter)
        .int(period + FinishedCount::PERIOD_MILLIS)
}

pub(super) fn version_counts<B: Backend>() -> Statement<'static> {
    let unfinished = ranges("tenant = '' AND caller = '' AND state NOT IN (3, 4, 5, 7)");
    let from = B::join_each(&unfinished, &format!("WHERE {ONE_STATE}"));
    Statement::new(format!("SELECT agent, version, count(*) {from} GROUP BY agent, version"))
}

pub(super) fn tasks_to_erase<'a, B: Backend>(
    tenant: &'a TenantId,
    purge: &'a Purge,
    from: Option<&'a TaskRow>,
    limit: usize,
) -> Statement<'a> {
    let (states, condition, before, below) = match purge {
        Purge::ClosedBefore(time) => (
            "AND state IN (3, 4, 5, 7)",
            "status_at < $5 AND EXISTS (SELECT 1 FROM spent_tasks WHERE id = tasks.id)",
            time.millis(),
            "",
        ),
        Purge::OlderThan(id) => ("", "(id < $6) IS TRUE", 0, id.as_str()),
    };
    let ranges =
        ranges(&format!("tenant = $1 AND caller <> '' AND (caller, state) >= ($2, $3) {states}"));
    let pick = format!(
        "WHERE {ONE_RANGE} AND {condition}
         AND status_at >= CASE WHEN of_caller = $2 AND of_state = $3 THEN $4 ELSE {} END",
        -i64::MAX
    );
    let sql =
        format!("SELECT {} {} LIMIT $7", task_columns!(), B::join_in_index_order(&ranges, &pick));
    Statement::new(sql)
        .text(tenant)
        .text(from.map_or("", |row| &row.owner.caller))
        .int(from.map_or(0, |row| row.state as i64))
        .int(from.map_or(0, |row| row.status_at.millis()))
        .int(before)
        .text(below)
        .int(limit)
}

/// Binds the four parameters that [`conditions`] uses.
pub(super) fn with_filter<'a>(sql: String, scope: &'a Scope, filter: &'a Filter) -> Statement<'a> {
    Statement::new(sql)
        .text(scope.tenant.as_deref().unwrap_or_default())
        .text(scope.caller.as_deref().unwrap_or_default())
        .text(filter.context_id.as_deref().unwrap_or_default())
        .int(filter.since.map_or(i64::MIN, Timestamp::millis))
}

/// The owners and states that meet `condition` and have a task, in the order of the index.
fn ranges(condition: &str) -> String {
    format!(
        "(SELECT tenant AS of_tenant, caller AS of_caller, state AS of_state FROM counts
          WHERE {condition} GROUP BY tenant, caller, state HAVING sum(tasks) > 0) AS ranges"
    )
}

/// The ranges to read, and the condition that picks the tasks of one of them.
fn index_ranges(scope: &Scope, filter: &Filter, is_common: bool) -> (String, String) {
    let own = ranges(&own_counts(filter));
    match (&scope.tenant, &scope.caller) {
        (Some(_), Some(_)) => (own, ONE_RANGE.into()),
        (Some(_), None) => (own, "~state = ~of_state AND tenant = of_tenant".into()),
        (None, None) => (own, ONE_STATE.into()),
        (None, Some(_)) if is_common => (own, format!("{ONE_STATE} AND caller || '' = of_caller")),
        (None, Some(_)) => {
            let owners = "caller || '' = $2 AND (tenant <> '') IS TRUE";
            (ranges(&format!("{owners} {}", in_state(filter))), ONE_RANGE.into())
        }
    }
}

/// Picks the rows of `counts` that add up to the scope's tasks.
fn own_counts(filter: &Filter) -> String {
    format!("tenant = $1 AND caller = $2 {}", in_state(filter))
}

fn in_state(filter: &Filter) -> String {
    filter.state.map(|state| format!("AND state = {}", state as i64)).unwrap_or_default()
}

/// Whether the filter selects few tasks, through an index of its own.
fn is_selective(scope: &Scope, filter: &Filter) -> bool {
    filter.context_id.is_some() || scope.failing_webhooks || scope.held
}

fn selective_conditions(scope: &Scope, filter: &Filter) -> String {
    format!("{} AND ({}) IS TRUE", narrow_conditions(scope, filter), wide_conditions(scope, filter))
}

/// All that the scope and the filter ask of a task. IS TRUE keeps the planner off their indexes.
pub(super) fn conditions(scope: &Scope, filter: &Filter) -> String {
    format!("({} AND {}) IS TRUE", narrow_conditions(scope, filter), wide_conditions(scope, filter))
}

fn narrow_conditions(scope: &Scope, filter: &Filter) -> String {
    const FAILING: &str = "id IN (
        SELECT task_id FROM push_configs WHERE failures > 0 AND due_at IS NOT NULL AND node IS NULL
        UNION ALL SELECT task_id FROM push_configs WHERE failures > 0 AND node IS NOT NULL
    )";
    all_of([
        filter.context_id.as_ref().map(|_| "context_id = $3"),
        scope.failing_webhooks.then_some(FAILING),
        scope.held.then_some("held = 1"),
    ])
}

fn wide_conditions(scope: &Scope, filter: &Filter) -> String {
    let tenant = scope.tenant.as_ref().map(|_| "tenant = $1");
    let owner = all_of([tenant, scope.caller.as_ref().map(|_| "caller = $2")]);
    format!("{owner} AND status_at >= $4 {}", in_state(filter))
}

fn all_of<const N: usize>(conditions: [Option<&str>; N]) -> String {
    Vec::from_iter(["true"].into_iter().chain(conditions.into_iter().flatten())).join(" AND ")
}
