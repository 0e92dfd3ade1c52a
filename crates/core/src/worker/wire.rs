//! The lines that taskhold and a worker send each other.

mod line;

use std::time::Duration;

use serde::Serialize;
use taskhold_protocol::{
    model::{Message, TaskId, Timestamp, json},
    trace::trace_headers,
};

pub(super) use self::line::{Abilities, Begin, Kind, Line, Seconds, WireMessage};
use crate::{
    run::{Outcomes, TaskInfo},
    task,
    task::{Answer, Call, CallKey, Failure, Json, Place, Replay, Request},
};

/// The version of the worker protocol. Raise it for a change that a worker could not ignore.
pub(super) const PROTOCOL: u32 = 1;

/// The name of a step that never runs, whose idempotency key is sent as the task's `seed`. A worker
/// derives the keys of its steps from that seed.
const SEED: &str = "taskhold.worker";

/// The body of a probe. In case a worker forgets to check `protocol`, it has all the usual fields,
/// and orders no step to run.
pub(super) const PROBE: &[u8] = concat!(
    r#"{"protocol":0,"task":{"id":"probe","context_id":"probe","tenant":"","caller":"","#,
    r#""message":{"messageId":"probe","role":"ROLE_USER","parts":[{"text":""}]},"request":{},"#,
    r#""seed":"00000000-0000-0000-0000-000000000000","agent_version":""},"#,
    r#""journal":[],"calls":[],"run":[],"heartbeat":5.0,"canceled":false}"#,
    "\n"
)
.as_bytes();

/// The first line of a request.
#[derive(Serialize)]
pub(super) struct Attempt<'a> {
    pub protocol: u32,
    pub task: WireTask<'a>,
    /// The outcomes, in the order in which they came.
    pub journal: Vec<Update<'a>>,
    pub calls: Vec<SavedCall<'a>>,
    /// The steps whose bodies are to run.
    pub run: Vec<Update<'a>>,
    /// The seconds between heartbeats.
    pub heartbeat: f64,
    pub canceled: bool,
    /// The server's time, in Unix milliseconds.
    pub now: i64,
    /// A permit to start new steps without their orders.
    #[serde(skip_serializing_if = "json::is_false")]
    pub start: bool,
    /// Whether the worker is to rest, and not to end the attempt, when its agent can only wait.
    #[serde(skip_serializing_if = "json::is_false")]
    pub stay: bool,
    /// The trace context, since an attempt on a shared connection has no headers of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tracestate: Option<String>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(
        info: &'a TaskInfo,
        replay: &'a Replay,
        outcomes: &'a Outcomes,
        heartbeat: Duration,
    ) -> Self {
        let mut outcomes = Vec::from_iter(outcomes);
        outcomes.sort_unstable_by_key(|(_, (place, _))| place);
        let journal = outcomes
            .into_iter()
            .map(|(key, (place, outcome))| Update::ended(key, *place, outcome, false));
        let calls = replay.saved().iter();
        let calls =
            calls.map(|(key, it)| SavedCall { key, call: &it.call, loose: it.ignores_input });
        let trace = trace_headers();
        let header = |name| Some(trace.get(name)?.to_str().ok()?.to_owned());
        Self {
            protocol: PROTOCOL,
            task: WireTask::of(info),
            journal: journal.collect(),
            calls: calls.collect(),
            run: Vec::new(),
            heartbeat: heartbeat.as_secs_f64(),
            canceled: false,
            now: Timestamp::now().millis(),
            start: false,
            stay: false,
            traceparent: header("traceparent"),
            tracestate: header("tracestate"),
        }
    }
}

/// What never changes about a task.
#[derive(Serialize)]
pub(super) struct WireTask<'a> {
    id: &'a str,
    /// What the fingerprints are derived from. It equals `id` unless the task is a retry or a child.
    first_id: &'a str,
    context_id: &'a str,
    tenant: &'a str,
    caller: &'a str,
    message: &'a Message,
    request: &'a Request,
    seed: String,
    key_format: u8,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    preamble: &'a [Message],
    agent_version: &'a str,
    /// In Unix milliseconds.
    created_at: i64,
    #[serde(skip_serializing_if = "json::is_false")]
    steering: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_id: Option<&'a TaskId>,
}

impl<'a> WireTask<'a> {
    fn of(info @ TaskInfo { id, context_id, owner, origin }: &'a TaskInfo) -> Self {
        Self {
            id,
            first_id: origin.first(id),
            context_id,
            tenant: &owner.tenant,
            caller: &owner.caller,
            message: &origin.message,
            request: &origin.request,
            seed: info.idempotency_key(&CallKey(SEED.into(), 0), &Call::default()),
            key_format: origin.key_format,
            preamble: &origin.preamble,
            agent_version: &origin.version,
            created_at: origin.at.millis(),
            steering: origin.steering,
            parent_id: origin.parent.as_ref().map(|parent| &parent.id),
        }
    }
}

#[derive(Serialize)]
pub(super) struct SavedCall<'a> {
    key: &'a CallKey,
    #[serde(flatten)]
    call: &'a Call,
    #[serde(skip_serializing_if = "json::is_false")]
    loose: bool,
}

/// What a worker is told while it runs.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Update<'a> {
    /// An order to run this attempt at the step.
    Run { key: &'a CallKey, attempt: u32 },
    /// The call's outcome, which was committed at this time, in Unix milliseconds.
    Ended {
        key: &'a CallKey,
        outcome: Outcome<'a>,
        at: i64,
        /// A permit, as in the first line.
        #[serde(skip_serializing_if = "json::is_false")]
        start: bool,
    },
    /// The worker is to say when its agent is at rest, whatever that awaits.
    Rest { rest: bool },
    /// The task has ended. The worker is to stop, and to report the bodies that ran to their end.
    Stop { stop: bool },
}

impl<'a> Update<'a> {
    pub(super) fn ended(
        key: &'a CallKey,
        place: Place,
        outcome: &'a task::Outcome,
        start: bool,
    ) -> Self {
        let outcome = match outcome {
            task::Outcome::Value(value) => Outcome::Value(value),
            task::Outcome::Error(error) => Outcome::Error(error),
            task::Outcome::Answer(answer) => Outcome::Answer(answer),
            task::Outcome::Signal(payload) => Outcome::Signal(payload),
            task::Outcome::Elapsed => Outcome::Elapsed,
        };
        Self::Ended { key, outcome, at: place.at.millis(), start }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome<'a> {
    Value(&'a Json),
    Error(&'a Failure),
    Answer(&'a Answer),
    Signal(&'a Json),
    Elapsed,
}

pub(super) fn encode(line: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(line).expect("a line is plain data");
    // A signal's payload is kept as it was written, so it may contain line breaks. They are safe to
    // remove, because in JSON a raw line break can only be white space.
    line.retain(|byte| *byte != b'\n');
    line.push(b'\n');
    line
}
