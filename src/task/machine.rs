//! The state of a task, and how each entry changes it.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use super::{Entry, Json, Key, Origin, Outcome, Outputs, View, Wait};
use crate::model::{
    Artifact, ArtifactId, Chunk, ContextId, TaskId, TaskState, TaskStatus, Timestamp,
};

/// Everything that is known about a task: the fold of its whole log.
#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub view: View,
    pub origin: Arc<Origin>,
    pub journal: Journal,
    /// While the status is a remark, the status that it hides.
    pub hidden_status: Option<TaskStatus>,
    pub waits: BTreeMap<Key, Wait>,
    /// The steps that are known to be running, each with the number of its attempt.
    pub steps: BTreeMap<Key, u32>,
    /// Signals that no wait has taken yet, by name.
    pub(super) inbox: HashMap<String, VecDeque<Json>>,
    /// How to put back each artifact that an unfinished step has written to.
    pub(super) undo: BTreeMap<ArtifactId, Undo>,
    /// The event that last moved the task to another state.
    pub(super) moved_at: u64,
    parked: bool,
    cleaned_up: bool,
}

/// What a run needs in order to replay.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Journal {
    /// Each outcome, with its place in the order in which they came about.
    pub outcomes: HashMap<Key, (usize, Outcome)>,
    /// At-most-once steps whose body may have started.
    pub begun: HashSet<Key>,
    /// The failed attempts of unfinished steps.
    pub attempts: HashMap<Key, u32>,
    pub outputs: Outputs,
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

/// What an artifact held before a step. Appends are undone by cutting, so that a thousand steps
/// that each add to one artifact do not each copy it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Undo {
    /// The artifact, less the parts that are still at the start of the live one.
    before: Artifact,
    parts_in_place: usize,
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
        Self { before, parts_in_place: current.map_or(0, |artifact| artifact.parts.len()) }
    }

    pub(super) fn restored(&self, current: &Artifact) -> Artifact {
        let mut artifact = self.before.clone();
        artifact.parts.extend_from_slice(&current.parts[..self.parts_in_place]);
        artifact
    }
}

impl Machine {
    /// The task after its first entry.
    pub fn new(id: TaskId, context_id: ContextId, origin: Arc<Origin>) -> Self {
        Self {
            view: View::new(id, context_id, &origin),
            origin,
            journal: Journal::default(),
            hidden_status: None,
            waits: BTreeMap::new(),
            steps: BTreeMap::new(),
            inbox: HashMap::new(),
            undo: BTreeMap::new(),
            moved_at: 1,
            parked: false,
            cleaned_up: false,
        }
    }

    pub fn need(&self) -> Need {
        match self.view.state() {
            TaskState::Canceled if !self.cleaned_up => Need::Run,
            state if state.is_terminal() => Need::Nothing,
            _ if self.parked => self.next_deadline().map_or(Need::Nothing, Need::Wake),
            _ => Need::Run,
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        let own = self.origin.deadline.filter(|_| !self.view.state().is_terminal());
        self.waits.values().filter_map(|wait| wait.until).chain(own).min()
    }

    /// Folds in any entry after the first.
    pub fn apply(&mut self, entry: Entry) {
        match &entry {
            Entry::Created(_) | Entry::GaveUp(_) => {}
            Entry::Moved(status) => {
                self.moved_at = self.view.seq + 1;
                self.hidden_status = None;
                if status.state.is_terminal() {
                    self.waits.clear();
                }
            }
            Entry::Reported { step, .. } => {
                self.hidden_status = None;
                if step.is_none() {
                    self.journal.outputs.count_report();
                }
            }
            Entry::Remarked(_) => {
                self.hidden_status.get_or_insert_with(|| self.view.status.clone());
            }
            Entry::Wrote { chunk, step } => self.note_write(chunk, step.as_ref()),
            Entry::Restored(artifact) => {
                self.undo.remove(&artifact.artifact_id);
                self.journal.outputs.reopen(&artifact.artifact_id);
            }
            Entry::Started { key, attempt, .. } => {
                self.steps.insert(key.clone(), *attempt);
            }
            Entry::Began(key) => {
                self.journal.begun.insert(key.clone());
            }
            Entry::Retried { key, .. } => {
                self.steps.remove(key);
                *self.journal.attempts.entry(key.clone()).or_default() += 1;
            }
            Entry::Waiting { key, wait, .. } => {
                self.waits.insert(key.clone(), wait.clone());
            }
            Entry::Abandoned { key, .. } => self.note_abandoned(key),
            Entry::Resolved { key, outcome, .. } => self.note_outcome(key, outcome),
            Entry::Signaled { name, payload, .. } => {
                self.inbox.entry(name.clone()).or_default().push_back(payload.clone());
            }
            Entry::Parked => self.parked = true,
            Entry::CleanedUp => self.cleaned_up = true,
        }
        self.view.apply(entry);
    }

    fn note_write(&mut self, chunk: &Chunk, step: Option<&Key>) {
        let id = &chunk.artifact.artifact_id;
        self.journal.outputs.claim(chunk, step);
        if step.is_none() {
            return self.journal.outputs.count_write(id);
        }
        let current = self.view.artifacts.get(id);
        let undo =
            self.undo.entry(id.clone()).or_insert_with(|| Undo::new(current, &chunk.artifact));
        if let Some(current) = current.filter(|_| !chunk.append && undo.parts_in_place > 0) {
            *undo = Undo { before: undo.restored(current), parts_in_place: 0 };
        }
    }

    fn note_abandoned(&mut self, key: &Key) {
        self.waits.remove(key);
        self.steps.remove(key);
        if let Some((_, outcome)) = self.journal.outcomes.get_mut(key)
            && let Outcome::Signal(unread) = outcome
        {
            self.inbox.entry(key.name().into()).or_default().push_front(unread.clone());
            // A replay drops this wait again, and must find nothing more to give back.
            *outcome = Outcome::Elapsed;
        }
    }

    fn note_outcome(&mut self, key: &Key, outcome: &Outcome) {
        let Journal { outcomes, begun, attempts, outputs } = &mut self.journal;
        outcomes.insert(key.clone(), (outcomes.len(), outcome.clone()));
        begun.remove(key);
        attempts.remove(key);
        self.undo.retain(|id, _| outputs.writer(id) != Some(key));
        outputs.release(key);

        if let (Outcome::Signal(_), Some(queue)) = (outcome, self.inbox.get_mut(key.name())) {
            queue.pop_front();
        }
        self.waits.remove(key);
        self.steps.remove(key);
        self.parked = false;
    }
}
