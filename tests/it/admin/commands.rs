//! Sending, answering, canceling, signaling and redelivering.

use serde_json::json;
use taskhold::{
    Artifact, Server, TaskContext, Tenant, agent::Result, agents::Demo, model::TaskState::*,
};

use super::{Admin, send_with_webhook};
use crate::support::{
    Embedded, Receiver, Verdict, eventually,
    inspect::{reason, text},
};

#[tokio::test]
async fn an_operator_sends_as_the_tenants_one_caller_or_else_apart_from_all_of_them() {
    let acme = Tenant::new("acme", Demo).key("web", "web-key");
    let builder = Server::builder().agent(Demo).tenant(acme).admin_key("admin-key");
    let server = Embedded::start(builder).await;
    let admin = Admin(server.url());
    let send =
        async |tenant: &str, body| admin.post(&format!("tenants/{tenant}/messages"), body).await;
    let id = |reply: serde_json::Value| reply["task"]["id"].as_str().unwrap().to_owned();

    let open = id(send("default", json!({ "text": "hello" })).await.unwrap());
    assert_eq!(text(&server.client().settled(&open).await, "echo"), "hello");
    let web = server.client().header("authorization", "Bearer web-key");
    let own = id(send("acme", json!({ "text": "hello" })).await.unwrap());
    assert_eq!(reason(web.get(&own).await), "TASK_NOT_FOUND");
    let theirs = id(send("acme", json!({ "text": "hello", "caller": "key:web" })).await.unwrap());
    assert_eq!(web.settled(&theirs).await.status.state, Completed);

    assert!(send("default", json!({ "text": "reply" })).await.unwrap()["message"].is_object());
    assert_eq!(send("nobody", json!({ "text": "hello" })).await.unwrap_err().0, 404);
    assert!(send("default", json!({})).await.unwrap_err().1.contains("text: is required"));
}

#[tokio::test]
async fn an_operators_answer_goes_only_to_the_question_that_they_saw() {
    let server = Embedded::demo().await;
    let (admin, task) = (Admin(server.url()), server.client().send("ask").await);
    let (path, question) = (format!("tasks/{}/answer", task.id), task.status.message.unwrap());

    let stale = admin.post(&path, json!({ "text": "Bob", "questionId": "earlier" })).await;
    assert_eq!(stale, Err((400, "That question is no longer open".into())));
    admin.post(&path, json!({ "text": "Ada", "questionId": question.message_id })).await.unwrap();
    assert_eq!(text(&server.client().settled(&task.id).await, "greeting"), "Hello, Ada");
    assert_eq!(admin.post(&path, json!({ "text": "Eve" })).await.unwrap_err().0, 400);
}

#[tokio::test]
async fn an_operator_signals_and_cancels() {
    async fn agent(task: TaskContext) -> Result<()> {
        let code: u32 = task.wait_for("code").await?;
        task.emit(Artifact::text("code", code.to_string())).await
    }
    let server = Embedded::with(agent).await;
    let (admin, client) = (Admin(server.url()), server.client());
    let (signaled, canceled) = (client.start("a").await.id, client.start("b").await.id);

    let signal = json!({ "name": "code", "payload": 42 });
    admin.post(&format!("tasks/{signaled}/signal"), signal.clone()).await.unwrap();
    assert_eq!(text(&client.settled(&signaled).await, "code"), "42");
    admin.post(&format!("tasks/{canceled}/cancel"), json!({})).await.unwrap();
    assert_eq!(client.state(&canceled).await, Canceled);
    assert_eq!(admin.post("tasks/unknown/signal", signal).await.unwrap_err().0, 404);
}

#[tokio::test]
async fn redelivery_revives_a_webhook_that_had_stopped() {
    let server =
        Embedded::start(Server::builder().agent(Demo).push_policy(Receiver::policy())).await;
    let (admin, receiver) = (Admin(server.url()), Receiver::scripted([Verdict::Status(410)]).await);
    let id = send_with_webhook(&server.client(), "hello", &receiver).await.id;
    let probe = async || {
        let webhook = admin.get(&format!("tasks/{id}")).await["webhooks"][0].clone();
        (webhook["phase"] == "gone").then_some(webhook)
    };
    let webhook = eventually("the webhook is gone", probe).await;
    assert_eq!(webhook["host"], receiver.address.to_string());
    assert!(webhook["attempts"][0]["error"].as_str().unwrap().contains("410"));
    receiver.next().await;

    let redeliver = |config| format!("tasks/{id}/webhooks/{config}/redeliver");
    assert_eq!(admin.post(&redeliver("other"), json!({})).await.unwrap_err().0, 404);
    for body in [json!({}), json!({ "fromStart": true })] {
        admin.post(&redeliver("hook"), body).await.unwrap();
        for seq in 1..=4 {
            assert_eq!(receiver.next().await.seq(), seq);
        }
    }
}

#[tokio::test]
async fn the_list_finds_the_tasks_whose_webhooks_are_failing() {
    let server =
        Embedded::start(Server::builder().agent(Demo).push_policy(Receiver::policy())).await;
    let (admin, client) = (Admin(server.url()), server.client());
    let (down, up) = (Receiver::judging(|_| Verdict::Status(500)).await, Receiver::start().await);
    let failing = send_with_webhook(&client, "unheard", &down).await;
    let other = send_with_webhook(&client, "heard", &up).await;
    up.until("COMPLETED").await;

    let list = async |more: &str| admin.get(&format!("tasks?webhooks=failing{more}")).await;
    let probe = async || Some(list("").await).filter(|page| page["tasks"][0].is_object());
    assert_eq!(eventually("a failure is saved", probe).await["tasks"][0]["id"], *failing.id);
    for (more, total) in [
        (String::new(), 1),
        (format!("&contextId={}", failing.context_id), 1),
        (format!("&contextId={}", other.context_id), 0),
        ("&state=TASK_STATE_WORKING".into(), 0),
    ] {
        assert_eq!(list(&more).await["totalSize"], total, "{more}");
    }
}
