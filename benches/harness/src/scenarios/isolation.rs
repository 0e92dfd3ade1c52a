//! Whether one greedy tenant, or one dead webhook, is felt by anyone else.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use crate::client::{Client, Endpoint, State};
use crate::load::Load;
use crate::plan::BUSY;
use crate::receiver::{self, HangingReceiver, Receiver};
use crate::report::{Bound, Report, Samples, Unit, count};
use crate::rig::{Contender, Rig};
use crate::wait::until;
use crate::work;

const TWO_TENANTS: &str = r#"
[tenants.greedy]
agent = "demo"

[tenants.quiet]
agent = "demo"
"#;

const PROBE_PAUSE: Duration = Duration::from_millis(10);

/// A held-up delivery would wait seconds for a timeout. Less than this is the machine's noise.
const NO_DELAY: f64 = 0.1;

pub async fn flood(rig: &Rig, report: &mut Report) -> Result<()> {
    let server = rig.start_with(TWO_TENANTS, &rig.database(Contender::TASKHOLD).await?).await?;
    let (greedy, quiet) = (server.endpoint.tenant("greedy")?, server.endpoint.tenant("quiet")?);

    // A task that has ended has started, so an echo's round trip bounds its wait for a slot.
    let echo = async |client: &mut Client| work::echo(client).await.map(drop);
    let calm = probe_during(&quiet, echo, pause(rig.plan.turn)).await?;
    let flooded = probe_during(&quiet, echo, async {
        Load::counted(BUSY, rig.plan.flood_tasks)
            .run(&greedy, async |client| work::start(client, "steps 1 60000").await)
            .await?;
        pause(rig.plan.turn).await
    })
    .await?;

    let running = greedy.connect().await?.count(State::Working).await?;
    ensure!(running > 0, "none of the flood's tasks is running, so it shows nothing");
    let sent = count(rig.plan.flood_tasks);
    let trouble = format!("Another tenant sends {sent} long tasks, and {} run", count(running));
    compare(report, "A quiet tenant's blocking sends", &calm, &trouble, &flooded);
    let what = "Slowest task of one tenant while another floods";
    report.target(what, Unit::Seconds, flooded.max(), Bound::Under(1.0));
    Ok(())
}

pub async fn hanging_receiver(rig: &Rig, report: &mut Report) -> Result<()> {
    let database = rig.database(Contender::TASKHOLD).await?;
    let server = rig.start_with(receiver::CONFIG, &database).await?;
    let (healthy, hanging) = (Receiver::start().await?, HangingReceiver::start().await?);
    let deliver = async |client: &mut Client| {
        let task = work::stream_to(client, 1, &healthy.url).await?;
        work::check_stream(&healthy.take(&task).await?, 1)
    };

    // The first delivery is slow, and would excuse as much delay later.
    deliver(&mut server.endpoint.connect().await?).await?;
    let calm = probe_during(&server.endpoint, deliver, pause(rig.plan.turn)).await?;
    Load::counted(BUSY, rig.plan.webhook_tasks)
        .run(&server.endpoint, async |client| work::stream_to(client, 1, &hanging.url).await)
        .await?;
    until("a delivery to hang", PROBE_PAUSE, async || Ok(hanging.held() > 0)).await?;
    let held = hanging.held();
    let troubled = probe_during(&server.endpoint, deliver, pause(rig.plan.turn)).await?;

    let tasks = count(rig.plan.webhook_tasks);
    let trouble = format!("Another receiver hangs on {held} deliveries, with {tasks} tasks due");
    compare(report, "From a send to its last webhook", &calm, &trouble, &troubled);
    let what = "Delay to the slowest webhook while another receiver hangs";
    report.target(what, Unit::Seconds, troubled.max() - calm.max(), Bound::Under(NO_DELAY));
    Ok(())
}

/// Times `probe` again and again for as long as `trouble` lasts.
async fn probe_during(
    endpoint: &Endpoint,
    probe: impl AsyncFn(&mut Client) -> Result<()>,
    trouble: impl Future<Output = Result<()>>,
) -> Result<Samples> {
    let mut client = endpoint.connect().await?;
    let over = Cell::new(false);
    let probing = async {
        let mut times = Vec::new();
        while !over.get() {
            let started = Instant::now();
            probe(&mut client).await?;
            times.push(started.elapsed().as_secs_f64());
            sleep(PROBE_PAUSE).await;
        }
        Ok(times)
    };
    let (times, ()) = tokio::try_join!(probing, async { trouble.await.map(|()| over.set(true)) })?;
    Ok(times.into_iter().collect())
}

async fn pause(time: Duration) -> Result<()> {
    sleep(time).await;
    Ok(())
}

fn compare(report: &mut Report, title: &str, calm: &Samples, trouble: &str, troubled: &Samples) {
    let rows = [("Nothing", calm), (trouble, troubled)].map(|(meanwhile, times)| {
        let [p50, p99, max] = [0.5, 0.99, 1.0].map(|at| Unit::Seconds.show(times.quantile(at)));
        [meanwhile.to_owned(), count(times.count()), p50, p99, max]
    });
    report.table(title, ["Meanwhile", "Probes", "p50", "p99", "Slowest"], rows);
}
