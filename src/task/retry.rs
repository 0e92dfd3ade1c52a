//! What a retry takes over from the failed task: the work that went well, and nothing else.
//!
//! The result is a list of commands, as a run would have sent them had it done only that work. The
//! new task's machine decides them like any others, so its log is an ordinary one.

use std::{collections::HashMap, sync::Arc};

use super::{Answer, Command, Entry, Key, Machine, Outcome, Wait, WaitKind, Witness};
use crate::model::{ArtifactId, Message, Metadata, TaskId};

/// Gathers, from the log of a failed task, what is worth keeping.
#[derive(Default)]
pub struct Salvage {
    /// Each command so far, and whether it is known to be kept.
    commands: Vec<(Command, bool)>,
    /// Where in `commands` the output of each step's current attempt is.
    attempts: HashMap<Key, Vec<usize>>,
    waits: HashMap<Key, Wait>,
    /// How many commands came before the first outcome that is dropped.
    first_error: Option<usize>,
}

impl Witness for Salvage {
    fn note(&mut self, entry: &Entry) {
        match entry.clone() {
            Entry::Wrote { chunk, step } => {
                self.output(step.clone(), Command::Write { chunk, step });
            }
            Entry::Reported { status, metadata, step } => {
                let message = status.message;
                self.output(step.clone(), Command::Report { message, metadata, step });
            }
            Entry::Restored(artifact) => {
                let is_undone = |place: &usize| {
                    artifact_of(&self.commands[*place].0) == Some(&artifact.artifact_id)
                };
                self.attempts.values_mut().for_each(|places| places.retain(|it| !is_undone(it)));
            }
            Entry::Retried { key, .. } | Entry::Abandoned { key, .. } => {
                self.attempts.remove(&key);
                self.waits.remove(&key);
            }
            Entry::Waiting { key, wait, .. } => _ = self.waits.insert(key, wait),
            Entry::Resolved { key, outcome, .. } => self.resolve(key, outcome),
            _ => {}
        }
    }
}

impl Salvage {
    fn output(&mut self, step: Option<Key>, command: Command) {
        if let Some(step) = step {
            self.attempts.entry(step).or_default().push(self.commands.len());
        }
        self.commands.push((command, false));
    }

    fn resolve(&mut self, key: Key, outcome: Outcome) {
        let output = self.attempts.remove(&key).unwrap_or_default();
        match (&outcome, self.waits.remove(&key).map(|wait| wait.kind)) {
            // A question or a signal that did not come in time gets another chance.
            (Outcome::Error(_), _)
            | (Outcome::Elapsed, Some(WaitKind::Question { .. } | WaitKind::Signal)) => {
                self.first_error.get_or_insert(self.commands.len());
                return;
            }
            (_, Some(WaitKind::Question { message, .. })) => {
                // The first puts the question in the history, and the second takes it off the status.
                for message in [Some(*message), None] {
                    let (metadata, step) = (Metadata::new(), Some(key.clone()));
                    self.commands.push((Command::Report { message, metadata, step }, true));
                }
            }
            _ => output.into_iter().for_each(|place| self.commands[place].1 = true),
        }
        self.commands.push((Command::Finish { key, outcome }, true));
    }

    /// The commands that open the task `id`, given the machine that the whole log led to.
    pub fn into_commands(self, failed: Machine, id: &TaskId) -> Vec<Command> {
        // A replay passes over as much output outside steps as the log has, so what is kept must
        // be the start of it. Past an error it may tell of that error, so it is left to the replay,
        // unless a step that is kept went on to write to the same artifact.
        let last_kept = self.commands.iter().rposition(|(_, is_kept)| *is_kept).unwrap_or(0);
        let trusted = last_kept.min(self.first_error.unwrap_or(usize::MAX));
        let last_writes: HashMap<_, _> = (self.commands.iter().enumerate())
            .filter(|(_, (_, is_kept))| *is_kept)
            .filter_map(|(place, (command, _))| Some((artifact_of(command)?.clone(), place)))
            .collect();

        let kept = self.commands.into_iter().enumerate().filter(|(place, (command, is_kept))| {
            let is_built_on = || last_writes.get(artifact_of(command)?).filter(|it| *it > place);
            match command {
                Command::Write { step: None, .. } | Command::Report { step: None, .. } => {
                    *place < trusted || is_built_on().is_some()
                }
                // The signal of a wait that lost a race went back to the inbox.
                Command::Finish { key, outcome } => failed.journal.outcomes[key].1 == *outcome,
                _ => *is_kept,
            }
        });
        let unread = failed.inbox.iter().flat_map(|(name, payloads)| {
            payloads.iter().map(|it| Command::Signal { name: name.clone(), payload: it.clone() })
        });
        kept.map(|(_, (command, _))| readdressed(command, id)).chain(unread).collect()
    }
}

fn artifact_of(command: &Command) -> Option<&ArtifactId> {
    match command {
        Command::Write { chunk, .. } => Some(&chunk.artifact.artifact_id),
        _ => None,
    }
}

fn readdressed(command: Command, id: &TaskId) -> Command {
    let Command::Finish { key, outcome: Outcome::Answer(answer) } = command else { return command };
    let Answer { message, request } = Arc::unwrap_or_clone(answer);
    let answer = Answer { message: Message { task_id: Some(id.clone()), ..message }, request };
    Command::Finish { key, outcome: Outcome::Answer(answer.into()) }
}
