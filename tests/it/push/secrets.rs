//! The secret key, what it protects, and signatures.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use serde_json::json;
use taskhold::{Tenant, agents::Demo, push::SecretKey};
use tokio::process::Command;

use super::{ECHO, create, kinds, list, pushing, send, with_config};
use crate::support::{Database, Embedded, Process, Receiver, Verdict, message};

/// What a server that must not start says.
async fn refusal(command: &mut Command) -> String {
    let output =
        tokio::time::timeout(crate::support::PATIENCE, command.stdin(Stdio::null()).output());
    let output = output.await.expect("the server should exit").unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn the_wrong_key_stops_the_start_and_the_right_one_finds_nothing_lost() {
    let receiver = Receiver::scripted([Verdict::Status(500)]).await;
    let server = Embedded::start(pushing()).await;
    send(&server.client(), "hi", &receiver).await;
    receiver.next().await;
    server.stop().await;

    for (key, problem) in [(SecretKey::generate().to_hex(), "wrong key"), ("0".into(), "64 hex")] {
        let said =
            refusal(Process::command(&server.database).env("TASKHOLD_SECRET_KEY", &key)).await;
        assert!(said.contains("TASKHOLD_SECRET_KEY") && said.contains(problem), "{said}");
    }
    let _server = server.restart(pushing()).await;
    assert_eq!(kinds(&receiver.until("COMPLETED").await), ECHO);
}

#[tokio::test]
async fn sqlite_keeps_a_private_key_file_and_never_replaces_one_that_configs_need() {
    let database = Database::sqlite();
    let file = database.dir().join("tasks.db.key");
    let keyless = || {
        let mut command = Process::command(&database);
        command.env_remove("TASKHOLD_SECRET_KEY");
        command
    };
    let server = Process::spawn(&mut keyless()).await;
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    // The task stays parked, so this config has nothing to deliver.
    let task = server.client().send("ask").await;
    let config = create(&server.client(), &task, json!({ "url": "http://a.invalid" })).await;
    server.kill().await;

    let key = fs::read(&file).unwrap();
    fs::remove_file(&file).unwrap();
    assert!(refusal(&mut keyless()).await.contains("tasks.db.key is missing"));
    assert!(!file.exists());
    fs::write(&file, key).unwrap();
    assert_eq!(
        list(&Process::spawn(&mut keyless()).await.client(), &task).await,
        [config.unwrap()]
    );
}

#[tokio::test]
async fn each_signing_secret_adds_a_signature() {
    let secret = |digit: &str| format!("whsec_{}", digit.repeat(32)).parse().unwrap();
    let tenant =
        Tenant::new("default", Demo).signing_secret(secret("1")).signing_secret(secret("2"));
    let (server, receiver) =
        (Embedded::start(pushing().tenant(tenant)).await, Receiver::start().await);
    server
        .client()
        .send_params(with_config(message("hi"), json!({ "url": receiver.url })))
        .await
        .unwrap();
    assert_eq!(receiver.next().await.header("webhook-signature").split(' ').count(), 2);
}
