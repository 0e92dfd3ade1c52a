//! Finds out whether a commit would succeed, without making one and so without waiting for a sync.

use std::{
    fs::File,
    io::{self, Seek, Write},
};

use rusqlite::{Connection, ErrorCode};

/// The size of a test write. It is more than a usual commit takes.
const BYTES: usize = 256 << 10;

/// The connection that makes test writes has almost no cache, so its pages spill into the
/// write-ahead log, as those of a commit would.
pub(super) const SETTINGS: &str = "PRAGMA cache_size = 1";

/// Writes a large record and rolls it back. The second row causes the rollback by violating a
/// unique constraint.
pub(super) fn write_and_undo(db: &Connection) -> rusqlite::Result<()> {
    let sql = "INSERT OR ROLLBACK INTO log (task_id, seq, position, outline, body)
               VALUES ('', 0, 0, 0, hex(zeroblob(? / 2))), ('', 0, 0, 0, '')";
    match db.execute(sql, [BYTES as i64]) {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => Ok(()),
        result => result.map(drop),
    }
}

/// Checks for free disk space by filling `scratch` and emptying it again. The write-ahead log
/// reuses its space, so a write to it can succeed on a disk that has no room for the next
/// checkpoint.
pub(super) fn check_disk_space(mut scratch: &File) -> io::Result<()> {
    // Zeros would take no room on a disk that compresses.
    let mut noise = vec![0; BYTES];
    fastrand::Rng::with_seed(0).fill(&mut noise);
    let written = scratch.rewind().and_then(|()| scratch.write_all(&noise));
    written.and(scratch.set_len(0))
}
