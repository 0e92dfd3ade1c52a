//! Statistics about the whole store, sampled for the console's charts and for the gauges.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use metrics::gauge;
use parking_lot::Mutex;
use serde::Serialize;
use taskhold_core::store::{PendingConfigs, Result};
use taskhold_protocol::model::{TaskState, Timestamp};
use tokio::time::{Instant, timeout};

use super::{Admin, pause_between_rounds, versions::FormerVersion};

/// How many samples are kept. At the usual five seconds apart, they cover an hour.
const MAX_SAMPLES: usize = 720;
/// Samples of up to this age are all shown.
const RECENT: Duration = Duration::from_mins(6);
/// How long a scrape waits for fresh gauges. It is short because metrics matter most when the
/// database is down.
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct StatsHistory(Mutex<VecDeque<Sample>>);

/// The number of tasks in each state, keyed by the state's name.
pub(super) type ByState = BTreeMap<&'static str, u64>;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sample {
    at: Timestamp,
    states: ByState,
    /// All tasks that ever finished, including erased ones. These counts only grow, so the
    /// difference between two samples gives a rate.
    finished: ByState,
    queued: u64,
    oldest_queued_ms: u128,
    webhooks_pending: u64,
    webhooks_failing: u64,
}

impl StatsHistory {
    /// The samples, oldest first. Those that are not recent are merged into one for each minute.
    pub(super) fn history(&self, now: Timestamp) -> Vec<Sample> {
        let minute = |sample: &Sample| sample.at.millis() / 60_000;
        let mut samples = Vec::<Sample>::new();
        for sample in self.0.lock().iter() {
            let is_old = now.since(sample.at) > RECENT;
            let earlier = samples.pop_if(|last| is_old && minute(last) == minute(sample));
            samples.push(sample.with_peaks_of(earlier.as_ref().unwrap_or(sample)));
        }
        samples
    }
}

impl Admin {
    pub(super) async fn keep_sampling(self: Arc<Self>) {
        loop {
            let (started, mut worked) = (Instant::now(), Duration::ZERO);
            // An error needs no report here: the heartbeat reports an outage, and the charts show a
            // gap.
            if let Ok(sample) = self.sample().await {
                let mut samples = self.stats.0.lock();
                if samples.len() == MAX_SAMPLES {
                    samples.pop_front();
                }
                samples.push_back(sample);
                worked = started.elapsed();
            }
            for FormerVersion { agent, version, tasks, .. } in
                self.former_versions().await.unwrap_or_default()
            {
                let labels = [("agent", agent.to_string()), ("version", version.to_string())];
                gauge!("taskhold_former_version_tasks", &labels).set(tasks as f64);
                worked = started.elapsed();
            }
            pause_between_rounds(worked).await;
        }
    }

    pub(super) async fn refresh_gauges(&self) {
        _ = timeout(SCRAPE_TIMEOUT, self.sample()).await;
    }

    /// Takes a sample and sets the gauges from it.
    pub(super) async fn sample(&self) -> Result<Sample> {
        let (store, at) = (&self.node().store, Timestamp::now());
        let stored = store.state_totals().await?.into_iter();
        let erased = match store.eraser() {
            Some(eraser) => eraser.erased_counts().await?,
            None => Vec::new(),
        };
        let ever = stored.clone().chain(erased);

        let mut queues = store.backlog(at).await?;
        queues.retain(|queue| queue.first <= at);
        let oldest = queues.iter().map(|queue| at.since(queue.first)).max().unwrap_or_default();
        queues.sort_unstable_by(|a, b| a.tenant.cmp(&b.tenant));
        queues.dedup_by(|a, b| a.tenant == b.tenant);
        let mut queued = 0;
        for queue in queues {
            queued += store.count_due(&queue.tenant, at).await?;
        }

        let PendingConfigs { pending, failing } = match store.push() {
            Some(push) => push.count_pending().await?,
            None => PendingConfigs::default(),
        };
        let sample = Sample {
            at,
            states: by_state(stored),
            finished: by_state(ever.filter(|(state, _)| state.is_terminal())),
            queued,
            oldest_queued_ms: oldest.as_millis(),
            webhooks_pending: pending,
            webhooks_failing: failing,
        };
        sample.set_gauges();
        Ok(sample)
    }
}

impl Sample {
    fn with_peaks_of(&self, other: &Self) -> Self {
        Self {
            queued: self.queued.max(other.queued),
            oldest_queued_ms: self.oldest_queued_ms.max(other.oldest_queued_ms),
            webhooks_pending: self.webhooks_pending.max(other.webhooks_pending),
            webhooks_failing: self.webhooks_failing.max(other.webhooks_failing),
            ..self.clone()
        }
    }

    fn set_gauges(&self) {
        for state in TaskState::ALL.map(TaskState::name) {
            let tasks = self.states.get(state).copied().unwrap_or(0);
            gauge!("taskhold_tasks", "state" => state).set(tasks as f64);
        }
        gauge!("taskhold_queued_tasks").set(self.queued as f64);
        gauge!("taskhold_oldest_queued_seconds").set(self.oldest_queued_ms as f64 / 1000.0);
        gauge!("taskhold_webhooks_pending").set(self.webhooks_pending as f64);
        gauge!("taskhold_webhooks_failing").set(self.webhooks_failing as f64);
    }
}

pub(super) fn by_state(counts: impl Iterator<Item = (TaskState, u64)>) -> ByState {
    let mut sums = ByState::new();
    counts.for_each(|(state, tasks)| *sums.entry(state.name()).or_default() += tasks);
    sums
}
