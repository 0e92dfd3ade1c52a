//! `GET /admin/tasks/{id}`: all that is known about one task.

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::{
    Json,
    extract::{Path, State},
    http::{
        HeaderMap, StatusCode,
        header::{ETAG, IF_NONE_MATCH},
    },
    response::{IntoResponse, Response},
};
use serde::Serialize;

use super::{Shared, activity::Activity, list::Summary, wire::Result};
use crate::{
    model::{Task, TaskId, Timestamp},
    push::Standing,
    task::Timeline,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Detail {
    #[serde(flatten)]
    summary: Summary,
    agent_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_of: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline_at: Option<Timestamp>,
    activity: Activity,
    task: Task,
    #[serde(flatten)]
    timeline: Timeline,
    webhooks: Vec<Standing>,
}

/// The console polls this, so a task that has not changed is answered without reading its log.
pub async fn show(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    headers: HeaderMap,
) -> Result<Response> {
    let (node, row) = (admin.node(), admin.row(&id).await?);
    let webhooks = admin.push.standing(&row).await?;
    let has_agent = admin.has_agent_of(&row).await?;
    let is_due = row.schedule.due_at().is_some_and(|at| at <= Timestamp::now());

    let mut hasher = DefaultHasher::new();
    let deliveries = serde_json::to_vec(&webhooks).expect("a standing is plain data");
    (row.position, row.epoch, has_agent, is_due, deliveries).hash(&mut hasher);
    let tag = format!("\"{:016x}\"", hasher.finish());
    // A proxy that compresses the reply marks its tag as weak.
    if headers.get(IF_NONE_MATCH).is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes())) {
        return Ok((StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response());
    }

    let (machine, timeline) = node.archive.witness::<Timeline>(&row).await?;
    let origin = &machine.origin;
    let detail = Detail {
        summary: Summary::of(&row, origin, &machine.view),
        agent_version: origin.version.clone(),
        retry_of: origin.retries.as_ref().map(|lineage| lineage.previous.clone()),
        deadline_at: origin.deadline,
        activity: Activity::of(&row, &machine, is_due, has_agent),
        task: machine.view.into(),
        timeline: timeline.sorted(),
        webhooks,
    };
    Ok(([(ETAG, tag)], Json(detail)).into_response())
}
