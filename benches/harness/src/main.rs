//! Runs taskhold and its peers in turns on the same work, checks every reply, and reports each
//! target as met or missed. Every server is a black box: a process, spoken to over loopback.
//!
//! `scenarios` say what to measure. They start servers through `rig`, put `load` on them that is
//! made of checked `work`, and hand their figures to `report`.

mod client;
mod credentials;
mod load;
mod plan;
mod receiver;
mod report;
mod rig;
mod scenarios;
mod wait;
mod work;

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::{Parser, value_parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::client::Endpoint;
use crate::load::Load;
use crate::plan::Plan;
use crate::report::{Report, Unit};
use crate::rig::Rig;
use crate::scenarios::Scenario;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Benchmarks taskhold beside other A2A servers and durable engines, on Linux.
///
/// Prints Markdown, and saves it with a chart of the send rates. A wrong reply fails the run; a
/// missed target is only reported. Set TASKHOLD_BIN to measure a binary that is already built.
#[derive(Parser)]
#[command(name = "benches/run", bin_name = "benches/run")]
struct Args {
    /// What to run [default: everything but soak and baseline]
    scenarios: Vec<Scenario>,
    /// Scale everything down, to see that it works. The figures mean little
    #[arg(long)]
    quick: bool,
    /// How many turns each contender takes [default: 7]
    #[arg(long)]
    rounds: Option<NonZeroU16>,
    /// How long a rate is measured for in each turn [default: 2000]
    #[arg(long, value_name = "MILLISECONDS", value_parser = value_parser!(u64).range(10..))]
    turn: Option<u64>,
    /// How many tasks a large store holds, and how many are parked [default: 1000000]
    #[arg(long, value_parser = value_parser!(u32).range(1000..))]
    tasks: Option<u32>,
    /// Where to save report.md and sends.svg [default: benches/target/report]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where to keep the databases. It must be a real disk, or fsync costs nothing
    #[arg(long, value_name = "DIR", default_value = "/var/tmp")]
    scratch: PathBuf,
    /// Only drive blocking sends at a server that already runs on loopback, for profiling
    #[arg(long, value_name = "URL", conflicts_with_all = ["scenarios", "quick"])]
    drive: Option<Endpoint>,
    /// How many connections --drive uses
    #[arg(long, default_value = "64", requires = "drive")]
    connections: NonZeroU16,
    /// How long --drive goes on
    #[arg(long, default_value = "10", requires = "drive")]
    seconds: NonZeroU16,
}

impl Args {
    fn plan(&self) -> Plan {
        let plan = if self.quick { Plan::QUICK } else { Plan::FULL };
        let tasks = self.tasks.map(|tasks| tasks as usize);
        Plan {
            rounds: self.rounds.map_or(plan.rounds, |rounds| rounds.get().into()),
            turn: self.turn.map_or(plan.turn, Duration::from_millis),
            stored_tasks: tasks.unwrap_or(plan.stored_tasks),
            parked_tasks: tasks.unwrap_or(plan.parked_tasks),
            ..plan
        }
    }
}

// One thread, because the load shares its cores with the server that it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    raise_open_file_limit()?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let run = async {
        match &args.drive {
            Some(endpoint) => drive(endpoint, &args).await,
            None => benchmark(&args).await,
        }
    };
    // Dropping `run` stops every server that it started and removes their files.
    tokio::select! {
        result = run => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}

async fn benchmark(args: &Args) -> Result<()> {
    let rig = Rig::new(args.plan(), &args.scratch)?;
    let mut report = Report::begin(&rig.plan, args.quick)?;
    let mut failed = Vec::new();
    for scenario in Scenario::in_order(&args.scenarios) {
        let started = Instant::now();
        if let Err(error) = scenario.run(&rig, &mut report).await {
            report.paragraph(&format!("**`{scenario}` failed:** {error:#}"));
            failed.push(scenario.to_string());
        }
        eprintln!("{scenario} took {:.0?}", started.elapsed());
    }
    report.save(&args.out.clone().unwrap_or_else(|| rig::in_benches("target/report")))?;
    ensure!(failed.is_empty(), "these scenarios failed: {}", failed.join(", "));
    Ok(())
}

async fn drive(endpoint: &Endpoint, args: &Args) -> Result<()> {
    let time = Duration::from_secs(args.seconds.get().into());
    let outcome =
        Load::timed(args.connections.get().into(), time).run(endpoint, work::echo).await?;
    println!(
        "{} sends a second, p50 {}, p99 {}",
        Unit::Count.show(outcome.rate()),
        Unit::Seconds.show(outcome.latencies.median()),
        Unit::Seconds.show(outcome.latencies.quantile(0.99)),
    );
    Ok(())
}

/// Each subscriber is a socket at both ends. The servers inherit this limit.
fn raise_open_file_limit() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}
