//! Jobs for the agents. Each checks its reply, so a server cannot be fast by being wrong.

use anyhow::{Result, ensure};
use hyper::Method;

use crate::client::{Client, Message, State, Task, Transcript, Transport, random_id};
use crate::rig::Contender;

/// The length of each chunk of `stream N`, with its line end.
pub const CHUNK_BYTES: usize = 20;

pub async fn echo(client: &mut Client) -> Result<Task> {
    echo_in(client, None).await
}

pub async fn echo_in(client: &mut Client, context: Option<&str>) -> Result<Task> {
    echo_of(client, Message { context, ..Message::new(&greeting()) }).await
}

pub async fn echo_of(client: &mut Client, message: Message<'_>) -> Result<Task> {
    let text = message.text;
    let task = client.send(message).await?;
    task.expect(State::Completed)?;
    check_echo(text, &task.artifact("echo")?)?;
    Ok(task)
}

pub async fn echo_over(client: &mut Client, transport: Transport) -> Result<()> {
    let text = greeting();
    check_echo(&text, &client.echo_over(transport, &text).await?)
}

fn check_echo(text: &str, echoed: &str) -> Result<()> {
    ensure!(echoed == text, "sent {text:?}, but the echo was {echoed:?}");
    Ok(())
}

fn greeting() -> String {
    format!("hello {}", random_id())
}

/// Sends `text`, and returns the id of its task without waiting for the work.
pub async fn start(client: &mut Client, text: &str) -> Result<String> {
    Ok(client.send(Message { wait: false, ..Message::new(text) }).await?.id)
}

pub async fn stream(client: &mut Client, chunks: usize) -> Result<()> {
    let events = client.send_streaming(Message::new(&format!("stream {chunks}"))).await?;
    check_stream(&events.read_to_end().await?, chunks)
}

/// Has a stream's events delivered to `webhook`, and returns the id of its task.
pub async fn stream_to(client: &mut Client, chunks: usize, webhook: &str) -> Result<String> {
    let text = format!("stream {chunks}");
    let task = client.send(Message { webhook: Some(webhook), ..Message::new(&text) }).await?;
    task.expect(State::Completed)?;
    Ok(task.id)
}

/// Checks that a task completed with each of its chunks once, in order.
pub fn check_stream(transcript: &Transcript, chunks: usize) -> Result<()> {
    transcript.expect(State::Completed)?;
    check_chunks(&transcript.text, chunks)
}

pub fn check_chunks(text: &str, chunks: usize) -> Result<()> {
    let lines = text.lines();
    let count = lines.clone().count();
    ensure!(count == chunks, "{count} of {chunks} chunks arrived");
    for (index, line) in lines.enumerate() {
        ensure!(
            line.len() + 1 == CHUNK_BYTES && line.parse() == Ok(index),
            "chunk {index} is {line:?}"
        );
    }
    Ok(())
}

pub async fn steps(client: &mut Client, steps: usize) -> Result<()> {
    check_steps(&client.send(Message::new(&format!("steps {steps} 0"))).await?, steps)
}

/// Checks that a task completed with one line per step, and a summary of the same tokens.
pub fn check_steps(task: &Task, steps: usize) -> Result<()> {
    task.expect(State::Completed)?;
    let (lines, summary) = (task.artifact("steps")?, task.artifact("summary")?);
    let expected: Vec<_> =
        summary.split(' ').enumerate().map(|(index, token)| format!("{index} {token}")).collect();
    ensure!(
        expected.len() == steps && lines.lines().eq(&expected),
        "task {} should have run {steps} steps, but wrote {lines:?} and {summary:?}",
        task.id
    );
    Ok(())
}

/// What an agent of steps is asked to do, on whichever engine it runs.
#[derive(Clone, Copy)]
pub enum Program {
    /// Three steps, each of which changes a text.
    Pipeline,
    /// This many steps, each of which adds one to a number.
    Add(usize),
}

impl Program {
    pub async fn run(self, client: &mut Client, contender: Contender) -> Result<()> {
        let (command, wanted) = match self {
            Self::Pipeline => {
                let text = greeting();
                let mirrored: String = text.to_uppercase().chars().rev().collect();
                (format!("pipeline {text}"), format!("{mirrored} {}", text.len()))
            }
            Self::Add(steps) => {
                let number = fastrand::usize(..1_000_000);
                (format!("add {steps} {number}"), (number + steps).to_string())
            }
        };
        let result: String = if contender.is_taskhold() {
            let task = client.send(Message::new(&command)).await?;
            task.expect(State::Completed)?;
            task.artifact("result")?
        } else {
            // The call has no idempotency key, so these engines do less than taskhold does.
            client.exchange(Method::POST, "/agent/run", &command).await?
        };
        ensure!(result == wanted, "{command:?} gave {result:?}, and not {wanted:?}");
        Ok(())
    }
}

/// Leaves a task waiting on a question, and returns its id.
pub async fn ask(client: &mut Client) -> Result<String> {
    park(client, "ask").await
}

/// Sends `text`, which must lead to a question, and returns the id of its task.
pub async fn park(client: &mut Client, text: &str) -> Result<String> {
    let task = client.send(Message::new(text)).await?;
    task.expect(State::InputRequired)?;
    Ok(task.id)
}

/// Answers a task's question, which must leave the task in the state `then`.
pub async fn reply(client: &mut Client, id: &str, then: State) -> Result<Task> {
    let task =
        client.send(Message { task: Some(id), history: false, ..Message::new("Ada") }).await?;
    task.expect(then)?;
    Ok(task)
}

/// Answers a task that has asked for a name.
pub async fn answer(client: &mut Client, id: &str) -> Result<()> {
    let greeting = reply(client, id, State::Completed).await?.artifact("greeting")?;
    ensure!(greeting == "Hello, Ada", "the greeting was {greeting:?}");
    Ok(())
}
