//! Commits what a task in memory has decided. Only then does it broadcast events, pass on outcomes
//! or start a new run.

use std::{mem, sync::Arc, time::Duration};

use metrics::{counter, histogram};
use taskhold_protocol::model::{TaskState, Timestamp};

use super::{
    Node, Refusal,
    live::{LiveTask, Pending},
};
use crate::{
    run::RunHandle,
    store::{Assignment, StoreError, TaskRow, Write, WriteExtras, Written},
    task::{Need, PendingRecord},
};

/// How often a task whose log cannot be read is looked at again.
const REREAD_AFTER: Duration = Duration::from_mins(5);

/// What a failed commit has left to do.
pub(super) enum Repair {
    /// Make this write again. It may or may not be on disk.
    Retry(Box<Write>),
    /// Read the machine again, because it has applied entries that were then given up.
    Reread,
}

impl LiveTask {
    /// Forgets a failed commit, so that the task's run survives it. If the commit reached the disk
    /// after all, the next one is refused as stale.
    pub(super) fn roll_back(&mut self) {
        (self.pending, self.repair) = (Pending::default(), Some(Repair::Reread));
    }

    /// Makes the task agree with the store again, if a commit has failed.
    pub(super) async fn repair(&mut self) -> Result<(), Refusal> {
        match self.repair.take() {
            None => {}
            Some(Repair::Retry(write)) => self.commit(*write).await?,
            Some(Repair::Reread) => {
                let read = Box::pin(self.host.node.reader.machine(&self.row)).await;
                if let Err(error @ StoreError::Unavailable(_)) = read {
                    self.repair = Some(Repair::Reread);
                    return Err(error.into());
                }
                self.machine = read.map_err(|_| Refusal::Raced)?;
            }
        }
        Ok(())
    }

    /// Commits the pending record, together with the task's next assignment.
    pub(super) async fn save(&mut self) -> Result<(), Refusal> {
        let assignment = self.assign();
        let is_unchanged =
            self.pending.record.is_empty() && !self.pending.extras.has_shared_changes();
        if is_unchanged && assignment == self.row.assignment {
            self.release_effects();
            return Ok(());
        }
        let record = mem::take(&mut self.pending.record);
        let status = &self.view().status;
        let row = TaskRow {
            state: status.state,
            status_at: status.timestamp,
            updated_at: Timestamp::now(),
            crashes: if record.progress { 0 } else { self.row.crashes },
            deadline: self.machine.deadline(),
            is_held: self.machine.hold.is_some(),
            version: self.machine.version.clone(),
            awaits_turn: self.awaits_turn(),
            assignment,
            ..self.row.clone()
        };
        let extras = mem::take(&mut self.pending.extras);
        let write = self.host.node.write(&self.row, row, self.view(), record, extras);
        self.commit(write).await
    }

    async fn commit(&mut self, write: Write) -> Result<(), Refusal> {
        match self.host.node.writer.submit(write.clone(), write.bytes()).await {
            Ok(Written::Committed) => {
                let finishes = write.row.state.is_terminal() && !self.row.state.is_terminal();
                if finishes {
                    // If a cancel hook follows, it must wait for the run to stop. Otherwise the run
                    // can be dropped at once.
                    self.run.take_if(|_| self.machine.need() != Need::Run);
                    self.run.iter().for_each(RunHandle::stop);
                }
                self.measure(&write, finishes);
                let before = mem::replace(&mut self.row, write.row);
                self.release_effects();
                write.extras.posts.iter().for_each(|post| self.host.read_inbox_of(&post.task));
                self.let_others_start(&before).await;
                Ok(())
            }
            Ok(Written::Stale) => Err(Refusal::Raced),
            Err(error) => {
                self.repair = Some(Repair::Retry(Box::new(write)));
                Err(error.into())
            }
        }
    }

    /// Starts the tasks that were kept waiting by what the last commit changed.
    async fn let_others_start(&self, before: &TaskRow) {
        let (node, row) = (&self.host.node, &self.row);
        if node.runs(before) && !node.runs(row) && self.max_running().is_some() {
            node.admission.note_due(Timestamp::now());
        }
        let has_joined = row.awaits_turn && before.position == 0;
        if has_joined || (row.turn.is_some() && row.is_done()) {
            // After an error, the rescan moves the line.
            _ = Box::pin(node.move_line(row)).await;
        }
    }

    /// Does what had to wait for the commit: broadcasts events, and updates or starts the run.
    fn release_effects(&mut self) {
        let Pending { events, mut updates, .. } = mem::take(&mut self.pending);
        if let Some(run) = &self.resting {
            run.tell(mem::take(&mut updates));
        }
        if !events.is_empty() {
            _ = self.channel.send(events.into());
        }
        match (&self.row.assignment, &self.run) {
            (Assignment::Running(_), Some(run)) => run.saved(updates),
            (Assignment::Running(_), None) => self.launch(false),
            (Assignment::Due(at), _) => self.host.node.admission.note_due(*at),
            (Assignment::Idle, _) => {}
        }
        if self.run.is_none() {
            self.slot = None;
        }
    }

    fn measure(&self, write: &Write, finishes: bool) {
        let TaskRow { state, status_at, .. } = write.row;
        if write.creates() {
            counter!("taskhold_tasks_created_total").increment(1);
            if write.row.parent.is_some() {
                counter!("taskhold_children_created_total").increment(1);
            }
            if write.row.awaits_turn {
                counter!("taskhold_turns_waited_total").increment(1);
            }
        }
        if finishes {
            counter!("taskhold_tasks_finished_total", "state" => state.name()).increment(1);
            histogram!("taskhold_task_seconds").record(status_at.since(self.machine.origin.at));
            if state == TaskState::Failed && self.machine.origin.is_overdue(status_at) {
                counter!("taskhold_tasks_expired_total").increment(1);
            }
        }
    }
}

/// Holds a task whose log cannot be read, and gives it back to the store. The record that this adds
/// is empty, so nothing is lost. After an error, the rescan finds the task again.
pub(super) async fn hold_unreadable(node: &Node, row: TaskRow, cause: &str) {
    let TaskRow { id: task, owner, .. } = &row;
    tracing::error!(tenant = %owner.tenant, %task, cause, "holding a task whose log cannot be read");
    let (now, body) = (Timestamp::now(), Arc::<str>::from(PendingRecord::default().finish()));
    let row = TaskRow {
        position: row.position + 1,
        updated_at: now,
        bytes: row.bytes + body.len() as u64,
        deadline: None,
        is_held: true,
        assignment: Assignment::Due(now + REREAD_AFTER),
        ..row
    };
    _ = node
        .writer
        .submit(Write { row, body, outline: false, extras: WriteExtras::default() }, 0)
        .await;
}
