//! Durable steps per second. Each step is committed before the next one of its task starts.

use anyhow::Result;

use super::in_turns;
use crate::plan::BUSY;
use crate::report::{Report, Samples, Unit, count};
use crate::rig::{Contender, Engine, Rig};
use crate::{load, work};

const STEPS_PER_TASK: usize = 50;

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let mut rows = Vec::new();
    for taskhold in Engine::BOTH.map(Contender::Taskhold) {
        let [alone, busy]: [Samples; 2] = in_turns(rig, &[1, BUSY], async |&tasks| {
            let server = rig.start(taskhold).await?;
            let time = rig.plan.turn / 2;
            let outcome = load::warmed_up(&server.endpoint, tasks, time, async |client| {
                work::steps(client, STEPS_PER_TASK).await
            });
            Ok(outcome.await?.rate() * STEPS_PER_TASK as f64)
        })
        .await?;
        rows.push([taskhold.to_string(), Unit::Count.spread(&alone), Unit::Count.spread(&busy)]);
    }
    let busy = format!("{} tasks at once", count(BUSY));
    report.table("Durable steps per second", ["Server", "1 task at a time", &busy], rows);
    Ok(())
}
