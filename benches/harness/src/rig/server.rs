//! One running server: its process, and what the kernel says that it uses.
//!
//! Dropping a `Server` is `kill -9`. If it had already died, its log is printed.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

use super::{Contender, Database, Rig, free_address};
use crate::client::Endpoint;
use crate::wait::until;

pub(super) enum Settings<'a> {
    Default,
    /// The text of a configuration file.
    Config(&'a str),
    /// The same, for a server that then speaks TLS with this certificate.
    Tls {
        config: &'a str,
        certificate: &'a Path,
    },
    /// The defaults, but for any limit that would refuse a stream this long.
    RoomForChunks(usize),
}

pub struct Server {
    pub endpoint: Endpoint,
    /// How long it took from launch to ready.
    pub ready_after: Duration,
    pub(super) address: SocketAddr,
    pub contender: Contender,
    /// The worker that it calls, which ends with it.
    pub(super) worker: Option<Box<Server>>,
    process: Child,
    stopped: bool,
    directory: TempDir,
    _database: Rc<Database>,
}

impl Server {
    pub(super) async fn start(
        rig: &Rig,
        contender: Contender,
        database: &Rc<Database>,
        settings: Settings<'_>,
    ) -> Result<Self> {
        let address = free_address()?;
        let directory = rig.directory()?;
        let log = File::create(directory.path().join("log"))?;
        let mut command = contender.command(rig, address, database)?;
        command.current_dir(&directory).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        match settings {
            Settings::Config(config) | Settings::Tls { config, .. } => {
                fs::write(directory.path().join("config.toml"), config)?;
                let flag =
                    if contender == Contender::Restate { "--config-file" } else { "--config" };
                command.args([flag, "config.toml"]);
            }
            Settings::RoomForChunks(chunks) if contender.is_the_peer() => {
                command.args(["--longest-stream", &chunks.to_string()]);
            }
            Settings::RoomForChunks(_) | Settings::Default => {}
        }
        // Granian serves from a child process, which has to be killed with it.
        command.process_group(0);
        let endpoint = match settings {
            Settings::Tls { certificate, .. } => Endpoint::new(address).over_tls(certificate)?,
            _ => Endpoint::new(address),
        };

        let launched = Instant::now();
        let mut server = Self {
            process: command.spawn().with_context(|| format!("starting {contender}"))?,
            endpoint,
            ready_after: Duration::ZERO,
            stopped: false,
            worker: None,
            address,
            contender,
            directory,
            _database: database.clone(),
        };
        until("a server to be ready", Duration::from_millis(1), async || server.is_ready().await)
            .await?;
        server.ready_after = launched.elapsed();
        Ok(server)
    }

    /// Stops it as an operator would.
    pub async fn stop(mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.process), Signal::TERM)?;
        let exited = async || Ok(self.process.try_wait()?.is_some());
        until("a server to stop", Duration::from_millis(10), exited).await?;
        self.stopped = true;
        Ok(())
    }

    /// Resident bytes.
    pub fn memory(&self) -> Result<f64> {
        let statm = self.proc("statm")?;
        let pages: f64 = statm.split(' ').nth(1).context("no resident size in statm")?.parse()?;
        Ok(pages * page_size() as f64)
    }

    /// Seconds spent on a core, in user and kernel mode.
    pub fn cpu_time(&self) -> Result<f64> {
        // The program's name may hold spaces, so fields are counted from its closing bracket.
        let stat = self.proc("stat")?;
        let (_, fields) = stat.rsplit_once(") ").context("no program name in stat")?;
        let ticks = fields.split(' ').skip(11).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? / clock_ticks_per_second() as f64)
    }

    fn proc(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(format!("/proc/{}/{file}", self.process.id()))?)
    }

    async fn is_ready(&mut self) -> Result<bool> {
        if let Some(status) = self.process.try_wait()? {
            bail!("{} did not start ({status})", self.contender);
        }
        let Ok(mut client) = self.endpoint.connect().await else { return Ok(false) };
        // The peers have no such route, and only listen once they can serve.
        Ok(!self.contender.is_taskhold() || client.is_ready().await?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.stopped {
            return;
        }
        if let Ok(Some(status)) = self.process.try_wait() {
            let log = fs::read_to_string(self.directory.path().join("log")).unwrap_or_default();
            eprintln!("{} ended by itself ({status}), having written:\n{log}", self.contender);
        }
        kill_process_group(Pid::from_child(&self.process), Signal::KILL).ok();
        self.process.wait().ok();
    }
}
