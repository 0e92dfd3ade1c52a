//! Hands a batch of writes to `commit.sql`, as one array for each column.

use sqlx::query;
use taskhold_protocol::model::Timestamp;

use super::{Query, push::bind_configs};
use crate::store::{DedupKey, TaskRow, Write, WriteExtras, sql::rows::int};

pub(super) fn statement(writes: &[Write], shard: i64) -> Query<'_> {
    fn column<'a, T>(writes: &'a [Write], read: impl Fn(&'a TaskRow) -> T) -> Vec<T> {
        writes.iter().map(|write| read(&write.row)).collect()
    }

    let commit = query(include_str!("commit.sql"))
        .bind(column(writes, |row| &*row.id))
        .bind(column(writes, |row| &*row.owner.tenant))
        .bind(column(writes, |row| &*row.owner.caller))
        .bind(column(writes, |row| &*row.context_id))
        .bind(column(writes, |row| row.dialect as i64))
        .bind(column(writes, |row| row.alias.as_ref().map(|(alias, _)| alias.as_str())))
        .bind(column(writes, |row| row.alias.as_ref().map(|(_, generation)| int(*generation))))
        .bind(column(writes, |row| &*row.agent))
        .bind(column(writes, |row| int(row.epoch)))
        .bind(column(writes, |row| int(row.position)))
        .bind(column(writes, |row| int(row.seq)))
        .bind(column(writes, |row| row.state as i64))
        .bind(column(writes, |row| row.status_at.millis()))
        .bind(column(writes, |row| row.updated_at.millis()))
        .bind(column(writes, |row| int(row.bytes)))
        .bind(column(writes, |row| int(row.outline_bytes)))
        .bind(column(writes, |row| int(row.crashes)))
        .bind(column(writes, |row| row.assignment.node().map(|node| node.as_str())))
        .bind(column(writes, |row| row.assignment.due_at().map(Timestamp::millis)))
        .bind(writes.iter().map(|write| write.outline).collect::<Vec<_>>())
        .bind(writes.iter().map(|write| &*write.body).collect::<Vec<_>>())
        .bind(writes.iter().map(|write| Some(write.extras.dedup?.0)).collect::<Vec<_>>())
        .bind(column(writes, |row| row.deadline.map(Timestamp::millis)))
        .bind(column(writes, |row| i64::from(row.is_held)))
        .bind(column(writes, |row| row.parent.as_deref()))
        .bind(column(writes, |row| row.turn.map(int)))
        .bind(column(writes, |row| i64::from(row.awaits_turn)))
        .bind(column(writes, |row| &*row.version))
        .bind(writes.iter().map(|write| shared_changes(&write.extras)).collect::<Vec<_>>())
        .bind(int(DedupKey::LIFETIME.as_millis()))
        .bind(shard);
    let contents = writes.iter().flat_map(|it| it.extras.contents.iter().map(|c| (&*it.row.id, c)));
    bind_configs(commit, writes)
        .bind(Vec::from_iter(writes.iter().map(|write| write.extras.has_words)))
        .bind(Vec::from_iter(writes.iter().map(|write| write.extras.snapshot.as_deref())))
        .bind(Vec::from_iter(contents.clone().map(|(task, _)| task)))
        .bind(Vec::from_iter(contents.clone().map(|(_, content)| &*content.digest)))
        .bind(Vec::from_iter(contents.map(|(_, content)| &*content.text)))
}

/// What a write changes in inboxes and in its conversation's state, as JSON for the SQL to read.
fn shared_changes(extras: &WriteExtras) -> Option<String> {
    extras.has_shared_changes().then(|| {
        let posts = Vec::from_iter(extras.posts.iter().map(|post| (&post.task, &post.body)));
        serde_json::json!({ "posts": posts, "taken": extras.taken, "state": extras.state })
            .to_string()
    })
}
