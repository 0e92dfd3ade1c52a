//! What operators see and do: the admin API, the console that is built on it, and retention.
//!
//! Everything here reaches every tenant's tasks, so every route that has data is behind [`guard`].

mod abridge;
mod activity;
mod audit;
mod bulk;
mod changes;
mod commands;
mod console;
mod control;
mod conversation;
mod detail;
mod erase;
mod export;
mod guard;
mod list;
mod overview;
mod pieces;
mod reading;
mod schedules;
mod selection;
mod stats;
mod summary;
mod tenants;
mod versions;
mod wire;

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::State,
    middleware::{from_fn, from_fn_with_state},
    response::IntoResponse,
    routing::{delete, get, post},
};
pub(crate) use console::{HOW_TO_OPEN, closed_console};
pub(crate) use control::{Control, ControlHandle, KeyInfo, KeySource, NewKey, TenantDetails};
pub(crate) use guard::Operators;
use metrics_exporter_prometheus::PrometheusHandle;
use taskhold_core::{
    background::Loops,
    push::PushService,
    schedule::Scheduler,
    search::Search,
    service::Service,
    store::TaskRow,
    supervisor::{Node, Supervisor},
};
use taskhold_protocol::model::{Error, TaskId, limits};

use self::stats::StatsHistory;

pub(crate) struct Admin {
    service: Arc<Service>,
    supervisor: Supervisor,
    push: Arc<PushService>,
    scheduler: Arc<Scheduler>,
    max_request_bytes: usize,
    stats: StatsHistory,
    search: Arc<Search>,
}

type Shared = State<Arc<Admin>>;

impl Admin {
    /// Starts the background loops that sample statistics and apply retention. They run whether or
    /// not the routes are served.
    pub(crate) fn start(
        service: Arc<Service>,
        scheduler: Arc<Scheduler>,
        max_request_bytes: usize,
        loops: &mut Loops,
    ) -> Arc<Self> {
        let (supervisor, push) = (service.supervisor.clone(), service.push.clone());
        let stats = StatsHistory::default();
        let search = Search::start(supervisor.node().clone(), loops);
        let admin = Arc::new(Self {
            service,
            supervisor,
            push,
            scheduler,
            max_request_bytes,
            stats,
            search,
        });
        loops.spawn("stats", &admin, Self::keep_sampling);
        loops.spawn("retention", &admin, Self::keep_applying_retention);
        admin
    }

    /// `metrics` is `None` if the host program has a recorder of its own.
    pub(crate) fn routes(
        self: Arc<Self>,
        operators: Operators,
        metrics: Option<PrometheusHandle>,
        control: ControlHandle,
    ) -> Router {
        let mut routes = Router::new()
            .route("/admin/tasks/{id}", delete(commands::erase_task))
            .route("/admin/tasks/{id}/answer", post(commands::answer))
            .route("/admin/tasks/{id}/cancel", post(commands::cancel))
            .route("/admin/bulk/{action}", post(bulk::act))
            .route("/admin/check", post(commands::check))
            .route("/admin/tasks/{id}/resume", post(commands::resume))
            .route("/admin/tasks/{id}/retry", post(commands::retry))
            .route("/admin/tasks/{id}/signal", post(commands::signal))
            .route("/admin/tasks/{id}/webhooks/{config}/redeliver", post(commands::redeliver))
            .route("/admin/reload", post(control::reload))
            .route("/admin/reseal", post(control::reseal))
            .route(
                "/admin/tenants/{id}",
                get(tenants::show).put(tenants::put).delete(commands::erase_tenant),
            )
            .route("/admin/tenants/{id}/keys", post(tenants::create_key))
            .route("/admin/tenants/{id}/keys/{key}", delete(tenants::revoke_key))
            .route("/admin/tenants/{id}/settings", delete(tenants::remove))
            .route("/admin/tenants/{id}/messages", post(commands::send))
            .route(
                "/admin/tasks/{id}/conversation",
                get(conversation::show).delete(conversation::erase),
            )
            .route("/admin/tasks/{id}/conversation/abridged", get(conversation::show_abridged))
            .route("/admin/tasks/{id}/export", get(export::show))
            .route("/admin/tasks/{id}/full", get(detail::show_in_full))
            .route("/admin/schedules", get(schedules::list))
            .route("/admin/schedules/{name}/{action}", post(schedules::act))
            .route("/admin/versions", get(versions::list))
            .route("/admin/versions/move", post(versions::move_on))
            .route_layer(from_fn(wire::refuse_parameters))
            .route("/admin/audit", get(audit::list))
            .route("/admin/tenants", get(tenants::list))
            .route("/admin/changes", get(changes::follow))
            .route("/admin/overview", get(overview::show))
            .route("/admin/tasks", get(list::show))
            .route("/admin/tasks/{id}", get(detail::show))
            .route("/admin/tasks/{id}/artifacts", get(pieces::artifacts))
            .route("/admin/tasks/{id}/history", get(pieces::history))
            .route("/admin/tasks/{id}/part", get(pieces::part))
            .route("/admin/tasks/{id}/parts", get(pieces::parts))
            .route("/admin/tasks/{id}/timeline", get(pieces::timeline))
            .route("/admin/tasks/{id}/children", get(conversation::children));
        if let Some(metrics) = metrics {
            routes = routes.route("/metrics", get(move |admin| scrape(admin, metrics)));
        }
        let guarded = routes
            .route_layer(Extension(control))
            .route_layer(from_fn_with_state(self.clone(), audit::record_request))
            .route_layer(from_fn_with_state(operators, guard::guard));
        guarded.with_state(self).merge(console::routes())
    }

    fn node(&self) -> &Node {
        self.supervisor.node()
    }

    async fn row(&self, id: &TaskId) -> Result<TaskRow, Error> {
        limits::check_id("id", id)?;
        self.node().row(id).await
    }
}

/// Sleeps between two rounds of a background loop. The pause grows with the time that the last
/// round took, so the loop stays a small part of the load however many owners there are.
async fn pause_between_rounds(worked: Duration) {
    tokio::time::sleep(Duration::from_secs(5).max(worked * 20).min(Duration::from_mins(5))).await;
}

async fn scrape(State(admin): Shared, metrics: PrometheusHandle) -> impl IntoResponse {
    admin.refresh_gauges().await;
    ([("content-type", "text/plain; version=0.0.4")], metrics.render())
}
