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
use indexmap::IndexSet;
use serde::Serialize;
use taskhold_core::{
    push::DeliveryStatus,
    reader::bare_task,
    store::{StoreError, TaskRow},
    task::{CallKey, Mismatch, Timeline},
};
use taskhold_protocol::model::{Message, Task, TaskId, Timestamp};

use super::{Shared, activity::Activity, summary::Summary, wire::Result};

/// The most names in each list of a [`Hold`].
const MAX_NAMES: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Detail {
    #[serde(flatten)]
    summary: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_of: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline_at: Option<Timestamp>,
    /// How many children it has started.
    children: usize,
    /// Whether it takes messages while it works.
    steering: bool,
    activity: Activity,
    #[serde(skip_serializing_if = "Option::is_none")]
    hold: Option<Hold>,
    /// The question that an answer would go to. The task's state may not show that one is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    question: Option<Message>,
    task: Task,
    #[serde(flatten)]
    timeline: Timeline,
    webhooks: Vec<DeliveryStatus>,
}

/// Since when a task has been held, and the saved calls that a resume would give up.
#[derive(Serialize)]
struct Hold {
    since: Timestamp,
    unclaimed: Vec<String>,
    unusable: Vec<String>,
}

impl Hold {
    fn of((mismatch, since): &(Mismatch, Timestamp)) -> Self {
        let names = |keys: &[CallKey]| {
            let distinct: IndexSet<_> = keys.iter().map(CallKey::name).collect();
            distinct.into_iter().take(MAX_NAMES).map(String::from).collect()
        };
        let (unclaimed, unusable) = (names(&mismatch.unclaimed), names(&mismatch.unusable));
        Self { since: *since, unclaimed, unusable }
    }
}

impl Detail {
    fn unreadable(row: &TaskRow, cause: &str, webhooks: Vec<DeliveryStatus>) -> Self {
        Self {
            summary: Summary::of(row, None),
            agent_version: None,
            retry_of: None,
            deadline_at: None,
            children: 0,
            steering: false,
            activity: Activity::unreadable(cause),
            hold: None,
            question: None,
            task: bare_task(row),
            timeline: Timeline::default(),
            webhooks,
        }
    }
}

/// The console polls this, so a task that has not changed is answered without reading its log.
pub(super) async fn show(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    headers: HeaderMap,
) -> Result<Response> {
    let (node, row) = (admin.node(), admin.row(&id).await?);
    let webhooks = admin.push.status(&row).await?;
    let has_agent = admin.has_agent_of(&row).await?;
    let is_due = row.assignment.due_at().is_some_and(|at| at <= Timestamp::now());

    let mut hasher = DefaultHasher::new();
    let deliveries = serde_json::to_vec(&webhooks).expect("a status is plain data");
    (row.position, row.epoch, has_agent, is_due, deliveries).hash(&mut hasher);
    let tag = format!("\"{:016x}\"", hasher.finish());
    // A proxy that compresses the reply marks its tag as weak.
    if headers.get(IF_NONE_MATCH).is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes())) {
        return Ok((StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response());
    }

    let (machine, timeline) = match node.reader.project::<Timeline>(&row).await {
        // This reply has no ETag. Repairing the log does not change the row, so the tag would stay
        // the same and the console would never see the repair.
        Err(StoreError::Corrupt(cause)) => {
            return Ok(Json(Detail::unreadable(&row, &cause, webhooks)).into_response());
        }
        read => read?,
    };
    let origin = &machine.origin;
    let detail = Detail {
        summary: Summary::of(&row, Some((origin, &machine.view))),
        agent_version: Some(origin.version.clone()),
        retry_of: origin.retries.as_ref().map(|retry_of| retry_of.previous.clone()),
        deadline_at: origin.deadline,
        children: machine.children.len(),
        steering: origin.steering,
        activity: Activity::of(&row, &machine, is_due, has_agent),
        hold: machine.hold.as_ref().map(Hold::of),
        question: machine.open_question().cloned(),
        task: machine.view.into(),
        timeline: timeline.sorted(),
        webhooks,
    };
    Ok(([(ETAG, tag)], Json(detail)).into_response())
}
