//! The same agent of saved steps on taskhold and on another durable engine, each with one worker.

use anyhow::Result;

use super::{in_turns, rate_in_turn};
use crate::load::Load;
use crate::plan::BUSY;
use crate::report::Bound::AtLeast;
use crate::report::{Report, Samples, Unit};
use crate::rig::{Contender, Engine, Rig, Sdk, Server};
use crate::work::Program;

struct Case {
    name: &'static str,
    program: Program,
    connections: usize,
    /// What one run counts for in the rate.
    weight: f64,
}

const CASES: [Case; 3] = [
    Case {
        name: "Runs of three steps, 64 connections",
        program: Program::Pipeline,
        connections: BUSY,
        weight: 1.0,
    },
    Case {
        name: "Runs of three steps, 1 connection",
        program: Program::Pipeline,
        connections: 1,
        weight: 1.0,
    },
    Case {
        name: "Steps, 100 to a run, 16 connections",
        program: Program::Add(100),
        connections: 16,
        weight: 100.0,
    },
];

pub async fn restate(rig: &Rig, report: &mut Report, sdk: Sdk) -> Result<()> {
    let ratios = race(rig, report, sdk, [Contender::TASKHOLD, Contender::Restate]).await?;
    let what = |case: &Case| format!("{}, to Restate's, in {sdk:?}", case.name);
    match sdk {
        Sdk::Python => {
            for (case, ratio) in CASES.iter().zip(ratios) {
                report.aim(&what(case), ratio, [2.0, 3.0].map(AtLeast));
            }
        }
        Sdk::TypeScript => report.target(&what(&CASES[0]), Unit::Ratio, ratios[0], AtLeast(2.0)),
    }
    Ok(())
}

pub async fn dbos(rig: &Rig, report: &mut Report) -> Result<()> {
    let field = [Contender::Taskhold(Engine::Postgres), Contender::Dbos];
    let ratios = race(rig, report, Sdk::Python, field).await?;
    let what = format!("{}, to DBOS's, on Postgres", CASES[0].name);
    report.aim(&what, ratios[0], [10.0, 15.0].map(AtLeast));
    Ok(())
}

/// Returns taskhold's rate in each case, as a multiple of the other engine's.
async fn race(
    rig: &Rig,
    report: &mut Report,
    sdk: Sdk,
    [ours, theirs]: [Contender; 2],
) -> Result<Vec<f64>> {
    let servers = [rig.start_agent(ours, sdk).await?, rig.start_agent(theirs, sdk).await?];
    let turn = async |server: &Server, case: &Case| {
        let load = Load::timed(case.connections, rig.plan.turn);
        let job = async |client: &mut _| case.program.run(client, server.contender).await;
        anyhow::Ok(rate_in_turn(server, load, job).await? * case.weight)
    };
    // A turn that does not count opens the pools, and lets Node compile the hot code.
    for server in &servers {
        turn(server, &CASES[0]).await?;
    }

    let (mut rows, mut ratios) = (Vec::new(), Vec::new());
    for case in &CASES {
        let [ours, theirs]: [Samples; 2] =
            in_turns(rig, &servers, async |server| turn(server, case).await).await?;
        let ratio = ours.median() / theirs.median();
        let [ours, theirs] = [ours, theirs].map(|rates| Unit::Count.spread(&rates));
        rows.push([case.name.to_owned(), ours, theirs, Unit::Ratio.show(ratio)]);
        ratios.push(ratio);
    }
    let header = ["In a second", &ours.to_string(), &theirs.to_string(), "Ratio"];
    report.table(&format!("A {sdk:?} agent of saved steps"), header, rows);
    Ok(ratios)
}
