//! Recognizes a message that was sent before, so that a resend does not run anything again.
//!
//! The guarantee comes from the store: a dedup record commits together with its message, and only
//! one commit with a given key can succeed. The look-up and the lock in this module catch a copy
//! earlier, before it reaches the agent.

use std::{io, sync::Arc};

use sha2::{Digest, Sha256};
use taskhold_protocol::model::{Message, Metadata, Owner, TaskId, Timestamp};

use super::locks::Locks;
use crate::{
    store,
    store::{Batcher, DedupKey, Store},
};

pub(super) fn dedup_key(
    owner: &Owner,
    preamble: &[Message],
    message: &Message,
    metadata: &Metadata,
) -> DedupKey {
    // Messages in the preamble may have ids that the server generated, which differ on each send.
    // So only their roles and parts are hashed.
    let contents: Vec<_> = preamble.iter().map(|earlier| (earlier.role, &earlier.parts)).collect();
    let mut hasher = Hasher::default();
    serde_json::to_writer(
        &mut hasher,
        &(&owner.tenant, &owner.caller, contents, message, metadata),
    )
    .expect("messages are plain data");
    hasher.key()
}

/// The dedup key of a retry. It cannot equal a message's key, because a message is hashed as JSON
/// and this text is not JSON.
pub(super) fn retry_dedup_key(
    failed: &TaskId,
    from: Option<&str>,
    after: Option<&TaskId>,
) -> DedupKey {
    let after = after.map(|retry| format!(" after {retry}")).unwrap_or_default();
    let from = from.map(|step| format!(" from {step}")).unwrap_or_default();
    Hasher(Sha256::new_with_prefix(format!("retry {failed}{after}{from}"))).key()
}

/// Hashes what is written to it, so that a large message is not copied first.
#[derive(Default)]
struct Hasher(Sha256);

impl Hasher {
    fn key(self) -> DedupKey {
        DedupKey(self.0.finalize()[..16].try_into().expect("a hash has 32 bytes"))
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Resends {
    lookups: Batcher<DedupKey, Option<TaskId>>,
    /// The messages that this node is accepting at the moment. A copy waits for the first.
    pub in_flight: Locks<DedupKey>,
}

impl Resends {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        let lookups = Batcher::spawn(move |digests: Vec<DedupKey>| {
            let store = store.clone();
            async move { store.dedup_records(&digests, Timestamp::now()).await }
        });
        Self { lookups, in_flight: Locks::default() }
    }

    pub(super) async fn first_task(
        &self,
        dedup_key: Option<DedupKey>,
    ) -> store::Result<Option<TaskId>> {
        match dedup_key {
            Some(dedup_key) => self.lookups.submit(dedup_key, 0).await,
            None => Ok(None),
        }
    }
}
