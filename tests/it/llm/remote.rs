//! Remote agents as tools. The peer is the demo agent, whose skills become `peer_echo` and so on.

use serde_json::json;
use taskhold::model::TaskState;

use super::{Rig, assert_says};
use crate::support::{
    Embedded, eventually,
    inspect::{reaches, task_count},
};

const ASK: (&str, &str) = ("peer_ask", r#"{"task":"ask"}"#);

async fn rig() -> (Rig, Embedded) {
    let peer = Embedded::demo().await;
    let entry = format!("tools = ['peer']\n[agents.peer]\nkind = 'a2a'\ncard = '{}'", peer.url());
    (Rig::start(&entry).await, peer)
}

/// The id of the peer's only task, once it has one.
async fn only_task(peer: &Embedded) -> String {
    let probe = async || {
        let page = peer.client().call("ListTasks", json!({})).await.unwrap();
        page["tasks"][0]["id"].as_str().map(String::from)
    };
    eventually("the peer has a task", probe).await
}

#[tokio::test]
async fn a_skill_is_a_tool_whose_result_or_failure_the_model_is_told() {
    let (mut rig, _peer) = rig().await;
    let task = rig.client.start("Go").await;
    let prompt = rig.model.next().await;
    let echo = &prompt.body["tools"][0]["function"];
    assert_eq!(echo["name"], "peer_echo");
    assert_eq!(echo["parameters"]["required"], json!(["task"]));
    prompt.call(&[
        ("peer_echo", r#"{"task":"Hello"}"#),
        ("peer_fail", r#"{"task":"fail"}"#),
        ("peer_echo", r#"{"task":7}"#),
    ]);
    let results = rig.results(&task).await;
    assert_eq!(results[0], "Hello");
    assert_says(&results[1], "This task failed, as asked.");
    assert_says(&results[2], "must be text");
}

#[tokio::test]
async fn questions_reach_the_caller_in_turn_and_a_crash_starts_no_task_twice() {
    let (mut rig, peer) = rig().await;
    let task = rig.client.start("Go").await;
    rig.model.next().await.call(&[ASK, ASK]);
    assert_says(&rig.reply(&task, "Ada").await, "What is your name?");
    rig.ends(&task, TaskState::InputRequired).await;
    rig = rig.crash().await;
    rig.reply(&task, "Bo").await;

    let mut results = rig.results(&task).await;
    results.sort();
    assert_eq!(results, ["Hello, Ada", "Hello, Bo"]);
    assert_eq!(task_count(&peer.client()).await, 2);
}

#[tokio::test]
async fn a_cancel_is_passed_on_to_the_remote_task() {
    let (mut rig, peer) = rig().await;
    let task = rig.client.start("Go").await;
    rig.model.next().await.call(&[("no_such_tool", "{}")]);
    rig.model.next().await.call(&[("no_such_tool", "{}"), ASK]);
    rig.ends(&task, TaskState::InputRequired).await;
    rig.client.cancel(&task.id).await.unwrap();
    reaches(&peer.client(), &only_task(&peer).await, TaskState::Canceled).await;
}
