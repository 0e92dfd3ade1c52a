//! `taskhold tasks`.

use super::*;
use crate::support::Embedded;

async fn listed(url: &str, filters: &[&str]) -> Vec<String> {
    let tasks = run(url, &[&["tasks", "list", "--json"], filters].concat()).await.json();
    tasks.as_array().unwrap().iter().map(|task| task["id"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_list_takes_every_page_up_to_its_limit() {
    let server = Embedded::demo().await;
    let mut ids = Vec::new();
    for text in ["a", "b", "c", "d", "e"] {
        ids.insert(0, settled(&server.url(), text).await);
    }
    assert_eq!(listed(&server.url(), &["--page-size", "2"]).await, ids);
    assert_eq!(listed(&server.url(), &["--page-size", "2", "--limit", "3"]).await, ids[..3]);

    let table = run(&server.url(), &["tasks", "list", "--page-size", "2"]).await;
    let (header, rows) = table.text().split_once('\n').unwrap();
    assert_eq!(rows.lines().map(|row| &row[..36]).collect::<Vec<_>>(), ids);
    assert!(rows.lines().all(|row| row.find("completed") == header.find("STATE")), "{table:?}");
}

#[tokio::test]
async fn each_filter_narrows_the_list() {
    let server = Embedded::demo().await;
    let url = &server.url();
    let asking = settled(url, "ask").await;
    let echo = run(url, &["send", "hi", "--context", "c", "--json"]).await.json()["task"].take();
    let (echo, since) =
        (echo["id"].as_str().unwrap(), echo["status"]["timestamp"].as_str().unwrap());

    assert_eq!(listed(url, &["--state", "input-required"]).await, [&*asking]);
    assert_eq!(listed(url, &["--context", "c"]).await, [echo]);
    assert_eq!(listed(url, &["--since", since]).await, [echo]);
    assert_eq!(listed(url, &["--since", "1h"]).await, [echo, &asking]);
    assert!(listed(url, &["--since", "2999-01-01"]).await.is_empty());
    run(url, &["tasks", "list", "--since", "soon"]).await.assert_failed(BAD_USAGE, "such as 2h");

    let shaped =
        run(url, &["tasks", "list", "--json", "--artifacts", "--history", "0"]).await.json();
    assert_eq!(shaped[0]["artifacts"][0]["name"], "echo");
    assert_eq!(shaped[0].get("history"), None);
}

#[tokio::test]
async fn get_shows_the_state_the_messages_and_the_artifacts() {
    let server = Embedded::demo().await;
    let id = &settled(&server.url(), "ask").await;
    run(&server.url(), &["send", "Ada", "--task", id]).await.text();

    let shown = run(&server.url(), &["tasks", "get", id]).await;
    for expected in [id, "completed", "agent  What is your name?", "greeting\nHello, Ada\n"] {
        assert!(shown.text().contains(expected), "{expected:?} in {shown:?}");
    }
    let task = run(&server.url(), &["tasks", "get", id, "--history", "1", "--json"]).await.json();
    assert_eq!(task["history"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_failed_task_and_a_failed_call_exit_differently() {
    let server = Embedded::demo().await;
    let failed = &settled(&server.url(), "fail").await;
    for command in ["get", "watch"] {
        run(&server.url(), &["tasks", command, failed])
            .await
            .assert_failed(TASK_FAILED, "as asked");
        run(&server.url(), &["tasks", command, "x"]).await.assert_failed(CALL_FAILED, "not found");
    }
    run(&server.url(), &["tasks", "cancel", failed]).await.assert_failed(CALL_FAILED, "no longer");
}

#[tokio::test]
async fn watch_stays_through_a_question_and_prints_an_event_a_line() {
    let server = Embedded::demo().await;
    let id = &settled(&server.url(), "ask").await;
    let mut watching =
        Running::start(&mut taskhold(&server.url(), &["tasks", "watch", id, "--json"]));
    let first: Value = serde_json::from_str(&watching.line().await).unwrap();
    assert_eq!(first["task"]["status"]["state"], "TASK_STATE_INPUT_REQUIRED");

    run(&server.url(), &["send", "Ada", "--task", id]).await.text();
    let ran = watching.finish().await;
    let events: Vec<Value> =
        ran.text().lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let [.., greeting, end] = &events[..] else { panic!("too few events: {events:?}") };
    assert_eq!(greeting["artifactUpdate"]["artifact"]["parts"][0]["text"], "Hello, Ada");
    assert_eq!(end["statusUpdate"]["status"]["state"], "TASK_STATE_COMPLETED");
}

#[tokio::test]
async fn a_cancel_succeeds_and_fails_whoever_watches() {
    let server = Embedded::demo().await;
    let sent = run(&server.url(), &["send", "stream 2 600000", "--no-wait"]).await;
    let id = sent.text().trim();
    let mut watching = Running::start(&mut taskhold(&server.url(), &["tasks", "watch", id]));
    watching.line().await;

    let canceled = run(&server.url(), &["tasks", "cancel", id]).await;
    assert_eq!(canceled.text(), format!("{id} is canceled\n"));
    watching.finish().await.assert_failed(TASK_FAILED, "was canceled");
}
