//! Every metric: what it means, and which of its series exist before anything has happened.
//!
//! Series are created at zero because a counter that first appears at 1 shows no increase, and an
//! alert on it would miss that first event. No label's value comes from a client, so clients cannot
//! add series.

use metrics::{
    Label, Unit, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};

use self::Kind::{Counter, DatabaseGauge, Gauge, Histogram, TenantCounter};

#[derive(Clone, Copy)]
enum Kind {
    Counter,
    Gauge,
    Histogram,
    /// A gauge whose value is read from the database. It has no series until the first read,
    /// because starting it at zero could report a wrong value.
    DatabaseGauge,
    /// A counter that is labeled by tenant. A series appears when its tenant first adds to it.
    TenantCounter,
}

/// A label, and the values of it that get a series at start-up.
type Dimension = (&'static str, &'static [&'static str]);

const OPERATIONS: Dimension = (
    "operation",
    &[
        "SendMessage",
        "SendStreamingMessage",
        "GetTask",
        "ListTasks",
        "CancelTask",
        "SubscribeToTask",
        "CreateTaskPushNotificationConfig",
        "GetTaskPushNotificationConfig",
        "ListTaskPushNotificationConfigs",
        "DeleteTaskPushNotificationConfig",
        "GetExtendedAgentCard",
    ],
);
const ENDINGS: Dimension = (
    "state",
    &["TASK_STATE_COMPLETED", "TASK_STATE_FAILED", "TASK_STATE_CANCELED", "TASK_STATE_REJECTED"],
);
const LOOPS: Dimension = (
    "loop",
    &[
        "batch",
        "checkpoint",
        "deadlines",
        "dispatcher",
        "heartbeat",
        "held tasks",
        "listener",
        "metrics",
        "notifier",
        "rescan",
        "search",
        "retention",
        "revocations",
        "router",
        "schedules",
        "stats",
        "tenants",
        "webhooks",
    ],
);

#[rustfmt::skip]
const METRICS: &[(Kind, &str, &[Dimension], &str)] = &[
    (Counter, "taskhold_calls_total", &[OPERATIONS, ("outcome", &["OK", "UNAVAILABLE", "INTERNAL_ERROR"])],
        "Calls that were let in, by how they ended"),
    (Histogram, "taskhold_call_seconds", &[OPERATIONS],
        "Seconds until a call's reply, or until its stream opened"),
    (Counter, "taskhold_calls_refused_total", &[("reason", &["UNAUTHENTICATED", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED"])],
        "Calls that were not let in"),
    (Gauge, "taskhold_open_streams", &[],
        "Streams that are open on this node"),
    (Gauge, "taskhold_open_connections", &[],
        "Connections that are open on this node"),
    (Counter, "taskhold_connections_evicted_total", &[],
        "Idle connections that were closed to make room for new ones"),
    (Counter, "taskhold_overload_refusals_total", &[("budget", &["connections", "bytes"])],
        "Requests that were refused because the node or their tenant was at a budget"),

    (Counter, "taskhold_tasks_created_total", &[],
        "Tasks that this node created"),
    (Counter, "taskhold_tasks_finished_total", &[ENDINGS],
        "Tasks that finished on this node"),
    (Histogram, "taskhold_task_seconds", &[],
        "Seconds from a task's creation to its end, waits included"),
    (Counter, "taskhold_tasks_recovered_total", &[],
        "Tasks that this server's last process left running, in a database that has one node"),
    (Counter, "taskhold_tasks_taken_over_total", &[],
        "Tasks that this node freed from a node whose lease ran out, in a shared database"),
    (Counter, "taskhold_tasks_expired_total", &[],
        "Tasks that failed at their deadline"),
    (Counter, "taskhold_tasks_erased_total", &[("reason", &["retention", "operator"])],
        "Tasks that this node erased"),
    (Gauge, "taskhold_live_actors", &[],
        "Tasks that are in this node's memory"),
    (Gauge, "taskhold_warm_runs", &[],
        "Parked tasks whose runs this node keeps in memory"),
    (Counter, "taskhold_warm_wakes_total", &[],
        "Wakes that went on with such a run, and so needed no replay"),
    (Counter, "taskhold_worker_attempts_total", &[("connection", &["shared", "own"])],
        "Attempts that reached a worker, by whether they shared a connection or had a POST of their own"),
    (DatabaseGauge, "taskhold_held_tasks", &[],
        "Tasks that are held because their code does not fit their journal, or their log cannot be read"),
    (Gauge, "taskhold_missing_agents", &[],
        "Agents that due tasks need and this node lacks"),

    (Counter, "taskhold_children_created_total", &[],
        "Child tasks that this node created"),
    (Counter, "taskhold_turns_waited_total", &[],
        "Tasks that this node created behind an unfinished task of their conversation"),
    (Counter, "taskhold_steering_messages_total", &[],
        "Messages that this node gave to a task while it was working"),
    (Counter, "taskhold_schedule_firings_total", &[("outcome", &["fired", "skipped"])],
        "Firings of schedules on this node. One is skipped if the last task is unfinished"),
    (DatabaseGauge, "taskhold_former_version_tasks", &[],
        "Unfinished tasks on each listed former version, by agent and version"),

    (Counter, "taskhold_step_attempts_total", &[("outcome", &["succeeded", "failed", "interrupted"])],
        "Runs of a step's body, by how they ended"),
    (Histogram, "taskhold_step_seconds", &[],
        "Seconds that a step's body ran for"),

    (TenantCounter, "taskhold_model_tokens_total", &[],
        "Tokens that LLM agents spent on this node, by tenant, agent, model and type"),

    (Histogram, "taskhold_commit_seconds", &[],
        "Seconds that a transaction of task writes took"),
    (Histogram, "taskhold_commit_batch_size", &[],
        "Writes in one transaction"),
    (Counter, "taskhold_commits_failed_total", &[],
        "Transactions of task writes that ended in an error"),

    (Counter, "taskhold_loop_panics_total", &[LOOPS],
        "Panics in background loops, each of which went on afterwards"),

    (Counter, "taskhold_webhook_attempts_total", &[("outcome", &["delivered", "failed"])],
        "Attempts to deliver an event"),
    (Histogram, "taskhold_webhook_seconds", &[],
        "Seconds that an attempt to deliver took"),
    (Gauge, "taskhold_webhooks_active", &[],
        "Push configs that this node is delivering for"),
    (Counter, "taskhold_webhooks_given_up_total", &[("phase", &["final_only", "given_up", "gone"])],
        "Times that a push config gave up on events, by the phase that it entered"),
    (Counter, "taskhold_webhooks_postponed_total", &[],
        "Times that a push config waited because this node lacks its key or tenant, or cannot read its task"),

    (DatabaseGauge, "taskhold_tasks", &[],
        "Tasks in the database, by state"),
    (DatabaseGauge, "taskhold_queued_tasks", &[],
        "Tasks in the database that are due and not running"),
    (DatabaseGauge, "taskhold_oldest_queued_seconds", &[],
        "Seconds that the oldest of the queued tasks has been due for"),
    (DatabaseGauge, "taskhold_webhooks_pending", &[],
        "Push configs in the database that have events to deliver"),
    (DatabaseGauge, "taskhold_webhooks_failing", &[],
        "Pending push configs whose last attempt failed"),
];

/// Describes the metrics to the process's recorder, and starts their series at zero. A series that
/// already has a value keeps it.
pub fn declare_metrics() {
    for &(kind, name, dimensions, help) in METRICS {
        let unit = if name.ends_with("_seconds") { Unit::Seconds } else { Unit::Count };
        match kind {
            Counter | TenantCounter => describe_counter!(name, unit, help),
            Gauge | DatabaseGauge => describe_gauge!(name, unit, help),
            Histogram => describe_histogram!(name, unit, help),
        }
        for labels in combinations(dimensions) {
            match kind {
                Counter => counter!(name, labels).increment(0),
                Gauge => gauge!(name, labels).increment(0),
                Histogram => _ = histogram!(name, labels),
                DatabaseGauge | TenantCounter => {}
            }
        }
    }
}

fn combinations(dimensions: &[Dimension]) -> Vec<Vec<Label>> {
    let Some((&(name, values), earlier)) = dimensions.split_last() else { return vec![Vec::new()] };
    let extend = |labels: Vec<Label>| {
        values.iter().map(move |value| [&labels[..], &[Label::new(name, *value)]].concat())
    };
    combinations(earlier).into_iter().flat_map(extend).collect()
}
