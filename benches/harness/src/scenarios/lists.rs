//! Pages of a list over a large store, on taskhold and the peer, on both databases.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use super::in_turns;
use crate::client::{Client, Endpoint, Filter, Page, State};
use crate::load::Load;
use crate::report::{Bound, Report, Samples, Unit, count};
use crate::rig::{Contender, Engine, Rig, SHARED_CONTEXT, SHARED_CONTEXT_TASKS};

/// The protocol's default.
const PAGE_SIZE: usize = 50;

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    for engine in Engine::BOTH {
        let start = async |contender| rig.large_store(contender).await?.start(rig).await;
        let ours = start(Contender::Taskhold(engine)).await?;
        let peer = start(Contender::Peer(engine)).await?;
        first_pages(rig, report, engine, [&ours.endpoint, &peer.endpoint]).await?;
        deep_page(rig, report, engine, &ours.endpoint).await?;
        ours.stop().await?;
    }
    Ok(())
}

async fn first_pages(
    rig: &Rig,
    report: &mut Report,
    engine: Engine,
    servers: [&Endpoint; 2],
) -> Result<()> {
    let stored = rig.plan.listed_tasks();
    let by_context = Filter { context_id: Some(SHARED_CONTEXT), ..Filter::default() };
    let by_state = Filter { status: Some(State::Completed), ..Filter::default() };
    // Every stored task is completed, so the timed pages cannot show that the filter is applied.
    for server in servers {
        let failed = Filter { status: Some(State::Failed), ..Filter::default() };
        let page = server.connect().await?.list(failed).await?;
        ensure!(page.tasks.is_empty(), "the filter by state is ignored on {engine}");
    }
    let mut rows = Vec::new();
    for (name, filter, total, speedup) in [
        ("unfiltered", Filter::default(), stored, 1.0),
        ("by context", by_context, SHARED_CONTEXT_TASKS, 1.0),
        ("by state", by_state, stored, if engine == Engine::Sqlite { 20.0 } else { 1.0 }),
    ] {
        let [ours, peer]: [Samples; 2] =
            in_turns(rig, &servers, async |server| time(rig, server, filter, total).await)
                .await
                .with_context(|| format!("the first page {name} on {engine}"))?;
        rows.push([name.to_owned(), Unit::Seconds.spread(&ours), Unit::Seconds.spread(&peer)]);
        let what = format!("Speed of the first page {name}, to the peer's, {engine}");
        report.target(&what, Unit::Ratio, peer.median() / ours.median(), Bound::AtLeast(speedup));
    }
    let title = format!("The first page of one caller's {} tasks, {engine}", count(stored));
    report.table(&title, ["List", "taskhold", "The peer"], rows);
    Ok(())
}

async fn deep_page(rig: &Rig, report: &mut Report, engine: Engine, ours: &Endpoint) -> Result<()> {
    let (stored, deep) = (rig.plan.listed_tasks(), rig.plan.deep_page());
    let tokens = [token_of_page(2, ours, stored).await?, token_of_page(deep, ours, stored).await?];
    let [near, far]: [Samples; 2] = in_turns(rig, &tokens, async |token| {
        time(rig, ours, Filter { page_token: Some(token), ..Filter::default() }, stored).await
    })
    .await?;

    let deep = count(deep);
    let row = ["taskhold".to_owned(), Unit::Seconds.spread(&near), Unit::Seconds.spread(&far)];
    let header = ["Server", "Page 2", &format!("Page {deep}")];
    report.table(&format!("Later pages, {engine}"), header, [row]);
    let what = format!("Time for page {deep}, to page 2's, {engine}");
    report.target(&what, Unit::Ratio, far.median() / near.median(), Bound::AtMost(2.0));
    Ok(())
}

/// Walks the list up to page `number`, and checks on the way that the newest come first, and
/// no task twice.
pub async fn token_of_page(number: usize, server: &Endpoint, total: usize) -> Result<String> {
    let mut client = server.connect().await?;
    let mut seen = HashSet::new();
    let (mut token, mut times) = (None, Vec::new());
    for _ in 1..number {
        let filter = Filter { page_token: token.as_deref(), ..Filter::default() };
        let page = full_page(&mut client, filter, total).await?;
        times.extend(page.tasks.iter().map(|task| task.status.timestamp.clone()));
        ensure!(page.tasks.into_iter().all(|task| seen.insert(task.id)), "a task came twice");
        token = Some(page.next_page_token);
    }
    ensure!(times.is_sorted_by(|a, b| a.is_some() && a >= b), "the tasks are out of order");
    token.context("the first page has no token")
}

/// The median time for one page, asked for repeatedly during a short turn.
pub async fn time(rig: &Rig, server: &Endpoint, filter: Filter<'_>, total: usize) -> Result<f64> {
    let outcome = Load::timed(1, rig.plan.turn / 2)
        .run(server, async |client| full_page(client, filter, total).await)
        .await?;
    Ok(outcome.latencies.median())
}

async fn full_page(client: &mut Client, filter: Filter<'_>, total: usize) -> Result<Page> {
    let page = client.list(filter).await?;
    ensure!(page.total_size == total, "totalSize is {}, not {total}", page.total_size);
    ensure!(page.tasks.len() == PAGE_SIZE, "a page holds {} tasks", page.tasks.len());
    for task in &page.tasks {
        task.expect(State::Completed)?;
        let in_context = filter.context_id.is_none_or(|context| context == task.context_id);
        ensure!(in_context, "task {} is from another context", task.id);
    }
    Ok(page)
}
