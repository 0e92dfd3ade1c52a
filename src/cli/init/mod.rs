//! `taskhold init`: writes a first taskhold.toml, or a project in Python or TypeScript.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::builder::NonEmptyStringValueParser;
use url::Url;

use super::{
    failure::{Failure, Result},
    screen::Screen,
    text::quoted,
};

/// The name and the content of a file.
type NewFile = (&'static str, String);

const VERSION: &str = env!("CARGO_PKG_VERSION");

const NEXT_FOR_CONFIG: &str = "  taskhold serve
Then, in another terminal:
  taskhold send Hello";

const NEXT_FOR_PYTHON: &str = "  taskhold dev agent:app
Then, in another terminal:
  taskhold send A-1042
To run the tests:
  pip install -r requirements.txt
  pytest";

const NEXT_FOR_TYPESCRIPT: &str = "  npm install taskhold
  npx taskhold dev agent.ts
Then, in another terminal:
  npx taskhold send A-1042
To run the tests:
  node --test";

#[derive(clap::Args)]
pub(super) struct Init {
    /// Where to write it; made if it is missing [default: here]
    folder: Option<PathBuf>,

    /// Write a Python project: an agent, its test, and its taskhold.toml
    #[arg(long, conflicts_with_all = ["model", "base_url"])]
    python: bool,

    /// Write a TypeScript project: an agent, its test, and its taskhold.toml
    #[arg(long, conflicts_with_all = ["python", "model", "base_url"])]
    typescript: bool,

    /// Set up an LLM agent on this model, in place of the demo agent
    #[arg(long, requires = "base_url", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,

    /// The model's OpenAI-compatible endpoint, up to and without /chat/completions
    #[arg(long, requires = "model", value_name = "URL", value_parser = web_url)]
    base_url: Option<Url>,
}

impl Init {
    pub(super) fn run(&self, screen: &mut Screen) -> Result {
        let folder = self.folder.clone().unwrap_or_default();
        let (files, next) = if self.python {
            (python_project(), NEXT_FOR_PYTHON)
        } else if self.typescript {
            (typescript_project(&folder), NEXT_FOR_TYPESCRIPT)
        } else {
            (vec![("taskhold.toml", self.config())], NEXT_FOR_CONFIG)
        };
        let paths: Vec<_> = files.iter().map(|(name, _)| folder.join(name)).collect();
        // All are checked first, so that a refusal leaves no half of a project behind.
        if let Some(path) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
            let problem = format!("{} is already there, so nothing was written", path.display());
            return Err(Failure::input(problem));
        }
        for (path, (_, content)) in paths.iter().zip(&files) {
            create(path, content).map_err(|error| {
                Failure::input(format!("Cannot write {}: {error}", path.display()))
            })?;
        }

        let written: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let enter = (self.folder.as_ref())
            .map(|folder| format!("  cd {}\n", quoted(&folder.to_string_lossy())))
            .unwrap_or_default();
        let lacks_modules = self.typescript && !has_modules(&folder);
        let modules = if lacks_modules { "  npm pkg set type=module\n" } else { "" };
        let written = written.join(", ");
        Ok(screen.lines(&format!("Wrote {written}. Start the server:\n{enter}{modules}{next}"))?)
    }

    fn config(&self) -> String {
        let (Some(model), Some(base_url)) = (&self.model, &self.base_url) else {
            return include_str!("demo.toml").into();
        };
        format!(
            include_str!("llm.toml.in"),
            model = toml::Value::from(model.as_str()),
            base_url = toml::Value::from(base_url.as_str()),
        )
    }
}

/// No file has a name that `uv init` or `git init` takes, so that they can be added to a project
/// that was begun with those.
fn python_project() -> Vec<NewFile> {
    vec![
        ("agent.py", include_str!("python/agent.py").into()),
        ("test_agent.py", include_str!("python/test_agent.py").into()),
        ("requirements.txt", format!("taskhold>={VERSION}\npytest\n")),
        project_config("uvicorn agent:app --port 9000", "set_state"),
    ]
}

/// A folder in which `npm install taskhold` has run has a package.json, which is left as it is.
fn typescript_project(folder: &Path) -> Vec<NewFile> {
    let mut files: Vec<NewFile> = vec![
        ("agent.ts", include_str!("typescript/agent.ts").into()),
        ("agent.test.ts", include_str!("typescript/agent.test.ts").into()),
        project_config("node agent.ts", "setState"),
    ];
    if !folder.join("package.json").exists() {
        let manifest = include_str!("typescript/package.json.in").replace("VERSION", VERSION);
        files.push(("package.json", manifest));
    }
    if !folder.join("tsconfig.json").exists() {
        files.push(("tsconfig.json", include_str!("typescript/tsconfig.json.in").into()));
    }
    files
}

/// Whether the folder's package.json tells Node.js that its files are ES modules.
fn has_modules(folder: &Path) -> bool {
    let text = fs::read_to_string(folder.join("package.json")).unwrap_or_default();
    serde_json::from_str::<serde_json::Value>(&text).is_ok_and(|it| it["type"] == "module")
}

fn project_config(worker: &str, set_state: &str) -> NewFile {
    let config = format!(include_str!("project.toml.in"), worker = worker, set_state = set_state);
    ("taskhold.toml", config)
}

fn create(path: &Path, content: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(content.as_bytes())
}

fn web_url(text: &str) -> Result<Url, &'static str> {
    (Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")))
        .ok_or("expected a URL that starts with http:// or https://")
}
