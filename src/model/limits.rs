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
    if nests_within(data, DATA_DEPTH) { Ok(()) } else { Err(too_deep(field)) }
}

pub(crate) fn check_metadata(field: &str, metadata: &Metadata) -> Result<(), Error> {
    let fits = metadata.values().all(|value| nests_within(value, DATA_DEPTH - 1));
    if fits { Ok(()) } else { Err(too_deep(field)) }
}

pub(crate) fn too_deep(field: &str) -> Error {
    Error::invalid(field, format!("is nested more than {DATA_DEPTH} levels deep"))
}

fn nests_within(value: &Value, levels: usize) -> bool {
    let fits = |inner| nests_within(inner, levels - 1);
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(fits),
        Value::Object(fields) => levels > 0 && fields.values().all(fits),
        _ => true,
    }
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
