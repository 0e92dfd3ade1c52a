//! A task's log as an operator reads it: what began when, how long it took, and how it ended.

use std::collections::HashMap;

use serde::Serialize;
use taskhold_protocol::model::{AgentVersion, Message, TaskId, TaskState, Timestamp};

use super::{CallKey, CallKind, Entry, Failure, Outcome, Projection, Wait, WaitKind, excerpt};

/// The most bytes of a result, an error or a message that an item holds.
const TEXT_BYTES: usize = 2000;

#[derive(Debug, Default)]
pub struct Timeline {
    items: Vec<Item>,
    /// The index of each item that has not ended.
    open: HashMap<CallKey, usize>,
    /// The kind of each runtime call that has no outcome yet.
    runtime_calls: HashMap<CallKey, CallKind>,
    /// The index of the latest hold.
    hold: Option<usize>,
    cause: Option<Note>,
    finished_at: Option<Timestamp>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    started_at: Timestamp,
    #[serde(flatten)]
    end: Option<End>,
    #[serde(flatten)]
    subject: Subject,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<ItemOutcome>,
    #[serde(flatten)]
    note: Option<Note>,
}

impl Item {
    fn end_at(&mut self, at: Timestamp) {
        self.end = Some(End { ended_at: at, duration_ms: at.since(self.started_at).as_millis() });
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct End {
    ended_at: Timestamp,
    duration_ms: u128,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
enum Subject {
    State {
        state: TaskState,
    },
    Step {
        name: String,
        occurrence: u32,
        attempt: u32,
    },
    Wait {
        name: String,
        occurrence: u32,
        wait: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        until: Option<Timestamp>,
    },
    Signal {
        name: String,
    },
    /// A call that the runtime carried out itself.
    Call {
        name: String,
        occurrence: u32,
        call: CallKind,
    },
    /// A message that steered the task, or that answered a child.
    Message {
        #[serde(skip_serializing_if = "Option::is_none")]
        child: Option<TaskId>,
    },
    Upgrade {
        version: AgentVersion,
    },
    Hold,
    /// The cancel hook failed.
    Hook,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum ItemOutcome {
    Running,
    Succeeded,
    /// The step's result came after a cancel or the deadline, so only the cancel hook saw it.
    SucceededLate,
    Failed,
    Retried,
    Interrupted,
    Open,
    Answered,
    Signaled,
    Elapsed,
    Abandoned,
    /// Kept from the task that this one retries.
    Carried,
    /// A hold ended because the code fits again.
    Released,
    /// An operator ended a hold.
    Resumed,
    /// A hold was replaced by another hold with a different reason.
    Replaced,
}

/// The text that is shown with an item. It is never a signal's payload, which may be a credential.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
enum Note {
    Text(String),
    Result(String),
    Error(String),
}

impl Projection for Timeline {
    fn note(&mut self, entry: &Entry) {
        match entry {
            Entry::Created(origin) => {
                self.push(origin.at, Subject::State { state: TaskState::Submitted }, None, None);
            }
            Entry::Moved(status) | Entry::NoticeShown(status) => {
                let (state, at) = (status.state, status.timestamp);
                if state.is_terminal() {
                    self.finished_at = Some(at);
                    let ran_to_its_end = state == TaskState::Completed || self.cause.is_some();
                    self.settle_hold(if ran_to_its_end {
                        ItemOutcome::Released
                    } else {
                        ItemOutcome::Abandoned
                    });
                    self.drop_all_unfinished();
                }
                let note = self.cause.take().or_else(|| status.message.as_ref().map(text));
                self.push(at, Subject::State { state }, None, note);
            }
            Entry::GaveUp(failure) => self.cause = Some(Note::Text(clipped(&failure.to_string()))),
            Entry::Started { key, attempt, at, .. } => {
                self.begin(key, *at, step(key, *attempt), ItemOutcome::Running, None);
                // The start of a quick step may enter the log after the task's end.
                self.drop_all_unfinished();
            }
            Entry::Retried { key, error: failure, at, until } => {
                self.end(key, *at, ItemOutcome::Retried, Some(error(failure)));
                if until.is_some_and(|until| until > *at) {
                    self.begin(key, *at, wait(key, "backoff", *until), ItemOutcome::Open, None);
                }
            }
            Entry::RetryDue(key) => {
                if let Some(&mut Item { subject: Subject::Wait { until: Some(at), .. }, .. }) =
                    self.item(key)
                {
                    self.end(key, at, ItemOutcome::Elapsed, None);
                }
            }
            // A wait that was renamed is saved again.
            Entry::Waiting { key, .. } if self.open.contains_key(key) => {}
            Entry::Waiting { key, wait: Wait { kind, until, .. }, at } => {
                let (word, note) = match kind {
                    WaitKind::Question { message, .. } => ("question", Some(text(message))),
                    WaitKind::Signal => ("signal", None),
                    WaitKind::Timer => ("timer", None),
                    WaitKind::Child(id) => ("child", Some(Note::Text(id.to_string()))),
                };
                self.begin(key, *at, wait(key, word, *until), ItemOutcome::Open, note);
            }
            Entry::Abandoned { key, at } | Entry::Interrupted { key, at } => {
                self.drop_unfinished(key, *at);
            }
            Entry::OrderRevoked(key) => self.remove_revoked(key),
            Entry::Held { mismatch, at } => {
                self.settle_hold(ItemOutcome::Replaced);
                let note = Note::Error(clipped(&mismatch.text));
                self.push(*at, Subject::Hold, Some(ItemOutcome::Open), Some(note));
                self.hold = Some(self.items.len() - 1);
            }
            Entry::Released => self.settle_hold(ItemOutcome::Released),
            Entry::Waived(_) => {
                if let Some(hold) = self.latest_hold() {
                    hold.outcome = Some(ItemOutcome::Resumed);
                }
            }
            Entry::Resolved { key, outcome, at } => self.resolve(key, outcome, *at),
            Entry::Called { key, call } => {
                let kind = call.kind.filter(|kind| kind.is_runtime_call());
                self.runtime_calls.extend(kind.map(|kind| (key.clone(), kind)));
            }
            Entry::Steered { answer, at } => {
                self.push(*at, Subject::Message { child: None }, None, Some(text(answer)));
            }
            Entry::Forwarded { child, answer, at } => {
                let child = Some(child.clone());
                self.push(*at, Subject::Message { child }, None, Some(text(answer)));
            }
            Entry::Upgraded { version, at } => {
                self.push(*at, Subject::Upgrade { version: version.clone() }, None, None);
            }
            Entry::Signaled { name, at, .. } => {
                self.push(*at, Subject::Signal { name: name.clone() }, None, None);
            }
            Entry::HookFailed { error: failure, at } => {
                self.push(*at, Subject::Hook, Some(ItemOutcome::Failed), Some(error(failure)));
            }
            _ => {}
        }
    }
}

impl Timeline {
    fn resolve(&mut self, key: &CallKey, outcome: &Outcome, at: Timestamp) {
        use ItemOutcome::*;

        // A call can have an outcome but no start in the log. It was then carried over by a retry,
        // or its outcome was ready before the call was made.
        let (subject, ended, if_not_begun, note) = match outcome {
            Outcome::Value(value) => {
                (step(key, 1), Succeeded, Carried, Some(Note::Result(clipped(value.text()))))
            }
            Outcome::Error(failure) => (step(key, 1), Failed, Failed, Some(error(failure))),
            Outcome::Answer(_) => (wait(key, "question", None), Answered, Carried, None),
            Outcome::Signal(_) => (wait(key, "signal", None), Signaled, Signaled, None),
            Outcome::Elapsed => (wait(key, "timer", None), Elapsed, Carried, None),
        };
        if self.open.contains_key(key) {
            let is_late = ended == Succeeded && self.finished_at.is_some();
            let ended = if is_late { SucceededLate } else { ended };
            return self.end(key, at, ended, note);
        }
        let (subject, ended) = match self.runtime_calls.remove(key) {
            Some(call) => {
                (Subject::Call { name: key.name().into(), occurrence: key.1, call }, ended)
            }
            None => (subject, if_not_begun),
        };
        self.begin(key, at, subject, ended, None);
        self.end(key, at, ended, note);
    }

    /// If the task has finished, ends all its open items. They stay in `open`, because a step's
    /// result may still arrive later.
    fn drop_all_unfinished(&mut self) {
        let Some(at) = self.finished_at else { return };
        let open = self.open.clone();
        open.keys().for_each(|key| self.drop_unfinished(key, at));
        self.open = open;
    }

    /// Removes an attempt that was ordered and never started.
    fn remove_revoked(&mut self, key: &CallKey) {
        let Some(index) = self.open.remove(key) else { return };
        self.items.remove(index);
        let later = self.open.values_mut().chain(&mut self.hold).filter(|it| **it > index);
        later.for_each(|it| *it -= 1);
    }

    /// Records how the open hold ended, if there is one. Its end time is set later, to the start
    /// time of the next item.
    fn settle_hold(&mut self, outcome: ItemOutcome) {
        if let Some(hold) = self.latest_hold().filter(|it| it.outcome == Some(ItemOutcome::Open)) {
            hold.outcome = Some(outcome);
        }
    }

    fn latest_hold(&mut self) -> Option<&mut Item> {
        self.items.get_mut(self.hold?)
    }

    fn drop_unfinished(&mut self, key: &CallKey, at: Timestamp) {
        let is_step = self.item(key).is_some_and(|it| matches!(it.subject, Subject::Step { .. }));
        self.end(
            key,
            at,
            if is_step { ItemOutcome::Interrupted } else { ItemOutcome::Abandoned },
            None,
        );
    }

    fn begin(
        &mut self,
        key: &CallKey,
        at: Timestamp,
        what: Subject,
        outcome: ItemOutcome,
        note: Option<Note>,
    ) {
        self.open.insert(key.clone(), self.items.len());
        self.push(at, what, Some(outcome), note);
    }

    fn end(&mut self, key: &CallKey, at: Timestamp, outcome: ItemOutcome, note: Option<Note>) {
        if let Some(item) = self.item(key) {
            item.end_at(at);
            (item.outcome, item.note) = (Some(outcome), note.or(item.note.take()));
        }
        self.open.remove(key);
    }

    fn item(&mut self, key: &CallKey) -> Option<&mut Item> {
        self.items.get_mut(*self.open.get(key)?)
    }

    fn push(
        &mut self,
        at: Timestamp,
        subject: Subject,
        outcome: Option<ItemOutcome>,
        note: Option<Note>,
    ) {
        let has_just_ended =
            |it: &&mut Item| it.end.is_none() && it.outcome != Some(ItemOutcome::Open);
        if let Some(hold) = self.latest_hold().filter(has_just_ended) {
            hold.end_at(at);
        }
        self.items.push(Item { started_at: at, end: None, subject, outcome, note });
    }

    /// The items, by their start times. The log is not in that order, because a quick step is logged
    /// only when it ends.
    pub fn into_items(mut self) -> Vec<Item> {
        self.items.sort_by_key(|item| item.started_at);
        self.items
    }
}

fn step(CallKey(name, occurrence): &CallKey, attempt: u32) -> Subject {
    Subject::Step { name: name.to_string(), occurrence: *occurrence, attempt }
}

fn wait(
    CallKey(name, occurrence): &CallKey,
    wait: &'static str,
    until: Option<Timestamp>,
) -> Subject {
    Subject::Wait { name: name.to_string(), occurrence: *occurrence, wait, until }
}

fn text(message: &Message) -> Note {
    Note::Text(clipped(&message.text()))
}

fn error(failure: &Failure) -> Note {
    Note::Error(clipped(&failure.to_string()))
}

fn clipped(text: &str) -> String {
    excerpt(text, TEXT_BYTES)
}
