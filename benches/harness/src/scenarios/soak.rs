//! A long mixed load on SQLite, to see that memory and the write-ahead log level off.
//!
//! The first third of the run is for warming up. The peak of the last third is then held against
//! the peak of the second.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, interval_at, sleep};

use crate::client::{Client, Filter, Message, State};
use crate::load::Load;
use crate::plan::BUSY;
use crate::receiver::{self, Receiver};
use crate::report::{Bound, Report, Unit, count};
use crate::rig::{Contender, Database, Rig, Server};
use crate::work;

const READINGS_PER_THIRD: u32 = 100;

/// A leak that is steady from the start would show as up to 1.5.
const LEVEL: f64 = 1.1;

/// Each connection rests between jobs, which bounds how far the store can grow.
const REST: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Default)]
struct Peaks {
    memory: f64,
    log: f64,
}

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let database = rig.database(Contender::TASKHOLD).await?;
    let server = rig.start_with(receiver::CONFIG, &database).await?;
    let receiver = Receiver::start().await?;
    let load = Load::timed(BUSY, rig.plan.soak).run(&server.endpoint, async |client| {
        any_job(client, &receiver).await?;
        sleep(REST).await;
        Ok(())
    });
    let (outcome, thirds) = tokio::try_join!(load, watch(&server, &database, rig.plan.soak))?;

    let rows = ["First", "Second", "Last"].into_iter().zip(thirds).map(|(third, peaks)| {
        [third.to_owned(), Unit::Bytes.show(peaks.memory), Unit::Bytes.show(peaks.log)]
    });
    let title = format!("{} mixed jobs in {:?}", count(outcome.latencies.count()), rig.plan.soak);
    report.table(&title, ["Third of the run", "Peak memory", "Peak write-ahead log"], rows);

    let [_, second, last] = thirds;
    for (what, growth) in
        [("memory", last.memory / second.memory), ("write-ahead log", last.log / second.log)]
    {
        let what = format!("Peak {what} in the soak's last third, to its second");
        report.target(&what, Unit::Ratio, growth, Bound::AtMost(LEVEL));
    }
    // The file's size is a high-water mark, so a log that had already run away would look level.
    report.target("Peak write-ahead log", Unit::Bytes, last.log, Bound::Under(64e6));
    Ok(())
}

async fn watch(server: &Server, database: &Database, time: Duration) -> Result<[Peaks; 3]> {
    let period = time / 3 / READINGS_PER_THIRD;
    let mut clock = interval_at(Instant::now() + period, period);
    let mut thirds = [Peaks::default(); 3];
    for peaks in &mut thirds {
        for _ in 0..READINGS_PER_THIRD {
            clock.tick().await;
            peaks.memory = peaks.memory.max(server.memory()?);
            peaks.log = peaks.log.max(database.log_size()?);
        }
    }
    Ok(thirds)
}

async fn any_job(client: &mut Client, receiver: &Receiver) -> Result<()> {
    match fastrand::u8(..100) {
        ..50 => {
            let task = work::echo(client).await?;
            client.get(&task.id).await?.expect(State::Completed)
        }
        50..60 => work::stream(client, 20).await,
        60..70 => work::steps(client, 3).await,
        70..80 => {
            let task = work::ask(client).await?;
            work::answer(client, &task).await
        }
        80..87 => {
            let task = work::stream_to(client, 2, &receiver.url).await?;
            work::check_stream(&receiver.take(&task).await?, 2)
        }
        87..93 => {
            let task = work::start(client, "sleep 3600").await?;
            client.cancel(&task).await?.expect(State::Canceled)
        }
        93..98 => {
            let task = work::echo(client).await?;
            let filter = Filter { context_id: Some(&task.context_id), ..Filter::default() };
            let page = client.list(filter).await?;
            ensure!(page.tasks.iter().map(|task| &task.id).eq([&task.id]), "a list was wrong");
            Ok(())
        }
        98.. => {
            let events = client.send_streaming(Message::new("sleep 1")).await?;
            events.read_to_end().await?.expect(State::Completed)
        }
    }
}
