//! Puts the parts together, and runs them: in the foreground, in the background, or in your app.

mod access;
mod builder;
mod capacity;
mod check;
mod control;
mod error;
mod front;
mod layers;
mod listen;
mod live;
mod records;
mod reload;
mod runtime;
mod telemetry;
mod tls;

use std::net::SocketAddr;

pub use builder::Builder;
#[cfg(all(unix, feature = "cli"))]
pub(crate) use capacity::raise_open_files;
pub(crate) use check::SettingProblem;
pub use error::StartError;
#[cfg(feature = "cli")]
pub(crate) use reload::ConfigFile;
pub use runtime::Runtime;
pub use tls::Tls;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

/// A server that runs in the background. Dropping it stops it, without waiting for that.
///
/// ```no_run
/// # async fn example() -> Result<(), taskhold::StartError> {
/// use taskhold::{Server, agents::Demo};
///
/// let server = Server::builder().agent(Demo).database("sqlite://tasks.db").start().await?;
/// println!("serving at {}", server.url());
/// server.stop().await;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    url: String,
    runtime: Runtime,
    stop: DropGuard,
    task: TaskTracker,
}

impl Server {
    /// Starts describing a server.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL at which it listens, whatever its cards advertise.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// The handle through which the host program reaches the server's tasks.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Whether it has not finished stopping.
    pub fn is_running(&self) -> bool {
        !self.task.is_empty()
    }

    /// Drains it, and returns once it has stopped. Unfinished tasks resume at the next start.
    pub async fn stop(&self) {
        self.stop.token().cancel();
        self.task.wait().await;
    }

    fn spawn(listener: listen::Listener, runtime: Runtime, front: front::Front) -> Self {
        let (address, url) = (listener.address, listener.url());
        let (stop, task) = (CancellationToken::new(), TaskTracker::new());
        task.spawn(listener.serve(front, runtime.clone(), stop.clone()));
        task.close();
        Self { address, url, runtime, stop: stop.drop_guard(), task }
    }
}

/// Listens for SIGTERM and Ctrl-C from now on. The future resolves at the first of them.
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        Ok(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
