//! Looks after tasks that no node is running: it fails those whose deadline has come, and wakes the
//! held ones when their agent may have changed.

use std::{collections::HashMap, time::Duration};

use futures_util::future::join_all;
use metrics::gauge;
use taskhold_protocol::model::{AgentName, TenantId, Timestamp};
use tokio::time::sleep;

use super::{Node, Supervisor};
use crate::{
    store::{HeldTasks, Result},
    task::Command,
};

const POLL_EVERY: Duration = Duration::from_secs(1);
const EXPIRE_AT_ONCE: usize = 256;

/// Fails the tasks whose deadline has passed. This needs no slot, so it works for a task that is
/// queued, held or waiting for its worker.
pub(super) async fn keep_expiring(supervisor: Supervisor) {
    loop {
        // An error is ignored here, because the heartbeat already logs an outage of the store.
        let overdue = supervisor.node.store.overdue(Timestamp::now(), EXPIRE_AT_ONCE).await;
        let overdue = overdue.unwrap_or_default();
        let ticks =
            join_all(overdue.iter().map(|id| supervisor.deliver(id, Command::Tick.into()))).await;
        if ticks.iter().flatten().count() < EXPIRE_AT_ONCE {
            sleep(POLL_EVERY).await;
        }
    }
}

impl Supervisor {
    /// Gives the held tasks and the queued ones another try, after the agents may have changed.
    pub async fn wake_waiting(&self) -> Result<()> {
        let (node, now) = (&self.node, Timestamp::now());
        for HeldTasks { tenant, agent, .. } in node.store.held().await? {
            node.store.wake_held(&tenant, &agent, now).await?;
        }
        node.admission.note_due(now);
        Ok(())
    }
}

/// For each agent with held tasks, how often its worker had restarted when they were last woken.
type Woken = HashMap<(TenantId, AgentName), u64>;

/// Wakes held tasks whenever their worker restarts. A Rust agent can change only when this process
/// restarts, so its held tasks are woken once, when they are first seen.
pub(super) async fn keep_waking(supervisor: Supervisor) {
    let mut woken = Woken::new();
    loop {
        if let Ok(now) = wake(&supervisor.node, &woken).await {
            woken = now;
        }
        sleep(POLL_EVERY).await;
    }
}

async fn wake(node: &Node, woken: &Woken) -> Result<Woken> {
    let held = node.store.held().await?;
    gauge!("taskhold_held_tasks").set(held.iter().map(|it| it.tasks).sum::<u64>() as f64);
    let wake = async |HeldTasks { tenant, agent, .. }| {
        let served = node.tenants.get(&tenant).await.ok().flatten();
        let current = served.as_ref().and_then(|it| it.agent_named(&agent));
        let former = current.iter().flat_map(|it| &it.former_versions).map(|(_, code)| code);
        let workers = Vec::from_iter(former.chain(current).filter_map(|code| code.worker()));
        let mut restarts = 0;
        for worker in workers {
            restarts += worker.restarts().await;
        }
        let queue = (tenant, agent);
        if woken.get(&queue) != Some(&restarts) {
            let now = Timestamp::now();
            node.store.wake_held(&queue.0, &queue.1, now).await?;
            node.admission.note_due(now);
        }
        Ok((queue, restarts))
    };
    join_all(held.into_iter().map(wake)).await.into_iter().collect()
}
