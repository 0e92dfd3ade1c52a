//! The rules for listing and counting the tasks of many owners.

use taskhold_protocol::model::{
    ContextId, Owner,
    TaskState::{Completed, Working},
};

use super::{append, at, new_owner, put, task, with};
use crate::store::{Filter, FinishedCount, Result, Scope, StateCount, Store, TaskRow};

/// Browsing merges the tasks of all owners, and paging skips no task when several have the same
/// status time.
pub(super) async fn run(store: &dyn Store) -> Result<()> {
    // Later than the tasks of any other check, so that these come first in a list of all tasks.
    const LATE: i64 = 1_000_000_000;
    let (first, other) = (new_owner(), new_owner());
    let owners = [first.clone(), Owner { caller: "second".into(), ..first.clone() }, other];
    let (context, mut rows) = (ContextId::generate(), Vec::new());
    for index in 0..24 {
        let state = [Completed, Working][index % 2];
        let mut write = task(&owners[index % 3], state, LATE + index as i64 / 5);
        if index % 4 < 2 {
            write.row.context_id = context.clone();
        }
        write.row.is_held = index % 5 < 3;
        rows.push(put(store, write).await?);
    }
    rows.sort_by(|a, b| (b.status_at, &b.id).cmp(&(a.status_at, &a.id)));

    let tenant = Some(first.tenant.clone());
    for case in 0..64 {
        let is_set = |bit: u8| case & 1 << bit != 0;
        let scope = Scope {
            tenant: tenant.clone().filter(|_| is_set(0)),
            caller: is_set(1).then(|| "second".into()),
            failing_webhooks: false,
            held: is_set(5),
        };
        let since = (is_set(2) || scope.tenant.is_none()).then(|| at(LATE + 1));
        let (context_id, state) =
            (is_set(3).then(|| context.clone()), is_set(4).then_some(Working));
        let filter = Filter { context_id, state, since };
        let mut expected = rows.clone();
        expected.retain(|row| scope.matches(row) && filter.matches(row));

        let mut found = Vec::<TaskRow>::new();
        loop {
            let after = found.last().map(|row| (row.status_at, &row.id));
            match store.browse(&scope, &filter, after, 3).await? {
                page if page.is_empty() => break,
                page => found.extend(page),
            }
        }
        assert_eq!(found, expected, "{scope:?} {filter:?}");
        assert_eq!(store.count_all(&scope, &filter).await?, expected.len() as u64);
        if let Some(from) = expected.get(2) {
            let mut newer =
                store.browse_back(&scope, &filter, (from.status_at, &from.id), 9).await?;
            newer.reverse();
            assert_eq!(newer, expected[..3], "{scope:?} {filter:?}");
        }
    }
    let expected_count = StateCount { tenant: first.tenant, state: Working, tasks: 8 };
    assert!(store.state_counts().await?.contains(&expected_count));
    let all_working = Filter { state: Some(Working), ..Filter::default() };
    let total = store.count_all(&Scope::default(), &all_working).await?;
    assert!(store.state_totals().await?.contains(&(Working, total)));
    let finished = FinishedCount { period: at(LATE), state: Completed, tasks: 12 };
    assert_eq!(store.finished_counts(at(LATE + 1)).await?, [finished]);
    assert_eq!(
        store.count_all(&Scope::default(), &Filter::default().not_before(at(LATE - 1))).await?,
        24
    );

    // Clear the holds, because a later check counts all the held tasks in the store.
    for row in rows.iter().filter(|row| row.is_held) {
        put(store, with(append(row), |write| write.row.is_held = false)).await?;
    }
    Ok(())
}
