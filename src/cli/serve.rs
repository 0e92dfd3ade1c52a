//! `taskhold serve`.

use std::{error::Error, net::SocketAddr};

use crate::{Server, agents::Demo};

#[derive(clap::Args)]
pub struct Arguments {
    /// The address to listen on [default: 127.0.0.1:8080]
    #[arg(long, env = "TASKHOLD_LISTEN", value_name = "IP:PORT")]
    listen: Option<SocketAddr>,

    /// Where tasks are kept [default: sqlite://taskhold.db]
    #[arg(long, env = "TASKHOLD_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
}

pub async fn run(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let mut server = Server::builder().agent(Demo);
    if let Some(address) = arguments.listen {
        server = server.listen(address);
    }
    if let Some(url) = arguments.database {
        server = server.database(url);
    }
    Ok(server.run().await?)
}
