//! Blocking sends of an echo task: rate and latency, each turn on a new server and an empty store.

use anyhow::{Context, Result};

use super::in_turns;
use crate::load::{self, Outcome};
use crate::plan::BUSY;
use crate::report::Bound::AtLeast;
use crate::report::{Bar, Panel, Report, Samples, Unit};
use crate::rig::Contender::{self, OfficialRust, Peer, PeerSynced, Taskhold};
use crate::rig::Engine::{Postgres, Sqlite};
use crate::rig::Rig;
use crate::work;

pub async fn on_sqlite(rig: &Rig, report: &mut Report) -> Result<()> {
    let field = [Taskhold(Sqlite), OfficialRust, Peer(Sqlite)];
    let [ours, memory, sqlite] = race(rig, report, "64 connections", BUSY, field).await?;
    report.aim("Sends, to `a2a-server-lf`'s in memory", ours / memory, [0.8, 1.0].map(AtLeast));
    report.aim("Sends, to the peer's on SQLite", ours / sqlite, [30.0, 40.0].map(AtLeast));
    Ok(())
}

pub async fn on_postgres(rig: &Rig, report: &mut Report) -> Result<()> {
    let field = [Taskhold(Postgres), Peer(Postgres)];
    let [ours, peer] = race(rig, report, "64 connections, Postgres", BUSY, field).await?;
    report.aim("Sends on Postgres, to the peer's", ours / peer, [20.0, 30.0].map(AtLeast));
    Ok(())
}

pub async fn on_one_connection(rig: &Rig, report: &mut Report) -> Result<()> {
    let field = [Taskhold(Sqlite), PeerSynced, OfficialRust];
    let [ours, synced, ..] = race(rig, report, "1 connection", 1, field).await?;
    let what = "Sends on 1 connection, to the peer's on SQLite with `synchronous=FULL`";
    report.target(what, Unit::Ratio, ours / synced, AtLeast(4.0));
    Ok(())
}

/// Reports on a field that taskhold leads off, and returns the median rates.
async fn race<const N: usize>(
    rig: &Rig,
    report: &mut Report,
    title: &str,
    connections: usize,
    field: [Contender; N],
) -> Result<[f64; N]> {
    let turns: [Vec<Outcome>; N] = in_turns(rig, &field, async |&contender| {
        let server = rig.start(contender).await?;
        let outcome = load::warmed_up(&server.endpoint, connections, rig.plan.turn, work::echo);
        outcome.await.context(contender)
    })
    .await?;
    let rates = turns.each_ref().map(|turns| Samples::from_iter(turns.iter().map(Outcome::rate)));
    let medians = rates.each_ref().map(Samples::median);

    let title = format!("Blocking sends per second, {title}");
    let rows = (0..N).map(|index| {
        [
            field[index].to_string(),
            Unit::Count.spread(&rates[index]),
            Unit::Ratio.show(medians[0] / medians[index]),
            latency(&turns[index], 0.5),
            latency(&turns[index], 0.99),
        ]
    });
    report.table(&title, ["Server", "Sends a second", "taskhold's ratio", "p50", "p99"], rows);

    let bars = field.iter().zip(medians).map(|(contender, value)| Bar {
        label: contender.to_string(),
        value,
        highlighted: contender.is_taskhold(),
    });
    report.chart(Panel { title, bars: bars.collect() });
    Ok(medians)
}

fn latency(turns: &[Outcome], quantile: f64) -> String {
    let latencies: Samples = turns.iter().map(|turn| turn.latencies.quantile(quantile)).collect();
    Unit::Seconds.show(latencies.median())
}
