//! Questions, timers and signals. A task that has nothing else to do parks on them: it waits on
//! disk, and when one of them ends it is replayed from the top, unless its run is still warm.

use std::{sync::Arc, time::Duration};

use serde::de::DeserializeOwned;
use taskhold_protocol::model::{Message, TaskState};

use super::{
    Answer, Error, Result, TaskContext,
    open_call::{Name, OpenCall, canonical},
};
use crate::{
    run::CallSpec,
    task::{CallKind, Outcome, WaitKind, stored},
};

/// The name of a question, a timer, a wait for a signal or a child. A plain
/// string converts into one.
#[derive(Clone, Debug)]
pub struct Wait(pub(super) Name);

impl Wait {
    /// A wait of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self(Name::new(name.into()))
    }

    /// Gives the wait's name before a rename, so that it gets the outcome that was saved under that
    /// name. A wait for a signal accepts signals of both names.
    pub fn was(self, name: &str) -> Self {
        Self(Name { was: Some(name.into()), ..self.0 })
    }

    /// Marks the wait as added to the code after some tasks began. It may then begin in a task that
    /// has already saved later steps.
    pub fn added(self) -> Self {
        Self(Name { is_added: true, ..self.0 })
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Wait {
    fn from(name: &T) -> Self {
        Self::new(name.as_ref())
    }
}

impl From<String> for Wait {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

impl TaskContext {
    /// Moves the task to input required, and returns the client's answer.
    ///
    /// The client sees the question once no step is running. One question is open at a time.
    pub async fn ask(&self, name: impl Into<Wait>, question: impl Into<Message>) -> Result<Answer> {
        self.wait(name, question_in(TaskState::InputRequired, question.into())?, None, answer).await
    }

    /// Like [`ask`](Self::ask), but gives up with `None` after `timeout`.
    pub async fn ask_within(
        &self,
        name: impl Into<Wait>,
        question: impl Into<Message>,
        timeout: Duration,
    ) -> Result<Option<Answer>> {
        let question = question_in(TaskState::InputRequired, question.into())?;
        self.wait(name, question, Some(timeout), |op, outcome| unless_elapsed(op, outcome, answer))
            .await
    }

    /// Moves the task to auth required, and returns the client's next message.
    ///
    /// That message enters the task's history. For a credential that must not, race this against
    /// [`wait_for`](Self::wait_for), and deliver the credential as a signal.
    pub async fn require_auth(
        &self,
        name: impl Into<Wait>,
        prompt: impl Into<Message>,
    ) -> Result<Answer> {
        self.wait(name, question_in(TaskState::AuthRequired, prompt.into())?, None, answer).await
    }

    /// Takes a lock that lets concurrent branches of the agent ask one at a time, and holds it
    /// until the result is dropped. Only one question may be open, so branches that are joined
    /// should hold this around each question.
    pub async fn turn_to_ask(&self) -> impl Send + '_ {
        self.shared.asking.lock().await
    }

    /// Sleeps on a timer that survives restarts.
    pub async fn sleep(&self, name: impl Into<Wait>, duration: Duration) -> Result<()> {
        self.wait(name, WaitKind::Timer, Some(duration), |open_call, outcome| match outcome {
            Outcome::Elapsed => Ok(()),
            _ => Err(open_call.unexpected()),
        })
        .await
    }

    /// Returns the payload of the next signal of this name, as sent by `Runtime::signal`. A signal
    /// that arrived early, or for a wait that was then dropped, is kept until a wait takes it. No
    /// client sees a signal.
    pub async fn wait_for<T: DeserializeOwned>(&self, name: impl Into<Wait>) -> Result<T> {
        self.wait(name, WaitKind::Signal, None, payload).await
    }

    /// Like [`wait_for`](Self::wait_for), but gives up with `None` after `timeout`.
    pub async fn wait_for_within<T: DeserializeOwned>(
        &self,
        name: impl Into<Wait>,
        timeout: Duration,
    ) -> Result<Option<T>> {
        let read = |op: &OpenCall<'_>, outcome| unless_elapsed(op, outcome, payload);
        self.wait(name, WaitKind::Signal, Some(timeout), read).await
    }

    pub(super) async fn wait<T>(
        &self,
        name: impl Into<Wait>,
        kind: WaitKind,
        timeout: Option<Duration>,
        read: impl FnOnce(&OpenCall<'_>, Outcome) -> Result<T>,
    ) -> Result<T> {
        let input = match &kind {
            WaitKind::Question { state, message } => Some(question_input(*state, message)),
            WaitKind::Timer => timeout.map(|duration| duration.as_nanos().to_string()),
            WaitKind::Signal => None,
            WaitKind::Child(id) => Some(id.to_string()),
        };
        let Wait(name) = name.into();
        let names = [Some(name.now.clone()), name.was.clone()];
        let mut open_call =
            OpenCall::enter(&self.shared, name, CallKind::of_wait(&kind), input.as_deref())?;
        let mut wakeup = open_call.wakeup().await?;
        if wakeup.is_none() {
            let alias = names.into_iter().flatten().find(|name| *name != open_call.key.0);
            let alias = alias.filter(|_| kind == WaitKind::Signal).map(|name| name.to_string());
            open_call.begin(CallSpec::Wait { kind, timeout, alias });
            wakeup = open_call.wakeup().await?;
        }
        let outcome = wakeup.ok_or_else(|| open_call.unexpected())?;
        read(&open_call, outcome)
    }
}

fn question_in(state: TaskState, message: Message) -> Result<WaitKind> {
    message.validate().map_err(|why| Error::misuse(format!("A question is not valid. {why}")))?;
    Ok(WaitKind::Question { state, message: Arc::new(message) })
}

/// A question's input is its content, so that a saved answer never goes to a different question.
fn question_input(state: TaskState, message: &Message) -> String {
    format!("{} {}", state as u8, canonical_parts(message))
}

pub(super) fn canonical_parts(message: &Message) -> String {
    let parts = stored::serialize(&message.parts, serde_json::value::Serializer);
    canonical(parts.expect("a message is plain data"))
}

fn answer(open_call: &OpenCall<'_>, outcome: Outcome) -> Result<Answer> {
    match outcome {
        Outcome::Answer(answer) => Ok(Arc::unwrap_or_clone(answer)),
        _ => Err(open_call.unexpected()),
    }
}

fn payload<T: DeserializeOwned>(open_call: &OpenCall<'_>, outcome: Outcome) -> Result<T> {
    match outcome {
        Outcome::Signal(payload) => payload.decode().map_err(|_| {
            let name = &open_call.key;
            open_call.give_up(format!("The signal {name} does not fit what the agent expects."))
        }),
        _ => Err(open_call.unexpected()),
    }
}

fn unless_elapsed<T>(
    open_call: &OpenCall<'_>,
    outcome: Outcome,
    read: fn(&OpenCall<'_>, Outcome) -> Result<T>,
) -> Result<Option<T>> {
    if outcome == Outcome::Elapsed { Ok(None) } else { read(open_call, outcome).map(Some) }
}
