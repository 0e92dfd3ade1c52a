//! Sets servers and databases up for the scenarios. Whatever it makes is gone when it is dropped.

mod contender;
mod database;
mod large;
mod orders;
mod postgres;
mod restate;
mod server;

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, fs};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::sync::{Mutex, OnceCell};

pub use self::contender::{Contender, Engine, Sdk};
pub use self::database::Database;
pub use self::large::{LargeStore, SHARED_CONTEXT, SHARED_CONTEXT_TASKS};
pub use self::orders::Order;
use self::postgres::Postgres;
pub use self::server::Server;
use self::server::Settings;
use crate::client::random_id;
use crate::credentials::Keys;
use crate::plan::Plan;

pub struct Rig {
    pub plan: Plan,
    scratch: PathBuf,
    taskhold: PathBuf,
    /// The folder that holds the Python package.
    python: PathBuf,
    secret_key: String,
    large_stores: Mutex<HashMap<Contender, Rc<LargeStore>>>,
    postgres: OnceCell<Rc<Postgres>>,
}

impl Rig {
    pub fn new(plan: Plan, scratch: &Path) -> Result<Self> {
        let taskhold = env::var("TASKHOLD_BIN").context("set TASKHOLD_BIN, or use benches/run")?;
        Ok(Self {
            plan,
            scratch: fs::canonicalize(scratch).context("--scratch must be a directory")?,
            taskhold: fs::canonicalize(&taskhold)
                .with_context(|| format!("TASKHOLD_BIN is {taskhold}"))?,
            python: in_benches("../python/src"),
            secret_key: random_id() + &random_id(),
            large_stores: Mutex::default(),
            postgres: OnceCell::new(),
        })
    }

    /// A rig with databases of its own, for this build or for the one in `checkout`.
    pub fn with(&self, plan: Plan, checkout: Option<&Path>) -> Result<Self> {
        let mut rig = Self::new(plan, &self.scratch)?;
        if let Some(checkout) = checkout {
            let find = |path| fs::canonicalize(checkout.join(path)).context(path);
            (rig.taskhold, rig.python) = (find("target/release/taskhold")?, find("python/src")?);
        }
        Ok(rig)
    }

    /// An empty database of the kind that `contender` runs on.
    pub async fn database(&self, contender: Contender) -> Result<Rc<Database>> {
        Ok(Rc::new(match contender.engine() {
            None => Database::Memory,
            Some(Engine::Sqlite) => Database::Sqlite(self.directory()?),
            Some(Engine::Postgres) => {
                let start = async || anyhow::Ok(Rc::new(Postgres::start(self.directory()?).await?));
                Database::create_in(self.postgres.get_or_try_init(start).await?)?
            }
        }))
    }

    /// A database with the plan's number of finished tasks. It is filled once and then shared.
    pub async fn large_store(&self, contender: Contender) -> Result<Rc<LargeStore>> {
        let mut stores = self.large_stores.lock().await;
        if let Some(store) = stores.get(&contender) {
            return Ok(store.clone());
        }
        let store = Rc::new(LargeStore::fill(self, contender).await?);
        stores.insert(contender, store.clone());
        Ok(store)
    }

    /// Starts `contender` with its default settings on an empty database.
    pub async fn start(&self, contender: Contender) -> Result<Server> {
        self.start_on(contender, &self.database(contender).await?).await
    }

    pub async fn start_on(&self, contender: Contender, database: &Rc<Database>) -> Result<Server> {
        Server::start(self, contender, database, Settings::Default).await
    }

    /// Starts `contender` on an empty database, able to serve a stream of `chunks`.
    pub async fn start_for_stream(&self, contender: Contender, chunks: usize) -> Result<Server> {
        let database = self.database(contender).await?;
        Server::start(self, contender, &database, Settings::RoomForChunks(chunks)).await
    }

    /// Starts taskhold with `config` as its taskhold.toml.
    pub async fn start_with(&self, config: &str, database: &Rc<Database>) -> Result<Server> {
        let engine = database.engine().context("taskhold needs a database")?;
        Server::start(self, Contender::Taskhold(engine), database, Settings::Config(config)).await
    }

    /// Starts taskhold on an empty SQLite database, behind TLS.
    pub async fn start_with_tls(&self, keys: &Keys) -> Result<Server> {
        let (certificate, key) = (&keys.certificate(), keys.private_key());
        let config = &format!("server.tls = {{ cert = {certificate:?}, key = {key:?} }}");
        let database = self.database(Contender::TASKHOLD).await?;
        Server::start(self, Contender::TASKHOLD, &database, Settings::Tls { config, certificate })
            .await
    }

    /// Starts `contender` on an empty database, with the agent that is written with `sdk`.
    pub async fn start_agent(&self, contender: Contender, sdk: Sdk) -> Result<Server> {
        match contender {
            Contender::Taskhold(_) => {
                self.start_with_worker(sdk, "", &self.database(contender).await?).await
            }
            Contender::Restate => restate::start(self, sdk).await,
            _ => self.start(contender).await,
        }
    }

    /// Starts taskhold and the worker that is its agent, with more `settings` for that agent.
    pub async fn start_with_worker(
        &self,
        sdk: Sdk,
        settings: &str,
        database: &Rc<Database>,
    ) -> Result<Server> {
        let worker = self.start(Contender::Worker(sdk)).await?;
        let (address, secret) = (worker.address, &self.secret_key);
        let config = format!(
            r#"
            tenants.default.agent = "worker"
            [agents.worker]
            kind = "http"
            url = "http://{address}/"
            secret = "{secret}"
            {settings}
            "#
        );
        let mut server = self.start_with(&config, database).await?;
        server.worker = Some(Box::new(worker));
        Ok(server)
    }

    pub fn directory(&self) -> Result<TempDir> {
        Ok(TempDir::with_prefix_in("taskhold-bench-", &self.scratch)?)
    }
}

/// A path under benches/.
pub fn in_benches(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}
