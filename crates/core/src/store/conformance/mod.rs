//! The rules that every [`Store`] must keep, as one suite to run from a test.
//!
//! ```no_run
//! # use taskhold_core as taskhold;
//! use taskhold::store::{Result, Store, conformance};
//!
//! async fn check(empty_store: impl Store) -> Result<()> {
//!     conformance::run(&empty_store).await
//! }
//! ```

mod browse;
mod contents;
mod conversation;
mod erase;
mod inbox;
mod operators;
mod push;
mod queue;
mod races;
mod schedule;
mod search;

use std::time::Duration;

use taskhold_protocol::model::{
    CallerId, ContextId, Dialect, NodeId, Owner, TaskId, TaskState, TenantId, Timestamp,
};

use super::{
    Assignment, Backlog, Claim, DedupKey, Filter, Record, Result, Store, TaskRow, Write,
    WriteExtras,
    Written::{Committed, Stale},
};

/// Checks `store`, which must be empty and in use by nobody else. The rules for an optional part
/// are checked if the store has that part.
///
/// # Panics
///
/// At the first rule that the store breaks.
pub async fn run(store: &dyn Store) -> Result<()> {
    rules_for_tasks(store).await?;
    if store.push().is_some() {
        push::run(store).await?;
    }
    browse::run(store).await?;
    if let Some(eraser) = store.eraser() {
        erase::run(store, eraser).await?;
    }
    races::run(store).await?;
    if store.cluster().is_some() {
        a_message_goes_to_only_one_task(store).await?;
    }
    queue::run(store).await?;
    if let Some(inboxes) = store.inboxes() {
        inbox::run(store, inboxes).await?;
    }
    if let Some(conversations) = store.conversations() {
        conversation::run(store, conversations).await?;
    }
    if let Some(schedules) = store.scheduler() {
        schedule::run(store, schedules).await?;
    }
    if let Some(content_store) = store.content_store() {
        contents::run(store, content_store).await?;
    }
    contents::snapshots(store).await?;
    if let Some(words) = store.search() {
        search::run(store, words).await?;
    }
    if let Some(tenants) = store.tenants() {
        operators::a_revision_is_used_only_once(tenants).await?;
    }
    if let Some(log) = store.audit() {
        operators::the_audit_log_reads_newest_first(log).await?;
    }
    Ok(())
}

async fn rules_for_tasks(store: &dyn Store) -> Result<()> {
    store.ping().await?;
    a_task_reads_back_as_written_and_only_for_its_owner(store).await?;
    an_append_needs_the_epoch_and_the_position(store).await?;
    each_write_of_a_batch_has_its_own_result(store).await?;
    a_log_reads_whole_in_outline_and_by_the_tail(store).await?;
    a_dedup_record_blocks_creation_until_it_expires(store).await?;
    an_alias_names_its_newest_generation(store).await?;
    pages_skip_no_tie_and_counts_follow_the_state(store).await?;
    a_claim_takes_the_longest_due_and_fences_earlier_writers(store).await?;
    only_a_death_counts_as_a_crash(store).await
}

/// Gives a node a lease, if the store has leases.
async fn keep_alive(store: &dyn Store, node: &NodeId, lease: Duration) -> Result<()> {
    if let Some(cluster) = store.cluster() {
        cluster.heartbeat(node, lease).await?;
    }
    Ok(())
}

pub(super) fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(1_800_000_000_000 + millis)
}

pub(super) fn new_owner() -> Owner {
    Owner { tenant: TenantId::generate(), caller: "caller".into() }
}

/// The first write of a task in this state, whose status was set at this time.
fn task(owner: &Owner, state: TaskState, millis: i64) -> Write {
    with(creation(owner), |Write { row, .. }| (row.state, row.status_at) = (state, at(millis)))
}

/// The first write of a new task.
#[doc(hidden)]
pub fn creation(owner: &Owner) -> Write {
    let row = TaskRow {
        id: TaskId::generate(),
        owner: owner.clone(),
        context_id: ContextId::generate(),
        dialect: Dialect::V0_3,
        alias: None,
        agent: "agent".into(),
        parent: None,
        turn: None,
        version: "1".into(),
        awaits_turn: false,
        epoch: 0,
        position: 1,
        seq: 1,
        state: TaskState::Submitted,
        status_at: at(0),
        updated_at: at(1),
        bytes: 20,
        outline_bytes: 10,
        crashes: 0,
        deadline: None,
        is_held: false,
        assignment: Assignment::Idle,
    };
    Write { row, body: r#"["é \u0000 '"]"#.into(), outline: true, extras: WriteExtras::default() }
}

/// The write after `row`, with one more event.
pub(super) fn append(row: &TaskRow) -> Write {
    let row = TaskRow { position: row.position + 1, seq: row.seq + 1, ..row.clone() };
    Write {
        body: format!("[{}]", row.position).into(),
        row,
        outline: false,
        extras: WriteExtras::default(),
    }
}

pub(super) fn with(mut write: Write, change: impl FnOnce(&mut Write)) -> Write {
    change(&mut write);
    write
}

pub(super) async fn put(store: &dyn Store, write: Write) -> Result<TaskRow> {
    assert_eq!(store.commit(std::slice::from_ref(&write)).await?, [Committed]);
    Ok(write.row)
}

async fn reread(store: &dyn Store, row: &TaskRow) -> Result<TaskRow> {
    Ok(store.find(&row.owner, &row.id).await?.expect("the task should exist"))
}

fn positions(records: &[Record]) -> Vec<u64> {
    records.iter().map(|record| record.position).collect()
}

async fn a_task_reads_back_as_written_and_only_for_its_owner(store: &dyn Store) -> Result<()> {
    let owner = new_owner();
    let write = creation(&owner);
    let row = put(store, write.clone()).await?;
    assert_eq!(reread(store, &row).await?, row);
    assert_eq!(store.rows(&[row.id.clone(), TaskId::generate()]).await?, [write.row]);
    let record = Record { position: 1, seq: 1, body: write.body.to_string() };
    assert_eq!(store.logs(std::slice::from_ref(&row.id), false).await?, [[record]]);

    for stranger in [new_owner(), Owner { caller: CallerId::generate(), ..owner }] {
        assert_eq!(store.find(&stranger, &row.id).await?, None);
        assert_eq!(store.list(&stranger, &Filter::default(), None, 10).await?, []);
        assert_eq!(store.count(&stranger, &Filter::default()).await?, 0);
    }
    Ok(())
}

async fn a_message_goes_to_only_one_task(store: &dyn Store) -> Result<()> {
    let carrying = |write| with(write, |write| write.extras.dedup = Some(DedupKey([0xB1; 16])));
    let asking = put(store, creation(&new_owner())).await?;
    put(store, carrying(creation(&new_owner()))).await?;
    assert_eq!(store.commit(&[carrying(append(&asking))]).await?, [Stale]);
    assert_eq!(reread(store, &asking).await?, asking);
    Ok(())
}

async fn an_append_needs_the_epoch_and_the_position(store: &dyn Store) -> Result<()> {
    let first = creation(&new_owner());
    let row = put(store, first.clone()).await?;
    let skipping = with(append(&row), |write| write.row.position += 1);
    let other_epoch = with(append(&row), |write| write.row.epoch += 1);
    for stale in [first, skipping, other_epoch] {
        assert_eq!(store.commit(&[stale]).await?, [Stale]);
    }
    let next = with(append(&row), |Write { row, .. }| {
        (row.state, row.status_at, row.updated_at) = (TaskState::Working, at(5), at(6));
        (row.bytes, row.outline_bytes, row.crashes) = (40, 30, 2);
    });
    let row = put(store, next.clone()).await?;
    assert_eq!(store.commit(&[next]).await?, [Stale], "a repeated write must not apply twice");
    assert_eq!(reread(store, &row).await?, row);
    assert_eq!(positions(&store.logs(&[row.id], false).await?[0]), [1, 2]);
    Ok(())
}

async fn each_write_of_a_batch_has_its_own_result(store: &dyn Store) -> Result<()> {
    let owner = new_owner();
    let old: Vec<_> = (0..201).map(|_| creation(&owner)).collect();
    assert_eq!(store.commit(&old).await?, vec![Committed; 201]);

    let (mut batch, mut expected) = (Vec::new(), Vec::new());
    for (index, write) in old.iter().enumerate() {
        let (write, result) = match index % 4 {
            0 => (append(&write.row), Committed),
            1 => (append(&append(&write.row).row), Stale),
            2 => (creation(&owner), Committed),
            _ => (write.clone(), Stale),
        };
        batch.push(write);
        expected.push(result);
    }
    assert_eq!(store.commit(&batch).await?, expected);
    let ids: Vec<_> = batch.iter().map(|write| write.row.id.clone()).collect();
    for (index, log) in store.logs(&ids, false).await?.iter().enumerate() {
        assert_eq!(log.len(), if index % 4 == 0 { 2 } else { 1 });
    }
    assert_eq!(store.count(&owner, &Filter::default()).await?, 251);
    Ok(())
}

async fn a_log_reads_whole_in_outline_and_by_the_tail(store: &dyn Store) -> Result<()> {
    let row = put(store, creation(&new_owner())).await?;
    let row = put(store, append(&row)).await?;
    let row = put(store, with(append(&row), |journal_only| journal_only.row.seq = 2)).await?;
    let row = put(store, with(append(&row), |w| (w.row.seq, w.outline) = (9, true))).await?;

    let logs = store.logs(&[TaskId::generate(), row.id.clone()], false).await?;
    assert_eq!([positions(&logs[0]), positions(&logs[1])], [vec![], vec![1, 2, 3, 4]]);
    assert_eq!(positions(&store.logs(std::slice::from_ref(&row.id), true).await?[0]), [1, 4]);
    assert_eq!(positions(&store.tail(&row.id, 1, 1 << 20).await?), [2, 3, 4]);
    assert_eq!(positions(&store.tail(&row.id, 5, 1 << 20).await?), [4]);
    assert_eq!(positions(&store.tail(&row.id, 0, 1).await?), [1], "the budget should end a tail");
    assert_eq!(store.tail(&row.id, 9, 1 << 20).await?, []);
    Ok(())
}

async fn a_dedup_record_blocks_creation_until_it_expires(store: &dyn Store) -> Result<()> {
    let owner = new_owner();
    let [sent, answered, unused] = [1, 2, 3].map(|byte| DedupKey([byte; 16]));
    let send = |now| {
        with(creation(&owner), |write| {
            (write.extras.dedup, write.row.updated_at) = (Some(sent), now)
        })
    };
    let copies = [send(at(0)), send(at(0))];
    let results = store.commit(&copies).await?;
    let winner = results.iter().position(|result| *result == Committed).expect("one should win");
    assert_eq!(results[1 - winner], Stale);
    assert_eq!(store.find(&owner, &copies[1 - winner].row.id).await?, None);
    let row = &copies[winner].row;

    let fenced = with(append(row), |w| (w.extras.dedup, w.row.epoch) = (Some(unused), 7));
    assert_eq!(store.commit(&[fenced]).await?, [Stale]);
    put(store, with(append(row), |write| write.extras.dedup = Some(answered))).await?;
    let id = Some(row.id.clone());
    assert_eq!(
        store.dedup_records(&[sent, unused, answered], at(0)).await?,
        [id.clone(), None, id]
    );

    let last_moment = at(0) + DedupKey::LIFETIME;
    let expired = last_moment + Duration::from_millis(1);
    assert_eq!(store.commit(&[send(last_moment)]).await?, [Stale]);
    assert_eq!(store.dedup_records(&[sent], expired).await?, [None]);
    let second = put(store, send(expired)).await?;

    store.sweep_dedup_records(DedupKey([0; 16]), DedupKey([255; 16]), expired).await?;
    assert_eq!(store.dedup_records(&[sent, answered], expired).await?, [Some(second.id), None]);
    Ok(())
}

async fn an_alias_names_its_newest_generation(store: &dyn Store) -> Result<()> {
    let (owner, other) = (new_owner(), new_owner());
    let named = |owner, generation| {
        with(creation(owner), |write| write.row.alias = Some(("mine".into(), generation)))
    };
    put(store, named(&owner, 0)).await?;
    assert_eq!(store.commit(&[named(&owner, 0)]).await?, [Stale]);
    let newest = put(store, named(&owner, 1)).await?;
    assert_eq!(store.find_by_alias(&owner, &"mine".into()).await?, Some(newest));
    assert_eq!(store.find_by_alias(&other, &"mine".into()).await?, None);
    put(store, named(&other, 0)).await.map(drop)
}

async fn pages_skip_no_tie_and_counts_follow_the_state(store: &dyn Store) -> Result<()> {
    let owner = new_owner();
    let mut all = Vec::new();
    for index in 0..24 {
        let context_id = ContextId::from(["even", "odd"][index % 2]);
        let row = put(store, with(creation(&owner), |w| w.row.context_id = context_id)).await?;
        let moved = with(append(&row), |Write { row, .. }| {
            (row.state, row.status_at) = (TaskState::ALL[index % 3 * 2], at(index as i64 % 5));
        });
        all.push(put(store, moved).await?);
    }
    all.sort_by(|a, b| (b.status_at, &b.id).cmp(&(a.status_at, &a.id)));

    for choice in 0..8 {
        let filter = Filter {
            context_id: (choice & 1 > 0).then(|| "odd".into()),
            state: (choice & 2 > 0).then_some(TaskState::Completed),
            since: (choice & 4 > 0).then(|| at(2)),
        };
        let expected: Vec<_> = all.iter().filter(|row| filter.matches(row)).cloned().collect();
        let mut after = None;
        for page in expected.chunks(2).chain([&[][..]]) {
            assert_eq!(store.list(&owner, &filter, after, 2).await?, page, "{filter:?}");
            after = page.last().map(|row| (row.status_at, &row.id));
        }
        assert_eq!(store.count(&owner, &filter).await?, expected.len() as u64, "{filter:?}");
    }
    Ok(())
}

async fn a_claim_takes_the_longest_due_and_fences_earlier_writers(store: &dyn Store) -> Result<()> {
    let (owner, node) = (new_owner(), NodeId::generate());
    let due = |agent: &str, time| {
        with(creation(&owner), |Write { row, .. }| {
            (row.agent, row.assignment) = (agent.into(), Assignment::Due(at(time)));
        })
    };
    let writes = [due("a", 3), due("a", 1), due("a", 50), due("b", 0)];
    store.commit(&writes).await?;

    let mut backlog = store.backlog(at(10)).await?;
    backlog.sort_by_key(|entry| entry.agent.clone());
    let entry = |agent: &str, first, next| Backlog {
        tenant: owner.tenant.clone(),
        agent: agent.into(),
        version: "1".into(),
        first,
        next,
    };
    assert_eq!(backlog, [entry("a", at(1), Some(at(50))), entry("b", at(0), None)]);
    assert_eq!(store.count_due(&owner.tenant, at(10)).await?, 3);

    let claim = |limit| Claim {
        tenant: owner.tenant.clone(),
        agent: "a".into(),
        version: "1".into(),
        now: at(10),
        limit,
    };
    let claimed = |write: &Write| TaskRow {
        epoch: 1,
        assignment: Assignment::Running(node.clone()),
        ..write.row.clone()
    };
    assert_eq!(store.claim(&node, &claim(1)).await?, [claimed(&writes[1])]);
    assert_eq!(store.claim(&node, &claim(9)).await?, [claimed(&writes[0])]);
    assert_eq!(store.claim(&node, &claim(9)).await?, []);
    assert_eq!(store.commit(&[append(&writes[0].row)]).await?, [Stale]);
    assert_eq!(store.running_on(&node).await?.len(), 2);
    store.retire(&node, at(10)).await
}

async fn only_a_death_counts_as_a_crash(store: &dyn Store) -> Result<()> {
    let [alive, dead, stopping] = [(); 3].map(|()| NodeId::generate());
    let running = async |node: &NodeId, lease| {
        keep_alive(store, node, lease).await?;
        let assignment = Assignment::Running(node.clone());
        put(store, with(creation(&new_owner()), |write| write.row.assignment = assignment)).await
    };
    let kept = running(&alive, Duration::from_secs(60)).await?;
    let lost = running(&dead, Duration::ZERO).await?;
    let handed_over = running(&stopping, Duration::from_secs(60)).await?;

    store.retire(&stopping, at(7)).await?;
    assert_eq!(store.recover(&alive, at(7)).await?, 1);

    let freed = |row: &TaskRow, crashes| TaskRow {
        epoch: 1,
        crashes,
        assignment: Assignment::Due(at(7)),
        ..row.clone()
    };
    assert_eq!(reread(store, &kept).await?, kept);
    assert_eq!(reread(store, &lost).await?, freed(&lost, 1));
    assert_eq!(reread(store, &handed_over).await?, freed(&handed_over, 0));
    Ok(())
}
