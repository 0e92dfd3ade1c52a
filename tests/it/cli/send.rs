//! `taskhold send`.

use std::fs;

use serde_json::json;
use taskhold::{Artifact, TaskContext, agent::Result};

use super::*;
use crate::support::{Database, Embedded, Process};

#[tokio::test]
async fn the_answer_alone_goes_to_standard_output_on_each_binding() {
    let server = Embedded::demo().await;
    for binding in ["jsonrpc", "rest"] {
        let ran = run(&server.url(), &["send", "Hello", "--binding", binding]).await;
        assert_eq!(ran.text(), "Hello\n");
        assert!(ran.stderr.starts_with("task ") && ran.stderr.contains("completed"), "{ran:?}");
    }
}

#[tokio::test]
async fn a_direct_reply_is_printed_with_or_without_waiting() {
    let server = Embedded::demo().await;
    let reply = "This is a direct reply. No task was created.\n";
    assert_eq!(run(&server.url(), &["send", "reply"]).await.text(), reply);
    assert_eq!(run(&server.url(), &["send", "reply", "--no-wait"]).await.text(), reply);
    let json = run(&server.url(), &["send", "reply", "--json"]).await.json();
    assert_eq!(json["message"]["parts"][0]["text"], reply.trim());
}

#[tokio::test]
async fn progress_is_an_aside_and_a_closing_remark_is_the_answer() {
    async fn agent(task: TaskContext) -> Result<()> {
        task.status("Looking").await?;
        task.conclude("Found it")
    }
    let server = Embedded::with(agent).await;
    let ran = run(&server.url(), &["send", "go"]).await;
    assert_eq!(ran.text(), "Found it\n");
    assert_eq!(ran.stderr.matches("Looking\n").count(), 1);
}

#[tokio::test]
async fn each_artifact_starts_on_a_line_of_its_own() {
    async fn agent(task: TaskContext) -> Result<()> {
        task.emit(Artifact::text("first", "on")).await?;
        task.emit(Artifact::text("first", "e").appended()).await?;
        task.emit(Artifact::data("second", json!([2]))).await
    }
    let server = Embedded::with(agent).await;
    assert_eq!(run(&server.url(), &["send", "go"]).await.text(), "one\n[\n  2\n]\n");
}

#[tokio::test]
async fn a_task_that_ends_badly_fails_the_command() {
    let server = Embedded::demo().await;
    for (text, complaint) in [("fail", "failed, as asked"), ("reject", "rejected, as asked")] {
        run(&server.url(), &["send", text]).await.assert_failed(TASK_FAILED, complaint);
    }
    let ran = run(&server.url(), &["send", "fail", "--json"]).await;
    ran.assert_failed(TASK_FAILED, "failed");
    let reply: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(reply["task"]["status"]["state"], "TASK_STATE_FAILED");
}

#[tokio::test]
async fn the_prompt_skips_blank_lines_and_sends_the_answer() {
    let server = Embedded::demo().await;
    let mut command = taskhold(&server.url(), &["send", "ask", "--prompt", "always"]);
    let ran = Running::start(&mut command).typing("\n \nAda\n").await.finish().await;
    assert_eq!(ran.text(), "Hello, Ada\n");
    assert!(ran.stderr.contains("What is your name?\n> "), "{ran:?}");
}

#[tokio::test]
async fn a_script_is_not_prompted_but_told_how_to_answer() {
    let server = Embedded::demo().await;
    let mut command = taskhold(&server.url(), &["send", "ask"]);
    let ran = Running::start(&mut command).typing("not an answer\n").await.finish().await;
    assert_eq!(ran.text(), "What is your name?\n");

    let suggested: Vec<_> = ran.stderr.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(run(&server.url(), &suggested[1..]).await.text(), "Hello, ANSWER\n");
}

#[tokio::test]
async fn text_files_and_data_become_parts() {
    let (server, folder) = (Embedded::demo().await, tempfile::tempdir().unwrap());
    fs::write(folder.path().join("dot.png"), [0, 255]).unwrap();
    fs::write(folder.path().join("NOTES"), "hi").unwrap();
    let files = ["--file", "./dot.png", "-f", "NOTES"];
    let mut command = taskhold(&server.url(), &["send", "-", "--data", "[1]", "--context", "c"]);
    command.arg("--json").args(files).current_dir(&folder);

    let reply = Running::start(&mut command).typing("two\nlines\n").await.finish().await.json();
    assert_eq!(reply["task"]["contextId"], "c");
    let expected = json!([
        { "text": "two\nlines" },
        { "raw": "AP8=", "filename": "dot.png", "mediaType": "image/png" },
        { "raw": "aGk=", "filename": "NOTES", "mediaType": "text/plain" },
        { "data": [1] },
    ]);
    assert_eq!(reply["task"]["artifacts"][0]["parts"], expected);
}

#[tokio::test]
async fn bad_input_is_named_and_nothing_is_sent() {
    let server = Embedded::demo().await;
    let large = tempfile::NamedTempFile::new().unwrap();
    large.as_file().set_len(65 << 20).unwrap();
    for (arguments, status, complaint) in [
        (&["send"][..], BAD_USAGE, "TEXT"),
        (&["send", "--data", "{"], BAD_USAGE, "--data"),
        (&["send", "hi", "--task", ""], BAD_USAGE, "--task"),
        (&["send", "--file", "missing.txt"], CALL_FAILED, "Cannot read missing.txt"),
        (&["send", "--file", large.path().to_str().unwrap()], CALL_FAILED, "larger than 64"),
        (&["send", "hi", "--url", "nowhere"], CALL_FAILED, "http://"),
    ] {
        run(&server.url(), arguments).await.assert_failed(status, complaint);
    }
    assert_eq!(run(&server.url(), &["tasks", "list", "--json"]).await.json(), json!([]));
}

#[tokio::test]
async fn ctrl_c_leaves_the_task_running_and_says_how_to_end_it() {
    let server = Embedded::demo().await;
    let mut sending = Running::start(&mut taskhold(&server.url(), &["send", "stream 2 600000"]));
    sending.line().await;
    sending.interrupt();
    let ran = sending.finish().await;
    ran.assert_failed(130, "taskhold tasks watch");

    let suggested: Vec<_> = ran.stderr.lines().last().unwrap().split_whitespace().collect();
    let working = run(&server.url(), &["tasks", "list", "--state", "working", "--json"]).await;
    assert_eq!(working.json()[0]["id"], suggested[3]);
    assert!(run(&server.url(), &suggested[1..]).await.text().ends_with("is canceled\n"));
}

#[tokio::test]
async fn a_closed_pipe_ends_the_command_quietly() {
    let server = Embedded::demo().await;
    let mut sending = Running::start(&mut taskhold(&server.url(), &["send", "stream 100000 10"]));
    sending.line().await;
    sending.close_output();
    let ran = sending.finish().await;
    assert_eq!((ran.status, ran.stderr.lines().count()), (Some(0), 1), "{ran:?}");

    for arguments in [&["card"][..], &["tasks", "list"], &["completions", "bash"], &["keygen"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Running::start(taskhold(&server.url(), arguments).stdout(writer)).finish().await;
        assert_eq!((ran.status, &*ran.stderr), (Some(0), ""), "{arguments:?}");
    }
}

#[tokio::test]
async fn a_reply_goes_on_through_a_crash_with_no_gap_and_no_repeat() {
    let database = Database::new().await;
    let server = Process::start(&database).await;
    let address = server.url.replace("http://", "");
    let mut sending = Running::start(&mut taskhold(&server.url, &["send", "stream 30 100"]));
    let start = sending.line().await + &sending.line().await;

    server.kill().await;
    let _server = Process::spawn(Process::command(&database).env("TASKHOLD_LISTEN", address)).await;
    let chunks: String = (0..30).map(|index| format!("{index:019}\n")).collect();
    assert_eq!(start + sending.finish().await.text(), chunks);
}
