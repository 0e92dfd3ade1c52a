//! `taskhold tenants` and `taskhold keys`.

use std::{fs, io, path::PathBuf, time::Duration};

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::{
    admin::{self, Connection},
    failure::{Failure, Result},
    id,
    screen::Screen,
    text,
};

/// Erasing takes as long as the tenant has tasks.
const ERASE_TIMEOUT: Duration = Duration::from_hours(1);

#[derive(clap::Args)]
pub(super) struct Tenants {
    #[command(subcommand)]
    command: TenantCommand,

    #[command(flatten)]
    server: Connection,
}

#[derive(clap::Subcommand)]
enum TenantCommand {
    /// Lists the tenants of the file and of the database
    List {
        /// Only those whose id starts with this
        #[arg(long, default_value = "", hide_default_value = true)]
        prefix: String,
    },
    /// Prints a tenant's settings, keys and counts, as JSON
    Get {
        #[arg(value_parser = id::<String>())]
        id: String,
    },
    /// Creates a tenant in the database, or replaces its settings
    Put {
        #[arg(value_parser = id::<String>())]
        id: String,
        /// The key of the agent in the server's config file
        #[arg(long, value_name = "KEY", required_unless_present = "settings")]
        agent: Option<String>,
        /// Let everyone in, as one caller
        #[arg(long)]
        open: bool,
        /// A JSON object with the settings of [tenants.ID]; - is standard input
        #[arg(long, value_name = "FILE")]
        settings: Option<PathBuf>,
    },
    /// Removes a tenant and its keys from the database
    Remove {
        #[arg(value_parser = id::<String>())]
        id: String,
        /// Erase its tasks first; a tenant that has tasks is not removed
        #[arg(long)]
        erase_tasks: bool,
    },
}

impl Tenants {
    pub(super) async fn run(&self, screen: &mut Screen) -> Result {
        let server = &self.server;
        match &self.command {
            TenantCommand::List { prefix } => {
                let query = [("prefix", prefix.as_str())];
                let tenants = server.list("tenants", "tenants", &query, usize::MAX).await?;
                let columns =
                    [("TENANT", "id"), ("AGENT", "agent"), ("SOURCE", "source"), ("OPEN", "open")];
                server.print_list(&tenants, &columns, screen)
            }
            TenantCommand::Get { id } => Ok(screen.json(&server.get(&["tenants", id]).await?)?),
            TenantCommand::Put { id, agent, open, settings } => {
                let mut body =
                    settings.as_ref().map(read_settings).transpose()?.unwrap_or_default();
                body.extend(agent.as_ref().map(|agent| ("agent".into(), json!(agent))));
                body.extend(open.then(|| ("open".into(), json!(true))));
                let reply = server.call(Method::PUT, &["tenants", id], &body.into()).await?;
                server.print(&reply, &format!("{} is saved", text::one_line(id)), screen)
            }
            TenantCommand::Remove { id, erase_tasks } => {
                // A tenant of the file cannot be removed, so its tasks must not be erased either.
                if *erase_tasks && server.get(&["tenants", id]).await?["source"] == "database" {
                    let erase = server.request(Method::DELETE, &["tenants", id])?;
                    admin::call(erase.timeout(ERASE_TIMEOUT), &json!({})).await?;
                }
                let path = ["tenants", id, "settings"];
                let reply = server.call(Method::DELETE, &path, &json!({})).await?;
                server.print(&reply, &format!("{} is removed", text::one_line(id)), screen)
            }
        }
    }
}

fn read_settings(path: &PathBuf) -> Result<Map<String, Value>> {
    let name = path.display();
    let text = if path == "-" { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
    let text = text.map_err(|error| Failure::input(format!("Cannot read {name}: {error}")))?;
    // The parser's own error may quote a secret.
    serde_json::from_str(&text).map_err(|error| {
        Failure::input(format!("{name}:{}: the settings must be a JSON object", error.line()))
    })
}

#[derive(clap::Args)]
pub(super) struct Keys {
    #[command(subcommand)]
    command: KeyCommand,

    #[command(flatten)]
    server: Connection,
}

#[derive(clap::Subcommand)]
enum KeyCommand {
    /// Lists the ids and the callers of a tenant's keys
    List {
        #[arg(id = "of", value_name = "TENANT", value_parser = id::<String>())]
        tenant: String,
    },
    /// Creates a key, and prints it; it cannot be shown again
    Create {
        #[arg(id = "of", value_name = "TENANT", value_parser = id::<String>())]
        tenant: String,
        /// The name of the caller; keys with the same name share their tasks
        caller: String,
    },
    /// Revokes a key on all nodes, and ends its open streams
    Revoke {
        #[arg(id = "of", value_name = "TENANT", value_parser = id::<String>())]
        tenant: String,
        /// The key's id, as `list` shows it
        #[arg(value_parser = id::<String>())]
        id: String,
    },
}

impl Keys {
    pub(super) async fn run(&self, screen: &mut Screen) -> Result {
        let server = &self.server;
        match &self.command {
            KeyCommand::List { tenant } => {
                let columns = [
                    ("ID", "id"),
                    ("CALLER", "caller"),
                    ("SOURCE", "source"),
                    ("CREATED", "createdAt"),
                ];
                server.print_list(
                    &server.get(&["tenants", tenant]).await?["keys"],
                    &columns,
                    screen,
                )
            }
            KeyCommand::Create { tenant, caller } => {
                let body = json!({ "caller": caller });
                let reply = server.call(Method::POST, &["tenants", tenant, "keys"], &body).await?;
                let field = |name| text::one_line(reply[name].as_str().unwrap_or_default());
                screen.note(&format!("Its id is {}. The key cannot be shown again.", field("id")));
                server.print(&reply, &field("key"), screen)
            }
            KeyCommand::Revoke { tenant, id } => {
                let path = ["tenants", tenant, "keys", id];
                let reply = server.call(Method::DELETE, &path, &json!({})).await?;
                server.print(&reply, "The key is revoked", screen)
            }
        }
    }
}
