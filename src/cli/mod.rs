//! The `taskhold` command.

mod check;
mod keygen;
mod serve;
mod settings;

use std::{error::Error, io::IsTerminal, process::ExitCode};

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use self::settings::Settings;

/// What is logged unless `TASKHOLD_LOG` says otherwise. rmcp logs URLs, which may hold a key.
const LOG: &str = "info,rmcp=off";

/// A durable runtime for agents that speak A2A.
#[derive(Parser)]
#[command(name = "taskhold", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs a server until SIGTERM or Ctrl-C
    Serve(Settings),
    /// Checks the configuration as `serve` would, without opening the database or a port
    Check(Settings),
    /// Prints a random key: for a caller, for the admin, or for TASKHOLD_SECRET_KEY
    Keygen,
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let Arguments { command } = Arguments::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("TASKHOLD_LOG").unwrap_or_else(|_| LOG.into()))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<(), Box<dyn Error>> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        match command {
            Command::Serve(settings) => serve::run(settings).await,
            Command::Check(settings) => check::run(settings),
            Command::Keygen => keygen::run(),
        }
    });
    // The drain has had its time. Whatever still blocks a thread must not hold up the exit.
    runtime.shutdown_background();
    result
}
