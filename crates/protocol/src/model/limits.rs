//! The limits that hold on every binding, and the checks that enforce them.

use std::io;

use serde::Serialize;
use serde_json::Value;

use super::{Error, Metadata};

/// The default for the largest request body, in bytes.
pub const REQUEST_BYTES: usize = 16 << 20;

/// The default for the most that one task may store, in bytes.
pub const TASK_BYTES: usize = 256 << 20;

/// The longest id, in bytes.
pub const ID_BYTES: usize = 256;

/// How deep arrays and objects may nest in data and metadata. Protobuf decoders have a limit that
/// is only a few levels higher, so deeper data could be stored but not read over gRPC.
pub const DATA_DEPTH: usize = 30;

/// The most JSON values in one request. The size limit is not enough, because a parsed value takes
/// many times the memory of its text.
pub const REQUEST_VALUES: usize = 1_000_000;

/// How many of those values may be objects, which take even more memory. Each part is an object.
pub const REQUEST_OBJECTS: usize = 100_000;

/// How many parts an artifact has before further chunks of text are joined to its last part.
pub const SEPARATE_PARTS: usize = 1000;

/// The most that a conversation's state may hold: its keys and its values as JSON, in bytes.
pub const STATE_BYTES: usize = 4 << 20;

/// The longest key of a conversation's state, in bytes.
pub const STATE_KEY_BYTES: usize = 200;

/// The most tasks of one conversation that may wait for their turn.
pub const WAITING_TURNS: u64 = 10_000;

/// The most steering messages that a task may have unread.
pub const UNREAD_MESSAGES: usize = 1000;

/// The most children that one task may start.
pub const CHILDREN: usize = 10_000;

/// How deep children may nest. A task that a client started is at depth 0.
pub const CHILD_DEPTH: u32 = 16;

/// The largest result that a child may give its parent, in bytes.
pub const CHILD_RESULT_BYTES: usize = 16 << 20;

/// serde_json gives a special meaning to an object whose first key has this prefix. Keys are stored
/// in sorted order, so such a key could become the first wherever it was sent. The task could then
/// be written but never read again.
const RESERVED_KEYS: &str = "$serde_json::private::";

/// Refuses an id that is empty, too long, or holds a NUL, which Postgres cannot store.
#[doc(hidden)]
pub fn check_id(field: &str, id: &str) -> Result<(), Error> {
    if id.is_empty() {
        Err(Error::invalid(field, "is required"))
    } else if id.len() > ID_BYTES {
        Err(Error::invalid(field, format!("is longer than {ID_BYTES} bytes")))
    } else if id.contains('\0') {
        Err(Error::invalid(field, "contains a NUL character"))
    } else {
        Ok(())
    }
}

#[doc(hidden)]
pub fn check_data(field: &str, data: &Value) -> Result<(), Error> {
    check_nested(field, data, DATA_DEPTH)
}

#[doc(hidden)]
pub fn check_metadata(field: &str, metadata: &Metadata) -> Result<(), Error> {
    check_object(field, metadata, DATA_DEPTH)
}

fn check_nested(field: &str, value: &Value, levels: usize) -> Result<(), Error> {
    match value {
        Value::Array(_) | Value::Object(_) if levels == 0 => Err(too_deep(field)),
        Value::Array(items) => items.iter().try_for_each(|v| check_nested(field, v, levels - 1)),
        Value::Object(object) => check_object(field, object, levels),
        _ => Ok(()),
    }
}

fn check_object(field: &str, object: &Metadata, levels: usize) -> Result<(), Error> {
    if object.keys().any(|key| key.starts_with(RESERVED_KEYS)) {
        return Err(Error::invalid(field, format!("has a key that starts with {RESERVED_KEYS}")));
    }
    object.values().try_for_each(|value| check_nested(field, value, levels - 1))
}

#[doc(hidden)]
pub fn too_deep(field: &str) -> Error {
    Error::invalid(field, format!("is nested more than {DATA_DEPTH} levels deep"))
}

/// The length of `value` as JSON.
#[doc(hidden)]
pub fn json_size(value: &impl Serialize) -> usize {
    JsonCounts::of(value).bytes
}

/// Counts the bytes, values and objects in JSON text, without building the values in memory.
#[derive(Default)]
#[doc(hidden)]
pub struct JsonCounts {
    bytes: usize,
    /// The number of commas and opening brackets, which is about the number of values.
    values: usize,
    objects: usize,
    in_string: bool,
    escaped: bool,
}

impl JsonCounts {
    pub fn of(value: &impl Serialize) -> Self {
        let mut counts = Self::default();
        serde_json::to_writer(&mut counts, value).expect("the protocol's types are plain data");
        counts
    }

    /// Counts the values in `json`. Text that is too short to reach any limit is skipped, and all
    /// its counts are zero.
    pub fn of_text(json: &[u8]) -> Self {
        let mut counts = Self::default();
        if json.len() > REQUEST_OBJECTS {
            counts.count(json);
        }
        counts
    }

    /// About how much memory the values in `json` take once parsed, apart from their text.
    pub fn overhead(json: &[u8]) -> usize {
        let mut counts = Self::default();
        counts.count(json);
        counts.values.min(REQUEST_VALUES) * 32 + counts.objects.min(REQUEST_OBJECTS) * 640
    }

    /// Whether the counts are within `requests` times the limits for one request.
    pub fn is_within(&self, requests: usize) -> bool {
        self.values <= requests * REQUEST_VALUES && self.objects <= requests * REQUEST_OBJECTS
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.is_within(1) {
            return Ok(());
        }
        let problem = format!(
            "has more than {REQUEST_VALUES} JSON values or {REQUEST_OBJECTS} objects; \
             send data this large as a file"
        );
        Err(Error::invalid("params", problem))
    }

    fn count(&mut self, json: &[u8]) {
        self.bytes += json.len();
        for byte in json {
            match (self.in_string, byte) {
                _ if self.escaped => self.escaped = false,
                (true, b'\\') => self.escaped = true,
                (_, b'"') => self.in_string = !self.in_string,
                (false, b',' | b'[' | b'{') => {
                    self.values += 1;
                    self.objects += usize::from(*byte == b'{');
                }
                _ => {}
            }
        }
    }
}

impl io::Write for JsonCounts {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        self.count(json);
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
