//! One attempt at a worker. The worker's [`lines`] become calls on the run, and the run's orders and
//! outcomes become lines to the worker, until it is [`idle`].

mod idle;
mod lines;

use std::{
    collections::HashMap,
    future::{poll_fn, ready},
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
    task::Poll,
};

use tokio::time::Instant;

use self::{
    idle::{LONGEST_STAY, Rest},
    lines::EarlyEnd,
};
use super::{
    Worker,
    exchange::Exchange,
    fault::Fault,
    wire::{self, Abilities, Attempt, Update},
};
use crate::{
    run::{EARLIER_TASKS, Outcomes, Run, RunUpdate, State},
    task::{CallKey, Json},
};

pub(super) struct Relay<'a> {
    worker: &'a Arc<Worker>,
    run: &'a Run,
    /// The outcomes that were saved when the attempt began, or have been since.
    outcomes: Outcomes,
    /// The calls that have had an order or an outcome since the first line, and when they had it.
    updated_at: HashMap<CallKey, Instant>,
    /// The `limit` of each step that reads the conversation. The server runs these steps itself.
    limits: HashMap<CallKey, usize>,
    /// `None` until the worker's first line arrives, unless the connection is shared.
    abilities: Option<Abilities>,
    /// How many lines have been sent after the first.
    later_lines: u64,
    /// Whether a permit has gone out. Bodies may then be running that the run does not know of yet.
    has_permit: bool,
    is_stopping: bool,
    rest: Rest,
    stays_until: Instant,
    /// Whether the worker has written nothing since the attempt last rested.
    is_just_woken: bool,
}

/// A change in the run that the relay must act on.
enum Event {
    RunUpdate(RunUpdate),
    /// The task has ended while steps may be running.
    Stop,
    /// The worker must wait for a long time, or the node is stopping. So the request is closed, and
    /// the worker goes idle.
    Close,
    /// The worker must wait for a long time, and may stay.
    AskToRest,
    /// The worker is resting, and nothing is on its way to it.
    Park,
    /// The run is to end, and no step is running.
    End,
}

impl<'a> Relay<'a> {
    pub(super) fn new(worker: &'a Arc<Worker>, run: &'a Run, outcomes: Outcomes) -> Self {
        Self {
            worker,
            run,
            outcomes,
            updated_at: HashMap::new(),
            limits: HashMap::new(),
            abilities: None,
            later_lines: 0,
            has_permit: false,
            is_stopping: false,
            rest: Rest::Unknown,
            stays_until: Instant::now() + LONGEST_STAY,
            is_just_woken: false,
        }
    }

    pub(super) async fn attempt(mut self) -> Result<(), Fault> {
        let Some(exchange) = self.connect().await? else { return Ok(()) };
        match self.relay(exchange).await {
            // The worker may have gone while the task was parked, which is not the task's doing. A
            // new attempt follows at once.
            Err(Fault::Lost(_)) if self.is_just_woken => Ok(()),
            result => result,
        }
    }

    /// Sends the first line. Returns `None` if the run ends before the reply begins.
    async fn connect(&mut self) -> Result<Option<Exchange>, Fault> {
        let (run, worker) = (self.run, self.worker);
        let duplex = worker.duplex && !run.lock().is_one_way;
        self.has_permit =
            duplex && worker.pool.abilities().start && run.may_permit_at_start().await;
        let (first, has_orders) = self.first_line(duplex).await;
        // A shared connection may break for another task's sake, and that must not count against
        // this one again and again.
        let may_share = duplex && !run.lock().has_failed_attempt;
        let exchange = async {
            if may_share && let Some(exchange) = worker.share(&first).await {
                return Ok(exchange);
            }
            Box::pin(worker.connect(first, duplex, has_orders && !duplex)).await
        };
        let exchange = tokio::select! {
            biased;
            () = until(run, |state| self.has_nothing_left(state).then_some(())) => return Ok(None),
            exchange = exchange => exchange?,
        };
        run.note_connected();
        if let Some(abilities) = exchange.abilities() {
            self.note_abilities(abilities);
        }
        if duplex && !exchange.is_open() {
            self.give_up_duplex();
        }
        Ok(Some(exchange))
    }

    /// Returns the first line of the request, and whether it orders any step to run.
    async fn first_line(&self, duplex: bool) -> (Vec<u8>, bool) {
        let keys = self.run.lock().open_orders(|key| key.name() != EARLIER_TASKS);
        let mut orders = Vec::new();
        for key in &keys {
            let started = self.run.start(key).await;
            orders.extend(started.map(|started| Update::Run { key, attempt: started.attempt }));
        }
        let (state, heartbeat) = (self.run.lock(), self.worker.endpoint.heartbeat());
        let attempt = Attempt::new(&self.run.info, &state.replay, &self.outcomes, heartbeat);
        let has_orders = !orders.is_empty();
        let attempt = Attempt { run: orders, start: self.has_permit, stay: duplex, ..attempt };
        (wire::encode(&attempt), has_orders)
    }

    async fn relay(&mut self, mut exchange: Exchange) -> Result<(), Fault> {
        // The commands of the lines that arrive together are passed to the actor together.
        let (run, mut is_batching) = (self.run, false);
        loop {
            let is_open = exchange.is_open();
            tokio::select! {
                biased;
                event = until(run, |state| self.event(state, is_open)) => {
                    if self.handle_event(event, &mut exchange).await.is_break() {
                        // A worker that is at work must be disconnected, so that it stops at once.
                        if self.rest == Rest::Reported { break } else { return Ok(()) }
                    }
                }
                line = exchange.receive() => {
                    let line = line?;
                    is_batching = true;
                    match self.handle_line(line, is_open).await {
                        Ok(Continue(())) => {}
                        Ok(Break(())) => break,
                        Err(EarlyEnd::Agent(error)) => break run.conclude(Err(error)),
                        Err(EarlyEnd::Worker(fault)) => return Err(fault),
                    }
                }
                () = ready(()), if is_batching => {
                    is_batching = false;
                    run.flush(&mut run.lock());
                }
            }
        }
        exchange.finish();
        Ok(())
    }

    fn abilities(&self) -> Abilities {
        self.abilities.unwrap_or_default()
    }

    fn note_abilities(&mut self, abilities: Abilities) {
        self.abilities = Some(abilities);
        self.has_permit &= abilities.start;
        if !abilities.claims {
            self.run.lock().replay.trust();
        }
    }

    fn event(&self, state: &mut State, is_open: bool) -> Option<Event> {
        if self.has_nothing_left(state) {
            Some(Event::End)
        } else if state.check_running().is_err() {
            (!self.is_stopping && self.abilities.is_some()).then_some(Event::Stop)
        } else if let Some(update) = state.next_update() {
            Some(Event::RunUpdate(update))
        } else if !is_open {
            None
        } else if self.rest == Rest::Reported {
            (!state.is_busy()).then_some(Event::Park)
        } else if state.is_draining() && self.has_permit {
            Some(Event::Close)
        } else if !state.keeps_a_step_waiting() {
            None
        } else if self.may_stay(state) {
            (self.rest == Rest::Unknown).then_some(Event::AskToRest)
        } else {
            Some(Event::Close)
        }
    }

    /// Whether the task has ended or the node is stopping, and no body can be running. After a
    /// permit, only the worker's last line shows that.
    fn has_nothing_left(&self, state: &State) -> bool {
        if state.is_draining() {
            !self.has_permit && !state.is_busy()
        } else if state.is_stopping() {
            !self.has_permit && !state.has_running_steps()
        } else {
            state.check_running().is_err()
        }
    }

    async fn handle_event(&mut self, event: Event, exchange: &mut Exchange) -> ControlFlow<()> {
        match event {
            Event::RunUpdate(RunUpdate::Outcome(key, place, outcome)) => {
                let start = self.abilities().start && exchange.is_open() && self.run.may_permit();
                self.has_permit |= start;
                self.send(exchange, &Update::ended(&key, place, &outcome, start));
                self.updated_at.insert(key.clone(), Instant::now());
                self.outcomes.insert(key, (place, outcome));
            }
            Event::RunUpdate(RunUpdate::Order(key)) => {
                // An order may have to wait for the lease, or for a read.
                self.run.flush(&mut self.run.lock());
                if let Some(&limit) = self.limits.get(&key) {
                    self.read_conversation(&key, limit).await;
                } else if exchange.is_open()
                    && let Some(started) = self.run.start(&key).await
                {
                    self.send(exchange, &Update::Run { key: &key, attempt: started.attempt });
                    self.updated_at.insert(key, Instant::now());
                }
            }
            Event::Close => exchange.close(),
            Event::AskToRest => {
                self.send(exchange, &Update::Rest { rest: true });
                self.rest = Rest::Asked;
            }
            Event::Stop if self.abilities().stop => {
                self.is_stopping = true;
                self.send(exchange, &Update::Stop { stop: true });
            }
            Event::Stop | Event::End => return Break(()),
            Event::Park if self.park(exchange).await => {}
            Event::Park => return Break(()),
        }
        Continue(())
    }

    fn send(&mut self, exchange: &mut Exchange, update: &Update<'_>) {
        exchange.send(update);
        (self.later_lines, self.rest) = (self.later_lines + 1, Rest::Unknown);
    }

    async fn read_conversation(&self, key: &CallKey, limit: usize) {
        let Run { host, info, .. } = self.run;
        if let Some(started) = self.run.start(key).await {
            let tasks = started.scope.around(host.earlier_tasks(info, limit)).await;
            self.run.finish(key, tasks.and_then(|tasks| Ok(Json::encode(&tasks)?)));
        }
    }
}

/// Waits until `look` finds something in the run's state.
async fn until<T>(run: &Run, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
    poll_fn(|cx| {
        run.executor.register(cx.waker());
        look(&mut run.lock()).map_or(Poll::Pending, Poll::Ready)
    })
    .await
}
