//! A fresh database for each test.

use std::path::Path;

use sqlx::{Connection, SqliteConnection};
use tempfile::TempDir;

pub struct Database {
    url: String,
    dir: TempDir,
}

impl Database {
    /// A database of the kind that this run of the tests is on.
    pub async fn new() -> Self {
        Self::sqlite()
    }

    pub fn sqlite() -> Self {
        let dir = TempDir::new().unwrap();
        Self { url: format!("sqlite://{}", dir.path().join("tasks.db").display()), dir }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// A folder for the test's own files.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Makes the database refuse writes until the outage is ended.
    pub async fn refuse_writes(&self) -> Outage {
        let mut rival = SqliteConnection::connect(&self.url).await.unwrap();
        sqlx::query("BEGIN IMMEDIATE").execute(&mut rival).await.unwrap();
        Outage(rival)
    }
}

pub struct Outage(SqliteConnection);

impl Outage {
    pub async fn end(self) {
        self.0.close().await.unwrap();
    }
}
