//! A throwaway Postgres on loopback, with its default settings.

use std::fs::{self, File, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::free_address;
use crate::client::random_id;
use crate::wait::until;

/// Postgres refuses to run as root, so root runs it as this user and group.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    process: Child,
    address: SocketAddr,
    password: String,
    directory: TempDir,
}

impl Postgres {
    pub async fn start(directory: TempDir) -> Result<Self> {
        let home = directory.path();
        let password = random_id();
        fs::set_permissions(home, Permissions::from_mode(0o700))?;
        fs::write(home.join("password"), &password)?;
        if geteuid().is_root() {
            chown(home, Some(NOBODY), Some(NOBODY))?;
            chown(home.join("password"), Some(NOBODY), Some(NOBODY))?;
        }
        run(tool("initdb", home)
            .args(["--pgdata=data", "--username=bench", "--pwfile=password"])
            .args(["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]))?;

        let address = free_address()?;
        let process = tool("postgres", home)
            .args(["-D", "data", "-h", "127.0.0.1", "-p", &address.port().to_string()])
            .args(["-c", "unix_socket_directories="])
            .stderr(File::create(home.join("log"))?)
            .spawn()?;
        let mut postgres = Self { process, address, password, directory };
        until("Postgres to start", Duration::from_millis(50), async || postgres.is_up()).await?;
        Ok(postgres)
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://bench:{}@{}/{database}", self.password, self.address)
    }

    /// This blocks, so that it can be called from `Drop`. Nothing is being timed meanwhile.
    pub fn execute(&self, database: &str, sql: &str) -> Result<()> {
        run(tool("psql", self.directory.path())
            .env("PGPASSWORD", &self.password)
            .args(["--no-psqlrc", "--host=127.0.0.1", "--username=bench", "--dbname", database])
            .args(["--port", &self.address.port().to_string(), "--command", sql]))
    }

    fn is_up(&mut self) -> Result<bool> {
        ensure!(
            self.process.try_wait()?.is_none(),
            "Postgres stopped: {}",
            fs::read_to_string(self.directory.path().join("log"))?
        );
        Ok(self.execute("postgres", "SELECT 1").is_ok())
    }
}

impl Drop for Postgres {
    /// SIGQUIT, unlike SIGKILL, lets it end its own children and free its shared memory.
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            kill_process(Pid::from_child(&self.process), Signal::QUIT).ok();
            self.process.wait().ok();
        }
    }
}

fn tool(name: &str, home: &Path) -> Command {
    let mut command = Command::new(debian_tools().unwrap_or_default().join(name));
    // In a group of its own it does not get Ctrl-C, so it is still there to be cleaned up.
    command.current_dir(home).process_group(0);
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// Debian keeps the server's programs off the PATH, in a directory per version.
fn debian_tools() -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
    versions
        .map(|version| version.path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output =
        command.output().with_context(|| format!("running {program}; is Postgres installed?"))?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
