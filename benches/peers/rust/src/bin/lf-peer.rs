//! The demo agent's echo and `stream N` on `a2a-server-lf`, the official Rust server, in memory.

use std::net::Ipv4Addr;
use std::sync::Arc;

use a2a::{
    A2AError, Artifact, Part, StreamResponse, TaskArtifactUpdateEvent, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};
use a2a_server::jsonrpc::jsonrpc_router;
use a2a_server::{AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore};
use anyhow::Result;
use axum::serve::ListenerExt;
use clap::Parser;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::net::TcpListener;

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

#[derive(Parser)]
struct Args {
    /// A port on loopback.
    #[arg(long)]
    port: u16,
}

struct Demo;

impl AgentExecutor for Demo {
    fn execute(&self, mut task: ExecutorContext) -> Events {
        let parts = task.message.take().map(|message| message.parts).unwrap_or_default();
        let mut events = vec![status(&task, TaskState::Working)];
        match parts.first().and_then(Part::as_text).and_then(peers::chunks) {
            Some(chunks) => events.extend(chunks.map(|chunk| {
                artifact(&task, "stream", vec![Part::text(chunk.text)], chunk.append, chunk.last)
            })),
            None => events.push(artifact(&task, "echo", parts, false, true)),
        }
        events.push(status(&task, TaskState::Completed));
        stream::iter(events).map(Ok).boxed()
    }

    fn cancel(&self, task: ExecutorContext) -> Events {
        stream::iter([Ok(status(&task, TaskState::Canceled))]).boxed()
    }
}

fn status(task: &ExecutorContext, state: TaskState) -> StreamResponse {
    let (task_id, context_id) = task.task_info();
    let status = TaskStatus { state, message: None, timestamp: None };
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id,
        context_id,
        status,
        metadata: None,
    })
}

fn artifact(
    task: &ExecutorContext,
    name: &str,
    parts: Vec<Part>,
    append: bool,
    last: bool,
) -> StreamResponse {
    let (task_id, context_id) = task.task_info();
    StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
        task_id,
        context_id,
        artifact: Artifact {
            artifact_id: name.into(),
            name: Some(name.into()),
            description: None,
            parts,
            metadata: None,
            extensions: None,
        },
        append: Some(append),
        last_chunk: Some(last),
        metadata: None,
    })
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let handler = DefaultRequestHandler::new(Demo, InMemoryTaskStore::new());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await?.tap_io(|socket| {
        if let Err(error) = socket.set_nodelay(true) {
            eprintln!("could not set TCP_NODELAY: {error}");
        }
    });
    Ok(axum::serve(listener, jsonrpc_router(Arc::new(handler))).await?)
}
