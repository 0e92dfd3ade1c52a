//! The demo agent's echo and `stream N` on `a2a-protocol-server`, over each of its stores.

use std::net::Ipv4Addr;
use std::sync::Arc;

use a2a_protocol_server::{
    EventEmitter, HandlerLimits, JsonRpcDispatcher, PostgresTaskStore, RequestHandlerBuilder,
    SqliteTaskStore, agent_executor, serve,
};
use a2a_protocol_types::message::Part;
use a2a_protocol_types::task::TaskState;
use anyhow::Result;
use clap::Parser;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};

#[derive(Parser)]
struct Args {
    /// A port on loopback.
    #[arg(long)]
    port: u16,
    /// `sqlite://PATH` or `postgres://...`. Without it, tasks are kept in memory.
    #[arg(long)]
    database: Option<String>,
    /// Sync SQLite at every commit, as taskhold does.
    #[arg(long)]
    synchronous_full: bool,
    /// Make room for a stream of this many chunks. Every task pays for that room, so it is opt-in.
    #[arg(long, value_name = "CHUNKS")]
    longest_stream: Option<usize>,
}

struct Demo;

agent_executor!(Demo, |context, queue| async {
    let emit = EventEmitter::new(context, queue);
    emit.status(TaskState::Working).await?;
    if let Some(chunks) = context.message.text().and_then(peers::chunks) {
        for chunk in chunks {
            let parts = vec![Part::text(chunk.text)];
            emit.artifact("stream", parts, Some(chunk.append), Some(chunk.last)).await?;
        }
    } else {
        emit.artifact("echo", context.message.parts.clone(), None, Some(true)).await?;
    }
    emit.status(TaskState::Completed).await
});

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let mut builder = RequestHandlerBuilder::new(Demo).without_agent_card();
    if let Some(chunks) = args.longest_stream {
        // A reader that falls a whole queue behind is cut off. Status events need slots too.
        let room = chunks + 16;
        builder = builder
            .with_event_queue_capacity(room)
            .with_handler_limits(HandlerLimits::default().with_max_parts_per_artifact(room));
    }
    let builder = match args.database.as_deref() {
        None => builder,
        Some(url) if url.starts_with("postgres:") => {
            builder.with_task_store(PostgresTaskStore::new(url).await?)
        }
        Some(url) if args.synchronous_full => builder.with_task_store(synced_sqlite(url).await?),
        Some(url) => builder.with_task_store(SqliteTaskStore::new(url).await?),
    };
    // `serve` sets TCP_NODELAY by itself.
    let dispatcher = JsonRpcDispatcher::new(Arc::new(builder.build()?));
    Ok(serve((Ipv4Addr::LOCALHOST, args.port), dispatcher).await?)
}

/// The store as the crate would open it, but for `synchronous`.
async fn synced_sqlite(url: &str) -> Result<SqliteTaskStore> {
    let options = url
        .parse::<SqliteConnectOptions>()?
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("secure_delete", "ON");
    let pool = SqlitePoolOptions::new().max_connections(8).connect_with(options).await?;
    Ok(SqliteTaskStore::from_pool(pool).await?)
}
