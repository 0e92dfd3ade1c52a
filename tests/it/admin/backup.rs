//! `taskhold backup` and `taskhold migrate`.

use std::{fs, os::unix::fs::PermissionsExt, process::Output};

use futures_util::future::join_all;
use taskhold::model::TaskState::*;
use tokio::process::Command;

use super::send_with_webhook;
use crate::support::{
    Database, Process, Receiver,
    inspect::{reaches, task_count, text},
    trail::{assert_steps_ran_once, runs, tokens},
};

async fn taskhold(database: &Database, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_taskhold"));
    command.args(arguments);
    Process::prepare(command, database).output().await.unwrap()
}

#[track_caller]
fn assert_refused(output: &Output, complaint: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && stderr.contains(complaint), "{output:?}");
}

/// A server that keeps its secret key in a file, and may deliver to receivers.
fn serve(database: &Database) -> Command {
    let config = "[push]\nallow = ['127.0.0.1/32']";
    fs::write(database.dir().join("taskhold.toml"), config).unwrap();
    let mut command = Process::command(database);
    command.env_remove("TASKHOLD_SECRET_KEY");
    command
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_taken_under_load_restores_and_its_unfinished_tasks_finish() {
    let (live, restored, receiver) =
        (Database::sqlite(), Database::sqlite(), Receiver::start().await);
    let server = Process::spawn(&mut serve(&live)).await;
    let client = server.client();
    let asking = send_with_webhook(&client, "ask", &receiver).await;
    let finished = client.send("hello").await;
    let running = join_all((0..30).map(|_| client.start("steps 60 100"))).await;

    let copy = restored.dir().join("tasks.db");
    let load = join_all((0..8).map(async |_| {
        loop {
            assert_steps_ran_once(&live, &client.send("steps 3 0").await, 3);
        }
    }));
    let back_up = async {
        client.send("steps 5 100").await;
        taskhold(&live, &["backup", copy.to_str().unwrap()]).await
    };
    let output = tokio::select! { output = back_up => output, _ = load => unreachable!() };
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("tasks.db.key"));
    assert_eq!(fs::metadata(&copy).unwrap().permissions().mode() & 0o777, 0o600);
    server.kill().await;
    let unfinished = "SELECT 1 FROM tasks WHERE node IS NOT NULL AND position > 2";
    assert!(restored.connect().await.finds(unfinished).await, "the copy should catch some midway");

    let keyless = serve(&restored).output().await.unwrap();
    assert_refused(&keyless, "tasks.db.key is missing");
    fs::copy(live.dir().join("tasks.db.key"), restored.dir().join("tasks.db.key")).unwrap();
    let server = Process::spawn(&mut serve(&restored)).await;
    let client = server.client();
    let mut most_kept = 0;
    for task in running {
        let task = reaches(&client, &task.id, Completed).await;
        // What the first server did after the backup is done again, and nothing before it.
        let (before, after) = (runs(&live, &task), runs(&restored, &task));
        let kept = after.first().map_or(60, |run| run.step);
        let ran = before.into_iter().take(kept).chain(after).map(|run| run.token);
        assert_eq!(ran.collect::<Vec<_>>(), tokens(&task, 60));
        most_kept = most_kept.max(kept);
    }
    assert!(most_kept > 0, "the steps that the copy has should not run again");
    assert_eq!(client.get(&finished.id).await.unwrap(), finished);
    assert_eq!(text(&client.answer(&asking.id, "Ada").await.unwrap(), "greeting"), "Hello, Ada");
    receiver.until("COMPLETED").await;
    assert!(task_count(&client).await > 33, "the copy should have some of the load");
    assert!(!restored.connect().await.finds("SELECT 1 FROM tasks WHERE state <> 3").await);
}

#[tokio::test]
async fn a_backup_replaces_no_file_and_invents_no_database() {
    let database = Database::sqlite();
    assert_refused(&taskhold(&database, &["backup", "copy.db"]).await, "no such database");
    assert!(taskhold(&database, &["migrate"]).await.status.success());
    fs::write(database.dir().join("notes"), "mine").unwrap();
    let before = fs::read_dir(database.dir()).unwrap().count();

    assert_refused(&taskhold(&database, &["backup", "notes"]).await, "exists already");
    assert_refused(&taskhold(&database, &["backup", "no/folder"]).await, "folder does not exist");
    let other = ["backup", "copy.db", "--database", "sqlite://notes"];
    assert_refused(&taskhold(&database, &other).await, "not a database");
    let postgres = ["backup", "copy.db", "--database", "postgres://me:secret@127.0.0.1:1/db"];
    assert_refused(&taskhold(&database, &postgres).await, "pg_dump");
    assert_eq!(fs::read_to_string(database.dir().join("notes")).unwrap(), "mine");
    let is_sqlites = |name: String| name.ends_with("-wal") || name.ends_with("-shm");
    let files = fs::read_dir(database.dir()).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(files.filter(|name| !is_sqlites(name.display().to_string())).count(), before);

    let odd = "file:it's ?mode=memory é.db";
    assert!(taskhold(&database, &["backup", odd]).await.status.success());
    assert_ne!(fs::metadata(database.dir().join(odd)).unwrap().len(), 0);
}

#[tokio::test]
async fn migrate_makes_the_tables_and_can_be_run_again() {
    let database = Database::new().await;
    for _ in 0..2 {
        assert_eq!(
            taskhold(&database, &["migrate"]).await.stdout,
            b"The database is up to date.\n"
        );
        assert!(database.connect().await.finds("SELECT count(*) FROM tasks").await);
    }
}
