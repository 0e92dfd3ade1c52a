//! Questions, timers and signals. A task that has nothing else to do parks on them: it leaves
//! memory, and is replayed from the top when one of them ends.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{
    Answer, Error, Result, TaskContext,
    operation::{Kind, Operation, Phase},
};
use crate::{
    model::{Message, TaskState, Timestamp},
    task::{Command, Outcome, Wait, WaitKind},
};

impl TaskContext {
    /// Moves the task to input required, and returns the client's answer.
    ///
    /// The client sees the question once no step is running. One question is open at a time.
    pub async fn ask(&self, name: &str, question: impl Into<Message>) -> Result<Answer> {
        self.wait(name, question_in(TaskState::InputRequired, question.into())?, None, answer).await
    }

    /// Like [`ask`](Self::ask), but gives up with `None` after `patience`.
    pub async fn ask_within(
        &self,
        name: &str,
        question: impl Into<Message>,
        patience: Duration,
    ) -> Result<Option<Answer>> {
        let question = question_in(TaskState::InputRequired, question.into())?;
        self.wait(name, question, Some(patience), |op, outcome| unless_elapsed(op, outcome, answer))
            .await
    }

    /// Moves the task to auth required, and returns the client's next message.
    ///
    /// That message enters the task's history. For a credential that must not, race this against
    /// [`wait_for`](Self::wait_for), and deliver the credential as a signal.
    pub async fn require_auth(&self, name: &str, prompt: impl Into<Message>) -> Result<Answer> {
        self.wait(name, question_in(TaskState::AuthRequired, prompt.into())?, None, answer).await
    }

    /// Waits until no other branch of the agent holds the turn to ask, and holds it until the result
    /// is dropped. Branches that are joined take it around each question, as only one may be open.
    pub async fn turn_to_ask(&self) -> impl Send + '_ {
        self.run.asking.lock().await
    }

    /// Sleeps on a timer that survives restarts.
    pub async fn sleep(&self, name: &str, duration: Duration) -> Result<()> {
        self.wait(name, WaitKind::Timer, Some(duration), |operation, outcome| match outcome {
            Outcome::Elapsed => Ok(()),
            _ => Err(operation.mismatch()),
        })
        .await
    }

    /// Returns the payload of the next [signal](crate::Runtime::signal) of this name. One that came
    /// early, or for a wait that was then dropped, is kept until now. No client sees a signal.
    pub async fn wait_for<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.wait(name, WaitKind::Signal, None, payload).await
    }

    /// Like [`wait_for`](Self::wait_for), but gives up with `None` after `patience`.
    pub async fn wait_for_within<T: DeserializeOwned>(
        &self,
        name: &str,
        patience: Duration,
    ) -> Result<Option<T>> {
        let read = |op: &Operation<'_>, outcome| unless_elapsed(op, outcome, payload);
        self.wait(name, WaitKind::Signal, Some(patience), read).await
    }

    async fn wait<T>(
        &self,
        name: &str,
        kind: WaitKind,
        patience: Option<Duration>,
        read: impl FnOnce(&Operation<'_>, Outcome) -> Result<T>,
    ) -> Result<T> {
        let is_question = matches!(kind, WaitKind::Question { .. });
        let mut operation = Operation::enter(
            &self.run,
            name,
            if is_question { Kind::Question } else { Kind::Wait },
        )?;
        let outcome = match operation.replayed().await? {
            Some(outcome) => outcome,
            None => {
                let wait = Wait { kind, until: patience.map(|span| Timestamp::now() + span) };
                let key = operation.key.clone();
                operation.outcome(Command::Wait { key, wait }, Phase::Waiting).await?
            }
        };
        read(&operation, outcome)
    }
}

fn question_in(state: TaskState, message: Message) -> Result<WaitKind> {
    message.validate().map_err(|why| Error::misuse(format!("A question is not valid. {why}")))?;
    Ok(WaitKind::Question { state, message: Box::new(message) })
}

fn answer(operation: &Operation<'_>, outcome: Outcome) -> Result<Answer> {
    match outcome {
        Outcome::Answer(answer) => Ok(std::sync::Arc::unwrap_or_clone(answer)),
        _ => Err(operation.mismatch()),
    }
}

fn payload<T: DeserializeOwned>(operation: &Operation<'_>, outcome: Outcome) -> Result<T> {
    match outcome {
        Outcome::Signal(payload) => operation.decode(&payload),
        _ => Err(operation.mismatch()),
    }
}

fn unless_elapsed<T>(
    operation: &Operation<'_>,
    outcome: Outcome,
    read: fn(&Operation<'_>, Outcome) -> Result<T>,
) -> Result<Option<T>> {
    if outcome == Outcome::Elapsed { Ok(None) } else { read(operation, outcome).map(Some) }
}
