//! What a task is doing and why, in a sentence or two.

use serde::Serialize;

use super::Admin;
use crate::{
    model::{Error, TaskState},
    store::TaskRow,
    task::{Key, Machine, Wait, WaitKind, excerpt},
};

/// How many steps or waits are named.
const NAMED: usize = 3;

#[derive(Serialize)]
pub struct Activity {
    kind: Kind,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    // Of several waits, the one that a person can end says most.
    Question,
    Signal,
    Timer,
    Running,
    Queued,
    AgentMissing,
    HeldUp,
    CleaningUp,
    Finished,
}

impl Admin {
    pub(super) async fn has_agent_of(&self, row: &TaskRow) -> Result<bool, Error> {
        let tenant = self.node().tenants.get(&row.owner.tenant).await?;
        Ok(tenant.is_some_and(|tenant| tenant.agent_named(&row.agent).is_some()))
    }
}

impl Activity {
    pub fn of(row: &TaskRow, machine: &Machine, is_due: bool, has_agent: bool) -> Self {
        let is_running = row.schedule.node().is_some();
        let (kind, mut text) = match row.state {
            _ if is_due && !has_agent => {
                let (agent, tenant) = (&row.agent, &row.owner.tenant);
                let text =
                    format!("Waiting for a node that has the agent {agent:?} of {tenant:?}.");
                (Kind::AgentMissing, text)
            }
            TaskState::Canceled if is_due || is_running => {
                (Kind::CleaningUp, "Canceled. Its agent is undoing what it had started.".into())
            }
            state if state.is_terminal() => (Kind::Finished, ending(state, machine)),
            _ if is_due => (Kind::Queued, "Queued, until a node has room to run it.".into()),
            _ if is_running && machine.hidden_status.is_some() => {
                (Kind::HeldUp, status_text(machine))
            }
            _ if is_running => (Kind::Running, running(machine)),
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

fn ending(state: TaskState, machine: &Machine) -> String {
    let word = match state {
        TaskState::Completed => return "Completed.".into(),
        TaskState::Canceled => return "Canceled.".into(),
        TaskState::Rejected => "Rejected",
        _ => "Failed",
    };
    format!("{word}: {}", status_text(machine))
}

fn status_text(machine: &Machine) -> String {
    let text = machine.view.status.message.as_ref().map(|message| message.text());
    excerpt(&text.unwrap_or_default(), 300)
}

fn running(machine: &Machine) -> String {
    let steps = machine.steps.iter().map(|(key, attempt)| match attempt {
        1 => format!("Running the step {key}."),
        _ => format!("Running the step {key}, attempt {attempt}."),
    });
    let mut failed: Vec<_> = machine.journal.attempts.iter().collect();
    failed.retain(|(key, _)| !machine.steps.contains_key(key));
    failed.sort_unstable();
    let retries = failed.into_iter().map(|(key, attempt)| {
        format!("Attempt {attempt} at the step {key} failed, and another will follow.")
    });
    match sentences(steps.chain(retries)) {
        text if text.is_empty() => "Running.".into(),
        text => text,
    }
}

fn waiting(machine: &Machine) -> (Kind, String) {
    let mut waits: Vec<_> = machine.waits.iter().map(|(key, wait)| describe(key, wait)).collect();
    waits.sort_unstable();
    let kind = waits.first().map_or(Kind::Timer, |(kind, _)| *kind);
    (kind, sentences(waits.into_iter().map(|(_, text)| text)))
}

fn describe(key: &Key, Wait { kind, until }: &Wait) -> (Kind, String) {
    let (kind, what) = match kind {
        WaitKind::Question { state: TaskState::AuthRequired, .. } => {
            (Kind::Question, "Waiting for the client to authenticate".into())
        }
        WaitKind::Question { .. } => (Kind::Question, format!("Waiting for an answer to {key}")),
        WaitKind::Signal => (Kind::Signal, format!("Waiting for the signal {key}")),
        WaitKind::Timer => (Kind::Timer, format!("Sleeping on the timer {key}")),
    };
    (kind, format!("{what}{}.", until.map(|at| format!(" until {at}")).unwrap_or_default()))
}

fn sentences(all: impl Iterator<Item = String>) -> String {
    all.take(NAMED).collect::<Vec<_>>().join(" ")
}
