//! The stored form of the log. The entries of one commit make one record:
//! `{"v":2,"entries":[...]}`. A record of format 1 is the bare list.

use serde::Deserialize;

use super::Entry;

const VERSION: u64 = 2;
const OPENING: &[u8] = br#"{"v":2,"entries":["#;

/// The entries decided since the last commit, already serialized.
#[derive(Debug, Default)]
pub struct PendingRecord {
    json: Vec<u8>,
    /// Whether any entry is part of the task's outline.
    pub outline: bool,
    /// Whether any entry is progress.
    pub progress: bool,
    /// Whether any entry adds a message to the history.
    pub has_messages: bool,
}

impl PendingRecord {
    pub fn is_empty(&self) -> bool {
        self.json.is_empty()
    }

    /// Adds all of `entries`, or none if the record would grow past `limit` bytes.
    #[must_use]
    pub fn push_within(&mut self, entries: &[Entry], limit: usize) -> bool {
        let before = self.json.len();
        self.json.reserve(512 * entries.len().min(2));
        for entry in entries {
            self.json.extend_from_slice(if self.json.is_empty() { OPENING } else { b"," });
            serde_json::to_writer(&mut self.json, entry).expect("entries are plain data");
            if self.json.len() > limit {
                self.json.truncate(before);
                return false;
            }
        }
        self.outline |= entries.iter().any(Entry::is_outline);
        self.progress |= entries.iter().any(Entry::is_progress);
        self.has_messages |= entries.iter().any(|entry| entry.messages().next().is_some());
        true
    }

    /// The body of the record.
    pub fn finish(mut self) -> String {
        if self.json.is_empty() {
            self.json.extend_from_slice(OPENING);
        }
        self.json.extend_from_slice(b"]}");
        String::from_utf8(self.json).expect("JSON is UTF-8")
    }
}

/// Why a record cannot be read. The error gives a line and a column in place of serde's text, which
/// may quote a message.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("is damaged at line {}, column {}", .0.line(), .0.column())]
    Damaged(serde_json::Error),
    #[error("was written by a newer version of taskhold, in format {0}; upgrade this node")]
    Newer(u64),
}

/// The entries in the body of a record.
pub fn decode(body: &str) -> Result<Vec<Entry>, Unreadable> {
    #[derive(Deserialize)]
    struct Version {
        v: u64,
    }
    #[derive(Deserialize)]
    struct Record {
        entries: Vec<Entry>,
    }

    if body.trim_start().starts_with('[') {
        return serde_json::from_str(body).map_err(Unreadable::Damaged);
    }
    if !body.as_bytes().starts_with(OPENING) {
        let Version { v } = serde_json::from_str(body).map_err(Unreadable::Damaged)?;
        if v > VERSION {
            return Err(Unreadable::Newer(v));
        }
    }
    serde_json::from_str(body).map(|Record { entries }| entries).map_err(Unreadable::Damaged)
}

/// Collects extra information while a log is read, since the machine keeps only the current state.
pub trait Projection: Default + Send + 'static {
    /// Receives each entry, in order.
    fn note(&mut self, entry: &Entry);
}

impl Projection for () {
    fn note(&mut self, _: &Entry) {}
}
