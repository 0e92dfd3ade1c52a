//! `GET /admin/changes`: a stream of server-sent events that says when to read again.
//!
//! An event holds nothing of a task, so a lost or a needless one does no harm. The node notifies of
//! commits, its own and those of other nodes. What it does not notify of, such as a webhook's
//! delivery, an erasure or a change whose notification was lost, is found by a timer.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::State,
    response::{IntoResponse, Response},
};
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use taskhold_protocol::model::{TaskId, Timestamp, limits};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    Admin, Shared,
    wire::{Parameters, Result},
};
use crate::transport::sse::HEADERS;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(2);
/// The changes that come within this time of an event share the next one.
const GATHER_FOR: Duration = Duration::from_millis(250);
/// How often a task is looked at although no commit was announced.
const CHECK_TASK_EVERY: Duration = Duration::from_secs(1);
/// No cheap read shows whether anything at all has changed, so after this long it is assumed.
const ASSUME_CHANGE_AFTER: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Subject {
    task: Option<TaskId>,
}

pub(super) async fn follow(
    State(admin): Shared,
    Parameters(Subject { task }): Parameters<Subject>,
) -> Result<Response> {
    task.iter().try_for_each(|id| limits::check_id("task", id))?;
    let commits = admin.node().changes.subscribe();
    let watcher = Watcher { admin: admin.clone(), commits, task, fingerprint: None };
    // The heartbeats are a stream of their own, so that they go on while the store does not answer.
    let heartbeats = stream::repeat(()).then(|()| sleep(HEARTBEAT_EVERY)).map(|()| "heartbeat");
    let events = stream::select(watcher.changes().map(|()| "change"), heartbeats);
    let frames = events.take_until(draining(admin)).map(|name| {
        let data = json!({ "now": Timestamp::now() });
        Ok::<_, Infallible>(format!("event: {name}\ndata: {data}\n\n"))
    });
    Ok((HEADERS, Body::from_stream(frames)).into_response())
}

async fn draining(admin: Arc<Admin>) {
    let node = admin.node();
    _ = node.changes.subscribe().wait_for(|()| node.is_draining()).await;
}

struct Watcher {
    admin: Arc<Admin>,
    commits: watch::Receiver<()>,
    task: Option<TaskId>,
    /// The task's fingerprint at the last event, or the status of the error that reading it gave.
    /// So an erasure, and the start and the end of an outage, are changes too.
    fingerprint: Option<std::result::Result<u64, u16>>,
}

impl Watcher {
    /// The first change comes at once, and stands for whatever happened before the stream opened.
    fn changes(self) -> impl Stream<Item = ()> {
        stream::unfold((self, true), |(mut watcher, is_first)| async move {
            if !is_first {
                watcher.pause().await;
            }
            while !watcher.has_changed().await {
                watcher.pause().await;
            }
            Some(((), (watcher, false)))
        })
    }

    async fn pause(&mut self) {
        sleep(GATHER_FOR).await;
        let longest = if self.task.is_some() { CHECK_TASK_EVERY } else { ASSUME_CHANGE_AFTER };
        _ = timeout(longest - GATHER_FOR, self.commits.changed()).await;
    }

    async fn has_changed(&mut self) -> bool {
        let Some(id) = &self.task else { return true };
        let glance = self.admin.glance(id).await;
        let fingerprint = glance.map(|it| it.fingerprint()).map_err(|error| error.0.codes().http);
        self.fingerprint.replace(fingerprint) != Some(fingerprint)
    }
}
