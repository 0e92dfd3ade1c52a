//! A restart after `kill -9` with many tasks in mid-step, on SQLite: how soon the server is ready,
//! and whether the finished tasks beside them make it any later.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use super::in_turns;
use crate::client::{Endpoint, State};
use crate::load::Load;
use crate::plan::BUSY;
use crate::report::{Bound, Report, Samples, Unit, count};
use crate::rig::{Contender, Database, Rig, Server};
use crate::wait::until;
use crate::work;

/// By default a tenant gets a quarter of the server, so it takes four to have every task running.
const TENANTS: [&str; 4] = ["default", "second", "third", "fourth"];

const POLL: Duration = Duration::from_millis(100);

/// Seconds from the second launch.
pub struct Recovery {
    pub ready: f64,
    pub finished: f64,
}

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let stores = [None, Some(rig.large_store(Contender::TASKHOLD).await?)];
    let recoveries: [Vec<Recovery>; 2] = in_turns(rig, &stores, async |store| match store {
        Some(store) => crash_and_recover(rig, &store.database).await,
        None => crash_and_recover(rig, &rig.database(Contender::TASKHOLD).await?).await,
    })
    .await?;

    let [alone, beside] = recoveries.map(|turns| {
        let ready: Samples = turns.iter().map(|turn| turn.ready).collect();
        let finished: Samples = turns.iter().map(|turn| turn.finished).collect();
        (ready, finished)
    });
    let rows =
        [(0, &alone), (rig.plan.stored_tasks, &beside)].map(|(stored, (ready, finished))| {
            [count(stored), Unit::Seconds.spread(ready), Unit::Seconds.spread(finished)]
        });
    let (tasks, step) = (count(rig.plan.interrupted_tasks), rig.plan.interrupted_step);
    let title = format!("A restart with {tasks} tasks interrupted in a step of {step:?}");
    report.table(&title, ["Finished tasks stored", "Ready after", "All completed after"], rows);

    let what = format!("Time to ready with {} tasks stored, to none", count(rig.plan.stored_tasks));
    report.target(&what, Unit::Ratio, beside.0.median() / alone.0.median(), Bound::AtMost(2.0));
    Ok(())
}

pub async fn crash_and_recover(rig: &Rig, database: &Rc<Database>) -> Result<Recovery> {
    let config =
        TENANTS.map(|name| format!("[tenants.{name}]\nagent = \"demo\"\nopen = true\n")).concat();
    let step = rig.plan.interrupted_step;
    let server = rig.start_with(&config, database).await?;
    let started = Instant::now();
    let tasks = try_join_all(tenants(&server)?.iter().map(|tenant| occupy(rig, tenant))).await?;
    drop(server);
    ensure!(started.elapsed() < step, "sending took over {step:?}, so some tasks had finished");

    let launched = Instant::now();
    let server = rig.start_with(&config, database).await?;
    let tenants = tenants(&server)?;
    try_join_all(tenants.iter().map(drained)).await?;
    let recovery = Recovery {
        ready: server.ready_after.as_secs_f64(),
        finished: launched.elapsed().as_secs_f64(),
    };

    try_join_all(tenants.iter().zip(&tasks).map(|(tenant, tasks)| check(tenant, tasks))).await?;
    server.stop().await?;
    Ok(recovery)
}

fn tenants(server: &Server) -> Result<Vec<Endpoint>> {
    TENANTS.iter().map(|name| server.endpoint.tenant(name)).collect()
}

/// Starts one tenant's share of the tasks, and returns their ids once all are running.
async fn occupy(rig: &Rig, tenant: &Endpoint) -> Result<Vec<String>> {
    let text = format!("steps 1 {}", rig.plan.interrupted_step.as_millis());
    let tasks = Load::counted(BUSY, rig.plan.interrupted_tasks / TENANTS.len())
        .collect(tenant, async |client| work::start(client, &text).await)
        .await?;
    let mut client = tenant.connect().await?;
    until("every task to start", POLL, async || Ok(client.count(State::Submitted).await? == 0))
        .await?;
    Ok(tasks)
}

/// Only lists are asked for here. Asking for a task might wake it, and it has to go on by itself.
async fn drained(tenant: &Endpoint) -> Result<()> {
    let mut client = tenant.connect().await?;
    until("the interrupted tasks to finish", POLL, async || {
        Ok(client.count(State::Submitted).await? + client.count(State::Working).await? == 0)
    })
    .await
}

async fn check(tenant: &Endpoint, tasks: &[String]) -> Result<()> {
    let mut client = tenant.connect().await?;
    for task in tasks {
        work::check_steps(&client.get(task).await?, 1)?;
    }
    Ok(())
}
