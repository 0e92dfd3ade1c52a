//! The loops that keep a node consistent with the store: its heartbeat, the recovery of dead nodes'
//! tasks, and the rescan that makes up for lost notifications.

use std::time::Duration;

use futures_util::{StreamExt, stream::BoxStream};
use indexmap::IndexSet;
use metrics::counter;
use taskhold_protocol::model::Timestamp;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::{Supervisor, router::RouterMessage, waiting};
use crate::{
    background::Loops,
    store::{ClusterStore, DedupKey, Hint, Lease, Result},
};

const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(8);
/// After an outage of the store, every lease has run out. Live nodes get this long to renew theirs
/// before any tasks are recovered.
const RENEWAL_GRACE: Duration = Duration::from_secs(4);

pub(super) async fn start(supervisor: &Supervisor, loops: &mut Loops) -> Result<()> {
    heartbeat(supervisor).await?;
    let mut hints = supervisor.node.store.cluster().map(ClusterStore::hints);
    let shared = hints.is_some();
    loops.spawn("heartbeat", supervisor, move |supervisor| {
        keep_sending_heartbeats(supervisor, shared)
    });
    loops.spawn("rescan", supervisor, move |supervisor| keep_rescanning(supervisor, shared));
    loops.spawn("deadlines", supervisor, waiting::keep_expiring);
    loops.spawn("held tasks", supervisor, waiting::keep_waking);
    if shared {
        loops.spawn("listener", supervisor, move |supervisor| relay(supervisor, hints.take()));
    }
    Ok(())
}

async fn keep_sending_heartbeats(supervisor: Supervisor, shared: bool) {
    // With one node there is no lease to wait for. After an error, the loop below tries again.
    if !shared && let Err(error) = recover(&supervisor, shared).await {
        tracing::warn!(%error, "could not recover the tasks that were running");
    }
    // A new node cannot know whether an outage has just ended, so it starts with a grace period.
    let (mut heartbeat_at, mut grace_ends) = (Instant::now(), Instant::now() + RENEWAL_GRACE);
    loop {
        sleep(HEARTBEAT_EVERY).await;
        let result = async {
            heartbeat(&supervisor).await?;
            // A gap in this node's heartbeats may mean that the database was down, in which case
            // the other nodes missed theirs too.
            if heartbeat_at.elapsed() > RENEWAL_GRACE {
                grace_ends = Instant::now() + RENEWAL_GRACE;
            }
            heartbeat_at = Instant::now();
            if heartbeat_at < grace_ends { Ok(()) } else { recover(&supervisor, shared).await }
        };
        if let Err(error) = result.await {
            tracing::warn!(%error, "the heartbeat failed");
        }
    }
}

async fn heartbeat(supervisor: &Supervisor) -> Result<()> {
    let (node, sent) = (&supervisor.node, Instant::now());
    // A store that admits only one node keeps all others out, so that node's lease cannot be lost.
    let new_term = match node.store.cluster() {
        Some(cluster) => cluster.heartbeat(&node.id, LEASE).await? == Lease::Granted,
        None => false,
    };
    node.lease.renew(sent + LEASE, new_term);
    if new_term {
        supervisor.send_to_router(RouterMessage::Audit(IndexSet::new()));
    }
    Ok(())
}

/// Recovers the tasks of dead nodes. In a store that is not `shared`, the dead node can only be
/// this server's previous process.
async fn recover(supervisor: &Supervisor, shared: bool) -> Result<()> {
    let (node, now) = (&supervisor.node, Timestamp::now());
    let tasks = node.store.recover(&node.id, now).await?;
    if tasks > 0 {
        if shared {
            tracing::warn!(tasks, "taking over the tasks of a node whose lease ran out");
            counter!("taskhold_tasks_taken_over_total").increment(tasks);
        } else {
            tracing::warn!(tasks, "recovering the tasks that were running at a crash");
            counter!("taskhold_tasks_recovered_total").increment(tasks);
        }
        node.admission.note_due(now);
    }
    Ok(())
}

async fn keep_rescanning(supervisor: Supervisor, shared: bool) {
    let mut slice = fastrand::u16(..);
    loop {
        sleep(HEARTBEAT_EVERY).await;
        slice = slice.wrapping_add(0x10);
        let result = async {
            rescan(&supervisor, shared).await?;
            sweep_dedup_records(&supervisor, slice).await
        };
        if let Err(error) = result.await {
            tracing::debug!(%error, "the rescan failed");
        }
    }
}

async fn rescan(supervisor: &Supervisor, shared: bool) -> Result<()> {
    let node = &supervisor.node;
    let running = node.store.running_on(&node.id).await?;
    supervisor.send_to_router(RouterMessage::Audit(running.into_iter().collect()));
    supervisor.read_inboxes().await?;
    node.move_stuck_lines().await?;
    if shared {
        let (reply, watched) = oneshot::channel();
        supervisor.send_to_router(RouterMessage::Watched(reply));
        let mut watched = watched.await.unwrap_or_default();
        if !watched.is_empty() {
            for row in node.store.rows(&watched.keys().cloned().collect::<Vec<_>>()).await? {
                if row.seq <= watched[&row.id] {
                    watched.swap_remove(&row.id);
                }
            }
            // The tasks that remain have new events, or have been erased.
            supervisor.send_to_router(RouterMessage::Changed(watched.into_keys().collect()));
        }
    }
    Ok(())
}

/// Sweeps the expired dedup records whose keys start with the top 12 bits of `slice`, which is one
/// 4,096th of all keys. Covering every key takes about an hour, and means that the table needs no
/// index by time.
async fn sweep_dedup_records(supervisor: &Supervisor, slice: u16) -> Result<()> {
    let first = u128::from(slice >> 4) << 116;
    let [first, last] =
        [first, first | (u128::MAX >> 12)].map(|bound| DedupKey(bound.to_be_bytes()));
    supervisor.node.store.sweep_dedup_records(first, last, Timestamp::now()).await
}

/// Acts on the store's notifications. A panic drops the stream, so `hints` is given only on the
/// first start. After a restart, this opens a new stream.
async fn relay(supervisor: Supervisor, hints: Option<BoxStream<'static, Hint>>) {
    let Some(mut hints) =
        hints.or_else(|| supervisor.node.store.cluster().map(ClusterStore::hints))
    else {
        return;
    };
    while let Some(hint) = hints.next().await {
        supervisor.node.changes.send_replace(());
        match hint {
            Hint::Changed(ids) => supervisor.send_to_router(RouterMessage::Changed(ids)),
            // After an error, the rescan finds the inbox items.
            Hint::Inbox => _ = supervisor.read_inboxes().await,
            Hint::Due => supervisor.node.admission.wake_dispatcher.notify_one(),
        }
    }
}
