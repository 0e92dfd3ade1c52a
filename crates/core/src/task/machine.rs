//! The state of a task, and how each entry changes it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use indexmap::IndexMap;
use taskhold_protocol::model::{
    AgentVersion, Artifact, ArtifactId, Chunk, Content, ContextId, Message, Part, TaskId,
    TaskState, TaskStatus, Timestamp,
};

use super::{
    Answer, CallKey, Child, ChildStatus, CrashRecord, Entry, Journal, Json, Mismatch, Origin,
    Outcome, Retry, View, Wait, WaitKind,
};

/// Everything that is known about a task: the result of applying its whole log.
#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub view: View,
    pub origin: Arc<Origin>,
    /// The version of the agent that the task runs on.
    pub version: AgentVersion,
    pub journal: Journal,
    pub children: IndexMap<TaskId, Child>,
    /// The steering messages that the agent has not read yet.
    pub unread_messages: Vec<Arc<Answer>>,
    /// While a notice is shown, the status that it hides.
    pub hidden_status: Option<TaskStatus>,
    pub waits: BTreeMap<CallKey, Wait>,
    /// Why the task is held, and since when.
    pub hold: Option<(Mismatch, Timestamp)>,
    pub crash_record: CrashRecord,
    /// The open waits that have a time limit, earliest first.
    pub(super) timers: BTreeSet<(Timestamp, CallKey)>,
    /// The tasks that were started to retry this one, oldest first.
    pub retried_as: Vec<Retry>,
    /// Signals that no wait has taken yet, by name.
    pub(super) unread: HashMap<String, VecDeque<Json>>,
    pub(super) signal_ids: HashSet<String>,
    /// How to put back each artifact that an unfinished step has written to.
    pub(super) undo: BTreeMap<ArtifactId, Undo>,
    /// The open question that the client has been shown, and the event that first showed it.
    pub(super) asked: Option<(CallKey, u64)>,
    pub(super) parked: bool,
    owes_hook: bool,
}

/// What a task needs from the runtime.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// A run of the agent, or of its cancel hook.
    Run,
    /// To be woken at this time.
    Wake(Timestamp),
    /// Nothing: it has finished, or only a client or a signal can wake it.
    Nothing,
}

/// What an artifact held before a step wrote to it. Appends are undone by truncating, so that a
/// thousand steps that each add to one artifact do not each copy it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Undo {
    /// The earlier artifact, without the parts that are still at the start of the current one.
    before: Artifact,
    parts_in_place: usize,
    /// The length of the text in the last of those parts, to which later chunks may be joined.
    last_text: usize,
}

impl Undo {
    fn new(current: Option<&Artifact>, first_write: &Artifact) -> Self {
        let from = current.unwrap_or(first_write);
        let before = Artifact {
            artifact_id: from.artifact_id.clone(),
            name: from.name.clone(),
            description: from.description.clone(),
            parts: Vec::new(),
            metadata: from.metadata.clone(),
            extensions: from.extensions.clone(),
        };
        let parts = current.map_or(&[][..], |artifact| &artifact.parts);
        let last_text = parts.last().and_then(Part::as_text).map_or(0, str::len);
        Self { before, parts_in_place: parts.len(), last_text }
    }

    pub(super) fn restored(&self, current: &Artifact) -> Artifact {
        let mut artifact = self.before.clone();
        artifact.parts.extend_from_slice(&current.parts[..self.parts_in_place]);
        if let Some(Part { content: Content::Text(text), .. }) = artifact.parts.last_mut()
            && self.parts_in_place > 0
        {
            text.truncate(self.last_text);
        }
        artifact
    }
}

impl Machine {
    /// The task after its first entry.
    pub fn new(id: TaskId, context_id: ContextId, origin: Arc<Origin>) -> Self {
        Self {
            view: View::new(id, context_id, &origin),
            version: origin.version.as_str().into(),
            origin,
            journal: Journal::default(),
            children: IndexMap::new(),
            unread_messages: Vec::new(),
            hidden_status: None,
            waits: BTreeMap::new(),
            hold: None,
            crash_record: CrashRecord::default(),
            timers: BTreeSet::new(),
            retried_as: Vec::new(),
            unread: HashMap::new(),
            signal_ids: HashSet::new(),
            undo: BTreeMap::new(),
            asked: None,
            parked: false,
            owes_hook: false,
        }
    }

    pub fn need(&self) -> Need {
        match self.view.state() {
            _ if self.owes_hook => Need::Run,
            state if state.is_terminal() => Need::Nothing,
            _ if self.parked => self.next_deadline().map_or(Need::Nothing, Need::Wake),
            _ => Need::Run,
        }
    }

    /// When the task fails, unless it has finished.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.origin.deadline.filter(|_| !self.view.state().is_terminal())
    }

    /// The next time at which a [`Tick`](super::Command::Tick) has something to do.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let waits = self.timers.first().map(|(until, _)| *until).into_iter();
        waits.chain(self.journal.backoffs.values().copied()).chain(self.deadline()).min()
    }

    /// The question that this open wait has for the client: its own, or that of its child.
    pub(super) fn question_of(&self, key: &CallKey) -> Option<(TaskState, &Arc<Message>)> {
        match &self.waits.get(key)?.kind {
            WaitKind::Question { state, message } => Some((*state, message)),
            WaitKind::Child(id) => match &self.children.get(id)?.status {
                ChildStatus::Asking { state, question, .. } => Some((*state, question)),
                _ => None,
            },
            WaitKind::Signal | WaitKind::Timer => None,
        }
    }

    /// Folds in any entry after the first.
    pub fn apply(&mut self, entry: Entry) {
        self.journal.apply(&entry);
        self.crash_record.apply(&entry);
        match &entry {
            Entry::Moved(status) => self.note_move(status),
            Entry::Reported { status, metadata, step } => {
                self.hidden_status = None;
                if step.is_none() {
                    self.journal.outputs.count_report(status.message.as_ref(), metadata);
                }
            }
            Entry::NoticeShown(_) => {
                self.hidden_status.get_or_insert_with(|| self.view.status.clone());
            }
            Entry::Wrote { chunk, step } => self.note_write(chunk, step.as_ref()),
            Entry::Restored(artifact) => {
                self.undo.remove(&artifact.artifact_id);
                self.journal.outputs.reopen(&artifact.artifact_id);
            }
            Entry::Waiting { key, wait, .. } => self.note_wait(key, wait),
            Entry::Steered { answer, .. } => self.unread_messages.push(answer.clone()),
            Entry::MessagesRead => self.unread_messages.clear(),
            Entry::ChildStarted { id, .. } => {
                _ = self.children.insert(id.clone(), Child::default())
            }
            Entry::ChildReported { id, status } => self.note_child(id, status.clone()),
            Entry::Forwarded { child, .. } => self.note_child(child, ChildStatus::Working),
            Entry::Upgraded { version, .. } => self.version = version.clone(),
            Entry::Abandoned { key, .. } => self.note_abandoned(key),
            Entry::Resolved { key, outcome, .. } => self.note_outcome(key, outcome),
            Entry::Signaled { name, payload, id, .. } => {
                self.unread.entry(name.clone()).or_default().push_back(payload.clone());
                self.signal_ids.extend(id.clone());
            }
            Entry::Parked => self.parked = true,
            Entry::RetryDue(_) | Entry::SignalUnmatched => self.parked = false,
            Entry::Expired => self.owes_hook = true,
            Entry::CleanedUp => self.owes_hook = false,
            Entry::RetriedAs(retry) => self.retried_as.push(retry.clone()),
            Entry::Held { mismatch, at } => {
                let since = self.hold.as_ref().map_or(*at, |(_, since)| *since);
                self.hold = Some((mismatch.clone(), since));
            }
            Entry::Released => self.hold = None,
            _ => {}
        }
        self.view.apply(entry);
    }

    fn note_move(&mut self, status: &TaskStatus) {
        self.hidden_status = None;
        if status.state.is_terminal() {
            self.waits.clear();
            self.timers.clear();
            self.journal.backoffs.clear();
            (self.asked, self.hold) = (None, None);
            self.owes_hook |= status.state == TaskState::Canceled;
        } else if let Some(shown) =
            status.message.as_ref().filter(|_| status.state.is_interrupted())
        {
            let is_shown = |key: &&CallKey| {
                self.question_of(key).is_some_and(|(_, it)| it.message_id == shown.message_id)
            };
            let key = self.waits.keys().find(is_shown);
            if key != self.asked.as_ref().map(|(asked, _)| asked) {
                self.asked = key.map(|key| (key.clone(), self.view.seq + 1));
            }
        }
    }

    fn note_wait(&mut self, key: &CallKey, wait: &Wait) {
        self.remove_wait(key);
        self.waits.insert(key.clone(), wait.clone());
        self.timers.extend(wait.until.map(|until| (until, key.clone())));
        if let WaitKind::Child(id) = &wait.kind
            && let Some(child) = self.children.get_mut(id)
            && !child.waits.contains(key)
        {
            child.waits.push(key.clone());
        }
    }

    fn note_child(&mut self, id: &TaskId, status: ChildStatus) {
        if self.asking_child() == Some(id) {
            self.asked = None;
        }
        if let Some(child) = self.children.get_mut(id) {
            child.status = status;
        }
    }

    fn note_write(&mut self, chunk: &Chunk, step: Option<&CallKey>) {
        let id = &chunk.artifact.artifact_id;
        self.journal.outputs.claim(chunk, step);
        if step.is_none() {
            return self.journal.outputs.count_write(id);
        }
        let current = self.view.artifacts.get(id);
        let undo =
            self.undo.entry(id.clone()).or_insert_with(|| Undo::new(current, &chunk.artifact));
        if let Some(current) = current.filter(|_| !chunk.append && undo.parts_in_place > 0) {
            *undo = Undo { before: undo.restored(current), parts_in_place: 0, last_text: 0 };
        }
    }

    fn note_abandoned(&mut self, key: &CallKey) {
        self.close_wait(key);
        if let Some((_, outcome)) = self.journal.outcomes.get_mut(key)
            && let Outcome::Signal(unread) = outcome
        {
            self.unread.entry(key.name().into()).or_default().push_front(unread.clone());
            // A replay drops this wait again, and must not give the signal back a second time.
            *outcome = Outcome::Elapsed;
        }
    }

    fn note_outcome(&mut self, key: &CallKey, outcome: &Outcome) {
        let outputs = &mut self.journal.outputs;
        self.undo.retain(|id, _| outputs.writer(id) != Some(key));
        outputs.release(key);

        if let Outcome::Signal(_) = outcome {
            let alias = self.waits.get(key).and_then(|wait| wait.alias.as_deref());
            let mut names = [key.name()].into_iter().chain(alias);
            names.find_map(|name| self.unread.get_mut(name)?.pop_front());
        }
        self.close_wait(key);
        self.parked = false;
    }

    fn close_wait(&mut self, key: &CallKey) {
        self.remove_wait(key);
        self.asked.take_if(|(asked, _)| asked == key);
    }

    fn remove_wait(&mut self, key: &CallKey) {
        if let Some(until) = self.waits.remove(key).and_then(|wait| wait.until) {
            self.timers.remove(&(until, key.clone()));
        }
    }
}
