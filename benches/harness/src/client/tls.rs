//! TLS to a server whose certificate the harness made.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

#[derive(Clone)]
pub struct Connector(TlsConnector);

impl Connector {
    #[expect(deprecated, reason = "ring builds quickly, and no handshake is timed")]
    pub fn trusting(certificate: &Path) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(certificate)?)?;
        let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self(Arc::new(config).into()))
    }

    pub async fn connect(&self, socket: TcpStream) -> Result<TlsStream<TcpStream>> {
        Ok(self.0.connect(socket.peer_addr()?.ip().into(), socket).await?)
    }
}
