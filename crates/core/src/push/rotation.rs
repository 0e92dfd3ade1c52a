//! Moves the stored push configs from one secret key to the next.

use futures_util::future::try_join_all;

use super::{PushService, SecretKey, key::place_of};
use crate::store::{ConfigRow, Result};

const READ_AT_ONCE: usize = 500;
/// This is small, so that running tasks can still write to the store.
const WRITE_AT_ONCE: usize = 8;

impl PushService {
    /// Encrypts with the first secret key each config that another one encrypted. Returns how many
    /// there were.
    pub async fn reseal(&self) -> Result<u64> {
        let (store, key) = (self.node.push_store()?, self.key());
        let (mut resealed, mut last) = (0, None);
        loop {
            let mut rows = store.all_configs(last.as_ref(), READ_AT_ONCE).await?;
            for batch in rows.chunks(WRITE_AT_ONCE) {
                let mut writes = Vec::new();
                for row in batch {
                    if let Some(sealed) = key.reseal(&row.sealed, &place_of(row)) {
                        writes.push(store.reseal_config(row, sealed));
                    }
                }
                resealed += try_join_all(writes).await?.len() as u64;
            }
            last = rows.pop();
            if last.is_none() {
                return Ok(resealed);
            }
        }
    }

    /// Whether there is a config that the present key decrypts, and `next` does not.
    pub async fn would_lose_configs(&self, next: &SecretKey) -> Result<bool> {
        let (store, key) = (self.node.push_store()?, self.key());
        let is_lost = |row: &ConfigRow| next.open(row).is_none() && key.open(row).is_some();
        let mut rows = store.all_configs(None, READ_AT_ONCE).await?;
        while !rows.is_empty() && !rows.iter().any(is_lost) {
            rows = store.all_configs(rows.last(), READ_AT_ONCE).await?;
        }
        Ok(!rows.is_empty())
    }
}
