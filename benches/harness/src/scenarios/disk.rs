//! Disk per finished echo task: how much a store grows over a batch of them.

use anyhow::{Context, Result};

use crate::load::Load;
use crate::report::{Report, Unit};
use crate::rig::{Contender, Engine, Rig};
use crate::work;

/// Few enough that the peer's SQLite store keeps its pace.
const CONNECTIONS: usize = 8;

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let mut rows = Vec::new();
    for engine in Engine::BOTH {
        for contender in [Contender::Taskhold(engine), Contender::Peer(engine)] {
            let bytes = per_task(rig, contender).await.context(contender)?;
            rows.push([contender.to_string(), Unit::Bytes.show(bytes)]);
        }
    }
    report.table(
        "Disk, with indexes and without the write-ahead log",
        ["Server", "Per task"],
        rows,
    );
    Ok(())
}

async fn per_task(rig: &Rig, contender: Contender) -> Result<f64> {
    let database = rig.database(contender).await?;
    let size_after = async |tasks| {
        let server = rig.start_on(contender, &database).await?;
        Load::counted(CONNECTIONS, tasks).run(&server.endpoint, work::echo).await?;
        server.stop().await?;
        database.size().await
    };
    // The first task pays for the schema and for the first page of every table.
    let before = size_after(1).await?;
    Ok((size_after(rig.plan.disk_tasks).await? - before) / rig.plan.disk_tasks as f64)
}
