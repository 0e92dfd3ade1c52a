//! Jobs for the demo agent. Each checks its reply, so a server cannot be fast by being wrong.

use anyhow::{Context, Result, ensure};

use crate::client::{Client, Message, State, Task, Transcript, random_id};

pub async fn echo(client: &mut Client) -> Result<Task> {
    echo_in(client, None).await
}

pub async fn echo_in(client: &mut Client, context: Option<&str>) -> Result<Task> {
    let text = format!("hello {}", random_id());
    let task = client.send(Message { context, ..Message::new(&text) }).await?;
    task.expect(State::Completed)?;
    let echoed = task.artifact("echo")?;
    ensure!(echoed == text, "sent {text:?}, but the echo was {echoed:?}");
    Ok(task)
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
    let lines = transcript.text.lines();
    let count = lines.clone().count();
    ensure!(count == chunks, "{count} of {chunks} chunks arrived");
    for (index, line) in lines.enumerate() {
        ensure!(line.len() == 19 && line.parse() == Ok(index), "chunk {index} is {line:?}");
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

/// For the Python agents, which have one step for each of these three changes.
pub async fn pipeline(client: &mut Client) -> Result<()> {
    let text = format!("hello {}", random_id());
    let task = client.send(Message::new(&format!("pipeline {text}"))).await?;
    task.expect(State::Completed)?;
    let mirrored: String = text.to_uppercase().chars().rev().collect();
    let result = task.artifact("result")?;
    ensure!(result == format!("{mirrored} {}", text.len()), "{text:?} became {result:?}");
    Ok(())
}

/// Leaves a task waiting on a question, and returns its id.
pub async fn ask(client: &mut Client) -> Result<String> {
    let task = client.send(Message::new("ask")).await?;
    task.expect(State::InputRequired)?;
    Ok(task.id)
}

pub async fn answer(client: &mut Client, id: &str) -> Result<()> {
    let task = client.send(Message { task: Some(id), ..Message::new("Ada") }).await?;
    task.expect(State::Completed)?;
    let greeting = task.artifacts.first().context("an answered task has no artifact")?.text();
    ensure!(greeting == "Hello, Ada", "the greeting was {greeting:?}");
    Ok(())
}
