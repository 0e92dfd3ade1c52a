//! Where tasks are kept: the stores that come with taskhold, and the traits for writing another.
//!
//! To write your own store, implement [`Store`] and test it with [`conformance`]. docs/stores.md is
//! the guide.

#[cfg(all(feature = "cli", feature = "postgres", feature = "sqlite"))]
mod copy;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::sync::Arc;

pub use taskhold_core::store::*;

#[cfg(all(feature = "cli", feature = "postgres", feature = "sqlite"))]
pub(crate) use self::copy::copy;
#[cfg(feature = "postgres")]
pub use self::postgres::PostgresStore;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub use self::sql::SqlStore;
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStore;

/// The schemes of the URLs that [`open`] knows.
pub(crate) const SCHEMES: [&str; 3] = ["sqlite", "postgres", "postgresql"];

/// Opens the store at `sqlite://PATH` or `postgres://...`, and applies its migrations.
pub async fn open(url: &str) -> Result<Arc<dyn Store>> {
    let missing = |feature| format!("this program was built without the `{feature}` feature");
    let problem = match url.split_once("://") {
        #[cfg(feature = "sqlite")]
        Some(("sqlite", path)) if !path.is_empty() => {
            return Ok(Arc::new(SqliteStore::open(path).await?));
        }
        #[cfg(feature = "postgres")]
        Some(("postgres" | "postgresql", _)) => {
            return Ok(Arc::new(PostgresStore::connect(url).await?));
        }
        Some(("sqlite", _)) if !cfg!(feature = "sqlite") => missing("sqlite"),
        Some((scheme, _)) if ["postgres", "postgresql"].contains(&scheme) => missing("postgres"),
        _ => "give the database as sqlite://PATH or postgres://...".into(),
    };
    Err(StoreError::Setup(problem))
}
