//! `GET /admin/overview`. Its cost and its size do not grow with the number of tenants or tasks.

use std::{collections::BTreeMap, time::Duration};

use axum::{Json, extract::State};
use serde_json::{Value, json};
use taskhold_agents::TokenTotal;
use taskhold_core::store::FinishedCount;
use taskhold_protocol::model::Timestamp;

use super::{Admin, Shared, stats::by_state, wire::Result};

/// How many token totals are shown. The metrics have all of them.
const TOKEN_TOTALS: usize = 100;
/// How many tenants are shown. `GET /admin/tenants` pages through all of them.
const TENANTS: usize = 100;
/// How far back finished tasks are counted. A chart of an hour starts at a whole minute.
const FINISHED_SPAN: Duration = Duration::from_mins(61);

pub(super) async fn show(State(admin): Shared) -> Result {
    let (node, now) = (admin.node(), Timestamp::now());
    let mut samples = admin.stats.history(now);
    samples.push(admin.sample().await?);

    let counts = node.store.finished_counts(now - FINISHED_SPAN).await?;
    let period = |counts: &[FinishedCount]| {
        let states = by_state(counts.iter().map(|count| (count.state, count.tasks)));
        json!({ "at": counts[0].period, "states": states })
    };
    let finished = Vec::from_iter(counts.chunk_by(|a, b| a.period == b.period).map(period));

    let (tenants, has_more_tenants) = first_tenants(&admin).await?;
    let held: u64 = node.store.held().await?.iter().map(|held| held.tasks).sum();
    Ok(Json(json!({
        "node": node.id,
        "version": env!("CARGO_PKG_VERSION"),
        "now": now,
        "held": held,
        "tenants": tenants,
        "moreTenants": has_more_tenants,
        "samples": samples,
        "finished": finished,
        "tokens": TokenTotal::largest(TOKEN_TOTALS),
    })))
}

/// The first tenants by id, among those that are served or have tasks, and whether there are more.
async fn first_tenants(admin: &Admin) -> Result<(Vec<Value>, bool)> {
    let served = admin.node().tenants.page("", None, TENANTS + 1);
    let mut by_tenant: BTreeMap<_, _> =
        served.iter().map(|it| (it.id.clone(), Vec::new())).collect();
    for count in admin.node().store.first_state_counts(TENANTS + 1).await? {
        by_tenant.entry(count.tenant).or_default().push((count.state, count.tasks));
    }
    let (has_more, mut tenants) = (by_tenant.len() > TENANTS, Vec::new());
    for (id, counts) in by_tenant.into_iter().take(TENANTS) {
        let mut entry = json!({ "id": id, "states": by_state(counts.into_iter()) });
        if let Some(tenant) = admin.node().tenants.get(&id).await? {
            entry["agent"] = json!(tenant.agent.name);
        }
        tenants.push(entry);
    }
    Ok((tenants, has_more))
}
