//! A travel agent with enough going wrong to try each of the console's commands on.
//!
//! ```text
//! cargo run --example travel [127.0.0.1:8080]
//! ```
//!
//! Open `/console` and send it the name of a city. The hotel search fails twice, and then it asks a
//! question. After a yes the payment fails, and takes the task with it. Retry the task, and it waits
//! for the signal `tickets issued`. Its tasks last until it stops.

use std::{collections::BTreeSet, net::SocketAddr, sync::Mutex, time::Duration};

use serde_json::{Value, json};
use taskhold::{
    Agent, AgentCard, Artifact, Part, Server, Skill, Step, TaskContext,
    agent::{Error, Result},
    push::Policy,
};

struct Travel;

impl Agent for Travel {
    fn card(&self) -> AgentCard {
        let booking = Skill::new("book", "Books a weekend in a city.").example("Lisbon");
        AgentCard::new("travel", "Books trips that do not exist.").skill(booking)
    }

    async fn run(&self, task: TaskContext) -> Result<()> {
        let city = task.message().text();
        let hotels = Step::new("search hotels").retries(3);
        let (flight, hotel) = tokio::try_join!(
            task.step(format!("search flights to {city}"), |_| find_flight()),
            task.step(hotels, |step| find_hotel(step.attempt())),
        )?;
        let euros: u32 = task.step("price the trip", |_| price()).await?;
        let offer = json!({ "city": city, "flight": flight, "hotel": hotel, "euros": euros });
        task.emit(Artifact::data("offer", offer).last()).await?;

        let question = format!("Book {flight} and two nights at {hotel} for {euros} euros?");
        if task.ask("confirm", question).await?.text() != "yes" {
            return task.conclude("Nothing was booked.");
        }
        task.step("charge the card", |step| charge(step.idempotency_key())).await?;

        let tickets: Value = task.wait_for("tickets issued").await?;
        let file = Part::raw(tickets.to_string()).file("tickets.json", "application/json");
        task.emit(Artifact::new("tickets", vec![file]).last()).await?;
        task.conclude(format!("Enjoy {city}."))
    }
}

async fn find_flight() -> Result<String> {
    pretend_to_work(900).await;
    Ok("flight XY 204".into())
}

async fn find_hotel(attempt: u32) -> Result<String> {
    pretend_to_work(300).await;
    match attempt {
        1 => Err(Error::transient("The hotel service answered 503 Service Unavailable.")),
        2 => Err(Error::transient("The hotel service closed the connection.")),
        _ => Ok("the Harbour Hotel".into()),
    }
}

async fn price() -> Result<u32> {
    pretend_to_work(350).await;
    Ok(412)
}

/// Fails the first time that it sees a key. A retried task keeps its keys, and so gets through.
async fn charge(idempotency_key: String) -> Result<()> {
    static SEEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

    pretend_to_work(250).await;
    if SEEN.lock().expect("no holder panics").insert(idempotency_key) {
        return Err(Error::fail("The payment service is down for maintenance."));
    }
    Ok(())
}

async fn pretend_to_work(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address: SocketAddr =
        std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:8080").parse()?;
    let scratch = tempfile::tempdir()?;
    let server = Server::builder()
        .agent(Travel)
        .listen(address)
        .push_policy(Policy::default().allow(["127.0.0.1".parse()?]))
        .database(format!("sqlite://{}", scratch.path().join("tasks.db").display()));
    Ok(server.run().await?)
}
