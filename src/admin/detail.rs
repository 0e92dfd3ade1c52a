//! `GET /admin/tasks/{id}`: what is known about one task, with only the newest of its content.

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
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Value, json};
use taskhold_core::{
    push::DeliveryStatus,
    reader::bare_task,
    store::{StoreError, TaskRow},
    task::{
        CallKey, CallKind, FailureKind, Machine, Mismatch, Outcome, Requirement, Retry,
        TimelineItem, WaitKind,
    },
};
use taskhold_protocol::model::{Task, TaskId, TaskState, Timestamp};

use super::{
    Admin, Shared,
    abridge::{Abridger, Extent, TIMELINE_ITEMS},
    activity::Activity,
    reading::Reading,
    summary::Summary,
    wire::Result,
};

/// The most steps, waits or retries in each list of them.
const MAX_LISTED: usize = 200;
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
    retried_as: Vec<RetriedAs>,
    /// The steps that a retry can start from. Only a failed task has any.
    steps: Vec<Step>,
    /// The open waits for a signal.
    signals: Vec<SignalWait>,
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
    question: Option<Value>,
    task: Value,
    timeline: Vec<TimelineItem>,
    timeline_omitted: usize,
    webhooks: Vec<DeliveryStatus>,
}

#[derive(Serialize)]
struct RetriedAs {
    #[serde(flatten)]
    retry: Retry,
    /// `None` if the retry has been erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<TaskState>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    name: String,
    /// For an at-most-once step, how it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    at_most_once: Option<StepEnd>,
}

/// Of several calls with one name, the step is shown with the end that comes last here.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
enum StepEnd {
    Succeeded,
    Failed,
    Unknown,
}

impl Step {
    fn all_of(Machine { journal, view, .. }: &Machine) -> Vec<Self> {
        if view.state() != TaskState::Failed {
            return Vec::new();
        }
        let mut steps = IndexMap::<&str, Option<StepEnd>>::new();
        for (key, saved) in &journal.calls {
            let outcome = journal.outcomes.get(key).map(|(_, outcome)| outcome);
            let end = match outcome {
                Some(Outcome::Value(_)) => StepEnd::Succeeded,
                Some(Outcome::Error(error))
                    if matches!(
                        error.kind(),
                        FailureKind::OutcomeUnknown | FailureKind::TimedOut
                    ) =>
                {
                    StepEnd::Unknown
                }
                Some(_) => StepEnd::Failed,
                None => StepEnd::Unknown,
            };
            // A retry's journal also lists the calls that only the task before it made.
            let was_reached = outcome.is_some()
                || saved.requirement == Requirement::Required
                || journal.attempts.contains_key(key);
            if saved.call.kind == Some(CallKind::Step) && was_reached {
                let worst = steps.entry(key.name()).or_default();
                *worst = saved.must_not_rerun.then_some(end).max(*worst);
            }
        }
        // The last steps are the ones that a retry is most likely to run again.
        let left_out = steps.len().saturating_sub(MAX_LISTED);
        let listed = steps.into_iter().skip(left_out);
        listed.map(|(name, at_most_once)| Self { name: name.into(), at_most_once }).collect()
    }
}

#[derive(Serialize)]
struct SignalWait {
    name: String,
    occurrence: u32,
}

impl SignalWait {
    fn all_of(machine: &Machine) -> Vec<Self> {
        let waits = machine.waits.iter().filter(|(_, wait)| wait.kind == WaitKind::Signal);
        let waits = waits.map(|(key, _)| Self { name: key.name().into(), occurrence: key.1 });
        waits.take(MAX_LISTED).collect()
    }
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
            retried_as: Vec::new(),
            steps: Vec::new(),
            signals: Vec::new(),
            deadline_at: None,
            children: 0,
            steering: false,
            activity: Activity::unreadable(cause),
            hold: None,
            question: None,
            task: json!(bare_task(row)),
            timeline: Vec::new(),
            timeline_omitted: 0,
            webhooks,
        }
    }
}

/// What is known about a task without reading its log.
pub(super) struct Glance {
    row: TaskRow,
    webhooks: Vec<DeliveryStatus>,
    has_agent: bool,
    is_due: bool,
}

impl Glance {
    /// A number that changes whenever the task does.
    pub(super) fn fingerprint(&self) -> u64 {
        let Self { row, webhooks, has_agent, is_due } = self;
        let mut hasher = DefaultHasher::new();
        let deliveries = serde_json::to_vec(webhooks).expect("a status is plain data");
        (row.position, row.epoch, has_agent, is_due, deliveries).hash(&mut hasher);
        hasher.finish()
    }
}

/// A task that has not changed is answered without reading its log.
pub(super) async fn show(
    State(admin): Shared,
    Path(id): Path<TaskId>,
    headers: HeaderMap,
) -> Result<Response> {
    let glance = admin.glance(&id).await?;
    let tag = format!("\"{:016x}\"", glance.fingerprint());
    // A proxy that compresses the reply marks its tag as weak.
    if headers.get(IF_NONE_MATCH).is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes())) {
        return Ok((StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response());
    }
    let detail = admin.detail(glance, Extent::Abridged).await?;
    // A repair of the log, or a change in a retry, does not change the row. A reply that depends on
    // either has no tag, because the tag would stay the same.
    let is_readable = detail.agent_version.is_some();
    let has_tag = is_readable && detail.retried_as.is_empty();
    Ok((has_tag.then_some([(ETAG, tag)]), Json(detail)).into_response())
}

/// `GET /admin/tasks/{id}/full`: the same with all the task's content, however large that is.
pub(super) async fn show_in_full(State(admin): Shared, Path(id): Path<TaskId>) -> Result<Response> {
    let detail = admin.detail(admin.glance(&id).await?, Extent::Full).await?;
    Ok(Json(detail).into_response())
}

impl Admin {
    pub(super) async fn glance(&self, id: &TaskId) -> Result<Glance> {
        let row = self.row(id).await?;
        Ok(Glance {
            webhooks: self.push.status(&row).await?,
            has_agent: self.has_agent_of(&row).await?,
            is_due: row.assignment.due_at().is_some_and(|at| at <= Timestamp::now()),
            row,
        })
    }

    async fn detail(&self, glance: Glance, extent: Extent) -> Result<Detail> {
        let Glance { row, webhooks, has_agent, is_due } = glance;
        let (machine, reading) = match self.node().reader.project::<Reading>(&row).await {
            Err(StoreError::Corrupt(cause)) => {
                return Ok(Detail::unreadable(&row, &cause, webhooks));
            }
            read => read?,
        };
        let (origin, question) = (&machine.origin, machine.open_question());
        let (task, mut timeline) =
            (Task::from(machine.view.clone()), reading.timeline.into_items());
        let (question, task, timeline_omitted) = match extent {
            Extent::Full => (question.map(|it| json!(it)), json!(task), 0),
            Extent::Abridged => {
                let (task, mut abridger) = (reading.streamed.join(task), Abridger::default());
                let question = question.map(|it| abridger.listed_message(&task, it));
                (question, abridger.task(&task), timeline.len().saturating_sub(TIMELINE_ITEMS))
            }
        };
        Ok(Detail {
            summary: Summary::of(&row, Some((origin, &machine.view))),
            agent_version: Some(origin.version.clone()),
            retry_of: origin.retries.as_ref().map(|retry_of| retry_of.previous.clone()),
            retried_as: self.retries(&machine.retried_as).await?,
            steps: Step::all_of(&machine),
            signals: SignalWait::all_of(&machine),
            deadline_at: origin.deadline,
            children: machine.children.len(),
            steering: origin.steering,
            activity: Activity::of(&row, &machine, &reading.errors, is_due, has_agent),
            hold: machine.hold.as_ref().map(Hold::of),
            question,
            task,
            timeline: timeline.split_off(timeline_omitted),
            timeline_omitted,
            webhooks,
        })
    }

    /// The latest of a task's retries, each with the state that it has now.
    async fn retries(&self, all: &[Retry]) -> Result<Vec<RetriedAs>> {
        let latest = &all[all.len().saturating_sub(MAX_LISTED)..];
        if latest.is_empty() {
            return Ok(Vec::new());
        }
        let ids = Vec::from_iter(latest.iter().map(|retry| retry.id.clone()));
        let rows = self.node().store.rows(&ids).await?;
        let state_of = |id: &TaskId| rows.iter().find(|row| row.id == *id).map(|row| row.state);
        Ok(latest
            .iter()
            .map(|it| RetriedAs { retry: it.clone(), state: state_of(&it.id) })
            .collect())
    }
}
