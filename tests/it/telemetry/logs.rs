//! What the log says, and what it never does.

use std::{env, fs};

use axum::{Json, http::StatusCode};
use serde_json::{Value, json};
use taskhold::{Server, TaskContext, agent::Result, model::TaskState};

use super::{TRACE, configure, log, logging, peer_tools, refusal, stop, tracing};
use crate::support::{
    Database, Embedded, Host, Model, Process, Receiver, Verdict, eventually, message,
};

/// Goes wherever a client, an operator or another server can put text.
const CANARY: &str = "swordfish";

fn objects(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[tokio::test]
async fn the_default_log_says_nothing_of_tasks_that_end_as_their_agent_meant() {
    let database = Database::new().await;
    let server = Process::spawn(&mut logging(&database, "")).await;
    for text in ["hi", "steps 2 0", "ask", "reply me", "fail", "reject"] {
        server.client().send(text).await;
    }
    stop(server).await;
    let log = log(&database);
    let [budgets, stopping] = Vec::from_iter(log.lines())[..] else { panic!("{log}") };
    assert!(budgets.contains(" INFO taskhold::server::capacity: budgets"), "{log}");
    assert!(stopping.contains(" INFO taskhold::server::builder: stopping"), "{log}");
}

#[tokio::test]
async fn a_panic_is_json_that_names_its_tenant_task_and_trace_at_any_level() {
    let database = Database::new().await;
    let server = Process::spawn(logging(&database, "error").args(["--log-format", "json"])).await;
    let task = tracing(&server.client()).send("panic").await;
    stop(server).await;

    let lines = objects(&log(&database));
    let messages: Vec<_> = lines.iter().map(|line| &line["message"]).collect();
    assert_eq!(messages, ["a panic", "the agent failed: its timeline, or `agent=debug`, says why"]);
    for line in &lines {
        let fields = ["level", "tenant", "task", "trace_id"].map(|name| &line[name]);
        assert_eq!(fields, ["ERROR", "default", &*task.id, TRACE]);
    }
    assert_eq!(lines[0]["cause"], "the demo agent was asked to panic");
    assert!(lines[0]["location"].as_str().unwrap().contains("demo.rs"));
}

#[tokio::test]
async fn no_content_and_no_secret_is_logged_at_the_finest_level() {
    let (database, mut model) = (Database::new().await, Model::start().await);
    let (peer, receiver) =
        (Embedded::demo().await, Receiver::scripted([Verdict::Status(410)]).await);
    let tools = peer_tools(&format!("{}?key={CANARY}", peer.url()));
    configure(&database, &model, &format!("api_key = '{CANARY}-key'\n{tools}"));
    let key = format!("{CANARY}-0123456789-0123456789");
    let mut command = logging(&database, "taskhold=trace,agent=trace");
    command.env("TASKHOLD_LOG_FORMAT", "json").env("TASKHOLD_API_KEY", &key);
    let server = Process::spawn(&mut command).await;
    let client = server.client().header("authorization", &format!("Bearer {key}"));

    let mut message = message(CANARY);
    message["contextId"] = json!(CANARY);
    message["metadata"] = json!({ CANARY: CANARY });
    let webhook = json!({ "url": format!("{}?{CANARY}", receiver.url), "token": CANARY });
    let configuration = json!({ "returnImmediately": true, "taskPushNotificationConfig": webhook });
    let params = json!({ "message": message, "configuration": configuration });
    let id = client.send_params(params).await.unwrap().id;
    let echo = json!({ "task": CANARY }).to_string();
    model.next().await.call(&[
        ("peer_echo", &echo),
        (CANARY, CANARY),
        ("peer_ask", r#"{"task":"ask"}"#),
    ]);
    assert_eq!(client.settled(&id).await.status.state, TaskState::InputRequired);
    let refuse = async {
        for status in [StatusCode::BAD_GATEWAY, StatusCode::BAD_REQUEST] {
            model.next().await.respond((status, Json(json!({ "error": format!("{CANARY}s") }))));
        }
    };
    let (failed, ()) = tokio::join!(client.answer(&id, CANARY), refuse);
    assert!(failed.unwrap().status.message.unwrap().text().contains(CANARY));

    client.get(CANARY).await.unwrap_err();
    client.call(CANARY, json!({})).await.unwrap_err();
    client.call("ListTasks", json!({ "pageToken": CANARY })).await.unwrap_err();
    server
        .client()
        .header("authorization", &format!("Bearer {CANARY}"))
        .get(&id)
        .await
        .unwrap_err();
    let gave_up = async || log(&database).contains("giving up on a webhook").then_some(());
    eventually("the webhook is given up on", gave_up).await;
    stop(server).await;

    let log = log(&database);
    assert!(!log.contains(CANARY), "{log}");
    let lines = objects(&log);
    for (message, field) in [
        ("a call ended", "operation"),
        ("an attempt ended", "step"),
        ("a run ended", "outcome"),
        ("giving up on a webhook's events", "config"),
    ] {
        let line = lines.iter().find(|line| line["message"] == message).expect(message);
        assert_eq!([&line["tenant"], &line["task"]], ["default", &*id], "{line}");
        assert!(line[field].is_string(), "{line}");
    }
    assert!(lines.iter().any(|line| line["reason"] == "UNAUTHENTICATED"));
}

#[tokio::test]
async fn an_agents_own_error_is_logged_escaped_and_only_on_request() {
    async fn agent(task: TaskContext) -> Result<()> {
        task.step("parse", |_| async { Err(task.message().text().into()) }).await
    }

    if let Ok(filter) = env::var("TEST_LOGS") {
        let file = fs::File::create("log").unwrap();
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(file).init();
    }
    let host = Host::new(Server::builder().agent(agent)).await;
    for (filter, quotes) in [("info,taskhold=trace", 0), ("info,agent=debug", 1)] {
        let server = Process::spawn(host.command().env("TEST_LOGS", filter)).await;
        server.client().send(&format!("{CANARY}\n\u{7}{CANARY}")).await;
        server.kill().await;

        let log = log(&host.database);
        assert_eq!(log.lines().filter(|line| line.contains(CANARY)).count(), quotes, "{log}");
        assert!(log.contains("the agent failed") && !log.contains('\u{7}'), "{log}");
    }
}

#[tokio::test]
async fn a_misspelt_level_silences_nothing() {
    let database = Database::new().await;
    let server = Process::spawn(&mut logging(&database, "debgu")).await;
    server.client().send("panic").await;
    stop(server).await;
    assert!(log(&database).contains("the agent failed"));
}

#[tokio::test]
async fn a_filter_or_a_format_that_cannot_be_read_stops_the_start() {
    assert!(refusal("TASKHOLD_LOG", "taskhold=loud", &[]).await.contains("TASKHOLD_LOG is not"));
    assert!(refusal("TASKHOLD_LOG_FORMAT", "xml", &[]).await.contains("text, json"));
}
