//! Agents that send what they should not.

use axum::{
    Json, Router,
    routing::{get, post},
};
use serde_json::json;
use tokio::net::TcpListener;

use super::*;

/// Clears the screen, sets the title, returns to the margin, and reverses the text.
const NASTY: &str = "<\x1b[2J\x1b]0;title\x07\r\u{9b}1A\x7f\u{202e}>";

/// An agent with [`NASTY`] in every string. It answers from a call's method and parameters.
async fn stranger(answer: fn(&str, &Value) -> Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let card = Json(json!({
        "name": NASTY, "description": NASTY, "version": NASTY,
        "supportedInterfaces": [
            { "url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0" },
            { "url": NASTY, "protocolBinding": NASTY, "protocolVersion": NASTY },
        ],
        "defaultInputModes": [NASTY],
        "skills": [{ "id": NASTY, "name": NASTY, "description": NASTY, "examples": [NASTY] }],
    }));
    let call = async move |Json(call): Json<Value>| {
        let mut reply = answer(call["method"].as_str().unwrap(), &call["params"]);
        (reply["jsonrpc"], reply["id"]) = ("2.0".into(), call["id"].clone());
        Json(reply)
    };
    let routes =
        Router::new().route("/.well-known/agent-card.json", get(card)).route("/", post(call));
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

fn task(state: &Value) -> Value {
    let parts = json!([
        { "text": NASTY },
        { "data": { NASTY: NASTY } },
        { "url": NASTY, "filename": NASTY, "mediaType": NASTY },
    ]);
    let message = json!({ "messageId": NASTY, "role": "ROLE_AGENT", "parts": parts });
    json!({
        "id": format!("{NASTY}\n"), "contextId": NASTY, "metadata": { NASTY: NASTY },
        "status": { "state": state, "message": message },
        "history": [message],
        "artifacts": [
            { "artifactId": "1", "parts": parts },
            { "artifactId": NASTY, "parts": parts },
        ],
    })
}

/// Answers with a task in the state that the message's text, or the task's id, names.
fn obliging(method: &str, params: &Value) -> Value {
    match method {
        "SendMessage" => {
            json!({ "result": { "task": task(&params["message"]["parts"][0]["text"]) } })
        }
        "ListTasks" => json!({ "result": { "tasks": [task(&json!("TASK_STATE_FAILED"))] } }),
        _ if params["id"] == "error" => json!({ "error": { "code": -32603, "message": NASTY } }),
        _ => json!({ "result": task(&params["id"]) }),
    }
}

#[tokio::test]
async fn no_control_character_of_an_agents_is_printed_raw() {
    let url = stranger(obliging).await;
    for arguments in [
        &["card"][..],
        &["send", "TASK_STATE_COMPLETED"],
        &["send", "TASK_STATE_COMPLETED", "--no-wait"],
        &["send", "TASK_STATE_FAILED"],
        &["send", "TASK_STATE_INPUT_REQUIRED"],
        &["send", "TASK_STATE_INPUT_REQUIRED", "--prompt", "always"],
        &["tasks", "list"],
        &["tasks", "get", "TASK_STATE_REJECTED"],
        &["tasks", "get", "error"],
        &["tasks", "watch", "TASK_STATE_COMPLETED"],
        &["tasks", "cancel", "TASK_STATE_CANCELED"],
    ] {
        for format in [&[][..], &["--json"]] {
            let Ran { stdout, stderr, .. } = run(&url, &[arguments, format].concat()).await;
            let printed = stdout + &stderr;
            assert!(printed.contains("[2J"), "{arguments:?} left the text out: {printed:?}");
            let is_plain = |c| matches!(c, ' '..='~' | '\n' | '…' | '\u{fffd}');
            assert!(printed.chars().all(is_plain), "{arguments:?} printed {printed:?}");
        }
    }
}

#[tokio::test]
async fn json_keeps_the_exact_text() {
    let url = stranger(obliging).await;
    assert_eq!(run(&url, &["card", "--json"]).await.json()["name"], NASTY);
    assert_eq!(run(&url, &["tasks", "list", "--json"]).await.json()[0]["contextId"], NASTY);
}

#[tokio::test]
async fn an_id_cannot_add_a_line() {
    let url = stranger(obliging).await;
    let sent = run(&url, &["send", "TASK_STATE_WORKING", "--no-wait"]).await;
    assert!(sent.text().ends_with(">\\n\n"), "{sent:?}");
    assert_eq!(run(&url, &["tasks", "list"]).await.text().lines().count(), 2);
}

#[tokio::test]
async fn a_list_that_goes_in_circles_is_an_error() {
    let url = stranger(|_, _| json!({ "result": { "tasks": [], "nextPageToken": "again" } })).await;
    run(&url, &["tasks", "list"]).await.assert_failed(CALL_FAILED, "repeats a page token");
}

#[tokio::test]
async fn a_malformed_reply_fails_the_command_and_names_the_server() {
    let url = stranger(|_, _| json!({ "result": 7 })).await;
    let ran = run(&url, &["send", "hi", "--json"]).await;
    ran.assert_failed(CALL_FAILED, &format!("{url} is not valid A2A"));
    assert_eq!(ran.stdout, "");
}

#[tokio::test]
async fn the_card_of_an_agent_that_cannot_be_called_is_still_shown() {
    let interface = json!({ "url": "127.0.0.1:1", "protocolBinding": "GRPC" });
    let card = Json(json!({ "name": "far", "supportedInterfaces": [interface] }));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/card.json", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(get(card))).into_future());

    assert!(run(&url, &["card"]).await.text().contains("GRPC"));
    run(&url, &["send", "hi"]).await.assert_failed(CALL_FAILED, "no interface that fits");
}
