//! Fills a store with finished tasks, for the scenarios about size.
//!
//! taskhold gets every task through a real send. The peer would need most of an hour for that, so
//! SQL copies a row that it really wrote. The copies have ascending ids and no event log, and
//! the peer holds only the large caller's tasks, all of which can only flatter it.

use std::rc::Rc;

use anyhow::Result;
use sqlx::Connection;

use super::{Contender, Database, Engine, Order, Rig, Server, orders};
use crate::client::{Caller, Endpoint, Task, random_id};
use crate::load::Load;
use crate::wait::timed;
use crate::work;

/// The oldest tasks share this context. Every other task has its own.
pub const SHARED_CONTEXT: &str = "shared-context";
pub const SHARED_CONTEXT_TASKS: usize = 100;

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

pub struct LargeStore {
    pub database: Rc<Database>,
    /// A sample of the small tenants' tasks.
    pub orders: Vec<Order>,
    contender: Contender,
    admin_key: String,
}

impl LargeStore {
    async fn empty(rig: &Rig, contender: Contender) -> Result<Self> {
        let database = rig.database(contender).await?;
        Ok(Self { database, orders: Vec::new(), contender, admin_key: random_id() })
    }

    /// A database with as many tenants as a large store has, and no tasks.
    pub async fn tenants_alone(rig: &Rig) -> Result<Rc<Database>> {
        let store = Self::empty(rig, Contender::TASKHOLD).await?;
        let server = store.start(rig).await?;
        orders::create_tenants(&store.admin(&server)?, rig.plan.tenants()).await?;
        server.stop().await?;
        Ok(store.database)
    }

    pub(super) async fn fill(rig: &Rig, contender: Contender) -> Result<Self> {
        eprintln!("filling the store of {contender}");
        let mut store = Self::empty(rig, contender).await?;
        let server = store.start(rig).await?;
        Load::counted(1, SHARED_CONTEXT_TASKS)
            .run(&server.endpoint, async |client| work::echo_in(client, Some(SHARED_CONTEXT)).await)
            .await?;

        let rest = rig.plan.listed_tasks() - SHARED_CONTEXT_TASKS;
        if let Contender::Peer(engine) = contender {
            let original = work::echo(&mut server.endpoint.connect().await?).await?;
            server.stop().await?;
            copy(&store.database, engine, &original, i64::try_from(rest - 1)?).await?;
        } else {
            let admin = store.admin(&server)?;
            let callers = orders::create_tenants(&admin, rig.plan.tenants()).await?;
            let spread = rig.plan.stored_tasks - rig.plan.listed_tasks();
            let (sample, sent) =
                timed(orders::send(&server.endpoint, rest, &callers, spread)).await?;
            let ((), indexed) = timed(admin.connect().await?.wait_for_index()).await?;
            eprintln!("the sends took {sent:.1} s, and the index {indexed:.1} s more");
            store.orders = sample;
            server.stop().await?;
        }
        store.database.settle()?;
        Ok(store)
    }

    pub async fn start(&self, rig: &Rig) -> Result<Server> {
        match self.contender {
            Contender::Taskhold(_) => rig.start_with(&self.config(), &self.database).await,
            contender => rig.start_on(contender, &self.database).await,
        }
    }

    /// A taskhold.toml for this store. It has no table header, so any setting can be appended.
    pub fn config(&self) -> String {
        let key = &self.admin_key;
        format!("server.admin_key = '{key}'\ntenants.default = {{ agent = 'demo', open = true }}\n")
    }

    /// Where a server on this store takes an operator's calls.
    pub fn admin(&self, server: &Server) -> Result<Endpoint> {
        Ok(server.endpoint.with_caller(Caller::at("/")?.with_token(&self.admin_key)?))
    }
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
