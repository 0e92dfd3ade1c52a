//! Recognizes a message that was sent before, so that a resend does not run anything again.
//!
//! The guarantee comes from the store: a dedup record commits together with its message, and only
//! one commit with a given key can succeed. The look-up and the lock in this module catch a copy
//! earlier, before it reaches the agent.

use std::sync::Arc;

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
    let json = serde_json::to_vec(&(&owner.tenant, &owner.caller, contents, message, metadata));
    hash(&json.expect("messages are plain data"))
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
    hash(format!("retry {failed}{after}{from}").as_bytes())
}

fn hash(bytes: &[u8]) -> DedupKey {
    DedupKey(Sha256::digest(bytes)[..16].try_into().expect("a hash has 32 bytes"))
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
