//! What operators see of an agent's work: spans, metrics and lines in the log.

use std::time::Instant;

use metrics::{counter, histogram};
use taskhold_protocol::trace::{TraceContext, TraceScope, span};

use super::TaskInfo;
use crate::task::{CallKey, Ending, Failure as Error, FailureKind as ErrorKind, Journal, Outcome};

/// The most of an error's text that is logged.
const CAUSE_BYTES: usize = 2048;

/// The span of a run. It is a child of the request that created the task, so that all the task's
/// runs are in one trace.
pub(super) fn run_scope(info: &TaskInfo, journal: &Journal, name: &'static str) -> TraceScope {
    let (tenant, task) = (info.owner.tenant.as_str(), info.id.as_str());
    let span = span!(parent: None, "run", otel.name = name, tenant, task);
    let scope = TraceScope::new(span, info.origin.request.trace.clone());
    let latest = journal.outcomes.values().max_by_key(|(place, _)| place);
    latest.iter().for_each(|(_, outcome)| link_answer(&scope, outcome));
    scope
}

/// If the outcome that wakes a run is an answer, links the run's span to the request that gave it.
pub(super) fn link_answer(scope: &TraceScope, outcome: &Outcome) {
    if let Outcome::Answer(answer) = outcome {
        answer.request.trace.iter().for_each(|call| scope.link(call));
    }
}

/// Reports how the current run ended. A failure that the agent intended is not logged as an error.
pub(super) fn note_ending(ending: &Ending) {
    match ending {
        Ending::Failed(error) => {
            note_failure(error);
            if error.is_a_bug() {
                tracing::error!("the agent failed: its timeline, or `agent=debug`, says why");
                return log_cause(error);
            }
        }
        Ending::Idle { .. } => note_parking(),
        Ending::Stopped => TraceScope::current().record_outcome("yielded", false),
        Ending::Held(_) => TraceScope::current().record_outcome("held", true),
        Ending::WorkerFailed { .. } => TraceScope::current().record_outcome("worker_failed", true),
        _ => {}
    }
    tracing::debug!("a run ended");
}

pub(super) fn note_parking() {
    TraceScope::current().record_outcome("parked", false);
}

pub(crate) fn note_failed_hook(error: &Error) {
    note_failure(error);
    tracing::error!("the cancel hook failed");
    log_cause(error);
}

fn note_failure(error: &Error) {
    TraceScope::current()
        .record_outcome(outcome_of(error.kind()), error.kind() != ErrorKind::Rejected);
}

/// Logs an error's text. The text comes from the agent's code and may quote a message, so an
/// operator must opt in by enabling the separate target `agent` at the `debug` level.
pub(crate) fn log_cause(error: &Error) {
    let text = error.to_string();
    let cause = &text[..text.floor_char_boundary(CAUSE_BYTES)];
    tracing::debug!(target: "agent", cause, "the agent's error");
}

/// Reports one attempt at a step when it is dropped. An attempt that has not ended by then is
/// reported as interrupted.
pub(super) struct StepTelemetry {
    pub scope: TraceScope,
    started: Instant,
    /// `None` if the attempt turned out never to have started.
    outcome: Option<&'static str>,
}

impl StepTelemetry {
    pub(super) fn start(info: &TaskInfo, key: &CallKey, attempt: u32) -> Self {
        let span = span!("step", otel.name = key.name(), step = key.name(), attempt);
        let parent = TraceContext::current().or_else(|| info.origin.request.trace.clone());
        let scope = TraceScope::new(span, parent);
        Self { scope, started: Instant::now(), outcome: Some(INTERRUPTED) }
    }

    pub(super) fn discard(&mut self) {
        self.outcome = None;
    }

    pub(super) fn end(&mut self, error: Option<&Error>) {
        self.outcome = Some("succeeded");
        if let Some(kind) = error.map(Error::kind) {
            self.outcome = Some("failed");
            self.scope.record_outcome(outcome_of(kind), true);
        }
    }
}

const INTERRUPTED: &str = "interrupted";

impl Drop for StepTelemetry {
    fn drop(&mut self) {
        let Some(outcome) = self.outcome else { return };
        let took = self.started.elapsed();
        if outcome == INTERRUPTED {
            self.scope.record_outcome(INTERRUPTED, false);
        }
        counter!("taskhold_step_attempts_total", "outcome" => outcome).increment(1);
        histogram!("taskhold_step_seconds").record(took);
        self.scope.enter(|| tracing::debug!(seconds = took.as_secs_f64(), "an attempt ended"));
    }
}

/// The label for an error. Spans record only this, because the error's text may quote a message.
fn outcome_of(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Failed => "failed",
        ErrorKind::Rejected => "rejected",
        ErrorKind::Transient => "transient",
        ErrorKind::Internal => "internal",
        ErrorKind::TimedOut => "timed_out",
        ErrorKind::OutcomeUnknown => "outcome_unknown",
        ErrorKind::Misuse => "misuse",
    }
}
