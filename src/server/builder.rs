//! A server's settings, and the three ways to run it.

use std::{
    collections::BTreeMap,
    fmt,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::Router;
use taskhold_core::{
    Directory, Tenant,
    agent::Hosted,
    background::Loops,
    budget::{Budgets, Capacity},
    push::{Policy, PushService, SecretKey},
    reader::TaskReader,
    readiness::{Ping, Readiness},
    schedule::{Schedule, Scheduler},
    service::{Service, Signer},
    store::{Store, TaskRow},
    supervisor::{Settings, Supervisor, TaskCheck, check_tasks},
};
use taskhold_protocol::model::{TenantId, limits};

use super::{
    Runtime, Server, StartError,
    access::{Access, KeyUse},
    check::check_store,
    front::Lasting,
    listen::Listener,
    live::{Live, State},
    records::Records,
    reload::{ConfigFile, hangups},
    stop_signal, telemetry,
};
use crate::{
    admin::{self, Admin},
    store,
};

/// Describes a [`Server`].
#[must_use]
pub struct Builder {
    pub(crate) tenants: BTreeMap<TenantId, Tenant>,
    pub(super) schedules: BTreeMap<String, Schedule>,
    pub(super) access: Access,
    pub(super) database: Database,
    pub(super) listen: SocketAddr,
    pub(super) public_url: Option<String>,
    pub(super) signer: Option<Result<Arc<Signer>, String>>,
    pub(super) node: Settings,
    pub(super) push: Policy,
    pub(super) secret_key: Option<SecretKey>,
    pub(super) max_request_bytes: usize,
    pub(super) max_connections: Option<usize>,
    pub(super) max_buffered_bytes: Option<usize>,
    pub(super) older_dialects: bool,
    pub(super) advertise_grpc: bool,
    pub(super) drain_timeout: Duration,
    pub(crate) file: Option<Arc<dyn ConfigFile>>,
}

pub(super) enum Database {
    Url(String),
    Open(Arc<dyn Store>),
}

impl Database {
    async fn open(&self) -> store::Result<Arc<dyn Store>> {
        match self {
            Self::Url(url) => store::open(url).await,
            Self::Open(store) => Ok(store.clone()),
        }
    }

    pub(super) fn url(&self) -> Option<&str> {
        if let Self::Url(url) = self { Some(url) } else { None }
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            tenants: BTreeMap::new(),
            schedules: BTreeMap::new(),
            access: Access::default(),
            database: Database::Url("sqlite://taskhold.db".into()),
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            public_url: None,
            signer: None,
            node: Settings::default(),
            push: Policy::default(),
            secret_key: None,
            max_request_bytes: limits::REQUEST_BYTES,
            max_connections: None,
            max_buffered_bytes: None,
            older_dialects: true,
            advertise_grpc: false,
            drain_timeout: Duration::from_secs(10),
            file: None,
        }
    }
}

impl Builder {
    /// Serves `agent` as the default tenant's.
    pub fn agent(self, agent: impl Into<Hosted>) -> Self {
        self.tenant(Tenant::new(Tenant::DEFAULT, agent))
    }

    /// Adds a tenant, in place of any earlier one of its id.
    pub fn tenant(mut self, tenant: Tenant) -> Self {
        self.tenants.insert(tenant.id.clone(), tenant);
        self
    }

    /// Adds a schedule, in place of any earlier one of this name.
    pub fn schedule(mut self, name: impl Into<String>, schedule: Schedule) -> Self {
        self.schedules.insert(name.into(), schedule);
        self
    }

    /// Where tasks are kept; `sqlite://taskhold.db` by default.
    pub fn database(self, url: impl Into<String>) -> Self {
        Self { database: Database::Url(url.into()), ..self }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn database_url(self) -> Option<String> {
        self.database.url().map(String::from)
    }

    /// Keeps tasks in a store that is already open. The server closes it when it stops.
    pub fn store(self, store: impl Store) -> Self {
        Self { database: Database::Open(Arc::new(store)), ..self }
    }

    /// The address to listen on; `127.0.0.1:8080` by default. Port 0 takes any free one.
    ///
    /// Beyond loopback, each tenant must have authentication or be declared [open](Tenant::open).
    pub fn listen(self, address: impl Into<SocketAddr>) -> Self {
        Self { listen: address.into(), ..self }
    }

    /// The URL that cards advertise, if clients do not reach the server at its own address.
    pub fn public_url(self, url: impl Into<String>) -> Self {
        Self { public_url: Some(url.into().trim_end_matches('/').into()), ..self }
    }

    /// Signs cards with this private key: P-256, P-384, Ed25519 or RSA, in PKCS #8 PEM. Clients
    /// find the public key by `key_id`.
    pub fn sign_cards(self, pem: impl AsRef<[u8]>, key_id: &str) -> Self {
        Self { signer: Some(Signer::new(pem.as_ref(), key_id).map(Arc::new)), ..self }
    }

    /// The most tasks that run at once over all tenants; 10,000 by default. Others queue on disk.
    pub fn max_running(mut self, tasks: usize) -> Self {
        self.node.max_running = tasks;
        self
    }

    /// The largest request on any transport; 16 MiB by default.
    pub fn max_request_bytes(self, max_request_bytes: usize) -> Self {
        Self { max_request_bytes, ..self }
    }

    /// Whether to serve A2A 0.3, A2A 0.1, toolnexus and the plain endpoints; true by default.
    pub fn older_dialects(self, older_dialects: bool) -> Self {
        Self { older_dialects, ..self }
    }

    /// Whether cards list the gRPC interface, which is served either way. They do not by default,
    /// because Google's ADK refuses a card that lists one.
    pub fn advertise_grpc(self, advertise_grpc: bool) -> Self {
        Self { advertise_grpc, ..self }
    }

    /// The most that one task may store; 256 MiB by default. A task that writes more fails.
    pub fn max_task_bytes(mut self, bytes: usize) -> Self {
        self.node.max_task_bytes = bytes;
        self
    }

    /// Whether operators can search tasks by the words of their messages; true by default. Messages
    /// that arrive while this is off are never indexed.
    pub fn search(mut self, search: bool) -> Self {
        self.node.search = search;
        self
    }

    /// Where webhook deliveries may go; by default, to public addresses only.
    pub fn push_policy(self, push: Policy) -> Self {
        Self { push, ..self }
    }

    /// The key that encrypts stored push configs; `TASKHOLD_SECRET_KEY` by default. With neither,
    /// SQLite keeps a generated one in a file beside the database, and Postgres does not start.
    pub fn secret_key(self, key: SecretKey) -> Self {
        Self { secret_key: Some(key), ..self }
    }

    /// The longest that stopping may take; 10 seconds by default. However short this is, handing
    /// the running tasks back to the database gets up to a second.
    pub fn drain_timeout(self, drain_timeout: Duration) -> Self {
        Self { drain_timeout, ..self }
    }

    /// Serves in the foreground until SIGTERM or Ctrl-C, then drains. Prints where it listens.
    pub async fn run(self) -> Result<(), StartError> {
        let signal = stop_signal().map_err(StartError::Signals)?;
        let default = self.tenants.get(Tenant::DEFAULT);
        let needs_key = default.is_none_or(|tenant| self.authenticates(tenant));
        let hangups = hangups(self.file.is_some()).map_err(StartError::Signals)?;
        let serves_operators = self.access.operator_routes != Some(false);
        let (server, live) = self.start_live().await?;
        let lacks_admin_key = {
            let state = live.state.lock().await;
            serves_operators && state.builder.lacks_admin_key(state.keys)
        };
        print_greeting(&server.url(), needs_key, lacks_admin_key);
        tokio::select! {
            () = signal => {}
            () = live.reload_on(hangups) => {}
        }
        tracing::info!("stopping");
        server.stop().await;
        Ok(())
    }

    /// Serves in the background.
    pub async fn start(self) -> Result<Server, StartError> {
        Ok(self.start_live().await?.0)
    }

    async fn start_live(self) -> Result<(Server, Arc<Live>), StartError> {
        self.check()?;
        let (capacity, has_tls) = (self.capacity(), self.access.tls.is_some());
        let listener = Listener::bind(self.listen, has_tls, capacity.connections).await?;
        let (live, runtime) = self.assemble(listener.url(), capacity, true).await?;
        Ok((Server::spawn(listener, runtime, live.front.clone()), live))
    }

    /// Starts running tasks, and returns the routes for your own axum app to serve.
    ///
    /// It needs the [`public_url`](Self::public_url) at which you will mount them. Mount them with
    /// `nest_service` or `merge`, and call [`Runtime::stop`] before the program ends.
    pub async fn mount(self) -> Result<(Router, Runtime), StartError> {
        self.check()?;
        let url = self.public_url.clone().ok_or_else(|| {
            StartError::Settings("a mounted server needs `public_url`, for its cards".into())
        })?;
        // We cannot tell who can reach the host program's listener, so a key is required.
        if self.access.operator_routes == Some(true) && self.access.admin_key.is_none() {
            return Err(StartError::Settings("mounted operator routes need `admin_key`".into()));
        }
        let capacity = self.capacity();
        let (live, runtime) = self.assemble(url, capacity, false).await?;
        // Timers and recovery stop when the last `Runtime` is dropped, so the routes keep a clone.
        Ok((live.front.router().layer(axum::Extension(runtime.clone())), runtime))
    }

    /// Before a deploy: replays the database's unfinished tasks on this builder's agents, and says
    /// which would be held. It runs no step and changes no task.
    ///
    /// A Postgres database may be in use meanwhile. For SQLite, give it a backup.
    pub async fn check_tasks(self) -> Result<TaskCheck, Box<dyn std::error::Error + Send + Sync>> {
        let store = self.database.open().await?;
        let agent = |row: &TaskRow| {
            let agent = self.tenants.get(&row.owner.tenant)?.agent_named(&row.agent)?;
            Some(agent.code_for(&row.version))
        };
        let check = check_tasks(&TaskReader(store.clone()), agent).await;
        store.close().await;
        Ok(check?)
    }

    async fn assemble(
        self,
        own_url: String,
        capacity: Capacity,
        standalone: bool,
    ) -> Result<(Arc<Live>, Runtime), StartError> {
        self.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let (public_url, url) = self.advertised_url(&own_url)?;
        let mut loops = Loops::default();
        let serves_operators = self.access.operator_routes.unwrap_or(standalone);
        let metrics = serves_operators.then(|| telemetry::install(&mut loops)).flatten();
        taskhold_core::declare_metrics();
        let store = self.database.open().await?;
        check_store(&*store, &self.tenants, !self.schedules.is_empty())?;
        let key = SecretKey::for_store(self.secret_key.clone(), &*store).await?;
        let records = Records::read(&*store).await?;
        self.check_records(&records, &key)?;
        let listed = self.all_served(&records, &key);
        let tenants = Arc::new(Directory::new(listed, self.access.resolver.clone()));
        let keys = KeyUse::of(&tenants, &records);

        let first_ping = Ping::first(&*store).await;
        let supervisor =
            Supervisor::start(store, tenants.clone(), self.node.clone(), &mut loops).await?;
        let node = supervisor.node().clone();
        let readiness = Readiness::new(node.clone(), loops.panics.clone(), first_ping).into();
        let push = PushService::start(node, self.push.clone(), key.clone(), &mut loops);
        let guard = self.guard(&url, &tenants, keys);
        let service = Service::new(supervisor.clone(), push.clone(), guard, public_url);
        let service = Arc::new(service.within(Budgets::new(capacity)));
        let scheduler = Scheduler::start(supervisor.clone(), self.schedules.clone(), &mut loops);
        let admin =
            Admin::start(service.clone(), scheduler.clone(), self.max_request_bytes, &mut loops);

        let lasting = Lasting { tenants, admin, readiness, metrics, serves_operators, own_url };
        let drain_timeout = self.drain_timeout;
        let state = State { builder: self, key, records, keys };
        let live = Live::start(lasting, service, scheduler, state, &mut loops)?;
        Ok((live, Runtime::new(supervisor, push, loops, drain_timeout)))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("listen", &self.listen).finish_non_exhaustive()
    }
}

fn print_greeting(url: &str, needs_key: bool, lacks_admin_key: bool) {
    use std::io::Write;

    const BODY: &str =
        r#"{"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Hello"}]}}"#;
    let key = if needs_key { " -H \"Authorization: Bearer $KEY\"" } else { "" };
    let hint = if lacks_admin_key { format!("\n{}\n", admin::HOW_TO_OPEN) } else { String::new() };
    // Standard output may be closed, which is no reason to stop serving.
    _ = writeln!(
        std::io::stdout(),
        "taskhold is listening on {url}\n\nTry:\n  \
         curl {url}/message:send -H 'Content-Type: application/json'{key} \\\n    -d '{BODY}'\n{hint}"
    );
}
