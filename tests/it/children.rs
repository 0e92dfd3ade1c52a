//! Tasks that start tasks.

use futures_util::future::try_join_all;
use serde_json::json;
use taskhold::{
    Artifact, Builder, Limits, Server, TaskContext, Tenant,
    agent::{Conversation, Error, Hosted, Result},
    agents::Demo,
    model::TaskState::*,
};
use tokio::time::timeout;

use crate::{
    admin::Admin,
    support::{
        Embedded, Host, Notes, TIMEOUT, eventually,
        inspect::{assert_invalid, hidden_cause, history, reaches, status_text, task_count, text},
        message,
    },
};

/// Its message is a list of `AGENT:MESSAGE`, with `;` between. It calls them side by side.
async fn parent(task: TaskContext) -> Result<()> {
    let wanted = task.message().text();
    let calls = wanted.split(';').map(|call| call.split_once(':').unwrap());
    let done = try_join_all(calls.map(|(agent, text)| task.call("child", agent, text))).await?;
    let results =
        Vec::from_iter(done.iter().map(|child| format!("{:?}: {}", child.state, child.text)));
    task.emit(Artifact::text("results", results.join("; "))).await
}

fn tenant(agent: impl Into<Hosted>) -> Tenant {
    Tenant::new("default", agent).other_agent("demo", Demo).other_agent("parent", parent)
}

fn family(tenant: Tenant) -> Builder {
    Server::builder().tenant(tenant).admin_key("admin-key")
}

#[tokio::test]
async fn a_call_gives_how_the_child_ended_and_an_unknown_agent_is_named() {
    let server = Embedded::start(Server::builder().tenant(tenant(parent))).await;
    let done = server.client().send("demo:hello;demo:fail;demo:hello").await;
    assert_eq!(
        text(&done, "results"),
        "Completed: hello; Failed: This task failed, as asked.; Completed: hello"
    );
    let lost = server.client().send("nobody:hello").await;
    assert!(hidden_cause(&server.url(), &lost).await.contains("\"nobody\""));
}

#[tokio::test]
async fn the_questions_of_children_and_grandchildren_reach_the_caller_one_at_a_time() {
    let server = Embedded::start(family(tenant(parent))).await;
    let asking = server.client().send("demo:ask;parent:demo:ask").await;
    assert_eq!(status_text(&asking), "What is your name?");
    let server = server.restart(family(tenant(parent))).await;
    let client = server.client();
    assert_eq!(client.answer(&asking.id, "Ann").await.unwrap().status.state, InputRequired);
    let done = client.answer(&asking.id, "Bob").await.unwrap();
    let results = text(&done, "results");
    assert!(results.contains("Hello, Ann") && results.contains("Hello, Bob"), "{results}");
    assert_eq!(history(&done)[1..], ["What is your name?", "Ann", "What is your name?", "Bob"]);
}

#[tokio::test]
async fn a_question_that_is_answered_at_the_child_leaves_the_parent() {
    let server = Embedded::start(family(tenant(parent))).await;
    let (client, admin) = (server.client(), Admin(server.url()));
    let id = client.send("demo:ask;demo:sleep 600").await.id;
    let children = admin.get(&format!("tasks/{id}/children")).await;
    client.answer(children["tasks"][0]["id"].as_str().unwrap(), "Ann").await.unwrap();
    reaches(&client, &id, Working).await;
}

#[tokio::test]
async fn cancel_and_erase_pass_down_even_through_a_child_that_has_completed() {
    async fn starter(task: TaskContext) -> Result<()> {
        task.start("left running", "demo", "sleep 600").await.map(drop)
    }

    let server = Embedded::start(family(tenant(parent).other_agent("starter", starter))).await;
    let (client, admin) = (server.client(), Admin(server.url()));
    let id = client.start("parent:demo:sleep 600;starter:go").await.id;
    let count = async |state: &str, tasks: u32| {
        let probe = async || {
            (admin.get(&format!("tasks?state=TASK_STATE_{state}")).await["totalSize"] == tasks)
                .then_some(())
        };
        eventually(state, probe).await;
    };
    count("COMPLETED", 1).await;
    count("WORKING", 4).await;
    client.cancel(&id).await.unwrap();
    count("CANCELED", 4).await;
    admin.delete(&format!("tasks/{id}")).await.unwrap();
    assert_eq!(task_count(&client).await, 0);
}

#[tokio::test]
async fn an_agent_that_calls_itself_for_ever_fails_at_the_depth_limit_with_no_deadlock() {
    async fn endless(task: TaskContext) -> Result<()> {
        Err(Error::fail(task.call("again", "agent", "again").await?.text))
    }

    let agent = Hosted::from(endless).conversation(Conversation::Queue).max_running(1);
    let server =
        Embedded::start(family(tenant(agent).limits(Limits::default().max_running(1)))).await;
    assert_eq!(
        status_text(&server.client().send("go").await),
        "Children may be nested only 16 deep."
    );
    assert_eq!(task_count(&server.client()).await, 17);
}

#[tokio::test]
async fn each_child_is_created_once_through_kills() {
    async fn sum(task: TaskContext) -> Result<()> {
        let mut children = Vec::new();
        for number in 1..=60 {
            children.push(task.start("echo", "demo", number.to_string()).await?);
            if number % 20 == 0 && Host::note(&format!("started {number}")) == 1 {
                Host::crash();
            }
        }
        let mut sum = 0;
        for child in children {
            sum += child.result().await?.text.parse::<u32>()?;
        }
        task.emit(Artifact::text("sum", sum.to_string())).await
    }

    let host = Host::new(family(tenant(sum))).await;
    let mut server = host.start().await;
    let id = server.client().start("go").await.id;
    for _ in 0..3 {
        server.wait().await;
        server = host.start().await;
    }
    assert_eq!(text(&server.client().settled(&id).await, "sum"), "1830");
    assert_eq!(task_count(&server.client()).await, 61);
}

#[tokio::test]
async fn a_retry_keeps_a_completed_child_and_starts_a_failed_one_with_the_same_keys() {
    static NOTES: Notes = Notes::new();
    async fn pay(task: TaskContext) -> Result<()> {
        let who = task.message().text();
        let note = |key| NOTES.add(format!("{who} {key}"));
        let times =
            task.step("pay", |step| async move { Ok(note(step.idempotency_key())) }).await?;
        if who == "bob" && times == 1 { Err(Error::fail("declined")) } else { Ok(()) }
    }
    async fn both(task: TaskContext) -> Result<()> {
        let ann = task.start("pay", "pay", "ann").await?;
        for done in [ann.result().await?, task.call("pay", "pay", "bob").await?] {
            (done.state == Completed).then_some(()).ok_or(Error::fail(done.text))?;
        }
        Ok(())
    }

    let server = Embedded::start(family(tenant(both).other_agent("pay", pay))).await;
    let failed = server.client().send("go").await;
    let retry = Admin(server.url()).retry(&failed.id).await;
    assert_eq!(server.client().settled(&retry).await.status.state, Completed);
    let notes = NOTES.all();
    assert!(notes.len() == 3 && notes[0].starts_with("ann") && notes[1] == notes[2], "{notes:?}");
}

#[tokio::test]
async fn no_more_tasks_of_an_agent_run_than_its_limit() {
    static NOTES: Notes = Notes::new();
    async fn busy(task: TaskContext) -> Result<()> {
        task.step("work", |_| async {
            NOTES.add("in");
            eventually("three tasks run", async || (NOTES.count("in") >= 3).then_some(())).await;
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            Ok(NOTES.add("out"))
        })
        .await
        .map(drop)
    }

    let server = Embedded::start(family(
        tenant(parent).other_agent("busy", Hosted::from(busy).max_running(3)),
    ))
    .await;
    let id = server.client().send(&["busy:go"; 12].join(";")).await.id;
    let running = NOTES.all().into_iter().scan(0, |count, note| {
        *count += if note == "in" { 1 } else { -1 };
        Some(*count)
    });
    assert_eq!(running.max(), Some(3));
    let detail = Admin(server.url()).get(&format!("tasks/{id}")).await;
    assert_eq!((&detail["children"], NOTES.count("out")), (&json!(12), 12));
}

#[tokio::test]
async fn a_retry_starts_a_failed_child_again_although_its_siblings_were_collected_after_it() {
    static NOTES: Notes = Notes::new();
    async fn flaky(task: TaskContext) -> Result<()> {
        let times = task.step("try", |_| async { Ok(NOTES.add(task.message().text())) }).await?;
        if task.message().text() == "a" && times == 1 {
            Err(Error::fail("not yet"))
        } else {
            Ok(())
        }
    }
    async fn collect(task: TaskContext) -> Result<()> {
        let (a, b) = (task.start("a", "flaky", "a").await?, task.start("b", "flaky", "b").await?);
        let states = [a.result().await?.state, b.result().await?.state];
        if states == [Completed; 2] { Ok(()) } else { Err(Error::fail("one failed")) }
    }

    let server = Embedded::start(family(tenant(collect).other_agent("flaky", flaky))).await;
    let retry = Admin(server.url()).retry(&server.client().send("go").await.id).await;
    assert_eq!(server.client().settled(&retry).await.status.state, Completed);
    assert_eq!((NOTES.count("a"), NOTES.count("b")), (2, 1));
}

#[tokio::test]
async fn a_child_that_is_too_large_to_create_is_rejected() {
    async fn wordy(task: TaskContext) -> Result<()> {
        Err(Error::fail(task.call("child", "demo", "x".repeat(100_000)).await?.text))
    }

    let server = Embedded::start(family(tenant(wordy)).max_task_bytes(50_000)).await;
    assert!(status_text(&server.client().send("go").await).contains("limit of 50000 bytes"));
}

#[tokio::test]
async fn a_client_cannot_start_a_task_in_the_conversation_of_a_child() {
    let server = Embedded::start(family(tenant(parent))).await;
    let id = server.client().send("demo:hello").await.id;
    let mut message = message("demo:again");
    message["contextId"] = Admin(server.url()).get(&format!("tasks/{id}/children")).await["tasks"]
        [0]["contextId"]
        .take();
    assert_invalid(
        server.client().send_params(json!({ "message": message })).await,
        "message.contextId",
    );
}

#[tokio::test]
async fn erasing_stops_a_tree_that_keeps_spreading() {
    async fn spread(task: TaskContext) -> Result<()> {
        task.sleep("pause", std::time::Duration::from_millis(500)).await?;
        task.start("left", "agent", "go").await?;
        task.start("right", "agent", "go").await.map(drop)
    }

    let server = Embedded::start(family(tenant(spread))).await;
    let client = server.client();
    let id = client.send("go").await.id;
    eventually("it spreads", async || (task_count(&client).await > 30).then_some(())).await;
    let admin = Admin(server.url());
    timeout(TIMEOUT, admin.delete(&format!("tasks/{id}"))).await.unwrap().unwrap();
    assert_eq!(task_count(&client).await, 0);
}
