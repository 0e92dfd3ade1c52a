//! Whether anything costs more as a task gets older: a turn, a wake, a get or a subscription.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::in_turns;
use crate::client::{Client, Endpoint, State, Transcript};
use crate::load::Load;
use crate::report::Bound::{self, AtMost};
use crate::report::{Report, Samples, Unit, count};
use crate::rig::Contender::Taskhold;
use crate::rig::{Database, Engine, Rig, Sdk, Server};
use crate::wait::{patiently, timed};
use crate::work;

const EARLY_TURN: usize = 10;
/// How many turns are timed around the early one and around the late one.
const WINDOW: usize = 9;

/// The demo agent, and the Python agent that has the same commands.
const AGENTS: [(&str, Option<Sdk>); 2] = [("Rust", None), ("Python", Some(Sdk::Python))];

pub async fn questions(rig: &Rig, report: &mut Report) -> Result<()> {
    let turns = [EARLY_TURN, rig.plan.late_turn];
    let mut cases = Vec::new();
    for engine in Engine::BOTH {
        for (language, sdk) in AGENTS {
            let server = start(rig, sdk, &rig.database(Taskhold(engine)).await?).await?;
            let loops = prepare(rig, &server.endpoint, turns, async |client, turn| {
                let task =
                    work::park(client, &format!("questions {}", turn + WINDOW / 2 + 1)).await?;
                answer_questions(client, &task, turn - WINDOW / 2 - 1).await?;
                Ok(task)
            })
            .await?;
            let times = use_up(rig, &server.endpoint, loops, async |client, task| {
                let ((), time) = timed(answer_questions(client, task, WINDOW)).await?;
                work::reply(client, task, State::Completed).await?;
                Ok(time / WINDOW as f64)
            });
            cases.push((format!("{language}, {engine}"), times.await?));
        }
    }
    let sizes = turns.map(|turn| format!("turn {}", count(turn)));
    compare(report, "A loop of questions", sizes, cases, [1.5, 1.0].map(AtMost));
    Ok(())
}

async fn answer_questions(client: &mut Client, task: &str, questions: usize) -> Result<()> {
    for _ in 0..questions {
        work::reply(client, task, State::InputRequired).await?;
    }
    Ok(())
}

pub async fn cold_wake(rig: &Rig, report: &mut Report) -> Result<()> {
    let journals = [rig.plan.saved_steps / 10, rig.plan.saved_steps];
    let park = async |client: &mut Client, steps| {
        work::park(client, &format!("steps {steps} then ask")).await
    };
    let mut cases = Vec::new();
    for engine in Engine::BOTH {
        for (language, sdk) in AGENTS {
            let database = rig.database(Taskhold(engine)).await?;
            let server = start(rig, sdk, &database).await?;
            let tasks = prepare(rig, &server.endpoint, journals, park).await?;
            server.stop().await?;

            // Each task is woken only once, so one restart leaves them all cold. Another task
            // first pays for the connections and for whatever else a new process has to load.
            let server = start(rig, sdk, &database).await?;
            let client = &mut server.endpoint.connect().await?;
            let first = park(client, 1).await?;
            work::answer(client, &first).await?;
            let times = use_up(rig, &server.endpoint, tasks, async |client, task| {
                Ok(timed(work::answer(client, task)).await?.1)
            });
            cases.push((format!("{language}, {engine}"), times.await?));
        }
    }
    let sizes = journals.map(|steps| format!("{} steps", count(steps)));
    compare(report, "A wake after a restart", sizes, cases, [12.0, 10.0].map(AtMost));
    Ok(())
}

pub async fn long_stream(rig: &Rig, report: &mut Report) -> Result<()> {
    let chunks = rig.plan.chunks * 10;
    let (mut subscriptions, mut gets) = (Vec::new(), Vec::new());
    for engine in Engine::BOTH {
        let server = rig.start_agent(Taskhold(engine), Sdk::Python).await?;
        let client = &mut server.endpoint.connect().await?;
        let tasks = [
            work::park(client, &format!("whole {chunks} then ask")).await?,
            work::park(client, &format!("stream {chunks} then ask")).await?,
        ];
        client.wait_for_index().await?;
        let times = in_turns(rig, &tasks, async |task| {
            let mut client = server.endpoint.connect().await?;
            let (text, time) = timed(catch_up(&mut client, task, chunks)).await?;
            work::check_chunks(&text, chunks).map(|()| time)
        });
        subscriptions.push((engine.to_string(), times.await?));

        for task in &tasks {
            work::reply(client, task, State::Completed).await?;
        }
        let times = in_turns(rig, &tasks, async |task| {
            let mut client = server.endpoint.connect().await?;
            let (task, time) = timed(client.get_without_history(task)).await?;
            task.expect(State::Completed)?;
            work::check_chunks(&task.artifact("stream")?, chunks).map(|()| time)
        });
        gets.push((engine.to_string(), times.await?));
    }
    for (what, cases) in [("A get of a long text", gets), ("A late subscriber", subscriptions)] {
        let sizes = ["one chunk".to_owned(), format!("{} chunks", count(chunks))];
        compare(report, what, sizes, cases, [3.0, 1.5].map(AtMost));
    }
    Ok(())
}

/// Subscribes to a task, and returns its text as soon as that is as long as `chunks` make it.
async fn catch_up(client: &mut Client, task: &str, chunks: usize) -> Result<String> {
    let (mut events, mut transcript) = (client.subscribe(task).await?, Transcript::default());
    while transcript.text.len() < chunks * work::CHUNK_BYTES {
        let event = patiently("a task's text", events.next()).await?;
        transcript.apply(event.context("a subscription ended early")?);
    }
    Ok(transcript.text)
}

async fn start(rig: &Rig, sdk: Option<Sdk>, database: &Rc<Database>) -> Result<Server> {
    match sdk {
        Some(sdk) => rig.start_with_worker(sdk, "", database).await,
        None => rig.start_with("", database).await,
    }
}

/// Makes a task of each size for every round, side by side so that they share commits.
async fn prepare(
    rig: &Rig,
    server: &Endpoint,
    [small, large]: [usize; 2],
    make: impl AsyncFn(&mut Client, usize) -> Result<String>,
) -> Result<[Vec<String>; 2]> {
    let load = Load::counted(rig.plan.rounds, rig.plan.rounds);
    // The small ones come last, so that they do not go cold while the large ones are made.
    let large = load.collect(server, async |client| make(client, large).await).await?;
    let small = load.collect(server, async |client| make(client, small).await).await?;
    server.connect().await?.wait_for_index().await?;
    Ok([small, large])
}

/// Measures a small task and a large one in each round, and each task once.
async fn use_up(
    rig: &Rig,
    server: &Endpoint,
    tasks: [Vec<String>; 2],
    measure: impl AsyncFn(&mut Client, &str) -> Result<f64>,
) -> Result<[Samples; 2]> {
    in_turns(rig, &tasks.map(RefCell::new), async |tasks| {
        let task = tasks.borrow_mut().pop().context("no task is left for this round")?;
        measure(&mut server.connect().await?, &task).await
    })
    .await
}

fn compare(
    report: &mut Report,
    what: &str,
    [small, large]: [String; 2],
    cases: Vec<(String, [Samples; 2])>,
    bounds: [Bound; 2],
) {
    let mut rows = Vec::new();
    for (case, [less, more]) in cases {
        let ratio = more.median() / less.median();
        report.aim(&format!("{what}: time for {large}, to {small}, {case}"), ratio, bounds);
        let [less, more] = [less, more].map(|times| Unit::Seconds.spread(&times));
        rows.push([case, less, more, Unit::Ratio.show(ratio)]);
    }
    report.table(what, ["Time for", &small, &large, "Ratio"], rows);
}
