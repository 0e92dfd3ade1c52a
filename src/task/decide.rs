//! The transitions: which entries each command leads to, or why it is refused.

use std::sync::Arc;

use super::{
    Answer, Command, Ending, Entry, Failure, FailureKind, Json, Key, Machine, Need, Outcome, Wait,
    WaitKind,
};
use crate::model::{Chunk, Error, Message, Role, TaskState, TaskStatus, Timestamp};

impl Machine {
    /// The entries that `command` adds to the log. Only a command from outside can be refused.
    pub fn decide(&self, command: Command, now: Timestamp) -> Result<Vec<Entry>, Error> {
        if self.view.state().is_terminal() {
            return self.decide_finished(&command);
        }
        Ok(match command {
            Command::Answer { answer, seen } => self.answer(answer, seen, now)?,
            Command::Cancel => vec![self.moved(TaskState::Canceled, None, now)],
            Command::Signal { name, payload } => self.signal(name, payload, now),
            Command::Start => self.start(now),
            Command::Tick => self.tick(now),
            Command::Write { chunk, step } => vec![self.write(chunk, step, now)],
            Command::Report { message, metadata, step } => {
                let status = self.status(TaskState::Working, message, now);
                vec![Entry::Reported { status, metadata, step }]
            }
            Command::Remark(message) => self.remark(message, now).into_iter().collect(),
            Command::Retract => self.retract(now).into_iter().collect(),
            Command::Announce { key, attempt, at } => vec![Entry::Started { key, attempt, at }],
            Command::Begin(key) => vec![Entry::Began(key)],
            Command::Retry { key, error } => {
                let mut entries = self.withdraw(Some(&key));
                entries.push(Entry::Retried { key, error, at: now });
                entries
            }
            Command::Finish { key, outcome } => self.resolve([(key, outcome)], now),
            Command::Wait { key, wait } => self.wait(key, wait, now),
            Command::Abandon(key) => self.abandon(key, now),
            Command::End(ending) => self.end(ending, now),
        })
    }

    /// A finished task never changes. What its last run still had to say is dropped.
    fn decide_finished(&self, command: &Command) -> Result<Vec<Entry>, Error> {
        let state = self.view.state();
        match command {
            Command::Answer { .. } => Err(self.refuse("messages")),
            Command::Signal { .. } => Err(self.refuse("signals")),
            Command::Cancel if state != TaskState::Canceled => Err(Error::TaskNotCancelable(state)),
            Command::End(Ending::CleanedUp) if self.need() == Need::Run => {
                Ok(vec![Entry::CleanedUp])
            }
            _ => Ok(Vec::new()),
        }
    }

    fn refuse(&self, what: &str) -> Error {
        Error::Unsupported(format!("The task is {} and takes no {what}", self.view.state()))
    }

    fn answer(&self, answer: Arc<Answer>, seen: u64, now: Timestamp) -> Result<Vec<Entry>, Error> {
        match self.question() {
            Some((key, ..)) if self.view.state().is_interrupted() && self.moved_at <= seen => {
                Ok(self.resolve([(key.clone(), Outcome::Answer(answer))], now))
            }
            _ if self.view.state().is_interrupted() => Err(Error::Unsupported(format!(
                "The task is {}, but asked its question after this message arrived",
                self.view.state()
            ))),
            _ => Err(self.refuse("messages until it asks a question")),
        }
    }

    fn signal(&self, name: String, payload: Json, now: Timestamp) -> Vec<Entry> {
        let delivery = self.deliver(&name, &payload, now);
        [Entry::Signaled { name, payload, at: now }].into_iter().chain(delivery).collect()
    }

    /// Ends the first open wait for a signal of this name, if there is one.
    fn deliver(&self, name: &str, payload: &Json, now: Timestamp) -> Vec<Entry> {
        let waiter = self
            .waits
            .iter()
            .find(|(key, wait)| wait.kind == WaitKind::Signal && key.name() == name)
            .map(|(key, _)| (key.clone(), Outcome::Signal(payload.clone())));
        self.resolve(waiter, now)
    }

    fn abandon(&self, key: Key, now: Timestamp) -> Vec<Entry> {
        match self.journal.outcomes.get(&key) {
            // The wait lost a race after its signal came, so the signal is the next wait's.
            Some((_, Outcome::Signal(payload))) => {
                let delivery = self.deliver(key.name(), payload, now);
                [Entry::Abandoned { key, at: now }].into_iter().chain(delivery).collect()
            }
            _ if self.waits.contains_key(&key) => vec![Entry::Abandoned { key, at: now }],
            _ => self.interrupt(Some(&key), now),
        }
    }

    /// Whatever the steps of an earlier run left half written is put back first.
    fn start(&self, now: Timestamp) -> Vec<Entry> {
        let mut entries = self.interrupt(None, now);
        if self.view.state() == TaskState::Submitted {
            entries.push(self.moved(TaskState::Working, None, now));
        }
        entries
    }

    fn write(&self, mut chunk: Chunk, step: Option<Key>, now: Timestamp) -> Entry {
        let id = &chunk.artifact.artifact_id;
        if let Err(misuse) = self.journal.outputs.check(id, step.as_ref()) {
            return self.failed(&misuse, now);
        }
        // Some clients drop an append to an artifact that they have not seen.
        chunk.append &= self.view.artifacts.contains_key(id);
        Entry::Wrote { chunk, step }
    }

    fn remark(&self, message: Message, now: Timestamp) -> Option<Entry> {
        // Each run that meets the same trouble says the same.
        let is_said = self.view.status.message.as_ref().is_some_and(|it| it.parts == message.parts);
        (!is_said).then(|| Entry::Remarked(self.status(TaskState::Working, Some(message), now)))
    }

    fn retract(&self, now: Timestamp) -> Option<Entry> {
        Some(self.moved(TaskState::Working, self.hidden_status.clone()?.message, now))
    }

    fn wait(&self, key: Key, wait: Wait, now: Timestamp) -> Vec<Entry> {
        // A replay asks again for a wait that is open already, which keeps its first deadline.
        if self.waits.contains_key(&key) || self.journal.outcomes.contains_key(&key) {
            return Vec::new();
        }
        let early_signal = self.inbox.get(key.name()).and_then(|queue| queue.front());
        match early_signal.filter(|_| wait.kind == WaitKind::Signal) {
            Some(payload) => self.resolve([(key, Outcome::Signal(payload.clone()))], now),
            None => vec![Entry::Waiting { key, wait, at: now }],
        }
    }

    fn end(&self, ending: Ending, now: Timestamp) -> Vec<Entry> {
        match ending {
            Ending::Completed(message) => vec![self.moved(TaskState::Completed, message, now)],
            Ending::Failed(failure) => {
                let failed = self.failed(&failure, now);
                vec![Entry::GaveUp(failure), failed]
            }
            Ending::Parked(keys) => self.park(keys, now),
            Ending::Yielded | Ending::CleanedUp => Vec::new(),
        }
    }

    fn park(&self, mut keys: Vec<Key>, now: Timestamp) -> Vec<Entry> {
        // A wait may have ended after the run last looked. Then the task runs again instead.
        if keys.is_empty() || !keys.iter().all(|key| self.waits.contains_key(key)) {
            return Vec::new();
        }
        keys.sort_unstable();
        let wanted = |key: &Key| keys.binary_search(key).is_ok();
        let stale = self.waits.keys().filter(|key| !wanted(key));
        let mut entries: Vec<_> =
            stale.cloned().map(|key| Entry::Abandoned { key, at: now }).collect();
        if let Some((_, state, message)) = self.questions().find(|(key, ..)| wanted(key)) {
            entries.push(self.moved(state, Some(message.clone()), now));
        }
        entries.push(Entry::Parked);
        entries
    }

    /// Records outcomes. A task that waited for its client is working again in the same breath.
    fn resolve(
        &self,
        outcomes: impl IntoIterator<Item = (Key, Outcome)>,
        now: Timestamp,
    ) -> Vec<Entry> {
        let mut entries: Vec<_> = outcomes
            .into_iter()
            .filter(|(key, _)| !self.journal.outcomes.contains_key(key))
            .map(|(key, outcome)| Entry::Resolved { key, outcome, at: now })
            .collect();
        if !entries.is_empty() && self.view.state().is_interrupted() {
            entries.push(self.moved(TaskState::Working, None, now));
        }
        entries
    }

    fn tick(&self, now: Timestamp) -> Vec<Entry> {
        if self.origin.is_overdue(now) {
            return vec![
                self.failed(&Failure::fail("The task did not finish by its deadline."), now),
            ];
        }
        self.resolve(self.elapsed(now), now)
    }

    /// The waits whose deadline has come, earliest first.
    fn elapsed(&self, now: Timestamp) -> impl Iterator<Item = (Key, Outcome)> {
        let mut due: Vec<_> =
            self.waits.iter().filter(|(_, wait)| wait.until.is_some_and(|at| at <= now)).collect();
        due.sort_by_key(|(_, wait)| wait.until);
        due.into_iter().map(|(key, _)| (key.clone(), Outcome::Elapsed))
    }

    /// Gives up on the running attempt at one step, or on those at them all.
    fn interrupt(&self, step: Option<&Key>, now: Timestamp) -> Vec<Entry> {
        let running = self.steps.keys().filter(|key| step.is_none_or(|step| step == *key));
        let mut entries = self.withdraw(step);
        entries.extend(running.cloned().map(|key| Entry::Abandoned { key, at: now }));
        entries
    }

    /// Puts back the artifacts of one unfinished step, or of them all.
    fn withdraw(&self, step: Option<&Key>) -> Vec<Entry> {
        self.undo
            .iter()
            .filter(|(id, _)| step.is_none() || self.journal.outputs.writer(id) == step)
            .map(|(id, undo)| Entry::Restored(undo.restored(&self.view.artifacts[id])))
            .collect()
    }

    fn question(&self) -> Option<(&Key, TaskState, &Message)> {
        self.questions().next()
    }

    fn questions(&self) -> impl Iterator<Item = (&Key, TaskState, &Message)> {
        self.waits.iter().filter_map(|(key, wait)| match &wait.kind {
            WaitKind::Question { state, message } => Some((key, *state, &**message)),
            _ => None,
        })
    }

    fn failed(&self, failure: &Failure, now: Timestamp) -> Entry {
        let rejected = failure.kind() == FailureKind::Rejected;
        let state = if rejected { TaskState::Rejected } else { TaskState::Failed };
        self.moved(state, Some(failure.public_text().into()), now)
    }

    fn moved(&self, state: TaskState, message: Option<Message>, now: Timestamp) -> Entry {
        Entry::Moved(self.status(state, message, now))
    }

    fn status(&self, state: TaskState, message: Option<Message>, now: Timestamp) -> TaskStatus {
        let message = message.map(|message| Message {
            task_id: Some(self.view.id.clone()),
            context_id: Some(self.view.context_id.clone()),
            role: Role::Agent,
            ..message
        });
        // Lists page by status time, so it must not go back when a clock does.
        TaskStatus { state, message, timestamp: now.max(self.view.status.timestamp) }
    }
}
