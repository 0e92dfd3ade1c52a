//! Steps: when an attempt is ordered, and what follows its end.

use std::{cmp::Reverse, ops::Bound};

use taskhold_protocol::model::Timestamp;

use crate::task::{Call, CallKey, Entry, Failure, FailureKind, Json, Machine, Outcome, Policy};

impl Machine {
    /// Orders the step's next attempt, with `at` as its start time. The order is the `Started`
    /// entry.
    pub(super) fn begin(
        &self,
        key: CallKey,
        call: Call,
        policy: Policy,
        at: Timestamp,
        now: Timestamp,
    ) -> Vec<Entry> {
        let journal = &self.journal;
        if journal.outcomes.contains_key(&key)
            || journal.attempts.contains_key(&key)
            || journal.backoffs.contains_key(&key)
        {
            return Vec::new();
        }
        let saved = journal.calls.get(&key);
        if saved.is_some_and(|saved| saved.must_not_rerun) {
            let text = format!("The step {key} was interrupted, and its outcome is unknown.");
            let error = Failure::new(FailureKind::OutcomeUnknown, text);
            return self.resolve([(key, Outcome::Error(error))], now);
        }
        let attempt = saved.map_or(0, |saved| saved.failures) + 1;
        let mut entries = Vec::from_iter(self.called(&key, call));
        entries.push(Entry::Started { key: key.clone(), attempt, at, retries: policy.retries() });
        entries.extend((policy == Policy::AtMostOnce).then_some(Entry::Began(key)));
        entries
    }

    /// Ends an attempt. Either the step gets its outcome, or the attempt's output is withdrawn and
    /// a backoff begins.
    pub(super) fn finish(
        &self,
        key: CallKey,
        result: Result<Json, Failure>,
        now: Timestamp,
    ) -> Vec<Entry> {
        let Some(attempt) = self.journal.attempts.get(&key) else { return Vec::new() };
        let error = match result {
            Ok(value) => return self.resolve([(key, Outcome::Value(value))], now),
            Err(error) => error,
        };
        let identity = (&self.view.id, &key);
        match attempt.retries.and_then(|retries| retries.delay(attempt.number, &error, identity)) {
            Some(delay) => {
                let mut entries = self.withdraw(Some(&key));
                entries.push(Entry::Retried { key, error, at: now, until: Some(now + delay) });
                entries
            }
            None => self.resolve([(key, Outcome::Error(error))], now),
        }
    }

    /// Interrupts the attempt at `step`, or the attempts at all steps if it is `None`.
    pub(super) fn interrupt(&self, step: Option<&CallKey>, now: Timestamp) -> Vec<Entry> {
        let bound = step.map_or(Bound::Unbounded, Bound::Included);
        let running = self.journal.attempts.range::<CallKey, _>((bound, bound)).map(|(key, _)| key);
        let mut entries = self.withdraw(step);
        entries.extend(running.cloned().map(|key| Entry::Interrupted { key, at: now }));
        entries
    }

    /// Revokes all outstanding orders. Only call this when no body is running.
    pub(super) fn revoke_all_orders(&self) -> Vec<Entry> {
        // The newest comes first, since the journal removes a call by moving all later ones.
        let mut keys = Vec::from_iter(self.journal.attempts.keys().cloned());
        keys.sort_by_cached_key(|key| Reverse(self.journal.calls.get_index_of(key)));
        keys.into_iter().map(Entry::OrderRevoked).collect()
    }

    /// Restores the artifacts that the unfinished `step` wrote to, or those of all unfinished steps
    /// if it is `None`.
    pub(super) fn withdraw(&self, step: Option<&CallKey>) -> Vec<Entry> {
        self.undo
            .iter()
            .filter(|(id, _)| step.is_none() || self.journal.outputs.writer(id) == step)
            .map(|(id, undo)| Entry::Restored(undo.restored(&self.view.artifacts[id])))
            .collect()
    }
}
