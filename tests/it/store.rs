//! The stores that come with the crate keep the rules of the `Store` trait.

mod sharing;

use std::{collections::BTreeMap, fs};

use sqlx::{Connection, SqliteConnection};
use taskhold::{
    Server,
    agents::Demo,
    model::Timestamp,
    store::{self, DedupKey, conformance},
};

use crate::support::{Database, Embedded, Process};

#[tokio::test]
async fn the_store_passes_the_conformance_suite() {
    let database = Database::new().await;
    let store = store::open(database.url()).await.unwrap();
    conformance::run(&*store).await.unwrap();
}

#[tokio::test]
async fn a_sweep_deletes_the_dedup_records_that_have_expired() {
    let server = Embedded::demo().await;
    server.client().send("Hello").await;
    server.runtime().stop().await;
    let store = store::open(server.database.url()).await.unwrap();
    let mut db = server.database.connect().await;
    if server.database.url().starts_with("sqlite") {
        // A busy server moves its records there, and only that table grows.
        db.execute("INSERT INTO receipts SELECT digest, task_id, at FROM new_receipts").await;
    }
    let mut is_left_after_a_sweep_at = async |now| {
        store.sweep_dedup_records(DedupKey([0; 16]), DedupKey([255; 16]), now).await.unwrap();
        db.finds("SELECT 1 FROM receipts").await
    };
    assert!(is_left_after_a_sweep_at(Timestamp::now()).await);
    assert!(!is_left_after_a_sweep_at(Timestamp::now() + DedupKey::LIFETIME * 2).await);
}

const FROM_THE_FUTURE: &str =
    "INSERT INTO taskhold_migrations (version, description, success, checksum, execution_time)
     VALUES (999, 'later', true, (SELECT checksum FROM taskhold_migrations LIMIT 1), 0)";

/// Leaves a task running, which a server that got as far as recovery would write to.
async fn crash_on(database: &Database) {
    let server = Process::start(database).await;
    server.client().start("steps 1 600000").await;
    database.connect().await.execute(FROM_THE_FUTURE).await;
    server.kill().await;
}

async fn assert_too_new(database: &Database) {
    let start = Embedded::prepare(Server::builder().agent(Demo), database).start();
    let error = start.await.unwrap_err().to_string();
    assert!(error.contains("format 999") && error.contains("upgrade"), "{error}");
}

#[tokio::test]
async fn a_sqlite_file_that_is_newer_than_the_program_is_refused_untouched() {
    let (crashed, backup, closed) = (Database::sqlite(), Database::sqlite(), Database::sqlite());
    let file = |database: &Database| database.dir().join("tasks.db");
    crash_on(&crashed).await;
    for copy in [&backup, &closed] {
        store::SqliteStore::back_up(file(&crashed), file(copy)).await.unwrap();
    }
    let mut db = SqliteConnection::connect(closed.url()).await.unwrap();
    sqlx::query("PRAGMA journal_mode = WAL").execute(&mut db).await.unwrap();
    db.close().await.unwrap();

    for database in [backup, closed, crashed] {
        // The lock is empty, and the shared memory is an index that any reader builds anew.
        let contents = || -> BTreeMap<_, _> {
            let paths = fs::read_dir(database.dir()).unwrap().map(|entry| entry.unwrap().path());
            let kept = paths
                .filter(|path| !path.ends_with("tasks.db.lock") && !path.ends_with("tasks.db-shm"));
            kept.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
        };
        let before = contents();
        assert_too_new(&database).await;
        assert!(contents() == before, "one of {:?} changed, or a file was added", before.keys());
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_postgres_database_that_is_newer_than_the_program_is_refused_untouched() {
    let database = Database::new().await;
    crash_on(&database).await;
    let record_writes = "CREATE TABLE touched (name text);
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN INSERT INTO touched VALUES (TG_TABLE_NAME); RETURN NULL; END $$;
        DO $$ DECLARE name text; BEGIN
            FOR name IN SELECT tablename FROM pg_tables
                        WHERE schemaname = 'public' AND tablename <> 'touched' LOOP
                EXECUTE format('CREATE TRIGGER touch AFTER INSERT OR UPDATE OR DELETE ON %I
                                EXECUTE FUNCTION touch()', name);
            END LOOP;
        END $$";
    let mut rival = database.connect().await;
    rival.execute(record_writes).await;

    assert_too_new(&database).await;
    assert!(!rival.finds("SELECT 1 FROM touched").await);
    rival.execute("DELETE FROM nodes").await;
    assert!(rival.finds("SELECT 1 FROM touched").await, "a write should have been seen");
}
