//! Artifacts and status messages. None of these calls waits for a commit.

use super::{
    Error, Result, TaskContext,
    operation::Phase,
    run::State,
    step::{self, Attempt},
};
use crate::{
    model::{
        self, Chunk, Message, Metadata,
        limits::{self, json_size},
    },
    task::{Command, Key},
};

impl TaskContext {
    /// Writes an [`Artifact`](crate::Artifact), or [appends](crate::Artifact::appended) to one.
    ///
    /// Outside a step, a write happens once however often the agent is replayed. Inside a step it
    /// belongs to that step, and is withdrawn if the step has to run again.
    pub async fn emit(&self, chunk: impl Into<Chunk>) -> Result<()> {
        self.write(chunk.into(), step::current()).await
    }

    /// Tells the client how the work is going. The message enters the task's history.
    pub async fn status(&self, message: impl Into<Message>) -> Result<()> {
        self.report(Some(message.into()), Metadata::new(), step::current()).await
    }

    /// Sets one key of the task's metadata.
    pub async fn set_metadata(&self, key: &str, value: impl Into<serde_json::Value>) -> Result<()> {
        self.report(None, Metadata::from_iter([(key.into(), value.into())]), step::current()).await
    }

    /// Sets the status message that the task will complete with. Call it outside any step.
    pub fn conclude(&self, message: impl Into<Message>) -> Result<()> {
        let message = message.into();
        message.validate().map_err(invalid)?;
        if let Some(step) = step::current() {
            let text = format!("A conclusion set inside the step {} would be lost.", step.key);
            return Err(Error::misuse(text));
        }
        self.run.lock().conclusion = Some(message);
        Ok(())
    }

    pub(super) async fn write(&self, chunk: Chunk, attempt: Option<Attempt>) -> Result<()> {
        chunk.artifact.validate().map_err(invalid)?;
        self.output(json_size(&chunk), attempt, |state, step| {
            let outputs = &mut state.journal.outputs;
            let id = &chunk.artifact.artifact_id;
            if step.is_none() && outputs.replays_write(id) {
                return Ok(None);
            }
            outputs.check(id, step.as_ref())?;
            outputs.claim(&chunk, step.as_ref());
            Ok(Some(Command::Write { chunk, step }))
        })
        .await
    }

    pub(super) async fn report(
        &self,
        message: Option<Message>,
        metadata: Metadata,
        attempt: Option<Attempt>,
    ) -> Result<()> {
        message.as_ref().map_or(Ok(()), Message::validate).map_err(invalid)?;
        limits::check_metadata("metadata", &metadata).map_err(invalid)?;
        self.output(json_size(&(&message, &metadata)), attempt, |state, step| {
            let replayed = step.is_none() && state.journal.outputs.replays_report();
            Ok((!replayed).then_some(Command::Report { message, metadata, step }))
        })
        .await
    }

    /// Sends the command that `prepare` gives, if any. It waits for room in the outbox afterwards
    /// rather than before, so that writes enter the log in the order in which they were made.
    async fn output(
        &self,
        bytes: usize,
        attempt: Option<Attempt>,
        prepare: impl FnOnce(&mut State, Option<Key>) -> Result<Option<Command>>,
    ) -> Result<()> {
        {
            let state = &mut *self.run.lock();
            state.check_running()?;
            if let Some(Attempt { key, number }) = &attempt
                && state.active.get(key).is_none_or(|step| step.phase != Phase::Running(*number))
            {
                return Err(Error::misuse(format!("The step {key} wrote after it had ended.")));
            }
            if let Some(command) = prepare(state, attempt.map(|attempt| attempt.key))? {
                self.run.send(state, command, bytes);
            }
            if state.has_room() {
                return Ok(());
            }
        }
        let _awake = self.stay_awake();
        self.run.until(State::has_room).await
    }
}

pub(super) fn invalid(why: model::Error) -> Error {
    Error::misuse(format!("The agent's output is not valid. {why}"))
}
