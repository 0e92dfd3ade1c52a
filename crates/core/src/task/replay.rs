//! Matches the calls of one run to the journal, so that a saved outcome goes only to the call that
//! it belongs to.
//!
//! A call is identified by its name, the fingerprint of its input, and how many equal calls came
//! before it. A call without a fingerprint is identified by its position among the calls of its
//! name. A saved call is *claimed* once the code has made it.
//!
//! While a required call is unclaimed, the run is *behind*, and nothing new may start. A call that
//! looks new could be a renamed step, which would repeat an effect such as a payment. A run that
//! can get no further while it is behind has a [`Mismatch`].
//!
//! Each SDK has a copy of [`Replay::find`], and reports what it has claimed. The scenarios in
//! `tests/scenarios/matching.json` check that all copies give the same results.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Call, CallKey, CallKind, Fingerprint, Requirement, SavedCall};

/// A call as the code makes it.
pub struct MadeCall {
    pub name: Arc<str>,
    /// Its name before a rename.
    pub was: Option<Arc<str>>,
    pub kind: CallKind,
    pub input: Option<Fingerprint>,
}

/// How the code and the journal disagree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mismatch {
    /// What the journal expected and what the code did, for operators.
    pub text: String,
    /// The saved calls that the code did not make.
    pub unclaimed: Vec<CallKey>,
    /// The calls whose outcomes the code cannot use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unusable: Vec<CallKey>,
}

#[derive(Default)]
pub struct Replay {
    saved: IndexMap<CallKey, SavedCall>,
    newest: Option<CallKey>,
    by_input: HashMap<(Arc<str>, CallKind, Fingerprint, u32), CallKey>,
    /// The saved keys that have been claimed, and the new ones that have been given out.
    taken: HashSet<CallKey>,
    /// The required calls that are still to be claimed.
    missing: HashSet<CallKey>,
    names: HashMap<Arc<str>, Counts>,
    /// The waived calls that have been claimed, and that the run has yet to report to the actor.
    pub reclaimed: Vec<CallKey>,
    is_trusted: bool,
}

/// The calls of one name so far.
#[derive(Default)]
struct Counts {
    all: u32,
    by_input: HashMap<Fingerprint, u32>,
    /// The lowest number above all that are saved or given out.
    unused: u32,
    /// Whether none of them is missing, because the name has been removed.
    is_removed: bool,
}

impl Replay {
    pub fn new(saved: IndexMap<CallKey, SavedCall>, newest: Option<CallKey>) -> Self {
        let mut replay = Self { newest, ..Self::default() };
        for (key @ CallKey(name, number), SavedCall { call, requirement, .. }) in &saved {
            let counts = replay.names.entry(name.clone()).or_default();
            counts.unused = counts.unused.max(number.saturating_add(1));
            if let (Some(kind), Some(input), Some(nth)) = (call.kind, &call.input, call.nth) {
                replay.by_input.insert((name.clone(), kind, input.clone(), nth), key.clone());
            }
            if *requirement == Requirement::Required {
                replay.missing.insert(key.clone());
            }
        }
        Self { saved, ..replay }
    }

    /// Claims the saved call that matches `made`. If there is none, gives `made` a new key.
    pub fn find(&mut self, made: &MadeCall) -> (CallKey, Call) {
        let names = || [Some(&made.name), made.was.as_ref()].into_iter().flatten();
        let is_free = |key: &CallKey| !self.taken.contains(key) && self.fits(key, made.kind);
        let found = (names().filter_map(|name| self.with_input(name, made)))
            .chain(names().filter_map(|name| self.at_position(name, made)))
            .find(is_free);

        let (position, nth) = self.count(&made.name, made);
        if let Some(key) = found {
            if key.0 != made.name {
                self.count(&key.0, made);
            }
            self.claim(key.clone());
            let call = self.saved[&key].call.clone();
            return (key, call);
        }
        let key = self.new_key(&made.name, position);
        (key, Call { kind: Some(made.kind), input: made.input.clone(), nth, body: None })
    }

    /// Notes that the code has made a saved call.
    pub fn claim(&mut self, key: CallKey) {
        self.missing.remove(&key);
        if self.saved.get(&key).is_some_and(|saved| saved.requirement == Requirement::Waived) {
            self.reclaimed.push(key.clone());
        }
        self.taken.insert(key);
    }

    /// Notes that the code no longer makes the calls of this name.
    pub fn remove(&mut self, name: &str) {
        // The code may say this in each turn of a loop.
        if let Some(counts) = self.names.get_mut(name).filter(|counts| !counts.is_removed) {
            counts.is_removed = true;
            self.missing.retain(|key| key.name() != name);
        }
        self.newest.take_if(|key| key.name() == name);
    }

    /// Assumes that the code makes every saved call. This is for a worker that reports no claims.
    pub fn trust(&mut self) {
        self.missing.clear();
        (self.newest, self.is_trusted) = (None, true);
    }

    pub fn is_trusted(&self) -> bool {
        self.is_trusted
    }

    pub fn saved(&self) -> &IndexMap<CallKey, SavedCall> {
        &self.saved
    }

    /// Whether a required call is unclaimed, so that nothing new may start.
    pub fn is_behind(&self) -> bool {
        !self.missing.is_empty()
    }

    /// Whether a call that is marked as added may start. It may not while a required call of the
    /// same name is unclaimed, since it is then taken to be that call with a changed input.
    pub fn may_add(&self, key: &CallKey) -> bool {
        self.missing.iter().all(|missing| missing.0 != key.0)
    }

    /// Makes an ordered call required, because the code has reached a new call in its place.
    pub fn require(&mut self, key: CallKey) {
        if !self.taken.contains(&key) && !self.is_trusted {
            self.names.entry(key.0.clone()).or_default().is_removed = false;
            self.missing.insert(key);
        }
    }

    /// Detects a timer whose duration differs on each replay, which would restart for ever. If the
    /// timer `new` is at least the second restart, this returns the original timer. That timer must
    /// then be matched by its position.
    pub fn restarted_timer(&self, new: &CallKey) -> Option<CallKey> {
        let is_restarted = |key: &CallKey| {
            !self.taken.contains(key)
                && self.saved.get(key).is_some_and(|it| it.call.kind == Some(CallKind::Timer))
        };
        // Each restart takes the next number.
        let earlier = (0..new.1).rev().map(|number| CallKey(new.0.clone(), number));
        earlier.take_while(is_restarted).skip(1).last().filter(|_| !self.is_trusted)
    }

    /// Notes that something new has started, so the replay is over.
    pub fn end_replay(&mut self) {
        self.newest = None;
    }

    /// Whether the code has come as far as an earlier run did. An unexpected error before that
    /// point indicates a bug in a new version, since the same calls succeeded once.
    pub fn has_reached_the_end(&self) -> bool {
        !self.is_behind() && self.newest.as_ref().is_none_or(|key| self.taken.contains(key))
    }

    /// The mismatch of a run that did something unexpected. `instead` says what it did, such as
    /// "returned".
    pub fn mismatch(&self, instead: &str) -> Mismatch {
        let unclaimed = self.unclaimed();
        let first = unclaimed.iter().find(|key| self.missing.contains(key));
        let expected = match first.or(self.newest.as_ref()) {
            Some(key) => self.describe(key, None),
            None => "nothing more".into(),
        };
        let text = format!("The journal expects {expected}, but the code {instead}.");
        Mismatch { text, unclaimed, unusable: Vec::new() }
    }

    /// The mismatch of a run that came to a new call.
    pub fn mismatch_at(&self, key: &CallKey, call: &Call) -> Mismatch {
        let has_same_name = |other: &CallKey| {
            other.0 == key.0
                && !self.taken.contains(other)
                && self.saved[other].call.kind == call.kind
        };
        let changed = if self.saved.keys().any(has_same_name) { " with another input" } else { "" };
        self.mismatch(&format!("came to {}{changed}", self.describe(key, call.kind)))
    }

    pub fn unclaimed(&self) -> Vec<CallKey> {
        self.saved.keys().filter(|key| !self.taken.contains(*key)).cloned().collect()
    }

    fn describe(&self, key: &CallKey, kind: Option<CallKind>) -> String {
        match kind.or_else(|| self.saved.get(key)?.call.kind) {
            Some(kind) => format!("the {kind} {key}"),
            None => format!("the wait {key}"),
        }
    }

    fn with_input(&self, name: &Arc<str>, made: &MadeCall) -> Option<CallKey> {
        let input = made.input.clone()?;
        let nth = self.names.get(name)?.by_input.get(&input).copied().unwrap_or(0);
        self.by_input.get(&(name.clone(), made.kind, input, nth)).cloned()
    }

    fn at_position(&self, name: &Arc<str>, made: &MadeCall) -> Option<CallKey> {
        let key = CallKey(name.clone(), self.names.get(name)?.all);
        let saved = self.saved.get(&key)?;
        (made.input.is_none() || saved.call.input.is_none() || saved.ignores_input).then_some(key)
    }

    fn fits(&self, key: &CallKey, kind: CallKind) -> bool {
        self.saved[key].call.kind.map_or(kind != CallKind::Step, |saved| saved == kind)
    }

    /// Counts a call under `name`. Returns how many calls of that name came before it, and how many
    /// of those had the same input.
    fn count(&mut self, name: &Arc<str>, made: &MadeCall) -> (u32, Option<u32>) {
        let counts = self.names.entry(name.clone()).or_default();
        let next = |count: &mut u32| std::mem::replace(count, *count + 1);
        let nth = made.input.clone().map(|input| next(counts.by_input.entry(input).or_default()));
        (next(&mut counts.all), nth)
    }

    fn new_key(&mut self, name: &Arc<str>, position: u32) -> CallKey {
        let counts = self.names.entry(name.clone()).or_default();
        let mut key = CallKey(name.clone(), position);
        if self.saved.contains_key(&key) || self.taken.contains(&key) {
            key.1 = counts.unused;
        }
        counts.unused = counts.unused.max(key.1.saturating_add(1));
        self.taken.insert(key.clone());
        key
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Deserialize)]
    struct Scenario {
        name: String,
        saved: Vec<Saved>,
        code: Vec<Made>,
    }

    #[derive(Deserialize)]
    struct Saved {
        key: CallKey,
        #[serde(flatten)]
        call: Call,
        #[serde(default)]
        loose: bool,
    }

    #[derive(Deserialize)]
    struct Made {
        name: Arc<str>,
        was: Option<Arc<str>>,
        kind: CallKind,
        input: Option<Fingerprint>,
        key: CallKey,
        claims: bool,
    }

    #[test]
    fn calls_are_matched_as_in_every_sdk() {
        let scenarios = include_str!("../../../../tests/scenarios/matching.json");
        let scenarios: Vec<Scenario> = serde_json::from_str(scenarios).unwrap();
        assert!(!scenarios.is_empty());
        for Scenario { name: scenario, saved, code } in scenarios {
            let saved = saved.into_iter().map(|Saved { key, call, loose }| {
                let mut saved = SavedCall::default();
                (saved.call, saved.ignores_input) = (call, loose);
                (key, saved)
            });
            let mut replay = Replay::new(saved.collect(), None);
            for Made { name, was, kind, input, key, claims } in code {
                let (found, _) = replay.find(&MadeCall { name, was, kind, input });
                let is_saved = replay.saved().contains_key(&found);
                assert_eq!((found, is_saved), (key, claims), "{scenario}");
            }
        }
    }
}
