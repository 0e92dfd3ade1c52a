//! What a long conversation and a large number of children cost, for a Python agent.

use anyhow::{Result, ensure};

use super::in_turns;
use crate::client::{Client, Message, State};
use crate::report::{Bound, Report, Samples, Unit};
use crate::rig::{Contender, Engine, Rig, Sdk};
use crate::wait::timed;

/// How many messages are timed around the 10th and around the 1,000th.
const WINDOW: usize = 9;
const CHILDREN: [usize; 2] = [100, 1000];

pub async fn conversation(rig: &Rig, report: &mut Report) -> Result<()> {
    let mut rows = Vec::new();
    for engine in Engine::BOTH {
        let database = rig.database(Contender::Taskhold(engine)).await?;
        let server =
            rig.start_with_worker(Sdk::Python, "conversation = 'queue'", &database).await?;
        let client = &mut server.endpoint.connect().await?;
        let mut times = [Vec::new(), Vec::new()];
        // The two conversations take turns, so that a slow spell of the machine falls on both.
        for round in 0..rig.plan.rounds {
            let chats = [(format!("short {round}"), 10), (format!("long {round}"), 1000)];
            for (chat, length) in &chats {
                for number in 1..length - WINDOW / 2 {
                    count(client, chat, number).await?;
                }
            }
            for offset in 0..WINDOW {
                for ((chat, length), times) in chats.iter().zip(&mut times) {
                    times.push(count(client, chat, length - WINDOW / 2 + offset).await?);
                }
            }
        }
        let [early, late] = times.map(Samples::from_iter);
        let what = format!("Message 1,000 of a conversation, to message 10: {engine}");
        report.target(&what, Unit::Ratio, late.median() / early.median(), Bound::AtMost(1.5));
        rows.push([engine.to_string(), Unit::Seconds.spread(&early), Unit::Seconds.spread(&late)]);
    }
    report.table(
        "A message that adds one to a counter in the state",
        ["Store", "Message 10", "Message 1,000"],
        rows,
    );
    Ok(())
}

/// Sends message `number` of a conversation, and returns how long its task took.
async fn count(client: &mut Client, chat: &str, number: usize) -> Result<f64> {
    expect(client, Message { context: Some(chat), ..Message::new("count") }, number).await
}

pub async fn children(rig: &Rig, report: &mut Report) -> Result<()> {
    let mut rows = Vec::new();
    for engine in Engine::BOTH {
        let server = rig.start_agent(Contender::Taskhold(engine), Sdk::Python).await?;
        for how in ["start", "gather"] {
            let [few, many]: [Samples; 2] = in_turns(rig, &CHILDREN, async |&children| {
                let (client, text) =
                    (&mut server.endpoint.connect().await?, format!("{how} {children}"));
                expect(client, Message::new(&text), (0..children).sum()).await
            })
            .await?;
            let what = format!("Ten times the children, in time: {how}, {engine}");
            report.target(&what, Unit::Ratio, many.median() / few.median(), Bound::AtMost(12.0));
            rows.push([
                format!("{how}, {engine}"),
                Unit::Seconds.spread(&few),
                Unit::Seconds.spread(&many),
            ]);
        }
    }
    report.table(
        "A parent that sums its children's results",
        ["Work", "100 children", "1,000 children"],
        rows,
    );
    Ok(())
}

async fn expect(client: &mut Client, message: Message<'_>, wanted: usize) -> Result<f64> {
    let (task, took) = timed(client.send(message)).await?;
    task.expect(State::Completed)?;
    let result = task.artifact("result")?;
    ensure!(result == wanted.to_string(), "the result was {result}, and not {wanted}");
    Ok(took)
}
