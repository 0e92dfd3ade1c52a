//! What parked tasks add to the memory of the process that took them in.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use crate::client::State;
use crate::load::Load;
use crate::plan::BUSY;
use crate::report::{Bound, Report, Unit, count};
use crate::rig::{Contender, Rig};
use crate::wait::until;
use crate::work;

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let server = rig.start(Contender::TASKHOLD).await?;
    let idle = server.memory()?;
    let mut rows = vec![["None".to_owned(), Unit::Bytes.show(idle)]];
    let sent = Cell::new(0_usize);
    for (tasks, limit) in [(rig.plan.parked_tasks / 10, 50e6), (rig.plan.parked_tasks, 100e6)] {
        Load::counted(BUSY, tasks - sent.get())
            .run(&server.endpoint, async |client| match sent.replace(sent.get() + 1) % 2 {
                0 => work::ask(client).await,
                _ => work::start(client, "sleep 3600").await,
            })
            .await?;
        let mut client = server.endpoint.connect().await?;
        until("every task to park", Duration::from_millis(200), async || {
            let asking = client.count(State::InputRequired).await?;
            Ok(asking + client.count(State::Working).await? == tasks)
        })
        .await?;
        // An allocator hands freed pages back only after a delay.
        sleep(rig.plan.idle / 2).await;
        let parked = server.memory()?;

        rows.push([count(tasks), Unit::Bytes.show(parked)]);
        let what = format!("Memory added by {} parked tasks", count(tasks));
        report.target(&what, Unit::Bytes, parked - idle, Bound::Under(limit));
    }
    let title = "Parked tasks, half on questions and half on timers";
    report.table(title, ["Tasks", "Resident memory"], rows);
    Ok(())
}
