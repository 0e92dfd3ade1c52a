//! Accepts connections, serves HTTP/1.1 or HTTP/2 on each, and closes them gracefully at shutdown.

use std::{
    collections::HashMap,
    io,
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{extract::ConnectInfo, http::Request};
use futures_util::TryFutureExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use metrics::{counter, gauge};
use taskhold_core::budget::Link;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
    task::{self, JoinSet},
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::{Runtime, StartError, Tls, front::Front};
use crate::busy::retry_while_busy;

/// How long a connection may go without a request. Most load balancers drop an idle connection
/// after a minute. This is longer, so that they never reuse one that we are closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// How long connections get to send their last bytes at shutdown. Only a connection whose client
/// has stopped reading takes this long.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait when no connection can be accepted.
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// The most that a connection buffers in each direction. Over HTTP/1, a request's head must fit.
const BUFFER_BYTES: usize = 128 << 10;
/// How much a client may send ahead on an HTTP/2 connection. One stream gets half, so that a body
/// which waits for room does not stop the others.
const WINDOW_BYTES: u32 = 1 << 20;

pub(super) struct Listener {
    socket: TcpListener,
    has_tls: bool,
    max_connections: usize,
    pub address: SocketAddr,
}

impl Listener {
    pub(super) async fn bind(
        address: SocketAddr,
        has_tls: bool,
        max_connections: usize,
    ) -> Result<Self, StartError> {
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.listen(4096)
        };
        let failed = |error| StartError::Listen(address, error);
        let socket = retry_while_busy(io::ErrorKind::AddrInUse, listen).await.map_err(failed)?;
        Ok(Self { address: socket.local_addr().map_err(failed)?, socket, has_tls, max_connections })
    }

    pub(super) fn url(&self) -> String {
        format!("{}://{}", if self.has_tls { "https" } else { "http" }, self.address)
    }

    /// Serves until `stop` is canceled. It keeps accepting connections while the runtime drains, so
    /// that `/ready` can report the drain.
    pub(super) async fn serve(self, front: Front, runtime: Runtime, stop: CancellationToken) {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(BUFFER_BYTES);
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(IDLE_TIMEOUT)
            .max_send_buf_size(BUFFER_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .initial_stream_window_size(WINDOW_BYTES / 2)
            .max_concurrent_streams(4096);
        let (http, closing) = (Arc::new(http), CancellationToken::new());

        let mut connections = Connections::default();
        let mut stopped = pin!(async {
            stop.cancelled().await;
            runtime.stop_by().await
        });
        let deadline = loop {
            let is_over_budget = connections.links.len() > self.max_connections;
            if is_over_budget {
                connections.evict();
            }
            tokio::select! {
                deadline = &mut stopped => break deadline,
                Some(()) = connections.next_closed() => {}
                () = sleep(RETRY_AFTER), if is_over_budget => {}
                accepted = self.socket.accept(), if !is_over_budget => match accepted {
                    Ok((socket, peer)) => {
                        let (http, front, closing) = (http.clone(), front.clone(), closing.child_token());
                        let tls = front.tls();
                        let connection = Connection { http, front, peer, closing, link: Arc::default() };
                        connections.spawn(connection, socket, tls);
                    }
                    Err(error) => {
                        // Most likely the rest of the process has used up the file descriptors.
                        tracing::warn!(%error, "could not accept a connection");
                        if error.kind() != io::ErrorKind::ConnectionAborted {
                            connections.evict();
                        }
                        sleep(RETRY_AFTER).await;
                    }
                },
            }
        };
        drop(self.socket);
        closing.cancel();
        let closed = async { while connections.next_closed().await.is_some() {} };
        _ = timeout_at(deadline.min(Instant::now() + CLOSE_TIMEOUT), closed).await;
    }
}

/// The connections that are open.
#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    links: HashMap<task::Id, Arc<Link>>,
}

impl Connections {
    fn spawn(&mut self, connection: Connection, socket: TcpStream, tls: Option<Tls>) {
        let link = connection.link.clone();
        self.links.insert(self.tasks.spawn(connection.open(socket, tls)).id(), link);
        gauge!("taskhold_open_connections").increment(1);
    }

    async fn next_closed(&mut self) -> Option<()> {
        let closed = self.tasks.join_next_with_id().await?;
        self.links.remove(&closed.map_or_else(|error| error.id(), |(id, ())| id));
        gauge!("taskhold_open_connections").decrement(1);
        Some(())
    }

    /// Closes idle connections, unless some are closing already. Choosing them means looking at
    /// all, so several go at a time.
    fn evict(&self) {
        let links = || self.links.values().map(|link| &**link);
        if !links().any(|link| link.cut.is_cancelled()) {
            let evicted = Link::evict(links(), self.links.len().div_ceil(64));
            counter!("taskhold_connections_evicted_total").increment(evicted as u64);
        }
    }
}

struct Connection {
    http: Arc<auto::Builder<TokioExecutor>>,
    front: Front,
    peer: SocketAddr,
    closing: CancellationToken,
    link: Arc<Link>,
}

impl Connection {
    async fn open(self, socket: TcpStream, tls: Option<Tls>) {
        _ = socket.set_nodelay(true);
        let Some(Tls(acceptor)) = tls else { return self.serve_http(socket).await };
        // Boxed, so that the future of a plain connection does not include the memory that TLS
        // needs.
        let secured = Box::pin(async {
            let handshake = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket));
            let handshake = self.link.cut.run_until_cancelled(handshake);
            match self.closing.run_until_cancelled(handshake).await.flatten() {
                Some(Ok(Ok(socket))) => self.serve_http(socket).await,
                Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
                Some(Err(_)) | None => {}
            }
        });
        secured.await;
    }

    async fn serve_http(self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self { http, front, peer, closing, link } = self;
        let got_request = AtomicBool::new(false);
        let service = service_fn(|mut request: Request<Incoming>| {
            got_request.store(true, Ordering::Relaxed);
            request.extensions_mut().insert(ConnectInfo(peer));
            request.extensions_mut().insert(link.clone());
            link.note_request();
            // Only an operator gets a successful reply at these paths.
            let path = request.uri().path();
            let operator =
                (path.starts_with("/admin/") || path == "/metrics").then(|| link.clone());
            front.router().oneshot(request).inspect_ok(move |response| {
                if let Some(link) = operator.filter(|_| response.status().is_success()) {
                    link.note_operator();
                }
            })
        });
        // Closes a connection that never sends a request. hyper's own timeout starts only once it
        // knows which version of HTTP the client uses.
        let no_request_timeout = async {
            sleep(IDLE_TIMEOUT).await;
            if got_request.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        let mut connection = pin!(http.serve_connection(TokioIo::new(socket), service));
        tokio::select! {
            biased;
            _ = connection.as_mut() => {}
            () = no_request_timeout => {}
            () = link.cut.cancelled() => {}
            () = closing.cancelled() => {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
            }
        }
    }
}
