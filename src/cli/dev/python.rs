//! The part of `taskhold dev` that knows Python. The rest of it is the package's `taskhold._dev`.

use std::{
    env, fmt,
    net::SocketAddr,
    path::{Path, PathBuf},
    str::FromStr,
};

use tokio::process::Command;

use super::language::Language;
use crate::cli::{
    failure::{Failure, Result},
    text::quoted,
};

/// Where an agent is: a module, and the name of an object in it. Both may have dots.
#[derive(Clone)]
pub(super) struct App {
    module: String,
    object: String,
}

impl FromStr for App {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            let is_allowed = |it: char| it.is_alphanumeric() || "_-".contains(it);
            name.split('.').all(|word| !word.is_empty() && word.chars().all(is_allowed))
        };
        let (written, object) = text.split_once(':').unwrap_or((text, "app"));
        let module = written.trim_start_matches("./").trim_end_matches(".py").replace('/', ".");
        if !is_name(&module) || !is_name(object) {
            Err("expected MODULE:APP, such as agent:app for the object `app` in agent.py, \
                 or a file such as agent.ts"
                .into())
        } else if text != format!("{module}:{object}") {
            Err(format!("expected MODULE:APP; did you mean {module}:{object}?"))
        } else {
            Ok(Self { module, object: object.into() })
        }
    }
}

/// An agent, and the interpreter that runs it.
pub(super) struct Python {
    interpreter: PathBuf,
    app: App,
}

impl Python {
    /// Takes the Python of the virtual environment that this program was installed into, or else
    /// that of the active one, or else the first on the path.
    pub(super) fn find(app: App) -> Result<Self> {
        let program = env::current_exe().unwrap_or_default();
        let own = program.ancestors().nth(2).map(Path::to_path_buf);
        let own = own.filter(|folder| folder.join("pyvenv.cfg").exists());
        let active = env::var_os("VIRTUAL_ENV").filter(|it| !it.is_empty()).map(PathBuf::from);
        let path = env::var_os("PATH").unwrap_or_default();
        let interpreter = (own.into_iter().chain(active).map(|folder| folder.join("bin")))
            .chain(env::split_paths(&path))
            .flat_map(|folder| ["python3", "python"].map(|name| folder.join(name)))
            .find(|file| file.is_file())
            .ok_or_else(|| {
                Failure::input("Cannot find Python, in a virtual environment or on the path")
                    .hint("Install Python 3.11 or later.".to_owned())
            })?;
        Ok(Self { interpreter, app })
    }

    fn command(&self, module: &str) -> Command {
        let mut command = Command::new(&self.interpreter);
        // Output is not buffered, since a reload kills the worker and would lose it. The project's
        // folder is not yet searched, so that a file such as queue.py cannot break these modules.
        command.args(["-u", "-P", "-m", module, &self.app.module]);
        command
    }
}

impl Language for Python {
    fn name(&self) -> String {
        self.app.module.clone()
    }

    fn watcher(&self) -> Command {
        self.command("taskhold._dev.watcher")
    }

    fn worker(&self, address: SocketAddr) -> Command {
        let mut command = self.command("taskhold._dev.worker");
        command.args([&self.app.object, &address.ip().to_string(), &address.port().to_string()]);
        command
    }

    fn advice_on_installing(&self) -> Failure {
        let python = self.interpreter.to_string_lossy();
        Failure::input(format!("{python} cannot import the package taskhold")).hint(format!(
            "Activate your virtual environment, or install the package on Python 3.11 or later:\n  \
             {} -m pip install --upgrade taskhold",
            quoted(&python)
        ))
    }
}

impl fmt::Display for Python {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let App { module, object } = &self.app;
        write!(f, "{module}:{object} on {}", self.interpreter.display())
    }
}
