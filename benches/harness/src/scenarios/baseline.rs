//! This build beside an earlier one, in turns, on each kind of timed work.

use std::env;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};

use super::{in_turns, lists, restart, webhooks};
use crate::client::{Client, Filter, State};
use crate::plan::{BUSY, Plan};
use crate::report::{Bound, Report, Samples, Unit};
use crate::rig::{Contender, Engine, Rig, SHARED_CONTEXT, SHARED_CONTEXT_TASKS, Sdk};
use crate::work::Program;
use crate::{load, work};

const STEPS_PER_TASK: usize = 50;
/// The most time that this build may take, to the earlier one's.
const SLOWEST: f64 = 1.1;

#[derive(Clone, Copy, Debug)]
enum Work {
    Sends { connections: usize },
    Stream,
    Steps { tasks: usize },
    Python { connections: usize },
    Webhooks,
    Page(By),
    DeepPage,
    SendsIntoLargeStore,
    ReadyAfterCrash,
    FinishedAfterCrash,
}

#[derive(Clone, Copy, Debug)]
enum By {
    Nothing,
    Context,
    State,
}

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let checkout = env::var_os("TASKHOLD_BASELINE").map(PathBuf::from);
    let checkout = checkout.context("set TASKHOLD_BASELINE to a checkout with a release build")?;
    // Each build fills large stores of its own. An earlier one may be unable to create tenants.
    let (stored_tasks, turn) = (rig.plan.stored_tasks / 10, rig.plan.turn / 2);
    let plan = || Plan { stored_tasks, turn, many_tenants: false, ..rig.plan };
    let builds = [rig.with(plan(), None)?, rig.with(plan(), Some(&checkout))?];

    let on_both = [
        Work::Sends { connections: BUSY },
        Work::Sends { connections: 1 },
        Work::Stream,
        Work::Steps { tasks: BUSY },
        Work::Steps { tasks: 1 },
        Work::Webhooks,
        Work::Page(By::Nothing),
        Work::Page(By::Context),
        Work::Page(By::State),
        Work::DeepPage,
        Work::SendsIntoLargeStore,
    ];
    let on_sqlite = [
        Work::Python { connections: BUSY },
        Work::Python { connections: 1 },
        Work::ReadyAfterCrash,
        Work::FinishedAfterCrash,
    ];
    let all = (on_both.iter().flat_map(|work| Engine::BOTH.map(|engine| (*work, engine))))
        .chain(on_sqlite.map(|work| (work, Engine::Sqlite)));

    let mut rows = Vec::new();
    for (work, engine) in all {
        let [ours, earlier]: [Samples; 2] =
            in_turns(rig, &builds, async |build| time(build, work, engine).await).await?;
        let (what, ratio) = (format!("{work:?}, {engine}"), ours.median() / earlier.median());
        eprintln!("{what}: {ratio:.2}");
        report.target(
            &format!("Time, to the baseline's: {what}"),
            Unit::Ratio,
            ratio,
            Bound::AtMost(SLOWEST),
        );
        rows.push([what, Unit::Seconds.spread(&ours), Unit::Seconds.spread(&earlier)]);
    }
    report.table(
        "Time for a thousand, or for one stream, page or restart",
        ["Work", "This build", "Baseline"],
        rows,
    );
    Ok(())
}

async fn time(rig: &Rig, work: Work, engine: Engine) -> Result<f64> {
    let (taskhold, turn) = (Contender::Taskhold(engine), rig.plan.turn);
    let large = async || rig.large_store(taskhold).await?.start(rig).await;
    let recover = async || restart::crash_and_recover(rig, &rig.database(taskhold).await?).await;
    let rate = match work {
        Work::Sends { connections } => {
            let server = rig.start(taskhold).await?;
            load::warmed_up(&server.endpoint, connections, turn, work::echo).await?.rate()
        }
        Work::Steps { tasks } => {
            let server = rig.start(taskhold).await?;
            let outcome = load::warmed_up(&server.endpoint, tasks, turn, async |client| {
                work::steps(client, STEPS_PER_TASK).await
            });
            outcome.await?.rate() * STEPS_PER_TASK as f64
        }
        Work::Python { connections } => {
            let server = rig.start_agent(taskhold, Sdk::Python).await?;
            let job = async |client: &mut Client| Program::Pipeline.run(client, taskhold).await;
            load::warmed_up(&server.endpoint, connections, turn, job).await?.rate()
        }
        Work::Webhooks => webhooks::rate(rig, taskhold).await?,
        Work::SendsIntoLargeStore => {
            let server = large().await?;
            let sends = load::warmed_up(&server.endpoint, BUSY, turn, work::echo).await?;
            server.stop().await?;
            sends.rate()
        }
        Work::Stream => {
            let server = rig.start(taskhold).await?;
            let mut client = server.endpoint.connect().await?;
            work::stream(&mut client, 10).await?;
            let started = Instant::now();
            work::stream(&mut client, rig.plan.chunks * 10).await?;
            return Ok(started.elapsed().as_secs_f64());
        }
        Work::Page(by) => {
            let (all, stored) = (Filter::default(), rig.plan.stored_tasks);
            let (filter, total) = match by {
                By::Nothing => (all, stored),
                By::Context => {
                    (Filter { context_id: Some(SHARED_CONTEXT), ..all }, SHARED_CONTEXT_TASKS)
                }
                By::State => (Filter { status: Some(State::Completed), ..all }, stored),
            };
            let server = large().await?;
            let time = lists::time(rig, &server.endpoint, filter, total).await;
            server.stop().await?;
            return time;
        }
        Work::DeepPage => {
            let (server, stored) = (large().await?, rig.plan.stored_tasks);
            let token =
                lists::token_of_page(rig.plan.deep_page(), &server.endpoint, stored).await?;
            let filter = Filter { page_token: Some(&token), ..Filter::default() };
            let time = lists::time(rig, &server.endpoint, filter, stored).await;
            server.stop().await?;
            return time;
        }
        Work::ReadyAfterCrash => return Ok(recover().await?.ready),
        Work::FinishedAfterCrash => return Ok(recover().await?.finished),
    };
    Ok(1000.0 / rate)
}
