//! `taskhold copy`.

use std::path::Path;

use super::{
    failure::{Cause, Failure, Result},
    screen::Screen,
};
use crate::{StartError, server::stop_signal, store};

#[derive(clap::Args)]
pub(super) struct Copy {
    /// The database to read, as sqlite://PATH; stop its server first
    from: String,

    /// The empty database to fill, as postgres://...
    to: String,
}

impl Copy {
    pub(super) async fn run(self, screen: &mut Screen) -> Result {
        let is_postgres =
            self.to.starts_with("postgres://") || self.to.starts_with("postgresql://");
        let Some(path) = self.from.strip_prefix("sqlite://").filter(|_| is_postgres).map(Path::new)
        else {
            return Err(Failure::input("This copies from sqlite://PATH to postgres://..."));
        };
        let tasks = tokio::select! {
            () = stop_signal().map_err(StartError::Signals)? => return Err(Cause::Interrupted.into()),
            result = store::copy(path, &self.to) => result.map_err(StartError::from)?,
        };
        screen.lines(&format!("Copied {tasks} task{}.", if tasks == 1 { "" } else { "s" }))?;

        let key_file = path.with_added_extension("key");
        screen.note(&match key_file.exists() {
            true => format!(
                "Set TASKHOLD_SECRET_KEY on every node to the key in {}.",
                key_file.display()
            ),
            false => "Give every node the secret key that the old server had.".into(),
        });
        screen.note("Do not serve the old database again, or its unfinished tasks will run twice.");
        Ok(())
    }
}
