//! Ends the streams and the blocking sends of callers who have lost their access.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use taskhold_protocol::model::Error;
use tokio_util::sync::CancellationToken;

use super::{ClientCall, Service};
use crate::auth::Grant;

/// One token for each grant that has waiting requests, however many they are.
#[derive(Default)]
pub(super) struct Waiters(Mutex<HashMap<Grant, Arc<CancellationToken>>>);

impl Service {
    /// Resolves once the caller has lost its access, with the error that its request ends in.
    pub(super) fn revocation(&self, call: &ClientCall<'_>) -> impl Future<Output = Error> + use<> {
        let grant = Grant::of(&call.tenant, &call.owner, call.headers);
        let token = self.waiters.0.lock().entry(grant).or_default().clone();
        async move {
            token.cancelled().await;
            Error::Unauthenticated("The caller's access has been revoked".into())
        }
    }

    /// Checks each grant that has waiting requests again, and ends those whose grant is revoked.
    pub async fn end_revoked(&self) {
        let grants: Vec<_> = {
            let mut waiters = self.waiters.0.lock();
            waiters.retain(|_, token| Arc::strong_count(token) > 1);
            waiters.keys().cloned().collect()
        };
        for grant in grants {
            if self.guard.has_revoked(&grant).await
                && let Some(token) = self.waiters.0.lock().remove(&grant)
            {
                token.cancel();
            }
        }
    }
}
