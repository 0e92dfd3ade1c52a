//! The real binary with `kind = "a2a"`, killed in the middle of a remote call.

use std::fs;

use parking_lot::Mutex;
use serde_json::{Value, json};
use taskhold::{
    Artifact, TaskContext,
    agent::Result,
    model::{Task, TaskState},
};
use tokio::process::Command;

use super::only_task;
use crate::support::{
    Database, Embedded, Notes, Process, eventually,
    inspect::{reaches, status_text, text},
    peer::{Peer, completed, error, result, task},
};

const TOKEN: &str = "hunter2-${hunter2}";

/// A database, and a configuration beside it that points the default tenant at `url`.
async fn configured(url: &str, settings: &str) -> Database {
    let database = Database::new().await;
    let file = format!(
        "[tenants.default]\nagent = \"librarian\"\n\
         [agents.librarian]\nkind = \"a2a\"\ncard = \"{url}\"\npoll_every = \"10ms\"\n{settings}"
    );
    fs::write(database.dir().join("taskhold.toml"), file).unwrap();
    database
}

fn command(database: &Database) -> Command {
    let mut command = Process::command(database);
    command.env("PEER_TOKEN", TOKEN);
    command
}

async fn start(database: &Database) -> Process {
    Process::spawn(&mut command(database)).await
}

/// How a task ends whose server is killed while `peer` holds back its reply to the message.
async fn killed_while_sending(peer: &Peer, settings: &str) -> Task {
    let database = configured(&peer.url, settings).await;
    let server = start(&database).await;
    let task = server.client().start("go").await;
    peer.until("message/send").await;
    server.kill().await;
    let server = start(&database).await;
    server.client().settled(&task.id).await
}

/// Starts a task for a message, and never says so, except in a list.
async fn silent_starter() -> Peer {
    let message = Mutex::new(Value::Null);
    Peer::new(move |seen| match seen.method.as_str() {
        "message/send" => {
            *message.lock() = seen.params["message"].clone();
            None
        }
        "tasks/list" => {
            let mut listed = task("working");
            listed["history"] = json!([*message.lock()]);
            result(json!({ "tasks": [listed] }))
        }
        _ if seen.earlier == 0 => result(task("working")),
        _ => result(completed("done")),
    })
    .await
}

#[tokio::test]
async fn a_restart_follows_the_remote_task_that_was_started() {
    static NOTES: Notes = Notes::new();
    async fn halves(task: TaskContext) -> Result<()> {
        task.emit(Artifact::text("out", "before ").appended()).await?;
        NOTES.until("killed").await;
        task.emit(Artifact::text("out", "after ").appended()).await?;
        let name = task.ask("name", "Who?").await?.text();
        task.emit(Artifact::text("out", name).appended().last()).await
    }
    let behind = Embedded::with(halves).await;
    let database = configured(&behind.url(), "").await;
    let server = start(&database).await;
    let id = server.client().start("go").await.id;
    let relayed = async || server.client().get(&id).await.unwrap().artifacts.pop();
    eventually("the first half is relayed", relayed).await;

    server.kill().await;
    NOTES.add("killed");
    let server = start(&database).await;
    reaches(&server.client(), &id, TaskState::InputRequired).await;

    server.kill().await;
    let server = start(&database).await;
    let task = server.client().answer(&id, "Ada").await.unwrap();
    assert_eq!(text(&task, "out"), "before after Ada");
    assert_eq!(only_task(&behind).await.status.state, TaskState::Completed);
}

#[tokio::test]
async fn a_send_that_a_crash_cut_short_is_found_in_the_remote_list() {
    let peer = silent_starter().await;
    assert_eq!(killed_while_sending(&peer, "").await.artifacts[0].to_text(), "done");
    assert_eq!(peer.calls("message/send").len(), 1);
}

#[tokio::test]
async fn a_send_that_a_cancel_cut_short_is_found_and_canceled() {
    let peer = silent_starter().await;
    let server = Embedded::with(super::remote(&peer.url)).await;
    let task = server.client().start("go").await;
    peer.until("message/send").await;
    server.client().cancel(&task.id).await.unwrap();
    assert_eq!(peer.until("tasks/cancel").await.params["id"], "t1");
}

#[tokio::test]
async fn a_send_that_cannot_be_found_is_repeated_only_if_the_configuration_says_so() {
    let forgetful = || {
        Peer::new(|seen| match (seen.method.as_str(), seen.earlier) {
            ("message/send", 0) => None,
            ("message/send", _) => result(completed("done")),
            _ => error(-32601, "Method not found"),
        })
    };
    let peer = forgetful().await;
    let task = killed_while_sending(&peer, "").await;
    assert!(status_text(&task).ends_with("It was not sent again."), "{task:?}");
    assert_eq!(peer.calls("message/send").len(), 1);

    let peer = forgetful().await;
    let task = killed_while_sending(&peer, "resend = true").await;
    assert_eq!(task.status.state, TaskState::Completed);
    let sends = peer.calls("message/send");
    assert_eq!(sends[0].params, sends[1].params);
}

#[tokio::test]
async fn an_answer_that_a_crash_lost_is_asked_for_again() {
    let peer = Peer::new(|seen| match (seen.method.as_str(), seen.earlier) {
        ("message/send", 1) => None,
        ("message/send", 2) => result(completed("done")),
        // One look before each answer, and one after the restart.
        ("tasks/get", 3) => result(completed("done")),
        _ => result(task("input-required")),
    });
    let peer = peer.await;
    let database = configured(&peer.url, "").await;
    let server = start(&database).await;
    let (client, id) = (server.client(), server.client().send("go").await.id);
    let arrived = async || peer.calls("message/send").get(1).map(drop);
    tokio::select! {
        _ = client.answer(&id, "yes") => panic!("the peer never takes this answer"),
        () = eventually("the answer is on its way", arrived) => server.kill().await,
    }

    let server = start(&database).await;
    reaches(&server.client(), &id, TaskState::InputRequired).await;
    assert_eq!(peer.calls("message/send").len(), 2);
    assert_eq!(server.client().answer(&id, "yes").await.unwrap().artifacts[0].to_text(), "done");
}

#[tokio::test]
async fn a_headers_variable_is_sent_and_never_stored() {
    let peer = Peer::new(|_| error(-32000, &format!("{TOKEN} has expired"))).await;
    let headers = "headers = { Authorization = \"Bearer ${PEER_TOKEN}\" }";
    let database = configured(&peer.url, headers).await;
    let server = start(&database).await;
    assert!(status_text(&server.client().send("go").await).contains("[hidden] has expired"));
    server.kill().await;

    for seen in peer.seen() {
        assert_eq!(seen.headers["authorization"], format!("Bearer {TOKEN}"));
    }
    for file in fs::read_dir(database.dir()).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"));
    }
}

#[tokio::test]
async fn a_bad_setting_stops_start_up_at_its_line() {
    let peer = Peer::minimal("done").await;
    for (url, settings, expected) in [
        ("hunter2", "", ":5: "),
        (&*peer.url, "headers = { X-Key = \"${UNSET}\" }", ":7: "),
        (&*peer.url, "headers = { X-Key = \"hunter2\\nmore\" }", ":7: "),
        (&*peer.url, "origins = [\"hunter2\"]", ":7: "),
        (&*peer.url, "timeout = \"0s\"", ":7: "),
        (&*peer.url, "timeuot = \"5m\"", ":7: "),
    ] {
        let database = configured(url, settings).await;
        let output = command(&database).output().await.unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success());
        assert!(said.contains(&format!("taskhold.toml{expected}")), "{settings}: {said}");
        assert!(!said.contains("hunter2"), "{said}");
    }
    assert_eq!(peer.seen().len(), 0);
}
