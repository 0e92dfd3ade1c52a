//! Group commit: many callers' requests, one call to the store.
//!
//! One task takes whatever is waiting, with no added delay, so a lone caller pays nothing and a
//! crowd shares one fsync. The call runs in that task, where no caller can drop it halfway.

use tokio::sync::{mpsc, oneshot};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Result, StoreError};

const MOST_REQUESTS: usize = 512;
const MOST_BYTES: usize = 32 << 20;

struct Request<In, Out> {
    input: In,
    bytes: usize,
    reply: oneshot::Sender<Result<Out>>,
}

pub struct Batcher<In, Out> {
    // Callers wait for their reply, so their number bounds the queue.
    queue: mpsc::UnboundedSender<Request<In, Out>>,
    closing: CancellationToken,
    task: TaskTracker,
}

impl<In: Send + 'static, Out: Send + 'static> Batcher<In, Out> {
    /// `call` gives one output for each input, in order.
    pub fn spawn<F>(call: impl Fn(Vec<In>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Vec<Out>>> + Send,
    {
        let (queue, mut waiting) = mpsc::unbounded_channel::<Request<In, Out>>();
        let (closing, task) = (CancellationToken::new(), TaskTracker::new());
        let closed = closing.clone();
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
                match call(inputs).await {
                    Ok(outputs) => {
                        replies.into_iter().zip(outputs).for_each(|(to, out)| _ = to.send(Ok(out)));
                    }
                    Err(error) => {
                        // Those who queued up behind a failing call would each wait for another.
                        let queued = std::iter::from_fn(|| Some(waiting.try_recv().ok()?.reply));
                        let all: Vec<_> = replies.into_iter().chain(queued).collect();
                        all.into_iter().for_each(|to| _ = to.send(Err(error.clone())));
                    }
                }
            }
        });
        task.close();
        Self { queue, closing, task }
    }

    pub async fn submit(&self, input: In, bytes: usize) -> Result<Out> {
        let (reply, result) = oneshot::channel();
        _ = self.queue.send(Request { input, bytes, reply });
        result.await.unwrap_or_else(|_| Err(StoreError::unavailable("the store is closed")))
    }

    /// Lets the call in progress end, and refuses all others.
    pub async fn close(&self) {
        self.closing.cancel();
        self.task.wait().await;
    }
}
