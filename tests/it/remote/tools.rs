//! A remote agent's skills, called from an agent written in Rust.

use futures_util::future::try_join_all;
use serde_json::json;
use taskhold::{
    Agent, Artifact, TaskContext,
    agent::{CanceledTask, Result},
    agents::Remote,
    model::TaskState,
};

use super::{remote, tasks};
use crate::support::{
    Embedded, eventually,
    inspect::{reaches, status_text, text},
    peer::Peer,
};

/// Hands each line of its message to the remote agent's first tool, all at once.
struct Caller(Remote);

impl Agent for Caller {
    async fn run(&self, task: TaskContext) -> Result<()> {
        let tool = task.step("tools", |_| self.0.tools()).await?.remove(0);
        let (task, tool, lines) = (&task, &tool, task.message().text());
        let calls = lines.lines().zip(["first", "second"]);
        let answers = try_join_all(calls.map(|(work, name)| self.0.call(task, name, tool, work)));
        task.emit(Artifact::text(&tool.name, answers.await?.join("\n"))).await
    }

    async fn on_cancel(&self, task: CanceledTask) -> Result<()> {
        self.0.cancel(&task, "first").await?;
        self.0.cancel(&task, "second").await
    }
}

#[tokio::test]
async fn a_tool_returns_the_peers_text_and_nothing_is_fetched_before_it_is_needed() {
    for peer in [Peer::minimal("Jane Austen").await, Peer::toolnexus("Jane Austen").await] {
        let server = Embedded::with(Caller(remote(&peer.url))).await;
        assert_eq!(peer.seen().len(), 0);

        let task = server.client().send("Who wrote Emma?").await;
        assert_eq!(text(&task, "librarian_lookup"), "Jane Austen");
        assert_eq!(task.artifacts.len(), 1);
        assert_eq!(peer.calls("GET").len(), 1);
        let sent = &peer.until("message/send").await.params["message"];
        assert_eq!(sent["parts"][0]["text"], "Who wrote Emma?");
        assert_eq!(sent["metadata"]["skillId"], "lookup");
    }
}

#[tokio::test]
async fn tool_names_are_distinct_and_fit_for_a_chat_api() {
    let long = "x".repeat(100);
    let named = |skills| async move {
        let peer = Peer::with_card(json!({ "skills": skills }), |_| None).await;
        Vec::from_iter(remote(&peer.url).tools().await.unwrap().into_iter().map(|tool| tool.name))
    };
    let names = named(json!(["look up", "look.up", long, long])).await;
    assert_eq!(names[..2], ["librarian_look_up", "librarian_look_up_2"]);
    assert!(names[2] != names[3] && names[3].len() <= 64, "{names:?}");
    assert_eq!(named(json!([])).await, ["librarian"]);
}

#[tokio::test]
async fn calls_that_are_joined_take_turns_at_asking() {
    let behind = Embedded::demo().await;
    let server = Embedded::with(Caller(remote(&behind.url()))).await;
    let mut task = server.client().send("ask\nask").await;
    for name in ["Ada", "Grace"] {
        assert_eq!(status_text(&task), "What is your name?");
        task = server.client().answer(&task.id, name).await.unwrap();
    }
    let mut greetings = Vec::from_iter(task.artifacts[0].to_text().lines().map(String::from));
    greetings.sort();
    assert_eq!(greetings, ["Hello, Ada", "Hello, Grace"]);
}

#[tokio::test]
async fn a_remote_failure_is_the_calls_error() {
    let behind = Embedded::demo().await;
    let server = Embedded::with(Caller(remote(&behind.url()))).await;
    let task = server.client().send("fail").await;
    assert_eq!(status_text(&task), "The agent librarian failed: This task failed, as asked.");
}

#[tokio::test]
async fn a_cancel_hook_cancels_each_call() {
    let behind = Embedded::demo().await;
    let server = Embedded::with(Caller(remote(&behind.url()))).await;
    let ours = server.client().start("sleep 600\nsleep 601").await;
    let both = async || Some(tasks(&behind).await).filter(|tasks| tasks.len() == 2);
    let theirs = eventually("both calls have arrived", both).await;

    server.client().cancel(&ours.id).await.unwrap();
    for task in theirs {
        reaches(&behind.client(), &task.id, TaskState::Canceled).await;
    }
}
