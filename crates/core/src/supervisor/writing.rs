//! Turns what a task has decided into a write for the store.

use super::Node;
use crate::{
    store::{TaskRow, Write, WriteExtras},
    task::{PendingRecord, View, contents, snapshot::Snapshot},
};

impl Node {
    /// The write that appends `record` to the task whose stored row is `before`. `row` is the new
    /// row, apart from the fields that describe the log, which are set here.
    pub(super) fn write(
        &self,
        before: &TaskRow,
        mut row: TaskRow,
        view: &View,
        record: PendingRecord,
        mut extras: WriteExtras,
    ) -> Write {
        let outline = record.outline;
        extras.has_words = record.has_messages && self.indexes_words;
        let body = record.finish();
        (row.position, row.seq) = (before.position + 1, view.seq);
        row.bytes = before.bytes + body.len() as u64;
        row.outline_bytes = before.outline_bytes + if outline { body.len() as u64 } else { 0 };

        let mut cut = |text: String| {
            if self.store.content_store().is_none() {
                return text.into();
            }
            let (text, contents) = contents::cut(text, &row.owner);
            extras.contents.extend(contents);
            text.into()
        };
        let body = cut(body);
        let is_due = !before.state.is_terminal() && Snapshot::is_due(view, before.age(), row.age());
        extras.snapshot = is_due.then(|| cut(Snapshot::take(view)));
        Write { row, body, outline, extras }
    }
}
