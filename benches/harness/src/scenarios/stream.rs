//! One streaming send, timed from the request to the end of the stream.

use std::time::Instant;

use anyhow::{Context, Result};

use super::in_turns;
use crate::report::{Bound, Report, Samples, Unit, count};
use crate::rig::Contender::{Peer, PeerInMemory, Taskhold};
use crate::rig::Engine::{Postgres, Sqlite};
use crate::rig::Rig;
use crate::work;

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let chunks = rig.plan.chunks;
    // a2a-server-lf sits out: it drops a reader that falls 32 events behind, a fixed limit.
    let entries = [
        (Taskhold(Sqlite), chunks * 10),
        (Taskhold(Sqlite), chunks),
        (Peer(Sqlite), chunks),
        (PeerInMemory, chunks),
        (Taskhold(Postgres), chunks),
    ];
    let times: [Samples; _] = in_turns(rig, &entries, async |&(contender, chunks)| {
        let server = rig.start_for_stream(contender, chunks).await?;
        let mut client = server.endpoint.connect().await?;
        work::stream(&mut client, 10).await.context(contender)?;
        let started = Instant::now();
        work::stream(&mut client, chunks).await.context(contender)?;
        Ok(started.elapsed().as_secs_f64())
    })
    .await?;

    let rows = entries.iter().zip(&times).map(|(&(contender, chunks), times)| {
        let rate = Unit::Count.show(chunks as f64 / times.median());
        [contender.to_string(), count(chunks), Unit::Seconds.spread(times), rate]
    });
    report.table("One stream", ["Server", "Chunks", "Time", "Chunks a second"], rows);

    let [longer, ours, peer, ..] = times.map(|times| times.median());
    let what = format!("Speed of a stream of {} chunks, to the peer's on SQLite", count(chunks));
    report.target(&what, Unit::Ratio, peer / ours, Bound::AtLeast(20.0));
    report.target("Time for ten times the chunks", Unit::Ratio, longer / ours, Bound::AtMost(12.0));
    Ok(())
}
