//! Runs the seeds.

use std::{collections::BTreeMap, env, ops::Range, panic, sync::Once};

use super::{
    counter::count,
    process,
    world::{Failure, Report, Workload, simulate},
};

const QUICK_SEEDS: Range<u64> = 0..5;

/// Each of these seeds reaches a case that few others do. After a change to the engine or to the
/// simulation, a seed may no longer reach its case, so these do not replace the long runs.
const KEPT_JOB_SEEDS: [u64; 1] = [
    365, // A node that has lost a task is about to start one of its steps.
];
const KEPT_SCENARIO_SEEDS: [u64; 2] = [
    6,   // Two nodes give out the same turn.
    109, // A node finds only a cancel in the inbox of a child that another node has just created.
];

/// `SIMULATION_SEEDS` is one seed, or a range such as `0..500`.
fn seeds(usual: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let Ok(text) = env::var("SIMULATION_SEEDS") else {
        return usual.into_iter().collect();
    };
    let number = |text: &str| text.parse().expect("SIMULATION_SEEDS is like `17` or `0..500`");
    match text.split_once("..") {
        Some((first, end)) => (number(first)..number(end)).collect(),
        None => vec![number(&text)],
    }
}

/// Runs one seed. A node catches its own panics, so a panic hook reports them to the ledger. They
/// would otherwise go unnoticed.
fn run(workload: Workload, seed: u64) -> Result<Report, Failure> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            usual(panic);
            process::shared().inspect(|it| it.ledger.trace.fail(None, panic.to_string()));
        }));
    });
    let panicked =
        |_| Err(Failure { promise: "the world panicked".into(), history: String::new() });
    panic::catch_unwind(|| simulate(workload, seed)).unwrap_or_else(panicked)
}

#[test]
fn every_promise_is_kept_through_every_fault() {
    run_all(Workload::Jobs, &seeds(QUICK_SEEDS.chain(KEPT_JOB_SEEDS)));
}

#[test]
fn every_scenario_ends_well_through_every_fault() {
    run_all(Workload::Scenarios, &seeds(QUICK_SEEDS.chain(KEPT_SCENARIO_SEEDS)));
}

fn run_all(workload: Workload, seeds: &[u64]) {
    let warm_wakes = count("taskhold_warm_wakes_total", || run_each(workload, seeds));
    println!("{warm_wakes} wakes were warm");
    assert!(warm_wakes > 0 || seeds.len() == 1, "no run was kept warm");
}

fn run_each(workload: Workload, seeds: &[u64]) {
    let (mut injected, mut tasks, mut failures) = (BTreeMap::new(), 0, Vec::new());
    assert!(!seeds.is_empty(), "SIMULATION_SEEDS is an empty range");
    for &seed in seeds {
        match run(workload, seed) {
            Ok(report) => {
                tasks += report.tasks;
                for (fault, count) in report.injected {
                    *injected.entry(fault).or_insert(0) += count;
                }
            }
            Err(Failure { promise, history }) => {
                if seeds.len() == 1 {
                    println!("{history}");
                }
                println!("SIMULATION_SEEDS={seed} replays this: {promise}");
                failures.push(seed);
            }
        }
    }
    let (clean, faults) = (seeds.len() - failures.len(), injected.values().sum::<usize>());
    println!("{clean} clean seeds, with {tasks} tasks and {faults} faults: {injected:?}");
    assert!(failures.is_empty(), "a promise is broken with the seeds {failures:?}");
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for workload in [Workload::Jobs, Workload::Scenarios] {
        let trace = |seed| run(workload, seed).map(|report| report.trace).map_err(|it| it.history);
        let mut last = None;
        for seed in seeds([1, 2]) {
            let first = trace(seed);
            assert!(first == trace(seed), "two runs of seed {seed} differ for {workload:?}");
            assert!(last.replace(first.clone()) != Some(first), "two seeds give the same run");
        }
    }
}
