//! Webhook receivers on loopback: one that records what it is sent, and one that never answers.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::client::{Event, State, Transcript};
use crate::wait::patiently;

/// A taskhold.toml that lets webhooks reach these receivers.
pub const CONFIG: &str = r#"
[push]
allow = ["127.0.0.0/8"]

[tenants.default]
agent = "demo"
"#;

pub struct Receiver {
    pub url: String,
    inbox: watch::Sender<Inbox>,
    _listener: JoinSet<()>,
}

#[derive(Default)]
struct Inbox {
    /// Delivery is at least once, so a repeat is no fault. It is not counted either.
    delivery_ids: HashSet<Vec<u8>>,
    tasks: HashMap<String, Transcript>,
    fault: Option<anyhow::Error>,
}

impl Receiver {
    pub async fn start() -> Result<Self> {
        let inbox = watch::Sender::new(Inbox::default());
        let shared = inbox.clone();
        let (url, listener) =
            listen(Ipv4Addr::LOCALHOST, move |socket| answer(socket, shared.clone())).await?;
        Ok(Self { url, inbox, _listener: listener })
    }

    pub fn deliveries(&self) -> usize {
        self.inbox.borrow().delivery_ids.len()
    }

    /// Waits for the final event of a task, and takes what its deliveries added up to.
    pub async fn take(&self, task: &str) -> Result<Transcript> {
        let settled = |inbox: &Inbox| {
            let state = inbox.tasks.get(task).and_then(|transcript| transcript.state);
            inbox.fault.is_some() || state.is_some_and(State::is_terminal)
        };
        patiently("a task's last webhook", async {
            if let Some(fault) = &self.inbox.subscribe().wait_for(settled).await?.fault {
                bail!("a webhook was malformed: {fault:#}");
            }
            Ok(())
        })
        .await?;
        let mut transcript = None;
        self.inbox.send_modify(|inbox| transcript = inbox.tasks.remove(task));
        transcript.context("a task's webhooks were taken twice")
    }
}

async fn answer(socket: TcpStream, inbox: watch::Sender<Inbox>) {
    let service = service_fn(|request: Request<Incoming>| async {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let id = head.headers.get("webhook-id").map(|id| id.as_bytes());
        inbox.send_modify(|inbox| {
            if let Err(fault) = inbox.record(id, &body) {
                inbox.fault = Some(fault);
            }
        });
        hyper::Result::Ok(Response::new(String::new()))
    });
    // A broken connection is for the sender to retry.
    http1::Builder::new().serve_connection(TokioIo::new(socket), service).await.ok();
}

impl Inbox {
    fn record(&mut self, id: Option<&[u8]>, body: &[u8]) -> Result<()> {
        if self.delivery_ids.insert(id.context("it has no webhook-id")?.to_vec()) {
            let event: Event = serde_json::from_slice(body)?;
            self.tasks.entry(event.task_id().to_owned()).or_default().apply(event);
        }
        Ok(())
    }
}

pub struct HangingReceiver {
    pub url: String,
    held: watch::Sender<usize>,
    _listener: JoinSet<()>,
}

impl HangingReceiver {
    /// It has an address of its own, because taskhold caps deliveries per host.
    pub async fn start() -> Result<Self> {
        let held = watch::Sender::new(0);
        let shared = held.clone();
        let (url, listener) =
            listen(Ipv4Addr::new(127, 0, 0, 2), move |socket| hold(socket, shared.clone())).await?;
        Ok(Self { url, held, _listener: listener })
    }

    /// How many deliveries are waiting for an answer right now.
    pub fn held(&self) -> usize {
        *self.held.borrow()
    }
}

async fn hold(mut socket: TcpStream, held: watch::Sender<usize>) {
    held.send_modify(|held| *held += 1);
    // This ends when the sender gives up, however it does so.
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.ok();
    held.send_modify(|held| *held -= 1);
}

/// Serves each connection until the returned set is dropped.
pub async fn listen<F: Future<Output = ()> + Send + 'static>(
    host: Ipv4Addr,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> Result<(String, JoinSet<()>)> {
    let listener = TcpListener::bind((host, 0)).await?;
    let url = format!("http://{}/", listener.local_addr()?);
    let mut accepting = JoinSet::new();
    accepting.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            socket.set_nodelay(true).ok();
            connections.spawn(serve(socket));
            while connections.try_join_next().is_some() {}
        }
    });
    Ok((url, accepting))
}
