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

/// How deep arrays and objects may nest in data and metadata. Protobuf decoders give up a few
/// levels further down, so deeper data could be stored but not read over gRPC.
pub const DATA_DEPTH: usize = 30;

/// serde_json reads an object that opens with such a key as something else. Keys are stored sorted,
/// so data that has one anywhere could be written, and its task never read again.
const RESERVED_KEYS: &str = "$serde_json::private::";

/// Refuses an id that is empty, too long, or holds a NUL, which Postgres cannot store.
pub(crate) fn check_id(field: &str, id: &str) -> Result<(), Error> {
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

pub(crate) fn check_data(field: &str, data: &Value) -> Result<(), Error> {
    check_nested(field, data, DATA_DEPTH)
}

pub(crate) fn check_metadata(field: &str, metadata: &Metadata) -> Result<(), Error> {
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

pub(crate) fn too_deep(field: &str) -> Error {
    Error::invalid(field, format!("is nested more than {DATA_DEPTH} levels deep"))
}

/// The length of `value` as JSON.
pub(crate) fn json_size(value: &impl Serialize) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("the protocol's types are plain data");
    counter.0
}
