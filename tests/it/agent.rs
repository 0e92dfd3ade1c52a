//! What an agent is told about its task, and the hooks around `run`.

use std::{future::pending, time::Duration};

use futures_util::{
    FutureExt,
    future::{join_all, try_join_all},
};
use serde_json::json;
use taskhold::{
    Agent, AgentCard, Artifact, Message, Server, TaskContext, Tenant,
    agent::{CanceledTask, Error, Incoming, Options, Result},
    agents::Demo,
    model::{Content, Role, Task, TaskState::*},
};

use crate::support::{
    Client, Embedded, Notes,
    inspect::{reason, status_text, task_count, text},
    message,
};

async fn send_in(client: &Client, context: &str, text: &str) -> Task {
    let mut message = message(text);
    message["contextId"] = context.into();
    client.send_params(json!({ "message": message })).await.unwrap()
}

#[tokio::test]
async fn an_agent_sees_its_request_and_its_chosen_headers_but_never_a_credential() {
    struct Mirror;
    impl Agent for Mirror {
        fn options(&self) -> Options {
            let chosen = ["X-Trace", "Authorization", "Proxy-Authorization", "X-Api-Key", "Cookie"];
            chosen.into_iter().fold(Options::default(), Options::header)
        }

        async fn run(&self, task: TaskContext) -> Result<()> {
            let answer = task.ask("replay", "Replay?").await?;
            let (tenant, context) = (&task.owner().tenant, task.context_id());
            let seen = json!({
                "ids": [tenant, context, task.id()],
                "request": task.request(),
                "answer": answer.request.headers,
            });
            task.emit(Artifact::data("seen", seen)).await
        }
    }

    let server = Embedded::with(Mirror).await;
    for client in server.clients() {
        let secrets = ["authorization", "proxy-authorization", "x-api-key", "cookie", "x-unchosen"];
        let client = secrets.into_iter().fold(client, |c, name| c.header(name, "Bearer hunter2"));
        let params = json!({
            "message": message("go"),
            "metadata": { "locale": "fr" },
            "configuration": { "acceptedOutputModes": ["text/html"] },
        });
        let id = client.header("x-trace", "first").send_params(params).await.unwrap().id;
        let task = client.header("x-trace", "second").answer(&id, "yes").await.unwrap();

        let Content::Data(seen) = &task.artifacts[0].parts[0].content else { panic!("{task:?}") };
        assert_eq!(seen["ids"], json!(["default", task.context_id, task.id]));
        assert_eq!(seen["answer"], json!({ "x-trace": "second" }));
        let request = &seen["request"];
        assert_eq!(request["headers"], json!({ "x-trace": "first" }));
        assert_eq!(request["metadata"], json!({ "locale": "fr" }));
        assert_eq!(request["accepted_output_modes"], json!(["text/html"]));
        assert!(request["peer"].as_str().unwrap().starts_with("127.0.0.1:"), "{request}");
        assert!(request["method"].as_str().unwrap().to_lowercase().contains("send"), "{request}");
    }
}

#[tokio::test]
async fn earlier_tasks_are_the_last_of_the_conversation_as_they_were_when_first_read() {
    async fn agent(task: TaskContext) -> Result<()> {
        let earlier = task.earlier_tasks(2).await?;
        task.ask("replay", "Replay?").await?;
        let seen =
            earlier.iter().map(|t| format!("{} {:?}; ", t.history[0].text(), t.status.state));
        task.emit(Artifact::text("earlier", seen.collect::<String>())).await
    }

    let server = Embedded::with(agent).await;
    let client = server.client();
    let send = async |text, context| send_in(&client, context, text).await.id;
    let (one, two) = (send("one", "ours").await, send("two", "ours").await);
    let three = send("three", "ours").await;
    send("stranger", "theirs").await;
    client.answer(&two, "yes").await.unwrap();
    // Its status is now the newest, which does not make it a later turn.
    assert_eq!(text(&client.answer(&one, "yes").await.unwrap(), "earlier"), "");

    let four = send("four", "ours").await;
    client.cancel(&three).await.unwrap();
    let task = client.answer(&four, "yes").await.unwrap();
    assert_eq!(text(&task, "earlier"), "two Completed; three InputRequired; ");
}

#[tokio::test]
async fn earlier_tasks_are_found_behind_a_page_of_older_ones_that_changed_since() {
    async fn agent(task: TaskContext) -> Result<()> {
        match &*task.message().text() {
            "old" => task.ask("wait", "Well?").await.map(drop),
            "look" => task.conclude(task.earlier_tasks(1).await?[0].history[0].text()),
            _ => Ok(()),
        }
    }

    let server = Embedded::with(agent).await;
    let client = server.client();
    let old = join_all((0..101).map(|_| send_in(&client, "ours", "old"))).await;
    send_in(&client, "ours", "latest").await;
    try_join_all(old.iter().map(|task| client.cancel(&task.id))).await.unwrap();
    assert_eq!(status_text(&send_in(&client, "ours", "look").await), "latest");
}

#[tokio::test]
async fn a_direct_reply_that_fails_panics_or_dawdles_gives_way_to_a_task() {
    struct Receptionist;
    impl Agent for Receptionist {
        fn options(&self) -> Options {
            Options::default().reply_timeout(Duration::from_millis(20))
        }

        async fn reply(&self, incoming: Incoming<'_>) -> Result<Option<Message>> {
            match &*incoming.message.text() {
                "fail" => Err(Error::fail("no")),
                "panic" => panic!("as asked"),
                "dawdle" => pending().await,
                _ => Ok(Some(Message::new(Role::Agent, Vec::new()))),
            }
        }

        async fn run(&self, task: TaskContext) -> Result<()> {
            task.conclude("Done as a task")
        }
    }

    let server = Embedded::with(Receptionist).await;
    for client in server.clients() {
        for order in ["fail", "panic", "dawdle"] {
            assert_eq!(status_text(&client.send(order).await), "Done as a task");
        }
        let empty = client.call("SendMessage", json!({ "message": message("mumble") })).await;
        assert_eq!(reason(empty), "INVALID_AGENT_RESPONSE");
    }
}

#[tokio::test]
async fn an_agent_can_take_every_copy_of_a_message_as_new() {
    struct Forgetful;
    impl Agent for Forgetful {
        fn options(&self) -> Options {
            Options::default().deduplicate(false)
        }

        async fn run(&self, _: TaskContext) -> Result<()> {
            Ok(())
        }
    }

    let server = Embedded::with(Forgetful).await;
    let (client, params) = (server.client(), json!({ "message": message("again") }));
    client.send_params(params.clone()).await.unwrap();
    client.send_params(params).await.unwrap();
    assert_eq!(task_count(&client).await, 2);
}

/// Books two seats, and then asks or works for ever. Its hook notes what there is to undo.
struct Booking(&'static Notes);

impl Agent for Booking {
    async fn run(&self, task: TaskContext) -> Result<()> {
        for seat in [11, 12] {
            task.step("book", |_| async move { Ok(seat) }).await?;
        }
        if task.message().text() == "ask" {
            return task.ask("confirm", "Confirm?").await.map(drop);
        }
        let notes = self.0;
        tokio::spawn(task.cancellation().cancelled_owned().map(|()| notes.add("token fired")));
        task.step("pay", |step| async move {
            let _dropped = Farewell(notes);
            notes.add(step.idempotency_key());
            notes.add("paying");
            pending().await
        })
        .await
    }

    async fn on_cancel(&self, task: CanceledTask) -> Result<()> {
        self.0.add(format!("undo {:?}", task.results::<u8>("book")?));
        self.0.add(task.idempotency_key("pay", 0));
        self.0.add("hook ended");
        Err(Error::fail("a failing hook is not run again"))
    }
}

struct Farewell(&'static Notes);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.add("body dropped");
    }
}

#[tokio::test]
async fn a_cancel_stops_the_running_step_and_then_runs_the_hook_with_the_journal() {
    static NOTES: Notes = Notes::new();
    let server = Embedded::with(Booking(&NOTES)).await;
    let id = server.client().start("pay").await.id;
    NOTES.until("paying").await;
    server.client().cancel(&id).await.unwrap();
    NOTES.until("hook ended").await;
    NOTES.until("token fired").await;

    let mut notes = NOTES.all();
    notes.retain(|note| note != "token fired");
    let key = &*notes[0];
    assert_eq!(notes, [key, "paying", "body dropped", "undo [11, 12]", key, "hook ended"]);
}

#[tokio::test]
async fn the_hook_runs_once_for_a_parked_task_and_never_for_one_that_was_not_canceled() {
    static NOTES: Notes = Notes::new();
    let server = Embedded::with(Booking(&NOTES)).await;
    let client = server.client();
    client.answer(&client.send("ask").await.id, "yes").await.unwrap();
    let id = client.send("ask").await.id;
    client.cancel(&id).await.unwrap();
    NOTES.until("hook ended").await;

    let server = server.restart(Server::builder().agent(Booking(&NOTES))).await;
    assert_eq!(server.client().cancel(&id).await.unwrap().status.state, Canceled);
    server.stop().await;
    assert_eq!(NOTES.count("undo [11, 12]"), 1);
}

#[tokio::test]
async fn a_task_finishes_on_the_agent_that_began_it_and_knows_that_version() {
    struct Clerk(&'static str);
    impl Agent for Clerk {
        fn card(&self) -> AgentCard {
            AgentCard::new("clerk", "Asks once.").version(self.0)
        }

        async fn run(&self, task: TaskContext) -> Result<()> {
            task.ask("name", "Who?").await?;
            task.conclude(format!("from {} to {}", task.agent_version(), self.0))
        }
    }

    let server = Embedded::with(Clerk("1")).await;
    let id = server.client().send("go").await.id;
    let tenant = Tenant::new(Tenant::DEFAULT, Demo).former_agent(Clerk("2"));
    let server = server.restart(Server::builder().tenant(tenant)).await;
    assert_eq!(status_text(&server.client().answer(&id, "Ada").await.unwrap()), "from 1 to 2");
    assert_eq!(text(&server.client().send("new").await, "echo"), "new");
}
