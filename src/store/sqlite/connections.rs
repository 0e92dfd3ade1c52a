//! A few connections that share one job, until they are closed.
//!
//! The driver's pool tests each connection as it comes back, which doubles the trips to its thread,
//! and uses them in turn, which keeps every cache cold. Here the first that is free is taken.

use std::time::Duration;

use futures_util::future::{select_all, try_join_all};
use sqlx::{
    ConnectOptions, Connection, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteRow},
};
use tokio::{
    sync::{MappedMutexGuard, Mutex, MutexGuard},
    time::timeout,
};

use super::Query;
use crate::store::{Result, StoreError, sql::Driver};

/// How long a read waits for a connection.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Connections(Box<[Mutex<Option<SqliteConnection>>]>);

impl Connections {
    pub async fn open(options: &SqliteConnectOptions, count: usize) -> sqlx::Result<Self> {
        let connections = try_join_all((0..count).map(|_| options.connect())).await?;
        Ok(Self(connections.into_iter().map(Some).map(Mutex::new).collect()))
    }

    pub async fn lock(&self) -> Result<MappedMutexGuard<'_, SqliteConnection>> {
        let free = match self.0.iter().find_map(|slot| slot.try_lock().ok()) {
            Some(free) => free,
            None => select_all(self.0.iter().map(|slot| Box::pin(slot.lock()))).await.0,
        };
        MutexGuard::try_map(free, Option::as_mut)
            .map_err(|_| StoreError::unavailable("the store is closed"))
    }

    pub async fn read(&self, query: Query<'_>) -> Result<Vec<SqliteRow>> {
        let mut db = timeout(PATIENCE, self.lock()).await.map_err(StoreError::unavailable)??;
        query.fetch_all(&mut *db).await.db()
    }

    pub async fn close(&self) {
        for slot in &self.0 {
            if let Some(connection) = slot.lock().await.take() {
                _ = connection.close().await;
            }
        }
    }
}
