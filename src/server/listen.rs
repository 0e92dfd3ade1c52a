//! Accepts connections, serves HTTP/1.1 or HTTP/2 on each, and closes them gracefully at shutdown.

use std::{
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
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinSet,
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

pub(super) struct Listener {
    socket: TcpListener,
    has_tls: bool,
    pub address: SocketAddr,
}

impl Listener {
    pub(super) async fn bind(address: SocketAddr, has_tls: bool) -> Result<Self, StartError> {
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.listen(4096)
        };
        let failed = |error| StartError::Listen(address, error);
        let socket = retry_while_busy(io::ErrorKind::AddrInUse, listen).await.map_err(failed)?;
        Ok(Self { address: socket.local_addr().map_err(failed)?, socket, has_tls })
    }

    pub(super) fn url(&self) -> String {
        format!("{}://{}", if self.has_tls { "https" } else { "http" }, self.address)
    }

    /// Serves until `stop` is canceled. It keeps accepting connections while the runtime drains, so
    /// that `/ready` can report the drain.
    pub(super) async fn serve(self, front: Front, runtime: Runtime, stop: CancellationToken) {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(IDLE_TIMEOUT)
            .max_concurrent_streams(4096);
        let (http, closing) = (Arc::new(http), CancellationToken::new());

        let mut connections = JoinSet::new();
        let mut stopped = pin!(async {
            stop.cancelled().await;
            runtime.stop_by().await
        });
        let deadline = loop {
            tokio::select! {
                deadline = &mut stopped => break deadline,
                Some(_) = connections.join_next() => {}
                accepted = self.socket.accept() => match accepted {
                    Ok((socket, peer)) => {
                        let (http, front, tls) = (http.clone(), front.clone(), front.tls());
                        let connection = Connection { http, front, peer, closing: closing.child_token() };
                        connections.spawn(connection.open(socket, tls));
                    }
                    Err(error) => {
                        // Most likely there are no file descriptors left; some will come free.
                        tracing::warn!(%error, "could not accept a connection");
                        sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        };
        drop(self.socket);
        closing.cancel();
        let closed = async { while connections.join_next().await.is_some() {} };
        _ = timeout_at(deadline.min(Instant::now() + CLOSE_TIMEOUT), closed).await;
    }
}

struct Connection {
    http: Arc<auto::Builder<TokioExecutor>>,
    front: Front,
    peer: SocketAddr,
    closing: CancellationToken,
}

impl Connection {
    async fn open(self, socket: TcpStream, tls: Option<Tls>) {
        _ = socket.set_nodelay(true);
        let Some(Tls(acceptor)) = tls else { return self.serve_http(socket).await };
        // Boxed, so that the future of a plain connection does not include the memory that TLS
        // needs.
        let secured = Box::pin(async {
            let handshake = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket));
            match self.closing.run_until_cancelled(handshake).await {
                Some(Ok(Ok(socket))) => self.serve_http(socket).await,
                Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
                Some(Err(_)) | None => {}
            }
        });
        secured.await;
    }

    async fn serve_http(self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self { http, front, peer, closing } = self;
        let got_request = AtomicBool::new(false);
        let service = service_fn(|mut request: Request<Incoming>| {
            got_request.store(true, Ordering::Relaxed);
            request.extensions_mut().insert(ConnectInfo(peer));
            front.router().oneshot(request)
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
            () = closing.cancelled() => {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
            }
        }
    }
}
