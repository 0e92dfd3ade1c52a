//! Waiting with a limit, so that a server that hangs fails its scenario and not the whole run.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

/// Longer than it should take to fill or index a large store.
pub const LONGEST: Duration = Duration::from_secs(30 * 60);

/// Longer than anything else should take.
const TIMEOUT: Duration = Duration::from_secs(120);

pub async fn patiently<T>(what: &str, future: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(TIMEOUT, future).await.with_context(|| format!("gave up waiting for {what}"))?
}

/// What `future` returns, and how many seconds it took.
pub async fn timed<T>(future: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    let started = Instant::now();
    Ok((future.await?, started.elapsed().as_secs_f64()))
}

/// Asks again after each `pause` until the answer is yes.
pub async fn until(
    what: &str,
    pause: Duration,
    mut holds: impl AsyncFnMut() -> Result<bool>,
) -> Result<()> {
    patiently(what, async {
        while !holds().await? {
            sleep(pause).await;
        }
        Ok(())
    })
    .await
}
