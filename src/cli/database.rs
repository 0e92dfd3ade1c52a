//! `taskhold migrate` and `taskhold backup`.

use std::path::{Path, PathBuf};

use super::{
    failure::{Cause, Failure, Result},
    screen::Screen,
    settings::Settings,
};
use crate::{
    StartError,
    server::stop_signal,
    store::{self, SqliteStore},
};

#[derive(clap::Args)]
pub struct Database {
    /// Where tasks are kept [default: the configuration's, or sqlite://taskhold.db]
    #[arg(long, env = "TASKHOLD_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,

    /// The configuration file [default: taskhold.toml, if it is there]
    #[arg(long, env = "TASKHOLD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Backup {
    /// The file to write, which must not exist
    file: PathBuf,

    #[command(flatten)]
    database: Database,
}

impl Database {
    pub async fn migrate(self, screen: &mut Screen) -> Result {
        store::open(&self.url()?).await.map_err(StartError::from)?.close().await;
        Ok(screen.lines("The database is up to date.")?)
    }

    /// With the database named outright, the file is not read: it may need secrets that a
    /// scheduled job does not have.
    fn url(self) -> Result<String> {
        match self.database {
            Some(url) => Ok(url),
            None => Ok(Settings::of_file(self.config).load()?.database_url().unwrap_or_default()),
        }
    }
}

impl Backup {
    pub async fn run(self, screen: &mut Screen) -> Result {
        let url = self.database.url()?;
        let Some(path) = url.strip_prefix("sqlite://") else {
            let hint = "Back up Postgres with pg_dump, or with its continuous archiving.";
            return Err(
                Failure::input("This copies a database at sqlite://PATH").hint(hint.to_owned())
            );
        };
        tokio::select! {
            () = stop_signal().map_err(StartError::Signals)? => return Err(Cause::Interrupted.into()),
            result = SqliteStore::back_up(path, &self.file) => result.map_err(StartError::from)?,
        }
        screen.lines(&format!("Backed up {path} to {}", self.file.display()))?;

        let key_file = Path::new(path).with_added_extension("key");
        let key = if key_file.exists() { &key_file } else { Path::new("TASKHOLD_SECRET_KEY") };
        screen.note(&format!("A restore needs the secret key too: keep {} safe.", key.display()));
        Ok(())
    }
}
