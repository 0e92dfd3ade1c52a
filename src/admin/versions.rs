//! `/admin/versions`: how many tasks each former version still has, and moving those tasks on.

use std::collections::{BTreeMap, BTreeSet};

use axum::{Json, extract::State};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use taskhold_core::{agent::Hosted, supervisor::Node};
use taskhold_protocol::model::{AgentName, AgentVersion, Error, TenantId};

use super::{
    Admin, Shared,
    wire::{Body, Result},
};

const MOVE_AT_ONCE: usize = 200;

/// A former version of an agent that lists some.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FormerVersion {
    pub agent: AgentName,
    pub version: AgentVersion,
    present_version: String,
    /// Whether it is in `former_versions`. If not, its tasks run on the present code.
    listed: bool,
    /// How many of its tasks are unfinished.
    pub tasks: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Move {
    agent: AgentName,
    version: AgentVersion,
}

pub(super) async fn list(State(admin): Shared) -> Result {
    Ok(Json(json!({ "versions": admin.former_versions().await? })))
}

pub(super) async fn move_on(
    State(admin): Shared,
    Body(Move { agent, version }): Body<Move>,
) -> Result {
    let (node, mut moved) = (admin.node(), 0);
    if !admin.former_versions().await?.iter().any(|it| it.agent == agent && it.version == version) {
        let problem = format!("{version:?} is not in the `former_versions` of an agent {agent:?}");
        return Err(Error::invalid("version", problem).into());
    }
    tracing::info!(%agent, %version, command = "move", "an operator's command");
    let rows = node.reader.unfinished(|row| row.agent == agent && row.version == version).await?;
    for batch in rows.chunks(MOVE_AT_ONCE) {
        let moves = batch.iter().map(async |row| {
            let tenant = node.tenants.get(&row.owner.tenant).await?.ok_or(Error::TaskNotFound)?;
            let present = &tenant.agent_named(&agent).ok_or(Error::TaskNotFound)?.card.version;
            admin.supervisor.upgrade(&row.id, &present.as_str().into()).await
        });
        for result in join_all(moves).await {
            // A task that has been erased, or whose log cannot be read, stays where it is.
            match result {
                Err(outage @ Error::Unavailable) => return Err(outage.into()),
                result => moved += u64::from(result.is_ok()),
            }
        }
    }
    Ok(Json(json!({ "moved": moved })))
}

impl Admin {
    /// The tenants that only the host program's resolver has. They are known by their tasks.
    pub(super) async fn resolved_tenants(&self) -> std::result::Result<BTreeSet<TenantId>, Error> {
        let Node { tenants, store, .. } = self.node();
        let counts = if tenants.has_resolver() { store.state_counts().await? } else { Vec::new() };
        let ids = counts.into_iter().map(|count| count.tenant);
        Ok(ids.filter(|id| tenants.listed(id).is_none()).collect())
    }

    pub(super) async fn agents(&self) -> std::result::Result<BTreeMap<AgentName, Hosted>, Error> {
        let mut agents = self.node().tenants.agents();
        for id in self.resolved_tenants().await? {
            for agent in self.node().tenants.get(&id).await?.iter().flat_map(|it| it.agents()) {
                agents.entry(agent.name.clone()).or_insert_with(|| agent.clone());
            }
        }
        Ok(agents)
    }

    pub(super) async fn former_versions(&self) -> std::result::Result<Vec<FormerVersion>, Error> {
        let mut agents = self.agents().await?;
        agents.retain(|_, hosted| !hosted.former_versions.is_empty());
        let counts =
            if agents.is_empty() { Vec::new() } else { self.node().store.version_counts().await? };
        let mut versions = Vec::new();
        for (agent, hosted) in agents {
            // A version that is not listed is shown too, since it may have been mistyped in the list.
            let mut tasks =
                BTreeMap::from_iter(hosted.former_versions.iter().map(|(it, _)| (it.clone(), 0)));
            tasks.extend(
                counts
                    .iter()
                    .filter(|it| it.agent == agent)
                    .map(|it| (it.version.clone(), it.tasks)),
            );
            tasks.remove(hosted.card.version.as_str());
            versions.extend(tasks.into_iter().map(|(version, tasks)| FormerVersion {
                agent: agent.clone(),
                present_version: hosted.card.version.clone(),
                listed: hosted.former(&version).is_some(),
                version,
                tasks,
            }));
        }
        Ok(versions)
    }
}
