//! The `taskhold` command.
//!
//! The commands that call an agent are written on [`client`](taskhold_client). Every command prints
//! through one `Screen`, and every failure becomes a message and an exit status in one place.

mod admin;
#[cfg(feature = "sqlite")]
mod backup;
mod card;
mod check;
mod compose;
mod control;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod copy;
mod database;
#[cfg(unix)]
mod dev;
mod failure;
mod follower;
#[cfg(feature = "mcp")]
mod import;
mod init;
mod logging;
mod schedules;
mod screen;
mod send;
mod settings;
mod target;
mod tasks;
mod tenants;
#[cfg(feature = "sqlite")]
mod test_server;
mod text;
mod transcript;
mod versions;

use std::process::ExitCode;

use clap::{
    CommandFactory, Parser, Subcommand,
    builder::{NonEmptyStringValueParser, TypedValueParser},
};
use clap_complete::Shell;
use taskhold_core::push::SecretKey;

use self::{failure::Result, logging::Logging, screen::Screen, settings::Settings};

/// A durable runtime for agents that speak A2A.
#[derive(Parser)]
#[command(name = "taskhold", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Writes a first taskhold.toml, or a project in Python or TypeScript
    Init(init::Init),
    /// Runs a server and your Python agent, and reloads the agent when its code changes
    #[cfg(unix)]
    Dev(dev::Dev),
    /// Prints config entries for the MCP servers in an editor's mcp.json
    #[cfg(feature = "mcp")]
    Import(import::Import),
    /// Runs a server until SIGTERM or Ctrl-C; SIGHUP reloads its configuration
    Serve {
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        logging: Logging,
    },
    /// Sends a message to any A2A agent, and prints the reply as it comes
    Send(send::Send),
    /// Lists, reads, follows, cancels and retries an agent's tasks
    Tasks(tasks::Tasks),
    /// Lists, pauses and fires a server's schedules; needs the admin key
    Schedules(schedules::Schedules),
    /// Counts the tasks of former versions, and moves them on; needs the admin key
    Versions(versions::Versions),
    /// Lists, creates, changes and removes tenants; needs the admin key
    Tenants(tenants::Tenants),
    /// Lists, creates and revokes a tenant's keys; needs the admin key
    Keys(tenants::Keys),
    /// Makes one node read its configuration file again; needs the admin key
    Reload(admin::Connection),
    /// Encrypts the stored secrets again with the first secret key; needs the admin key
    Reseal(admin::Connection),
    /// Lists what operators have done, newest first; needs the admin key
    Audit(control::Audit),
    /// Shows an agent's card
    Card(card::Card),
    /// Checks the configuration as `serve` would, without opening the database or a port
    Check(Settings),
    /// Creates or upgrades the database's tables, as `serve` does when it starts
    Migrate(database::Database),
    /// Copies a SQLite database, while a server uses it or not
    #[cfg(feature = "sqlite")]
    Backup(backup::Backup),
    /// Copies a stopped SQLite database into an empty Postgres one
    #[cfg(all(feature = "postgres", feature = "sqlite"))]
    Copy(copy::Copy),
    /// Prints a random key: for a caller, for the admin, or for TASKHOLD_SECRET_KEY
    Keygen,
    /// Prints a completion script for a shell
    Completions { shell: Shell },
    /// Runs a throwaway server for an SDK's test kit
    #[cfg(feature = "sqlite")]
    #[command(hide = true)]
    TestServer(test_server::TestServer),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let Arguments { command } = Arguments::parse();
    let log = match &command {
        Command::Serve { logging, .. } => logging.start("info"),
        #[cfg(unix)]
        Command::Dev(dev) => dev.logging.start("warn"),
        _ => Logging::on_request(),
    };

    #[cfg(unix)]
    crate::server::raise_open_files();
    let mut screen = Screen::default();
    let runtime = tokio::runtime::Runtime::new().expect("the system should give us threads");
    let result = log.and_then(|_log| runtime.block_on(command.run(&mut screen)));
    // A thread may still be blocked, after a drain or at a prompt. It must not delay the exit.
    runtime.shutdown_background();
    result.map_or_else(|failure| failure.report(&mut screen), |()| ExitCode::SUCCESS)
}

impl Command {
    async fn run(self, screen: &mut Screen) -> Result {
        match self {
            Self::Init(init) => init.run(screen),
            #[cfg(unix)]
            Self::Dev(dev) => dev.run(screen).await,
            #[cfg(feature = "mcp")]
            Self::Import(import) => import.run(screen),
            Self::Serve { settings, .. } => Ok(settings.load()?.run().await?),
            Self::Send(send) => send.run(screen).await.map_err(|it| send.target.advise(it)),
            Self::Tasks(tasks) => tasks.run(screen).await.map_err(|it| tasks.target.advise(it)),
            Self::Card(mut card) => card.run(screen).await.map_err(|it| card.target.advise(it)),
            Self::Schedules(schedules) => schedules.run(screen).await,
            Self::Versions(versions) => versions.run(screen).await,
            Self::Tenants(tenants) => tenants.run(screen).await,
            Self::Keys(keys) => keys.run(screen).await,
            Self::Reload(server) => control::reload(&server, screen).await,
            Self::Reseal(server) => control::reseal(&server, screen).await,
            Self::Audit(audit) => audit.run(screen).await,
            Self::Check(settings) => check::run(settings, screen),
            Self::Migrate(database) => database.migrate(screen).await,
            #[cfg(feature = "sqlite")]
            Self::Backup(backup) => backup.run(screen).await,
            #[cfg(feature = "sqlite")]
            Self::TestServer(server) => server.run().await,
            #[cfg(all(feature = "postgres", feature = "sqlite"))]
            Self::Copy(copy) => copy.run(screen).await,
            Self::Keygen => Ok(screen.lines(&SecretKey::generate().to_hex())?),
            Self::Completions { shell } => Ok(screen.lines(&completions(shell))?),
        }
    }
}

fn completions(shell: Shell) -> String {
    // The script is written to memory first, since the generator panics if its pipe is closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "taskhold", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// A parser for ids. It refuses an empty one, which an unset shell variable gives, and which would
/// be treated as if no id had been passed.
fn id<T: From<String> + Clone + Send + Sync + 'static>() -> impl TypedValueParser<Value = T> {
    NonEmptyStringValueParser::new().map(T::from)
}
