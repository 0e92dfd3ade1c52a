//! A library agent finishes the tasks that it began on the release of format 1, with the same
//! idempotency keys. tests/formats/1/README.md describes the stores and their records.

#[path = "../formats/1/agent.rs"]
#[expect(unreachable_pub, reason = "the file is kept as that release built it")]
mod agent;

use std::{collections::BTreeMap, fs};

use serde::Deserialize;
use serde_json::{Value, json};
use taskhold::{Server, model::Task};

use crate::support::{
    Database, Embedded, Notes, eventually, http,
    inspect::{history, status_text, text},
};

/// For each task that has work left: its last status message, and the bodies that run on the way.
/// Nothing runs for any other task.
const WORK_LEFT: [(&str, &str, &str); 16] = [
    ("failed", "charged", "charge reserve ship"),
    ("retrying", "yes", "reserve ship"),
    ("question", "yes", "reserve ship"),
    ("patient", "yes", "reserve ship"),
    ("unanswered", "no answer", "reserve ship"),
    ("auth", "yes", "reserve ship"),
    ("caught", "Declined. yes", "reserve ship"),
    ("signal", "in cash", "reserve ship"),
    ("early", "yes in cash", "reserve ship"),
    ("raced", "in cash yes", "reserve ship"),
    ("asleep", "awake", "reserve ship"),
    ("mid-step", "charged", "charge reserve ship"),
    ("branches", "charged", "charge reserve ship"),
    ("at-most-once", "unknown", "reserve ship"),
    ("backoff", "attempt 2", "charge reserve ship"),
    ("undoing", "", "undo"),
];

#[derive(Deserialize)]
struct Record {
    cases: BTreeMap<String, Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Case {
    id: String,
    needs: Option<Need>,
    task: Value,
    ending: Ending,
    runs_after: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Need {
    Answer,
    Signal,
    Retry,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Ending {
    state: String,
    status: String,
    history: Vec<String>,
    artifacts: BTreeMap<String, String>,
}

impl Ending {
    fn of(task: &Task) -> Self {
        let state = json!(task.status.state).as_str().unwrap().replace("TASK_STATE_", "");
        let ids = task.artifacts.iter().map(|artifact| artifact.artifact_id.to_string());
        let artifacts = ids.map(|id| (id.clone(), text(task, &id))).collect();
        Self { state, status: status_text(task), history: history(task), artifacts }
    }
}

/// A fresh copy of the store for this run's kind of database, and the cases in it.
async fn load() -> (Database, BTreeMap<String, Case>) {
    let database = Database::new().await;
    let kind = if database.is_sqlite() { "sqlite" } else { "postgres" };
    let read = |extension| {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1");
        fs::read_to_string(format!("{folder}/library-{kind}.{extension}")).unwrap()
    };
    if database.is_sqlite() {
        fs::File::create(database.url().trim_start_matches("sqlite://")).unwrap();
    }
    database.connect().await.execute(&read("sql")).await;
    let record: Record = serde_json::from_str(&read("json")).unwrap();
    (database, record.cases)
}

async fn detail(server: &Embedded, id: &str) -> Value {
    let reply = http().get(format!("{}/admin/tasks/{id}/full", server.url())).send().await.unwrap();
    reply.error_for_status().unwrap().json().await.unwrap()
}

/// Gives a task what it waits for. Returns it, or its retry, once it and its cancel hook have ended.
async fn finish(server: &Embedded, case: &Case) -> Task {
    let mut id = case.id.clone();
    match case.needs {
        Some(Need::Answer) => _ = server.client().answer(&id, "yes").await.unwrap(),
        Some(Need::Signal) => {
            server.runtime().signal(&id.as_str().into(), "paid", "in cash").await.unwrap();
        }
        Some(Need::Retry) => {
            let retry = http().post(format!("{}/admin/tasks/{id}/retry", server.url()));
            let reply: Value = retry.json(&json!({})).send().await.unwrap().json().await.unwrap();
            id = reply["task"]["id"].as_str().unwrap().into();
        }
        None => {}
    }
    let ended =
        async || (detail(server, &id).await["activity"]["kind"] == "finished").then_some(());
    eventually(&format!("the task {} ends", case.id), ended).await;
    server.client().get(&id).await.unwrap()
}

#[tokio::test]
async fn every_task_reads_back_as_the_release_gave_it() {
    let (database, cases) = load().await;
    // The tasks' own agent is missing here, so they stay as they are.
    let server =
        Embedded::start_on(database, Server::builder().agent(taskhold::agents::Demo)).await;
    for (name, case) in &cases {
        let task = server.client().call("GetTask", json!({ "id": case.id })).await.unwrap();
        assert_eq!(task, case.task, "{name}");
        assert_eq!(detail(&server, &case.id).await["task"], case.task, "{name}");
    }
}

#[tokio::test]
async fn every_task_finishes_with_only_the_work_that_was_left_and_the_keys_of_the_release() {
    static RUNS: Notes = Notes::new();
    let (database, cases) = load().await;
    let agent = agent::Orders { is_writing: false, note: |run| RUNS.add(run) };
    let server = Embedded::start_on(database, Server::builder().agent(agent)).await;
    let runs_of = |name: &str| -> Vec<String> {
        let prefix = format!("{name}: ");
        RUNS.all().iter().filter_map(|run| Some(run.strip_prefix(&prefix)?.into())).collect()
    };

    let mut endings = BTreeMap::new();
    for (name, case) in &cases {
        endings.insert(name, Ending::of(&finish(&server, case).await));
    }
    for (word, status, bodies) in WORK_LEFT {
        let name = format!("default {word}");
        let runs = runs_of(&name);
        let ran: Vec<_> = runs.iter().filter_map(|run| run.split(' ').next()).collect();
        assert_eq!((&*endings[&name].status, &*ran.join(" ")), (status, bodies), "{name}");
    }
    for (name, case) in &cases {
        assert_eq!(endings[name], case.ending, "{name}");
        assert_eq!(runs_of(name), case.runs_after, "{name}");
    }
}
