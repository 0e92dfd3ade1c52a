//! `taskhold dev`: a server, and a worker that is replaced whenever its code changes.
//!
//! The agent's [`language`] gives the two commands that [`reloader`] runs.

mod language;
mod node;
mod process;
mod python;
mod reloader;

use std::{
    env, fs, io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    time::Duration,
};

use taskhold_core::{Tenant, push::SecretKey};

use self::{
    language::Source,
    reloader::{Reloader, Watcher},
};
use super::{
    failure::{Failure, Result},
    logging::Logging,
    screen::Screen,
};
use crate::{
    StartError,
    config::{self, DevWorker, Overrides},
    server::stop_signal,
};

/// The folder that holds the database.
const FOLDER: &str = ".taskhold";
const SECRET: &str = "WORKER_SECRET";
/// This is short because someone is waiting at Ctrl-C. A step that it cuts off runs again later.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "\
Tasks are kept in the folder .taskhold. If there is a taskhold.toml, only its agents are used.")]
pub(super) struct Dev {
    /// The agent, such as agent:app for the object `app` in agent.py, or agent.ts
    #[arg(value_name = "MODULE:APP|FILE")]
    agent: Source,

    /// The loopback address to listen on
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080", value_parser = loopback)]
    listen: SocketAddr,

    #[command(flatten)]
    pub logging: Logging,
}

impl Dev {
    pub(super) async fn run(self, screen: &mut Screen) -> Result {
        let stop = stop_signal().map_err(StartError::Signals)?;
        let language = self.agent.clone().language()?;
        let watcher = Watcher::start(language.watcher(), language.advice_on_installing()).await?;

        let secret = env::var(SECRET).ok().filter(|secret| !secret.is_empty());
        let secret = secret.unwrap_or_else(|| SecretKey::generate().to_hex());
        let address = free_address().map_err(|error| {
            Failure::input(format!("Cannot find a port for the worker: {error}"))
        })?;
        let mut command = language.worker(address);
        command.env(SECRET, &secret);

        let builder = config::load(&Overrides {
            listen: Some(self.listen),
            database: Some(format!("sqlite://{FOLDER}/tasks.db")),
            dev_worker: Some(DevWorker { name: language.name(), address, secret }),
            ..Overrides::default()
        })?;
        let worker = builder.tenants[Tenant::DEFAULT].agent.worker().cloned();
        let worker = worker.expect("the default tenant was given a worker");
        make_folder().map_err(|error| Failure::input(format!("Cannot write {FOLDER}: {error}")))?;
        let server = builder.drain_timeout(DRAIN_TIMEOUT).start().await?;
        let url = server.url();
        screen.lines(&format!(
            "taskhold is listening on {url}\nChat with your agent in the console: {url}/console"
        ))?;
        screen.note(&format!("Running {language}. Tasks are kept in {FOLDER}."));

        let mut reloader = Reloader::new(watcher, command, address, worker);
        let result = tokio::select! {
            () = stop => Ok(()),
            result = reloader.run(screen) => result,
        };
        // The server stops first, so that it does not take the worker's end for a crash.
        server.stop().await;
        reloader.stop().await;
        result
    }
}

fn free_address() -> io::Result<SocketAddr> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()
}

fn make_folder() -> io::Result<()> {
    fs::create_dir_all(FOLDER)?;
    fs::write(Path::new(FOLDER).join(".gitignore"), "*\n")
}

fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    match text.parse::<SocketAddr>() {
        Ok(address) if address.ip().is_loopback() => Ok(address),
        Ok(_) => Err("`dev` asks for no key, so it listens on loopback only; use `taskhold serve`"),
        Err(_) => Err("expected an address such as 127.0.0.1:8080"),
    }
}
