//! Keys, owners and extended cards, as the older dialects meet them.

use serde_json::json;
use taskhold::{Agent, Server, Skill, Tenant, agents::Demo};

use super::{Dialect::*, Raw, plain, v0_1, v0_3};
use crate::support::Embedded;

const ADA: &str = "a-key-that-only-ada-has-0123456789";
const BOB: &str = "a-key-that-only-bob-has-0123456789";

/// The tenant `acme`, whose callers are Ada and Bob, and a client for each.
async fn acme() -> (Embedded, Raw, Raw) {
    let extended = Demo.card().skill(Skill::new("secret", "Only for callers with a key."));
    let tenant = Tenant::new("acme", Demo).key("ada", ADA).key("bob", BOB).extended_card(extended);
    let server = Embedded::start(Server::builder().tenant(tenant)).await;
    let [ada, bob] =
        [ADA, BOB].map(|key| Raw::new(&server).header("authorization", &format!("Bearer {key}")));
    (server, ada, bob)
}

#[tokio::test]
async fn the_key_names_the_tenant_and_another_caller_finds_nothing() {
    let (_server, ada, bob) = acme().await;
    for dialect in [V0_3, V0_3Rest, V0_1, Toolnexus, Plain] {
        let id = dialect.send(&ada, "ask").await;
        for method in ["tasks/get", "tasks/cancel", "GetTask", "tasks/pushNotification/get"] {
            assert_eq!(bob.rpc(method, json!({ "id": id })).await.code(), -32001, "{method}");
        }
        for prefix in ["", "/v1", "/v1/tenants/acme"] {
            let path = format!("{prefix}/tasks/{id}");
            assert_eq!([ada.get(&path).await.status, bob.get(&path).await.status], [200, 404]);
        }
    }
}

#[tokio::test]
async fn two_callers_may_choose_one_id_for_their_own_tasks() {
    let (_server, ada, bob) = acme().await;
    let asked = ada.rpc("tasks/send", v0_1::params("mine", "ask")).await.ok();
    let echoed = bob.rpc("tasks/send", v0_1::params("mine", "Bob")).await.ok();
    assert_eq!(echoed["artifacts"][0]["parts"][0]["text"], "Bob");
    assert_eq!(ada.rpc("tasks/get", json!({ "id": "mine" })).await.ok(), asked);
}

#[tokio::test]
async fn a_missing_key_is_a_401_even_where_errors_are_frames() {
    let (server, ..) = acme().await;
    let (root, stranger) = (Raw::new(&server), Raw::new(&server).under("/acme"));
    let refusals = [
        stranger.rpc("message/stream", v0_3::params("hi")).await,
        stranger.rpc("tasks/send", v0_1::params("mine", "hi")).await,
        stranger.post("/v1/message:send", v0_3::rest_params("hi")).await,
        stranger.get("/v1/card").await,
        stranger.post("/tasks", plain::request("hi")).await,
        root.get("/v1/tenants/acme/tasks").await,
    ];
    for refusal in refusals {
        assert_eq!(refusal.status, 401, "{}", refusal.body);
        assert!(refusal.headers.contains_key("www-authenticate"), "{}", refusal.body);
    }
}

#[tokio::test]
async fn the_older_cards_say_how_to_authenticate_and_only_the_extended_one_has_more() {
    let (server, ada, _) = acme().await;
    let stranger = Raw::new(&server).under("/acme");
    let oldest = stranger.get("/.well-known/agent.json").await.ok();
    assert!(oldest["authentication"]["schemes"].as_array().unwrap().contains(&json!("Bearer")));
    let public = stranger.get("/.well-known/agent-card.json").await.ok();
    assert_eq!(public["supportsAuthenticatedExtendedCard"], true);
    assert!(!public.to_string().contains("secret"));

    let extended = ada.rpc("agent/getAuthenticatedExtendedCard", json!({})).await.ok();
    assert_eq!([&extended["url"], &extended["security"]], [&public["url"], &public["security"]]);
    assert!(extended["skills"].to_string().contains("secret"));
    assert_eq!(ada.get("/v1/card").await.ok(), extended);
    let current = ada.get("/v1/tenants/acme/extended-agent-card").await.ok();
    assert_eq!((&current["skills"], current.get("url")), (&extended["skills"], None));
}
