//! The ways in which a request to a worker can fail.

use std::time::Duration;

use reqwest::StatusCode;
use taskhold_client::redact::Secrets;

/// The longest line that a worker may send.
pub(super) const LINE_MIB: usize = 16;

/// Why an attempt failed. The text names no URL, so it is safe to show to the task's caller.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    /// The request did not reach the agent, and a later one may.
    #[error("The worker cannot be reached: {0}.")]
    Down(String),
    /// The request got no reply, but it may have reached the agent.
    #[error("The worker does not answer: {0}.")]
    Unanswered(String),
    /// No request will reach the agent until a setting is changed.
    #[error("The worker refuses taskhold's requests: {0}.")]
    Refused(String),
    /// The worker or its proxy answered with a server error. The agent may have run.
    #[error("The worker answers with an error: HTTP {0}.")]
    Failing(StatusCode),
    /// The reply began, but it broke off before its last line.
    #[error("The worker broke off: {0}.")]
    Lost(String),
    #[error("The worker's reply is not valid: {0}.")]
    Invalid(String),
}

impl Fault {
    pub(super) fn invalid(problem: impl ToString) -> Self {
        Self::Invalid(Secrets::default().quote(&problem.to_string()))
    }

    pub(super) fn silent_for(time_limit: Duration) -> Self {
        Self::Unanswered(silent_for(time_limit))
    }

    pub(super) fn ended_early() -> Self {
        Self::Lost("its reply ended before its last line".into())
    }

    pub(super) fn line_too_long() -> Self {
        Self::invalid(format_args!(
            "a step's result or a piece of output is larger than {LINE_MIB} MiB"
        ))
    }

    pub(super) fn of_status(status: StatusCode) -> Self {
        let refused = |advice| Self::Refused(format!("HTTP {status}; {advice}"));
        match status.as_u16() {
            401 => refused("its secret is not the agent's `secret`, or its host needs `headers`"),
            403 => refused("check the agent's `url` and `headers`"),
            412 => refused("its clock and the server's are too far apart"),
            413 => refused("the task and its journal are larger than it or its proxy allows"),
            426 => refused("it speaks another version of the protocol"),
            300..=399 => refused("no redirect is followed, so check the last slash of `url`"),
            408 | 429 => Self::Down(format!("HTTP {status}")),
            500.. => Self::Failing(status),
            _ => refused("check the agent's `url`"),
        }
    }
}

pub(super) fn silent_for(time_limit: Duration) -> String {
    format!("it was silent for {}", humantime::format_duration(time_limit))
}
