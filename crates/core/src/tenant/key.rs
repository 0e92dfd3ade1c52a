//! An API key as the server keeps it. Only a digest is kept, so that no log or core dump shows the
//! key itself.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

#[derive(Clone)]
#[doc(hidden)]
pub struct ApiKey {
    digest: [u8; 32],
    length: usize,
    fits_a_header: bool,
}

impl ApiKey {
    /// Ignores white space around the key, because HTTP strips it from headers, and files and
    /// shells often add it.
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        let fits_a_header = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
        Self { digest: Sha256::digest(text).into(), length: text.len(), fits_a_header }
    }

    /// A key that was checked before its digest was stored.
    pub fn from_digest(digest: [u8; 32]) -> Self {
        Self { digest, length: digest.len(), fits_a_header: true }
    }

    /// Compares in constant time, so that the timing does not reveal where the keys differ.
    pub fn matches(&self, other: &Self) -> bool {
        self.digest.ct_eq(&other.digest).into()
    }

    /// The digest, for use as a map key. The timing of a look-up can reveal something about the
    /// digest, but nothing about the API key.
    pub fn digest(&self) -> [u8; 32] {
        self.digest
    }

    /// The reason why no caller could send this key, or `None` if the key is usable.
    pub fn why_unusable(&self) -> Option<&'static str> {
        match self {
            Self { length: 0, .. } => Some("is empty"),
            Self { fits_a_header: false, .. } => Some("has a character that no header can carry"),
            _ => None,
        }
    }

    pub fn is_guessable(&self) -> bool {
        self.length < 16
    }
}
