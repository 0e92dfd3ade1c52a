//! How big each scenario is, in a full run and in a quick one.

use std::time::Duration;

/// The connections of a busy client.
pub const BUSY: usize = 64;

pub struct Plan {
    /// How often each contender takes its turn. Odd, so that the median is a measured value.
    pub rounds: usize,
    /// How long a rate is measured for in each turn.
    pub turn: Duration,
    /// Finished tasks in a large store.
    pub stored_tasks: usize,
    /// Whether half of them belong to many small tenants. The rest belong to one caller.
    pub many_tenants: bool,
    /// The late turn of a loop of questions, to be set against turn 10.
    pub late_turn: usize,
    /// The steps of a long journal, to be set against a tenth as many.
    pub saved_steps: usize,
    pub chunks: usize,
    pub parked_tasks: usize,
    pub subscribers: usize,
    /// How long an idle server is watched, or left to settle.
    pub idle: Duration,
    pub interrupted_tasks: usize,
    /// The one step of an interrupted task. It must outlast the sending of them all.
    pub interrupted_step: Duration,
    pub webhook_tasks: usize,
    /// More than the whole server may run at once.
    pub flood_tasks: usize,
    pub disk_tasks: usize,
    pub soak: Duration,
}

impl Plan {
    pub const FULL: Self = Self {
        rounds: 7,
        turn: Duration::from_secs(2),
        stored_tasks: 1_000_000,
        many_tenants: true,
        late_turn: 1_000,
        saved_steps: 10_000,
        chunks: 10_000,
        parked_tasks: 1_000_000,
        subscribers: 10_000,
        idle: Duration::from_secs(6),
        interrupted_tasks: 10_000,
        interrupted_step: Duration::from_secs(8),
        webhook_tasks: 1_000,
        flood_tasks: 20_000,
        disk_tasks: 2_000,
        soak: Duration::from_secs(600),
    };

    pub const QUICK: Self = Self {
        rounds: 1,
        turn: Duration::from_millis(500),
        stored_tasks: 5_000,
        many_tenants: true,
        late_turn: 50,
        saved_steps: 500,
        chunks: 500,
        parked_tasks: 2_000,
        subscribers: 500,
        idle: Duration::from_secs(1),
        interrupted_tasks: 400,
        interrupted_step: Duration::from_secs(2),
        webhook_tasks: 100,
        flood_tasks: 3_000,
        disk_tasks: 200,
        soak: Duration::from_secs(9),
    };

    /// The small tenants of a large store.
    pub fn tenants(&self) -> usize {
        if self.many_tenants { self.stored_tasks / 100 } else { 0 }
    }

    /// The tasks of a large store's one large caller.
    pub fn listed_tasks(&self) -> usize {
        if self.many_tenants { self.stored_tasks / 2 } else { self.stored_tasks }
    }

    /// The far page of that caller's list, to be set against page 2.
    pub fn deep_page(&self) -> usize {
        (self.listed_tasks() / 500).max(3)
    }
}
