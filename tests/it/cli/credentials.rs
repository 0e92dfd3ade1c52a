//! Where a token goes, and where it does not.

use taskhold::{Server, Tenant, agents::Demo};

use super::*;
use crate::support::Embedded;

const KEY: &str = "a-key-for-the-command-line-0123456789";

/// Every such server takes the same key, so a refusal shows that the key was not sent.
async fn guarded() -> Embedded {
    Embedded::start(Server::builder().tenant(Tenant::new("default", Demo).key("me", KEY))).await
}

async fn run_with_token(home: &Embedded, arguments: &[&str]) -> Ran {
    Running::start(taskhold(&home.url(), arguments).env("TASKHOLD_TOKEN", KEY)).finish().await
}

#[tokio::test]
async fn the_environments_token_goes_to_the_origin_of_its_url_and_no_other() {
    let (home, other) = (guarded().await, guarded().await);
    assert_eq!(run_with_token(&home, &["send", "hi"]).await.text(), "hi\n");
    let same_origin = format!("{}/default", home.url());
    assert_eq!(run_with_token(&home, &["send", "hi", "--url", &same_origin]).await.text(), "hi\n");

    let url = &other.url();
    for arguments in [&["send", "hi", "--url", url][..], &["card", url, "--extended"]] {
        let ran = run_with_token(&home, arguments).await;
        ran.assert_failed(CALL_FAILED, "TASKHOLD_TOKEN goes only to");
    }
}

#[tokio::test]
async fn a_flag_goes_to_any_url_and_wins_over_the_environment() {
    let (home, other) = (guarded().await, guarded().await);
    let header = format!("authorization: Bearer {KEY}");
    for [flag, value] in [["--token", KEY], ["--header", &header]] {
        let ran = run(&home.url(), &["send", "hi", "--url", &other.url(), flag, value]).await;
        assert_eq!(ran.text(), "hi\n");
    }
    for [flag, value] in [["--token", "wrong"], ["--header", "Authorization: Bearer wrong"]] {
        run_with_token(&home, &["send", "hi", flag, value]).await.assert_failed(CALL_FAILED, "401");
    }
    run(&home.url(), &["send", "hi"]).await.assert_failed(CALL_FAILED, "Pass a key with --token");
}

#[tokio::test]
async fn the_tenant_flag_picks_whose_tasks_are_seen() {
    let tenant = |id| Tenant::new(id, Demo);
    let server = Server::builder().tenant(tenant("default")).tenant(tenant("acme"));
    let server = Embedded::start(server).await;
    let asked = run(&server.url(), &["send", "ask", "--tenant", "acme"]).await;
    assert!(asked.stderr.ends_with(" --tenant acme\n"), "{asked:?}");
    assert_eq!(run(&server.url(), &["tasks", "list"]).await.text(), "");
    let listed = run(&server.url(), &["tasks", "list", "--tenant", "acme"]).await;
    assert!(listed.text().contains("What is your name?"), "{listed:?}");
}

#[tokio::test]
async fn no_help_hint_or_error_shows_a_secret() {
    let home = guarded().await;
    let (url, broken) = (format!("{}/?key={KEY}", home.url()), format!("{KEY}\n{KEY}"));
    for (arguments, status) in [
        (&["send", "--help"][..], 0),
        (&["send", "ask", "--token", KEY, "--url", &url], 0),
        (&["send", "hi", "--header", KEY], CALL_FAILED),
        (&["send", "hi", "--token", &broken], CALL_FAILED),
    ] {
        let ran = run_with_token(&home, arguments).await;
        assert_eq!(ran.status, Some(status), "{ran:?}");
        assert!(!format!("{ran:?}").contains(KEY), "{ran:?}");
    }
}

#[tokio::test]
async fn a_token_reaches_an_origin_that_the_card_names_only_if_it_is_trusted() {
    let tenant = taskhold::Tenant::new("default", taskhold::agents::Demo).key("me", "the-key");
    let server = crate::support::Embedded::start(taskhold::Server::builder().tenant(tenant)).await;
    let (own, by_name) = (server.url(), server.url().replace("127.0.0.1", "localhost"));

    let refused = super::run(&by_name, &["send", "hi", "--token", "the-key"]).await;
    assert!(refused.stderr.contains("--trust"), "{}", refused.stderr);
    let sent = super::run(&by_name, &["send", "hi", "--token", "the-key", "--trust", &own]).await;
    assert_eq!(sent.stdout, "hi\n");
}
