//! Several nodes share the deliveries of one Postgres database.

use std::{collections::HashMap, time::Duration};

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::json;
use taskhold::{Builder, push::SecretKey};
use tokio_util::sync::CancellationToken;

use super::{ECHO, config_for, create, kinds, pushing, send, until_stored, with_config};
use crate::support::{
    Binding, Client, Database, Delivery, Embedded, Host, Process, Receiver, Verdict, message,
};

/// No delivery ends by itself in these tests, so one that moves was taken over.
fn patient() -> Builder {
    pushing().push_policy(Receiver::policy().timeout(Duration::from_hours(1)))
}

async fn node(host: &Host) -> Process {
    Process::spawn(host.command().arg("--include-ignored")).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_config_that_another_node_adds_mid_task_gets_every_later_event_once() {
    let host = Host::new(pushing()).await;
    let (a, b, receiver) = (node(&host).await, node(&host).await, Receiver::start().await);
    let (a, b) = (a.client(), b.client());
    let race = async |_| {
        for _ in 0..10 {
            let task = a.start("steps 5 3").await;
            create(&b, &task, config_for(&receiver)).await.unwrap();
        }
    };
    join_all((0..20).map(race)).await;

    let mut last_seen = HashMap::new();
    for _ in 0..200 {
        for delivery in receiver.until("COMPLETED").await {
            let before = last_seen.insert(delivery.task().to_owned(), delivery.seq());
            assert!(before.is_none_or(|before| delivery.seq() == before + 1));
        }
    }
    assert_eq!(last_seen.len(), 200);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_delivery_moves_on_from_a_node_that_stops_or_dies() {
    let host = Host::new(patient()).await;
    let mut owner = node(&host).await;
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let receiver = Receiver::scripted([Verdict::Hang]).await;
        send(&owner.client(), "hi", &receiver).await;
        receiver.next().await;

        let heir = node(&host).await;
        owner.signal(signal);
        assert_eq!(kinds(&receiver.until("COMPLETED").await), ECHO);
        owner.wait().await;
        owner = heir;
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_node_that_was_paused_past_its_lease_sends_and_saves_no_more() {
    let host = Host::new(patient()).await;
    let release = CancellationToken::new();
    let receiver = Receiver::scripted([Verdict::Hold(release.clone())]).await;
    let mut paused = node(&host).await;
    send(&paused.client(), "hi", &receiver).await;
    receiver.next().await;

    let _heir = node(&host).await;
    paused.signal(Signal::SIGSTOP);
    assert_eq!(kinds(&receiver.until("COMPLETED").await), ECHO);
    until_stored(&host.database, "cursor = 4 AND node IS NULL").await;
    release.cancel();
    paused.signal(Signal::SIGCONT);
    paused.client().send("steps 3 100").await;
    paused.signal(Signal::SIGTERM);
    paused.wait().await;

    assert!(receiver.arrived().is_empty());
    assert!(host.database.connect().await.finds("SELECT FROM push_configs WHERE cursor = 4").await);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_node_with_another_key_says_so_and_loses_nothing() {
    let database = Database::new().await;
    let start = || pushing().listen(([127, 0, 0, 1], 0)).database(database.url());
    // With no config stored yet, nothing shows which key is the right one.
    let odd = start().secret_key(SecretKey::generate()).start().await.unwrap();
    let server = Embedded::start_on(database, pushing()).await;
    let receiver = Receiver::start().await;
    let config = json!({ "id": "a", "url": receiver.url });
    let task = server.client().send_params(with_config(message("ask"), config)).await.unwrap();
    until_stored(&server.database, "cursor = 3 AND node IS NULL").await;
    server.stop().await;

    let client = Client::new(&odd.url(), Binding::JsonRpc);
    let read =
        client.call("GetTaskPushNotificationConfig", json!({ "taskId": task.id, "id": "a" }));
    assert_eq!(read.await.unwrap_err().reason, "INTERNAL_ERROR");
    client.answer(&task.id, "Ada").await.unwrap();
    let postponed = "due_at > (SELECT updated_at + 5000 FROM tasks) AND failures = 0";
    until_stored(&server.database, postponed).await;
    odd.stop().await;

    server.database.connect().await.execute("UPDATE push_configs SET due_at = 0").await;
    let _server = server.restart(pushing()).await;
    assert!(receiver.until("COMPLETED").await.iter().map(Delivery::seq).eq(1..=6));
}
