//! Questions, timers and signals: how each begins and ends, and when a task parks on them.

use std::sync::Arc;

use taskhold_protocol::model::{Error, Message, Timestamp};

use crate::task::{
    Answer, Call, CallKey, Entry, Json, Machine, Outcome, Requirement, Wait, WaitKind,
};

impl Machine {
    /// Accepts an answer for as long as the question is open, whatever else the task is doing.
    pub(super) fn answer(
        &self,
        answer: Arc<Answer>,
        seen: u64,
        may_steer: bool,
        now: Timestamp,
    ) -> Result<Vec<Entry>, Error> {
        match &self.asked {
            Some((key, shown)) if *shown <= seen => Ok(match self.asking_child() {
                Some(child) => self.forward(child, answer, now),
                None => self.resolve([(key.clone(), Outcome::Answer(answer))], now),
            }),
            _ if may_steer && self.origin.steering => self.steer(answer, now),
            Some(_) => Err(Error::Unsupported(format!(
                "The task is {}, but asked its question after this message arrived",
                self.view.state()
            ))),
            None => Err(self.refuse("messages until it asks a question")),
        }
    }

    /// The question that a message would answer now.
    pub fn open_question(&self) -> Option<&Message> {
        Some(self.question_of(&self.asked.as_ref()?.0)?.1)
    }

    pub(super) fn signal(
        &self,
        id: Option<String>,
        name: String,
        payload: Json,
        now: Timestamp,
    ) -> Vec<Entry> {
        let mut delivery = self.deliver(&name, &payload, now);
        if delivery.is_empty() && self.waits.values().any(|wait| wait.kind == WaitKind::Signal) {
            delivery = self.wake([Entry::SignalUnmatched].into_iter(), now);
        }
        [Entry::Signaled { name, payload, at: now, id }].into_iter().chain(delivery).collect()
    }

    pub(super) fn signal_wait(
        &self,
        id: String,
        key: CallKey,
        payload: Json,
        now: Timestamp,
    ) -> Result<Vec<Entry>, Error> {
        if self.waits.get(&key).is_none_or(|wait| wait.kind != WaitKind::Signal) {
            let why = format!("Nothing waits for this signal: that wait for {key} is not open");
            return Err(Error::Unsupported(why));
        }
        let (name, outcome) = (key.name().into(), Outcome::Signal(payload.clone()));
        let signaled = Entry::Signaled { name, payload, at: now, id: Some(id) };
        Ok([signaled].into_iter().chain(self.resolve([(key, outcome)], now)).collect())
    }

    /// Ends the first open wait for a signal of this name, if there is one.
    fn deliver(&self, name: &str, payload: &Json, now: Timestamp) -> Vec<Entry> {
        let waiter = self
            .waits
            .iter()
            .find(|(key, wait)| wait.signals(key).any(|it| it == name))
            .map(|(key, _)| (key.clone(), Outcome::Signal(payload.clone())));
        self.resolve(waiter, now)
    }

    pub(super) fn wait(&self, key: CallKey, call: Call, wait: Wait, now: Timestamp) -> Vec<Entry> {
        // A replay repeats a wait that is already open. The wait keeps its original timeout.
        let open = self.waits.get(&key);
        if self.journal.outcomes.contains_key(&key) || open.is_some_and(|it| it.alias == wait.alias)
        {
            return Vec::new();
        }
        let wait = Wait { until: open.map_or(wait.until, |open| open.until), ..wait };
        let early = match &wait.kind {
            WaitKind::Child(id) => self.child_outcome(id),
            _ => (wait.signals(&key).find_map(|name| self.unread.get(name)?.front()))
                .map(|payload| Outcome::Signal(payload.clone())),
        };
        let taken = self.resolve(early.map(|outcome| (key.clone(), outcome)), now);
        let called = self.called(&key, call);
        called.into_iter().chain([Entry::Waiting { key, wait, at: now }]).chain(taken).collect()
    }

    pub(super) fn abandon(&self, key: CallKey, now: Timestamp) -> Vec<Entry> {
        let abandoned = Entry::Abandoned { key: key.clone(), at: now };
        match self.journal.outcomes.get(&key) {
            // The wait was dropped after its signal arrived, so the next wait gets the signal.
            Some((_, Outcome::Signal(payload))) => {
                [abandoned].into_iter().chain(self.deliver(key.name(), payload, now)).collect()
            }
            Some(_) => Vec::new(),
            None => {
                let is_begun = self
                    .journal
                    .calls
                    .get(&key)
                    .is_some_and(|it| it.requirement != Requirement::Optional);
                let is_under_way =
                    self.is_waiting(&key) || self.journal.attempts.contains_key(&key);
                let mut entries = self.withdraw(Some(&key));
                entries.extend((is_begun || is_under_way).then_some(abandoned));
                entries
            }
        }
    }

    pub(super) fn park(
        &self,
        mut awaited: Vec<CallKey>,
        is_behind: bool,
        now: Timestamp,
    ) -> Vec<Entry> {
        // An awaited call may have moved on without the run knowing. Then the task must run again,
        // and not park.
        if awaited.is_empty() || !awaited.iter().all(|key| self.is_waiting(key)) {
            return Vec::new();
        }
        awaited.sort_unstable();
        let is_awaited = |key: &CallKey| awaited.binary_search(key).is_ok();
        let open = self.waits.keys().chain(self.journal.backoffs.keys());
        let stale = open.filter(|key| !is_behind && !is_awaited(key));

        let mut entries = self.release(now);
        entries.extend(stale.cloned().map(|key| Entry::Abandoned { key, at: now }));
        entries.extend(self.revoke_all_orders());
        // A question that the client has already seen stays the open one.
        let asked = self.asked.iter().map(|(key, _)| key).filter(|key| is_awaited(key));
        entries.extend(self.show_first_question(asked.chain(&awaited), now));
        entries.push(Entry::Parked);
        entries
    }

    /// The waits whose time has run out, earliest first.
    pub(super) fn elapsed(&self, now: Timestamp) -> impl Iterator<Item = CallKey> {
        self.timers.iter().take_while(move |(until, _)| *until <= now).map(|(_, key)| key.clone())
    }

    /// Whether this call is an open wait, or a step that is in a backoff.
    fn is_waiting(&self, key: &CallKey) -> bool {
        self.waits.contains_key(key) || self.journal.backoffs.contains_key(key)
    }
}
