//! `init`, `card` and `completions`.

use std::{fs, path::Path};

use super::*;
use crate::support::Embedded;

/// For the commands that call no server.
async fn run_in(folder: impl AsRef<Path>, arguments: &[&str]) -> Ran {
    Running::start(taskhold("unused", arguments).current_dir(folder)).finish().await
}

#[tokio::test]
async fn init_writes_a_valid_file_and_never_overwrites_one() {
    let folder = tempfile::tempdir().unwrap();
    run_in(&folder, &["init"]).await.text();
    assert!(run_in(&folder, &["check"]).await.text().starts_with("default: agent demo"));

    let file = folder.path().join("taskhold.toml");
    fs::write(&file, "# mine").unwrap();
    run_in(&folder, &["init"]).await.assert_failed(CALL_FAILED, "already there");
    assert_eq!(fs::read_to_string(file).unwrap(), "# mine");
}

#[tokio::test]
async fn init_takes_any_name_for_a_model() {
    let (folder, model) = (tempfile::tempdir().unwrap(), r#"it's "odd" \ {really}"#);
    let init = ["init", "new/agent", "--model", model, "--base-url", "http://127.0.0.1:8081/v1"];
    run_in(&folder, &init).await.text();

    let home = folder.path().join("new/agent");
    assert!(run_in(&home, &["check"]).await.text().starts_with("default: agent helper"));
    let file: toml::Table =
        fs::read_to_string(home.join("taskhold.toml")).unwrap().parse().unwrap();
    assert_eq!(file["agents"]["helper"]["model"].as_str(), Some(model));
}

#[tokio::test]
async fn a_card_is_found_from_its_own_url_or_the_agents() {
    let server = Embedded::demo().await;
    let shown = run(&server.url(), &["card"]).await;
    for expected in ["demo ", "JSONRPC 1.0", "streaming", "Asks for your name", "sleep 30"] {
        assert!(shown.text().contains(expected), "{expected:?} in {shown:?}");
    }
    let exact = format!("{}/.well-known/agent-card.json", server.url());
    assert_eq!(run("unused", &["card", &exact, "--json"]).await.json()["name"], "demo");
}

#[tokio::test]
async fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = run_in(".", &["completions", shell]).await;
        assert!(["watch", "no-wait"].iter().all(|word| script.text().contains(word)), "{shell}");
    }
}
