//! The framing of the two JSON bindings: envelopes, versions, media types and error codes.

use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};
use taskhold::{Server, Tenant, agents::Demo, model::TaskState::Completed};

use crate::support::{
    Binding, Client, Embedded, http,
    inspect::{assert_invalid, reason, task_count, text},
    message,
};

fn post(server: &Embedded, path: &str) -> RequestBuilder {
    http().post(server.url() + path).header("a2a-version", "1.0")
}

fn post_json(server: &Embedded, path: &str, body: impl ToString) -> RequestBuilder {
    post(server, path).header("content-type", "application/json").body(body.to_string())
}

async fn reply(request: RequestBuilder) -> (StatusCode, Value) {
    let response = request.send().await.unwrap();
    (response.status(), response.json().await.unwrap())
}

fn call(id: &Value, method: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": { "message": message("hi") } })
}

fn json_clients(server: &Embedded) -> impl Iterator<Item = Client> {
    server.clients().filter(|client| Binding::JSON.contains(&client.binding))
}

#[tokio::test]
async fn a_malformed_call_gets_a_json_rpc_error_and_is_not_run() {
    let server = Embedded::demo().await;
    let seven = json!(7);
    let without = |field| {
        let mut call = call(&seven, "SendMessage");
        call.as_object_mut().unwrap().remove(field);
        call.to_string()
    };
    for (body, code, id) in [
        (r#"{"jsonrpc": "2.0", "id": 7, "#.into(), -32700, &Value::Null),
        (String::new(), -32700, &Value::Null),
        (without("method"), -32600, &seven),
        (without("jsonrpc"), -32600, &seven),
        (without("id"), -32600, &Value::Null),
        (call(&json!({}), "SendMessage").to_string(), -32600, &Value::Null),
        (json!([call(&seven, "SendMessage")]).to_string(), -32600, &Value::Null),
        (call(&seven, "Juggle").to_string(), -32601, &seven),
        (without("params"), -32602, &seven),
    ] {
        let (status, reply) = reply(post_json(&server, "/", &body)).await;
        assert_eq!((status, &reply["jsonrpc"]), (StatusCode::OK, &json!("2.0")), "{body}");
        assert_eq!((&reply["error"]["code"], reply.get("id")), (&json!(code), Some(id)), "{body}");
    }
    assert_eq!(task_count(&server.client()).await, 0);
}

#[tokio::test]
async fn a_calls_id_returns_with_its_type_in_replies_and_in_every_frame() {
    let server = Embedded::demo().await;
    for id in [json!(7), json!(0), json!("7"), json!(""), json!(u64::MAX)] {
        assert_eq!(reply(post_json(&server, "/", call(&id, "SendMessage"))).await.1["id"], id);

        let stream = post_json(&server, "/", call(&id, "SendStreamingMessage")).send().await;
        let frames = stream.unwrap().text().await.unwrap();
        let data = frames.lines().filter_map(|line| line.strip_prefix("data: "));
        let ids: Vec<_> = data.map(|json| json.parse::<Value>().unwrap()["id"].take()).collect();
        assert_eq!(ids, vec![id; 4]);
    }
}

#[tokio::test]
async fn each_error_has_its_code_on_both_bindings() {
    let server = Embedded::demo().await;
    let finished = json!({ "id": server.client().send("echo").await.id });
    for (method, params, codes) in [
        ("GetTask", json!({ "id": "made-up" }), [-32001, 404]),
        ("SubscribeToTask", json!({ "id": "made-up" }), [-32001, 404]),
        ("CancelTask", finished.clone(), [-32002, 400]),
        ("SubscribeToTask", finished, [-32004, 400]),
        ("ListTasks", json!({ "pageSize": 0 }), [-32602, 400]),
    ] {
        for (client, code) in json_clients(&server).zip(codes) {
            assert_eq!(client.call(method, params.clone()).await.unwrap_err().code, code);
        }
    }
}

#[tokio::test]
async fn a_rest_error_is_a_status_object_under_its_http_status() {
    let server = Embedded::demo().await;
    for (request, status, reason) in [
        (post_json(&server, "/message:send", "{"), 400, "PARSE_ERROR"),
        (post(&server, "/tasks/made-up:subscribe"), 404, "TASK_NOT_FOUND"),
        (post(&server, "/tasks/made-up/juggle"), 404, "METHOD_NOT_FOUND"),
        (post(&server, "/tasks/made-up"), 405, "INVALID_REQUEST"),
    ] {
        let (got, body) = reply(request).await;
        assert_eq!((got.as_u16(), &body["error"]["code"]), (status, &json!(status)));
        let info = &body["error"]["details"][0];
        assert_eq!([&info["reason"], &info["domain"]], [reason, "a2a-protocol.org"]);
    }
}

#[tokio::test]
async fn a_value_of_the_wrong_type_is_refused_by_the_name_of_its_field() {
    let server = Embedded::demo().await;
    for client in json_clients(&server) {
        for (field, value) in [
            ("status", "TASK_STATE_NAPPING"),
            ("statusTimestampAfter", "yesterday"),
            ("pageSize", "many"),
            ("includeArtifacts", "perhaps"),
        ] {
            assert_invalid(client.call("ListTasks", json!({ field: value })).await, field);
        }
        for (field, value, path) in [
            ("role", json!("ROLE_JESTER"), "message.role"),
            ("messageId", json!(7), "message.messageId"),
            ("metadata", json!("none"), "message.metadata"),
            ("parts", json!([{ "raw": "not base64!" }]), "message.parts[0]"),
            ("parts", json!([{ "text": "a" }, { "text": "b", "url": "c" }]), "message.parts[1]"),
        ] {
            let mut message = message("hi");
            message[field] = value;
            assert_invalid(client.send_params(json!({ "message": message })).await, path);
        }
        assert_eq!(task_count(&client).await, 0);
    }
}

#[tokio::test]
async fn unknown_fields_and_every_spelling_that_proto_json_allows_are_accepted() {
    let server = Embedded::demo().await;
    for client in json_clients(&server) {
        let parts = json!([{ "text": "hi", "new": 1 }, { "raw": "-_8" }, { "raw": "+/8=" }]);
        let message = json!({
            "message_id": format!("{:?}", client.binding),
            "context_id": "snake",
            "role": 1,
            "parts": parts,
            "new": { "er": [] },
        });
        let configuration = json!({ "history_length": "0", "new": true });
        let params = json!({ "message": message, "configuration": configuration, "new": null });
        let task = client.send_params(params).await.unwrap();

        assert_eq!((&*task.context_id, &*text(&task, "echo")), ("snake", "hi"));
        assert_eq!(task.artifacts[0].parts[1], task.artifacts[0].parts[2]);
        assert_eq!(task.history, []);
    }
}

#[tokio::test]
async fn a_versions_patch_number_is_ignored_and_an_unknown_version_is_refused() {
    let server = Embedded::demo().await;
    for client in server.clients() {
        let patched = client.header("a2a-version", "1.0.7").send("echo").await;
        assert_eq!(patched.status.state, Completed);
        let from_the_future = client.header("a2a-version", "9.9");
        assert_eq!(reason(from_the_future.get(&patched.id).await), "VERSION_NOT_SUPPORTED");
    }
}

#[tokio::test]
async fn the_version_may_come_in_the_query_string() {
    let server = Embedded::demo().await;
    let list = |version| http().get(format!("{}/tasks?A2A-Version={version}", server.url()));
    assert_eq!(reply(list("1.0")).await.1["totalSize"], 0);
    let (_, refused) = reply(list("9.9")).await;
    assert_eq!(refused["error"]["details"][0]["reason"], "VERSION_NOT_SUPPORTED");
}

#[tokio::test]
async fn a_reply_has_the_media_type_of_its_request_and_other_types_are_refused() {
    let server = Embedded::demo().await;
    let bodies = [
        ("/", call(&json!(1), "SendMessage")),
        ("/message:send/", json!({ "message": message("hi") })),
    ];
    let mut refusals = Vec::new();
    for (path, body) in bodies {
        let send = |media_type| {
            post(&server, path).header("content-type", media_type).body(body.to_string())
        };
        for media_type in ["application/json", "application/a2a+json"] {
            let response = send(media_type).send().await.unwrap();
            assert_eq!(response.headers()["content-type"], media_type);
            assert!(response.text().await.unwrap().contains(Completed.name()));
        }
        refusals.push(reply(send("text/plain")).await.1["error"]["code"].take());
    }
    assert_eq!(refusals, [-32005, 415]);
}

#[tokio::test]
async fn the_card_advertises_the_public_url_whatever_a_proxy_claims() {
    const PUBLIC: &str = "https://agents.example.com:8443/behind/proxy";
    let tenant = Tenant::new(Tenant::DEFAULT, Demo).open();
    let server = Embedded::start(Server::builder().tenant(tenant).public_url(PUBLIC)).await;
    let fetch = || {
        let url = format!("{}/.well-known/agent-card.json", server.url());
        http().get(url).header("a2a-version", "1.0")
    };
    let (_, card) = reply(fetch()).await;
    assert!(card["supportedInterfaces"][0]["url"].as_str().unwrap().starts_with(PUBLIC), "{card}");
    assert!(!card.to_string().contains("127.0.0.1"), "{card}");

    let forwarded = fetch()
        .header("forwarded", "host=other.example.com;proto=http")
        .header("x-forwarded-host", "other.example.com")
        .header("x-forwarded-proto", "http");
    assert_eq!(reply(forwarded).await.1, card);
}
