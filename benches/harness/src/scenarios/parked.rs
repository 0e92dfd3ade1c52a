//! What parked tasks add to the memory of the process that took them in.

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
    let tasks = rig.plan.parked_tasks;
    let mut rows = Vec::new();
    for (parked_on, text, state) in
        [("questions", "ask", State::InputRequired), ("timers", "sleep 3600", State::Working)]
    {
        let server = rig.start(Contender::TASKHOLD).await?;
        let idle = server.memory()?;
        Load::counted(BUSY, tasks)
            .run(&server.endpoint, async |client| work::start(client, text).await)
            .await?;
        let mut client = server.endpoint.connect().await?;
        let all_parked = async || Ok(client.count(state).await? == tasks);
        until("every task to park", Duration::from_millis(200), all_parked).await?;
        // An allocator hands freed pages back only after a delay.
        sleep(rig.plan.idle / 2).await;
        let parked = server.memory()?;

        rows.push([parked_on.to_owned(), Unit::Bytes.show(idle), Unit::Bytes.show(parked)]);
        let what = format!("Memory added by {} tasks parked on {parked_on}", count(tasks));
        report.target(&what, Unit::Bytes, parked - idle, Bound::Under(50e6));
    }
    let title = format!("Resident memory with {} parked tasks", count(tasks));
    report.table(&title, ["Parked on", "Idle server", "With the tasks"], rows);
    Ok(())
}
