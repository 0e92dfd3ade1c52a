//! The handle through which the actor controls a run.

use std::{mem, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture, task::AtomicWaker};
use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{EARLIER_TASKS, Host, Outcomes, Phase, Run, State, TaskInfo, telemetry};
use crate::task::{Command, Ending, Entry, Journal, Replay};

/// The start of a step is committed together with its result, or by itself after this long.
const ANNOUNCE_WITHIN: Duration = Duration::from_millis(50);
/// How long the steps of a canceled task get to stop. After that, its hook runs anyway.
const STOP_WITHIN: Duration = Duration::from_secs(30);

/// What a run starts from.
pub(crate) struct Setup {
    pub info: TaskInfo,
    /// The task's journal. Its `attempts` are the orders that are left from the previous run.
    pub journal: Journal,
    pub host: Box<dyn Host>,
    /// Whether the task is not on disk yet. If so, the actor is not told of commands until the
    /// agent ends or first has to wait, and no step starts before the first commit.
    pub eager_start: bool,
    pub is_held: bool,
    /// Whether the task's status is a notice.
    pub has_notice: bool,
    pub is_one_way: bool,
    pub has_failed_attempt: bool,
}

/// Dropping this stops the run at once.
pub(crate) struct RunHandle {
    pub(super) run: Arc<Run>,
    /// `None` if the executor ended at its first poll.
    task: Option<JoinHandle<()>>,
}

impl RunHandle {
    /// Runs an executor in a tokio task of its own. `name` is the name of its span.
    pub(crate) fn spawn(
        setup: Setup,
        name: &'static str,
        execute: impl FnOnce(Arc<Run>, Outcomes) -> BoxFuture<'static, ()>,
    ) -> Self {
        let Setup { info, journal, host, eager_start, .. } = setup;
        let scope = telemetry::run_scope(&info, &journal, name);
        let Journal { calls, outcomes, attempts, backoffs, newest, outputs, .. } = journal;
        let mut replay = Replay::new(calls, newest);
        // This step only reads, so a deploy may remove it without causing a hold.
        replay.remove(EARLIER_TASKS);
        let state = State {
            replay,
            is_held: setup.is_held,
            has_notice: setup.has_notice,
            is_one_way: setup.is_one_way,
            has_failed_attempt: setup.has_failed_attempt,
            orders: attempts.into_iter().map(|(key, attempt)| (key, attempt.number)).collect(),
            backoffs: backoffs.into_iter().collect(),
            outputs,
            is_task_saved: !eager_start,
            eager_start,
            ..State::default()
        };
        let run = Arc::new(Run {
            info,
            host,
            stopped: CancellationToken::new(),
            executor: AtomicWaker::new(),
            state: Mutex::new(state),
            changed: Notify::new(),
            has_lazy_commands: Notify::new(),
        });
        let (executor, shared) = (execute(run.clone(), outcomes), run.clone());
        let work = async move {
            tokio::select! {
                biased;
                () = executor => {}
                () = shared.keep_announcing() => {}
            }
            shared.end(&mut shared.lock(), Ending::Stopped);
        };
        // A quick agent ends here, and then needs no tokio task. If it does not, that task polls it
        // again at once, with a real waker.
        let mut work = Box::pin(scope.around(work));
        let has_ended = eager_start && work.as_mut().now_or_never().is_some();
        Self { task: (!has_ended).then(|| tokio::spawn(work)), run }
    }

    /// Whether the agent has returned, and its last command is waiting to be taken.
    pub(crate) fn has_returned(&self) -> bool {
        let state = self.run.lock();
        matches!(state.outbox.last(), Some(Command::End(Ending::Completed(_) | Ending::Failed(_))))
    }

    pub(crate) fn take_commands(&self) -> Vec<Command> {
        let mut state = self.run.lock();
        let was_full = !state.has_room();
        (state.outbox_bytes, state.is_pumped) = (0, false);
        let count = state.commands_to_take();
        let later = state.outbox.split_off(count);
        let commands = mem::replace(&mut state.outbox, later);
        drop(state);
        if was_full {
            self.run.changed.notify_waiters();
            self.run.executor.wake();
        }
        commands
    }

    /// Tells the run that the task is on disk, and passes it the committed entries.
    pub(crate) fn saved(&self, updates: Vec<(Entry, usize)>) {
        if !mem::replace(&mut self.run.lock().is_task_saved, true) {
            self.run.changed.notify_waiters();
        }
        self.tell(updates);
    }

    /// Passes entries to the run. Each comes with the place that it takes if it is an outcome.
    pub(crate) fn tell(&self, updates: Vec<(Entry, usize)>) {
        if !updates.is_empty() {
            let mut state = self.run.lock();
            updates
                .into_iter()
                .for_each(|(entry, place)| self.run.apply_entry(&mut state, entry, place));
            drop(state);
            self.run.executor.wake();
        }
    }

    pub(crate) fn reports_claims(&self) -> bool {
        !self.run.lock().replay.is_trusted()
    }

    pub(crate) fn is_one_way(&self) -> bool {
        self.run.lock().is_one_way
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.run.lock().replay.is_behind()
    }

    /// Starts no more steps, and ends once those that are running have been saved.
    pub(crate) fn drain(&self) {
        self.enter(Phase::Draining);
    }

    /// Stops the agent. The run ends once its steps have stopped, or after [`STOP_WITHIN`].
    pub(crate) fn stop(&self) {
        self.enter(Phase::Stopping);
        self.run.stopped.cancel();
    }

    fn enter(&self, phase: Phase) {
        let mut state = self.run.lock();
        if state.phase < phase {
            state.phase = phase;
        }
        drop(state);
        self.run.changed.notify_waiters();
        self.run.executor.wake();
    }
}

impl Drop for RunHandle {
    fn drop(&mut self) {
        // A resting executor ends by itself, which lets it keep its connection to a worker.
        if !self.is_resting() {
            self.task.iter().for_each(JoinHandle::abort);
        }
        self.enter(Phase::Over);
        self.run.stopped.cancel();
    }
}

impl Run {
    /// Asks the actor to commit the start of each slow step. This returns only when the run has
    /// been told to stop and [`STOP_WITHIN`] has passed.
    async fn keep_announcing(&self) {
        let announce = async {
            loop {
                self.has_lazy_commands.notified().await;
                sleep(ANNOUNCE_WITHIN).await;
                let state = &mut *self.lock();
                if !state.outbox.is_empty() {
                    self.pump(state);
                }
            }
        };
        self.stopped.run_until_cancelled(announce).await;
        sleep(STOP_WITHIN).await;
        tracing::warn!("the cancel hook runs beside a step that has not stopped");
    }
}
