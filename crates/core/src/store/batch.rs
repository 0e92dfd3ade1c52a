//! Group commit: combines many concurrent requests into one call to the store.
//!
//! A background tokio task takes all the requests that are waiting, and never waits for more. So a
//! single request is not delayed, and concurrent ones share one fsync. The call to the store runs
//! in that task, so it finishes even if a submitter's future is dropped.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Result, StoreError};
use crate::background::report_panic;

const MOST_REQUESTS: usize = 512;
const MOST_BYTES: usize = 32 << 20;
/// `is_failing` reports a failure for only this long, because there may be no later call to show
/// that the store has recovered.
const FAILING_FOR: Duration = Duration::from_secs(5);

struct Submission<In, Out> {
    input: In,
    bytes: usize,
    reply: oneshot::Sender<Result<Out>>,
}

pub struct Batcher<In, Out> {
    // Each submitter waits for its reply, so the number of submitters bounds this queue.
    queue: mpsc::UnboundedSender<Submission<In, Out>>,
    closing: CancellationToken,
    task: TaskTracker,
    /// When the last call ended, if it failed.
    failed_at: Arc<Mutex<Option<Instant>>>,
    calls: Arc<AtomicU64>,
}

impl<In: Send + 'static, Out: Send + 'static> Batcher<In, Out> {
    /// `call` gives one output for each input, in order. If it panics, only that batch fails.
    pub fn spawn<F>(mut call: impl FnMut(Vec<In>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Vec<Out>>> + Send,
    {
        let (queue, mut waiting) = mpsc::unbounded_channel::<Submission<In, Out>>();
        let (closing, task) = (CancellationToken::new(), TaskTracker::new());
        let failed_at = Arc::new(Mutex::new(None));
        let calls = Arc::new(AtomicU64::new(0));
        let (closed, last_failure, counted) = (closing.clone(), failed_at.clone(), calls.clone());
        task.spawn(async move {
            while let Some(Some(first)) = closed.run_until_cancelled(waiting.recv()).await {
                let mut bytes = first.bytes;
                let (mut inputs, mut replies) = (vec![first.input], vec![first.reply]);
                while inputs.len() < MOST_REQUESTS && bytes < MOST_BYTES {
                    let Ok(next) = waiting.try_recv() else { break };
                    bytes += next.bytes;
                    inputs.push(next.input);
                    replies.push(next.reply);
                }
                counted.fetch_add(1, Ordering::Relaxed);
                let result = AssertUnwindSafe(async { call(inputs).await }).catch_unwind().await;
                *last_failure.lock() = (!matches!(result, Ok(Ok(_)))).then(Instant::now);
                match result {
                    Ok(Ok(outputs)) => {
                        replies.into_iter().zip(outputs).for_each(|(to, out)| _ = to.send(Ok(out)));
                    }
                    Ok(Err(error)) => {
                        // Fail the queued requests too. They have already waited for one failing
                        // call, and would probably have to wait for another.
                        let queued = std::iter::from_fn(|| Some(waiting.try_recv().ok()?.reply));
                        let all: Vec<_> = replies.into_iter().chain(queued).collect();
                        all.into_iter().for_each(|to| _ = to.send(Err(error.clone())));
                    }
                    Err(_) => {
                        report_panic("batch");
                        let error = StoreError::unavailable("a call to the store panicked");
                        replies.into_iter().for_each(|to| _ = to.send(Err(error.clone())));
                    }
                }
            }
        });
        task.close();
        Self { queue, closing, task, failed_at, calls }
    }

    /// A number that changes with each call to the store.
    pub fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }

    /// Whether the last call failed within the last `FAILING_FOR`.
    pub fn is_failing(&self) -> bool {
        self.failed_at.lock().is_some_and(|at| at.elapsed() < FAILING_FOR)
    }

    pub async fn submit(&self, input: In, bytes: usize) -> Result<Out> {
        let (reply, result) = oneshot::channel();
        _ = self.queue.send(Submission { input, bytes, reply });
        result.await.unwrap_or_else(|_| Err(StoreError::unavailable("the store is closed")))
    }

    /// Lets the call in progress end, and refuses all others.
    pub async fn close(&self) {
        self.closing.cancel();
        self.task.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_call_that_panics_fails_its_own_batch_and_not_the_one_behind_it() {
        let batcher = Batcher::spawn(|inputs: Vec<u8>| async move {
            sleep(Duration::from_secs(2)).await;
            assert_ne!(inputs, [0]);
            Ok(inputs)
        });
        let behind = async {
            sleep(Duration::from_secs(1)).await;
            batcher.submit(1, 0).await
        };
        let (first, second) = tokio::join!(batcher.submit(0, 0), behind);
        assert!(first.unwrap_err().to_string().contains("panicked"));
        assert_eq!((second.unwrap(), batcher.is_failing()), (1, false));

        batcher.submit(0, 0).await.unwrap_err();
        assert!(batcher.is_failing());
        sleep(FAILING_FOR).await;
        assert!(!batcher.is_failing());
    }
}
