//! The executor for Rust. It polls an agent, wakes its calls one at a time, and notices when
//! the agent can do nothing but wait.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture, task::AtomicWaker};
use parking_lot::Mutex;
use taskhold_protocol::model::Message;
use tokio::time::{Sleep, sleep, timeout};

use super::{CanceledTask, Error, Result, TaskContext, hosted::DynAgent, sequencer::Sequencer};
use crate::{
    run::{HOOK_TIMEOUT, IdleState, Outcomes, Run},
    task::Ending,
};

/// A join of many futures wakes itself now and then, to be fair to other tokio tasks. An agent that
/// does so more often in a row than this parks without resting.
const MOST_REPOLLS: u8 = 3;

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
    let waker = Arc::new(BodyWaker::default());
    let mut driver =
        Driver { shared: &shared, body, waker, catch_up_time, stuck: None, repolls: 0 };
    while poll_fn(|cx| driver.poll(cx)).await == Pause::Resting {
        if !driver.rest().await {
            run.end(&mut run.lock(), Ending::Stopped);
            break;
        }
    }
    // The run has ended or is stopping at this point, so dropping the agent's future does not
    // abandon its open waits.
    drop(driver);
    run.steps_stopped().await;
}

struct Driver<'a> {
    shared: &'a Shared,
    body: BoxFuture<'a, Result<()>>,
    waker: Arc<BodyWaker>,
    catch_up_time: Duration,
    /// Runs out when the agent has been stuck for long enough.
    stuck: Option<Pin<Box<Sleep>>>,
    /// How often in a row the agent has asked for another poll when its run could have rested.
    repolls: u8,
}

/// Why the driver has stopped polling the agent.
#[derive(PartialEq)]
enum Pause {
    Resting,
    Over,
}

/// Records that the agent's future has asked to be polled, as opposed to the driver being woken.
#[derive(Default)]
struct BodyWaker {
    is_woken: AtomicBool,
    driver: AtomicWaker,
}

impl Wake for BodyWaker {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.driver.wake();
    }
}

impl BodyWaker {
    fn is_woken(&self) -> bool {
        self.is_woken.load(Ordering::Acquire)
    }
}

impl Driver<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Pause> {
        let Shared { run, sequencer, conclusion, .. } = self.shared;
        run.executor.register(cx.waker());
        if run.lock().check_running().is_err() {
            return Poll::Ready(Pause::Over);
        }
        self.waker.driver.register(cx.waker());
        self.waker.is_woken.swap(false, Ordering::AcqRel);
        let waker = Waker::from(self.waker.clone());
        if let Poll::Ready(result) = self.body.poll_unpin(&mut Context::from_waker(&waker)) {
            run.conclude(result.map(|()| conclusion.lock().take()));
            return Poll::Ready(Pause::Over);
        }
        let (sequencer, state) = (&mut *sequencer.lock(), &mut *run.lock());
        if state.check_running().is_err() {
            return Poll::Ready(Pause::Over);
        }
        if sequencer.wake_next(state) {
            (self.stuck, self.repolls) = (None, 0);
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let is_over = match state.idle_state() {
            _ if !sequencer.is_idle(state) => false,
            IdleState::Busy => false,
            IdleState::Waiting if state.may_rest() && self.repolls < MOST_REPOLLS => {
                if !self.waker.is_woken() {
                    run.rest(state);
                    return Poll::Ready(Pause::Resting);
                }
                self.repolls += 1;
                false
            }
            IdleState::Drained | IdleState::Waiting => true,
            IdleState::Stuck => {
                let timer = self.stuck.get_or_insert_with(|| Box::pin(sleep(self.catch_up_time)));
                timer.poll_unpin(cx).is_ready()
            }
        };
        if is_over {
            run.idle(state, false);
            return Poll::Ready(Pause::Over);
        }
        run.flush(state);
        Poll::Pending
    }

    /// Waits out a rest, and returns whether the run goes on.
    ///
    /// The run ends if anything but a call wakes the agent, such as a tokio timer or a lock that it
    /// has queued for. A replay would not see that timer fire, and the lock must not be kept.
    async fn rest(&mut self) -> bool {
        let waker = &self.waker;
        let disturbed = poll_fn(|cx| {
            waker.driver.register(cx.waker());
            if waker.is_woken() { Poll::Ready(()) } else { Poll::Pending }
        });
        tokio::select! {
            biased;
            () = disturbed => false,
            goes_on = self.shared.run.woken() => goes_on,
        }
    }
}

/// Runs the cancel hook.
pub(super) async fn clean_up(agent: Arc<dyn DynAgent>, run: Arc<Run>, outcomes: Outcomes) {
    run.host.leased().await;
    let hook = agent.on_cancel(CanceledTask::new(run.clone(), outcomes));
    run.conclude_hook(timeout(HOOK_TIMEOUT, hook).await.map_err(Error::from).flatten());
}
