//! Describes what a task is doing and why, in a sentence or two.

use serde::Serialize;
use taskhold_core::{
    store::TaskRow,
    task::{CallKey, Failure, Machine, Need, Outcome, Wait, WaitKind, excerpt},
};
use taskhold_protocol::model::{Error, TaskState};

use super::{Admin, reading::Errors};

/// The most steps or waits that a description names.
const MAX_NAMED_CALLS: usize = 3;
/// The most bytes of an error or a status that a description quotes.
const QUOTED_BYTES: usize = 300;

#[derive(Serialize)]
pub(super) struct Activity {
    kind: Kind,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    // The order matters: a task with several waits is shown with the kind that comes first here. A
    // question comes first because a person can act on it.
    Question,
    Signal,
    Child,
    Timer,
    Running,
    Turn,
    Queued,
    AgentMissing,
    HeldUp,
    Mismatch,
    CleaningUp,
    Finished,
}

impl Admin {
    pub(super) async fn has_agent_of(&self, row: &TaskRow) -> Result<bool, Error> {
        let tenant = self.node().tenants.get(&row.owner.tenant).await?;
        Ok(tenant.is_some_and(|tenant| tenant.agent_named(&row.agent).is_some()))
    }
}

/// The message for a task whose log cannot be read. `cause` is what the store reported.
pub(super) fn cannot_be_read(cause: &str) -> String {
    format!("The task's log cannot be read: {cause}.")
}

impl Activity {
    pub(super) fn unreadable(cause: &str) -> Self {
        Self { kind: Kind::Mismatch, text: cannot_be_read(cause) }
    }

    pub(super) fn of(
        row: &TaskRow,
        machine: &Machine,
        errors: &Errors,
        is_due: bool,
        has_agent: bool,
    ) -> Self {
        let is_running = row.assignment.node().is_some();
        let (kind, mut text) = match row.state {
            _ if is_due && !has_agent => {
                let (agent, tenant) = (&row.agent, &row.owner.tenant);
                let text =
                    format!("Waiting for a node that has the agent {agent:?} of {tenant:?}.");
                (Kind::AgentMissing, text)
            }
            state if state.is_terminal() && machine.need() == Need::Run => {
                let ending = ending(state, machine, errors);
                (Kind::CleaningUp, format!("{ending} Its agent is undoing what it had started."))
            }
            state if state.is_terminal() => (Kind::Finished, ending(state, machine, errors)),
            _ if row.awaits_turn => {
                (Kind::Turn, "Waiting for the earlier tasks of its conversation.".into())
            }
            _ if let Some((mismatch, _)) = &machine.hold => (Kind::Mismatch, mismatch.text.clone()),
            _ if row.is_held && !is_running && !is_due => {
                let text =
                    "Its log can be read again. It goes on when it is due, or a server starts.";
                (Kind::HeldUp, text.into())
            }
            _ if machine.hidden_status.is_some() && machine.need() == Need::Run => {
                (Kind::HeldUp, status_text(machine))
            }
            _ if is_running => (Kind::Running, running(machine)),
            _ if is_due || machine.need() == Need::Run => {
                (Kind::Queued, "Queued, until a node has room to run it.".into())
            }
            _ => waiting(machine),
        };
        match row.crashes {
            0 => {}
            1 => text += " Its node died once since it last made progress.",
            times => text += &format!(" Its node died {times} times since it last made progress."),
        }
        Self { kind, text }
    }
}

fn ending(state: TaskState, machine: &Machine, errors: &Errors) -> String {
    let cause =
        || errors.cause.as_ref().map_or_else(|| status_text(machine), |it| blame(it, machine));
    let ending = match state {
        TaskState::Completed => "Completed.".into(),
        TaskState::Canceled => "Canceled.".into(),
        TaskState::Rejected => format!("Rejected: {}", cause()),
        _ => format!("Failed: {}", cause()),
    };
    match &errors.hook {
        Some(error) => format!("{ending} Its cancel hook failed: {}", quote(error)),
        None => ending,
    }
}

/// Quotes the error that a task ended with, and names the step that it came from, if one did. The
/// agent may have added words of its own to the step's error.
fn blame(cause: &Failure, machine: &Machine) -> String {
    let text = cause.to_string();
    let sources = machine.journal.outcomes.iter().filter(|(_, (_, outcome))| {
        matches!(outcome, Outcome::Error(error) if text.contains(&error.to_string()))
    });
    match sources.max_by_key(|(_, (place, _))| place.number) {
        Some((step, _)) if !text.contains(&step.to_string()) => {
            format!("{} (in the step {step})", quote(cause))
        }
        _ => quote(cause),
    }
}

fn quote(error: &Failure) -> String {
    excerpt(&error.to_string(), QUOTED_BYTES)
}

fn status_text(machine: &Machine) -> String {
    let text = machine.view.status.message.as_ref().map(|message| message.text());
    excerpt(&text.unwrap_or_default(), QUOTED_BYTES)
}

fn running(machine: &Machine) -> String {
    let steps = machine.journal.attempts.iter().map(|(key, attempt)| match attempt.number {
        1 => format!("Running the step {key}."),
        number => format!("Running the step {key}, attempt {number}."),
    });
    match sentences(steps.chain(backoffs(machine))) {
        text if text.is_empty() => "Running.".into(),
        text => text,
    }
}

fn backoffs(machine: &Machine) -> impl Iterator<Item = String> {
    machine.journal.backoffs.iter().map(|(key, until)| {
        let attempt = machine.journal.calls[key].failures;
        format!("Attempt {attempt} at the step {key} failed, and another will follow at {until}.")
    })
}

fn waiting(machine: &Machine) -> (Kind, String) {
    let mut waits: Vec<_> = machine.waits.iter().map(|(key, wait)| describe(key, wait)).collect();
    waits.extend(backoffs(machine).map(|text| (Kind::Timer, text)));
    if machine.open_question().is_some() && waits.iter().all(|(kind, _)| *kind != Kind::Question) {
        waits.push((Kind::Question, "Waiting for an answer to a child's question.".into()));
    }
    waits.sort_unstable();
    let kind = waits.first().map_or(Kind::Timer, |(kind, _)| *kind);
    (kind, sentences(waits.into_iter().map(|(_, text)| text)))
}

fn describe(key: &CallKey, Wait { kind, until, .. }: &Wait) -> (Kind, String) {
    let (kind, what) = match kind {
        WaitKind::Question { state: TaskState::AuthRequired, .. } => {
            (Kind::Question, "Waiting for the client to authenticate".into())
        }
        WaitKind::Question { .. } => (Kind::Question, format!("Waiting for an answer to {key}")),
        WaitKind::Signal => (Kind::Signal, format!("Waiting for the signal {key}")),
        WaitKind::Child(_) => (Kind::Child, format!("Waiting for the child {key}")),
        WaitKind::Timer => (Kind::Timer, format!("Sleeping on the timer {key}")),
    };
    (kind, format!("{what}{}.", until.map(|at| format!(" until {at}")).unwrap_or_default()))
}

fn sentences(all: impl Iterator<Item = String>) -> String {
    all.take(MAX_NAMED_CALLS).collect::<Vec<_>>().join(" ")
}
