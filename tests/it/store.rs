//! The stores that come with the crate keep the rules of the `Store` trait.

use taskhold::store::{self, conformance};

use crate::support::Database;

#[tokio::test]
async fn the_store_passes_the_conformance_suite() {
    let database = Database::new().await;
    let store = store::open(database.url()).await.unwrap();
    conformance::run(&*store).await.unwrap();
}
