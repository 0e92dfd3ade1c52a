//! Fills a store with finished tasks, for the scenarios about size.
//!
//! taskhold gets every task through a real send. The peer would need most of an hour for that, so
//! SQL copies a row that it really wrote. The copies have ascending ids and no event log, which
//! can only flatter it.

use std::rc::Rc;

use anyhow::{Result, bail};
use sqlx::Connection;

use super::{Contender, Database, Engine, Rig};
use crate::client::Task;
use crate::load::Load;
use crate::plan::BUSY;
use crate::work;

/// The oldest tasks share this context. Every other task has its own.
pub const SHARED_CONTEXT: &str = "shared-context";
pub const SHARED_CONTEXT_TASKS: usize = 100;

/// More than a busy client's, because larger batches fill the store sooner.
const FILL_CONNECTIONS: usize = 4 * BUSY;

const COPY_IN_SQLITE: &str = "
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < $2),
    copies AS (
        SELECT n, printf('00000000-0000-4000-8000-%012d', n) AS id,
                  printf('00000000-0000-4000-9000-%012d', n) AS context_id
        FROM numbers
    )
    INSERT INTO tasks (id, context_id, state, data, updated_at, created_at)
    SELECT c.id, c.context_id, t.state,
           replace(replace(t.data, t.id, c.id), t.context_id, c.context_id),
           strftime('%Y-%m-%d %H:%M:%f', t.updated_at, printf('+%f seconds', n / 1000.0)),
           t.created_at
    FROM tasks t, copies c WHERE t.id = $1";

const COPY_IN_POSTGRES: &str = "
    WITH copies AS (
        SELECT n, '00000000-0000-4000-8000-' || lpad(n::text, 12, '0') AS id,
                  '00000000-0000-4000-9000-' || lpad(n::text, 12, '0') AS context_id
        FROM generate_series(1, $2) n
    )
    INSERT INTO tasks (id, context_id, state, data, updated_at, created_at)
    SELECT c.id, c.context_id, t.state,
           replace(replace(t.data::text, t.id, c.id), t.context_id, c.context_id)::jsonb,
           t.updated_at + n * interval '1 millisecond',
           t.created_at
    FROM tasks t, copies c WHERE t.id = $1";

pub async fn fill(rig: &Rig, contender: Contender) -> Result<Rc<Database>> {
    eprintln!("storing {} tasks in {contender}", rig.plan.stored_tasks);
    let database = rig.database(contender).await?;
    let server = rig.start_on(contender, &database).await?;
    Load::counted(1, SHARED_CONTEXT_TASKS)
        .run(&server.endpoint, async |client| work::echo_in(client, Some(SHARED_CONTEXT)).await)
        .await?;

    let rest = rig.plan.stored_tasks - SHARED_CONTEXT_TASKS;
    match contender {
        Contender::Taskhold(_) => {
            Load::counted(FILL_CONNECTIONS, rest).run(&server.endpoint, work::echo).await?;
            server.stop().await?;
        }
        Contender::Peer(engine) => {
            let original = work::echo(&mut server.endpoint.connect().await?).await?;
            server.stop().await?;
            copy(&database, engine, &original, i64::try_from(rest - 1)?).await?;
        }
        _ => bail!("there is no way to fill {contender}"),
    }
    database.settle()?;
    Ok(database)
}

async fn copy(database: &Database, engine: Engine, original: &Task, copies: i64) -> Result<()> {
    match engine {
        Engine::Sqlite => {
            let mut connection = database.sqlite().await?;
            let query = sqlx::query(COPY_IN_SQLITE).bind(&original.id).bind(copies);
            query.execute(&mut connection).await?;
            Ok(connection.close().await?)
        }
        Engine::Postgres => {
            let mut connection = database.postgres().await?;
            let query = sqlx::query(COPY_IN_POSTGRES).bind(&original.id).bind(copies);
            query.execute(&mut connection).await?;
            Ok(connection.close().await?)
        }
    }
}
