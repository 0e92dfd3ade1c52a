//! Which dialect answers: by the version header, or by what was sent when there is none.

use serde_json::{Value, json};
use taskhold::{Server, agents::Demo};

use super::{ALL, Dialect::*, Raw, plain, v0_1, v0_3};
use crate::support::{Embedded, message};

const CARD: &str = "/.well-known/agent-card.json";

/// Which dialect wrote this task.
fn shape(task: &Value) -> &'static str {
    let has = |field| task.get(field).is_some();
    match () {
        () if has("task_id") => "plain",
        () if has("sessionId") => "0.1",
        () if has("kind") => "0.3",
        () => "1.0",
    }
}

#[tokio::test]
async fn with_no_version_a_task_is_read_in_the_dialect_that_created_it() {
    let server = Embedded::demo().await;
    let raw = Raw::new(&server);
    for dialect in ALL {
        let id = dialect.send(&raw, "ask").await;
        let params = json!({ "id": id });
        let expected = match dialect {
            V1_0 | Tenants => ["1.0", "0.3", "1.0"],
            V0_3 | V0_3Rest | Toolnexus => ["0.3", "0.3", "1.0"],
            V0_1 => ["0.3", "0.1", "1.0"],
            Plain => ["0.3", "0.3", "plain"],
        };
        let read = [
            raw.rpc("GetTask", params.clone()).await.ok(),
            raw.rpc("tasks/get", params.clone()).await.ok(),
            raw.get(&format!("/tasks/{id}")).await.ok(),
        ];
        assert_eq!(read.each_ref().map(shape), expected, "{dialect:?}");

        let opening = raw.stream("tasks/resubscribe", params.clone()).await;
        let canceled = [
            raw.rpc("CancelTask", params.clone()).await.ok(),
            raw.rpc("tasks/cancel", params).await.ok(),
        ];
        assert_eq!(canceled.each_ref().map(shape), expected[..2], "{dialect:?}");
        assert_eq!(opening.rest().await[0]["kind"].is_null(), dialect == V0_1, "{dialect:?}");
    }
}

#[tokio::test]
async fn a_version_header_outranks_how_the_task_was_created() {
    let server = Embedded::demo().await;
    let raw = Raw::new(&server);
    for dialect in [V0_1, Plain] {
        let id = dialect.send(&raw, "hi").await;
        for (version, method) in [("1.0", "GetTask"), ("0.3", "tasks/get"), ("0.1", "tasks/get")] {
            let task = raw.version(version).rpc(method, json!({ "id": id })).await.ok();
            assert_eq!(shape(&task), version);
        }
        assert_eq!(shape(&raw.version("1.0").get(&format!("/tasks/{id}")).await.ok()), "1.0");
    }
}

#[tokio::test]
async fn an_empty_version_is_none_a_patch_number_is_ignored_and_an_unknown_version_is_refused() {
    let server = Embedded::demo().await;
    let raw = Raw::new(&server);
    for raw in [raw.version(""), raw.version("0.3.7"), raw.under("/?A2A-Version=0.3")] {
        assert_eq!(raw.rpc("message/send", v0_3::params("hi")).await.ok()["kind"], "task");
    }
    for version in ["9.9", "0.2", "0"] {
        let raw = raw.version(version);
        assert_eq!(raw.rpc("message/send", v0_3::params("hi")).await.code(), -32009);
        assert_eq!(raw.get("/v1/tasks/any").await.body["code"], -32009);
    }
}

#[tokio::test]
async fn a_version_has_only_its_own_methods_and_routes() {
    let server = Embedded::demo().await;
    let raw = Raw::new(&server);
    let current = json!({ "message": message("hi") });
    assert_eq!(raw.version("1.0").rpc("message/send", v0_3::params("hi")).await.code(), -32601);
    assert_eq!(raw.version("1.0").rpc("SendMessage", v0_3::params("hi")).await.code(), -32602);
    assert_eq!(raw.version("0.3").rpc("SendMessage", current.clone()).await.code(), -32601);
    assert_eq!(raw.version("0.3").rpc("tasks/send", v0_1::params("a", "hi")).await.code(), -32601);

    let refused = raw.version("0.3").post("/message:send", current).await;
    assert_eq!(refused.body["error"]["details"][0]["reason"], "VERSION_NOT_SUPPORTED");
    assert_eq!(raw.version("1.0").get("/v1/tasks").await.body["code"], -32009);
    assert_eq!(raw.get("/tasks").await.ok()["totalSize"], 0);
}

#[tokio::test]
async fn the_card_is_a_hybrid_unless_the_client_says_1_0() {
    let server = Embedded::demo().await;
    let raw = Raw::new(&server);
    let (hybrid, pure) = (raw.get(CARD).await, raw.version("1.0").get(CARD).await);
    for card in [&hybrid, &pure] {
        let mut varies = card.headers.get_all("vary").iter().map(|value| value.to_str().unwrap());
        assert!(varies.any(|value| value.to_lowercase().contains("a2a-version")));
    }
    let (hybrid, pure) = (hybrid.ok(), pure.ok());
    assert_eq!([&hybrid["url"], &hybrid["protocolVersion"]], [&server.url(), "0.3.0"]);
    assert_eq!([pure.get("url"), pure.get("protocolVersion")], [None, None]);
    for (field, value) in pure.as_object().unwrap() {
        assert_eq!(hybrid[field], *value, "{field}");
    }
}

#[tokio::test]
async fn with_the_older_dialects_off_only_1_0_is_served() {
    let server = Embedded::start(Server::builder().agent(Demo).older_dialects(false)).await;
    let raw = Raw::new(&server);
    assert_eq!(raw.get(CARD).await.ok().get("url"), None);
    assert_eq!(raw.version("0.3").rpc("message/send", v0_3::params("hi")).await.code(), -32009);
    assert_eq!(raw.rpc("message/send", v0_3::params("hi")).await.code(), -32601);
    assert_eq!(raw.rpc("tasks/send", v0_1::params("mine", "hi")).await.code(), -32601);
    assert_eq!(raw.rpc("SendMessage", v0_3::params("hi")).await.code(), -32602);
    assert_eq!(raw.post("/tasks", plain::request("hi")).await.status, 405);
    for path in ["/", "/.well-known/agent.json", "/.well-known/agent-card", "/v1/card", "/task"] {
        assert_eq!(raw.get(path).await.status, 404, "{path}");
    }
    for dialect in [V1_0, Tenants] {
        assert!(server.client().get(&dialect.send(&raw, "hi").await).await.is_ok());
    }
}

#[tokio::test]
async fn an_unknown_path_is_a_404_under_every_prefix() {
    let server = Embedded::demo().await;
    let raw = Raw::new(&server);
    for path in ["/v1", "/v1/nope", "/v1/tenants", "/v1/tenants/nobody/tasks", "/nobody", "/task"] {
        assert_eq!(raw.get(path).await.status, 404, "{path}");
    }
}
