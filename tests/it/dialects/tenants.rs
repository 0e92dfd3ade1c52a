//! The routes under `/v1/tenants`, and the tenant in the path of an older dialect.

use serde_json::{Value, json};
use taskhold::{Server, Tenant, agents::Demo};

use super::{Dialect::*, Raw};
use crate::support::Embedded;

async fn two_tenants() -> Embedded {
    Embedded::start(Server::builder().agent(Demo).tenant(Tenant::new("acme", Demo))).await
}

/// A message with neither an id nor a role.
fn bare(text: &str) -> Value {
    json!({ "message": { "parts": [{ "text": text }] } })
}

#[tokio::test]
async fn a_message_needs_no_id_or_role_and_a_filter_takes_a_short_name() {
    let server = two_tenants().await;
    let acme = Raw::new(&server).under("/v1/tenants/acme");
    for text in ["hi", "hi", "ask"] {
        let task = &acme.post("/messages", bare(text)).await.ok()["task"];
        assert_eq!(task["history"][0]["role"], "ROLE_USER");
    }
    for (status, count) in [("COMPLETED", 2), ("input_required", 1), ("TASK_STATE_COMPLETED", 2)] {
        assert_eq!(acme.get(&format!("/tasks?status={status}")).await.ok()["totalSize"], count);
    }
    assert_eq!(acme.get("/tasks?status=DONE").await.status, 400);
    assert_eq!(Raw::new(&server).get("/tasks").await.ok()["totalSize"], 0);
}

#[tokio::test]
async fn a_subscription_replays_every_event_of_a_finished_task() {
    let server = two_tenants().await;
    let acme = Raw::new(&server).under("/v1/tenants/acme");
    let live = acme.post_stream("/messages/stream", bare("stream 3")).await.numbered().await;
    let path = format!("/tasks/{}/subscribe", live[0].1["task"]["id"].as_str().unwrap());
    assert_eq!(live.len(), 6);
    assert_eq!(acme.follow(&path).await.numbered().await, live);
}

#[tokio::test]
async fn a_tenant_in_the_body_must_be_the_one_in_the_path() {
    let server = two_tenants().await;
    let mut body = bare("hi");
    body["tenant"] = "default".into();
    assert_eq!(Raw::new(&server).post("/v1/tenants/acme/messages", body).await.status, 400);
}

#[tokio::test]
async fn the_card_is_pure_1_0() {
    let server = two_tenants().await;
    let raw = Raw::new(&server);
    let pure = raw.version("1.0").get("/.well-known/agent-card.json").await.ok();
    assert_eq!(raw.get("/v1/agent-card").await.ok(), pure);
}

#[tokio::test]
async fn an_older_dialect_takes_its_tenant_from_the_url() {
    let server = two_tenants().await;
    let (default, acme) = (Raw::new(&server), Raw::new(&server).under("/acme"));
    for dialect in [V0_3, V0_3Rest, V0_1, Toolnexus, Plain] {
        let path = format!("/tasks/{}", dialect.send(&acme, "hi").await);
        assert_eq!([acme.get(&path).await.status, default.get(&path).await.status], [200, 404]);
    }
    for path in ["", "/.well-known/agent.json", "/.well-known/agent-card.json"] {
        assert_eq!(acme.get(path).await.ok()["url"], format!("{}/acme", server.url()));
    }
}
