//! What idle subscribers cost. Each has its own connection and its own parked task.

use std::cell::RefCell;
use std::time::Instant;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::client::{Endpoint, Events, State};
use crate::load::Load;
use crate::plan::BUSY;
use crate::report::{Bound, Report, Unit, count};
use crate::rig::{Contender, Rig};
use crate::wait::patiently;
use crate::work;

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let subscribers = rig.plan.subscribers;
    let load = Load::counted(BUSY, subscribers);
    let database = rig.database(Contender::TASKHOLD).await?;
    let server = rig.start_on(Contender::TASKHOLD, &database).await?;
    let tasks = load.collect(&server.endpoint, work::ask).await?;
    // In the same process, subscribers would reuse memory that the sends had freed, and look cheap.
    server.stop().await?;
    let server = rig.start_on(Contender::TASKHOLD, &database).await?;

    let before = server.memory()?;
    let mut readers = JoinSet::new();
    let mut opening =
        stream::iter(&tasks).map(|task| subscribe(&server.endpoint, task)).buffer_unordered(BUSY);
    while let Some(events) = opening.try_next().await? {
        readers.spawn(events.read_to_end());
    }

    let (started, cpu_before) = (Instant::now(), server.cpu_time()?);
    sleep(rig.plan.idle).await;
    let cores = (server.cpu_time()? - cpu_before) / started.elapsed().as_secs_f64();
    let each = (server.memory()? - before) / subscribers as f64;

    // A dropped subscriber costs nothing, so show that every one was still being served.
    let unanswered = RefCell::new(tasks.iter());
    load.run(&server.endpoint, async |client| {
        let task = unanswered.borrow_mut().next().context("no task is left to answer")?;
        work::answer(client, task).await
    })
    .await?;
    while let Some(transcript) = readers.join_next().await {
        transcript??.expect(State::Completed)?;
    }

    let who = format!("{} idle subscribers", count(subscribers));
    let row = [Contender::TASKHOLD.to_string(), Unit::Bytes.show(each), Unit::Cores.show(cores)];
    report.table(&who, ["Server", "Memory each", "Processor in all"], [row]);
    report.target(&format!("Memory for each of {who}"), Unit::Bytes, each, Bound::Under(30e3));
    report.target(&format!("Processor for {who}"), Unit::Cores, cores, Bound::Under(0.25));
    Ok(())
}

/// Returns once the opening snapshot has arrived, which shows that the subscriber is attached.
async fn subscribe(endpoint: &Endpoint, task: &str) -> Result<Events> {
    let mut events = endpoint.connect().await?.subscribe(task).await?;
    patiently("a snapshot", events.next()).await?.context("a subscription closed at once")?;
    Ok(events)
}
