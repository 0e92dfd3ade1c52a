//! The errors that a request can be refused with, and the table of their codes in each binding.

use std::time::Duration;

use super::TaskState;

/// Why a request was refused. The text is safe to show to the caller.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The task does not exist, or is someone else's.
    #[error("Task not found")]
    TaskNotFound,
    /// The task has already finished.
    #[error("The task is {0} and can no longer be canceled")]
    TaskNotCancelable(TaskState),
    /// The agent's card turns webhooks off.
    #[error("This agent does not support push notifications")]
    PushNotSupported,
    /// The operation is turned off, or is not allowed in the task's current state.
    #[error("{0}")]
    Unsupported(String),
    /// The agent does not take a part's media type.
    #[error("{0}")]
    ContentTypeNotSupported(String),
    /// The request's body is not in a media type that the binding reads.
    #[error("Send the request as application/json or application/a2a+json")]
    UnsupportedMediaType,
    /// The agent's direct reply is not a valid message.
    #[error("The agent's reply is not valid")]
    InvalidAgentResponse,
    /// The card promises an extended card, but there is none.
    #[error("This agent has no extended card")]
    ExtendedCardNotConfigured,
    /// The request did not activate an extension that the agent requires.
    #[error("This agent requires the extension {0}; name it in A2A-Extensions")]
    ExtensionRequired(String),
    /// The request asked for a version of the protocol that is not served.
    #[error("{0}")]
    VersionNotSupported(String),
    /// The body is not JSON.
    #[error("Invalid JSON: {0}")]
    Parse(String),
    /// The request is not a well-formed call.
    #[error("Invalid request: {0}")]
    InvalidRequest(String),
    /// There is no such method, path or tenant.
    #[error("{0}")]
    MethodNotFound(String),
    /// A parameter is missing or wrong.
    #[error("Invalid parameters: {field}: {problem}")]
    InvalidParams {
        /// The path of the field, such as `message.parts[0]`.
        field: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The request is over a size limit, or would put its task over one.
    #[error("The {what} would be larger than the limit of {limit} bytes")]
    TooLarge {
        /// `request` or `task`.
        what: &'static str,
        /// The limit, in bytes.
        limit: usize,
    },
    /// The credential is missing or wrong.
    #[error("{0}")]
    Unauthenticated(String),
    /// The request is not allowed, whatever its credential.
    #[error("{0}")]
    Forbidden(String),
    /// The tenant is at one of its limits.
    #[error("This tenant is at its limit of {what}; try again shortly")]
    Exhausted {
        /// The limit that was reached.
        what: &'static str,
        /// When to try again.
        retry_after: Duration,
    },
    /// The store cannot be reached, or the server is stopping or overloaded. It is safe to send the
    /// same request again.
    #[error("The server is unavailable; try again shortly")]
    Unavailable,
    /// A fault in the server. The cause is in its log.
    #[error("Internal error")]
    Internal,
}

/// How one error appears on each binding.
#[doc(hidden)]
pub struct Codes {
    pub json_rpc: i32,
    pub http: u16,
    /// The name of the gRPC status, which REST reports too.
    pub status: &'static str,
    /// The `reason` of the `google.rpc.ErrorInfo` detail, by which clients tell errors apart.
    pub reason: &'static str,
}

impl Error {
    /// The `domain` of the `google.rpc.ErrorInfo` detail.
    #[doc(hidden)]
    pub const DOMAIN: &str = "a2a-protocol.org";

    /// A parameter is missing or wrong.
    pub fn invalid(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::InvalidParams { field: field.into(), problem: problem.into() }
    }

    /// The error for an unknown path and for an unknown tenant. It is the same for both, so that it
    /// does not reveal which tenants exist.
    #[doc(hidden)]
    pub fn no_such_path() -> Self {
        Self::MethodNotFound("There is no such path or tenant".into())
    }

    /// Prefixes the path of an invalid field with its parent.
    #[doc(hidden)]
    pub fn within(self, parent: &str) -> Self {
        match self {
            Self::InvalidParams { field, problem } => {
                Self::InvalidParams { field: format!("{parent}.{field}"), problem }
            }
            other => other,
        }
    }

    /// How long the caller should wait, if the same request may succeed later.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Exhausted { retry_after, .. } => Some(*retry_after),
            Self::Unavailable => Some(Duration::from_secs(1)),
            _ => None,
        }
    }

    #[rustfmt::skip]
    #[doc(hidden)]
    pub fn codes(&self) -> Codes {
        let (json_rpc, http, status, reason) = match self {
            Self::TaskNotFound               => (-32001, 404, "NOT_FOUND",           "TASK_NOT_FOUND"),
            Self::TaskNotCancelable(_)       => (-32002, 400, "FAILED_PRECONDITION", "TASK_NOT_CANCELABLE"),
            Self::PushNotSupported           => (-32003, 400, "FAILED_PRECONDITION", "PUSH_NOTIFICATION_NOT_SUPPORTED"),
            Self::Unsupported(_)             => (-32004, 400, "FAILED_PRECONDITION", "UNSUPPORTED_OPERATION"),
            Self::ContentTypeNotSupported(_) => (-32005, 400, "INVALID_ARGUMENT",    "CONTENT_TYPE_NOT_SUPPORTED"),
            Self::UnsupportedMediaType       => (-32005, 415, "INVALID_ARGUMENT",    "CONTENT_TYPE_NOT_SUPPORTED"),
            Self::InvalidAgentResponse       => (-32006, 500, "INTERNAL",            "INVALID_AGENT_RESPONSE"),
            Self::ExtendedCardNotConfigured  => (-32007, 400, "FAILED_PRECONDITION", "EXTENDED_AGENT_CARD_NOT_CONFIGURED"),
            Self::ExtensionRequired(_)       => (-32008, 400, "FAILED_PRECONDITION", "EXTENSION_SUPPORT_REQUIRED"),
            Self::VersionNotSupported(_)     => (-32009, 400, "FAILED_PRECONDITION", "VERSION_NOT_SUPPORTED"),
            Self::Parse(_)                   => (-32700, 400, "INVALID_ARGUMENT",    "PARSE_ERROR"),
            Self::InvalidRequest(_)          => (-32600, 400, "INVALID_ARGUMENT",    "INVALID_REQUEST"),
            Self::MethodNotFound(_)          => (-32601, 404, "NOT_FOUND",           "METHOD_NOT_FOUND"),
            Self::InvalidParams { .. }       => (-32602, 400, "INVALID_ARGUMENT",    "INVALID_PARAMS"),
            Self::TooLarge { .. }            => (-32600, 413, "RESOURCE_EXHAUSTED",  "INVALID_REQUEST"),
            Self::Unauthenticated(_)         => (-32000, 401, "UNAUTHENTICATED",     "UNAUTHENTICATED"),
            Self::Forbidden(_)               => (-32000, 403, "PERMISSION_DENIED",   "PERMISSION_DENIED"),
            Self::Exhausted { .. }           => (-32000, 429, "RESOURCE_EXHAUSTED",  "RESOURCE_EXHAUSTED"),
            Self::Unavailable                => (-32603, 503, "UNAVAILABLE",         "UNAVAILABLE"),
            Self::Internal                   => (-32603, 500, "INTERNAL",            "INTERNAL_ERROR"),
        };
        Codes { json_rpc, http, status, reason }
    }
}
