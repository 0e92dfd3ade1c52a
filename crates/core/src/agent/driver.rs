//! The executor for Rust. It polls an agent, wakes its calls one at a time, and notices when
//! the agent can do nothing but wait.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use taskhold_protocol::model::Message;
use tokio::time::{Sleep, sleep, timeout};

use super::{CanceledTask, Error, Result, TaskContext, hosted::DynAgent, sequencer::Sequencer};
use crate::run::{HOOK_TIMEOUT, IdleState, Outcomes, Run};

/// What the clones of a [`TaskContext`] share. `sequencer` is locked before the run, never after.
pub(super) struct Shared {
    pub run: Arc<Run>,
    pub sequencer: Mutex<Sequencer>,
    /// The lock behind [`TaskContext::turn_to_ask`].
    pub asking: tokio::sync::Mutex<()>,
    pub conclusion: Mutex<Option<Message>>,
}

/// Runs the agent from the top.
///
/// A future that is stuck looks the same as one that will reach a saved step after a timer of its
/// own. So a run that seems stuck gets `catch_up_time` more, and only then is its task held.
pub(super) async fn run(
    agent: Arc<dyn DynAgent>,
    run: Arc<Run>,
    outcomes: Outcomes,
    catch_up_time: Duration,
) {
    let shared = Arc::new(Shared {
        run: run.clone(),
        sequencer: Mutex::new(Sequencer::new(outcomes)),
        asking: tokio::sync::Mutex::default(),
        conclusion: Mutex::default(),
    });
    // When the run ends, fail every call that is still waiting, such as one in a tokio task
    // that the agent spawned.
    let shared = scopeguard::guard(shared, |shared| shared.sequencer.lock().clear());
    let body = agent.run(TaskContext::new(shared.clone()));
    let mut driver = Driver { shared: &shared, body, catch_up_time, stuck: None };
    poll_fn(|cx| driver.poll(cx)).await;
    // The run has ended or is stopping at this point, so dropping the agent's future does not
    // abandon its open waits.
    drop(driver);
    run.steps_stopped().await;
}

struct Driver<'a> {
    shared: &'a Shared,
    body: BoxFuture<'a, Result<()>>,
    catch_up_time: Duration,
    /// Runs out when the agent has been stuck for long enough.
    stuck: Option<Pin<Box<Sleep>>>,
}

impl Driver<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Shared { run, sequencer, conclusion, .. } = self.shared;
        run.executor.register(cx.waker());
        if run.lock().check_running().is_err() {
            return Poll::Ready(());
        }
        if let Poll::Ready(result) = self.body.poll_unpin(cx) {
            run.conclude(result.map(|()| conclusion.lock().take()));
            return Poll::Ready(());
        }
        let (sequencer, state) = (&mut *sequencer.lock(), &mut *run.lock());
        if state.check_running().is_err() {
            return Poll::Ready(());
        }
        if sequencer.wake_next(state) {
            self.stuck = None;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let is_over = match state.idle_state() {
            _ if !sequencer.is_idle(state) => false,
            IdleState::Busy => false,
            IdleState::Drained | IdleState::Waiting => true,
            IdleState::Stuck => {
                let timer = self.stuck.get_or_insert_with(|| Box::pin(sleep(self.catch_up_time)));
                timer.poll_unpin(cx).is_ready()
            }
        };
        if is_over {
            run.idle(state, false);
            return Poll::Ready(());
        }
        run.flush(state);
        Poll::Pending
    }
}

/// Runs the cancel hook.
pub(super) async fn clean_up(agent: Arc<dyn DynAgent>, run: Arc<Run>, outcomes: Outcomes) {
    run.host.leased().await;
    let hook = agent.on_cancel(CanceledTask::new(run.clone(), outcomes));
    run.conclude_hook(timeout(HOOK_TIMEOUT, hook).await.map_err(Error::from).flatten());
}
