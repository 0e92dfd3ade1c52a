//! The part of `taskhold dev` that knows Node.js. The rest of it is the npm package's folder `dev`.

use std::{
    fmt,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use tokio::process::Command;

use super::language::Language;
use crate::cli::failure::{Failure, Result};

const EXTENSIONS: [&str; 4] = ["ts", "mts", "js", "mjs"];

/// A file of TypeScript or JavaScript.
#[derive(Clone)]
pub(super) struct Script(PathBuf);

impl Script {
    /// Returns `None` if the name is not that of such a file.
    pub(super) fn named(name: &str) -> Option<Self> {
        let extension = Path::new(name).extension()?.to_str()?;
        EXTENSIONS.contains(&extension).then(|| Self(name.into()))
    }
}

/// An agent that the first `node` on the path runs.
pub(super) struct Node {
    file: PathBuf,
    programs: PathBuf,
}

impl Node {
    /// Finds the copy of the package that the script itself imports.
    pub(super) fn find(Script(file): Script) -> Result<Self> {
        let path = file
            .canonicalize()
            .map_err(|error| Failure::input(format!("Cannot read {}: {error}", file.display())))?;
        let programs = (path.ancestors().skip(1))
            .map(|folder| folder.join("node_modules/taskhold/dev"))
            .find(|folder| folder.is_dir())
            .ok_or_else(|| cannot_import(&file))?;
        Ok(Self { file, programs })
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("node");
        command.arg(self.programs.join(program)).arg(&self.file);
        command
    }
}

impl Language for Node {
    fn name(&self) -> String {
        self.file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn watcher(&self) -> Command {
        self.command("watcher.js")
    }

    fn worker(&self, address: SocketAddr) -> Command {
        let mut command = self.command("worker.js");
        command.env("PORT", address.port().to_string());
        command
    }

    fn advice_on_installing(&self) -> Failure {
        cannot_import(&self.file)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on Node.js", self.file.display())
    }
}

fn cannot_import(file: &Path) -> Failure {
    Failure::input(format!("{} cannot import the package taskhold", file.display())).hint(
        "Install it in your project, on Node.js 20 or later:\n  npm install taskhold".to_owned(),
    )
}
