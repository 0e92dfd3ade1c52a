//! The metrics that take a second node, or a client that hangs up.

use crate::support::{
    Database, Process,
    inspect::{metric, metric_reaches, read_chunks},
};

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_tasks_of_a_node_that_died_count_as_taken_over_and_not_as_recovered() {
    let database = Database::new().await;
    let (dying, surviving) = (Process::start(&database).await, Process::start(&database).await);
    for _ in 0..3 {
        read_chunks(&mut dying.client().send_streaming("stream 2 3600000").await, 1).await;
    }
    dying.client().send("ask").await;
    dying.kill().await;

    metric_reaches(&surviving.url, "taskhold_live_actors", 3.0).await;
    for (name, value) in [("taken_over", 3.0), ("recovered", 0.0), ("created", 0.0)] {
        let series = format!("taskhold_tasks_{name}_total");
        assert_eq!(metric(&surviving.url, &series).await, Some(value), "{series}");
    }
}

#[tokio::test]
async fn a_call_whose_client_hangs_up_is_counted() {
    let database = Database::new().await;
    let server = Process::start(&database).await;
    let client = server.client();
    tokio::select! {
        _ = client.send("sleep 3600") => unreachable!("the task sleeps"),
        () = metric_reaches(&server.url, "taskhold_tasks_created_total", 1.0) => {}
    }
    let series = r#"taskhold_calls_total{operation="SendMessage",outcome="ABANDONED"}"#;
    metric_reaches(&server.url, series, 1.0).await;
}
