//! The servers under test, and the command that starts each.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fmt};

use anyhow::Result;

use super::{Database, Rig, in_benches, restate};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Engine {
    Sqlite,
    Postgres,
}

impl Engine {
    pub const BOTH: [Self; 2] = [Self::Sqlite, Self::Postgres];
}

/// The language of an agent that runs in a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sdk {
    Python,
    TypeScript,
}

/// "The peer" is `a2a-protocol-server`, the other A2A server in Rust that stores its tasks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Contender {
    Taskhold(Engine),
    Peer(Engine),
    /// The peer on SQLite, syncing every commit as taskhold does.
    PeerSynced,
    PeerInMemory,
    OfficialRust,
    OfficialPython,
    Restate,
    Dbos,
    /// An agent for taskhold to call.
    Worker(Sdk),
    /// The same agent, for Restate to call.
    RestateWorker(Sdk),
}

impl Contender {
    pub const TASKHOLD: Self = Self::Taskhold(Engine::Sqlite);

    pub fn is_taskhold(self) -> bool {
        matches!(self, Self::Taskhold(_))
    }

    pub(super) fn is_the_peer(self) -> bool {
        matches!(self, Self::Peer(_) | Self::PeerSynced | Self::PeerInMemory)
    }

    pub(super) fn engine(self) -> Option<Engine> {
        match self {
            Self::Taskhold(engine) | Self::Peer(engine) => Some(engine),
            Self::PeerSynced => Some(Engine::Sqlite),
            Self::Dbos => Some(Engine::Postgres),
            _ => None,
        }
    }

    pub(super) fn command(
        self,
        rig: &Rig,
        address: SocketAddr,
        database: &Database,
    ) -> Result<Command> {
        let mut command = self.program(rig)?;
        let port = address.port().to_string();
        match self {
            Self::Taskhold(_) => command.env("TASKHOLD_SECRET_KEY", &rig.secret_key).args([
                "serve",
                "--listen",
                &address.to_string(),
            ]),
            Self::Restate => command.env("RESTATE_INGRESS__BIND_ADDRESS", address.to_string()),
            _ => command.args(["--port", &port]),
        };
        match self {
            Self::PeerSynced => command.arg("--synchronous-full"),
            Self::Worker(_) => {
                command.env("PYTHONPATH", &rig.python).env("WORKER_SECRET", &rig.secret_key)
            }
            // The TypeScript SDK would log the start and the end of every run.
            Self::RestateWorker(_) => command.env("RESTATE_LOGGING", "WARN"),
            _ => &mut command,
        };
        match (self, database.url()) {
            (Self::Dbos, Some(url)) => command.env("DATABASE_URL", url),
            (_, Some(url)) => command.args(["--database", &url]),
            (_, None) => &mut command,
        };
        Ok(command)
    }

    fn program(self, rig: &Rig) -> Result<Command> {
        let script = |interpreter: PathBuf, path: &str| {
            let mut command = bare(interpreter);
            command.arg(in_benches(path));
            command
        };
        let python = |path| script(in_benches("target/venv/bin/python"), path);
        let node = |path| script("node".into(), path);
        let built = |name| anyhow::Ok(bare(env::current_exe()?.with_file_name(name)));
        Ok(match self {
            Self::Taskhold(_) => bare(rig.taskhold.clone()),
            Self::Peer(_) | Self::PeerSynced | Self::PeerInMemory => built("protocol-peer")?,
            Self::OfficialRust => built("lf-peer")?,
            Self::OfficialPython => python("peers/python/a2a_sdk_server.py"),
            Self::Restate => bare(restate::binary()?),
            Self::Dbos => python("peers/python/dbos_app.py"),
            Self::Worker(Sdk::Python) => python("peers/python/worker.py"),
            Self::Worker(Sdk::TypeScript) => node("peers/typescript/worker.js"),
            Self::RestateWorker(Sdk::TypeScript) => node("peers/typescript/restate-worker.js"),
            Self::RestateWorker(Sdk::Python) => {
                let mut granian = bare(in_benches("target/venv/bin/granian"));
                granian
                    .args(["--interface=asginl", "--http=2", "--loop=uvloop", "--no-ws"])
                    .arg("restate_worker:app")
                    .env("PYTHONPATH", in_benches("peers/python"));
                granian
            }
        })
    }
}

/// Default settings mean that nothing in the user's environment reaches a server, but for the PATH.
fn bare(program: PathBuf) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "Postgres",
        })
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Taskhold(engine) => write!(f, "taskhold, {engine}"),
            Self::Peer(engine) => write!(f, "a2a-protocol-server, {engine}"),
            Self::PeerSynced => f.write_str("a2a-protocol-server, SQLite FULL"),
            Self::PeerInMemory => f.write_str("a2a-protocol-server, memory"),
            Self::OfficialRust => f.write_str("a2a-server-lf, memory"),
            Self::OfficialPython => f.write_str("a2a-sdk (Python), memory"),
            Self::Restate => f.write_str("Restate"),
            Self::Dbos => f.write_str("DBOS, Postgres"),
            Self::Worker(sdk) => write!(f, "the {sdk:?} worker"),
            Self::RestateWorker(sdk) => write!(f, "Restate's {sdk:?} worker"),
        }
    }
}
