//! Nobody reaches, counts or learns of another caller's tasks, by any operation in any dialect.

use serde_json::{Value, json};
use taskhold::{
    Server, Tenant,
    agents::Demo,
    model::{Task, TaskId, TaskState},
};

use crate::{
    auth::{at, bearing, verdict},
    support::{Binding, Client, Embedded, Receiver, eventually, http, message},
};

/// The operations of 1.0 on one task, each tried on every binding. `$ID` is the task.
const CURRENT: &str = r#"
    SendMessage {"message": {"messageId": "$NEW", "taskId": "$ID", "role": "ROLE_USER", "parts": [{"text": "x"}]}}
    SendStreamingMessage {"message": {"messageId": "$NEW", "taskId": "$ID", "role": "ROLE_USER", "parts": [{"text": "x"}]}}
    GetTask {"id": "$ID"}
    CancelTask {"id": "$ID"}
    SubscribeToTask {"id": "$ID"}
    CreateTaskPushNotificationConfig {"taskId": "$ID", "id": "hook", "url": "$HOOK/stolen"}
    GetTaskPushNotificationConfig {"taskId": "$ID", "id": "hook"}
    ListTaskPushNotificationConfigs {"taskId": "$ID"}
    DeleteTaskPushNotificationConfig {"taskId": "$ID", "id": "hook"}
"#;

/// The JSON-RPC methods of the other dialects, after their `A2A-Version` or `-` for none.
const METHODS: &str = r#"
    0.3 message/send {"message": {"kind": "message", "messageId": "$NEW", "taskId": "$ID", "role": "user", "parts": [{"kind": "text", "text": "x"}]}}
    0.3 message/stream {"message": {"kind": "message", "messageId": "$NEW", "taskId": "$ID", "role": "user", "parts": [{"kind": "text", "text": "x"}]}}
    0.3 tasks/get {"id": "$ID"}
    0.3 tasks/cancel {"id": "$ID"}
    0.3 tasks/resubscribe {"id": "$ID"}
    0.3 tasks/pushNotificationConfig/set {"taskId": "$ID", "pushNotificationConfig": {"id": "hook", "url": "$HOOK/stolen"}}
    0.3 tasks/pushNotificationConfig/get {"id": "$ID", "pushNotificationConfigId": "hook"}
    0.3 tasks/pushNotificationConfig/get {"id": "$ID"}
    0.3 tasks/pushNotificationConfig/list {"id": "$ID"}
    0.3 tasks/pushNotificationConfig/delete {"id": "$ID", "pushNotificationConfigId": "hook"}
    0.1 tasks/get {"id": "$ID"}
    0.1 tasks/cancel {"id": "$ID"}
    0.1 tasks/resubscribe {"id": "$ID"}
    0.1 tasks/pushNotification/set {"id": "$ID", "pushNotificationConfig": {"url": "$HOOK/stolen"}}
    0.1 tasks/pushNotification/get {"id": "$ID"}
    - tasks/get {"id": "$ID"}
    - tasks/cancel {"id": "$ID"}
    - tasks/resubscribe {"id": "$ID"}
    - SendMessage {"message": {"kind": "message", "messageId": "$NEW", "taskId": "$ID", "role": "user", "parts": [{"kind": "text", "text": "x"}]}}
    - GetTask {"id": "$ID"}
    - CancelTask {"id": "$ID"}
"#;

/// The routes of the other dialects. `$TENANT` is the caller's own.
const ROUTES: &str = r#"
    GET /tasks/$ID:subscribe
    POST /v1/message:send {"message": {"messageId": "$NEW", "taskId": "$ID", "role": "ROLE_USER", "content": [{"text": "x"}]}}
    POST /v1/message:stream {"message": {"messageId": "$NEW", "taskId": "$ID", "role": "ROLE_USER", "content": [{"text": "x"}]}}
    GET /v1/tasks/$ID
    POST /v1/tasks/$ID:cancel
    GET /v1/tasks/$ID:subscribe
    POST /v1/tasks/$ID/pushNotificationConfigs {"config": {"pushNotificationConfig": {"id": "hook", "url": "$HOOK/stolen"}}}
    GET /v1/tasks/$ID/pushNotificationConfigs
    GET /v1/tasks/$ID/pushNotificationConfigs/hook
    DELETE /v1/tasks/$ID/pushNotificationConfigs/hook
    POST /v1/tenants/$TENANT/messages {"message": {"taskId": "$ID", "parts": [{"text": "x"}]}}
    POST /v1/tenants/$TENANT/messages/stream {"message": {"taskId": "$ID", "parts": [{"text": "x"}]}}
    GET /v1/tenants/$TENANT/tasks/$ID
    POST /v1/tenants/$TENANT/tasks/$ID/cancel
    GET /v1/tenants/$TENANT/tasks/$ID/subscribe
    POST /v1/tenants/$TENANT/tasks/$ID/pushNotificationConfigs {"id": "hook", "url": "$HOOK/stolen"}
    GET /v1/tenants/$TENANT/tasks/$ID/pushNotificationConfigs
    GET /v1/tenants/$TENANT/tasks/$ID/pushNotificationConfigs/hook
    DELETE /v1/tenants/$TENANT/tasks/$ID/pushNotificationConfigs/hook
    POST /tasks {"task_id": "$ID", "messages": [{"content": "x"}]}
    POST /task {"task_id": "$ID", "messages": [{"content": "x"}]}
    GET /tasks/$ID
"#;

#[derive(Clone, Copy, Debug)]
enum Probe {
    Current(Binding, &'static str),
    Method(&'static str),
    Route(&'static str),
}

fn probes() -> Vec<Probe> {
    let rows = |table: &'static str| table.trim().lines().map(str::trim);
    let current =
        Binding::ALL.iter().flat_map(|on| rows(CURRENT).map(|row| Probe::Current(*on, row)));
    current.chain(rows(METHODS).map(Probe::Method)).chain(rows(ROUTES).map(Probe::Route)).collect()
}

#[derive(Clone, Copy, Debug)]
struct Caller {
    tenant: &'static str,
    key: &'static str,
}

const OWNER: Caller = Caller { tenant: "acme", key: "acme-ann" };
const COLLEAGUE: Caller = Caller { tenant: "acme", key: "acme-bob" };
/// Has the owner's name, in another tenant.
const NAMESAKE: Caller = Caller { tenant: "globex", key: "globex-ann" };

struct World {
    server: Embedded,
    receiver: Receiver,
    http: reqwest::Client,
}

impl World {
    async fn start() -> Self {
        let builder = Server::builder()
            .tenant(Tenant::new("acme", Demo).key("ann", OWNER.key).key("bob", COLLEAGUE.key))
            .tenant(Tenant::new("globex", Demo).key("ann", NAMESAKE.key))
            .push_policy(Receiver::policy());
        Self {
            server: Embedded::start(builder).await,
            receiver: Receiver::start().await,
            http: http(),
        }
    }

    fn client(&self, caller: Caller, binding: Binding) -> Client {
        bearing(&Client::new(&self.server.url(), binding), caller.key)
    }

    fn owner(&self) -> Client {
        self.client(OWNER, Binding::JsonRpc)
    }

    /// A task of the owner's in this state, with a webhook.
    async fn task(&self, text: &str, state: TaskState) -> Task {
        let owner = self.owner();
        let id = owner.start(text).await.id;
        let hook = json!({ "taskId": id, "id": "hook", "url": self.receiver.url });
        owner.call("CreateTaskPushNotificationConfig", hook).await.unwrap();
        let in_state = async || owner.get(&id).await.ok().filter(|task| task.status.state == state);
        eventually("the task gets there", in_state).await
    }

    /// All that a caller can tell from one probe, but for the id that they sent themselves.
    async fn answer(&self, caller: Caller, probe: Probe, id: &str) -> String {
        let fill = |row: &str| {
            (row.replace("$ID", id).replace("$TENANT", caller.tenant))
                .replace("$NEW", &TaskId::generate())
                .replace("$HOOK", &self.receiver.url)
        };
        let answer = match probe {
            Probe::Current(binding, row) => {
                let (row, client) = (fill(row), self.client(caller, binding));
                let (method, params) = row.split_once(' ').unwrap();
                let params = params.parse().unwrap();
                if matches!(method, "SendStreamingMessage" | "SubscribeToTask") {
                    format!("{:?}", client.stream(method, params).await)
                } else {
                    format!("{:?}", client.call(method, params).await)
                }
            }
            Probe::Method(row) => self.method(caller, &fill(row)).await,
            Probe::Route(row) => self.route(caller, &fill(row), "").await,
        };
        answer.replace(id, "$ID")
    }

    async fn method(&self, caller: Caller, row: &str) -> String {
        let [version, method, params] = words(row);
        let call = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#);
        self.route(caller, &format!("POST / {call}"), version.trim_matches('-')).await
    }

    async fn route(&self, caller: Caller, row: &str, version: &str) -> String {
        let [verb, path, body] = words(row);
        let request = (self.http.request(verb.parse().unwrap(), self.server.url() + path))
            .bearer_auth(caller.key)
            .header("a2a-version", version)
            .header("content-type", "application/json");
        let mut response = request.body(body.to_owned()).send().await.unwrap();
        response.headers_mut().remove("date");
        // A stream may never end, and its first frame says enough.
        let first = response.chunk().await.unwrap().unwrap_or_default();
        format!(
            "{} {:?} {}",
            response.status(),
            response.headers(),
            String::from_utf8_lossy(&first)
        )
    }
}

/// The first two words of a row, and the rest.
fn words(row: &str) -> [&str; 3] {
    let mut words = row.splitn(3, ' ');
    std::array::from_fn(|_| words.next().unwrap_or_default())
}

#[tokio::test]
async fn anothers_task_answers_every_operation_as_one_that_never_existed() {
    let world = World::start().await;
    let tasks = [
        world.task("steps 1 600000", TaskState::Working).await,
        world.task("ask", TaskState::InputRequired).await,
        world.task("hello", TaskState::Completed).await,
    ];
    for stranger in [COLLEAGUE, NAMESAKE] {
        for probe in probes() {
            let never = world.answer(stranger, probe, &TaskId::generate()).await;
            assert!(never.contains("Task not found"), "{probe:?}: {never}");
            for task in &tasks {
                assert_eq!(world.answer(stranger, probe, &task.id).await, never, "{probe:?}");
            }
        }
    }

    for task in tasks {
        let hooks = json!({ "taskId": task.id });
        let hooks = world.owner().call("ListTaskPushNotificationConfigs", hooks).await.unwrap();
        let urls: Vec<_> =
            hooks["configs"].as_array().unwrap().iter().map(|it| &it["url"]).collect();
        assert_eq!(urls, [&json!(world.receiver.url)]);
        assert_eq!(world.owner().get(&task.id).await, Ok(task));
    }
}

/// Without this, a probe that could find no task at all would pass the test above.
#[tokio::test]
async fn every_one_of_those_operations_works_for_the_owner() {
    let world = World::start().await;
    for probe in probes() {
        let task = world.task("ask", TaskState::InputRequired).await;
        let answer = world.answer(OWNER, probe, &task.id).await;
        let succeeded = answer.starts_with("Ok") || answer.starts_with("200");
        assert!(succeeded && !answer.contains("\"error\""), "{probe:?}: {answer}");
    }
}

#[tokio::test]
async fn no_list_or_total_counts_anothers_tasks_even_in_a_shared_context() {
    let world = World::start().await;
    let secret = world.task("ask", TaskState::InputRequired).await;
    for stranger in [COLLEAGUE, NAMESAKE] {
        let mut intruding = message("hello");
        intruding["contextId"] = json!(secret.context_id);
        let client = world.client(stranger, Binding::JsonRpc);
        let own = client.send_params(json!({ "message": intruding })).await.unwrap();

        for client in Binding::ALL.iter().map(|binding| world.client(stranger, *binding)) {
            for filter in [json!({}), json!({ "contextId": secret.context_id, "pageSize": 1 })] {
                let page = client.call("ListTasks", filter).await.unwrap();
                assert_eq!(
                    (&page["totalSize"], &page["tasks"][0]["id"]),
                    (&json!(1), &json!(own.id))
                );
            }
            let parked = json!({ "status": "TASK_STATE_INPUT_REQUIRED" });
            let page = client.call("ListTasks", parked).await.unwrap();
            assert_eq!(page["totalSize"].as_u64().unwrap_or_default(), 0);
        }
        for row in ["GET /v1/tasks", "GET /v1/tenants/$TENANT/tasks"] {
            let list = world.answer(stranger, Probe::Route(row), &secret.id).await;
            assert!(list.contains(&*own.id) && !list.contains("$ID"), "{row}: {list}");
        }
    }
}

#[tokio::test]
async fn a_name_that_a_client_chose_is_its_own_and_reaches_nobody_elses_task() {
    let world = World::start().await;
    let send = |method: &str, id: &str, text: &str| {
        let message = json!({ "role": "user", "parts": [{ "type": "text", "text": text }] });
        format!("0.1 {method} {}", json!({ "id": id, "message": message }))
    };
    let parked = world.task("ask", TaskState::InputRequired).await;
    world.method(OWNER, &send("tasks/send", "mine", "ask")).await;

    for stranger in [COLLEAGUE, NAMESAKE] {
        let get = Probe::Method(r#"0.1 tasks/get {"id": "$ID"}"#);
        assert_eq!(
            world.answer(stranger, get, "mine").await,
            world.answer(stranger, get, "none").await
        );
        for id in ["mine", &parked.id] {
            world.method(stranger, &send("tasks/send", id, "Eve")).await;
            let plain =
                Probe::Route(r#"POST /tasks {"id": "$ID", "messages": [{"content": "Eve"}]}"#);
            let answer = world.answer(stranger, plain, id).await;
            assert!(answer.starts_with("200") && !answer.contains("Hello, Eve"), "{answer}");
            world.method(stranger, &send("tasks/sendSubscribe", id, "Eve")).await;
        }
    }
    for id in ["mine", &parked.id] {
        assert_eq!(world.owner().state(id).await, TaskState::InputRequired);
    }
}

#[tokio::test]
async fn the_same_message_from_another_caller_is_another_task() {
    let world = World::start().await;
    let send = json!({ "message": message("ask") });
    let mut ids = std::collections::HashSet::new();
    for caller in [OWNER, COLLEAGUE, NAMESAKE, OWNER] {
        ids.insert(world.client(caller, Binding::Rest).send_params(send.clone()).await.unwrap().id);
    }
    assert_eq!(ids.len(), 3);
}

#[tokio::test]
async fn naming_another_tenant_opens_nothing() {
    let world = World::start().await;
    let task = world.task("ask", TaskState::InputRequired).await;
    let never = TaskId::generate();
    for client in Binding::ALL.iter().map(|binding| world.client(NAMESAKE, *binding)) {
        for (client, in_body) in [
            (at(&client, "acme"), None),
            (at(&client, "acme"), Some("acme")),
            (at(&client, "globex"), Some("acme")),
            (client.clone(), Some("acme")),
        ] {
            let get = async |id: &TaskId| {
                let mut params = json!({ "id": id });
                in_body.inspect(|tenant| params["tenant"] = Value::from(*tenant));
                client.call("GetTask", params).await.unwrap_err()
            };
            let refused = get(&task.id).await;
            assert!(
                ["UNAUTHENTICATED", "INVALID_PARAMS"].contains(&&*refused.reason),
                "{refused:?}"
            );
            assert_eq!(refused, get(&never).await);
        }
        assert_eq!(verdict(&at(&client, "acme")).await, "UNAUTHENTICATED");
    }

    let impostor = Caller { tenant: "acme", ..NAMESAKE };
    for row in ROUTES.trim().lines().map(str::trim).filter(|row| row.contains("$TENANT")) {
        assert!(
            world.answer(impostor, Probe::Route(row), &task.id).await.starts_with("401"),
            "{row}"
        );
    }
}

#[tokio::test]
async fn a_path_and_a_body_that_disagree_are_refused_even_for_the_owner() {
    let world = World::start().await;
    for binding in [Binding::JsonRpc, Binding::Rest] {
        let client = at(&world.client(OWNER, binding), "acme");
        let refused = client.call("ListTasks", json!({ "tenant": "globex" })).await.unwrap_err();
        assert_eq!(refused.reason, "INVALID_PARAMS");
    }
}
