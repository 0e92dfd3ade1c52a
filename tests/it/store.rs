//! The stores that come with the crate keep the rules of the `Store` trait.

use taskhold::store::{self, conformance};

use crate::support::Database;

#[tokio::test]
async fn the_store_passes_the_conformance_suite() {
    let database = Database::new().await;
    let store = store::open(database.url()).await.unwrap();
    conformance::run(&*store).await.unwrap();
}

#[tokio::test]
async fn a_database_that_is_newer_than_the_program_is_refused() {
    let database = Database::new().await;
    store::open(database.url()).await.unwrap().close().await;
    let from_the_future = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                           VALUES (999, 'later', true, (SELECT checksum FROM _sqlx_migrations LIMIT 1), 0)";
    database.connect().await.execute(from_the_future).await;

    let error = store::open(database.url()).await.err().unwrap().to_string();
    assert!(error.contains("format 999") && error.contains("upgrade"), "{error}");
}
