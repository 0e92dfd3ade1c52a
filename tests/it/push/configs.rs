//! Creating, reading, listing and deleting configs, by themselves and inline on a send.

use serde_json::{Value, json};
use taskhold::{Agent, AgentCard, Server, TaskContext, agent::Result, agents::Demo};

use super::{
    ECHO, config_for, create, kinds, let_deliveries_pass, list, pushing, send, with_config,
};
use crate::support::{Embedded, Receiver, Verdict, message};

const GET: &str = "GetTaskPushNotificationConfig";
const LIST: &str = "ListTaskPushNotificationConfigs";
const DELETE: &str = "DeleteTaskPushNotificationConfig";

#[tokio::test]
async fn a_config_reads_back_until_it_is_deleted() {
    let (server, receiver) = (Embedded::start(pushing()).await, Receiver::start().await);
    for client in server.clients() {
        let task = client.send("ask").await;
        let authentication = json!({ "scheme": "Bearer", "credentials": "key" });
        let mut config =
            json!({ "url": receiver.url, "token": "t", "authentication": authentication });
        let created = create(&client, &task, config.clone()).await.unwrap();
        let name = json!({ "taskId": task.id, "id": created["id"].as_str().unwrap() });
        config.as_object_mut().unwrap().extend(name.as_object().unwrap().clone());

        assert_eq!(created, config);
        assert_eq!(client.call(GET, name.clone()).await.unwrap(), config);
        assert_eq!(list(&client, &task).await, [config]);
        for _ in 0..2 {
            client.call(DELETE, name.clone()).await.unwrap();
        }
        assert_eq!(client.call(GET, name).await.unwrap_err().reason, "TASK_NOT_FOUND");
        assert_eq!(list(&client, &task).await, [Value::Null; 0]);
    }
}

#[tokio::test]
async fn every_operation_on_an_unknown_task_says_not_found() {
    let (server, receiver) = (Embedded::start(pushing()).await, Receiver::start().await);
    for client in server.clients() {
        for method in ["CreateTaskPushNotificationConfig", GET, LIST, DELETE] {
            let params = json!({ "taskId": "none", "id": "a", "url": receiver.url });
            assert_eq!(client.call(method, params).await.unwrap_err().reason, "TASK_NOT_FOUND");
        }
    }
}

#[tokio::test]
async fn pages_give_each_config_once_and_their_tokens_fit_no_other_task() {
    let (server, receiver) = (Embedded::start(pushing()).await, Receiver::start().await);
    for client in server.clients() {
        let (task, other) = (client.send("ask").await, client.send("ask").await);
        for id in ["d", "b", "a", "c"] {
            create(&client, &task, json!({ "id": id, "url": receiver.url })).await.unwrap();
        }
        let ids = |page: &Value| json!([page["configs"][0]["id"], page["configs"][1]["id"]]);
        let first = client.call(LIST, json!({ "taskId": task.id, "pageSize": 2 })).await.unwrap();
        client.call(DELETE, json!({ "taskId": task.id, "id": "b" })).await.unwrap();
        let token = &first["nextPageToken"];
        let next = json!({ "taskId": task.id, "pageSize": 2, "pageToken": token });
        let second = client.call(LIST, next).await.unwrap();
        assert_eq!([ids(&first), ids(&second)], [json!(["a", "b"]), json!(["c", "d"])]);
        assert_eq!(second["nextPageToken"], "");

        for bad in [
            json!({ "taskId": other.id, "pageToken": token }),
            json!({ "taskId": task.id, "pageToken": "garbage" }),
            json!({ "taskId": task.id, "pageSize": -1 }),
        ] {
            assert_eq!(client.call(LIST, bad).await.unwrap_err().reason, "INVALID_PARAMS");
        }
    }
}

#[tokio::test]
async fn a_bad_config_is_refused_unquoted_and_starts_no_task() {
    let (server, receiver) = (Embedded::start(pushing()).await, Receiver::start().await);
    let url = &receiver.url;
    let bearer = |credentials| json!({ "scheme": "Bearer", "credentials": credentials });
    let bad = [
        ("url", json!({ "url": "secret" })),
        ("url", json!({ "url": "file:///secret" })),
        ("url", json!({ "url": url.replace("//", "//user:secret@") })),
        ("url", json!({ "url": format!("{url}\r\nsecret") })),
        ("url", json!({ "url": format!("{url}/{}", "secret".repeat(2000)) })),
        ("id", json!({ "url": url, "id": "secret".repeat(50) })),
        ("id", json!({ "url": url, "id": ".." })),
        ("token", json!({ "url": url, "token": "secret\n" })),
        ("credentials", json!({ "url": url, "authentication": bearer("secret\r\nX: y") })),
        ("scheme", json!({ "url": url, "authentication": { "scheme": "a secret" } })),
    ];
    let task = server.client().send("ask").await;
    for client in server.clients() {
        for (field, config) in &bad {
            let created = create(&client, &task, config.clone()).await.unwrap_err();
            let sent = client.send_params(with_config(message("hi"), config.clone())).await;
            for refused in [created, sent.unwrap_err()] {
                assert_eq!(refused.reason, "INVALID_PARAMS");
                assert!(refused.message.contains(&format!("{field}: ")), "{refused:?}");
                assert!(!refused.message.contains("secret"), "{refused:?}");
            }
        }
        assert_eq!(client.call("ListTasks", json!({})).await.unwrap()["totalSize"], 1);
    }
}

#[tokio::test]
async fn loopback_is_refused_by_default_by_address_and_by_name() {
    let (server, receiver) = (Embedded::demo().await, Receiver::start().await);
    for client in server.clients() {
        let task = client.send("hi").await;
        for url in [receiver.url.clone(), receiver.url.replace("127.0.0.1", "localhost")] {
            let config = json!({ "url": url });
            let created = create(&client, &task, config.clone()).await.unwrap_err();
            let sent = client.send_params(with_config(message("hi"), config)).await.unwrap_err();
            assert_eq!([created.reason, sent.reason], ["INVALID_PARAMS"; 2]);
        }
    }
}

#[tokio::test]
async fn a_full_task_takes_a_replacement_and_no_new_config() {
    let (server, receiver) = (Embedded::start(pushing()).await, Receiver::start().await);
    let (client, config) =
        (server.client(), |id: u32| json!({ "id": id.to_string(), "url": receiver.url }));
    let task = client.send("ask").await;
    for id in 0..100 {
        create(&client, &task, config(id)).await.unwrap();
    }
    let mut answer = message("Ada");
    answer["taskId"] = json!(task.id);
    let sent = client.send_params(with_config(answer, config(100))).await.unwrap_err();
    for refused in [create(&client, &task, config(100)).await.unwrap_err(), sent] {
        assert!(refused.message.contains("already has 100 push configs"), "{refused:?}");
    }
    create(&client, &task, json!({ "id": "0", "url": receiver.url, "token": "new" }))
        .await
        .unwrap();
    assert_eq!(list(&client, &task).await[0]["token"], "new");
    assert_eq!(client.get(&task.id).await.unwrap(), task, "the refused answer left no trace");
}

#[tokio::test]
async fn an_inline_config_gets_all_of_an_instant_task_however_it_is_sent() {
    let (server, receiver) = (Embedded::start(pushing()).await, Receiver::start().await);
    for client in server.clients() {
        let params = || with_config(message("hi"), config_for(&receiver));
        client.send_params(params()).await.unwrap();
        assert_eq!(kinds(&receiver.until("COMPLETED").await), ECHO);

        client.stream("SendStreamingMessage", params()).await.unwrap().rest().await;
        assert_eq!(kinds(&receiver.until("COMPLETED").await), ECHO);

        let mut immediate = params();
        immediate["configuration"]["returnImmediately"] = true.into();
        client.send_params(immediate).await.unwrap();
        assert_eq!(kinds(&receiver.until("COMPLETED").await), ECHO);
    }
}

#[tokio::test]
async fn a_config_that_comes_with_every_message_stays_one_and_repeats_nothing() {
    let (server, receiver) = (Embedded::start(pushing()).await, Receiver::start().await);
    let client = server.client();
    let task = send(&client, "ask", &receiver).await;
    let listed = list(&client, &task).await;
    assert_eq!((&listed[0]["taskId"], listed[0]["id"].is_string()), (&json!(task.id), true));

    let mut answer = message("Ada");
    answer["taskId"] = json!(task.id);
    for _resend in 0..2 {
        client.send_params(with_config(answer.clone(), config_for(&receiver))).await.unwrap();
    }
    let deliveries = receiver.until("COMPLETED").await;
    let_deliveries_pass(&server).await;
    assert!(deliveries.iter().map(|delivery| delivery.seq()).eq(1..=deliveries.len() as u64));
    assert!(receiver.arrived().is_empty());
    assert_eq!(list(&client, &task).await, listed);
}

#[tokio::test]
async fn a_config_gets_what_happens_after_it_came_or_else_the_final_status() {
    let server = Embedded::start(pushing()).await;
    let client = server.client();
    let [created, answering, resending, late] = [(); 4].map(|()| Receiver::start());
    let (created, answering, resending, late) = tokio::join!(created, answering, resending, late);

    let task = client.send("ask").await;
    create(&client, &task, config_for(&created)).await.unwrap();
    let mut answer = message("Ada");
    answer["taskId"] = json!(task.id);
    for receiver in [&answering, &resending] {
        client.send_params(with_config(answer.clone(), config_for(receiver))).await.unwrap();
    }
    create(&client, &task, config_for(&late)).await.unwrap();

    for receiver in [created, answering] {
        assert_eq!(kinds(&receiver.until("COMPLETED").await), ECHO[1..]);
    }
    for receiver in [resending, late] {
        assert_eq!(kinds(&receiver.until("COMPLETED").await), ["COMPLETED"]);
    }
}

#[tokio::test]
async fn a_replacement_takes_over_what_the_old_config_was_owed() {
    let (server, new) = (Embedded::start(pushing()).await, Receiver::start().await);
    let old = Receiver::scripted([Verdict::Accept, Verdict::Hang]).await;
    let (client, config) = (server.client(), |url| json!({ "id": "mine", "url": url }));
    let task = client.send_params(with_config(message("hi"), config(&old.url))).await.unwrap();
    old.until("WORKING").await;

    create(&client, &task, config(&new.url)).await.unwrap();
    assert!(kinds(&new.until("COMPLETED").await).ends_with(&ECHO[1..]));
}

#[tokio::test]
async fn nothing_is_sent_after_a_deletion_not_even_the_rest_of_a_batch() {
    let release = tokio_util::sync::CancellationToken::new();
    let receiver = Receiver::scripted([Verdict::Hold(release.clone())]).await;
    let server = Embedded::start(pushing()).await;
    let client = server.client();
    let task = send(&client, "hi", &receiver).await;
    receiver.next().await;

    let id = list(&client, &task).await[0]["id"].take();
    client.call(DELETE, json!({ "taskId": task.id, "id": id })).await.unwrap();
    release.cancel();
    let_deliveries_pass(&server).await;
    assert!(receiver.arrived().is_empty());
}

#[tokio::test]
async fn a_card_that_switches_push_off_is_obeyed() {
    struct Quiet;

    impl Agent for Quiet {
        fn card(&self) -> AgentCard {
            let mut card = Demo.card();
            card.capabilities.push_notifications = Some(false);
            card
        }

        async fn run(&self, task: TaskContext) -> Result<()> {
            Demo.run(task).await
        }
    }

    let builder = Server::builder().agent(Quiet).push_policy(Receiver::policy());
    let (server, receiver) = (Embedded::start(builder).await, Receiver::start().await);
    for client in server.clients() {
        let task = client.send("ask").await;
        let name = json!({ "taskId": task.id, "id": "a", "url": receiver.url });
        let calls =
            ["CreateTaskPushNotificationConfig", GET, LIST, DELETE].map(|m| (m, name.clone()));
        let inline = ("SendMessage", with_config(message("hi"), config_for(&receiver)));
        for (method, params) in calls.into_iter().chain([inline]) {
            let refused = client.call(method, params).await.unwrap_err();
            assert_eq!(refused.reason, "PUSH_NOTIFICATION_NOT_SUPPORTED");
        }
    }
}
