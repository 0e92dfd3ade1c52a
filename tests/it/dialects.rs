//! The older dialects. This file holds what is true across them; each has a module for the rest.

mod access;
mod plain;
mod push;
mod raw;
mod tenants;
mod v0_1;
mod v0_3;
mod versions;

use serde_json::{Value, json};
use taskhold::model::TaskState;

use self::raw::{Frames, Raw};
use crate::support::{Embedded, message};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Dialect {
    V1_0,
    V0_3,
    V0_3Rest,
    V0_1,
    Toolnexus,
    Plain,
    Tenants,
}

use Dialect::*;

const ALL: [Dialect; 7] = [V1_0, V0_3, V0_3Rest, V0_1, Toolnexus, Plain, Tenants];
/// Toolnexus and the plain endpoints have no streams. They also name no version, so they read only
/// their own tasks in their own shape.
const COMPLETE: [Dialect; 5] = [V1_0, V0_3, V0_3Rest, V0_1, Tenants];

impl Dialect {
    /// Sends `text` and waits. Returns the server's id for the task.
    async fn send(self, raw: &Raw, text: &str) -> String {
        let (reply, id) = match self {
            V1_0 => (raw.rpc("SendMessage", json!({ "message": message(text) })).await, "/task/id"),
            V0_3 => (raw.rpc("message/send", v0_3::params(text)).await, "/id"),
            V0_3Rest => (raw.post("/v1/message:send", v0_3::rest_params(text)).await, "/task/id"),
            V0_1 => {
                let params = v0_1::params(&uuid::Uuid::new_v4().to_string(), text);
                (raw.rpc("tasks/send", params).await, "/metadata/taskhold.taskId")
            }
            Toolnexus => (raw.rpc("SendMessage", v0_3::params(text)).await, "/id"),
            Plain => (raw.post("/tasks", plain::request(text)).await, "/task_id"),
            Tenants => {
                let body = json!({ "message": message(text) });
                (raw.post("/v1/tenants/default/messages", body).await, "/task/id")
            }
        };
        reply.ok().pointer(id).and_then(Value::as_str).unwrap().into()
    }

    async fn get(self, raw: &Raw, id: &str) -> Value {
        match self {
            V0_3Rest => raw.get(&format!("/v1/tasks/{id}")).await.ok(),
            Tenants => raw.get(&format!("/v1/tenants/default/tasks/{id}")).await.ok(),
            V1_0 => raw.version("1.0").rpc("GetTask", json!({ "id": id })).await.ok(),
            _ => self.versioned(raw).rpc("tasks/get", json!({ "id": id })).await.ok(),
        }
    }

    async fn cancel(self, raw: &Raw, id: &str) -> Value {
        match self {
            V0_3Rest => raw.post(&format!("/v1/tasks/{id}:cancel"), json!({})).await.ok(),
            Tenants => {
                raw.post(&format!("/v1/tenants/default/tasks/{id}/cancel"), json!({})).await.ok()
            }
            V1_0 => raw.version("1.0").rpc("CancelTask", json!({ "id": id })).await.ok(),
            _ => self.versioned(raw).rpc("tasks/cancel", json!({ "id": id })).await.ok(),
        }
    }

    async fn subscribe(self, raw: &Raw, id: &str) -> Frames {
        match self {
            V0_3Rest => raw.follow(&format!("/v1/tasks/{id}:subscribe")).await,
            Tenants => raw.follow(&format!("/v1/tenants/default/tasks/{id}/subscribe")).await,
            V1_0 => raw.stream("SubscribeToTask", json!({ "id": id })).await,
            _ => self.versioned(raw).stream("tasks/resubscribe", json!({ "id": id })).await,
        }
    }

    fn versioned(self, raw: &Raw) -> Raw {
        raw.version(if self == V0_1 { "0.1" } else { "0.3" })
    }

    /// How this dialect says input required, and canceled.
    fn states(self) -> [&'static str; 2] {
        match self {
            V1_0 | Tenants => ["TASK_STATE_INPUT_REQUIRED", "TASK_STATE_CANCELED"],
            V0_3Rest => ["TASK_STATE_INPUT_REQUIRED", "TASK_STATE_CANCELLED"],
            _ => ["input-required", "canceled"],
        }
    }
}

#[tokio::test]
async fn a_task_started_in_any_dialect_is_read_followed_and_canceled_in_the_others() {
    let server = Embedded::demo().await;
    let raw = Raw::new(&server);
    for (starter, other) in ALL.into_iter().flat_map(|a| COMPLETE.map(|b| (a, b))) {
        let pair = format!("from {starter:?} to {other:?}");
        let [waiting, canceled] = other.states();
        let id = starter.send(&raw, "ask").await;

        assert_eq!(other.get(&raw, &id).await["status"]["state"], waiting, "{pair}");
        let frames = other.subscribe(&raw, &id).await;
        assert_eq!(other.cancel(&raw, &id).await["status"]["state"], canceled, "{pair}");

        let last = frames.rest().await.pop().unwrap();
        assert_eq!(
            last.get("statusUpdate").unwrap_or(&last)["status"]["state"],
            canceled,
            "{pair}"
        );
    }
}

#[tokio::test]
async fn a_question_asked_in_any_dialect_is_answered_in_1_0_after_a_restart() {
    let server = Embedded::demo().await;
    let mut ids = Vec::new();
    for dialect in ALL {
        ids.push(dialect.send(&Raw::new(&server), "ask").await);
    }
    let server = server.restart(taskhold::Server::builder().agent(taskhold::agents::Demo)).await;
    for id in ids {
        let task = server.client().answer(&id, "Ada").await.unwrap();
        assert_eq!(task.artifacts[0].to_text(), "Hello, Ada");
    }
}

#[tokio::test]
async fn a_direct_reply_is_a_stored_task_for_a_dialect_that_knows_only_tasks() {
    let server = Embedded::demo().await;
    for dialect in [V0_1, Toolnexus, Plain] {
        let id = dialect.send(&Raw::new(&server), "reply").await;
        let task = server.client().get(&id).await.unwrap();
        assert_eq!(task.status.state, TaskState::Completed, "{dialect:?}");
        assert_eq!(task.status.message.unwrap().parts, task.artifacts[0].parts);
        assert!(task.artifacts[0].to_text().contains("direct reply"), "{dialect:?}");
    }
}

#[tokio::test]
async fn the_size_and_depth_limits_hold_in_every_dialect() {
    let builder = taskhold::Server::builder().agent(taskhold::agents::Demo);
    let server = Embedded::start(builder.max_request_bytes(4096)).await;
    let raw = Raw::new(&server);
    let deep = (0..31).fold(json!(1), |inner, _| json!({ "a": inner }));

    for (extra, status) in [(json!({ "a": "x".repeat(4096) }), 413), (deep, 400)] {
        let with = |mut params: Value| {
            params["metadata"] = extra.clone();
            params
        };
        for (method, params) in [
            ("message/send", v0_3::params("hi")),
            ("SendMessage", v0_3::params("hi")),
            ("tasks/send", v0_1::params("mine", "hi")),
        ] {
            let code = raw.rpc(method, with(params)).await.code();
            assert_eq!(code, if status == 413 { -32600 } else { -32602 }, "{method}");
        }
        for (path, body) in [
            ("/v1/message:send", v0_3::rest_params("hi")),
            ("/tasks", plain::request("hi")),
            ("/v1/tenants/default/messages", json!({ "message": message("hi") })),
        ] {
            assert_eq!(raw.post(path, with(body)).await.status, status, "{path}");
        }
    }
    assert_eq!(raw.get("/tasks").await.ok()["totalSize"], 0);
}
