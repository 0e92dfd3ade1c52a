//! The lines that taskhold and a worker send each other.

use std::{fmt, sync::Arc, time::Duration};

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

use crate::{
    Message, Part, TaskContext,
    agent::{CanceledTask, Error, Outcome, Request, Saved},
    model::{Chunk, Metadata, Role},
};

/// Raised by a change that a worker could not ignore.
const PROTOCOL: u32 = 1;

/// The step whose idempotency key stands for the whole task. A worker derives its own from it.
const SEED: &str = "taskhold.worker";

/// Names a step or a wait: its name, and how often that name occurred before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key(pub Arc<str>, pub u32);

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

/// Outcomes, in the order in which they came.
pub type Journal = IndexMap<Key, Outcome>;

pub fn journal(saved: Vec<Saved>) -> Journal {
    saved.into_iter().map(|it| (Key(it.name.into(), it.occurrence), it.outcome)).collect()
}

/// The first line of a request.
#[derive(Serialize)]
pub struct Attempt<'a> {
    pub protocol: u32,
    pub task: Subject<'a>,
    #[serde(serialize_with = "in_order")]
    pub journal: &'a Journal,
    /// The steps whose bodies are to run.
    pub run: Vec<News<'a>>,
    /// The seconds between heartbeats.
    pub heartbeat: f64,
    pub canceled: bool,
}

impl<'a> Attempt<'a> {
    pub fn new(task: Subject<'a>, journal: &'a Journal, heartbeat: Duration) -> Self {
        let heartbeat = heartbeat.as_secs_f64();
        Self { protocol: PROTOCOL, task, journal, run: Vec::new(), heartbeat, canceled: false }
    }
}

fn in_order<S: Serializer>(journal: &Journal, output: S) -> Result<S::Ok, S::Error> {
    output.collect_seq(journal.iter().map(|(key, outcome)| News::Ended { key, outcome }))
}

/// What never changes about a task.
#[derive(Serialize)]
pub struct Subject<'a> {
    id: &'a str,
    context_id: &'a str,
    tenant: &'a str,
    caller: &'a str,
    message: &'a Message,
    request: &'a Request,
    seed: String,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    preamble: &'a [Message],
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_version: Option<&'a str>,
}

impl<'a> Subject<'a> {
    pub fn running(task: &'a TaskContext) -> Self {
        Self {
            id: task.id(),
            context_id: task.context_id(),
            tenant: &task.owner().tenant,
            caller: &task.owner().caller,
            message: task.message(),
            request: task.request(),
            seed: task.idempotency_key(SEED, 0),
            preamble: task.preamble(),
            agent_version: Some(task.agent_version()),
        }
    }

    pub fn canceled(task: &'a CanceledTask) -> Self {
        Self {
            id: task.id(),
            context_id: task.context_id(),
            tenant: &task.owner().tenant,
            caller: &task.owner().caller,
            message: task.message(),
            request: task.request(),
            seed: task.idempotency_key(SEED, 0),
            preamble: &[],
            agent_version: None,
        }
    }
}

/// What a worker is told of a step or a wait.
#[derive(Serialize)]
#[serde(untagged)]
pub enum News<'a> {
    /// The step's body is to run, for this try of it.
    Run { key: &'a Key, attempt: u32 },
    /// This is on disk.
    Ended { key: &'a Key, outcome: &'a Outcome },
}

/// A line from a worker.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Line {
    /// The agent has come to something that is not in the journal.
    Begin {
        key: Key,
        #[serde(rename = "as")]
        kind: Kind,
    },
    /// A step's body has returned.
    Value {
        key: Key,
        value: Box<RawValue>,
    },
    /// A step's body has failed.
    Error {
        key: Key,
        error: Error,
        retry_after: Option<Seconds>,
    },
    /// The agent has lost interest, as it does in the loser of a race.
    Drop {
        key: Key,
    },
    Emit {
        step: Option<Key>,
        chunk: Chunk,
    },
    Status {
        step: Option<Key>,
        message: Words,
    },
    Metadata {
        step: Option<Key>,
        key: String,
        value: serde_json::Value,
    },

    // Each of the rest ends the attempt.
    /// The agent can do no more until it has news of one of these.
    Idle(Vec<Key>),
    Complete {
        message: Option<Words>,
    },
    Fail(Error),
}

/// The kinds of step and wait.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Kind {
    Step {
        #[serde(default)]
        retries: u32,
        backoff: Option<Seconds>,
        #[serde(default)]
        at_most_once: bool,
    },
    Ask {
        message: Words,
        timeout: Option<Seconds>,
    },
    RequireAuth {
        message: Words,
    },
    Sleep {
        seconds: Seconds,
    },
    WaitFor {
        timeout: Option<Seconds>,
    },
    EarlierTasks {
        limit: usize,
    },
}

/// A message, less what taskhold fills in.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Words {
    parts: Vec<Part>,
    #[serde(default)]
    metadata: Metadata,
}

impl From<Words> for Message {
    fn from(Words { parts, metadata }: Words) -> Self {
        Self { metadata, ..Self::new(Role::Agent, parts) }
    }
}

#[derive(Clone, Copy)]
pub struct Seconds(pub Duration);

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(input)?).map(Self).map_err(de::Error::custom)
    }
}

pub fn encode(line: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(line).expect("a line is plain data");
    // A signal's payload is kept as it was written. In JSON a line break is only ever white space.
    line.retain(|byte| *byte != b'\n');
    line.push(b'\n');
    line
}
