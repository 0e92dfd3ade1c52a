//! A Python agent of three steps: saved, behind taskhold, and unsaved, on the official SDK.

use anyhow::{Context, Result};

use super::in_turns;
use crate::plan::BUSY;
use crate::report::Bound::AtLeast;
use crate::report::{Report, Samples, Unit};
use crate::rig::{Contender, Rig};
use crate::{load, work};

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let (ours, theirs) = (Contender::TASKHOLD, Contender::OfficialPython);
    let entries = [(ours, BUSY), (theirs, BUSY), (ours, 1), (theirs, 1)];
    let [ours_busy, theirs_busy, ours_alone, theirs_alone]: [Samples; 4] =
        in_turns(rig, &entries, async |&(contender, connections)| {
            let (server, _worker) = if contender.is_taskhold() {
                let (server, worker) = rig.start_with_worker().await?;
                (server, Some(worker))
            } else {
                (rig.start(contender).await?, None)
            };
            let time = rig.plan.turn;
            let outcome = load::warmed_up(&server.endpoint, connections, time, work::pipeline);
            Ok(outcome.await.context(contender)?.rate())
        })
        .await?;

    let row = |server, busy, alone| [server, Unit::Count.spread(busy), Unit::Count.spread(alone)];
    report.table(
        "Tasks per second of a Python agent with three steps",
        ["Server", &format!("{BUSY} connections"), "1 connection"],
        [
            row(format!("{ours}, steps saved"), &ours_busy, &ours_alone),
            row(format!("{theirs}, steps not saved"), &theirs_busy, &theirs_alone),
        ],
    );
    let what = "A Python agent with three saved steps, to the same unsaved on `a2a-sdk`";
    report.target(what, Unit::Ratio, ours_busy.median() / theirs_busy.median(), AtLeast(5.0));
    Ok(())
}
