//! A restart after `kill -9` with many tasks in mid-step, on SQLite: how soon the server is ready,
//! and whether the tenants and finished tasks beside them make it any later.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use super::in_turns;
use crate::client::{Endpoint, State};
use crate::load::Load;
use crate::plan::BUSY;
use crate::report::{Bound, Report, Samples, Unit, count};
use crate::rig::{Contender, Database, LargeStore, Rig, Server};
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

/// What the store holds beside the interrupted tasks.
enum Beside {
    Nothing,
    Tenants,
    TenantsAndTasks,
}

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let large = rig.large_store(Contender::TASKHOLD).await?;
    let stores = [Beside::Nothing, Beside::Tenants, Beside::TenantsAndTasks];
    let recoveries: [Vec<Recovery>; 3] = in_turns(rig, &stores, async |beside| {
        let database = match beside {
            Beside::Nothing => rig.database(Contender::TASKHOLD).await?,
            Beside::Tenants => LargeStore::tenants_alone(rig).await?,
            Beside::TenantsAndTasks => large.database.clone(),
        };
        crash_and_recover(rig, &database).await
    })
    .await?;

    let [empty, small, large] = recoveries.map(|turns| {
        let ready: Samples = turns.iter().map(|turn| turn.ready).collect();
        let finished: Samples = turns.iter().map(|turn| turn.finished).collect();
        (ready, finished)
    });
    let (tenants, stored) = (rig.plan.tenants(), rig.plan.stored_tasks);
    let rows = [(0, 0, &empty), (tenants, 0, &small), (tenants, stored, &large)].map(
        |(tenants, stored, (ready, finished))| {
            let [ready, finished] = [ready, finished].map(|times| Unit::Seconds.spread(times));
            [count(tenants), count(stored), ready, finished]
        },
    );
    let (tasks, step) = (count(rig.plan.interrupted_tasks), rig.plan.interrupted_step);
    let title = format!("A restart with {tasks} tasks interrupted in a step of {step:?}");
    let columns = ["Tenants stored", "Finished tasks stored", "Ready after", "All completed after"];
    report.table(&title, columns, rows);

    let what = format!("Time to ready with {} tasks stored, to none", count(stored));
    report.target(&what, Unit::Ratio, large.0.median() / empty.0.median(), Bound::AtMost(2.0));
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
