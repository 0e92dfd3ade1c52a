//! A parked task with many calls keeps its run for a while, and loses it at any doubt.

use std::time::Duration;

use serde_json::json;
use taskhold::{
    Server, TaskContext, Tenant,
    agent::{Error, Hosted, Result, Step},
    agents::Demo,
    model::TaskState::*,
};
use tokio::{select, sync::Notify};

use crate::support::{
    Embedded, Notes,
    inspect::{history, reason, status_text},
    message,
};

/// Adds the note "dropped" when the agent's future is.
struct Running(&'static Notes);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.add("dropped");
    }
}

/// Adds the note "run", and makes enough calls for the run to be kept warm.
async fn warm_up(task: &TaskContext, notes: &'static Notes) -> Result<Running> {
    notes.add("run");
    for _ in 0..8 {
        task.step("count", |_| async { Ok(()) }).await?;
    }
    Ok(Running(notes))
}

async fn ask_twice(task: &TaskContext) -> Result<()> {
    let first = task.ask("first", "First?").await?.text();
    let second = task.ask("second", "Second?").await?.text();
    task.conclude(format!("{first} {second}"))
}

#[tokio::test]
async fn no_kind_of_wake_replays_a_warm_run() {
    static NOTES: Notes = Notes::new();
    async fn agent(task: TaskContext) -> Result<()> {
        let _running = warm_up(&task, &NOTES).await?;
        task.ask("go", "Go?").await?;
        task.sleep("nap", Duration::from_millis(20)).await?;
        let child = task.call("child", "demo", "hello").await?;
        let flaky = |_| async {
            let error = Error::transient("Not yet.").retry_after(Duration::from_millis(1200));
            if NOTES.add("tried") == 1 { Err(error) } else { Ok(()) }
        };
        task.step(Step::new("flaky").retries(1), flaky).await?;
        NOTES.add("listening");
        let word: String = task.wait_for("word").await?;
        task.conclude(format!("{} {word}", child.text))
    }

    let tenant = Tenant::new("default", agent).other_agent("demo", Demo);
    let server = Embedded::start(Server::builder().tenant(tenant)).await;
    let client = server.client();
    let id = client.send("go").await.id;
    let signal = async {
        NOTES.until("listening").await;
        server.runtime().signal(&id, "word", "world").await.unwrap();
    };
    let (done, ()) = tokio::join!(client.answer(&id, "yes"), signal);
    assert_eq!(status_text(&done.unwrap()), "hello world");
    assert_eq!((NOTES.count("run"), NOTES.count("tried")), (1, 2));
}

#[tokio::test]
async fn a_warm_task_holds_no_slot_and_is_parked_on_disk() {
    static NOTES: Notes = Notes::new();
    async fn agent(task: TaskContext) -> Result<()> {
        let _running = warm_up(&task, &NOTES).await?;
        ask_twice(&task).await
    }

    let builder = || Server::builder().agent(Hosted::from(agent).max_running(1));
    let server = Embedded::start(builder()).await;
    let (one, other) = (server.client().send("one").await, server.client().send("other").await);
    assert_eq!(other.status.state, InputRequired);
    server.client().answer(&one.id, "a").await.unwrap();
    assert_eq!(NOTES.all(), ["run", "run"]);

    let server = server.restart(builder()).await;
    assert_eq!(status_text(&server.client().answer(&one.id, "b").await.unwrap()), "a b");
    assert_eq!(NOTES.count("run"), 3);
}

#[tokio::test]
async fn a_cancel_drops_a_warm_run() {
    static NOTES: Notes = Notes::new();
    async fn agent(task: TaskContext) -> Result<()> {
        let _running = warm_up(&task, &NOTES).await?;
        ask_twice(&task).await
    }

    let server = Embedded::with(agent).await;
    let id = server.client().send("go").await.id;
    assert_eq!(NOTES.all(), ["run"]);
    assert_eq!(server.client().cancel(&id).await.unwrap().status.state, Canceled);
    NOTES.until("dropped").await;
}

#[tokio::test]
async fn an_answer_that_could_not_be_saved_never_reaches_a_warm_run() {
    static NOTES: Notes = Notes::new();
    async fn agent(task: TaskContext) -> Result<()> {
        let _running = warm_up(&task, &NOTES).await?;
        ask_twice(&task).await
    }

    let server = Embedded::with(agent).await;
    let client = server.client();
    let id = client.send("go").await.id;
    let outage = server.database.refuse_writes().await;
    assert_eq!(reason(client.answer(&id, "lost").await), "UNAVAILABLE");
    outage.end().await;

    client.answer(&id, "a").await.unwrap();
    assert_eq!(status_text(&client.answer(&id, "b").await.unwrap()), "a b");
}

#[tokio::test]
async fn a_future_that_is_no_call_cannot_move_a_parked_agent() {
    static NOTES: Notes = Notes::new();
    static POKE: Notify = Notify::const_new();
    async fn agent(task: TaskContext) -> Result<()> {
        let _running = warm_up(&task, &NOTES).await?;
        select! {
            biased;
            () = POKE.notified() => task.conclude("poked"),
            answer = task.ask("name", "Who?") => task.conclude(answer?.text()),
        }
    }

    let server = Embedded::with(agent).await;
    let id = server.client().send("go").await.id;
    POKE.notify_waiters();
    NOTES.until("dropped").await;
    assert_eq!(status_text(&server.client().answer(&id, "Ada").await.unwrap()), "Ada");
}

#[tokio::test]
async fn the_cancellation_token_fires_at_a_park_however_many_calls_there_are() {
    static NOTES: Notes = Notes::new();
    async fn agent(task: TaskContext) -> Result<()> {
        let stopped = task.cancellation();
        tokio::spawn(async move {
            stopped.cancelled().await;
            NOTES.add("fired");
        });
        let _running = warm_up(&task, &NOTES).await?;
        ask_twice(&task).await
    }

    let server = Embedded::with(agent).await;
    server.client().send("go").await;
    NOTES.until("fired").await;
}

#[tokio::test]
async fn the_reply_to_an_answer_has_the_end_of_a_long_history() {
    let server = Embedded::demo().await;
    let client = server.client();
    let id = client.send("questions 30").await.id;
    for turn in 1..25 {
        let mut answer = message(&turn.to_string());
        answer["taskId"] = json!(id);
        let params = json!({ "message": answer, "configuration": { "historyLength": 2 } });
        let asking = client.send_params(params).await.unwrap();
        assert_eq!(history(&asking), [turn.to_string(), format!("Question {} of 30?", turn + 1)]);
    }
    assert_eq!(client.answer(&id, "all").await.unwrap().history.len(), 52);
}
