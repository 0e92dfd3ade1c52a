//! Input that is incomplete or past a limit is refused at once, by name, and changes nothing.

use std::convert::Infallible;

use futures_util::stream;
use serde_json::{Value, json};
use taskhold::{
    Agent, AgentCard, Message, Part, Server, TaskContext,
    agent::Result,
    agents::Demo,
    model::{Role, TaskState::*, limits},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::support::{
    Embedded, http,
    inspect::{assert_invalid, reason, status_text, task_count},
    message,
};

fn sending(part: Part) -> Value {
    json!({ "message": Message::new(Role::User, vec![part]) })
}

/// Objects nested `depth` deep.
fn nested(depth: usize) -> Value {
    (0..depth).fold(json!("core"), |inner, _| json!({ "in": inner }))
}

/// A send for each place that can hold free-form data, with the name of that place.
fn everywhere(data: &Value) -> [(Value, &'static str); 4] {
    let with = |field: &str, value: Value| {
        let mut message = message("echo");
        message[field] = value;
        json!({ "message": message })
    };
    [
        (with("parts", json!([{ "data": data }])), "message.parts[0].data"),
        (with("parts", json!([{ "text": "", "metadata": data }])), "message.parts[0].metadata"),
        (with("metadata", data.clone()), "message.metadata"),
        (json!({ "message": message("echo"), "metadata": data }), "metadata"),
    ]
}

#[tokio::test]
async fn a_message_that_lacks_a_required_field_is_refused_by_its_name() {
    let server = Embedded::demo().await;
    for client in server.clients() {
        for field in ["messageId", "role", "parts"] {
            let mut message = message("echo");
            message.as_object_mut().unwrap().remove(field);
            let params = json!({ "message": message });
            assert_invalid(client.call("SendMessage", params.clone()).await, field);
            assert_invalid(client.stream("SendStreamingMessage", params).await, field);
        }
        for parts in [json!([]), json!([{}])] {
            let mut message = message("echo");
            message["parts"] = parts;
            assert_invalid(client.send_params(json!({ "message": message })).await, "parts");
        }
        assert_invalid(client.send_params(json!({})).await, "message");
        assert_eq!(task_count(&client).await, 0);
    }
}

#[tokio::test]
async fn a_task_id_past_the_limit_is_refused_by_every_operation() {
    let server = Embedded::demo().await;
    let id = "x".repeat(limits::ID_BYTES + 1);
    for client in server.clients() {
        assert_invalid(client.get(&id).await, "id");
        assert_invalid(client.cancel(&id).await, "id");
        assert_invalid(client.subscribe(&id).await, "id");
        assert_invalid(client.answer(&id, "Ada").await, "taskId");
        assert_eq!(reason(client.get(&id[1..]).await), "TASK_NOT_FOUND");
    }
}

#[tokio::test]
async fn data_may_nest_thirty_deep_and_no_deeper() {
    let server = Embedded::demo().await;
    for client in server.clients() {
        let before = task_count(&client).await;
        for (params, field) in everywhere(&nested(31)) {
            assert_invalid(client.send_params(params).await, field);
        }
        assert_eq!(task_count(&client).await, before);
        for (params, _) in everywhere(&nested(30)) {
            let task = client.send_params(params).await.unwrap();
            assert_eq!(client.get(&task.id).await.unwrap(), task);
        }
    }
}

#[tokio::test]
async fn data_nested_deep_enough_to_overflow_a_stack_is_refused() {
    let server = Embedded::demo().await;
    let abyss = "[".repeat(100_000) + &"]".repeat(100_000);
    let body = sending(Part::data("here")).to_string().replace(r#""here""#, &abyss);
    let request = http().post(server.url() + "/message:send").header("a2a-version", "1.0");
    let response = request.header("content-type", "application/json").body(body).send().await;
    assert_eq!(response.unwrap().status(), 400);
}

/// serde_json reads an object that opens with this key as something else. Stored objects have their
/// keys sorted, so one that had it second would arrive whole and then never load.
#[tokio::test]
async fn data_that_could_not_be_read_back_is_refused() {
    let server = Embedded::demo().await;
    let data = json!({ "in": { "!": 1, "$serde_json::private::RawValue": "not JSON" } });
    for (params, field) in everywhere(&data) {
        // `json!` sorts keys too, so the first gets its real name only in the text.
        let body = params.to_string().replace(r#""!""#, r#""a""#);
        let request = http().post(server.url() + "/message:send").header("a2a-version", "1.0");
        let response = request.header("content-type", "application/json").body(body).send().await;
        let (status, reply) =
            response.map(|response| (response.status(), response.text())).unwrap();
        assert_eq!(task_count(&server.client()).await, 0);
        assert_eq!(status, 400);
        assert!(reply.await.unwrap().contains(field));
    }
}

#[tokio::test]
async fn a_five_mebibyte_file_survives_intact() {
    let server = Embedded::demo().await;
    let mut bytes = vec![0; 5 << 20];
    fastrand::Rng::with_seed(5).fill(&mut bytes);
    let file = Part::raw(bytes).file("noise.bin", "application/octet-stream");
    for client in server.clients() {
        // An echo would store the file a second time, which takes long and adds nothing.
        let message = Message::new(Role::User, vec![Part::text("ask"), file.clone()]);
        let params = json!({ "message": message, "configuration": { "historyLength": 0 } });
        let id = client.send_params(params).await.unwrap().id;
        assert!(client.get(&id).await.unwrap().history[0].parts[1] == file);
    }
}

#[tokio::test]
async fn one_setting_limits_a_request_on_every_binding() {
    const LIMIT: usize = 64 << 10;
    let server = Embedded::start(Server::builder().agent(Demo).max_request_bytes(LIMIT)).await;
    for client in server.clients() {
        let before = task_count(&client).await;
        let refused = client.send_params(sending(Part::text("x".repeat(LIMIT)))).await.unwrap_err();
        assert_eq!(refused.reason, "INVALID_REQUEST");
        assert!(refused.message.contains(&LIMIT.to_string()), "{refused:?}");
        assert_eq!(task_count(&client).await, before);
        assert_eq!(client.send(&"x".repeat(LIMIT - 1024)).await.status.state, Completed);
    }
}

#[tokio::test]
async fn a_body_of_unstated_length_is_held_to_the_limit_to_the_byte() {
    let body = sending(Part::text("x".repeat(10_000))).to_string();
    let server = Embedded::start(Server::builder().agent(Demo).max_request_bytes(body.len())).await;
    for (padding, status, tasks) in [(" ", 413, 0), ("", 200, 1)] {
        let pieces = [body.clone(), padding.into()].map(Ok::<_, Infallible>);
        let request = http()
            .post(server.url() + "/message:send")
            .header("a2a-version", "1.0")
            .header("content-type", "application/json")
            .body(reqwest::Body::wrap_stream(stream::iter(pieces)));
        assert_eq!(request.send().await.unwrap().status(), status);
        assert_eq!(task_count(&server.client()).await, tasks);
    }
}

#[tokio::test]
async fn a_request_that_announces_more_than_sixteen_mebibytes_is_refused_unread() {
    let server = Embedded::demo().await;
    for path in ["/", "/message:send"] {
        let (address, length) = (server.address(), (16 << 20) + 1);
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: {address}\r\nA2A-Version: 1.0\r\n\
             Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
        );
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(head.as_bytes()).await.unwrap();
        let status = BufReader::new(socket).lines().next_line().await.unwrap().unwrap();
        assert!(status.starts_with("HTTP/1.1 413"), "{status}");
    }
}

#[tokio::test]
async fn a_task_cannot_grow_past_its_limit() {
    const LIMIT: usize = 20_000;
    let server = Embedded::start(Server::builder().agent(Demo).max_task_bytes(LIMIT)).await;
    let too_much = "x".repeat(LIMIT);
    for client in server.clients() {
        let before = task_count(&client).await;
        let at_birth = client.send_params(sending(Part::text(&*too_much))).await;
        assert_eq!(reason(at_birth), "INVALID_REQUEST");
        assert_eq!(task_count(&client).await, before);

        let parked = client.send("ask").await;
        assert_eq!(reason(client.answer(&parked.id, &too_much).await), "INVALID_REQUEST");
        assert_eq!(client.answer(&parked.id, "Ada").await.unwrap().status.state, Completed);

        let endless = client.send("stream 1000000000").await;
        assert_eq!(endless.status.state, Failed);
        assert!(status_text(&endless).contains(&LIMIT.to_string()), "{:?}", endless.status);
    }
}

#[tokio::test]
async fn an_agent_can_restrict_the_media_types_that_it_takes() {
    struct Viewer;
    impl Agent for Viewer {
        fn card(&self) -> AgentCard {
            let mut card = AgentCard::new("viewer", "Looks at pictures.");
            card.default_input_modes = vec!["image/*".into()];
            card
        }

        async fn run(&self, _: TaskContext) -> Result<()> {
            Ok(())
        }
    }

    let server = Embedded::with(Viewer).await;
    for client in server.clients() {
        let words = client.send_params(sending(Part::text("a cat"))).await;
        assert_eq!(reason(words), "CONTENT_TYPE_NOT_SUPPORTED");
        let picture = sending(Part::raw(&b"cat"[..]).file("cat.png", "IMAGE/png"));
        assert_eq!(client.send_params(picture).await.unwrap().status.state, Completed);
    }
}

#[tokio::test]
async fn a_request_of_too_many_objects_is_refused_but_text_that_looks_like_them_is_not() {
    let objects = Value::from(vec![json!({}); limits::REQUEST_OBJECTS]);
    let server = Embedded::demo().await;
    for client in server.clients() {
        assert_invalid(client.send_params(sending(Part::data(objects.clone()))).await, "objects");
        assert_eq!(task_count(&client).await, 0);
    }
    let text = Part::text(format!("\"{objects}"));
    assert_eq!(server.client().send_params(sending(text)).await.unwrap().status.state, Completed);
}
