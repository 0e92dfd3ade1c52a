//! An agent with two steps and a question.
//!
//! Run it with `cargo run --example refund`, and send it an order number. Kill it whenever you like:
//! after a restart it goes on where it was, and does not look the order up again.

use serde::{Deserialize, Serialize};
use taskhold::{Artifact, Server, Step, TaskContext, agent::Result};

#[derive(Serialize, Deserialize)]
struct Order {
    number: String,
    euros: u32,
}

async fn refunds(task: TaskContext) -> Result<()> {
    let order = task.step("look up", |_| find_order(task.message().text())).await?;

    let answer = task.ask("confirm", format!("Refund {} euros? (yes or no)", order.euros)).await?;
    if answer.text() != "yes" {
        return task.emit(Artifact::text("result", "Nothing was refunded.")).await;
    }

    let pay = Step::new("refund").retries(3);
    task.step(pay, |step| refund(&order, step.idempotency_key())).await?;
    task.emit(Artifact::text("result", format!("Order {} was refunded.", order.number))).await
}

/// Stands in for a query to a shop's database.
async fn find_order(number: String) -> Result<Order> {
    println!("looking up order {number:?}");
    Ok(Order { number, euros: fastrand::u32(10..100) })
}

/// Stands in for a call to a payment service, which would use the key to ignore a repeat.
async fn refund(order: &Order, idempotency_key: String) -> Result<()> {
    println!("refunding {} euros under the key {idempotency_key}", order.euros);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), taskhold::StartError> {
    Server::builder().agent(refunds).database("sqlite://refunds.db").run().await
}
