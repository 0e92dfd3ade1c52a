//! Closed-loop load: each connection starts its next job when its last one has ended.
//!
//! Every load is bounded in both count and time, and stops at the first job that fails.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use crate::client::{Client, Endpoint};
use crate::report::Samples;
use crate::wait::LONGEST;

const MOST_JOBS: usize = 20_000_000;

#[derive(Clone, Copy)]
pub struct Load {
    connections: usize,
    goal: Goal,
}

#[derive(Clone, Copy)]
enum Goal {
    Time(Duration),
    Jobs(usize),
}

pub struct Outcome {
    /// Seconds that each job took.
    pub latencies: Samples,
    elapsed: Duration,
}

impl Load {
    pub fn timed(connections: usize, time: Duration) -> Self {
        Self { connections, goal: Goal::Time(time) }
    }

    pub fn counted(connections: usize, jobs: usize) -> Self {
        Self { connections, goal: Goal::Jobs(jobs) }
    }

    pub async fn run<T>(
        self,
        endpoint: &Endpoint,
        job: impl AsyncFn(&mut Client) -> Result<T>,
    ) -> Result<Outcome> {
        let (jobs, time) = match self.goal {
            Goal::Time(time) => (MOST_JOBS, time),
            Goal::Jobs(jobs) => (jobs, LONGEST),
        };
        let clients = try_join_all((0..self.connections).map(|_| endpoint.connect())).await?;

        let left = Cell::new(jobs);
        let latencies = RefCell::new(Vec::new());
        let started = Instant::now();
        let work = async |mut client: Client| {
            while left.get() > 0 && started.elapsed() < time {
                left.set(left.get() - 1);
                let sent = Instant::now();
                job(&mut client).await?;
                latencies.borrow_mut().push(sent.elapsed().as_secs_f64());
            }
            anyhow::Ok(())
        };
        try_join_all(clients.into_iter().map(&work)).await?;
        let elapsed = started.elapsed();

        if let Goal::Jobs(_) = self.goal {
            ensure!(left.get() == 0, "{} of {jobs} jobs were left after {time:?}", left.get());
        }
        Ok(Outcome { latencies: latencies.take().into_iter().collect(), elapsed })
    }

    /// Runs `job`, and keeps what it returns.
    pub async fn collect<T>(
        self,
        endpoint: &Endpoint,
        job: impl AsyncFn(&mut Client) -> Result<T>,
    ) -> Result<Vec<T>> {
        let results = RefCell::new(Vec::new());
        self.run(endpoint, async |client| {
            let result = job(client).await?;
            results.borrow_mut().push(result);
            Ok(())
        })
        .await?;
        Ok(results.take())
    }
}

/// Measures `job` for `time`, after a quarter as long to open pools and fill caches.
pub async fn warmed_up<T>(
    endpoint: &Endpoint,
    connections: usize,
    time: Duration,
    job: impl AsyncFn(&mut Client) -> Result<T>,
) -> Result<Outcome> {
    Load::timed(connections, time / 4).run(endpoint, &job).await?;
    Load::timed(connections, time).run(endpoint, &job).await
}

impl Outcome {
    /// Jobs per second.
    pub fn rate(&self) -> f64 {
        self.latencies.count() as f64 / self.elapsed.as_secs_f64()
    }
}
