//! What an operator waits for on a large store with many tenants, and what its index costs a send.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::in_turns;
use crate::client::{Client, Listed, State};
use crate::load::{self, Load};
use crate::plan::BUSY;
use crate::report::{Bound, Report, Samples, Unit, count};
use crate::rig::{Contender, Engine, LargeStore, Order, Rig};
use crate::work;

/// The part of an id that holds the millisecond of its making.
const ID_PREFIX: usize = 13;

#[derive(Clone, Copy)]
enum Query {
    Get,
    OrderNumber,
    CommonWord,
    MiddlingWord,
    IdPrefix,
    Unfiltered,
    ByState(State),
    ByTenant,
    ByLargeTenant,
    ByCaller,
    Overview,
}

/// The first is what the others are held against.
const QUERIES: [(&str, Query); 12] = [
    ("A get of one task", Query::Get),
    ("A search for an order number", Query::OrderNumber),
    ("A search for a common word", Query::CommonWord),
    ("A search for a middling word", Query::MiddlingWord),
    ("A search for an id prefix", Query::IdPrefix),
    ("The admin list", Query::Unfiltered),
    ("The admin list by a common state", Query::ByState(State::Completed)),
    ("The admin list by a rare state", Query::ByState(State::Failed)),
    ("The admin list by a small tenant", Query::ByTenant),
    ("The admin list by the large tenant", Query::ByLargeTenant),
    ("The admin list by caller", Query::ByCaller),
    ("The overview", Query::Overview),
];

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    for engine in Engine::BOTH {
        let store = rig.large_store(Contender::Taskhold(engine)).await?;
        reads(rig, report, engine, &store).await?;
        sends(rig, report, engine, &store).await?;
    }
    Ok(())
}

async fn reads(rig: &Rig, report: &mut Report, engine: Engine, store: &LargeStore) -> Result<()> {
    let server = store.start(rig).await?;
    let admin = store.admin(&server)?;
    let mut client = admin.connect().await?;
    // Other scenarios may have added tasks to this store.
    client.wait_for_index().await?;
    let mut subjects = Vec::new();
    for order in &store.orders {
        let listed = client.admin_task(&order.task).await?;
        subjects.push(Subject { order, listed });
    }

    let overview_bytes = Cell::new(0);
    let times: [Samples; _] = in_turns(rig, &QUERIES, async |&(name, query)| {
        let outcome = Load::timed(1, rig.plan.turn / 10).run(&admin, async |client| {
            let subject = fastrand::choice(&subjects).context("the store has no sample")?;
            ask(client, query, subject, &overview_bytes).await
        });
        Ok(outcome.await.context(name)?.latencies.median())
    })
    .await?;
    server.stop().await?;

    let ratios = times.each_ref().map(|query| query.median() / times[0].median());
    let rows = QUERIES.iter().zip(&times).zip(ratios).map(|(((name, _), times), ratio)| {
        [name.to_string(), Unit::Seconds.spread(times), Unit::Ratio.show(ratio)]
    });
    let (tasks, tenants) = (count(rig.plan.stored_tasks), count(rig.plan.tenants()));
    let title = format!("An operator's reads over {tasks} tasks and {tenants} tenants, {engine}");
    report.table(&title, ["Request", "Time", "Ratio"], rows);
    for ((name, _), ratio) in QUERIES.iter().zip(ratios).skip(1) {
        let what = format!("{name}: its time, to a get's, {engine}");
        report.target(&what, Unit::Ratio, ratio, Bound::AtMost(50.0));
    }
    let what = format!("Size of the overview, {engine}");
    report.target(&what, Unit::Bytes, overview_bytes.get() as f64, Bound::Under(200e3));
    Ok(())
}

/// The task that a query is about. Each query gets another, so that no one cached page answers all.
struct Subject<'a> {
    order: &'a Order,
    listed: Listed,
}

async fn ask(
    client: &mut Client,
    query: Query,
    Subject { order, listed }: &Subject<'_>,
    overview_bytes: &Cell<usize>,
) -> Result<()> {
    let search = async |client: &mut Client, word: &str| {
        list(client, &format!("q={word}"), |task| task.preview.contains(word)).await
    };
    let of_tenant = async |client: &mut Client, tenant: &str| {
        list(client, &format!("tenant={tenant}"), |task| task.tenant == tenant).await
    };
    match query {
        Query::Get => {
            client.caller = order.caller.clone();
            let echo = client.get(&order.task).await?.artifact("echo")?;
            ensure!(echo == listed.preview, "task {} echoed {echo:?}", order.task);
            Ok(())
        }
        Query::OrderNumber => {
            list(client, &format!("q={}", order.number), |task| task.id == order.task).await
        }
        Query::CommonWord => search(client, order.common_word).await,
        Query::MiddlingWord => search(client, &order.middling_word).await,
        Query::IdPrefix => {
            let prefix = &order.task[..ID_PREFIX];
            list(client, &format!("q={prefix}"), |task| task.id.starts_with(prefix)).await
        }
        Query::Unfiltered => list(client, "", |_| true).await,
        Query::ByState(state) => {
            let name = serde_json::to_string(&state)?;
            list(client, &format!("state={}", name.trim_matches('"')), |task| task.state == state)
                .await
        }
        Query::ByTenant => of_tenant(client, &listed.tenant).await,
        Query::ByLargeTenant => of_tenant(client, "default").await,
        Query::ByCaller => {
            let caller = &listed.caller;
            list(client, &format!("caller={caller}"), |task| task.caller == *caller).await
        }
        Query::Overview => {
            #[derive(Deserialize)]
            struct Overview {
                samples: Vec<IgnoredAny>,
            }

            let reply = client.overview().await?;
            overview_bytes.set(overview_bytes.get().max(reply.len()));
            let Overview { samples } = serde_json::from_slice(&reply)?;
            ensure!(!samples.is_empty(), "the overview has no sample");
            Ok(())
        }
    }
}

/// Checks that a list holds some tasks, and only those that are `wanted`.
async fn list(client: &mut Client, query: &str, wanted: impl Fn(&Listed) -> bool) -> Result<()> {
    let tasks = client.admin_list(query).await?;
    ensure!(!tasks.is_empty(), "{query:?} found nothing");
    ensure!(tasks.iter().all(wanted), "{query:?} found a task that does not match");
    Ok(())
}

async fn sends(rig: &Rig, report: &mut Report, engine: Engine, store: &LargeStore) -> Result<()> {
    let [with, without]: [Samples; 2] = in_turns(rig, &[true, false], async |search| {
        let config = format!("{}server.search = {search}", store.config());
        let server = rig.start_with(&config, &store.database).await?;
        let outcome = load::warmed_up(&server.endpoint, BUSY, rig.plan.turn, work::echo).await?;
        server.stop().await?;
        Ok(outcome.rate())
    })
    .await?;
    let row = [engine.to_string(), Unit::Count.spread(&with), Unit::Count.spread(&without)];
    let title = format!("Sends per second into the same store, {engine}");
    report.table(&title, ["Store", "With the search index", "Without it"], [row]);
    let what = format!("Sends with the search index, to sends without it, {engine}");
    report.target(&what, Unit::Ratio, with.median() / without.median(), Bound::AtLeast(0.9));
    Ok(())
}
