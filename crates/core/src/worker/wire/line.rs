//! The lines that a worker sends.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use taskhold_protocol::model::{AgentName, Chunk, Message, Metadata, Part, Role, TaskId};

use crate::task::{CallKey, Failure, Fingerprint, Json};

/// A line from a worker.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Line {
    /// The optional features of the protocol that the worker supports. If this line is sent, it
    /// must be the first.
    Abilities(Abilities),
    /// The agent has made these saved calls.
    Claim(Vec<CallKey>),
    /// The agent no longer makes the calls of this name.
    Removed(String),
    Begin(Begin),
    /// A step's body has returned.
    Value {
        key: CallKey,
        value: Json,
    },
    /// A step's body has failed.
    Error {
        key: CallKey,
        error: Failure,
        retry_after: Option<Seconds>,
        /// Whether no retry may follow, whatever the kind of error.
        #[serde(default, rename = "final")]
        is_final: bool,
    },
    /// The agent has dropped this call, for example because it lost a race.
    Drop {
        key: CallKey,
    },
    Emit {
        step: Option<CallKey>,
        chunk: Chunk,
    },
    Status {
        step: Option<CallKey>,
        message: WireMessage,
    },
    Metadata {
        step: Option<CallKey>,
        key: String,
        value: serde_json::Value,
    },
    /// Like `Idle`, but the attempt goes on. The worker has acted on `read` later lines.
    Resting {
        awaits: Vec<CallKey>,
        read: u64,
    },

    // Each of the rest ends the attempt.
    /// The agent can do no more until one of these calls has an order or an outcome.
    Idle(Vec<CallKey>),
    Complete {
        message: Option<WireMessage>,
    },
    Fail(Failure),
    /// The agent cannot use the outcomes of these calls.
    Mismatch {
        keys: Vec<CallKey>,
        message: String,
    },
    /// Every body has stopped, as it was told to.
    Stopped {},
}

impl Line {
    pub(crate) fn is_last(&self) -> bool {
        matches!(
            self,
            Self::Idle(_)
                | Self::Complete { .. }
                | Self::Fail(_)
                | Self::Mismatch { .. }
                | Self::Stopped {}
        )
    }
}

/// The optional parts of the protocol. On the wire they are a list of names.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub(crate) struct Abilities {
    pub claims: bool,
    pub stop: bool,
    pub start: bool,
    pub stay: bool,
    pub share: bool,
}

impl From<Vec<String>> for Abilities {
    fn from(names: Vec<String>) -> Self {
        let [claims, stop, start, stay, share] = ["claims", "stop", "start", "stay", "share"]
            .map(|name| names.iter().any(|it| it == name));
        Self { claims, stop, start, stay, share }
    }
}

/// The agent has reached a step or a wait that has no outcome.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Begin {
    pub key: CallKey,
    #[serde(rename = "as")]
    pub kind: Kind,
    pub input: Option<Fingerprint>,
    pub nth: Option<u32>,
    pub body: Option<Fingerprint>,
    #[serde(default)]
    pub added: bool,
    /// Whether the step's body has started under a permit.
    #[serde(default)]
    pub started: bool,
}

/// The kinds of step and wait.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Kind {
    Step {
        #[serde(default)]
        retries: u32,
        backoff: Option<Seconds>,
        #[serde(default)]
        at_most_once: bool,
    },
    Ask {
        message: WireMessage,
        timeout: Option<Seconds>,
    },
    RequireAuth {
        message: WireMessage,
    },
    Sleep {
        seconds: Seconds,
    },
    WaitFor {
        timeout: Option<Seconds>,
        alias: Option<String>,
    },
    EarlierTasks {
        limit: usize,
    },
    GetState {
        key: String,
    },
    SetState {
        key: String,
        value: Json,
    },
    Messages {},
    Start {
        agent: AgentName,
        message: WireMessage,
    },
    Result {
        id: TaskId,
    },
}

/// A message without the fields that taskhold fills in.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WireMessage {
    parts: Vec<Part>,
    #[serde(default)]
    metadata: Metadata,
}

impl From<WireMessage> for Message {
    fn from(WireMessage { parts, metadata }: WireMessage) -> Self {
        Self { metadata, ..Self::new(Role::Agent, parts) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Seconds(pub Duration);

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(input)?).map(Self).map_err(de::Error::custom)
    }
}
