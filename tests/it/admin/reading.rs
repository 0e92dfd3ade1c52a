//! The overview, the list and a task's page.

use std::{future::pending, time::Duration};

use reqwest::Method;
use serde_json::{Value, json};
use taskhold::{
    Limits, Server, Step, TaskContext, Tenant,
    agent::{Error, Result},
    agents::Demo,
};

use super::{Admin, field, operations};
use crate::support::{
    Binding, Client, Database, Embedded, Host, Notes, Process, eventually, http, inspect::metric,
};

#[tokio::test]
async fn the_list_spans_tenants_and_callers_and_pages_newest_first() {
    let acme = Tenant::new("acme", Demo).key("ops", "ops-key").key("web", "web-key");
    let builder = Server::builder().agent(Demo).tenant(acme).admin_key("admin-key");
    let server = Embedded::start(builder).await;
    let admin = Admin(server.url());
    let acme = Client::new(&format!("{}/acme", server.url()), Binding::Rest);
    let with_key = |key: &str| acme.header("authorization", &format!("Bearer {key}"));
    let first = server.client().send("one").await;
    with_key("ops-key").send("fail").await;
    with_key("web-key").send("ask").await;
    server.client().send("four").await;

    let page = admin.get("tasks?pageSize=3&state=&tenant=").await;
    assert_eq!(field(&page["tasks"], "preview"), ["four", "ask", "fail"]);
    assert_eq!(field(&page["tasks"], "caller"), ["anonymous", "key:web", "key:ops"]);
    assert_eq!(page["tasks"][1]["statusText"], "What is your name?");
    let token = page["nextPageToken"].as_str().unwrap();
    let rest = admin.get(&format!("tasks?pageToken={token}")).await;
    assert_eq!(field(&rest["tasks"], "id"), [&*first.id]);
    assert_eq!((&rest["totalSize"], &rest["nextPageToken"]), (&json!(4), &json!("")));

    for (query, expected) in [
        ("tenant=acme".into(), &["ask", "fail"][..]),
        ("caller=key%3Aops".into(), &["fail"]),
        ("state=TASK_STATE_COMPLETED".into(), &["four", "one"]),
        (format!("contextId={}", first.context_id), &["one"]),
        ("since=2999-01-01T00:00:00Z".into(), &[]),
        ("tenant=%27%20OR%201%3D1--".into(), &[]),
    ] {
        let page = admin.get(&format!("tasks?{query}")).await;
        assert_eq!(field(&page["tasks"], "preview"), expected, "{query}");
        assert_eq!(page["totalSize"], expected.len(), "{query}");
    }
    let other_list = format!("tenant=acme&pageToken={token}");
    for query in ["state=stuck", "since=today", "pageSize=0", "caller=%00", "tenat=a", &other_list]
    {
        let refused = admin.call(Method::GET, &format!("tasks?{query}"), json!({})).await;
        assert_eq!(refused.unwrap_err().0, 400, "{query}");
    }
}

#[tokio::test]
async fn a_tasks_page_says_what_it_is_doing_and_times_each_attempt() {
    static NOTES: Notes = Notes::new();
    async fn agent(task: TaskContext) -> Result<()> {
        let flaky = Step::new("fetch").retries(1).backoff(Duration::ZERO);
        task.step(flaky, |step| async move {
            if step.attempt() == 1 {
                return Err("connection refused".into());
            }
            NOTES.until("fetched").await;
            Ok(7)
        })
        .await?;
        task.ask("confirm", "Go on?").await?;
        task.wait_for::<String>("approval").await?;
        task.sleep("cool off", Duration::from_hours(1)).await
    }
    let server = Embedded::with(agent).await;
    let (admin, client) = (Admin(server.url()), server.client());
    let id = client.start("go").await.id;

    let page = admin.once_it_says(&id, r#"Running the step "fetch", attempt 2."#).await;
    assert_eq!(operations(&page), ["fetch retried", "fetch running"]);
    assert_eq!(page["timeline"][2]["error"], "connection refused");
    assert_eq!(page["timeline"][3].get("endedAt"), None);
    tokio::time::sleep(Duration::from_millis(250)).await;
    NOTES.add("fetched");
    let page = admin.once_it_says(&id, r#"Waiting for an answer to "confirm"."#).await;
    assert_eq!(page["timeline"][3]["result"], "7");
    assert!(page["timeline"][3]["durationMs"].as_u64().unwrap() >= 250, "it ran for that long");

    admin.post(&format!("tasks/{id}/answer"), json!({ "text": "yes" })).await.unwrap();
    admin.once_it_says(&id, r#"Waiting for the signal "approval"."#).await;
    server.runtime().signal(&id, "approval", "a secret").await.unwrap();
    let page = admin.once_it_says(&id, r#"Sleeping on the timer "cool off" until 2"#).await;
    assert!(!page.to_string().contains("a secret"));

    let get = || http().get(format!("{}/admin/tasks/{id}", server.url()));
    let tag = get().send().await.unwrap().headers()["etag"].clone();
    assert_eq!(get().header("if-none-match", &tag).send().await.unwrap().status(), 304);
    client.cancel(&id).await.unwrap();
    assert_eq!(get().header("if-none-match", &tag).send().await.unwrap().status(), 200);
    let page = admin.once_it_says(&id, "Canceled.").await;
    let rest = ["confirm answered", "approval signaled", "cool off abandoned"];
    assert_eq!(operations(&page)[2..], rest);
}

#[tokio::test]
async fn a_step_that_a_crash_cut_short_shows_as_interrupted() {
    async fn agent(task: TaskContext) -> Result<()> {
        task.step("slow", |_| pending::<Result<()>>()).await
    }
    let host = Host::new(Server::builder().agent(agent)).await;
    let server = host.start().await;
    let id = server.client().start("go").await.id;
    Admin(server.url.clone()).once_it_says(&id, "Running the step").await;
    server.kill().await;

    let server = host.start().await;
    let says = r#"Running the step "slow". Its node died once"#;
    let admin = Admin(server.url.clone());
    let has_resumed = |page: &Value| operations(page) == ["slow interrupted", "slow running"];
    let probe = async || Some(admin.once_it_says(&id, says).await).filter(has_resumed);
    eventually("the step runs again", probe).await;
}

#[tokio::test]
async fn a_long_timeline_keeps_its_latest_items_and_clips_their_text() {
    async fn agent(task: TaskContext) -> Result<()> {
        let step = |index| task.step(format!("step {index}"), |_| async { Ok(()) });
        futures_util::future::try_join_all((0..1100).map(step)).await?;
        Err(Error::fail("é".repeat(5000)))
    }
    let server = Embedded::with(agent).await;
    let id = server.client().send("go").await.id;
    let page = Admin(server.url()).once_it_says(&id, "Failed: ééé").await;
    assert_eq!(
        (page["timeline"].as_array().unwrap().len(), &page["timelineOmitted"]),
        (200, &json!(903))
    );
    assert_eq!(page["timeline"][199]["text"], "é".repeat(1000) + "…");
}

#[tokio::test]
async fn a_queued_task_and_one_whose_agent_is_gone_say_so() {
    let tenant = Tenant::new("default", Demo).limits(Limits::default().max_running(1));
    let server = Embedded::start(Server::builder().tenant(tenant)).await;
    server.client().start("steps 10000 100").await;
    let id = server.client().start("hello").await.id;
    Admin(server.url()).once_it_says(&id, "Queued").await;

    let server = server.restart(Server::builder().agent(async |_: TaskContext| Ok(()))).await;
    let says = r#"Waiting for a node that has the agent "demo" of "default"."#;
    Admin(server.url()).once_it_says(&id, says).await;
}

#[tokio::test]
async fn the_overview_and_the_gauges_agree_with_what_is_stored() {
    let database = Database::new().await;
    let config =
        "[tenants.default]\nagent = 'demo'\nlimits.max_running = 1\n[tenants.idle]\nagent = 'demo'";
    std::fs::write(database.dir().join("taskhold.toml"), config).unwrap();
    let server = Process::start(&database).await;
    let (admin, client) = (Admin(server.url.clone()), server.client());
    let erased = client.send("one").await;
    for text in ["two", "fail", "ask"] {
        client.send(text).await;
    }
    admin.delete(&format!("tasks/{}", erased.id)).await.unwrap();
    for text in ["steps 1 600000", "queued", "queued too"] {
        client.start(text).await;
    }

    let overview = admin.get("overview").await;
    assert_eq!(field(&overview["tenants"], "id"), ["default", "idle"]);
    let states = json!({
        "TASK_STATE_COMPLETED": 1, "TASK_STATE_FAILED": 1, "TASK_STATE_INPUT_REQUIRED": 1,
        "TASK_STATE_WORKING": 1, "TASK_STATE_SUBMITTED": 2,
    });
    let latest = overview["samples"].as_array().unwrap().last().unwrap();
    assert_eq!((&overview["tenants"][0]["states"], &latest["states"]), (&states, &states));
    assert_eq!(latest["finished"], json!({ "TASK_STATE_COMPLETED": 2, "TASK_STATE_FAILED": 1 }));
    assert_eq!(latest["queued"], 2);
    for (series, value) in [
        ("taskhold_queued_tasks", 2.0),
        (r#"taskhold_tasks{state="TASK_STATE_COMPLETED"}"#, 1.0),
        (r#"taskhold_tasks_erased_total{reason="operator"}"#, 1.0),
    ] {
        assert_eq!(metric(&server.url, series).await, Some(value), "{series}");
    }
    assert!(metric(&server.url, "taskhold_oldest_queued_seconds").await > Some(0.0));
}
