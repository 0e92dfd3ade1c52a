//! What the file says is what the server does.

use serde_json::json;
use taskhold::model::TaskState;

use super::{Site, outcome};
use crate::{
    auth::{at, bearing, card, jwt::Issuer, verdict},
    support::{Database, Process, Receiver, http, message},
};

#[tokio::test]
async fn tenants_get_the_agents_cards_callers_and_limits_that_the_file_gives_them() {
    let issuer = Issuer::start().await;
    let site = Site::with(
        r#"
        [server]
        public_url = "https://agents.test"
        admin_key = "admin-${SUFFIX}"
        cors_origins = ["https://app.test"]
        max_request_bytes = 2_000

        [[jwt]]
        issuer = "https://issuer.test"
        audience = "agents"
        jwks_url = "${JWKS}"
        tenants = ["acme"]

        [tenants.default]
        agent = "helper"
        keys = { web = ["old-${SUFFIX}", "new-${SUFFIX}"] }

        [tenants.acme]
        agent = "helper"
        card = { name = "Acme" }
        extended_card.skills = [{ id = "refund" }]
        limits.max_streams = 0

        [agents.helper]
        kind = "demo"
        version = "2.0"
        skills = [{ id = "look-up", description = "Finds things." }]
        "#,
    )
    .await;
    let server =
        Process::spawn(site.command("serve").env("SUFFIX", "1").env("JWKS", &issuer.url)).await;

    let public = card(&server.url).await;
    assert_eq!((&public["name"], &public["version"]), (&json!("helper"), &json!("2.0")));
    assert_eq!(public["supportedInterfaces"][0]["url"], "https://agents.test");
    for (key, expected) in [("old-1", "OK"), ("new-1", "OK"), ("admin-1", "UNAUTHENTICATED")] {
        assert_eq!(verdict(&bearing(&server.client(), key)).await, expected);
    }
    let metrics = http().get(format!("{}/metrics", server.url)).bearer_auth("admin-1");
    assert_eq!(metrics.send().await.unwrap().status(), 200);
    let from_app = http().get(format!("{}/tasks", server.url)).header("origin", "https://app.test");
    assert!(from_app.send().await.unwrap().headers().contains_key("access-control-allow-origin"));

    let acme = bearing(&server.client(), &issuer.key.sign(json!({})));
    let extended = acme.call("GetExtendedAgentCard", json!({})).await.unwrap();
    let skills: Vec<_> =
        extended["skills"].as_array().unwrap().iter().map(|it| &it["id"]).collect();
    assert_eq!(
        (&extended["name"], skills),
        (&json!("Acme"), vec![&json!("look-up"), &json!("refund")])
    );
    assert!(!card(&format!("{}/acme", server.url)).await.to_string().contains("refund"));
    assert_eq!(acme.subscribe("any").await.unwrap_err().reason, "RESOURCE_EXHAUSTED");
    let large = acme.send_params(json!({ "message": message(&"x".repeat(2_000)) })).await;
    assert!(large.unwrap_err().message.contains("2000 bytes"));
}

#[tokio::test]
async fn webhooks_cards_and_dialects_follow_the_file() {
    let site = Site::with(
        r#"
        server.older_dialects = false
        server.sign_cards = { key = "cards.pem", key_id = "first" }
        push = { allow = ["127.0.0.0/8"], hosts = ["127.0.0.1"], timeout = "5s", max_per_host = 2 }
        tenants.default = { agent = "demo", signing_secret = ["${OLD}", "${NEW}"] }
        "#,
    )
    .await;
    site.write("cards.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    let secrets = [("OLD", "A"), ("NEW", "B")]
        .map(|(name, digit)| (name, format!("whsec_{}", digit.repeat(32))));
    let server = Process::spawn(site.command("serve").envs(secrets)).await;

    let receiver = Receiver::start().await;
    let configuration = json!({ "taskPushNotificationConfig": { "url": receiver.url } });
    let send = json!({ "message": message("hello"), "configuration": configuration });
    server.client().send_params(send).await.unwrap();
    assert_eq!(receiver.next().await.header("webhook-signature").split(' ').count(), 2);

    assert!(card(&server.url).await["signatures"][0]["signature"].is_string());
    assert_eq!(
        verdict(&server.client().header("a2a-version", "0.3")).await,
        "VERSION_NOT_SUPPORTED"
    );
}

#[tokio::test]
async fn the_api_key_variable_alone_protects_the_default_tenant() {
    let database = Database::new().await;
    let server = Process::spawn(Process::command(&database).env("TASKHOLD_API_KEY", "k\r\n")).await;
    assert_eq!(verdict(&server.client()).await, "UNAUTHENTICATED");
    assert_eq!(verdict(&bearing(&server.client(), "k")).await, "OK");
}

#[tokio::test]
async fn a_flag_wins_over_its_variable_which_wins_over_the_file() {
    let site = Site::with("tenants.usual.agent = 'demo'").await;
    site.write("variable.toml", "tenants.variable.agent = 'demo'");
    site.write("flag.toml", "tenants.flag.agent = 'demo'");
    let mut check = site.command("check");
    assert!(outcome(&mut check).await.unwrap().starts_with("usual"));
    assert!(
        outcome(check.env("TASKHOLD_CONFIG", "variable.toml"))
            .await
            .unwrap()
            .starts_with("variable")
    );
    assert!(outcome(check.args(["--config", "flag.toml"])).await.unwrap().starts_with("flag"));

    // The refusal of an outside address names the one that won. `check` listens on none of them.
    site.write("taskhold.toml", "server.listen = '0.0.0.0:1'");
    let mut check = site.command("check");
    assert!(outcome(check.env_remove("TASKHOLD_LISTEN")).await.unwrap_err().contains("0.0.0.0:1;"));
    assert!(
        outcome(check.env("TASKHOLD_LISTEN", "0.0.0.0:2"))
            .await
            .unwrap_err()
            .contains("0.0.0.0:2;")
    );
    assert!(
        outcome(check.args(["--listen", "0.0.0.0:3"])).await.unwrap_err().contains("0.0.0.0:3;")
    );

    site.write("taskhold.toml", "server.public_url = 'https://file.test'");
    let server =
        Process::spawn(site.command("serve").env("TASKHOLD_PUBLIC_URL", "http://localhost:1"))
            .await;
    assert_eq!(card(&server.url).await["supportedInterfaces"][0]["url"], "http://localhost:1");
    server.kill().await;

    site.write("taskhold.toml", "server.database = 'sqlite://file.db'");
    let file = site.0.dir().join("file.db");
    site.serve().await.kill().await;
    assert!(!file.exists());
    Process::spawn(site.command("serve").env_remove("TASKHOLD_DATABASE")).await.kill().await;
    assert!(file.exists());
}

#[tokio::test]
async fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let clean = "[tenants.a]\nagent = 'demo'\ncard.description = '''\nOne.\nTwo.'''\n";
    let windows = |text: &str| format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let site = Site::with(windows(clean)).await;
    let server = site.serve().await;
    assert_eq!(card(&format!("{}/a", server.url)).await["description"], "One.\nTwo.");

    site.write("taskhold.toml", windows(&format!("{clean}opne = true\n")));
    assert!(outcome(&mut site.command("check")).await.unwrap_err().contains("taskhold.toml:6: "));
}

#[tokio::test]
async fn a_task_finishes_on_the_agent_that_began_it_wherever_its_tenant_points_by_then() {
    let config = |agent: &str, entries: &str| format!("tenants.a.agent = '{agent}'\n{entries}");
    let site = Site::with(config("first", "agents.first = { kind = 'demo', name = 'Old' }")).await;
    let server = site.serve().await;
    let task = at(&server.client(), "a").send("ask").await;
    server.kill().await;

    // An agent that merely shows the same name is another agent, so the task has to wait.
    site.write(
        "taskhold.toml",
        config("second", "agents.second = { kind = 'demo', name = 'Old' }"),
    );
    let server = site.serve().await;
    let mut answer = message("Ann");
    answer["taskId"] = json!(task.id);
    let send = json!({ "message": answer, "configuration": { "returnImmediately": true } });
    let client = at(&server.client(), "a");
    client.send_params(send).await.unwrap();
    client.send("steps 2 50").await;
    assert!(!client.state(&task.id).await.is_terminal());
    server.kill().await;

    site.write("taskhold.toml", config("demo", "agents.first = { kind = 'demo', name = 'New' }"));
    let server = site.serve().await;
    let finished = at(&server.client(), "a").settled(&task.id).await;
    assert_eq!(finished.status.state, TaskState::Completed);
}

#[tokio::test]
async fn files_are_found_beside_the_configuration() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let site = Site::with("").await;
    site.write("etc/taskhold.toml", "server.tls = { cert = 'cert.pem', key = 'key.pem' }");
    site.write("etc/cert.pem", made.cert.pem());
    site.write("etc/key.pem", made.signing_key.serialize_pem());
    let server =
        Process::spawn(site.command("serve").args(["--config", "etc/taskhold.toml"])).await;
    assert!(server.url.starts_with("https://"));

    site.write("etc/key.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    let error = outcome(site.command("check").args(["--config", "etc/taskhold.toml"])).await;
    assert!(error.unwrap_err().contains("the key must be the certificate's"));
}

#[tokio::test]
async fn keygen_prints_64_fresh_hex_digits() {
    let site = Site::with("").await;
    let mut keygen = site.command("keygen");
    let (first, second) =
        (outcome(&mut keygen).await.unwrap(), outcome(&mut keygen).await.unwrap());
    assert_eq!(hex::decode(first.trim_end()).unwrap().len(), 32);
    assert_ne!(first, second);
}

#[tokio::test]
async fn the_manuals_example_checks_as_the_manual_says() {
    let manual = include_str!("../../../docs/configuration.md");
    let block = |opening| manual.split_once(opening).unwrap().1.split_once("```").unwrap().0;
    let site = Site::with(block("```toml\n")).await;
    let mut check = site.command("check");
    check.envs(["WEB_KEY", "OPS_KEY", "NEXT_OPS_KEY"].map(|name| (name, name)));
    assert_eq!(outcome(&mut check).await.unwrap_err(), block("```text\n"));
    check.env("ADMIN_KEY", "ADMIN_KEY");
    assert_eq!(outcome(&mut check).await.unwrap(), block("$ taskhold check\n"));
}
