//! With no export, a request's trace context still reaches the calls that its task makes.

use serde_json::json;
use taskhold::{
    Artifact, Server, TaskContext,
    agent::{Result, trace_headers},
    agents::{Demo, Remote, Worker},
};

use super::{CALLER, STATE, traceparent, tracing};
use crate::support::{
    Embedded, Receiver,
    inspect::text,
    message,
    peer::{self, Peer},
};

/// Shows the headers that a step would send, after a question.
async fn agent(task: TaskContext) -> Result<()> {
    task.ask("go on", "Go on?").await?;
    let show = |_| {
        let headers = trace_headers();
        async move { Ok(headers.values().flat_map(|it| it.to_str()).collect::<Vec<_>>().join(" ")) }
    };
    task.emit(Artifact::text("headers", task.step("show", show).await?)).await
}

#[tokio::test]
async fn a_step_gets_the_first_messages_context_on_every_binding_and_after_a_restart() {
    let server = Embedded::with(agent).await;
    let mut tasks = Vec::new();
    for client in server.clients() {
        tasks.push(tracing(&client).send("go").await);
    }
    let server = server.restart(Server::builder().agent(agent)).await;
    let answering = server.client().header("traceparent", &traceparent("00000000000000bb"));
    for task in tasks {
        let done = answering.answer(&task.id, "yes").await.unwrap();
        assert_eq!(text(&done, "headers"), format!("{} {STATE}", traceparent(CALLER)));
    }
}

#[tokio::test]
async fn a_malformed_traceparent_is_ignored_with_its_state() {
    let server = Embedded::with(agent).await;
    for client in server.clients() {
        let client = client.header("traceparent", "00-nonsense").header("tracestate", STATE);
        let done = client.answer(&client.send("go").await.id, "yes").await.unwrap();
        assert_eq!(text(&done, "headers"), "");
    }
}

#[tokio::test]
async fn a_remote_agent_gets_the_context_of_each_task_and_of_no_other() {
    let remote = Peer::new(|_| peer::result(peer::completed("done"))).await;
    let server = Embedded::with(Remote::new("librarian", &remote.url)).await;
    tracing(&server.client()).send("one").await;
    server.client().send("two").await;

    let [traced, untraced] = &remote.calls("message/send")[..] else { panic!("two sends") };
    assert_eq!(traced.headers["traceparent"], traceparent(CALLER));
    assert_eq!(traced.headers["tracestate"], STATE);
    assert!(!untraced.headers.contains_key("traceparent"));
}

#[tokio::test]
async fn a_worker_gets_the_context_of_its_task() {
    let worker = Peer::raw(|_| None).await;
    let secret = "a-secret-for-the-worker-0123456789";
    let server =
        Embedded::with(Worker::new(worker.url.parse().unwrap(), secret).duplex(false)).await;
    tracing(&server.client()).start("go").await;
    assert_eq!(worker.until("POST").await.headers["traceparent"], traceparent(CALLER));
}

#[tokio::test]
async fn a_webhook_gets_the_context_of_the_call_that_registered_it() {
    let builder = Server::builder().agent(Demo).push_policy(Receiver::policy());
    let (server, receiver) = (Embedded::start(builder).await, Receiver::start().await);
    let configuration = json!({ "taskPushNotificationConfig": { "url": receiver.url } });
    let params = json!({ "message": message("hi"), "configuration": configuration });
    tracing(&server.client()).send_params(params).await.unwrap();
    for delivery in receiver.until("COMPLETED").await {
        assert_eq!(delivery.header("traceparent"), traceparent(CALLER));
    }
}
