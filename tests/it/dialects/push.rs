//! Push configs in the older dialects, and the format of what they are sent.

use serde_json::{Value, json};
use taskhold::{Builder, Server, agents::Demo};

use super::{Raw, v0_1, v0_3};
use crate::support::{Embedded, Receiver};

fn pushing() -> Builder {
    Server::builder().agent(Demo).push_policy(Receiver::policy())
}

/// The bodies that an older webhook gets, up to the completed task.
async fn whole_tasks(receiver: &Receiver) -> Vec<Value> {
    let mut tasks: Vec<Value> = Vec::new();
    while tasks.last().is_none_or(|task| task["status"]["state"] != "completed") {
        let delivery = receiver.next().await;
        assert_eq!(delivery.header("content-type"), "application/json");
        tasks.push(delivery.body);
    }
    tasks
}

#[tokio::test]
async fn the_dialect_that_registered_a_webhook_decides_its_format() {
    let (current, older, oldest) =
        (Receiver::start().await, Receiver::start().await, Receiver::start().await);
    let server = Embedded::start(pushing()).await;
    let raw = Raw::new(&server);
    let asked = raw.rpc("tasks/send", v0_1::params("mine", "ask")).await.ok();
    let id = asked["metadata"]["taskhold.taskId"].as_str().unwrap();
    for (method, params) in [
        ("CreateTaskPushNotificationConfig", json!({ "taskId": id, "url": current.url })),
        (
            "tasks/pushNotificationConfig/set",
            json!({ "taskId": id, "pushNotificationConfig": { "id": "a", "url": older.url } }),
        ),
        (
            "tasks/pushNotification/set",
            json!({ "id": "mine", "pushNotificationConfig": { "url": oldest.url } }),
        ),
    ] {
        raw.rpc(method, params).await.ok();
    }

    let server = server.restart(pushing()).await;
    server.client().answer(id, "Ada").await.unwrap();
    let raw = Raw::new(&server);

    let events = current.until("COMPLETED").await;
    assert!(events.iter().any(|delivery| delivery.body.get("artifactUpdate").is_some()));
    for (receiver, version, name) in [(older, "0.3", id), (oldest, "0.1", "mine")] {
        let tasks = whole_tasks(&receiver).await;
        assert!(tasks.iter().any(|task| task["status"]["state"] == "working"), "{version}");
        assert!(tasks.iter().all(|task| task["id"] == name), "{version}");
        let query = json!({ "id": name, "historyLength": 100 });
        assert_eq!(tasks.last(), Some(&raw.version(version).rpc("tasks/get", query).await.ok()));
    }
}

#[tokio::test]
async fn an_inline_config_delivers_with_its_token_and_its_first_scheme() {
    let server = Embedded::start(pushing()).await;
    let raw = Raw::new(&server);
    for method in ["message/send", "tasks/send"] {
        let receiver = Receiver::start().await;
        let authentication = json!({ "schemes": ["Bearer", "Basic"], "credentials": "key" });
        let hook =
            json!({ "url": receiver.url, "token": "mine", "authentication": authentication });
        let mut params;
        if method == "message/send" {
            params = v0_3::params("hi");
            params["configuration"] = json!({ "pushNotificationConfig": hook });
        } else {
            params = v0_1::params("mine", "reply");
            params["pushNotification"] = hook;
        }
        raw.rpc(method, params).await.ok();

        let first = receiver.next().await;
        assert_eq!(first.header("authorization"), "Bearer key");
        assert_eq!(first.header("x-a2a-notification-token"), "mine");
        assert_eq!(first.body["status"]["state"], "submitted");
        assert_eq!(whole_tasks(&receiver).await.pop().unwrap()["id"], first.body["id"]);
    }
}

#[tokio::test]
async fn json_rpc_0_3_has_one_config_for_a_client_that_names_none() {
    let receiver = Receiver::start().await;
    let server = Embedded::start(pushing()).await;
    let (raw, id) = (Raw::new(&server), server.client().send("ask").await.id);
    let call = async |verb: &str, params| {
        raw.rpc(&format!("tasks/pushNotificationConfig/{verb}"), params).await
    };
    let set =
        async |hook| call("set", json!({ "taskId": id, "pushNotificationConfig": hook })).await;

    assert_eq!(call("get", json!({ "id": id })).await.code(), -32001);
    let named = set(json!({ "id": "a", "url": receiver.url })).await.ok();
    assert_eq!(call("get", json!({ "id": id })).await.ok(), named);
    set(json!({ "url": format!("{}?first", receiver.url) })).await.ok();
    let unnamed = set(json!({ "url": receiver.url })).await.ok();
    assert_eq!(call("get", json!({ "id": id })).await.ok(), unnamed);
    assert_eq!(call("list", json!({ "id": id })).await.ok(), json!([named, unnamed]));

    let one = json!({ "id": id, "pushNotificationConfigId": "a" });
    assert_eq!(call("get", one.clone()).await.ok(), named);
    assert_eq!(call("delete", one).await.ok(), Value::Null);
    assert_eq!(call("list", json!({ "id": id })).await.ok(), json!([unnamed]));
}

#[tokio::test]
async fn rest_0_3_takes_a_config_bare_or_inside_its_request() {
    let receiver = Receiver::start().await;
    let server = Embedded::start(pushing()).await;
    let (raw, id) = (Raw::new(&server), server.client().send("ask").await.id);
    let configs = raw.under(&format!("/v1/tasks/{id}/pushNotificationConfigs"));
    let hook = json!({ "pushNotificationConfig": { "url": receiver.url } });

    let wrapped = configs.post("", json!({ "configId": "a", "config": hook })).await.ok();
    let bare = configs.post("", hook).await.ok();
    assert_eq!(wrapped["name"], format!("tasks/{id}/pushNotificationConfigs/a"));
    assert_eq!(configs.get("/a").await.ok(), wrapped);
    assert_eq!(configs.get("").await.ok()["configs"], json!([wrapped, bare]));
    configs.delete("/a").await.ok();
    assert_eq!(configs.get("/a").await.status, 404);
}

#[tokio::test]
async fn a_0_1_task_has_one_config_or_null() {
    let receiver = Receiver::start().await;
    let server = Embedded::start(pushing()).await;
    let raw = Raw::new(&server);
    raw.rpc("tasks/send", v0_1::params("mine", "ask")).await.ok();
    let get = async || raw.rpc("tasks/pushNotification/get", json!({ "id": "mine" })).await.ok();

    assert_eq!(get().await, Value::Null);
    let config = json!({ "id": "mine", "pushNotificationConfig": { "url": receiver.url } });
    assert_eq!(raw.rpc("tasks/pushNotification/set", config.clone()).await.ok(), config);
    assert_eq!(get().await, config);
}

#[tokio::test]
async fn the_tenant_routes_have_the_push_configs_of_1_0() {
    let receiver = Receiver::start().await;
    let server = Embedded::start(pushing()).await;
    let (raw, id) = (Raw::new(&server), server.client().send("ask").await.id);
    let configs = raw.under(&format!("/v1/tenants/default/tasks/{id}/pushNotificationConfigs"));

    let created = configs.post("", json!({ "id": "a", "url": receiver.url })).await.ok();
    assert_eq!(created, json!({ "id": "a", "taskId": id, "url": receiver.url }));
    assert_eq!(configs.get("/a").await.ok(), created);
    configs.delete("/a").await.ok();
    assert_eq!(configs.get("").await.ok()["configs"], json!([]));
}
