//! `GET /admin/overview`.

use std::collections::BTreeMap;

use axum::{Json, extract::State};
use serde_json::json;
use taskhold_agents::TokenTotal;
use taskhold_protocol::model::Timestamp;

use super::{Shared, stats::by_state, wire::Result};

/// How many token totals are shown. The metrics have all of them.
const TOKEN_TOTALS: usize = 100;

pub(super) async fn show(State(admin): Shared) -> Result {
    let mut samples = admin.stats.history();
    let (latest, counts) = admin.sample().await?;
    samples.push(latest);

    let listed = admin.node().tenants.page("", None, usize::MAX);
    let mut by_tenant: BTreeMap<_, _> = listed.iter().map(|it| (&it.id, Vec::new())).collect();
    for count in &counts {
        by_tenant.entry(&count.tenant).or_default().push((count.state, count.tasks));
    }
    let mut tenants = Vec::new();
    for (id, counts) in by_tenant {
        let mut entry = json!({ "id": id, "states": by_state(counts.into_iter()) });
        if let Some(tenant) = admin.node().tenants.get(id).await? {
            entry["agent"] = json!(tenant.agent.name);
            entry["skills"] = json!(tenant.agent.card.skills);
        }
        tenants.push(entry);
    }
    let held: u64 = admin.node().store.held().await?.iter().map(|held| held.tasks).sum();
    Ok(Json(json!({
        "node": admin.node().id,
        "version": env!("CARGO_PKG_VERSION"),
        "now": Timestamp::now(),
        "held": held,
        "tenants": tenants,
        "samples": samples,
        "tokens": TokenTotal::largest(TOKEN_TOTALS),
    })))
}
