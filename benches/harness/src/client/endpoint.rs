//! Where a server listens, who is calling it, and how a connection to it is made.

use std::net::SocketAddr;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::header::HeaderValue;
use hyper::{Request, Response, Uri};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::Client;

/// The path of a tenant, and a credential for it.
#[derive(Clone, Default)]
pub struct Caller {
    pub(super) path: Uri,
    pub(super) authorization: Option<HeaderValue>,
}

impl Caller {
    pub fn at(path: &str) -> Result<Self> {
        Ok(Self { path: path.parse()?, authorization: None })
    }

    pub fn with_token(self, token: &str) -> Result<Self> {
        Ok(Self { authorization: Some(format!("Bearer {token}").parse()?), ..self })
    }
}

/// Where one tenant of a server takes calls.
#[derive(Clone)]
pub struct Endpoint {
    address: SocketAddr,
    caller: Caller,
    link: Link,
}

#[derive(Clone)]
enum Link {
    Http1,
    Http2,
    #[cfg(feature = "tls")]
    Tls(super::tls::Connector),
}

impl Endpoint {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, caller: Caller::default(), link: Link::Http1 }
    }

    pub fn tenant(&self, name: &str) -> Result<Self> {
        Ok(self.with_caller(Caller::at(&format!("/{name}"))?))
    }

    pub fn with_caller(&self, caller: Caller) -> Self {
        Self { caller, ..self.clone() }
    }

    pub fn over_http2(&self) -> Self {
        Self { link: Link::Http2, ..self.clone() }
    }

    #[cfg(feature = "tls")]
    pub fn over_tls(self, certificate: &Path) -> Result<Self> {
        Ok(Self { link: Link::Tls(super::tls::Connector::trusting(certificate)?), ..self })
    }

    #[cfg(not(feature = "tls"))]
    pub fn over_tls(self, _certificate: &Path) -> Result<Self> {
        anyhow::bail!("the harness was built without its feature `tls`; use benches/run")
    }

    pub async fn connect(&self) -> Result<Client> {
        let address = self.address;
        let socket = TcpStream::connect(address)
            .await
            .with_context(|| format!("connecting to {address}"))?;
        socket.set_nodelay(true)?;
        let sender = match &self.link {
            Link::Http1 => Sender::http1(socket).await?,
            Link::Http2 => Sender::http2(socket).await?,
            #[cfg(feature = "tls")]
            Link::Tls(connector) => Sender::http1(connector.connect(socket).await?).await?,
        };
        Ok(Client { sender, host: address.to_string().parse()?, caller: self.caller.clone() })
    }
}

impl FromStr for Endpoint {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> Result<Self> {
        let url: Uri = url.parse()?;
        let address = url
            .authority()
            .and_then(|authority| authority.as_str().parse::<SocketAddr>().ok())
            .filter(|address| address.ip().is_loopback() && url.scheme_str() == Some("http"))
            .context("load only goes to loopback: give a URL like http://127.0.0.1:8080")?;
        Ok(Self::new(address).with_caller(Caller::at(url.path())?))
    }
}

/// One connection. It is driven in the background, and if it fails, so does the call that uses it.
pub(super) enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Sender {
    async fn http1(socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<Self> {
        let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(Self::Http1(sender))
    }

    async fn http2(socket: TcpStream) -> Result<Self> {
        let (sender, connection) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(Self::Http2(sender))
    }

    pub(super) async fn send(
        &mut self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>> {
        Ok(match self {
            Self::Http1(sender) => {
                sender.ready().await?;
                sender.send_request(request).await?
            }
            Self::Http2(sender) => sender.send_request(request).await?,
        })
    }
}
