//! A tenant's deadline for its tasks.

use std::time::Duration;

use taskhold::{Builder, Server, Tenant, agents::Demo, model::TaskState::*};

use crate::support::{
    Embedded,
    inspect::{reaches, reason, status_text},
};

fn within(deadline: Duration) -> Builder {
    Server::builder().tenant(Tenant::new("default", Demo).deadline(deadline))
}

#[tokio::test]
async fn a_deadline_fails_a_task_whether_it_runs_sleeps_or_asks() {
    let server = Embedded::start(within(Duration::from_millis(500))).await;
    let client = server.client();
    let mut tasks = Vec::new();
    for text in ["steps 1 600000", "stream 100000 10", "sleep 600", "ask", "auth"] {
        tasks.push(client.start(text).await);
    }
    for task in tasks {
        let failed = reaches(&client, &task.id, Failed).await;
        assert_eq!(status_text(&failed), "The task did not finish by its deadline.");
        assert_eq!(reason(client.answer(&task.id, "late").await), "UNSUPPORTED_OPERATION");
    }
}

#[tokio::test]
async fn a_task_keeps_the_deadline_that_it_was_accepted_with() {
    let server = Embedded::start(within(Duration::from_hours(1))).await;
    let patient = server.client().send("ask").await;
    let server = server.restart(within(Duration::from_millis(300))).await;
    let hasty = server.client().start("sleep 600").await;

    let server = server.restart(Server::builder().agent(Demo)).await;
    reaches(&server.client(), &hasty.id, Failed).await;
    assert_eq!(server.client().answer(&patient.id, "Ada").await.unwrap().status.state, Completed);
}

#[tokio::test]
async fn a_deadline_or_a_retention_of_zero_is_refused_rather_than_taken_for_none() {
    let tenant = || Tenant::new("default", Demo);
    for tenant in [tenant().deadline(Duration::ZERO), tenant().retention(Duration::ZERO)] {
        let error = Server::builder().tenant(tenant).start().await.unwrap_err();
        assert!(error.to_string().contains("leave it out for none"), "{error}");
    }
}
