//! One request at the simulated worker, from its first line to the last line of its reply.

use std::{
    collections::BTreeMap,
    future::{poll_fn, ready},
    pin::pin,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use serde_json::{Value, json};
use tokio::time::interval;

use super::{
    Channel, RequestLine,
    sdk::{WorkerSdk, read},
};
use crate::{
    agent::Result,
    simulation::{
        interpreter::{self, Call},
        ledger::{Ledger, Order},
        process::one_in,
        program::{Body, Release},
    },
    task::CallKey,
};

struct Attempt {
    sdk: Arc<WorkerSdk>,
    /// The bodies that are running.
    bodies: BTreeMap<CallKey, (Body, BoxFuture<'static, Result<String>>)>,
    /// Whether the request's body has ended, so that no more outcomes or orders can arrive.
    request_has_ended: bool,
    is_stopping: bool,
    stays: bool,
    is_asked_to_rest: bool,
    /// How many later lines have been read, and how many had been at the last rest.
    read: u64,
    rested_at: Option<u64>,
}

pub(super) async fn serve(
    ledger: Arc<Ledger>,
    release: Release,
    first: RequestLine,
    mut channel: Channel,
) {
    let job = ledger.job(&read(&first.line["task"]["message"]));
    if first.line["canceled"] == true {
        let journal: Vec<Value> = read(&first.line["journal"]);
        let results = journal.iter().filter_map(|item| item["outcome"]["value"].as_str());
        job.hook_runs(&Vec::from_iter(results.map(String::from)), &first.sender);
        channel.write(b"{\"complete\":{}}\n".into());
        return;
    }
    let sdk = Arc::new(WorkerSdk::new(&first));
    // Workers of each kind take turns, as during a deploy of a new SDK.
    let newer = ["start", "stay"].into_iter().filter(|_| !one_in(4));
    let abilities = Vec::from_iter(["claims", "stop"].into_iter().chain(newer));
    if !abilities.contains(&"start") {
        sdk.ignore_permit();
    }
    sdk.send_line(json!({"abilities": abilities}));
    let mut agent = pin!(interpreter::run(&*sdk, &job, release));
    let mut heartbeat = interval(Duration::from_secs_f64(read(&first.line["heartbeat"])));
    let mut attempt = Attempt {
        sdk: sdk.clone(),
        bodies: BTreeMap::new(),
        request_has_ended: false,
        is_stopping: false,
        stays: abilities.contains(&"stay") && first.line["stay"] == true,
        is_asked_to_rest: false,
        read: 0,
        rested_at: None,
    };
    loop {
        let last_line = attempt.advance(&mut agent);
        let is_over = last_line.is_some();
        last_line.into_iter().for_each(|line| sdk.send_line(line));
        if !channel.write(sdk.take_lines()) || is_over {
            return;
        }
        let request_has_ended = attempt.request_has_ended;
        tokio::select! {
            biased;
            () = channel.reply.closed() => return attempt.finish_unstoppable_bodies().await,
            received = channel.request.recv(), if !request_has_ended => attempt.receive(received),
            () = attempt.run_bodies() => {}
            _ = heartbeat.tick() => {}
        }
    }
}

impl Attempt {
    /// Polls the agent until it can make no more progress. Returns the last line of the reply, if
    /// the attempt is over.
    fn advance(&mut self, agent: &mut (impl Future<Output = Result<()>> + Unpin)) -> Option<Value> {
        if self.is_stopping {
            return self.bodies.is_empty().then(|| json!({"stopped": {}}));
        }
        loop {
            if let Some(result) = (&mut *agent).now_or_never() {
                result.expect("this SDK returns no errors");
                return Some(json!({"complete": {}}));
            }
            if !self.sdk.give_next_outcome() {
                break;
            }
        }
        let open = self.sdk.open_keys();
        self.bodies.retain(|key, _| open.contains(key));
        for (key, call, body, order) in self.sdk.begin_calls() {
            self.start(key, call, body, order);
        }
        let can_only_wait =
            self.request_has_ended || self.is_asked_to_rest || self.sdk.has_only_waits();
        if !self.bodies.is_empty() || !can_only_wait {
            return None;
        }
        if !self.stays || self.request_has_ended {
            return Some(json!({"idle": open}));
        }
        if self.rested_at.replace(self.read) != Some(self.read) {
            self.sdk.send_line(json!({"resting": {"awaits": open, "read": self.read}}));
        }
        None
    }

    fn start(&mut self, key: CallKey, call: Call, body: Body, order: Order) {
        let (sdk, step) = (self.sdk.clone(), key.clone());
        let write = move |chunk| {
            sdk.send_line(json!({"emit": {"step": step, "chunk": chunk}}));
            ready(Ok(()))
        };
        let work = async move { call.run_body(body, order, write).await };
        self.bodies.insert(key, (body, work.boxed()));
    }

    fn receive(&mut self, received: Option<RequestLine>) {
        self.read += 1;
        self.is_asked_to_rest = received.as_ref().is_some_and(|it| it.line["rest"] == true);
        match received {
            None => self.request_has_ended = true,
            Some(_) if self.is_asked_to_rest => {}
            Some(RequestLine { line, .. }) if line["stop"] == true => {
                self.is_stopping = true;
                self.bodies.retain(|_, (body, _)| body.ignores_stop);
            }
            Some(RequestLine { line, sender }) => self.sdk.receive(&line, &sender),
        }
    }

    /// A body that ignores a stop also outlives its connection, as one in a thread would.
    async fn finish_unstoppable_bodies(&mut self) {
        self.bodies.retain(|_, (body, _)| body.ignores_stop);
        join_all(self.bodies.values_mut().map(|(_, work)| work)).await;
    }

    /// Returns when a body has ended or has written something.
    async fn run_bodies(&mut self) {
        poll_fn(|cx| {
            self.bodies.retain(|key, (_, work)| {
                let Poll::Ready(result) = work.poll_unpin(cx) else { return true };
                self.sdk.send_line(match result {
                    Ok(value) => json!({"value": {"key": key, "value": value}}),
                    Err(error) => json!({"error": {"key": key, "error": error}}),
                });
                false
            });
            if self.sdk.has_lines() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
