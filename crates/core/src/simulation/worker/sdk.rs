//! The simulated worker's SDK. It matches the agent's calls to the saved ones, tells the node which
//! saved calls were made, and hands out outcomes in their original order.

use std::{collections::BTreeMap, future::poll_fn, mem, task::Poll, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use taskhold_protocol::model::{Chunk, Message, TaskId};

use super::RequestLine;
use crate::{
    agent::Result,
    simulation::{
        interpreter::{Call, Given, Sdk},
        ledger::{Order, Sender},
        program::{Body, Kind},
    },
    task,
    task::{CallKey, CallKind, Fingerprint, MadeCall, Replay, SavedCall},
};

pub(super) struct WorkerSdk {
    seed: TaskId,
    state: Mutex<State>,
    lines: Mutex<Vec<u8>>,
}

#[derive(Default)]
struct State {
    replay: Replay,
    /// The outcomes that the agent has not been given yet, in the order in which they arrived.
    outcomes: Vec<(CallKey, Given)>,
    orders: BTreeMap<CallKey, (u32, Sender)>,
    /// The calls that the agent awaits, in the order in which it made them.
    open: IndexMap<CallKey, Open>,
    /// The node whose permit holds until the agent is next at rest.
    permit: Option<Sender>,
}

struct Open {
    call: Call,
    saved: task::Call,
    has_begun: bool,
    given: Option<Given>,
}

pub(super) fn read<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).expect("the node keeps to the protocol")
}

impl WorkerSdk {
    pub(super) fn new(RequestLine { line, sender }: &RequestLine) -> Self {
        let list = |name| line[name].as_array().into_iter().flatten();
        let calls = list("calls").map(|call| {
            let mut saved = SavedCall::default();
            (saved.call, saved.ignores_input) = (read(call), call["loose"] == true);
            (read(&call["key"]), saved)
        });
        let permit = (line["start"] == true).then(|| sender.clone());
        let state =
            State { replay: Replay::new(calls.collect(), None), permit, ..State::default() };
        let sdk = Self {
            seed: read(&line["task"]["seed"]),
            state: state.into(),
            lines: Mutex::default(),
        };
        list("journal").chain(list("run")).for_each(|item| sdk.receive(item, sender));
        sdk
    }

    pub(super) fn ignore_permit(&self) {
        self.state.lock().permit = None;
    }

    pub(super) fn send_line(&self, line: Value) {
        self.lines.lock().extend(format!("{line}\n").bytes());
    }

    pub(super) fn has_lines(&self) -> bool {
        !self.lines.lock().is_empty()
    }

    /// Takes the lines that are waiting to be sent. If there are none, it returns an empty line,
    /// which is a heartbeat.
    pub(super) fn take_lines(&self) -> Vec<u8> {
        if self.has_lines() { mem::take(&mut self.lines.lock()) } else { b"\n".into() }
    }

    pub(super) fn receive(&self, item: &Value, sender: &Sender) {
        let (state, key) = (&mut *self.state.lock(), read(&item["key"]));
        if item["start"] == true {
            state.permit = Some(sender.clone());
        }
        match item.get("outcome") {
            Some(outcome) => state.outcomes.push((key, given(outcome))),
            None => _ = state.orders.insert(key, (read(&item["attempt"]), sender.clone())),
        }
    }

    /// Hands out the earliest outcome that the agent awaits, and says whether there was one.
    pub(super) fn give_next_outcome(&self) -> bool {
        let State { outcomes, open, .. } = &mut *self.state.lock();
        let next = outcomes.extract_if(.., |(key, _)| open.contains_key(key)).next();
        next.map(|(key, given)| open[&key].given = Some(given)).is_some()
    }

    /// Announces the calls that have no outcome, and returns the steps that have an order.
    pub(super) fn begin_calls(&self) -> Vec<(CallKey, Call, Body, Order)> {
        let State { open, orders, replay, permit, .. } = &mut *self.state.lock();
        let (permit, mut due) = (permit.take(), Vec::new());
        for (key, Open { call, saved, has_begun, .. }) in open {
            let task::Call { input, nth, .. } = saved;
            if !mem::replace(has_begun, true) {
                let (kind, added) = (wire_kind(call), call.is_added);
                let mut begin =
                    json!({"key": key, "as": kind, "input": input, "nth": nth, "added": added});
                if let (Some(sender), Kind::Step(body)) = (&permit, call.kind)
                    && !body.at_most_once
                    && !replay.saved().contains_key(key)
                {
                    begin["started"] = true.into();
                    orders.insert(key.clone(), (1, sender.clone()));
                }
                self.send_line(json!({"begin": begin}));
            }
            if let (Kind::Step(body), Some((attempt, sender))) = (call.kind, orders.remove(key)) {
                let number = nth.unwrap_or(key.1);
                let idempotency_key = format!("{}/{number}/{}/{input:?}", self.seed, key.name());
                due.push((
                    key.clone(),
                    call.clone(),
                    body,
                    Order { sender, attempt, idempotency_key },
                ));
            }
        }
        due
    }

    pub(super) fn open_keys(&self) -> Vec<CallKey> {
        self.state.lock().open.keys().cloned().collect()
    }

    pub(super) fn has_only_waits(&self) -> bool {
        self.state.lock().open.values().all(|open| !matches!(open.call.kind, Kind::Step(_)))
    }

    fn enter(&self, call: Call) -> CallKey {
        let (kind, input) = match call.kind {
            Kind::Step(body) => (CallKind::Step, body.has_input.then(|| call.site.to_string())),
            Kind::Question(_) => (CallKind::Question, Some(call.question())),
            Kind::Timer(duration) => (CallKind::Timer, Some(format!("{duration:?}"))),
            Kind::Signal(_) => (CallKind::Signal, None),
        };
        let input = input.map(|input| Fingerprint::new(&self.seed, input.as_bytes()));
        let (name, was) = (call.name.as_str().into(), call.was.as_deref().map(Into::into));
        let state = &mut *self.state.lock();
        let (key, saved) = state.replay.find(&MadeCall { name, was, kind, input });
        if state.replay.saved().contains_key(&key) {
            self.send_line(json!({"claim": [key]}));
        }
        state.open.insert(key.clone(), Open { call, saved, has_begun: false, given: None });
        key
    }
}

impl Sdk for WorkerSdk {
    /// The attempt polls the whole agent after each outcome, so this needs no waker.
    fn call(&self, call: Call) -> BoxFuture<'_, Result<Given>> {
        Box::pin(async move {
            let key = scopeguard::guard(self.enter(call), |key| {
                if self.state.lock().open.shift_remove(&key).is_some_and(|it| it.given.is_none()) {
                    self.send_line(json!({"drop": {"key": key}}));
                }
            });
            let given = || self.state.lock().open[&*key].given.clone();
            Ok(poll_fn(|_| given().map_or(Poll::Pending, Poll::Ready)).await)
        })
    }

    fn write(&self, chunk: Chunk) -> BoxFuture<'_, Result<()>> {
        self.send_line(json!({"emit": {"chunk": chunk}}));
        async { Ok(()) }.boxed()
    }

    fn status(&self, text: String) -> BoxFuture<'_, Result<()>> {
        self.send_line(json!({"status": {"message": text_message(text)}}));
        async { Ok(()) }.boxed()
    }

    fn removed(&self, name: &str) {
        self.send_line(json!({"removed": name}));
    }
}

fn wire_kind(call: &Call) -> Value {
    let seconds = |span: Option<Duration>| span.map(|span| span.as_secs_f64());
    match call.kind {
        Kind::Step(Body { retries, backoff, at_most_once, .. }) => {
            let backoff = backoff.as_secs_f64();
            json!({"step": {"retries": retries, "backoff": backoff, "at_most_once": at_most_once}})
        }
        Kind::Question(timeout) => {
            json!({"ask": {"message": text_message(call.question()), "timeout": seconds(timeout)}})
        }
        Kind::Timer(duration) => json!({"sleep": {"seconds": duration.as_secs_f64()}}),
        Kind::Signal(timeout) => json!({"wait_for": {"timeout": seconds(timeout)}}),
    }
}

fn text_message(text: String) -> Value {
    json!({"parts": [{"text": text}]})
}

fn given(outcome: &Value) -> Given {
    let Some((kind, it)) = outcome.as_object().and_then(|it| it.iter().next()) else {
        return Given::Elapsed;
    };
    match kind.as_str() {
        "value" => Given::Value(read(it)),
        "error" if it["kind"] == "outcome_unknown" => Given::OutcomeUnknown,
        "error" => Given::Error(read(&it["message"])),
        "answer" => Given::Answer(read::<Message>(&it["message"]).text()),
        _ => Given::Signal(read(it)),
    }
}
