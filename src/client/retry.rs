//! The pauses between attempts at a call.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// Pauses that double, for as long as its patience lasts from the first failure.
pub struct Retry {
    patience: Duration,
    pause: Duration,
    since: Option<Instant>,
}

impl Retry {
    pub fn new(patience: Duration) -> Self {
        Self { patience, pause: FIRST_PAUSE, since: None }
    }

    /// Waits until it is time to try again, or gives `error` back if there is no point.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        let jittered = self.pause.mul_f64(1.0 - fastrand::f64() / 4.0);
        let pause = jittered.max(error.retry_after().unwrap_or_default());
        if !error.is_transient() || waited.saturating_add(pause) > self.patience {
            return Err(error);
        }
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        sleep(pause).await;
        Ok(())
    }
}
