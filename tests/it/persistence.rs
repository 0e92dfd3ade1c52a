//! What a client was told is on disk, exactly, and nothing is told that is not.

use futures_util::future::join_all;
use serde_json::json;
use taskhold::{
    Artifact, Server, StartError, TaskContext, agent::Result, agents::Demo, model::TaskState::*,
};

use crate::support::{
    Binding, Client, Database, Embedded, Notes, Process,
    inspect::{assembled, assert_invalid, opening, reason, states, task_count, text},
    message,
};

#[tokio::test]
async fn a_store_that_refuses_writes_refuses_new_tasks_and_keeps_running_ones() {
    static NOTES: Notes = Notes::new();
    async fn agent(task: TaskContext) -> Result<()> {
        task.step("work", |_| async {
            NOTES.add("began");
            NOTES.until("outage").await;
            task.emit(Artifact::text("result", "saved")).await
        })
        .await?;
        NOTES.add("went on");
        Ok(())
    }

    let server = Embedded::with(agent).await;
    let client = server.client();
    let mut events = client.send_streaming("running").await;
    let id = opening(&mut events).await.id;
    NOTES.until("began").await;

    let outage = server.database.refuse_writes().await;
    NOTES.add("outage");
    let params = json!({ "message": message("new") });
    let sends = server
        .clients()
        .map(async |client| client.send_params(json!({ "message": message("new") })).await);
    let (sent, resendable) = tokio::join!(join_all(sends), client.send_params(params.clone()));
    for refused in sent.into_iter().chain([resendable]).map(Result::unwrap_err) {
        assert_eq!(refused.reason, "UNAVAILABLE");
        assert_eq!(refused.message, "The server is unavailable; try again shortly");
    }
    assert_eq!(NOTES.all(), ["began", "outage"], "no step starts or returns unsaved");
    // A database that refuses writes may refuse reads too.
    if let Ok(task) = client.get(&id).await {
        assert_eq!((task.status.state, task.artifacts), (Working, vec![]));
    }
    outage.end().await;

    let items = events.rest().await;
    assert_eq!(states(&items), [Working, Completed]);
    assert_eq!(assembled(&items, "result"), "saved");
    assert_eq!(NOTES.all(), ["began", "outage", "went on"]);
    assert_eq!(task_count(&client).await, 1);
    assert_eq!(client.send_params(params).await.unwrap().status.state, Completed);
}

#[tokio::test]
async fn an_answer_that_could_not_be_saved_leaves_the_question_open() {
    let server = Embedded::demo().await;
    let client = server.client();
    let parked = client.send("ask").await;

    let outage = server.database.refuse_writes().await;
    assert_eq!(reason(client.answer(&parked.id, "Ada").await), "UNAVAILABLE");
    outage.end().await;

    assert_eq!(client.get(&parked.id).await.unwrap(), parked);
    let task = client.answer(&parked.id, "Grace").await.unwrap();
    assert_eq!(text(&task, "greeting"), "Hello, Grace");
}

#[tokio::test]
async fn numbers_and_text_come_back_as_they_were_sent() {
    let data = json!({
        "numbers": [1, 1.0, 0.1, -0.0, 9_007_199_254_740_993_u64, u64::MAX, i64::MIN, 2.638_344_616_030_823e-256],
        "text": "a NUL \0, a line\u{2028}break and \u{1F980}",
    });
    let mut sent = message("unused");
    sent["parts"] = json!([{ "data": data, "metadata": data }, { "data": null }]);
    sent["metadata"] = data;

    let server = Embedded::demo().await;
    let id = server.client().send_params(json!({ "message": sent })).await.unwrap().id;
    let server = server.restart(Server::builder().agent(Demo)).await;
    for &binding in Binding::JSON {
        let client = Client::new(&server.url(), binding);
        let task = client.call("GetTask", json!({ "id": id })).await.unwrap();
        assert_eq!(task["history"][0]["parts"], sent["parts"]);
        assert_eq!(task["history"][0]["metadata"], sent["metadata"]);
        assert_eq!(task["artifacts"][0]["parts"], sent["parts"]);
    }
}

#[tokio::test]
async fn a_clients_id_is_kept_exactly_or_refused() {
    let server = Embedded::demo().await;
    for client in server.clients() {
        for field in ["contextId", "messageId"] {
            let send = async |id: &str| {
                let mut message = message("echo");
                message[field] = id.into();
                client.send_params(json!({ "message": message })).await
            };
            for kept in ["x".repeat(37), "é".repeat(128), "it's; 100% \"odd\" /?".into()] {
                let id = send(&kept).await.unwrap().id;
                let task = client.call("GetTask", json!({ "id": id })).await.unwrap();
                assert_eq!(task["history"][0][field], kept);
            }
            for refused in ["x".repeat(257), "é".repeat(129), "x".repeat(10_000), "a\0b".into()] {
                assert_invalid(send(&refused).await, field);
            }
        }
    }
}

#[tokio::test]
async fn a_second_server_on_one_sqlite_file_refuses_to_start() {
    let first = Embedded::start_on(Database::sqlite(), Server::builder().agent(Demo)).await;
    let second = Embedded::prepare(Server::builder().agent(Demo), &first.database);
    let error = second.start().await.unwrap_err();
    assert!(matches!(error, StartError::Store(_)), "{error:?}");
    assert!(error.to_string().contains("another server is using it"), "{error}");
    assert_eq!(first.client().send("echo").await.status.state, Completed);
}

#[tokio::test]
async fn of_eight_processes_that_start_on_an_empty_sqlite_file_one_migrates_it_and_serves() {
    let database = Database::sqlite();
    let starts = (0..8).map(async |_| {
        Process::try_spawn(Process::command(&database).stderr(std::process::Stdio::null())).await
    });
    let servers: Vec<_> = join_all(starts).await.into_iter().flatten().collect();
    assert_eq!(servers.len(), 1);
    assert_eq!(servers[0].client().send("echo").await.status.state, Completed);
}

#[tokio::test]
async fn a_cancel_that_could_not_be_saved_does_not_interrupt_the_running_step() {
    static NOTES: Notes = Notes::new();
    async fn agent(task: TaskContext) -> Result<()> {
        task.step("work", |_| async {
            NOTES.add("began");
            NOTES.until("over").await;
            Ok(())
        })
        .await
    }

    let server = Embedded::with(agent).await;
    let client = server.client();
    let id = client.start("go").await.id;
    NOTES.until("began").await;

    let outage = server.database.refuse_writes().await;
    assert_eq!(reason(client.cancel(&id).await), "UNAVAILABLE");
    outage.end().await;
    NOTES.add("over");

    assert_eq!(client.settled(&id).await.status.state, Completed);
    assert_eq!(NOTES.all(), ["began", "over"]);
}
