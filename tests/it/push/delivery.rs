//! What a receiver gets, and what happens when it is slow, failing or gone.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures_util::future::join_all;
use serde_json::json;
use taskhold::store::Phase;
use tokio_util::sync::CancellationToken;

use super::{
    ECHO, config_for, create, kinds, let_deliveries_pass, pushing, send, stored, until_stored,
    with_config,
};
use crate::support::{Delivery, Embedded, Receiver, Verdict, http, message};

#[tokio::test]
async fn a_webhook_gets_what_a_stream_gets_over_a_connection_that_is_kept() {
    let (server, receiver) = (Embedded::start(pushing()).await, Receiver::start().await);
    // The last is a log that is too large to be read whole.
    for (text, last) in [("fail", "FAILED"), ("panic", "FAILED"), ("stream 2000", "COMPLETED")] {
        let params = with_config(message(text), config_for(&receiver));
        let mut stream = server.client().stream("SendStreamingMessage", params).await.unwrap();
        let (streamed, deliveries) = tokio::join!(stream.rest(), receiver.until(last));
        assert!(deliveries.iter().map(|delivery| &delivery.body).eq(&streamed), "{text}");
        assert!(deliveries.iter().map(|delivery| delivery.peer).collect::<HashSet<_>>().len() < 10);
    }
}

#[tokio::test]
async fn every_attempt_has_the_credentials_and_the_id_of_its_event() {
    let receiver = Receiver::scripted([Verdict::Status(500)]).await;
    let server = Embedded::start(pushing()).await;
    let authentication = json!({ "scheme": "Bearer", "credentials": "key" });
    let url = receiver.url.replace("127.0.0.1", "localhost");
    let config = json!({ "url": url, "token": "mine", "authentication": authentication });
    server.client().send_params(with_config(message("hi"), config)).await.unwrap();

    let attempts = receiver.until("COMPLETED").await;
    for attempt in &attempts {
        assert_eq!(attempt.header("authorization"), "Bearer key");
        assert_eq!(attempt.header("content-type"), "application/a2a+json");
        assert_eq!(attempt.header("x-a2a-notification-token"), "mine");
        assert_eq!(attempt.header("a2a-notification-token"), "mine");
        assert!(!attempt.headers.contains_key("webhook-signature"));
    }
    let [failed, retried] = [0, 1].map(|index| &attempts[index]);
    assert_eq!(attempts.iter().map(Delivery::seq).collect::<Vec<_>>(), [1, 1, 2, 3, 4]);
    assert_eq!(failed.header("webhook-id"), retried.header("webhook-id"));
    assert!(failed.header("webhook-timestamp") < retried.header("webhook-timestamp"));
}

#[tokio::test]
async fn a_slow_receiver_gets_its_events_in_order_and_holds_up_nobody() {
    let release = CancellationToken::new();
    let slow = Receiver::scripted([Verdict::Hold(release.clone())]).await;
    let server = Embedded::start(pushing()).await;
    send(&server.client(), "stream 20", &slow).await;
    let first = slow.next().await;
    let_deliveries_pass(&server).await;
    assert!(slow.arrived().is_empty(), "an event must wait for the one before it");

    release.cancel();
    let rest = slow.until("COMPLETED").await;
    assert!([first].iter().chain(&rest).map(Delivery::seq).eq(1..=23));
}

#[tokio::test]
async fn a_hanging_host_gets_no_more_than_its_cap_and_delays_no_other() {
    let policy = Receiver::policy().max_per_host(8).timeout(Duration::from_hours(1));
    let server = Embedded::start(pushing().push_policy(policy)).await;
    let (client, hanging) = (server.client(), Receiver::judging(|_| Verdict::Hang).await);
    join_all((0..100).map(|_| send(&client, "hi", &hanging))).await;
    for _ in 0..8 {
        hanging.next().await;
    }
    let_deliveries_pass(&server).await;
    assert!(hanging.arrived().is_empty());
}

#[tokio::test]
async fn an_answer_with_an_endless_body_counts_by_its_status() {
    let receiver = Receiver::judging(|_| Verdict::Babble).await;
    let server = Embedded::start(pushing()).await;
    send(&server.client(), "hi", &receiver).await;
    assert_eq!(kinds(&receiver.until("COMPLETED").await), ECHO);
}

#[tokio::test]
async fn a_410_stops_a_config_until_it_is_registered_again() {
    let receiver = Receiver::scripted([Verdict::Accept, Verdict::Status(410)]).await;
    let server = Embedded::start(pushing()).await;
    let (client, config) = (server.client(), json!({ "id": "mine", "url": receiver.url }));
    let task = client.send_params(with_config(message("ask"), config.clone())).await.unwrap();
    receiver.until("WORKING").await;
    until_stored(&server.database, "phase = 'gone' AND due_at IS NULL").await;

    client.answer(&task.id, "Ada").await.unwrap();
    let_deliveries_pass(&server).await;
    assert!(receiver.arrived().is_empty());
    create(&client, &task, config).await.unwrap();
    assert!(receiver.until("COMPLETED").await.iter().map(Delivery::seq).eq(2..=6));
}

#[tokio::test]
async fn a_day_of_failures_leaves_only_the_final_event_and_a_second_day_ends_it_visibly() {
    let receiver = Receiver::judging(|_| Verdict::Header(503, "retry-after", "3600".into())).await;
    let server = Embedded::start(pushing()).await;
    let task = send(&server.client(), "ask", &receiver).await;
    let mut db = server.database.connect().await;
    let mut pass = async |once: &str, change: &str| {
        until_stored(&server.database, &format!("node IS NULL AND {once}")).await;
        db.execute(&format!("UPDATE push_configs SET due_at = 0{change}")).await;
    };
    let a_day = ", failing_since = failing_since - 86400000";

    pass("failures = 1", a_day).await;
    pass("phase = 'final_only'", "").await;
    until_stored(&server.database, "skipped = 3 AND due_at IS NULL").await;
    server.client().answer(&task.id, "Ada").await.unwrap();
    pass("failures = 3", a_day).await;
    until_stored(&server.database, "phase = 'given_up' AND due_at IS NULL").await;
    assert_eq!(kinds(&receiver.arrived()), ["SUBMITTED", "SUBMITTED", "COMPLETED", "COMPLETED"]);

    let metrics = http().get(format!("{}/metrics", server.url())).send().await;
    let metrics = metrics.unwrap().text().await.unwrap();
    assert!(metrics.contains(r#"taskhold_webhooks_given_up_total{phase="given_up"} 1"#));
    server.stop().await;
    let progress = stored(&server.database, &task).await.progress;
    assert_eq!((progress.phase, progress.skipped), (Phase::GivenUp, 5));
    assert_eq!(progress.last_error.unwrap(), "the receiver answered 503");
}

#[tokio::test]
async fn redelivery_sends_what_was_skipped_and_does_not_wait_for_an_attempt_that_hangs() {
    let later = Verdict::Header(503, "retry-after", "3600".into());
    let receiver = Receiver::scripted([Verdict::Accept, later.clone(), later, Verdict::Hang]).await;
    let policy = Receiver::policy().timeout(Duration::from_hours(1));
    let server = Embedded::start(pushing().push_policy(policy)).await;
    let config = json!({ "id": "mine", "url": receiver.url });
    let task = server.client().send_params(with_config(message("hi"), config)).await.unwrap();
    until_stored(&server.database, "failures = 1").await;
    let a_day_on = "UPDATE push_configs SET due_at = 0, phase = 'final_only'";
    server.database.connect().await.execute(a_day_on).await;
    until_stored(&server.database, "failures = 2 AND skipped = 2").await;
    assert!(receiver.arrived().iter().map(Delivery::seq).eq([1, 2, 4]));

    let url = format!("{}/admin/tasks/{}/webhooks/mine/redeliver", server.url(), task.id);
    for _ in 0..2 {
        http().post(&url).json(&json!({})).send().await.unwrap().error_for_status().unwrap();
        assert_eq!(receiver.next().await.seq(), 2);
    }
    assert_eq!(kinds(&receiver.until("COMPLETED").await), ECHO[2..]);
    until_stored(&server.database, "cursor = 4 AND skipped = 0 AND phase = 'following'").await;
}

#[tokio::test]
async fn the_last_ten_attempts_are_kept() {
    let mut script = [Verdict::Status(503)].into_iter();
    let receiver = Receiver::judging(move |delivery| match delivery.seq() {
        20 => script.next().unwrap_or(Verdict::Accept),
        _ => Verdict::Accept,
    })
    .await;
    let server = Embedded::start(pushing()).await;
    let task = send(&server.client(), "stream 20", &receiver).await;
    until_stored(&server.database, "cursor = 23").await;
    server.stop().await;

    let attempts = stored(&server.database, &task).await.progress.attempts;
    let events: Vec<_> = attempts.iter().map(|attempt| attempt.event).collect();
    assert_eq!(events, [15, 16, 17, 18, 19, 20, 20, 21, 22, 23]);
    let failed = attempts.iter().filter_map(|it| Some((it.event, it.error.as_deref()?)));
    assert_eq!(failed.collect::<Vec<_>>(), [(20, "the receiver answered 503")]);
    assert!(attempts[6].started_at.since(attempts[5].started_at) >= Duration::from_secs(1));
}

#[tokio::test]
async fn stopping_abandons_a_delivery_in_flight_and_the_next_start_goes_on_from_there() {
    let receiver = Receiver::scripted([Verdict::Accept, Verdict::Hang]).await;
    let server = Embedded::start(pushing().drain_timeout(Duration::from_secs(3))).await;
    let task = send(&server.client(), "hi", &receiver).await;
    receiver.until("WORKING").await;

    server.stop().await;
    let progress = stored(&server.database, &task).await.progress;
    assert_eq!((progress.cursor, progress.failures), (1, 0));
    let _server = server.restart(pushing()).await;
    assert_eq!(kinds(&receiver.until("COMPLETED").await), ECHO[1..]);
}

#[tokio::test]
async fn no_config_that_races_its_task_misses_an_event() {
    let (server, receiver) = (Embedded::start(pushing()).await, Receiver::start().await);
    let client = server.client();
    let race = async |_| {
        let task = client.start("steps 3 2").await;
        create(&client, &task, config_for(&receiver)).await.unwrap();
    };
    join_all((0..100).map(race)).await;

    let mut last_seen = HashMap::new();
    for _ in 0..100 {
        for delivery in receiver.until("COMPLETED").await {
            let before = last_seen.insert(delivery.task().to_owned(), delivery.seq());
            assert!(before.is_none_or(|before| delivery.seq() == before + 1));
        }
    }
    assert_eq!(last_seen.len(), 100);
    until_stored(&server.database, "NOT EXISTS (SELECT 1 FROM push_configs WHERE due_at > 0)")
        .await;
}
