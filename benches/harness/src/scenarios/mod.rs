//! What is measured, and the targets that it is held against. One file per family.

mod aging;
mod baseline;
mod disk;
mod engines;
mod families;
mod isolation;
mod lists;
mod operator;
mod parked;
mod restart;
mod scale;
mod sends;
mod soak;
mod steps;
mod stream;
mod subscribers;
mod tokens;
mod transports;
mod webhooks;

use std::fmt;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::client::Client;
use crate::load::Load;
use crate::report::Report;
use crate::rig::{Rig, Sdk, Server};

/// In running order. `Lists` counts the large stores, so it comes before those that add to them.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Scenario {
    /// Blocking sends on 64 connections, against a2a-server-lf and a2a-protocol-server
    Sends,
    /// The same on Postgres
    SendsPostgres,
    /// Blocking sends on one connection
    SendsSingle,
    /// Sends over each transport, with a JWT and over TLS, against plain JSON-RPC
    Transports,
    /// One long stream
    Stream,
    /// Durable steps per second
    Steps,
    /// A Python agent of steps, against Restate
    Restate,
    /// The same on Postgres, against DBOS
    Dbos,
    /// A TypeScript agent of steps, against Restate
    Typescript,
    /// Tokens from 64 streaming Python agents, against the official Python SDK in memory
    Tokens,
    /// A late turn of a loop of questions, against an early one
    Questions,
    /// A wake after a restart with 10,000 saved steps, against one with 1,000
    ColdWake,
    /// A get of a task of 100,000 chunks, and a late subscriber, against the same text in one
    LongStream,
    /// A late message of a conversation, against an early one
    Conversation,
    /// A parent with 1,000 children, against one with 100
    Children,
    /// Webhook deliveries per second
    Webhooks,
    /// Disk per task
    Disk,
    /// Memory of a million tasks that wait on a question or a timer
    Parked,
    /// Memory and processor time of idle subscribers
    Subscribers,
    /// One tenant's tasks while another floods the server
    Flood,
    /// One receiver's webhooks while another receiver hangs
    HangingReceiver,
    /// Lists over a million tasks
    Lists,
    /// Sends with a million tasks already stored
    Scale,
    /// A restart after kill -9, with and without a million finished tasks
    Restart,
    /// Search, the admin list and the overview, over a million tasks of 10,000 tenants
    Operator,
    /// Ten minutes of mixed load
    Soak,
    /// This build beside the one in the checkout that TASKHOLD_BASELINE names
    Baseline,
}

impl Scenario {
    pub fn in_order(chosen: &[Self]) -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied().filter(move |scenario| match chosen {
            [] => !matches!(scenario, Self::Soak | Self::Baseline),
            _ => chosen.contains(scenario),
        })
    }

    pub async fn run(self, rig: &Rig, report: &mut Report) -> Result<()> {
        match self {
            Self::Sends => sends::on_sqlite(rig, report).await,
            Self::SendsPostgres => sends::on_postgres(rig, report).await,
            Self::SendsSingle => sends::on_one_connection(rig, report).await,
            Self::Transports => transports::run(rig, report).await,
            Self::Stream => stream::run(rig, report).await,
            Self::Steps => steps::run(rig, report).await,
            Self::Restate => engines::restate(rig, report, Sdk::Python).await,
            Self::Dbos => engines::dbos(rig, report).await,
            Self::Typescript => engines::restate(rig, report, Sdk::TypeScript).await,
            Self::Tokens => tokens::run(rig, report).await,
            Self::Questions => aging::questions(rig, report).await,
            Self::ColdWake => aging::cold_wake(rig, report).await,
            Self::LongStream => aging::long_stream(rig, report).await,
            Self::Conversation => families::conversation(rig, report).await,
            Self::Children => families::children(rig, report).await,
            Self::Webhooks => webhooks::run(rig, report).await,
            Self::Disk => disk::run(rig, report).await,
            Self::Parked => parked::run(rig, report).await,
            Self::Subscribers => subscribers::run(rig, report).await,
            Self::Flood => isolation::flood(rig, report).await,
            Self::HangingReceiver => isolation::hanging_receiver(rig, report).await,
            Self::Lists => lists::run(rig, report).await,
            Self::Scale => scale::run(rig, report).await,
            Self::Restart => restart::run(rig, report).await,
            Self::Operator => operator::run(rig, report).await,
            Self::Baseline => baseline::run(rig, report).await,
            Self::Soak => soak::run(rig, report).await,
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// Measures each entry once per round, so that a slow spell of the machine falls on all alike.
/// Each round starts with another entry. Returns each entry's results.
async fn in_turns<E, T, C: FromIterator<T>, const N: usize>(
    rig: &Rig,
    entries: &[E; N],
    measure: impl AsyncFn(&E) -> Result<T>,
) -> Result<[C; N]> {
    let mut results = [const { Vec::new() }; N];
    for round in 0..rig.plan.rounds {
        for index in (0..N).map(|turn| (round + turn) % N) {
            results[index].push(measure(&entries[index]).await?);
        }
    }
    Ok(results.map(C::from_iter))
}

/// Jobs per second in one turn of a server that keeps running between its turns.
async fn rate_in_turn(
    server: &Server,
    load: Load,
    job: impl AsyncFn(&mut Client) -> Result<()>,
) -> Result<f64> {
    let outcome = load.run(&server.endpoint, job).await.context(server.contender)?;
    // Indexing gives way to sends, and what is left of it must not slow the next contender.
    if server.contender.is_taskhold() {
        server.endpoint.connect().await?.wait_for_index().await?;
    }
    Ok(outcome.rate())
}
