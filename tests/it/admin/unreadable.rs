//! A log that cannot be read holds its one task, with the cause, and nothing is lost.

use std::time::{Duration, Instant};

use serde_json::json;
use taskhold::{
    Artifact, Builder, Server, TaskContext,
    model::TaskState::{Completed, InputRequired},
};

use super::{Admin, field, send_with_webhook};
use crate::support::{
    Database, Embedded, Notes, Receiver, eventually,
    inspect::{reaches, text},
    message,
};

const CANNOT: &str = "The task's log cannot be read: ";

/// Runs a step, asks, and says how many tasks came before it.
fn shop(notes: &'static Notes) -> Builder {
    let agent = move |task: TaskContext| async move {
        let order = task.message().text();
        task.step("charge", |_| async { Ok(notes.add(&order)) }).await?;
        task.ask("confirm", "Ship it?").await?;
        task.emit(Artifact::text("earlier", task.earlier_tasks(10).await?.len().to_string())).await
    };
    Server::builder().agent(agent).push_policy(Receiver::policy())
}

/// Sets the body of one of a task's records to an SQL expression.
async fn rewrite(server: &Embedded, id: &str, position: u32, body: &str) {
    let sql =
        format!("UPDATE log SET body = {body} WHERE task_id = '{id}' AND position = {position}");
    server.database.connect().await.execute(&sql).await;
}

#[tokio::test]
async fn a_damaged_record_holds_one_task_which_goes_on_after_a_repair() {
    static NOTES: Notes = Notes::new();
    let server = Embedded::start(shop(&NOTES)).await;
    let (admin, client, receiver) = (Admin(server.url()), server.client(), Receiver::start().await);
    let damaged = send_with_webhook(&client, "damaged", &Receiver::start().await).await;
    let id = &*damaged.id;
    rewrite(&server, id, 1, "'a secret' || body").await;

    let cause = format!("{CANNOT}record 1 of task {id} is damaged at line 1, column 1.");
    for (command, body) in [
        ("answer", json!({ "text": "yes" })),
        ("answer", json!({ "text": "yes", "questionId": "any" })),
        ("signal", json!({ "name": "go" })),
        ("resume", json!({})),
        ("cancel", json!({})),
    ] {
        let (_, refusal) = admin.post(&format!("tasks/{id}/{command}"), body).await.unwrap_err();
        assert!(refusal.contains(&cause), "{command}: {refusal}");
    }
    let page = admin.get(&format!("tasks/{id}")).await;
    assert_eq!(page["activity"], json!({ "kind": "mismatch", "text": cause }));
    assert_eq!([&page["held"], &page["unreadable"]], [true, true]);
    assert_eq!(field(&admin.get("tasks?held=true").await["tasks"], "id"), [id]);

    let mut sent = message("neighbor");
    sent["contextId"] = json!(damaged.context_id);
    let config = json!({ "taskPushNotificationConfig": { "url": receiver.url } });
    let neighbor = client.send_params(json!({ "message": sent, "configuration": config })).await;
    let neighbor = client.answer(&neighbor.unwrap().id, "yes").await.unwrap();
    assert_eq!((neighbor.status.state, &*text(&neighbor, "earlier")), (Completed, "1"));
    receiver.until("COMPLETED").await;

    assert_eq!(field(&admin.get("tasks").await["tasks"], "preview"), ["neighbor", ""]);
    for with_artifacts in [false, true] {
        let page = client.call("ListTasks", json!({ "includeArtifacts": with_artifacts })).await;
        let tasks = &page.unwrap()["tasks"];
        assert_eq!(field(tasks, "id"), [&neighbor.id, id]);
        assert_eq!(tasks[1]["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
        assert_eq!((tasks[0]["history"].is_array(), tasks[1].get("history")), (true, None));
    }

    rewrite(&server, id, 1, "substr(body, 9)").await;
    let server = server.restart(shop(&NOTES)).await;
    let (admin, client) = (Admin(server.url()), server.client());
    let is_released = async || (admin.get("overview").await["held"] == 0).then_some(());
    eventually("the hold ends", is_released).await;
    assert_eq!(client.get(id).await.unwrap(), damaged);
    assert_eq!(client.answer(id, "yes").await.unwrap().status.state, Completed);
    assert_eq!(NOTES.all(), ["damaged", "neighbor"]);
}

#[tokio::test]
async fn a_record_of_a_newer_version_says_so_and_its_task_runs_on_once_it_can_be_read() {
    static NOTES: Notes = Notes::new();
    let agent = |pause| {
        Server::builder().agent(move |task: TaskContext| async move {
            task.step("charge", |_| async { Ok(NOTES.add("charge")) }).await?;
            task.sleep("pause", pause).await
        })
    };
    let pause = Duration::from_secs(3);
    let server = Embedded::start(agent(pause)).await;
    let (admin, id) = (Admin(server.url()), server.client().start("go").await.id);
    admin.once_it_says(&id, "Sleeping").await;
    rewrite(&server, &id, 1, r#"replace(body, '{"v":2,', '{"v":3,')"#).await;

    let is_held = async || (admin.get("overview").await["held"] == 1).then_some(());
    eventually("the timer finds the task unreadable", is_held).await;
    let page = admin.once_it_says(&id, CANNOT).await;
    let cause = page["activity"]["text"].as_str().unwrap();
    assert!(cause.contains("a newer version of taskhold, in format 3"), "{cause}");

    // A tool that rewrites JSON may add spaces.
    rewrite(&server, &id, 1, r#"replace(body, '{"v":3,', '{"v": 2, ')"#).await;
    let server = server.restart(agent(pause)).await;
    reaches(&server.client(), &id, Completed).await;
    assert_eq!(NOTES.all(), ["charge"]);
}

#[tokio::test]
async fn a_lost_record_is_named_and_its_task_is_erased_with_no_wait_for_a_hook() {
    static NOTES: Notes = Notes::new();
    let server = Embedded::start(shop(&NOTES)).await;
    let (admin, client) = (Admin(server.url()), server.client());
    let id = client.start("go").await.id;
    reaches(&client, &id, InputRequired).await;
    let mut database = server.database.connect().await;
    database.execute("DELETE FROM log WHERE position = 2").await;

    assert!(client.answer(&id, "yes").await.is_err());
    admin.once_it_says(&id, &format!("{CANNOT}record 2 of task {id} is missing.")).await;
    let started = Instant::now();
    admin.delete(&format!("tasks/{id}")).await.unwrap();
    assert!(started.elapsed() < Duration::from_secs(10), "that is how long a hook is waited for");
    assert!(!database.finds("SELECT 1 FROM log").await);
    assert_eq!(admin.get("overview").await["held"], 0);
    assert_eq!(NOTES.all(), ["go"]);
}

/// Postgres stores no such text. SQLite does, and its driver then fails the whole query.
#[tokio::test]
async fn a_record_that_is_not_text_spares_the_tasks_that_are_read_with_it() {
    static NOTES: Notes = Notes::new();
    let server = Embedded::start_on(Database::sqlite(), shop(&NOTES)).await;
    let (admin, client) = (Admin(server.url()), server.client());
    let id = client.send("damaged").await.id;
    client.send("sound").await;
    rewrite(&server, &id, 1, "CAST(x'ff' AS TEXT)").await;

    assert_eq!(field(&admin.get("tasks").await["tasks"], "preview"), ["sound", ""]);
    admin.once_it_says(&id, CANNOT).await;
}
