//! Copying a database that a server is using.

use std::{
    fs::{self, File},
    io,
    path::{self, Path, PathBuf},
};

use sqlx::{ConnectOptions, Connection, query, sqlite::SqliteConnectOptions};

use super::{SqliteStore, open::private_file};
use crate::store::{Result, StoreError};

type Cause = Box<dyn std::error::Error + Send + Sync>;

impl SqliteStore {
    /// Copies a consistent snapshot of the database at `from` to the new file `to`. A server may be
    /// using the database. That server's writes pause for two seconds if the write-ahead log
    /// reaches 256 MB during the copy, and again each time that it doubles. The copy gets the name
    /// `to` only once it is complete and on disk.
    ///
    /// The copy does not hold the [secret key](crate::Builder::secret_key).
    pub async fn back_up(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
        let (from, to) = (from.as_ref(), to.as_ref());
        let draft = TempFile(to.with_added_extension(format!("{:08x}.part", fastrand::u32(..))));
        copy(from, &draft.0, to).await.map_err(|cause| {
            let (from, to) = (from.display(), to.display());
            StoreError::Setup(format!("cannot back up {from} to {to}: {cause}"))
        })
    }
}

/// The copy while it is being made. Dropping this deletes it, so a failed backup leaves no files.
struct TempFile(PathBuf);

impl Drop for TempFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
        _ = fs::remove_file(self.0.with_extension("part-journal"));
    }
}

async fn copy(from: &Path, draft: &Path, to: &Path) -> Result<(), Cause> {
    if !from.is_file() {
        return Err("there is no such database".into());
    }
    if to.symlink_metadata().is_ok() {
        return Err("that exists already; name a new file".into());
    }
    if !to.with_file_name(".").is_dir() {
        return Err("its folder does not exist".into());
    }
    let options = SqliteConnectOptions::new().filename(from).read_only(true);
    let mut db = options.disable_statement_logging().connect().await?;
    query("SELECT 1 FROM tasks, log LIMIT 0").execute(&mut db).await?;

    let file = private_file().create_new(true).open(draft)?;
    // Absolute, so that SQLite cannot take it for a URI.
    let name = path::absolute(draft)?.into_os_string().into_encoded_bytes();
    query("VACUUM INTO CAST(? AS TEXT)").bind(name).execute(&mut db).await?;
    db.close().await?;
    file.sync_all()?;
    fs::rename(draft, to)?;
    Ok(sync_folder_of(to)?)
}

/// Syncs the folder that holds `file`, so that the file's name survives a crash as its content
/// does.
fn sync_folder_of(file: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(file.with_file_name("."))?.sync_all() } else { Ok(()) }
}
