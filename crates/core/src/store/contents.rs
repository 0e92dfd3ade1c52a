//! The part of a store that keeps large content apart from the logs.

use std::sync::Arc;

use async_trait::async_trait;

use super::Result;

/// Keeps each piece of large content once, however many records refer to it.
///
/// Contents arrive in [`WriteExtras::contents`](super::WriteExtras::contents). The store remembers
/// which tasks wrote each digest, and deletes the content when it erases the last of them.
#[async_trait]
pub trait ContentStore: Send + Sync {
    /// The contents with these digests, in any order. Unknown digests are left out.
    async fn contents(&self, digests: &[&str]) -> Result<Vec<StoredContent>>;
}

/// A large value that was cut out of a record.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredContent {
    /// Identifies the text and its owner.
    pub digest: String,
    /// JSON text that has no raw NUL.
    pub text: Arc<str>,
}
