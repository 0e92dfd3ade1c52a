//! One server's database. The harness only looks inside while no server has it open.

use std::fs;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use sqlx::{Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;

use super::{Engine, Postgres};
use crate::client::random_id;

pub enum Database {
    Memory,
    Sqlite(TempDir),
    Postgres { cluster: Rc<Postgres>, name: String },
}

impl Database {
    pub(super) fn create_in(cluster: &Rc<Postgres>) -> Result<Self> {
        let name = format!("bench_{}", random_id());
        cluster.execute("postgres", &format!("CREATE DATABASE {name}"))?;
        Ok(Self::Postgres { cluster: cluster.clone(), name })
    }

    pub(super) fn engine(&self) -> Option<Engine> {
        match self {
            Self::Memory => None,
            Self::Sqlite(_) => Some(Engine::Sqlite),
            Self::Postgres { .. } => Some(Engine::Postgres),
        }
    }

    pub(super) fn url(&self) -> Option<String> {
        match self {
            Self::Memory => None,
            Self::Sqlite(directory) => {
                Some(format!("sqlite://{}/tasks.db", directory.path().display()))
            }
            Self::Postgres { cluster, name } => Some(cluster.url(name)),
        }
    }

    pub(super) async fn sqlite(&self) -> Result<SqliteConnection> {
        Ok(SqliteConnection::connect(&self.url().context("not SQLite")?).await?)
    }

    pub(super) async fn postgres(&self) -> Result<PgConnection> {
        Ok(PgConnection::connect(&self.url().context("not Postgres")?).await?)
    }

    /// Bytes of tables and indexes, without the write-ahead log.
    pub async fn size(&self) -> Result<f64> {
        let bytes: i64 = match self {
            Self::Memory => bail!("a store in memory has no size on disk"),
            Self::Sqlite(_) => {
                let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
                let mut connection = self.sqlite().await?;
                let bytes = sqlx::query_scalar(sql).fetch_one(&mut connection).await?;
                // Closing has to finish before a server opens the file again.
                connection.close().await?;
                bytes
            }
            Self::Postgres { .. } => {
                let sql = "SELECT pg_database_size(current_database())";
                sqlx::query_scalar(sql).fetch_one(&mut self.postgres().await?).await?
            }
        };
        Ok(bytes as f64)
    }

    /// Bytes in SQLite's write-ahead log.
    pub fn log_size(&self) -> Result<f64> {
        let Self::Sqlite(directory) = self else { bail!("only SQLite has a log of its own") };
        let log = fs::metadata(directory.path().join("tasks.db-wal"));
        Ok(log.context("reading the write-ahead log's size")?.len() as f64)
    }

    /// Does now what would otherwise go on in the background of the next measurement.
    pub(super) fn settle(&self) -> Result<()> {
        if let Self::Postgres { cluster, name } = self {
            cluster.execute(name, "VACUUM ANALYZE")?;
            cluster.execute(name, "CHECKPOINT")?;
        }
        Ok(())
    }
}

impl Drop for Database {
    /// A database that stayed would be vacuumed during some other contender's turn.
    fn drop(&mut self) {
        if let Self::Postgres { cluster, name } = self
            && let Err(error) =
                cluster.execute("postgres", &format!("DROP DATABASE {name} (FORCE)"))
        {
            eprintln!("could not drop {name}: {error:#}");
        }
    }
}
