//! Makes signed requests to a worker. The reply's lines arrive while the request is still open.

use std::{
    convert::Infallible,
    pin::pin,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use futures_util::{StreamExt, stream};
use reqwest::{
    Body, Client, RequestBuilder, Response, StatusCode,
    header::{CONNECTION, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde_json::json;
use taskhold_client::{outbound, redact};
use taskhold_protocol::{headers, trace::trace_headers};
use tokio::{
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    time::timeout,
};
use url::Url;
use uuid::Uuid;

use super::{
    exchange::Post,
    fault::Fault,
    reply::Reply,
    shared::Connection,
    wire::{PROBE, PROTOCOL, encode},
};
use crate::signature::SigningSecret;

const LINES: &str = "application/x-ndjson";

/// How many heartbeats in a row may be missed before either side treats the other as dead.
const MISSED_HEARTBEATS: u32 = 12;

/// Long enough for a serverless host to start cold.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Endpoint {
    client: Client,
    url: Url,
    secret: SigningSecret,
    pub headers: HeaderMap,
    pub timeout: Duration,
}

impl Endpoint {
    pub(super) fn new(url: Url, secret: &[u8]) -> Self {
        let (client, secret) = (outbound::client(&url), SigningSecret::from_bytes(secret));
        Self { client, url, secret, headers: HeaderMap::new(), timeout: Duration::from_mins(1) }
    }

    pub(super) fn heartbeat(&self) -> Duration {
        self.timeout / MISSED_HEARTBEATS
    }

    pub(super) fn at(&self, url: Url) -> Self {
        let is_same_origin = url.origin() == self.url.origin();
        let headers = if is_same_origin { self.headers.clone() } else { HeaderMap::new() };
        Self { client: outbound::client(&url), url, headers, ..self.clone() }
    }

    /// Starts an attempt, and waits for the reply to begin with no time limit. With `duplex` the
    /// request stays open. But if no reply begins within one heartbeat, the request is ended, in
    /// case a proxy is buffering it.
    pub(super) async fn post(&self, first: Vec<u8>, duplex: bool) -> Result<Post, Fault> {
        let signer = Signer::new(self.secret.clone());
        let request = self.request(&signer, &first).headers(trace_headers());
        let (mut sender, body) = if duplex {
            let (sender, lines) = unbounded_channel();
            _ = sender.send(first);
            (Some(sender), with_heartbeats(lines, self.heartbeat()))
        } else {
            (None, first.into())
        };

        let mut reply = pin!(send(request.body(body)));
        let reply = match timeout(self.heartbeat(), &mut reply).await {
            Ok(reply) => reply,
            Err(_) => {
                sender = None;
                reply.await
            }
        };
        Ok(Post { sender, signer, reply: Reply::new(accepted(reply?)?, self.timeout) })
    }

    /// Starts the request of a shared connection. Returns the name of the process that accepted it,
    /// and its reply.
    pub(super) async fn share(
        &self,
        connection: Arc<Connection>,
    ) -> Result<(HeaderValue, Reply), Fault> {
        let (signer, heartbeat) = (Signer::new(self.secret.clone()), self.heartbeat());
        let first =
            json!({"protocol": PROTOCOL, "shared": true, "heartbeat": heartbeat.as_secs_f64()});
        let first = encode(&first);
        // If the socket were used again, the next connection would reach the same process.
        let request = self.request(&signer, &first).header(CONNECTION, "close");
        let lines = stream::iter([first]).chain(connection.request_lines(signer, heartbeat));
        let request = request.body(Body::wrap_stream(lines.map(Ok::<_, Infallible>)));

        let refused = |why: &str| Fault::Refused(why.into());
        let response = timeout(heartbeat, send(request)).await;
        let response = accepted(response.map_err(|_| refused("the request is buffered"))??)?;
        let process = response.headers().get("taskhold-process").cloned();
        let process = process.ok_or_else(|| refused("its reply names no process"))?;
        Ok((process, Reply::new(response, self.timeout)))
    }

    /// Checks whether the worker would accept an attempt, by sending one in a protocol version that
    /// no worker supports. Returns when the worker's process started, if it reports that.
    pub(super) async fn probe(&self) -> Result<Option<u64>, Fault> {
        let request = self.request(&Signer::new(self.secret.clone()), PROBE).body(PROBE);
        let time_limit = self.timeout.min(PROBE_TIMEOUT);
        let response = timeout(time_limit, send(request)).await;
        let response = response.map_err(|_| Fault::silent_for(time_limit))??;
        let started = response.headers().get("taskhold-started");
        let started = started.and_then(|value| value.to_str().ok()?.parse().ok());
        if response.status() != StatusCode::UPGRADE_REQUIRED {
            accepted(response)?;
        }
        Ok(started)
    }

    fn request(&self, signer: &Signer, first: &[u8]) -> RequestBuilder {
        (self.client.post(self.url.clone()))
            .headers(self.headers.clone())
            .header(CONTENT_TYPE, LINES)
            .header("webhook-id", &signer.token)
            .header("webhook-timestamp", &signer.timestamp)
            .header("webhook-signature", signer.sign(&signer.token, first))
            // This lets a worker reject an unsigned request before it reads any of the body.
            .header("taskhold-signature", signer.sign(&signer.token, b""))
    }
}

#[cfg(test)]
type Network =
    fn(RequestBuilder) -> futures_util::future::BoxFuture<'static, std::io::Result<Response>>;

#[cfg(test)]
thread_local! {
    /// Carries this thread's requests while it runs a simulation.
    pub(crate) static SIMULATED_NETWORK: std::cell::Cell<Option<Network>> = const { std::cell::Cell::new(None) };
}

async fn send(request: RequestBuilder) -> Result<Response, Fault> {
    #[cfg(test)]
    if let Some(send) = SIMULATED_NETWORK.get() {
        return send(request).await.map_err(|error| match error.kind() {
            std::io::ErrorKind::ConnectionRefused => Fault::Down(error.to_string()),
            _ => Fault::Unanswered(error.to_string()),
        });
    }
    request.send().await.map_err(|error| {
        let fault = if error.is_connect() { Fault::Down } else { Fault::Unanswered };
        fault(redact::cause(&error))
    })
}

fn accepted(response: Response) -> Result<Response, Fault> {
    if response.status() != StatusCode::OK {
        return Err(Fault::of_status(response.status()));
    }
    if !headers::has_content_type(response.headers(), LINES) {
        return Err(Fault::Refused(format!("its reply is not {LINES}; check the agent's `url`")));
    }
    Ok(response)
}

/// Signs the lines of one request.
pub(super) struct Signer {
    secret: SigningSecret,
    token: String,
    timestamp: String,
    later_lines: u64,
}

impl Signer {
    fn new(secret: SigningSecret) -> Self {
        // The worker compares this with its own clock, so it ignores time that a test has skipped.
        let timestamp = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string();
        Self { secret, token: Uuid::new_v4().to_string(), timestamp, later_lines: 0 }
    }

    fn sign(&self, id: &str, line: &[u8]) -> String {
        self.secret.sign(id, &self.timestamp, line)
    }

    /// Signs a line that follows the first. Without this signature, someone who had copied a first
    /// line could follow it with forged outcomes.
    pub(super) fn next_line(&mut self, line: &[u8]) -> Vec<u8> {
        self.later_lines += 1;
        let signature = self.sign(&format!("{}/{}", self.token, self.later_lines), line);
        [signature.as_bytes(), b" ", line].concat()
    }
}

fn with_heartbeats(lines: UnboundedReceiver<Vec<u8>>, heartbeat: Duration) -> Body {
    Body::wrap_stream(stream::unfold(lines, move |mut lines| async move {
        let line = timeout(heartbeat, lines.recv()).await.unwrap_or_else(|_| Some(b"\n".into()))?;
        Some((Ok::<_, Infallible>(line), lines))
    }))
}
