//! The entries of a task's log. Their JSON is the stored format: change it only with a migration.

use std::{collections::BTreeMap, fmt, net::SocketAddr, ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use taskhold_protocol::{
    model::{
        AgentVersion, Artifact, Chunk, Message, Metadata, TaskId, TaskState, TaskStatus, Timestamp,
        json,
    },
    trace::TraceContext,
};

use super::{Call, ChildStatus, Failure, Mismatch, Parent, Retries, TrialEnd, stored};

/// One fact about a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    // Events: each takes the next sequence number, and is streamed.
    /// The first entry of every log.
    Created(Arc<Origin>),
    /// The runtime moved the task to another state.
    Moved(#[serde(with = "stored")] TaskStatus),
    /// The agent reported progress.
    Reported {
        #[serde(with = "stored")]
        status: TaskStatus,
        #[serde(default, skip_serializing_if = "Metadata::is_empty")]
        metadata: Metadata,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        step: Option<CallKey>,
    },
    /// The task cannot go on for the moment. This status says why, and is shown until it can.
    #[serde(rename = "remarked")]
    NoticeShown(#[serde(with = "stored")] TaskStatus),
    /// The agent wrote to an artifact.
    Wrote {
        #[serde(with = "stored")]
        chunk: Chunk,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        step: Option<CallKey>,
    },
    /// An artifact was put back to what it held before a step that did not finish.
    Restored(#[serde(with = "stored")] Artifact),

    // The journal: private to the agent's run.
    /// The details of a new call. A call that has only a name and a kind needs no such entry.
    Called {
        key: CallKey,
        call: Call,
    },
    /// An attempt at a step started, or was ordered to.
    Started {
        key: CallKey,
        attempt: u32,
        at: Timestamp,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        retries: Option<Retries>,
    },
    /// An at-most-once step is about to run its body.
    Began(CallKey),
    /// An attempt that had been ordered never started.
    OrderRevoked(CallKey),
    /// An attempt was cut short by a crash or a stop. Its step is still to be done.
    Interrupted {
        key: CallKey,
        at: Timestamp,
    },
    /// An attempt at a step failed. Another follows once the time is `until`.
    Retried {
        key: CallKey,
        error: Failure,
        at: Timestamp,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        until: Option<Timestamp>,
    },
    /// A step's backoff is over.
    RetryDue(CallKey),
    /// The agent began to wait.
    Waiting {
        key: CallKey,
        wait: Wait,
        at: Timestamp,
    },
    /// The agent dropped a step or a wait. If the wait had a signal that the agent had not read,
    /// the signal is kept for the next wait of that name.
    Abandoned {
        key: CallKey,
        at: Timestamp,
    },
    /// A step or a wait has its outcome.
    Resolved {
        key: CallKey,
        outcome: Outcome,
        at: Timestamp,
    },
    /// A signal arrived. It is kept until a wait of its name takes it.
    Signaled {
        name: String,
        payload: Json,
        at: Timestamp,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<String>,
    },
    /// A signal arrived that matches none of the open waits for a signal. The task runs again, in
    /// case the code has renamed one of those waits to the signal's name.
    SignalUnmatched,
    /// The agent returned this error. The status that clients see may leave out its text.
    GaveUp(Failure),
    /// The run ended with nothing to do but wait.
    Parked,
    /// The task's deadline came, so its cancel hook is to run.
    Expired,
    /// The cancel hook has run.
    CleanedUp,
    /// The cancel hook returned this error. It is not run again.
    HookFailed {
        error: Failure,
        at: Timestamp,
    },
    /// An operator started a new task from this failed one.
    RetriedAs(Retry),

    // Conversations.
    /// The call `key` read or wrote the key `name` of the conversation's state.
    StateUsed {
        key: CallKey,
        name: String,
        wrote: bool,
    },
    /// A message arrived while the task was working. It is unread until `MessagesRead`.
    Steered {
        #[serde(with = "stored")]
        answer: Arc<Answer>,
        at: Timestamp,
    },
    MessagesRead,

    // Children.
    ChildStarted {
        key: CallKey,
        id: TaskId,
    },
    ChildReported {
        id: TaskId,
        status: ChildStatus,
    },
    /// The caller answered a child's question.
    Forwarded {
        child: TaskId,
        #[serde(with = "stored")]
        answer: Arc<Answer>,
        at: Timestamp,
    },

    // Changed code.
    /// An operator moved the task to this version of its agent.
    Upgraded {
        version: AgentVersion,
        at: Timestamp,
    },
    /// The code and the journal disagree, so nothing runs.
    Held {
        mismatch: Mismatch,
        at: Timestamp,
    },
    /// The task is no longer held.
    Released,
    /// The code need not make these calls.
    Waived(Vec<CallKey>),
    /// The code has made these waived calls anyway, so they are required again.
    Reclaimed(Vec<CallKey>),
    /// These calls match by their position, whatever their input.
    InputIgnored(Vec<CallKey>),
    /// These steps lose their outcomes, and run again.
    Forgot(Vec<CallKey>),

    // Outages and crashes.
    /// A request to the worker failed. If the worker `broke`, the task may be the cause.
    WorkerFailed {
        broke: bool,
        at: Timestamp,
    },
    /// A run started on trial, after this many crashes.
    TrialBegan {
        crashes: u32,
    },
    TrialEnded(TrialEnd),
}

impl Entry {
    /// Whether this entry is streamed, and so takes a sequence number.
    pub fn is_event(&self) -> bool {
        matches!(
            self,
            Self::Created(_) | Self::Moved(_) | Self::Reported { .. } | Self::NoticeShown(_)
        ) || self.is_artifact()
    }

    pub fn is_artifact(&self) -> bool {
        matches!(self, Self::Wrote { .. } | Self::Restored(_))
    }

    /// Whether this entry changes what a client sees of the task, apart from its artifacts.
    pub fn is_outline(&self) -> bool {
        self.client_message().is_some() || (self.is_event() && !self.is_artifact())
    }

    /// The client's message that this entry adds to the history.
    pub fn client_message(&self) -> Option<&Message> {
        match self {
            Self::Resolved { outcome: Outcome::Answer(answer), .. }
            | Self::Steered { answer, .. }
            | Self::Forwarded { answer, .. } => Some(&answer.message),
            _ => None,
        }
    }

    /// The messages that this entry adds to the history, the agent's too.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        let (preamble, message) = match self {
            Self::Created(origin) => (&origin.preamble[..], Some(&origin.message)),
            Self::Moved(status) | Self::Reported { status, .. } => {
                (&[][..], status.message.as_ref())
            }
            other => (&[][..], other.client_message()),
        };
        preamble.iter().chain(message)
    }

    /// Whether a run that is under way must be told about this entry.
    pub fn is_for_run(&self) -> bool {
        matches!(
            self,
            Self::Resolved { .. }
                | Self::Started { .. }
                | Self::Retried { .. }
                | Self::RetryDue(_)
                | Self::Waiting { wait: Wait { kind: WaitKind::Child(_), .. }, .. }
        )
    }

    /// Whether this entry saves work that a later run need not repeat. Progress resets the task's
    /// count of crashes.
    pub fn is_progress(&self) -> bool {
        match self {
            Self::Reported { step, .. } | Self::Wrote { step, .. } => step.is_none(),
            Self::Moved(status) => status.state.is_terminal(),
            Self::Resolved { .. } | Self::Parked => true,
            _ => false,
        }
    }
}

/// How a task began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub at: Timestamp,
    /// The version of the agent at that time.
    pub version: String,
    /// Earlier messages that the client sent along with the first message.
    #[serde(default, with = "stored", skip_serializing_if = "Vec::is_empty")]
    pub preamble: Vec<Message>,
    #[serde(with = "stored")]
    pub message: Message,
    pub request: Request,
    /// When the task fails, if it has not finished by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retries: Option<RetryOf>,
    /// Which formula the task's idempotency keys follow. Tasks that were stored in format 1 keep
    /// formula 1.
    #[serde(default = "Origin::first_key_format")]
    pub key_format: u8,
    /// Whether the task takes messages while it works.
    #[serde(default, skip_serializing_if = "json::is_false")]
    pub steering: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
}

impl Origin {
    /// The formula for new tasks, which takes a step's input into account.
    pub const KEY_FORMAT: u8 = 2;

    fn first_key_format() -> u8 {
        1
    }

    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }

    /// What the task's idempotency keys and fingerprints are derived from. That is its own `id`,
    /// unless it is a retry or a child.
    pub fn first<'a>(&'a self, id: &'a TaskId) -> &'a TaskId {
        let seed = self.parent.as_ref().map_or(id, |parent| &parent.seed);
        self.retries.as_ref().map_or(seed, |retry_of| &retry_of.first)
    }
}

/// The failed tasks that came before a retry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RetryOf {
    pub previous: TaskId,
    /// The original task. All its retries share its idempotency keys.
    pub first: TaskId,
}

/// A task that was started to retry a failed one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    pub id: TaskId,
    pub at: Timestamp,
    /// The step that it started from, if the operator chose one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

/// What came with a message. It never holds the caller's credentials.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// The method or route that was called, as the transport names it.
    pub method: String,
    /// The address that the call came from, if the server knows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<SocketAddr>,
    /// The headers, or gRPC metadata, that the agent chose to see. Names are in lower case.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// The URIs of the agent's extensions that the call activated.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    /// The media types that the client can take. Empty means any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accepted_output_modes: Vec<String>,
    /// The request's metadata.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// The request's trace context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) trace: Option<TraceContext>,
}

/// The client's answer to a question, or a message that steers a task. It dereferences
/// to its [`Message`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// The message.
    pub message: Message,
    /// What came with it.
    pub request: Request,
}

impl Deref for Answer {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

/// Identifies a step or a wait in the journal, by its name and a number among the calls of that
/// name. Unless the code has changed, the number is how many calls of that name came before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallKey(pub Arc<str>, pub u32);

impl CallKey {
    pub fn name(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for CallKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", quoted(self.name()))
    }
}

/// Quotes a name as JSON does. `Debug` would escape the vowel signs of Hindi or Thai.
pub fn quoted(name: &str) -> impl fmt::Display {
    serde_json::Value::from(name)
}

/// Something that a task waits for, perhaps only until a deadline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub kind: WaitKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The other name of a wait that was renamed. The wait accepts signals of that name too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
}

impl Wait {
    /// The names of the signals that end this wait, given its `key`.
    pub fn signals<'a>(&'a self, key: &'a CallKey) -> impl Iterator<Item = &'a str> {
        let names = [key.name()].into_iter().chain(self.alias.as_deref());
        names.filter(|_| self.kind == WaitKind::Signal)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitKind {
    /// The client's next message, in input required or auth required.
    Question {
        #[serde(with = "stored")]
        state: TaskState,
        #[serde(with = "stored")]
        message: Arc<Message>,
    },
    /// The signal that has the wait's name.
    Signal,
    /// Only the time `until`.
    Timer,
    /// The end of this child.
    Child(TaskId),
}

/// How a step or a wait ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// A step's result.
    Value(Json),
    /// A step's error.
    Error(Failure),
    Answer(#[serde(with = "stored")] Arc<Answer>),
    /// A signal's payload.
    Signal(Json),
    /// The timer ran out, or the wait timed out.
    Elapsed,
}

/// A value that the runtime stores and never looks into.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(Arc<RawValue>);

impl Json {
    pub fn encode(value: &impl Serialize) -> serde_json::Result<Self> {
        serde_json::value::to_raw_value(value).map(|raw| Self(raw.into()))
    }

    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.text())
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}
