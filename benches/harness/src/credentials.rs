//! A throwaway RSA key from `openssl`, with a certificate for TLS and an issuer of RS256 tokens.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hyper::Response;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::receiver::listen;

const AUDIENCE: &str = "benchmarks";
const KEY_ID: &str = "first";
const TOKEN_SECONDS: u64 = 24 * 60 * 60;

pub struct Keys(TempDir);

impl Keys {
    pub fn create(directory: TempDir) -> Result<Self> {
        let keys = Self(directory);
        keys.openssl(
            "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=bench \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
        )?;
        Ok(keys)
    }

    pub fn certificate(&self) -> PathBuf {
        self.0.path().join("certificate.pem")
    }

    pub fn private_key(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }

    fn modulus(&self) -> Result<Vec<u8>> {
        let line = String::from_utf8(self.openssl("rsa -in key.pem -noout -modulus")?)?;
        let hex = line.trim().strip_prefix("Modulus=").context("openssl printed no modulus")?;
        hex.as_bytes()
            .chunks(2)
            .map(|pair| Ok(u8::from_str_radix(str::from_utf8(pair)?, 16)?))
            .collect()
    }

    fn sign(&self, text: &str) -> Result<Vec<u8>> {
        fs::write(self.0.path().join("unsigned"), text)?;
        self.openssl("dgst -sha256 -sign key.pem unsigned")
    }

    fn openssl(&self, arguments: &str) -> Result<Vec<u8>> {
        let mut command = Command::new("openssl");
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        let output = command.output().context("running openssl; is it installed?")?;
        ensure!(output.status.success(), "openssl: {}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    }
}

/// An identity provider on loopback. It answers every request with its key set.
pub struct Issuer {
    /// A taskhold.toml whose default tenant takes only this issuer's tokens.
    pub config: String,
    pub token: String,
    _listener: JoinSet<()>,
}

impl Issuer {
    pub async fn start(keys: &Keys) -> Result<Self> {
        let modulus = BASE64.encode(keys.modulus()?);
        let key = json!({ "kty": "RSA", "alg": "RS256", "kid": KEY_ID, "n": modulus, "e": "AQAB" });
        let key_set = json!({ "keys": [key] }).to_string();
        let (url, listener) =
            listen(Ipv4Addr::LOCALHOST, move |socket| serve(socket, key_set.clone())).await?;

        let expires = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() + TOKEN_SECONDS;
        let header = json!({ "alg": "RS256", "typ": "JWT", "kid": KEY_ID });
        let claims = json!({ "iss": url, "aud": AUDIENCE, "sub": "ada", "exp": expires });
        let unsigned = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        Ok(Self {
            config: format!(
                "tenants.default.agent = 'demo'\n\
                 jwt = [{{ issuer = '{url}', audience = '{AUDIENCE}', jwks_url = '{url}keys' }}]"
            ),
            token: format!("{unsigned}.{}", BASE64.encode(keys.sign(&unsigned)?)),
            _listener: listener,
        })
    }
}

async fn serve(socket: TcpStream, key_set: String) {
    let service = service_fn(|_| async { hyper::Result::Ok(Response::new(key_set.clone())) });
    http1::Builder::new().serve_connection(TokioIo::new(socket), service).await.ok();
}
