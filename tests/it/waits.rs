//! Questions, timers and signals park a task, and each wakes it exactly once.

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::json;
use taskhold::{
    Artifact, Server, TaskContext,
    agent::Result,
    agents::Demo,
    model::{Error, TaskState::*},
};
use tokio::{select, try_join};

use crate::support::{
    Embedded, Notes,
    inspect::{history, reaches, read_chunks, reason, replay, states, status_text, text},
    message,
};

const A_MOMENT: Duration = Duration::from_millis(20);
const FOR_EVER: Duration = Duration::MAX;

#[tokio::test]
async fn a_question_with_a_deadline_gives_the_answer_or_gives_up() {
    async fn agent(task: TaskContext) -> Result<()> {
        let patience = if task.message().text() == "patient" { FOR_EVER } else { A_MOMENT };
        let answer = task.ask_within("name", "Who?", patience).await?;
        task.conclude(answer.map_or("nobody".into(), |answer| answer.text()))
    }

    let server = Embedded::with(agent).await;
    let client = server.client();
    let patient = client.send("patient").await.id;
    assert_eq!(status_text(&client.answer(&patient, "Ada").await.unwrap()), "Ada");

    let hasty = client.start("hasty").await.id;
    assert_eq!(status_text(&reaches(&client, &hasty, Completed).await), "nobody");
    assert_eq!(reason(client.answer(&hasty, "Ada").await), "UNSUPPORTED_OPERATION");
}

#[tokio::test]
async fn a_question_is_shown_only_once_no_step_is_running() {
    static NOTES: Notes = Notes::new();
    async fn agent(task: TaskContext) -> Result<()> {
        let work = task.step("work", |_| async {
            NOTES.add("began");
            NOTES.until("release").await;
            Ok(())
        });
        try_join!(task.ask("name", "Who?"), work).map(drop)
    }

    let server = Embedded::with(agent).await;
    let client = server.client();
    let id = client.start("go").await.id;
    NOTES.until("began").await;
    assert_eq!(reason(client.answer(&id, "too early").await), "UNSUPPORTED_OPERATION");
    assert_eq!(client.state(&id).await, Working);

    NOTES.add("release");
    assert_eq!(client.settled(&id).await.status.state, InputRequired);
    assert_eq!(history(&client.answer(&id, "Ada").await.unwrap()), ["go", "Who?", "Ada"]);
    assert_eq!(NOTES.count("began"), 1);
}

#[tokio::test]
async fn a_question_stays_open_and_in_history_once_while_the_task_wakes_for_something_else() {
    async fn agent(task: TaskContext) -> Result<()> {
        try_join!(task.ask("name", "Who?"), task.wait_for::<()>("nudge")).map(drop)
    }

    let server = Embedded::with(agent).await;
    let client = server.client();
    let id = client.send("go").await.id;
    server.runtime().signal(&id, "nudge", ()).await.unwrap();
    assert_eq!(status_text(&client.settled(&id).await), "Who?");
    assert_eq!(history(&client.answer(&id, "Ada").await.unwrap()), ["go", "Who?", "Ada"]);
}

#[tokio::test]
async fn auth_required_ends_with_the_next_message() {
    let server = Embedded::demo().await;
    for client in server.clients() {
        let id = client.send("auth").await.id;
        client.answer(&id, "signed in").await.unwrap();
        let states = states(&replay(&server.client(), &id).await);
        assert_eq!(states, [Submitted, Working, AuthRequired, Working, Completed]);
    }
}

#[tokio::test]
async fn a_credential_that_comes_as_a_signal_ends_auth_required_and_stays_private() {
    async fn agent(task: TaskContext) -> Result<()> {
        let token: String = select! {
            token = task.wait_for("token") => token?,
            _ = task.require_auth("sign in", "Sign in.") => String::new(),
        };
        task.ask("next", format!("That was {} bytes. Next?", token.len())).await.map(drop)
    }

    let server = Embedded::with(agent).await;
    let client = server.client();
    let parked = client.send("go").await;
    assert_eq!(parked.status.state, AuthRequired);
    server.runtime().signal(&parked.id, "token", "hunter2").await.unwrap();
    reaches(&client, &parked.id, InputRequired).await;

    let task = client.answer(&parked.id, "no").await.unwrap();
    assert_eq!(history(&task), ["go", "Sign in.", "That was 7 bytes. Next?", "no"]);
    assert!(!format!("{task:?} {:?}", replay(&client, &task.id).await).contains("hunter2"));
}

#[tokio::test]
async fn a_timer_keeps_its_deadline_across_a_restart() {
    let server = Embedded::demo().await;
    let submitted = server.client().start("sleep 0.5").await;
    let server = server.restart(Server::builder().agent(Demo)).await;
    let task = server.client().settled(&submitted.id).await;
    assert_eq!(task.status.state, Completed);
    assert!(task.status.timestamp.since(submitted.status.timestamp) >= Duration::from_millis(500));
}

#[tokio::test]
async fn a_timer_fires_while_a_step_keeps_the_task_in_memory() {
    async fn agent(task: TaskContext) -> Result<()> {
        select! {
            result = task.step("endless", |_| std::future::pending()) => result,
            _ = task.sleep("deadline", A_MOMENT) => task.conclude("out of time"),
        }
    }

    let server = Embedded::with(agent).await;
    assert_eq!(status_text(&server.client().send("go").await), "out of time");
}

#[tokio::test]
async fn signals_are_taken_in_order_whether_they_come_early_late_or_around_a_restart() {
    async fn agent(task: TaskContext) -> Result<()> {
        task.ask("start", "Start?").await?;
        for _ in 0..3 {
            let word: String = task.wait_for("word").await?;
            task.emit(Artifact::text("words", word).appended()).await?;
        }
        Ok(())
    }

    let server = Embedded::with(agent).await;
    let id = server.client().send("go").await.id;
    for (name, word) in [("word", "early "), ("other", "unheard "), ("word", "and ")] {
        server.runtime().signal(&id, name, word).await.unwrap();
    }
    assert_eq!(server.client().state(&id).await, InputRequired);

    let server = server.restart(Server::builder().agent(agent)).await;
    let mut answer = message("yes");
    answer["taskId"] = id.as_str().into();
    let params = json!({ "message": answer });
    let mut events = server.client().stream("SendStreamingMessage", params).await.unwrap();
    read_chunks(&mut events, 2).await;

    let server = server.restart(Server::builder().agent(agent)).await;
    server.runtime().signal(&id, "word", "late").await.unwrap();
    assert_eq!(text(&server.client().settled(&id).await, "words"), "early and late");
}

#[tokio::test]
async fn a_signal_whose_wait_lost_a_race_is_kept_for_the_next_wait() {
    static NOTES: Notes = Notes::new();
    async fn agent(task: TaskContext) -> Result<()> {
        let stopped = task.cancellation();
        tokio::spawn(stopped.cancelled_owned().map(|()| NOTES.add("parked")));
        let verdict: String = loop {
            select! {
                verdict = task.wait_for("verdict") => break verdict?,
                _ = task.wait_for::<()>("reminder") => task.status("Still waiting").await?,
            }
        };
        task.ask("replay", "Replay?").await?;
        task.conclude(verdict)
    }

    let server = Embedded::with(agent).await;
    let id = server.client().start("go").await.id;
    NOTES.until("parked").await;

    // On a server that lacks the agent, both waits end before it can look at either.
    let server = server.restart(Server::builder().agent(Demo)).await;
    server.runtime().signal(&id, "reminder", ()).await.unwrap();
    server.runtime().signal(&id, "verdict", "approved").await.unwrap();

    let server = server.restart(Server::builder().agent(agent)).await;
    server.client().settled(&id).await;
    let task = server.client().answer(&id, "yes").await.unwrap();
    assert_eq!(history(&task), ["go", "Still waiting", "Replay?", "yes", "approved"]);
}

#[tokio::test]
async fn a_wait_for_a_signal_can_give_up() {
    async fn agent(task: TaskContext) -> Result<()> {
        let first = task.wait_for_within::<u8>("number", A_MOMENT).await?;
        task.ask("go on", "Go on?").await?;
        let second = task.wait_for_within::<u8>("number", FOR_EVER).await?;
        task.conclude(format!("{first:?}, {second:?}"))
    }

    let server = Embedded::with(agent).await;
    let id = server.client().send("go").await.id;
    server.runtime().signal(&id, "number", 7).await.unwrap();
    assert_eq!(status_text(&server.client().answer(&id, "yes").await.unwrap()), "None, Some(7)");
}

#[tokio::test]
async fn a_signal_needs_a_task_that_has_not_finished() {
    let server = Embedded::demo().await;
    let (runtime, finished) = (server.runtime(), server.client().send("echo").await.id);
    assert_eq!(runtime.signal(&"made-up".into(), "go", ()).await, Err(Error::TaskNotFound));
    assert!(matches!(runtime.signal(&finished, "go", ()).await, Err(Error::Unsupported(_))));
}
