//! Polls an agent in a tokio task of its own, gives its operations their turns, and notices when
//! there is nothing left for it to do but wait.

use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};

use tokio::task::JoinHandle;

use super::{
    CanceledTask, Error, Facts, Host, Hosted, Result, TaskContext,
    operation::Phase,
    run::{Run, State},
    watch,
};
use crate::{
    task::{Command, Ending, Journal, Key, Outcome},
    telemetry::Scope,
};

/// A hook that never returned would hold one of its tenant's slots for ever.
const HOOK_TIMEOUT: Duration = Duration::from_mins(5);

/// The actor's end of a run. Dropping it stops the agent.
pub struct RunHandle {
    run: Arc<Run>,
    task: Option<JoinHandle<()>>,
}

impl RunHandle {
    /// Runs the agent from the top. With a `head_start` the task is not on disk yet: the actor
    /// hears nothing until the agent ends or first has to wait, and no step starts before the commit.
    pub fn start(
        agent: &Hosted,
        facts: Facts,
        journal: Journal,
        host: impl Host,
        head_start: bool,
    ) -> Self {
        let scope = watch::run_scope(&facts, &journal, "run");
        let run = Run::new(facts, journal, host, head_start);
        let (agent, shared) = (agent.agent.clone(), run.clone());
        Self::spawn(run, scope, async move {
            let mut body = agent.run(TaskContext::new(shared.clone()));
            let ending = poll_fn(|cx| {
                shared.driver.register(cx.waker());
                if let Poll::Ready(result) = body.as_mut().poll(cx) {
                    return Poll::Ready(conclude(&shared, result));
                }
                let state = &mut *shared.lock();
                if state.next_turn() {
                    cx.waker().wake_by_ref();
                } else if let Some(ending) = state.standstill() {
                    return Poll::Ready(ending);
                } else {
                    shared.end_head_start(state);
                }
                Poll::Pending
            });
            let ending = ending.await;
            watch::note_ending(&ending);
            // The run ends before `body` is dropped, so the waits in it do not count as abandoned.
            shared.end(ending);
        })
    }

    /// Runs the cancel hook, once the `previous` run has come to a stop.
    pub fn clean_up(
        agent: &Hosted,
        facts: Facts,
        journal: Journal,
        host: impl Host,
        previous: Option<JoinHandle<()>>,
    ) -> Self {
        let scope = watch::run_scope(&facts, &journal, "cancel hook");
        let run = Run::new(facts, journal, host, false);
        let (agent, shared) = (agent.agent.clone(), run.clone());
        Self::spawn(run, scope, async move {
            let hook = async {
                if let Some(previous) = previous {
                    _ = previous.await;
                }
                agent.on_cancel(CanceledTask::new(shared.clone())).await
            };
            let result = tokio::time::timeout(HOOK_TIMEOUT, hook).await;
            if let Err(error) = result.map_err(Error::from).flatten() {
                watch::note_failure(&error);
                tracing::error!("the cancel hook failed");
                watch::log_cause(&error);
            }
            shared.end(Ending::CleanedUp);
        })
    }

    fn spawn(run: Arc<Run>, scope: Scope, work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { task: Some(tokio::spawn(scope.around(work))), run }
    }

    pub fn take_commands(&self) -> Vec<Command> {
        self.run.take_commands()
    }

    /// All commands taken so far are on disk, and with them these outcomes.
    pub fn saved(&self, outcomes: Vec<(Key, usize, Outcome)>) {
        self.run.saved(outcomes);
    }

    /// Starts no more steps, and yields once those that are running have been saved.
    pub fn drain(&self) {
        self.run.lock().draining = true;
        self.run.driver.wake();
    }

    /// Stops the agent, and returns what to await to know that it has.
    pub fn stop(&mut self) -> Option<JoinHandle<()>> {
        let task = self.task.take()?;
        self.run.stop();
        task.abort();
        Some(task)
    }
}

impl Drop for RunHandle {
    fn drop(&mut self) {
        self.stop();
    }
}

fn conclude(run: &Run, result: Result<()>) -> Ending {
    match result {
        Ok(()) => Ending::Completed(run.lock().conclusion.take()),
        Err(error) => Ending::Failed(error),
    }
}

impl State {
    /// How the run ends, if the agent has nothing in hand that is worth staying in memory for.
    fn standstill(&self) -> Option<Ending> {
        let mut phases = self.active.values().map(|active| active.phase);
        if self.draining && phases.clone().all(|p| matches!(p, Phase::Pending | Phase::Waiting)) {
            return Some(Ending::Yielded);
        }
        let only_waits = !self.active.is_empty() && phases.all(|phase| phase == Phase::Waiting);
        (only_waits && self.wakeful == 0)
            .then(|| Ending::Parked(self.active.keys().cloned().collect()))
    }
}
